//! The tab of the whole stack: each daemon's state, and the path from each culprit to its victims.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::View;
use crate::action::Action;
use crate::chrome::Hint;
use crate::key::Key;
use crate::model::Model;
use crate::panels::{incidents, stack};
use crate::scroll::Scroll;
use crate::text::{self, Row};

const MOST_PATHS: usize = 3;

#[derive(Default)]
pub struct Stack {
    scroll: Scroll,
}

impl View for Stack {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let inside = text::panel(buffer, area, "Stack", Row::default());
        if model.report.processes.is_empty() {
            let advice = "`regionwatch watch --master URL` finds every daemon of a cluster.";
            return text::empty(buffer, inside, "No daemon is known.", advice);
        }
        let width = inside.width.into();
        let mut rows = stack::rows(&model.report.processes, width);
        let current = model.report.incidents.iter().filter(|it| it.is_open() || model.at_rest());
        for incident in current.take(MOST_PATHS) {
            rows.push(Row::default());
            rows.extend(stack::path(incident, width));
        }
        self.scroll.draw(buffer, area, inside, &rows);
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let Key::Move(motion) = key else {
            return incidents::key(key, model.report.incidents.first()?, model);
        };
        self.scroll.go(motion);
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let open = (!model.report.incidents.is_empty()).then_some(("Enter", "the worst incident"));
        open.into_iter().chain([("↑↓", "scroll"), ("Tab", "views")]).collect()
    }
}
