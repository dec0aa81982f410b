//! What the first bytes of a file tell before it is read.

use crate::layout::{self, Clock, Cutter, End, Stamp};
use crate::{ReadOptions, Time};

/// A log's first timestamp. Other text has none.
#[derive(Clone, Copy, Debug)]
pub struct FirstStamp(Stamp);

impl FirstStamp {
    pub fn of(head: &[u8]) -> Option<FirstStamp> {
        // Only what looks like syslog's may be a collector's, with the log's own time behind it.
        let plain = Stamp::of_first_line(head).filter(|stamp| !stamp.may_be_syslogs());
        let stamp = plain.or_else(|| {
            let (_, piece) = Cutter::default().cut(head, End::Final);
            layout::lines(piece.text()).find_map(|(_, line)| Stamp::of_line(line))
        });
        stamp.map(FirstStamp)
    }

    pub fn lacks_year(self) -> bool {
        self.0.year.is_none()
    }

    pub fn time(self, options: ReadOptions) -> Option<Time> {
        Clock::new(options).resolve(self.0, None)
    }
}
