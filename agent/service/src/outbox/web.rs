//! Sending over HTTP, with the bodies of the webhook and of Alertmanager's API.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use regionwatch_engine::alerts::{Announcement, Kind, Notice};
use regionwatch_engine::report::SCHEMA;
use regionwatch_patterns::{Time, redact};
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};

use super::message::one_line;
use super::{Message, Outcome, Refusal};
use crate::config::{Alertmanager, Channel, Url, Webhook};

const TIMEOUT: Duration = Duration::from_secs(15);
/// An alert that is not refreshed ends by itself. This is long, so that it does not read as
/// resolved just because the agent is down.
const ALERT_LIFE: Duration = Duration::from_secs(24 * 3600);
/// Alertmanager tells nobody of an alert that arrives resolved, so such a one fires for a while.
const BRIEF_ALERT_LIFE: Duration = Duration::from_secs(6 * 60);

pub async fn send_hook(channel: Channel, hook: &Webhook, id: &str, body: &Value) -> Outcome {
    let attempt = async {
        let url = &hook.read_url()?;
        let request = post(channel, url, hook.ca_file.as_deref(), hook.token_file.as_deref())?;
        exchange(url, request.json(body).header("Idempotency-Key", id)).await
    };
    outcome(channel, attempt.await)
}

pub fn webhook_body(message: &Message) -> Value {
    let notification = &message.notification;
    let notice =
        |it: &Notice| json!({"kind": it.kind, "changes": it.changes, "incident": it.incident});

    json!({
        "schema": SCHEMA,
        "id": notification.id,
        "thread": notification.threads.first().unwrap_or(&notification.id),
        "time": notification.time,
        "cluster": message.cluster,
        "node": message.node,
        "state": if message.is_open() { "open" } else { "resolved" },
        "severity": message.severity(),
        "text": super::chat::escape(&message.subject()),
        "downtime": notification.downtime,
        "notices": notification.notices.iter().map(notice).collect::<Vec<_>>(),
    })
}

/// Every member of an Alertmanager cluster is sent every alert. One that takes it is enough.
pub async fn send_alertmanager(alertmanager: &Alertmanager, message: &Message) -> Outcome {
    let now = crate::now();
    let notices = message.notification.notices.iter();
    let alerts: Vec<Value> = notices.flat_map(|notice| alerts(message, notice, now)).collect();
    let attempts = alertmanager.urls.iter().map(|Url(base)| {
        let mut url = Url(base.clone());
        let prefix = base.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts");
        url.0.set_path(&format!("{prefix}/api/v2/alerts"));
        let (ca_file, token) =
            (alertmanager.ca_file.as_deref(), alertmanager.token_file.as_deref());
        let request = post(Channel::Alertmanager, &url, ca_file, token);
        let request = request.map(|request| request.json(&alerts));
        async move { exchange(&url, request?).await }
    });
    let best = join_all(attempts).await.into_iter().reduce(Result::or);
    outcome(Channel::Alertmanager, best.context("alertmanager.urls is empty").flatten())
}

/// Alertmanager knows an alert by its labels. So they stay as they were announced, and what is
/// revised goes in the annotations.
fn alerts(message: &Message, notice: &Notice, now: Time) -> Vec<Value> {
    let incident = &notice.incident;
    let ends = match notice.kind {
        Kind::Resolved | Kind::Withdrawn => now,
        _ if incident.is_open() => now + ALERT_LIFE,
        _ => now + BRIEF_ALERT_LIFE,
    };
    let alert = |announced: &Announcement| {
        json!({
            "labels": {
                "alertname": "RegionwatchIncident",
                "cluster": message.cluster.as_deref().unwrap_or_default(),
                "incident": announced.incident,
                "severity": announced.severity,
                "family": announced.root_cause,
                "host": announced.host.as_deref().unwrap_or_default(),
            },
            "annotations": {
                "summary": incident.title,
                "description": incident.explanation,
                "root_cause": incident.root_cause,
                "next_step": incident.advice.first().map_or("", String::as_str),
                "region_load": incident.load.as_deref().unwrap_or_default(),
            },
            // A start in the future, from a log with a wrong clock, would be refused.
            "startsAt": incident.start.unwrap_or(now).min(now),
            "endsAt": ends,
        })
    };
    notice.announcements.iter().map(alert).collect()
}

pub async fn ping(url: &Url) -> Result<(), String> {
    let attempt =
        async { exchange(url, crate::net::http_client(None, TIMEOUT)?.get(url.0.clone())).await };
    attempt.await.map_err(|error| describe(&error))
}

pub fn post(
    channel: Channel,
    url: &Url,
    ca_file: Option<&Path>,
    token: Option<&Path>,
) -> anyhow::Result<RequestBuilder> {
    let client = match channel {
        Channel::Slack | Channel::Teams | Channel::PagerDuty => crate::net::internet_client,
        _ => crate::net::http_client,
    };
    let request = client(ca_file, TIMEOUT)?.post(url.0.clone());
    Ok(match token {
        Some(path) => request.bearer_auth(crate::text::read_secret(path)?),
        None => request,
    })
}

pub async fn exchange(url: &Url, request: RequestBuilder) -> anyhow::Result<()> {
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.with_context(|| format!("cannot reach {url}"))?;
    let rest = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    let status = response.status();
    ensure!(status.is_success(), Rejected(url.clone(), status, rest.map(Duration::from_secs)));
    Ok(())
}

/// With its `Retry-After`.
#[derive(Debug)]
struct Rejected(Url, StatusCode, Option<Duration>);

impl std::fmt::Display for Rejected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} answered {}", self.0, self.1)
    }
}

/// A body that the receiver refuses must not hold up the ones behind it.
pub fn outcome(channel: Channel, result: anyhow::Result<()>) -> Outcome {
    let Err(error) = result else { return Outcome::Answered(Vec::new()) };
    let reason = describe(&error);
    match error.downcast_ref::<Rejected>().map(|it| (it.1.as_u16(), it.2)) {
        Some((_, Some(rest))) => Outcome::Throttled(reason, rest),
        // PagerDuty says 400 of a wrong key, and its events must keep their order.
        Some((400 | 413 | 422, _)) if channel != Channel::PagerDuty => {
            Outcome::Answered(vec![Refusal { to: channel.to_string(), reason, is_final: false }])
        }
        _ => Outcome::Failed(reason),
    }
}

fn describe(error: &anyhow::Error) -> String {
    one_line(&redact(&format!("{error:#}.")))
}
