//! What `watch`, `top` and `scan --tui` share: the dashboard's flags, and starting it.

use anyhow::{Context, ensure};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_tui::Options;

pub const USE_STATUS: &str = "`regionwatch status` prints a running agent's report.";

#[derive(clap::Args)]
pub struct Screen {
    /// Draw the dashboard with ASCII only [default: when the locale is not UTF-8]
    #[arg(long)]
    ascii: bool,
}

impl Screen {
    /// Fails before any work is done, if there is no terminal. `instead` says what needs none.
    pub fn check(&self, instead: &str) -> anyhow::Result<()> {
        ensure!(regionwatch_tui::has_terminal(), "the dashboard needs a terminal. {instead}");
        Ok(())
    }

    pub fn show(
        &self,
        ask: impl Fn(Request) -> anyhow::Result<Response> + Send + Sync + 'static,
    ) -> anyhow::Result<()> {
        let mut options = Options::from_environment();
        options.ascii |= self.ascii;
        let ask = move |request| ask(request).map_err(|error| format!("{error:#}"));
        regionwatch_tui::run(ask, options).context("the dashboard cannot go on")
    }
}
