//! How many warning and critical records each minute had, for the dashboard's chart.

use std::collections::BTreeMap;

use regionwatch_patterns::{Event, Severity, Time};
use serde::{Deserialize, Serialize};

use crate::report::Activity;

const MINUTE: i64 = 60_000;
const MAX_MINUTES: usize = 5000;
const STEPS: i64 = 60;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ActivityLog(BTreeMap<i64, (u64, u64)>);

impl ActivityLog {
    pub fn add(&mut self, event: &Event, severity: Severity) {
        let Some(time) = event.time.filter(|_| severity > Severity::Info) else { return };
        let (warning, critical) = self.0.entry(time.0.div_euclid(MINUTE)).or_default();
        let total = if severity == Severity::Critical { critical } else { warning };
        *total = total.saturating_add(event.count);
        if self.0.len() > MAX_MINUTES {
            self.0.pop_first();
        }
    }

    pub fn forget_before(&mut self, time: Time) {
        self.0 = self.0.split_off(&time.0.div_euclid(MINUTE));
    }

    /// The hour up to `end`, or with `whole` as long as it takes to show everything.
    pub fn chart(&self, end: Time, whole: bool) -> Activity {
        let last = end.0.div_euclid(MINUTE);
        let first = self.0.keys().next().filter(|_| whole).map_or(last, |first| last.min(*first));
        let step = (last - first) / STEPS + 1;
        let start = last + 1 - step * STEPS;
        let mut chart = Activity {
            start: Some(Time(start.saturating_mul(MINUTE))),
            step_seconds: step as u64 * 60,
            warning: vec![0; STEPS as usize],
            critical: vec![0; STEPS as usize],
        };
        for (minute, (warning, critical)) in self.0.range(start..=last) {
            let index = ((minute - start) / step) as usize;
            chart.warning[index] += warning;
            chart.critical[index] += critical;
        }
        chart
    }
}
