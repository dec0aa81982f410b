//! The daemons that the user or the cluster has named, and what is known of each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use anyhow::anyhow;
use regionwatch_engine::cluster::ServerName;
use regionwatch_engine::stack::read::{Named, Reply, Settings};
use regionwatch_engine::stack::{Answer, Probe, Standing};
use regionwatch_patterns::{Daemon, Time, same_host};
use reqwest::Url;

use crate::config::{Hbase, web_address};

const MAX_MEMBERS: usize = 50_000;
/// A master gives up on a silent server well within this time.
const LONGEST_SESSION: Duration = Duration::from_secs(5 * 60);
/// ZooKeeper grants no longer a session than this, unless it is told to.
const USUAL_SESSION_MS: f64 = 40_000.0;
/// One that is gone for this long is asked again only if the cluster names it again.
const GIVE_UP: Duration = Duration::from_secs(86_400);

/// Its role, host and port, as it was first named.
pub type Key = (Daemon, String, u16);

pub struct Member {
    pub probe: Probe,
    /// The roots that may be its own. Once one has answered, it is the only one.
    pub urls: Vec<Url>,
    pub is_probed: bool,
    is_configured: bool,
    named: Time,
}

#[derive(Default)]
pub struct Directory {
    pub members: BTreeMap<Key, Member>,
    pub of_master: Settings,
    pub of_namenode: Settings,
    /// The web ports that the master's page gives, by host and RPC port.
    web_ports: HashMap<(String, u16), u16>,
    web_port_offset: i32,
    is_https: bool,
    /// A probe has news.
    pub has_changed: bool,
}

fn root(is_https: bool, host: &str, port: u16) -> Option<Url> {
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    Url::parse(&format!("http{}://{host}:{port}/", if is_https { "s" } else { "" })).ok()
}

impl Member {
    pub fn is_up(&self) -> bool {
        self.is_probed && !self.probe.answer.is_failure()
    }
}

impl Directory {
    pub fn new(config: &Hbase) -> anyhow::Result<Directory> {
        let mut directory =
            Directory { web_port_offset: config.web_port_offset, ..Directory::default() };
        let masters = config.masters.iter().map(|text| (Daemon::Master, text));
        let others =
            config.daemons.iter().flat_map(|(role, all)| all.iter().map(|text| (*role, text)));
        for (role, text) in masters.chain(others) {
            let url = web_address(text).map_err(|why| anyhow!(why))?;
            directory.is_https |= role == Daemon::Master && url.scheme() == "https";
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
            let key = (role, host, url.port_or_known_default().unwrap_or_default());
            directory
                .insert(key, vec![url], Time::default())
                .into_iter()
                .for_each(|it| it.is_configured = true);
        }
        Ok(directory)
    }

    fn insert(&mut self, key: Key, urls: Vec<Url>, now: Time) -> Option<&mut Member> {
        if urls.is_empty() || self.members.len() >= MAX_MEMBERS && !self.members.contains_key(&key)
        {
            return None;
        }
        let probe = Probe { role: key.0, host: key.1.clone(), port: key.2, ..Probe::default() };
        let new = Member { probe, urls, is_probed: false, is_configured: false, named: now };
        let member = self.members.entry(key).or_insert(new);
        member.named = now;
        Some(member)
    }

    fn of_role(&self, role: Daemon) -> impl Iterator<Item = (&Key, &Member)> {
        self.members.range((role, String::new(), 0)..).take_while(move |(key, _)| key.0 == role)
    }

    /// Those that may be masters.
    pub fn masters(&self) -> Vec<Url> {
        self.of_role(Daemon::Master)
            .filter_map(|(_, member)| member.urls.first().cloned())
            .collect()
    }

    /// One of `role` that answers, an active one if there is any.
    pub fn best(&self, role: Daemon) -> Option<(Key, Url)> {
        let (key, member) =
            self.of_role(role).filter(|it| it.1.is_up()).max_by_key(|it| it.1.probe.answer)?;
        Some((key.clone(), member.urls.first()?.clone()))
    }

    /// A server's name holds only its RPC port.
    pub fn root_of_server(&self, name: &str) -> Option<Url> {
        let ServerName { host, port, .. } = ServerName::parse(name)?;
        let linked = self.web_ports.get(&(host.to_lowercase(), port)).copied();
        let web =
            linked.or_else(|| i32::from(port).checked_add(self.web_port_offset)?.try_into().ok());
        root(self.is_https, host, web?)
    }

    pub fn settings(&self) -> Settings {
        self.of_master.with(&self.of_namenode, &["dfs.", "yarn."])
    }

    pub fn add(&mut self, named: Named, now: Time) {
        let Named { role, host, ports, server, address, .. } = named;
        if role == Daemon::RegionServer {
            let name = server.as_deref().and_then(ServerName::parse);
            return self
                .web_ports
                .extend(name.map(|it| ((it.host.to_lowercase(), it.port), ports[0])));
        }
        let is_https = named.is_https || role == Daemon::Master && self.is_https;
        // A certificate is for the name, and otherwise the address needs no name service.
        let at = address.as_deref().filter(|_| !is_https).unwrap_or(&host);
        let urls = Vec::from_iter(ports.iter().filter_map(|port| root(is_https, at, *port)));
        let key = (role, host, ports[0]);
        let is_it = |(_, other): &(&Key, &Member)| {
            let has_port = other.urls.iter().any(|url| url.port_or_known_default() == Some(key.2));
            same_host(&other.probe.host, &key.1)
                && (has_port || other.is_configured && role != Daemon::Master)
        };
        let known = match self.members.contains_key(&key) {
            true => None,
            false => self.of_role(role).find(is_it).map(|(key, _)| key.clone()),
        };
        let Some(member) = self.insert(known.unwrap_or(key), urls.clone(), now) else { return };
        if member.probe.address != address && !member.is_configured {
            (member.probe.address, member.urls) = (address, urls);
        }
        let heard = named.last_contact.map(|seconds| now - Duration::from_secs(seconds));
        let is_in_touch =
            !member.is_up() && heard > Some(member.probe.since + Duration::from_secs(15));
        member.probe.standing = match () {
            () if named.is_retired => Standing::Retired,
            () if is_in_touch => Standing::InTouch,
            () if heard.is_some() => Standing::Unknown,
            () => member.probe.standing,
        };
    }

    /// Takes the result of a probe that was sent at `sent`.
    pub fn record(&mut self, key: &Key, url: &Url, reply: Reply, is_leaving: bool, sent: Time) {
        let Some(member) = self.members.get_mut(key) else { return };
        let (probe, has_failed) = (&mut member.probe, reply.answer.is_failure());
        let goes_on = member.is_probed
            && (probe.answer == reply.answer || has_failed && probe.answer.is_failure());
        self.has_changed |= !goes_on || has_failed && probe.failures < 10;
        member.is_probed = true;
        if !goes_on {
            (probe.since, probe.failures) = (sent, 0);
        }
        (probe.answer, probe.failures) =
            (reply.answer, probe.failures.saturating_add(has_failed.into()));
        probe.url = match probe.role {
            Daemon::ZooKeeper => url.authority().to_owned(),
            _ => url.to_string(),
        };
        if has_failed {
            member.urls.rotate_left(1);
            probe.standing = if is_leaving { Standing::Leaving } else { probe.standing };
            return;
        }
        member.urls = vec![url.clone()];
        if probe.standing != Standing::Retired || probe.role == Daemon::RegionServer {
            probe.standing = Standing::Unknown;
        }
        if let Some(name) = reply.server.as_deref().and_then(ServerName::parse) {
            (probe.host, probe.port) = (name.host.to_lowercase(), name.port);
        }
        reply.zookeepers.into_iter().for_each(|named| self.add(named, sent));
        if let Some(live) = reply.live {
            self.take_roster(&live, sent);
        }
    }

    pub fn record_rpc_port(&mut self, key: &Key, has_closed: bool, sent: Time) {
        let Some(Member { probe, .. }) = self.members.get_mut(key) else { return };
        // While it is closed a wait runs in the engine, which must be asked for a report to notice.
        self.has_changed |= has_closed || probe.closed_since.is_some();
        probe.closed_since = probe.closed_since.or(Some(sent)).filter(|_| has_closed);
    }

    /// Takes the active master's list. Only a daemon that closes its session is replaced, or leaves
    /// the list, before that session could have expired.
    fn take_roster(&mut self, live: &[String], now: Time) {
        for name in live {
            let Some((url, parsed)) = self.root_of_server(name).zip(ServerName::parse(name)) else {
                continue;
            };
            let key = (Daemon::RegionServer, parsed.host.to_lowercase(), parsed.port);
            if let Some(member) = self.insert(key, vec![url.clone()], now) {
                member.urls = vec![url];
                // The one that is missed keeps its name, until the new one answers.
                if member.is_up() || member.probe.server.is_none() {
                    member.probe.server = Some(name.clone());
                }
            }
        }
        let session =
            self.of_master.number("zookeeper.session.timeout").unwrap_or(USUAL_SESSION_MS);
        let prompt = Duration::from_millis((session.min(USUAL_SESSION_MS) / 2.0) as u64);
        let live = BTreeSet::from_iter(live);
        for member in self.members.values_mut().filter(|it| it.is_probed && !it.is_up()) {
            let (away, probe) = (now.since(member.probe.since), &mut member.probe);
            let is_listed = probe.server.as_ref().is_some_and(|name| live.contains(name));
            let standing = match probe.role {
                Daemon::RegionServer if is_listed && away > LONGEST_SESSION => Standing::InTouch,
                Daemon::RegionServer if probe.standing == Standing::InTouch => Standing::Unknown,
                Daemon::RegionServer | Daemon::Master
                    if !is_listed
                        && probe.answer == Answer::Refused
                        && away <= prompt
                        && now > probe.since =>
                {
                    Standing::Leaving
                }
                _ => continue,
            };
            self.has_changed |= std::mem::replace(&mut probe.standing, standing) != standing;
        }
    }

    pub fn drop_the_long_gone(&mut self, now: Time) {
        self.members
            .retain(|_, it| it.is_configured || it.is_up() || now.since(it.named) < GIVE_UP);
    }

    pub fn probes(&self) -> Vec<Probe> {
        self.members.values().filter(|it| it.is_probed).map(|it| it.probe.clone()).collect()
    }

    /// By host: the daemons that may serve `/logs/` now.
    pub fn web_roots(&self) -> BTreeMap<String, Vec<(Daemon, Url)>> {
        let mut roots: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Member { probe, urls, .. } in self.members.values().filter(|member| member.is_up()) {
            if !matches!(probe.role, Daemon::ZooKeeper | Daemon::Zkfc) {
                roots.entry(probe.host.clone()).or_default().push((probe.role, urls[0].clone()));
            }
        }
        roots
    }
}
