//! `watch --demo`: plays a recorded cluster's logs into files, for the agent to find as it would
//! any others. The recording keeps its own pace, on a clock that runs fast until it ends.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use regionwatch_patterns::Time;

static RECORDING: &[u8] = include_bytes!("../../tests/recordings/demo.tar.gz");

const STAMP: &str = "%Y-%m-%d %H:%M:%S,%3f";
const STAMP_LENGTH: usize = "2000-01-01T00:00:00,000".len();
/// This part of the recording is the cluster starting, and is there before the screen is.
const START_UP: f64 = 0.2;
/// The rest takes this long to watch.
const PLAYS_FOR: Duration = Duration::from_secs(36);

/// Runs fast from the start of the replay, and meets the real clock at its end.
#[derive(Clone, Copy)]
pub struct Clock {
    ends: Instant,
    speed: f64,
}

impl Clock {
    pub fn now(self) -> Time {
        let left = self.ends.saturating_duration_since(Instant::now());
        regionwatch_service::now() - left.mul_f64(self.speed - 1.0)
    }
}

struct Line {
    /// When it is due, on the replay's clock.
    time: Time,
    file: usize,
    text: String,
}

pub struct Replay {
    pub clock: Clock,
    files: Vec<File>,
    /// The next one last.
    lines: Vec<Line>,
}

impl Replay {
    /// Creates the logs in `folder`, with the cluster already up. Times are written in `zone`.
    pub fn new(folder: &Path, zone: &TimeZone) -> io::Result<Replay> {
        let (mut files, mut lines) = (Vec::new(), Vec::new());
        let mut archive = tar::Archive::new(GzDecoder::new(RECORDING));
        for recorded in archive.entries()? {
            let recorded = recorded?;
            let (name, file) = (recorded.path()?.into_owned(), files.len());
            // An `.out` file has no times to play it by.
            if name.extension().is_none_or(|ending| ending != "log") {
                continue;
            }
            let path = folder.join(name.file_name().unwrap_or_default());
            files.push(OpenOptions::new().create_new(true).append(true).open(path)?);
            let text = io::read_to_string(recorded)?;
            let mut time = text.lines().find_map(stamp_of);
            // The start script dates its lines in a form of its own, which would stay in the past.
            for line in text.lines().filter(|line| !line.contains(" UTC 2")) {
                // Threads write slightly out of order, and a file must keep its own.
                time = time.max(stamp_of(line));
                lines.extend(time.map(|time| Line { time, file, text: line.to_owned() }));
            }
        }
        lines.sort_by_key(|line| line.time);
        lines.reverse();
        let [last, first] = [lines.first(), lines.last()].map(|l| l.map_or(Time(0), |l| l.time));
        let played = last.since(first).mul_f64(1.0 - START_UP);
        let speed = played.div_duration_f64(PLAYS_FOR).max(1.0);
        let shift = (regionwatch_service::now() + PLAYS_FOR).0 - last.0;
        let clock = Clock { ends: Instant::now() + PLAYS_FOR, speed };
        for line in &mut lines {
            line.time.0 += shift;
            if let Some(time) = stamp_of(&line.text) {
                let moved = Time(time.0 + shift).format(zone, STAMP);
                line.text.replace_range(..STAMP_LENGTH, &moved);
            }
        }
        let mut replay = Replay { clock, files, lines };
        replay.write_until(clock.now())?;
        Ok(replay)
    }

    /// Writes the rest as it falls due.
    pub fn play(mut self) -> io::Result<()> {
        while !self.lines.is_empty() {
            thread::sleep(Duration::from_millis(50));
            self.write_until(self.clock.now())?;
        }
        Ok(())
    }

    /// Writes the rest at once.
    pub fn finish(mut self) -> io::Result<()> {
        self.write_until(Time(i64::MAX))
    }

    fn write_until(&mut self, time: Time) -> io::Result<()> {
        let mut due = vec![String::new(); self.files.len()];
        while let Some(line) = self.lines.pop_if(|line| line.time <= time) {
            due[line.file].extend([line.text.as_str(), "\n"]);
        }
        self.files.iter_mut().zip(due).try_for_each(|(file, text)| file.write_all(text.as_bytes()))
    }
}

/// The recording was made in UTC.
fn stamp_of(line: &str) -> Option<Time> {
    let civil: DateTime = line.get(..STAMP_LENGTH)?.parse().ok()?;
    TimeZone::UTC.to_timestamp(civil).ok().map(Time::from)
}
