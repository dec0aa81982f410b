//! Trouble that is below the threshold for waking anyone, but that a reader wants explained.

use std::cmp::Reverse;
use std::time::Duration;

use regionwatch_patterns::{Level, Severity, Trait};

use super::context::Context;
use super::incident;
use super::outage::Outage;
use super::ranking::Ranking;
use super::symptom::Symptom;
use super::unknown::{self, Unknown};
use crate::report::{Change, Incident};

const MAX_CONCERNS: usize = 10;
/// What one process logs within this time is one concern.
const TOGETHER: Duration = Duration::from_secs(60);
/// A running agent shows those of the last hour.
const RECENT: Duration = Duration::from_secs(3600);

/// How much a symptom is likely to tell, from the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    BareWarning,
    UnknownMild,
    Remark,
    Aside,
    UnknownWarning,
    Known,
    UnknownError,
    KnownWarning,
}

fn interest(symptom: &Symptom) -> Interest {
    let (level, is_warning) = (symptom.level, symptom.group.severity > Severity::Info);
    if symptom.is_unknown() {
        return match (level, symptom.exception.is_some()) {
            (Level::Error | Level::Fatal, true) => Interest::UnknownError,
            (Level::Warn, true) | (Level::Error | Level::Fatal, false) => Interest::UnknownWarning,
            (Level::Other, true) => Interest::UnknownMild,
            (Level::Warn | Level::Other, false) => Interest::BareWarning,
        };
    }
    let is_specific = !symptom.is_vague() && symptom.signature.blames.is_none();
    match (is_specific, is_warning) {
        (true, true) => Interest::KnownWarning,
        (_, false) if symptom.signature.incident.never => Interest::Remark,
        // A call that failed and was logged in passing is rarely the news.
        (false, _) if level == Level::Other => Interest::Aside,
        _ => Interest::Known,
    }
}

/// The concerns, the likeliest first; and the record that leads the report, if it is an unknown one.
pub fn find<'s, 'a>(
    mild: Vec<Ranking<'s, 'a>>,
    unknown: &'s Unknown<'a>,
    outages: &[Outage],
    changes: &[Change],
    context: &'a Context<'a>,
) -> (Vec<Incident>, Option<Symptom<'a>>) {
    let rankings = mild.into_iter().chain(unknown.symptoms.iter().map(Ranking::of));
    let mut rankings = Vec::from_iter(rankings.filter(|it| is_worth_showing(it, outages, context)));
    let most = |ranking: &Ranking| ranking.members.iter().map(|it| interest(it)).max();
    rankings.sort_by_cached_key(|it| (it.root.suppressed, Reverse(most(it)), it.root.order()));
    // The least telling are shown only to somebody who has nothing else.
    let is_all_mild = outages.is_empty()
        && !context.live
        && rankings.first().and_then(most) <= Some(Interest::Remark);
    let mut kept: Vec<Ranking> = Vec::new();
    for ranking in rankings {
        let is_same = |other: &&mut Ranking| {
            let (a, b) = (other.root, ranking.root);
            let is_repeat = a.signature.id == b.signature.id
                && a.group.fields.get("shape") == b.group.fields.get("shape");
            a.process.is(&b.process) && (a.gap_to(b) <= TOGETHER || is_repeat)
                || is_repeat && a.process.role == b.process.role
        };
        let has_room =
            kept.len() < MAX_CONCERNS && (is_all_mild || most(&ranking) > Some(Interest::Remark));
        match kept.iter_mut().find(is_same) {
            Some(same) => same.members.extend(ranking.members),
            None if has_room => kept.push(ranking),
            None => {}
        }
    }
    let mut leading = None;
    let write = |(at, ranking): (usize, &Ranking<'s, 'a>)| {
        let root = ranking.root;
        let cause = unknown
            .cause_of(ranking, context)
            .or_else(|| unknown::filed(root, true, context).filter(|_| root.is_unknown()));
        let concern = incident::write(&Outage::new(ranking, cause.as_ref(), context), changes);
        if at == 0 && outages.is_empty() && interest(root) > Interest::BareWarning {
            leading = cause.map(|cause| Symptom { shown_severity: Severity::Info, ..cause });
        }
        Incident {
            id: format!("{:08x}", root.group.key >> 32),
            severity: Severity::Warning,
            ..concern
        }
    };
    let concerns = kept.iter().enumerate().map(write).collect();
    (concerns, leading)
}

fn is_worth_showing(ranking: &Ranking, outages: &[Outage], context: &Context) -> bool {
    let root = ranking.root;
    let is_recent = |it: &&Symptom| {
        it.group.holds()
            || it.group.arrived.or(it.group.last).is_some_and(|it| context.is_waiting(it, RECENT))
    };
    // A start that went well is no concern, nor is a server that is about to return.
    let came_up = root.process.instance.is_some_and(|it| context.instance(it).ready.is_some());
    let has_passed = root.suppressed && (came_up || root.has(Trait::Departure) || context.windowed);
    let asked_to_stop = root.process.instance.and_then(|it| context.instance(it).stop_requested);
    let is_on_its_way_out = asked_to_stop.is_some() && root.began() >= asked_to_stop;
    let is_part_of = |outage: &Outage| {
        let is_meanwhile = |member: &&Symptom| member.gap_to(root) <= TOGETHER;
        let involves =
            |member: &&Symptom| member.process.is(&root.process) || root.names(&member.process);
        outage.members.iter().any(|member| is_meanwhile(member) && involves(member))
    };
    (!context.live || ranking.members.iter().any(is_recent))
        && !has_passed
        && !is_on_its_way_out
        && root.group.hold.is_none()
        && !outages.iter().any(is_part_of)
}
