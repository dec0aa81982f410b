//! Reasons to move nothing for now.

use regionwatch_patterns::{Time, spoken};

use super::Settings;
use crate::cluster::placement::Placement;
use crate::cluster::{Refusal, ServerId};
use crate::thresholds::THRESHOLDS;
use crate::words::{count, list};

pub struct Hold {
    pub reason: String,
    /// The imbalance is the effect of servers coming and going, and no fault of its own.
    pub passing: bool,
    /// Regions that are on no server yet, and so in nobody's count.
    pub orphans: u64,
}

pub fn holds(placement: &Placement, settings: &Settings, is_live: bool) -> Vec<Hold> {
    let refusal = refusal(placement, settings);
    let dead_server = dead_server(placement).or_else(|| {
        let (time, _) = refusal.filter(|(_, why)| *why == Refusal::DeadServer)?;
        let recovered =
            placement.cluster.servers.iter().filter_map(|(.., server)| server.recovered);
        (recovered.max() < Some(time)).then(|| {
            format!(
                "HBase's balancer refused to run at {} because a dead server is still being \
                 processed. Wait for that, or find in the master's log what holds it up.",
                settings.clock(time)
            )
        })
    });
    let orphans = unrecovered(placement).map(|(_, orphans)| orphans).sum();
    let mut holds =
        Vec::from_iter(dead_server.map(|reason| Hold { reason, passing: true, orphans }));
    holds.extend(rolling_restart(placement).map(|reason| Hold {
        reason,
        passing: true,
        orphans: 0,
    }));
    // A script moves one region after another, and the verdict must not change with each.
    let (regions, since) = placement.in_transition();
    let is_moving =
        since.is_some_and(|it| THRESHOLDS.moving.covers(regions, placement.now.since(it)));
    let stuck = in_transition(placement, settings, refusal).filter(|_| !(is_live && is_moving));
    holds.extend(stuck.map(|reason| Hold { reason, passing: false, orphans: 0 }));
    holds
}

/// The balancer's last refusal, if it would still give it.
fn refusal(placement: &Placement, settings: &Settings) -> Option<(Time, Refusal)> {
    let balancer = &placement.cluster.balancer;
    balancer.refusal.filter(|&(time, _)| {
        Some(time) >= balancer.last_looked().max(placement.master_since())
            && placement.now.since(time) <= settings.lasting(placement.cluster)
    })
}

/// The servers that the master has yet to finish with, and how many regions each has left.
fn unrecovered(placement: &Placement) -> impl Iterator<Item = (ServerId, u64)> {
    let pending = (0..).zip(&placement.servers).filter(|&(id, status)| {
        status.orphans > 0
            && placement.cluster.servers[id].recovered.is_none()
            && status.gone >= placement.master_since()
            && !placement.cluster.is_of_an_earlier_cluster(id)
    });
    pending.map(|(id, status)| (id, status.orphans))
}

fn dead_server(placement: &Placement) -> Option<String> {
    let orphans: u64 = unrecovered(placement).map(|(_, orphans)| orphans).sum();
    (orphans > 0).then(|| {
        format!(
            "The master is still processing the loss of {}, with {} not yet open elsewhere. The \
             balancer will not run until it has finished.",
            list(unrecovered(placement).map(|(id, _)| placement.name(id))),
            count(orphans, "region")
        )
    })
}

fn in_transition(
    placement: &Placement,
    settings: &Settings,
    refusal: Option<(Time, Refusal)>,
) -> Option<String> {
    const REMEDY: &str = "Let them settle first; if they do not, see Regions in Transition on the \
                        master's web page.";
    let (regions, since) = placement.in_transition();
    if regions > 0 {
        let age = since.map(|since| placement.now.since(since)).filter(|age| age.as_secs() > 0);
        let age = age.map(|age| format!(", the oldest for {}", spoken(age)));
        return Some(format!(
            "{} in transition{}, so the balancer would refuse to run. {REMEDY}",
            count(regions, "region") + if regions == 1 { " is" } else { " are" },
            age.unwrap_or_default()
        ));
    }
    // A refusal tells of regions that the logs may not show, until something has settled.
    let (time, Refusal::InTransition(regions)) = refusal? else { return None };
    let settled = placement.cluster.changed > time || placement.transitions_counted() >= Some(time);
    (!settled).then(|| {
        format!(
            "HBase's balancer refused to run at {} because of {} in transition. {REMEDY}",
            settings.clock(time),
            count(regions, "region")
        )
    })
}

/// Servers are restarting one after another, and some have yet to.
fn rolling_restart(placement: &Placement) -> Option<String> {
    let step = THRESHOLDS.rolling_restart.step;
    let records = &placement.cluster.servers;
    let mut restarts: Vec<(Time, Option<Time>, u32)> = (0..)
        .zip(&placement.servers)
        .filter(|&(id, _)| records[id].seen.is_some() && !records[id].crashed)
        .filter_map(|(id, status)| {
            let back = status.successor.and_then(|next| records[next].seen).map(|seen| seen.0);
            Some((status.gone?, back, id))
        })
        .filter(|&(gone, ..)| Some(gone) > placement.cluster_stopped().map(|stop| stop + step))
        .collect();
    restarts.sort_unstable();

    let &(mut earliest, back, latest) = restarts.last()?;
    let mut rolled = vec![placement.address(latest)];
    for &(gone, back, id) in restarts.iter().rev().skip(1) {
        // Each was back when the next went.
        let in_turn = |back: Time| back <= earliest && back.since(gone) <= step;
        if back.is_some_and(|back| in_turn(back) && earliest.since(back) <= step) {
            earliest = gone;
            rolled.push(placement.address(id));
        }
    }
    rolled.sort_unstable();
    rolled.dedup();
    let waiting = placement.live().filter(|&id| records[id].seen.is_some_and(|s| s.0 < earliest));
    let waiting = waiting.count() as u64;
    let last_step = back.unwrap_or(restarts.last()?.0);
    let under_way = rolled.len() > 1
        && (waiting > 0 || back.is_none())
        && placement.now.since(last_step) <= step;
    under_way.then(|| {
        format!(
            "A rolling restart is under way: {} have gone down in turn, with {waiting} to go. \
             Balance when it has finished.",
            count(rolled.len() as u64, "server")
        )
    })
}
