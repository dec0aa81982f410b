//! What a collector concludes about its edges. `patterns/signatures/fleet.toml` has the wording.

mod clock;
mod format;
mod links;
mod registry;

use regionwatch_patterns::{Fields, Time};

use crate::Condition;
pub use clock::{Clock, set_back};
pub use links::odd_links;
pub use registry::{Heartbeat, Registry, Stamp, Timing};

/// A condition of `node`, or of the whole fleet. The wording can use `{reason}`.
pub fn condition(signature: &str, node: Option<&str>, since: Time, reason: String) -> Condition {
    Condition {
        signature: signature.into(),
        server: node.map(str::to_owned),
        since: Some(since),
        fields: Fields::default().with("reason", &reason),
        source: "fleet".into(),
        text: reason,
        ..Condition::default()
    }
}
