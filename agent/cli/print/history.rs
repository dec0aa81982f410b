//! Past incidents, a line each, and then what keeps coming back.

use std::collections::BTreeSet;

use regionwatch_engine::report::Incident;
use regionwatch_patterns::spoken;

use super::page::{BOLD, DIM, GOOD, PLAIN, Page, style_of};

const MAX_RECURRING: usize = 10;

/// `incidents` have the latest first.
pub fn write(page: &mut Page, incidents: &[Incident]) {
    if incidents.is_empty() {
        return page.line(&[(GOOD, "No incidents.")]);
    }
    let mut told = BTreeSet::new();
    let latest = incidents
        .iter()
        .filter(|it| told.insert((&it.root_cause, it.culprit.as_ref().map(ToString::to_string))));
    let recurring = Vec::from_iter(
        latest.filter_map(|it| Some((it, it.recurrence.as_ref()?))).take(MAX_RECURRING),
    );
    if !recurring.is_empty() {
        page.line(&[(BOLD, "Recurring")]);
        for (incident, recurrence) in recurring {
            page.line(&[(DIM, &format!("  {}  ", incident.id)), (PLAIN, recurrence)]);
        }
        page.blank();
    }
    page.line(&[(BOLD, "Incidents"), (DIM, &format!(" (times in {})", page.zone_name()))]);
    for incident in incidents {
        let start = incident.start.map(|start| page.date_time(start)).unwrap_or_default();
        let length = incident.start.zip(incident.end).map(|(start, end)| spoken(end.since(start)));
        page.line(&[
            (DIM, &format!("  {}  {start:19}  ", incident.id)),
            (style_of(incident.severity), &format!("{:8}  ", incident.severity)),
            (DIM, &format!("{:>10}  ", length.as_deref().unwrap_or("open"))),
            (PLAIN, &incident.title),
        ]);
    }
}
