//! What waits in the outbox: a notification, with the little else that its message needs.

use regionwatch_engine::alerts::{Kind, Notice, Notification};
use regionwatch_engine::report::{Report, ServerState, Verdict};
use regionwatch_patterns::{Severity, short_host};
use serde::{Deserialize, Serialize};

use crate::postmortem::Background;

const MOST_STEPS: usize = 40;
const MOST_EVIDENCE: usize = 1;
const LONGEST_EVIDENCE: usize = 2000;
const LONGEST_SUBJECT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    pub notification: Notification,
    pub cluster: Option<String>,
    /// The host of the agent that raised it.
    pub node: String,
    /// How the cluster's regions are spread, if that is known.
    pub load: Option<String>,
    /// For the attached post-mortem.
    pub background: Background,
}

impl Message {
    pub fn new(mut notification: Notification, report: &Report, node: String) -> Message {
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
        let (cluster, background) = (report.cluster.clone(), Background::of(report));
        Message { notification, cluster, node, load: load(report), background }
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

    /// One line with the cluster, severity, impact and culprit.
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
        let culprit = incident.culprit.as_ref().and_then(|it| it.host.as_ref());
        let host = culprit.or(incident.servers.first()).map(|name| short_host(name));
        let unnamed = host.filter(|host| !incident.title.contains(host));
        let place = unnamed.map(|host| format!(" on {host}")).unwrap_or_default();
        // A phone shows the beginning only, so the impact comes first.
        let impact = Some(&incident.impact.headline).filter(|it| !it.is_empty());
        let impact = impact.map(|it| format!("{it}; ")).unwrap_or_default();
        let title = incident.title.split("; ").next().filter(|_| !impact.is_empty());
        let title = clip(title.unwrap_or(&incident.title), LONGEST_SUBJECT);
        let (status, cause) = (status(lead), &incident.root_cause);
        one_line(&format!("[{cluster}] {status}: {several}{impact}{title} ({cause}{place})"))
    }
}

fn load(report: &Report) -> Option<String> {
    let live = report.servers.iter().filter(|server| server.state == ServerState::Live);
    let counts: Vec<u64> = live.map(|server| server.regions).collect();
    let spread = match (counts.len(), counts.iter().min()?, counts.iter().max()?) {
        (1, regions, _) => format!("The one live region server holds {regions} regions."),
        (servers, least, most) => {
            format!("The {servers} live region servers hold from {least} to {most} regions.")
        }
    };
    let reason = report.balance.reasons.first().map_or("", String::as_str);
    match report.balance.verdict {
        Verdict::Unknown => None,
        Verdict::Balanced => Some(format!("{spread} That is balanced.")),
        verdict => Some(format!("{spread} Balance verdict: {}. {reason}", verdict.as_str())),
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
        Kind::Reminder | Kind::Acknowledged => format!("{loud}, still open"),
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
