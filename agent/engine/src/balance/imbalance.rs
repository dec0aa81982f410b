//! When an imbalance becomes a finding, and when an incident.

use regionwatch_patterns::{Fields, Severity, Time, spoken};

use super::group::{Judged, Member};
use super::health::Trouble;
use super::shares::divide;
use super::verdict::Judge;
use crate::Condition;

pub const SOURCE: &str = "region placement";

/// One condition for the group's imbalance, and one for each further server that fails under it.
pub fn conditions(judge: &Judge, group: &Judged) -> Vec<Condition> {
    if !group.is_uneven() {
        return Vec::new();
    }
    let (picture, settings) = (judge.picture, judge.settings);
    let since = group.uneven_since(picture, settings.slop);
    let deliberate =
        picture.cluster.balancer.switched_off().is_some() && settings.capacity.is_none();
    let is_effect = !group.can_gain || judge.holds.iter().any(|hold| hold.passing);
    let began = since.iter().flatten().min().copied().unwrap_or(picture.now);
    let alerts = !deliberate && !is_effect && picture.now.since(began) > settings.lasting();

    let condition = |signature: &str, at: Option<usize>, alerts: bool| Condition {
        signature: signature.into(),
        server: at.map(|at| group.members[at].name.to_owned()),
        key: group.name.unwrap_or_default().into(),
        since: at.and_then(|at| since[at]).or(Some(began)),
        severity: Some(if alerts { Severity::Warning } else { Severity::Info }),
        fields: Fields::default().with("lasted", spoken(picture.now.since(began))),
        source: SOURCE.into(),
        text: judge.spread(group),
    };
    let overloaded = |at: usize, alerts: bool| {
        let Member { name, regions, target, .. } = group.members[at];
        let base = condition("server-over-share", Some(at), alerts);
        let peers = group.members.iter().filter(|peer| peer.name != name).map(|peer| peer.regions);
        let (least, most) = (peers.clone().min().unwrap_or(0), peers.max().unwrap_or(0));
        Condition {
            fields: base.fields.with("regions", regions).with("share", target),
            text: format!(
                "{name} holds {regions} regions for a share of {target}; the other servers hold \
                 {least} to {most}."
            ),
            ..base
        }
    };

    let above = || (0..group.members.len()).filter(|&at| group.members[at].is_above_band());
    let fails = |&at: &usize| group.members[at].trouble.is_some_and(Trouble::could_be_load);
    let mut conditions: Vec<Condition> =
        above().filter(fails).map(|at| overloaded(at, true)).collect();
    if conditions.is_empty() {
        // The server that has been too full for longest, so that the incident stays with one.
        conditions.push(match (above().min_by_key(|&at| since[at]), group.piles.first()) {
            (Some(at), _) if !is_effect => overloaded(at, alerts),
            (_, Some(pile)) if !group.totals_are_uneven() => {
                let base = condition("table-piled-up", Some(pile.node), alerts);
                let table = picture.cluster.tables.name(pile.table);
                let fields = base.fields.with("table", table).with("regions", pile.held);
                Condition { fields: fields.with("total", pile.regions), ..base }
            }
            _ => condition("regions-uneven", None, alerts),
        });
    }
    conditions
}

/// A server that died overloaded has no regions now, but the overload is still why it died.
pub fn fatal_overload(
    judge: &Judge,
    group: &Judged,
    gone: &Member,
    when: Time,
) -> Option<Condition> {
    let cluster = judge.picture.cluster;
    let regions = cluster.regions_when_lost(gone.name)? as u64;
    let lived_then = |member: &&Member| cluster.servers[member.id].seen.is_some_and(|s| s.0 < when);
    let peers = group.members.iter().filter(lived_then);
    let weights: Vec<u64> = [gone].into_iter().chain(peers).map(|m| m.limit.unwrap_or(1)).collect();
    let total = group.members.iter().map(|member| member.regions).sum::<u64>()
        + judge.picture.servers[gone.id as usize].orphans;
    let share = divide(total, &weights, |_| None)[0];
    let (name, target) = (gone.name, share.exact().round());
    (regions > share.band(judge.settings.slop).1).then(|| Condition {
        signature: "server-over-share".into(),
        server: Some(name.to_owned()),
        key: group.name.unwrap_or_default().into(),
        since: gone.trouble.and_then(|trouble| trouble.incident.start),
        severity: Some(Severity::Warning),
        fields: Fields::default().with("regions", regions).with("share", target),
        source: SOURCE.into(),
        text: format!("{name} held {regions} regions for a share of {target} when it went."),
    })
}
