//! Turns a host's recent counters into conditions.

use std::sync::LazyLock;
use std::time::Duration;

use regionwatch_patterns::{Fields, Severity, Time, spoken};
use serde::Deserialize;

use super::{Counters, Host, Interface, Link, Role};
use crate::Condition;

pub(super) static LIMITS: LazyLock<Limits> =
    LazyLock::new(|| toml::from_str(include_str!("limits.toml")).expect("limits.toml is tested"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Limits {
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    #[serde(with = "humantime_serde")]
    pub speed_memory: Duration,
    errors: Limit,
    overruns: Limit,
    rx_dropped: Limit,
    retransmits: Limit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    least: u64,
    warning: f64,
    critical: f64,
}

impl Limit {
    /// The condition for `bad` events beside `good` ones, if they are too many.
    fn judge(&self, signature: &str, bad: u64, good: u64, what: &str) -> Option<Condition> {
        let share = bad as f64 / (good as f64 + bad as f64);
        let rate = format!("{:.*}%", if share < 0.01 { 2 } else { 1 }, share * 100.0);
        let severity = if share >= self.critical { Severity::Critical } else { Severity::Warning };
        (bad >= self.least && share >= self.warning).then(|| Condition {
            severity: Some(severity),
            fields: Fields::default().with("rate", &rate),
            ..condition(
                signature,
                format!("{bad} {what} ({rate}) within {}", spoken(LIMITS.window)),
            )
        })
    }
}

fn condition(signature: &str, text: String) -> Condition {
    Condition { signature: signature.to_owned(), text, ..Condition::default() }
}

pub(super) fn host(host: &Host, now: Time) -> Vec<Condition> {
    let from = now - LIMITS.window;
    let mut found = Vec::new();
    for interface in &host.last.interfaces {
        let (name, Some(link)) = (&interface.name, host.links.get(&interface.name)) else {
            continue;
        };
        let all = [losses(interface, link, from), vec![state(interface, link, from)]].concat();
        found.extend(all.into_iter().flatten().map(|condition| Condition {
            key: name.clone(),
            fields: condition.fields.with("interface", name),
            source: format!("/sys/class/net/{name}"),
            text: format!("{name}: {}", condition.text),
            ..condition
        }));
    }
    let tcp = host.tcp.sum(from);
    let lost = tcp.retransmitted.saturating_sub(tcp.excused);
    let resent = LIMITS.retransmits.judge("tcp-retransmits", lost, tcp.sent, "TCP segments resent");
    found.extend(resent.map(|condition| Condition {
        since: host.tcp.first(from, |tcp| tcp.retransmitted.saturating_sub(tcp.excused)),
        source: "/proc/net/snmp".to_owned(),
        ..condition
    }));
    found.iter_mut().for_each(|condition| condition.server = Some(host.last.host.clone()));
    found
}

fn losses(interface: &Interface, link: &Link, from: Time) -> Vec<Option<Condition>> {
    if interface.role == Role::Bond {
        return Vec::new();
    }
    let sum = link.recent.sum(from);
    let judge = |limit: &Limit, signature: &str, count: fn(&Counters) -> u64, what: &str| {
        let condition = limit.judge(signature, count(&sum), sum.packets, what)?;
        Some(Condition { since: link.recent.first(from, count), ..condition })
    };
    let kinds = format!("errors, {} CRC and {} carrier", sum.crc_errors, sum.carrier_errors);
    let dropped = judge(&LIMITS.rx_dropped, "nic-drops", |c| c.rx_dropped, "packets dropped");
    vec![
        judge(&LIMITS.errors, "nic-errors", |c| c.errors, &kinds),
        judge(&LIMITS.overruns, "nic-drops", |c| c.overruns, "packets lost to full queues")
            .or(dropped.filter(|_| interface.role != Role::BondBackup)),
    ]
}

/// The worst that can be said of the link itself.
fn state(interface: &Interface, link: &Link, from: Time) -> Option<Condition> {
    let downs = link.recent.sum(from).link_downs;
    if !interface.carrier? {
        let since = link.last_up?;
        return Some(Condition {
            since: Some(since),
            ..condition("nic-down", "no carrier".into())
        });
    }
    if interface.role == Role::Bond {
        return None;
    }
    if downs > 0 {
        let times = if downs == 1 { "once".to_owned() } else { format!("{downs} times") };
        let text = format!("the link went down {times} within {}", spoken(LIMITS.window));
        return Some(Condition {
            since: link.recent.first(from, |counters| counters.link_downs),
            fields: Fields::default().with("times", times),
            ..condition("nic-flapping", text)
        });
    }
    // A driver that does not know its speed makes up its duplex.
    let speed = interface.speed_mbps?;
    if interface.half_duplex {
        return Some(condition("nic-half-duplex", format!("half duplex at {speed} Mb/s")));
    }
    let (best, until) = link.best_speed.filter(|(best, _)| *best > speed)?;
    Some(Condition {
        since: Some(until),
        fields: Fields::default().with("was", best).with("now", speed),
        ..condition("nic-speed-lowered", format!("{speed} Mb/s, down from {best} Mb/s"))
    })
}
