//! The page of past incidents, which the agent reads from its store.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Rect};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::Incident;

use super::{View, WIDE};
use crate::Answer;
use crate::action::Action;
use crate::chrome::Hint;
use crate::cursor::Cursor;
use crate::key::Key;
use crate::model::Model;
use crate::panels::{diagnosis, incidents};
use crate::text::{self, Row};

#[derive(Default)]
pub struct History {
    cursor: Cursor,
    past: Option<Result<Vec<Incident>, String>>,
}

impl View for History {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let list = Vec::from_iter(self.past.iter().flatten().flatten());
        let Some(selected) = self.cursor.selected(&list) else {
            let inside = text::panel(buffer, area, "History", Row::default());
            return match &self.past {
                None => text::empty(buffer, inside, "Asking the agent.", ""),
                Some(Ok(_)) => text::empty(buffer, inside, "No incidents so far.", ""),
                Some(Err(why)) => text::empty(buffer, inside, "There is no history.", why),
            };
        };
        let halves = [Fill(1), Fill(1)];
        let [listing, preview] =
            if area.width >= WIDE { Layout::horizontal(halves) } else { Layout::vertical(halves) }
                .areas(area);
        let inside = text::panel(buffer, listing, "History", Row::default());
        incidents::draw_list(buffer, inside, &list, &mut self.cursor, model);
        text::footnote(buffer, listing, &self.cursor.place(list.len()));
        diagnosis::draw_preview(buffer, preview, selected, model);
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let list = Vec::from_iter(self.past.iter().flatten().flatten());
        let Key::Move(motion) = key else {
            let id = &self.cursor.selected(&list)?.id;
            return incidents::key(
                key,
                model.report.incidents.iter().find(|it| it.id == *id)?,
                model,
            );
        };
        self.cursor.step(motion, &list);
        Some(Action::Stay)
    }

    fn hints(&self, _: &Model) -> Vec<Hint> {
        vec![("↑↓", "select")]
    }

    fn wanted(&self, _: &Model) -> Option<Request> {
        self.past.is_none().then_some(Request::History { since: None })
    }

    fn answer(&mut self, answer: Answer) {
        self.past = match answer {
            Ok(Response::Incidents(incidents)) => Some(Ok(incidents)),
            Ok(Response::Refused(why)) | Err(why) => Some(Err(why)),
            Ok(_) => None,
        };
    }
}
