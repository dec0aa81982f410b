//! Gathers a post-mortem, from an agent or from a scan that answers as one.

use anyhow::{Context, bail};
use jiff::tz::TimeZone;
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::Incident;
use regionwatch_service::postmortem::{Background, PostMortem};

pub type Ask<'a> = &'a dyn Fn(Request) -> anyhow::Result<Response>;

/// Of the incident whose id begins with `id`, or else of all that are in the report.
pub fn gather(ask: Ask, id: Option<&str>) -> anyhow::Result<PostMortem> {
    let Response::Report(report) = ask(Request::Report)? else { bail!("the agent gave no report") };
    let zone = report.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
    let background = Background::of(&report);
    let incidents = match id {
        None => report.incidents,
        Some(id) => vec![find(ask, [report.incidents, report.concerns].concat(), id)?],
    };
    let mut page = PostMortem::new(incidents, background, zone.unwrap_or_else(TimeZone::system));
    page.add_surroundings(|query| match ask(Request::Context(query)) {
        Ok(Response::Logs(page)) => Some(page),
        _ => None,
    });
    Ok(page)
}

fn find(ask: Ask, mut found: Vec<Incident>, id: &str) -> anyhow::Result<Incident> {
    found.retain(|it| std::iter::once(&it.id).chain(&it.merged).any(|it| it.starts_with(id)));
    if found.is_empty()
        && let Response::Incidents(past) = ask(Request::Incident { id: id.to_owned() })?
    {
        found = past;
    }
    let id = id.escape_debug();
    if found.iter().any(|other| other.id != found[0].id) {
        bail!("more than one incident's id begins with `{id}`");
    }
    found.into_iter().next().with_context(|| format!("there is no incident `{id}`"))
}
