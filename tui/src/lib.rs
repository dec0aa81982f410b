//! Draws a report, and turns keys into commands.
//!
//! [`App`] is the whole dashboard without a terminal, a clock or an agent: it takes keys and
//! answers, draws into a buffer, and says what it wants to know next. [`run`] joins it to all three.

mod action;
mod app;
mod chrome;
mod cursor;
mod dialog;
mod filters;
mod help;
mod key;
mod link;
mod model;
mod names;
mod options;
mod panels;
mod scroll;
mod terminal;
mod text;
mod theme;
mod views;

pub use app::App;
pub use options::Options;
pub use terminal::{has_terminal, run};

/// What the agent said, or why it could not be asked.
pub type Answer = Result<regionwatch_engine::protocol::Response, String>;
