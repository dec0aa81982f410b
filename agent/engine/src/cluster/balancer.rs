//! What HBase's own balancer last did and said.

use std::collections::BTreeMap;
use std::time::Duration;

use regionwatch_patterns::Time;

/// Moves closer together than this belong to one run.
const RUN_GAP: Duration = Duration::from_mins(2);
/// When it balances table by table, it logs one line for each in quick succession.
const TABLE_GAP: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Balancer {
    pub(super) switch: Option<Switch>,
    pub run: Option<Run>,
    pub refusal: Option<(Time, Refusal)>,
    /// When it last looked and chose to move nothing.
    pub declined: Option<Time>,
    /// When it last showed that it weighs servers by capacity rules of its own.
    pub weighs_capacity: Option<Time>,
    /// When the master last logged how often it runs, and that period in ms.
    pub period: Option<(Time, u64)>,
    pub totals: Option<Totals>,
    /// When its totals last matched the placement known from logs.
    pub totals_agreed: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Switch {
    pub on: bool,
    pub time: Time,
    pub by: Option<String>,
    /// A poll found it so; it was switched at some earlier time.
    pub polled: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub start: Time,
    pub last: Time,
    pub moves: u64,
    /// The regions that each server was to gain, or lose.
    pub gains: BTreeMap<String, i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    InTransition(u64),
    DeadServer,
}

/// The master's own count of servers and regions.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    pub time: Time,
    pub line: u64,
    pub servers: u64,
    pub regions: u64,
}

impl Balancer {
    /// The switch, if it is known to be off.
    pub fn switched_off(&self) -> Option<&Switch> {
        let ran_since = |time| self.run.as_ref().is_some_and(|run| run.start > time);
        self.switch.as_ref().filter(|switch| !switch.on && !ran_since(switch.time))
    }

    pub fn is_known_on(&self) -> bool {
        let has_run = self.run.is_some() || self.declined.is_some() || self.refusal.is_some();
        self.switched_off().is_none() && (self.switch.is_some() || has_run)
    }

    pub fn set_switch(&mut self, switch: Switch) {
        let replaces = self.switch.as_ref().is_none_or(|known| match known.on == switch.on {
            // Off since the first time it was switched off; a log line beats a poll.
            true if !switch.on && self.switched_off().is_some() => known.polled && !switch.polled,
            _ => switch.time >= known.time,
        });
        if replaces {
            self.switch = Some(switch);
        }
    }

    pub fn moved(&mut self, time: Time, from: &str, to: &str) {
        self.run.take_if(|run| time > run.last + RUN_GAP);
        let run = self.run.get_or_insert_with(|| Run { start: time, last: time, ..Run::default() });
        if time >= run.start {
            run.last = run.last.max(time);
            run.moves += 1;
            *run.gains.entry(from.to_owned()).or_default() -= 1;
            *run.gains.entry(to.to_owned()).or_default() += 1;
        }
    }

    pub fn refused(&mut self, time: Time, why: Refusal) {
        if self.refusal.is_none_or(|(known, _)| time >= known) {
            self.refusal = Some((time, why));
        }
    }

    /// The last time that it got as far as looking at the placement.
    pub fn last_looked(&self) -> Option<Time> {
        self.run.as_ref().map(|run| run.start).max(self.declined)
    }

    pub fn count(&mut self, mut totals: Totals) {
        match self.totals {
            Some(known) if totals.time < known.time => return,
            Some(known) if totals.time <= known.time + TABLE_GAP && totals.line > known.line => {
                totals.regions = totals.regions.saturating_add(known.regions);
            }
            _ => {}
        }
        self.totals = Some(totals);
    }
}
