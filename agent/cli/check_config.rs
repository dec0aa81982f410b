//! `regionwatch check-config`

use std::process::ExitCode;

use anstream::println;
use regionwatch_service::agent::{Options, Setup};
use regionwatch_service::config::{Config, DEFAULT_FILE};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, config: Config) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(config, &Options::default())?;
    match &setup.config.file {
        Some(file) => println!("{} is valid.", file.display()),
        None => println!("There is no {DEFAULT_FILE}, so the defaults apply."),
    }
    Ok(ExitCode::SUCCESS)
}
