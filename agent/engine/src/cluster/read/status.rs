//! The shell's `status 'detailed'`. Lines are told apart by their shape, not by their indent,
//! which mail and chat programs lose.

use super::{Limits, ReadError, excerpt, fail, lines, server_name};
use crate::cluster::writes::parse_size;
use crate::cluster::{RegionName, RegionSample, Roster, ServerName, ServerSample, Snapshot};
use crate::report::Source;

const MB: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Head,
    Live,
    Dead,
}

/// None if the text is no status dump at all. Of several dumps in one file, the last counts.
pub fn read(text: &str) -> Result<Option<Snapshot>, ReadError> {
    let mut snapshot = Snapshot { source: Source::Status, ..Snapshot::default() };
    let mut roster = Roster::default();
    let (mut section, mut announced) = (Section::Head, None);
    // How many regions each server says it has.
    let mut counted: Vec<Option<u64>> = Vec::new();
    let mut limits = Limits::default();

    for (number, line) in (1..).zip(lines(text)) {
        let line = line.trim();
        let mut words = line.split_whitespace();
        let (first, second, third) = (words.next().unwrap_or(""), words.next(), words.next());
        match (first.parse::<u64>().ok(), second, third) {
            (Some(count), Some("regionsInTransition"), None) => {
                (roster.in_transition, section) = (Some(count), Section::Head);
            }
            (Some(count), Some("live"), Some("servers")) => {
                (section, announced) = (Section::Live, Some(count));
                snapshot.servers.clear();
                counted.clear();
                limits = Limits::default();
                roster.dead.clear();
            }
            (Some(_), Some("dead"), Some("servers")) => section = Section::Dead,
            (None, Some(version), None) if first == "version" => {
                let plain =
                    version.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b));
                snapshot.version = plain.then(|| excerpt(version));
                section = Section::Head;
            }
            _ if section == Section::Head => roster.uses_groups |= line.contains("RSGroupAdmin"),
            _ if section == Section::Dead => {
                if ServerName::parse(first).is_some() {
                    limits.add_server()?;
                    roster.dead.push(first.to_owned());
                }
            }
            (_, Some(start_code), None) if let Some(name) = server_name(first, start_code) => {
                limits.add_server()?;
                snapshot.servers.push(ServerSample { name, ..ServerSample::default() });
                counted.push(None);
            }
            _ => {
                if let Some((server, count)) = snapshot.servers.last_mut().zip(counted.last_mut()) {
                    let held = server.regions.len();
                    read_server_line(line, server, count)
                        .or_else(|why| fail(format!("line {number}: {why}: {}", excerpt(line))))?;
                    if server.regions.len() > held {
                        limits.add_region(held)?;
                    }
                }
            }
        }
    }

    let Some(announced) = announced else { return Ok(None) };
    let found = snapshot.servers.len();
    if found as u64 != announced {
        return fail(format!(
            "it announces {announced} live servers but lists {found}; is it cut short?"
        ));
    }
    for (server, count) in snapshot.servers.iter_mut().zip(counted) {
        let listed = server.regions.len() as u64;
        match count {
            // `status 'simple'` counts regions without naming them.
            Some(count) if listed == 0 => {
                limits.add_regions(count)?;
                server.unnamed = count;
            }
            Some(count) if listed < count => {
                let name = &server.name;
                return fail(format!(
                    "{name} has {count} regions but {listed} are listed; is it cut short?"
                ));
            }
            None if listed == 0 && section != Section::Dead => {
                return fail(format!("nothing is said of {}; is it cut short?", server.name));
            }
            _ => {}
        }
    }
    roster.live = snapshot.servers.iter().map(|server| server.name.clone()).collect();
    Ok(Some(Snapshot { roster: Some(roster), ..snapshot }))
}

/// A line below a live server: its load, a region's name, that region's load, or a task.
fn read_server_line(
    line: &str,
    server: &mut ServerSample,
    count: &mut Option<u64>,
) -> Result<(), &'static str> {
    let key = line.split_once('=').map_or("", |(key, _)| key.trim_end());
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        let quoted = line.strip_prefix(['"', '“']).and_then(|rest| rest.strip_suffix(['"', '”']));
        match RegionName::parse(&quoted.map_or_else(|| line.to_owned(), unquote)) {
            Some(name) if line.contains(',') => server.regions.push(RegionSample::new(name)),
            _ if line.starts_with('"') => return Err("this is not a region's name"),
            _ => {}
        }
        return Ok(());
    }
    let pairs = line.split([',', ' ', '\t']).filter_map(|pair| pair.split_once('='));
    for (key, value) in pairs {
        let number = value.parse::<f64>().ok().filter(|number| number.is_finite());
        let whole = number.map(|number| number as u64);
        match (server.regions.last_mut(), key) {
            (None, "numberOfOnlineRegions" | "regions") => *count = whole,
            (None, "requestsPerSecond" | "requests") => server.requests_per_second = number,
            (Some(region), "numberOfStores" | "storeCount" | "stores") => {
                region.stores = whole.unwrap_or(0);
            }
            (Some(region), "numberOfStorefiles" | "storeFileCount" | "storefiles") => {
                region.store_files = whole;
            }
            (Some(region), "storefileSizeMB" | "storeFileSize") => {
                region.size_bytes = parse_size(value, MB);
            }
            (Some(region), "memstoreSizeMB" | "memStoreSize") => {
                region.memstore_bytes = parse_size(value, MB);
            }
            (Some(region), "readRequestsCount" | "readRequestCount") => {
                region.reads = whole.unwrap_or(0);
            }
            (Some(region), "writeRequestsCount" | "writeRequestCount") => {
                region.writes = whole.unwrap_or(0);
            }
            (Some(region), "dataLocality") => region.locality = number,
            _ => {}
        }
    }
    Ok(())
}

/// Undoes Ruby's `String#dump`, leaving the `\xNN` escapes that HBase itself wrote.
fn unquote(text: &str) -> String {
    text.replace(r"\\", r"\").replace("\\\"", "\"").replace(r"\#", "#")
}
