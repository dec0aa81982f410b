//! The cluster's own account of itself: `/jmx`, REST or a status dump.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use regionwatch_patterns::Time;

use super::balancer::Switch;
use super::region::{Assignment, Figures, Sustained};
use super::{Cluster, RegionId, RegionName, ServerId, TableId};
use crate::report::Source;
use crate::thresholds::THRESHOLDS;

/// HBase caches what it reports, so a log line this much older than a poll is still the more recent.
const REPORTING_LAG: Duration = Duration::from_secs(20);
/// A log line further ahead of a poll than this was read in the wrong zone.
const CLOCK_ERROR: Duration = Duration::from_mins(5);
/// An empty store file or memstore still takes some room.
const EMPTY_BYTES: u64 = 16 << 10;
const HISTORY_KEPT: usize = 30;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub source: Source,
    /// When it was polled. None makes it the state at the end of the logs, whatever they say.
    pub time: Option<Time>,
    /// For a saved one: how long after the one before it was taken.
    pub interval: Option<Duration>,
    pub version: Option<String>,
    pub roster: Option<Roster>,
    pub servers: Vec<ServerSample>,
    /// Servers that did not answer, and why.
    pub silent: Vec<(String, String)>,
}

/// What the active master says of the whole cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub master: Option<String>,
    pub live: Vec<String>,
    pub dead: Vec<String>,
    /// None where the source does not tell.
    pub draining: Option<Vec<String>>,
    pub in_transition: Option<u64>,
    pub balancer_on: Option<bool>,
    pub uses_groups: bool,
    /// Those of its settings that bear on the balancer.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerSample {
    pub name: String,
    pub regions: Vec<RegionSample>,
    /// Regions that the source counts but does not name.
    pub unnamed: u64,
    /// Running totals of reads and writes.
    pub counters: Option<(u64, u64)>,
    pub requests_per_second: Option<f64>,
    pub locality: Option<f64>,
    pub compaction_queue: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegionSample {
    pub name: RegionName,
    /// Running totals since it opened.
    pub reads: u64,
    pub writes: u64,
    pub size_bytes: Option<u64>,
    pub memstore_bytes: Option<u64>,
    pub stores: u64,
    pub store_files: Option<u64>,
    pub locality: Option<f64>,
}

impl RegionSample {
    pub fn new(name: RegionName) -> RegionSample {
        RegionSample {
            name,
            reads: 0,
            writes: 0,
            size_bytes: None,
            memstore_bytes: None,
            stores: 0,
            store_files: None,
            locality: None,
        }
    }

    /// Its figures, with rates where `before` was taken on the same server `seconds` earlier.
    fn figures(&self, before: Option<(Figures, f64)>, sustained: Sustained) -> Figures {
        let requests = self.reads.saturating_add(self.writes);
        let rate = |now: u64, then: fn(&Figures) -> u64| {
            let (before, seconds) = before?;
            Some((now.checked_sub(then(&before))? as f64 / seconds) as f32)
        };
        let small = |count: u64| u16::try_from(count).unwrap_or(u16::MAX);
        let requests_per_second = rate(requests, |before| before.requests);
        let measured = requests_per_second.zip(before);
        Figures {
            requests,
            requests_per_second,
            sustained: measured
                .map_or(sustained, |(rate, (_, seconds))| sustained.add(rate, seconds as f32)),
            writes: self.writes,
            writes_per_second: rate(self.writes, |before| before.writes),
            size_kib: self.size_bytes.map(|bytes| (bytes >> 10).try_into().unwrap_or(u32::MAX)),
            locality: self.locality.map(|locality| locality.clamp(0.0, 1.0) as f32),
            stores: small(self.stores),
            store_files: small(self.store_files.unwrap_or(0)),
            empty: self.size_bytes.is_some_and(|bytes| bytes < EMPTY_BYTES)
                && self.memstore_bytes.is_none_or(|bytes| bytes < EMPTY_BYTES),
        }
    }
}

/// What is kept of the latest roster.
#[derive(Clone, Debug)]
pub struct KnownRoster {
    pub time: Time,
    /// It was polled, so it ages.
    pub polled: bool,
    pub master: Option<String>,
    pub in_transition: Option<u64>,
    pub balancer_on: Option<bool>,
}

/// When a snapshot was true, and which log lines are newer than it.
#[derive(Clone, Copy)]
struct Moment {
    time: Time,
    polled: bool,
    interval: Option<Duration>,
}

impl Moment {
    fn is_overtaken_by(self, logged: Time) -> bool {
        self.polled && logged > self.time - REPORTING_LAG && logged < self.time + CLOCK_ERROR
    }

    /// Log lines from before this time can add nothing.
    fn settled(self) -> Time {
        if self.polled { self.time - REPORTING_LAG } else { self.time }
    }
}

impl Cluster {
    pub fn observe_snapshot(&mut self, snapshot: Snapshot) {
        let end_of_logs = self.latest.max(self.changed);
        let moment = Moment {
            time: snapshot.time.unwrap_or(end_of_logs),
            polled: snapshot.time.is_some(),
            interval: snapshot.interval,
        };
        self.version = snapshot.version.or(self.version.take());
        if let Some(roster) = snapshot.roster {
            self.take_roster(roster, moment);
        }
        for (name, why) in snapshot.silent {
            if let Some(id) = self.servers.find(&name) {
                self.servers[id].silent = Some(why);
            }
        }
        let mut listed = vec![None; self.servers.len() + snapshot.servers.len()];
        for sample in &snapshot.servers {
            let Some(id) = self.server_id(&sample.name) else { continue };
            self.take_server(id, sample, snapshot.source, moment);
            let ids: HashSet<RegionId> = sample.regions.iter().map(|r| r.name.id).collect();
            // A bare count says nothing against the names that logs have given.
            listed[id as usize] = (sample.unnamed == 0).then_some(ids);
        }
        if !snapshot.servers.is_empty() {
            self.close_unlisted(&listed, moment);
        }
    }

    fn take_roster(&mut self, roster: Roster, moment: Moment) {
        let live: HashSet<ServerId> =
            roster.live.iter().filter_map(|name| self.server_id(name)).collect();
        let dead: HashSet<ServerId> =
            roster.dead.iter().filter_map(|name| self.server_id(name)).collect();
        let lost_times = self.lost_times();
        let all_settled = roster.in_transition == Some(0);
        for id in 0..self.servers.len() as ServerId {
            let draining = (roster.draining.as_ref())
                .map(|names| names.iter().any(|name| name == self.servers.name(id)));
            let server = &mut self.servers[id];
            server.draining = draining.unwrap_or(server.draining);
            if live.contains(&id) {
                // A master lists a dead server until its ZooKeeper session ends.
                server.gone.take_if(|gone| !moment.polled || moment.time > *gone + CLOCK_ERROR);
                server.see(moment.time);
                continue;
            }
            let just_came = server.seen.is_some_and(|(first, _)| moment.is_overtaken_by(first));
            if dead.contains(&id) || (server.seen.is_some() && !just_came) {
                server.leave(lost_times[id as usize].unwrap_or(moment.time));
                server.listed_dead |= dead.contains(&id);
                // The master marks orphans as in transition only after it has split the WALs.
                let long_gone = server.gone.is_some_and(|gone| moment.time > gone + CLOCK_ERROR);
                if !moment.polled || (all_settled && long_gone) {
                    server.recovered.get_or_insert(moment.time);
                }
            }
        }
        // The master reports its switch as on until somebody first flips it, so "on" counts only
        // after the same master has said "off".
        let before = self.roster.as_ref().filter(|known| known.master == roster.master);
        let was_off = before.is_some_and(|known| known.balancer_on == Some(false));
        if let Some(on) = roster.balancer_on.filter(|&on| !on || was_off) {
            let time = moment.settled();
            self.balancer.set_switch(Switch { on, time, by: None, polled: true });
        }
        self.master_settings = roster.settings;
        let is_set =
            |key: &str, part| self.master_settings.get(key).is_some_and(|it| it.contains(part));
        if roster.uses_groups
            || is_set("hbase.coprocessor.master.classes", "RSGroupAdminEndpoint")
            || is_set("hbase.balancer.rsgroup.enabled", "true")
        {
            self.groups_seen = Some(moment.time);
        }
        if roster.in_transition == Some(0) {
            self.transitions.retain(|_, transit| moment.is_overtaken_by(transit.last));
        }
        self.roster = Some(KnownRoster {
            time: moment.time,
            polled: moment.polled,
            master: roster.master,
            in_transition: roster.in_transition,
            balancer_on: roster.balancer_on,
        });
    }

    fn take_server(&mut self, id: ServerId, sample: &ServerSample, source: Source, moment: Moment) {
        let server = &mut self.servers[id];
        let elapsed = (server.listed.filter(|_| moment.polled))
            .map(|listed| moment.settled().since(listed))
            .or(moment.interval)
            .map(|elapsed| elapsed.as_secs_f64())
            .filter(|&seconds| seconds > 0.0);
        server.see(moment.time);
        (server.sampled, server.listed) = (Some(moment.time), Some(moment.settled()));
        server.source = source;
        (server.counted, server.silent) = (sample.unnamed, None);
        take_load(&mut server.load, sample, moment.time);

        for listed in &sample.regions {
            let Some(region) = self.region_mut(&listed.name) else { continue };
            let here = region.opened.is_some_and(|stay| stay.server == id && !region.inferred);
            let stayed = here && region.closed_at().is_none();
            let before = region.figures().zip(elapsed).filter(|_| stayed);
            let sustained = region.figures().unwrap_or_default().sustained;
            region.figures = Some(Box::new(listed.figures(before, sustained)));
            let last_change = region.last_change();
            let table = region.table;
            let dropped = table.and_then(|table| self.tables[table].closed);
            let stayed = stayed && dropped.is_none_or(|closed| closed < last_change);
            let last_change = last_change.max(dropped.unwrap_or_default());
            if !stayed && !moment.is_overtaken_by(last_change) {
                let since = moment.settled().max(dropped.map_or(Time(0), |at| Time(at.0 + 1)));
                self.regions.entry(listed.name.id).or_default().rewind(since);
                self.place(&listed.name, Assignment { since, server: id });
            }
        }
    }

    /// Closes the regions that a listed server no longer names, and notes which regions lead
    /// their tables in writes.
    fn close_unlisted(&mut self, listed: &[Option<HashSet<RegionId>>], moment: Moment) {
        let mut writes: BTreeMap<TableId, (f32, f32, RegionId)> = BTreeMap::new();
        for (id, region) in &mut self.regions {
            let Some(stay) = region.home(&self.tables) else { continue };
            if let Some(names) = &listed[stay.server as usize]
                && !names.contains(id)
                && !moment.is_overtaken_by(stay.since)
            {
                region.rewind(moment.settled());
                region.close(moment.settled(), None);
                self.changed = self.changed.max(moment.settled());
            } else if let Some(table) = region.table
                && let Some(rate) =
                    region.figures.as_ref().and_then(|figures| figures.writes_per_second)
            {
                let (total, most, leader) = writes.entry(table).or_insert((0.0, 0.0, *id));
                *total += rate;
                if rate > *most {
                    (*most, *leader) = (rate, *id);
                }
            }
        }
        let hot = &THRESHOLDS.moving_hotspot;
        for (total, most, leader) in writes.into_values() {
            let home = self.regions[&leader].opened.map(|stay| stay.server as usize);
            let leads = f64::from(most) >= hot.writes_per_second.max(hot.share * f64::from(total));
            if leads && home.is_some_and(|server| listed[server].is_some()) {
                self.bursts.entry(leader).or_default().add(moment.time, 0);
            }
        }
    }
}

fn take_load(load: &mut super::server::Load, sample: &ServerSample, time: Time) {
    let regions = || sample.regions.iter();
    let sum = |value: fn(&RegionSample) -> u64| regions().map(value).fold(0, u64::saturating_add);
    let (reads, writes) = sample.counters.unwrap_or_else(|| (sum(|r| r.reads), sum(|r| r.writes)));
    // Totals fall when a region leaves; that interval has no rate.
    let before = load.counters.replace((time, reads, writes)).filter(|before| before.0 < time);
    let rate = |now: u64, then: u64, at: Time| {
        Some(now.checked_sub(then)? as f64 / time.since(at).as_secs_f64())
    };
    load.reads_per_second = before.and_then(|(at, then, _)| rate(reads, then, at));
    load.writes_per_second = before.and_then(|(at, _, then)| rate(writes, then, at));
    let measured = load.reads_per_second.zip(load.writes_per_second).map(|(r, w)| r + w);
    load.history.extend(measured.or(sample.requests_per_second).map(|rate| rate.round() as u64));
    if load.history.len() > HISTORY_KEPT {
        load.history.pop_front();
    }

    load.store_files = regions().filter_map(|r| r.store_files).reduce(u64::saturating_add);
    let sized = regions().filter_map(|r| Some((r.locality?, r.size_bytes? as f64)));
    let (local, all) = sized.fold((0.0, 0.0), |sum, (l, size)| (sum.0 + l * size, sum.1 + size));
    load.locality = sample.locality.or((all > 0.0).then(|| local / all));

    let idle = load.writes_per_second.is_some_and(|rate| rate < 1.0);
    let since = load.idle_compactions.map_or(time, |(since, _)| since);
    let queued = sample.compaction_queue.filter(|&queued| idle && queued > 0);
    load.idle_compactions = queued.map(|queued| (since, queued));
}
