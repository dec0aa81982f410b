//! A list of incidents.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::report::Incident;
use regionwatch_patterns::Severity;

use super::respond;
use crate::action::{Action, Page};
use crate::cursor::Cursor;
use crate::key::Key;
use crate::model::Model;
use crate::text::{self, Row, left, row, span};
use crate::theme::{self, ACCENT, BOLD, GOOD, MUTED, PLAIN};

/// The keys that act on an incident in any list.
pub fn key(key: Key, incident: &Incident, model: &Model) -> Option<Action> {
    match key {
        Key::Enter | Key::Right => Some(Action::Open(Page::Incident(incident.id.clone()))),
        _ => respond::key(key, incident, model),
    }
}

pub fn tally(model: &Model) -> Row {
    let resolved = model.report.incidents.len() - model.open;
    let open = span(format!("{} open", model.open), if model.open > 0 { BOLD } else { GOOD });
    match resolved {
        0 => row([open]),
        _ => row([open, span(format!(", {resolved} resolved"), MUTED)]),
    }
}

pub fn draw_none(buffer: &mut Buffer, area: Rect, model: &Model) {
    if model.report.input.files == 0 && model.nodes.is_empty() {
        let advice = "Name the logs, as in `regionwatch watch /var/log/hbase`, or set paths under \
                      [logs] in the configuration. `regionwatch watch --demo` shows a replay.";
        return text::empty(buffer, area, "No log is being read.", advice);
    }
    let advice = match model.report.findings.len() {
        0 if model.at_rest() => "No known failure is in these logs. Press 5 to read them.".into(),
        0 => "A failure shows here as soon as it is logged. Press 5 to follow the logs.".into(),
        findings => {
            format!("{} called for no action.", text::count(findings, "finding"))
        }
    };
    text::empty(buffer, area, "No incidents.", &advice);
}

pub fn draw_list(
    buffer: &mut Buffer,
    area: Rect,
    list: &[&Incident],
    cursor: &mut Cursor,
    model: &Model,
) {
    let window = cursor.window(list.len(), area);
    let shown = &list[window.clone()];
    let time_width = text::widest(shown.iter().map(|incident| model.when(incident.start)));
    for (y, incident) in shown.iter().enumerate() {
        text::put(buffer, area, y, &line(incident, model, time_width, area.width.into()));
    }
    if cursor.is_set() {
        text::highlight(buffer, area, cursor.index() - window.start);
    }
}

pub fn line(incident: &Incident, model: &Model, time_width: usize, width: usize) -> Row {
    let is_past = !incident.is_open() && !model.at_rest();
    let (mark, style) = if is_past { ("✓", MUTED) } else { theme::severity(incident.severity) };
    let word = if incident.severity == Severity::Critical { "CRIT" } else { "WARN" };
    let (mark, style, word) =
        if model.is_concern(incident) { ("·", MUTED, "note") } else { (mark, style, word) };
    let flag = match (&incident.acknowledged, &incident.silenced_by) {
        _ if is_past => " resolved",
        (Some(_), Some(_)) => " acked, silenced",
        (Some(_), None) => " acked",
        (None, Some(_)) => " silenced",
        (None, None) => "",
    };
    let cause = if width >= 90 { text::right(&incident.root_cause, 19) } else { String::new() };
    let title_width = width.saturating_sub(8 + time_width + flag.len() + cause.len());
    row([
        span(format!("{mark} {word} "), theme::strong(style)),
        span(left(&model.when(incident.start), time_width + 1), MUTED),
        span(left(&incident.title, title_width), if is_past { MUTED } else { PLAIN }),
        span(flag, if is_past { MUTED } else { ACCENT }),
        span(cause, MUTED),
    ])
}
