//! This host's network counters and kernel log.

pub(crate) mod counters;
