//! What the daemons' pages say of each other: `/conf`, the master's links, the NameNode's and the
//! ResourceManager's lists, ZooKeeper's `srvr`, and the listing of `/logs/`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use regionwatch_patterns::{Daemon, host_of, is_server_name, port_of};

use super::Answer;
use crate::cluster::read::Json;

/// `/conf` can hold secrets, so only settings that end like these are kept.
const OF_THE_BALANCER: [&str; 5] = [
    "hbase.master.balancer.",
    "hbase.master.loadbalance",
    "hbase.balancer.",
    "hbase.regions.slop",
    "hbase.coprocessor.master.classes",
];
const KEPT: [&str; 18] = [
    "hbase.rootdir",
    "fs.defaultFS",
    "hbase.zookeeper.quorum",
    "hbase.zookeeper.property.clientPort",
    "zookeeper.session.timeout",
    "hbase.hstore.blockingStoreFiles",
    "hbase.regionserver.global.memstore.size",
    "dfs.ha.namenodes.",
    "dfs.ha.automatic-failover.enabled",
    "dfs.ha.zkfc.port",
    "dfs.http.policy",
    "dfs.namenode.rpc-address",
    "dfs.namenode.http",
    "dfs.namenode.shared.edits.dir",
    "dfs.namenode.checkpoint.period",
    "dfs.journalnode.http",
    "yarn.http.policy",
    "yarn.resourcemanager.",
];
const MAX_LISTED: usize = 20_000;

/// A daemon that the cluster names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Named {
    pub role: Daemon,
    pub host: String,
    /// The ports that may be its web port, the likeliest first.
    pub ports: Vec<u16>,
    pub is_https: bool,
    /// `host,port,startcode`, for HBase's daemons.
    pub server: Option<String>,
    pub address: Option<String>,
    pub is_retired: bool,
    /// Seconds since its master last heard from it.
    pub last_contact: Option<u64>,
}

impl Named {
    fn new(role: Daemon, host: &str, ports: impl IntoIterator<Item = u16>) -> Option<Named> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_' | ':');
        let (host, mut seen) = (host_of(host.trim()).to_lowercase(), BTreeSet::new());
        let ports =
            Vec::from_iter(ports.into_iter().filter(|port| *port > 0 && seen.insert(*port)));
        let is_usable = !host.is_empty() && host != "0.0.0.0" && host.chars().all(is_plain);
        (is_usable && !ports.is_empty()).then(|| Named { role, host, ports, ..Named::default() })
    }
}

/// Calls `take` with the name and the whole of each bean on a `/jmx` page.
pub(super) fn each_bean<'a>(page: &'a str, mut take: impl FnMut(&str, Json<'a>)) {
    let _ = Json::parse(page).unwrap_or_default().get("beans").each_item(|bean| {
        take(&bean.get("name").string().unwrap_or_default(), bean);
        Ok(())
    });
}

/// The first value of an attribute in any bean.
fn attribute<'a>(page: &'a str, name: &str) -> Json<'a> {
    let mut found = Json::default();
    each_bean(page, |_, bean| found = if found.is_present() { found } else { bean.get(name) });
    found
}

/// The settings of a daemon that matter to us.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Reads `/conf`, as XML or as JSON.
    pub fn parse(page: &str) -> Settings {
        let mut settings = BTreeMap::new();
        let mut keep = |key: Option<&str>, value: Option<&str>| {
            let is_kept = |key: &&str| {
                KEPT.iter().chain(&OF_THE_BALANCER).any(|it| key.starts_with(it))
                    && !key.contains("auth")
            };
            settings.extend(
                key.filter(is_kept)
                    .zip(value)
                    .map(|(key, value)| (key.into(), value.trim().into())),
            );
        };
        for property in
            roxmltree::Document::parse(page).iter().flat_map(|it| it.root_element().children())
        {
            let text = |tag| property.children().find(|it| it.has_tag_name(tag))?.text();
            keep(text("name"), text("value"));
        }
        let _ = Json::parse(page).unwrap_or_default().get("properties").each_item(|property| {
            let [key, value] = property.fields(["key", "value"]).map(Json::string);
            keep(key.as_deref(), value.as_deref());
            Ok(())
        });
        Settings(settings)
    }

    /// These, with `other`'s in their place where a key starts with one of `prefixes`.
    pub fn with(&self, other: &Settings, prefixes: &[&str]) -> Settings {
        let theirs =
            other.0.iter().filter(|(key, _)| prefixes.iter().any(|it| key.starts_with(it)));
        Settings(
            self.0.iter().chain(theirs).map(|(key, value)| (key.clone(), value.clone())).collect(),
        )
    }

    pub fn of_the_balancer(mut self) -> BTreeMap<String, String> {
        self.0.retain(|key, _| OF_THE_BALANCER.iter().any(|it| key.starts_with(it)));
        self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With a leading `${other.key}` filled in, as the defaults have it.
    fn get(&self, key: &str) -> Option<String> {
        let value = self.0.get(key)?;
        match value.strip_prefix("${").and_then(|rest| rest.split_once('}')) {
            Some((other, rest)) => Some(format!("{}{rest}", self.0.get(other)?)),
            None => Some(value.clone()),
        }
    }

    /// Hadoop's times in seconds may end in `s`.
    pub fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.trim_end_matches('s').parse().ok()
    }

    /// The ZooKeepers, NameNodes, ZKFCs, JournalNodes and ResourceManagers that they name.
    pub fn daemons(&self) -> Vec<Named> {
        let port = self.number("hbase.zookeeper.property.clientPort").map(|port| port as u16);
        let quorum = self.get("hbase.zookeeper.quorum").unwrap_or_default();
        let mut found = ensemble(&quorum, port);
        found.extend(self.hdfs().into_iter().flatten().chain(self.resource_managers()));
        found
    }

    fn scheme(&self, policy: &str) -> &'static str {
        if self.get(policy).as_deref() == Some("HTTPS_ONLY") { "https" } else { "http" }
    }

    fn hdfs(&self) -> Option<Vec<Named>> {
        let root = self.get("hbase.rootdir").filter(|root| root.contains("://"));
        let root = root.or_else(|| self.get("fs.defaultFS"))?;
        let authority = root.strip_prefix("hdfs://")?.split('/').next()?;
        let (service, scheme) = (host_of(authority), self.scheme("dfs.http.policy"));
        let is_https = scheme == "https";
        // The master's defaults are those of its own Hadoop jars, so the other release's is tried too.
        let usual = if is_https { [9871, 50470] } else { [9870, 50070] };
        let name_node = |suffix: &str, host: &str| {
            let web = self.get(&format!("dfs.namenode.{scheme}-address{suffix}"));
            Named::new(
                Daemon::NameNode,
                host,
                web.as_deref().and_then(port_of).into_iter().chain(usual),
            )
        };
        let Some(ids) = self.get(&format!("dfs.ha.namenodes.{service}")) else {
            return Some(vec![Named { is_https, ..name_node("", authority)? }]);
        };
        let of_service =
            |key: &str| self.get(&format!("{key}.{service}")).or_else(|| self.get(key));
        let mut found = Vec::from_iter(ids.split(',').filter_map(|id| {
            let suffix = format!(".{service}.{}", id.trim());
            let host = self.get(&format!("dfs.namenode.rpc-address{suffix}"))?;
            Some(Named { is_https, ..name_node(&suffix, &host)? })
        }));
        if of_service("dfs.ha.automatic-failover.enabled").as_deref() == Some("true") {
            let port = self.number("dfs.ha.zkfc.port").map_or(8019, |port| port as u16);
            let controllers =
                found.iter().filter_map(|it| Named::new(Daemon::Zkfc, &it.host, [port]));
            found.extend(Vec::from_iter(controllers));
        }
        let edits = of_service("dfs.namenode.shared.edits.dir").unwrap_or_default();
        let journals = edits.strip_prefix("qjournal://").and_then(|it| it.split('/').next());
        let port =
            self.get(&format!("dfs.journalnode.{scheme}-address")).as_deref().and_then(port_of);
        let port = port.unwrap_or(8480 + u16::from(is_https));
        let journals = journals.into_iter().flat_map(|hosts| hosts.split(';'));
        found.extend(journals.filter_map(|host| {
            Some(Named { is_https, ..Named::new(Daemon::JournalNode, host, [port])? })
        }));
        Some(found)
    }

    fn resource_managers(&self) -> Vec<Named> {
        let is_https = self.scheme("yarn.http.policy") == "https";
        let (key, usual) =
            if is_https { ("webapp.https.address", 8090) } else { ("webapp.address", 8088) };
        let ids = self.get("yarn.resourcemanager.ha.rm-ids");
        let suffixes = ids.map_or(vec![String::new()], |ids| {
            ids.split(',').map(|id| format!(".{}", id.trim())).collect()
        });
        let named = suffixes.iter().filter_map(|suffix| {
            let web = self.get(&format!("yarn.resourcemanager.{key}{suffix}"));
            let port = web.as_deref().and_then(port_of).unwrap_or(usual);
            let hosts =
                web.into_iter().chain(self.get(&format!("yarn.resourcemanager.hostname{suffix}")));
            hosts.filter_map(|host| Named::new(Daemon::ResourceManager, &host, [port])).next()
        });
        named.map(|named| Named { is_https, ..named }).collect()
    }
}

fn ensemble(quorum: &str, port: Option<u16>) -> Vec<Named> {
    let member =
        |it: &str| Named::new(Daemon::ZooKeeper, it, port_of(it.trim()).or(port).or(Some(2181)));
    quorum.split(',').filter_map(member).take(MAX_LISTED).collect()
}

/// The masters and region servers that the master's own page links to.
pub fn linked(page: &str) -> Vec<Named> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"href="(?:https?:)?//([^/"]+)/(master-status|master\.jsp|rs-status|regionserver\.jsp)"[^>]*>([^<]*)"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let links = LINK.captures_iter(page).map(|found| found.extract().1);
    let named = links.filter_map(|[address, path, text]| {
        let role = if path.starts_with("master") { Daemon::Master } else { Daemon::RegionServer };
        let server = is_server_name(text.trim()).then(|| text.trim().to_owned());
        Some(Named { server, ..Named::new(role, address, port_of(address))? })
    });
    named.take(10 * MAX_LISTED).collect()
}

/// What a probe's page says of the daemon that served it.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub answer: Answer,
    /// `host,port,startcode`, of a master.
    pub server: Option<String>,
    /// Of an active master: its region servers.
    pub live: Option<Vec<String>>,
    pub zookeepers: Vec<Named>,
}

/// The `qry` of the page that tells an active daemon of `role` from a standby.
pub fn state_query(role: Daemon) -> Option<&'static str> {
    match role {
        Daemon::Master => Some("Hadoop:service=HBase,name=Master,sub=Server"),
        Daemon::NameNode => Some("Hadoop:service=NameNode,name=NameNodeStatus"),
        Daemon::ResourceManager => Some("Hadoop:service=ResourceManager,name=RMInfo"),
        _ => None,
    }
}

/// Reads the page of [`state_query`], or ZooKeeper's answer to `srvr`.
pub fn reply(role: Daemon, page: &str) -> Reply {
    let text = |name| attribute(page, name).string();
    let answer = match role {
        Daemon::ZooKeeper if page.contains("not currently serving") => Answer::NotServing,
        Daemon::Master if text("tag.isActiveMaster").as_deref() == Some("false") => Answer::Standby,
        Daemon::NameNode | Daemon::ResourceManager => match text("State").as_deref() {
            Some("standby" | "observer") => Answer::Standby,
            Some("initializing" | "stopping") => Answer::NotServing,
            _ => Answer::Serving,
        },
        _ => Answer::Serving,
    };
    if role != Daemon::Master {
        return Reply { answer, ..Reply::default() };
    }
    let live = text("tag.liveRegionServers").filter(|_| answer == Answer::Serving).map(|live| {
        live.split(';')
            .filter(|it| is_server_name(it))
            .take(MAX_LISTED)
            .map(str::to_owned)
            .collect()
    });
    let server = text("tag.serverName").filter(|name| is_server_name(name));
    Reply {
        answer,
        server,
        live,
        zookeepers: ensemble(&text("tag.zookeeperQuorum").unwrap_or_default(), None),
    }
}

/// The `qry` of the page on which a daemon of `role` lists its workers.
pub fn workers_query(role: Daemon) -> Option<&'static str> {
    match role {
        Daemon::NameNode => Some("Hadoop:service=NameNode,name=NameNodeInfo"),
        Daemon::ResourceManager => Some("Hadoop:service=ResourceManager,name=RMNMInfo"),
        _ => None,
    }
}

/// The DataNodes or NodeManagers on the page of [`workers_query`]. Each list is JSON inside a string.
pub fn workers(page: &str, is_https: bool) -> Vec<Named> {
    let mut found = Vec::new();
    let nodes = attribute(page, "LiveNodes").string().unwrap_or_default();
    Json::parse(&nodes).unwrap_or_default().each_member(|name, node| {
        let web = if is_https { "infoSecureAddr" } else { "infoAddr" };
        let [web, state, contact] = node.fields([web, "adminState", "lastContact"]);
        let web = web.string().unwrap_or_default();
        found.extend(Named::new(Daemon::DataNode, name, port_of(&web)).map(|named| Named {
            address:
                Some(host_of(&web).to_owned()).filter(|it| regionwatch_patterns::is_address(it)),
            is_retired:
                state.string().is_some_and(|it| it == "Decommissioned" || it == "In Maintenance"),
            last_contact: contact.whole(),
            ..named
        }));
    });
    let nodes = attribute(page, "LiveNodeManagers").string().unwrap_or_default();
    let _ = Json::parse(&nodes).unwrap_or_default().each_item(|node| {
        let [web, state] =
            node.fields(["NodeHTTPAddress", "State"]).map(|it| it.string().unwrap_or_default());
        let named = Named::new(Daemon::NodeManager, &web, port_of(&web));
        found.extend(named.map(|it| Named { is_retired: state.starts_with("DECOMMISSION"), ..it }));
        Ok(())
    });
    found.truncate(MAX_LISTED);
    found.into_iter().map(|named| Named { is_https, ..named }).collect()
}

/// What is amiss with HDFS as a whole, from a NameNode's page of [`workers_query`].
pub fn hdfs_note(page: &str) -> Option<String> {
    let is_safe = attribute(page, "Safemode").string().is_some_and(|text| !text.is_empty());
    let missing = attribute(page, "NumberOfMissingBlocks").whole().filter(|count| *count > 0);
    let missing = missing.map(|count| crate::words::count(count, "missing block"));
    let notes = Vec::from_iter(is_safe.then(|| "safe mode".to_owned()).into_iter().chain(missing));
    (!notes.is_empty()).then(|| notes.join(", "))
}

/// The names of the files in a listing of `/logs/`, whose markup differs by version.
pub fn log_names(page: &str) -> BTreeSet<String> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)href=["']?(?:[^"'<> ]*/)?([a-z0-9][a-z0-9_.@+-]*)["'> ]"#)
            .expect("a valid pattern")
    });
    LINK.captures_iter(page).take(MAX_LISTED).map(|found| found[1].to_owned()).collect()
}
