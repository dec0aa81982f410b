//! `regionwatch check-config`

use std::process::ExitCode;

use anstream::println;
use regionwatch_service::config::{Config, DEFAULT_FILE, Setup};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, config: Config) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(config)?;
    match &setup.config.file {
        Some(file) => println!("{} is valid.", file.display()),
        None => println!("There is no {DEFAULT_FILE}, so the defaults apply."),
    }
    Ok(ExitCode::SUCCESS)
}
