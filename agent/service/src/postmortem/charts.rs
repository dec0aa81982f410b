//! Lanes and bars, with their sizes in per cent.

use regionwatch_engine::report::{Activity, Incident, Step};
use regionwatch_patterns::{Time, short_host, spoken};
use serde_json::{Value, json};

const MOST_LANES: usize = 16;

fn percent(part: f64, whole: f64) -> f64 {
    (1000.0 * part / whole.max(1.0)).round().clamp(0.0, 1000.0) / 10.0
}

pub fn span(incident: &Incident) -> Option<(Time, Time)> {
    let times = || incident.timeline.iter().flat_map(|step| [step.time, step.last]).flatten();
    Some((times().min()?, times().max()?))
}

/// A lane for each process, in the order in which the trouble reached them. A mark has the number of
/// its step.
pub fn lanes(steps: &[&Step], (start, end): (Time, Time)) -> Vec<Value> {
    let mut lanes: Vec<(&str, Vec<Value>)> = Vec::new();
    for (number, step) in (1..).zip(steps) {
        let Some(time) = step.time else { continue };
        let at = |time: Time| percent((time.0 - start.0) as f64, (end.0 - start.0) as f64);
        let width = at(step.last.unwrap_or(time).max(time)) - at(time);
        let mark = json!({"number": number, "left": at(time), "width": width.round(),
            "severity": step.severity, "title": step.title});
        match lanes.iter().position(|(who, _)| *who == step.who) {
            Some(lane) => lanes[lane].1.push(mark),
            None if lanes.len() < MOST_LANES => lanes.push((&step.who, vec![mark])),
            None if lanes.len() == MOST_LANES => lanes.push(("Others", vec![mark])),
            None => lanes[MOST_LANES].1.push(mark),
        }
    }
    lanes.into_iter().map(|(who, marks)| json!({"who": who, "marks": marks})).collect()
}

/// Empty if there were no records.
pub fn errors(activity: &Activity) -> (Vec<Value>, u64) {
    let steps = || activity.warning.iter().zip(&activity.critical);
    let most = steps().map(|(warning, critical)| warning.saturating_add(*critical)).max();
    let Some(most) = most.filter(|most| *most > 0) else { return (Vec::new(), 0) };
    let height = |count: &u64| percent(*count as f64, most as f64).max(f64::from(*count > 0) * 2.0);
    let column =
        |(warning, critical)| json!({"warning": height(warning), "critical": height(critical)});
    (steps().map(column).collect(), most)
}

/// The longest pause of each process.
pub fn pauses(incidents: &[Incident]) -> Vec<Value> {
    let steps = incidents.iter().flat_map(|incident| &incident.timeline);
    let pauses = steps.filter(|step| step.family == "jvm-pause");
    let mut pauses = Vec::from_iter(pauses.filter_map(|it| Some((&*it.who, it.longest_ms?))));
    pauses.sort_by_key(|(_, length)| std::cmp::Reverse(*length));
    let mut seen = std::collections::BTreeSet::new();
    pauses.retain(|(who, _)| seen.insert(*who));
    pauses.truncate(MOST_LANES);
    bars(&pauses, |length| spoken(std::time::Duration::from_millis(length)))
}

pub fn placement(servers: &[(String, u64)]) -> Vec<Value> {
    let servers =
        Vec::from_iter(servers.iter().map(|(name, regions)| (short_host(name), *regions)));
    bars(&servers, |regions| regions.to_string())
}

fn bars(rows: &[(&str, u64)], label: impl Fn(u64) -> String) -> Vec<Value> {
    let most = rows.iter().map(|(_, value)| *value).max().unwrap_or_default() as f64;
    let bar = |(name, value): &(&str, u64)| json!({"name": name, "label": label(*value), "width": percent(*value as f64, most)});
    rows.iter().map(bar).collect()
}
