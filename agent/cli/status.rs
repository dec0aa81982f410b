//! `regionwatch status`

use std::process::ExitCode;

use anstream::println;
use jiff::tz::TimeZone;
use regionwatch_engine::report::{Incident, Process, ProcessState, Report};
use regionwatch_patterns::Severity;
use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;

use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// Print the report as JSON
    #[arg(long, conflicts_with = "nagios")]
    json: bool,
    /// Print one line, and exit 0 (OK), 1 (WARNING), 2 (CRITICAL) or 3 (UNKNOWN)
    #[arg(long)]
    nagios: bool,
    /// List every incident and finding, not only the worst
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

/// It is given the configuration's error, which for Nagios is one more reason for UNKNOWN.
pub fn run(args: Args, config: anyhow::Result<Config>) -> anyhow::Result<ExitCode> {
    let report = config.and_then(|config| Client::connect(&config, &args.remote)?.report());
    if args.nagios {
        return Ok(print_check(report));
    }
    let report = report?;
    if args.json {
        print::json(&report)?;
    } else {
        let zone = report.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
        print::report(&report, &zone.unwrap_or_else(TimeZone::system), args.all)?;
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Check {
    Ok,
    Warning,
    Critical,
    Unknown,
}

fn print_check(report: anyhow::Result<Report>) -> ExitCode {
    let ((check, text), figures) = match &report {
        Ok(report) => (judge(report), figures(report)),
        Err(error) => ((Check::Unknown, format!("{error:#}")), String::new()),
    };
    // After a bar, Nagios would take the text for figures.
    let text = text.lines().next().unwrap_or_default().replace('|', "/");
    println!("REGIONWATCH {} - {text}{figures}", format!("{check:?}").to_uppercase());
    ExitCode::from(check as u8)
}

/// Silenced incidents are left out, since a silence asks that nobody be paged.
fn calling(report: &Report) -> impl Iterator<Item = &Incident> {
    report.incidents.iter().filter(|incident| incident.is_open() && incident.silenced_by.is_none())
}

/// It holds after a planned stop and through a silence too. Closed web ports say nothing of region servers.
fn is_none_live(report: &Report, role: &str) -> bool {
    let is_known = |it: &&Process| role == "master" || it.state != ProcessState::Unknown;
    let asked = report.processes.iter().filter(|it| it.polled && it.role == role).filter(is_known);
    asked.map(|it| it.state != ProcessState::Live).reduce(|a, b| a && b).unwrap_or(false)
}

fn judge(report: &Report) -> (Check, String) {
    let worst = calling(report).min_by_key(|incident| std::cmp::Reverse(incident.severity));
    let summary = |worst: &Incident| match calling(report).count() {
        1 => worst.title.clone(),
        count => format!("{} (and {} more)", worst.title, count - 1),
    };
    match (worst, report.agent.as_ref().and_then(|agent| agent.problems.first())) {
        (Some(worst), _) if worst.severity == Severity::Critical => {
            (Check::Critical, summary(worst))
        }
        _ if is_none_live(report, "regionserver") => {
            (Check::Critical, "HBase is down: no region server answers".into())
        }
        (_, Some(problem)) => (Check::Unknown, problem.clone()),
        (Some(worst), None) => (Check::Warning, summary(worst)),
        (None, None) if is_none_live(report, "master") => {
            (Check::Warning, "no HBase master is active".into())
        }
        (None, None) => match report.incidents.iter().filter(|it| it.is_open()).count() {
            0 => (Check::Ok, "no open incidents".into()),
            silenced => (Check::Ok, format!("no open incidents but {silenced} silenced")),
        },
    }
}

fn figures(report: &Report) -> String {
    let count = |severity| calling(report).filter(|incident| incident.severity == severity).count();
    let (critical, warning) = (count(Severity::Critical), count(Severity::Warning));
    let lag = report.agent.as_ref().map_or(0, |agent| agent.lag_bytes);
    format!(" | critical={critical} warning={warning} files={} lag={lag}B", report.input.files)
}

#[cfg(test)]
mod tests {
    use regionwatch_engine::report::{Agent, IncidentState};

    use super::*;

    #[test]
    fn a_blind_agent_is_unknown_unless_it_already_knows_the_worst() {
        let open = |severity| Incident { severity, ..Incident::default() };
        let (warning, critical) = (open(Severity::Warning), open(Severity::Critical));
        let resolved = Incident { state: IncidentState::Resolved, ..critical.clone() };
        let silenced = Incident { silenced_by: Some("s1".into()), ..critical.clone() };
        for (incidents, is_blind, expected) in [
            (vec![resolved.clone(), silenced], false, Check::Ok),
            (vec![resolved, warning.clone()], false, Check::Warning),
            (vec![warning.clone()], true, Check::Unknown),
            (vec![warning, critical], true, Check::Critical),
        ] {
            let problems = Vec::from_iter(is_blind.then(|| "blind".to_owned()));
            let agent = Some(Agent { problems, ..Agent::default() });
            assert_eq!(judge(&Report { incidents, agent, ..Report::default() }).0, expected);
        }
    }
}
