//! Trouble that balancing does not fix: hot regions, and too many regions or store files.

use std::collections::BTreeMap;

use regionwatch_patterns::{Fields, Severity, Time, spoken};

use super::Settings;
use super::imbalance::SOURCE;
use super::measured::{Busiest, Measured, Stores};
use crate::Condition;
use crate::cluster::placement::{Placed, Placement};
use crate::cluster::{Burst, RegionId, ServerName, TableId};
use crate::thresholds::THRESHOLDS;
use crate::words::{count, percent, release};

fn condition(signature: &str, server: Option<&str>, fields: Fields, text: String) -> Condition {
    Condition {
        signature: signature.into(),
        server: server.map(str::to_owned),
        key: fields.get("table").unwrap_or_default().into(),
        fields,
        source: SOURCE.into(),
        text,
        ..Condition::default()
    }
}

/// A region that is being written to.
struct Writing<'a> {
    id: RegionId,
    table: Option<TableId>,
    server: Option<&'a str>,
    burst: &'a Burst,
}

pub struct Loads<'a> {
    placement: &'a Placement<'a>,
    /// The placement is known in full.
    complete: bool,
    /// The regions of user tables, and of tables not known.
    user: Vec<&'a Placed<'a>>,
    measured: Measured,
    writing: Vec<Writing<'a>>,
}

impl<'a> Loads<'a> {
    pub fn new(placement: &'a Placement<'a>, complete: bool) -> Loads<'a> {
        let system = placement.system_tables();
        let is_user = |table: Option<TableId>| table.is_none_or(|table| !system[table as usize]);
        let user: Vec<_> =
            placement.regions.iter().filter(|placed| is_user(placed.table)).collect();
        let measured = Measured::new(placement, &user);
        let writing = (placement.cluster.bursts.iter())
            .filter(|(_, burst)| placement.now.since(burst.last) <= THRESHOLDS.recent)
            .map(|(&id, burst)| {
                let (table, server) = placement.last_known(id);
                Writing { id, table, server: server.or(burst.host.as_deref()), burst }
            })
            .filter(|writing| is_user(writing.table))
            .collect();
        Loads { placement, complete, user, measured, writing }
    }

    /// Hot spots, each with the sentence that it adds to a verdict.
    pub fn hotspots(&self) -> Vec<(Condition, String)> {
        let mut found = self.moving();
        let hot = self.hot_by_requests().or_else(|| self.hot_by_flushes());
        let known = |hot: &Condition| found.iter().any(|moving| moving.key == hot.key);
        let hot = hot.filter(|hot| !known(hot));
        found.extend(hot);
        let single = self.busy_single_regions();
        found.retain(|hot| !single.iter().any(|single| single.key == hot.key));
        let advise = |condition: Condition| {
            let cure = match &*condition.signature {
                "hotspot-moves" => "pre-split the table and spread its keys, or bulk load",
                _ => "split the region, or pre-split its table",
            };
            let reason = format!("{} Balancing will not help with that: {cure}.", condition.text);
            (condition, reason)
        };
        found.into_iter().chain(single).map(advise).collect()
    }

    fn table_name(&self, table: Option<TableId>) -> Option<&'a str> {
        table.map(|table| self.placement.cluster.tables.name(table))
    }

    fn hot(&self, id: RegionId, share: f64, of_what: &str) -> Condition {
        let (table, server) = self.placement.last_known(id);
        let server = server.or_else(|| self.placement.cluster.bursts.get(&id)?.host.as_deref());
        let mut fields = Fields::default().with("region", id).with("share", percent(share));
        let mut text = format!("Region {id}");
        if let Some(name) = self.table_name(table) {
            fields.set("table", name);
            text += &format!(" of table {name}");
        }
        let alone = self.complete && table.is_some_and(|table| self.measured.is_single(table));
        text += if alone { ", its only one," } else { "" };
        text += &format!(" takes {} of {of_what}.", percent(share));
        condition(if alone { "busy-single-region" } else { "hot-region" }, server, fields, text)
    }

    fn hot_by_requests(&self) -> Option<Condition> {
        let rule = &THRESHOLDS.hot_region;
        let Measured { has_rates, regions, .. } = self.measured;
        let Busiest { total, most, id } =
            if has_rates { self.measured.rates } else { self.measured.counters };
        let id = id?;
        let least = if has_rates { rule.requests_per_second } else { rule.requests as f64 };
        (most >= least && most > rule.share * total && regions >= rule.among).then_some(())?;
        Some(match has_rates {
            true => self.hot(id, most / total, &format!("all requests, {most:.0} a second")),
            // Old totals may tell of a load that is long over.
            false => Condition {
                severity: Some(Severity::Info),
                ..self.hot(id, most / total, "the requests counted since regions opened")
            },
        })
    }

    fn hot_by_flushes(&self) -> Option<Condition> {
        let rule = &THRESHOLDS.hot_region;
        let rate = |writing: &Writing| {
            let span = self.placement.now.since(writing.burst.first).max(THRESHOLDS.recent);
            writing.burst.flushed_bytes as f64 / span.as_secs_f64()
        };
        let top = self.writing.iter().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
        let share = rate(top) / self.writing.iter().map(rate).sum::<f64>();
        // Only where a server's own log is read would a region's flushes have been seen.
        let in_view = |placed: &&&Placed| {
            let server = &self.placement.cluster.servers[placed.server];
            server.flushed.is_some() || server.logged_start
        };
        let among =
            self.user.iter().filter(in_view).take(rule.among).count().max(self.writing.len());
        let Burst { count: flushes, flushed_bytes, first, .. } = *top.burst;
        let mib = flushed_bytes >> 20;
        let heavy = flushes >= rule.flushes && mib >= rule.flushed_mib && share > rule.share;
        heavy.then_some(())?;
        let what = format!("the flushed data seen, {mib} MiB in {flushes} flushes");
        let hot = Condition { since: Some(first), ..self.hot(top.id, share, &what) };
        (among >= rule.among || hot.signature == "busy-single-region").then_some(hot)
    }

    /// Tables whose writes go to one region after another.
    fn moving(&self) -> Vec<Condition> {
        let rule = &THRESHOLDS.moving_hotspot;
        let mut tables: BTreeMap<TableId, Vec<&Writing>> = BTreeMap::new();
        for writing in &self.writing {
            if let Some(table) = writing.table {
                tables.entry(table).or_default().push(writing);
            }
        }
        let judge = |(table, mut writing): (TableId, Vec<&Writing>)| {
            writing.sort_by_key(|writing| writing.burst.last);
            let mut turns: Vec<&Writing> = Vec::new();
            for next in writing.iter().filter(|writing| writing.burst.count >= rule.flushes) {
                // A region's last flush may come soon after its successor's first.
                let middle = |burst: &Burst| Time(burst.first.0.midpoint(burst.last.0));
                let follows = |last: &&Writing| {
                    next.burst.first > middle(last.burst) && middle(next.burst) > last.burst.last
                };
                if turns.last().is_none_or(follows) {
                    turns.push(next);
                }
            }
            let weight =
                |all: &[&Writing]| all.iter().map(|w| f64::from(w.burst.count)).sum::<f64>();
            let mib: u64 = turns.iter().map(|turn| turn.burst.flushed_bytes >> 20).sum();
            let polled = turns.iter().all(|turn| turn.burst.flushed_bytes == 0);
            let moves = turns.len() >= rule.regions
                && weight(&turns) >= rule.share * weight(&writing)
                && (polled || mib >= THRESHOLDS.hot_region.flushed_mib);
            let (first, last) = (turns.first().filter(|_| moves)?, turns.last()?);
            let name = self.placement.cluster.tables.name(table);
            let text = format!(
                "Writes to table {name} go to one region at a time: {} in turn over {}, lately {}.",
                turns.len(),
                spoken(last.burst.last.since(first.burst.first)),
                last.id
            );
            let fields = Fields::default().with("table", name).with("region", last.id);
            let moving = condition("hotspot-moves", last.server, fields, text);
            Some(Condition { since: Some(first.burst.first), ..moving })
        };
        tables.into_iter().filter_map(judge).collect()
    }

    fn busy_single_regions(&self) -> Vec<Condition> {
        let judge = |placed: &&Placed| {
            let table = placed.table.filter(|&table| self.measured.is_single(table))?;
            let rate = f64::from(placed.region.figures()?.requests_per_second?);
            (self.complete && rate >= THRESHOLDS.single_region_table.requests_per_second).then(
                || {
                    let name = self.placement.cluster.tables.name(table);
                    let text = format!(
                        "Table {name} has one region, which takes {rate:.0} requests a second."
                    );
                    let fields = Fields::default().with("table", name).with("region", placed.id);
                    condition(
                        "busy-single-region",
                        Some(self.placement.name(placed.server)),
                        fields,
                        text,
                    )
                },
            )
        };
        self.user.iter().filter_map(judge).collect()
    }

    pub fn empty_regions(&self) -> Vec<Condition> {
        let rule = &THRESHOLDS.empty_regions;
        let tables = (0..).zip(self.measured.tables.iter().copied());
        // A table that is empty throughout is new, and split in advance.
        let littered = tables.filter(|&(_, (all, empty))| {
            empty >= rule.regions && empty < all && empty as f64 >= rule.share * all as f64
        });
        littered
            .map(|(table, (all, empty))| {
                let name = self.placement.cluster.tables.name(table);
                let fields = Fields::default().with("table", name).with("regions", empty);
                let text = format!("{empty} of the {all} regions of table {name} are empty.");
                condition("empty-regions", None, fields, text)
            })
            .collect()
    }

    pub fn store_files(&self) -> Vec<Condition> {
        let rule = &THRESHOLDS.store_files;
        let judge = |(id, &Stores { stores, files, worst }): (u32, &Stores)| {
            let ((most, region), average) = (worst?, files / stores);
            (most >= rule.in_one_store || average > rule.on_average).then(|| {
                let fields =
                    Fields::default().with("files", format!("{most:.0}")).with("region", region);
                let text = format!(
                    "Its stores have {average:.1} files on average, and those of region {region} \
                     have {most:.0}."
                );
                condition("store-files-pile-up", Some(self.placement.name(id)), fields, text)
            })
        };
        (0..).zip(&self.measured.stores).filter_map(judge).collect()
    }
}

/// A limit from capacity rules outranks the rule of thumb. Lower bounds are enough for this.
pub fn too_many_regions(
    placement: &Placement,
    settings: &Settings,
    version: Option<&str>,
) -> Vec<Condition> {
    let rule = &THRESHOLDS.region_count;
    let old = release(version).is_some_and(|release| release < [0, 94, 0]);
    let advised = if old { rule.most_before_0_94 } else { rule.most };
    let judge = |id| {
        let (name, regions) = (placement.name(id), placement.servers[id as usize].regions);
        (regions > advised).then_some(())?;
        let host = ServerName::parse(name)?.host;
        let most = advised.max(settings.capacity.as_ref().map_or(0, |rules| rules.limit(host)));
        let fields = Fields::default().with("regions", regions).with("most", most);
        let text = format!("{name} holds {regions} regions; keep a server under {most}.");
        (regions > most).then(|| condition("too-many-regions", Some(name), fields, text))
    };
    placement.live().filter_map(judge).collect()
}

/// Servers that go on compacting long after the writes have ended.
pub fn late_compactions(placement: &Placement) -> Vec<Condition> {
    let rule = &THRESHOLDS.late_compactions;
    let judge = |id| {
        let server = &placement.cluster.servers[id];
        let logged = || {
            let (ended, last) = (server.flushed?, *server.compactions.last()?);
            let done = server.compactions.range(ended..).count() as u64;
            let late = last.since(ended) >= rule.after && done >= rule.count;
            (late && placement.now.since(last) <= rule.after)
                .then(|| (ended, last, format!("{done} or more have finished since")))
        };
        let polled = || {
            let (ended, queued) = server.load.idle_compactions?;
            (placement.now.since(ended) >= rule.after && queued >= rule.count).then(|| {
                (ended, placement.now, format!("{} still queued", count(queued, "compaction")))
            })
        };
        let (ended, until, detail) = polled().or_else(logged)?;
        let lasted = spoken(until.since(ended));
        let text = format!("Compactions go on {lasted} after the last writes: {detail}.");
        let fields = Fields::default().with("lasted", lasted);
        let late = condition("compactions-outlast-writes", Some(placement.name(id)), fields, text);
        Some(Condition { since: Some(ended + rule.after), ..late })
    };
    placement.live().filter_map(judge).collect()
}
