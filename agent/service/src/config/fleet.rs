//! `[fleet]`: this agent's part in a cluster of agents.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use async_nats::{ConnectOptions, ServerAddr};
use regionwatch_engine::fleet::Timing;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

use super::{Config, Mistake, require};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Fleet {
    pub role: Role,
    pub node: Option<String>,
    pub servers: Vec<String>,

    /// Trusted instead of this host's authorities.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    /// A `.creds` file, as `nsc` makes.
    pub credentials_file: Option<PathBuf>,
    /// Allows a broker on another host without TLS or credentials.
    pub trusted_network: bool,

    #[serde(with = "humantime_serde")]
    pub heartbeat: Duration,
    pub spool_mib: u32,
    /// How long an edge reaches no collector before it sends its own alerts.
    #[serde(with = "humantime_serde")]
    pub alone_after: Duration,

    #[serde(with = "humantime_serde")]
    pub silent_after: Duration,
    #[serde(with = "humantime_serde")]
    pub forget_after: Duration,
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// These three are used only when the stream is created.
    pub replicas: Option<usize>,
    #[serde(with = "humantime_serde")]
    pub stream_retention: Duration,
    pub stream_mib: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Edge,
    Collector,
}

impl Default for Fleet {
    fn default() -> Fleet {
        Fleet {
            role: Role::Edge,
            node: None,
            servers: Vec::new(),
            ca_file: None,
            cert_file: None,
            key_file: None,
            user: None,
            password_file: None,
            credentials_file: None,
            trusted_network: false,
            heartbeat: Duration::from_secs(5),
            spool_mib: 64,
            alone_after: Duration::from_secs(5 * 60),
            silent_after: Duration::from_secs(30),
            forget_after: Duration::from_secs(7 * 86_400),
            lease: Duration::from_secs(15),
            replicas: None,
            stream_retention: Duration::from_secs(3 * 86_400),
            stream_mib: 1024,
        }
    }
}

/// Whether it can be a part of a subject, of a stream's name and of a key.
fn is_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

pub fn is_node_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_word)
}

impl Config {
    pub(super) fn check_fleet(&self) -> Result<(), Mistake> {
        let Some(fleet) = &self.fleet else { return Ok(()) };
        require(
            self.cluster.as_deref().is_none_or(|name| is_word(name) && name.len() <= 64),
            "cluster",
            "in a fleet it names the broker's subjects, so use only letters, digits, - and _",
        )?;
        let node = self.node();
        let why = format!("`{}` is not a host name, like rs1.example.com", node.escape_debug());
        require(is_node_name(&node), "fleet.node", why)?;
        fleet.check_access()?;
        fleet.check_limits()
    }
}

impl Fleet {
    /// A checked configuration loses none.
    pub fn addresses(&self) -> Vec<ServerAddr> {
        self.servers.iter().filter_map(|server| server.trim().parse().ok()).collect()
    }

    /// If anything asks for TLS, no broker is spoken to without it.
    pub fn uses_tls(&self) -> bool {
        self.ca_file.is_some()
            || self.cert_file.is_some()
            || self.addresses().iter().any(ServerAddr::tls_required)
    }

    pub fn replicas(&self) -> usize {
        self.replicas.unwrap_or(if self.servers.len() >= 3 { 3 } else { 1 })
    }

    pub fn timing(&self) -> Timing {
        Timing { silent_after: self.silent_after, forget_after: self.forget_after }
    }

    fn check_access(&self) -> Result<(), Mistake> {
        let (key, addresses) = ("fleet.servers", self.addresses());
        let is_usable = |it: &ServerAddr| !it.is_websocket() && !it.host().is_empty();
        require(
            !addresses.is_empty()
                && addresses.len() == self.servers.len()
                && addresses.iter().all(is_usable),
            key,
            "list the brokers, like [\"tls://nats1.example.com:4222\"]",
        )?;
        // The section is blamed, so that the message does not quote the password.
        require(
            addresses.iter().all(|it| it.username().is_none() && it.password().is_none()),
            "fleet",
            "take the login out of `servers`, and give it as user and password_file",
        )?;
        for (one, has_one, other, has_other) in [
            ("cert_file", self.cert_file.is_some(), "key_file", self.key_file.is_some()),
            ("user", self.user.is_some(), "password_file", self.password_file.is_some()),
        ] {
            let (given, missing) = if has_one { (one, other) } else { (other, one) };
            let why = format!("it needs {missing} beside it");
            require(has_one == has_other, &format!("fleet.{given}"), why)?;
        }
        let is_local = |host: &str| {
            host.eq_ignore_ascii_case("localhost")
                || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        };
        let remote = addresses.iter().map(ServerAddr::host).find(|host| !is_local(host));
        let Some(host) = remote.filter(|_| !self.trusted_network) else { return Ok(()) };
        let unless = "If nobody else can reach that network, set trusted_network = true";
        require(
            self.uses_tls(),
            key,
            format!(
                "log text would go to {host} in the clear. Write tls://, and give credentials. {unless}"
            ),
        )?;
        require(
            self.cert_file.is_some() || self.user.is_some() || self.credentials_file.is_some(),
            key,
            format!(
                "{host} would let anybody in. Give cert_file and key_file, user and password_file, \
                 or credentials_file. {unless}"
            ),
        )
    }

    fn check_limits(&self) -> Result<(), Mistake> {
        let beats = Duration::from_millis(100)..=Duration::from_secs(60);
        require(beats.contains(&self.heartbeat), "fleet.heartbeat", "give from 100ms to 1m")?;
        for (key, time) in [
            ("fleet.silent_after", self.silent_after),
            ("fleet.alone_after", self.alone_after),
            ("fleet.forget_after", self.forget_after),
        ] {
            let allowed = 3 * self.heartbeat..=Duration::from_secs(3650 * 86_400);
            require(allowed.contains(&time), key, "give from three heartbeats to ten years")?;
        }
        let why = "give more than silent_after, or no silent edge would be reported";
        require(self.forget_after > self.silent_after, "fleet.forget_after", why)?;
        let leases = Duration::from_secs(1)..=Duration::from_secs(3600);
        require(leases.contains(&self.lease), "fleet.lease", "give from 1s to 1h")?;
        require((1..=5).contains(&self.replicas()), "fleet.replicas", "give from 1 to 5")?;
        let ages = Duration::from_secs(5 * 60)..=Duration::from_secs(365 * 86_400);
        let why = "give from 5m to 365d";
        require(ages.contains(&self.stream_retention), "fleet.stream_retention", why)?;
        require(self.stream_mib >= 1, "fleet.stream_mib", "allow at least 1")?;
        require(self.spool_mib >= 1, "fleet.spool_mib", "allow at least 1")
    }

    pub(super) fn files(&mut self) -> [&mut Option<PathBuf>; 5] {
        let Fleet { ca_file, cert_file, key_file, password_file, credentials_file, .. } = self;
        [ca_file, cert_file, key_file, password_file, credentials_file]
    }

    /// The client reads these at each connection, where a mistake would look like an outage.
    pub fn check_files(&self) -> anyhow::Result<()> {
        for path in self.ca_file.iter().chain(&self.cert_file) {
            crate::net::certificates(path)?;
        }
        if let Some(path) = &self.key_file {
            PrivateKeyDer::from_pem_file(path)
                .with_context(|| format!("cannot read a private key from {}", path.display()))?;
        }
        self.connect_options().map(drop)
    }

    /// Options that hold the agent's TLS settings and credentials.
    pub(crate) fn connect_options(&self) -> anyhow::Result<ConnectOptions> {
        let mut options = ConnectOptions::new().require_tls(self.uses_tls());
        if let Some(path) = &self.ca_file {
            options = options.add_root_certificates(path.clone());
        }
        if let Some((cert, key)) = self.cert_file.clone().zip(self.key_file.clone()) {
            options = options.add_client_certificate(cert, key);
        }
        if let Some((user, path)) = self.user.clone().zip(self.password_file.as_ref()) {
            options = options.user_and_password(user, crate::text::read_secret(path)?);
        }
        if let Some(path) = &self.credentials_file {
            let name = path.display();
            let text = crate::text::read(path).with_context(|| format!("cannot read {name}"))?;
            options = (options.credentials(&text))
                .with_context(|| format!("{name} is not a NATS credentials file"))?;
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(keys: &str) -> Result<(), String> {
        let text = format!("[fleet]\n{keys}");
        Config::parse(&text, "test").map(drop).map_err(|error| error.to_string())
    }

    #[test]
    fn a_broker_on_another_host_takes_tls_and_credentials_or_a_trusted_network() {
        let (plain, tls) =
            ("servers = ['nats://n.example.com']", "servers = ['tls://n.example.com']");
        let login = "user = 'rs1'\npassword_file = 'p'";
        for keys in [
            "servers = ['nats://127.0.0.1:4222', ' localhost:4223 ', 'nats://[::1]']".to_owned(),
            format!("{plain}\ntrusted_network = true"),
            format!("{tls}\n{login}"),
            format!("{tls}\ncredentials_file = 'c'"),
            format!("{plain}\ncert_file = 'c'\nkey_file = 'k'"),
        ] {
            assert_eq!(verdict(&keys), Ok(()), "{keys}");
        }
        for (keys, why) in [
            (plain.to_owned(), "in the clear"),
            (format!("{plain}\n{login}"), "in the clear"),
            ("servers = ['127.0.0.1', 'localhost.example.com']".to_owned(), "in the clear"),
            (tls.to_owned(), "let anybody in"),
            (format!("{plain}\nca_file = 'c'"), "let anybody in"),
        ] {
            let error = verdict(&keys).unwrap_err();
            assert!(error.contains(why) && error.contains("line 2"), "{error}");
        }
    }

    #[test]
    fn mistakes_name_their_key_and_quote_no_password() {
        let local = "servers = ['127.0.0.1']";
        for (keys, key) in [
            (String::new(), "fleet.servers"),
            ("servers = ['http://127.0.0.1']".to_owned(), "fleet.servers"),
            ("servers = ['nats://rs1:hunter2@127.0.0.1']".to_owned(), "password_file"),
            (format!("{local}\nnode = 'rs1.*'"), "fleet.node"),
            (format!("{local}\nnode = 'rs1._'"), "fleet.node"),
            (format!("{local}\nkey_file = 'k'"), "fleet.key_file: it needs cert_file"),
            (format!("{local}\nheartbeat = '20s'"), "fleet.silent_after"),
        ] {
            let error = verdict(&keys).unwrap_err();
            assert!(error.contains(key) && !error.contains("hunter2"), "{error}");
        }
        let dotted = Config::parse(&format!("cluster = 'a.b'\n[fleet]\n{local}"), "test");
        assert!(dotted.unwrap_err().to_string().contains("line 1: cluster"));
    }
}
