//! The few lines of a record that are worth keeping as evidence.

use std::ops::Range;

use crate::layout;
use crate::redact::Redacted;

const MAX_LINES: usize = 6;
const MAX_LINE: usize = 700;

/// The first lines, the lines that matched and the two innermost causes, without stack frames.
pub(crate) fn of(record: &Redacted, matched: Range<usize>) -> String {
    let mut kept: Vec<(usize, &[u8])> = Vec::with_capacity(MAX_LINES);
    let (mut causes, mut thrown) = ([None; 2], None);
    for (number, (start, line)) in layout::lines(record.raw()).enumerate() {
        let text = line.trim_ascii();
        let is_matched = start < matched.end && start + line.len() >= matched.start;
        if text.is_empty() || text.starts_with(b"at ") && !(is_matched && start <= matched.start) {
            continue;
        }
        if number < 3 || is_matched && kept.len() < MAX_LINES - 1 {
            kept.push((start, line));
        } else if text.starts_with(b"Caused by") {
            causes = [causes[1], Some((start, line))];
        } else if thrown.is_none() && memchr::memmem::find(text, b"Exception: ").is_some() {
            thrown = Some((start, line));
        }
    }
    kept.extend(causes.into_iter().chain([thrown.filter(|_| causes[1].is_none())]).flatten());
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
