//! Which master was active when, and how it found the cluster. This decides whether a server's
//! registration was its start, or only its report to a master that had taken over.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use regionwatch_patterns::Time;

/// Running servers report to a new master within this time, and a new server registers within
/// this time of its start.
const CHECK_IN: Duration = Duration::from_mins(2);
/// A server older than this when it reported cannot be taken for a new one.
const CLEARLY_OLD: Duration = Duration::from_mins(10);
const KEPT: usize = 256;

/// How a master found the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// No region was open.
    ColdStart,
    /// Regions were open, and it did not list them.
    Failover,
    /// It logged the place of every region.
    LoadedMeta,
}

/// Whether a server held no regions when the master's log first showed it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Birth {
    Yes,
    No,
    /// Only if regions were then handed out, as in a cluster's start.
    IfAssignedSoon,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// When each master became active, with its start code.
    pub(super) terms: BTreeMap<Time, Option<i64>>,
    pub(super) findings: BTreeMap<Time, Finding>,
    /// The last request to stop the whole cluster.
    pub stopped: Option<Time>,
    /// How far a master's log has been read.
    pub read_until: Option<Time>,
}

impl History {
    pub fn begin_term(&mut self, time: Time, start_code: Option<i64>) {
        // A master announces itself more than once; it is active from the first time.
        let again = self.terms.range(..=time).next_back().is_some_and(|(&start, &known)| {
            start_code.is_none_or(|code| known == Some(code)) && self.is_starting(start, time)
        });
        if !again {
            self.terms.insert(time, start_code);
        }
        if self.terms.len() > KEPT {
            self.terms.pop_first();
        }
    }

    fn is_starting(&self, start: Time, time: Time) -> bool {
        time.since(start) <= CHECK_IN && self.stopped.is_none_or(|stopped| stopped < start)
    }

    pub fn note(&mut self, time: Time, finding: Finding) {
        let last = self.findings.range(..=time).next_back();
        if !last.is_some_and(|(&at, &known)| known == finding && self.same_start(at, time)) {
            self.findings.insert(time, finding);
        }
        if self.findings.len() > KEPT {
            self.findings.pop_first();
        }
    }

    fn same_start(&self, earlier: Time, later: Time) -> bool {
        later.since(earlier) <= CHECK_IN && self.term_at(earlier) == self.term_at(later)
    }

    pub fn latest_term(&self) -> Option<Time> {
        self.terms.keys().next_back().copied()
    }

    fn term_at(&self, time: Time) -> Option<(Time, Option<i64>)> {
        self.terms.range(..=time).next_back().map(|(&start, &code)| (start, code))
    }

    /// When a master last found no region open.
    pub fn last_cold_start(&self) -> Option<Time> {
        self.findings
            .iter()
            .rfind(|(_, found)| **found == Finding::ColdStart)
            .map(|(time, _)| *time)
    }

    /// When a master last knew the place of every region and its log showed them all.
    pub fn last_full_view(&self) -> Option<Time> {
        let full = self.findings.iter().rev().find(|(_, found)| **found != Finding::Failover);
        full.map(|(&time, _)| {
            self.term_at(time).map_or(time - CHECK_IN, |master_since| master_since.0)
        })
    }

    /// Judges a server that the master's log first showed at `time`.
    pub fn birth(&self, time: Time, start_code: i64, registered: bool) -> Birth {
        let master_since = self.term_at(time);
        let next_term = self.terms.range((Bound::Excluded(time), Bound::Unbounded)).next();
        let end = next_term.map_or(Time(i64::MAX), |(&start, _)| start);
        let start = master_since.map_or(time, |master_since| master_since.0);
        let failover = (self.findings.range(start..end))
            .find(|(_, found)| **found == Finding::Failover)
            .map(|(&at, _)| at);
        let checking_in = master_since.is_some() && time.since(start) <= CHECK_IN
            || failover.is_some_and(|at| time <= at + CHECK_IN);
        if !checking_in {
            return if registered { Birth::Yes } else { Birth::No };
        }
        // Start codes are in UTC, and the log may have been read in the wrong zone: a master that
        // became active as soon as it started shows by how much.
        let shift =
            master_since.and_then(|(start, code)| zone_shift(start.0.saturating_sub(code?)));
        let age = (time.0.saturating_sub(start_code).saturating_sub(shift.unwrap_or(0))).max(0);
        match Duration::from_millis(age.unsigned_abs()) {
            age if age <= CHECK_IN => Birth::Yes,
            age if failover.is_some() || (shift.is_some() && age > CLEARLY_OLD) => Birth::No,
            _ => Birth::IfAssignedSoon,
        }
    }
}

/// The time zone offset that explains a difference in ms, if one does.
fn zone_shift(difference: i64) -> Option<i64> {
    const HALF_HOUR: i64 = 1_800_000;
    let shift = difference.div_euclid(HALF_HOUR).saturating_mul(HALF_HOUR);
    let rest = difference.rem_euclid(HALF_HOUR).unsigned_abs();
    let plausible = shift.unsigned_abs() <= 28 * HALF_HOUR.unsigned_abs();
    (plausible && Duration::from_millis(rest) <= CHECK_IN).then_some(shift)
}
