//! How an agent is started, beyond its configuration.

use std::sync::Arc;

use regionwatch_patterns::Time;

pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    /// Keep nothing, listen nowhere and alert nobody, so as to run beside the service.
    pub temporary: bool,
    /// The logs are a recording, played back.
    pub replay: bool,
    /// The engine's time, if it is not the system's.
    pub clock: Option<Clock>,
}

impl Options {
    pub(super) fn now(&self) -> Time {
        self.clock.as_ref().map_or_else(crate::now, |clock| clock())
    }
}
