//! `regionwatch history`

use std::process::ExitCode;

use anyhow::{Context, bail};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{Incident, SCHEMA};
use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;

use crate::inputs::parse_time;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// Leave out incidents that ended before this time, such as 2024-05-01, or 30d for 30 days ago
    #[arg(long, value_name = "T")]
    since: Option<String>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let zone = config.zone();
    let since = args.since.map(|text| parse_time(&text, &zone)).transpose().context("--since")?;
    let incidents = ask(&Client::connect(&config, &args.remote)?, Request::History { since })?;
    match args.json {
        true => print::json(&serde_json::json!({"schema": SCHEMA, "incidents": incidents}))?,
        false => print::history(&incidents, &zone)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn ask(client: &Client, request: Request) -> anyhow::Result<Vec<Incident>> {
    match client.ask(request)? {
        Response::Incidents(incidents) => Ok(incidents),
        Response::Refused(reason) => bail!(reason),
        _ => bail!("the agent did not list its incidents"),
    }
}
