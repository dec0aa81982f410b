//! What was done to the cluster in one run of the fault lab, and how a report scores against it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A run's `truth.json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Truth {
    pub case: String,
    pub shape: String,
    pub seed: u64,
    pub alert: Alert,
    pub start: Timestamp,
    pub end: Timestamp,
    /// What follows `scan LOGS`. Before `--since` the logs hold only start-up records.
    pub scan_arguments: Vec<String>,
    /// One for each fault, or for the planned work.
    pub actions: Vec<Action>,
    /// The daemons that were not running at the end.
    pub down: Vec<String>,
    pub client: ClientView,
}

/// Whether a person should be told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Alert {
    Must,
    /// The fault did little harm. Silence is right, and so is an incident that blames the culprit.
    May,
    Never,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Action {
    pub what: String,
    /// Any one of these is right. Planned work has none.
    pub culprits: Vec<Culprit>,
    pub start: Timestamp,
    /// None if the fault outlasted the run.
    pub end: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Culprit {
    pub role: String,
    /// None where the fault is tied to no host.
    pub host: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ClientView {
    pub requests: u64,
    pub longest_wait_ms: u64,
    /// Requests and commands that failed, by the class of their innermost exception.
    pub errors: BTreeMap<String, u64>,
    /// When the first of them failed, in ms since 1970, or else 0.
    #[serde(default)]
    pub first_failure_ms: i64,
}

#[derive(Debug)]
pub struct Score {
    pub alert: Alert,
    pub incidents: usize,
    /// The leading incidents blame each fault's culprit, by role and host.
    pub culprit_right: bool,
    /// Their titles or first servers name each culprit's host, whatever they blame.
    pub host_named: bool,
    /// There is one incident for each fault, and no other.
    pub one_incident: bool,
}

impl Truth {
    /// The incidents that `binary` finds in the logs of the run recorded in `folder`.
    pub fn scan(&self, binary: &str, folder: &Path) -> Vec<Value> {
        let mut scan = Command::new(binary);
        scan.args(["scan", "--json"]).arg(folder.join("logs.tar.gz")).args(&self.scan_arguments);
        let output = scan.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        report["incidents"].as_array().unwrap().clone()
    }

    /// `incidents` are those of a JSON report, most severe first.
    pub fn score(&self, incidents: &[Value]) -> Score {
        let faults: Vec<_> = self.actions.iter().filter(|a| !a.culprits.is_empty()).collect();
        let leading = &incidents[..incidents.len().min(faults.len())];
        let each_fault = |fits: fn(&Culprit, &Value) -> bool| {
            let is_found = |culprit| leading.iter().any(|incident| fits(culprit, incident));
            faults.iter().all(|fault| fault.culprits.iter().any(is_found))
        };
        Score {
            alert: self.alert,
            incidents: incidents.len(),
            culprit_right: each_fault(Culprit::is_blamed_by),
            host_named: each_fault(Culprit::is_named_by),
            one_incident: incidents.len() == faults.len(),
        }
    }

    #[track_caller]
    pub fn assert_met_by(&self, incidents: &[Value]) {
        let said: Vec<_> =
            incidents.iter().map(|i| format!("{} blames {}", i["title"], i["culprit"])).collect();
        assert!(self.score(incidents).passes(), "{:#?}\nThe incidents: {said:#?}", self.actions);
    }
}

impl Culprit {
    fn is_blamed_by(&self, incident: &Value) -> bool {
        let blamed = &incident["culprit"];
        blamed["role"] == self.role && (self.host.is_none() || self.is_named_in(&blamed["host"]))
    }

    fn is_named_by(&self, incident: &Value) -> bool {
        self.is_named_in(&incident["title"]) || self.is_named_in(&incident["servers"][0])
    }

    /// With or without its domain.
    fn is_named_in(&self, text: &Value) -> bool {
        let name = self.host.as_deref().and_then(|host| host.split('.').next());
        let mut words = text.as_str().unwrap_or_default().split(|c: char| !c.is_alphanumeric());
        words.any(|word| Some(word) == name)
    }
}

impl Score {
    pub fn passes(&self) -> bool {
        match self.incidents {
            0 => self.alert != Alert::Must,
            _ => self.culprit_right && self.one_incident,
        }
    }
}

/// A line for each named run, and the totals.
pub fn scorecard(runs: &[(String, Score)]) -> String {
    let mut card = format!("{:<46}alert  incidents  culprit  host   passes\n", "run");
    for (name, score) in runs {
        let mark = |is_right| match (score.alert == Alert::Never || score.incidents == 0, is_right)
        {
            (true, _) => "-",
            (_, true) => "right",
            (_, false) => "wrong",
        };
        card += &format!(
            "{name:<46}{:<7}{:<11}{:<9}{:<7}{}\n",
            format!("{:?}", score.alert).to_lowercase(),
            score.incidents,
            mark(score.culprit_right),
            mark(score.host_named),
            if score.passes() { "yes" } else { "NO" },
        );
    }
    let share = |alert, holds: fn(&Score) -> bool| {
        let scores: Vec<_> = runs.iter().map(|run| &run.1).filter(|s| s.alert == alert).collect();
        format!("{} of {}", scores.iter().filter(|score| holds(score)).count(), scores.len())
    };
    for (label, total) in [
        ("Faults noticed", share(Alert::Must, |score| score.incidents > 0)),
        ("  culprit right", share(Alert::Must, |score| score.culprit_right)),
        ("  host named", share(Alert::Must, |score| score.host_named)),
        ("  one incident", share(Alert::Must, |score| score.one_incident)),
        ("Slight faults misjudged", share(Alert::May, |score| !score.passes())),
        ("False alarms on planned work", share(Alert::Never, |score| !score.passes())),
    ] {
        card += &format!("\n{label:<30}{total}");
    }
    card
}
