//! A whole cluster under steady load, which is brought back to health between runs.

use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use super::daemons::{Daemons, PATIENCE};
use super::logs;
use super::role::MASTER;
use super::shape::{CLIENT_HOST, Shape, WORKERS};
use crate::hbase::client::Client;
use crate::hbase::eventually;

/// A cluster has settled when it logs no warning for this long.
const CALM: Duration = Duration::from_secs(4);

pub struct Stack {
    pub client: Client,
    pub daemons: Daemons,
}

impl Stack {
    pub fn start(shape: Shape) -> Stack {
        let daemons = Daemons::install(shape);
        let site = &daemons.site;
        let mut java = site.tool(CLIENT_HOST, "client", &site.software.client);
        java.arg("Operator").env("HADOOP_USER_NAME", "hbase");
        let client = Client::start(java.stderr(File::create(site.path("client.err")).unwrap()));
        let mut stack = Stack { client, daemons };
        stack.client.ask("start-load");
        stack.settle();
        stack
    }

    /// Restarts what has died, and leaves no trace of the last run in the logs.
    pub fn recover(&mut self) {
        self.settle();
        logs::forget_earlier_runs(&self.daemons.site);
    }

    fn settle(&mut self) {
        eventually(PATIENCE, || {
            self.daemons.start_missing();
            // A JournalNode that was away is used again only from the next segment.
            for command in ["tidy", "roll-edits"] {
                self.client.try_ask(command).map_err(|answer| anyhow!("{command}: {answer}"))?;
            }
            self.check()
        });
        eventually(PATIENCE, || {
            self.daemons.start_missing();
            let before = logs::complaints(&self.daemons.site);
            sleep(CALM);
            ensure!(logs::complaints(&self.daemons.site) == before, "the logs do not calm down");
            self.check()
        });
    }

    /// Waits until every daemon serves, and starts none.
    pub fn wait_until_whole(&mut self) {
        eventually(PATIENCE, || self.check());
    }

    fn check(&mut self) -> anyhow::Result<()> {
        ensure!(self.daemons.down().is_empty(), "the {} is down", self.daemons.down()[0]);
        let masters = self.daemons.site.shape.with_role(MASTER).len();
        let answer = self.client.try_ask(&format!("check {} {masters}", WORKERS.len()));
        answer.map(drop).map_err(|answer| anyhow!(answer))
    }
}
