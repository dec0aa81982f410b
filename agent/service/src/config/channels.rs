//! The ways out: `[email]`, `[webhook]`, `[slack]`, `[teams]`, `[pagerduty]` and `[alertmanager]`.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use lettre::message::Mailbox;
use serde::{Deserialize, Deserializer, de};

use super::{Mistake, require};

const IN_THE_CLEAR: &str = "the secret would cross the network in the clear";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    Email,
    Webhook,
    Slack,
    Teams,
    PagerDuty,
    Alertmanager,
}

impl Channel {
    pub const ALL: [Channel; 6] = {
        use Channel::*;
        [Email, Webhook, Slack, Teams, PagerDuty, Alertmanager]
    };

    pub fn as_str(self) -> &'static str {
        match self {
            Channel::Email => "email",
            Channel::Webhook => "webhook",
            Channel::Slack => "slack",
            Channel::Teams => "teams",
            Channel::PagerDuty => "pagerduty",
            Channel::Alertmanager => "alertmanager",
        }
    }

    pub fn named(name: &str) -> Option<Channel> {
        Channel::ALL.into_iter().find(|channel| channel.as_str() == name)
    }

    pub fn of_destination(name: &str) -> Channel {
        Channel::named(name).unwrap_or(Channel::Email)
    }

    /// The entry in the catalogue under which its trouble is reported.
    pub fn failure_signature(self) -> String {
        format!("{self}-failing")
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Email {
    pub host: String,
    pub port: Option<u16>,
    pub tls: Tls,
    #[serde(deserialize_with = "mailbox")]
    pub from: Option<Mailbox>,
    #[serde(deserialize_with = "mailboxes")]
    pub to: Vec<Mailbox>,
    pub username: Option<String>,
    pub password_file: Option<PathBuf>,
    /// The name in the unit's `LoadCredential=`.
    pub password_credential: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub hello_name: Option<String>,
    /// For one attempt, from the name lookup to the server's last word.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    #[default]
    Starttls,
    Tls,
    None,
}

impl Default for Email {
    fn default() -> Email {
        Email {
            host: String::new(),
            port: None,
            tls: Tls::default(),
            from: None,
            to: Vec::new(),
            username: None,
            password_file: None,
            password_credential: None,
            ca_file: None,
            hello_name: None,
            timeout: Duration::from_secs(60),
        }
    }
}

impl Email {
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(match self.tls {
            Tls::Starttls => 587,
            Tls::Tls => 465,
            Tls::None => 25,
        })
    }

    /// Outside the service, as for `test-email`, a credential is looked for where systemd keeps it
    /// while the service runs.
    pub fn password_path(&self) -> Option<PathBuf> {
        let Some(name) = &self.password_credential else { return self.password_file.clone() };
        let folder = std::env::var_os("CREDENTIALS_DIRECTORY")
            .unwrap_or_else(|| "/run/credentials/regionwatch.service".into());
        Some(PathBuf::from(folder).join(name))
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        let is_host = is_host_name(&self.host) || self.host.parse::<IpAddr>().is_ok();
        require(is_host, "email.host", "give the mail server's name alone; `port` is a key too")?;
        require(self.from.is_some(), "email.from", "give the sender's address")?;
        require(!self.timeout.is_zero(), "email.timeout", "allow some time")?;
        let is_literal = |name: &str| name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let hello = self.hello_name.as_deref();
        let is_valid = hello.is_none_or(|name| is_host_name(name) || is_literal(name));
        require(is_valid, "email.hello_name", "give a host name")?;

        let (file, credential) = (self.password_file.is_some(), self.password_credential.is_some());
        let (user, password) = (self.username.is_some(), file || credential);
        require(!(file && credential), "email.password_credential", "password_file is set too")?;
        let message = "it needs password_file or password_credential beside it";
        require(password || !user, "email.username", message)?;
        require(user || !password, "email.username", "a password needs a username")?;
        let exposed = self.tls == Tls::None && !is_loopback(&self.host);
        require(!(user && exposed), "email.tls", format!("{IN_THE_CLEAR}: use starttls or tls"))
    }
}

/// Also for Slack and Teams.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Webhook {
    pub url: Option<Url>,
    /// For a URL that is a secret.
    pub url_file: Option<PathBuf>,
    /// Sent as a bearer token.
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

impl Webhook {
    pub fn read_url(&self) -> anyhow::Result<Url> {
        let Some(path) = &self.url_file else {
            return self.url.clone().context("url is not set");
        };
        let problem = |problem| anyhow!("{}: {problem}", path.display());
        let url = Url::try_from(crate::text::read_secret(path)?).map_err(problem)?;
        if url.leaks(self.token_file.is_some()) { Err(problem(IN_THE_CLEAR)) } else { Ok(url) }
    }

    pub(super) fn check(&self, channel: Channel) -> Result<(), Mistake> {
        if self.url_file.is_some() {
            return require(self.url.is_none(), &format!("{channel}.url_file"), "url is set too");
        }
        check_urls(&format!("{channel}.url"), self.url.as_slice(), self.token_file.is_some())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PagerDuty {
    pub routing_key_file: Option<PathBuf>,
    url: Option<Url>,
    pub ca_file: Option<PathBuf>,
}

impl PagerDuty {
    pub fn url(&self) -> anyhow::Result<Url> {
        let default = || Ok(Url("https://events.pagerduty.com/v2/enqueue".parse()?));
        self.url.clone().map_or_else(default, Ok)
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        let message = "give the file that holds the integration key";
        require(self.routing_key_file.is_some(), "pagerduty.routing_key_file", message)?;
        self.url.as_ref().map_or(Ok(()), |_| check_urls("pagerduty.url", self.url.as_slice(), true))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Alertmanager {
    /// Every member of its cluster.
    pub urls: Vec<Url>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

impl Alertmanager {
    pub(super) fn check(&self) -> Result<(), Mistake> {
        check_urls("alertmanager.urls", &self.urls, self.token_file.is_some())
    }
}

fn check_urls(key: &str, urls: &[Url], has_token: bool) -> Result<(), Mistake> {
    require(!urls.is_empty(), key, "give a URL")?;
    let leaks = urls.iter().any(|url| url.leaks(has_token));
    require(!leaks, key, format!("{IN_THE_CLEAR}: use https"))
}

/// The URL of a hook is often its secret, so only the scheme, host and port are ever shown.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Url(pub reqwest::Url);

impl Url {
    fn leaks(&self, has_token: bool) -> bool {
        let exposed = self.0.scheme() == "http" && !self.0.host_str().is_some_and(is_loopback);
        exposed && (has_token || self.0.password().is_some())
    }
}

impl TryFrom<String> for Url {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Url, &'static str> {
        let url = reqwest::Url::parse(&text).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Url).ok_or("give a URL that begins with http:// or https://")
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn is_host_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

pub fn parse_mailbox(text: &str) -> Result<Mailbox, String> {
    text.trim().parse().map_err(|_| {
        format!("`{text}` is not one mail address, like ops@example.com or Ops <ops@example.com>")
    })
}

fn mailbox<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Mailbox>, D::Error> {
    parse_mailbox(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

fn mailboxes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Mailbox>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(|text| parse_mailbox(text).map_err(de::Error::custom)).collect()
}
