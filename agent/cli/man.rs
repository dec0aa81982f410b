//! `regionwatch man`, which the packages are built with.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap_mangen::Man;

/// The sections of the main page that the command line's own help does not give.
const MORE: &str = include_str!("man.roff");

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the pages, one a command
    folder: PathBuf,
}

pub fn run(args: Args, command: clap::Command) -> anyhow::Result<ExitCode> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    write_pages(&command, MORE, &args)?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &clap::Command, more: &str, args: &Args) -> anyhow::Result<()> {
    let source = concat!("regionwatch ", env!("CARGO_PKG_VERSION"));
    let page = Man::new(command.clone()).source(source);
    let mut text = Vec::new();
    page.render(&mut text)?;
    text.extend(more.as_bytes());
    let path = args.folder.join(page.get_filename());
    fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, ".SH SEE ALSO\n.BR regionwatch (1)\n", args))
}
