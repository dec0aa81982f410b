//! Turns what a file holds into ordinary log lines, and says whose each is. It takes off noise and
//! collectors' prefixes, follows headings, and writes out JSON and XML records.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::line::{Shape, is_usual_head};
use super::noise::{has_noise, without_noise};
use super::prefix::{Form, Prefix, heading};
use super::structured::{self, Structured};
use super::{Source, Stamp, first_line, lines, log4j};
use crate::clean;

/// A file shows within this many lines whether a collector wrote it.
const LINES_TO_TELL: usize = 200;
const MAX_TAGS: usize = 2000;
/// As many as in pdsh over `docker compose logs -t`.
const MAX_PREFIXES: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Normaliser {
    lines_seen: usize,
    /// It has prefixes or headings.
    collected: bool,
    /// A log line has been seen with nothing in front of it.
    has_bare_lines: bool,
    /// Prefixes that have been seen in front of a whole log line.
    tags: Vec<String>,
    /// What the last heading said.
    #[serde(skip_serializing_if = "Option::is_none")]
    section: Option<Source>,
}

/// What became of one line of the file.
pub(super) struct Line<'a> {
    /// Where it ends in the file's bytes, after its line break.
    pub end: usize,
    /// Several lines for a JSON or XML record. None for its later lines, and for a heading.
    pub text: Option<Cow<'a, [u8]>>,
    /// For such a later line, the index of the first.
    pub part_of: Option<usize>,
    pub source: Option<Rc<Source>>,
    pub section: Option<Rc<Source>>,
}

impl Normaliser {
    /// Whether `raw` is ordinary log lines already.
    pub fn leaves_alone(&mut self, raw: &[u8]) -> bool {
        for (_, line) in lines(raw).take(LINES_TO_TELL.saturating_sub(self.lines_seen)) {
            self.learn_from(&without_noise(line));
        }
        let is_structured = |at: usize| {
            let start = raw[at.saturating_sub(3)..at].iter().rposition(|byte| *byte == b'\n');
            let start = start.map(|back| at.saturating_sub(3) + back + 1).or((at < 3).then_some(0));
            start.is_some_and(|start| structured::begins(&raw[start..]))
        };
        !self.collected
            && !has_noise(raw)
            && !memchr::memchr2_iter(b'{', b'<', raw).any(is_structured)
    }

    fn learn_from(&mut self, line: &[u8]) {
        if log4j(line).is_some() {
            self.has_bare_lines = true;
        } else if heading(line, None).is_some() {
            self.collected = true;
        } else if let Some(prefix) = Prefix::of(line) {
            // Among a daemon's own lines, `STARTUP_MSG: ` or an exception only looks like one.
            self.collected |= self.wraps_a_log(&prefix, false)
                && (!self.has_bare_lines || Stamp::of_line(&prefix.message).is_some());
        }
    }

    /// Notes that this many lines will not be presented again, the last of them in `section`.
    pub fn passed(&mut self, lines: usize, section: Option<&Source>) {
        self.lines_seen = LINES_TO_TELL.min(self.lines_seen + lines);
        self.section = section.cloned();
    }

    /// Each line of `raw`, and the index of the first JSON or XML record that does not end in it.
    pub fn normalise<'a>(&mut self, raw: &'a [u8]) -> (Vec<Line<'a>>, Option<usize>) {
        let (mut all, mut section) = (Vec::new(), self.section.clone().map(Rc::new));
        for (start, line) in lines(raw) {
            let end = raw.len().min(start + line.len() + 1);
            let (mut text, mut source) = (Some(without_noise(line)), None);
            if let Some(line) = text.take_if(|line| self.collected && !is_usual_head(line)) {
                match heading(&line, section.as_deref()) {
                    Some(next) => section = Some(Rc::new(next)),
                    None => text = Some(self.unwrap(line, &mut source)),
                }
            }
            let source = source.map(Rc::new).or(section.clone());
            all.push(Line { end, text, part_of: None, source, section: section.clone() });
        }
        let unfinished = write_out_structured(&mut all);
        (all, unfinished)
    }

    /// The line without its prefixes, which give `source`.
    fn unwrap<'a>(
        &mut self,
        mut line: Cow<'a, [u8]>,
        source: &mut Option<Source>,
    ) -> Cow<'a, [u8]> {
        for depth in 0..MAX_PREFIXES {
            let Some(Prefix { source: named, time, message, .. }) =
                Prefix::of(&line).filter(|prefix| self.wraps_a_log(prefix, depth == 0))
            else {
                break;
            };
            *source = match (source.take(), named) {
                (Some(Source::Program { host, .. }), Some(inner)) if !host.is_empty() => {
                    Some(Source::Program { host, program: inner.name() })
                }
                (outer, inner) => outer.or(inner),
            };
            // rsyslog writes a tab as `#011`.
            let (tab, message) = match message.strip_prefix(b"#011") {
                Some(rest) => (&b"\t"[..], without_noise(rest)),
                None => (&b""[..], without_noise(&message)),
            };
            // A layout that is meant for a collector often leaves the time to it.
            let head = first_line(&message);
            let is_undated = || Shape::of(head) == Shape::Head && Stamp::of_line(head).is_none();
            line = match time.filter(|_| is_undated()) {
                Some(time) => return [&time, &b" "[..], &message].concat().into(),
                None => [tab, &message].concat().into(),
            };
        }
        line
    }

    fn wraps_a_log(&mut self, prefix: &Prefix, is_expected: bool) -> bool {
        let (tag, is_on_every_line) = match prefix.form {
            Form::Certain => return true,
            Form::Tagged(tag) => (tag, false),
            Form::OnEveryLine(tag) => (tag, true),
        };
        if self.tags.iter().any(|known| known.as_bytes() == tag) {
            return true;
        }
        let message = &*prefix.message;
        // A word of a message is seldom both in lower case and numbered, as a host is.
        let may_be_name =
            is_on_every_line && !self.has_bare_lines && !tag.iter().any(u8::is_ascii_uppercase);
        let is_host = may_be_name && tag.iter().any(u8::is_ascii_digit);
        let is_record = || structured::begins(message) && Structured::all_in(message).is_some();
        let wraps = Stamp::of_line(message).is_some()
            || is_host && Shape::of(message) == Shape::Head
            || is_record();
        if wraps && self.tags.len() < MAX_TAGS {
            self.tags.push(String::from_utf8_lossy(tag).into_owned());
        }
        let is_like = |known: &String| known.ends_with(':') == tag.ends_with(b":");
        wraps || is_expected && may_be_name && self.tags.iter().any(is_like)
    }
}

/// Puts each JSON or XML record in the place of its first line. Returns the index of the first
/// that has not ended. What turns out to be no such record stays as it is.
fn write_out_structured(lines: &mut [Line]) -> Option<usize> {
    let mut open: HashMap<Option<Rc<Source>>, Vec<usize>> = HashMap::new();
    for at in 0..lines.len() {
        let Line { text: Some(text), source, .. } = &lines[at] else { continue };
        let is_xml = |parts: &Vec<usize>| starts_with_tag(&lines[parts[0]]);
        let in_xml = !open.is_empty() && open.get(source).is_some_and(is_xml);
        if structured::begins(text) && (!in_xml || starts_with_tag(&lines[at])) {
            open.insert(source.clone(), Vec::new());
        } else if open.is_empty() {
            continue;
        } else if !in_xml && is_usual_head(text) {
            open.remove(source);
        }
        let Some(parts) = open.get_mut(source) else { continue };
        parts.push(at);
        let is_xml = is_xml(parts);
        if structured::ends(text) && is_xml == text.trim_ascii_end().ends_with(b">") {
            let parts = open.remove(source).unwrap_or_default();
            write_out(lines, &parts, is_xml);
        }
    }
    open.into_values().map(|parts| parts[0]).min()
}

fn starts_with_tag(line: &Line) -> bool {
    line.text.as_deref().is_some_and(|text| text.trim_ascii_start().starts_with(b"<"))
}

fn write_out(lines: &mut [Line], parts: &[usize], is_xml: bool) {
    let texts: Vec<&[u8]> = parts.iter().filter_map(|at| lines[*at].text.as_deref()).collect();
    // A line break means nothing in JSON, and a container runtime adds one to a long line.
    let whole = texts.join(if is_xml { &b"\n"[..] } else { b"" });
    let Some(records) = Structured::all_in(whole.trim_ascii()) else { return };
    for at in &parts[1..] {
        (lines[*at].text, lines[*at].part_of) = (None, Some(parts[0]));
    }
    let first = &mut lines[parts[0]];
    let text = Vec::from_iter(records.iter().map(Structured::text)).join("\n");
    first.text = Some(without_noise(text.as_bytes()).into_owned().into());
    if first.source.is_none() && !records[0].host.is_empty() {
        let name = clean(records[0].host.as_bytes());
        first.source = Some(Rc::new(Source::Container { name, container: String::new() }));
    }
}
