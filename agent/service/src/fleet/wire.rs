//! The messages that agents exchange: JSON, with a version. Unknown fields are ignored, so adding
//! one needs no new version. Whatever is received is cleaned and bounded here.

use std::collections::HashMap;
use std::sync::Arc;

use regionwatch_engine::fleet::Heartbeat;
use regionwatch_engine::report::Silence;
use regionwatch_engine::{Condition, nic};
use regionwatch_patterns::{Event, EventKind, Fields, Origin, Time, clean};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

pub const VERSION: u32 = 1;
/// Half of what a broker takes by default.
pub const MAX_MESSAGE: usize = 512 << 10;
/// The number of the message that the broker took before this one.
pub const FOLLOWS: &str = "Regionwatch-Follows";
/// The edge's clock offset in ms, for a message that was sealed before it was known.
pub const OFFSET: &str = "Regionwatch-Offset";

const LONGEST_TEXT: usize = 16 << 10;
const LONGEST_PATH: usize = 4096;
const LONGEST_VALUE: usize = 1024;
const LONGEST_NAME: usize = 300;
const MOST_FIELDS: usize = 32;
const MOST_CONDITIONS: usize = 16;
pub(super) const MOST_HOSTS: usize = 64;
/// Far above any storm, and low enough that no sum overflows.
const MOST_RECORDS: u64 = 1 << 32;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    v: u32,
    body: T,
}

pub fn encode(body: &impl Serialize) -> Vec<u8> {
    // None of these types has a key that is not text, which is all that could fail.
    serde_json::to_vec(&Envelope { v: VERSION, body }).unwrap_or_default()
}

/// The error is fit to show.
pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, String> {
    if payload.len() > MAX_MESSAGE {
        return Err(format!("it has {} bytes, and the limit is {MAX_MESSAGE}", payload.len()));
    }
    let unknown = |v| format!("it has version {v}, and this agent reads version {VERSION}");
    match serde_json::from_slice::<Envelope<T>>(payload) {
        Ok(Envelope { v: VERSION, body }) => Ok(body),
        Ok(Envelope { v, .. }) => Err(unknown(v)),
        Err(error) => Err(match serde_json::from_slice::<Envelope<Option<IgnoredAny>>>(payload) {
            Ok(Envelope { v, .. }) if v != VERSION => unknown(v),
            _ => format!("it is malformed: {}", line(&error.to_string(), LONGEST_NAME)),
        }),
    }
}

/// What an edge puts in the stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub run: u64,
    pub number: u64,
    /// When its records were read. All times are by the edge's clock.
    pub made: Time,
    pub clock_offset_ms: Option<i64>,
    #[serde(default)]
    pub age: Age,
    #[serde(default)]
    pub origins: Vec<Origin>,
    #[serde(default)]
    pub events: Vec<Item>,
    #[serde(default)]
    pub nic: Vec<nic::Sample>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Age {
    /// It was there before the edge first watched, so it is not sent.
    History,
    /// It was written during a long absence of the edge.
    Missed,
    #[default]
    Fresh,
}

/// An [`Event`], with its origin as a place in the batch's list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    rule: String,
    /// None for a kind that only a newer edge knows.
    #[serde(deserialize_with = "if_known")]
    kind: Option<EventKind>,
    origin: usize,
    time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<Time>,
    count: u64,
    line: u64,
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    fields: Fields,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
}

fn if_known<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<EventKind>, D::Error> {
    Ok(serde_json::from_value(serde_json::Value::deserialize(deserializer)?).ok())
}

impl Batch {
    pub fn with_events(mut self, events: &[Event]) -> Batch {
        let mut places: HashMap<&Origin, usize> = HashMap::new();
        for event in events {
            let origin = *places.entry(&event.origin).or_insert_with(|| {
                self.origins.push(Origin::clone(&event.origin));
                self.origins.len() - 1
            });
            let Event { rule, kind, time, last, count, line, fields, text, .. } = event.clone();
            let (rule, kind, last) = (rule.to_string(), Some(kind), last.filter(|_| last != time));
            self.events.push(Item { rule, kind, origin, time, last, count, line, fields, text });
        }
        self
    }

    /// Takes the events out. `node` is whom the broker let publish them, whatever they claim.
    pub fn take_events(&mut self, node: Option<&str>) -> Result<Vec<Event>, String> {
        let name = |name: Option<String>| name.map(|name| line(&name, LONGEST_NAME));
        let origins: Vec<Arc<Origin>> = (self.origins.drain(..))
            .map(|origin| Origin {
                file: line(&origin.file, LONGEST_PATH),
                stream: line(&origin.stream, LONGEST_PATH),
                daemon: origin.daemon,
                host: name(origin.host),
                server: name(origin.server),
                node: node.map(str::to_owned),
            })
            .map(Arc::new)
            .collect();
        let mut events = Vec::with_capacity(self.events.len());
        for item in self.events.drain(..) {
            let origin =
                origins.get(item.origin).ok_or("it is malformed: an event has no origin")?;
            events.extend(item.kind.map(|kind| Event {
                rule: line(&item.rule, LONGEST_NAME),
                kind,
                origin: origin.clone(),
                time: item.time,
                last: item.last.max(item.time),
                count: item.count.min(MOST_RECORDS),
                line: item.line,
                fields: fields(&item.fields),
                text: text(&item.text, LONGEST_TEXT),
            }));
        }
        Ok(events)
    }

    pub(super) fn take_samples(&mut self, node: &str) -> Vec<nic::Sample> {
        for sample in &mut self.nic {
            sample.host = node.to_owned();
            for interface in &mut sample.interfaces {
                interface.name = line(&interface.name, 64);
            }
        }
        std::mem::take(&mut self.nic)
    }
}

/// The collector's answer to a [`Heartbeat`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub collector: String,
    pub time: Time,
    /// Whether what the edge publishes is getting through to it.
    pub is_reading: bool,
    /// Those that could cover this edge's incidents, should it have to send them itself.
    pub silences: Vec<Silence>,
}

pub(super) fn read_heartbeat(payload: &[u8], node: &str) -> Result<Heartbeat, String> {
    let beat: Heartbeat = decode(payload)?;
    let own = |logged: &Condition| Condition {
        role: Default::default(),
        signature: line(&logged.signature, LONGEST_NAME),
        server: Some(node.to_owned()),
        key: line(&logged.key, LONGEST_NAME),
        since: None,
        severity: logged.severity,
        fields: fields(&logged.fields),
        source: line(&logged.source, LONGEST_NAME),
        text: text(&logged.text, LONGEST_VALUE),
    };
    Ok(Heartbeat {
        version: line(&beat.version, 64),
        interval_ms: beat.interval_ms.min(60_000),
        hosts: beat.hosts.iter().take(MOST_HOSTS).map(|host| line(host, LONGEST_NAME)).collect(),
        conditions: beat.conditions.iter().take(MOST_CONDITIONS).map(own).collect(),
        ..beat
    })
}

/// Redacted, free of control characters but line breaks, and no longer than `most` bytes.
pub(super) fn text(text: &str, most: usize) -> String {
    let mut text = clean(text.as_bytes());
    if text.len() > most {
        text = text[..text.floor_char_boundary(most)].to_owned();
    }
    text
}

pub(super) fn line(line: &str, most: usize) -> String {
    let line = text(line, most);
    if line.contains('\n') { line.replace('\n', " ") } else { line }
}

fn fields(received: &Fields) -> Fields {
    let mut fields = Fields::default();
    for (name, value) in received.iter().take(MOST_FIELDS) {
        fields.set(&line(name, 64), text(value, LONGEST_VALUE));
    }
    fields
}

#[cfg(test)]
mod tests {
    use regionwatch_patterns::Catalogue;
    use serde_json::{Value, json};

    use super::*;

    fn pause() -> Vec<Event> {
        Catalogue::builtin().events_in(
            "2024-03-05 10:00:00,000 WARN [main] util.Sleeper: We slept 48211ms instead of 3000ms",
        )
    }

    fn receive(message: &Value) -> Result<Vec<Event>, String> {
        decode::<Batch>(message.to_string().as_bytes())?.take_events(Some("rs1"))
    }

    fn message() -> Value {
        serde_json::from_slice(&encode(&Batch::default().with_events(&pause()))).unwrap()
    }

    #[test]
    fn the_events_of_every_sample_arrive_as_they_left() {
        let catalogue = Catalogue::builtin();
        let samples = catalogue.signatures().flat_map(|signature| &signature.matches);
        for sample in samples.chain(catalogue.facts().flat_map(|fact| &fact.matches)) {
            let events = catalogue.events_in(sample.text());
            let sent = encode(&Batch::default().with_events(&events));
            assert_eq!(decode::<Batch>(&sent).unwrap().take_events(None).unwrap(), events);
        }
    }

    #[test]
    fn a_released_heartbeat_and_its_reply_keep_every_field() {
        let (beat, reply) = (
            &include_bytes!("../../../../tests/fixtures/format-1/heartbeat.json")[..],
            &include_bytes!("../../../../tests/fixtures/format-1/heartbeat-reply.json")[..],
        );
        let again = [
            encode(&read_heartbeat(beat, "m1.example.com").unwrap()),
            encode(&decode::<Reply>(reply).unwrap()),
        ];
        for (released, again) in [beat, reply].into_iter().zip(again) {
            let [released, again] = [released, &again]
                .map(|it| serde_json::from_slice::<Value>(it).unwrap()["body"].take());
            for (name, value) in released.as_object().unwrap() {
                assert_eq!(again[name], *value, "{name}");
            }
        }
    }

    #[test]
    fn unknown_fields_and_kinds_are_passed_over() {
        let mut message = message();
        (message["hops"], message["body"]["colour"]) = (json!(2), json!({"a": []}));
        message["body"]["events"][0]["weight"] = json!(0.5);
        let mut newer = message["body"]["events"][0].clone();
        newer["kind"] = json!({"fact": "yet-to-be-invented"});
        message["body"]["events"].as_array_mut().unwrap().push(newer);
        assert_eq!(receive(&message).unwrap().len(), pause().len());
    }

    #[test]
    fn what_arrives_is_cleaned_bounded_and_put_down_to_its_sender() {
        let mut message = message();
        message["body"]["origins"][0]["node"] = json!("rs2");
        message["body"]["origins"][0]["host"] = json!("rs1\nBcc: x");
        let event = &mut message["body"]["events"][0];
        event["text"] = json!(format!("\x1b[2J password=hunter2 {}", "é".repeat(LONGEST_TEXT)));
        event["count"] = json!(u64::MAX);
        let event = receive(&message).unwrap().remove(0);
        assert_eq!(event.origin.node.as_deref(), Some("rs1"));
        assert_eq!(event.origin.host.as_deref(), Some("rs1 Bcc: x"));
        assert!(event.text.starts_with("\u{fffd}[2J password=[redacted] é"));
        assert!(event.text.len() <= LONGEST_TEXT && event.count == MOST_RECORDS);
    }

    #[test]
    fn a_bad_message_gets_its_reason() {
        let mut orphan = message();
        orphan["body"]["origins"] = json!([]);
        for (message, why) in [
            (json!({"v": 2, "body": "anything"}), "version 2"),
            (json!({"v": 1, "body": {}}), "malformed: missing field"),
            (json!("x".repeat(MAX_MESSAGE)), "the limit is"),
            (orphan, "no origin"),
        ] {
            let error = receive(&message).unwrap_err();
            assert!(error.contains(why), "{error}");
        }
    }
}
