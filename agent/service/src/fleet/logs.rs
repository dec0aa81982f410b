//! The dashboard's log view across hosts: the collector asks, and an edge reads its own files.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use regionwatch_engine::protocol::{ContextQuery, LogPage, LogQuery, Request, Response};
use regionwatch_engine::report::{Edge, EdgeState, Report};
use regionwatch_patterns::same_host;

use super::broker::{Broker, Purpose};
use super::{locked, wire};
use crate::config::is_node_name;

/// A tail that names no host is merged from this many edges at most.
const MOST_ASKED: usize = 8;
const USUAL_RECORDS: usize = 300;
/// Less than the dashboard waits for the collector.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Answers one question at a time, about the watched files only, until it is dropped.
pub async fn serve<F: Future<Output = Response>>(broker: &Broker, answer: impl Fn(Request) -> F) {
    let subject = broker.subject(Purpose::Logs, &broker.node);
    let Ok(mut questions) = broker.client.subscribe(subject).await else {
        return std::future::pending().await;
    };
    while let Some(question) = questions.next().await {
        let Some(inbox) = question.reply else { continue };
        let response = match wire::decode(&question.payload) {
            Ok(request @ (Request::Logs(_) | Request::Context(_))) => answer(request).await,
            _ => Response::Refused("An edge answers only questions about its logs.".into()),
        };
        let limit = wire::MAX_MESSAGE.min(broker.client.max_payload());
        let _ = broker.client.publish(inbox, fit(response, limit).into()).await;
    }
}

/// Leaves out the records that are furthest from the focus, or from the end, until it fits.
fn fit(mut response: Response, limit: usize) -> Vec<u8> {
    loop {
        let encoded = wire::encode(&response);
        let Response::Logs(page) = &mut response else { return encoded };
        if encoded.len() <= limit || page.records.is_empty() {
            return encoded;
        }
        let (all, kept) = (page.records.len(), page.records.len() * 2 / 3);
        let start = page.focus.map_or(all, |focus| focus.saturating_sub(kept / 2)).min(all - kept);
        page.records = page.records.drain(start..start + kept).collect();
        page.focus = page.focus.map(|focus| focus.saturating_sub(start));
        page.note = Some("cut short to fit in a message".into());
    }
}

async fn ask(broker: &Broker, node: &str, request: &Request) -> Result<LogPage, String> {
    let absent = |why: String| format!("The agent on {node} does not answer: {why}.");
    broker.require_connection().map_err(|error| absent(error.to_string()))?;
    let question = async_nats::Request::new().timeout(Some(ANSWER_TIMEOUT));
    let question = question.payload(wire::encode(request).into());
    let answer = broker.client.send_request(broker.subject(Purpose::Logs, node), question).await;
    let answer = answer.map_err(|error| absent(error.kind().to_string()))?;
    match wire::decode(&answer.payload).map_err(absent)? {
        Response::Logs(page) => Ok(cleaned(page, node)),
        Response::Refused(why) => Err(wire::line(&why, 500)),
        _ => Err(absent("it sent something else".into())),
    }
}

fn cleaned(mut page: LogPage, node: &str) -> LogPage {
    let tidy = |text: &mut String| *text = wire::line(text, 4096);
    for record in &mut page.records {
        (record.node, record.text) = (Some(node.to_owned()), wire::text(&record.text, usize::MAX));
        let names = record.host.iter_mut().chain(&mut record.level).chain(&mut record.families);
        names.chain([&mut record.file]).for_each(tidy);
    }
    page.note.iter_mut().chain(&mut page.hosts).for_each(tidy);
    page.focus = page.focus.filter(|focus| *focus < page.records.len());
    page
}

pub async fn context(broker: &Broker, mut query: ContextQuery) -> Response {
    let node = query.node.take().unwrap_or(broker.node.clone());
    if !is_node_name(&node) {
        return Response::Refused("That is not the name of an edge.".into());
    }
    ask(broker, &node, &Request::Context(query))
        .await
        .map_or_else(Response::Refused, Response::Logs)
}

/// The pages that the last tail was merged from, so that an edge whose logs stand still reads
/// nothing.
#[derive(Default)]
pub struct Pages(Mutex<(LogQuery, BTreeMap<String, LogPage>)>);

impl Pages {
    pub async fn tail(&self, broker: &Broker, report: &Report, mut query: LogQuery) -> Response {
        let fleet = report.agent.as_ref().and_then(|agent| agent.fleet.as_ref());
        let edges = fleet.map_or(&[][..], |fleet| &fleet.edges);
        let (nodes, mut notes) = choose(edges, report, query.host.as_deref());
        let seen = query.seen.take();
        let (earlier, mut known) = std::mem::take(&mut *locked(&self.0));
        known.retain(|_, _| earlier == query);
        let asked = nodes.iter().map(|node| {
            let (query, known) = (query.clone(), known.remove(*node));
            async move {
                let seen = known.as_ref().map(|page| page.version);
                let page = ask(broker, node, &Request::Logs(LogQuery { seen, ..query })).await?;
                Ok((node.to_string(), known.filter(|_| seen == Some(page.version)).unwrap_or(page)))
            }
        });
        let (mut pages, mut failures) = (BTreeMap::new(), Vec::new());
        for answer in join_all(asked).await {
            match answer {
                Ok((node, page)) => drop(pages.insert(node, page)),
                Err(why) => failures.push(why),
            }
        }
        if pages.is_empty() && !failures.is_empty() {
            return Response::Refused(failures.swap_remove(0));
        }
        notes.extend(failures.into_iter().take(1));
        let page = merge(&pages, edges, notes, query.limit);
        *locked(&self.0) = (query, pages);
        Response::Logs(match seen == Some(page.version) {
            true => LogPage { version: page.version, ..LogPage::default() },
            false => page,
        })
    }
}

/// The edges to ask, and what to say of the choice. Hosts in open incidents come first.
fn choose<'e>(
    edges: &'e [Edge],
    report: &Report,
    host: Option<&str>,
) -> (Vec<&'e str>, Vec<String>) {
    let reads = |edge: &Edge, host: &str| {
        same_host(&edge.node, host) || edge.hosts.iter().any(|other| same_host(other, host))
    };
    let mut chosen: Vec<&Edge> = match host {
        Some(host) => edges.iter().filter(|edge| reads(edge, host)).collect(),
        None => edges.iter().filter(|edge| edge.state == EdgeState::Reporting).collect(),
    };
    let open = report.incidents.iter().filter(|incident| incident.is_open());
    let troubled: Vec<&String> = open.flat_map(|it| &it.servers).take(MOST_ASKED).collect();
    chosen.sort_by_cached_key(|edge| !troubled.iter().any(|server| reads(edge, server)));
    let note = (chosen.len() > MOST_ASKED)
        .then(|| format!("{MOST_ASKED} of {} hosts; filter by host for another", chosen.len()));
    (chosen.iter().take(MOST_ASKED).map(|edge| edge.node.as_str()).collect(), Vec::from_iter(note))
}

fn merge(
    pages: &BTreeMap<String, LogPage>,
    edges: &[Edge],
    mut notes: Vec<String>,
    limit: usize,
) -> LogPage {
    let mut timed = Vec::new();
    for (node, page) in pages {
        let edge = edges.iter().find(|edge| edge.node == *node);
        let offset = edge.and_then(|edge| edge.clock_offset_ms).unwrap_or(0);
        // A record without a time stays behind the one before it.
        let mut latest = i64::MIN;
        for record in &page.records {
            latest = record.time.map_or(latest, |time| time.0.saturating_sub(offset).max(latest));
            timed.push((latest, record));
        }
        notes.extend(page.note.clone().filter(|note| !notes.contains(note)));
    }
    timed.sort_by_key(|(time, _)| *time);
    let surplus = timed.len().saturating_sub(if limit == 0 { USUAL_RECORDS } else { limit });
    let mut hasher = DefaultHasher::new();
    pages.iter().for_each(|(node, page)| (node, page.version).hash(&mut hasher));
    (&notes, edges.len()).hash(&mut hasher);
    let hosts = edges.iter().flat_map(|edge| edge.hosts.iter().chain([&edge.node]));
    let daemons = pages.values().flat_map(|page| &page.daemons);
    LogPage {
        records: timed.into_iter().skip(surplus).map(|(_, record)| record.clone()).collect(),
        focus: None,
        version: hasher.finish() >> 11,
        note: (!notes.is_empty()).then(|| notes.join("; ")),
        hosts: BTreeSet::from_iter(hosts).into_iter().cloned().collect(),
        daemons: BTreeSet::from_iter(daemons).into_iter().copied().collect(),
    }
}

#[cfg(test)]
mod tests {
    use regionwatch_engine::protocol::LogRecord;

    use super::*;

    #[test]
    fn a_page_that_is_too_large_keeps_its_focus_or_its_end() {
        let record =
            |line| LogRecord { line: Some(line), text: "x".repeat(900), ..Default::default() };
        for (focus, wanted) in [(Some(0), 0), (Some(400), 400), (Some(999), 999), (None, 999)] {
            let page =
                LogPage { records: (0..1000).map(record).collect(), focus, ..Default::default() };
            let sent = fit(Response::Logs(page), 50_000);
            let Ok(Response::Logs(page)) = wire::decode(&sent) else { panic!() };
            assert!(sent.len() <= 50_000 && page.records.len() > 20 && page.note.is_some());
            let at = page.focus.unwrap_or(page.records.len() - 1);
            assert_eq!(page.records[at].line, Some(wanted));
        }
    }
}
