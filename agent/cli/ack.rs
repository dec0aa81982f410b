//! `regionwatch ack`

use std::process::ExitCode;

use anstream::println;
use anyhow::bail;
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;

#[derive(clap::Args)]
pub struct Args {
    /// The incident's id or its beginning, from a mail or from `status`
    #[arg(required = true, value_name = "INCIDENT")]
    incidents: Vec<String>,
    /// What is being done, for the others who are alerted
    #[arg(long, short = 'm', value_name = "TEXT", default_value = "", hide_default_value = true)]
    comment: String,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config, &args.remote)?;
    for incident in args.incidents {
        change(
            &client,
            Request::Acknowledge { incident, by: user(), comment: args.comment.clone() },
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Asks the agent for a change, and prints its answer.
pub fn change(client: &Client, request: Request) -> anyhow::Result<()> {
    match client.ask(request)? {
        Response::Done(text) => println!("{text}"),
        Response::Refused(reason) => bail!(reason),
        _ => bail!("the agent did not say whether it made the change"),
    }
    Ok(())
}

/// The person at the keyboard.
pub fn user() -> String {
    let mut names = ["SUDO_USER", "USER", "LOGNAME"].into_iter().flat_map(std::env::var);
    names.find(|name| !name.is_empty()).unwrap_or_else(|| "unknown".into())
}
