//! Fills the catalogue's wording with what was found.

use regionwatch_patterns::{
    Advice, Daemon, Fields, Level, Time, host_of, is_localhost, port_of, spoken,
};

use super::context::Context;
use super::symptom::Symptom;
use crate::report::Step;
use crate::topology::Process;

/// Whether HBase `version` is older than `limit`. Vendors' suffixes do not count.
pub fn is_before(version: &str, limit: &str) -> bool {
    let numbers = |text: &str| -> Vec<u64> {
        text.split(['.', '-', '+'])
            .map_while(|part| part.parse().ok())
            .chain([0; 3])
            .take(3)
            .collect()
    };
    numbers(version) < numbers(limit)
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The shortest name of its host.
pub fn host(process: &Process, context: &Context) -> Option<String> {
    // Several region servers may share a host, and only their names give their ports.
    let is_server = |name: &&str| {
        process.role == Daemon::RegionServer && name.contains(',') && !is_localhost(host_of(name))
    };
    let name = process.name.filter(is_server).or(process.machine.as_deref()).or(process.name)?;
    Some(context.topology.hosts.spoken(name))
}

/// Its role and host, as an operator says them.
pub fn who(process: &Process, context: &Context) -> String {
    let title = context.role(process.role).map(|role| role.title.as_str());
    match (process.role, title, host(process, context)) {
        // A region server goes by its host's name, as it does in HBase's own pages.
        (Daemon::RegionServer, _, Some(host)) => host,
        (role, Some(title), Some(host)) if role.is_server() || role == Daemon::Client => {
            format!("{title} on {host}")
        }
        (_, _, Some(host)) => host,
        // What is logged of a task is said of the worker that ran it.
        (Daemon::Task, _, None) if process.stream.as_deref().is_none_or(|it| !is_task_log(it)) => {
            "a worker".into()
        }
        (role, Some(title), None) if context.role(role).is_some_and(|it| it.single) => {
            format!("the {title}")
        }
        (Daemon::ZooKeeper, Some(title), None) => title.into(),
        (_, title, None) => format!("a {}", title.unwrap_or("process")),
    }
}

/// As `at_the_start`, for a list in which a host's other daemons may stand beside a region server.
pub fn in_a_list(process: &Process, context: &Context) -> String {
    match context.role(process.role).zip(host(process, context)) {
        Some((role, host)) if role.name == Daemon::RegionServer => {
            capitalised(&format!("{} {host}", role.title))
        }
        _ => at_the_start(process, context),
    }
}

fn is_task_log(stream: &str) -> bool {
    stream.contains("container_") || stream.contains("attempt_")
}

/// As `who`, to start a sentence. Host names keep their case.
pub fn at_the_start(process: &Process, context: &Context) -> String {
    let who = who(process, context);
    match host(process, context) {
        Some(host) if host == who => who,
        None if process.role == Daemon::Unknown && process.stream.is_none() => "The cluster".into(),
        _ => capitalised(&who),
    }
}

/// The values that advice for a process may use.
pub fn values_of(process: &Process, context: &Context) -> Fields {
    let role = context.role(process.role);
    let mut values =
        role.map(|role| role.values.clone().with("role", &role.title)).unwrap_or_default();
    if let Some(host) = host(process, context) {
        values.set("host", host);
    }
    values.with("who", at_the_start(process, context))
}

impl Symptom<'_> {
    /// The values for its signature's placeholders.
    pub fn values(&self, context: &Context) -> Fields {
        let mut values = Fields::default().with("host", "that host");
        let own = values_of(&self.process, context);
        let captured = self.group.fields.iter().filter(|(name, _)| *name != "host");
        own.iter().chain(captured).for_each(|(name, value)| values.set(name, value));
        if let Some(duration) = self.signature.duration(&values) {
            values.set("duration", spoken(duration));
            let total = std::time::Duration::from_millis(self.group.measured.1);
            if self.signature.incident.in_a_minute.is_some_and(|it| total >= it.max(duration * 2)) {
                values.set("in_a_minute", spoken(total));
            }
        }
        // Hadoop writes `null` for an address that it could not resolve.
        let peer = values.get("peer").filter(|peer| host_of(peer) != "null");
        if let Some(peer) = peer.map(|peer| peer.replace('"', "")) {
            values.set("peer", peer.trim_start_matches('/'));
            values.set("peer_host", host_of(&peer));
            port_of(&peer).into_iter().for_each(|port| values.set("peer_port", port.to_string()));
        }
        // Aim at half of the lease, to leave room for slower rows.
        if let Some((ms, timeout)) =
            values.number("ms").zip(values.number("timeout")).filter(|v| v.0 > v.1)
        {
            values.set("caching_percent", (50.0 * timeout / ms).floor().max(1.0).to_string());
        }
        if let Some(version) = context.memory.version() {
            values.set("hbase_version", version);
        }
        if let Some(setting) = self.setting(context) {
            values.set("setting", setting);
        }
        if self.group.is_unknown() {
            values.set("what", self.unknown_in_words());
        }
        values
    }

    /// The setting that its exception names.
    pub fn setting(&self, context: &Context) -> Option<&str> {
        context.catalogue.components().iter().find_map(|it| it.setting_in(self.exception?))
    }

    fn unknown_in_words(&self) -> String {
        let class = self
            .exception
            .and_then(|it| it.split([':', ')', ' ']).next()?.rsplit(['.', '$']).next());
        match (class, self.level) {
            _ if self.group.is_burst() => "a burst of errors".into(),
            (Some(class), _) if class.starts_with(['A', 'E', 'I', 'O', 'U']) => {
                format!("an {class}")
            }
            (Some(class), _) => format!("a {class}"),
            (None, Level::Fatal) => "a fatal error".into(),
            (None, Level::Error) => "an error".into(),
            (None, _) => "a warning".into(),
        }
    }

    pub fn title(&self, context: &Context) -> String {
        let values = self.values(context);
        let repeated = values.get("in_a_minute").map(|_| "for {duration} again and again");
        values.fill_anyway(
            &self.signature.title.replace("for {duration}", repeated.unwrap_or("for {duration}")),
        )
    }

    /// An estimate is good enough to join by, but not to show.
    pub fn shown_start(&self) -> Option<Time> {
        let first = self.group.first?;
        if self.group.hold.is_some() { Some(first) } else { self.began() }
    }

    pub fn step(&self, context: &Context) -> Step {
        let group = self.group;
        let mut title = self.signature.title.clone();
        if group.count > 1 {
            title = title.replace("for {duration}", "for up to {duration}");
        }
        let values = self.values(context);
        Step {
            time: self.shown_start(),
            last: group.last,
            server: server_of(&self.process),
            who: in_a_list(&self.process, context),
            signature: self.signature.id.clone(),
            family: self.family().to_owned(),
            severity: group.severity,
            title: values.fill_anyway(&title),
            count: group.count,
            longest_ms: self.signature.duration(&values).map(|it| it.as_millis() as u64),
            evidence: group.evidence.clone(),
        }
    }

    /// The advice that fits the role and the HBase version, and for which the record gave the values.
    pub fn advice(&self, context: &Context) -> Vec<String> {
        let fits = |advice: &&Advice| {
            let Advice::Only { roles, mentions, since, before, .. } = advice else { return true };
            let record = self.group.evidence.first().map_or("", |it| &it.text);
            let is_for_version = context.memory.version().map_or(before.is_none(), |version| {
                since.as_ref().is_none_or(|since| !is_before(version, since))
                    && before.as_ref().is_none_or(|before| is_before(version, before))
            });
            is_for_version
                && (roles.is_empty() || roles.contains(&self.process.role))
                && (mentions.is_empty() || mentions.iter().any(|text| record.contains(text)))
        };
        let values = self.values(context);
        self.signature.advice.iter().filter(fits).filter_map(|it| values.fill(it.text())).collect()
    }
}

/// Its server name, or else its host.
pub fn server_of(process: &Process) -> Option<String> {
    let full = process.name.filter(|name| name.contains(','));
    let machine =
        process.machine.as_deref().filter(|it| process.stream.is_some() || !is_localhost(it));
    full.or(machine).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number() {
        assert!(is_before("0.20.3", "0.20.6") && is_before("0.98.6-cdh5.3.0", "1"));
        assert!(!is_before("2.10.0", "2.6") && !is_before("2.6.0-hadoop3", "2.6"));
    }
}
