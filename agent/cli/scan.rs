//! `scan`: diagnose logs at rest.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use regionwatch_engine::Engine;
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::Report;
use regionwatch_patterns::{ReadOptions, Severity};
use regionwatch_service::Pulled;
use regionwatch_service::config::Config;
use regionwatch_service::input::logview;

use crate::inputs::Inputs;
use crate::print;
use crate::screen::Screen;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print every incident in full, and every finding
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Explore the report in the dashboard
    #[arg(long, conflicts_with_all = ["json", "all"])]
    tui: bool,
    #[command(flatten)]
    screen: Screen,
    /// Exit with status 1 if an incident is this severe: warning or critical. With info, any
    /// finding will do
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    ensure!(
        !args.inputs.is_empty(),
        "give a log file or folder, as in `regionwatch scan /var/log/hbase`"
    );
    if args.tui {
        args.screen.check("Without --tui, the report is printed.")?;
    }
    let (mut engine, scanned) = args.inputs.load(&config)?;
    let logs = (scanned.files.clone(), scanned.pulled.clone());
    let was_read = args.inputs.check(&scanned);
    let report = Report { input: scanned.input, ..engine.report(None) };
    // The system frees it at once, where dropping would visit every group of findings.
    let engine = Box::leak(Box::new(engine));
    if args.json {
        // Even if nothing was read, since it lists what was skipped and why.
        print::json(&report)?;
    }
    was_read?;
    if args.tui {
        args.screen.show(answers(engine, report.clone(), logs))?;
    } else if !args.json {
        print::report(&report, &engine.settings().zone, args.all)?;
    }
    let fails = args.fail_on.is_some_and(|level| {
        report.incidents.iter().any(|incident| incident.severity >= level)
            || level == Severity::Info && !report.findings.is_empty()
    });
    Ok(ExitCode::from(u8::from(fails)))
}

/// Answers as an agent would.
pub fn answers(
    engine: &Engine,
    report: Report,
    (files, pulled): (Vec<PathBuf>, Pulled),
) -> impl Fn(Request) -> anyhow::Result<Response> {
    let now = report.time.unwrap_or_else(regionwatch_service::now);
    let options = ReadOptions { zone: engine.settings().zone.clone(), now, host: None };
    move |request| {
        Ok(match request {
            Request::Report => Response::Report(Box::new(report.clone())),
            _ => engine.answer(&request, None).unwrap_or_else(|| {
                logview::answer(
                    &files,
                    &pulled,
                    engine.catalogue().clone(),
                    options.clone(),
                    &request,
                )
            }),
        })
    }
}
