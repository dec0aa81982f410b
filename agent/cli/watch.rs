//! `watch`: an agent and its dashboard in one process. It keeps nothing and alerts nobody.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use jiff::tz::TimeZone;
use regionwatch_engine::report::Report;
use regionwatch_engine::{Engine, Settings};
use regionwatch_service::agent::{self, Options};
use regionwatch_service::config::{Config, parse_zone, web_address};
use regionwatch_service::input::scan;

use crate::demo::Replay;
use crate::print;
use crate::screen::{Screen, USE_STATUS};

#[derive(clap::Args)]
pub struct Args {
    /// Log files, folders or patterns [default: those of the configuration, or this host's]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Replay the recorded logs of a cluster going wrong
    #[arg(long, conflicts_with = "paths")]
    demo: bool,
    /// Watch the whole cluster of this master, such as http://master1:16010, through its web ports
    #[arg(long, value_name = "URL", conflicts_with = "demo", value_parser = parse_master)]
    master: Vec<String>,
    /// The zone of the times in the logs, such as Europe/Paris [default: this host's]
    #[arg(long, value_name = "Z", value_parser = parse_zone)]
    timezone: Option<TimeZone>,
    #[command(flatten)]
    screen: Screen,
}

/// The demo needs no configuration, so a broken one does not stop it.
pub fn run(args: Args, config: anyhow::Result<Config>) -> anyhow::Result<ExitCode> {
    if args.demo {
        demo(&args.screen, args.timezone)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut config = config?;
    for path in args.paths.iter().filter(|path| !path.to_string_lossy().contains(['*', '?', '['])) {
        path.metadata().with_context(|| format!("cannot watch {}", path.display()))?;
    }
    args.screen.check(&format!("{USE_STATUS} `regionwatch scan PATH` diagnoses logs once."))?;
    if !args.paths.is_empty() {
        let paths = args.paths.iter().map(std::path::absolute);
        config.logs.paths = Some(paths.collect::<Result<_, _>>()?);
    }
    if !args.master.is_empty() {
        (config.hbase.masters, config.hbase.pull_logs) = (args.master, true);
        // This host need not be part of that cluster.
        config.host.enabled &= !args.paths.is_empty();
        config.logs.paths =
            config.logs.paths.filter(|_| !args.paths.is_empty()).or(Some(Vec::new()));
    }
    config.logs.timezone = args.timezone.or(config.logs.timezone);
    watch(&args.screen, config, Options::default())?;
    Ok(ExitCode::SUCCESS)
}

fn parse_master(text: &str) -> Result<String, String> {
    web_address(text).map(String::from)
}

fn watch(screen: &Screen, config: Config, options: Options) -> anyhow::Result<()> {
    let agent = agent::start(config, Options { temporary: true, ..options })?;
    // Nothing is kept, so quitting need not wait for the agent to finish its reading.
    screen.show(move |request| agent.ask(request))
}

fn demo(screen: &Screen, timezone: Option<TimeZone>) -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().prefix("regionwatch-demo-").tempdir();
    let folder = folder.context("the demo needs a temporary folder")?;
    let paths = vec![folder.path().to_owned()];
    let mut config = Config { cluster: Some("demo".into()), ..Config::default() };
    (config.logs.paths, config.logs.timezone) = (Some(paths.clone()), timezone);
    config.host.enabled = false;
    let replay = Replay::new(folder.path(), &config.zone())?;

    if regionwatch_tui::has_terminal() {
        let clock = replay.clock;
        std::thread::spawn(move || replay.play());
        let clock: agent::Clock = Arc::new(move || clock.now());
        let options = Options { replay: true, clock: Some(clock), ..Options::default() };
        return watch(screen, config, options);
    }
    replay.finish()?;
    let settings = Settings { zone: config.zone(), ..Settings::default() };
    let mut engine = Engine::new(config.catalogue()?, settings);
    let input = scan::read(scan::find(&paths)?, &mut engine, |_, _| {})?.input;
    anstream::println!(
        "This is a replay of a recorded cluster. In a terminal it plays in the dashboard;\n\
         without one, here is how it ends, as `regionwatch scan` and `regionwatch status` tell it.\n"
    );
    Ok(print::report(&Report { input, ..engine.report(None) }, &config.zone(), false)?)
}
