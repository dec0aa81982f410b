//! Reads what the cluster says of itself into snapshots.

pub mod jmx;
mod rest;
mod status;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::{MAX_REGIONS, MAX_SERVERS, ServerName, Snapshot};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(String);

fn fail<T>(message: impl Into<String>) -> Result<T, ReadError> {
    Err(ReadError(message.into()))
}

/// Reads the shell's `status 'detailed'`, or the REST gateway's cluster status as JSON or XML.
/// A title or a prompt may stand above it.
pub fn cluster_status(text: &str) -> Result<Snapshot, ReadError> {
    let from = |opening: char| {
        let line =
            text.split_inclusive('\n').find(|line| line.trim_start().starts_with(opening))?;
        Some(text[text.find(line)?..].trim_start())
    };
    let snapshot = if let Some(snapshot) = status::read(text)? {
        snapshot
    } else if let Some(json) = from('{') {
        let document = parse_json(json)?;
        match document.get("beans") {
            Some(_) => jmx::whole_cluster(&document)?,
            None => rest::from_json(&document)?,
        }
    } else if let Some(xml) = from('<').filter(|xml| xml.contains("<ClusterStatus")) {
        rest::from_xml(xml)?
    } else {
        return fail(
            "it is neither the shell's `status 'detailed'` (no line says `N live servers`) nor \
             REST cluster status as JSON or XML",
        );
    };
    check_limits(snapshot)
}

/// Reads one JSON value, and ignores what follows it, such as the next prompt.
pub fn parse_json(text: &str) -> Result<Value, ReadError> {
    match serde_json::Deserializer::from_str(text).into_iter().next() {
        Some(Ok(value)) => Ok(value),
        Some(Err(error)) => fail(format!("its JSON is broken: {error}")),
        None => fail("it is empty"),
    }
}

fn check_limits(snapshot: Snapshot) -> Result<Snapshot, ReadError> {
    let servers =
        snapshot.roster.as_ref().map_or(0, |roster| roster.live.len() + roster.dead.len());
    let regions = (snapshot.servers.iter())
        .map(|server| server.unnamed.saturating_add(server.regions.len() as u64))
        .fold(0, u64::saturating_add);
    if servers > MAX_SERVERS || regions > MAX_REGIONS as u64 {
        return fail(format!(
            "it lists {servers} servers and {regions} regions; the limits are {MAX_SERVERS} and \
             {MAX_REGIONS}"
        ));
    }
    Ok(snapshot)
}

/// Splits as Java does, also at a lone carriage return.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Builds `host,port,startcode` from `host:port` and a start code.
fn server_name(address: &str, start_code: &str) -> Option<String> {
    let (host, port) = address.rsplit_once(':')?;
    Some(format!("{host},{port},{start_code}")).filter(|name| ServerName::parse(name).is_some())
}

/// Enough of a line to recognise it by, safe to print.
fn excerpt(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(80).collect()
}
