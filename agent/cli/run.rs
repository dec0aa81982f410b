//! `regionwatch run`

use std::process::ExitCode;

use regionwatch_service::agent::{self, Handle, Options};
use regionwatch_service::config::Config;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, config: Config) -> anyhow::Result<ExitCode> {
    start_logging();
    // From here on, a signal waits for the agent instead of killing it.
    let signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let handle = agent::start(config, Options::default())?;
    let state_dir = handle.setup().config.state_dir.clone();
    tracing::info!(
        "regionwatch {} is running, with its state in {}",
        env!("CARGO_PKG_VERSION"),
        state_dir.display()
    );
    tell_systemd(&[NotifyState::Ready]);

    let signalled = handle.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || obey(signals, &signalled))?;
    handle.wait()?;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

fn start_logging() {
    let logger = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    // The NATS client logs every attempt to connect. The agent says once what is wrong.
    let quiet =
        Targets::new().with_default(LevelFilter::INFO).with_target("async_nats", LevelFilter::OFF);
    // The journal adds its own times.
    match std::env::var_os("JOURNAL_STREAM") {
        Some(_) => logger.without_time().finish().with(quiet).init(),
        None => logger.finish().with(quiet).init(),
    }
}

fn obey(mut signals: Signals, handle: &Handle) {
    let mut is_stopping = false;
    for signal in &mut signals {
        match signal {
            SIGHUP => reload(handle),
            // A second Ctrl-C does not wait. Nothing is lost but time.
            SIGINT if is_stopping => std::process::exit(130),
            _ => {
                is_stopping = true;
                tell_systemd(&[NotifyState::Stopping]);
                handle.begin_stop();
            }
        }
    }
}

fn reload(handle: &Handle) {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        tell_systemd(&[NotifyState::Reloading, now]);
    }
    match handle.reload(Config::load(handle.setup().config.file.as_deref())) {
        Ok(()) => tracing::info!("reloaded the configuration"),
        Err(error) => tracing::error!("keeping the earlier settings: {error:#}"),
    }
    tell_systemd(&[NotifyState::Ready]);
}

fn tell_systemd(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}
