//! `scan`: diagnose logs at rest.

use std::process::ExitCode;

use anyhow::ensure;
use regionwatch_engine::report::Report;
use regionwatch_patterns::Severity;
use regionwatch_service::config::Config;

use crate::inputs::Inputs;
use crate::print;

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
    let (mut engine, scanned) = args.inputs.load(&config)?;
    let report = Report { input: scanned.input, ..engine.report(None) };
    if args.json {
        print::json(&report)?;
    } else {
        print::report(&report, &engine.settings().zone, args.all)?;
    }
    let fails = args.fail_on.is_some_and(|level| {
        report.incidents.iter().any(|incident| incident.severity >= level)
            || level == Severity::Info && !report.findings.is_empty()
    });
    Ok(ExitCode::from(u8::from(fails)))
}
