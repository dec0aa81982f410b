//! All of the agent's input and output. `docs/architecture.md` gives the order of the modules.

pub mod agent;
pub mod client;
mod condition;
pub mod config;
pub mod doctor;
pub mod fleet;
pub mod host;
pub mod input;
pub mod net;
pub mod outbox;
pub mod poll;
pub mod postmortem;
mod serve;
mod sink;
mod store;
pub mod text;

use std::time::SystemTime;

use regionwatch_patterns::Time;
pub use sink::Pulled;

pub fn now() -> Time {
    Time::from(SystemTime::now())
}

/// This host's name, as the kernel has it.
pub fn hostname() -> String {
    nix::unistd::gethostname()
        .map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().to_lowercase())
}
