//! Decides what a file is that no track is in: a copy, a continuation, or a new log.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regionwatch_patterns::Time;

use super::Tailer;
use super::find::Found;
use super::mark::{self, Mark};
use super::names::{are_beside, earlier_names, is_named_after, live_path, name_of};
use super::packed::{Ending, Survey, compression_of};
use super::track::{Track, TrackId};
use crate::input::decompress::Compression;

/// A compressed file that has been incomplete for this long is damaged, and is read as far as it goes.
const PACKING_WAIT: Duration = Duration::from_secs(60);
/// How long an incomplete file beside its twin is left before it is looked at again.
const TWIN_WAIT: Duration = Duration::from_secs(2);

pub enum Verdict {
    Settled,
    /// It is still being made. Ask again in the next sweep.
    Later,
    /// It is being unpacked, and its series must wait for the answer.
    Surveying,
}

/// A file with no track, and what it holds.
struct Stranger<'a> {
    found: &'a Found,
    series: PathBuf,
    earlier_names: Vec<String>,
    file: File,
    survey: Option<Survey>,
    is_packed: bool,
}

impl Stranger<'_> {
    fn path(&self) -> &Path {
        &self.found.path
    }

    fn mark(&self) -> io::Result<Mark> {
        self.survey
            .as_ref()
            .map_or_else(|| Mark::of(&self.file, self.found.stat.size), |s| Ok(s.mark))
    }

    fn holds(&self, mark: Mark) -> io::Result<Option<bool>> {
        self.survey.as_ref().map_or_else(|| mark.is_in(&self.file).map(Some), |s| Ok(s.holds(mark)))
    }

    /// Whether rotation could have made it from the track's file. Content without timestamps,
    /// such as the banner of an `.out` file, repeats by chance, so there the names must say so.
    fn may_derive_from(&self, track: &Track) -> bool {
        let is_beside = are_beside(self.path(), track.path());
        let by_name = self.earlier_names.contains(&name_of(track.path()))
            || (self.is_packed && self.series == track.series);
        let by_content = self.series.file_name() == track.series.file_name()
            || (self.is_packed && is_beside && is_named_after(self.path(), &track.series));
        (is_beside && by_name) || (track.saved.dated && by_content)
    }

    fn may_copy(&self, track: &Track) -> bool {
        // A file that is older than the log is an earlier log, renamed.
        let is_older = self.found.stat.id.born < track.saved.stat.id.born && !self.is_packed;
        !track.is_gone() && !track.is_copy() && !is_older && self.may_derive_from(track)
    }

    fn may_continue(&self, track: &Track) -> bool {
        let (new, old) = (self.found.stat, track.saved.stat);
        let is_replacement = self.path() == track.path()
            && (track.saved.dated
                || new.modified == old.modified
                || (new.id.inode, new.id.born) == (old.id.inode, old.id.born));
        let is_back = new.id == old.id && new.id.born.is_some();
        let is_lost = track.is_gone() || (track.deleted && is_replacement);
        // If none of it has been read, a wrong guess skips nothing.
        let is_unread = track.saved.offset == 0
            && !track.is_copy()
            && self.series == track.series
            && self.series != self.path();
        is_lost
            && track.saved.mark.len > 0
            && (is_replacement || is_back || is_unread || self.may_derive_from(track))
    }
}

impl Tailer {
    /// `lost` names the tracks that are in need of a file.
    pub(super) fn identify(
        &mut self,
        found: &Found,
        lost: &[TrackId],
        now: Time,
    ) -> io::Result<Verdict> {
        let file = mark::open(&found.path, found.stat.id)?;
        let mut stranger = Stranger {
            found,
            series: live_path(&found.path),
            earlier_names: earlier_names(&name_of(&found.path)),
            is_packed: compression_of(&file).is_some(),
            file,
            survey: None,
        };
        let is_rotated = stranger.series != found.path;
        // It takes this many bytes to tell whether it is compressed.
        if is_rotated && (found.stat.size < 6 || self.is_being_unpacked(found, now)) {
            return Ok(Verdict::Later);
        }
        if stranger.is_packed
            && let Some(verdict) = self.survey(&mut stranger, now)?
        {
            return Ok(verdict);
        }
        let packed = match &stranger.survey {
            Some(survey) => Some((Mark::of(&stranger.file, found.stat.size)?, survey.mark)),
            None => None,
        };
        let mut track = Track::new(found);
        track.move_to(found, packed);
        let mut lost = lost.to_vec();
        if is_rotated && let Some(original) = self.original_of(&stranger, &mut lost, now)? {
            (track.saved.copy_of, track.saved.mark) = (Some(original), stranger.mark()?);
            self.note_copy(original, track.saved.mark);
            self.add(track);
            return Ok(Verdict::Settled);
        }
        for id in self.heirs(&stranger, &lost)? {
            let Some(heir) = self.tracks.get_mut(&id) else { continue };
            match stranger.holds(heir.saved.mark)? {
                None => return Ok(Verdict::Surveying),
                Some(true) => {
                    heir.move_to(found, packed);
                    return Ok(Verdict::Settled);
                }
                Some(false) => {}
            }
        }
        if let Some(Ending::TooLarge(reason)) = stranger.survey.and_then(|survey| survey.ending) {
            track.refuse(&reason);
        }
        if !track.is_packed() {
            track.saved.mark = Mark::of_beginning(&stranger.file, track.len())?;
        }
        if self.expects_history
            || track.is_packed()
            || now.since(found.stat.modified) > super::HISTORY
        {
            track.saved.history_end = track.len();
        }
        self.add(track);
        Ok(Verdict::Settled)
    }

    /// Whether `gunzip` or its like seems to be writing it.
    fn is_being_unpacked(&self, found: &Found, now: Time) -> bool {
        let twins = Compression::EXTENSIONS.map(|it| found.path.with_added_extension(it));
        let age = now.abs_diff(found.stat.modified);
        age < TWIN_WAIT
            && self
                .tracks
                .values()
                .any(|track| track.is_watched() && twins.contains(&track.saved.path))
    }

    /// Gives the stranger its finished survey, or says why it must wait.
    fn survey(&mut self, stranger: &mut Stranger, now: Time) -> io::Result<Option<Verdict>> {
        let Found { path, stat } = stranger.found;
        if let Some((before, tried)) = self.incomplete.get(&stat.id) {
            let wait = match () {
                () if before == stat => PACKING_WAIT,
                () if path.with_extension("").exists() => TWIN_WAIT,
                () => Duration::ZERO,
            };
            if now.since(*tried) < wait {
                return Ok(Some(Verdict::Later));
            }
        }
        let mut survey = match self.survey.take_if(|(surveyed, _)| surveyed.id == stat.id) {
            Some((surveyed, survey)) if surveyed == *stat => survey,
            _ if self.survey.is_some() => return Ok(Some(Verdict::Surveying)),
            _ => {
                let related = |track: &&Track| {
                    stranger.may_derive_from(track) || stranger.may_continue(track)
                };
                let marks = self.tracks.values().filter(related).map(|track| track.saved.mark);
                Survey::new(stranger.file.try_clone()?, marks.collect())?
            }
        };
        survey.advance(&mut self.unpack_budget);
        if survey.ending.is_none() {
            self.survey = Some((*stat, survey));
            return Ok(Some(Verdict::Surveying));
        }
        let before = self.incomplete.remove(&stat.id).map(|(before, _)| before);
        let is_abandoned = before == Some(*stat) || now.since(stat.modified) >= PACKING_WAIT;
        if survey.ending == Some(Ending::Broken) && !is_abandoned {
            self.incomplete.insert(stat.id, (*stat, now));
            return Ok(Some(Verdict::Later));
        }
        stranger.survey = Some(survey);
        Ok(None)
    }

    /// The track whose file starts with all of the stranger. One that turns out to have been
    /// truncated just now joins the `lost`.
    fn original_of(
        &mut self,
        stranger: &Stranger,
        lost: &mut Vec<TrackId>,
        now: Time,
    ) -> io::Result<Option<TrackId>> {
        let mark = stranger.mark()?;
        let mut tracks =
            Vec::from_iter(self.tracks.iter_mut().filter(|it| stranger.may_copy(it.1)));
        // The start of a copy may fit earlier logs too, but it is the live one that gets copied.
        tracks.sort_by_key(|(id, it)| (it.is_rotated() || it.unlisted.is_some(), Reverse(**id)));
        for (id, track) in tracks {
            if track.is_packed() {
                if track.saved.dated && track.saved.mark == mark {
                    return Ok(Some(*id));
                }
                continue;
            }
            match track.open() {
                Ok(file) if mark.is_in(&file)? => return Ok(Some(*id)),
                Ok(file) if track.is_intact(&file)? => {}
                Ok(_) => {
                    track.lose(now);
                    lost.push(*id);
                }
                // Renamed or removed since the listing: the next sweep will tell which.
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(error),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// The original must vouch for all that the copy holds, or its truncation could go unnoticed.
    pub(super) fn note_copy(&mut self, original: TrackId, mark: Mark) {
        if let Some(track) = self.tracks.get_mut(&original)
            && mark.len > track.saved.mark.len
        {
            track.edit().mark = mark;
        }
    }

    /// The tracks that might go on in the stranger, the best first.
    fn heirs(&self, stranger: &Stranger, lost: &[TrackId]) -> io::Result<Vec<TrackId>> {
        let mut heirs = Vec::new();
        for (id, track) in lost.iter().filter_map(|id| self.tracks.get_key_value(id)) {
            if !stranger.may_continue(track) {
                continue;
            }
            // A copy is never read, so it may only go on in a file that holds nothing new.
            if let Some(original) = track.saved.copy_of {
                let original = self.tracks.get(&original).filter(|original| original.is_gone());
                let known = original.map_or(0, |original| original.saved.mark.len);
                if stranger.mark()?.len > known.max(track.saved.mark.len) {
                    continue;
                }
            }
            heirs.push((track.is_copy(), Reverse(track.saved.mark.len), *id));
        }
        heirs.sort_unstable();
        Ok(heirs.into_iter().map(|(_, _, id)| id).collect())
    }
}
