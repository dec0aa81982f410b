mod coverage;
mod listings;
mod load;
mod placement;
mod planner;
mod script;
mod simulation;
mod verdicts;

use regionwatch_patterns::{Severity, Time};

use crate::balance::{Assessment, Capacity, Settings};
use crate::report::Incident;

fn with_rules(rules: &str) -> Settings {
    Settings { capacity: Some(Capacity::parse(rules, 200).unwrap()), ..Settings::default() }
}

/// An open incident that began at `time`.
fn incident(server: &str, family: &str, time: Time) -> Incident {
    Incident {
        title: format!("{family} trouble"),
        root_cause: family.into(),
        families: vec![family.into()],
        servers: vec![server.into()],
        start: Some(time),
        last_evidence: Some(time),
        ..Incident::default()
    }
}

/// The signatures of the conditions that may open an incident.
fn alerts(found: &Assessment) -> Vec<&str> {
    let loud =
        found.conditions.iter().filter(|condition| condition.severity == Some(Severity::Warning));
    loud.map(|condition| &*condition.signature).collect()
}

fn after(found: &Assessment) -> Vec<u64> {
    found.balance.outcome.iter().map(|outcome| outcome.after).collect()
}

#[track_caller]
fn assert_says(found: &Assessment, words: &str) {
    let said = [&found.balance.reasons[..], &found.balance.warnings].concat().join("\n");
    assert!(said.contains(words), "`{words}` is missing from:\n{said}");
}
