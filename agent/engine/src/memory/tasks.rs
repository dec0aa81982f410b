//! Where task attempts ran. A JobTracker names the node when it starts one, not when it fails.

use std::collections::BTreeMap;

use regionwatch_patterns::{Daemon, Event, Time};
use serde::{Deserialize, Serialize};

const MAX_ATTEMPTS: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tasks {
    nodes: BTreeMap<String, String>,
    /// When each node was last given a task, which shows that it was alive.
    last_placed: BTreeMap<String, Time>,
}

impl Tasks {
    pub fn place(&mut self, event: &Event) {
        let (Some(attempt), Some(node)) = (event.fields.get("attempt"), event.fields.get("server"))
        else {
            return;
        };
        // Ids sort by age. Room is made first, so that an old job's log, read late, still works.
        if self.nodes.len() >= MAX_ATTEMPTS {
            self.nodes.pop_first();
        }
        self.nodes.insert(attempt.to_owned(), node.to_owned());
        if let Some(time) = event.time.filter(|_| self.last_placed.len() < MAX_ATTEMPTS) {
            match self.last_placed.get_mut(node) {
                Some(last) => *last = time.max(*last),
                None => drop(self.last_placed.insert(node.to_owned(), time)),
            }
        }
    }

    pub fn was_given_work_after(&self, node: &str, time: Time) -> bool {
        self.last_placed.get(node).is_some_and(|last| *last > time)
    }

    pub fn forget_before(&mut self, time: Time) {
        self.last_placed.retain(|_, last| *last >= time);
        self.nodes.retain(|_, node| self.last_placed.contains_key(node));
    }

    /// The node of the attempt that a scheduler's or a client's record names.
    pub fn node_of(&self, event: &Event) -> Option<&str> {
        let speaks_of_others =
            matches!(event.origin.daemon, Daemon::JobTracker | Daemon::Task | Daemon::Unknown);
        self.nodes
            .get(event.fields.get("attempt").filter(|_| speaks_of_others)?)
            .map(String::as_str)
    }
}
