//! What the first bytes of a file tell before it is read.

use crate::layout::{self, Clock, Cutter, End, Stamp};
use crate::{ReadOptions, Time};

/// Whether any line has a timestamp, as a log's lines do.
pub fn has_timestamps(head: &[u8]) -> bool {
    first_stamp(head).is_some()
}

/// Whether its timestamps leave out the year.
pub fn lacks_year(head: &[u8]) -> bool {
    first_stamp(head).is_some_and(|stamp| stamp.year.is_none())
}

pub fn first_time(head: &[u8], options: ReadOptions) -> Option<Time> {
    Clock::new(options).resolve(first_stamp(head)?, None)
}

fn first_stamp(head: &[u8]) -> Option<Stamp> {
    // Only what looks like syslog's may be a collector's, with the log's own time behind it.
    Stamp::of_first_line(head).filter(|stamp| !stamp.may_be_syslogs()).or_else(|| {
        let (_, piece) = Cutter::default().cut(head, End::Final);
        layout::lines(piece.text()).find_map(|(_, line)| Stamp::of_line(line))
    })
}
