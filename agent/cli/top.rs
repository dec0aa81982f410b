//! `top`: the dashboard, attached to a running agent.

use std::process::ExitCode;

use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;

use crate::screen::{Screen, USE_STATUS};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    screen: Screen,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    args.screen.check(USE_STATUS)?;
    let client = Client::connect(&config, &args.remote)?;
    // A wrong address or token is an error now. An agent that goes away later is waited for.
    client.report()?;
    args.screen.show(move |request| client.ask(request))?;
    Ok(ExitCode::SUCCESS)
}
