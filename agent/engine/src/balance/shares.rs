//! Fair shares, and what counts as too far from them.

use crate::thresholds::THRESHOLDS;

/// A server's fair share of some regions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub floor: u64,
    /// Exactly 0 where the share is a whole number.
    pub fraction: f64,
}

impl Share {
    pub fn exact(self) -> f64 {
        self.floor as f64 + self.fraction
    }

    pub fn ceiling(self) -> u64 {
        self.floor + u64::from(self.fraction > 0.0)
    }

    /// The least and most regions that HBase's slop rule allows, in its own 32-bit arithmetic.
    pub fn band(self, slop: f32) -> (u64, u64) {
        let share = self.exact() as f32;
        ((share * (1.0 - slop)).floor() as u64, (share * (1.0 + slop)).ceil() as u64)
    }
}

/// Divides `total` by weight. What a capped server cannot take goes to the others.
pub fn divide(total: u64, weights: &[u64], cap: impl Fn(usize) -> Option<u64>) -> Vec<Share> {
    let mut capped: Vec<(usize, u64)> =
        (0..weights.len()).filter_map(|at| Some((at, cap(at)?))).collect();
    let scaled = |cap: u64, weight: u64| u128::from(cap) * u128::from(weight);
    capped.sort_by(|a, b| scaled(a.1, weights[b.0]).cmp(&scaled(b.1, weights[a.0])));

    let mut shares = vec![None; weights.len()];
    let (mut left, mut weight_left) = (total, weights.iter().sum::<u64>());
    for (at, cap) in capped {
        if scaled(cap, weight_left) <= scaled(left, weights[at]) {
            shares[at] = Some(Share { floor: cap, fraction: 0.0 });
            (left, weight_left) = (left - cap, weight_left - weights[at]);
        }
    }
    let by_weight = |weight: u64| {
        let (part, whole) = (scaled(left, weight), u128::from(weight_left.max(1)));
        Share { floor: (part / whole) as u64, fraction: (part % whole) as f64 / whole as f64 }
    };
    let shares = shares.into_iter().zip(weights);
    shares.map(|(share, &weight)| share.unwrap_or_else(|| by_weight(weight))).collect()
}

/// Rounds shares to whole regions. Servers that already hold the extra region keep it, which
/// saves a move each; after them come those that `prefer` rates highest.
pub fn round(shares: &[Share], held: &[u64], prefer: impl Fn(usize) -> f64) -> Vec<u64> {
    let mut targets: Vec<u64> = shares.iter().map(|share| share.floor).collect();
    let spare = held.iter().sum::<u64>().saturating_sub(targets.iter().sum());
    let mut takers: Vec<usize> =
        (0..shares.len()).filter(|&at| shares[at].fraction > 0.0).collect();
    let has_it = |at: usize| held[at] > shares[at].floor;
    takers.sort_by(|&a, &b| has_it(b).cmp(&has_it(a)).then(prefer(b).total_cmp(&prefer(a))));
    for at in takers.into_iter().take(spare as usize) {
        targets[at] += 1;
    }
    targets
}

/// Whether `held` of a table's `regions` are a pile on a server that should have `part` of all.
pub fn is_pile(held: u64, regions: u64, part: f64) -> bool {
    if held * 2 <= regions {
        return false;
    }
    let rule = &THRESHOLDS.pile;
    // Without the margin, rounding would make a pile of exactly twice a share of one third.
    let too_many = rule.times_share * regions as f64 * part + 1e-6;
    regions >= rule.regions && held as f64 > too_many
}
