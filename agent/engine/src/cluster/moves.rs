//! Applies the log events that are about one region: opens, closes, splits, merges and flushes.

use std::collections::HashSet;

use regionwatch_patterns::{Daemon, Event, Time};

use super::history::Finding;
use super::region::{Assignment, Transition};
use super::writes::parse_size;
use super::{Cluster, MAX_REGIONS, RegionId, RegionName, ServerId};

impl Cluster {
    pub(super) fn region_change(&mut self, change: &str, event: &Event, time: Time) -> Option<()> {
        let field = |name| event.fields.get(name);
        let read_name =
            |text| Some(RegionName::parse(text)?.in_table(field("table").unwrap_or("")));
        let name = read_name(field("region")?)?;
        if name.id == RegionId::MASTER_STORE {
            return None;
        }
        let server = field("server").and_then(|name| self.server_id(name));
        // A master opens and closes regions itself as it creates them. Where a server runs inside
        // it, the master's own account of that server is in the same file.
        let own = |cluster: &mut Cluster| match event.origin.daemon {
            Daemon::Master => None,
            _ => cluster.own_server(event),
        };
        match change {
            "named" => drop(self.region_mut(&name)),
            "opened" => self.open(&name, time, server?),
            "opened-here" | "closed-here" => match own(self) {
                Some(own) if change == "opened-here" => self.open(&name, time, own),
                Some(own) => self.close(&name, time, Some(own)),
                None => drop(name.table().and_then(|_| self.region_mut(&name))),
            },
            "closed" => self.close(&name, time, server),
            "left" => {
                self.found_on(&name, time, server?);
                self.close(&name, time, server);
            }
            "stuck" => self.transit(&name, time),
            "state" => self.state(&name, time, field("state")?, field("was"), server),
            "loaded" | "recalled" => {
                if change == "loaded" {
                    self.history.note(time, Finding::LoadedMeta);
                }
                // The server may be long dead, so this is no sign of life.
                let server = server.filter(|_| field("state") == Some("OPEN"))?;
                self.region_mut(&name)?.open(Assignment { since: time, server });
            }
            "balance" | "move" => {
                let (from, to) = (server?, field("to").and_then(|name| self.server_id(name)));
                self.found_on(&name, time, from);
                match to {
                    Some(to) if change == "balance" => {
                        self.servers[to].see(time);
                        self.balancer.moved(time, field("server")?, field("to")?);
                    }
                    _ => self.servers[from].unloaded = self.servers[from].unloaded.max(Some(time)),
                }
            }
            "split" | "merged" => {
                let others = ["a", "b"].map(|side| read_name(field(side)?));
                let (mut before, mut after) = (vec![name], others.into_iter().flatten().collect());
                if change == "merged" {
                    std::mem::swap(&mut before, &mut after);
                }
                let server = server.or_else(|| own(self));
                self.replace(&before, &after, time, server);
            }
            "flushed" => self.flushed(&name, event, time, parse_size(field("size")?, 1)?)?,
            _ => {}
        }
        Some(())
    }

    fn state(
        &mut self,
        name: &RegionName,
        time: Time,
        state: &str,
        was: Option<&str>,
        server: Option<ServerId>,
    ) {
        match (state, server) {
            ("OPEN", Some(server)) => self.open(name, time, server),
            ("CLOSED" | "OFFLINE" | "SPLIT" | "MERGED", _) => self.close(name, time, None),
            ("OPEN" | "SPLITTING_NEW" | "MERGING_NEW", _) => {}
            _ => {
                let leaving =
                    matches!(state, "PENDING_CLOSE" | "CLOSING" | "SPLITTING" | "MERGING");
                if let Some(server) = server.filter(|_| leaving && was.is_none_or(|s| s == "OPEN"))
                {
                    self.found_on(name, time, server);
                }
                self.transit(name, time);
            }
        }
    }

    /// Whether a full listing of `server` has already told how things stood after `time`.
    fn is_outdated(&self, time: Time, server: Option<ServerId>) -> bool {
        server.and_then(|id| self.servers[id].listed).is_some_and(|listed| time < listed)
    }

    fn open(&mut self, name: &RegionName, time: Time, server: ServerId) {
        self.servers[server].see(time);
        let present = self.regions.get(&name.id).and_then(|region| region.opened);
        if self.is_outdated(time, Some(server)) || self.is_outdated(time, present.map(|s| s.server))
        {
            self.region_mut(name);
        } else {
            self.place(name, Assignment { since: time, server });
        }
    }

    pub(super) fn place(&mut self, name: &RegionName, stay: Assignment) {
        let Some(region) = self.region_mut(name) else { return };
        if let Some(earlier) = region.open(stay) {
            let left = &mut self.servers[earlier.server];
            match left.gone.is_some_and(|gone| gone <= earlier.since) {
                true => left.orphans_moved_on += 1,
                false => left.shed = left.shed.max(Some(earlier.since)),
            }
        }
        if self.untracked.get(&name.id).is_some_and(|found| found.since > stay.since) {
            self.untracked.remove(&name.id);
        }
        self.settle(name.id, stay.since);
        self.bequeath(name.id, stay);
    }

    /// Gives an assignment to a region's descendants. It is older than any of their own, so it counts
    /// only for those that never moved.
    fn bequeath(&mut self, parent: RegionId, stay: Assignment) {
        let mut parents =
            Vec::from_iter(self.daughters.contains_key(&parent).then_some((parent, stay.since)));
        let mut done = HashSet::new();
        while let Some((parent, born)) = parents.pop() {
            let split = self.daughters.get(&parent).filter(|(time, _)| born <= *time);
            let Some((time, daughters)) = split.filter(|_| done.insert(parent)) else { continue };
            for id in daughters {
                let region = self.regions.get_mut(id);
                if let Some(region) =
                    region.filter(|r| r.inferred || r.opened.is_none_or(|s| s.since < stay.since))
                {
                    region.open(stay);
                    parents.push((*id, *time));
                }
            }
        }
    }

    pub(super) fn close(&mut self, name: &RegionName, time: Time, server: Option<ServerId>) {
        let Some(region) = self.region_mut(name) else { return };
        let present = region.opened.map(|stay| stay.server);
        if !self.is_outdated(time, present) {
            self.regions.entry(name.id).or_default().close(time, server);
            self.settle(name.id, time);
        }
    }

    fn settle(&mut self, region: RegionId, time: Time) {
        self.changed = self.changed.max(time);
        if self.transitions.get(&region).is_some_and(|transit| transit.last <= time) {
            self.transitions.remove(&region);
        }
    }

    fn transit(&mut self, name: &RegionName, time: Time) {
        let settled = |region: &mut super::Region| !region.inferred && region.last_change() > time;
        if self.region_mut(name).is_some_and(|region| !settled(region)) {
            let transit =
                self.transitions.entry(name.id).or_insert(Transition { since: time, last: time });
            (transit.since, transit.last) = (transit.since.min(time), transit.last.max(time));
        }
    }

    /// The master acts on a region that it knows to be on `server`.
    fn found_on(&mut self, name: &RegionName, time: Time, server: ServerId) {
        self.servers[server].see(time);
        let stay = Assignment { since: time, server };
        let Some(region) = self.region_mut(name) else { return };
        if !region.opened_by(time) {
            region.infer(stay);
            self.untracked.entry(name.id).or_insert(stay);
            self.balancer.totals_agreed.take_if(|agreed| *agreed < time);
        }
    }

    /// A split or a merge. Without a server, the new regions take the place of the old.
    fn replace(
        &mut self,
        before: &[RegionName],
        after: &[RegionName],
        time: Time,
        server: Option<ServerId>,
    ) {
        for name in before {
            self.close(name, time, None);
        }
        let mut unplaced = Vec::new();
        for name in after {
            match (self.region_mut(name).map(|region| region.opened_by(time)), server) {
                (Some(false), Some(server)) => self.open(name, time, server),
                (Some(false), None) => unplaced.push(name.id),
                _ => {}
            }
        }
        if let (Some(parent), false) = (before.first(), unplaced.is_empty()) {
            self.daughters.insert(parent.id, (time, unplaced));
            if let Some(stay) = self.regions.get(&parent.id).and_then(|region| region.opened) {
                self.bequeath(parent.id, stay);
            }
        }
    }

    fn flushed(&mut self, name: &RegionName, event: &Event, time: Time, bytes: u64) -> Option<()> {
        let server = self.own_server(event);
        let region = self.region_mut(name)?;
        if let Some(server) = server {
            region.infer(Assignment { since: time, server });
            self.servers[server].flushed = self.servers[server].flushed.max(Some(time));
        }
        (self.bursts.len() < MAX_REGIONS).then_some(())?;
        let burst = self.bursts.entry(name.id).or_default();
        burst.add(time, bytes);
        if server.is_none() && burst.host.is_none() {
            burst.host.clone_from(&event.origin.host);
        }
        Some(())
    }
}
