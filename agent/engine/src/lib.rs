//! Turns events and time into a report and notifications. It does no I/O and reads no clock.

pub mod alerts;
mod archive;
pub mod audit;
pub mod balance;
pub mod cluster;
mod condition;
mod diagnosis;
mod engine;
pub mod fleet;
mod format;
mod ledger;
mod memory;
pub mod nic;
pub mod protocol;
pub mod records;
pub mod recurrence;
pub mod report;
pub mod stack;
#[cfg(test)]
mod tests;
mod thresholds;
mod topology;
mod words;

pub use condition::Condition;
pub use engine::{BASELINE, Engine, Settings, State};
