use super::simulation::{Dialect, Simulation};
use crate::balance::script;
use crate::report::Balance;

fn plan() -> Balance {
    Simulation::new(Dialect::V2, &[50, 0]).assess().balance
}

fn commands(script: &str) -> Vec<&str> {
    script.lines().filter(|line| !line.starts_with('#')).collect()
}

#[test]
fn moves_come_in_batches_with_a_wait_after_each() {
    let script = script(&plan(), Some("2.6.4"));
    let batches = script.split("\n$rw_settle.call\n").map(|part| part.matches("\nmove '").count());
    assert_eq!(batches.collect::<Vec<_>>(), [0, 10, 10, 5, 0]);
    let first = &plan().moves[0];
    assert!(script.contains(&format!("\nmove '{}', '{}'\n", first.region, first.to)));
}

#[test]
fn each_version_gets_calls_that_it_has() {
    let for_version = |version| script(&plan(), version);
    assert!(!for_version(Some("3.0.0")).contains("getClusterStatus"));
    assert!(!for_version(Some("1.2.6")).contains("getClusterMetrics"));
    assert!(!for_version(Some("0.94.27")).contains("ConnectionFactory"));
    assert!(for_version(None).contains("respond_to?"));
    assert_eq!(commands(&for_version(Some("0.20.6"))), ["java.lang.System.exit(0)"]);
}

#[test]
fn text_from_logs_cannot_become_a_command() {
    let mut balance = plan();
    balance.reasons.push("a\ndisable 'orders'\rdrop 'orders'\u{2028}x\\".into());
    assert!(commands(&script(&balance, None)).iter().all(|line| !line.contains("orders")));
    balance.moves[3].to = "db2,16020,1'; disable 'orders".into();
    assert_eq!(commands(&script(&balance, None)), ["java.lang.System.exit(0)"]);
}
