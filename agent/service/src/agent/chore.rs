//! Work that is asked for often, and done only as often as it can be afforded.

use std::time::{Duration, Instant};

pub struct Chore {
    due: Instant,
    rests_until: Instant,
}

impl Chore {
    /// It is due at once.
    pub fn new() -> Chore {
        let now = Instant::now();
        Chore { due: now, rests_until: now }
    }

    /// Asks for it within `delay`, or as soon after that as its rest is over.
    pub fn within(&mut self, delay: Duration) {
        self.due = self.due.min((Instant::now() + delay).max(self.rests_until));
    }

    /// Asks for it even if it is resting.
    pub fn at_once(&mut self) {
        self.due = self.due.min(Instant::now());
    }

    pub fn wait(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    pub fn is_due(&self) -> bool {
        self.wait().is_zero()
    }

    /// It will not be done again before `rest`, and will be after `period` even if nobody asks.
    pub fn done(&mut self, rest: Duration, period: Duration) {
        let now = Instant::now();
        (self.rests_until, self.due) = (now + rest, now + period.max(rest));
    }
}
