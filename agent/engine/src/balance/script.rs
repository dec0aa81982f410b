//! A plan as commands for `hbase shell`.

use crate::cluster::{RegionId, ServerName};
use crate::report::{Balance, Move, Verdict};
use crate::words::{count, release};

/// Moves made before waiting for regions in transition.
const BATCH: usize = 10;
const SETTLE_SECONDS: u32 = 300;

/// The script for a verdict. Where there is nothing to run, it holds only comments.
///
/// It is Ruby, and a report may come from another host: so text goes only into comments, and
/// names are checked once more before they go between quotes.
pub fn script(balance: &Balance, hbase_version: Option<&str>) -> String {
    let release = release(hbase_version);
    let mut lines = comment(&format!("regionwatch: {}", balance.verdict.as_str()));
    lines.extend(balance.reasons.iter().flat_map(|reason| comment(reason)));
    lines.extend(balance.warnings.iter().flat_map(|text| comment(&format!("WARNING: {text}"))));

    let is_safe = |step: &Move| {
        step.region.parse::<RegionId>().is_ok() && ServerName::parse(&step.to).is_some()
    };
    let moves_anything = matches!(balance.verdict, Verdict::RunBalancer | Verdict::MoveRegions);
    if balance.moves.is_empty() || !moves_anything {
        lines.extend(comment("There is nothing to move."));
    } else if !balance.moves.iter().all(is_safe) {
        lines.extend(comment("The plan holds a name that is not valid, so it is left out."));
    } else if release.is_some_and(|release| release < [0, 90, 0]) {
        lines.extend(comment("The shell of this HBase has no `move` command; 0.90 brought it."));
    } else {
        lines.extend(comment(&format!(
            "{}, {BATCH} at a time. Run: hbase shell {}",
            count(balance.moves.len() as u64, "move"),
            if release.is_some_and(|release| release < [1, 2, 0]) { "FILE" } else { "-n < FILE" }
        )));
        lines.extend(commands(&balance.moves, release));
    }
    // The shell's own `exit` counts as an error under `-n`, and without either `FILE` ends at a prompt.
    lines.push("java.lang.System.exit(0)".into());
    lines.join("\n") + "\n"
}

/// Every statement is one line, which all versions of the shell read alike.
fn commands(moves: &[Move], release: Option<[u32; 3]>) -> Vec<String> {
    const CLIENT: &str = "org.apache.hadoop.hbase.client";
    let (status, servers, in_transition) = match release {
        Some([(2..), ..]) => {
            ("getClusterMetrics", "getLiveServerMetrics.keySet", "getRegionStatesInTransition")
        }
        Some([0, 0..92, _]) => ("getClusterStatus", "getServerInfo", "getRegionsInTransition"),
        _ => ("getClusterStatus", "getServers", "getRegionsInTransition"),
    };
    let mut lines = vec![match release {
        Some([0, ..]) => format!("$rw_admin = {CLIENT}.HBaseAdmin.new(@hbase.configuration); nil"),
        _ => format!(
            "$rw_admin = {CLIENT}.ConnectionFactory.createConnection(@hbase.configuration).getAdmin; nil"
        ),
    }];
    // HBase 3 dropped the old calls, and 1 lacks the new.
    let ask = |old: &str, new: &str| match release {
        Some(_) => format!("$rw_admin.{status}.{old}"),
        None => format!(
            "($rw_admin.respond_to?(:getClusterMetrics) ? $rw_admin.getClusterMetrics.{new} : \
             $rw_admin.{status}.{old})"
        ),
    };
    let servers = ask(servers, "getLiveServerMetrics.keySet");
    let in_transition = ask(in_transition, "getRegionStatesInTransition");
    lines.extend([
        "$rw_stop = lambda { |why| $stderr.puts(\"Stopped: #{why}\"); java.lang.System.exit(1) }; nil".into(),
        format!(
            "$rw_live = lambda {{ |name| $rw_stop.call(\"#{{name}} is no longer live; plan again\") \
             unless {servers}.to_a.any? {{ |server| server.getServerName == name }} }}; nil"
        ),
        format!(
            "$rw_settle = lambda {{ $rw_stop.call('regions are still in transition') unless \
             (1..{SETTLE_SECONDS}).any? {{ sleep 1; {in_transition}.isEmpty }} }}; nil"
        ),
        "$rw_settle.call".into(),
    ]);
    for batch in moves.chunks(BATCH) {
        // `move` does not refuse a server that has restarted since the plan was made.
        let mut targets: Vec<String> = batch.iter().map(|step| format!("'{}'", step.to)).collect();
        targets.sort_unstable();
        targets.dedup();
        lines.push(format!("[{}].each {{ |name| $rw_live.call(name) }}; nil", targets.join(", ")));
        lines.extend(batch.iter().map(|step| format!("move '{}', '{}'", step.region, step.to)));
        lines.push("$rw_settle.call".into());
    }
    lines
}

fn comment(text: &str) -> Vec<String> {
    // Old shells cannot read anything but ASCII.
    let plain = |c: char| if c.is_ascii_graphic() && c != '\\' { c } else { '?' };
    let mut lines = vec![String::from("#")];
    for word in text.split_whitespace() {
        if lines.last().is_some_and(|line| line.len() > 3 && line.len() + word.len() >= 100) {
            lines.push("#  ".into());
        }
        if let Some(line) = lines.last_mut() {
            line.extend([' '].into_iter().chain(word.chars().map(plain)));
        }
    }
    lines
}
