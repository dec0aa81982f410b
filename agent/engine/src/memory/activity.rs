//! How many warning and critical records each ten seconds had, for the dashboard's chart.

use std::collections::BTreeMap;

use regionwatch_patterns::{Event, Severity, Time};
use serde::{Deserialize, Serialize};

use crate::records::{Records, Stored, decode_into};
use crate::report::Activity;

const SLOT_SECONDS: i64 = 10;
const SLOT: i64 = SLOT_SECONDS * 1000;
const SLOTS_AN_HOUR: i64 = 3600 / SLOT_SECONDS;
const MAX_SLOTS: usize = 10_000;
const STEPS: i64 = 60;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ActivityLog(BTreeMap<i64, (u64, u64)>);

impl ActivityLog {
    pub fn add(&mut self, event: &Event, severity: Severity) {
        let Some(time) = event.time.filter(|_| severity > Severity::Info) else { return };
        let (warning, critical) = self.0.entry(time.0.div_euclid(SLOT)).or_default();
        let total = if severity == Severity::Critical { critical } else { warning };
        *total = total.saturating_add(event.count);
        if self.0.len() > MAX_SLOTS {
            self.0.pop_first();
        }
    }

    pub fn forget_before(&mut self, time: Time) {
        self.0 = self.0.split_off(&time.0.div_euclid(SLOT));
    }

    /// From the first activity up to `end`. Unless `whole` is set, that is an hour at most.
    pub fn chart(&self, end: Time, whole: bool) -> Activity {
        let last = end.0.div_euclid(SLOT);
        let earliest = if whole { i64::MIN } else { last - SLOTS_AN_HOUR + 1 };
        let first = self.0.keys().next().map_or(last, |first| (*first).clamp(earliest, last));
        let step = (last - first) / STEPS + 1;
        let start = last + 1 - step * STEPS;
        let mut chart = Activity {
            start: Some(Time(start.saturating_mul(SLOT))),
            step_seconds: (step * SLOT_SECONDS) as u64,
            warning: vec![0; STEPS as usize],
            critical: vec![0; STEPS as usize],
        };
        for (slot, (warning, critical)) in self.0.range(start..=last) {
            let index = ((slot - start) / step) as usize;
            chart.warning[index] += warning;
            chart.critical[index] += critical;
        }
        chart
    }
}

impl Stored for ActivityLog {
    fn save(&self, records: &mut dyn Records) {
        let slots = Vec::from_iter(&self.0);
        for hour in slots.chunk_by(|a, b| a.0 / SLOTS_AN_HOUR == b.0 / SLOTS_AN_HOUR) {
            records.put_by("activity", &(hour[0].0 / SLOTS_AN_HOUR).to_string(), hour, hour);
        }
    }

    fn load(&mut self, kind: &str, _: &str, json: &str) -> Result<bool, String> {
        Ok(kind == "activity" && decode_into(&mut self.0, json).map(|()| true)?)
    }
}
