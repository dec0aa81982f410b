//! `balance`: whether to balance, and how.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use jiff::tz::TimeZone;
use regionwatch_engine::balance::{is_meant, script};
use regionwatch_engine::protocol::{PlanOptions, Request, Response};
use regionwatch_engine::report::{Report, ServerState};
use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;

use crate::inputs::Inputs;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Print the whole report as JSON
    #[arg(long)]
    json: bool,
    /// Print the plan as commands for `hbase shell`
    #[arg(long, conflicts_with = "json")]
    script: bool,
    /// List every server and every move
    #[arg(long, conflicts_with_all = ["json", "script"])]
    all: bool,
    /// Plan at most this many moves, those off the fullest servers first
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_moves: Option<u32>,
    /// Send no regions to this host, host:port or server; may be repeated
    #[arg(long, value_name = "HOST")]
    exclude: Vec<String>,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(args: Args, mut config: Config) -> anyhow::Result<ExitCode> {
    let max_moves = args.max_moves.map(|most| most as usize);
    let request = Request::Plan(PlanOptions { exclude: args.exclude.clone(), max_moves });
    let needs_plan = max_moves.is_some() || !args.exclude.is_empty();
    let (mut report, plan) = if args.inputs.is_empty() {
        ensure!(
            !args.inputs.has_options(),
            "--capacity, --since, --until and --timezone need logs, --status or --master; a \
             running agent goes by its own configuration"
        );
        let client = Client::connect(&config, &args.remote)?;
        (client.report()?, needs_plan.then(|| client.ask(request)).transpose()?)
    } else {
        ensure!(args.remote.url.is_none(), "give either --url, or logs, --status or --master");
        config.hbase.ca_file = args.remote.ca_file.or(config.hbase.ca_file);
        let (mut engine, scanned) = args.inputs.load(&config)?;
        args.inputs.check(&scanned)?;
        let report = Report { input: scanned.input, ..engine.report(None) };
        (report, needs_plan.then(|| engine.answer(&request, None)).flatten())
    };

    for given in &args.exclude {
        let mut live = report.servers.iter().filter(|server| server.state == ServerState::Live);
        let is_known = live.any(|server| is_meant(given, &server.name));
        ensure!(is_known, "--exclude {given}: no live region server has that name");
    }
    match plan {
        Some(Response::Plan { balance, .. }) => report.balance = balance,
        Some(Response::Refused(why)) => bail!(why),
        Some(_) => bail!("the agent did not answer with a plan"),
        None => {}
    }
    if args.script {
        // Written here, so that an agent on another host gives names and never commands.
        io::stdout()
            .write_all(script(&report.balance, report.hbase_version.as_deref()).as_bytes())?;
    } else if args.json {
        print::json(&report)?;
    } else {
        let zone = report.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
        print::plan(&report, &zone.unwrap_or_else(TimeZone::system), args.all)?;
    }
    Ok(ExitCode::SUCCESS)
}
