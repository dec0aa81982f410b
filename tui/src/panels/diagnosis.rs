//! An incident in words: what happened, why, what to do, and the evidence.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::report::{Confidence, Evidence, Incident, ServerState, Step};
use regionwatch_patterns::Time;

use super::log_rows::message;
use crate::model::{Model, Node};
use crate::text::{self, Row, at_most, hanging, left, right, row, span, wrap};
use crate::theme::{self, ACCENT, BOLD, GOOD, HEADING, MUTED, PLAIN};

/// Past this, a timeline is no longer read. The evidence still lists every step.
pub const LONGEST_TIMELINE: usize = 40;
const EVIDENCE_ROWS: usize = 4;

/// A row that Enter follows to the log.
pub struct Link<'a> {
    pub row: usize,
    /// How many rows belong to it.
    pub height: usize,
    pub key: String,
    pub evidence: &'a Evidence,
}

pub struct Document<'a> {
    pub rows: Vec<Row>,
    pub links: Vec<Link<'a>>,
    incident: &'a Incident,
    model: &'a Model,
    width: usize,
}

impl<'a> Document<'a> {
    pub fn new(incident: &'a Incident, model: &'a Model, width: u16) -> Document<'a> {
        Document { rows: Vec::new(), links: Vec::new(), incident, model, width: width.into() }
    }

    pub fn whole(self) -> Self {
        self.headline()
            .explanation()
            .advice()
            .changes()
            .timeline(LONGEST_TIMELINE)
            .load()
            .evidence()
    }

    fn section(&mut self, title: &str) {
        if !self.rows.is_empty() {
            self.rows.push(Row::default());
        }
        self.rows.push(row([span(title, HEADING)]));
    }

    pub fn headline(mut self) -> Self {
        let (incident, model) = (self.incident, self.model);
        let (mark, style) = theme::severity(incident.severity);
        self.rows.extend(hanging(
            span(format!("{mark} "), style),
            &incident.title,
            BOLD,
            self.width,
        ));

        let mut facts = vec![incident.severity.to_string()];
        let length = |end: Time| incident.start.map(|start| text::age(end.since(start)));
        facts.extend(
            incident
                .start
                .map(|start| format!("began {}", start.format(&model.zone, "%Y-%m-%d %H:%M:%S"))),
        );
        facts.push(
            match (incident.is_open(), incident.end.and_then(length), length(model.now())) {
                (true, ..) if model.at_rest() => "open when the logs end".to_owned(),
                (true, _, Some(length)) => format!("open for {length}"),
                (true, ..) => "open".to_owned(),
                (false, Some(length), _) => format!("resolved after {length}"),
                (false, ..) => "resolved".to_owned(),
            },
        );
        self.rows.extend(hanging("  ".into(), &facts.join(" · "), MUTED, self.width));

        let recurrence = incident.recurrence.iter();
        self.rows.extend(recurrence.flat_map(|it| hanging("  ".into(), it, MUTED, self.width)));

        let acknowledged = incident.acknowledged.iter().map(|acknowledged| {
            format!("Acknowledged at {} by {acknowledged}", model.when(Some(acknowledged.time)))
        });
        let silences = model.report.agent.iter().flat_map(|agent| &agent.silences);
        let silenced = silences
            .filter(|silence| Some(&silence.id) == incident.silenced_by.as_ref())
            .map(|silence| format!("Silenced: {}", super::respond::describe(silence, model)));
        for note in acknowledged.chain(silenced) {
            self.rows.extend(hanging(span("✓ ", GOOD), &note, PLAIN, self.width));
        }
        self
    }

    /// One lane a step, on a common time axis, in time order.
    pub fn timeline(mut self, most: usize) -> Self {
        let (incident, model) = (self.incident, self.model);
        let steps = &incident.timeline[..incident.timeline.len().min(most)];
        if steps.is_empty() {
            return self;
        }
        self.section("Cause to effect");
        let times = steps.iter().flat_map(|step| [step.time, step.last]).flatten();
        let axis = times.clone().min().zip(times.max()).filter(|(start, end)| start < end);
        let host = |step: &Step| match &step.server {
            Some(server) if step.who.is_empty() || server.contains(',') => {
                model.names.label(server)
            }
            _ => step.who.clone(),
        };
        let host_width = text::widest(steps.iter().map(host)).min(20);
        let is_long = axis.is_some_and(|(start, end)| end.since(start).as_secs() > 20 * 3600);
        let time =
            |step: &Step| if is_long { model.when(step.time) } else { model.clock(step.time) };
        let time_width = text::widest(steps.iter().map(time));
        let wanted =
            8 + time_width + host_width + text::widest(steps.iter().map(|step| &step.title)) + 5;
        let lane_width = self.width.saturating_sub(wanted).clamp(10, 36);
        if let (Some((start, end)), Some(title)) = (axis, self.rows.last_mut()) {
            title.push_span(span(format!("  over {}", text::age(end.since(start))), MUTED));
        }
        for step in steps {
            let (mark, style) = theme::severity(step.severity);
            let mut line = row([
                span(left(&time(step), time_width + 1), MUTED),
                span(left(&host(step), host_width + 1), BOLD),
            ]);
            match axis {
                Some(axis) => line.extend(lane(step, axis, lane_width)),
                None => line.push_span(span(mark, style)),
            }
            line.push_span(span(format!(" {}", step.title), PLAIN));
            if step.count > 1 {
                line.push_span(span(format!(" ×{}", step.count), MUTED));
            }
            if let Some(evidence) = step.evidence.first() {
                let key = format!("{} {:?}", step.signature, step.server);
                self.links.push(Link { row: self.rows.len(), height: 1, key, evidence });
            }
            self.rows.push(line);
        }
        if let more @ 1.. = incident.timeline.len() - steps.len() {
            self.rows.push(row([span(format!("and {}", text::count(more, "more step")), MUTED)]));
        }
        self
    }

    pub fn explanation(mut self) -> Self {
        self.section("Why");
        let confidence = match self.incident.confidence {
            Confidence::Low => "low",
            Confidence::Medium => "medium",
            Confidence::High => "high",
        };
        if let Some(title) = self.rows.last_mut() {
            title.push_span(span(format!("  {}", chain(self.incident)), PLAIN));
            title.push_span(span(format!("  {confidence} confidence"), MUTED));
        }
        let (incident, width) = (self.incident, self.width);
        let mut part = |label: &str, words: &str, style| {
            self.rows.extend(hanging(span(left(label, 8), MUTED), words, style, width));
        };
        incident.culprit.iter().for_each(|culprit| part("Culprit", &culprit.to_string(), BOLD));
        if !incident.impact.summary.is_empty() {
            part("Impact", &incident.impact.summary, PLAIN);
        }
        incident.reason.iter().for_each(|reason| part("Reason", &reason.text, PLAIN));
        for other in &incident.alternatives {
            part("Or", &format!("{}. {}", other.culprit, other.why), MUTED);
        }
        self.rows.extend(wrap(&incident.explanation, PLAIN, width));
        self
    }

    pub fn changes(mut self) -> Self {
        if !self.incident.changes.is_empty() {
            self.section("Just before");
        }
        for change in &self.incident.changes {
            let time = span(left(&self.model.clock(Some(change.time)), 9), MUTED);
            self.rows.extend(hanging(time, &change.text, PLAIN, self.width));
        }
        self
    }

    pub fn advice(mut self) -> Self {
        if !self.incident.advice.is_empty() {
            self.section("What to do");
        }
        for (number, advice) in (1..).zip(&self.incident.advice) {
            self.rows.extend(hanging(
                span(format!("{number}. "), ACCENT),
                advice,
                PLAIN,
                self.width,
            ));
        }
        self
    }

    /// The engine's words on the load at the time, then the servers as they stand now.
    pub fn load(mut self) -> Self {
        let (incident, model) = (self.incident, self.model);
        let mut own: Vec<&Node> =
            incident.servers.iter().take(3).filter_map(|name| model.node(name)).collect();
        own.dedup_by_key(|node| &node.server.name);
        let is_peer = |node: &&Node| {
            node.server.state == ServerState::Live && !own.iter().any(|n| std::ptr::eq(*n, *node))
        };
        let mut peers: Vec<&Node> = model.nodes.iter().filter(is_peer).collect();
        let load = |node: &Node| model.part(node, node.server.regions);
        peers.sort_by(|a, b| load(a).total_cmp(&load(b)));
        let median = peers.get(peers.len() / 2).filter(|_| !own.is_empty());
        if incident.load.is_none() && median.is_none() {
            return self;
        }
        self.section("Load against its peers");
        self.rows.extend(incident.load.iter().flat_map(|load| wrap(load, PLAIN, self.width)));
        let Some(median) = median else { return self };
        let named = own.iter().map(|node| (format!("{} now", node.label), *node));
        let named: Vec<_> = named.chain([("median peer".to_owned(), *median)]).collect();
        let name_width = text::widest(named.iter().map(|(name, _)| name)).min(24);
        for (name, node) in named {
            let mut line = row([span(left(&name, name_width + 1), MUTED)]);
            line.extend(model.bar(node, node.server.regions, self.width / 3));
            line.push_span(span(format!(" {} regions", right(&node.regions(), 3)), PLAIN));
            line.push_span(match (node.server.state, node.requests()) {
                (ServerState::Live, Some(rate)) => format!(", {} requests/s", text::number(rate)),
                (ServerState::Live, None) => String::new(),
                _ => format!(", {}", node.state()),
            });
            self.rows.push(line);
        }
        self
    }

    pub fn evidence(mut self) -> Self {
        let mut all = Vec::from_iter(self.incident.timeline.iter().flat_map(|step| &step.evidence));
        let reason = self.incident.reason.as_ref().map(|reason| (&reason.file, reason.line));
        all.sort_by_key(|evidence| Some((&evidence.file, evidence.line)) != reason);
        if !all.is_empty() {
            self.section("Evidence");
        }
        let mut seen = std::collections::HashSet::new();
        for evidence in
            all.into_iter().filter(|e| seen.insert((&e.file, e.line, &e.text))).take(200)
        {
            let start = self.rows.len();
            let place = text::clip_start(&place(evidence), self.width - 9);
            self.rows.push(row([
                span(left(&self.model.clock(evidence.time), 9), MUTED),
                span(place, ACCENT),
            ]));
            let quoted = hanging("  ".into(), message(&evidence.text), PLAIN, self.width - 2);
            self.rows.extend(at_most(quoted, EVIDENCE_ROWS));
            let key = format!("{} {} {:?}", evidence.file, evidence.line, evidence.time);
            self.links.push(Link { row: start, height: self.rows.len() - start, key, evidence });
        }
        self
    }
}

fn lane(step: &Step, (start, end): (Time, Time), width: usize) -> Row {
    let (mark, style) = theme::severity(step.severity);
    let mark = if mark == "·" { "●" } else { mark };
    let Some(time) = step.time else { return row([span(left("", width), MUTED)]) };
    let column = |time: Time| {
        let part = time.since(start).div_duration_f64(end.since(start));
        ((part * (width - 1) as f64).round() as usize).min(width - 1)
    };
    let (from, to) = (column(time), column(step.last.unwrap_or(time).max(time)));
    row([
        span("·".repeat(from), MUTED),
        span(mark.to_owned() + &"━".repeat(to - from), style),
        span("·".repeat(width - 1 - to), MUTED),
    ])
}

fn chain(incident: &Incident) -> String {
    incident.families.join(" → ")
}

fn place(evidence: &Evidence) -> String {
    let node = evidence.node.as_ref().map_or(String::new(), |node| format!("{node}:"));
    let line = if evidence.line > 0 { format!(":{}", evidence.line) } else { String::new() };
    format!("{node}{}{line}", text::file_name(&evidence.file))
}

/// The cause, the first advice and the first evidence, sharing the few rows of `area`.
pub fn brief(incident: &Incident, area: Rect) -> Vec<Row> {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let part = |label: &str, words: &str, style| {
        hanging(span(left(label, 6), HEADING), words, style, width - 2)
    };
    let evidence = incident.timeline.iter().flat_map(|step| &step.evidence).next();
    let reason = incident.reason.as_ref().map(|reason| reason.text.as_str());
    let quoted = reason.or(evidence.map(|evidence| message(&evidence.text)));
    let mut parts = [
        part("Why", &incident.explanation, PLAIN),
        incident.advice.first().map_or(Vec::new(), |advice| part("Do", advice, PLAIN)),
        quoted.map_or(Vec::new(), |quoted| at_most(part("Log", quoted, MUTED), 2)),
    ];
    // Deal the rows out in turn, so that each part has one before any has two.
    let mut shares = [0; 3];
    let turns = (0..height).flat_map(|round| (0..3).map(move |part| (round, part)));
    let turns =
        turns.filter(|&(round, part)| round < parts[part].len() && (part < 2 || round != 1));
    turns.take(height).for_each(|(_, part)| shares[part] += 1);
    let spare = height - shares.iter().sum::<usize>();
    shares[2] += spare.min(1);
    if let (Some(quoted), 1) = (quoted, shares[2]) {
        parts[2] = vec![row([span(left("Log", 6), HEADING), span(quoted, MUTED)])];
    }
    let mut rows: Vec<Row> =
        parts.into_iter().zip(shares).flat_map(|(part, share)| at_most(part, share)).collect();
    if rows.len() < height && incident.families.len() > 1 {
        rows.insert(0, row([span("Chain ", HEADING), span(chain(incident), PLAIN)]));
    }
    rows
}

/// As much of an incident as fits in a panel beside or beneath a list.
pub fn draw_preview(buffer: &mut Buffer, area: Rect, incident: &Incident, model: &Model) {
    let inside = text::panel(buffer, area, "Diagnosis", Row::default());
    if inside.is_empty() {
        return;
    }
    // The list beside it has the title, so a small panel does without.
    let blank = Document::new(incident, model, inside.width);
    let words = if inside.height < 20 { blank } else { blank.headline() }.explanation().advice();
    // The timeline gives way, so that the first piece of evidence is always in sight.
    let rows = match usize::from(inside.height).checked_sub(words.rows.len() + 4) {
        None => brief(incident, inside),
        Some(..5) => words.evidence().rows,
        Some(spare) if spare > incident.timeline.len() + 8 => {
            words.timeline(LONGEST_TIMELINE).load().evidence().rows
        }
        Some(spare) => words.timeline(spare - 3).evidence().rows,
    };
    text::put_all(buffer, inside, &rows);
    text::footnote(buffer, area, "Enter opens it");
}
