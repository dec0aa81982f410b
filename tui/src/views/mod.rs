//! One file a screen, and the parts that screens share.

mod activity;
mod agent;
mod balance;
mod diagnosis;
mod findings;
mod grid;
mod incident;
mod incidents;
mod log_filter;
mod log_rows;
mod logs;
mod overview;
mod respond;
mod server;
mod servers;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::protocol::Request;

use crate::chrome::Notice;
use crate::dialog::Dialog;
use crate::filters::Filter;
use crate::key::Key;
use crate::model::Model;
use crate::{Answer, Options};

pub const TAB_NAMES: [&str; 5] = ["Overview", "Incidents", "Servers", "Balance", "Logs"];

/// From this width, panels stand side by side.
const WIDE: u16 = 140;

pub fn tabs(options: &Options) -> [Box<dyn View>; 5] {
    [
        Box::<overview::Overview>::default(),
        Box::<incidents::Incidents>::default(),
        Box::<servers::Servers>::default(),
        Box::<balance::Plan>::default(),
        Box::new(logs::Logs::tail(options, Filter::default())),
    ]
}

pub fn host_logs(options: &Options, host: String) -> Box<dyn View> {
    Box::new(logs::Logs::tail(options, Filter { host: Some(host), ..Filter::default() }))
}

/// A key, and what it does.
pub type Hint = (&'static str, &'static str);

pub trait View {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model);

    /// None if the key means nothing here.
    fn key(&mut self, key: Key, model: &Model) -> Option<Action>;

    /// The keys that apply, the most useful first.
    fn hints(&self, model: &Model) -> Vec<Hint>;

    /// What to keep asking the agent while this view is up.
    fn wanted(&self, _model: &Model) -> Option<Request> {
        None
    }

    fn answer(&mut self, _answer: Answer) {}

    fn set(&mut self, _setting: Setting) {}
}

/// What a dialog tells the view beneath it.
pub enum Setting {
    Search(String),
    Filter(Filter),
}

pub enum Action {
    Stay,
    Quit,
    Tab(usize),
    /// Goes to a tab, and starts a search there.
    Search(usize),
    Open(Box<dyn View>),
    Back,
    HostLogs(String),
    Ask(Dialog),
    Send(Request),
    Say(Notice),
    Set(Setting),
    /// Done only once it is chosen from a list.
    Later(Box<dyn FnOnce() -> Action>),
}

impl Action {
    pub fn done(what: impl Into<String>) -> Action {
        Action::Say(Notice::Done(what.into()))
    }

    pub fn problem(why: impl Into<String>) -> Action {
        Action::Say(Notice::Problem(why.into()))
    }

    fn search(current: &str, about: &str) -> Action {
        let accept = |typed: &str| Ok(Action::Set(Setting::Search(typed.to_owned())));
        Action::Ask(Dialog::search(current, accept).about(about))
    }
}

/// How a search shows in a panel's title.
fn searched(search: &str) -> ratatui::text::Span<'static> {
    let shown = if search.is_empty() { String::new() } else { format!("  /{search}") };
    crate::text::span(shown, crate::theme::HEADING)
}
