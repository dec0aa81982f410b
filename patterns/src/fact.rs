//! Rules for ordinary messages: starts, stops, region moves, flushes.

use serde::{Deserialize, Serialize};

use crate::{Daemon, Fields, Sample};

/// What a fact tells. Unless a `server` capture names another, it is about the log's own daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FactKind {
    /// The log has been read up to this time, since `from` (in ms). The reader raises it; no rule does.
    LogAdvanced,
    /// The daemon is starting. The reader adds `previous`, the time of the record before, in ms.
    Starting,
    /// The daemon has finished starting. May capture its own name as `server`.
    Ready,
    /// The daemon gave its own name as `server`.
    Named,
    /// Captures `product` (`hbase` or `hadoop`) and `version`.
    Version,
    /// Somebody asked the daemon to stop: a stop script, a signal or an admin request.
    StopRequested,
    /// The daemon logged the end of its life, whether clean or not.
    Exited,
    /// The master is shutting the whole cluster down on request.
    ClusterStopping,
    /// The master accepted the region server `server`.
    ServerRegistered,
    /// The master saw the region server `server` go, whether it died or was stopped.
    ServerExpired,
    /// A NameNode or a scheduler gave up on the `daemon` of the host `server`.
    WorkerLost,
    /// The master has finished recovering the regions of `server`.
    ServerRecovered,
    /// This master became the active one. May capture `server`.
    MasterActive,
    /// Work began that must end; `work` names it, and `region` says where.
    WorkBegan,
    /// The `work` on `region` ended.
    WorkEnded,
    /// Trouble of the given `family`, or of signatures whose ids start with that, is over.
    Recovered,
    /// The task `attempt` was given to the tracker or node `server`.
    TaskPlaced,
    /// Something about region placement or load, which `change` names.
    Placement,
    /// The daemon listens on `port`, or its host has the address `own_address`.
    Listening,
    /// The daemon will log a signal that ends it, so an exit without one was not asked for.
    LogsSignals,
    /// This NameNode or ResourceManager became the active one.
    Active,
    /// The daemon is standing by for another.
    Standby,
    /// This member of an ensemble won an election.
    Leads,
    /// Another member won it.
    Follows,
    /// The daemon opened the ZooKeeper `session`.
    SessionOpened,
    /// ZooKeeper gave up on the `session`.
    SessionExpired,
    /// The `job` ended in `state`. May capture its `name`.
    JobEnded,
    /// Somebody changed the cluster. `text` says how, and may hold the captures' placeholders.
    Change,
    /// The record only looks alarming, and is never to be quoted as a cause.
    Harmless,
}

/// One `[[fact]]` entry. A record yields at most one fact of a kind: the first that matches.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    pub id: String,
    pub kind: FactKind,
    pub patterns: Vec<String>,
    #[serde(default)]
    pub unless: Vec<String>,
    /// Logs known to be another daemon's are passed over.
    #[serde(default)]
    pub daemons: Vec<Daemon>,
    /// A pattern counts only where a message begins, so that quoted text cannot match.
    #[serde(default)]
    pub anchored: bool,
    /// Fields to set where the pattern did not capture them.
    #[serde(default)]
    pub set: Fields,
    /// Keep the record's text, because it may be shown as evidence.
    #[serde(default)]
    pub quote: bool,
    #[serde(default)]
    pub matches: Vec<Sample>,
    #[serde(default)]
    pub rejects: Vec<String>,
}
