//! The tab of incidents.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use regionwatch_engine::report::Incident;

use super::{View, WIDE};
use crate::action::{Action, Page, Setting};
use crate::chrome::Hint;
use crate::cursor::Cursor;
use crate::key::Key;
use crate::model::Model;
use crate::panels::incidents::{draw_list, draw_none, key, tally};
use crate::panels::{diagnosis, respond};
use crate::text::{self, span};
use crate::theme::ACCENT;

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
        model.report.incidents.iter().chain(&model.report.concerns).filter(wanted).collect()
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
            return match has_none(model) {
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
            Key::Char('H') if !model.at_rest() => return Some(Action::Open(Page::History)),
            Key::Char('o') => self.only_open = !self.only_open,
            Key::Esc if self.only_open || !self.search.is_empty() => {
                (self.only_open, self.search) = (false, String::new());
            }
            _ => return key(pressed, self.cursor.selected(&list)?, model),
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let history = (!model.at_rest()).then_some(("H", "history"));
        if has_none(model) {
            return history.into_iter().chain([("Tab", "views")]).collect();
        }
        let mut hints = vec![("Enter", "open"), ("/", "search")];
        hints.extend(respond::hints(model));
        hints.push(("o", if self.only_open { "all" } else { "only open" }));
        hints.extend(history.into_iter().chain([("Tab", "views")]));
        hints
    }

    fn set(&mut self, setting: Setting) {
        if let Setting::Search(search) = setting {
            self.search = search;
        }
    }
}

fn has_none(model: &Model) -> bool {
    model.report.incidents.is_empty() && model.report.concerns.is_empty()
}
