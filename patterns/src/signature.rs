//! Rules for failures. `docs/signatures.md` describes the file format.

use std::time::Duration;

use serde::Deserialize;

use crate::{Daemon, Fields, Severity};

/// One `[[signature]]` entry.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub id: String,
    /// The ids that it had before, under which findings may have been stored.
    #[serde(default)]
    pub was: Vec<String>,
    pub family: String,
    /// What happened, to follow a host's name: "paused for {duration}".
    pub title: String,
    /// The same as a noun, to follow "after": "a {duration} pause".
    pub cause: String,
    /// The severity when no `measure` raises it.
    pub severity: Severity,
    /// Any one must match. Empty for findings that the agent works out itself.
    #[serde(default)]
    pub patterns: Vec<String>,
    /// None may match anywhere in the record.
    #[serde(default)]
    pub unless: Vec<String>,
    /// Logs known to be another daemon's are passed over.
    #[serde(default)]
    pub daemons: Vec<Daemon>,
    /// A pattern counts only where a message begins, so that quoted text cannot match.
    #[serde(default)]
    pub anchored: bool,
    /// The role that it is about, whoever logs it.
    pub about: Option<Daemon>,
    /// It shows a call that failed, so the fault is likelier at the other end.
    pub blames: Option<Blames>,
    /// What that says of the other end, to follow its name: "is in safe mode".
    pub peer_title: Option<String>,
    /// Who logs it: classes with their versions, or the JVM, the kernel or a script.
    #[serde(default)]
    pub source: Vec<String>,
    /// Of the signatures in a family that match one record, the highest wins.
    #[serde(default)]
    pub priority: i32,
    /// A test in code that the record must also pass.
    pub check: Option<Check>,
    pub measure: Option<Measure>,
    #[serde(default)]
    pub incident: Trigger,
    #[serde(default)]
    pub traits: Traits,
    /// Fields to set where the pattern did not capture them.
    #[serde(default)]
    pub set: Fields,
    pub explanation: String,
    pub advice: Vec<Advice>,
    #[serde(default)]
    pub matches: Vec<Sample>,
    #[serde(default)]
    pub rejects: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Blames {
    /// Whatever listens at the record's `peer`.
    Peer,
    /// A process of this role: the `peer`, if the record names one.
    Role(Daemon),
}

impl TryFrom<String> for Blames {
    type Error = String;
    fn try_from(word: String) -> Result<Blames, String> {
        match Daemon::from_word(&word) {
            Some(role) => Ok(Blames::Role(role)),
            None if word == "peer" => Ok(Blames::Peer),
            None => Err(format!("`{word}` is neither `peer` nor a role such as `namenode`")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// The captures `was` and `now` name different hosts.
    HostsDiffer,
    /// The record is a thread dump with a cycle of locks.
    LockCycle,
    /// The record is a thread dump in which most RPC handlers wait for one thread.
    CommonBlocker,
}

/// Severity that follows a captured number. The result is kept in the field `value`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    pub capture: String,
    /// A capture to take off first.
    pub minus: Option<String>,
    /// With a unit of time, `value` and the limits are in ms and `{duration}` can be used in text.
    pub unit: Option<Unit>,
    /// Below this the record is no finding at all.
    pub least: Option<f64>,
    pub warning: Option<f64>,
    pub critical: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Ms,
    S,
}

/// When findings call for a person. Without `count` or `lasting`, any warning or worse does.
/// With them, a run of records that meets both does, even at `info`; so does a record that
/// `measure` rates critical.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// It can be part of an incident, but never opens one.
    #[serde(default)]
    pub never: bool,
    pub count: Option<u64>,
    #[serde(default, with = "humantime_serde")]
    pub lasting: Option<Duration>,
    /// Also when the times that its records measure add up to this within a minute.
    #[serde(default, with = "humantime_serde")]
    pub in_a_minute: Option<Duration>,
}

/// A bit for each trait, since a diagnosis asks for them in every pair of findings.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "Vec<Trait>")]
pub struct Traits(u32);

impl Traits {
    #[inline]
    pub fn has(self, wanted: Trait) -> bool {
        self.0 & 1 << wanted as u32 != 0
    }
}

impl From<Vec<Trait>> for Traits {
    fn from(traits: Vec<Trait>) -> Traits {
        Traits(traits.into_iter().fold(0, |bits, it| bits | 1 << it as u32))
    }
}

/// What the engine must know of a signature to join and suppress its findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trait {
    /// The daemon that it is about does not survive it.
    Fatal,
    /// Another daemon saw the server go, which a clean stop causes too.
    Departure,
    /// Expected while the daemon, or the peer that it names, stops on purpose or restarts.
    DuringStop,
    /// Expected for a short while after the daemon starts.
    DuringStart,
    /// Written when the trouble ends: it began the measured duration earlier.
    Backdated,
    /// Written by a task or client, about work that ran too long or too large.
    Task,
    /// The fault lies in ZooKeeper or HDFS, so all who see it at once share one incident.
    SharedService,
    /// It can be an effect, but is too common or too vague to be called a cause.
    Symptom,
    /// The other end of the call was gone, not slow: it refused or closed the connection.
    Refusal,
    /// A call got no answer, which either end or the network between them can cause.
    Timeout,
    /// Not even the host at the other end answered.
    Unreachable,
    /// When several processes of one host show it at once, the host is at fault.
    HostWide,
    /// It lasts until a log says that it is over, or its process ends, as safe mode does.
    Lasting,
    /// It comes from the process's own JVM or operating system, so no other process is to blame.
    Local,
    /// Where a server logs it about a client's request or connection, the trouble is that client's.
    PerClient,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Advice {
    Always(String),
    /// For HBase versions from `since` and below `before`, and a process with one of `roles`.
    /// If the version is unknown, the advice without a `before` is given.
    Only {
        text: String,
        #[serde(default)]
        roles: Vec<Daemon>,
        /// The record must hold one of these texts.
        #[serde(default)]
        mentions: Vec<String>,
        since: Option<String>,
        before: Option<String>,
    },
}

/// Log text that a rule must match, with what it must make of it.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Sample {
    Text(String),
    Expecting {
        text: String,
        severity: Option<Severity>,
        #[serde(default)]
        fields: Fields,
    },
}

impl Sample {
    pub fn text(&self) -> &str {
        match self {
            Sample::Text(text) | Sample::Expecting { text, .. } => text,
        }
    }
}

impl Advice {
    pub fn text(&self) -> &str {
        match self {
            Advice::Always(text) | Advice::Only { text, .. } => text,
        }
    }
}

impl Signature {
    #[inline]
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.has(wanted)
    }

    /// Rates a match, and sets its `value`. None if it is too small to be a finding.
    pub fn rate(&self, fields: &mut Fields) -> Option<Severity> {
        let Some(measure) = &self.measure else { return Some(self.severity) };
        let Some(captured) = fields.number(&measure.capture) else { return Some(self.severity) };
        let less = measure.minus.as_ref().and_then(|name| fields.number(name)).unwrap_or(0.0);
        let value = (captured - less) * if measure.unit == Some(Unit::S) { 1000.0 } else { 1.0 };
        let reaches = |limit: Option<f64>| limit.is_some_and(|limit| value >= limit);
        if measure.least.is_some() && !reaches(measure.least) {
            return None;
        }
        fields.set("value", if measure.unit.is_some() { value.round() } else { value }.to_string());
        Some(match () {
            () if reaches(measure.critical) => Severity::Critical,
            () if reaches(measure.warning) => self.severity.max(Severity::Warning),
            () => self.severity,
        })
    }

    /// The measured length of time, if this signature measures one.
    pub fn duration(&self, fields: &Fields) -> Option<Duration> {
        self.measure.as_ref()?.unit?;
        Some(Duration::from_millis(fields.number("value")? as u64))
    }
}
