//! What holds now, and whether that is all there is to know.
//!
//! Logs show only changes. A server's count is exact if the logs cover it from when it held
//! nothing, or a listing gave its regions. The list of servers is complete if a master listed them, or
//! its log begins before they registered.

use std::collections::HashMap;
use std::time::Duration;

use regionwatch_patterns::{Time, spoken};

use super::history::Birth;
use super::names::is_system_table;
use super::{Cluster, MAX_REGIONS, MAX_SERVERS, Region, RegionId, ServerId, ServerName, TableId};
use crate::words::{count, list};

/// A starting cluster hands out its regions within this time of a server's registration.
const FIRST_ASSIGNMENT: Duration = Duration::from_mins(10);
/// A poll is trusted for this long, when no master's log has been followed since.
const POLL_LIFE: Duration = Duration::from_mins(10);

/// A region that is open on a live server. What every pass over the regions needs is copied here,
/// since following a million pointers is slow.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub id: &'a RegionId,
    pub region: &'a Region,
    pub table: Option<TableId>,
    pub server: ServerId,
    pub since: Time,
}

#[derive(Clone, Debug, Default)]
pub struct ServerStatus {
    pub live: bool,
    /// When it went, by its own account or because the cluster carried on without it.
    pub gone: Option<Time>,
    /// The next server at its address.
    pub successor: Option<ServerId>,
    pub regions: u64,
    /// Those of `regions` whose names are not known.
    pub unnamed: u64,
    /// `regions` is exact, not a lower bound.
    pub exact: bool,
    /// Regions that it held when it went, and that have not opened since.
    pub orphans: u64,
    /// When it last lost a region.
    pub last_loss: Time,
}

pub struct Placement<'a> {
    pub cluster: &'a Cluster,
    pub now: Time,
    /// By server id.
    pub servers: Vec<ServerStatus>,
    pub regions: Vec<Placed<'a>>,
}

impl Cluster {
    pub(crate) fn placement(&self, now: Option<Time>) -> Placement<'_> {
        let now = now.unwrap_or(self.latest.max(self.changed));
        let successors = self.successors();
        let mut servers: Vec<ServerStatus> = (self.servers.iter().zip(self.lost_times()))
            .map(|((id, _, server), gone)| ServerStatus {
                live: server.seen.is_some() && gone.is_none(),
                gone,
                successor: successors[id as usize],

                ..ServerStatus::default()
            })
            .collect();
        let doubted = self.doubted();
        for (id, status) in (0..).zip(&mut servers).filter(|(_, status)| status.live) {
            status.exact = self.is_listed(id, now) || (!doubted[id as usize] && self.is_born(id));
        }

        let mut regions = Vec::with_capacity(self.regions.len());
        for (id, region) in &self.regions {
            let Some(stay) = region.last_stay(&self.tables) else { continue };
            if let Some(previous) = region.previous {
                let loser = &mut servers[previous as usize];
                loser.last_loss = loser.last_loss.max(stay.since);
            }
            let status = &mut servers[stay.server as usize];
            if region.inferred && status.exact {
                continue;
            }
            match (status.gone, region.closed_at()) {
                (None, None) if status.live => {
                    status.regions += 1;
                    regions.push(Placed {
                        id,
                        region,
                        table: region.table,
                        server: stay.server,
                        since: stay.since,
                    });
                }
                (None, Some(closed)) => status.last_loss = status.last_loss.max(closed),
                (Some(gone), _) => status.orphans += u64::from(region.was_on(stay.server, gone)),
                (None, None) => {}
            }
        }
        for (id, status) in (0..).zip(&mut servers).filter(|(_, status)| status.live) {
            status.unnamed = self.servers[id].counted.saturating_sub(status.regions);
            status.regions += status.unnamed;
        }
        Placement { cluster: self, now, servers, regions }
    }

    /// For each server, the next one seen at the same host and port.
    fn successors(&self) -> Vec<Option<ServerId>> {
        let mut lives: HashMap<_, Vec<(i64, ServerId)>> = HashMap::new();
        for (id, name, _) in self.servers.iter().filter(|(.., server)| server.seen.is_some()) {
            if let Some(name) = ServerName::parse(name) {
                lives.entry(name.address()).or_default().push((name.start_code, id));
            }
        }
        let mut successors = vec![None; self.servers.len()];
        for lives in lives.values_mut() {
            lives.sort_unstable();
            for pair in lives.windows(2) {
                successors[pair[0].1 as usize] = Some(pair[1].1);
            }
        }
        successors
    }

    /// When each server went. One may vanish without a word: then another takes its address, or
    /// the cluster stops, or a new master takes over and it never registers.
    pub(super) fn lost_times(&self) -> Vec<Option<Time>> {
        let registrations = self.servers.iter().filter_map(|(.., server)| server.registered);
        let last_registration = registrations.map(|(_, last)| last).max();
        let gathered = self
            .history
            .latest_term()
            .filter(|&master_since| last_registration >= Some(master_since));
        let lost = |((_, _, server), successor): ((_, _, &super::Server), Option<ServerId>)| {
            let Some((first, last)) = server.seen else {
                return self.history.last_full_view();
            };
            let vouched_for = server.registered.map(|span| span.1).max(server.listed.map(|_| last));
            let next = successor.map(|id| &self.servers[id]);
            let outlived = |next: &&super::Server| next.gone.is_some() && next.gone <= vouched_for;
            let replaced = next.filter(|next| !outlived(next)).and_then(|next| Some(next.seen?.0));
            let stopped = self.history.stopped.filter(|&at| first < at && vouched_for < Some(at));
            let left_behind = gathered.filter(|&master_since| last < master_since);
            [server.gone, replaced, stopped, left_behind].into_iter().flatten().min()
        };
        self.servers.iter().zip(self.successors()).map(lost).collect()
    }

    fn is_listed(&self, id: ServerId, now: Time) -> bool {
        self.servers[id].listed.is_some_and(|listed| self.is_current(listed, now))
    }

    /// Whether what a listing said at `time` can still be relied on.
    fn is_current(&self, time: Time, now: Time) -> bool {
        let ages = self.roster.as_ref().is_none_or(|roster| roster.polled);
        !ages || now.since(time.max(self.history.read_until.unwrap_or(time))) <= POLL_LIFE
    }

    /// For each server, whether a region has left it that the logs never saw arrive.
    pub(super) fn doubted(&self) -> Vec<bool> {
        let mut doubted = vec![false; self.servers.len()];
        let full_view = self.history.last_full_view();
        for stay in self.untracked.values().filter(|stay| Some(stay.since) >= full_view) {
            doubted[stay.server as usize] = true;
        }
        doubted
    }

    /// Whether the logs cover a server from a moment at which its regions were known.
    pub(super) fn is_born(&self, id: ServerId) -> bool {
        let server = &self.servers[id];
        let Some((first_seen, last_seen)) = server.seen else { return false };
        if server.logged_start || self.history.last_full_view().is_some_and(|at| at <= last_seen) {
            return true;
        }
        let first = server.registered.map_or(first_seen, |(first, _)| first);
        let start_code = ServerName::parse(self.servers.name(id)).map_or(0, |name| name.start_code);
        !server.came_loaded
            && match self.history.birth(first, start_code, server.registered.is_some()) {
                Birth::Yes => true,
                Birth::No => false,
                Birth::IfAssignedSoon => {
                    self.regions.values().any(|region| region.opened_by(first + FIRST_ASSIGNMENT))
                }
            }
    }

    /// Compares the master's latest totals with what is known, while nothing has changed since.
    pub(super) fn check_totals(&mut self) {
        let Some(totals) = self.balancer.totals else { return };
        let comparable = self.changed <= totals.time && self.regions.len() as u64 >= totals.regions;
        if self.balancer.totals_agreed.is_none() && comparable && self.placement(None).has_totals()
        {
            self.balancer.totals_agreed = Some(totals.time);
        }
    }
}

impl<'a> Placement<'a> {
    pub fn live(&self) -> impl Iterator<Item = ServerId> {
        (0..).zip(&self.servers).filter(|(_, status)| status.live).map(|(id, _)| id)
    }

    pub fn name(&self, id: ServerId) -> &'a str {
        self.cluster.servers.name(id)
    }

    pub fn table_of(&self, placed: &Placed) -> Option<&'a str> {
        placed.table.map(|table| self.cluster.tables.name(table))
    }

    /// For each table, whether HBase itself owns it.
    pub fn system_tables(&self) -> Vec<bool> {
        self.cluster.tables.iter().map(|(_, name, _)| is_system_table(name)).collect()
    }

    pub fn address(&self, id: ServerId) -> Option<(&'a str, u16)> {
        ServerName::parse(self.name(id)).map(|name| name.address())
    }

    /// A region's table and the server that last held it, whether or not it is still open.
    pub fn last_known(&self, id: RegionId) -> (Option<TableId>, Option<&'a str>) {
        let region = self.cluster.regions.get(&id);
        let server = region.and_then(|region| region.opened).map(|stay| self.name(stay.server));
        (region.and_then(|region| region.table), server)
    }

    pub fn last_change_of_servers(&self) -> Time {
        let change = |((.., server), status): ((_, _, &super::Server), &ServerStatus)| {
            server.seen.map(|(first, _)| status.gone.unwrap_or(first))
        };
        self.cluster.servers.iter().zip(&self.servers).filter_map(change).max().unwrap_or(self.now)
    }

    /// The same, as far as logs tell: a listing shows who is there, not since when.
    pub fn last_logged_change_of_servers(&self) -> Option<Time> {
        let change = |(.., server): (_, _, &super::Server)| {
            let logged = server.registered.is_some() || server.logged_start;
            server.seen.filter(|_| logged).map(|(first, _)| server.gone.unwrap_or(first))
        };
        self.cluster.servers.iter().filter_map(change).max()
    }

    /// How many regions each server held at the time given for it, as far as last moves tell.
    pub fn held_at(&self, times: &[Option<Time>]) -> Vec<u64> {
        let mut held = vec![0; self.servers.len()];
        for placed in &self.regions {
            let arrived =
                |server: ServerId| times[server as usize].map(|time| placed.since <= time);
            held[placed.server as usize] += u64::from(arrived(placed.server) == Some(true));
            if let Some(previous) = placed.region.previous {
                held[previous as usize] += u64::from(arrived(previous) == Some(false));
            }
        }
        held
    }

    pub fn is_polled(&self) -> bool {
        self.cluster.roster.as_ref().is_some_and(|roster| roster.polled)
    }

    pub fn master_log_end(&self) -> Option<Time> {
        self.cluster.history.read_until
    }

    pub fn uses_groups(&self) -> bool {
        self.cluster.groups_seen.is_some() || self.cluster.tables.find("hbase:rsgroup").is_some()
    }

    /// When the present master became active, if that is in the logs.
    pub fn master_since(&self) -> Option<Time> {
        self.cluster.history.latest_term()
    }

    pub fn cluster_stopped(&self) -> Option<Time> {
        self.cluster.history.stopped
    }

    /// How many regions are in transition, and since when the oldest has been, if that is known.
    pub fn in_transition(&self) -> (u64, Option<Time>) {
        let cluster = self.cluster;
        // A new master starts afresh, and the balancer looks only when nothing is in transition.
        let clear = self.master_since().max(cluster.balancer.last_looked());
        let pending = || cluster.transitions.values().filter(|transit| Some(transit.last) >= clear);
        let roster = cluster.roster.as_ref().filter(|r| cluster.is_current(r.time, self.now));
        let listed = roster.and_then(|roster| roster.in_transition).unwrap_or(0);
        (listed.max(pending().count() as u64), pending().map(|transit| transit.since).min())
    }

    /// When the master last gave its count of regions in transition.
    pub fn transitions_counted(&self) -> Option<Time> {
        let roster = self.cluster.roster.as_ref()?;
        roster.in_transition.map(|_| roster.time)
    }

    /// Whether the master's latest totals are what is known, with or without system regions.
    fn has_totals(&self) -> bool {
        let Some(totals) = self.cluster.balancer.totals else { return false };
        let all = self.regions.len() as u64;
        let system = self.regions.iter().filter_map(|placed| self.table_of(placed));
        let system = system.filter(|table| is_system_table(table)).count() as u64;
        self.cluster.changed <= totals.time
            && self.live().count() as u64 == totals.servers
            && [all, all - system].contains(&totals.regions)
    }

    /// Why the placement is not known well enough to judge. None if it is.
    pub fn gap(&self) -> Option<String> {
        let cluster = self.cluster;
        let live: Vec<ServerId> = self.live().collect();
        if cluster.overflowed {
            return Some(format!(
                "The input names more than {MAX_SERVERS} servers or {MAX_REGIONS} regions, which \
                 is the limit; the rest were ignored."
            ));
        } else if live.is_empty() && cluster.servers.iter().any(|(.., s)| s.seen.is_some()) {
            return Some("No region server is known to be running.".into());
        } else if live.is_empty() {
            return Some("The input says nothing of where regions are.".into());
        } else if cluster.balancer.totals_agreed.is_some() || self.has_totals() {
            return None;
        }

        let inexact = || live.iter().filter(|&&id| !self.servers[id as usize].exact);
        if let Some(&first) = inexact().next() {
            let names = list(inexact().map(|&id| self.name(id)));
            let server = &cluster.servers[first];
            return Some(match server.listed {
                Some(listed) => {
                    let age = spoken(self.now.since(listed));
                    format!("The regions of {names} were last listed {age} ago.")
                }
                None if let Some(why) = &server.silent => format!(
                    "{names} did not answer when polled ({why}). If the port is wrong, set \
                     hbase.web_port_offset."
                ),
                None => format!(
                    "Logs show only changes, and these begin when {names} already held regions, \
                     so the counts are lower bounds."
                ),
            });
        }
        if cluster.roster.as_ref().is_some_and(|roster| cluster.is_current(roster.time, self.now)) {
            return None;
        }
        self.gap_in_logs(&live)
    }

    fn gap_in_logs(&self, live: &[ServerId]) -> Option<String> {
        let cluster = self.cluster;
        if let Some(totals) =
            cluster.balancer.totals.filter(|t| Some(t.time) >= self.master_since())
        {
            let lived_then = self.servers.iter().filter(|s| s.live || s.gone >= Some(totals.time));
            if totals.regions > cluster.regions.len() as u64
                || totals.servers > lived_then.count() as u64
            {
                return Some(format!(
                    "The master counted {} on {}, and the logs do not show them all.",
                    count(totals.regions, "region"),
                    count(totals.servers, "server")
                ));
            }
        }
        if self.regions.is_empty() {
            return Some("The logs show no region open on a live server.".into());
        }
        let all_registered = live.iter().all(|&id| cluster.servers[id].registered.is_some());
        let holds_meta = self.regions.iter().any(|placed| placed.id.is_meta());
        let is_whole = self.master_since().is_some()
            || cluster.history.last_full_view().is_some()
            || (live.len() > 1 && (all_registered || holds_meta));
        (!is_whole).then(|| {
            let names = list(live.iter().map(|&id| self.name(id)));
            format!("The logs show {names}, but not whether the cluster has other servers.")
        })
    }
}
