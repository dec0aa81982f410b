//! Where task attempts ran. A JobTracker names the node when it starts one, not when it fails.

use std::collections::BTreeMap;

use regionwatch_patterns::{Daemon, Event};
use serde::{Deserialize, Serialize};

const MAX_ATTEMPTS: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tasks(BTreeMap<String, String>);

impl Tasks {
    pub fn place(&mut self, event: &Event) {
        let (Some(attempt), Some(node)) = (event.fields.get("attempt"), event.fields.get("server"))
        else {
            return;
        };
        // Ids sort by age. Room is made first, so that an old job's log, read late, still works.
        if self.0.len() >= MAX_ATTEMPTS {
            self.0.pop_first();
        }
        self.0.insert(attempt.to_owned(), node.to_owned());
    }

    /// The node of the attempt that a scheduler's or a client's record names.
    pub fn node_of(&self, event: &Event) -> Option<&str> {
        let speaks_of_others =
            matches!(event.origin.daemon, Daemon::JobTracker | Daemon::Task | Daemon::Unknown);
        self.0.get(event.fields.get("attempt").filter(|_| speaks_of_others)?).map(String::as_str)
    }
}
