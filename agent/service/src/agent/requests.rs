//! The requests that need more than the engine: history, acknowledgements and silences.

use jiff::tz::TimeZone;
use regionwatch_engine::alerts::Silences;
use regionwatch_engine::report::{Acknowledgement, Incident, Report, Silence};
use regionwatch_engine::{Engine, recurrence};
use regionwatch_patterns::{Catalogue, Time, same_host, spoken};
use rusqlite::Connection;

use crate::config::check_family;
use crate::store::history;

const LONGEST_COMMENT: usize = 1000;

/// The report's incidents and the store's, the latest first. With an `id`, only those whose id begins
/// with it, and then in full.
pub fn history(
    report: &Report,
    store: Option<&Connection>,
    since: Option<Time>,
    id: Option<&str>,
    zone: &TimeZone,
) -> Result<Vec<Incident>, String> {
    let shape = |incident: Incident| match id {
        Some(_) => incident,
        None => Incident { timeline: Vec::new(), ..incident },
    };
    let start = id.unwrap_or_default();
    let stored = store.map(|store| history::read(store, None, start, shape)).transpose();
    let stored = stored.map_err(|error| format!("the history cannot be read: {error:#}"))?;
    let is_named =
        |it: &&Incident| std::iter::once(&it.id).chain(&it.merged).any(|id| id.starts_with(start));
    let mut all = Vec::from_iter(report.incidents.iter().filter(is_named).cloned().map(shape));
    let known =
        std::collections::BTreeSet::from_iter(all.iter().map(|it| (it.id.clone(), it.start)));
    all.extend(
        stored.into_iter().flatten().filter(|it| !known.contains(&(it.id.clone(), it.start))),
    );
    if id.is_none() {
        recurrence::mark(&mut all, zone);
    }
    all.retain(|incident| incident.is_open() || incident.end >= since);
    all.sort_by_key(|incident| std::cmp::Reverse(incident.start));
    Ok(all)
}

/// This and those below return what to tell the user.
pub fn acknowledge(engine: &mut Engine, id: &str, by: Acknowledgement) -> Result<String, String> {
    if [&by.by, &by.comment]
        .iter()
        .any(|it| it.len() > LONGEST_COMMENT || it.contains(char::is_control))
    {
        return Err(format!(
            "an acknowledgement takes single lines of up to {LONGEST_COMMENT} bytes"
        ));
    }
    let now = by.time;
    engine.acknowledge(id, by)?;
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
