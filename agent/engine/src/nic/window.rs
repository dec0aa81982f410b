//! How much some counters grew lately, in a bounded number of slots.

use std::collections::VecDeque;
use std::time::Duration;

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

use super::sample::Tally;

const SLOTS: u32 = 12;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Window<T>(VecDeque<(Time, T)>);

impl<T: Tally> Window<T> {
    /// Notes growth in the interval that began at `start`.
    pub fn add(&mut self, start: Time, growth: T, span: Duration) {
        self.0.retain(|(time, _)| *time >= start - span && *time <= start);
        match self.0.back_mut() {
            Some((time, sum)) if start.since(*time) < span / SLOTS => *sum = sum.plus(growth),
            _ => self.0.push_back((start, growth)),
        }
    }

    pub fn sum(&self, from: Time) -> T {
        self.slots(from).fold(T::default(), |sum, (_, growth)| sum.plus(*growth))
    }

    /// When `count` first grew.
    pub fn first(&self, from: Time, count: impl Fn(&T) -> u64) -> Option<Time> {
        self.slots(from).find(|(_, growth)| count(growth) > 0).map(|(time, _)| *time)
    }

    fn slots(&self, from: Time) -> impl Iterator<Item = &(Time, T)> {
        self.0.iter().filter(move |(time, _)| *time >= from)
    }
}
