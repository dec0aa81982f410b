//! Finds which patterns may match where, so that few regexes ever run.

mod common;
mod literals;
mod pattern;
mod short;
mod sieve;
mod walk;

pub(crate) use pattern::{Found, Pattern, Start};
pub(crate) use sieve::Sieve;
