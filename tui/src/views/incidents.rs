//! The list of incidents.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use regionwatch_engine::report::Incident;
use regionwatch_patterns::Severity;

use super::incident::IncidentPage;
use super::{Action, Hint, Setting, View, WIDE, diagnosis, respond};
use crate::cursor::Cursor;
use crate::key::Key;
use crate::model::Model;
use crate::text::{self, Row, left, row, span};
use crate::theme::{self, ACCENT, BOLD, GOOD, MUTED, PLAIN};

#[derive(Default)]
pub struct Incidents {
    cursor: Cursor,
    search: String,
    only_open: bool,
}

impl Incidents {
    fn list<'a>(&self, model: &'a Model) -> Vec<&'a Incident> {
        let wanted = |incident: &&Incident| {
            let own = [incident.title.as_str(), incident.severity.as_str(), &incident.id];
            let named = incident.families.iter().chain(&incident.servers).map(String::as_str);
            (incident.is_open() || !self.only_open)
                && text::matches(&self.search, own.into_iter().chain(named))
        };
        model.report.incidents.iter().filter(wanted).collect()
    }
}

impl View for Incidents {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let list = self.list(model);
        let mut title = tally(model);
        title.push_span(span(if self.only_open { "  only open" } else { "" }, ACCENT));
        title.push_span(super::searched(&self.search));
        let Some(selected) = self.cursor.selected(&list) else {
            let inside = text::panel(buffer, area, "Incidents", title);
            return match model.report.incidents.is_empty() {
                true => draw_none(buffer, inside, model),
                false => text::empty(buffer, inside, "No incident matches.", "Esc lists them all."),
            };
        };
        let [listing, preview] = if area.width >= WIDE {
            Layout::horizontal([Fill(1), Fill(1)]).areas(area)
        } else {
            let rows = list.len().min(usize::from(area.height) / 2) as u16;
            Layout::vertical([Length(rows + 2), Fill(1)]).areas(area)
        };
        let inside = text::panel(buffer, listing, "Incidents", title);
        draw_list(buffer, inside, &list, &mut self.cursor, model);
        text::footnote(buffer, listing, &self.cursor.place(list.len()));
        diagnosis::draw_preview(buffer, preview, selected, model);
    }

    fn key(&mut self, pressed: Key, model: &Model) -> Option<Action> {
        let list = self.list(model);
        match pressed {
            Key::Move(motion) => self.cursor.step(motion, &list),
            Key::Char('/') => {
                return Some(Action::search(&self.search, "title, host, family or severity"));
            }
            Key::Char('o') => self.only_open = !self.only_open,
            Key::Esc if self.only_open || !self.search.is_empty() => {
                (self.only_open, self.search) = (false, String::new());
            }
            _ => return key(pressed, self.cursor.selected(&list)?, model),
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        if model.report.incidents.is_empty() {
            return vec![("Tab", "views")];
        }
        let mut hints = vec![("Enter", "open"), ("/", "search")];
        hints.extend(respond::hints(model));
        hints.extend([("o", if self.only_open { "all" } else { "only open" }), ("Tab", "views")]);
        hints
    }

    fn set(&mut self, setting: Setting) {
        if let Setting::Search(search) = setting {
            self.search = search;
        }
    }
}

/// The keys that act on an incident in any list.
pub fn key(key: Key, incident: &Incident, model: &Model) -> Option<Action> {
    match key {
        Key::Enter | Key::Right => Some(Action::Open(Box::new(IncidentPage::new(incident)))),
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
