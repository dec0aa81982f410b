//! What a key asks for. Views return an action, and only the app carries it out.

use regionwatch_engine::protocol::{ContextQuery, Request};

use crate::chrome::Notice;
use crate::dialog;
use crate::filters::Filter;

pub type Dialog = dialog::Dialog<Action>;
pub type Choice = dialog::Choice<Action>;

/// A screen that opens over a tab.
pub enum Page {
    Agent,
    History,
    /// With its id.
    Incident(String),
    /// With its name.
    Server(String),
    HostLogs(String),
    LogAround(ContextQuery),
}

/// What a dialog tells the view beneath it.
pub enum Setting {
    Search(String),
    Filter(Filter),
}

#[derive(Default)]
pub enum Action {
    #[default]
    Stay,
    Quit,
    Tab(usize),
    /// Goes to a tab, and starts a search there.
    Search(usize),
    Open(Page),
    Back,
    Ask(Dialog),
    Send(Request),
    /// With the incident's id.
    SavePostMortem(String),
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

    pub fn search(current: &str, about: &str) -> Action {
        let accept = |typed: &str| Ok(Action::Set(Setting::Search(typed.to_owned())));
        Action::Ask(Dialog::search(current, accept).about(about))
    }
}
