//! Turns log bytes into records, and records into events.

mod event;
mod fact;
mod origin;
mod signature;
mod time;

pub use event::{Event, EventKind, Fields, Severity};
pub use fact::{Fact, FactKind};
pub use origin::{Daemon, Origin};
pub use signature::{Advice, Check, Measure, Sample, Signature, Trait, Trigger, Unit};
pub use time::{Time, spoken};
