//! Plays random writes, rotations and crashes. The writers' steps fall between looks, and between
//! the system calls of one look. The model is simple: nothing is removed that has no copy, so every
//! record written must count once.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::SystemTime;

use fastrand::Rng;

use super::*;

enum Step {
    Append(String, Vec<u8>),
    Rename(String, String),
    Truncate(String),
    Remove(String),
}

/// Plans what the daemons and logrotate will do.
struct Plan {
    random: Rng,
    steps: VecDeque<Step>,
    files: HashMap<String, Vec<u8>>,
    written: u64,
    rotations: u64,
    /// Each file starts with the same banner.
    banners: bool,
}

impl Plan {
    fn write_in_parts(&mut self, name: &str, content: &[u8]) {
        let cut = if self.random.bool() { self.random.usize(..=content.len()) } else { 0 };
        for part in [&content[..cut], &content[cut..]] {
            self.steps.push_back(Step::Append(name.into(), part.into()));
        }
        self.files.entry(name.into()).or_default().extend(content);
    }

    fn write(&mut self, name: &str) {
        let is_new = self.files.get(name).is_none_or(Vec::is_empty);
        let count = if self.random.u8(..20) == 0 { 2500 } else { self.random.u64(1..30) };
        let start = if self.banners && is_new { banner() } else { String::new() };
        let content = start + &lines(self.written..self.written + count);
        self.written += count;
        self.write_in_parts(name, content.as_bytes());
    }

    fn rename(&mut self, from: &str, to: &str) {
        if let Some(content) = self.files.remove(from) {
            self.files.insert(to.into(), content);
            self.steps.push_back(Step::Rename(from.into(), to.into()));
        }
    }

    fn compress(&mut self, name: &str) {
        let packed = gzipped(&self.files.remove(name).unwrap());
        self.write_in_parts(&format!("{name}.gz"), &packed);
        self.steps.push_back(Step::Remove(name.into()));
    }

    /// Frees a name for the next rotated file, as log4j 1 or as log4j 2 does.
    fn free_name(&mut self, log: &str, shifts: bool) -> String {
        self.rotations += 1;
        if !shifts {
            return format!("{log}.{}", self.rotations);
        }
        for number in (1..self.rotations).rev() {
            for ending in ["", ".gz"] {
                let [from, to] = [number, number + 1].map(|n| format!("{log}.{n}{ending}"));
                self.rename(&from, &to);
            }
        }
        format!("{log}.1")
    }

    fn rotate(&mut self, log: &str, shifts: bool) {
        let rotated = self.free_name(log, shifts);
        if self.random.bool() {
            self.rename(log, &rotated);
            if self.random.bool() {
                self.write(&rotated);
            }
        } else {
            let content = self.files.insert(log.into(), Vec::new()).unwrap();
            self.write_in_parts(&rotated, &content);
            self.steps.push_back(Step::Truncate(log.into()));
        }
        self.write(log);
        if self.random.u8(..3) == 0 {
            self.compress(&rotated);
        }
    }
}

/// Carries out a plan.
#[derive(Default)]
struct Writers {
    folder: PathBuf,
    ahead: Duration,
    random: Rng,
    steps: VecDeque<Step>,
    /// What everyone has done, for the message of a failure.
    script: Vec<String>,
}

thread_local!(static WRITERS: RefCell<Writers> = RefCell::default());

impl Writers {
    fn step(&mut self) {
        let path = |name: &String| self.folder.join(name);
        let open = |name| OpenOptions::new().create(true).append(true).open(path(name)).unwrap();
        let Some(step) = self.steps.pop_front() else { return };
        self.script.push(match &step {
            Step::Append(name, content) => {
                let mut file = open(name);
                file.write_all(content).unwrap();
                file.set_modified(SystemTime::now() + self.ahead).unwrap();
                format!("{} bytes to {name}", content.len())
            }
            Step::Rename(from, to) => {
                fs::rename(path(from), path(to)).unwrap();
                format!("rename {from} to {to}")
            }
            Step::Truncate(name) => {
                open(name).set_len(0).unwrap();
                format!("truncate {name}")
            }
            Step::Remove(name) => {
                fs::remove_file(path(name)).unwrap();
                format!("remove {name}")
            }
        });
    }
}

/// The tailer calls this before it asks the file system something.
pub fn let_writers_run() {
    WRITERS.with_borrow_mut(|writers| {
        if writers.random.u8(..16) == 0 {
            (0..writers.random.u8(1..6)).for_each(|_| writers.step());
        }
    });
}

fn note(what: String) {
    WRITERS.with_borrow_mut(|writers| writers.script.push(what));
}

fn tracks_of(tailer: &Tailer) -> String {
    let describe = |(id, track): (&TrackId, &Track)| {
        let Checkpoint { offset, mark, copy_of, .. } = &track.saved;
        let (name, len) = (names::name_of(track.path()), track.len());
        let gone = if track.is_gone() { " gone" } else { "" };
        let copy = copy_of.map(|id| format!(" copy of {id}")).unwrap_or_default();
        format!("[{id} {name} {offset}/{len} mark {}{gone}{copy}]", mark.len)
    };
    tailer.tracks.iter().map(describe).collect()
}

/// One thing that the agent may do between two steps of the writers.
fn act(rig: &mut Rig, random: &mut Rng, is_down: &mut bool) {
    match random.u8(0..12) {
        0 => {
            rig.crash();
            *is_down = random.bool();
            note("crash".into());
        }
        1 if *is_down => *is_down = false,
        _ if *is_down => {}
        1..5 => {
            rig.commit();
            note("commit".into());
        }
        _ => {
            let pause = Duration::from_millis(random.choice([0, 10, 100, 1500, 6000]).unwrap());
            WRITERS.with_borrow_mut(|writers| writers.ahead += pause);
            note(format!("look after {pause:?}"));
            rig.look_after(pause);
            note(format!("end of the look: {}", tracks_of(&rig.tailer)));
        }
    }
}

fn play(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut rig = Rig::watching(&[random.choice(["logs", "logs/*.log"]).unwrap()]);
    let (banners, shifts) = (random.bool(), random.bool());
    let (steps, files) = Default::default();
    let mut plan = Plan { random: random.fork(), steps, files, written: 0, rotations: 0, banners };
    for _ in 0..16 {
        let log = random.choice(["rs.log", "rs.log", "master.log"]).unwrap();
        if plan.files.contains_key(log) && random.bool() {
            plan.rotate(log, shifts);
        } else {
            plan.write(log);
        }
    }
    let (folder, steps) = (rig.path(""), plan.steps);
    WRITERS.set(Writers { folder, steps, random: random.fork(), ..Writers::default() });
    let mut is_down = false;
    while WRITERS.with_borrow(|writers| !writers.steps.is_empty()) {
        WRITERS.with_borrow_mut(Writers::step);
        (0..random.u8(0..3)).for_each(|_| act(&mut rig, &mut random, &mut is_down));
    }
    rig.settle();
    note(format!("settled: {}", tracks_of(&rig.tailer)));
    let counted = rig.counted();
    let wrong = (0..).zip(&counted).find(|(number, counted)| number != *counted);
    assert!(
        wrong.is_none() && counted.len() as u64 == plan.written && rig.gaps.is_empty(),
        "{}\nseed {seed}: {} of {} counted, first wrong {wrong:?}, gaps {:?}",
        WRITERS.take().script.join("\n"),
        counted.len(),
        plan.written,
        rig.gaps,
    );
}

/// `TAIL_SEEDS=100..5000` plays others.
#[test]
fn every_record_counts_once_whatever_happens() {
    let seeds = std::env::var("TAIL_SEEDS").unwrap_or_else(|_| "0..60".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let failed: Vec<u64> =
        seeds.filter(|seed| std::panic::catch_unwind(|| play(*seed)).is_err()).collect();
    assert_eq!(failed, [0; 0]);
}
