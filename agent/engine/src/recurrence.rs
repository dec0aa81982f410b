//! Incidents that keep coming back: the same cause in the same process.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use regionwatch_patterns::{Time, short_host};

use crate::report::Incident;

const DAY: Duration = Duration::from_secs(86_400);
/// The periods to count in, the shortest first.
const PERIODS: [(u32, &str); 4] = [(1, "a day"), (7, "a week"), (31, "a month"), (366, "a year")];
/// Starts this many minutes from a time of day are near it.
const NEAR: i32 = 45;
const MINUTES_A_DAY: i32 = 24 * 60;

/// Sets `recurrence` on each incident that has had forerunners among `incidents`.
pub fn mark(incidents: &mut [Incident], zone: &TimeZone) {
    let mut alike: BTreeMap<_, Vec<(Time, usize)>> = BTreeMap::new();
    for (at, incident) in incidents.iter().enumerate() {
        let culprit = incident.culprit.as_ref();
        let host = culprit.and_then(|it| it.host.as_ref()).or(incident.servers.first());
        let place = host.map(|host| short_host(host).to_owned());
        let key = (incident.root_cause.clone(), culprit.map(|it| it.role.clone()), place);
        alike.entry(key).or_default().extend(incident.start.map(|start| (start, at)));
    }
    for ((cause, _, place), mut series) in alike {
        series.sort_unstable();
        let starts = Vec::from_iter(series.iter().map(|(start, _)| *start));
        let place = place.map(|host| format!(" on {host}")).unwrap_or_default();
        for (count, (start, at)) in (1..).zip(&series) {
            let within =
                |days: u32| &starts[starts.partition_point(|it| *it <= *start - DAY * days)..count];
            // The shortest period that holds most of them says the most.
            let all = within(366).len();
            let period = PERIODS.iter().find(|(days, _)| {
                within(*days).len() > (all / 2).clamp(1, 2)
                    && (*days > 1 || within(1).len() == within(7).len())
            });
            incidents[*at].recurrence = period.map(|(days, name)| {
                let (times, nth) = (within(*days), ordinal(within(*days).len()));
                let hour = time_of_day(times, zone).filter(|_| *days > 1);
                let hour = hour.map(|it| format!(", each near {it}")).unwrap_or_default();
                format!("This is the {nth} {cause} incident{place} in {name}{hour}.")
            });
        }
    }
}

/// The time of day that three or more all began near.
fn time_of_day(starts: &[Time], zone: &TimeZone) -> Option<String> {
    let minute = |time: &Time| {
        let clock = zone.to_datetime(time.timestamp());
        i32::from(clock.hour()) * 60 + i32::from(clock.minute())
    };
    let (first, half) = (minute(starts.first()?), MINUTES_A_DAY / 2);
    let offsets = starts
        .iter()
        .rev()
        .take(50)
        .map(|it| (minute(it) - first + half).rem_euclid(MINUTES_A_DAY) - half);
    let (least, most) = (offsets.clone().min()?, offsets.max()?);
    let middle = ((first + (least + most) / 2 + 15).rem_euclid(MINUTES_A_DAY)) / 30 * 30;
    (starts.len() >= 3 && most - least <= 2 * NEAR)
        .then(|| format!("{:02}:{:02}", middle / 60, middle % 60))
}

fn ordinal(number: usize) -> String {
    const WORDS: [&str; 8] =
        ["second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"];
    let ending = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    WORDS.get(number.wrapping_sub(2)).map_or(format!("{number}{ending}"), |word| (*word).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(starts: &[(&str, &str)]) -> Option<String> {
        let incident = |(host, start): &(&str, &str)| Incident {
            root_cause: "jvm-pause".into(),
            servers: vec![(*host).to_owned()],
            start: format!("2024-05-{start}:00Z").parse().ok(),
            ..Incident::default()
        };
        let mut incidents = Vec::from_iter(starts.iter().map(incident));
        mark(&mut incidents, &TimeZone::UTC);
        incidents.pop().unwrap().recurrence
    }

    #[test]
    fn forerunners_on_the_same_host_are_counted_with_their_time_of_day() {
        let nightly = [
            ("rs3", "01T01:55"),
            ("rs3", "02T02:10"),
            ("rs4", "03T02:00"),
            ("rs3", "04T02:03"),
            ("rs3", "05T01:50"),
        ];
        assert_eq!(
            said(&nightly).unwrap(),
            "This is the fourth jvm-pause incident on rs3 in a week, each near 02:00."
        );
        assert_eq!(said(&nightly[..3]), None);
        let scattered = [("rs3", "01T23:50"), ("rs3", "12T09:00"), ("rs3", "25T00:10")];
        assert_eq!(
            said(&scattered).unwrap(),
            "This is the third jvm-pause incident on rs3 in a month."
        );
        assert_eq!(
            said(&[("rs3", "01T09:00"), ("rs3", "01T15:00")]).unwrap(),
            "This is the second jvm-pause incident on rs3 in a day."
        );
    }
}
