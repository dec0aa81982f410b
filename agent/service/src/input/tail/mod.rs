//! Follows log files so that every record still on disk counts once. `docs/agent.md` states the
//! guarantees.
//!
//! A [`Track`] stands for one log's content, whichever file holds it. Each [`Tailer::look`]
//! measures the open files, perhaps sweeps the folders (`sweep`, `identify`), and gives the logs
//! that have grown a turn each (`turn`). It is told the time, and never sleeps.

mod clock;
mod deleted;
mod find;
mod identify;
mod mark;
mod names;
mod packed;
mod sweep;
#[cfg(test)]
mod tests;
mod track;
mod turn;
mod usual;
mod wake;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use regionwatch_engine::report::{Input, Skipped};
use regionwatch_patterns::{
    Catalogue, Event, Origin, ReadOptions, Reader, Time, clean, fold_repeats,
};

use find::Listing;
pub use find::Places;
use mark::{FileId, Stat};
use packed::Survey;
use track::Track;
pub use track::{Checkpoint, TrackId};
pub use usual::{folders_of_daemons, usual_patterns};
pub use wake::Waker;

/// The time between two looks when nothing is happening.
const POLL: Duration = Duration::from_millis(125);
/// The least and the most time between two sweeps that nothing calls for.
const SWEEP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// What a sweep spends on a file or folder. Timing it would slow us most on a host in trouble.
const ENTRY_COST: Duration = Duration::from_micros(10);
/// Reading stops for other work after this long.
const LONGEST_LOOK: Duration = Duration::from_millis(25);
/// A new-found file that has not been written for this long is history.
const HISTORY: Duration = Duration::from_secs(10 * 60);
/// After a longer break between looks, a log that has vanished may have held more than we saw.
const BLINK: Duration = Duration::from_secs(5);

/// The events of one turn, with repeats folded.
pub struct Batch {
    pub events: Vec<Event>,
    /// They were on disk before we watched. Those without a time have been given their file's.
    pub is_history: bool,
}

/// Content that went before it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub path: PathBuf,
    /// None if it is not known whether anything had been added.
    pub bytes: Option<u64>,
}

pub struct Tailer {
    places: Places,
    catalogue: Arc<Catalogue>,
    options: ReadOptions,
    tracks: BTreeMap<TrackId, Track>,
    last_id: TrackId,
    /// Tracks that the store still has.
    removed: Vec<TrackId>,
    /// From the last sweep, without its files.
    listing: Listing,
    gaps: Vec<Gap>,
    last_look: Time,
    /// When, and how many files and folders it met.
    last_sweep: Option<(Time, u32)>,
    sweep_wanted: bool,
    expects_history: bool,
    drops_unlisted: bool,
    survey: Option<(Stat, Survey)>,
    /// Compressed files that ended too soon, and when that was found.
    incomplete: HashMap<FileId, (Stat, Time)>,
    /// Series that wait for a survey.
    held: HashSet<PathBuf>,
    /// Of each series that is written in another zone.
    zone_shifts: HashMap<PathBuf, i64>,
    unpack_budget: u64,
    turns: u64,
}

impl Tailer {
    pub fn new(
        places: Places,
        catalogue: Arc<Catalogue>,
        options: ReadOptions,
        saved: Vec<(TrackId, Checkpoint)>,
    ) -> Tailer {
        let ids = saved.iter().map(|(id, saved)| saved.copy_of.unwrap_or(0).max(*id));
        Tailer {
            places,
            catalogue,
            last_look: options.now,
            options,
            last_id: ids.max().unwrap_or(0),
            tracks: saved.into_iter().map(|(id, saved)| (id, Track::restore(saved))).collect(),
            removed: Vec::new(),
            listing: Listing::default(),
            gaps: Vec::new(),
            last_sweep: None,
            sweep_wanted: false,
            expects_history: false,
            drops_unlisted: false,
            survey: None,
            incomplete: HashMap::new(),
            held: HashSet::new(),
            zone_shifts: HashMap::new(),
            unpack_budget: 0,
            turns: 0,
        }
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    pub fn set_reading(&mut self, catalogue: Arc<Catalogue>, options: ReadOptions) {
        (self.catalogue, self.options) = (catalogue, options);
    }

    /// Files that these places leave out are no longer read, and those that they add are history.
    pub fn set_places(&mut self, places: Places) {
        (self.places, self.last_sweep) = (places, None);
        (self.drops_unlisted, self.expects_history) = (true, true);
    }

    /// What the next look finds unread is history.
    pub fn expect_history(&mut self) {
        self.expects_history = true;
    }

    /// A watched folder has changed. Without being told, the tailer finds out a little later.
    pub fn nudge(&mut self) {
        self.sweep_wanted = true;
    }

    pub fn look(&mut self, now: Time, mut take: impl FnMut(Batch)) {
        self.options.now = now;
        self.unpack_budget = packed::STRIDE;
        if let Some((_, survey)) = &mut self.survey {
            survey.advance(&mut self.unpack_budget);
        }
        let blinked = now.since(std::mem::replace(&mut self.last_look, now)) > BLINK;
        for track in self.tracks.values_mut().filter(|track| track.handle.is_some()) {
            track.measure(now);
            track.saved.went_unseen |= blinked && track.is_gone();
            self.sweep_wanted |= track.handle.is_none();
        }
        self.clear_growth();
        if self.is_sweep_due(now) {
            self.sweep_wanted = false;
            self.sweep(now);
            let entries = self.ids_where(Track::is_watched).len() + self.listing.folders.len();
            self.last_sweep = Some((now, entries as u32));
        }
        self.read(now, &mut take);
    }

    /// Lets what has been added be read, unless a copy may have appeared meanwhile.
    fn clear_growth(&mut self) {
        let has_grown = |track: &Track| track.backlog() > 0 && track.cleared < track.len();
        let grown = self.tracks.values().filter(|track| has_grown(track));
        let changed = self.listing.changed(grown.map(Track::folder));
        self.sweep_wanted |= !changed.is_empty();
        for track in self.tracks.values_mut() {
            if has_grown(track) && !changed.contains(track.folder()) {
                track.cleared = track.len();
            }
        }
    }

    /// Sweeps of a large tree are spaced out, so that they take a bounded share of a core.
    fn is_sweep_due(&self, now: Time) -> bool {
        let Some((last, entries)) = self.last_sweep else { return true };
        let cost = ENTRY_COST * entries;
        let survey_is_over = self.survey.as_ref().is_none_or(|(_, survey)| survey.ending.is_some());
        let pause = if self.sweep_wanted || (!self.held.is_empty() && survey_is_over) {
            // Small sweeps are not worth spacing.
            (cost * 20).saturating_sub(POLL).min(SWEEP.0 * 2)
        } else {
            (cost * 500).clamp(SWEEP.0, SWEEP.1)
        };
        now < last || now.since(last) >= pause
    }

    fn read(&mut self, now: Time, take: &mut impl FnMut(Batch)) {
        let mut waiting =
            self.ids_where(|track| track.wants_turn(now) && !self.held.contains(&track.series));
        if waiting.is_empty() {
            return;
        }
        // A daemon's log does not wait behind thousands of tasks' logs.
        waiting
            .sort_by_cached_key(|id| (is_a_tasks(self.tracks[id].path()), self.tracks[id].served));
        for id in &waiting {
            self.tracks.entry(*id).and_modify(|track| track.check_clock(&self.options));
        }
        self.zone_shifts = clock::zone_shifts(self.tracks.values());
        let mut series: HashMap<OsString, Vec<TrackId>> = HashMap::new();
        if waiting.iter().any(|id| self.tracks[id].saved.reader.is_none()) {
            self.tracks
                .iter()
                .for_each(|(id, it)| series.entry(it.series.clone().into()).or_default().push(*id));
        }
        // Each look passes over every track, so with many it must get more done.
        let (began, longest) =
            (Instant::now(), LONGEST_LOOK.max(2 * ENTRY_COST * self.tracks.len() as u32));
        for id in waiting {
            let reader = self.reader_for(id, &series);
            let Some(track) = self.tracks.get_mut(&id) else { continue };
            self.turns += 1;
            track.served = self.turns;
            let is_history = track.saved.offset < track.saved.history_end;
            let written = track.saved.stat.modified.min(now);
            let turn = reader.map(|mut reader| {
                // It gives timestamps without a year theirs.
                reader.set_now(if is_history { written } else { now });
                let of_series = || self.zone_shifts.get(&track.series).copied();
                let shift = track.saved.zone_shift_ms.or_else(of_series).unwrap_or(0);
                reader.set_zone_shift(shift);
                reader.set_bounds(track.bounds(&self.options, shift, is_history));
                track.take_turn(reader, now)
            });
            match turn {
                Some(Ok(mut events)) if !events.is_empty() => {
                    for event in
                        events.iter_mut().filter(|event| is_history && event.time.is_none())
                    {
                        (event.time, event.last) = (Some(written), Some(written));
                    }
                    take(Batch { events: fold_repeats(events), is_history });
                }
                Some(Ok(_)) => {}
                Some(Err(error)) => {
                    track.fail(&error);
                    self.sweep_wanted |= mark::has_changed(&error);
                }
                None => track.resume_at = now + POLL / 10,
            }
            self.sweep_wanted |= track.is_gone();
            if began.elapsed() > longest {
                break;
            }
        }
    }

    /// A new file carries on from the one before it in its series, which knows who the daemon
    /// is. None while that one is still to be read.
    fn reader_for(&self, id: TrackId, series: &HashMap<OsString, Vec<TrackId>>) -> Option<Reader> {
        let track = &self.tracks[&id];
        let resume = |track: &Track| {
            let state = track.saved.reader.clone()?;
            Some(Reader::resume(self.catalogue.clone(), self.options.clone(), state))
        };
        if let Some(mut reader) = resume(track) {
            if reader.origin().file != track.path().to_string_lossy() {
                reader.rename(track.path());
            }
            return Some(reader);
        }
        let age =
            |track: &Track| (!track.is_rotated() && track.is_watched(), track.saved.stat.modified);
        let others = series.get(track.series.as_os_str()).into_iter().flatten();
        let earlier = others.map(|id| &self.tracks[id]).filter(|other| age(other) < age(track));
        if earlier.clone().any(|other| other.backlog() > 0 && !other.caught_up) {
            return None;
        }
        let before =
            earlier.filter(|other| other.saved.reader.is_some()).max_by_key(|other| age(other));
        let stream = Origin::from_path(track.path()).stream;
        Some(match before.and_then(resume).filter(|reader| reader.origin().stream == stream) {
            Some(before) => before.successor(track.path()),
            None => Reader::new(self.catalogue.clone(), track.path(), self.options.clone()),
        })
    }

    fn add(&mut self, track: Track) {
        self.last_id += 1;
        self.tracks.insert(self.last_id, track);
    }

    fn remove(&mut self, id: TrackId) {
        self.tracks.remove(&id);
        self.removed.push(id);
    }

    /// How long the caller may sleep before the next look.
    pub fn pause(&self, now: Time) -> Duration {
        if !self.held.is_empty() {
            return Duration::from_millis(1);
        }
        let pause = |track: &Track| match () {
            () if track.wants_turn(now) => Duration::ZERO,
            () if track.cleared >= track.len() => track.resume_at.since(now),
            () if self.sweep_wanted => POLL / 4,
            () => Duration::ZERO,
        };
        self.tracks
            .values()
            .filter(|track| track.backlog() > 0)
            .map(pause)
            .fold(POLL, Duration::min)
    }

    /// Whether every log has been read to its end at least once, and no record of its history is
    /// still held back.
    pub fn has_caught_up(&self) -> bool {
        let is_read = |it: &Track| it.caught_up && it.saved.offset >= it.saved.history_end;
        self.last_sweep.is_some()
            && self.held.is_empty()
            && self.tracks.values().all(|track| is_read(track) || track.backlog() == 0)
    }

    /// Bytes on disk that are still to be read.
    pub fn lag(&self) -> u64 {
        self.tracks.values().map(Track::backlog).sum()
    }

    /// The logs that are being read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.logs().map(Track::path)
    }

    fn logs(&self) -> impl Iterator<Item = &Track> {
        let is_read = |track: &Track| track.saved.refusal.is_none() && track.failure.is_none();
        self.tracks.values().filter(move |track| track.is_watched() && is_read(track))
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.listing.folders.keys().map(PathBuf::as_path)
    }

    /// What we should be reading and cannot, and why.
    pub fn unreadable(&self) -> impl Iterator<Item = (&Path, &str)> {
        let failed = self.tracks.values().filter(|track| track.is_watched());
        let failed = failed.filter_map(|track| Some((track.path(), track.failure.as_deref()?)));
        self.listing.unreadable.iter().map(|(path, why)| (&**path, &**why)).chain(failed)
    }

    /// Live logs that are deleted and may still be written, each with what that means.
    pub fn deleted(&self, now: Time) -> impl Iterator<Item = (&Path, &str)> {
        self.tracks.values().filter_map(move |it| Some((it.path(), it.deletion_trouble(now)?)))
    }

    /// Live logs that are written in another zone, each with what is added to its times, in ms.
    pub fn in_other_zones(&self) -> impl Iterator<Item = (&Path, i64)> {
        let live = self.logs().filter(|track| !track.is_rotated());
        live.filter_map(|it| Some((it.path(), it.saved.zone_shift_ms.filter(|ms| *ms != 0)?)))
    }

    pub fn input(&self) -> Input {
        const MAX_LISTED: usize = 200;
        let watched = self.tracks.values().filter(|track| track.is_watched());
        let refused =
            watched.filter_map(|track| Some((track.path(), track.saved.refusal.as_deref()?)));
        let others = self.listing.skipped.iter().map(|(path, why)| (&**path, &**why));
        let skipped = self.unreadable().chain(refused).chain(others).take(MAX_LISTED);
        Input {
            files: self.logs().count() as u64,
            bytes: self.logs().map(|track| track.saved.offset).sum(),
            skipped: skipped
                .map(|(path, why)| Skipped { path: shown(path), reason: why.to_owned() })
                .collect(),
        }
    }

    /// Each gap is given once.
    pub fn take_gaps(&mut self) -> Vec<Gap> {
        std::mem::take(&mut self.gaps)
    }

    /// What the store must write or, for None, delete, until [`Tailer::mark_saved`]. A blank
    /// store needs `all`.
    pub fn changes(&self, all: bool) -> impl Iterator<Item = (TrackId, Option<&Checkpoint>)> {
        let changed = self.tracks.iter().filter(move |(_, track)| track.dirty || all);
        let changed = changed.map(|(id, track)| (*id, Some(&track.saved)));
        self.removed.iter().map(|id| (*id, None)).chain(changed)
    }

    pub fn mark_saved(&mut self) {
        self.removed.clear();
        self.tracks.values_mut().for_each(|track| track.dirty = false);
    }
}

/// Whether it is the log of a task or a job, or a folder of those.
pub fn is_a_tasks(path: &Path) -> bool {
    let starts = ["application_", "container_", "job_", "attempt_"];
    path.iter()
        .any(|part| starts.iter().any(|it| part.as_encoded_bytes().starts_with(it.as_bytes())))
}

/// A path as one line of harmless text.
pub fn shown(path: &Path) -> String {
    clean(path.as_os_str().as_encoded_bytes()).replace('\n', " ")
}
