//! The configuration together with the files that it names, read and checked in one go so that a
//! reload is taken whole or not at all.

use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::tz::TimeZone;
use nix::unistd::{Gid, Group};
use regionwatch_engine::Settings;
use regionwatch_patterns::{Catalogue, ReadOptions, Time};

use super::{Access, Config};

pub struct Setup {
    pub config: Config,
    pub catalogue: Arc<Catalogue>,
    pub zone: TimeZone,
    pub node: String,
    pub(crate) settings: Settings,
    pub(crate) group: Option<Gid>,
    /// None without a listener.
    pub(crate) http: Option<Arc<Access>>,
}

impl Setup {
    pub fn load(config: Config) -> anyhow::Result<Setup> {
        Setup::read(config, true)
    }

    /// For an agent that listens nowhere and sends nothing, whose user may not read the secrets.
    pub fn without_secrets(config: Config) -> anyhow::Result<Setup> {
        Setup::read(config, false)
    }

    fn read(config: Config, is_served: bool) -> anyhow::Result<Setup> {
        let zone = config.zone();
        let settings = Settings {
            cluster: config.cluster.clone(),
            zone: zone.clone(),
            balance: config.balance()?,
            ..Settings::default()
        };
        let http = config.http.listen.filter(|_| is_served).map(|_| Access::load(&config.http));
        let catalogue = config.catalogue()?;
        if is_served {
            config.check_alert_files(&catalogue)?;
            config.fleet.iter().try_for_each(|fleet| fleet.check_files())?;
        }
        Ok(Setup {
            catalogue,
            zone,
            node: config.node(),
            settings,
            group: config.group.as_deref().filter(|_| is_served).map(group).transpose()?,
            http: http.transpose()?.map(Arc::new),
            config,
        })
    }

    /// Refuses what only a restart can change.
    pub(crate) fn may_follow(&self, old: &Setup) -> anyhow::Result<()> {
        let (new, old) = (&self.config, &old.config);
        for (key, is_same) in [
            ("state_dir", new.state_dir == old.state_dir),
            ("group", new.group == old.group),
            ("[fleet]", new.fleet == old.fleet),
        ] {
            ensure!(is_same, "{key} has changed, which takes a restart");
        }
        Ok(())
    }

    pub fn read_options(&self, now: Time) -> ReadOptions {
        ReadOptions { zone: self.zone.clone(), now, host: Some(self.node.clone()) }
    }
}

fn group(name: &str) -> anyhow::Result<Gid> {
    let found =
        Group::from_name(name).with_context(|| format!("cannot look up the group {name}"))?;
    found.map(|group| group.gid).with_context(|| format!("group: this host has no group `{name}`"))
}
