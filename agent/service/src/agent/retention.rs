//! What the engine must forget, to stay within `[store]`'s age and size.

use std::time::Duration;

use regionwatch_engine::Engine;
use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

use crate::config;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Retention {
    created: Option<Time>,
    last_retention: Time,
    last_trim: Time,
    /// When the clock was last read.
    last_seen: Option<Time>,
}

impl Retention {
    /// History that was read at the first start is kept for the whole retention too.
    pub fn forget_by_age(&mut self, engine: &mut Engine, limits: &config::Store, now: Time) {
        let cutoff = now - limits.retention;
        let created = *self.created.insert(self.created.unwrap_or(now).min(now));
        // What is forgotten is gone, so a clock that has jumped is believed only after an hour.
        if self
            .last_seen
            .replace(now)
            .is_some_and(|last| now < last - HOUR || now > last + 2 * HOUR)
        {
            (self.last_retention, self.last_trim) = (now, now);
        }
        if created < cutoff && now.since(self.last_retention) >= HOUR {
            self.last_retention = now;
            engine.forget_before(cutoff);
        }
    }

    /// The engine's state, and whether the oldest had to go to make it fit. The last hour and
    /// open incidents stay whatever their size.
    pub fn state_within_size(
        &mut self,
        engine: &mut Engine,
        limits: &config::Store,
        now: Time,
    ) -> serde_json::Result<(String, bool)> {
        // A commit holds the old state and the new, in the file and in the write-ahead log.
        let allowed = ((limits.max_size_mib as usize) << 20) / 3;
        let mut json = serde_json::to_string(engine.state())?;
        let (before, mut kept) = (json.len(), limits.retention);
        // If the last attempt was in vain, another must wait until more has grown old.
        if before <= allowed || now.since(self.last_trim) < HOUR / 6 {
            return Ok((json, false));
        }
        self.last_trim = now;
        while json.len() > allowed * 3 / 4 && kept >= HOUR {
            engine.forget_before(now - kept);
            json = serde_json::to_string(engine.state())?;
            kept /= 2;
        }
        let has_shrunk = json.len() < before * 9 / 10;
        Ok((json, has_shrunk))
    }
}
