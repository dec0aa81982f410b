//! The arguments that say which logs to read, which `scan` and `balance` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::tz::TimeZone;
use regionwatch_engine::balance;
use regionwatch_engine::cluster::Snapshot;
use regionwatch_engine::{Engine, Settings};
use regionwatch_patterns::Time;
use regionwatch_service::config::{Config, Hbase, parse_zone};
use regionwatch_service::input::scan::{self, Scanned};
use regionwatch_service::poll;

/// A scan shorter than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(clap::Args)]
pub struct Inputs {
    /// Log files, compressed or not, folders, tar or zip archives, or - for standard input
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Leave out findings before this time, such as "2024-05-01 12:00:00", or 2h for two hours ago
    #[arg(long, value_name = "T")]
    since: Option<String>,
    /// Stop at this time
    #[arg(long, value_name = "T")]
    until: Option<String>,
    /// The zone of the times in the logs, such as Europe/Paris [default: this host's]
    #[arg(long, value_name = "Z", value_parser = parse_zone)]
    timezone: Option<TimeZone>,
    /// Saved output of the shell's `status 'detailed'`, or REST cluster status, taken as the state
    /// when the logs end. Given twice, the earlier first, it also shows where the requests go
    #[arg(long, value_name = "FILE")]
    status: Vec<PathBuf>,
    /// The time between two --status files, such as 20m [default: by their modification times]
    #[arg(long, value_name = "TIME", requires = "status", value_parser = humantime::parse_duration)]
    apart: Option<Duration>,
    /// Ask this master's web port, such as http://master1:16010, and its region servers; may be
    /// repeated for backup masters
    #[arg(long, value_name = "URL", conflicts_with = "status")]
    master: Vec<String>,
    /// With --master: read the log of every daemon in the cluster through its web port
    #[arg(long, requires = "master")]
    pull_logs: bool,
    /// Capacity rules: lines of a host regex and the most regions that such a host should hold
    #[arg(long, value_name = "FILE")]
    capacity: Option<PathBuf>,
}

impl Inputs {
    /// Whether there is anything to read.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.status.is_empty() && self.master.is_empty()
    }

    /// Whether anything was said about how to read.
    pub fn has_options(&self) -> bool {
        self.capacity.is_some()
            || self.since.is_some()
            || self.until.is_some()
            || self.timezone.is_some()
    }

    /// An error if logs were all that was given, and none could be read.
    pub fn check(&self, scanned: &Scanned) -> anyhow::Result<()> {
        let has_listing = !self.status.is_empty() || !self.master.is_empty() && !self.pull_logs;
        if has_listing { Ok(()) } else { scanned.check() }
    }

    /// Reads it all into a new engine.
    pub fn load(&self, config: &Config) -> anyhow::Result<(Engine, Scanned)> {
        let zone = self.timezone.clone().unwrap_or_else(|| config.zone());
        let time = |flag: &str, text: &Option<String>| {
            let parsed = text.as_deref().map(|text| parse_time(text, &zone));
            parsed.transpose().with_context(|| flag.to_owned())
        };
        let (since, until) = (time("--since", &self.since)?, time("--until", &self.until)?);
        ensure!(until.is_none() || since <= until, "--since is later than --until");
        let mut config = config.clone();
        config.hbase.capacity_file = self.capacity.clone().or(config.hbase.capacity_file);
        let balance = balance::Settings { zone: zone.clone(), ..config.balance()? };
        // Before the logs, so that a mistake shows at once.
        let listing = match self.listing(&config.hbase) {
            // A backup master still leads to the logs, which say why none is active.
            Err(_) if self.pull_logs => Vec::new(),
            listing => listing?,
        };
        let cluster = config.cluster.clone();
        let settings = Settings { cluster, zone, since, until, balance };
        let mut engine = Engine::new(config.catalogue()?, settings);
        let sources = scan::find(&self.paths);

        let style =
            ProgressStyle::with_template("reading {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar =
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style);
        let scanned = scan::read(sources?, &mut engine, |done, total| {
            if bar.elapsed() > PATIENCE {
                bar.set_length(total.max(done));
                bar.set_position(done);
            }
        });
        bar.finish_and_clear();
        let mut scanned = scanned?;
        if self.pull_logs {
            let is_given = |_: &str, name: &str| scanned.files.iter().any(|it| it.ends_with(name));
            let hbase = self.hbase(&config.hbase);
            scanned.pulled = poll::pull_once(&hbase, &mut engine, &mut scanned.input, &is_given)?;
            // With no log either, the reason is that no master answers.
            if scanned.input.files == 0 && listing.is_empty() {
                self.listing(&config.hbase)?;
            }
        }
        for listing in listing {
            engine.cluster_mut().observe_snapshot(listing);
        }
        Ok((engine, scanned))
    }

    /// The cluster's own account of its regions, if one was given.
    fn listing(&self, hbase: &Hbase) -> anyhow::Result<Vec<Snapshot>> {
        if !self.master.is_empty() {
            return Ok(vec![poll::once(&self.hbase(hbase))?]);
        }
        let read = self.status.iter().map(|path| poll::read_status(path));
        let mut listings = read.collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(listings.len() <= 2, "give --status once or twice");
        if let [earlier, later] = &self.status[..] {
            let (earlier, later) = (earlier.metadata()?.modified()?, later.metadata()?.modified()?);
            let apart = self.apart.unwrap_or(later.duration_since(earlier).unwrap_or_default());
            ensure!(
                apart >= balance::sustained(),
                "the second --status must be at least {} later than the first. If the files' times \
                 do not show how far apart they were taken, say so with --apart",
                regionwatch_patterns::spoken(balance::sustained())
            );
            listings[1].interval = Some(apart);
        }
        Ok(listings)
    }

    fn hbase(&self, configured: &Hbase) -> Hbase {
        Hbase { masters: self.master.clone(), rest: None, ..configured.clone() }
    }
}

/// A time as a log writes it, one with an offset, a date, or a length of time ago.
pub fn parse_time(text: &str, zone: &TimeZone) -> anyhow::Result<Time> {
    let text = text.trim();
    if let Ok(ago) = humantime::parse_duration(text.strip_suffix(" ago").unwrap_or(text)) {
        return Ok(regionwatch_service::now() - ago);
    }
    if let Ok(time) = text.parse::<Time>() {
        return Ok(time);
    }
    let civil = text.parse().ok().with_context(|| {
        format!("`{text}` is not a time: write it like \"2024-05-01 12:00:00\", or like 2h for two hours ago")
    })?;
    Ok(zone.to_timestamp(civil)?.into())
}
