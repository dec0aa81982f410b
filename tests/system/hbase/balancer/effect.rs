//! What a plan achieves and costs, and the least that any plan must pay to achieve as much.

use std::fmt;

use super::clusters::{Generated, Region};

/// A region and its new server.
pub type Move = (usize, usize);

#[derive(Clone, Copy)]
pub struct Effect {
    /// The busiest server's requests against its share.
    pub busiest: f64,
    /// The fullest and the emptiest server's regions against their shares.
    pub fullest: f64,
    pub emptiest: f64,
    pub moves: usize,
    /// What is no longer local.
    pub gib: f64,
}

fn local_gib(region: &Region) -> f64 {
    region.mib as f64 * region.locality / 1024.0
}

/// Each server's share of `total`.
fn shares(weights: &[f64], total: f64) -> impl Iterator<Item = f64> {
    let sum: f64 = weights.iter().sum();
    weights.iter().map(move |weight| total * weight / sum)
}

impl Effect {
    pub fn of(generated: &Generated, weights: &[f64], moves: &[Move]) -> Effect {
        let mut regions = generated.regions.clone();
        moves.iter().for_each(|(region, to)| regions[*region].server = *to);
        let against_shares = |measure: fn(&Region) -> f64| {
            let mut sums = vec![0.0; weights.len()];
            regions.iter().for_each(|region| sums[region.server] += measure(region));
            let shares = shares(weights, sums.iter().sum());
            Vec::from_iter(sums.iter().zip(shares).map(|(sum, share)| sum / share))
        };
        let (loads, counts) = (against_shares(|it| it.requests as f64), against_shares(|_| 1.0));
        Effect {
            busiest: loads.into_iter().fold(0.0, f64::max),
            fullest: counts.iter().copied().fold(0.0, f64::max),
            emptiest: counts.into_iter().fold(f64::MAX, f64::min),
            moves: moves.len(),
            gib: moves.iter().fold(0.0, |sum, (at, _)| sum + local_gib(&regions[*at])),
        }
    }

    /// No plan that does as well in requests and counts has fewer moves, or loses less. Each server is
    /// taken to shed the regions that suit it best, as if the others had room for anything.
    pub fn bound(self, generated: &Generated, weights: &[f64]) -> Effect {
        let all = &generated.regions;
        let loads = shares(weights, all.iter().map(|it| it.requests as f64).sum());
        let (mut shed, mut lacking, mut gib) = (0, 0, 0.0);
        for (server, (load, count)) in loads.zip(shares(weights, all.len() as f64)).enumerate() {
            let mut own = Vec::from_iter(all.iter().filter(|it| it.server == server));
            let surplus = own.len().saturating_sub((count * self.fullest + 1e-6) as usize);
            lacking += ((count * self.emptiest - 1e-6).ceil() as usize).saturating_sub(own.len());
            let excess = own.iter().map(|it| it.requests as f64).sum::<f64>() - load * self.busiest;

            own.sort_by_key(|it| std::cmp::Reverse(it.requests));
            shed += surplus.max(parts_to_shed(&own, excess).count());
            own.sort_by(|a, b| local_gib(a).total_cmp(&local_gib(b)));
            let for_counts: f64 = own[..surplus].iter().map(|it| local_gib(it)).sum();
            let price = |it: &Region| local_gib(it) / it.requests as f64;
            own.sort_by(|a, b| price(a).total_cmp(&price(b)));
            let for_load =
                parts_to_shed(&own, excess).zip(&own).map(|(part, it)| part * local_gib(it));
            gib += for_counts.max(for_load.sum());
        }
        Effect { moves: shed.max(lacking), gib, ..self }
    }
}

/// How much of each region in turn it takes to shed `excess` requests.
fn parts_to_shed(regions: &[&Region], excess: f64) -> impl Iterator<Item = f64> {
    regions.iter().scan(excess, |left, region| {
        let part = (*left > 1e-6).then(|| (*left / region.requests as f64).min(1.0));
        *left -= region.requests as f64;
        part
    })
}

impl fmt::Display for Effect {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let Effect { busiest, fullest, emptiest, moves, gib } = self;
        write!(
            to,
            "busiest {busiest:.2}, counts {emptiest:.2} to {fullest:.2}, {moves:4} moves, {gib:4.0} GiB"
        )
    }
}
