//! One server's page.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::protocol::Request;

use super::View;
use crate::action::{Action, Page};
use crate::chrome::Hint;
use crate::key::Key;
use crate::model::Model;
use crate::panels::server::ServerPanel;
use crate::{Answer, names};

pub struct ServerPage(ServerPanel);

impl ServerPage {
    pub fn new(name: String) -> ServerPage {
        ServerPage(ServerPanel::new(name))
    }
}

impl View for ServerPage {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        self.0.draw(buffer, area, model);
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let page = match key {
            Key::Move(motion) => {
                self.0.scroll(motion);
                return Some(Action::Stay);
            }
            Key::Char('L') => Page::HostLogs(names::host(&self.0.name).to_owned()),
            Key::Enter => Page::Incident(self.0.worst_incident(model)?.id.clone()),
            _ => return None,
        };
        Some(Action::Open(page))
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let open = self.0.worst_incident(model).map(|_| ("Enter", "first incident"));
        [("↑↓", "scroll"), ("L", "logs")].into_iter().chain(open).collect()
    }

    fn wanted(&self, model: &Model) -> Option<Request> {
        self.0.wanted(model)
    }

    fn answer(&mut self, answer: Answer) {
        self.0.answer(answer);
    }
}
