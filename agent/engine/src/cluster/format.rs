//! How the cluster is stored. Once that is released, a change needs a migration.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::Time;

use super::balancer::{Balancer, Refusal, Run, Switch, Totals};
use super::history::{Finding, History};
use super::region::{Assignment, Region, Transition};
use super::server::{Load, Server};
use super::snapshot::KnownRoster;
use super::table::{Registry, Table};
use super::writes::Burst;
use super::{Cluster, RegionId, ServerId};
use crate::records::stored;
use crate::report::Source;

stored! {
    #[derive(Default)]
    #[serde(default)]
    struct Cluster {
        servers: Registry<Server>,
        tables: Registry<Table>,
        regions: BTreeMap<RegionId, Region>,
        #[serde(rename = "transits")]
        transitions: BTreeMap<RegionId, Transition>,
        #[serde(rename = "strangers")]
        untracked: BTreeMap<RegionId, Assignment>,
        #[serde(skip)]
        daughters: BTreeMap<RegionId, (Time, Vec<RegionId>)>,
        bursts: BTreeMap<RegionId, Burst>,
        history: History,
        balancer: Balancer,
        roster: Option<KnownRoster>,
        embedded: BTreeMap<String, String>,
        groups_seen: Option<Time>,
        #[serde(skip)]
        master_settings: BTreeMap<String, String>,
        version: Option<String>,
        changed: Time,
        #[serde(skip)]
        latest: Time,
        overflowed: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Server {
        seen: Option<(Time, Time)>,
        registered: Option<(Time, Time)>,
        logged_start: bool,
        came_loaded: bool,
        gone: Option<Time>,
        asked_to_stop: bool,
        crashed: bool,
        listed_dead: bool,
        recovered: Option<Time>,
        told_regions: Option<usize>,
        orphans_moved_on: usize,
        shed: Option<Time>,
        unloaded: Option<Time>,
        draining: bool,
        sampled: Option<Time>,
        listed: Option<Time>,
        source: Source,
        counted: u64,
        silent: Option<String>,
        flushed: Option<Time>,
        #[serde(skip_serializing_if = "BTreeSet::is_empty")]
        compactions: BTreeSet<Time>,
        #[serde(skip)]
        load: Load,
    }

    struct Table {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        closed: Option<Time>,
    }

    struct Assignment {
        since: Time,
        server: ServerId,
    }

    struct Transition {
        since: Time,
        last: Time,
    }

    struct Burst {
        first: Time,
        last: Time,
        count: u32,
        flushed_bytes: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct History {
        terms: BTreeMap<Time, Option<i64>>,
        findings: BTreeMap<Time, Finding>,
        stopped: Option<Time>,
        read_until: Option<Time>,
    }

    #[serde(rename_all = "kebab-case")]
    enum Finding {
        ColdStart,
        Failover,
        LoadedMeta,
    }

    struct KnownRoster {
        time: Time,
        polled: bool,
        master: Option<String>,
        in_transition: Option<u64>,
        balancer_on: Option<bool>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Balancer {
        switch: Option<Switch>,
        run: Option<Run>,
        refusal: Option<(Time, Refusal)>,
        declined: Option<Time>,
        weighs_capacity: Option<Time>,
        period: Option<(Time, u64)>,
        totals: Option<Totals>,
        totals_agreed: Option<Time>,
    }

    struct Switch {
        on: bool,
        time: Time,
        by: Option<String>,
        polled: bool,
    }

    struct Run {
        start: Time,
        last: Time,
        moves: u64,
        gains: BTreeMap<String, i64>,
    }

    #[serde(rename_all = "kebab-case")]
    enum Refusal {
        InTransition(u64),
        DeadServer,
    }

    struct Totals {
        time: Time,
        line: u64,
        servers: u64,
        regions: u64,
    }
}
