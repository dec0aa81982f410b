//! What a mail or a chat message says, in blocks that each channel sets in its own way.

use std::time::Duration;

use jiff::tz::TimeZone;
use regionwatch_engine::alerts::{Kind, Notice};
use regionwatch_engine::report::{Confidence, Evidence, Incident};
use regionwatch_patterns::{Severity, Time, host_of, spoken};

use super::message::{Message, clip, one_line, status};

const MOST_LISTED: usize = 100;
// With these limits, the text about one incident is at most 40 lines.
const MOST_CHANGES: usize = 3;
const MOST_ADVICE: usize = 3;
const EVIDENCE_LINES: usize = 3;
const EVIDENCE_CHARACTERS: usize = 500;
/// A message that goes out this late says so.
const LATE: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy)]
pub enum Tone {
    Critical,
    Warning,
    Calm,
}

pub enum Block {
    /// The head of an incident.
    Title {
        tone: Tone,
        status: String,
        title: String,
    },
    /// Many incidents, each with its status and title.
    Entries(Vec<(Tone, String, String)>),
    Heading(String),
    Paragraph(String),
    Numbered(Vec<String>),
    /// Each with its time.
    Events(Vec<(String, String)>),
    Quote {
        source: String,
        text: String,
    },
    Small(String),
}

impl Block {
    /// As plain text. Lines are not wrapped, so that a phone can do it, and a command can be copied.
    pub fn lines(&self) -> Vec<String> {
        let lines = match self {
            Block::Title { status, title, .. } => vec![format!("== {status}: {title}")],
            Block::Entries(all) => {
                all.iter().map(|(_, status, title)| format!("- {status}: {title}")).collect()
            }
            Block::Heading(text) => vec![text.to_uppercase()],
            Block::Paragraph(text) | Block::Small(text) => vec![text.clone()],
            Block::Numbered(items) => {
                (1..).zip(items).map(|(number, item)| format!("{number}. {item}")).collect()
            }
            Block::Events(all) => all.iter().map(|(time, text)| format!("{time} {text}")).collect(),
            Block::Quote { source, text } => {
                text.lines().map(|line| format!("| {line}")).chain([source.clone()]).collect()
            }
        };
        lines.iter().map(|line| one_line(line)).collect()
    }
}

pub fn blocks(message: &Message, zone: &TimeZone, now: Time) -> Vec<Block> {
    let notification = &message.notification;
    let mut page = Page { blocks: Vec::new(), zone, raised: notification.time };
    if now.since(page.raised) >= LATE {
        let (raised, late) = (page.moment(page.raised), spoken(now.since(page.raised)));
        page.say(format!("This alert was raised at {raised} and could not be sent for {late}."));
    }
    if let Some(downtime) = notification.downtime {
        let (from, until) = (page.moment(downtime.from), page.moment(downtime.until));
        page.say(format!("regionwatch was down from about {from} to {until}. It missed this:"));
    }
    match &notification.notices[..] {
        [] => page.say("This is a test. If you can read it, alerts will reach you.".into()),
        [notice] => page.incident(notice, message.load.as_deref()),
        notices => page.many(notices, message.load.as_deref()),
    }
    let cluster = message.cluster.as_ref().map(|name| format!(" for cluster {name}"));
    let (cluster, node) = (cluster.unwrap_or_default(), &message.node);
    page.blocks.push(Block::Small(format!(
        "Sent by regionwatch on {node}{cluster}. Run `regionwatch top` there to see more."
    )));
    page.blocks
}

struct Page<'a> {
    blocks: Vec<Block>,
    zone: &'a TimeZone,
    raised: Time,
}

impl Page<'_> {
    fn say(&mut self, text: String) {
        if !text.is_empty() {
            self.blocks.push(Block::Paragraph(text));
        }
    }

    fn heading(&mut self, text: &str) {
        self.blocks.push(Block::Heading(text.to_owned()));
    }

    fn moment(&self, time: Time) -> String {
        let zoned = time.timestamp().to_zoned_datetime(self.zone.clone());
        zoned.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
    }

    fn many(&mut self, notices: &[Notice], cluster_load: Option<&str>) {
        let open = notices.iter().filter(|notice| notice.incident.is_open()).count();
        self.heading(&format!("{} incidents, {open} open", notices.len()));
        let entry = |it: &Notice| (tone(it), status(it), it.incident.title.clone());
        self.blocks.push(Block::Entries(notices.iter().take(MOST_LISTED).map(entry).collect()));
        if notices.len() > MOST_LISTED {
            self.say(format!("And {} more.", notices.len() - MOST_LISTED));
        }
        let is_news =
            |notice: &&Notice| notice.kind != Kind::Resolved || !notice.changes.is_empty();
        if let Some(notice) = notices.iter().find(is_news) {
            self.incident(notice, cluster_load);
        }
    }

    fn incident(&mut self, notice: &Notice, cluster_load: Option<&str>) {
        let incident = &notice.incident;
        let title = incident.title.clone();
        self.blocks.push(Block::Title { tone: tone(notice), status: status(notice), title });
        if notice.kind == Kind::Withdrawn {
            return self.say(
                "This no longer counts as an incident. Later log records explained it, as they do \
                 when a server was stopped on purpose, or it has passed out of the store."
                    .into(),
            );
        }
        self.say(notice.changes.join(" "));
        if !incident.impact.summary.is_empty() {
            self.say(format!("Affected: {}.", incident.impact.summary));
        }
        self.blocks.push(Block::Small(self.facts(incident)));
        self.heading("Why");
        let first = incident.timeline.iter().find_map(|step| step.evidence.first());
        self.blocks.extend(incident.reason.as_ref().or(first).map(quote));
        self.say(incident.explanation.clone());
        if incident.involves_load() {
            self.say(
                Vec::from_iter(incident.load.as_deref().into_iter().chain(cluster_load)).join(" "),
            );
        }
        let changes = &incident.changes[incident.changes.len().saturating_sub(MOST_CHANGES)..];
        if !changes.is_empty() {
            self.heading("Just before");
            let events = changes.iter().map(|it| (self.clock(it.time), it.text.clone()));
            self.blocks.push(Block::Events(events.collect()));
        }
        if !incident.advice.is_empty() {
            self.heading(if incident.is_open() {
                "Next step"
            } else {
                "To keep it from recurring"
            });
            self.blocks
                .push(Block::Numbered(incident.advice.iter().take(MOST_ADVICE).cloned().collect()));
        }
        let id = &incident.id;
        self.blocks.push(Block::Small(match &incident.acknowledged {
            Some(ack) => format!("Incident {id}, acknowledged by {ack}."),
            None if incident.is_open() => format!("To stop reminders: `regionwatch ack {id}`"),
            None => format!("Incident {id}."),
        }));
    }

    fn facts(&self, incident: &Incident) -> String {
        let mut facts = Vec::new();
        if let Some(start) = incident.start {
            let length = spoken(incident.end.unwrap_or(self.raised).since(start));
            let length = if incident.is_open() {
                format!("{length} ago")
            } else {
                format!("lasted {length}")
            };
            facts.push(format!("Began {}, {length}.", self.moment(start)));
        }
        let mut hosts: Vec<&str> = incident.servers.iter().map(|server| host_of(server)).collect();
        hosts.dedup();
        match hosts.len() {
            0 => {}
            1..=4 => facts.push(format!("On {}.", hosts.join(", "))),
            count => facts.push(format!("On {} and {} more.", hosts[..3].join(", "), count - 3)),
        }
        facts.extend(incident.culprit.iter().map(|culprit| format!("Culprit: {culprit}.")));
        let doubt = if incident.confidence == Confidence::Low { ", uncertain" } else { "" };
        facts.push(format!("Cause: {}{doubt}.", incident.root_cause));
        facts.extend(incident.recurrence.clone());
        facts.join(" ")
    }

    fn clock(&self, time: Time) -> String {
        let is_today = time.format(self.zone, "%F") == self.raised.format(self.zone, "%F");
        time.format(self.zone, if is_today { "%H:%M:%S" } else { "%b %-d %H:%M:%S" })
    }
}

fn quote(evidence: &Evidence) -> Block {
    let mut lines: Vec<&str> = evidence.text.lines().take(EVIDENCE_LINES + 1).collect();
    if let Some(beyond) = lines.get_mut(EVIDENCE_LINES) {
        *beyond = "...";
    }
    let text = clip(&lines.join("\n"), EVIDENCE_CHARACTERS);
    Block::Quote { source: evidence.place(), text }
}

fn tone(notice: &Notice) -> Tone {
    match (notice.kind, notice.incident.severity) {
        (Kind::Resolved | Kind::Withdrawn, _) => Tone::Calm,
        (_, Severity::Critical) => Tone::Critical,
        _ => Tone::Warning,
    }
}
