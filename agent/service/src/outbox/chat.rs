//! A message for Slack and for Teams. Each gets only elements whose text it takes literally, so
//! that a log cannot format, link or mention.

use jiff::tz::TimeZone;
use regionwatch_patterns::Time;
use serde_json::{Value, json};

use super::content::{Block, Tone, blocks};
use super::message::{Message, clip, one_line};

const SLACK_BLOCKS: usize = 50;
/// Slack's limits are 150 and 3,000, and it counts an emoji as two.
const SLACK_HEADER: usize = 72;
const LONGEST_TEXT: usize = 1400;
/// Teams drops a card of more than 28 kB, after it has answered 202.
const TEAMS_BYTES: usize = 24_000;

/// Chat services take `<...>` for a link or a mention.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Block Kit.
pub fn slack(message: &Message, zone: &TimeZone, now: Time) -> Value {
    let rich = |kind: &str, text: &str, bold: bool| {
        let text =
            json!({"type": "text", "text": clip(text, LONGEST_TEXT), "style": {"bold": bold}});
        json!({"type": "rich_text", "elements": [{"type": kind, "elements": [text]}]})
    };
    let plain = |text: String| json!({"type": "plain_text", "text": text, "emoji": false});
    let small =
        |text: &str| json!({"type": "context", "elements": [plain(clip(text, LONGEST_TEXT))]});
    let cluster = message.cluster.as_deref().unwrap_or("regionwatch");
    let mut out = Vec::new();
    for block in blocks(message, zone, now) {
        let text = block.lines().join("\n");
        match block {
            Block::Title { status, title, .. } => out.extend([
                json!({"type": "header", "text": plain(clip(&format!("{status} in {cluster}"), SLACK_HEADER))}),
                rich("rich_text_section", &one_line(&title), true),
            ]),
            Block::Heading(text) => out.push(rich("rich_text_section", &text, true)),
            Block::Quote { .. } => out.push(rich("rich_text_preformatted", &text, false)),
            Block::Small(_) => out.push(small(&text)),
            _ => out.push(rich("rich_text_section", &text, false)),
        }
    }
    out.truncate(SLACK_BLOCKS);
    json!({"text": escape(&message.subject()), "mrkdwn": false, "unfurl_links": false, "blocks": out})
}

/// An Adaptive Card, as the webhook of a workflow takes it. A `TextRun` has no Markdown.
pub fn teams(message: &Message, zone: &TimeZone, now: Time) -> Value {
    let mut body = Vec::new();
    let mut room = TEAMS_BYTES;
    for block in blocks(message, zone, now) {
        let style = match &block {
            Block::Title { tone, .. } => {
                json!({"weight": "Bolder", "size": "Large", "color": colour(*tone)})
            }
            Block::Heading(_) => json!({"weight": "Bolder"}),
            Block::Quote { .. } => json!({"fontType": "Monospace", "size": "Small"}),
            Block::Small(_) => json!({"isSubtle": true, "size": "Small"}),
            _ => json!({}),
        };
        for (at, line) in block.lines().iter().enumerate() {
            let mut run = style.clone();
            run["type"] = "TextRun".into();
            run["text"] = clip(line.trim_start_matches("== "), LONGEST_TEXT).into();
            let spacing = if at == 0 { "Default" } else { "None" };
            let element = json!({"type": "RichTextBlock", "spacing": spacing, "inlines": [run]});
            room = room.saturating_sub(element.to_string().len());
            body.extend((room > 0).then_some(element));
        }
    }
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "fallbackText": escape(&message.subject()),
        "msteams": {"width": "Full"},
        "body": body,
    });
    let attachment =
        json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

fn colour(tone: Tone) -> &'static str {
    match tone {
        Tone::Critical => "Attention",
        Tone::Warning => "Warning",
        Tone::Calm => "Good",
    }
}
