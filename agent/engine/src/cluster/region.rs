//! One region's whereabouts.
//!
//! Opens and closes are kept apart, each as the latest by log time, and a close ends only an assignment
//! on the server that it names. So files can be read in any order, and a close logged by a host
//! whose clock runs ahead cannot erase the open that followed it elsewhere.

use regionwatch_patterns::Time;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::table::{Registry, Table};
use super::{ServerId, TableId};
use crate::thresholds::THRESHOLDS;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Assignment {
    pub since: Time,
    pub server: ServerId,
}

impl Assignment {
    /// Follows a renumbering of the servers. False if its server was dropped.
    pub fn renumber(&mut self, servers: &[Option<ServerId>]) -> bool {
        servers.get(self.server as usize).copied().flatten().map(|id| self.server = id).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Close {
    time: Time,
    /// None ends an assignment on any server.
    server: Option<ServerId>,
}

/// A region that the master has begun to open or close.
#[derive(Clone, Debug, Hash)]
pub struct Transition {
    pub since: Time,
    pub last: Time,
}

/// What a listing said of a region. Not stored, since the next poll brings it again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// Reads and writes since it opened.
    pub requests: u64,
    pub requests_per_second: Option<f32>,
    pub writes: u64,
    pub writes_per_second: Option<f32>,
    pub size_kib: Option<u32>,
    pub locality: Option<f32>,
    pub stores: u16,
    pub store_files: u16,
    /// It holds no data, on disk or in memory.
    pub empty: bool,
    pub sustained: Sustained,
}

/// A region's requests a second over the last quarter of an hour or so. It outlasts a move.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sustained {
    mean: f32,
    /// Follows the mean in steps.
    steady: f32,
    seconds: f32,
}

impl Sustained {
    pub fn add(self, rate: f32, seconds: f32) -> Sustained {
        let rule = &THRESHOLDS.busy_server;
        let watched = (self.seconds + seconds).min(rule.sustained.as_secs_f32());
        let mean = self.mean + (rate - self.mean) * (seconds / watched).min(1.0);
        let is_off =
            self.rate().is_none() || (mean - self.steady).abs() > rule.dead_band * self.steady;
        Sustained { mean, steady: if is_off { mean } else { self.steady }, seconds: watched }
    }

    pub fn rate(self) -> Option<f32> {
        (self.seconds >= THRESHOLDS.busy_server.sustained.as_secs_f32()).then_some(self.steady)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub table: Option<TableId>,
    pub range: Option<u32>,
    pub replica: bool,
    pub opened: Option<Assignment>,
    /// `opened` rests only on a flush or the like, not on an open.
    pub inferred: bool,
    /// The earliest open seen, if `opened` is one.
    first_opened: Time,
    /// Where it was before `opened`.
    pub previous: Option<ServerId>,
    closed: Option<Close>,
    /// Boxed, since only polled regions have any.
    pub(super) figures: Option<Box<Figures>>,
}

impl Region {
    pub fn figures(&self) -> Option<Figures> {
        self.figures.as_deref().copied()
    }

    /// Records an open. If that pushes an earlier move out of memory, returns the server that the
    /// region left then, and when it had arrived at the next.
    pub fn open(&mut self, stay: Assignment) -> Option<Assignment> {
        let Some(known) = self.opened.filter(|_| !self.inferred) else {
            (self.opened, self.inferred, self.first_opened) = (Some(stay), false, stay.since);
            self.closed.take_if(|close| close.time <= stay.since);
            return None;
        };
        self.first_opened = self.first_opened.min(stay.since);
        let moved = known.server != stay.server;
        if stay.since < known.since {
            self.previous = if moved { Some(stay.server) } else { self.previous };
            return None;
        }
        self.opened = Some(stay);
        self.closed.take_if(|close| close.time <= stay.since);
        let forgotten = moved.then(|| self.previous.replace(known.server))??;
        Some(Assignment { since: known.since, server: forgotten })
    }

    /// Notes that it was on a server, unless something firmer is known.
    pub fn infer(&mut self, stay: Assignment) {
        if self.opened.is_none_or(|known| self.inferred && known.since <= stay.since) {
            (self.opened, self.inferred) = (Some(stay), true);
        }
    }

    pub fn close(&mut self, time: Time, server: Option<ServerId>) {
        if self.closed.is_none_or(|known| time >= known.time) {
            self.closed = Some(Close { time, server });
        }
    }

    /// Moves what is known back to `time` at the latest, so that an event from then can replace it.
    pub fn rewind(&mut self, time: Time) {
        self.opened = self.opened.map(|stay| Assignment { since: stay.since.min(time), ..stay });
        self.closed = self.closed.map(|close| Close { time: close.time.min(time), ..close });
    }

    fn ends_stay(&self, close: Close) -> bool {
        self.opened.is_some_and(|stay| {
            close.time >= stay.since && close.server.is_none_or(|server| server == stay.server)
        })
    }

    /// When its latest assignment ended, if it has.
    pub fn closed_at(&self) -> Option<Time> {
        self.closed.filter(|&close| self.ends_stay(close)).map(|close| close.time)
    }

    /// Its latest assignment, unless its table has been disabled or dropped since.
    pub fn last_stay(&self, tables: &Registry<Table>) -> Option<Assignment> {
        let table_closed = self.table.and_then(|table| tables[table].closed);
        self.opened.filter(|stay| table_closed.is_none_or(|closed| closed < stay.since))
    }

    /// Where it is open, whether or not that server still lives.
    pub fn home(&self, tables: &Registry<Table>) -> Option<Assignment> {
        self.last_stay(tables).filter(|_| self.closed_at().is_none())
    }

    pub fn opened_by(&self, time: Time) -> bool {
        self.opened.is_some() && !self.inferred && self.first_opened <= time
    }

    /// When it arrived elsewhere, if its last move was away from `server`.
    pub fn left(&self, server: ServerId) -> Option<Time> {
        self.opened.filter(|_| self.previous == Some(server)).map(|stay| stay.since)
    }

    /// Whether `server` still held it when it went at `gone`.
    pub fn was_on(&self, server: ServerId, gone: Time) -> bool {
        match self.opened {
            Some(stay) if stay.server == server => self.closed_at().is_none_or(|at| at >= gone),
            _ => self.left(server).is_some_and(|arrived| arrived >= gone),
        }
    }

    pub fn last_change(&self) -> Time {
        let opened = self.opened.map(|stay| stay.since);
        opened.max(self.closed.map(|close| close.time)).unwrap_or_default()
    }

    pub fn renumber(&mut self, servers: &[Option<ServerId>], tables: &[Option<TableId>]) {
        let renumbered = |id: ServerId| *servers.get(id as usize)?;
        self.table = self.table.and_then(|id| *tables.get(id as usize)?);
        self.previous = self.previous.and_then(renumbered);
        self.opened.take_if(|stay| !stay.renumber(servers));
        self.closed = self.closed.and_then(|close| match close.server {
            Some(id) => Some(Close { server: Some(renumbered(id)?), ..close }),
            None => Some(close),
        });
    }
}

/// A region as it is stored: one short row, because there may be a million.
type Row = (
    Option<TableId>,
    Option<u32>,
    u8,
    Option<(i64, ServerId)>,
    Option<ServerId>,
    Option<(i64, Option<ServerId>)>,
);

const REPLICA: u8 = 1;
const INFERRED: u8 = 2;

impl Region {
    fn row(&self) -> Row {
        let flags = u8::from(self.replica) * REPLICA + u8::from(self.inferred) * INFERRED;
        let opened = self.opened.map(|stay| (stay.since.0, stay.server));
        let closed = self.closed.map(|close| (close.time.0, close.server));
        (self.table, self.range, flags, opened, self.previous, closed)
    }
}

impl std::hash::Hash for Region {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.row().hash(state);
    }
}

impl Serialize for Region {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.row().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Region {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Region, D::Error> {
        let (table, range, flags, opened, previous, closed) = Row::deserialize(deserializer)?;
        Ok(Region {
            table,
            range,
            replica: flags & REPLICA != 0,
            inferred: flags & INFERRED != 0,
            opened: opened.map(|(since, server)| Assignment { since: Time(since), server }),
            first_opened: Time(opened.map_or(0, |(since, _)| since)),
            previous,
            closed: closed.map(|(time, server)| Close { time: Time(time), server }),
            figures: None,
        })
    }
}
