//! The questions put to masters, region servers and the REST gateway.

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use regionwatch_engine::cluster::read::{self, jmx};
use regionwatch_engine::cluster::{ServerName, ServerSample, Snapshot};
use reqwest::Url;

use super::web::Web;
use crate::config::{Hbase, web_address};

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
    web: Web,
    masters: Vec<Url>,
    rest: Option<Url>,
    web_port_offset: i32,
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
    pub fn new(config: &Hbase) -> anyhow::Result<Asker> {
        let url = |text: &String| web_address(text).map_err(|why| anyhow!(why));
        Ok(Asker {
            web: Web::new(config)?,
            masters: config.masters.iter().map(url).collect::<Result<_, _>>()?,
            rest: config.rest.as_ref().map(url).transpose()?,
            web_port_offset: config.web_port_offset,
        })
    }

    /// Asks every master at once, so that a hung backup delays nothing, and then the gateway.
    pub async fn overview(&self) -> anyhow::Result<Overview> {
        let ask = |url| async move { (url, self.master(url).await) };
        let mut answers: FuturesUnordered<_> = self.masters.iter().map(ask).collect();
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
        let snapshot = jmx::master(&beans)?.context("it is a backup master")?;
        let live = snapshot.roster.iter().flat_map(|roster| &roster.live);
        let unlisted = live.filter(|_| snapshot.servers.is_empty());
        let to_ask = unlisted.filter_map(|name| self.target(url, name)).collect();
        Ok(Overview { snapshot, to_ask })
    }

    async fn gateway(&self, url: &Url) -> anyhow::Result<Snapshot> {
        Ok(read::cluster_status(&self.web.get(&url.join("status/cluster")?).await?)?)
    }

    /// A server's name holds only its RPC port, and the master does not tell its web port.
    fn target(&self, master: &Url, name: &str) -> Option<Target> {
        let ServerName { host, port, .. } = ServerName::parse(name)?;
        let port = u16::try_from(i32::from(port).checked_add(self.web_port_offset)?).ok()?;
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        let url = Url::parse(&format!("{}://{host}:{port}/", master.scheme())).ok()?;
        Some(Target { name: name.to_owned(), url })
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
        let dump = self.web.get(&target.url.join("stacks")?).await?;
        let is_small = dump.len() <= MAX_DUMP && dump.lines().nth(MAX_DUMP_LINES).is_none();
        ensure!(is_small, "it has over {MAX_DUMP_LINES} lines or {} MiB", MAX_DUMP >> 20);
        Ok(dump)
    }

    async fn beans(&self, root: &Url, wanted: &[&[&str]]) -> anyhow::Result<jmx::Beans> {
        let mut beans = jmx::Beans::default();
        for names in wanted {
            for name in *names {
                if !names.iter().any(|name| beans.has(name)) {
                    beans
                        .add_page(&self.web.get(&root.join(&format!("jmx?qry={name}"))?).await?)?;
                }
            }
        }
        Ok(beans)
    }
}
