//! Finds which patterns may match where, so that few regexes ever run.

mod literals;
mod pattern;
mod sieve;

pub(crate) use pattern::Pattern;
pub(crate) use sieve::Sieve;
