//! Reduces a record that no rule knows to a template, which like records share.

use crate::header::{Header, Level, is_throwable};
use crate::{Fields, Severity};

const MESSAGE_WORDS: usize = 8;
const CAUSE_WORDS: usize = 4;
const LONGEST: usize = 200;

/// Sets `shape` to the template of `excerpt`, and rates it by its level. None if the record shows
/// no trouble: it is below WARN, and has no exception.
pub(crate) fn describe(excerpt: &str, fields: &mut Fields) -> Option<Severity> {
    let (header, cause) = (Header::of(excerpt), innermost_exception(excerpt));
    let severity = match header.level {
        Level::Fatal => Severity::Critical,
        Level::Error => Severity::Warning,
        Level::Warn => Severity::Info,
        Level::Other if header.front.contains("DEBUG") || header.front.contains("TRACE") => None?,
        Level::Other => cause.map(|_| Severity::Info)?,
    };
    let mut shape = match header.logger {
        "" => masked(header.message, MESSAGE_WORDS),
        logger => format!("{logger}: {}", masked(header.message, MESSAGE_WORDS)),
    };
    shape.truncate(shape.floor_char_boundary(LONGEST / 2));
    if let Some(cause) = cause {
        shape += &format!(" | {}", exception_template(cause));
    }
    fields.set("shape", shape[..shape.floor_char_boundary(LONGEST)].trim_end());
    Some(severity)
}

/// What a flood of templates shares, whose messages differ in words that look fixed.
pub(crate) fn without_words(shape: &str) -> String {
    let (message, cause) = shape.split_once(" | ").unwrap_or((shape, ""));
    let logger = message.split_once(": ").map_or("", |(logger, _)| logger);
    format!("{logger}: * | {}", cause.split(' ').next().unwrap_or_default())
}

/// The one `host:port` that the messages of `excerpt` name, if they name no other.
pub(crate) fn only_address(excerpt: &str) -> Option<&str> {
    let later = excerpt.lines().skip(1).filter(|line| !line.trim_start().starts_with("at "));
    let lines = [Header::of(excerpt).message].into_iter().chain(later);
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_' | ':');
    let is_address = |word: &&str| {
        let (host, port) = word.split_once(':').unwrap_or_default();
        let is_host = crate::is_address(host) || host.starts_with(|c: char| c.is_ascii_lowercase());
        is_host
            && !host.ends_with(".java")
            && host.contains(|c: char| c == '.' || c.is_ascii_digit())
            && port.parse::<u16>().is_ok_and(|port| port > 1000)
    };
    let words = lines.flat_map(|line| line.split(|c| !is_name(c)));
    let mut addresses = words.map(|word| word.trim_matches([':', '.'])).filter(is_address);
    let first = addresses.next()?;
    addresses.all(|other| other == first).then_some(first)
}

/// What like exceptions share: the class without its package, and the first fixed words.
pub fn exception_template(exception: &str) -> String {
    let (class, message) = exception.split_once(':').unwrap_or((exception, ""));
    let class = class.rsplit('.').next().unwrap_or(class).trim_end_matches(')');
    format!("{class} {}", masked(message, CAUSE_WORDS))
}

/// The last exception that `excerpt` names, from its class to the end of its line.
pub fn innermost_exception(excerpt: &str) -> Option<&str> {
    let lines = excerpt.lines().rev().filter(|line| !line.trim_start().starts_with("at "));
    lines.into_iter().find_map(last_exception_in)
}

fn last_exception_in(line: &str) -> Option<&str> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '$' | '_');
    // A class's name is followed by its message or by nothing. Elsewhere it is only mentioned.
    let line = line.trim_end();
    let ends = [line.len()].into_iter().chain(line.rmatch_indices(':').map(|(at, _)| at));
    ends.into_iter().find_map(|end| {
        let front = line[..end].strip_suffix(')').unwrap_or(&line[..end]);
        let start = front.trim_end_matches(is_name).len();
        let name = &front[start..];
        let outer = name.split('$').next().unwrap_or(name);
        let is_thrown = is_throwable(name)
            || is_throwable(outer)
            || line[..start].ends_with("Caused by: ")
            || start == 0 && name.starts_with("org.") && end < line.len();
        (is_thrown && name.contains('.')).then(|| &line[start..])
    })
}

/// The first words, with `*` for each that holds a number, a path or a name.
fn masked(text: &str, most: usize) -> String {
    let varies = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit() || matches!(c, '/' | '=' | '@' | '\\'))
            || word.starts_with(['\'', '"', '[', '{'])
    };
    let words = text.split_whitespace().take(most);
    Vec::from_iter(words.map(|word| if varies(word) { "*" } else { word })).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(record: &str) -> Option<String> {
        let mut fields = Fields::default();
        describe(record, &mut fields)?;
        fields.get("shape").map(str::to_owned)
    }

    #[test]
    fn a_template_holds_the_logger_the_fixed_words_and_the_innermost_cause() {
        let record = "2024-03-05 10:00:00,000 WARN [t-1] a.Mover: Could not move /a/1 to db7:9866\n\
            java.io.IOException: failed\nCaused by: org.example.PinnedException: blk_7 is pinned";
        assert_eq!(
            shape(record).unwrap(),
            "a.Mover: Could not move * to * | PinnedException * is pinned"
        );
    }

    #[test]
    fn only_an_exception_makes_a_mild_record_count() {
        assert_eq!(
            shape("2024-03-05 10:00:00,000 INFO a.B: retries on java.io.IOException are 3"),
            None
        );
        assert_eq!(shape("2024-03-05 10:00:00,000 DEBUG a.B: x\njava.io.EOFException"), None);
        assert!(shape("2024-03-05 10:00:00,000 INFO a.B: x\njava.io.EOFException").is_some());
    }

    #[test]
    fn an_address_counts_only_where_it_is_the_only_one() {
        let record = |text| format!("2024-03-05 10:00:00,000 WARN [rs/w1:16020] a.B: {text}");
        let address = |text| only_address(&record(text)).map(str::to_owned);
        assert_eq!(address("[http://kms1:9600/kms/] at 10:00:01 failed").unwrap(), "kms1:9600");
        assert_eq!(address("no answer from /192.0.2.7:8485.").unwrap(), "192.0.2.7:8485");
        assert_eq!(address("src: /192.0.2.7:41000 dst: /192.0.2.8:9866"), None);
        assert_eq!(address("took:4000 in Store.java:2100"), None);
    }

    #[test]
    fn the_innermost_exception_is_the_last_on_its_line() {
        let nested = "java.io.IOException: org.example.Remote(org.example.FullException): no room";
        assert_eq!(innermost_exception(nested), Some("org.example.FullException): no room"));
    }
}
