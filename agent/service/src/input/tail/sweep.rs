//! A sweep lists every watched folder, and brings the tracks into line with it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use regionwatch_patterns::{Daemon, Origin, Time};

use super::find::{self, Found};
use super::identify::Verdict;
use super::mark::{FileId, Mark, Stat, has_changed};
use super::names::{earlier_names, live_path, name_of};
use super::track::{Track, TrackId};
use super::{Gap, Tailer};
use crate::input::reason;

/// Files beyond the most recently written are opened only when a sweep sees them change.
const MAX_OPEN: usize = 256;
/// How long a deleted file is kept open after its last write, if nobody may write more.
const DELETED_WAIT: Duration = Duration::from_secs(2);
/// The same for a file that was rotated or moved away, which costs no disk space.
const ROTATED_WAIT: Duration = Duration::from_secs(10 * 60);
/// How long a copy of lost content has to turn up before the loss is reported.
const GAP_WAIT: Duration = Duration::from_secs(5);
/// Lost tracks are remembered in case their files come back, as after a remount.
const GONE_KEPT: Duration = Duration::from_secs(7 * 86_400);
const MAX_GONE: usize = 1000;
const DAY: Duration = Duration::from_secs(86_400);

impl Tailer {
    pub(super) fn sweep(&mut self, now: Time) {
        for track in self.tracks.values_mut() {
            track.cleared = track.len();
        }
        self.listing = find::list(&self.places);
        let files = std::mem::take(&mut self.listing.files);
        let mut by_id: HashMap<FileId, Vec<&Found>> = HashMap::new();
        for found in &files {
            by_id.entry(found.stat.id).or_default().push(found);
        }
        for track in self.tracks.values_mut().filter(|track| !track.is_gone()) {
            let is_first = !track.verified;
            match by_id.get(&track.saved.stat.id) {
                Some(paths) => relist(track, paths, now),
                None => unlist(track, self.drops_unlisted, now),
            }
            if self.expects_history && is_first && track.unread() > 0 {
                track.edit().history_end = track.len();
            }
        }
        self.review_copies(now);
        self.incomplete.retain(|id, _| by_id.contains_key(id));
        self.survey.take_if(|(stat, _)| !by_id.contains_key(&stat.id));
        let unknown = self.meet_strangers(&files, now);
        self.report_gaps(now);
        // They may be copies, so nothing beside them is cleared for reading but by a sweep.
        for folder in unknown.into_iter().filter_map(Path::parent) {
            self.listing.folders.entry(folder.to_owned()).and_modify(|digest| *digest = 0);
        }
        self.forget_gone(now);
        self.choose_handles(now);
        (self.expects_history, self.drops_unlisted) = (false, false);
    }

    /// Returns those that could not be identified yet.
    fn meet_strangers<'a>(&mut self, files: &'a [Found], now: Time) -> Vec<&'a Path> {
        let present = self.tracks.values().filter(|track| !track.is_gone());
        let mut claimed: HashSet<FileId> = present.map(|track| track.saved.stat.id).collect();
        let mut strangers: Vec<&Found> =
            files.iter().filter(|found| claimed.insert(found.stat.id)).collect();
        // Originals before their copies, and of several copies the fullest first.
        strangers.sort_by_cached_key(|found| {
            (
                earlier_names(&name_of(&found.path)).len(),
                Reverse(found.stat.size),
                found.path.clone(),
            )
        });
        self.held.clear();
        let (mut lost, mut unknown) = (Vec::new(), Vec::new());
        for (index, found) in strangers.into_iter().enumerate() {
            if index == 0 || live_path(&found.path) != found.path {
                let is_lost = |track: &Track| track.is_gone() || track.deleted;
                lost = self.ids_where(is_lost);
            }
            match self.identify(found, &lost, now) {
                Ok(Verdict::Settled) => continue,
                Ok(Verdict::Later) => {}
                Ok(Verdict::Surveying) => drop(self.held.insert(live_path(&found.path))),
                Err(error) if has_changed(&error) => self.sweep_wanted = true,
                Err(error) => {
                    drop(self.listing.unreadable.insert(found.path.clone(), reason(&error)))
                }
            }
            unknown.push(&*found.path);
        }
        unknown
    }

    pub(super) fn ids_where(&self, wanted: impl Fn(&Track) -> bool) -> Vec<TrackId> {
        self.tracks.iter().filter(|(_, track)| wanted(track)).map(|(id, _)| *id).collect()
    }

    /// Follows copies as they grow, and hands them to originals that have lost their own file.
    fn review_copies(&mut self, now: Time) {
        for id in self.ids_where(|track| track.is_copy() && !track.is_gone() && track.verified) {
            // On an error, the next sweep tries again.
            self.sweep_wanted |= self.review_copy(id, now).is_err_and(|error| has_changed(&error));
        }
    }

    fn review_copy(&mut self, id: TrackId, now: Time) -> std::io::Result<()> {
        let copy = &self.tracks[&id];
        let Some((&original_id, original)) =
            copy.saved.copy_of.and_then(|id| self.tracks.get_key_value(&id))
        else {
            return Ok(());
        };
        let has_grown = copy.len() > copy.saved.mark.len;
        if has_grown && original.is_packed() {
            // Nothing vouches for the rest, so it is met again as a stranger.
            self.remove(id);
            return Ok(());
        }
        if has_grown && !original.is_gone() {
            let (mark, file) = (Mark::of(&*copy.open()?, copy.len())?, original.open()?);
            if mark.is_in(&file)? {
                self.tracks.entry(id).and_modify(|copy| copy.edit().mark = mark);
                self.note_copy(original_id, mark);
            } else if original.is_intact(&file)? {
                // It only began the same.
                self.remove(id);
                return Ok(());
            } else {
                self.tracks.entry(original_id).and_modify(|original| original.lose(now));
            }
        }
        let (copy, original) = (&self.tracks[&id], &self.tracks[&original_id]);
        let wanted = original.saved.mark;
        if original.is_gone() && copy.len() >= wanted.len {
            let packed = copy.saved.packed.map(|bytes| (bytes, copy.saved.mark));
            let found = Found { path: copy.path().to_owned(), stat: copy.saved.stat };
            if copy.saved.mark == wanted || (packed.is_none() && wanted.is_in(&*copy.open()?)?) {
                self.tracks.entry(original_id).and_modify(|track| track.move_to(&found, packed));
            }
            self.remove(id);
        }
        Ok(())
    }

    /// Only a sweep that nothing disturbed can say that there is no copy.
    fn report_gaps(&mut self, now: Time) {
        if self.sweep_wanted || !self.held.is_empty() || !self.incomplete.is_empty() {
            return;
        }
        let is_overdue =
            |track: &Track| track.saved.gone.is_some_and(|at| now.since(at) >= GAP_WAIT);
        let mut lost = self.ids_where(|track| {
            is_overdue(track) && (track.unread() > 0 || track.saved.went_unseen)
        });
        let changed = self.listing.changed(lost.iter().map(|id| self.tracks[id].folder()));
        lost.retain(|id| !changed.contains(self.tracks[id].folder()));
        for id in lost {
            let has_copy = self.tracks.values().any(|track| track.saved.copy_of == Some(id));
            let Some(track) = self.tracks.get_mut(&id) else { continue };
            let was_active = !track.is_rotated()
                && track.saved.offset > 0
                && Origin::from_path(track.path()).daemon != Daemon::Task
                && (track.path().exists() || now.since(track.saved.stat.modified) < DAY);
            if !track.saved.dropped && (track.unread() > 0 || (was_active && !has_copy)) {
                let bytes = Some(track.unread()).filter(|bytes| *bytes > 0);
                self.gaps.push(Gap { path: track.path().to_owned(), bytes });
            }
            (track.edit().settled, track.saved.went_unseen) = (true, false);
        }
    }

    fn forget_gone(&mut self, now: Time) {
        let gone =
            self.tracks.iter().filter_map(|(id, track)| Some((Reverse(track.saved.gone?), *id)));
        let mut gone: Vec<_> = gone.collect();
        gone.sort_unstable();
        for (rank, (Reverse(since), id)) in gone.into_iter().enumerate() {
            let track = &self.tracks[&id];
            let is_told = track.unread() == 0 && !track.saved.went_unseen;
            let is_spare =
                track.saved.mark.len == 0 || (rank >= MAX_GONE && now.since(since) > ROTATED_WAIT);
            if (is_told && is_spare) || now.since(since) > GONE_KEPT {
                self.remove(id);
            }
        }
    }

    /// An open file can be read to its end whatever becomes of its name.
    fn choose_handles(&mut self, now: Time) {
        let mut listed: Vec<&mut Track> =
            self.tracks.values_mut().filter(|track| track.is_watched() && track.verified).collect();
        listed.sort_by_key(|track| Reverse(track.saved.stat.modified));
        let mut open = 0;
        for track in listed {
            let is_over = track.is_rotated()
                && track.unread() == 0
                && now.since(track.saved.stat.modified) > ROTATED_WAIT;
            let wanted =
                open < MAX_OPEN && !is_over && !track.is_packed() && track.saved.refusal.is_none();
            track.handle = if wanted { track.open().ok() } else { None };
            open += usize::from(wanted);
        }
    }
}

fn relist(track: &mut Track, paths: &[&Found], now: Time) {
    let found = paths.iter().find(|found| found.path.as_os_str() == track.path().as_os_str());
    let former_path = found.is_none().then(|| track.path().to_owned());
    let found = found.copied().unwrap_or_else(|| {
        track.rename(&paths[0].path);
        paths[0]
    });
    (track.unlisted, track.closing) = (None, false);
    if track.saved.dropped {
        track.edit().dropped = false;
        track.verified = false;
    }
    // Within one tick of the clock, a file can be rewritten and keep its size and time.
    let is_fresh = now.since(found.stat.modified) < Duration::from_secs(2);
    if !track.verified || found.stat != track.saved.stat || is_fresh {
        track.update(found.stat, now);
    }
    // The inode moved on without the content, whose copy is named after where it was.
    if let Some(path) = former_path.filter(|_| track.is_gone()) {
        track.rename(&path);
    }
}

/// The file was deleted or moved away, or a link no longer leads to it.
fn unlist(track: &mut Track, drop_it: bool, now: Time) {
    let since = *track.unlisted.get_or_insert(now);
    if track.handle.is_some() && !drop_it {
        let quiet =
            now.since(since.max(track.written.unwrap_or(track.saved.stat.modified).min(now)));
        let is_over = match track.deleted {
            // A busy log is never quiet, and its deletion must be told all the same.
            true if now.since(since) < DELETED_WAIT => false,
            true => !track.awaits_writer(quiet, now) && quiet >= DELETED_WAIT,
            false => quiet >= ROTATED_WAIT,
        };
        if track.closing && track.unread() == 0 {
            track.handle = None;
        } else if is_over {
            track.closing = true;
            track.edit().settled = track.saved.refusal.is_some();
            track.handle.take_if(|_| track.saved.offset >= track.saved.stat.size);
        }
    }
    if drop_it && !track.saved.dropped {
        (track.handle, track.unpacker, track.edit().dropped) = (None, None, true);
    }
    if track.handle.is_some() || track.unpacker.is_some() {
        return;
    }
    match track.path().metadata().map(|metadata| Stat::of(&metadata)) {
        Ok(stat) if stat.id != track.saved.stat.id => track.lose(now),
        Ok(stat) if !track.verified && !track.saved.dropped && !track.is_copy() => {
            track.handle = track.open().ok();
            track.update(stat, now);
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            track.lose(now)
        }
        _ => {}
    }
}
