//! Everything that was seen, by signature, with the servers that it was seen on.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use regionwatch_engine::report::Finding;

use super::page::{BOLD, DIM, PLAIN, Page, style_of};

const MAX_SIGNATURES: usize = 15;
const MAX_SERVERS: usize = 12;
const INDENT: &str = "                     ";

pub fn write(page: &mut Page, findings: &[Finding]) {
    let mut by_signature: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    for finding in findings {
        by_signature.entry(&finding.signature).or_default().push(finding);
    }
    let total =
        |group: &[&Finding]| group.iter().fold(0, |sum: u64, f| sum.saturating_add(f.count));
    let mut groups: Vec<Vec<&Finding>> = by_signature.into_values().collect();
    groups.sort_by_key(|group| Reverse((group[0].severity, total(group))));
    if !groups.is_empty() {
        page.blank();
        page.line(&[(BOLD, "Findings"), (DIM, " (`regionwatch signatures show ID` explains one)")]);
    }
    for group in page.first(&groups, MAX_SIGNATURES) {
        let worst = group[0];
        page.line(&[
            (style_of(worst.severity), &format!("  {:8}", worst.severity)),
            (PLAIN, &format!("{:>9}  {}", total(group), worst.signature)),
            (DIM, &format!(" ({}): ", worst.family)),
            (PLAIN, &worst.title),
        ]);
        page.paragraph(DIM, INDENT, &when_and_where(page, group));
        if let Some(evidence) = worst.evidence.first() {
            page.line(&[(PLAIN, INDENT), (DIM, &evidence.place())]);
        }
    }
    page.rest(groups.len(), MAX_SIGNATURES, 2);
}

fn when_and_where(page: &Page, group: &[&Finding]) -> String {
    let first = group.iter().filter_map(|finding| finding.first).min();
    let last = group.iter().filter_map(|finding| finding.last).max();
    let mut text = first.map_or("at no stated time".to_owned(), |first| page.date_time(first));
    if let Some(last) =
        last.filter(|last| first.is_some_and(|first| last.since(first).as_secs() > 0))
    {
        text += &format!(" to {}", page.time_after(last, first));
    }
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for finding in group {
        if let Some(server) = &finding.server {
            *counts.entry(page.server(server)).or_default() += finding.count;
        }
    }
    let mut counts: Vec<(String, u64)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let shown = page.first(&counts, MAX_SERVERS);
    let servers: Vec<String> =
        shown.iter().map(|(name, count)| format!("{name} ({count})")).collect();
    match &counts[..] {
        [] => text,
        [(name, _)] => format!("{text} on {name}"),
        _ if shown.len() < counts.len() => {
            format!("{text} on {} and {} more", servers.join(", "), counts.len() - shown.len())
        }
        _ => format!("{text} on {}", servers.join(", ")),
    }
}
