//! When an imbalance becomes a finding, and when an incident.

use regionwatch_patterns::{Fields, Severity, spoken};

use super::group::{GroupPlan, Member};
use super::health::Trouble;
use super::shares::divide;
use super::verdict::Judge;
use crate::Condition;
use crate::thresholds::THRESHOLDS;

pub const SOURCE: &str = "region placement";

/// One condition for the group's imbalance, and one for each further server that fails under it.
pub fn conditions(judge: &Judge, group: &GroupPlan) -> Vec<Condition> {
    if !group.is_uneven() {
        return Vec::new();
    }
    let (placement, settings) = (judge.placement, judge.settings);
    let since = group.uneven_since(placement, settings.slop);
    let deliberate =
        placement.cluster.balancer.switched_off().is_some() && settings.capacity.is_none();

    let began = since.iter().flatten().min().copied().unwrap_or(placement.now);
    let follows_death =
        judge.death.is_some_and(|(died, _)| began.since(died) <= THRESHOLDS.balancer_run);
    let is_effect = !group.can_gain || follows_death || judge.holds.iter().any(|hold| hold.passing);
    let alerts = !deliberate
        && !is_effect
        && placement.now.since(began) > settings.lasting(placement.cluster);

    let condition = |signature: &str, at: Option<usize>, alerts: bool| Condition {
        signature: signature.into(),
        server: at.map(|at| group.members[at].name.to_owned()),
        key: group.name.unwrap_or_default().into(),
        since: at.and_then(|at| since[at]).or(Some(began)),
        severity: Some(if alerts { Severity::Warning } else { Severity::Info }),
        fields: Fields::default().with("lasted", spoken(placement.now.since(began))),
        source: SOURCE.into(),
        text: judge.spread(group),
        ..Condition::default()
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
    let failing = |at: usize| {
        let member = &group.members[at];
        let incident = member.trouble.filter(|trouble| trouble.could_be_load())?.incident;
        // A listing tells nothing of how long regions have been where they are.
        let listed = placement.cluster.servers[member.id].listed.is_some();
        let onset = if listed { placement.last_logged_change_of_servers() } else { since[at] };
        let explains = onset.zip(incident.last_evidence).is_none_or(|(onset, last)| onset <= last);
        let since = onset.max(incident.start.filter(|_| listed));
        explains.then(|| Condition { since, ..overloaded(at, true) })
    };
    let mut conditions: Vec<Condition> = above().filter_map(failing).collect();
    if conditions.is_empty() {
        // The server that has been too full for longest, so that the incident stays with one.
        conditions.push(match (above().min_by_key(|&at| since[at]), group.piles.first()) {
            (Some(at), _) if !is_effect => overloaded(at, alerts),
            (_, Some(pile)) if !group.totals_are_uneven() => {
                let base = condition("table-piled-up", Some(pile.node), alerts);
                let table = placement.cluster.tables.name(pile.table);
                let fields = base.fields.with("table", table).with("regions", pile.held);
                Condition { fields: fields.with("total", pile.regions), ..base }
            }
            _ => condition("regions-uneven", None, alerts),
        });
    }
    conditions
}

/// Finds the servers that were overloaded when their trouble began. They may since have shed
/// regions or died, but the overload is still the cause, and does not make them sick.
pub fn earlier_overloads<'a>(
    judge: &Judge,
    group: Option<&str>,
    members: &mut [Member<'a>],
    lost: impl Iterator<Item = Member<'a>>,
) -> Vec<Condition> {
    let (placement, cluster) = (judge.placement, judge.placement.cluster);
    let began = |member: &Member| {
        member.trouble.filter(|t| t.could_be_load() && t.names(member.name))?.incident.start
    };
    let lost: Vec<Member> = lost.collect();
    let mut times = vec![None; placement.servers.len()];
    for member in members.iter().chain(&lost) {
        times[member.id as usize] = began(member);
    }
    if times.iter().all(Option::is_none) {
        return Vec::new();
    }
    let (held, losses) = (placement.held_at(&times), cluster.losses());
    let orphans = lost.iter().map(|member| placement.servers[member.id as usize].orphans);
    let total: u64 = members.iter().map(|member| member.regions).chain(orphans).sum();

    let overload = |member: &Member| {
        let time = times[member.id as usize]?;
        let lived_then = |peer: &&Member| {
            let server = &cluster.servers[peer.id];
            // A listing shows that a server is there, not that it has only just come.
            let came_later = server.registered.or(server.seen.filter(|_| server.logged_start));
            server.seen.is_some()
                && came_later.is_none_or(|(first, _)| first <= time)
                && placement.servers[peer.id as usize].gone.is_none_or(|gone| gone >= time)
        };
        Some(&member).filter(|member| lived_then(member))?;
        let peers =
            members.iter().chain(&lost).filter(lived_then).filter(|peer| peer.id != member.id);
        let weights: Vec<u64> =
            [member].into_iter().chain(peers).map(|m| m.limit.unwrap_or(1)).collect();
        let share = divide(total, &weights, |_| None)[0];
        let regions = match placement.servers[member.id as usize].live {
            true => held[member.id as usize],
            false => losses.regions(member.name)? as u64,
        };
        let (name, target) = (member.name, share.exact().round());
        (regions > share.band(judge.settings.slop).1).then(|| Condition {
            signature: "server-over-share".into(),
            server: Some(name.to_owned()),
            key: group.unwrap_or_default().into(),
            since: Some(time),
            severity: Some(Severity::Warning),
            fields: Fields::default().with("regions", regions).with("share", target),
            source: SOURCE.into(),
            text: format!(
                "{name} held {regions} regions for a share of {target} when its trouble began."
            ),
            ..Condition::default()
        })
    };
    let found: Vec<_> = members.iter().chain(&lost).map(|m| (m.trouble, overload(m))).collect();
    for (member, (_, overload)) in members.iter_mut().zip(&found) {
        member.was_overloaded = overload.is_some();
    }
    // A condition would keep its incident open.
    let is_open = |trouble: &Option<&Trouble>| trouble.is_some_and(|t| t.incident.is_open());
    found
        .into_iter()
        .filter(|(trouble, _)| is_open(trouble))
        .filter_map(|(_, overload)| overload)
        .collect()
}
