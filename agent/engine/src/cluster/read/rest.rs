//! The REST gateway's `/status/cluster`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::{Json, Limits, ReadError, excerpt, fail, server_name};
use crate::cluster::{RegionName, RegionSample, Roster, ServerName, ServerSample, Snapshot};
use crate::report::Source;

/// No gateway nests its lists or elements half as deep.
const MAX_DEPTH: usize = 12;
/// The fields of a JSON object, or the attributes of an XML element, that we read.
const KEYS: [&str; 10] = [
    "name",
    "startCode",
    "requests",
    "readRequestsCount",
    "writeRequestsCount",
    "storefileSizeMB",
    "memStoreSizeMB",
    "memstoreSizeMB",
    "stores",
    "storefiles",
];

#[derive(Default)]
struct Attributes([Option<String>; KEYS.len()]);

impl Attributes {
    fn set(&mut self, key: &str, value: impl FnOnce() -> String) {
        if let Some(at) = KEYS.iter().position(|known| *known == key) {
            self.0[at] = Some(value());
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0[KEYS.iter().position(|known| *known == key)?].as_deref()
    }

    fn of_object(object: Json) -> Attributes {
        let mut attributes = Attributes::default();
        object.each_member(|key, value| {
            // Tools that pass JSON through floating point write 7 as 7.0, or 1.7E12.
            let number = || value.number().filter(|_| value.raw().contains(['.', 'e', 'E']));
            let text = || value.string().or_else(|| Some(number()?.to_string()));
            let text = || text().as_deref().unwrap_or(value.raw()).trim().to_owned();
            attributes.set(key.strip_prefix('@').unwrap_or(key), text);
        });
        attributes
    }

    fn of_element(element: &BytesStart) -> Result<Attributes, ReadError> {
        let mut attributes = Attributes::default();
        // The check for repeated names takes quadratic time.
        for attribute in element.attributes().with_checks(false) {
            let attribute = attribute.or_else(broken_xml)?;
            let value = attribute.normalized_value(XmlVersion::default()).or_else(broken_xml)?;
            attributes.set(attribute.key.0, || value.into_owned());
        }
        Ok(attributes)
    }
}

/// What has been read so far.
#[derive(Default)]
struct Listing {
    servers: Vec<ServerSample>,
    dead: Vec<String>,
    limits: Limits,
}

impl Listing {
    fn add_server(&mut self, attributes: &Attributes) -> Result<(), ReadError> {
        let [address, start_code] =
            ["name", "startCode"].map(|key| attributes.get(key).unwrap_or_default());
        let Some(name) = server_name(address, start_code) else {
            return fail(format!("`{}` and its start code make no server name", excerpt(address)));
        };
        // Its `requests` is a rate before 2.0 and a total since, so rates come from the regions' counters.
        self.servers.push(ServerSample { name, ..ServerSample::default() });
        self.limits.add_server()
    }

    /// To the last server.
    fn add_region(&mut self, attributes: &Attributes) -> Result<(), ReadError> {
        let Some(ServerSample { regions, .. }) = self.servers.last_mut() else { return Ok(()) };
        self.limits.add_region(regions.len())?;
        regions.push(region(attributes)?);
        Ok(())
    }

    fn add_dead(&mut self, name: &str) -> Result<(), ReadError> {
        if ServerName::parse(name.trim()).is_none() {
            return Ok(());
        }
        self.dead.push(name.trim().to_owned());
        self.limits.add_server()
    }

    fn into_snapshot(self) -> Snapshot {
        let Listing { servers, dead, .. } = self;
        let live = servers.iter().map(|server| server.name.clone()).collect();
        let roster = Roster { live, dead, ..Roster::default() };
        Snapshot { source: Source::Rest, roster: Some(roster), servers, ..Snapshot::default() }
    }
}

pub fn from_json(document: Json) -> Result<Snapshot, ReadError> {
    let [live, dead] = document.fields(["LiveNodes", "DeadNodes"]);
    if live.raw().is_empty() {
        return fail("its JSON has no `LiveNodes`, so it is not REST cluster status");
    }
    let mut listing = Listing::default();
    each(live, "Node", 0, &mut |node| {
        listing.add_server(&Attributes::of_object(node))?;
        each(node.get("Region"), "Region", 0, &mut |it| {
            listing.add_region(&Attributes::of_object(it))
        })
    })?;
    each(dead, "Node", 0, &mut |name| listing.add_dead(&name.string().unwrap_or_default()))?;
    Ok(listing.into_snapshot())
}

/// The members of a list. Old gateways write a list of one as that one, and wrap lists in objects.
fn each(
    list: Json,
    wrapper: &str,
    depth: usize,
    take: &mut dyn FnMut(Json) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    match list.get(wrapper) {
        _ if depth > MAX_DEPTH => fail("its lists are nested too deeply"),
        _ if !list.is_present() => Ok(()),
        _ if list.is_array() => list.each_item(|item| each(item, wrapper, depth + 1, take)),
        inner if inner.raw().is_empty() => take(list),
        inner => each(inner, wrapper, depth + 1, take),
    }
}

#[derive(Clone, Copy)]
enum Element {
    LiveNodes,
    LiveNode,
    DeadNodes,
    DeadNode,
    Other,
}

pub fn from_xml(xml: &str) -> Result<Snapshot, ReadError> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut listing, mut open) = (Listing::default(), Vec::new());
    loop {
        match (reader.read_event().or_else(broken_xml)?, open.last()) {
            (Event::Start(_), _) if open.len() > MAX_DEPTH => {
                return broken_xml("it is nested too deeply");
            }
            (Event::Start(element), parent) => {
                open.push(match (parent, element.local_name().as_ref()) {
                    (Some(Element::LiveNodes), _) => {
                        listing.add_server(&Attributes::of_element(&element)?)?;
                        Element::LiveNode
                    }
                    (Some(Element::LiveNode), _) => {
                        listing.add_region(&Attributes::of_element(&element)?)?;
                        Element::Other
                    }
                    (Some(Element::DeadNodes), _) => Element::DeadNode,
                    (_, "LiveNodes") => Element::LiveNodes,
                    (_, "DeadNodes") => Element::DeadNodes,
                    _ => Element::Other,
                })
            }
            (Event::Text(name), Some(Element::DeadNode)) => listing.add_dead(&name)?,
            (Event::End(_), _) if open.len() == 1 => return Ok(listing.into_snapshot()),
            (Event::End(_), _) => drop(open.pop()),
            (Event::Eof, _) => return broken_xml("it ends before its last element does"),
            _ => {}
        }
    }
}

fn broken_xml<T>(why: impl ToString) -> Result<T, ReadError> {
    fail(format!("its XML is broken: {}", excerpt(&why.to_string())))
}

fn region(attributes: &Attributes) -> Result<RegionSample, ReadError> {
    let encoded = attributes.get("name").unwrap_or_default();
    let Some(name) = STANDARD.decode(encoded).ok().and_then(|raw| RegionName::from_bytes(&raw))
    else {
        return fail(format!("`{}` is not a region's name in base64", excerpt(encoded)));
    };
    let number = |key| attributes.get(key)?.parse::<u64>().ok();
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
