//! One server: its figures, its incidents, its tables and its hottest regions.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{Incident, RegionLoad, ServerDetail, Source};

use super::incidents;
use crate::Answer;
use crate::key::Motion;
use crate::model::{Model, Node};
use crate::text::{self, Row, left, number, or_dash, right, row, span};
use crate::theme::{ACCENT, HEADING, MUTED, PLAIN};

const MOST_INCIDENTS: usize = 5;

/// Where a server's figures came from, and when.
pub fn source(node: &Node, model: &Model) -> String {
    let source = match node.server.source {
        Source::Logs => "logs",
        Source::Jmx => "/jmx",
        Source::Rest => "REST",
        Source::Status => "status",
    };
    match node.server.as_of {
        Some(time) if model.at_rest() => format!("{source}, {}", model.when(Some(time))),
        Some(time) => format!("{source}, {} ago", text::age(model.now().since(time))),
        None => source.to_owned(),
    }
}

pub struct ServerPanel {
    pub name: String,
    detail: Result<ServerDetail, String>,
    top: usize,
    height: usize,
}

fn incidents_of<'a>(node: &'a Node, model: &'a Model) -> impl Iterator<Item = &'a Incident> {
    model.report.incidents.iter().filter(|incident| {
        incident.servers.iter().any(|subject| model.names.covers(subject, &node.server.name))
    })
}

fn figures(node: &Node, model: &Model, width: usize) -> Vec<Row> {
    let server = &node.server;
    let label = |name: &str| span(left(name, 10), MUTED);
    let chart = (width / 3).min(60);
    let mut regions = row([label("Regions")]);
    regions.extend(model.bar(node, server.regions, chart));
    regions.push_span(format!(" {}", node.regions()));
    regions.extend(server.share.map(|share| span(format!(", fair share {share}"), PLAIN)));
    let mut rows = vec![regions];
    if node.requests().is_some() {
        let [reads, writes] =
            [server.reads_per_second, server.writes_per_second].map(|rate| or_dash(rate, number));
        let rates = span(format!(" {reads} reads/s, {writes} writes/s"), PLAIN);
        rows.push(row([label("Requests"), text::sparkline(&server.request_history, chart), rates]));
    }
    let mut fact = |name: &str, parts: &[Option<String>]| {
        let parts: Vec<&str> = parts.iter().flatten().map(String::as_str).collect();
        if !parts.is_empty() {
            rows.push(row([label(name), span(parts.join(", "), PLAIN)]));
        }
    };
    let local = server.locality.map(|part| format!("{} local", text::percent(part)));
    fact("Storage", &[server.store_files.map(|files| text::count(files, "store file")), local]);
    let nic = server.nic_errors.map(|errors| text::count(errors, "NIC error"));
    fact("Last hour", &[Some(text::count(server.pauses, "pause")), nic]);
    fact("Group", std::slice::from_ref(&server.group));
    fact("Source", &[Some(source(node, model)), server.stale.then(|| "stale".into())]);
    rows
}

fn tables(detail: &ServerDetail, width: usize) -> Vec<Row> {
    let name = text::widest(detail.tables.iter().map(|table| &table.table)).clamp(14, width / 3);
    let heading = span("Regions here, of the table's", MUTED);
    let mut rows = vec![row([span(left("Tables", name + 1), HEADING), heading])];
    for table in &detail.tables {
        let part = table.regions as f64 / table.regions_in_cluster.max(1) as f64;
        let mut line = row([span(left(&table.table, name + 1), PLAIN)]);
        line.extend(text::bar(part, None, (width / 3).min(60), ACCENT));
        line.push_span(format!(" {:>4} of {}", table.regions, table.regions_in_cluster));
        rows.push(line);
    }
    rows
}

fn hottest(regions: &[RegionLoad], width: usize) -> Vec<Row> {
    type Figure = fn(&RegionLoad) -> Option<String>;
    let figures: [(&str, usize, Figure); 5] = [
        ("Req/s", 6, |region| region.requests_per_second.map(number)),
        ("Flushed", 8, |region| region.flushed_bytes.map(text::bytes)),
        ("Size", 7, |region| region.size_bytes.map(text::bytes)),
        ("Files", 6, |region| region.store_files.map(|files| files.to_string())),
        ("Local", 6, |region| region.locality.map(text::percent)),
    ];
    let known = figures.iter().filter(|(.., of)| regions.iter().any(|region| of(region).is_some()));
    let title = if known.clone().count() > 0 { "Hottest regions" } else { "Regions, load unknown" };
    let room = width.saturating_sub(33 + known.clone().map(|figure| figure.1).sum::<usize>());
    let table = text::widest(regions.iter().filter_map(|r| r.table.as_ref())).max(5).min(room);
    let mut heading = row([span(left(title, 33), HEADING), span(left("Table", table), MUTED)]);
    heading.extend(known.clone().map(|(title, width, _)| span(right(title, *width), MUTED)));
    let lines = regions.iter().map(|region| {
        let of = left(region.table.as_deref().unwrap_or("–"), table);
        let mut line = row([span(left(&region.region, 33), PLAIN), span(of, PLAIN)]);
        let cells = known.clone().map(|(_, width, of)| right(&or_dash(of(region), |f| f), *width));
        line.extend(cells.map(|cell| span(cell, PLAIN)));
        line
    });
    [heading].into_iter().chain(lines).collect()
}

impl ServerPanel {
    pub fn new(name: String) -> ServerPanel {
        ServerPanel { name, detail: Err(String::new()), top: 0, height: 0 }
    }

    pub fn is_of(&self, node: &Node) -> bool {
        self.name == node.server.name
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.top = motion.apply(self.top, usize::MAX, self.height);
    }

    pub fn worst_incident<'a>(&self, model: &'a Model) -> Option<&'a Incident> {
        incidents_of(model.node(&self.name)?, model).next()
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let Some(node) = model.node(&self.name) else {
            let inside = text::panel(buffer, area, &self.name, Row::default());
            return text::empty(
                buffer,
                inside,
                "This server is no longer known.",
                "Esc goes back.",
            );
        };
        let state = row([node.mark(), span(node.state(), node.state_style())]);
        let inside = text::panel(buffer, area, &node.server.name, state);
        let width = usize::from(inside.width);
        let mut sections = vec![figures(node, model, width)];
        let own: Vec<&Incident> = incidents_of(node, model).take(MOST_INCIDENTS).collect();
        if !own.is_empty() {
            let time = text::widest(own.iter().map(|incident| model.when(incident.start)));
            let lines = own.iter().map(|one| incidents::line(one, model, time, width.min(120)));
            sections.push([row([span("Incidents", HEADING)])].into_iter().chain(lines).collect());
        }
        match &self.detail {
            Ok(detail) => {
                sections.push(match detail.tables.is_empty() {
                    true => text::wrap("No region is known to be on it.", MUTED, width),
                    false => tables(detail, width),
                });
                if !detail.hottest.is_empty() {
                    sections.push(hottest(&detail.hottest, width));
                } else if !detail.tables.is_empty() {
                    let how = "No region's load is known. Set masters under [hbase] to measure it.";
                    sections.push(text::wrap(how, MUTED, width));
                }
            }
            Err(why) => sections.push(text::wrap(why, MUTED, width)),
        }
        let rows = sections.join(&Row::default());
        self.height = inside.height.into();
        self.top = self.top.min(rows.len().saturating_sub(self.height));
        text::put_all(buffer, inside, &rows[self.top..]);
        if let more @ 1.. = rows.len().saturating_sub(self.top + self.height) {
            text::footnote(buffer, area, &format!("↓ {}", text::count(more, "more row")));
        }
    }

    pub fn wanted(&self, model: &Model) -> Option<Request> {
        let name = model.node(&self.name)?.server.name.clone();
        (!model.at_rest() || self.detail.is_err()).then_some(Request::Server { name })
    }

    pub fn answer(&mut self, answer: Answer) {
        match answer {
            Ok(Response::Server(detail)) => self.detail = Ok(detail),
            Ok(Response::Refused(why)) => self.detail = Err(why),
            // The verdict line tells of an agent that has gone; the last figures stay.
            _ => {}
        }
    }
}
