//! Letters as mail.

mod content;
mod explain;
mod render;
mod smtp;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use anyhow::Context;
use jiff::tz::TimeZone;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart};
use lettre::{Address, Message};
use regionwatch_patterns::Time;

use super::{Letter, Outcome};
use crate::config::Email;

/// Makes one attempt to mail the letter to these of its recipients.
pub async fn send(email: &Email, zone: &TimeZone, letter: &Letter, to: &[String]) -> Outcome {
    let attempt = async {
        let from = email.from.as_ref().context("email.from is not set")?;
        let message = compose(from, zone, letter, crate::now())?;
        let to: Vec<Address> = to.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
        anyhow::Ok(smtp::send(email, &from.email, &to, &message.formatted()).await)
    };
    attempt.await.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")))
}

fn compose(from: &Mailbox, zone: &TimeZone, letter: &Letter, now: Time) -> anyhow::Result<Message> {
    let notification = &letter.notification;
    let message_id = |id: &String| format!("<{id}.regionwatch@{}>", from.email.domain());
    let header = |name, value: &str| {
        HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
    };
    let subject = letter.subject();
    let mut message = Message::builder()
        .from(from.clone())
        .subject(&subject)
        .date(SystemTime::UNIX_EPOCH + notification.time.since(Time(0)))
        .message_id(Some(message_id(&notification.id)))
        // No holiday notices in return.
        .raw_header(header("Auto-Submitted", "auto-generated"))
        .raw_header(header("X-Regionwatch-Severity", letter.severity().as_str()));
    for name in &notification.to {
        message = message.to(Mailbox::new(None, name.parse()?));
    }
    if let Some(own) = notification.threads.first() {
        // Mail programs take the last reference for the parent.
        let references: Vec<String> = notification.threads.iter().rev().map(message_id).collect();
        message = message.in_reply_to(message_id(own)).references(references.join(" "));
    }
    let blocks = content::blocks(letter, zone, now);
    let (text, html) = (render::text(&blocks), render::html(&subject, &blocks));
    Ok(message.multipart(MultiPart::alternative_plain_html(text, html))?)
}
