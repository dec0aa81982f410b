//! How the memory of the logs is stored. Once that is released, a change needs a migration.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use regionwatch_patterns::{Event, FactKind, Fields, Origin, Severity, Time};

use super::groups::Hold;
use super::{
    ActivityLog, FindingGroup, FindingGroups, LifecycleEvent, Log, Logs, Memory, Sessions, Tasks,
};
use crate::records::stored;
use crate::report::Evidence;

stored! {
    #[derive(Default)]
    #[serde(default)]
    struct Memory {
        #[serde(rename = "episodes")]
        groups: FindingGroups,
        logs: Logs,
        activity: ActivityLog,
        tasks: Tasks,
        sessions: Sessions,
        addresses: BTreeMap<String, String>,
        version: Option<(Option<Time>, String)>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct FindingGroups {
        #[serde(rename = "runs")]
        series: IndexMap<String, Vec<FindingGroup>, RandomState>,
        totals: BTreeMap<String, FindingGroup>,
        length: usize,
        #[serde(rename = "shapes")]
        unknown: usize,
    }

    #[derive(Default)]
    #[serde(default)]
    struct FindingGroup {
        key: u64,
        signature: String,
        severity: Severity,
        origin: Arc<Origin>,
        about: Option<String>,
        count: u64,
        first: Option<Time>,
        last: Option<Time>,
        arrived: Option<Time>,
        fields: Fields,
        evidence: Vec<Evidence>,
        lines: Vec<u64>,
        peers: BTreeSet<String>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        streaks: BTreeMap<String, Vec<(Time, Time)>>,
        #[serde(skip_serializing_if = "BTreeSet::is_empty")]
        tables: BTreeSet<String>,
        regions: BTreeSet<String>,
        attempts: BTreeSet<String>,
        jobs: BTreeSet<String>,
        peak: u64,
        minute: (Option<Time>, u64),
        measured: (u64, u64),
        ended: bool,
        hold: Option<Hold>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Hold {
        source: String,
        holds: bool,
        open_start: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Logs {
        by_stream: IndexMap<String, Log, RandomState>,
        end: Option<Time>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Log {
        origin: Arc<Origin>,
        begin: Option<Time>,
        end: Option<(Time, u64)>,
        arrived: Option<Time>,
        #[serde(rename = "marks")]
        lifecycle: Vec<LifecycleEvent>,
        unfinished: BTreeMap<String, Event>,
        overdue: Vec<Event>,
    }

    struct LifecycleEvent {
        time: Time,
        kind: FactKind,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        previous: Option<Time>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        place: Option<(String, u64)>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Sessions {
        opened: BTreeMap<String, (Time, String)>,
        expired: BTreeMap<String, (Time, Evidence)>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Tasks {
        nodes: IndexMap<String, String, RandomState>,
        last_placed: IndexMap<String, Time, RandomState>,
        failed_jobs: BTreeMap<String, Option<String>>,
    }
}
