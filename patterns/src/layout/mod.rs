//! The shapes of log lines, and how lines make records.
//!
//! The `normaliser` turns whatever a file holds into ordinary log lines, each with its source. The
//! `framer` makes a `chunk` of whole records for each source.

mod chunk;
mod clock;
mod framer;
mod json;
mod line;
mod noise;
mod normaliser;
mod prefix;
mod script;
mod source;
mod stamp;
mod structured;
mod xml;

pub use chunk::Chunk;
pub(crate) use clock::Clock;
pub(crate) use framer::Framer;
pub use framer::{End, MAX_RECORD};
pub(crate) use line::{first_line, level, lines, syslog_header};
pub(crate) use source::{BySource, Source};
pub(crate) use stamp::Stamp;
use stamp::log4j;
