//! The one record that best says why, cut down to its message and innermost cause.

use regionwatch_patterns::Header;

use super::symptom::Symptom;
use crate::report::Evidence;

const MAX_CHARS: usize = 600;
/// What brackets hold beyond this length is left out first: ids and lists of addresses.
const MAX_ASIDE: usize = 60;
const GAP: &str = " ... ";

pub fn of(root: &Symptom) -> Option<Evidence> {
    // Of a daemon that left no last words, there is only what another saw.
    let evidence = &root.group.evidence;
    let evidence = if root.is_silent_end() { evidence.last() } else { evidence.first() }?;
    Some(Evidence { text: shortened(&evidence.text), ..evidence.clone() })
}

fn shortened(excerpt: &str) -> String {
    let all = excerpt.lines().skip(1).map(str::trim).filter(|line| !line.starts_with("at "));
    // HBase keeps the last 1,000 characters of a message, which may start inside a stack trace.
    let is_place = |text: &str| text.contains(".java:") && !text.contains(' ');
    let message = Some(Header::of(excerpt).message.trim()).filter(|it| !is_place(it));
    let all = Vec::from_iter(message.into_iter().chain(all));
    // The layout with bars ends each message with the place in the source.
    let all = all.into_iter().map(|line| match line.rsplit_once(" | ") {
        Some((message, place)) if is_place(place) => message,
        _ => line,
    });
    let all = Vec::from_iter(all);
    // A wrapper repeats the exception inside it.
    let is_echo = |at: usize| {
        let text = all[at].trim_start_matches("Caused by: ");
        text.is_empty() || all[..at].iter().any(|earlier| earlier.contains(text))
    };
    let mut lines =
        Vec::from_iter((0..all.len()).filter(|at| !is_echo(*at)).map(|at| all[at].to_owned()));
    let length =
        |lines: &[String]| lines.iter().map(|line| line.chars().count() + 1).sum::<usize>();
    // The last line is the innermost cause, so it is touched last.
    for at in 0..lines.len() {
        if length(&lines) > MAX_CHARS {
            lines[at] = without_asides(&lines[at]);
        }
    }
    let mut by_length = Vec::from_iter(0..lines.len());
    by_length.sort_by_key(|at| lines[*at].len());
    let shares = |at: usize, count: usize| if at + 1 == count { 2 } else { 1 };
    let (count, mut room) = (lines.len(), MAX_CHARS);
    let mut parts: usize = (0..count).map(|at| shares(at, count)).sum();
    for at in by_length {
        lines[at] = cut(&lines[at], (room * shares(at, count) / parts).saturating_sub(1));
        room = room.saturating_sub(lines[at].chars().count() + 1);
        parts -= shares(at, count);
    }
    lines.join("\n")
}

fn without_asides(line: &str) -> String {
    let (mut kept, mut opened) = (String::new(), Vec::new());
    for character in line.chars() {
        match character {
            '(' | '[' | '{' => opened.push(kept.len() + 1),
            ')' | ']' | '}' => {
                let is_aside = |from: &usize| {
                    kept.len() - from > MAX_ASIDE && !kept[*from..].contains("Exception")
                };
                if let Some(from) = opened.pop().filter(is_aside) {
                    kept.replace_range(kept.floor_char_boundary(from + MAX_ASIDE / 2).., "...");
                }
            }
            _ => {}
        }
        kept.push(character);
    }
    kept
}

/// Keeps both ends, since a message ends with its cause as often as it starts with it.
fn cut(line: &str, most: usize) -> String {
    let characters = Vec::from_iter(line.chars());
    if characters.len() <= most {
        return line.to_owned();
    }
    let room = most.saturating_sub(GAP.len());
    let (head, tail) = (&characters[..room - room / 3], &characters[characters.len() - room / 3..]);
    head.iter().copied().chain(GAP.chars()).chain(tail.iter().copied()).take(most).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_and_echoes_go() {
        let record = "2024-03-05 10:00:00,000 ERROR [main] a.B: Could not start\n\
            java.io.IOException: org.example.LockException: held\nCaused by: org.example.LockException: held";
        assert_eq!(
            shortened(record),
            "Could not start\njava.io.IOException: org.example.LockException: held"
        );
    }

    #[test]
    fn the_innermost_cause_survives_any_length() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let mut line = || {
                String::from_iter(
                    (0..rng.usize(..700))
                        .map(|_| rng.choice(['a', 'ü', ' ', '(', ')', '[']).unwrap()),
                )
            };
            let cause = "Caused by: java.io.IOException: the disk is gone";
            let reason = shortened(&[line(), line(), line(), cause.to_owned()].join("\n"));
            assert!(reason.chars().count() <= MAX_CHARS && reason.ends_with(cause), "{reason}");
        }
    }
}
