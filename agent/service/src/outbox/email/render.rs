//! A mail's blocks as plain text and as HTML.

use crate::outbox::content::{Block, Tone};

pub fn text(blocks: &[Block]) -> String {
    let mut out = String::new();
    let mut previous = None;
    for block in blocks {
        if !matches!(previous, None | Some(&Block::Heading(_))) {
            out.push('\n');
        }
        block.lines().iter().for_each(|line| out.extend([line, "\n"]));
        previous = Some(block);
    }
    out
}

const MONOSPACE: &str = "font-family:Menlo,Consolas,monospace";
const GREY: &str = "color:#57606a";

/// One narrow column with inline styles, since many mail programs drop style sheets.
pub fn html(subject: &str, blocks: &[Block]) -> String {
    let body: Vec<String> = blocks.iter().map(block_html).collect();
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n\
         <title>{}</title></head>\n<body style=\"margin:0;background:#fff;color:#1f2328\">\n\
         <div style=\"max-width:680px;padding:1px 14px 14px;overflow-wrap:anywhere;\
         word-break:break-word;font:16px/1.4 -apple-system,Segoe UI,Roboto,Arial,sans-serif\">\n\
         {}\n</div></body></html>\n",
        escape(subject),
        body.join("\n")
    )
}

fn block_html(block: &Block) -> String {
    match block {
        Block::Title { tone, status, title } => format!(
            "<div style=\"margin:14px 0 0;padding:10px 12px;border-radius:6px;color:#fff;\
             background:{}\"><b style=\"font-size:13px\">{}</b>\n\
             <h1 style=\"margin:2px 0 0;font-size:20px;line-height:1.25\">{}</h1></div>",
            colour(*tone),
            escape(status),
            escape(title)
        ),
        Block::Entries(all) => String::from_iter(all.iter().map(|(tone, status, title)| {
            format!(
                "<p style=\"margin:6px 0\"><b style=\"font-size:13px;color:{}\">{}</b> {}</p>\n",
                colour(*tone),
                escape(status),
                escape(title)
            )
        })),
        Block::Heading(text) => {
            format!("<h2 style=\"margin:18px 0 4px;font-size:17px\">{}</h2>", escape(text))
        }
        Block::Paragraph(text) => format!("<p style=\"margin:8px 0\">{}</p>", prose(text)),
        Block::Numbered(items) => {
            let item = |text: &String| format!("<li style=\"margin:4px 0\">{}</li>\n", prose(text));
            let items: String = items.iter().map(item).collect();
            format!("<ol style=\"margin:0;padding-left:24px\">\n{items}</ol>")
        }
        Block::Events(all) => String::from_iter(all.iter().map(|(time, text)| {
            format!("<p style=\"margin:4px 0\"><b>{}</b> {}</p>\n", escape(time), escape(text))
        })),
        Block::Quote { source, text } => format!(
            "<div style=\"padding:6px 8px;background:#f3f4f6;font-size:12px;{MONOSPACE}\">\
             <div style=\"white-space:pre-wrap\">{}</div>\n\
             <div style=\"margin-top:4px;{GREY}\">{}</div></div>",
            escape(text),
            escape(source)
        ),
        Block::Small(text) => {
            format!("<p style=\"margin:10px 0;font-size:14px;{GREY}\">{}</p>", prose(text))
        }
    }
}

fn colour(tone: Tone) -> &'static str {
    match tone {
        Tone::Critical => "#b3261e",
        Tone::Warning => "#8a5a00",
        Tone::Calm => "#1a6b37",
    }
}

/// Sets what stands between backticks as code.
fn prose(text: &str) -> String {
    let parts: Vec<String> = text.split('`').map(escape).collect();
    if parts.len().is_multiple_of(2) {
        return escape(text);
    }
    let code = |part| format!("<code style=\"font-size:90%;{MONOSPACE}\">{part}</code>");
    parts
        .into_iter()
        .enumerate()
        .map(|(at, part)| if at % 2 == 1 { code(part) } else { part })
        .collect()
}

fn escape(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() && c != '\n', " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
