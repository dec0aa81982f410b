//! One incident in full. The selection moves between the rows that lead to the log.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Margin, Rect};
use regionwatch_engine::protocol::ContextQuery;
use regionwatch_engine::report::Incident;

use super::{View, WIDE};
use crate::action::{Action, Page};
use crate::chrome::Hint;
use crate::key::{Key, Motion};
use crate::model::Model;
use crate::panels::diagnosis::{Document, LONGEST_TIMELINE, Link};
use crate::panels::respond;
use crate::text::{self, Row, row, span};
use crate::theme::MUTED;

pub struct IncidentPage {
    id: String,
    /// The key of the selected link.
    selected: Option<String>,
    top: usize,
    /// Where the links were last drawn, and whether the words were in a panel of their own.
    area: Rect,
    split: bool,
}

impl IncidentPage {
    pub fn new(id: String) -> IncidentPage {
        let area = Rect::new(0, 0, 76, 19);
        IncidentPage { id, selected: None, top: 0, area, split: false }
    }

    fn document<'a>(&self, incident: &'a Incident, model: &'a Model) -> Document<'a> {
        let blank = Document::new(incident, model, self.area.width);
        if self.split { blank.timeline(LONGEST_TIMELINE).evidence() } else { blank.whole() }
    }

    fn link<'a, 'b>(&mut self, links: &'b [Link<'a>]) -> Option<(usize, &'b Link<'a>)> {
        let at = links.iter().position(|link| Some(&link.key) == self.selected.as_ref());
        let at = at.unwrap_or(0);
        self.selected = links.get(at).map(|link| link.key.clone());
        Some((at, links.get(at)?))
    }

    /// A step of one row goes to the next link if that is in sight, and otherwise scrolls, so
    /// that the words between links can be read.
    fn step(&mut self, motion: Motion, document: &Document) {
        let height = usize::from(self.area.height);
        let tops = document.rows.len().saturating_sub(height) + 1;
        let links = &document.links;
        let shows = |link: &&Link, top: usize| {
            link.row >= top && link.row + link.height.min(height) <= top + height
        };
        let at = self.link(links).map_or(0, |(at, _)| at);
        let target = match motion {
            Motion::Click(click) if self.area.contains(click) => {
                let row = self.top + usize::from(click.y - self.area.y);
                links.iter().find(|link| (link.row..link.row + link.height).contains(&row))
            }
            Motion::Click(_) => None,
            Motion::Rows(rows) => {
                let next = at.checked_add_signed(rows).and_then(|next| links.get(next));
                let reached = |top| {
                    let passed = links.get(at).is_some_and(|current| match rows > 0 {
                        true => current.row >= top + height,
                        false => current.row < top,
                    });
                    next.filter(|link| shows(link, top) && !passed)
                };
                if reached(self.top).is_none() {
                    let rows = next.map_or(1, |link| link.height.max(2)) as isize * rows;
                    self.top = Motion::Rows(rows).apply(self.top, tops, height);
                }
                reached(self.top)
            }
            _ => {
                self.top = motion.apply(self.top, tops, height);
                let mut in_sight = links.iter().filter(|link| shows(link, self.top));
                if motion == Motion::Last { in_sight.next_back() } else { in_sight.next() }
            }
        };
        if let Some(link) = target {
            self.selected = Some(link.key.clone());
        }
    }
}

impl View for IncidentPage {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let title = row([span(&self.id, MUTED)]);
        let Some(incident) = model.incident(&self.id) else {
            let inside = text::panel(buffer, area, "Incident", title);
            let why = "It grew too old to keep, or later evidence withdrew it. Esc goes back.";
            return text::empty(buffer, inside, "This incident is no longer reported.", why);
        };
        let [left, right] = Layout::horizontal([Fill(4), Fill(5)]).areas(area);
        let beside = left.inner(Margin::new(2, 1));
        let words = Document::new(incident, model, beside.width);
        let words = words.headline().explanation().advice().load().rows;
        self.split = area.width >= WIDE && words.len() <= beside.height.into();
        let frame = if self.split { right } else { area };
        if self.split {
            text::panel(buffer, left, "Incident", title);
            text::put_all(buffer, beside, &words);
            self.area = text::panel(buffer, frame, "Timeline", Row::default());
        } else {
            self.area = text::panel(buffer, frame, "Incident", title);
        }

        let document = self.document(incident, model);
        let height = usize::from(self.area.height);
        self.top = self.top.min(document.rows.len().saturating_sub(height));
        text::put_all(buffer, self.area, &document.rows[self.top..]);
        if let Some(y) = self.link(&document.links).and_then(|(_, l)| l.row.checked_sub(self.top)) {
            text::highlight(buffer, self.area, y);
        }
        if let more @ 1.. = document.rows.len().saturating_sub(self.top + height) {
            text::footnote(buffer, frame, &format!("↓ {}", text::count(more, "more row")));
        }
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let incident = model.incident(&self.id)?;
        let document = self.document(incident, model);
        match key {
            Key::Move(motion) => self.step(motion, &document),
            Key::Char(' ') => self.step(Motion::Pages(1), &document),
            Key::Enter | Key::Right => {
                let evidence = self.link(&document.links)?.1.evidence.clone();
                let (node, file, text) = (evidence.node, evidence.file, evidence.text);
                let query = ContextQuery { node, file, line: evidence.line, text };
                return Some(Action::Open(Page::LogAround(query)));
            }
            Key::Char('v') => {
                let node = incident.servers.iter().find_map(|name| model.node(name))?;
                return Some(Action::Open(Page::Server(node.server.name.clone())));
            }
            _ => return respond::key(key, incident, model),
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let mut hints = vec![("↑↓", "move")];
        hints.extend(self.selected.as_ref().map(|_| ("Enter", "open the log")));
        hints.extend(respond::hints(model));
        let servers = model.incident(&self.id).map_or(&[][..], |incident| &incident.servers);
        hints.extend(servers.iter().find_map(|name| model.node(name)).map(|_| ("v", "server")));
        hints
    }
}
