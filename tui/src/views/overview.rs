//! Is anything wrong, where, why, and should I run the balancer?

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use regionwatch_engine::report::Incident;

use super::{View, WIDE};
use crate::action::{Action, Page};
use crate::chrome::Hint;
use crate::cursor::Cursor;
use crate::key::{Key, Motion};
use crate::model::Model;
use crate::panels::{
    activity, agent, balance, diagnosis, findings, grid, incidents, respond, stack,
};
use crate::text;

/// Until a key selects an incident, none is selected and the worst is the one explained.
#[derive(Default)]
pub struct Overview {
    cursor: Cursor,
}

impl Overview {
    fn explained<'a>(&mut self, list: &[&'a Incident]) -> Option<&'a Incident> {
        if self.cursor.is_set() { self.cursor.selected(list) } else { list.first() }.copied()
    }

    /// The list, with the latest findings in whatever room it leaves.
    fn draw_list(&mut self, buffer: &mut Buffer, area: Rect, list: &[&Incident], model: &Model) {
        let needed = if list.is_empty() { 4 } else { list.len().clamp(3, 1000) as u16 + 2 };
        let shares = !model.report.findings.is_empty() && area.height >= needed + 4;
        let height = if shares { needed } else { area.height };
        let [listing, rest] = Layout::vertical([Length(height), Fill(1)]).areas(area);
        let inside = text::panel(buffer, listing, "Incidents", incidents::tally(model));
        if list.is_empty() {
            incidents::draw_none(buffer, inside, model);
        } else {
            incidents::draw_list(buffer, inside, list, &mut self.cursor, model);
            text::footnote(buffer, listing, &self.cursor.place(list.len()));
        }
        if shares {
            findings::draw(buffer, rest, model);
        }
    }

    fn draw_narrow(&mut self, buffer: &mut Buffer, area: Rect, list: &[&Incident], model: &Model) {
        let most = if list.is_empty() { area.height / 2 } else { area.height / 3 };
        let servers = grid::height(model, area.width, most);
        let lower = (area.height / 4).clamp(3, 8);
        let [servers, middle, lower, status] =
            Layout::vertical([Length(servers), Fill(1), Length(lower), Length(1)]).areas(area);
        let [plan, failures] = Layout::horizontal([Fill(2), Fill(1)]).areas(lower);
        grid::draw(buffer, servers, model);
        balance::draw_advice(buffer, plan, model);
        activity::draw(buffer, failures, model);
        text::put(buffer, status.inner(Margin::new(1, 0)), 0, &agent::summary(model));

        let Some(explained) = self.explained(list) else {
            return self.draw_list(buffer, middle, list, model);
        };
        let inside = text::panel(buffer, middle, "Incidents", incidents::tally(model));
        let listed = list.len().min((usize::from(inside.height) * 2 / 5).max(1));
        let top = Rect { height: inside.height.min(listed as u16), ..inside };
        incidents::draw_list(buffer, top, list, &mut self.cursor, model);
        text::footnote(buffer, middle, &self.cursor.place(list.len()));
        let rest = text::below(inside, listed + usize::from(inside.height > 7));
        text::put_all(buffer, rest, &diagnosis::brief(explained, rest));
    }

    fn draw_wide(&mut self, buffer: &mut Buffer, area: Rect, list: &[&Incident], model: &Model) {
        let lower = (area.height / 5).clamp(6, 9);
        let [upper, lower] = Layout::vertical([Fill(1), Length(lower)]).areas(area);
        let [plan, failures, own] = Layout::horizontal([Fill(2), Fill(1), Fill(1)]).areas(lower);
        balance::draw_advice(buffer, plan, model);
        activity::draw(buffer, failures, model);
        agent::draw(buffer, own, model);

        // A few servers need only half the width, which leaves the diagnosis the whole height.
        let (explained, most) = (self.explained(list), upper.height * 2 / 5);
        let halves = Layout::horizontal([Fill(1), Fill(explained.is_some().into())]);
        let [left, right] = halves.areas(upper);
        let is_few = model.nodes.len() + 2 <= most.into();
        let width = if is_few { left.width } else { upper.width };
        let height = grid::height(model, width, most);
        grid::draw(buffer, Rect { width, height, ..upper }, model);
        let left = text::below(left, height.into());
        if let Some(explained) = explained {
            let right = text::below(right, if is_few { 0 } else { height.into() });
            diagnosis::draw_preview(buffer, right, explained, model);
        }
        self.draw_list(buffer, left, list, model);
    }
}

impl View for Overview {
    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, model: &Model) {
        if model.report.processes.iter().any(|process| process.polled) {
            text::put(
                buffer,
                area.inner(Margin::new(1, 0)),
                0,
                &stack::summary(&model.report.processes),
            );
            area = text::below(area, 1);
        }
        let list: Vec<&Incident> = model.report.incidents.iter().collect();
        match area.width >= WIDE && area.height >= 27 {
            true => self.draw_wide(buffer, area, &list, model),
            false => self.draw_narrow(buffer, area, &list, model),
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
            Key::Char('i') => return Some(Action::Open(Page::Agent)),
            _ => return incidents::key(key, self.explained(&list)?, model),
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let mut hints = Vec::new();
        if !model.report.incidents.is_empty() {
            hints.extend([("Enter", "open"), ("↑↓", "select")]);
            hints.extend(respond::hints(model));
        }
        hints.extend([("Tab", "views"), ("i", "inputs"), ("/", "search")]);
        hints
    }
}
