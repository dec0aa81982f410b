//! The command line: one file a command.

mod ack;
mod balance;
mod check_config;
mod completions;
mod demo;
mod doctor;
mod history;
mod inputs;
mod man;
mod postmortem;
mod print;
mod report;
mod run;
mod scan;
mod screen;
mod signatures;
mod silence;
mod status;
mod test_alerts;
mod test_email;
mod top;
mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use regionwatch_service::config::Config;

/// Finds out why HBase and Hadoop are failing, and when to run the balancer
#[derive(Parser)]
#[command(name = "regionwatch", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The configuration [default: /etc/regionwatch/regionwatch.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Follow logs in the dashboard, with no configuration needed
    Watch(watch::Args),
    /// Show the running agent in the dashboard
    Top(top::Args),
    /// Audit this host and its Hadoop and HBase settings
    Doctor(doctor::Args),
    /// List, explain and test the failure signatures
    Signatures(signatures::Args),
    /// Diagnose logs at rest
    Scan(scan::Args),
    /// Write a post-mortem, of logs at rest or of the running agent's incidents
    Report(report::Args),
    /// Run the agent alone, as systemd does
    Run(run::Args),
    /// Show the running agent's report
    Status(status::Args),
    /// List the running agent's past incidents, and those that recur
    History(history::Args),
    /// Say whether to balance regions, and plan the moves
    Balance(balance::Args),
    /// Keep matching incidents from being sent for a while, or list the silences
    Silence(silence::Args),
    /// Say that an incident is being dealt with, which stops its reminders
    Ack(ack::Args),
    /// Check the configuration and the files that it names
    CheckConfig(check_config::Args),
    /// Send a test message through every channel, and explain each failure
    TestAlerts(test_alerts::Args),
    /// Send a test mail, and explain a failure
    TestEmail(test_email::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Write the manual pages
    #[command(hide = true)]
    Man(man::Args),
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let config = Config::load(cli.config.as_deref());
    match cli.command {
        Command::Watch(args) => watch::run(args, config),
        Command::Top(args) => top::run(args, config?),
        Command::Doctor(args) => doctor::run(args),
        Command::Signatures(args) => signatures::run(args, config?),
        Command::Scan(args) => scan::run(args, config?),
        Command::Report(args) => report::run(args, config?),
        Command::TestAlerts(args) => test_alerts::run(args, config?),
        Command::Run(args) => run::run(args, config?),
        Command::Status(args) => status::run(args, config),
        Command::History(args) => history::run(args, config?),
        Command::Balance(args) => balance::run(args, config?),
        Command::Silence(args) => silence::run(args, config?),
        Command::Ack(args) => ack::run(args, config?),
        Command::CheckConfig(args) => check_config::run(args, config?),
        Command::TestEmail(args) => test_email::run(args, config?),
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Man(args) => man::run(args, Cli::command()),
    }
}

fn main() -> ExitCode {
    regionwatch_service::net::install_crypto();
    match run(Cli::parse()) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Whether a reader such as `head` has seen enough. Commands print with `writeln!(..)?` or
/// `anstream::println!`, since `println!` would panic then. An error with context is about
/// something other than our output.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next();
    let io = outermost.and_then(|error| error.downcast_ref::<io::Error>()).map(io::Error::kind);
    let json = outermost.and_then(|error| error.downcast_ref::<serde_json::Error>());
    io.or(json.and_then(serde_json::Error::io_error_kind)) == Some(io::ErrorKind::BrokenPipe)
}
