//! The report, for a person or for a script.

mod concerns;
mod findings;
mod history;
mod incidents;
mod page;
mod plan;
mod processes;
mod regions;

use std::io::{self, BufWriter, Write};

use indicatif::DecimalBytes;
use jiff::tz::TimeZone;
use regionwatch_engine::report::{Incident, Report};
use regionwatch_patterns::Severity;

use page::{BOLD, DIM, GOOD, PLAIN, Page, count, style_of};

const MAX_SKIPPED: usize = 10;

pub fn json(report: &impl serde::Serialize) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, report)?;
    writeln!(out)?;
    out.flush()
}

/// The worst first. Unless `all` is set, long lists are cut short.
pub fn report(report: &Report, zone: &TimeZone, all: bool) -> io::Result<()> {
    let mut page = Page::new(report, zone, all);
    headline(&mut page, report);
    incidents::write(&mut page, &report.incidents);
    concerns::write(&mut page, report);
    findings::write(&mut page, &report.findings);
    processes::write(&mut page, &report.processes);
    regions::write(&mut page, report);
    skipped(&mut page, report);
    page.print()
}

pub fn history(incidents: &[Incident], zone: &TimeZone) -> io::Result<()> {
    let mut page = Page::new(&Report::default(), zone, true);
    history::write(&mut page, incidents);
    page.print()
}

/// The balance verdict alone, with its plan.
pub fn plan(report: &Report, zone: &TimeZone, all: bool) -> io::Result<()> {
    let mut page = Page::new(report, zone, all);
    plan::write(&mut page, report);
    skipped(&mut page, report);
    page.print()
}

fn headline(page: &mut Page, report: &Report) {
    let (input, incidents) = (&report.input, &report.incidents);
    let open = incidents.iter().filter(|incident| incident.is_open()).count();
    let critical =
        incidents.iter().filter(|incident| incident.severity == Severity::Critical).count();
    let (style, verdict) = match incidents.first() {
        None if input.files == 0 && report.servers.is_empty() => {
            (style_of(Severity::Warning), "No logs were read.".to_owned())
        }
        None => (GOOD, "No incidents.".to_owned()),
        Some(worst) => {
            let total = count(incidents.len() as u64, "incident");
            (style_of(worst.severity), format!("{total}: {critical} critical, {open} still open."))
        }
    };
    let mut extent = format!("Read {}, {}", count(input.files, "file"), DecimalBytes(input.bytes));
    if let Some(time) = report.time {
        extent += &format!(", up to {} {}", page.date_time(time), page.zone_name());
    }
    if !input.skipped.is_empty() {
        extent += &format!("; {} skipped", input.skipped.len());
    }
    page.line(&[(style, &verdict), (PLAIN, " "), (DIM, &format!("{extent}."))]);
    if let Some(fleet) = report.agent.as_ref().and_then(|agent| agent.fleet.as_ref()) {
        page.line(&[(PLAIN, &fleet.summary())]);
    }
}

fn skipped(page: &mut Page, report: &Report) {
    let skipped = &report.input.skipped;
    if skipped.is_empty() {
        return;
    }
    page.blank();
    page.line(&[(BOLD, "Skipped")]);
    for entry in page.first(skipped, MAX_SKIPPED) {
        page.line(&[(PLAIN, &format!("  {}: {}", entry.path, entry.reason))]);
    }
    page.rest(skipped.len(), MAX_SKIPPED, 2);
}
