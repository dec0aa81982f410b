//! `regionwatch test-email`

use std::process::ExitCode;

use anstream::println;
use anyhow::{anyhow, bail};
use regionwatch_service::config::{Channel, Config, parse_mailbox};
use regionwatch_service::outbox::{Outcome, send_test};

#[derive(clap::Args)]
pub struct Args {
    /// Send to this address only [default: everyone in email.to and in the routes]
    #[arg(long, value_name = "ADDRESS")]
    to: Vec<String>,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let mut to = Vec::new();
    for text in &args.to {
        to.push(parse_mailbox(text).map_err(|error| anyhow!(error))?.email.to_string());
    }
    if to.is_empty() {
        let names = config.alert_policy().destinations.into_iter().map(|it| it.name);
        to.extend(names.filter(|name| Channel::of_destination(name) == Channel::Email));
    }
    let refusals = match send_test(&config, Channel::Email, &to)? {
        Outcome::Answered(refusals) => refusals,
        Outcome::Failed(reason) | Outcome::Throttled(reason, _) => {
            bail!("no mail was sent. {reason}")
        }
    };
    for address in to.iter().filter(|address| refusals.iter().all(|it| it.to != **address)) {
        println!("The server took the message for {address}.");
    }
    let reasons: Vec<String> = (refusals.iter())
        .map(|refusal| format!("no mail was sent to {}. {}", refusal.to, refusal.reason))
        .collect();
    if reasons.is_empty() { Ok(ExitCode::SUCCESS) } else { bail!(reasons.join("\nerror: ")) }
}
