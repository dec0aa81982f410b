//! The rows that frame every view: the tabs, the verdict and the keys.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Clear, Widget};
use regionwatch_engine::report::{ProcessState, ServerState, Verdict};

use crate::model::{Model, Status};
use crate::text::{self, Row, count, put, put_right, row, span};
use crate::theme::{self, BOLD, CRITICAL, GOOD, HEADING, MUTED, PLAIN, REPLAY, WARNING, badge};

/// An agent that answers, but has not looked at its logs for this long, is not to be trusted.
const BLIND_AFTER: Duration = Duration::from_secs(60);

/// A key, and what it does.
pub type Hint = (&'static str, &'static str);

pub enum Notice {
    Done(String),
    Problem(String),
}

pub struct Outage<'a> {
    pub why: &'a str,
    pub silent_for: Duration,
}

/// Draws the tabs and the source of the data, and gives the place of each tab.
pub fn header(
    buffer: &mut Buffer,
    area: Rect,
    tabs: &[&str],
    current: usize,
    model: Option<&Model>,
    is_stale: bool,
) -> Vec<Rect> {
    let mut line = Row::default();
    if area.width >= 100 {
        line.push_span(span(" regionwatch ", BOLD));
    }
    let mut places = Vec::new();
    for (tab, name) in tabs.iter().enumerate() {
        let (start, number) = (line.width() as u16, tab + 1);
        match tab == current {
            true => line.push_span(span(format!(" {number} {name} "), badge(HEADING))),
            false if area.width < 80 => line.push_span(span(format!(" {number} "), HEADING)),
            false => {
                // On a narrow screen the cluster's name needs the room.
                let gap = if area.width < 100 { "" } else { " " };
                line.extend([span(format!(" {number}"), HEADING), format!(" {name}{gap}").into()]);
            }
        }
        places.push(Rect::new(area.x + start, area.y, line.width() as u16 - start, 1));
    }
    put(buffer, area, 0, &line);

    let Some(model) = model else { return places };
    let (mode, pattern) = match &model.report.agent {
        _ if is_stale => (span(" STALE ", badge(CRITICAL)), " %H:%M:%S "),
        Some(agent) if agent.replay => (span(" REPLAY ", badge(REPLAY)), " %H:%M:%S "),
        Some(_) => (span("live", GOOD), " %H:%M:%S "),
        None => (span("scan", HEADING), " to %Y-%m-%d "),
    };
    let time = model.report.time.map_or(" ".into(), |_| model.now().format(&model.zone, pattern));
    let mut source = row([mode, span(time, PLAIN)]);
    let version = model.report.hbase_version.as_ref().map(|version| format!("HBase {version}"));
    let zone = model.report.timezone.clone();
    for (extra, style) in [(model.report.cluster.clone(), BOLD), (version, MUTED), (zone, MUTED)] {
        let Some(extra) = extra.map(|extra| span(extra + " ", style)) else { continue };
        if line.width() + source.width() + extra.width() + 1 < area.width.into() {
            source.spans.splice(0..0, [extra, " ".into()]);
        }
    }
    put_right(buffer, area, 0, &source);
    places
}

/// Is anything wrong? One line, on every screen.
pub fn verdict(buffer: &mut Buffer, area: Rect, model: Option<&Model>, outage: Option<Outage>) {
    let (word, style, what, rest) = match (model, outage) {
        (Some(_), Some(Outage { why, silent_for })) => {
            let what = format!("Data is {} old; reconnecting:", text::age(silent_for));
            ("? STALE".into(), CRITICAL, what, why.to_owned())
        }
        (None, Some(_)) => ("? NO AGENT".into(), CRITICAL, "Trying again.".into(), String::new()),
        (None, None) => ("? WAITING".into(), MUTED, "Asking the agent.".into(), String::new()),
        (Some(model), None) => judge(model),
    };
    let (word, rest) = (span(format!(" {word} "), badge(style)), span(format!(" {rest}"), MUTED));
    let room = usize::from(area.width).saturating_sub(word.width() + rest.width().min(12));
    put(buffer, area, 0, &row([word, span(text::clip(&format!(" {what}"), room), BOLD), rest]));
}

fn judge(model: &Model) -> (String, Style, String, String) {
    let report = &model.report;
    let unsure = |word: &str, what: String| (format!("? {word}"), WARNING, what, String::new());
    let unpolled =
        report.agent.as_ref().and_then(|agent| Some(model.now().since(agent.last_poll?)));
    let current = if model.at_rest() { report.incidents.len() } else { model.open };
    if let Some(worst) = report.incidents.first().filter(|_| current > 0) {
        let (mark, style) = theme::severity(worst.severity);
        let word = format!("{mark} {}", worst.severity.as_str().to_uppercase());
        let more = if current > 1 { format!(" +{} more", current - 1) } else { String::new() };
        return (word, style, worst.title.clone(), more);
    }
    if let Some(time) = unpolled.filter(|time| *time > BLIND_AFTER) {
        return unsure("STALE", format!("The agent last read its logs {} ago.", text::age(time)));
    }
    if report.input.files == 0 && model.nodes.is_empty() {
        return unsure("NO INPUT", "No log is being read, so nothing is known.".into());
    }
    if let Some(problem) = report.agent.as_ref().and_then(|agent| agent.problems.first()) {
        return unsure("UNKNOWN", problem.clone());
    }
    if let Some(agent) = report.agent.as_ref().filter(|agent| agent.lag_bytes > 4_000_000) {
        return unsure("READING", format!("{} of logs to go.", text::bytes(agent.lag_bytes)));
    }
    let status = |wanted| model.nodes.iter().filter(|node| node.status == wanted).count();
    let calm = if model.at_rest() { "No incidents in these logs" } else { "No open incidents" };
    let but =
        |doubt: String| ("▲ CHECK".into(), WARNING, format!("{calm}, but {doubt}."), "".into());
    // It is an incident only if it lasts.
    if let Some(down) = report
        .processes
        .iter()
        .find(|it| it.polled && matches!(it.state, ProcessState::Dead | ProcessState::Unresponsive))
    {
        let host = regionwatch_patterns::short_host(down.host.as_deref().unwrap_or_default());
        return but(format!("the {} on {host} is {}", down.role, down.state.as_str()));
    }
    match (status(Status::Dead), status(Status::Unknown), report.balance.verdict) {
        (dead @ 1.., ..) => but(format!("{} dead", count(dead, "server"))),
        (.., Verdict::RunBalancer | Verdict::MoveRegions | Verdict::Hold) => {
            but(format!("regions are uneven: {}", theme::verdict(report.balance.verdict).0))
        }
        (_, unknown @ 1.., _) => but(format!("no recent data from {}", count(unknown, "server"))),
        _ => {
            let live = model.nodes.iter().filter(|node| node.server.state == ServerState::Live);
            let rest = match (live.count(), report.balance.verdict) {
                (0, _) => format!("{} read.", count(report.input.files, "log")),
                (live, Verdict::Balanced) => {
                    format!("{} live and balanced.", count(live, "server"))
                }
                (live, _) => format!("{} live; balance unknown.", count(live, "server")),
            };
            ("✓ OK".into(), GOOD, format!("{calm}."), rest)
        }
    }
}

/// As many of the view's keys as fit beside the `fixed` ones.
pub fn footer(buffer: &mut Buffer, area: Rect, hints: &[Hint], fixed: &[Hint]) {
    let spans =
        |(key, does): &Hint| [span(format!(" {key}"), HEADING), span(format!(" {does} "), PLAIN)];
    let end: Row = fixed.iter().flat_map(spans).collect();
    let mut line = Row::default();
    for hint in hints.iter().map(spans) {
        if line.width() + row(hint.clone()).width() + end.width() <= area.width.into() {
            line.extend(hint);
        }
    }
    put(buffer, area, 0, &line);
    put_right(buffer, area, 0, &end);
}

/// The outcome of the last key, over the bottom rows of `area`.
pub fn notice(buffer: &mut Buffer, area: Rect, notice: &Notice) {
    let (mark, style, what) = match notice {
        Notice::Done(what) => ("✓ ", GOOD, what),
        Notice::Problem(why) => ("✗ ", CRITICAL, why),
    };
    let width = usize::from(area.width) - 2;
    let rows = text::at_most(text::hanging(span(mark, style), what, BOLD, width), 4);
    let area = text::below(area, usize::from(area.height) - rows.len());
    Clear.render(area, buffer);
    text::put_all(buffer, area.inner(Margin::new(1, 0)), &rows);
}
