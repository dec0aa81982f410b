//! The tests that a signature can ask for when a regex is not enough.

use crate::{Check, Fields, same_host};

/// What a check adds to a match that passes it.
#[derive(Default)]
pub(crate) struct Passed {
    /// Better evidence than the matching lines.
    pub evidence: Option<String>,
}

pub(crate) fn run(check: Check, _record: &[u8], fields: &mut Fields) -> Option<Passed> {
    match check {
        Check::HostsDiffer => {
            (!same_host(fields.get("was")?, fields.get("now")?)).then(Passed::default)
        }
        Check::LockCycle | Check::CommonBlocker => None,
    }
}
