//! Predicts whether HBase's own balancer would act on a placement.
//!
//! Of its costs only those of counts and tables are worked out. The others can only add to the sum,
//! so a prediction that it acts is safe.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::plan::Item;
use super::shares::divide;

const STOCHASTIC: &str = "hbase.master.balancer.stochastic.";

#[derive(Deserialize)]
struct Knowledge {
    rule: Vec<Rule>,
    weights: BTreeMap<String, f64>,
    replica_weights: BTreeMap<String, f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    from: [u32; 3],
    until: [u32; 3],
    sloppy: bool,
    idle: bool,
    min_cost: Option<f64>,
    squares: bool,
}

static KNOWLEDGE: LazyLock<Knowledge> =
    LazyLock::new(|| toml::from_str(include_str!("stock.toml")).expect("stock.toml is valid"));

pub struct Stock<'a> {
    pub version: Option<&'a str>,
    /// The master's settings, as far as they are known.
    pub settings: &'a BTreeMap<String, String>,
    pub slop: f32,
}

impl Stock<'_> {
    /// Why it cannot be relied on for servers that hold these regions. None if it would act.
    pub fn doubt(&self, held: &[u64], items: &[Item]) -> Option<String> {
        let class = self.settings.get("hbase.master.loadbalancer.class");
        let class = class.and_then(|it| it.rsplit('.').next()).unwrap_or("StochasticLoadBalancer");
        let simple = Rule { sloppy: true, ..Rule::default() };
        let release = crate::words::release(self.version);
        let fits = |rule: &&Rule| release.is_none_or(|it| (rule.from..rule.until).contains(&it));
        let rules = match class {
            "SimpleLoadBalancer" | "DefaultLoadBalancer" => vec![&simple],
            "StochasticLoadBalancer" | "RSGroupBasedLoadBalancer" => {
                KNOWLEDGE.rule.iter().filter(fits).collect()
            }
            other => {
                return Some(format!("The master uses {other}, which may leave this as it is."));
            }
        };
        let mut tables: BTreeMap<u32, BTreeMap<u32, u64>> = BTreeMap::new();
        for item in items {
            *tables
                .entry(item.table.unwrap_or(u32::MAX))
                .or_default()
                .entry(item.node)
                .or_default() += 1;
        }
        let tables =
            Vec::from_iter(tables.into_values().map(|it| Vec::from_iter(it.into_values())));
        let has_replicas = items.iter().any(|item| item.pinned || item.replicas.is_some());
        let by_table =
            self.settings.get("hbase.master.loadbalance.bytable").is_some_and(|it| it == "true");
        let declined = |rule: &&Rule| {
            let cost = |held, tables| self.cost_if_declined(rule, held, tables, has_replicas);
            if !by_table {
                return cost(Spread::new(held, held.len()), &tables[..]);
            }
            let each =
                tables.chunks(1).map(|table| cost(Spread::new(&table[0], held.len()), table));
            each.reduce(|a, b| Some(a?.max(b?))).flatten()
        };
        let costs = Vec::from_iter(rules.iter().filter_map(declined));
        let cost = costs.iter().copied().reduce(f64::min)?;
        let cure = match rules.iter().any(|rule| rule.min_cost.is_some()) && cost > 0.0 {
            true => format!("{STOCHASTIC}minCostNeedBalance to {:.1e} or less", cost * 0.5),
            false => "hbase.regions.slop lower".into(),
        };
        let who = match (self.version, costs.len() == rules.len()) {
            (Some(version), true) => {
                format!("The balancer of HBase {version} is likely to leave this as it is")
            }
            _ => "Whether HBase's balancer acts on this depends on its release".into(),
        };
        Some(format!(
            "{who}: it rates the imbalance at {cost:.4}, too low to start it. Move the regions by \
             hand, or set {cure} on the master."
        ))
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.settings.get(key)?.trim_end_matches(['f', 'F']).parse().ok()
    }

    fn cost_if_declined(
        &self,
        rule: &Rule,
        all: Spread,
        tables: &[Vec<u64>],
        has_replicas: bool,
    ) -> Option<f64> {
        let slop = self.number("hbase.regions.slop").map_or(self.slop, |it| it as f32);
        let (least, most) =
            divide(all.total() as u64, &vec![1; all.servers], |_| None)[0].band(slop);
        let is_sloppy = slop >= 0.0 && (all.least() < least || all.most() > most);
        if rule.sloppy && is_sloppy || rule.idle && all.least() == 0 && all.most() > 1 {
            return None;
        }
        let Some(min_cost) = rule.min_cost else { return Some(0.0) };
        let replicas = KNOWLEDGE.replica_weights.iter().filter(|_| has_replicas);
        let weights =
            BTreeMap::from_iter(KNOWLEDGE.weights.iter().chain(replicas).map(|(key, default)| {
                (
                    key.as_str(),
                    self.number(&format!("{STOCHASTIC}{key}")).unwrap_or(*default).max(0.0),
                )
            }));
        let tables = tables.iter().map(|held| Spread::new(held, all.servers));
        let table_skew = match rule.squares {
            true => tables.map(|table| table.skew(true)).sum(),
            false => scale(all.mean(), all.total(), tables.map(|it| it.most() as f64).sum()),
        };
        let sum = weights["regionCountCost"] * all.skew(rule.squares)
            + weights["tableSkewCost"] * table_skew;
        let cost = sum / weights.values().sum::<f64>().max(f64::MIN_POSITIVE);
        let needed = self.number(&format!("{STOCHASTIC}minCostNeedBalance")).unwrap_or(min_cost);
        (cost <= 0.0 || cost < needed).then_some(cost)
    }
}

/// Regions on each of `servers`, where those that `held` leaves out have none.
#[derive(Clone, Copy)]
struct Spread<'a> {
    held: &'a [u64],
    servers: usize,
}

impl Spread<'_> {
    fn new(held: &[u64], servers: usize) -> Spread<'_> {
        Spread { held, servers: servers.max(1) }
    }

    fn total(self) -> f64 {
        self.held.iter().sum::<u64>() as f64
    }

    fn mean(self) -> f64 {
        self.total() / self.servers as f64
    }

    fn least(self) -> u64 {
        self.held.iter().copied().min().filter(|_| self.held.len() == self.servers).unwrap_or(0)
    }

    fn most(self) -> u64 {
        self.held.iter().copied().max().unwrap_or(0)
    }

    /// From 0 for the most even placement to 1 for all on one server.
    fn skew(self, squares: bool) -> f64 {
        let (total, mean, servers) = (self.total(), self.mean(), self.servers as f64);
        let off = |held: f64| if squares { (held - mean).powi(2) } else { (held - mean).abs() };
        let whole = |sum: f64| if squares { sum.sqrt() } else { sum };
        let high = total - mean.floor() * servers;
        let best = high * off(mean.ceil()) + (servers - high) * off(mean.floor());
        let worst = off(total) + (servers - 1.0) * off(0.0);
        let empty = (servers - self.held.len() as f64) * off(0.0);
        let actual = self.held.iter().map(|held| off(*held as f64)).sum::<f64>() + empty;
        scale(whole(best), whole(worst), whole(actual))
    }
}

fn scale(least: f64, most: f64, value: f64) -> f64 {
    if most - least > 1e-9 { ((value - least) / (most - least)).clamp(0.0, 1.0) } else { 0.0 }
}
