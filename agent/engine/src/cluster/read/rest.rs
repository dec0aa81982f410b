//! The REST gateway's `/status/cluster`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{ReadError, excerpt, fail, server_name};
use crate::cluster::{RegionName, RegionSample, Roster, ServerName, ServerSample, Snapshot};
use crate::report::Source;

/// A field of a JSON object or an attribute of an XML element, as text.
type Attributes<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn from_json(document: &Value) -> Result<Snapshot, ReadError> {
    let Some(nodes) = document.get("LiveNodes") else {
        return fail("its JSON has no `LiveNodes`, so it is not REST cluster status");
    };
    let mut servers = Vec::new();
    for node in items(nodes, "Node") {
        let mut sample = server(&|key| text(node, key))?;
        for listed in items(&node["Region"], "Region") {
            sample.regions.push(region(&|key| text(listed, key))?);
        }
        servers.push(sample);
    }
    let dead = items(&document["DeadNodes"], "Node");
    Ok(snapshot(servers, dead.iter().filter_map(|name| name.as_str())))
}

/// The members of a list. Old gateways write a list of one as that one, and wrap lists in objects.
fn items<'a>(list: &'a Value, wrapper: &str) -> Vec<&'a Value> {
    match list {
        Value::Null => Vec::new(),
        Value::Array(members) => members.iter().flat_map(|item| items(item, wrapper)).collect(),
        _ => list.get(wrapper).map_or_else(|| vec![list], |inner| items(inner, wrapper)),
    }
}

fn text(object: &Value, key: &str) -> Option<String> {
    let value = object.get(key).or_else(|| object.get(format!("@{key}")))?;
    // Tools that pass JSON through floating point write 7 as 7.0.
    Some(
        value.as_str().map_or_else(
            || value.to_string().trim_end_matches(".0").into(),
            |text| text.trim().into(),
        ),
    )
}

pub fn from_xml(xml: &str) -> Result<Snapshot, ReadError> {
    let document = roxmltree::Document::parse(xml.trim_end())
        .or_else(|error| fail(format!("its XML is broken: {error}")))?;
    let nodes = |list: &'static str| {
        let lists = document.descendants().filter(move |element| element.has_tag_name(list));
        lists.flat_map(|list| list.children()).filter(roxmltree::Node::is_element)
    };
    let mut servers = Vec::new();
    for node in nodes("LiveNodes") {
        let mut sample = server(&|key| node.attribute(key).map(str::to_owned))?;
        for listed in node.children().filter(roxmltree::Node::is_element) {
            sample.regions.push(region(&|key| listed.attribute(key).map(str::to_owned))?);
        }
        servers.push(sample);
    }
    Ok(snapshot(servers, nodes("DeadNodes").filter_map(|node| node.text())))
}

fn snapshot<'a>(servers: Vec<ServerSample>, dead: impl Iterator<Item = &'a str>) -> Snapshot {
    let dead = dead.map(str::trim).filter(|name| ServerName::parse(name).is_some());
    let roster = Roster {
        live: servers.iter().map(|server| server.name.clone()).collect(),
        dead: dead.map(str::to_owned).collect(),
        ..Roster::default()
    };
    Snapshot { source: Source::Rest, roster: Some(roster), servers, ..Snapshot::default() }
}

fn server(get: Attributes) -> Result<ServerSample, ReadError> {
    let address = get("name").unwrap_or_default();
    let Some(name) = server_name(&address, &get("startCode").unwrap_or_default()) else {
        return fail(format!("`{}` and its start code make no server name", excerpt(&address)));
    };
    let requests_per_second = get("requests").and_then(|number| number.parse().ok());
    Ok(ServerSample { name, requests_per_second, ..ServerSample::default() })
}

fn region(get: Attributes) -> Result<RegionSample, ReadError> {
    let encoded = get("name").unwrap_or_default();
    let Some(name) = STANDARD.decode(&encoded).ok().and_then(|raw| RegionName::from_bytes(&raw))
    else {
        return fail(format!("`{}` is not a region's name in base64", excerpt(&encoded)));
    };
    let number = |key| get(key)?.parse::<u64>().ok();
    let megabytes = |key| number(key).map(|size| size.saturating_mul(1 << 20));
    Ok(RegionSample {
        reads: number("readRequestsCount").unwrap_or(0),
        writes: number("writeRequestsCount").unwrap_or(0),
        size_bytes: megabytes("storefileSizeMB"),
        memstore_bytes: megabytes("memStoreSizeMB").or_else(|| megabytes("memstoreSizeMB")),
        stores: number("stores").unwrap_or(0),
        store_files: number("storefiles"),
        ..RegionSample::new(name)
    })
}
