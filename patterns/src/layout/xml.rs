//! log4j's XMLLayout, and log4j2's XmlLayout.

use roxmltree::{Document, Node, ParsingOptions};

use super::structured::Structured;
use crate::Time;

/// Far more than a record has. The parser recurses into each, so they must not be endless.
const MAX_TAGS: usize = 4000;

pub(super) fn records(text: &str) -> Option<Vec<Structured>> {
    // The file has no root and leaves its prefix undeclared. XML allows no control characters.
    let text = text.replace(|c: char| c.is_control() && !c.is_whitespace(), " ");
    let text = format!("<log xmlns:log4j='log4j'>{text}</log>");
    let options = ParsingOptions { nodes_limit: MAX_TAGS as u32, ..ParsingOptions::default() };
    let document = Document::parse_with_options(&text, options).ok()?;
    document.root_element().children().filter(Node::is_element).map(record).collect()
}

fn child<'a, 'b>(node: Node<'a, 'b>, name: &str) -> Option<Node<'a, 'b>> {
    node.children().find(|child| child.tag_name().name().eq_ignore_ascii_case(name))
}

fn attribute(node: Node, names: &[&str]) -> String {
    names.iter().find_map(|name| node.attribute(*name)).unwrap_or_default().to_owned()
}

fn record(event: Node) -> Option<Structured> {
    let text = |name| child(event, name).map(|node| node.text().unwrap_or_default().to_owned());
    let number = |node, names| attribute(node, names).parse::<i64>().ok();
    let millis = number(event, &["timestamp", "timeMillis"]).or_else(|| {
        let instant = child(event, "Instant")?;
        let whole = number(instant, &["epochSecond"])?.checked_mul(1000)?;
        whole.checked_add(number(instant, &["nanoOfSecond"])? / 1_000_000)
    });
    Some(Structured {
        time: Time(millis?).to_string(),
        level: attribute(event, &["level"]),
        thread: attribute(event, &["thread"]),
        logger: attribute(event, &["logger", "loggerName"]),
        message: text("message")?,
        trace: text("throwable").or_else(|| child(event, "Thrown").map(thrown)).unwrap_or_default(),
        host: String::new(),
    })
}

/// log4j2's exception, as Java would print it.
fn thrown(error: Node) -> String {
    let mut trace = attribute(error, &["name"]);
    trace.extend(error.attribute("message").map(|message| format!(": {message}")));
    if let Some(stack) = child(error, "ExtendedStackTrace") {
        if let Some(whole) = stack.text().filter(|text| !text.trim().is_empty()) {
            return whole.to_owned();
        }
        trace.extend(stack.children().filter(Node::is_element).map(|frame| {
            let [class, method, file, line] =
                ["class", "method", "file", "line"].map(|name| attribute(frame, &[name]));
            format!("\n\tat {class}.{method}({file}:{line})")
        }));
    }
    trace.extend(child(error, "Cause").map(|cause| format!("\nCaused by: {}", thrown(cause))));
    trace
}
