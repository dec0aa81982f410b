//! Questions put to the user: a line to type, a list to pick from, or a page to read.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Modifier;
use ratatui::widgets::{Clear, Widget};

use crate::chrome::footer;
use crate::key::{Key, Motion};
use crate::text::{self, Row, put, row, span};
use crate::theme::{CRITICAL, HEADING, MUTED, PLAIN, badge};

const WIDTH: u16 = 80;

/// Turns what was typed into an action, or says what is wrong with it.
type Accept<A> = Box<dyn Fn(&str) -> Result<A, String>>;

pub struct Choice<A> {
    label: String,
    action: A,
}

pub fn choice<A>(label: impl Into<String>, action: A) -> Choice<A> {
    Choice { label: label.into(), action }
}

enum Kind<A> {
    Prompt(Accept<A>),
    /// Acts on every key, and goes back to `before` if it is cancelled.
    Search {
        accept: Accept<A>,
        before: String,
    },
    Pick(Vec<Choice<A>>),
    Page(fn(usize) -> Vec<Row>),
}

/// Its answer is an action, of which the default does nothing.
pub struct Dialog<A> {
    title: String,
    about: String,
    kind: Kind<A>,
    typed: String,
    problem: Option<String>,
    /// The chosen row of a list, or the top row of a page.
    at: usize,
    height: usize,
}

impl<A: Default> Dialog<A> {
    fn new(title: &str, typed: &str, kind: Kind<A>) -> Self {
        let (title, typed) = (title.to_owned(), typed.to_owned());
        Dialog { title, about: String::new(), kind, typed, problem: None, at: 0, height: 0 }
    }

    pub fn prompt(
        title: &str,
        suggestion: &str,
        accept: impl Fn(&str) -> Result<A, String> + 'static,
    ) -> Self {
        Dialog::new(title, suggestion, Kind::Prompt(Box::new(accept)))
    }

    pub fn search(current: &str, accept: impl Fn(&str) -> Result<A, String> + 'static) -> Self {
        let kind = Kind::Search { accept: Box::new(accept), before: current.to_owned() };
        Dialog::new("/", current, kind)
    }

    pub fn pick(title: &str, choices: Vec<Choice<A>>) -> Self {
        Dialog::new(title, "", Kind::Pick(choices))
    }

    pub fn page(title: &str, rows: fn(usize) -> Vec<Row>) -> Self {
        Dialog::new(title, "", Kind::Page(rows))
    }

    pub fn about(self, about: impl Into<String>) -> Self {
        Dialog { about: about.into(), ..self }
    }

    /// In a short list letters are vi keys; in a long one they narrow it.
    fn takes_text(&self) -> bool {
        match &self.kind {
            Kind::Pick(choices) => choices.len() > 5,
            kind => !matches!(kind, Kind::Page(_)),
        }
    }

    fn offers(&self, choice: &Choice<A>) -> bool {
        text::matches(&self.typed, [choice.label.as_str()].into_iter())
    }

    /// Gives the dialog back while it stays open.
    pub fn key(mut self, key: Key) -> (Option<Self>, A) {
        // Until narrowing begins, j and k move. A name that starts with one matches without it.
        let is_browsing = matches!(self.kind, Kind::Pick(_)) && self.typed.is_empty();
        let key = match key {
            Key::Char('/') if is_browsing => return (Some(self), A::default()),
            Key::Char('j' | 'k') if is_browsing => key.vi(),
            _ if self.takes_text() => key,
            _ => key.vi(),
        };
        match (&self.kind, key) {
            (Kind::Search { accept, before }, Key::Esc) => {
                return (None, accept(before).unwrap_or_default());
            }
            (_, Key::Esc) | (Kind::Page(_), Key::Enter | Key::Char(_)) => {
                return (None, A::default());
            }
            (Kind::Prompt(accept) | Kind::Search { accept, .. }, Key::Enter) => {
                match accept(&self.typed) {
                    Ok(action) => return (None, action),
                    Err(problem) => self.problem = Some(problem),
                }
            }
            (Kind::Pick(choices), Key::Enter) => {
                let mut offered = (0..choices.len()).filter(|&at| self.offers(&choices[at]));
                if let (Some(at), Kind::Pick(choices)) = (offered.nth(self.at), &mut self.kind) {
                    return (None, choices.swap_remove(at).action);
                }
            }
            (Kind::Pick(choices), Key::Move(motion)) => {
                let offered = choices.iter().filter(|choice| self.offers(choice)).count();
                self.at = motion.apply(self.at, offered, self.height);
            }
            (Kind::Page(_), Key::Move(motion)) if !matches!(motion, Motion::Click(_)) => {
                self.at = motion.apply(self.at, 1000, self.height);
            }
            _ if self.takes_text() => return self.edit(key),
            (_, Key::Char('q')) => return (None, A::default()),
            _ => {}
        }
        (Some(self), A::default())
    }

    fn edit(mut self, key: Key) -> (Option<Self>, A) {
        match key {
            Key::Char(c) => self.typed.push(c),
            Key::Backspace | Key::Delete | Key::Control('h') => drop(self.typed.pop()),
            Key::Control('u') => self.typed.clear(),
            Key::Control('w') => {
                let word = self.typed.trim_end().rfind(' ').map_or(0, |space| space + 1);
                self.typed.truncate(word);
            }
            _ => return (Some(self), A::default()),
        }
        (self.at, self.problem) = (0, None);
        let action = match &self.kind {
            Kind::Search { accept, .. } => accept(&self.typed).unwrap_or_default(),
            _ => A::default(),
        };
        (Some(self), action)
    }

    fn input(&self, label: &str, width: usize) -> Row {
        let typed = text::clip_start(&self.typed, width.saturating_sub(label.len() + 1));
        row([span(label, HEADING), span(typed, PLAIN), span(" ", badge(PLAIN))])
    }

    pub fn draw(&mut self, buffer: &mut Buffer, body: Rect, foot: Rect) {
        if let Kind::Search { .. } = self.kind {
            let mut line = self.input(" /", foot.width.into());
            line.push_span(match &self.problem {
                Some(problem) => span(format!("  {problem}"), CRITICAL),
                None => span(format!("  {}", self.about), MUTED),
            });
            return put(buffer, foot, 0, &line);
        }
        let outer = WIDTH.min(body.width);
        let (width, room) = (usize::from(outer) - 4, usize::from(body.height) - 2);
        let mut rows = Vec::new();
        if !self.about.is_empty() {
            rows = text::at_most(text::wrap(&self.about, PLAIN, width), room / 2);
            rows.push(Row::default());
        }
        if self.takes_text() {
            rows.push(self.input("> ", width));
        }
        if let Some(problem) = &self.problem {
            rows.extend(text::hanging(span("✗ ", CRITICAL), problem, CRITICAL, width));
        }
        self.height = room.saturating_sub(rows.len()).max(1);
        let (mut chosen, mut note) = (None, "");
        let hints: &[_] = match &self.kind {
            Kind::Pick(choices) => {
                let (top, end) = ((self.at + 1).saturating_sub(self.height), rows.len());
                let offered = choices.iter().filter(|choice| self.offers(choice)).skip(top);
                rows.extend(offered.take(self.height).map(|one| row([span(&one.label, PLAIN)])));
                chosen = (rows.len() > end).then_some(end + self.at - top);
                // The box keeps its size while the list narrows.
                rows.resize(end + choices.len().min(self.height), Row::default());
                note = if self.takes_text() { "type to narrow" } else { "" };
                &[("↑↓", "move"), ("Enter", "choose"), ("Esc", "cancel")]
            }
            Kind::Page(page) => {
                let page = page(width);
                self.at = self.at.min(page.len().saturating_sub(self.height));
                note = if self.at + self.height < page.len() { "↓ more" } else { "" };
                rows.extend(page.into_iter().skip(self.at).take(self.height));
                &[("↑↓", "scroll"), ("Esc", "close")]
            }
            _ => &[("Enter", "accept"), ("Ctrl-U", "clear"), ("Esc", "cancel")],
        };
        let height = Constraint::Length(rows.len().min(room) as u16 + 2);
        let area = body.centered(Constraint::Length(outer), height);
        buffer.set_style(body, MUTED.remove_modifier(Modifier::all()));
        Clear.render(area, buffer);
        let inside = text::panel(buffer, area, &self.title, Row::default());
        text::put_all(buffer, inside, &rows);
        text::footnote(buffer, area, note);
        if let Some(y) = chosen {
            text::highlight(buffer, inside, y);
        }
        footer(buffer, foot, hints, &[]);
    }
}
