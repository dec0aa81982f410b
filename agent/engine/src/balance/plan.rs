//! The planner: the fewest moves that bring every server to its share.
//!
//! Each server above its share sheds exactly its surplus, so no shorter plan exists. Only if a
//! table would still be piled up afterwards is the plan made again, with that table spread first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};

use super::shares::{Share, divide, is_pile, round};

/// How many of the least full servers are tried for one that lacks a region's table.
const LOOKAHEAD: usize = 16;
/// Spreading one table can pile up another, though hardly ever.
const ROUNDS: usize = 4;

#[derive(Clone, Debug)]
pub struct Node {
    pub weight: u64,
    /// Servers on one host share this number.
    pub host: u32,
    /// False for a server that must be sent nothing.
    pub receives: bool,
    /// Regions that it holds besides the items, and that cannot be moved.
    pub unnamed: u64,
}

/// A region.
#[derive(Clone, Copy, Debug, Default)]
pub struct Item {
    pub node: u32,
    pub table: Option<u32>,
    /// Shared by the replicas of a region, which must stay on different hosts.
    pub replicas: Option<u32>,
    pub system: bool,
    pub pinned: bool,
    pub locality: f32,
    pub size: u32,
    /// Sustained requests a second.
    pub rate: f32,
}

impl Item {
    /// How much of it a move leaves behind on another host.
    pub fn local_size(&self) -> f32 {
        self.size as f32 * self.locality
    }
}

/// An item's index, and a copy of it: among a million, looking it up again is the slow part.
type Offer = (u32, Item);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub item: u32,
    pub to: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pile {
    pub table: u32,
    pub node: usize,
    pub held: u64,
    pub regions: u64,
}

/// Regions by table. The keys are small numbers that we gave out, so a multiplication hashes them.
type Counts = HashMap<u32, u32, BuildHasherDefault<Spread>>;

#[derive(Default)]
struct Spread(u64);

impl Hasher for Spread {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, number: u32) {
        self.0 = (self.0 ^ u64::from(number)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Where regions are, or would be.
#[derive(Clone)]
pub struct Layout<'a> {
    nodes: &'a [Node],
    items: &'a [Item],
    homes: Vec<u32>,
    pub held: Vec<u64>,
    /// For each node, its regions of each table.
    tables: Vec<Counts>,
    table_sizes: Vec<u64>,
    /// The items in each set of replicas.
    replicas: HashMap<u32, Vec<u32>>,
}

impl<'a> Layout<'a> {
    pub fn new(nodes: &'a [Node], items: &'a [Item]) -> Layout<'a> {
        let mut held: Vec<u64> = nodes.iter().map(|node| node.unnamed).collect();
        let mut by_node = vec![Vec::new(); nodes.len()];
        let mut replicas: HashMap<u32, Vec<u32>> = HashMap::new();
        for (at, item) in (0..).zip(items) {
            held[item.node as usize] += 1;
            by_node[item.node as usize].extend(item.table);
            if let Some(set) = item.replicas {
                replicas.entry(set).or_default().push(at);
            }
        }
        let table_count =
            items.iter().filter_map(|item| item.table).max().map_or(0, |last| last + 1);
        let mut table_sizes = vec![0; table_count as usize];
        let count_tables = |mut tables: Vec<u32>| {
            tables.iter().for_each(|&table| table_sizes[table as usize] += 1);
            tables.sort_unstable();
            let mut counts = Counts::with_capacity_and_hasher(
                tables.chunk_by(PartialEq::eq).count(),
                Default::default(),
            );
            counts.extend(tables.chunk_by(PartialEq::eq).map(|run| (run[0], run.len() as u32)));
            counts
        };
        let tables = by_node.into_iter().map(count_tables).collect();
        let homes = items.iter().map(|item| item.node).collect();
        Layout { nodes, items, homes, held, tables, table_sizes, replicas }
    }

    fn total(&self) -> u64 {
        self.held.iter().sum()
    }

    fn weights(&self) -> Vec<u64> {
        self.nodes.iter().map(|node| node.weight).collect()
    }

    /// The shares that a plan can reach.
    pub fn reachable_shares(&self) -> Vec<Share> {
        self.divide_like(&self.held)
    }

    fn divide_like(&self, held: &[u64]) -> Vec<Share> {
        let cap = |node: usize| (!self.nodes[node].receives).then_some(held[node]);
        divide(held.iter().sum(), &self.weights(), cap)
    }

    /// Each server's part of the whole, from 0 to 1.
    fn parts(&self, shares: &[Share]) -> Vec<f64> {
        let total = self.total().max(1) as f64;
        shares.iter().map(|share| share.exact() / total).collect()
    }

    /// The tables that are piled up, the largest pile first.
    pub fn piles(&self, shares: &[Share]) -> Vec<Pile> {
        let mut piles = Vec::new();
        for (node, (tables, part)) in self.tables.iter().zip(self.parts(shares)).enumerate() {
            for (&table, &held) in tables.iter().filter(|(_, held)| **held > 1) {
                let (held, regions) = (u64::from(held), self.table_sizes[table as usize]);
                if is_pile(held, regions, part) {
                    piles.push(Pile { table, node, held, regions });
                }
            }
        }
        piles.sort_by_key(|pile| (Reverse(pile.held), pile.table));
        piles
    }

    /// The moves, those off the fullest server first, so that any leading part is a sound plan.
    pub fn plan(&self) -> Vec<Step> {
        let mut to_spread = BTreeSet::new();
        let mut after = self.level(&to_spread);
        for _ in 1..ROUNDS {
            let known = to_spread.len();
            to_spread.extend(after.piles(&after.reachable_shares()).iter().map(|pile| pile.table));
            if to_spread.len() == known {
                break;
            }
            after = self.level(&to_spread);
        }
        self.steps_to(&after)
    }

    /// Spreads the given tables, then levels the totals with other regions where it can.
    fn level(&self, to_spread: &BTreeSet<u32>) -> Layout<'a> {
        let mut after = self.clone();
        let goal = self.reachable_shares();
        let parts = self.parts(&goal);
        let mut members: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for (at, item) in (0..).zip(self.items).filter(|_| !to_spread.is_empty()) {
            if let Some(table) = item.table.filter(|table| to_spread.contains(table)) {
                members.entry(table).or_default().push(at);
            }
        }
        for (table, members) in members {
            let held: Vec<u64> = (0..self.nodes.len()).map(|at| after.count(at, table)).collect();
            let room = |at: usize| goal[at].exact() - (after.held[at] - held[at]) as f64;
            let shares = after.divide_like(&held);
            let targets = round(&shares, &held, |at| room(at) - shares[at].floor as f64);
            after.shift(members, &held, &targets, &parts, to_spread);
        }
        let (held, shares) = (after.held.clone(), after.reachable_shares());
        let targets = round(&shares, &held, |at| shares[at].fraction);
        after.shift(0..self.items.len() as u32, &held, &targets, &parts, to_spread);
        after
    }

    fn count(&self, node: usize, table: u32) -> u64 {
        self.tables[node].get(&table).copied().unwrap_or(0).into()
    }

    /// How full a server would be with `extra` more regions, as a key to sort by.
    fn fill(&self, node: usize, extra: u64) -> u64 {
        ((self.held[node] + extra) as f64 / self.nodes[node].weight as f64).to_bits()
    }

    /// Moves some of `items`, of which the nodes now have `held`, until they have `targets`.
    fn shift(
        &mut self,
        items: impl IntoIterator<Item = u32>,
        held: &[u64],
        targets: &[u64],
        parts: &[f64],
        spread: &BTreeSet<u32>,
    ) {
        let mut excess: Vec<i64> =
            held.iter().zip(targets).map(|(&h, &t)| h as i64 - t as i64).collect();
        let mut offers = vec![Vec::new(); self.nodes.len()];
        for at in items {
            let (node, item) = (self.homes[at as usize] as usize, self.items[at as usize]);
            if excess[node] > 0 && !item.pinned {
                offers[node].push((at, item));
            }
        }
        for (node, offers) in offers.iter_mut().enumerate() {
            self.rank(node, offers, parts[node], spread);
        }
        let nodes = 0..self.nodes.len();
        let mut givers: BinaryHeap<(u64, Reverse<usize>)> = (nodes.clone())
            .filter(|&node| excess[node] > 0)
            .map(|node| (self.fill(node, 0), Reverse(node)))
            .collect();
        let mut takers: BTreeSet<(u64, usize)> =
            nodes.filter(|&node| excess[node] < 0).map(|node| (self.fill(node, 1), node)).collect();

        // A region that would start a pile is moved only when no other will do.
        let mut passed_over = vec![VecDeque::new(); self.nodes.len()];
        while let Some((_, Reverse(from))) = givers.pop() {
            let first_try = offers[from].pop();
            let Some(offer) = first_try.or_else(|| passed_over[from].pop_front()) else { continue };
            if let Some(to) = self.choose_taker(offer, &takers, parts, first_try.is_some()) {
                takers.remove(&(self.fill(to, 1), to));
                self.carry(offer, from, to);
                (excess[from], excess[to]) = (excess[from] - 1, excess[to] + 1);
                if excess[to] < 0 {
                    takers.insert((self.fill(to, 1), to));
                }
            } else if first_try.is_some() {
                passed_over[from].push_back(offer);
            }
            if excess[from] > 0 {
                givers.push((self.fill(from, 0), Reverse(from)));
            }
        }
    }

    /// Orders a server's regions so that the best one to move comes last: one of a table that
    /// the server has too much of, then the one with least of its data on that server.
    fn rank(&self, node: usize, offers: &mut Vec<Offer>, part: f64, spread: &BTreeSet<u32>) {
        let item = |at: u32| &offers[at as usize].1;
        let cost = |at: u32| (item(at).local_size().to_bits(), item(at).locality.to_bits(), at);
        let mut by_table: Vec<_> =
            (0..offers.len() as u32).map(|at| (item(at).table, cost(at))).collect();
        by_table.sort_unstable();
        let mut ranked = Vec::with_capacity(offers.len());
        for run in by_table.chunk_by(|a, b| a.0 == b.0) {
            let table = run[0].0;
            let regions = table.map(|table| self.table_sizes[table as usize]);
            let share = regions.map_or(0.0, |regions| regions as f64 * part);
            let is_spread = table.is_some_and(|table| spread.contains(&table));
            for (held, &(_, cost)) in (1..=run.len() as u64).rev().zip(run) {
                let at = cost.2;
                let tier = match regions {
                    _ if item(at).system => 7,
                    // One that is moving anyway can be sent elsewhere at no cost.
                    _ if is_spread => 6 - u8::from(item(at).node as usize != node),
                    Some(regions) if is_pile(held, regions, part) => 0,
                    Some(_) if held as f64 >= share + 1.0 => 1,
                    Some(_) if held as f64 <= share => 3,
                    _ => 2,
                };
                ranked.push((tier, cost));
            }
        }
        ranked.sort_unstable();
        *offers = ranked.into_iter().rev().map(|(_, cost)| offers[cost.2 as usize]).collect();
    }

    /// The least full server that may take a region and is short of its table, or else the one
    /// that has least of that table.
    fn choose_taker(
        &self,
        (at, item): Offer,
        takers: &BTreeSet<(u64, usize)>,
        parts: &[f64],
        avoid_piles: bool,
    ) -> Option<usize> {
        let siblings = item.replicas.map_or(&[][..], |set| &self.replicas[&set]);
        // Moves are made one at a time, so a host that a sibling is leaving is not free either.
        let clashes = |node: usize| {
            let homes =
                |&other: &u32| [self.homes[other as usize], self.items[other as usize].node];
            let mut taken = siblings.iter().filter(|&&other| other != at).flat_map(homes);
            taken.any(|home| self.nodes[home as usize].host == self.nodes[node].host)
        };
        let mut allowed = takers.iter().map(|&(_, node)| node).filter(|&node| !clashes(node));
        let Some(table) = item.table else { return allowed.next() };
        let regions = self.table_sizes[table as usize];

        let mut best: Option<(f64, usize)> = None;
        let piles_up = |&(node, held): &(usize, u64)| is_pile(held + 1, regions, parts[node]);
        let counted = allowed.map(|node| (node, self.count(node, table)));
        for (node, held) in
            counted.filter(|taker| !(avoid_piles && piles_up(taker))).take(LOOKAHEAD)
        {
            let surplus = held as f64 - regions as f64 * parts[node];
            if surplus < 0.0 {
                return Some(node);
            } else if best.is_none_or(|(least, _)| surplus < least) {
                best = Some((surplus, node));
            }
        }
        best.map(|(_, node)| node)
    }

    fn carry(&mut self, (at, item): Offer, from: usize, to: usize) {
        self.homes[at as usize] = to as u32;
        self.held[from] -= 1;
        self.held[to] += 1;
        if let Some(table) = item.table {
            *self.tables[from].entry(table).or_default() -= 1;
            *self.tables[to].entry(table).or_default() += 1;
        }
    }

    fn steps_to(&self, after: &Layout) -> Vec<Step> {
        let mut leaving = vec![Vec::new(); self.nodes.len()];
        for (item, (&from, &to)) in (0..).zip(self.homes.iter().zip(&after.homes)) {
            if from != to {
                leaving[from as usize].push(Step { item, to });
            }
        }
        let mut held = self.held.clone();
        let fill = |held: &[u64], node: usize| {
            ((held[node] as f64 / self.nodes[node].weight as f64).to_bits(), Reverse(node))
        };
        let mut givers = BTreeSet::new();
        for (node, steps) in leaving.iter_mut().enumerate().filter(|(_, steps)| !steps.is_empty()) {
            let item = |step: &Step| &self.items[step.item as usize];
            steps.sort_by_cached_key(|s| {
                Reverse((item(s).locality.to_bits(), item(s).size, s.item))
            });
            givers.insert(fill(&held, node));
        }
        let mut steps = Vec::new();
        while let Some((_, Reverse(from))) = givers.pop_last() {
            let Some(step) = leaving[from].pop() else { continue };
            let to = step.to as usize;
            let also_gives = !leaving[to].is_empty() && givers.remove(&fill(&held, to));
            (held[from], held[to]) = (held[from] - 1, held[to] + 1);
            givers.insert(fill(&held, from));
            givers.extend(also_gives.then(|| fill(&held, to)));
            steps.push(step);
        }
        steps
    }
}
