//! What a mail says. `render` turns it into text and HTML, so that the two never disagree.

use std::time::Duration;

use jiff::tz::TimeZone;
use regionwatch_engine::alerts::{Kind, Notice};
use regionwatch_engine::report::{Confidence, Evidence, Incident, Step};
use regionwatch_patterns::{Severity, Time, host_of, short_host, spoken};

use crate::outbox::message::{Message, clip, status};

// With these limits the HTML stays under the 100 kB at which some mail programs cut it short.
const MOST_LISTED: usize = 100;
const MOST_DETAILED: usize = 3;
const EVIDENCE_LINES: usize = 4;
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
    /// An incident in a list of many.
    Entry {
        tone: Tone,
        status: String,
        title: String,
    },
    Heading(String),
    Paragraph(String),
    Numbered(Vec<String>),
    Event {
        time: String,
        text: String,
    },
    Quote {
        source: String,
        text: String,
    },
    Small(String),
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
        for notice in notices.iter().take(MOST_LISTED) {
            let title = notice.incident.title.clone();
            self.blocks.push(Block::Entry { tone: tone(notice), status: status(notice), title });
        }
        if notices.len() > MOST_LISTED {
            self.say(format!("And {} more.", notices.len() - MOST_LISTED));
        }
        let is_news =
            |notice: &&Notice| notice.kind != Kind::Resolved || !notice.changes.is_empty();
        let news = notices.iter().filter(|it| !it.incident.timeline.is_empty()).filter(is_news);
        for notice in news.take(MOST_DETAILED) {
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
        self.blocks.push(Block::Small(self.facts(incident)));
        self.say(notice.changes.join(" "));
        if !incident.impact.summary.is_empty() {
            self.say(format!("Impact: {}.", incident.impact.summary));
        }
        if let Some(reason) = &incident.reason {
            self.heading("Reason");
            self.blocks.push(Block::Quote { source: place(reason), text: reason.text.clone() });
        }
        self.say(incident.explanation.clone());
        for other in &incident.alternatives {
            self.blocks
                .push(Block::Small(format!("Less likely: {}. {}", other.culprit, other.why)));
        }
        if !incident.advice.is_empty() {
            self.heading(if incident.is_open() {
                "Next step"
            } else {
                "To keep it from recurring"
            });
            self.blocks.push(Block::Numbered(incident.advice.clone()));
        }
        if incident.root_cause != "agent" {
            let known: Vec<&str> =
                incident.load.as_deref().into_iter().chain(cluster_load).collect();
            let unknown = "Not known. The master's log or its `/jmx` page would tell it.";
            self.heading("Region load");
            self.say(if known.is_empty() { unknown.into() } else { known.join(" ") });
        }
        self.heading("Timeline");
        for change in &incident.changes {
            let event = Block::Event { time: self.clock(change.time), text: change.text.clone() };
            self.blocks.push(event);
        }
        incident.timeline.iter().for_each(|step| self.step(step));
        let id = &incident.id;
        self.blocks.push(Block::Small(match &incident.acknowledged {
            Some(ack) => format!("Incident {id}, acknowledged by {}.", ack.by),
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
        facts.join(" ")
    }

    fn clock(&self, time: Time) -> String {
        let is_today = time.format(self.zone, "%F") == self.raised.format(self.zone, "%F");
        time.format(self.zone, if is_today { "%H:%M:%S" } else { "%b %-d %H:%M:%S" })
    }

    fn step(&mut self, step: &Step) {
        let time = step.time.map(|time| self.clock(time)).unwrap_or_default();
        // Mail that waited through an upgrade has no `who`.
        let who = Some(&*step.who).filter(|who| !who.is_empty());
        let host = who.or(step.server.as_deref().map(short_host));
        let host = host.map(|host| format!("{host} ")).unwrap_or_default();
        let count =
            if step.count > 1 { format!(" ({} records)", step.count) } else { String::new() };
        self.blocks.push(Block::Event { time, text: format!("{host}{}{count}", step.title) });
        self.blocks.extend(step.evidence.first().map(quote));
    }
}

fn place(evidence: &Evidence) -> String {
    let node = evidence.node.as_ref().map(|node| format!("{node}:")).unwrap_or_default();
    let line = if evidence.line > 0 { format!(":{}", evidence.line) } else { String::new() };
    format!("{node}{}{line}", evidence.file)
}

fn quote(evidence: &Evidence) -> Block {
    let mut lines: Vec<&str> = evidence.text.lines().take(EVIDENCE_LINES + 1).collect();
    if let Some(beyond) = lines.get_mut(EVIDENCE_LINES) {
        *beyond = "...";
    }
    let text = clip(&lines.join("\n"), EVIDENCE_CHARACTERS);
    Block::Quote { source: place(evidence), text }
}

fn tone(notice: &Notice) -> Tone {
    match (notice.kind, notice.incident.severity) {
        (Kind::Resolved | Kind::Withdrawn, _) => Tone::Calm,
        (_, Severity::Critical) => Tone::Critical,
        _ => Tone::Warning,
    }
}
