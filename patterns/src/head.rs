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
    Clock { zone: options.zone, now: options.now }.resolve(first_stamp(head)?, None)
}

fn first_stamp(head: &[u8]) -> Option<Stamp> {
    let (_, piece) = Cutter::default().cut(head, End::Final);
    layout::lines(&piece.text).find_map(|(_, line)| Stamp::of_line(line))
}
