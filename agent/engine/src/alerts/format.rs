//! How the alerter is stored. Once that is released, a change needs a migration.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::{Severity, Time};

use super::log_entry::LogEntry;
use super::receiver::{Page, Receiver, Waiting};
use super::{Alerter, Announcement, Downtime, Kind, Silences, Skipped};
use crate::records::stored;
use crate::report::Silence;

stored! {
    #[derive(Default)]
    #[serde(default)]
    struct LogEntry {
        sent: Time,
        count: u64,
        threads: Vec<String>,
        announcements: Vec<Announcement>,
        open: bool,
        absorbed: bool,
        title: String,
        start: Option<Time>,
        severity: Severity,
        root_cause: String,
        families: BTreeSet<String>,
        hosts: BTreeSet<String>,
        host_count: usize,
        deaths: Option<BTreeSet<u64>>,
        was_acknowledged: bool,
        knows_acknowledgement: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Alerter {
        silences: Silences,
        alive: Option<Time>,
        history_before: Option<Time>,
        hold_until: Option<Time>,
        #[serde(rename = "passed")]
        skipped: BTreeMap<String, Skipped>,
        #[serde(rename = "audiences")]
        receivers: BTreeMap<String, Receiver>,
    }

    struct Skipped {
        last_evidence: Option<Time>,
        even_if_open: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Receiver {
        #[serde(rename = "told")]
        log: BTreeMap<String, LogEntry>,
        waiting: BTreeMap<String, Waiting>,
        pages: Vec<Page>,
        downtime: Option<Downtime>,
    }

    struct Waiting {
        kind: Kind,
        since: Time,
        #[serde(default)]
        is_urgent: bool,
    }

    struct Page {
        time: Time,
        incidents: usize,
        severity: Severity,
    }

    #[derive(Default)]
    #[serde(default)]
    struct Silences {
        list: Vec<Silence>,
        issued: u64,
    }
}
