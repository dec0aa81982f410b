//! Sums sightings into the report's findings: one for each signature on each server.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use regionwatch_patterns::UNRECOGNISED;

use super::Scene;
use super::sighting::Sighting;
use crate::report::Finding;

const MAX_EVIDENCE: usize = 4;

pub fn sum<'s, 'a: 's>(
    sightings: impl Iterator<Item = &'s Sighting<'a>>,
    scene: &Scene,
) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<&Sighting>> = BTreeMap::new();
    for sighting in sightings {
        let subject = &sighting.subject;
        let server = if subject.port.is_some() { subject.name } else { subject.machine.as_deref() };
        let shape =
            sighting.episode.fields.get("shape").filter(|_| sighting.signature.id == UNRECOGNISED);
        groups.entry((&sighting.signature.id, server, shape)).or_default().push(sighting);
    }
    let mut findings = Vec::new();
    for ((_, server, _), mut group) in groups {
        let size = |s: &Sighting| s.episode.fields.number("value").map(|value| value as i64);
        group.sort_by_cached_key(|sighting| {
            (Reverse((sighting.shown_severity, size(sighting))), sighting.order())
        });
        let (worst, episodes) = (group[0], || group.iter().map(|sighting| sighting.episode));
        findings.push(Finding {
            signature: worst.signature.id.clone(),
            family: worst.family().to_owned(),
            severity: worst.shown_severity,
            server: server.map(str::to_owned),
            title: worst.title(scene),
            count: episodes().fold(0, |sum: u64, episode| sum.saturating_add(episode.count)),
            first: episodes().filter_map(|episode| episode.first).min(),
            last: episodes().filter_map(|episode| episode.last).max(),
            evidence: episodes().flat_map(|e| &e.evidence).take(MAX_EVIDENCE).cloned().collect(),
        });
    }
    findings.sort_by_key(|finding| Reverse((finding.severity, finding.count)));
    findings
}
