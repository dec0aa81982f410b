//! Sums over the regions' figures, gathered in one pass.

use crate::cluster::placement::{Placed, Placement};
use crate::cluster::{RegionId, TableId};

#[derive(Default)]
pub struct Measured {
    /// The regions that have figures.
    pub regions: usize,
    pub has_rates: bool,
    pub rates: Busiest,
    /// By requests since each region opened.
    pub counters: Busiest,
    /// For each table, its regions and how many of them are empty.
    pub tables: Vec<(u64, u64)>,
    /// For each server.
    pub stores: Vec<Stores>,
}

#[derive(Clone, Copy, Default)]
pub struct Busiest {
    pub total: f64,
    pub most: f64,
    pub id: Option<RegionId>,
}

#[derive(Clone, Copy, Default)]
pub struct Stores {
    pub stores: f64,
    pub files: f64,
    /// The region with the most files to a store.
    pub worst: Option<(f64, RegionId)>,
}

impl Busiest {
    fn add(&mut self, id: &RegionId, load: f64) {
        self.total += load;
        if load > self.most {
            (self.most, self.id) = (load, Some(*id));
        }
    }
}

impl Measured {
    pub fn new(placement: &Placement, regions: &[&Placed]) -> Measured {
        let mut sums = Measured {
            tables: vec![(0, 0); placement.cluster.tables.len()],
            stores: vec![Stores::default(); placement.servers.len()],
            ..Measured::default()
        };
        for placed in regions {
            if let Some(table) = placed.table {
                let (all, empty) = &mut sums.tables[table as usize];
                *all += 1;
                *empty += u64::from(placed.region.figures().is_some_and(|figures| figures.empty));
            }
            let Some(figures) = &placed.region.figures() else { continue };
            sums.regions += 1;
            sums.has_rates |= figures.requests_per_second.is_some();
            sums.rates.add(placed.id, figures.requests_per_second.unwrap_or(0.0).into());
            sums.counters.add(placed.id, figures.requests as f64);
            if figures.stores > 0 {
                let (stores, files) = (f64::from(figures.stores), f64::from(figures.store_files));
                let server = &mut sums.stores[placed.server as usize];
                (server.stores, server.files) = (server.stores + stores, server.files + files);
                if server.worst.is_none_or(|(most, _)| files / stores > most) {
                    server.worst = Some((files / stores, *placed.id));
                }
            }
        }
        sums
    }

    pub fn is_single(&self, table: TableId) -> bool {
        self.tables[table as usize].0 == 1
    }
}
