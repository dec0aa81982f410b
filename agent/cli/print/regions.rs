//! The balance verdict, and what each region server holds.

use std::cmp::Reverse;

use regionwatch_engine::report::{Balance, Report, ServerState, Verdict};
use regionwatch_patterns::Severity;

use super::page::{BOLD, DIM, GOOD, PLAIN, Page, count, style_of};

const MAX_SERVERS: usize = 12;

pub fn write(page: &mut Page, report: &Report) {
    if report.servers.is_empty() {
        return;
    }
    let balance = &report.balance;
    let plan = match balance.moves.len() {
        0 => String::new(),
        moves => format!(" ({}; `regionwatch balance` shows them)", count(moves as u64, "move")),
    };
    page.blank();
    verdict(page, balance, &plan);
    let is_present = |state| matches!(state, ServerState::Live | ServerState::Dead);
    let mut servers: Vec<_> =
        report.servers.iter().filter(|server| is_present(server.state)).collect();
    // The dead, and then those furthest from their share.
    servers.sort_by_key(|s| Reverse((s.state, s.share.map(|share| share.abs_diff(s.regions)))));
    let shown = page.first(&servers, MAX_SERVERS);
    let width = shown.iter().map(|server| server.name.chars().count()).max().unwrap_or(0);
    for server in shown {
        let held = match (server.state, server.limit) {
            (ServerState::Dead, _) => "dead".to_owned(),
            _ if !server.regions_exact => format!("at least {}", count(server.regions, "region")),
            (_, Some(limit)) => format!("{} of {limit} regions", server.regions),
            (_, None) => count(server.regions, "region"),
        };
        page.line(&[(PLAIN, &format!("    {:width$}  {held}", server.name))]);
    }
    page.rest(servers.len(), MAX_SERVERS, 4);
}

pub fn verdict(page: &mut Page, balance: &Balance, aside: &str) {
    let style = match balance.verdict {
        Verdict::Balanced => GOOD,
        Verdict::Unknown => PLAIN,
        _ => style_of(Severity::Warning),
    };
    page.line(&[(BOLD, "Balance: "), (style, balance.verdict.as_str()), (DIM, aside)]);
    for reason in &balance.reasons {
        page.paragraph(PLAIN, "  ", reason);
    }
    for warning in &balance.warnings {
        page.paragraph(PLAIN, "  Note: ", warning);
    }
}
