//! The tailer against real files and a pretended clock.

mod clocks;
mod faults;
mod model;

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::tz::TimeZone;
use regionwatch_patterns::EventKind;

pub use self::model::let_writers_run;
use super::*;

/// The number is captured as a server, so that folding keeps the records apart.
static CATALOGUE: LazyLock<Arc<Catalogue>> = LazyLock::new(|| {
    let toml = r"
        [[signature]]
        id = 'numbered'
        family = 'test'
        title = 'wrote a line'
        cause = 'a line'
        severity = 'info'
        patterns = ['numbered record (?<server>\d+) ends']
        explanation = 'A test.'
        advice = ['None.']
    ";
    Catalogue::with_user_files(&[("test.toml".into(), toml.into())]).unwrap()
});

fn lines(numbers: Range<u64>) -> String {
    numbers
        .map(|n| format!("2024-05-01 12:00:00,000 INFO test.Log: numbered record {n} ends\n"))
        .collect()
}

/// Longer than a mark's window, and the same in every file.
fn banner() -> String {
    "max locked memory (kbytes, -l) 64\n".repeat(80)
}

fn gzipped(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// A tailer, with a store that keeps checkpoints and events together.
struct Rig {
    folder: tempfile::TempDir,
    tailer: Tailer,
    /// How far the pretended clock is ahead.
    ahead: Duration,
    events: Vec<Event>,
    gaps: Vec<Gap>,
    stored: BTreeMap<TrackId, String>,
    stored_events: usize,
}

impl Rig {
    /// Watches `logs/`.
    fn new() -> Rig {
        Rig::watching(&["logs"])
    }

    fn watching(paths: &[&str]) -> Rig {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("logs")).unwrap();
        let paths = paths.iter().map(|path| folder.path().join(path)).collect();
        let options = ReadOptions { zone: TimeZone::UTC, now: crate::now(), host: None };
        let places = Places { paths, exclude: Vec::new() };
        Rig {
            folder,
            tailer: Tailer::new(places, CATALOGUE.clone(), options, Vec::new()),
            ahead: Duration::ZERO,
            events: Vec::new(),
            gaps: Vec::new(),
            stored: BTreeMap::new(),
            stored_events: 0,
        }
    }

    /// Names are relative to `logs/`.
    fn path(&self, name: &str) -> PathBuf {
        match name.strip_prefix("../") {
            Some(outside) => self.folder.path().join(outside),
            None => self.folder.path().join("logs").join(name),
        }
    }

    fn open(&self, name: &str) -> File {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        OpenOptions::new().create(true).append(true).open(self.path(name)).unwrap()
    }

    fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = self.open(name);
        file.write_all(content.as_ref()).unwrap();
        file.set_modified(std::time::SystemTime::now() + self.ahead).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        self.append(to, fs::read(self.path(from)).unwrap());
    }

    fn truncate(&self, name: &str) {
        self.open(name).set_len(0).unwrap();
    }

    fn compress(&self, name: &str) {
        self.append(&format!("{name}.gz"), gzipped(&fs::read(self.path(name)).unwrap()));
        self.remove(name);
    }

    fn look_after(&mut self, pause: Duration) {
        self.ahead += pause;
        self.tailer.look(crate::now() + self.ahead, |batch| self.events.extend(batch.events));
        self.gaps.extend(self.tailer.take_gaps());
    }

    fn commit(&mut self) {
        for (id, checkpoint) in self.tailer.changes(false) {
            match checkpoint {
                Some(checkpoint) => {
                    self.stored.insert(id, serde_json::to_string(checkpoint).unwrap())
                }
                None => self.stored.remove(&id),
            };
        }
        self.tailer.mark_saved();
        self.stored_events = self.events.len();
    }

    /// Loses all that was not committed.
    fn crash(&mut self) {
        let saved = self.stored.iter().map(|(id, json)| (*id, serde_json::from_str(json).unwrap()));
        let options = ReadOptions { now: crate::now() + self.ahead, ..self.tailer.options.clone() };
        let places = self.tailer.places.clone();
        self.tailer = Tailer::new(places, CATALOGUE.clone(), options, saved.collect());
        self.events.truncate(self.stored_events);
    }

    /// Looks, a second apart, until nothing is left to read. Then commits.
    fn read(&mut self) {
        let mut calm = 0;
        for _ in 0..10_000 {
            self.tailer.nudge();
            self.look_after(Duration::from_secs(1));
            calm = if self.tailer.pause(crate::now() + self.ahead) == POLL { calm + 1 } else { 0 };
            if calm == 2 {
                return self.commit();
            }
        }
        panic!("the tailer never came to rest");
    }

    /// Also outlasts every wait of a few seconds.
    fn settle(&mut self) {
        (0..6).for_each(|_| self.read());
    }

    fn numbered(&self) -> impl Iterator<Item = &Event> {
        let is_finding = |event: &&Event| matches!(event.kind, EventKind::Finding(_));
        self.events.iter().filter(is_finding).filter(|event| event.rule == "numbered")
    }

    /// Every record's number, as often as it was counted.
    fn counted(&self) -> Vec<u64> {
        let number = |event: &Event| event.fields.number("server").unwrap() as u64;
        let mut numbers: Vec<u64> =
            self.numbered().flat_map(|event| vec![number(event); event.count as usize]).collect();
        numbers.sort_unstable();
        numbers
    }

    #[track_caller]
    fn expect(&mut self, numbers: Range<u64>) {
        self.settle();
        assert_eq!(self.counted(), numbers.collect::<Vec<_>>());
        assert_eq!(self.gaps, []);
    }

    /// Descriptors of this process on files in the rig.
    fn open_files(&self) -> Vec<PathBuf> {
        let links = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = links.filter_map(|link| fs::read_link(link.path()).ok());
        targets.filter(|target| target.starts_with(self.folder.path())).collect()
    }
}
