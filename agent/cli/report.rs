//! `regionwatch report`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;
use regionwatch_engine::report::Report;
use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;
use regionwatch_service::postmortem::Format;

use crate::inputs::Inputs;
use crate::{postmortem, scan};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Only this incident, which may be a past one of the agent's; the beginning of its id will do
    #[arg(long, value_name = "ID")]
    incident: Option<String>,
    /// HTML is one file that needs no network
    #[arg(long, value_enum, default_value = "html")]
    format: Format,
    /// Give hosts, addresses, users and tables made-up names
    #[arg(long, alias = "anonymize")]
    anonymise: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let id = args.incident.as_deref();
    let mut page = if args.inputs.is_empty() {
        ensure!(
            !args.inputs.has_options(),
            "these options need logs to read: give a file or folder"
        );
        let client = Client::connect(&config, &args.remote)?;
        postmortem::gather(&|request| client.ask(request), id)?
    } else {
        let (mut engine, scanned) = args.inputs.load(&config)?;
        args.inputs.check(&scanned)?;
        let report = Report { input: scanned.input, ..engine.report(None) };
        postmortem::gather(&scan::answers(&engine, report, (scanned.files, scanned.pulled)), id)?
    };
    page.anonymous = args.anonymise;
    io::stdout().write_all(page.write(args.format)?.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
