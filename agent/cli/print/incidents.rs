//! Each incident: what, where, when, the evidence, and what to do.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;
use regionwatch_engine::report::{Change, Confidence, Evidence, Incident, Step};
use regionwatch_patterns::Header;

use super::page::{BOLD, DIM, PLAIN, Page, WIDTH, count, style_of};

const MAX_IN_FULL: usize = 3;
const MAX_IN_BRIEF: usize = 20;
const MAX_CHANGES: usize = 3;
const MAX_RECURRENCES: usize = 4;
const MAX_STEPS: usize = 6;
const INDENT: &str = "            ";

pub fn write(page: &mut Page, incidents: &[Incident]) {
    let folded = fold(incidents, page.shows_all());
    let in_full = page.first(&folded, MAX_IN_FULL);
    for (incident, like) in in_full {
        let label = incident.severity.as_str().to_uppercase();
        write_in_full(page, incident, (style_of(incident.severity), &label));
        if !like.is_empty() {
            let mut times = Vec::from_iter(like.iter().filter_map(|it| it.start));
            times.sort();
            let latest = times.iter().rev().take(MAX_RECURRENCES).rev();
            let latest = Vec::from_iter(latest.map(|time| page.time_after(*time, incident.start)));
            let more = count(like.len() as u64, "more time");
            page.blank();
            page.paragraph(
                BOLD,
                "  ",
                &format!("The same happened {more}, last at {}.", latest.join(", ")),
            );
        }
    }
    let others = &folded[in_full.len()..];
    if !others.is_empty() {
        page.blank();
        page.line(&[(BOLD, "Other incidents"), (DIM, " (--all explains them)")]);
    }
    for (incident, like) in page.first(others, MAX_IN_BRIEF) {
        let times =
            if like.is_empty() { String::new() } else { format!(" ({} times)", like.len() + 1) };
        let start = incident.start.map(|start| page.date_time(start)).unwrap_or_default();
        let severity = format!("  {:8}  ", incident.severity);
        page.line(&[
            (style_of(incident.severity), &severity),
            (DIM, &format!("{start:19}  ")),
            (PLAIN, &incident.title),
            (BOLD, &times),
        ]);
    }
    page.rest(others.len(), MAX_IN_BRIEF, 2);
}

/// Each incident with the later ones in the list that have its culprit and its first trouble.
fn fold(incidents: &[Incident], keep_apart: bool) -> Vec<(&Incident, Vec<&Incident>)> {
    let (mut folded, mut places) = (Vec::<(_, Vec<_>)>::new(), BTreeMap::new());
    for incident in incidents {
        let culprit = incident.culprit.as_ref().map(ToString::to_string);
        let first = incident.timeline.first().map(|step| &step.signature);
        let likeness =
            (culprit, first, &incident.root_cause, incident.severity, incident.is_open());
        match *places.entry(likeness).or_insert(folded.len()) {
            place if place < folded.len() && !keep_apart => folded[place].1.push(incident),
            _ => folded.push((incident, Vec::new())),
        }
    }
    folded
}

pub fn write_in_full(page: &mut Page, incident: &Incident, (style, label): (Style, &str)) {
    page.blank();
    page.line(&[(style, &format!("{label:8}  ")), (BOLD, &incident.title)]);
    let sureness = match incident.confidence {
        Confidence::High => "",
        Confidence::Medium => " (likely)",
        Confidence::Low => " (uncertain)",
    };
    let summary = format!(
        "{}. Cause: {}{sureness}. Id {}.",
        period(page, incident),
        incident.root_cause,
        incident.id
    );
    page.paragraph(DIM, &INDENT[..10], &summary);
    if let Some(culprit) = &incident.culprit {
        page.paragraph(PLAIN, &INDENT[..10], &format!("Culprit: {culprit}."));
    }
    if !incident.impact.summary.is_empty() {
        page.paragraph(PLAIN, &INDENT[..10], &format!("Impact: {}.", incident.impact.summary));
    }
    if let Some(reason) = &incident.reason {
        page.blank();
        page.line(&[(BOLD, "  Reason"), (DIM, &format!("  {}", reason.place()))]);
        reason.text.lines().for_each(|line| page.paragraph(PLAIN, "  | ", line));
    }
    page.blank();
    page.line(&[(BOLD, "  What to do")]);
    for advice in &incident.advice {
        page.paragraph(PLAIN, "  - ", advice);
    }
    page.blank();
    page.paragraph(PLAIN, "  ", &incident.explanation);
    for other in &incident.alternatives {
        page.paragraph(DIM, "  ", &format!("Less likely: {}. {}", other.culprit, other.why));
    }
    if let Some(load) = incident.load.as_ref().filter(|_| incident.involves_load()) {
        page.paragraph(PLAIN, "  ", load);
    }
    page.blank();
    let changes = &incident.changes;
    let unshown = if page.shows_all() { 0 } else { changes.len().saturating_sub(MAX_CHANGES) };
    let mut changes = changes[unshown..].iter().peekable();
    let mut quoted = BTreeSet::from_iter(incident.reason.iter().map(Evidence::place));
    let steps = telling_steps(page, &incident.timeline);
    for step in steps.iter().map(Some).chain([None]) {
        let is_due = |change: &&Change| step.is_none_or(|step| Some(change.time) <= step.time);
        while let Some(change) = changes.next_if(is_due) {
            let time = page.time_after(change.time, incident.start);
            page.line(&[(DIM, &format!("  {time:8}  {}", change.text))]);
        }
        if let Some(step) = step {
            write_step(page, step, incident, &mut quoted);
        }
    }
    page.rest(incident.timeline.len(), steps.len(), 2);
}

fn period(page: &Page, incident: &Incident) -> String {
    let acknowledged = incident.acknowledged.as_ref().map(|ack| format!(", acknowledged by {ack}"));
    let silenced = incident.silenced_by.as_ref().map(|_| ", silenced");
    let period = match (incident.start, incident.end) {
        (Some(start), Some(end)) => {
            format!("{} to {}, resolved", page.date_time(start), page.time_after(end, Some(start)))
        }
        (Some(start), None) => format!("Open since {}", page.date_time(start)),
        (None, _) => "The log gives no time".to_owned(),
    };
    period + &acknowledged.unwrap_or_default() + silenced.unwrap_or_default()
}

/// One step for each family, server and log, the worst first if they do not all fit.
fn telling_steps<'a>(page: &Page, timeline: &'a [Step]) -> Vec<&'a Step> {
    let mut order: Vec<usize> = (0..timeline.len()).collect();
    order.sort_by_key(|at| std::cmp::Reverse(timeline[*at].severity));
    let (mut told, mut families) = (BTreeSet::new(), BTreeSet::new());
    order.retain(|at| {
        let step = &timeline[*at];
        page.shows_all()
            || told.insert((&step.family, &step.server, step.evidence.first().map(|e| &e.file)))
    });
    let (leading, others): (Vec<usize>, Vec<usize>) =
        order.into_iter().partition(|at| families.insert(&timeline[*at].family));
    let mut kept = page.first(&[leading, others].concat(), MAX_STEPS).to_vec();
    kept.sort_unstable();
    kept.into_iter().map(|at| &timeline[at]).collect()
}

/// A record that is among those `quoted` is not shown again.
fn write_step(page: &mut Page, step: &Step, incident: &Incident, quoted: &mut BTreeSet<String>) {
    let time = step.time.map(|time| page.time_after(time, incident.start)).unwrap_or_default();
    let repeats = match step.last.filter(|_| step.count > 1) {
        Some(last) => {
            format!(" ({} times, until {})", step.count, page.time_after(last, step.time))
        }
        None if step.count > 1 => format!(" ({} times)", step.count),
        None => String::new(),
    };
    page.line(&[
        (PLAIN, &format!("  {time:8}  ")),
        (BOLD, &format!("{} ", step.who)),
        (PLAIN, &step.title),
        (DIM, &repeats),
    ]);
    if let Some(evidence) = step.evidence.first().filter(|it| quoted.insert(it.place())) {
        page.line(&[(PLAIN, INDENT), (DIM, &evidence.place())]);
        for line in evidence.text.lines().take(3) {
            page.line(&[(DIM, &format!("{INDENT}| {}", gist(line)))]);
        }
    }
}

/// The message without its time, thread and logger, in at most two screen lines.
fn gist(line: &str) -> String {
    let message = Header::of(line).message.trim();
    let most = 2 * WIDTH - INDENT.len() - 30;
    match message.char_indices().nth(most) {
        Some((end, _)) => format!("{} ...", &message[..end]),
        None => message.to_owned(),
    }
}
