//! The balance verdict in full: every server before and after, and the moves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use indicatif::BinaryBytes;
use regionwatch_engine::report::{Health, Report, Server, ServerState, Source};
use regionwatch_patterns::{Severity, spoken};

use super::page::{BOLD, DIM, PLAIN, Page, count, style_of};

const MAX_SERVERS: usize = 40;
const MAX_ROUTES: usize = 20;

pub fn write(page: &mut Page, report: &Report) {
    for problem in report.agent.iter().flat_map(|agent| &agent.problems) {
        page.paragraph(style_of(Severity::Warning), "The agent cannot be relied on now: ", problem);
    }
    super::regions::verdict(page, &report.balance, "");
    servers(page, report);
    moves(page, report);
}

fn servers(page: &mut Page, report: &Report) {
    let is_present =
        |server: &&Server| matches!(server.state, ServerState::Live | ServerState::Dead);
    let mut servers: Vec<&Server> = report.servers.iter().filter(is_present).collect();
    if page.first(&servers, MAX_SERVERS).len() < servers.len() {
        let off_share = |server: &Server| server.share.map(|share| share.abs_diff(server.regions));
        servers.sort_by_key(|server| Reverse((server.state, server.health, off_share(server))));
    }
    let outcome = report.balance.outcome.iter().filter(|_| !report.balance.moves.is_empty());
    let after: HashMap<&str, u64> = outcome.map(|row| (&*row.server, row.after)).collect();
    let outcomes = report.balance.outcome.iter().map(|row| (&*row.server, row));
    let outcomes: HashMap<&str, _> = outcomes.collect();
    let number = |value: Option<u64>| value.map(|value| value.to_string()).unwrap_or_default();
    let row = |server: &&Server| {
        let fill =
            |regions: u64| Some(format!("{:.0}%", regions as f64 * 100.0 / server.limit? as f64));
        let after = after.get(&*server.name).copied();
        vec![
            server.name.clone(),
            server.group.clone().unwrap_or_default(),
            match server.state {
                ServerState::Live if server.regions_exact => server.regions.to_string(),
                ServerState::Live => format!("{}+", server.regions),
                _ => String::new(),
            },
            number(server.share),
            number(after),
            number(server.limit),
            fill(server.regions).unwrap_or_default(),
            after.and_then(fill).unwrap_or_default(),
            outcomes.get(&*server.name).map(|it| it.requests(" > ")).unwrap_or_default(),
            outcomes.get(&*server.name).map(|it| it.locality(" > ")).unwrap_or_default(),
            provenance(server, report),
            remark(server).into(),
        ]
    };
    let rows = page.first(&servers, MAX_SERVERS).iter().map(row).collect();
    let heads = [
        "Server",
        "Group",
        "Regions",
        "Share",
        "After",
        "Limit",
        "Fill",
        "After",
        "Requests/s",
        "Locality",
        "Source",
        "",
    ];
    table(page, &heads, 2..10, rows);
    page.rest(servers.len(), MAX_SERVERS, 2);
}

/// Where a server's figures came from, and how old they are.
fn provenance(server: &Server, report: &Report) -> String {
    let source = match server.source {
        Source::Logs => "logs",
        Source::Jmx => "/jmx",
        Source::Rest => "REST",
        Source::Status => "status dump",
    };
    let age = report.time.zip(server.as_of).map(|(now, then)| now.since(then));
    match age.filter(|age| age.as_secs() > 0) {
        _ if server.state != ServerState::Live => String::new(),
        Some(age) => format!("{source}, {} old", spoken(age)),
        None => source.into(),
    }
}

fn remark(server: &Server) -> &'static str {
    match server.health {
        _ if server.state == ServerState::Dead => "dead",
        Health::Sick => "sick",
        Health::Overloaded => "overloaded",
        _ if server.draining => "draining",
        _ if server.stale => "stale",
        Health::Healthy => "",
    }
}

fn moves(page: &mut Page, report: &Report) {
    let balance = &report.balance;
    if balance.moves.is_empty() {
        return;
    }
    if page.first(&balance.moves, MAX_ROUTES).len() == balance.moves.len() {
        let rows = balance.moves.iter().map(|step| {
            let table = step.table.clone().unwrap_or_default();
            vec![step.region.clone(), table, page.server(&step.from), page.server(&step.to)]
        });
        let rows = rows.collect();
        table(page, &["Region", "Table", "From", "To"], 0..0, rows);
    } else {
        let mut routes: BTreeMap<(&str, &str), u64> = BTreeMap::new();
        for step in &balance.moves {
            *routes.entry((&step.from, &step.to)).or_default() += 1;
        }
        // With many routes, the servers' rows above say it better.
        if routes.len() <= MAX_ROUTES {
            let rows = routes.iter().map(|((from, to), moves)| {
                vec![page.server(from), page.server(to), moves.to_string()]
            });
            let rows = rows.collect();
            table(page, &["From", "To", "Regions"], 2..3, rows);
        }
    }
    let cost = match balance.locality_lost_bytes {
        Some(bytes) => format!(", which take {} away from its local disks", BinaryBytes(bytes)),
        None => String::new(),
    };
    let summary = format!("{}{cost}.", count(balance.moves.len() as u64, "move"));
    page.blank();
    page.line(&[(BOLD, &summary), (DIM, " --script prints the commands.")]);
}

/// Leaves out the columns that are empty throughout, and sets `numbers` to the right.
fn table(page: &mut Page, heads: &[&str], numbers: std::ops::Range<usize>, rows: Vec<Vec<String>>) {
    let width = |at: usize| {
        let widest =
            rows.iter().map(|row| row[at].chars().count()).max().filter(|&width| width > 0)?;
        Some((at, widest.max(heads[at].len())))
    };
    let columns: Vec<(usize, usize)> = (0..heads.len()).filter_map(width).collect();
    let line = |cell: &dyn Fn(usize) -> String| {
        let padded = columns.iter().map(|&(at, width)| match numbers.contains(&at) {
            true => format!("  {:>width$}", cell(at)),
            false => format!("  {:width$}", cell(at)),
        });
        padded.collect::<String>().trim_end().to_owned()
    };
    if !rows.is_empty() {
        page.blank();
        page.line(&[(BOLD, &line(&|at| heads[at].to_owned()))]);
    }
    for row in &rows {
        page.line(&[(PLAIN, &line(&|at| row[at].clone()))]);
    }
}
