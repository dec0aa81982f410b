//! The lines that HBase's start and stop scripts add to a log. They begin with the output of
//! `date`, in whatever language the operator's shell has.

use std::ops::Range;

use super::{Stamp, level};

const WORDS: &str = include_str!("date_words.txt");
/// No language's date is longer, in bytes.
const LONGEST_DATE: usize = 200;
/// How far the Thai calendar is ahead.
const BUDDHIST_ERA: i32 = 543;

/// The date, if this is such a line: `<date> Starting master on <host>`, `<date> Terminating
/// master` or `<date> Stopping hbase (via master)`.
pub(super) fn date_text(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_end();
    // Most lines without a timestamp are stack frames.
    if line.starts_with(b"\t") {
        return None;
    }
    let mut words = line.rsplit(|byte| *byte == b' ').skip(1);
    let verb = match words.next()? {
        b"Terminating" => " Terminating ",
        b"on" if words.nth(1)? == b"Starting" => " Starting ",
        b"(via" => " Stopping hbase ",
        _ => return None,
    };
    let date = &line[..memchr::memmem::rfind(line, verb.as_bytes())?];
    // Digits of another script are not ASCII, but the colons between them are.
    let is_date = date.iter().filter(|byte| byte.is_ascii_digit()).count() >= 5
        || date.iter().filter(|byte| **byte == b':').count() == 2 && !date.is_ascii();
    let is_message =
        date.windows(3).any(|it| it[0].is_ascii() && it.ends_with(b": ")) || level(date).is_some();
    (is_date && !is_message && date.len() <= LONGEST_DATE).then_some(date)
}

struct Number {
    at: Range<usize>,
    value: i32,
}

/// Languages order the parts differently, so each is known by its look.
pub(super) fn stamp(line: &[u8]) -> Option<Stamp> {
    let date = date_text(line)?;
    let text = String::from_utf8_lossy(date);
    let mut numbers = numbers_in(&text);
    let time_at = numbers.windows(3).rposition(|three| is_time(&text, three))?;
    // A language without words for them leaves a gap where AM or PM would be.
    if text[numbers[time_at + 2].at.end..].starts_with("  ") {
        return None;
    }
    let time: Vec<i32> = numbers.drain(time_at..time_at + 3).map(|number| number.value).collect();
    let year_at = numbers.iter().position(|number| number.at.len() == 4)?;
    let year = numbers.remove(year_at).value;
    let (month, day) = match &numbers[..] {
        [day] => (month_beside(&text, day)?, day.value),
        [month, day] if year_at == 0 || text[month.at.end..].starts_with(['月', '월']) => {
            (month.value, day.value)
        }
        [day, month] => (month.value, day.value),
        _ => return None,
    };
    let hour = match meanings(&text).find(|meaning| meaning.ends_with('m')) {
        Some(half) if time[0] <= 12 => time[0] % 12 + if half == "pm" { 12 } else { 0 },
        _ => time[0],
    };
    let year = if year > 2400 { year - BUDDHIST_ERA } else { year };
    let millis = ((hour * 60 + time[1]) * 60 + time[2].min(59)) * 1000;
    Stamp::new(Some(year), month, day, millis, date.len()).filter(|_| hour < 24 && time[1] < 60)
}

/// Without those in a zone (`+03`) or a weekday (`T7`).
fn numbers_in(text: &str) -> Vec<Number> {
    let (mut numbers, mut start) = (Vec::new(), 0);
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let (before, at) = (&text.as_bytes()[..start], start..start + run.len());
        start = at.end;
        if run[0].is_ascii_digit()
            && !matches!(before, [.., b'+'] | [.., b' ' | b'C', b'-'] | [b'-'] | [.., b'A'..=b'Z' | b'a'..=b'z'])
            && let Ok(value @ ..10_000) = text[at.clone()].parse()
        {
            numbers.push(Number { at, value });
        }
    }
    numbers
}

fn is_time(text: &str, three: &[Number]) -> bool {
    let after = |index: usize| text[three[index].at.end..three[index + 1].at.start].trim();
    three.iter().all(|number| number.at.len() <= 2)
        && matches!(
            (after(0), after(1)),
            (":", ":") | (".", ".") | ("時" | "时", "分") | ("시", "분")
        )
}

/// A weekday can be spelt like a month, but the month stands nearer the day.
fn month_beside(text: &str, day: &Number) -> Option<i32> {
    let months = |text| meanings(text).filter_map(|meaning| meaning.parse().ok());
    let after = text[day.at.end..].split(|c: char| c.is_ascii_digit()).next()?;
    months(after).next().or_else(|| months(&text[..day.at.start]).last())
}

/// For each word that is known: a month's number, `am` or `pm`.
fn meanings(text: &str) -> impl Iterator<Item = &'static str> {
    text.split_whitespace().filter_map(|word| {
        let word = word.trim_matches(|c: char| c.is_ascii_punctuation() || c.is_ascii_digit());
        let word = word.to_lowercase();
        WORDS.lines().filter(|row| !row.starts_with('#')).find_map(|row| {
            let (meaning, words) = row.split_once(' ')?;
            words.split(' ').any(|known| known == word).then_some(meaning)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_date_is_read_in_any_order_and_language() {
        for date in [
            "Di 7. Mai 17:22:31 CEST 2024",
            "mar. 07 mai 2024 17:22:31 CEST",
            "mardi 7 mai 2024, 17:22:31 (UTC+0200)",
            "mar may  7 17:22:31 CEST 2024",
            "mar 7 mag 2024, 17:22:31, CEST",
            "ti 7.5.2024 17.22.31 +0300",
            "Út 7. května 2024, 17:22:31 CEST",
            "2024. máj. 7., kedd, 17:22:31 CEST",
            "Вт 07 мая 2024 17:22:31 MSK",
            "Sal 07 May 2024 17:22:31 +03",
            "Tuesday 07 May 2024 05:22:31 PM IST",
            "2024年 05月 07日 星期二 17:22:31 CST",
            "西元2024年05月07日 (週二) 17時22分31秒 CST",
            "二  5月  7 17:22:31 CST 2024",
            "2024. 05. 07. (화) 17:22:31 KST",
            "อ.  7 พ.ค. 2567 17:22:31 +07",
        ] {
            for rest in
                ["Terminating master", "Starting rest on db7", "Stopping hbase (via master)"]
            {
                let stamp = Stamp::of_line(format!("{date} {rest}").as_bytes());
                let millis = ((17 * 60 + 22) * 60 + 31) * 1000;
                let stamp = stamp.map(|it| (it.year, it.month, it.day, it.millis_of_day));
                assert_eq!(stamp, Some((Some(2024), 5, 7, millis)), "{date}");
            }
        }
    }

    #[test]
    fn a_message_that_ends_alike_is_no_scripts_line() {
        for line in ["INFO a.B: at 17:22:31 7.5.2024 Terminating master", "Terminating master"] {
            assert_eq!(date_text(line.as_bytes()), None);
        }
    }
}
