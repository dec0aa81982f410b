//! The requests that change something: acknowledgements and silences. Each returns what to tell the
//! user.

use regionwatch_engine::Engine;
use regionwatch_engine::alerts::Silences;
use regionwatch_engine::report::{Incident, Report, Silence};
use regionwatch_patterns::{Catalogue, Time, same_host, spoken};

use crate::config::check_family;

pub fn acknowledge(engine: &mut Engine, id: &str, by: &str, now: Time) -> Result<String, String> {
    engine.acknowledge(id, by, now)?;
    let report = engine.report(Some(now));
    let down = find_incident(&report, id).ok().and_then(Incident::closed_while_down);
    let closing = down.map(|names| format!(" That closes it. Still down: {names}."));
    Ok(format!("Acknowledged {id}.{}", closing.unwrap_or_default()))
}

pub fn silence(
    silences: &mut Silences,
    mut silence: Silence,
    report: &Report,
    catalogue: &Catalogue,
    now: Time,
) -> Result<String, String> {
    if let Some(family) = &silence.family {
        check_family(family, catalogue)?;
    }
    if let Some(start) = &silence.incident {
        silence.incident = Some(find_incident(report, start)?.id.clone());
    }
    // It may be one that has logged nothing yet, so this is no reason to refuse.
    let doubt = match &silence.server {
        Some(server) if !knows(report, server) => " No server of that name is known yet.",
        _ => "",
    };
    let (subject, length) = (silence.subject(), spoken(silence.until.since(now)));
    let id = silences.add(silence, now)?;
    Ok(format!("Silence {id} covers {subject} for {length}.{doubt}"))
}

pub fn unsilence(silences: &mut Silences, id: &str) -> Result<String, String> {
    silences.remove(id).map(|()| format!("Silence {id} has ended."))
}

fn find_incident<'r>(report: &'r Report, start: &str) -> Result<&'r Incident, String> {
    let mut fitting = report.incidents.iter().filter(|incident| {
        std::iter::once(&incident.id).chain(&incident.merged).any(|id| id.starts_with(start))
    });
    match (fitting.next(), fitting.next()) {
        (Some(incident), None) => Ok(incident),
        (None, _) => Err(format!("there is no incident `{}`", start.escape_debug())),
        _ => Err(format!("more than one incident's id begins with `{}`", start.escape_debug())),
    }
}

fn knows(report: &Report, server: &str) -> bool {
    let found = report.findings.iter().filter_map(|finding| finding.server.as_ref());
    report.servers.iter().map(|it| &it.name).chain(found).any(|name| same_host(name, server))
}
