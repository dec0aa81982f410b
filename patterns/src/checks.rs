//! The tests that a signature can ask for when a regex is not enough.

use crate::threads::{Blockage, common_blocker, lock_cycle};
use crate::{Check, Fields, clean, same_host};

/// What a check adds to a match that passes it.
#[derive(Default)]
pub(crate) struct Passed {
    /// Better evidence than the matching lines.
    pub evidence: Option<String>,
}

pub(crate) fn run(check: Check, record: &[u8], fields: &mut Fields) -> Option<Passed> {
    match check {
        Check::HostsDiffer => {
            (!same_host(fields.get("was")?, fields.get("now")?)).then(Passed::default)
        }
        Check::LockCycle => blocked(lock_cycle(&String::from_utf8_lossy(record))?, fields),
        Check::CommonBlocker => blocked(common_blocker(&String::from_utf8_lossy(record))?, fields),
    }
}

fn blocked(blockage: Blockage, fields: &mut Fields) -> Option<Passed> {
    fields.set("summary", clean(blockage.summary.as_bytes()));
    Some(Passed { evidence: Some(blockage.evidence) })
}
