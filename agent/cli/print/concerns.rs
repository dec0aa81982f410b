//! Trouble that would wake nobody. With no incident, the likeliest is explained in full.

use regionwatch_engine::report::Report;

use super::incidents;
use super::page::{BOLD, DIM, PLAIN, Page};

const MAX_IN_BRIEF: usize = 5;

pub fn write(page: &mut Page, report: &Report) {
    let in_full =
        if page.shows_all() { usize::MAX } else { usize::from(report.incidents.is_empty()) };
    let (explained, others) = report.concerns.split_at(in_full.min(report.concerns.len()));
    for concern in explained {
        incidents::write_in_full(page, concern, (BOLD, "CONCERN"));
    }
    if others.is_empty() {
        return;
    }
    page.blank();
    page.line(&[
        (BOLD, "Concerns"),
        (DIM, " (below the threshold for an alert; --all explains them)"),
    ]);
    for concern in page.first(others, MAX_IN_BRIEF) {
        let start = concern.start.map(|start| page.date_time(start)).unwrap_or_default();
        page.line(&[(DIM, &format!("  {start:19}  ")), (PLAIN, &concern.title)]);
    }
    page.rest(others.len(), MAX_IN_BRIEF, 2);
}
