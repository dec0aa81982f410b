//! What each server held when it went. One pass over the regions serves all servers, since a
//! rolling restart makes hundreds of them.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::Time;

use super::Cluster;
use super::server::DRAIN_WINDOW;

struct Loss {
    regions: Option<usize>,
    tables: Vec<String>,
    was_drained: bool,
}

/// By the name of each server that has gone.
pub struct Losses(BTreeMap<String, Loss>);

fn is_just_before(time: Time, gone: Time) -> bool {
    time <= gone && gone.since(time) <= DRAIN_WINDOW
}

impl Cluster {
    pub fn losses(&self) -> Losses {
        // By server id: its regions, their tables, and whether one was moved off just before.
        let mut held = vec![(0, BTreeSet::new(), false); self.servers.len()];
        for region in self.regions.values() {
            let present = region.opened.map(|stay| stay.server);
            for id in present.into_iter().chain(region.previous.filter(|id| Some(*id) != present)) {
                let Some(gone) = self.servers[id].gone else { continue };
                let (count, tables, has_shed) = &mut held[id as usize];
                *has_shed |= region.left(id).is_some_and(|left| is_just_before(left, gone));
                if region.was_on(id, gone) {
                    *count += 1;
                    tables.extend(region.table);
                }
            }
        }
        let doubted = self.doubted();
        let losses = self.servers.iter().zip(held).filter_map(
            |((id, name, server), (count, tables, has_shed))| {
                let gone = server.gone?;
                let just_before = |time| is_just_before(time, gone);
                let regions = server.told_regions.unwrap_or(count + server.orphans_moved_on);
                let is_whole =
                    server.told_regions.is_some() || !doubted[id as usize] && self.is_born(id);
                let has_shed = has_shed || server.shed.is_some_and(just_before);
                let loss = Loss {
                    regions: (is_whole || server.listed.is_some()).then_some(regions),
                    tables: tables
                        .into_iter()
                        .map(|table| self.tables.name(table).to_owned())
                        .collect(),
                    was_drained: regions == 0
                        && (server.unloaded.is_some_and(just_before) || has_shed && is_whole),
                };
                Some((name.to_owned(), loss))
            },
        );
        Losses(losses.collect())
    }
}

impl Losses {
    /// Whether a server's regions were moved away before it went, as a graceful stop does.
    pub fn was_drained(&self, server: &str) -> bool {
        self.0.get(server).is_some_and(|loss| loss.was_drained)
    }

    /// How many regions a server held when it went, where that is known.
    pub fn regions(&self, server: &str) -> Option<usize> {
        self.0.get(server)?.regions
    }

    /// The tables that had regions on a server when it went.
    pub fn tables(&self, server: &str) -> impl Iterator<Item = &str> {
        self.0.get(server).into_iter().flat_map(|loss| &loss.tables).map(String::as_str)
    }
}
