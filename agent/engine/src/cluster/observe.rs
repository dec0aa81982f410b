//! Applies log events. `patterns/signatures/placement.toml` says which line gives which `change`.

use regionwatch_patterns::{Daemon, Event, EventKind, FactKind, Time};

use super::ServerName;
use super::balancer::{Switch, Totals};
use super::history::Finding;
use super::region::{Stay, Transit};
use super::writes::parse_size;
use super::{Cluster, MAX_REGIONS, MAX_SERVERS, Refusal, RegionId, RegionName, Server, ServerId};

impl Cluster {
    /// Takes any fact, or a finding that is fatal to its server. Files may come in any order.
    pub fn observe(&mut self, event: &Event) {
        let time = event.time.unwrap_or(self.latest);
        self.latest = self.latest.max(event.last.unwrap_or(time));
        match event.kind {
            EventKind::Fact(FactKind::Placement) => drop(self.placement(event, time)),
            EventKind::Fact(kind) => drop(self.lifecycle(kind, event, time)),
            EventKind::Finding(_) => {
                if let Some(server) = self.depart(event, time) {
                    server.crashed = true;
                }
            }
        }
    }

    fn lifecycle(&mut self, kind: FactKind, event: &Event, time: Time) -> Option<()> {
        let named = event.fields.get("server");
        match kind {
            FactKind::LogAdvanced if event.origin.daemon == Daemon::Master => {
                self.history.read_until = self.history.read_until.max(event.time);
            }
            FactKind::LogAdvanced | FactKind::Named => {
                let id = self.own_server(event)?;
                self.servers[id].see(event.time?);
            }
            FactKind::StopRequested => self.depart(event, time)?.asked_to_stop = true,
            FactKind::Exited => drop(self.depart(event, time)),
            FactKind::ClusterStopping => {
                self.history.stopped = self.history.stopped.max(Some(time))
            }
            FactKind::MasterActive => {
                let name = named.or(event.origin.server.as_deref()).and_then(ServerName::parse);
                self.history.begin_term(time, name.map(|name| name.start_code));
            }
            FactKind::ServerRegistered => {
                let id = self.server_id(named?)?;
                self.servers[id].register(time);
                self.changed = self.changed.max(time);
            }
            FactKind::ServerExpired | FactKind::ServerRecovered => {
                let id = self.server_id(named?)?;
                self.servers[id].leave(time);
                if kind == FactKind::ServerRecovered {
                    self.servers[id].recovered = Some(time);
                }
                self.changed = self.changed.max(time);
            }
            _ => {}
        }
        Some(())
    }

    /// Marks as gone the region server that an event is about, if it is about one.
    fn depart(&mut self, event: &Event, time: Time) -> Option<&mut Server> {
        let named = event.fields.get("quoted").or(event.fields.get("server"));
        let id = match named.and_then(|name| self.servers.find(name)) {
            Some(id) => id,
            None if event.origin.daemon == Daemon::RegionServer => self.own_server(event)?,
            // A master may hold regions under its own name.
            None if named.is_none() => self.servers.find(event.origin.server.as_deref()?)?,
            None => return None,
        };
        self.changed = self.changed.max(time);
        self.servers[id].leave(time);
        Some(&mut self.servers[id])
    }

    /// The region server that wrote a log, or that runs inside the master that did.
    fn own_server(&mut self, event: &Event) -> Option<ServerId> {
        match (event.origin.daemon, &event.origin.server) {
            (Daemon::RegionServer, Some(name)) => self.server_id(name),
            (Daemon::RegionServer, None) => None,
            _ => self.servers.find(self.embedded.get(&event.origin.stream)?),
        }
    }

    fn placement(&mut self, event: &Event, time: Time) -> Option<()> {
        let field = |name| event.fields.get(name);
        let number = |name| event.fields.number(name).map(|number| number as u64);
        match field("change")? {
            "serving" => self.serving(event, time)?,
            "came-loaded" => self.named_server(event)?.came_loaded = true,
            "had-regions" => {
                let server = self.named_server(event)?;
                server.told_regions = server.told_regions.max(Some(number("count")? as usize));
            }
            "draining" => self.named_server(event)?.draining = true,
            "not-draining" => self.named_server(event)?.draining = false,
            "cold-start" => self.history.note(time, Finding::ColdStart),
            "failover" => self.history.note(time, Finding::Failover),
            "groups" => self.groups_seen = self.groups_seen.max(Some(time)),
            "table-closed" => {
                let table = self.tables.find(field("table")?)?;
                self.tables[table].closed = self.tables[table].closed.max(Some(time));
                self.changed = self.changed.max(time);
            }
            "retired" => {
                for name in field("regions")?.split(", ").filter_map(RegionName::parse) {
                    self.close(&name, time, None);
                }
            }
            "compacted" => {
                let id = self.own_server(event)?;
                self.servers[id].compacted(time);
            }
            "switch" => {
                let (on, by) = (field("on")? == "true", field("by").map(str::to_owned));
                self.balancer.set_switch(Switch { on, time, by, polled: false });
            }
            "refused-in-transition" => {
                self.balancer.refused(time, Refusal::InTransition(number("count")?));
            }
            "refused-dead-server" => self.balancer.refused(time, Refusal::DeadServer),
            "period" => {
                self.balancer.period = self.balancer.period.max(Some((time, number("ms")?)))
            }
            "weighs-capacity" => {
                self.balancer.weighs_capacity = self.balancer.weighs_capacity.max(Some(time));
            }
            change @ ("declined" | "totals") => {
                if change == "declined" {
                    self.balancer.declined = self.balancer.declined.max(Some(time));
                }
                let servers = number("servers")?;
                let average = || Some(event.fields.number("average")? * servers as f64);
                let regions = number("regions").or_else(|| Some(average()?.round() as u64))?;
                self.balancer.count(Totals { time, line: event.line, servers, regions });
                self.check_totals();
            }
            change => self.region_change(change, event, time)?,
        }
        Some(())
    }

    fn named_server(&mut self, event: &Event) -> Option<&mut Server> {
        let id = self.server_id(event.fields.get("server")?)?;
        Some(&mut self.servers[id])
    }

    fn serving(&mut self, event: &Event, time: Time) -> Option<()> {
        let server = self.named_server(event)?;
        server.see(time);
        server.logged_start = true;
        if event.origin.daemon != Daemon::RegionServer && self.embedded.len() < MAX_SERVERS {
            let name = event.fields.get("server")?.to_owned();
            self.embedded.insert(event.origin.stream.clone(), name);
        }
        Some(())
    }

    fn region_change(&mut self, change: &str, event: &Event, time: Time) -> Option<()> {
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
            "stuck" => self.transit(&name, time),
            "state" => self.state(&name, time, field("state")?, field("was"), server),
            "loaded" | "recalled" => {
                if change == "loaded" {
                    self.history.note(time, Finding::LoadedMeta);
                }
                // The server may be long dead, so this is no sign of life.
                let server = server.filter(|_| field("state") == Some("OPEN"))?;
                self.region_mut(&name)?.open(Stay { since: time, server });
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
            self.place(name, Stay { since: time, server });
        }
    }

    pub(super) fn place(&mut self, name: &RegionName, stay: Stay) {
        let Some(region) = self.region_mut(name) else { return };
        if let Some(earlier) = region.open(stay) {
            let left = &mut self.servers[earlier.server];
            left.orphans_moved_on += usize::from(left.gone.is_some_and(|at| at <= earlier.since));
        }
        if self.strangers.get(&name.id).is_some_and(|found| found.since > stay.since) {
            self.strangers.remove(&name.id);
        }
        self.settle(name.id, stay.since);
    }

    fn close(&mut self, name: &RegionName, time: Time, server: Option<ServerId>) {
        let Some(region) = self.region_mut(name) else { return };
        let present = region.opened.map(|stay| stay.server);
        if !self.is_outdated(time, present) {
            self.regions.entry(name.id).or_default().close(time, server);
            self.settle(name.id, time);
        }
    }

    fn settle(&mut self, region: RegionId, time: Time) {
        self.changed = self.changed.max(time);
        if self.transits.get(&region).is_some_and(|transit| transit.last <= time) {
            self.transits.remove(&region);
        }
    }

    fn transit(&mut self, name: &RegionName, time: Time) {
        let settled = |region: &mut super::Region| !region.inferred && region.last_change() > time;
        if self.region_mut(name).is_some_and(|region| !settled(region)) {
            let transit =
                self.transits.entry(name.id).or_insert(Transit { since: time, last: time });
            (transit.since, transit.last) = (transit.since.min(time), transit.last.max(time));
        }
    }

    /// The master acts on a region that it knows to be on `server`.
    fn found_on(&mut self, name: &RegionName, time: Time, server: ServerId) {
        self.servers[server].see(time);
        let stay = Stay { since: time, server };
        let Some(region) = self.region_mut(name) else { return };
        if !region.opened_by(time) {
            region.infer(stay);
            self.strangers.entry(name.id).or_insert(stay);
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
        let old_place = |name: &RegionName| Some(self.regions.get(&name.id)?.opened?.server);
        let server = server.or_else(|| before.iter().find_map(old_place));
        for name in before {
            self.close(name, time, None);
        }
        for name in after {
            let is_placed = self.region_mut(name).is_some_and(|region| region.opened_by(time));
            if let Some(server) = server.filter(|_| !is_placed) {
                self.open(name, time, server);
            }
        }
    }

    fn flushed(&mut self, name: &RegionName, event: &Event, time: Time, bytes: u64) -> Option<()> {
        let server = self.own_server(event);
        let region = self.region_mut(name)?;
        if let Some(server) = server {
            region.infer(Stay { since: time, server });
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
