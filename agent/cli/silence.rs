//! `regionwatch silence`

use std::process::ExitCode;
use std::time::Duration;

use anstream::println;
use regionwatch_engine::protocol::Request;
use regionwatch_engine::report::{Report, Silence};
use regionwatch_patterns::spoken;
use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;

use crate::ack::{change, user};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").multiple(true))]
pub struct Args {
    /// Incidents on this host or server and no other; may be repeated
    #[arg(long, group = "subject", value_name = "HOST")]
    server: Vec<String>,
    /// Incidents of this family, unless it causes something critical
    #[arg(long, group = "subject")]
    family: Option<String>,
    /// This incident, by its id or the beginning of that
    #[arg(long, group = "subject", value_name = "ID")]
    incident: Option<String>,
    /// Every incident
    #[arg(long, group = "subject", conflicts_with_all = ["server", "family", "incident"])]
    all: bool,
    /// For how long, such as 30m, 2h or 1d
    #[arg(long = "for", requires = "subject", default_value = "2h", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    length: Duration,
    /// Why, for whoever comes next
    #[arg(long, requires = "subject", value_name = "TEXT")]
    comment: Option<String>,
    /// End this silence now
    #[arg(long, conflicts_with = "subject", value_name = "ID")]
    remove: Option<String>,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config, &args.remote)?;
    let has_subject =
        args.all || !args.server.is_empty() || args.family.is_some() || args.incident.is_some();
    if let Some(id) = args.remove {
        change(&client, Request::Unsilence { id })?;
    } else if has_subject {
        let silence = Silence {
            incident: args.incident,
            family: args.family,
            until: regionwatch_service::now() + args.length,
            by: user(),
            comment: args.comment.unwrap_or_default(),
            ..Silence::default()
        };
        let mut servers: Vec<_> = args.server.into_iter().map(Some).collect();
        servers.resize(servers.len().max(1), None);
        for server in servers {
            change(&client, Request::Silence(Silence { server, ..silence.clone() }))?;
        }
    } else {
        list(&client.report()?);
    }
    Ok(ExitCode::SUCCESS)
}

fn list(report: &Report) {
    let silences = report.agent.as_ref().map_or(&[][..], |agent| &agent.silences);
    if silences.is_empty() {
        println!("Nothing is silenced.");
    }
    for silence in silences {
        let left = spoken(silence.until.since(regionwatch_service::now()));
        let why = if silence.comment.is_empty() { "" } else { ": " };
        let Silence { id, by, comment, .. } = silence;
        println!("{id:4} {}, for another {left}, by {by}{why}{comment}", silence.subject());
    }
}
