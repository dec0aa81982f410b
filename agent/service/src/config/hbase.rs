//! `[hbase]`: where to ask about the cluster, and what its servers can hold.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use regionwatch_engine::balance::{self, Capacity, Group};
use regionwatch_patterns::Daemon;
use reqwest::Url;
use serde::Deserialize;

use super::{Config, Mistake, require};

/// Masters have a key of their own, and name the region servers.
const POLLED: [Daemon; 7] = {
    use Daemon::*;
    [ZooKeeper, NameNode, JournalNode, Zkfc, DataNode, ResourceManager, NodeManager]
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Hbase {
    /// The web addresses of the active master and its backups.
    pub masters: Vec<String>,
    /// A REST gateway, which is asked when no master answers.
    pub rest: Option<String>,
    /// The web addresses of daemons that the cluster does not name, by role.
    pub daemons: BTreeMap<Daemon, Vec<String>>,
    /// Read every daemon's log through its web port.
    pub pull_logs: bool,
    /// A region server's web port minus its RPC port.
    pub web_port_offset: i32,
    pub ca_file: Option<PathBuf>,
    /// Where to get a Kerberos ticket. Without it, the user's own ticket is used.
    pub keytab: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub poll_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// How long busy handlers may finish nothing before that is a stall.
    #[serde(with = "humantime_serde")]
    pub stall_after: Duration,
    /// How long no master may answer before that is an incident: enough for a failover.
    #[serde(with = "humantime_serde")]
    pub unreachable_after: Duration,
    pub capacity_file: Option<PathBuf>,
    /// The limit of a host that no capacity rule matches.
    pub default_limit: u64,
    pub slop: f32,
    /// Unless set, it is taken from the master's log, or else is HBase's default.
    #[serde(with = "humantime_serde")]
    pub balancer_period: Option<Duration>,
    /// Region server groups, each with regexes for its members' `host` or `host:port`.
    pub groups: BTreeMap<String, Vec<String>>,
}

impl Default for Hbase {
    fn default() -> Hbase {
        Hbase {
            masters: Vec::new(),
            rest: None,
            daemons: BTreeMap::new(),
            pull_logs: false,
            web_port_offset: 10,
            ca_file: None,
            keytab: None,
            poll_interval: Duration::from_secs(30),
            timeout: Duration::from_secs(10),
            stall_after: Duration::from_secs(55),
            unreachable_after: Duration::from_mins(3),
            capacity_file: None,
            default_limit: Capacity::DEFAULT_LIMIT,
            slop: balance::Settings::default().slop,
            balancer_period: None,
            groups: BTreeMap::new(),
        }
    }
}

impl Hbase {
    pub(super) fn check(&self) -> Result<(), Mistake> {
        let addresses = self.masters.iter().map(|url| ("hbase.masters", url));
        let addresses =
            addresses.chain(self.daemons.values().flatten().map(|url| ("hbase.daemons", url)));
        require(
            self.daemons.keys().all(|role| POLLED.contains(role)),
            "hbase.daemons",
            "the roles are zookeeper, namenode, journalnode, zkfc, datanode, resourcemanager and nodemanager",
        )?;
        require(
            !self.pull_logs || !self.masters.is_empty(),
            "hbase.pull_logs",
            "it needs hbase.masters",
        )?;
        for (key, url) in addresses.chain(self.rest.iter().map(|url| ("hbase.rest", url))) {
            web_address(url).map_err(|message| Mistake { key: key.into(), message })?;
        }
        let interval = Duration::from_millis(100)..=Duration::from_mins(5);
        require(interval.contains(&self.poll_interval), "hbase.poll_interval", "give 100ms to 5m")?;
        require(interval.contains(&self.timeout), "hbase.timeout", "give 100ms to 5m")?;
        require(!self.stall_after.is_zero(), "hbase.stall_after", "give more than 0")?;
        let limits = 1..=i32::MAX as u64;
        require(limits.contains(&self.default_limit), "hbase.default_limit", "give 1 or more")?;
        require((0.0..1.0).contains(&self.slop), "hbase.slop", "give 0 or more, and below 1")?;
        self.groups().map(drop)
    }

    fn groups(&self) -> Result<Vec<Group>, Mistake> {
        let group = |(name, members): (&String, &Vec<String>)| {
            Group::new(name, members)
                .map_err(|message| Mistake { key: format!("hbase.groups.{name}"), message })
        };
        self.groups.iter().map(group).collect()
    }

    pub fn read_capacity(&self, path: &Path) -> anyhow::Result<Capacity> {
        let name = path.display();
        let text = crate::text::read(path)
            .with_context(|| format!("cannot read the capacity rules {name}"))?;
        Capacity::parse(&text, self.default_limit).map_err(|error| anyhow!("{name}, {error}"))
    }
}

impl Config {
    /// How to judge the balance. This reads the capacity rules.
    pub fn balance(&self) -> anyhow::Result<balance::Settings> {
        let hbase = &self.hbase;
        let capacity = hbase.capacity_file.as_deref().map(|path| hbase.read_capacity(path));
        Ok(balance::Settings {
            capacity: capacity.transpose()?,
            slop: hbase.slop,
            balancer_period: hbase.balancer_period,
            groups: hbase.groups().map_err(|mistake| anyhow!(mistake.message))?,
            zone: self.zone(),
        })
    }
}

/// The root of a daemon's web pages, from `host:port` or the address of any of those pages.
pub fn web_address(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let full = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&full).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let Some(mut url) = url else {
        return Err("give a web address such as http://master1.example.com:16010".into());
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err("leave the user name and password out of the address".into());
    }
    let pages = ["/jmx", "/master-status", "/master.jsp", "/status/cluster"];
    let path = url.path().trim_end_matches('/');
    let root = pages.iter().find_map(|page| path.strip_suffix(page)).unwrap_or(path);
    url.set_path(&format!("{root}/"));
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}
