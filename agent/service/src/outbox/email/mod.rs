//! Messages as mail.

mod explain;
mod render;
mod smtp;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use anyhow::Context;
use jiff::tz::TimeZone;
use lettre::Address;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MultiPart};
use regionwatch_patterns::Time;

use super::{Message, Outcome, content};
use crate::config::Email;
use crate::postmortem::{Format, PostMortem};

/// Makes one attempt to mail the message to these of its recipients.
pub async fn send(email: &Email, zone: &TimeZone, message: &Message, to: &[String]) -> Outcome {
    let attempt = async {
        let from = email.from.as_ref().context("email.from is not set")?;
        let mail = compose(from, zone, message, crate::now())?;
        let to: Vec<Address> = to.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
        anyhow::Ok(smtp::send(email, &from.email, &to, &mail.formatted()).await)
    };
    attempt.await.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")))
}

fn compose(
    from: &Mailbox,
    zone: &TimeZone,
    message: &Message,
    now: Time,
) -> anyhow::Result<lettre::Message> {
    let notification = &message.notification;
    let message_id = |id: &String| format!("<{id}.regionwatch@{}>", from.email.domain());
    let header = |name, value: &str| {
        HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
    };
    let subject = message.subject();
    let mut mail = lettre::Message::builder()
        .from(from.clone())
        .subject(&subject)
        .date(SystemTime::UNIX_EPOCH + notification.time.since(Time(0)))
        .message_id(Some(message_id(&notification.id)))
        // No holiday notices in return.
        .raw_header(header("Auto-Submitted", "auto-generated"))
        .raw_header(header("X-Regionwatch-Severity", message.severity().as_str()));
    for name in &notification.to {
        mail = mail.to(Mailbox::new(None, name.parse()?));
    }
    if let Some(own) = notification.threads.first() {
        // Mail programs take the last reference for the parent.
        let references: Vec<String> = notification.threads.iter().rev().map(message_id).collect();
        mail = mail.in_reply_to(message_id(own)).references(references.join(" "));
    }
    let blocks = content::blocks(message, zone, now);
    let (text, html) = (render::text(&blocks), render::html(&subject, &blocks));
    let body = MultiPart::alternative_plain_html(text, html);
    let told = notification.notices.iter().map(|notice| notice.incident.clone());
    let incidents = Vec::from_iter(told.filter(|incident| !incident.timeline.is_empty()));
    let Some(name) = incidents.first().map(|first| format!("post-mortem-{}.html", first.id)) else {
        return Ok(mail.multipart(body)?);
    };
    let page = PostMortem::new(incidents, message.background.clone(), zone.clone());
    // The alert matters more than its attachment.
    let Ok(page) = page.write(Format::Html) else { return Ok(mail.multipart(body)?) };
    let page = Attachment::new(name).body(page, ContentType::TEXT_HTML);
    Ok(mail.multipart(MultiPart::mixed().multipart(body).singlepart(page))?)
}
