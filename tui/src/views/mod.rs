//! One file a screen. No view knows another: they share `panels`, and name a page to open it.

mod agent;
mod balance;
mod history;
mod incident;
mod incidents;
mod logs;
mod overview;
mod server;
mod servers;
mod stack;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::protocol::Request;

use crate::action::{Action, Page, Setting};
use crate::chrome::Hint;
use crate::filters::Filter;
use crate::key::Key;
use crate::model::Model;
use crate::{Answer, Options};

pub const TAB_NAMES: [&str; 6] = ["Overview", "Incidents", "Servers", "Balance", "Logs", "Stack"];

/// From this width, panels stand side by side.
const WIDE: u16 = 140;

pub fn tabs(options: &Options) -> [Box<dyn View>; 6] {
    [
        Box::<overview::Overview>::default(),
        Box::<incidents::Incidents>::default(),
        Box::<servers::Servers>::default(),
        Box::<balance::Plan>::default(),
        Box::new(logs::Logs::tail(options, Filter::default())),
        Box::<stack::Stack>::default(),
    ]
}

pub fn open(page: Page, options: &Options) -> Box<dyn View> {
    match page {
        Page::Agent => Box::<agent::AgentPage>::default(),
        Page::History => Box::<history::History>::default(),
        Page::Incident(id) => Box::new(incident::IncidentPage::new(id)),
        Page::Server(name) => Box::new(server::ServerPage::new(name)),
        Page::HostLogs(host) => {
            Box::new(logs::Logs::tail(options, Filter { host: Some(host), ..Filter::default() }))
        }
        Page::LogAround(query) => Box::new(logs::Logs::around(query)),
    }
}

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

/// How a search shows in a panel's title.
fn searched(search: &str) -> ratatui::text::Span<'static> {
    let shown = if search.is_empty() { String::new() } else { format!("  /{search}") };
    crate::text::span(shown, crate::theme::HEADING)
}
