//! One run: a case done to a cluster with the agent beside it, and its recording.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

use super::cases::Case;
use super::logs::{files_under, text_of};
use super::observer::{Observed, Observer};
use super::shape::Shape;
use super::site::Site;
use super::stack::Stack;
use super::trial::Trial;
use super::truth::{Alert, Truth};
use crate::hbase::output_of;
use crate::hbase::record::Scrubber;

/// Log lines that describe the machine and not the cluster.
const ENVIRONMENT: &str = r"(?m)^.*(?: env:|java\.class\.path=|\.jar:/\S+\.jar:/|STARTUP_MSG:   classpath|vmInputArguments=).*\n";
const RECORDED: &str = r"\.(?:log|json|com\.out(?:\.\d)?)$|/syslog$|/stderr$";

pub struct Run {
    pub truth: Truth,
    /// By the agent that reads the files, and by the one that has only a master's URL.
    pub observed: [Observed; 2],
    /// Holds its recording.
    pub folder: PathBuf,
}

impl Run {
    /// Records it in a new folder under `recordings`. `seed` picks the victim, the moment and the
    /// length.
    pub fn perform(stack: Stack, case: &Case, seed: u64, recordings: &Path) -> (Run, Trial) {
        let dice = fastrand::Rng::with_seed(seed);
        let mut trial = Trial { stack, dice, actions: vec![], repairs: vec![], is_spoiled: false };
        // `--since` takes whole seconds, and must not reach back into the recovery.
        let start = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        let observer = Observer::start(trial.site(), start);
        trial.ask("seen");
        sleep(Duration::from_millis(trial.dice.u64(5000..10_000)));
        assert!(trial.daemons().down().is_empty(), "a daemon died before the fault");
        let victim = case.victim.pick(&mut trial);
        (case.inject)(&mut trial, victim);

        let since = start.strftime("%F %T").to_string();
        let truth = Truth {
            case: case.name.clone(),
            shape: trial.shape().name().into(),
            seed,
            alert: case.alert,
            start,
            end: Timestamp::now(),
            scan_arguments: ["--timezone", "UTC", "--since", &since].map(String::from).into(),
            actions: std::mem::take(&mut trial.actions),
            down: trial.daemons().down().iter().map(ToString::to_string).collect(),
            client: serde_json::from_str(&trial.ask("seen")).unwrap(),
        };
        let folder = new_folder(recordings, trial.shape(), case);
        pack(trial.site(), "logs", &folder.join("logs.tar.gz"));
        if case.alert == Alert::Must {
            observer.wait_for_incident(!truth.down.is_empty());
        }
        let observed = observer.finish(trial.site());
        pack(trial.site(), "jmx", &folder.join("jmx.tar.xz"));
        fs::write(folder.join("truth.json"), serde_json::to_string_pretty(&truth).unwrap() + "\n")
            .unwrap();
        for (name, observed) in ["local.json", "remote.json"].into_iter().zip(&observed) {
            fs::write(folder.join(name), &observed.report).unwrap();
        }
        (Run { truth, observed, folder }, trial)
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap().display().to_string()
    }

    /// The incidents that `scan` finds in the recording.
    pub fn scanned(&self) -> Vec<Value> {
        self.truth.scan(crate::support::binary(), &self.folder)
    }

    /// From the fault to an agent's first incident.
    pub fn seconds_to_alert(&self, agent: usize) -> Option<i64> {
        Some(
            self.observed[agent]
                .first_incident?
                .duration_since(self.truth.actions[0].start)
                .as_secs(),
        )
    }
}

/// `kill-datanode`, or `small-kill-datanode-2` for the second of that case on the small shape.
fn new_folder(recordings: &Path, shape: Shape, case: &Case) -> PathBuf {
    fs::create_dir_all(recordings).unwrap();
    let prefix = if shape == Shape::Full { String::new() } else { format!("{}-", shape.name()) };
    let name = prefix + &case.name;
    let names = [name.clone()].into_iter().chain((2..).map(|count| format!("{name}-{count}")));
    let folder = names.map(|name| recordings.join(name)).find(|folder| !folder.exists()).unwrap();
    fs::create_dir(&folder).unwrap();
    folder
}

/// Packs the site's folder `name`, without this machine's details.
pub fn pack(site: &Site, name: &str, archive: &Path) {
    let (scrubber, recorded) =
        (Scrubber::new(ENVIRONMENT, site.root()), Regex::new(RECORDED).unwrap());
    let copies = tempfile::tempdir_in(site.root()).unwrap();
    for file in files_under(&site.path(name)) {
        let (text, metadata) = (text_of(&file), file.metadata());
        if recorded.is_match(file.to_str().unwrap()) && !text.is_empty() {
            let copy = copies.path().join(file.strip_prefix(site.root()).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::write(&copy, scrubber.scrub(&text)).unwrap();
            File::open(copy).unwrap().set_modified(metadata.unwrap().modified().unwrap()).unwrap();
        }
    }
    let mut tar = Command::new("tar");
    tar.args(["--create", "--auto-compress", "--sort=name", "--numeric-owner", "--file"]);
    output_of(tar.arg(archive).arg("--directory").arg(copies.path()).arg(name).env("XZ_OPT", "-6"));
}
