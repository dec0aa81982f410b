//! What is over: resolved incidents as they were concluded, and the findings of that time, summed by
//! day. None of it is worked out again, so a report costs the same after two weeks as after an hour.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use regionwatch_patterns::{Catalogue, Time};

use crate::records::{Records, Stored, decode};
use crate::report::{Acknowledgement, Finding, Incident};

const DAY_MS: i64 = 86_400_000;
/// Past this many sums, new ones are no longer kept apart by server.
const MAX_SUMS: usize = 20_000;
/// The report lists this many of the latest. The agent's history has them all.
const MAX_LISTED: usize = 500;
const MAX_EVIDENCE: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Archive {
    /// What ended before this has been concluded.
    pub horizon: Option<Time>,
    pub(crate) incidents: BTreeMap<String, Incident>,
    /// By what they are of, and their day.
    pub(crate) findings: BTreeMap<String, Finding>,
    /// `findings` over all days.
    pub(crate) sums: Option<Vec<Finding>>,
}

/// What findings have in common that are listed as one.
fn identity(finding: &Finding) -> (String, Option<String>, String) {
    let is_unknown = finding.signature == regionwatch_patterns::UNRECOGNISED;
    let title = if is_unknown { finding.title.clone() } else { String::new() };
    (finding.signature.clone(), finding.server.clone(), title)
}

fn add(sum: &mut Finding, mut other: Finding) {
    if other.severity > sum.severity {
        std::mem::swap(sum, &mut other);
    }
    sum.count = sum.count.saturating_add(other.count);
    sum.first = sum.first.into_iter().chain(other.first).min();
    sum.last = sum.last.max(other.last);
    sum.evidence.extend(other.evidence);
    sum.evidence.truncate(MAX_EVIDENCE);
}

fn ended(incident: &Incident) -> Option<Time> {
    incident.end.max(incident.last_evidence)
}

impl Archive {
    pub fn add_incident(&mut self, incident: Incident) {
        self.incidents.insert(incident.id.clone(), incident);
    }

    /// `ended` stands in for its time, if it has none.
    pub fn add_finding(&mut self, mut finding: Finding, ended: Time) {
        let key = |it: &Finding| format!("{} {:?}", ended.0.div_euclid(DAY_MS), identity(it));
        if self.findings.len() >= MAX_SUMS && !self.findings.contains_key(&key(&finding)) {
            finding.server = None;
        }
        finding.last = finding.last.or(Some(ended));
        match self.findings.get_mut(&key(&finding)) {
            Some(sum) => {
                add(sum, finding);
                sum.evidence.truncate(1);
            }
            None => drop(self.findings.insert(key(&finding), finding)),
        }
        self.sums = None;
    }

    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.values()
    }

    pub fn latest_incidents(&self) -> impl Iterator<Item = Incident> {
        let mut all = Vec::from_iter(self.incidents.values());
        all.sort_by_key(|incident| Reverse(ended(incident)));
        all.into_iter().take(MAX_LISTED).cloned()
    }

    /// False if no incident here has an id that starts like this.
    pub fn acknowledge(&mut self, id: &str, by: Acknowledgement) -> bool {
        let named = self.incidents.values_mut().find(|it| id.len() >= 4 && it.id.starts_with(id));
        named.map(|incident| incident.acknowledged = Some(by)).is_some()
    }

    /// `recent` together with the findings here. A signature that has been renamed goes by its new id.
    pub fn with_findings(
        &mut self,
        mut recent: Vec<Finding>,
        catalogue: &Catalogue,
    ) -> Vec<Finding> {
        if self.findings.is_empty() {
            return recent;
        }
        let sums = self.sums.get_or_insert_with(|| {
            let mut sums = BTreeMap::new();
            for finding in self.findings.values() {
                let sum = sums.entry(identity(finding));
                sum.and_modify(|sum| add(sum, finding.clone())).or_insert_with(|| finding.clone());
            }
            sums.into_values().collect()
        });
        let mut places = BTreeMap::from_iter(recent.iter().map(identity).zip(0..));
        for mut old in sums.iter().cloned() {
            if let Some(signature) = catalogue.signature(&old.signature) {
                old.signature.clone_from(&signature.id);
            }
            match *places.entry(identity(&old)).or_insert(recent.len()) {
                at if at < recent.len() => add(&mut recent[at], old),
                _ => recent.push(old),
            }
        }
        recent.sort_by_key(|finding| Reverse((finding.severity, finding.count)));
        recent
    }

    pub fn forget_before(&mut self, time: Time) {
        self.incidents.retain(|_, incident| ended(incident) >= Some(time));
        self.findings.retain(|_, finding| finding.last >= Some(time));
        self.sums = None;
    }
}

impl Stored for Archive {
    fn save(&self, records: &mut dyn Records) {
        records.put("horizon", "", &self.horizon);
        for (id, incident) in &self.incidents {
            records.put_by(
                "concluded",
                id,
                (incident.end, incident.acknowledged.as_ref().map(|it| it.time)),
                incident,
            );
        }
        self.findings.iter().for_each(|(key, sum)| records.put_by("day-sum", key, sum.count, sum));
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        match kind {
            "horizon" => self.horizon = decode(json)?,
            "concluded" => self.add_incident(decode(json)?),
            "day-sum" => drop(self.findings.insert(key.to_owned(), decode(json)?)),
            _ => return Ok(false),
        }
        Ok(true)
    }
}
