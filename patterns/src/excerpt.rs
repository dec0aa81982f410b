//! The few lines of a record that are worth keeping as evidence.

use std::ops::Range;

use crate::layout::{self, Stamp};
use crate::redact::Redacted;

const MAX_LINES: usize = 6;
const MAX_LINE: usize = 700;
const MAX_SHAPE: usize = 120;

/// The first lines, the lines that matched and the innermost cause, without stack frames.
pub(crate) fn of(record: &Redacted, matched: Range<usize>) -> String {
    let mut kept: Vec<(usize, &[u8])> = Vec::with_capacity(MAX_LINES);
    let mut innermost_cause = None;
    for (number, (start, line)) in layout::lines(record.raw()).enumerate() {
        let text = line.trim_ascii();
        let is_matched = start < matched.end && start + line.len() >= matched.start;
        if text.is_empty() || text.starts_with(b"at ") && !(is_matched && start <= matched.start) {
            continue;
        }
        if number < 3 || is_matched && kept.len() < MAX_LINES - 1 {
            kept.push((start, line));
        } else if text.starts_with(b"Caused by") {
            innermost_cause = Some((start, line));
        }
    }
    kept.extend(innermost_cause);
    kept.sort_unstable_by_key(|(start, _)| *start);
    let mut excerpt = String::new();
    for (number, (start, line)) in kept.into_iter().enumerate() {
        excerpt.extend((number > 0).then_some('\n'));
        write_line(record, start..start + line.len(), matched.start, &mut excerpt);
    }
    excerpt
}

/// A long line keeps its start and the part where the match is.
fn write_line(record: &Redacted, line: Range<usize>, match_start: usize, excerpt: &mut String) {
    let text = record.part(line.clone());
    if text.len() <= MAX_LINE {
        return excerpt.push_str(&text);
    }
    let part = |from: usize, length: usize| {
        &text[text.floor_char_boundary(from)..text.floor_char_boundary(from + length)]
    };
    let at = line.contains(&match_start).then(|| record.part(line.start..match_start).len());
    match at.filter(|at| (MAX_LINE - 200..text.len()).contains(at)) {
        Some(at) => excerpt.extend([part(0, 200), " ... ", part(at - 100, MAX_LINE - 200), " ..."]),
        None => excerpt.extend([part(0, MAX_LINE), " ..."]),
    }
}

/// What like messages have in common: the words without digits, after the time and thread.
pub(crate) fn shape(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let message = Stamp::of_line(line.as_bytes()).and_then(|s| line.get(s.end..)).unwrap_or(line);
    let thread_end = message.find('[').filter(|at| *at < 12).and_then(|_| message.find("] "));
    let words = message[thread_end.map_or(0, |at| at + 2)..].split_whitespace();
    let mut shape = String::new();
    for word in words.filter(|word| layout::level(word.as_bytes()) != Some(word)).take(9) {
        let varies = word.contains(|c: char| c.is_ascii_digit() || c == '/');
        shape.push_str(if varies { "*" } else { word });
        shape.push(' ');
    }
    shape[..shape.floor_char_boundary(MAX_SHAPE)].trim_end().to_owned()
}
