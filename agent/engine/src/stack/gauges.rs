//! Figures from `/jmx` that show a daemon to be slow, or to be nearing a limit. `gauges.toml` lists them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;
use std::time::Duration;

use regionwatch_patterns::{Daemon, Fields, Time, spoken};
use serde::Deserialize;

use super::Probe;
use super::read::{Settings, each_bean};
use crate::Condition;

/// The gauge of how long a daemon takes to answer our own probe, in ms.
pub const ANSWER_TIME: &str = "answers-slowly";
const SAMPLES_KEPT: usize = 20;
/// A trend needs this many readings in a row that each rose.
const MIN_RISES: usize = 3;
/// Less time than lies between two readings is no forecast.
const LEAST_OUTLOOK: Duration = Duration::from_secs(10);
/// One that is this many times as busy as its peers is a hotspot, and no fault of its own.
const BUSIER: f64 = 3.0;

pub static GAUGES: LazyLock<Vec<Gauge>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        gauge: Vec<Gauge>,
    }
    let file = toml::from_str::<File>(include_str!("gauges.toml"));
    file.expect("the built-in gauges are valid").gauge
});

/// One `[[gauge]]` entry. The top of `gauges.toml` explains the keys.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Gauge {
    pub signature: String,
    pub roles: Vec<Daemon>,
    pub active_only: bool,
    pub query: String,
    beans: Vec<String>,
    attribute: String,
    equals: Option<String>,
    kind: Kind,
    count: Option<String>,
    limit: Limit,
    share: f64,
    ceiling: Option<f64>,
    trend: Option<Trend>,
    times_peers: Option<f64>,
    #[serde(with = "humantime_serde")]
    lasting: Duration,
    unit: Unit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    #[default]
    Level,
    Largest,
    Left,
    Age,
    PerMs,
    PerCount,
}

/// The product of the parts that are given.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Limit {
    times: Option<f64>,
    query: Option<String>,
    attribute: Option<String>,
    /// A setting of the master or the NameNode, and its default.
    setting: Option<(String, f64)>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Trend {
    from: f64,
    #[serde(with = "humantime_serde")]
    within: Duration,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    #[default]
    Count,
    Bytes,
    Ms,
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub time: Time,
    pub value: f64,
    pub limit: f64,
    /// A running total of the work that `value` is about.
    pub count: Option<f64>,
}

impl Gauge {
    /// The `qry` of each page that it needs.
    pub fn queries(&self) -> impl Iterator<Item = &str> {
        [&self.query]
            .into_iter()
            .chain(&self.limit.query)
            .map(String::as_str)
            .filter(|it| !it.is_empty())
    }

    /// None if this version of the daemon lacks the figure. `pages` are by query.
    pub fn read(
        &self,
        pages: &BTreeMap<&str, String>,
        settings: &Settings,
        time: Time,
    ) -> Option<Reading> {
        let figure = |query: &str, attribute: &str| {
            let mut found = Vec::new();
            each_bean(pages.get(query)?, |name, bean| {
                let is_meant = query != self.query
                    || self.beans.is_empty()
                    || self.beans.iter().any(|part| name.contains(part));
                let value = attribute.split('/').fold(bean, |value, key| value.get(key));
                found.extend(match &self.equals {
                    _ if !is_meant => None,
                    Some(wanted) => value.string().map(|text| f64::from(text == *wanted)),
                    None => value.number(),
                });
            });
            found.into_iter().reduce(if self.kind == Kind::Largest {
                f64::max
            } else {
                |a, b| a + b
            })
        };
        let mut limit = self.limit(settings);
        if let Some(attribute) = &self.limit.attribute {
            limit *= figure(self.limit.query.as_ref().unwrap_or(&self.query), attribute)?;
        }
        let value = figure(&self.query, &self.attribute)?;
        let value = match self.kind {
            Kind::Left => limit - value,
            Kind::Age => (value > 0.0).then_some(time.0 as f64 - value)?,
            _ => value,
        };
        let count = self.count.as_ref().and_then(|count| figure(&self.query, count));
        (limit > 0.0).then_some(Reading { time, value, limit, count })
    }

    pub fn limit(&self, settings: &Settings) -> f64 {
        let setting = self
            .limit
            .setting
            .as_ref()
            .map(|(key, default)| settings.number(key).unwrap_or(*default));
        self.limit.times.unwrap_or(1.0) * setting.unwrap_or(1.0)
    }

    fn shown(&self, value: f64) -> String {
        match self.unit {
            Unit::Count => format!("{value:.0}"),
            Unit::Bytes if value >= f64::from(1 << 30) => {
                format!("{:.1} GiB", value / f64::from(1 << 30))
            }
            Unit::Bytes => format!("{:.0} MiB", value / f64::from(1 << 20)),
            Unit::Ms => spoken(Duration::from_millis(value as u64)),
            Unit::Share => format!("{:.0}%", value * 100.0),
        }
    }
}

/// One gauge of one daemon.
#[derive(Default)]
struct Series {
    last: Option<Reading>,
    /// With `value` as it is judged, and `count` as work a second.
    samples: VecDeque<Reading>,
    /// Since when it has been past its threshold.
    bad_since: Option<Time>,
    /// Who it is, without the wording.
    subject: Condition,
}

/// The recent readings of every gauge.
#[derive(Default)]
pub struct Trends(BTreeMap<usize, BTreeMap<String, Series>>);

impl Trends {
    /// `gauge` is an index into [`GAUGES`].
    pub fn observe(&mut self, gauge: usize, of: &Probe, reading: Reading) {
        let Some(kind) = GAUGES.get(gauge).map(|gauge| gauge.kind) else { return };
        let series = self.0.entry(gauge).or_default().entry(of.url.clone()).or_default();
        series.subject = Condition {
            role: of.role,
            server: Some(of.server.as_ref().unwrap_or(&of.host).clone()),
            key: format!("{} {}", of.role.as_str(), of.port),
            source: of.url.clone(),
            ..Condition::default()
        };
        let before = series.last.replace(reading);
        let elapsed =
            before.map(|it| reading.time.since(it.time).as_millis() as f64).filter(|it| *it > 0.0);
        let done = reading.count.zip(before.and_then(|it| it.count)).map(|(now, then)| now - then);
        let gained = before.map(|before| reading.value - before.value).filter(|it| *it >= 0.0);
        let value = match kind {
            Kind::PerMs => gained.zip(elapsed).map(|(gained, elapsed)| gained / elapsed),
            Kind::PerCount => gained.zip(done).map(|(gained, done)| gained / done),
            _ => Some(reading.value),
        };
        // An average stays as it was while nothing is done, and a page may be served from a cache.
        let is_news = reading.count.is_none() || done > Some(0.0);
        if let Some(value) = value.filter(|_| is_news) {
            let count = done.zip(elapsed).map(|(done, elapsed)| 1000.0 * done / elapsed);
            series.samples.push_back(Reading { value, count, ..reading });
        }
        if series.samples.len() > SAMPLES_KEPT {
            series.samples.pop_front();
        }
    }

    /// What is slow or near its limit. A daemon not heard from for `stale` is forgotten.
    pub fn conditions(&mut self, now: Time, stale: Duration) -> Vec<Condition> {
        let mut conditions = Vec::new();
        for (gauge, all) in self.0.iter_mut().map(|(gauge, all)| (&GAUGES[*gauge], all)) {
            all.retain(|_, series| series.last.is_some_and(|it| now.since(it.time) <= stale));
            let mut peers: BTreeMap<Daemon, Vec<Reading>> = BTreeMap::new();
            for series in all.values().filter(|_| gauge.times_peers.is_some()) {
                peers.entry(series.subject.role).or_default().extend(series.samples.back());
            }
            for series in all.values_mut() {
                let peers = peers.get(&series.subject.role).map_or(&[][..], Vec::as_slice);
                let latest = series.samples.back().filter(|it| now.since(it.time) <= stale);
                let found =
                    latest.and_then(|it| Some((it.time, judge(gauge, series, *it, peers)?)));
                series.bad_since =
                    found.as_ref().map(|(time, _)| series.bad_since.unwrap_or(*time));
                let Some(((time, (fields, text)), since)) = found.zip(series.bad_since) else {
                    continue;
                };
                if time.since(since) >= gauge.lasting {
                    let (signature, since) = (gauge.signature.clone(), Some(since));
                    conditions.push(Condition {
                        signature,
                        since,
                        fields,
                        text,
                        ..series.subject.clone()
                    });
                }
            }
        }
        conditions
    }
}

/// The values for the wording and the evidence, if `latest` is past the gauge's threshold.
fn judge(
    gauge: &Gauge,
    series: &Series,
    latest: Reading,
    peers: &[Reading],
) -> Option<(Fields, String)> {
    let share = latest.value / latest.limit;
    let left = gauge.trend.as_ref().and_then(|trend| {
        time_left(&series.samples).filter(|left| share >= trend.from && *left <= trend.within)
    });
    if share < gauge.share && left.is_none() || gauge.ceiling.is_some_and(|ceiling| share > ceiling)
    {
        return None;
    }
    let (figure, limit) = (gauge.shown(latest.value), gauge.shown(latest.limit));
    let mut fields = Fields::default().with("figure", &figure).with("limit", &limit);
    fields.set("percent", format!("{:.0}", 100.0 * share));
    let name = if gauge.attribute.is_empty() { "the time to answer" } else { &gauge.attribute };
    let mut text = match &gauge.equals {
        Some(wanted) => format!("{name} is {wanted}"),
        None => format!("By {name}, it is at {figure}"),
    };
    if let Some(times) = gauge.times_peers {
        // With too few peers, its own past stands in for them.
        let is_well = |it: &&Reading| it.value < gauge.share * it.limit;
        let past = Vec::from_iter(series.samples.iter().filter(is_well).copied());
        let (others, whose) =
            if peers.len() > 2 { (peers, "its peers") } else { (&past[..], "its own past") };
        let usual = median(others.iter().map(|it| it.value))?;
        let usual_work = median(others.iter().filter_map(|it| it.count));
        let is_busier =
            latest.count.zip(usual_work).is_some_and(|(own, usual)| own > BUSIER * usual);
        if latest.value < times * usual || is_busier {
            return None;
        }
        fields.set("usual", format!("{} for {whose}", gauge.shown(usual)));
        text += &format!(", against {} for {whose}", gauge.shown(usual));
    } else if gauge.limit.attribute.is_some() || gauge.limit.setting.is_some() {
        text += &format!(" of {limit}");
    }
    if let Some(left) = left.filter(|left| *left >= LEAST_OUTLOOK).map(spoken) {
        text += &format!(", and at this pace gets there in {left}");
        fields.set("outlook", format!(", with about {left} left"));
    }
    Some((fields, text))
}

/// How long until the limit, if the latest readings have done nothing but rise.
fn time_left(samples: &VecDeque<Reading>) -> Option<Duration> {
    let mut back = samples.iter().rev();
    let latest = back.next()?;
    let (mut first, mut rises) = (latest, 0);
    for earlier in back {
        if earlier.value > first.value {
            break;
        }
        rises += usize::from(earlier.value < first.value);
        first = earlier;
    }
    let pace = (latest.value - first.value) / latest.time.since(first.time).as_secs_f64();
    let left = Duration::try_from_secs_f64((latest.limit - latest.value) / pace).ok();
    left.filter(|_| rises >= MIN_RISES)
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}
