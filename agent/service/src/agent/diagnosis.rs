//! The engine, and how often a new report can be afforded.

use std::time::Duration;

use regionwatch_engine::Engine;
use regionwatch_engine::balance::Capacity;
use regionwatch_patterns::Severity;

use super::throttle::Throttle;
use crate::config::Setup;

const SECOND: Duration = Duration::from_secs(1);

pub struct Diagnosis {
    pub engine: Engine,
    pub next_report: Throttle,
    /// How long the last report took.
    took: Duration,
    /// The lesser of the last two timings, since on a busy host one may be mostly waiting.
    cost: Duration,
}

impl Diagnosis {
    pub fn new(engine: Engine) -> Diagnosis {
        let (took, cost) = Default::default();
        Diagnosis { engine, next_report: Throttle::default(), took, cost }
    }

    pub fn reconfigure(&mut self, setup: &Setup) {
        self.engine.reconfigure(setup.catalogue.clone(), setup.settings.clone());
        self.next_report.at_once();
    }

    pub fn set_capacity(&mut self, rules: Capacity) {
        let mut settings = self.engine.settings().clone();
        settings.balance.capacity = Some(rules);
        self.engine.reconfigure(self.engine.catalogue().clone(), settings);
        self.next_report.within(Duration::ZERO);
    }

    /// Asks for a report after news, of which `worst` is the gravest finding.
    pub fn has_learned(&mut self, worst: Option<Severity>) {
        self.next_report.within(match worst {
            Some(Severity::Info) => self.mild_wait(),
            Some(_) => Duration::ZERO,
            None => SECOND / 4,
        });
    }

    /// A large cluster logs something mild all the time, and one more such record seldom changes a report.
    pub fn mild_wait(&self) -> Duration {
        (self.cost * 1000).saturating_sub(SECOND).min(3 * SECOND)
    }

    /// Spends at most a tenth of a core when busy, and a two-thousandth when nothing happens.
    pub fn reported(&mut self, took: Duration) {
        let cost = std::mem::replace(&mut self.took, took).min(took);
        self.cost = cost;
        // However slow it gets, it leaves most of the time for reading.
        let gap = (cost * 10).clamp(SECOND / 50, 2 * SECOND).max(cost * 3);
        self.next_report.done(gap, (cost * 2000).clamp(SECOND, 10 * SECOND));
    }
}
