//! Is anything wrong, where, why, and should I run the balancer?

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use regionwatch_engine::report::Incident;

use super::{Action, Hint, View, WIDE, activity, agent, balance, diagnosis, grid, incidents};
use crate::cursor::Cursor;
use crate::key::{Key, Motion};
use crate::model::Model;
use crate::text::{self, Row};

/// Until a key selects an incident, none is selected and the worst is the one explained.
#[derive(Default)]
pub struct Overview {
    cursor: Cursor,
}

impl Overview {
    fn explained<'a>(&mut self, list: &[&'a Incident]) -> Option<&'a Incident> {
        if self.cursor.is_set() { self.cursor.selected(list) } else { list.first() }.copied()
    }

    fn draw_incidents(&mut self, buffer: &mut Buffer, area: Rect, model: &Model, wide: bool) {
        let list: Vec<&Incident> = model.report.incidents.iter().collect();
        let Some(explained) = self.explained(&list) else {
            let inside = text::panel(buffer, area, "Incidents", Row::default());
            return incidents::draw_none(buffer, inside, model);
        };
        if wide {
            let [left, right] = Layout::horizontal([Fill(1), Fill(1)]).areas(area);
            let inside = text::panel(buffer, left, "Incidents", incidents::tally(model));
            incidents::draw_list(buffer, inside, &list, &mut self.cursor, model);
            text::footnote(buffer, left, &self.cursor.place(list.len()));
            return diagnosis::draw_preview(buffer, right, explained, model);
        }
        let inside = text::panel(buffer, area, "Incidents", incidents::tally(model));
        let listed = list.len().min((usize::from(inside.height) * 2 / 5).max(1));
        let top = Rect { height: inside.height.min(listed as u16), ..inside };
        incidents::draw_list(buffer, top, &list, &mut self.cursor, model);
        text::footnote(buffer, area, &self.cursor.place(list.len()));
        let rest = text::below(inside, listed + usize::from(inside.height > 7));
        text::put_all(buffer, rest, &diagnosis::brief(explained, rest));
    }
}

impl View for Overview {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let wide = area.width >= WIDE && area.height >= 30;
        let most =
            if model.report.incidents.is_empty() { area.height / 2 } else { area.height / 3 };
        let servers = grid::height(model, area.width - 4, most.saturating_sub(2).max(1)) + 2;
        let lower = (area.height / 4).clamp(3, 12);
        let [servers, middle, lower, status] =
            Layout::vertical([Length(servers), Fill(1), Length(lower), Length((!wide).into())])
                .areas(area);
        grid::draw(buffer, servers, model);
        self.draw_incidents(buffer, middle, model, wide);
        if wide {
            let [plan, failures, own] =
                Layout::horizontal([Fill(2), Fill(1), Fill(1)]).areas(lower);
            balance::draw_advice(buffer, plan, model);
            activity::draw(buffer, failures, model);
            agent::draw(buffer, own, model);
        } else {
            let [plan, failures] = Layout::horizontal([Fill(2), Fill(1)]).areas(lower);
            balance::draw_advice(buffer, plan, model);
            activity::draw(buffer, failures, model);
            text::put(buffer, status.inner(Margin::new(1, 0)), 0, &agent::summary(model));
        }
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let list: Vec<&Incident> = model.report.incidents.iter().collect();
        match key {
            Key::Move(Motion::Rows(_)) if !self.cursor.is_set() => {
                self.cursor.step(Motion::First, &list)
            }
            Key::Move(motion) => self.cursor.step(motion, &list),
            Key::Esc => self.cursor = Cursor::default(),
            Key::Char('/') => return Some(Action::Search(1)),
            Key::Char('i') => return Some(Action::Open(Box::<agent::AgentPage>::default())),
            _ => return incidents::key(key, self.explained(&list)?, model),
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let mut hints = Vec::new();
        if !model.report.incidents.is_empty() {
            hints.extend([("Enter", "open"), ("↑↓", "select")]);
            hints.extend(super::respond::hints(model));
        }
        hints.extend([("Tab", "views"), ("i", "inputs"), ("/", "search")]);
        hints
    }
}
