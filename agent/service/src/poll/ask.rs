//! The questions put to masters, region servers and the REST gateway.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use regionwatch_engine::cluster::read::{self, jmx};
use regionwatch_engine::cluster::{ServerSample, Snapshot};
use regionwatch_engine::stack::read::Settings;
use reqwest::Url;
use tokio::sync::Mutex;

use super::stack::Stack;
use super::web::Declined;
use crate::config::web_address;

/// The beans to ask for, each with the names that it has had. All of `/jmx` is several times larger.
const MASTER_BEANS: &[&[&str]] = &[
    &["Hadoop:service=HBase,name=Master,sub=Server", "hadoop:service=Master,name=Master"],
    &[
        "Hadoop:service=HBase,name=Master,sub=AssignmentManager",
        "Hadoop:service=HBase,name=Master,sub=AssignmentManger",
    ],
    &["Hadoop:service=HBase,name=Master,sub=Balancer"],
];
const SERVER_BEANS: &[&[&str]] = &[
    &["Hadoop:service=HBase,name=RegionServer,sub=Server"],
    &["Hadoop:service=HBase,name=RegionServer,sub=IPC", "Hadoop:service=HBase,name=IPC,sub=IPC"],
    &["Hadoop:service=HBase,name=RegionServer,sub=Regions"],
];

/// Enough for the stacks of 5,000 threads.
const MAX_DUMP: usize = 16 << 20;
const MAX_DUMP_LINES: usize = 150_000;

pub struct Asker {
    stack: Arc<Stack>,
    rest: Option<Url>,
    /// The balancer's settings, with the master that they were read from.
    settings: Mutex<Option<(Option<String>, Settings)>>,
}

/// What the cluster said of itself, and the servers that are left to ask.
pub struct Overview {
    pub snapshot: Snapshot,
    pub to_ask: Vec<Target>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub name: String,
    pub url: Url,
}

impl Asker {
    pub fn new(stack: Arc<Stack>) -> anyhow::Result<Asker> {
        let rest = stack.config.rest.as_deref().map(web_address).transpose();
        Ok(Asker { rest: rest.map_err(|why| anyhow!(why))?, stack, settings: Mutex::default() })
    }

    /// Asks every master at once, so that a hung backup delays nothing, and then the gateway.
    pub async fn overview(&self) -> anyhow::Result<Overview> {
        let ask = |url| async move { (url, self.master(url).await) };
        let masters = self.stack.directory().masters();
        let mut answers: FuturesUnordered<_> = masters.iter().map(ask).collect();
        let mut failures = Vec::new();
        while let Some((url, answer)) = answers.next().await {
            match answer {
                Ok(overview) => return Ok(overview),
                Err(error) => failures.push(format!("{url}: {error:#}")),
            }
        }
        if let Some(url) = &self.rest {
            match self.gateway(url).await {
                Ok(snapshot) => return Ok(Overview { snapshot, to_ask: Vec::new() }),
                Err(error) => failures.push(format!("{url}: {error:#}")),
            }
        }
        failures.sort();
        bail!("{}", failures.join("; "))
    }

    async fn master(&self, url: &Url) -> anyhow::Result<Overview> {
        let beans = self.beans(url, MASTER_BEANS).await?;
        let mut snapshot = jmx::master(&beans)?.context("it is a backup master")?;
        if let Some(roster) = &mut snapshot.roster {
            roster.settings = self.balancer_settings(url, &roster.master).await;
        }
        let live = snapshot.roster.iter().flat_map(|roster| &roster.live);
        let unlisted = live.filter(|_| snapshot.servers.is_empty());
        let to_ask = unlisted.filter_map(|name| self.target(name)).collect();
        Ok(Overview { snapshot, to_ask })
    }

    /// Read once from each master, before its first verdict.
    async fn balancer_settings(
        &self,
        url: &Url,
        master: &Option<String>,
    ) -> BTreeMap<String, String> {
        let mut known = self.settings.lock().await;
        if known.as_ref().is_none_or(|(name, _)| name != master) {
            match async { self.stack.web.get(&url.join("conf")?).await }.await {
                Ok(page) => *known = Some((master.clone(), Settings::parse(&page))),
                Err(error) if error.is::<Declined>() => {
                    *known = Some((master.clone(), Settings::default()))
                }
                // The last master's are the best guess until the next poll.
                Err(_) => {}
            }
        }
        known.as_ref().map(|(_, settings)| settings.clone().of_the_balancer()).unwrap_or_default()
    }

    async fn gateway(&self, url: &Url) -> anyhow::Result<Snapshot> {
        Ok(read::cluster_status(&self.stack.web.get(&url.join("status/cluster")?).await?)?)
    }

    fn target(&self, name: &str) -> Option<Target> {
        Some(Target { name: name.to_owned(), url: self.stack.directory().root_of_server(name)? })
    }

    pub async fn server(
        &self,
        target: &Target,
    ) -> anyhow::Result<(ServerSample, Option<jmx::Handlers>)> {
        let answer = async {
            let (sample, handlers) =
                jmx::region_server(&self.beans(&target.url, SERVER_BEANS).await?)?;
            ensure!(sample.name.eq_ignore_ascii_case(&target.name), "it is {}", sample.name);
            Ok((ServerSample { name: target.name.clone(), ..sample }, handlers))
        };
        answer.await.with_context(|| target.url.to_string())
    }

    pub async fn stacks(&self, target: &Target) -> anyhow::Result<String> {
        let dump = self.stack.web.get(&target.url.join("stacks")?).await?;
        let is_small = dump.len() <= MAX_DUMP && dump.lines().nth(MAX_DUMP_LINES).is_none();
        ensure!(is_small, "it has over {MAX_DUMP_LINES} lines or {} MiB", MAX_DUMP >> 20);
        Ok(dump)
    }

    async fn beans(&self, root: &Url, wanted: &[&[&str]]) -> anyhow::Result<jmx::Beans> {
        let mut beans = jmx::Beans::default();
        for names in wanted {
            for name in *names {
                if !names.iter().any(|name| beans.has(name)) {
                    beans.add_page(
                        &self.stack.web.get(&root.join(&format!("jmx?qry={name}"))?).await?,
                    )?;
                }
            }
        }
        Ok(beans)
    }
}
