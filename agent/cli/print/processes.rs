//! How many processes of each role run, and those that do not.

use regionwatch_engine::report::{Process, ProcessState};
use regionwatch_patterns::{Severity, short_host};

use super::page::{BOLD, PLAIN, Page, style_of};

const MAX_NAMED: usize = 6;

pub fn write(page: &mut Page, processes: &[Process]) {
    if processes.len() < 2 {
        return;
    }
    page.blank();
    page.line(&[(BOLD, "Processes")]);
    for role in processes.chunk_by(|a, b| a.role == b.role) {
        let mut line = vec![(PLAIN, format!("  {:17}", role[0].role))];
        use ProcessState::*;
        for state in [Dead, Unresponsive, Live, Standby, Stopped, Unknown] {
            let those = Vec::from_iter(role.iter().filter(|process| process.state == state));
            let hosts = those.iter().filter_map(|it| it.host.as_deref()).map(short_host);
            let mut hosts = Vec::from_iter(hosts);
            hosts.dedup();
            let named = match hosts.len() {
                1..=MAX_NAMED => format!(" ({})", hosts.join(", ")),
                _ => String::new(),
            };
            let is_down = matches!(state, Dead | Unresponsive);
            let style = if is_down { style_of(Severity::Critical) } else { PLAIN };
            let text = format!("  {} {}{named}", those.len(), state.as_str());
            line.extend((!those.is_empty()).then_some((style, text)));
        }
        page.line(&Vec::from_iter(line.iter().map(|(style, text)| (*style, text.as_str()))));
    }
}
