//! The merged tail of every log, or the records around a piece of evidence.

use std::collections::HashSet;
use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regex::Regex;
use regionwatch_engine::protocol::{ContextQuery, LogPage, LogQuery, LogRecord, Request, Response};

use super::View;
use crate::action::{Action, Dialog, Page, Setting};
use crate::chrome::Hint;
use crate::filters::{Filter, smart_case};
use crate::key::{Key, Motion};
use crate::model::Model;
use crate::panels::log_filter;
use crate::panels::log_rows::{self, Columns};
use crate::text::{self, Row, row, span};
use crate::theme::{GOOD, MUTED, PLAIN, WARNING, badge};
use crate::{Answer, Options};

/// Records asked for at first, and after the user has scrolled to the oldest of them.
const FIRST_LIMIT: usize = 300;
const LAST_LIMIT: usize = 10_000;

#[derive(Default)]
pub struct Logs {
    /// Set when this shows one place in one file.
    around: Option<ContextQuery>,
    filter: Filter,
    /// The filter that it was opened with, which Esc goes back to.
    first_filter: Filter,
    filters_file: Option<PathBuf>,
    marks: Option<Regex>,
    page: LogPage,
    /// Whether `page` answers the present filter and limit.
    loaded: bool,
    problem: Option<String>,
    limit: usize,
    following: bool,
    selected: usize,
    /// The record, and the row of it, at the top of the screen.
    top: (usize, usize),
    /// Records that are folded the other way from the rest.
    toggled: HashSet<usize>,
    unfold_all: bool,
    shift: usize,
    /// Where the rows were last drawn, and the record on each.
    area: Rect,
    drawn: Vec<usize>,
    /// How many rows of the selected record were below the screen.
    overhang: usize,
    centre: bool,
}

impl Logs {
    pub fn tail(options: &Options, filter: Filter) -> Logs {
        let filters_file = options.filters_file.clone();
        let first_filter = filter.clone();
        Logs {
            filter,
            first_filter,
            filters_file,
            limit: FIRST_LIMIT,
            following: true,
            ..Logs::default()
        }
    }

    pub fn around(query: ContextQuery) -> Logs {
        Logs { around: Some(query), ..Logs::default() }
    }

    fn is_unfolded(&self, at: usize) -> bool {
        self.unfold_all != self.toggled.contains(&at)
    }

    fn follow(&mut self) {
        self.loaded &= self.limit == FIRST_LIMIT;
        (self.following, self.limit) = (true, FIRST_LIMIT);
        self.selected = self.page.records.len().saturating_sub(1);
        self.toggled.clear();
    }

    fn step(&mut self, motion: Motion) {
        let height = usize::from(self.area.height);
        let is_tail = self.around.is_none();
        match motion {
            Motion::Last if is_tail => return self.follow(),
            Motion::Rows(1..) | Motion::Pages(1..) if self.following => return,
            // A stack trace that is taller than the screen scrolls before the selection moves on.
            Motion::Rows(1) | Motion::Pages(1) if self.overhang > 0 => {
                self.top.1 += motion.apply(0, self.overhang + 1, height);
            }
            Motion::Rows(-1) | Motion::Pages(-1)
                if self.top.0 == self.selected && self.top.1 > 0 =>
            {
                self.top.1 = motion.apply(self.top.1, usize::MAX, height);
            }
            Motion::Click(at) if self.area.contains(at) => {
                let clicked = self.drawn.get(usize::from(at.y - self.area.y));
                self.selected = clicked.copied().unwrap_or(self.selected);
            }
            _ => self.selected = motion.apply(self.selected, self.page.records.len(), height),
        }
        self.following = false;
        if self.selected == 0 {
            self.ask_for_older();
        }
    }

    fn ask_for_older(&mut self) {
        let is_full = self.around.is_none() && self.page.records.len() >= self.limit;
        if is_full && self.limit < LAST_LIMIT {
            (self.limit, self.loaded) = ((self.limit * 4).min(LAST_LIMIT), false);
        }
    }

    /// Goes to the next finding or, while searching within a file, the next match.
    fn jump(&mut self, forwards: bool) -> Action {
        let search = self.marks.as_ref().filter(|_| self.around.is_some());
        let stops = |at: &usize| match search {
            Some(marks) => marks.is_match(&self.page.records[*at].text),
            None => !self.page.records[*at].families.is_empty(),
        };
        let all = self.page.records.len();
        let backwards = (0..(self.selected + usize::from(self.following)).min(all)).rfind(stops);
        let found = match forwards && !self.following {
            true => (self.selected + 1..all).find(stops),
            false => backwards,
        };
        let what = if search.is_some() { "match" } else { "finding" };
        match found {
            Some(at) => (self.selected, self.following, self.centre) = (at, false, true),
            None if forwards && !self.following => {
                return Action::problem(format!("No later {what} here. N goes back."));
            }
            None if self.around.is_some() => {
                return Action::problem(format!("No earlier {what} here."));
            }
            None => {
                return Action::problem(
                    "No earlier finding here. F searches further back for them.",
                );
            }
        }
        Action::Stay
    }

    fn receive(&mut self, page: LogPage) {
        if self.loaded && page.version == self.page.version {
            return;
        }
        let last = page.records.len().saturating_sub(1);
        let held = self.page.records.get(self.selected).filter(|_| !self.following);
        let kept = held.and_then(|held| page.records.iter().rposition(|record| record == held));
        let selected = page.focus.or(kept).unwrap_or(last).min(last);
        self.top.0 = (self.top.0 + selected).saturating_sub(self.selected);
        self.toggled = page.focus.into_iter().collect();
        self.centre = page.focus.is_some();
        (self.selected, self.page, self.loaded, self.problem) = (selected, page, true, None);
    }

    /// The top of the screen, moved as little as keeps the selected record in sight, and how many
    /// rows of that record are then below the screen.
    fn scrolled(&self, rows_of: impl Fn(usize) -> usize) -> ((usize, usize), usize) {
        let height = usize::from(self.area.height);
        let above = |from: usize, mut room: usize| {
            for at in (0..from).rev() {
                match room.checked_sub(rows_of(at)) {
                    Some(left) => room = left,
                    None if room == 0 => return (at + 1, 0),
                    None => return (at, rows_of(at) - room),
                }
            }
            (0, 0)
        };
        let own = rows_of(self.selected);
        let room = height.saturating_sub(own);
        let (earliest, latest) =
            (above(self.selected, room), (self.selected, own.saturating_sub(height)));
        let end = above(self.page.records.len(), height);
        let top = match self.top {
            _ if self.centre => above(self.selected, room / 2),
            _ if self.following => end,
            (record, _) if record > self.selected => (self.selected, 0),
            top => top,
        };
        let top = top.min(end).min(latest).max(earliest);
        (top, if top.0 == self.selected { latest.1.saturating_sub(top.1) } else { latest.1 })
    }

    fn draw_records(&mut self, buffer: &mut Buffer, model: &Model) {
        let page = &self.page.records;
        let numbered = self.around.is_some();
        let near =
            page.iter().skip(self.selected.saturating_sub(FIRST_LIMIT)).take(2 * FIRST_LIMIT);
        let sources = near.map(|record| log_rows::source(record, numbered, model));
        let width = usize::from(self.area.width);
        let source = text::widest(sources).min(width / 5);
        let columns = Columns {
            model,
            width,
            source,
            numbered,
            shift: self.shift,
            marks: self.marks.as_ref(),
        };
        let rows_of = |at: usize| match self.is_unfolded(at) {
            true => columns.rows(&self.page.records[at], true).len(),
            false => 1,
        };
        let (top, overhang) = self.scrolled(rows_of);
        (self.top, self.overhang, self.centre) = (top, overhang, false);

        let rows = (top.0..self.page.records.len()).flat_map(|at| {
            let rows = columns.rows(&self.page.records[at], self.is_unfolded(at));
            rows.into_iter().map(move |row| (at, row))
        });
        let (drawn, rows): (Vec<usize>, Vec<Row>) =
            rows.skip(top.1).take(self.area.height.into()).unzip();
        text::put_all(buffer, self.area, &rows);
        if let Some(y) = drawn.iter().position(|at| *at == self.selected && !self.following) {
            text::highlight(buffer, self.area, y);
        }
        self.drawn = drawn;
    }

    fn draw_nothing(&self, buffer: &mut Buffer, model: &Model) {
        let note = self.page.note.as_deref();
        let (what, advice) = match (&self.problem, &self.around) {
            (Some(why), Some(query)) => {
                let width = self.area.width.into();
                let kept =
                    vec![Row::default(), row([span("The evidence, as it was kept:", MUTED)])];
                let rows =
                    [text::wrap(why, WARNING, width), kept, text::wrap(&query.text, PLAIN, width)];
                return text::put_all(buffer, self.area, &rows.concat());
            }
            (Some(why), None) => ("The logs cannot be shown.", why.as_str()),
            _ if !self.loaded => ("", "Reading…"),
            _ if self.filter.is_empty() && model.at_rest() => (
                "No records to show.",
                "Scan files or folders, not a pipe or an archive, to page through them.",
            ),
            _ if self.filter.is_empty() => {
                ("Nothing is logged yet.", note.unwrap_or("New records show here."))
            }
            _ if self.filter == self.first_filter => {
                ("No log of this host is read here.", "H lists the hosts.")
            }
            _ => ("No record matches.", "Esc clears the filter."),
        };
        text::empty(buffer, self.area, what, advice);
    }
}

impl View for Logs {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        if let Some(query) = &self.around {
            let file = self.page.records.first().map_or(&query.file, |record| &record.file);
            let search = super::searched(self.filter.regex.as_deref().unwrap_or_default());
            let room = usize::from(area.width).saturating_sub(10 + search.width());
            let title = row([span(text::clip_start(file, room), PLAIN), search]);
            self.area = text::panel(buffer, area, "Log", title);
        } else {
            let state = match (model.at_rest(), self.following) {
                (true, _) => span("where they end", MUTED),
                (false, true) => span("following", GOOD),
                (false, false) => span(" FROZEN ", badge(WARNING)),
            };
            let inside = text::panel(buffer, area, "Logs", row([state]));
            text::put(buffer, inside, 0, &log_filter::bar(&self.filter));
            self.area = text::below(inside, 1);
        }
        let records = self.page.records.len();
        if records == 0 {
            self.draw_nothing(buffer, model);
        } else {
            self.draw_records(buffer, model);
        }
        let note = match self.problem.as_ref().or(self.page.note.as_ref()) {
            _ if records == 0 && self.problem.is_some() => String::new(),
            Some(note) => note.clone(),
            None if records == 0 => String::new(),
            None if !self.loaded => "reading…".to_owned(),
            None => {
                let time = self.page.records.get(self.selected).and_then(|record| record.time);
                let date = time.map(|time| time.format(&model.zone, "%Y-%m-%d · "));
                format!("{}{}/{records}", date.unwrap_or_default(), self.selected + 1)
            }
        };
        text::footnote(buffer, area, &note);
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let is_tail = self.around.is_none();
        match key {
            Key::Move(motion) => self.step(motion),
            Key::Char(' ') if !is_tail => self.step(Motion::Pages(1)),
            Key::Char(' ') if self.following => self.following = false,
            Key::Char(' ') => self.follow(),
            Key::Enter => {
                self.following = false;
                if !self.toggled.remove(&self.selected) {
                    self.toggled.insert(self.selected);
                }
            }
            Key::Char('z') => (self.unfold_all, self.toggled) = (!self.unfold_all, HashSet::new()),
            Key::Right => self.shift += 20,
            Key::Left if self.shift > 0 => self.shift -= 20,
            Key::Char('n') => return Some(self.jump(true)),
            Key::Char('N') => return Some(self.jump(false)),
            Key::Char('o') if is_tail => {
                let LogRecord { node, file, line, text, .. } =
                    self.page.records.get(self.selected)?.clone();
                let query = ContextQuery { node, file, line: line.unwrap_or(0), text };
                return Some(Action::Open(Page::LogAround(query)));
            }
            Key::Char('/') if !is_tail => {
                let accept = |typed: &str| {
                    let regex = log_filter::checked(typed)?;
                    Ok(Action::Set(Setting::Filter(Filter { regex, ..Filter::default() })))
                };
                let search =
                    Dialog::search(self.filter.regex.as_deref().unwrap_or_default(), accept);
                return Some(Action::Ask(search.about("a regex to mark; n and N go to it")));
            }
            Key::Esc if self.filter != self.first_filter => {
                self.set(Setting::Filter(self.first_filter.clone()))
            }
            Key::Char(key) if is_tail => {
                let file = self.filters_file.as_deref();
                return log_filter::key(key, &self.filter, &self.page, file, model);
            }
            _ => return None,
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let fold = ("Enter", if self.is_unfolded(self.selected) { "fold" } else { "unfold" });
        let clear = (self.filter != self.first_filter).then_some(("Esc", "clear"));
        if self.around.is_some() {
            let next = ("n/N", if self.marks.is_some() { "match" } else { "finding" });
            let hints = [("↑↓", "move"), fold, next, ("/", "search"), ("z", "unfold all")];
            return clear
                .into_iter()
                .chain(hints)
                .filter(|_| !self.page.records.is_empty())
                .collect();
        }
        let follow = ("Space", if self.following { "freeze" } else { "follow" });
        let hints = [
            (!model.at_rest()).then_some(follow),
            Some(("n/N", "finding")),
            (!self.filter.is_empty()).then_some(("w", "save")),
            clear,
            Some(if self.following { ("↑", "select") } else { fold }),
            (!self.following).then_some(("o", "in its file")),
            Some(("f", "saved filters")),
            Some(("z", "unfold all")),
            Some(("←→", "scroll")),
        ];
        hints.into_iter().flatten().collect()
    }

    fn wanted(&self, model: &Model) -> Option<Request> {
        match &self.around {
            _ if self.loaded && (!self.following || model.at_rest()) => None,
            Some(query) => Some(Request::Context(query.clone())),
            None => {
                let seen = self.loaded.then_some(self.page.version);
                Some(Request::Logs(LogQuery { limit: self.limit, seen, ..self.filter.query() }))
            }
        }
    }

    fn answer(&mut self, answer: Answer) {
        match answer {
            Ok(Response::Logs(page)) => {
                self.problem = None;
                self.receive(page);
            }
            Ok(Response::Refused(why)) => {
                (self.page, self.problem, self.loaded) = (LogPage::default(), Some(why), true);
            }
            Err(why) => self.problem = Some(why),
            Ok(_) => {}
        }
    }

    fn set(&mut self, setting: Setting) {
        let Setting::Filter(filter) = setting else { return };
        self.marks = filter.regex.clone().and_then(|regex| Regex::new(&smart_case(regex)).ok());
        if filter != self.filter && self.around.is_none() {
            self.follow();
            self.loaded = false;
        }
        self.filter = filter;
    }
}
