//! The dashboard's state: which view is up, and what keys and answers do to it.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::Report;
use regionwatch_patterns::Time;

use crate::action::{Action, Dialog};
use crate::chrome::{self, Notice, Outage};
use crate::key::{Key, Motion};
use crate::model::Model;
use crate::views::{self, TAB_NAMES, View};
use crate::{Answer, Options, help, text, theme};

/// An agent that has not answered for this long is shown as gone, though it has not refused.
const STALE_AFTER: Duration = Duration::from_secs(6);
const NOTICE_LASTS: Duration = Duration::from_secs(8);
const SMALLEST: (u16, u16) = (50, 14);

pub struct App {
    options: Options,
    model: Option<Model>,
    /// This machine's clock, which need not agree with the agent's.
    clock: Time,
    received: Time,
    failure: Option<String>,
    tabs: [Box<dyn View>; 6],
    tab: usize,
    tab_areas: Vec<Rect>,
    /// Pages opened from the tab, the newest last.
    pages: Vec<Box<dyn View>>,
    dialog: Option<Dialog>,
    notice: Option<(Notice, Time)>,
    changes: Vec<Request>,
    mouse: bool,
    quit: bool,
}

impl App {
    pub fn new(options: Options) -> App {
        App {
            tabs: views::tabs(&options),
            options,
            model: None,
            clock: Time::default(),
            received: Time::default(),
            failure: None,
            tab: 0,
            tab_areas: Vec::new(),
            pages: Vec::new(),
            dialog: None,
            notice: None,
            changes: Vec::new(),
            mouse: true,
            quit: false,
        }
    }

    pub fn set_clock(&mut self, now: Time) {
        self.clock = now;
        self.notice.take_if(|(_, shown)| now.since(*shown) > NOTICE_LASTS);
    }

    pub fn has_quit(&self) -> bool {
        self.quit
    }

    pub fn uses_mouse(&self) -> bool {
        self.mouse
    }

    /// Logs at rest are asked for once.
    pub fn wants_report(&self) -> Option<Request> {
        match &self.model {
            Some(model) if model.at_rest() => None,
            Some(Model { report: Report { time: Some(held), .. }, .. }) => {
                Some(Request::News { held: *held })
            }
            _ => Some(Request::Report),
        }
    }

    /// What the view on the screen needs besides the report.
    pub fn wants_detail(&self) -> Option<Request> {
        self.pages.last().unwrap_or(&self.tabs[self.tab]).wanted(self.model.as_ref()?)
    }

    /// Acknowledgements and silences to send, once each.
    pub fn take_changes(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.changes)
    }

    pub fn answer(&mut self, request: &Request, answer: Answer) {
        match (request, answer) {
            (_, Ok(Response::Report(report))) => {
                self.model = Some(Model::new(*report, &self.options.user));
                (self.received, self.failure) = (self.clock, None);
            }
            (_, Ok(Response::Vitals(agent))) => {
                if let Some(model) = &mut self.model {
                    model.report.agent = Some(*agent);
                }
                (self.received, self.failure) = (self.clock, None);
            }
            (Request::Report | Request::News { .. }, Ok(Response::Refused(why)) | Err(why)) => {
                self.failure = Some(why)
            }
            (_, Ok(Response::Done(what))) => self.act(Action::Say(Notice::Done(what))),
            (change, Ok(Response::Refused(why)) | Err(why)) if change.writes() => {
                self.act(Action::Say(Notice::Problem(why)));
            }
            // The view may have moved on since it asked.
            (_, answer) if self.wants_detail().as_ref() == Some(request) => {
                self.view().answer(answer);
            }
            _ => {}
        }
    }

    pub fn input(&mut self, event: &Event) {
        match event {
            // Over a slow link, Esc and the key after it arrive together, and look like Alt.
            Event::Key(key) if key.modifiers.contains(KeyModifiers::ALT) => {
                self.press(Some(Key::Esc));
                self.press(Key::pressed(*key));
            }
            Event::Key(key) => self.press(Key::pressed(*key)),
            Event::Mouse(mouse) => self.press(Key::mouse(*mouse)),
            _ => {}
        }
    }

    fn press(&mut self, key: Option<Key>) {
        let Some(key) = key else { return };
        self.notice = None;
        let action = match self.dialog.take() {
            _ if key == Key::Control('c') => Action::Quit,
            Some(dialog) => {
                let (dialog, action) = dialog.key(key);
                self.dialog = dialog;
                action
            }
            None => self.key(key.vi()),
        };
        self.act(action);
    }

    fn view(&mut self) -> &mut Box<dyn View> {
        self.pages.last_mut().unwrap_or(&mut self.tabs[self.tab])
    }

    fn key(&mut self, key: Key) -> Action {
        let tabs = self.tabs.len();
        match key {
            Key::Char('q') => Action::Quit,
            Key::Char('?') => Action::Ask(Dialog::page("Help", help::rows)),
            Key::Char(digit @ '1'..='6') => Action::Tab(digit as usize - '1' as usize),
            Key::Tab => Action::Tab((self.tab + 1) % tabs),
            Key::BackTab => Action::Tab((self.tab + tabs - 1) % tabs),
            Key::Move(Motion::Click(at)) if at.y == 0 => {
                let clicked = self.tab_areas.iter().position(|area| area.contains(at));
                clicked.map_or(Action::Stay, Action::Tab)
            }
            Key::Char('M') => {
                self.mouse = !self.mouse;
                Action::done(match self.mouse {
                    true => "The mouse scrolls and selects rows again.",
                    false => "The mouse now selects text to copy. M gives it back.",
                })
            }
            _ => {
                let view = self.pages.last_mut().unwrap_or(&mut self.tabs[self.tab]);
                let action = self.model.as_ref().and_then(|model| view.key(key, model));
                action.unwrap_or(match key {
                    Key::Esc | Key::Left | Key::Backspace if !self.pages.is_empty() => Action::Back,
                    Key::Esc => Action::Tab(0),
                    _ => Action::Stay,
                })
            }
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Stay => {}
            Action::Quit => self.quit = true,
            Action::Tab(tab) => (self.tab, self.pages) = (tab, Vec::new()),
            Action::Search(tab) => {
                self.act(Action::Tab(tab));
                let search = self.key(Key::Char('/'));
                self.act(search);
            }
            Action::Open(page) => self.pages.push(views::open(page, &self.options)),
            Action::Back => drop(self.pages.pop()),
            Action::Ask(dialog) => self.dialog = Some(dialog),
            Action::Send(request) => self.changes.push(request),
            Action::SavePostMortem(id) => {
                let saved = self.options.save_post_mortem.as_ref().map(|save| save(&id));
                let said = saved.map(|it| it.map_or_else(Action::problem, Action::done));
                self.act(said.unwrap_or_default());
            }
            Action::Say(notice) => self.notice = Some((notice, self.clock)),
            Action::Set(setting) => self.view().set(setting),
            Action::Later(work) => self.act(work()),
        }
    }

    fn outage(&self) -> Option<Outage<'_>> {
        let silent_for = self.clock.since(self.received);
        let overdue = self.model.as_ref().is_some_and(|m| !m.at_rest()) && silent_for > STALE_AFTER;
        let why = self.failure.as_deref().or(overdue.then_some("the agent is not answering"))?;
        Some(Outage { why, silent_for })
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        let area = buffer.area;
        if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
            let advice = format!("It needs {}x{}. q quits.", SMALLEST.0, SMALLEST.1);
            text::empty(buffer, area, "The terminal is too small.", &advice);
        } else {
            self.draw_screen(buffer);
        }
        theme::finish(buffer, &self.options);
    }

    fn draw_screen(&mut self, buffer: &mut Buffer) {
        let [one, rest] = [Constraint::Length(1), Constraint::Fill(1)];
        let [top, verdict, body, foot] = Layout::vertical([one, one, rest, one]).areas(buffer.area);
        let is_stale = self.outage().is_some();
        self.tab_areas =
            chrome::header(buffer, top, &TAB_NAMES, self.tab, self.model.as_ref(), is_stale);
        chrome::verdict(buffer, verdict, self.model.as_ref(), self.outage());

        let view = self.pages.last_mut().unwrap_or(&mut self.tabs[self.tab]);
        let mut hints = Vec::new();
        match (&self.model, &self.failure) {
            (Some(model), _) => {
                view.draw(buffer, body, model);
                hints = view.hints(model);
            }
            (None, Some(why)) => text::empty(buffer, body, "Waiting for the agent.", why),
            (None, None) => {}
        }
        if is_stale {
            buffer.set_style(body, theme::MUTED);
        }
        if !self.pages.is_empty() && hints.iter().all(|(key, _)| *key != "Esc") {
            hints.insert(0, ("Esc", "back"));
        }
        match (&mut self.dialog, &self.notice) {
            (Some(dialog), _) => dialog.draw(buffer, body, foot),
            (None, Some((notice, _))) => chrome::notice(buffer, body.union(foot), notice),
            (None, None) => chrome::footer(buffer, foot, &hints, &[("?", "help"), ("q", "quit")]),
        }
    }
}
