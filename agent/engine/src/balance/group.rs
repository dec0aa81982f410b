//! The servers that share regions with one another: a region server group, or the whole cluster.

use std::collections::HashMap;

use regionwatch_patterns::Time;

use super::health::Trouble;
use super::level::Leveller;
use super::plan::{Item, Layout, Node, Pile, Step};
use super::shares::{Share, divide, round};
use crate::cluster::placement::{Placed, Placement};
use crate::cluster::region::Figures;
use crate::cluster::{RegionId, ServerId, TableId};
use crate::thresholds::THRESHOLDS;

pub struct Member<'a> {
    pub id: ServerId,
    pub name: &'a str,
    pub host: &'a str,
    pub limit: Option<u64>,
    pub regions: u64,
    pub trouble: Option<&'a Trouble<'a>>,
    /// It held too many regions when its trouble began, whatever it holds now.
    pub was_overloaded: bool,
    pub excluded: bool,
    // The rest is filled in by `GroupPlan::new`.
    pub share: Share,
    pub band: (u64, u64),
    /// Its share in whole regions.
    pub target: u64,
}

impl Member<'_> {
    pub fn is_above_band(&self) -> bool {
        self.regions > self.band.1
    }

    pub fn is_outside_band(&self) -> bool {
        self.is_above_band() || self.regions < self.band.0
    }

    pub fn is_overloaded(&self) -> bool {
        let most = |trouble: &Trouble| {
            if trouble.could_be_load() { self.share.ceiling() } else { self.band.1 }
        };
        self.trouble.is_some_and(|trouble| self.regions > most(trouble))
    }

    pub fn is_sick(&self) -> bool {
        self.trouble.is_some() && !self.was_overloaded && !self.is_overloaded()
    }

    fn receives(&self) -> bool {
        !(self.excluded || self.is_sick() || self.is_overloaded())
    }
}

pub struct Planned {
    pub region: RegionId,
    pub table: Option<TableId>,
    pub from: ServerId,
    pub to: ServerId,
    pub figures: Option<Figures>,
}

/// A server that takes far more than its share of the requests, and that the plan relieves.
pub struct Busy {
    pub node: usize,
    pub requests: f64,
    pub share: f64,
}

pub struct GroupPlan<'a> {
    pub name: Option<&'a str>,
    pub members: Vec<Member<'a>>,
    /// Indices into the placement's regions, in the order of the planner's items.
    regions: Vec<u32>,
    pub items: Vec<Item>,
    pub piles: Vec<Pile>,
    /// The servers that may take regions are uneven among themselves, so moving would help.
    pub can_gain: bool,
    pub steps: Vec<Step>,
    pub busy: Option<Busy>,
    /// Regions that no server could take, with their requests a second.
    pub too_hot: Vec<(RegionId, f64)>,
    /// It holds nothing but HBase's own few regions, which need no balancing.
    pub is_unused: bool,
}

impl<'a> GroupPlan<'a> {
    pub fn new(
        name: Option<&'a str>,
        mut members: Vec<Member<'a>>,
        placement: &Placement,
        slop: f32,
        may_move: bool,
    ) -> GroupPlan<'a> {
        let (regions, items) = items(&members, placement);
        let mut hosts = HashMap::new();
        let mut node = |member: &Member<'a>| {
            let next = hosts.len() as u32;
            Node {
                weight: member.limit.unwrap_or(1),
                host: *hosts.entry(member.host).or_insert(next),
                receives: true,
                unnamed: placement.servers[member.id as usize].unnamed,
            }
        };
        let mut nodes: Vec<Node> = members.iter().map(&mut node).collect();

        let held: Vec<u64> = members.iter().map(|member| member.regions).collect();
        let weights: Vec<u64> = nodes.iter().map(|node| node.weight).collect();
        let fair = divide(held.iter().sum(), &weights, |_| None);
        let targets = round(&fair, &held, |at| fair[at].fraction);
        for (at, member) in members.iter_mut().enumerate() {
            (member.share, member.band, member.target) =
                (fair[at], fair[at].band(slop), targets[at]);
            nodes[at].receives = member.receives();
        }

        let is_unused =
            items.iter().all(|item| item.system) && nodes.iter().all(|it| it.unnamed == 0);
        let layout = Layout::new(&nodes, &items);
        let piles = layout.piles(&fair);
        let uneven = !piles.is_empty() || members.iter().any(Member::is_outside_band);
        let reachable = layout.reachable_shares();
        let outside = |(share, held): (&Share, &u64)| {
            let (least, most) = share.band(slop);
            !(least..=most).contains(held)
        };
        let can_gain = uneven
            && !is_unused
            && (reachable.iter().zip(&held).any(outside) || !layout.piles(&reachable).is_empty());
        let steps = if can_gain && may_move { layout.plan() } else { Vec::new() };
        let (busy, too_hot) = (None, Vec::new());
        let mut plan = GroupPlan {
            name,
            members,
            regions,
            items,
            piles,
            can_gain,
            steps,
            busy,
            too_hot,
            is_unused,
        };
        if may_move {
            plan.level_requests(&nodes, placement);
        }
        plan
    }

    fn level_requests(&mut self, nodes: &[Node], placement: &Placement) {
        let rule = &THRESHOLDS.busy_server;
        let placed = |at: u32| &placement.regions[at as usize];
        let rate = |at: &&u32| placed(**at).region.figures().and_then(|it| it.sustained.rate());
        if self.regions.iter().filter_map(|at| rate(&at)).count() * 10 <= self.regions.len() * 9 {
            return;
        }
        let bands =
            self.members.iter().map(|it| (it.band.0, it.band.1.min(it.limit.unwrap_or(u64::MAX))));
        let bands = Vec::from_iter(bands);
        let now = Leveller::new(nodes, &self.items, bands.clone(), &[]);
        let named = |&item: &u32| (*placed(self.regions[item as usize]).id, now.rate(item));
        self.too_hot =
            now.too_hot.iter().map(named).filter(|it| it.1 >= rule.requests_per_second).collect();
        let Some((node, requests, share)) = now.busiest() else { return };
        let is_busy = requests >= rule.requests_per_second && requests > rule.times_share * share;
        if !is_busy && (self.steps.is_empty() || !self.piles.is_empty()) {
            return;
        }
        // Without a busy server to relieve, the counts stay as even as they were planned.
        let exact = self.members.iter().map(|it| (it.share.floor, it.share.ceiling()));
        let bands = if is_busy { bands } else { exact.collect() };
        let mut after = Leveller::new(nodes, &self.items, bands, &self.steps);
        after.level(is_busy);
        let gain = after
            .busiest()
            .map_or(0.0, |(_, left, its_share)| 1.0 - left / its_share * share / requests);
        if is_busy && gain >= rule.least_gain {
            self.busy = Some(Busy { node, requests, share });
        } else if is_busy {
            return;
        }
        self.steps = after.steps();
    }

    pub fn totals_are_uneven(&self) -> bool {
        self.members.iter().any(Member::is_outside_band)
    }

    pub fn is_uneven(&self) -> bool {
        !self.is_unused && (self.totals_are_uneven() || !self.piles.is_empty())
    }

    /// Whether a server is short of its share once `orphans` more regions are counted in.
    pub fn awaits(&self, orphans: u64, slop: f32) -> bool {
        let held: u64 = self.members.iter().map(|member| member.regions).sum();
        let weights: Vec<u64> =
            self.members.iter().map(|member| member.limit.unwrap_or(1)).collect();
        let shares = divide(held + orphans, &weights, |_| None);
        self.members.iter().zip(shares).any(|(member, share)| member.regions < share.band(slop).0)
    }

    pub fn has_unequal_capacity(&self) -> bool {
        self.members.windows(2).any(|pair| pair[0].limit != pair[1].limit)
    }

    /// The steps, in the cluster's terms.
    pub fn moves(&self, placement: &Placement) -> impl Iterator<Item = Planned> {
        let describe = |(step, placed): (&Step, Placed)| Planned {
            region: *placed.id,
            table: placed.table,
            from: placed.server,
            to: self.members[step.to as usize].id,
            figures: placed.region.figures(),
        };
        // In batches of one short loop for each look-up, so that the cache misses overlap.
        self.steps.chunks(1024).flat_map(move |steps| {
            let indices: Vec<u32> =
                steps.iter().map(|step| self.regions[step.item as usize]).collect();
            let placed: Vec<Placed> =
                indices.iter().map(|&at| placement.regions[at as usize]).collect();
            steps.iter().zip(placed).map(describe).collect::<Vec<_>>()
        })
    }

    /// Whether some regions cannot be planned for, because their replicas cannot be told apart.
    pub fn has_pinned(&self) -> bool {
        self.items.iter().any(|item| item.pinned)
    }

    /// For each member outside the band or under a pile, since when it has surely been so.
    ///
    /// The past is not stored, so this counts only regions that have not moved since, and goes
    /// no further back than the last change of servers.
    pub fn uneven_since(&self, placement: &Placement, slop: f32) -> Vec<Option<Time>> {
        let mut arrivals = vec![Vec::new(); self.members.len()];
        let mut piled: Vec<Vec<Time>> = vec![Vec::new(); self.piles.len()];
        let mut pile_of = vec![HashMap::new(); self.members.len()];
        for (at, pile) in self.piles.iter().enumerate() {
            pile_of[pile.node].insert(pile.table, at);
        }
        for (item, &at) in self.items.iter().zip(&self.regions) {
            let (node, since) = (item.node as usize, placement.regions[at as usize].since);
            arrivals[node].push(since);
            if let Some(&pile) = item.table.and_then(|table| pile_of[node].get(&table)) {
                piled[pile].push(since);
            }
        }
        let mut all = arrivals.concat();
        all.sort_unstable();
        let nth = |times: &mut Vec<Time>, n: u64| {
            ((n as usize) < times.len()).then(|| *times.select_nth_unstable(n as usize).1)
        };
        let membership = placement.last_change_of_servers();
        let mut since: Vec<Option<Time>> = (self.members.iter().zip(&mut arrivals))
            .map(|(member, arrivals)| {
                let began = if member.is_above_band() {
                    nth(arrivals, member.band.1)
                } else {
                    // When the cluster had grown enough for this server to be short.
                    let enough = (member.regions + 1) as f64 / (1.0 - f64::from(slop));
                    let needed = (enough / member.share.exact() * all.len() as f64) as usize;
                    let grown = all.get(needed.min(all.len().saturating_sub(1))).copied();
                    grown.max(Some(placement.servers[member.id as usize].last_loss))
                };
                member.is_outside_band().then(|| began.unwrap_or(membership).max(membership))
            })
            .collect();
        for (pile, arrivals) in self.piles.iter().zip(&mut piled) {
            let began = nth(arrivals, pile.held - 1).map(|began| began.max(membership));
            since[pile.node] = since[pile.node].or(began);
        }
        since
    }
}

fn items(members: &[Member], placement: &Placement) -> (Vec<u32>, Vec<Item>) {
    let mut node_of = vec![None; placement.servers.len()];
    for (node, member) in (0..).zip(members) {
        node_of[member.id as usize] = Some(node);
    }
    let system = placement.system_tables();
    let mut replicated = vec![false; system.len()];
    let mut unpaired = replicated.clone();
    let count = members
        .iter()
        .map(|member| member.regions as usize)
        .sum::<usize>()
        .min(placement.regions.len());
    let (mut regions, mut items) = (Vec::with_capacity(count), Vec::with_capacity(count));
    for (at, &Placed { region, table, server, .. }) in (0..).zip(&placement.regions) {
        let Some(node) = node_of[server as usize] else { continue };
        if let Some(table) = table {
            replicated[table as usize] |= region.replica;
            // `/jmx` tells that a region is a replica, but not of which.
            unpaired[table as usize] |= region.range.is_none();
        }
        let figures = region.figures().unwrap_or_default();
        regions.push(at);
        items.push(Item {
            node,
            table,
            replicas: region.range,
            system: table.is_some_and(|table| system[table as usize]),
            pinned: false,
            locality: figures.locality.unwrap_or(1.0).abs(),
            size: figures.size_kib.unwrap_or(0),
            rate: figures.sustained.rate().unwrap_or(0.0),
        });
    }
    for item in &mut items {
        let table = item.table.filter(|&table| replicated[table as usize]);
        item.replicas = table.and(item.replicas);
        item.pinned = table.is_some_and(|table| unpaired[table as usize]);
    }
    (regions, items)
}
