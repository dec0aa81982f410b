//! The shapes of log lines, and how lines make records.

mod breaks;
mod clock;
mod cutter;
mod line;
mod stamp;
mod tidy;

pub(crate) use clock::Clock;
pub use cutter::{Cutter, End, MAX_RECORD, Piece};
pub(crate) use line::{first_line, level, lines, syslog_header};
pub(crate) use stamp::Stamp;
use stamp::log4j;
