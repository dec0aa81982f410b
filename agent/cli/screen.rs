//! What `watch`, `top` and `scan --tui` share: the dashboard's flags, and starting it.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, ensure};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_service::postmortem::Format;
use regionwatch_tui::Options;

use crate::postmortem::{self, Ask};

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
        let ask = Arc::new(ask);
        let asker = ask.clone();
        let save =
            move |id: &str| save_post_mortem(&*asker, id).map_err(|error| format!("{error:#}"));
        options.save_post_mortem = Some(Arc::new(save));
        let ask = move |request| ask(request).map_err(|error| format!("{error:#}"));
        regionwatch_tui::run(ask, options).context("the dashboard cannot go on")
    }
}

/// Returns what to tell the user.
fn save_post_mortem(ask: Ask, id: &str) -> anyhow::Result<String> {
    let page = postmortem::gather(ask, Some(id))?.write(Format::Html)?;
    let time = regionwatch_service::now().format(&jiff::tz::TimeZone::system(), "%Y%m%d-%H%M%S");
    let id = id.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let path = std::path::absolute(format!("post-mortem-{id}-{time}.html"))?;
    let written = std::fs::File::create_new(&path).and_then(|mut it| it.write_all(page.as_bytes()));
    written.with_context(|| format!("Cannot write {}", path.display()))?;
    Ok(format!("Saved {}.", path.display()))
}
