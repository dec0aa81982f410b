//! Finds which patterns may match where, so that few regexes ever run.

mod common;
mod literals;
mod pattern;
mod prefilter;
mod short;
mod walk;

pub(crate) use pattern::{Found, Pattern, Start};
pub(crate) use prefilter::Prefilter;
