//! `[alerts]`: when notifications are sent, and which go where.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use lettre::message::Mailbox;
use regionwatch_engine::alerts::{Destination, Filter, Policy, Timing};
use regionwatch_patterns::{Catalogue, Severity};
use serde::Deserialize;

use super::{Channel, Config, Mistake, Role, Url, Webhook, parse_mailbox, require};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Alerts {
    #[serde(with = "humantime_serde")]
    pub group_wait: Duration,
    #[serde(with = "humantime_serde")]
    pub update_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub repeat_interval: Duration,
    /// How long a message that cannot be sent is kept and tried again.
    #[serde(with = "humantime_serde")]
    pub give_up_after: Duration,
    pub heartbeat_url: Option<Url>,
    #[serde(with = "humantime_serde")]
    pub heartbeat_interval: Duration,
    pub route: Vec<Route>,
}

impl Default for Alerts {
    fn default() -> Alerts {
        let Timing { group_wait, update_interval, repeat_interval } = Timing::default();
        Alerts {
            group_wait,
            update_interval,
            repeat_interval,
            give_up_after: Duration::from_secs(3 * 86_400),
            heartbeat_url: None,
            heartbeat_interval: Duration::from_secs(60),
            route: Vec::new(),
        }
    }
}

/// A destination that routes name gets what any of them matches. The others get everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Route {
    pub severity: Severity,
    pub families: Vec<String>,
    pub except_families: Vec<String>,
    pub to: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Target {
    /// For email, every address in `email.to`.
    Channel(Channel),
    Address(Mailbox),
}

impl TryFrom<String> for Target {
    type Error = String;
    fn try_from(text: String) -> Result<Target, String> {
        match Channel::named(text.trim()) {
            Some(channel) => Ok(Target::Channel(channel)),
            None if text.contains('@') => parse_mailbox(&text).map(Target::Address),
            None => {
                let channels = Channel::ALL.map(Channel::as_str).join(", ");
                Err(format!("`{text}` is not an address, nor one of {channels}"))
            }
        }
    }
}

impl Config {
    pub(super) fn check_alerts(&self) -> Result<(), Mistake> {
        let alerts = &self.alerts;
        for (key, interval) in [
            ("alerts.repeat_interval", alerts.repeat_interval),
            ("alerts.give_up_after", alerts.give_up_after),
            ("alerts.heartbeat_interval", alerts.heartbeat_interval),
        ] {
            require(interval >= Duration::from_secs(1), key, "allow at least 1s")?;
        }
        for route in &alerts.route {
            require(!route.to.is_empty(), "alerts.route", "every route needs `to`")?;
            for target in &route.to {
                let channel = match target {
                    Target::Channel(channel) => *channel,
                    Target::Address(_) => Channel::Email,
                };
                let message = format!("a route sends by {channel}, but there is no [{channel}]");
                require(self.has(channel), "alerts.route", message)?;
                let message = "a route names `email`, but email.to is empty";
                require(!self.destinations_of(target).is_empty(), "alerts.route", message)?;
            }
        }
        if let Some(email) = &self.email {
            email.check()?;
            let has_recipient =
                self.alert_policy().destinations.iter().any(|destination| {
                    Channel::of_destination(&destination.name) == Channel::Email
                });
            require(has_recipient, "email.to", "name at least one recipient")?;
        }
        self.hooks().try_for_each(|(channel, hook)| hook.check(channel))?;
        self.pagerduty.iter().try_for_each(|pagerduty| pagerduty.check())?;
        self.alertmanager.iter().try_for_each(|alertmanager| alertmanager.check())
    }

    /// What would otherwise show only when the first alert is lost: a secret that cannot be read,
    /// or a route for a family that does not exist.
    pub fn check_alert_files(&self, catalogue: &Catalogue) -> anyhow::Result<()> {
        let routes = self.alerts.route.iter();
        for family in routes.flat_map(|it| it.families.iter().chain(&it.except_families)) {
            check_family(family, catalogue).map_err(|error| anyhow!("alerts.route: {error}"))?;
        }
        if let Some(email) = &self.email {
            // A credential is there only for the service.
            let in_reach = email.password_credential.is_none()
                || std::env::var_os("CREDENTIALS_DIRECTORY").is_some();
            let password = email.password_path().filter(|_| in_reach);
            check_files(&password, &email.ca_file).context("[email]")?;
        }
        for (channel, hook) in self.hooks() {
            let files = hook.read_url().and_then(|_| check_files(&hook.token_file, &hook.ca_file));
            files.with_context(|| format!("[{channel}]"))?;
        }
        if let Some(it) = &self.pagerduty {
            check_files(&it.routing_key_file, &it.ca_file).context("[pagerduty]")?;
        }
        if let Some(it) = &self.alertmanager {
            check_files(&it.token_file, &it.ca_file).context("[alertmanager]")?;
        }
        Ok(())
    }

    /// The channels that are one URL to post to.
    pub fn hooks(&self) -> impl Iterator<Item = (Channel, &Webhook)> {
        let channels = [Channel::Webhook, Channel::Slack, Channel::Teams].into_iter();
        let hooks = channels.zip([&self.webhook, &self.slack, &self.teams]);
        hooks.filter_map(|(channel, hook)| Some((channel, hook.as_ref()?)))
    }

    pub fn remove_channels(&mut self) {
        (self.email, self.pagerduty, self.alertmanager) = (None, None, None);
        (self.webhook, self.slack, self.teams) = (None, None, None);
        self.alerts.route.clear();
    }

    fn has(&self, channel: Channel) -> bool {
        match channel {
            Channel::Email => self.email.is_some(),
            Channel::Webhook => self.webhook.is_some(),
            Channel::Slack => self.slack.is_some(),
            Channel::Teams => self.teams.is_some(),
            Channel::PagerDuty => self.pagerduty.is_some(),
            Channel::Alertmanager => self.alertmanager.is_some(),
        }
    }

    /// A destination is called by its bare mail address, or else by its channel's name.
    fn destinations_of(&self, target: &Target) -> Vec<String> {
        match target {
            Target::Address(mailbox) => vec![mailbox.email.to_string()],
            Target::Channel(Channel::Email) => {
                let mailboxes = self.email.iter().flat_map(|email| &email.to);
                mailboxes.map(|mailbox| mailbox.email.to_string()).collect()
            }
            Target::Channel(channel) if self.has(*channel) => vec![channel.to_string()],
            Target::Channel(_) => Vec::new(),
        }
    }

    pub fn alert_policy(&self) -> Policy {
        let Alerts { group_wait, update_interval, repeat_interval, .. } = self.alerts;
        let unrouted = Channel::ALL.map(|channel| (Target::Channel(channel), None));
        let routed = self.alerts.route.iter().flat_map(|route| {
            let Route { severity, families, except_families, to } = route.clone();
            let filter = Filter { severity, families, except_families };
            to.into_iter().map(move |target| (target, Some(filter.clone())))
        });
        let mut destinations: Vec<Destination> = Vec::new();
        for (target, filter) in unrouted.into_iter().chain(routed) {
            for name in self.destinations_of(&target) {
                let channel = Channel::of_destination(&name);
                match destinations.iter_mut().find(|known| known.name == name) {
                    Some(known) => known.filters.extend(filter.clone()),
                    None => destinations.push(Destination {
                        name,
                        filters: filter.iter().cloned().collect(),
                        own_failure: channel.failure_signature(),
                        mirror: channel == Channel::Alertmanager,
                        pager: channel == Channel::PagerDuty,
                    }),
                }
            }
        }
        // Collectors stand in for each other, so the node must not tell their messages apart.
        let collects = self.fleet.as_ref().is_some_and(|it| it.role == Role::Collector);
        let node = if collects { String::new() } else { self.node() };
        Policy {
            sender: format!("{} {node}", self.cluster.as_deref().unwrap_or_default()),
            timing: Timing { group_wait, update_interval, repeat_interval },
            destinations,
        }
    }
}

fn check_files(secret: &Option<PathBuf>, ca_file: &Option<PathBuf>) -> anyhow::Result<()> {
    secret.as_deref().map(crate::text::read_secret).transpose()?;
    ca_file.as_deref().map(crate::net::certificates).transpose()?;
    Ok(())
}

pub fn check_family(family: &str, catalogue: &Catalogue) -> Result<(), String> {
    let known = Vec::from_iter(catalogue.families());
    if known.contains(&family) {
        return Ok(());
    }
    Err(format!("there is no family `{}`. There are: {}", family.escape_debug(), known.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMAIL: &str = "[email]\nhost = 'mail.example.com'\nfrom = 'rw@example.com'\n";

    #[test]
    fn destinations_that_no_route_names_get_everything() {
        let text = format!(
            "{EMAIL}to = ['Ops <ops@example.com>', 'boss@example.com']
            [webhook]
            url = 'https://chat.example.com/hook'
            [[alerts.route]]
            severity = 'critical'
            to = ['boss@example.com', 'webhook', 'pager@example.com']
            [[alerts.route]]
            families = ['disk']
            to = ['pager@example.com']"
        );
        let policy = Config::parse(&text, "test").unwrap().alert_policy();
        let filters: Vec<_> =
            policy.destinations.iter().map(|to| (to.name.as_str(), to.filters.len())).collect();
        let expected = [
            ("ops@example.com", 0),
            ("boss@example.com", 1),
            ("webhook", 1),
            ("pager@example.com", 2),
        ];
        assert_eq!(filters, expected);
    }

    #[test]
    fn mistakes_are_named() {
        let to = format!("{EMAIL}to = ['ops@example.com']\n");
        for (text, wanted) in [
            (EMAIL.into(), "email.to: name at least one recipient"),
            ("[email]\nto = ['a@example.com']".into(), "email.host: "),
            (format!("{EMAIL}to = ['a@example.com, b@example.com']"), "line 4: `a@example.com, b@"),
            (to.replace("com'\nfrom", "com:25'\nfrom"), "line 2: email.host: "),
            (format!("{to}username = 'rw'"), "line 5: email.username: it needs"),
            (format!("{to}password_file = '/p'"), "email.username: a password needs"),
            (format!("{to}tls = 'none'\nusername = 'u'\npassword_file = '/p'"), "in the clear"),
            (format!("{to}hello_name = 'two words'"), "email.hello_name"),
            (format!("{to}[[alerts.route]]\nto = ['webhook']"), "there is no [webhook]"),
            (format!("{to}[[alerts.route]]\nto = ['irc']"), "line 6: `irc` is not an address"),
            (format!("{to}[[alerts.route]]\nseverity = 'critical'"), "needs `to`"),
            ("[alerts]\nheartbeat_url = 'monitor.example.com'".into(), "line 2: give a URL"),
            ("[alerts]\nrepeat_interval = '0s'".into(), "line 2: alerts.repeat_interval"),
            ("[webhook]".into(), "webhook.url"),
            ("[webhook]\nurl = 'http://a.example.com'\ntoken_file = '/t'".into(), "in the clear"),
            ("[alertmanager]\nurls = []".into(), "alertmanager.urls"),
        ] {
            let error = format!("{:#}", Config::parse(&text, "test").unwrap_err());
            assert!(error.contains(wanted), "`{wanted}` is missing from: {error}");
        }
    }
}
