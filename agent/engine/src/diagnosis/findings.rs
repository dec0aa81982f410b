//! Sums symptoms into the report's findings: one for each signature on each server.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::context::Context;
use super::symptom::Symptom;
use crate::report::Finding;

const MAX_EVIDENCE: usize = 4;

pub fn sum<'s, 'a: 's>(
    symptoms: impl Iterator<Item = &'s Symptom<'a>>,
    context: &Context,
) -> Vec<Finding> {
    let mut alike: BTreeMap<_, Vec<&Symptom>> = BTreeMap::new();
    for symptom in symptoms {
        let process = &symptom.process;
        let server = if process.port.is_some() { process.name } else { process.machine.as_deref() };
        let shape = symptom.group.fields.get("shape").filter(|_| symptom.is_unknown());
        alike.entry((&symptom.signature.id, server, shape)).or_default().push(symptom);
    }
    let mut findings = Vec::new();
    for ((_, server, _), mut alike) in alike {
        let size = |s: &Symptom| s.group.fields.number("value").map(|value| value as i64);
        alike.sort_by_cached_key(|symptom| {
            (Reverse((symptom.shown_severity, size(symptom))), symptom.order())
        });
        let (worst, groups) = (alike[0], || alike.iter().map(|symptom| symptom.group));
        findings.push(Finding {
            signature: worst.signature.id.clone(),
            family: worst.family().to_owned(),
            severity: worst.shown_severity,
            server: server.map(str::to_owned),
            title: worst.title(context),
            count: groups().fold(0, |sum: u64, group| sum.saturating_add(group.count)),
            first: groups().filter_map(|group| group.first).min(),
            last: groups().filter_map(|group| group.last).max(),
            evidence: groups().flat_map(|e| &e.evidence).take(MAX_EVIDENCE).cloned().collect(),
        });
    }
    findings.sort_by_key(|finding| Reverse((finding.severity, finding.count)));
    findings
}
