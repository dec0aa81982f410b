//! What a plan does to each server: its regions, requests and locality.

use crate::cluster::region::Figures;
use crate::report::Outcome;

/// Sums over one server's regions.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub regions: i64,
    requests: Option<f64>,
    size: f64,
    local: Option<f64>,
}

impl Totals {
    /// Adds a region, or with a `sign` of -1 takes it away. `locality` is for one that gives none.
    pub fn add(&mut self, figures: Option<Figures>, locality: Option<f64>, sign: f64) {
        self.regions += sign as i64;
        let Some(figures) = figures else { return };
        let size = sign * f64::from(figures.size_kib.unwrap_or(0));
        self.size += size;
        if let Some(rate) = figures.sustained.rate() {
            *self.requests.get_or_insert(0.0) += sign * f64::from(rate);
        }
        if let Some(locality) = figures.locality.map(f64::from).or(locality) {
            *self.local.get_or_insert(0.0) += size * locality;
        }
    }

    /// A region that has just moved has none of its blocks on its new host.
    pub fn arrive(&mut self, figures: Option<Figures>) {
        self.add(figures.map(|it| Figures { locality: it.locality.map(|_| 0.0), ..it }), None, 1.0);
    }

    fn locality(self) -> Option<f64> {
        self.local.filter(|_| self.size > 0.0).map(|local| (local / self.size).clamp(0.0, 1.0))
    }
}

pub fn of(server: &str, regions: u64, before: Totals, after: Totals) -> Outcome {
    Outcome {
        server: server.to_owned(),
        before: regions,
        after: regions.saturating_add_signed(after.regions - before.regions),
        requests_before: before.requests.map(f64::round),
        requests_after: after.requests.map(|it| it.round().abs()),
        locality_before: before.locality(),
        locality_after: after.locality(),
    }
}
