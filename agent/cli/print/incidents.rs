//! Each incident: what, where, when, the evidence, and what to do.

use std::collections::BTreeSet;

use anstyle::Style;
use regionwatch_engine::report::{Confidence, Evidence, Incident, Step};
use regionwatch_patterns::Header;

use super::page::{BOLD, DIM, PLAIN, Page, WIDTH, style_of};

const MAX_IN_FULL: usize = 3;
const MAX_IN_BRIEF: usize = 20;
const MAX_CHANGES: usize = 3;
const MAX_STEPS: usize = 6;
const INDENT: &str = "            ";

pub fn write(page: &mut Page, incidents: &[Incident]) {
    let in_full = page.first(incidents, MAX_IN_FULL);
    for incident in in_full {
        let label = incident.severity.as_str().to_uppercase();
        write_in_full(page, incident, (style_of(incident.severity), &label));
    }
    let others = &incidents[in_full.len()..];
    if !others.is_empty() {
        page.blank();
        page.line(&[(BOLD, "Other incidents"), (DIM, " (--all explains them)")]);
    }
    for incident in page.first(others, MAX_IN_BRIEF) {
        let start = incident.start.map(|start| page.date_time(start)).unwrap_or_default();
        let severity = format!("  {:8}  ", incident.severity);
        page.line(&[
            (style_of(incident.severity), &severity),
            (DIM, &format!("{start:19}  ")),
            (PLAIN, &incident.title),
        ]);
    }
    page.rest(others.len(), MAX_IN_BRIEF, 2);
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
    if !incident.impact.summary.is_empty() {
        page.paragraph(PLAIN, &INDENT[..10], &format!("Impact: {}.", incident.impact.summary));
    }
    if let Some(reason) = &incident.reason {
        page.blank();
        page.line(&[(BOLD, "  Reason"), (DIM, &format!("  {}", place(reason)))]);
        reason.text.lines().for_each(|line| page.paragraph(PLAIN, "  | ", line));
    }
    page.blank();
    page.paragraph(PLAIN, "  ", &incident.explanation);
    for other in &incident.alternatives {
        page.paragraph(DIM, "  ", &format!("Less likely: {}. {}", other.culprit, other.why));
    }
    if let Some(load) = &incident.load {
        page.paragraph(PLAIN, "  ", load);
    }
    page.blank();
    let changes = &incident.changes;
    let unshown = if page.shows_all() { 0 } else { changes.len().saturating_sub(MAX_CHANGES) };
    for change in &changes[unshown..] {
        let time = page.time_after(change.time, incident.start);
        page.line(&[(DIM, &format!("  {time:8}  {}", change.text))]);
    }
    for step in telling_steps(page, &incident.timeline) {
        write_step(page, step, incident);
    }
    page.rest(incident.timeline.len(), telling_steps(page, &incident.timeline).len(), 2);
    page.blank();
    page.line(&[(BOLD, "  What to do")]);
    for advice in &incident.advice {
        page.paragraph(PLAIN, "  - ", advice);
    }
}

fn period(page: &Page, incident: &Incident) -> String {
    let acknowledged =
        incident.acknowledged.as_ref().map(|ack| format!(", acknowledged by {}", ack.by));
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

fn write_step(page: &mut Page, step: &Step, incident: &Incident) {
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
    let is_the_reason =
        |it: &&Evidence| incident.reason.as_ref().is_some_and(|reason| place(reason) == place(it));
    if let Some(evidence) = step.evidence.first().filter(|it| !is_the_reason(it)) {
        page.line(&[(PLAIN, INDENT), (DIM, &place(evidence))]);
        for line in evidence.text.lines().take(3) {
            page.line(&[(DIM, &format!("{INDENT}| {}", gist(line)))]);
        }
    }
}

pub fn place(evidence: &Evidence) -> String {
    let node = evidence.node.as_ref().map(|node| format!("{node}:")).unwrap_or_default();
    match evidence.line {
        0 => format!("{node}{}", evidence.file),
        line => format!("{node}{}:{line}", evidence.file),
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
