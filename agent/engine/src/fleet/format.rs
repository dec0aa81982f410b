//! How the registry of edges is stored. Once that is released, a change needs a migration.

use std::collections::BTreeMap;

use regionwatch_patterns::Time;

use super::registry::{Edge, Heartbeat, Notice, Registry};
use crate::Condition;
use crate::records::stored;
use crate::report::Messages;

stored! {
    #[derive(Default)]
    #[serde(default)]
    struct Registry {
        edges: BTreeMap<String, Edge>,
        notices: BTreeMap<String, Notice>,
        messages: Messages,
        #[serde(skip)]
        listened: Option<(Time, Time)>,
        #[serde(skip)]
        outage: Option<(Time, String)>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Edge {
        beat: Heartbeat,
        heard: Time,
        is_silent: bool,
        runs: Vec<(u64, u64)>,
    }

    struct Notice {
        last: Time,
        count: u64,
        condition: Condition,
    }
}
