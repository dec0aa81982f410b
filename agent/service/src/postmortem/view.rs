//! What the templates are given: everything as finished, bounded text.

use std::collections::BTreeSet;
use std::time::Duration;

use regionwatch_engine::report::{Evidence, Incident, Step};
use regionwatch_patterns::{Severity, Time, clean, spoken};
use serde_json::{Value, json};

use super::{MOST_LISTED, MOST_STEPS, PostMortem, charts};

const LONGEST_TEXT: usize = 600;
const LONGEST_PROSE: usize = 3000;
const MOST_ITEMS: usize = 10;
const EVIDENCE_LINES: usize = 6;
const LINE_LENGTH: usize = 240;
/// Records on each side of the evidence.
const AROUND: usize = 5;

pub fn of(page: &PostMortem, in_full: usize) -> Value {
    let PostMortem { incidents, background, .. } = page;
    let brief = |it: &Incident| json!({"start": page.moment(it.start), "severity": it.severity, "title": cut(&it.title, LINE_LENGTH)});
    let activity = &background.activity;
    let (columns, most) = charts::errors(activity);
    let step = Duration::from_secs(activity.step_seconds);
    let end = activity.start.map(|start| start + step.saturating_mul(columns.len() as u32));
    // The chart of an agent covers its last hour, which says nothing of an older incident.
    let is_covered = incidents.is_empty()
        || incidents.iter().any(|it| it.is_open() || it.last_evidence >= activity.start);
    json!({
        "cluster": background.cluster,
        "as_of": page.moment(background.time),
        "zone": page.zone.iana_name().unwrap_or("local time"),
        "hbase_version": background.hbase_version,
        "anonymous": page.anonymous,
        "total": incidents.len(),
        "incidents": Vec::from_iter(incidents.iter().take(in_full).map(|it| page.incident(it))),
        "others": Vec::from_iter(incidents.iter().skip(in_full).take(MOST_LISTED).map(brief)),
        "errors": (is_covered && most > 0).then(|| json!({
            "columns": columns, "most": most, "step": spoken(step),
            "start": page.moment(activity.start), "end": page.moment(end),
        })),
        "pauses": charts::pauses(incidents),
        "placement": charts::placement(&background.placement),
        "unseen": background.unseen,
    })
}

/// The cause is at one end of a long timeline, and the outcome at the other.
pub fn shown_steps(timeline: &[Step]) -> Vec<&Step> {
    let left_out = MOST_STEPS / 2..timeline.len().saturating_sub(MOST_STEPS / 2);
    timeline.iter().enumerate().filter(|(at, _)| !left_out.contains(at)).map(|it| it.1).collect()
}

/// Cuts between words, so that no part of a name is left where the whole would be replaced.
fn cut(text: &str, most: usize) -> String {
    let text = clean(text.as_bytes());
    if text.len() <= most {
        return text;
    }
    let start = &text[..text.floor_char_boundary(most)];
    format!("{} ...", start.rsplit_once(' ').map_or(start, |(words, _)| words))
}

fn lines(text: &str, most: usize) -> Vec<String> {
    let length = |at| if at == 0 { LONGEST_TEXT } else { LINE_LENGTH };
    text.lines().take(most).enumerate().map(|(at, line)| cut(line, length(at))).collect()
}

impl PostMortem {
    fn moment(&self, time: Option<Time>) -> String {
        time.map(|time| time.format(&self.zone, "%F %T")).unwrap_or_default()
    }

    fn clock(&self, time: Option<Time>, incident: &Incident) -> String {
        let day = |time: Option<Time>| time.map(|time| time.format(&self.zone, "%F"));
        let pattern = if day(time) == day(incident.start) { "%T" } else { "%F %T" };
        time.map(|time| time.format(&self.zone, pattern)).unwrap_or_default()
    }

    fn incident(&self, incident: &Incident) -> Value {
        let steps = shown_steps(&incident.timeline);
        let clock = |time| self.clock(time, incident);
        let step = |it: &&Step| {
            json!({
                "time": clock(it.time), "who": it.who, "title": cut(&it.title, LINE_LENGTH),
                "severity": it.severity, "count": it.count,
                "evidence": it.evidence.first().map(|evidence| self.evidence(evidence)),
            })
        };
        // How it began, and the first of each critical thing that followed.
        let mut told = BTreeSet::new();
        let since_start = steps.iter().filter(|it| it.time >= incident.start);
        let turns = since_start.enumerate().filter(|(at, it)| {
            (*at == 0 || it.severity == Severity::Critical) && told.insert(&it.signature)
        });
        let path = turns.take(MOST_ITEMS / 2 + 1).map(|(_, it)| {
            json!({"time": clock(it.time), "who": it.who, "title": cut(&it.title, LINE_LENGTH)})
        });
        let prose = |text: &String| cut(text, LONGEST_PROSE);
        let changes = incident.changes.iter().rev().take(MOST_ITEMS).rev();
        let alternatives = incident.alternatives.iter().take(MOST_ITEMS);
        let span = charts::span(incident);
        json!({
            "id": incident.id,
            "title": cut(&incident.title, LONGEST_TEXT),
            "severity": incident.severity,
            "start": self.moment(incident.start),
            "lasted": incident.end.zip(incident.start).map(|(end, start)| spoken(end.since(start))),
            "open": incident.is_open(),
            "impact": prose(&incident.impact.summary),
            "culprit": incident.culprit.as_ref().map(ToString::to_string),
            "root_cause": incident.root_cause,
            "confidence": incident.confidence,
            "acknowledged": incident.acknowledged.as_ref().map(ToString::to_string),
            "recurrence": incident.recurrence,
            "reason": incident.reason.as_ref().map(|reason| self.evidence(reason)),
            "explanation": prose(&incident.explanation),
            "load": incident.load.as_ref().filter(|_| incident.involves_load()),
            "alternatives": Vec::from_iter(alternatives.map(|it| json!({"culprit": it.culprit.to_string(), "why": prose(&it.why)}))),
            "changes": Vec::from_iter(changes.map(|it| json!({"time": clock(Some(it.time)), "text": cut(&it.text, LINE_LENGTH)}))),
            "advice": Vec::from_iter(incident.advice.iter().take(MOST_ITEMS).map(prose)),
            "path": Vec::from_iter(path),
            "lanes": span.map(|span| charts::lanes(&steps, span)),
            "from": clock(span.map(|span| span.0)),
            "until": clock(span.map(|span| span.1)),
            "steps": Vec::from_iter(steps.iter().map(step)),
            "steps_left_out": incident.timeline.len() - steps.len(),
        })
    }

    fn evidence(&self, evidence: &Evidence) -> Value {
        let page = self.surroundings.get(&evidence.place());
        let sides = page.and_then(|page| page.records.split_at_checked(page.focus?));
        let (before, after) = sides.unwrap_or_default();
        let before = before[before.len().saturating_sub(AROUND)..].iter();
        json!({
            "place": cut(&evidence.place(), LONGEST_TEXT),
            "lines": lines(&evidence.text, EVIDENCE_LINES),
            "before": Vec::from_iter(before.flat_map(|it| lines(&it.text, 2))),
            "after": Vec::from_iter(after.iter().skip(1).take(AROUND).flat_map(|it| lines(&it.text, 2))),
        })
    }
}
