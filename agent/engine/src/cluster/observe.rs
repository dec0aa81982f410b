//! Applies log events. `patterns/signatures/placement.toml` says which line gives which `change`.

use regionwatch_patterns::{Daemon, Event, EventKind, FactKind, Time};

use super::balancer::{Switch, Totals};
use super::history::Finding;
use super::{Cluster, MAX_SERVERS, Refusal, RegionName, Server, ServerId, ServerName};

impl Cluster {
    /// Takes any fact, or a finding that is fatal to its server. Files may come in any order.
    pub fn observe(&mut self, event: &Event) {
        let time = event.time.unwrap_or(self.latest);
        self.latest = self.latest.max(event.last.unwrap_or(time));
        match event.kind {
            EventKind::Fact(FactKind::Placement) => drop(self.observe_placement(event, time)),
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
            FactKind::LogAdvanced => {
                // It carries the name that the log has come to, which may be of a later instance than `time`.
                let id = self.servers.find(event.origin.server.as_deref()?)?;
                self.servers[id].seen.filter(|&(first, _)| first <= time)?;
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
    pub(super) fn own_server(&mut self, event: &Event) -> Option<ServerId> {
        match (event.origin.daemon, &event.origin.server) {
            (Daemon::RegionServer, Some(name)) => self.server_id(name),
            (Daemon::RegionServer, None) => None,
            _ => self.servers.find(self.embedded.get(&event.origin.stream)?),
        }
    }

    fn observe_placement(&mut self, event: &Event, time: Time) -> Option<()> {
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
                let (on, by) = (field("on")? == "true", field("by").map(|by| format!("{by:.100}")));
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
}
