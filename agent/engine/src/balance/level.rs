//! Levels requests between servers with few moves and swaps, and keeps their counts within bounds.

use std::collections::HashMap;

use super::plan::{Item, Node, Step};
use crate::thresholds::THRESHOLDS;

/// How many of the least busy servers are tried for each step.
const TAKERS: usize = 8;

pub struct Leveller<'a> {
    nodes: &'a [Node],
    items: &'a [Item],
    /// The least and most regions for each node.
    bands: Vec<(u64, u64)>,
    homes: Vec<usize>,
    on: Vec<Vec<u32>>,
    loads: Vec<f64>,
    replicas: HashMap<u32, Vec<u32>>,
    /// The mean of the regions' local sizes.
    usual_size: f64,
    /// Regions that are busier than a whole server should be.
    pub too_hot: Vec<u32>,
    /// The nodes that hold none of those.
    open: Vec<usize>,
}

/// A region goes to another node, and perhaps one comes back.
#[derive(Clone, Copy)]
struct Trade {
    item: u32,
    to: usize,
    back: Option<u32>,
}

impl<'a> Leveller<'a> {
    /// Starts from where `steps` leave the regions.
    pub fn new(
        nodes: &'a [Node],
        items: &'a [Item],
        bands: Vec<(u64, u64)>,
        steps: &[Step],
    ) -> Leveller<'a> {
        let mut homes = Vec::from_iter(items.iter().map(|item| item.node as usize));
        steps.iter().for_each(|step| homes[step.item as usize] = step.to as usize);
        let (mut on, mut loads) = (vec![Vec::new(); nodes.len()], vec![0.0; nodes.len()]);
        let mut replicas: HashMap<u32, Vec<u32>> = HashMap::new();
        for (at, (item, &home)) in (0..).zip(items.iter().zip(&homes)) {
            on[home].push(at);
            loads[home] += f64::from(item.rate);
            item.replicas.into_iter().for_each(|set| replicas.entry(set).or_default().push(at));
        }
        let open = Vec::from_iter(0..nodes.len());
        let local: f64 = items.iter().map(|item| f64::from(item.local_size())).sum();
        let (usual_size, too_hot) = ((local / items.len() as f64).max(1.0), Vec::new());
        let mut it =
            Leveller { nodes, items, bands, homes, on, loads, replicas, usual_size, too_hot, open };
        let largest = nodes.iter().map(|node| node.weight).max().unwrap_or(1) as f64;
        let most = it.mean() * largest * THRESHOLDS.busy_server.times_share;
        it.too_hot = (0..items.len() as u32).filter(|&at| it.rate(at) > most).collect();
        let closed = Vec::from_iter(it.too_hot.iter().map(|&at| it.homes[at as usize]));
        it.open.retain(|node| !closed.contains(node));
        it
    }

    pub fn rate(&self, item: u32) -> f64 {
        self.items[item as usize].rate.into()
    }

    /// Requests for each unit of weight.
    fn fill(&self, node: usize) -> f64 {
        self.loads[node] / self.nodes[node].weight.max(1) as f64
    }

    fn mean(&self) -> f64 {
        let weight: u64 = self.open.iter().map(|&node| self.nodes[node].weight).sum();
        self.open.iter().map(|&node| self.loads[node]).sum::<f64>() / weight.max(1) as f64
    }

    /// The node, with its requests and its share of them.
    pub fn busiest(&self) -> Option<(usize, f64, f64)> {
        let node = *self.open.iter().max_by(|a, b| self.fill(**a).total_cmp(&self.fill(**b)))?;
        Some((node, self.loads[node], self.mean() * self.nodes[node].weight as f64))
    }

    /// Unless it `may_add` moves, it only changes which regions move, and where to.
    pub fn level(&mut self, may_add: bool) {
        let goal = self.mean() * THRESHOLDS.busy_server.level_to;
        // Each trade lowers the sum of what is over the goal. The limit is for rounding alone.
        for _ in 0..self.items.len() {
            let mut order = self.open.clone();
            order.sort_by(|a, b| self.fill(*a).total_cmp(&self.fill(*b)));
            let Some(from) = order.pop().filter(|&node| self.fill(node) > goal) else { return };
            order.retain(|&node| self.nodes[node].receives);
            order.truncate(TAKERS);
            let Some(Trade { item, to, back }) = self.best(from, &order, goal, may_add) else {
                return;
            };
            self.carry(item, to);
            back.into_iter().for_each(|back| self.carry(back, from));
        }
    }

    /// The trade that takes most off the excess for what it costs in moves and locality.
    fn best(&self, from: usize, takers: &[usize], goal: f64, may_add: bool) -> Option<Trade> {
        let over = |node: usize, more: f64| {
            (self.loads[node] + more - goal * self.nodes[node].weight as f64).max(0.0)
        };
        let held = |node: usize| self.on[node].len() as u64 + self.nodes[node].unnamed;
        let mut best: Option<(f64, Trade)> = None;
        for &to in takers {
            // Sending a busy region back undoes as much as sending a large one costs.
            let burden = |at: u32| {
                self.rate(at) / self.loads[to].max(1.0) * self.on[to].len() as f64
                    + self.cost(at, from)
            };
            let lightest = |is_moving: bool| {
                let fits = |at: &u32| self.is_moving(*at) == is_moving && self.may_go(*at, from);
                self.on[to]
                    .iter()
                    .copied()
                    .filter(fits)
                    .min_by(|a, b| burden(*a).total_cmp(&burden(*b)))
            };
            let has_room = held(from) > self.bands[from].0 && held(to) < self.bands[to].1;
            let swaps = [lightest(false), lightest(true)].into_iter().flatten().map(Some);
            let backs = Vec::from_iter(swaps.chain(has_room.then_some(None)));
            for &item in self.on[from].iter().filter(|&&item| self.may_go(item, to)) {
                for &back in &backs {
                    let shift = self.rate(item) - back.map_or(0.0, |back| self.rate(back));
                    let gain =
                        over(from, 0.0) - over(from, -shift) - (over(to, shift) - over(to, 0.0));
                    let legs =
                        [Some((item, to)), back.map(|back| (back, from))].into_iter().flatten();
                    let moves: f64 = legs.clone().map(|(at, to)| self.added(at, to)).sum();
                    let cost: f64 = legs.map(|(at, to)| self.cost(at, to)).sum();
                    let worth = gain / cost.max(0.25);
                    let helps = gain > goal * 1e-4 && (may_add || moves <= 0.0);
                    if helps && best.is_none_or(|(known, _)| worth > known) {
                        best = Some((worth, Trade { item, to, back }));
                    }
                }
            }
        }
        best.map(|(_, trade)| trade)
    }

    fn is_moving(&self, at: u32) -> bool {
        self.homes[at as usize] != self.items[at as usize].node as usize
    }

    /// How many more moves the plan has if the item goes there: 1, 0 or -1.
    fn added(&self, at: u32, to: usize) -> f64 {
        f64::from(to != self.items[at as usize].node as usize) - f64::from(self.is_moving(at))
    }

    /// What it adds to the plan if the item goes there, in moves of an empty region.
    fn cost(&self, at: u32, to: usize) -> f64 {
        let size = f64::from(self.items[at as usize].local_size()) / self.usual_size;
        self.added(at, to) * (1.0 + THRESHOLDS.busy_server.locality_weight * size)
    }

    fn may_go(&self, at: u32, to: usize) -> bool {
        let item = &self.items[at as usize];
        let siblings = item.replicas.map_or(&[][..], |set| &self.replicas[&set]).iter();
        let homes =
            |&other: &u32| [self.homes[other as usize], self.items[other as usize].node as usize];
        let mut taken = siblings.filter(|&&other| other != at).flat_map(homes);
        !(item.pinned || item.system)
            && self.nodes[to].receives
            && !taken.any(|home| self.nodes[home].host == self.nodes[to].host)
    }

    fn carry(&mut self, at: u32, to: usize) {
        let from = std::mem::replace(&mut self.homes[at as usize], to);
        self.on[from].retain(|&other| other != at);
        self.on[to].push(at);
        self.loads[from] -= self.rate(at);
        self.loads[to] += self.rate(at);
    }

    /// The busiest region first, so that any leading part of the plan helps.
    pub fn steps(&self) -> Vec<Step> {
        let mut moving =
            Vec::from_iter((0..self.items.len() as u32).filter(|&at| self.is_moving(at)));
        moving.sort_by(|a, b| self.rate(*b).total_cmp(&self.rate(*a)));
        moving.into_iter().map(|item| Step { item, to: self.homes[item as usize] as u32 }).collect()
    }
}
