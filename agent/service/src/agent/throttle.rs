//! When to run a task that is asked for more often than it can be afforded.

use std::time::{Duration, Instant};

pub struct Throttle {
    due: Instant,
    not_before: Instant,
}

impl Default for Throttle {
    /// It is due at once.
    fn default() -> Throttle {
        let now = Instant::now();
        Throttle { due: now, not_before: now }
    }
}

impl Throttle {
    /// The period of a task that matters only when it is asked for.
    pub const RARELY: Duration = Duration::from_secs(3600);

    /// Asks for it within `delay`, or as soon after that as the gap allows.
    pub fn within(&mut self, delay: Duration) {
        self.due = self.due.min((Instant::now() + delay).max(self.not_before));
    }

    /// Asks for it even within the gap.
    pub fn at_once(&mut self) {
        self.due = self.due.min(Instant::now());
    }

    pub fn wait(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    pub fn is_due(&self) -> bool {
        self.wait().is_zero()
    }

    /// It will not be done again before `gap`, and will be after `period` even if nobody asks.
    pub fn done(&mut self, gap: Duration, period: Duration) {
        let now = Instant::now();
        (self.not_before, self.due) = (now + gap, now + period.max(gap));
    }
}
