//! Hosts whose network link is not like the others'.

use std::collections::BTreeMap;
use std::time::Duration;

use regionwatch_patterns::{Severity, Time};

use super::condition;
use crate::Condition;
use crate::nic::{Interface, Role, Sample};

const FRESH: Duration = Duration::from_secs(10 * 60);
/// Two generations of hardware differ by less: 10 against 25 or 40 Gb/s.
const MUCH_SLOWER: u32 = 5;

/// Compares each host's busiest link with what most hosts have.
pub fn odd_links<'a>(samples: impl Iterator<Item = &'a Sample>, now: Time) -> Vec<Condition> {
    let links: Vec<(&str, &Interface)> = (samples.filter(|sample| now.since(sample.time) <= FRESH))
        .filter_map(|sample| Some((sample.host.as_str(), busiest(sample)?)))
        .collect();
    let mtus = odd(&links, |link| link.mtu)
        .map(|odd| odd.condition("mtu-differs", |mtu| format!("MTU {mtu}"), now));
    let speeds = odd(&links, |link| link.speed_mbps).map(|odd| Condition {
        severity: (odd.own.saturating_mul(MUCH_SLOWER) > odd.usual).then_some(Severity::Info),
        ..odd.condition("link-speed-differs", |speed| format!("{speed} Mb/s"), now)
    });
    mtus.chain(speeds).collect()
}

/// A management port may be anything, so only the link that carries the traffic counts.
fn busiest(sample: &Sample) -> Option<&Interface> {
    let up = sample.interfaces.iter().filter(|link| link.carrier == Some(true));
    let whole = up.filter(|link| matches!(link.role, Role::Plain | Role::Bond));
    whole.max_by_key(|link| link.counters.packets)
}

struct Odd<'a> {
    host: &'a str,
    interface: &'a str,
    own: u32,
    usual: u32,
    /// How many hosts have the usual value, and how many have any.
    share: (usize, usize),
}

/// The links that lack the value which more than half have.
fn odd<'a>(
    links: &'a [(&str, &Interface)],
    value: fn(&Interface) -> Option<u32>,
) -> impl Iterator<Item = Odd<'a>> {
    let mut counts: BTreeMap<u32, usize> = BTreeMap::new();
    for value in links.iter().filter_map(|(_, link)| value(link)) {
        *counts.entry(value).or_default() += 1;
    }
    let all = counts.values().sum();
    let most = counts.into_iter().find(|(_, hosts)| hosts * 2 > all);
    links.iter().filter_map(move |(host, link)| {
        let ((usual, hosts), own) = most.zip(value(link))?;
        (own != usual).then(|| Odd { host, interface: &link.name, own, usual, share: (hosts, all) })
    })
}

impl Odd<'_> {
    fn condition(&self, signature: &str, show: fn(u32) -> String, now: Time) -> Condition {
        let Odd { host, interface, share: (hosts, all), .. } = self;
        let (own, usual) = (show(self.own), show(self.usual));
        let reason = format!("{interface} has {own}; {hosts} of {all} hosts have {usual}.");
        let odd = condition(signature, Some(host), now, reason);
        let fields = odd.fields.clone().with("interface", interface);
        Condition { fields: fields.with("own", own).with("usual", usual), ..odd }
    }
}
