//! Writes the logs of an imagined cluster in the words of several HBase versions, and keeps the
//! true placement beside them.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::tz::TimeZone;
use regionwatch_patterns::{Catalogue, End, Event, EventKind, ReadOptions, Reader, Time};

use crate::balance::{Assessment, Settings};
use crate::cluster::{Cluster, RegionName};
use crate::report::{Incident, ServerState};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    V0_20,
    V0_94,
    V1,
    V2,
}

pub const DIALECTS: [Dialect; 4] = [Dialect::V0_20, Dialect::V0_94, Dialect::V1, Dialect::V2];

pub struct Simulation {
    dialect: Dialect,
    pub now: Time,
    /// The text of each log, by file name.
    pub files: BTreeMap<String, String>,
    master: String,
    pub live: Vec<String>,
    /// The server of each open region, by its full name.
    pub homes: BTreeMap<String, String>,
    made: u64,
}

pub fn encoded(region: &str) -> String {
    RegionName::parse(region).unwrap().id.to_string()
}

impl Simulation {
    /// A master starts, and servers `db1`, `db2`... open that many regions of `orders`.
    pub fn new(dialect: Dialect, counts: &[usize]) -> Simulation {
        let mut sim = Simulation {
            dialect,
            now: Time(1_709_625_600_000),
            files: BTreeMap::new(),
            master: String::new(),
            live: Vec::new(),
            homes: BTreeMap::new(),
            made: 0,
        };
        sim.master_starts("m1");
        for number in 1..=counts.len() {
            sim.start(&format!("db{number}"));
        }
        for (server, &count) in sim.live.clone().iter().zip(counts) {
            sim.create("orders", count, server);
        }
        sim
    }

    pub fn server(&self, host: &str) -> String {
        self.live.iter().find(|name| name.starts_with(&format!("{host},"))).unwrap().clone()
    }

    pub fn regions_on(&self, server: &str) -> Vec<String> {
        self.homes.iter().filter(|(_, home)| *home == server).map(|(r, _)| r.clone()).collect()
    }

    pub fn wait(&mut self, minutes: i64) {
        self.now.0 += minutes * 60_000;
        self.master_says("CatalogJanitor: Scanned the catalog");
    }

    fn write(&mut self, file: String, text: &str) {
        self.now.0 += 10;
        let stamp = self.now.format(&TimeZone::UTC, "%Y-%m-%d %H:%M:%S");
        let line = format!("{stamp},{:03} INFO  [worker] hbase.{text}\n", self.now.0 % 1000);
        *self.files.entry(file).or_default() += &line;
    }

    pub fn master_says(&mut self, text: &str) {
        self.write(format!("hbase-hbase-master-{}.log", self.master), text);
    }

    pub fn server_says(&mut self, server: &str, text: &str) {
        let host = server.split(',').next().unwrap();
        self.write(format!("hbase-hbase-regionserver-{host}.log"), text);
    }

    /// A master becomes active, and the running servers report to it.
    pub fn master_starts(&mut self, host: &str) {
        self.master = host.to_owned();
        let name = format!("{host},16000,{}", self.now.0 - 3000);
        self.master_says(&match self.dialect {
            Dialect::V0_20 => "HMaster: HMaster initialized".into(),
            Dialect::V0_94 => format!("ActiveMasterManager: Master={name}"),
            Dialect::V1 => format!("ActiveMasterManager: Registered Active Master={name}"),
            Dialect::V2 => format!("ActiveMasterManager: Registered as active master={name}"),
        });
        for server in self.live.clone() {
            self.register(&server);
        }
    }

    fn register(&mut self, server: &str) {
        self.master_says(&match self.dialect {
            Dialect::V0_20 => format!("ServerManager: Received start message from: {server}"),
            Dialect::V2 => format!("ServerManager: Registering regionserver={server}"),
            _ => format!("ServerManager: Registering server={server}"),
        });
    }

    pub fn start(&mut self, host: &str) -> String {
        let server = format!("{host},16020,{}", self.now.0);
        self.register(&server);
        if self.dialect != Dialect::V0_20 {
            self.server_says(
                &server,
                &format!("HRegionServer: Serving as {server}, RpcServer on {host}/192.0.2.1:16020"),
            );
        }
        self.live.push(server.clone());
        server
    }

    fn name_region(&mut self, table: &str) -> String {
        self.made += 1;
        let old = format!("{table},key, {}\\x00,{}", self.made, self.now.0);
        let hash = u128::from(self.made).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        if self.dialect == Dialect::V0_20 { old } else { format!("{old}.{hash:032x}.") }
    }

    pub fn create(&mut self, table: &str, count: usize, server: &str) -> Vec<String> {
        let regions: Vec<String> = (0..count).map(|_| self.name_region(table)).collect();
        regions.iter().for_each(|region| self.open(region, server));
        regions
    }

    /// The master's line for a change of state, in 1.x and 2.x.
    pub fn state(&mut self, region: &str, was: &str, state: &str, server: &str) {
        let id = encoded(region);
        self.master_says(&match self.dialect {
            Dialect::V2 if state == "CLOSED" => {
                format!("RegionStateStore: pid=7 updating hbase:meta row={id}, regionState=CLOSED")
            }
            Dialect::V2 => format!(
                "RegionStateStore: pid=7 updating hbase:meta row={id}, regionState={state}, regionLocation={server}"
            ),
            _ => format!(
                "RegionStates: Transition {{{id} state={was}, ts=1, server={server}}} to {{{id} state={state}, ts=2, server={server}}}"
            ),
        });
    }

    pub fn open(&mut self, region: &str, server: &str) {
        let (id, table) = (encoded(region), region.split(',').next().unwrap());
        self.homes.insert(region.into(), server.into());
        match self.dialect {
            Dialect::V0_20 => {
                self.server_says(
                    server,
                    &format!("HRegion: region {region}/{id} available; sequence id is 1"),
                );
                self.master_says(&format!(
                    "ServerManager: Processing MSG_REPORT_OPEN: {region} from {server}; 1 of 1"
                ));
            }
            Dialect::V0_94 => {
                self.server_says(server, &format!("HRegion: Onlined {region}; next sequenceid=1"));
                self.master_says(&format!(
                    "AssignmentManager: The master has opened the region {region} that was online on {server}"
                ));
            }
            Dialect::V1 | Dialect::V2 => {
                self.master_says(&match self.dialect {
                    Dialect::V1 => format!("AssignmentManager: Assigning {region} to {server}"),
                    _ => format!("Scheduler: Took xlock for pid=7; TransitRegionStateProcedure table={table}, region={id}, ASSIGN"),
                });
                self.state(region, "PENDING_OPEN", "OPENING", server);
                self.server_says(server, &format!("HRegion: Opened {id}; next sequenceid=1"));
                self.state(region, "OPENING", "OPEN", server);
            }
        }
    }

    pub fn close(&mut self, region: &str) {
        let (id, server) = (encoded(region), self.homes.remove(region).unwrap());
        let closed = format!("HRegion: Closed {region}");
        if let Dialect::V1 | Dialect::V2 = self.dialect {
            self.state(region, "OPEN", "CLOSING", &server);
        }
        self.server_says(&server, &closed);
        match self.dialect {
            Dialect::V0_20 => self.master_says(&format!(
                "ServerManager: Processing MSG_REPORT_CLOSE: {region} from {server}; 1 of 1"
            )),
            Dialect::V0_94 => self.master_says(&format!(
                "AssignmentManager: Handling transition=RS_ZK_REGION_CLOSED, server={server}, region={id}"
            )),
            _ => self.state(region, "CLOSING", "CLOSED", &server),
        }
    }

    pub fn shift(&mut self, region: &str, to: &str) {
        self.close(region);
        self.open(region, to);
    }

    pub fn split(&mut self, parent: &str) {
        let (server, table) = (self.homes[parent].clone(), parent.split(',').next().unwrap());
        let (a, b) = (self.name_region(table), self.name_region(table));
        if let Dialect::V0_20 | Dialect::V2 = self.dialect {
            self.close(parent);
            return [a, b].iter().for_each(|daughter| self.open(daughter, &server));
        }
        self.server_says(&server, &format!(
            "SplitRequest: Region split, META updated, and report to master. Parent={parent}, new regions: {a}, {b}. Split took 1sec"
        ));
        self.master_says(&match self.dialect {
            Dialect::V0_94 => format!("Handler: Handled SPLIT event; parent={parent} daughter a={a}daughter b={b}"),
            _ => format!("Handler: Handled SPLIT event; parent={parent}, daughter a={a}, daughter b={b}, on {server}"),
        });
        self.homes.remove(parent);
        self.homes.extend([(a, server.clone()), (b, server)]);
    }

    /// The master sees a server go. Returns the regions that it held.
    pub fn expire(&mut self, server: &str) -> Vec<String> {
        self.live.retain(|name| name != server);
        self.master_says(&match self.dialect {
            Dialect::V0_20 => format!("ServerManager: {server} znode expired"),
            _ => format!(
                "Tracker: RegionServer ephemeral node deleted, processing expiration [{server}]"
            ),
        });
        let orphans = self.regions_on(server);
        self.homes.retain(|_, home| home != server);
        orphans
    }

    /// A server goes, and its regions are dealt to the others.
    pub fn lose(&mut self, server: &str) {
        for (region, heir) in self.expire(server).iter().zip(self.live.clone().iter().cycle()) {
            self.open(region, heir);
        }
    }

    pub fn flush(&mut self, region: &str, mib: u32) {
        let server = self.homes[region].clone();
        self.server_says(&server, &format!(
            "HRegion: Finished memstore flush of ~{mib}.0m/1, currentsize=0.0/0 for region {region} in 90ms, sequenceid=1"
        ));
    }

    pub fn truth(&self) -> BTreeMap<String, u64> {
        self.live.iter().map(|name| (name.clone(), self.regions_on(name).len() as u64)).collect()
    }

    /// What the logs tell, read in the order of their names.
    pub fn cluster(&self) -> Cluster {
        read(self.files.iter())
    }

    pub fn assess(&self) -> Assessment {
        self.assess_with(&[], &Settings::default())
    }

    pub fn assess_with(&self, incidents: &[Incident], settings: &Settings) -> Assessment {
        crate::balance::assess(
            &self.cluster(),
            incidents,
            settings,
            Some(self.now),
            None,
            &Default::default(),
        )
    }
}

pub fn facts(file: &str, text: &str) -> Vec<Event> {
    let options = ReadOptions { zone: TimeZone::UTC, now: Time(0), host: None };
    let mut events = Vec::new();
    Reader::new(Catalogue::builtin(), Path::new(file), options).read(
        text.as_bytes(),
        End::Final,
        &mut events,
    );
    events.retain(|event| matches!(event.kind, EventKind::Fact(_)));
    events
}

pub fn read<'a>(files: impl IntoIterator<Item = (&'a String, &'a String)>) -> Cluster {
    let mut cluster = Cluster::default();
    files
        .into_iter()
        .flat_map(|(file, text)| facts(file, text))
        .for_each(|event| cluster.observe(&event));
    cluster
}

pub fn assess(cluster: &Cluster) -> Assessment {
    crate::balance::assess(cluster, &[], &Settings::default(), None, None, &Default::default())
}

/// The regions of each live server.
pub fn counts(assessment: &Assessment) -> BTreeMap<String, u64> {
    let live = assessment.servers.iter().filter(|server| server.state == ServerState::Live);
    live.map(|server| (server.name.clone(), server.regions)).collect()
}
