//! `[store]`: how much is remembered.

use std::time::Duration;

use serde::Deserialize;

use super::{Mistake, require};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Store {
    /// How long findings and resolved incidents are kept.
    #[serde(with = "humantime_serde")]
    pub retention: Duration,
    /// How long past incidents are kept for `history`.
    #[serde(with = "humantime_serde")]
    pub history: Duration,
    /// Above this size the oldest are forgotten sooner.
    pub max_size_mib: u32,
}

impl Default for Store {
    fn default() -> Store {
        let day = Duration::from_secs(86_400);
        Store { retention: 14 * day, history: 366 * day, max_size_mib: 64 }
    }
}

impl Store {
    pub fn bytes(&self) -> usize {
        (self.max_size_mib as usize) << 20
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        let hour = Duration::from_secs(3600);
        require(self.retention >= hour, "store.retention", "keep at least 1h")?;
        require(self.max_size_mib >= 1, "store.max_size_mib", "allow at least 1")
    }
}
