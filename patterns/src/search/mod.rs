//! Finds which patterns may match where, so that few regexes ever run.

mod common;
mod literals;
mod pattern;
mod prefilter;
mod short;
mod syntax;
mod walk;

pub(crate) use pattern::{Found, KnownLiterals, Pattern, Start};
pub(crate) use prefilter::Prefilter;
