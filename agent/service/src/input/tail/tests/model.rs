//! Plays random writes, rotations and crashes, with looks between the steps of each. The model is
//! simple: nothing is removed that has no copy, so every record written must count once.

use fastrand::Rng;

use super::*;

struct Play {
    rig: Rig,
    random: Rng,
    written: u64,
    rotations: u64,
    /// Each file starts with the same banner.
    banners: bool,
    is_down: bool,
    script: Vec<String>,
}

impl Play {
    /// What the agent may do between any two steps of the others.
    fn interleave(&mut self) {
        for _ in 0..self.random.u8(0..3) {
            let action = match self.random.u8(0..12) {
                0 => {
                    self.rig.crash();
                    self.is_down = self.random.bool();
                    "crash"
                }
                1 if self.is_down => {
                    self.is_down = false;
                    "start"
                }
                _ if self.is_down => continue,
                1..5 => {
                    self.rig.commit();
                    "commit"
                }
                _ => {
                    let pause = self.random.choice([0, 10, 100, 1500, 4000]).unwrap();
                    self.rig.look_after(Duration::from_millis(pause));
                    "look"
                }
            };
            self.script.push(action.into());
        }
    }

    fn step(&mut self, what: String, action: impl FnOnce(&Rig)) {
        action(&self.rig);
        self.script.push(what);
        self.interleave();
    }

    fn write_in_parts(&mut self, name: &str, content: &[u8]) {
        let cut = if self.random.bool() { self.random.usize(..=content.len()) } else { 0 };
        for part in [&content[..cut], &content[cut..]] {
            self.step(format!("{} bytes to {name}", part.len()), |rig| rig.append(name, part));
        }
    }

    fn write(&mut self, name: &str) {
        let is_new = self.rig.path(name).metadata().is_ok_and(|file| file.len() > 0);
        let count = if self.random.u8(..20) == 0 { 2500 } else { self.random.u64(1..30) };
        let start = if self.banners && !is_new { banner() } else { String::new() };
        let content = start + &lines(self.written..self.written + count);
        self.written += count;
        self.write_in_parts(name, content.as_bytes());
    }

    fn compress(&mut self, name: &str) {
        let packed = gzipped(&fs::read(self.rig.path(name)).unwrap());
        self.write_in_parts(&format!("{name}.gz"), &packed);
        self.step(format!("remove {name}"), |rig| rig.remove(name));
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
                if self.rig.path(&from).exists() {
                    self.step(format!("rename {from} to {to}"), |rig| rig.rename(&from, &to));
                }
            }
        }
        format!("{log}.1")
    }

    fn rotate(&mut self, log: &str, shifts: bool) {
        let rotated = self.free_name(log, shifts);
        if self.random.bool() {
            self.step(format!("rename {log} to {rotated}"), |rig| rig.rename(log, &rotated));
            if self.random.bool() {
                self.write(&rotated);
            }
        } else {
            let content = fs::read(self.rig.path(log)).unwrap();
            self.write_in_parts(&rotated, &content);
            self.step(format!("truncate {log}"), |rig| rig.truncate(log));
        }
        self.write(log);
        if self.random.u8(..3) == 0 {
            self.compress(&rotated);
        }
    }
}

fn play(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let rig = Rig::watching(&[random.choice(["logs", "logs/*.log"]).unwrap()]);
    let (banners, shifts) = (random.bool(), random.bool());
    let script = Vec::new();
    let mut play = Play { rig, random, written: 0, rotations: 0, banners, is_down: false, script };
    for _ in 0..16 {
        let log = play.random.choice(["rs.log", "rs.log", "master.log"]).unwrap();
        if play.rig.path(log).exists() && play.random.bool() {
            play.rotate(log, shifts);
        } else {
            play.write(log);
        }
    }
    play.rig.settle();
    let counted = play.rig.counted();
    let wrong = (0..).zip(&counted).find(|(number, counted)| number != *counted);
    assert!(
        wrong.is_none() && counted.len() as u64 == play.written && play.rig.gaps.is_empty(),
        "{}\nseed {seed}: {} of {} counted, first wrong {wrong:?}, gaps {:?}",
        play.script.join("\n"),
        counted.len(),
        play.written,
        play.rig.gaps,
    );
}

/// `TAIL_SEEDS=100..5000` plays others.
#[test]
fn every_record_counts_once_whatever_happens() {
    let seeds = std::env::var("TAIL_SEEDS").unwrap_or_else(|_| "0..60".into());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(play);
}
