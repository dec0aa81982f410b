//! `regionwatch test-alerts`

use std::process::ExitCode;

use anstream::println;
use anyhow::ensure;
use regionwatch_service::config::{Channel, Config};
use regionwatch_service::outbox::{Outcome, send_test};

#[derive(clap::Args)]
pub struct Args {
    /// Test only these [default: all that are configured]
    #[arg(value_name = "CHANNEL", value_parser = Channel::ALL.map(Channel::as_str))]
    channels: Vec<String>,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let destinations = config.alert_policy().destinations;
    let (mut tried, mut failed) = (0, 0);
    for channel in Channel::ALL {
        let names = destinations.iter().map(|it| it.name.clone());
        let to = Vec::from_iter(names.filter(|name| Channel::of_destination(name) == channel));
        let is_named = args.channels.iter().any(|name| name == channel.as_str());
        if !(is_named || args.channels.is_empty() && !to.is_empty()) {
            continue;
        }
        let outcome = send_test(&config, channel, &to)?;
        for name in &to {
            let failure = match &outcome {
                Outcome::Answered(refusals) => {
                    refusals.iter().find(|it| it.to == *name).map(|it| &it.reason)
                }
                Outcome::Failed(reason) | Outcome::Throttled(reason, _) => Some(reason),
            };
            println!("{name}: {}", failure.map_or("taken.".into(), |it| format!("FAILED. {it}")));
            (tried, failed) = (tried + 1, failed + usize::from(failure.is_some()));
        }
    }
    ensure!(tried > 0, "the configuration has no channel to test");
    ensure!(failed == 0, "{failed} of {tried} test messages were not taken");
    Ok(ExitCode::SUCCESS)
}
