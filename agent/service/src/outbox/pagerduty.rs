//! PagerDuty's Events API v2.

use anyhow::Context;
use regionwatch_engine::alerts::{Kind, Notice};
use regionwatch_patterns::short_host;
use serde_json::{Value, json};

use super::message::clip;
use super::{Message, Outcome, web};
use crate::config::{Channel, PagerDuty};

/// In characters, which keeps a summary within PagerDuty's 1,024 bytes.
const LONGEST_SUMMARY: usize = 250;
const LONGEST_DETAIL: usize = 2000;

pub async fn send(pagerduty: &PagerDuty, message: &Message) -> Outcome {
    let attempt = async {
        let file = pagerduty.routing_key_file.as_deref().context("routing_key_file is not set")?;
        let (url, key) = (pagerduty.url()?, crate::text::read_secret(file)?);
        for mut event in events(message) {
            event["routing_key"] = key.clone().into();
            let request = web::post(Channel::PagerDuty, &url, pagerduty.ca_file.as_deref(), None)?;
            web::exchange(&url, request.json(&event)).await?;
        }
        Ok(())
    };
    web::outcome(Channel::PagerDuty, attempt.await)
}

fn events(message: &Message) -> Vec<Value> {
    let notices = &message.notification.notices;
    if notices.is_empty() {
        let key = dedup_key(message, &message.notification.id);
        let payload =
            json!({"summary": message.subject(), "source": message.node, "severity": "info"});
        return vec![trigger(&key, payload), act("resolve", &key)];
    }
    notices.iter().flat_map(|notice| events_of(message, notice)).collect()
}

fn events_of(message: &Message, notice: &Notice) -> Vec<Value> {
    let incident = &notice.incident;
    // An incident that has absorbed others goes on under the key of the first, and ends them all.
    let ids = notice.announcements.iter().map(|it| &it.incident).chain([&incident.id]);
    let own = notice.announcements.len().max(1);
    let mut keys: Vec<String> = Vec::new();
    for key in ids.take(own).map(|id| dedup_key(message, id)) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    let all = |action| keys.iter().map(move |key| act(action, key));
    let mut events = Vec::new();
    if notice.kind == Kind::Escalated && notice.was_acknowledged {
        // A trigger wakes nobody while the alert stands acknowledged.
        events.extend(all("resolve"));
    }
    if !matches!(notice.kind, Kind::Acknowledged | Kind::Resolved | Kind::Withdrawn) {
        events.extend(keys.first().map(|key| trigger(key, payload(message, notice))));
    }
    if !incident.is_open() {
        events.extend(all("resolve"));
    } else if incident.acknowledged.is_some() && notice.kind != Kind::Escalated {
        events.extend(all("acknowledge"));
    }
    events
}

fn dedup_key(message: &Message, id: &str) -> String {
    format!("regionwatch/{}/{id}", clip(message.cluster.as_deref().unwrap_or("-"), 40))
}

fn act(action: &str, key: &str) -> Value {
    json!({"event_action": action, "dedup_key": key})
}

fn trigger(key: &str, payload: Value) -> Value {
    json!({"event_action": "trigger", "dedup_key": key, "client": "regionwatch", "payload": payload})
}

fn payload(message: &Message, notice: &Notice) -> Value {
    let incident = &notice.incident;
    let culprit = incident.culprit.as_ref();
    let server = incident.servers.first().map(|server| short_host(server));
    let source = culprit.and_then(|it| it.host.as_deref()).or(server).unwrap_or(&message.node);
    let short = |text: &str| clip(text, LONGEST_DETAIL);
    json!({
        "summary": clip(&message.subject(), LONGEST_SUMMARY),
        "source": clip(source, LONGEST_SUMMARY),
        "severity": incident.severity,
        "timestamp": incident.start.unwrap_or(message.notification.time),
        "component": culprit.map_or("hbase", |it| &it.role),
        "group": message.cluster.as_deref().unwrap_or("regionwatch"),
        "class": incident.root_cause,
        "custom_details": {
            "impact": short(&incident.impact.summary),
            "reason": incident.reason.as_ref().map(|it| short(&format!("{}\n{}", it.text, it.place()))),
            "explanation": short(&incident.explanation),
            "what_to_do": Vec::from_iter(incident.advice.iter().take(5).map(|it| short(it))),
            "news": short(&notice.changes.join(" ")),
            "post_mortem": format!("regionwatch report --incident {}", incident.id),
        },
    })
}

#[cfg(test)]
mod tests {
    use regionwatch_engine::alerts::Announcement;
    use regionwatch_engine::report::{Acknowledgement, IncidentState};

    use super::*;

    fn actions(change: impl FnOnce(&mut Notice)) -> String {
        let announced = |id: &str| Announcement { incident: id.into(), ..Announcement::default() };
        let announcements = vec![announced("a"), announced("b"), announced("a")];
        let mut notice = Notice { announcements, ..Notice::default() };
        change(&mut notice);
        let said = |it: &Value| format!("{} {}", it["event_action"], it["dedup_key"]);
        let events = Vec::from_iter(events_of(&Message::default(), &notice).iter().map(said));
        events.join(", ").replace('"', "").replace("regionwatch/-/", "")
    }

    #[test]
    fn merged_incidents_page_once_and_end_together() {
        assert_eq!(actions(|it| it.kind = Kind::Updated), "trigger a");
        let resolved = |it: &mut Notice| {
            (it.kind, it.incident.state) = (Kind::Resolved, IncidentState::Resolved);
        };
        assert_eq!(actions(resolved), "resolve a, resolve b");
        let acknowledged = |it: &mut Notice| {
            it.kind = Kind::Acknowledged;
            it.incident.acknowledged = Some(Acknowledgement::default());
        };
        assert_eq!(actions(acknowledged), "acknowledge a, acknowledge b");
    }

    #[test]
    fn a_death_after_an_acknowledgement_pages_anew() {
        let died = |it: &mut Notice| (it.kind, it.was_acknowledged) = (Kind::Escalated, true);
        assert_eq!(actions(died), "resolve a, resolve b, trigger a");
    }
}
