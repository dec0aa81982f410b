//! The post-mortem: incidents as one page of HTML or Markdown.

mod anonymise;
mod background;
mod charts;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use minijinja::{AutoEscape, Environment, Value};
use regionwatch_engine::protocol::{ContextQuery, LogPage};
use regionwatch_engine::report::{Evidence, Incident};

pub use background::Background;

/// A longer page is written again, with fewer incidents in full.
const MOST_BYTES: usize = 5_000_000;
const MOST_IN_FULL: usize = 20;
const MOST_LISTED: usize = 500;
const MOST_STEPS: usize = 60;
const MOST_SURROUNDINGS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Html,
    Markdown,
}

pub struct PostMortem {
    /// The worst first.
    incidents: Vec<Incident>,
    background: Background,
    zone: TimeZone,
    /// The log around pieces of evidence, by their place.
    surroundings: BTreeMap<String, LogPage>,
    /// Hosts, addresses, users and tables get made-up names.
    pub anonymous: bool,
}

impl PostMortem {
    pub fn new(incidents: Vec<Incident>, background: Background, zone: TimeZone) -> PostMortem {
        PostMortem { incidents, background, zone, surroundings: BTreeMap::new(), anonymous: false }
    }

    /// Fetches the log around the reasons, and then around as much other evidence as fits.
    pub fn add_surroundings(&mut self, read: impl Fn(ContextQuery) -> Option<LogPage>) {
        let incidents = || self.incidents.iter().take(MOST_IN_FULL);
        let steps = incidents().flat_map(|it| view::shown_steps(&it.timeline));
        let reasons = incidents().filter_map(|it| it.reason.as_ref());
        let all = reasons.chain(steps.filter_map(|step| step.evidence.first()));
        for evidence in all.filter(|it| it.line > 0).take(MOST_SURROUNDINGS) {
            let Evidence { node, file, line, text, .. } = evidence.clone();
            let page = read(ContextQuery { node, file, line, text });
            self.surroundings.extend(page.map(|page| (evidence.place(), page)));
        }
    }

    pub fn write(&self, format: Format) -> anyhow::Result<String> {
        let mut in_full = MOST_IN_FULL;
        loop {
            match self.write_with(in_full, format)? {
                page if page.len() > MOST_BYTES && in_full > 1 => in_full /= 2,
                page => return Ok(page),
            }
        }
    }

    fn write_with(&self, in_full: usize, format: Format) -> anyhow::Result<String> {
        let mut page = view::of(self, in_full);
        if self.anonymous {
            anonymise::replace_names(&mut page, &self.incidents, &self.background)?;
        }
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        templates.add_filter("code", code_spans);
        let (name, text) = match format {
            Format::Html => ("page.html", include_str!("page.html")),
            Format::Markdown => {
                templates.set_auto_escape_callback(|_| AutoEscape::None);
                templates.set_formatter(|out, _, value| Ok(out.write_str(&markdown(value))?));
                templates.add_filter("verbatim", verbatim);
                ("page.md", include_str!("page.md"))
            }
        };
        Ok(templates.render_named_str(name, text, &page)? + "\n")
    }
}

/// Splits prose at its backticks: every second part is code.
fn code_spans(text: &str) -> Vec<String> {
    let parts = Vec::from_iter(text.split('`').map(str::to_owned));
    if parts.len() % 2 == 1 { parts } else { vec![text.to_owned()] }
}

/// For inside a code span or an indented code block, where Markdown has no markup.
fn verbatim(text: &str) -> Value {
    Value::from_safe_string(text.replace(char::is_control, " "))
}

/// Escapes whatever could begin markup, a link or a mention.
fn markdown(value: &Value) -> String {
    if value.is_safe() {
        return value.to_string();
    }
    let mut out = String::new();
    for c in value.to_string().chars() {
        match c {
            '@' => out.push_str("&#64;\u{200b}"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' => {
                out.extend(['\\', c]);
            }
            _ => out.push(if c.is_control() { ' ' } else { c }),
        }
    }
    out
}
