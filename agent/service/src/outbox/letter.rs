//! What waits in the outbox: a notification, with the little else that its message needs.

use regionwatch_engine::alerts::{Kind, Notice, Notification};
use regionwatch_engine::report::{Balance, Verdict};
use regionwatch_patterns::{Severity, short_host};
use serde::{Deserialize, Serialize};

const MOST_STEPS: usize = 20;
const MOST_EVIDENCE: usize = 2;
const LONGEST_EVIDENCE: usize = 2000;
const LONGEST_SUBJECT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Letter {
    pub notification: Notification,
    pub cluster: Option<String>,
    /// The host of the agent that raised it.
    pub node: String,
    /// Why the regions are uneven and what to do, if they are.
    pub balance: Option<String>,
}

impl Letter {
    pub fn new(
        mut notification: Notification,
        cluster: Option<String>,
        node: String,
        balance: &Balance,
    ) -> Letter {
        for notice in &mut notification.notices {
            // The cause is at one end of a long timeline, and the outcome at the other.
            let steps = &mut notice.incident.timeline;
            if steps.len() > MOST_STEPS {
                steps.drain(MOST_STEPS / 2..steps.len() - MOST_STEPS / 2);
            }
            for step in steps {
                step.evidence.truncate(MOST_EVIDENCE);
                for evidence in &mut step.evidence {
                    evidence.text = clip(&evidence.text, LONGEST_EVIDENCE);
                }
            }
        }
        let uneven = !matches!(balance.verdict, Verdict::Balanced | Verdict::Unknown);
        let balance = (balance.reasons.first().filter(|_| uneven))
            .map(|reason| format!("Balance verdict: {}. {reason}", balance.verdict.as_str()));
        Letter { notification, cluster, node, balance }
    }

    pub fn is_open(&self) -> bool {
        self.notification.notices.iter().any(|notice| notice.incident.is_open())
    }

    pub fn severity(&self) -> Severity {
        self.lead().map_or(Severity::Info, |notice| notice.incident.severity)
    }

    /// The notice that the subject is about: a critical incident that is over already still
    /// outranks a reminder of a warning.
    fn lead(&self) -> Option<&Notice> {
        self.notification.notices.iter().rev().max_by_key(|notice| {
            let is_end = matches!(notice.kind, Kind::Resolved | Kind::Withdrawn);
            (!is_end, notice.incident.severity)
        })
    }

    /// One line with the cluster, severity, host and cause.
    pub fn subject(&self) -> String {
        let cluster = self.cluster.as_deref().unwrap_or("regionwatch");
        let Some(lead) = self.lead() else { return format!("[{cluster}] Test message") };
        let incident = &lead.incident;
        let several = match (self.notification.notices.len(), self.notification.downtime) {
            (1, None) => String::new(),
            (1, Some(_)) => "while regionwatch was down, ".into(),
            (count, None) => format!("{count} incidents, first: "),
            (count, Some(_)) => format!("digest of {count} incidents, first: "),
        };
        let host = incident.servers.first().map(|server| short_host(server));
        let unnamed = host.filter(|host| !incident.title.contains(host));
        let place = unnamed.map(|host| format!(" on {host}")).unwrap_or_default();
        let (status, title) = (status(lead), clip(&incident.title, LONGEST_SUBJECT));
        one_line(&format!(
            "[{cluster}] {status}: {several}{title} ({}{place})",
            incident.root_cause
        ))
    }
}

/// Such as `CRITICAL`, `WARNING, still open` or `RESOLVED, was critical`.
pub fn status(notice: &Notice) -> String {
    let severity = notice.incident.severity;
    let loud = severity.as_str().to_uppercase();
    match notice.kind {
        Kind::Resolved => format!("RESOLVED, was {severity}"),
        Kind::Withdrawn => format!("WITHDRAWN, was {severity}"),
        _ if !notice.incident.is_open() => format!("{loud}, already over"),
        Kind::New => loud,
        Kind::Escalated => format!("{loud}, worse"),
        Kind::Reopened => format!("{loud}, open again"),
        Kind::Updated => format!("{loud}, update"),
        Kind::Reminder => format!("{loud}, still open"),
    }
}

pub fn clip(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Text from a log or a server, fit for a header or a terminal.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_control() || c.is_whitespace());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
