//! The configuration file, one module a section. `docs/configuration.md` describes every key.

mod access;
mod alerts;
mod channels;
mod fleet;
mod hbase;
mod host;
mod http;
mod logs;
mod mistake;
mod setup;
mod store;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use jiff::tz::TimeZone;
use regionwatch_patterns::Catalogue;
use serde::Deserialize;

pub(crate) use access::Access;
pub use alerts::*;
pub use channels::*;
pub use fleet::*;
pub use hbase::*;
pub use host::*;
pub use http::*;
pub use logs::*;
pub use mistake::{Mistake, require};
pub use setup::Setup;
pub use store::*;

pub const DEFAULT_FILE: &str = "/etc/regionwatch/regionwatch.toml";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    pub cluster: Option<String>,
    pub state_dir: PathBuf,
    /// The group whose members may use the socket and read the store.
    pub group: Option<String>,
    pub logs: Logs,
    pub store: Store,
    pub host: Host,
    pub hbase: Hbase,
    pub alerts: Alerts,
    pub email: Option<Email>,
    pub webhook: Option<Webhook>,
    pub slack: Option<Webhook>,
    pub teams: Option<Webhook>,
    pub pagerduty: Option<PagerDuty>,
    pub alertmanager: Option<Alertmanager>,
    pub http: Http,
    pub fleet: Option<Fleet>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            file: None,
            cluster: None,
            state_dir: "/var/lib/regionwatch".into(),
            group: None,
            logs: Logs::default(),
            store: Store::default(),
            host: Host::default(),
            hbase: Hbase::default(),
            alerts: Alerts::default(),
            email: None,
            webhook: None,
            slack: None,
            teams: None,
            pagerduty: None,
            alertmanager: None,
            http: Http::default(),
            fleet: None,
        }
    }
}

impl Config {
    /// Reads the given file, or else the default one if it exists.
    pub fn load(file: Option<&Path>) -> anyhow::Result<Config> {
        let default = Path::new(DEFAULT_FILE);
        // A default file that we may not look at is an error below, not an empty configuration.
        let Some(file) = file.or(default.try_exists().unwrap_or(true).then_some(default)) else {
            return Ok(Config::default());
        };
        let text = crate::text::read(file)
            .with_context(|| format!("cannot read the configuration {}", file.display()))?;
        let mut config = Config::parse(&text, &file.to_string_lossy())?;
        config.file = Some(file.to_owned());
        config.resolve_paths(file.parent().unwrap_or(file));
        Ok(config)
    }

    /// Paths start from the file's folder, so that they mean the same wherever a command is run.
    fn resolve_paths(&mut self, folder: &Path) {
        let Config { state_dir, logs, http, hbase, email, pagerduty, alertmanager, .. } = self;
        let mut files = vec![&mut logs.signatures_dir, &mut http.cert_file, &mut http.key_file];
        files.extend([&mut http.read_token_file, &mut http.write_token_file]);
        files.extend([&mut hbase.capacity_file, &mut hbase.ca_file, &mut hbase.keytab]);
        files.extend(email.iter_mut().flat_map(|it| [&mut it.password_file, &mut it.ca_file]));
        for hook in [&mut self.webhook, &mut self.slack, &mut self.teams].into_iter().flatten() {
            files.extend([&mut hook.url_file, &mut hook.token_file, &mut hook.ca_file]);
        }
        files.extend(
            pagerduty.iter_mut().flat_map(|it| [&mut it.routing_key_file, &mut it.ca_file]),
        );
        files.extend(alertmanager.iter_mut().flat_map(|it| [&mut it.token_file, &mut it.ca_file]));
        files.extend(self.fleet.iter_mut().flat_map(Fleet::files));
        let paths = files.into_iter().flatten().chain(logs.paths.iter_mut().flatten());
        for path in paths.chain([state_dir]) {
            *path = match (path.strip_prefix("~"), std::env::home_dir()) {
                (Ok(below), Some(home)) => home.join(below),
                _ => folder.join(&path),
            };
        }
    }

    /// `name` is what errors call the text.
    pub fn parse(text: &str, name: &str) -> anyhow::Result<Config> {
        mistake::check_encoding(name, text)?;
        let config: Config = toml::from_str(text)
            .map_err(|error| mistake::point_at(name, text, error.span(), error.message()))?;
        config.check().map_err(|mistake| mistake.locate(name, text))?;
        Ok(config)
    }

    /// The rules that the types alone do not hold.
    fn check(&self) -> Result<(), Mistake> {
        require(!self.state_dir.as_os_str().is_empty(), "state_dir", "give a folder")?;
        self.logs.check()?;
        self.store.check()?;
        self.hbase.check()?;
        self.check_alerts()?;
        self.host.check()?;
        self.http.check()?;
        self.check_fleet()?;
        Ok(())
    }

    /// The zone of the times in the logs.
    pub fn zone(&self) -> TimeZone {
        self.logs.timezone.clone().unwrap_or_else(TimeZone::system)
    }

    /// The built-in signatures, with those in `logs.signatures_dir`.
    pub fn catalogue(&self) -> anyhow::Result<Arc<Catalogue>> {
        match &self.logs.signatures_dir {
            Some(folder) => Ok(Catalogue::with_user_files(&signature_files(folder)?)?),
            None => Ok(Catalogue::builtin()),
        }
    }

    /// What this agent calls its host.
    pub fn node(&self) -> String {
        self.fleet.as_ref().and_then(|fleet| fleet.node.clone()).unwrap_or_else(crate::hostname)
    }
}
