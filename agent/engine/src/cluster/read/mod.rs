//! Reads what the cluster says of itself into snapshots.

pub mod jmx;
mod json;
mod rest;
mod status;
#[cfg(test)]
mod tests;

use super::{MAX_REGIONS, MAX_SERVERS, ServerName, Snapshot};
pub(crate) use json::Json;

/// Many times what a region server can hold.
const MAX_REGIONS_A_SERVER: usize = 50_000;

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
    if let Some(snapshot) = status::read(text)? {
        Ok(snapshot)
    } else if let Some(json) = from('{') {
        let document = Json::parse(json)?;
        match document.get("beans").is_present() {
            true => jmx::whole_cluster(json),
            false => rest::from_json(document),
        }
    } else if let Some(xml) = from('<').filter(|xml| xml.contains("<ClusterStatus")) {
        rest::from_xml(xml)
    } else {
        fail(
            "it is neither the shell's `status 'detailed'` (no line says `N live servers`) nor \
             REST cluster status as JSON or XML",
        )
    }
}

/// Counts what a listing names while it is read, so that one past the limits is refused before it
/// has taken the memory.
#[derive(Default)]
struct Limits {
    servers: usize,
    regions: u64,
}

impl Limits {
    fn add_server(&mut self) -> Result<(), ReadError> {
        self.servers += 1;
        self.check()
    }

    fn add_regions(&mut self, count: u64) -> Result<(), ReadError> {
        self.regions = self.regions.saturating_add(count);
        self.check()
    }

    /// One more region of a server that has `held` already.
    fn add_region(&mut self, held: usize) -> Result<(), ReadError> {
        if held >= MAX_REGIONS_A_SERVER {
            return fail(format!("it lists over {MAX_REGIONS_A_SERVER} regions on one server"));
        }
        self.add_regions(1)
    }

    fn check(&self) -> Result<(), ReadError> {
        if self.servers > MAX_SERVERS || self.regions > MAX_REGIONS as u64 {
            return fail(format!(
                "it lists more than the limits of {MAX_SERVERS} servers or {MAX_REGIONS} regions"
            ));
        }
        Ok(())
    }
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
