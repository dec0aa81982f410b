//! How the engine as a whole is stored. Once that is released, a change needs a migration.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::{Severity, Time};

use crate::archive::Archive;
use crate::cluster::Cluster;
use crate::engine::State;
use crate::ledger::{Entry, Ledger};
use crate::memory::Memory;
use crate::nic;
use crate::records::stored;
use crate::report::{Acknowledgement, Finding, Incident};
use crate::stack::Liveness;

stored! {
    #[derive(Default)]
    #[serde(default)]
    struct Archive {
        horizon: Option<Time>,
        incidents: BTreeMap<String, Incident>,
        findings: BTreeMap<String, Finding>,
        #[serde(skip)]
        sums: Option<Vec<Finding>>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Ledger {
        entries: BTreeMap<String, Entry>,
        opened: u64,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Entry {
        number: u64,
        #[serde(rename = "episodes")]
        groups: Vec<u64>,
        merged: Vec<String>,
        open: bool,
        gravity: (Severity, bool),
        deaths: BTreeSet<u64>,
        acknowledged: Option<(Acknowledgement, (Severity, bool))>,
        acknowledged_deaths: Option<BTreeSet<u64>>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct State {
        memory: Memory,
        ledger: Ledger,
        cluster: Cluster,
        nic: nic::Monitor,
        liveness: Liveness,
        archive: Archive,
    }
}
