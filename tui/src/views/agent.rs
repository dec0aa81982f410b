//! The agent's page: its state, its silences, and the files that it does not read.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::report::Silence;

use super::View;
use crate::action::Action;
use crate::chrome::Hint;
use crate::key::Key;
use crate::model::Model;
use crate::panels::agent::{facts, title};
use crate::panels::respond;
use crate::scroll::Scroll;
use crate::text::{self, Row, hanging, row, span};
use crate::theme::{HEADING, PLAIN};

fn silences(model: &Model) -> &[Silence] {
    model.report.agent.as_ref().map_or(&[], |agent| &agent.silences)
}

#[derive(Default)]
pub struct AgentPage {
    scroll: Scroll,
}

impl View for AgentPage {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let inside = text::panel(buffer, area, title(model), Row::default());
        let width = inside.width.into();
        let mut rows = facts(model, width);
        let silenced = silences(model).iter().map(|silence| respond::describe(silence, model));
        let skipped = model.report.input.skipped.iter().take(1000);
        let skipped = skipped.map(|file| format!("{}: {}", file.path, file.reason));
        for (title, items) in
            [("Silences", silenced.collect::<Vec<_>>()), ("Not read", skipped.collect())]
        {
            if !items.is_empty() {
                rows.extend([Row::default(), row([span(title, HEADING)])]);
                rows.extend(items.iter().flat_map(|item| hanging("· ".into(), item, PLAIN, width)));
            }
        }
        self.scroll.draw(buffer, area, inside, &rows);
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        match key {
            Key::Move(motion) => self.scroll.go(motion),
            Key::Char('s') if !silences(model).is_empty() => {
                return Some(respond::lift(silences(model), model));
            }
            _ => return None,
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let lift = (!silences(model).is_empty()).then_some(("s", "lift a silence"));
        [("↑↓", "scroll")].into_iter().chain(lift).collect()
    }
}
