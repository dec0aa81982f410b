//! The report as Prometheus metrics. Labels hold names from the catalogue and host names, never
//! log text.

use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::prometheus_text;
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use regionwatch_engine::report::{self, Report, ServerState, Verdict};
use regionwatch_patterns::{Severity, Time};

struct Metrics(Registry);

impl Metrics {
    /// Values with the same labels are added up.
    fn add<const N: usize, V: ToString>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([V; N], f64)>,
    ) {
        let family = Family::<Vec<(&str, String)>, Gauge<f64, AtomicU64>>::default();
        for (values, number) in rows {
            let values = values.iter().map(ToString::to_string);
            family.get_or_create(&labels.into_iter().zip(values).collect()).inc_by(number);
        }
        self.0.register(name, help, family);
    }

    fn add_one(&mut self, name: &str, help: &str, value: Option<f64>) {
        if let Some(value) = value {
            let gauge = Gauge::<f64, AtomicU64>::default();
            gauge.set(value);
            self.0.register(name, help, gauge);
        }
    }
}

pub fn of(report: &Report) -> String {
    let mut metrics = Metrics(Registry::with_prefix("regionwatch"));
    add_failures(&mut metrics, report);
    add_cluster(&mut metrics, report);
    add_agent(&mut metrics, report);
    let mut text = String::new();
    let _ = prometheus_text::encode(&mut text, &metrics.0);
    text
}

fn add_failures(metrics: &mut Metrics, report: &Report) {
    let open = || report.incidents.iter().filter(|incident| incident.is_open());
    let zeros = [Severity::Warning, Severity::Critical].map(|severity| ([severity], 0.0));
    let by_severity = open().map(|incident| ([incident.severity], 1.0)).chain(zeros);
    metrics.add("open_incidents", "Incidents that are open", ["severity"], by_severity);
    let by_cause = open().map(|incident| ([&incident.root_cause, incident.severity.as_str()], 1.0));
    metrics.add(
        "open_incidents_by_cause",
        "The same by root cause",
        ["family", "severity"],
        by_cause,
    );
    let records = report
        .findings
        .iter()
        .map(|it| ([&it.family, &it.signature, it.severity.as_str()], it.count as f64));
    let help = "Log records that matched, within the retention";
    metrics.add("finding_records", help, ["family", "signature", "severity"], records);
}

fn add_cluster(metrics: &mut Metrics, report: &Report) {
    use ServerState::{Dead, Live, Stopped, Unknown};
    let states = [(Live, "live"), (Stopped, "stopped"), (Dead, "dead"), (Unknown, "unknown")];
    let count = |state| report.servers.iter().filter(|server| server.state == state).count() as f64;
    metrics.add(
        "servers",
        "Region servers",
        ["state"],
        states.map(|(state, word)| ([word], count(state))),
    );

    let processes = report.processes.iter().map(|it| {
        let host = address(it.host.as_deref().unwrap_or_default());
        ([it.role.clone(), host, it.state.as_str().to_owned()], 1.0)
    });
    metrics.add("processes", "Daemons of the whole stack", ["role", "host", "state"], processes);

    let live = || report.servers.iter().filter(|server| server.state == Live);
    let regions = live().map(|server| ([address(&server.name)], server.regions as f64));
    metrics.add("server_regions", "Regions on a live server", ["server"], regions);
    let limits = live().filter_map(|server| Some(([address(&server.name)], server.limit? as f64)));
    metrics.add("server_region_limit", "Its capacity in regions", ["server"], limits);

    let balance = &report.balance;
    let verdicts = [
        Verdict::Balanced,
        Verdict::RunBalancer,
        Verdict::MoveRegions,
        Verdict::Hold,
        Verdict::Unknown,
    ];
    let verdicts =
        verdicts.map(|verdict| ([verdict.as_str()], f64::from(verdict == balance.verdict)));
    metrics.add("balance_verdict", "1 for the present verdict", ["verdict"], verdicts);
    metrics.add_one("balance_moves", "Moves in the plan", Some(balance.moves.len() as f64));
    metrics.add_one("balance_fill_ratio", "Regions over capacity", balance.fill);
}

fn add_agent(metrics: &mut Metrics, report: &Report) {
    let Some(agent) = &report.agent else { return };
    let seconds = |time: Option<Time>| time.map(|time| time.0 as f64 / 1000.0);
    metrics.add("build_info", "The agent's version", ["version"], [([&agent.version], 1.0)]);
    for (name, help, value) in [
        ("healthy", "1 while /healthz says ok", Some(f64::from(agent.problems.is_empty()))),
        ("log_files", "Logs being read", Some(report.input.files as f64)),
        ("skipped_files", "Files skipped or unreadable", Some(report.input.skipped.len() as f64)),
        ("lag_bytes", "Bytes on disk that are not read yet", Some(agent.lag_bytes as f64)),
        ("outbox_messages", "Notifications waiting to be sent", Some(agent.outbox as f64)),
        ("silences", "Silences in force", Some(agent.silences.len() as f64)),
        ("start_time_seconds", "When the agent started", seconds(agent.started)),
        ("last_poll_time_seconds", "When the logs were last looked at", seconds(agent.last_poll)),
        ("last_record_time_seconds", "When a record last arrived", seconds(agent.last_record)),
    ] {
        metrics.add_one(name, help, value);
    }
    agent.fleet.iter().for_each(|fleet| add_fleet(metrics, fleet));
}

fn add_fleet(metrics: &mut Metrics, fleet: &report::Fleet) {
    use report::EdgeState::{Reporting, Silent, Stopped, Unknown};
    let collects = fleet.duty == report::Duty::Collector;
    metrics.add_one("fleet_collecting", "1 on the active collector", Some(f64::from(collects)));
    if !collects {
        let (spooled, dropped) = (fleet.spooled as f64, fleet.dropped as f64);
        metrics.add_one("fleet_spooled_messages", "Waiting for the broker", Some(spooled));
        return metrics.add_one("fleet_dropped_records", "Dropped from the spool", Some(dropped));
    }
    let states =
        [(Reporting, "reporting"), (Silent, "silent"), (Stopped, "stopped"), (Unknown, "unknown")];
    let edges = states.map(|(state, word)| ([word], fleet.count(state) as f64));
    metrics.add("fleet_edges", "Edges that the collector knows", ["state"], edges);
    let report::Messages { taken, repeated, rejected, lost, .. } = fleet.messages;
    let fates = [("taken", taken), ("repeated", repeated), ("rejected", rejected), ("lost", lost)];
    let fates = fates.map(|(word, count)| ([word], count as f64));
    metrics.add("fleet_messages", "Messages in the stream so far", ["fate"], fates);
}

/// `host:port`. The start code is left out, or each restart would begin a new series.
fn address(server: &str) -> String {
    let address = server.splitn(3, ',').take(2).collect::<Vec<_>>().join(":");
    address.chars().filter(|c| c.is_ascii_alphanumeric() || ".-_:".contains(*c)).take(260).collect()
}

#[cfg(test)]
mod tests {
    use regionwatch_engine::report::Server;

    use super::*;

    #[test]
    fn a_server_name_from_a_log_cannot_break_out_of_its_label() {
        let name = "rs1\"} 9\nup{a=\"\\,16020,17".to_owned();
        let server = Server { name, state: ServerState::Live, regions: 4, ..Server::default() };
        let text = of(&Report { servers: vec![server], ..Report::default() });
        assert!(text.contains("regionwatch_server_regions{server=\"rs19upa:16020\"} 4"), "{text}");
    }
}
