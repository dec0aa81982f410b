//! One turn of reading: a chunk of one log becomes events.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use nix::unistd::{Whence, lseek};
use regionwatch_patterns::{End, Event, MAX_RECORD, Reader, Time};

use super::mark::{self, WINDOW};
use super::packed::Unpacker;
use super::track::Track;
use crate::input::open::{HEAD, is_text, utf16_mark};

/// The most that one log is given before the next has its turn, unless one record is longer.
const CHUNK: u64 = 128 << 10;
/// How long the last record waits for a stack trace.
const RECORD_WAIT: Duration = Duration::from_millis(30);
/// How long a last line waits for its line break.
const LINE_WAIT: Duration = Duration::from_secs(3);

impl Track {
    pub fn wants_turn(&self, now: Time) -> bool {
        let waits = now < self.resume_at && self.resume_at <= now + LINE_WAIT;
        self.backlog() > 0 && self.cleared > self.saved.offset && (!waits || self.closing)
    }

    /// `reader` stands where the track does.
    pub fn take_turn(&mut self, mut reader: Reader, now: Time) -> io::Result<Vec<Event>> {
        let (offset, mut events) = (self.saved.offset, Vec::new());
        let start = offset.saturating_sub(WINDOW);
        let longest = MAX_RECORD as u64 * if self.saved.utf16.is_some() { 2 } else { 1 };
        for span in [CHUNK, longest, 2 * longest + 2] {
            let end = self.cleared.min(offset + span);
            let Some(bytes) = self.fetch(start..end, now)? else { break };
            let (before, new) = bytes.split_at((offset - start) as usize);
            let is_hole = self.saved.utf16.is_none() && new.iter().all(|byte| *byte == 0);
            if !is_hole && self.saved.reader.is_none() && !self.accept_as_text(new) {
                break;
            }
            let taken = if is_hole {
                new.len()
            } else {
                self.read(&mut reader, new, end == self.len(), now, &mut events)
            };
            if taken > 0 {
                let saved = self.edit();
                saved.offset += taken as u64;
                saved.mark = saved.mark.extended(start, &bytes[..before.len() + taken]);
                saved.dated |= events.iter().any(|event| event.time.is_some());
                if !is_hole {
                    saved.reader = Some(reader.state().clone());
                } else if taken as u64 == CHUNK {
                    self.jump_hole();
                }
            }
            if taken == 0 && end == self.cleared && end < self.len() {
                self.resume_at = now + RECORD_WAIT;
            }
            if taken > 0 || end == self.cleared {
                self.caught_up |= end == self.cleared;
                break;
            }
        }
        if self.unread() == 0 {
            self.unpacker = None;
        }
        Ok(events)
    }

    /// None if the bytes cannot be had in this turn.
    fn fetch(&mut self, range: Range<u64>, now: Time) -> io::Result<Option<Vec<u8>>> {
        if self.is_packed() {
            let unpacker = match self.unpacker.take() {
                Some(unpacker) => unpacker,
                None => Unpacker::new(mark::open(self.path(), self.saved.stat.id)?)?,
            };
            return self.unpacker.insert(unpacker).fetch(range);
        }
        let file = self.open()?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let result = file.read_exact_at(&mut bytes, range.start);
        // Checked after the read, so that a truncation just before it is noticed too.
        if !self.is_intact(&file)? {
            self.lose(now);
            return Ok(None);
        }
        result.map(|()| Some(bytes))
    }

    fn accept_as_text(&mut self, first: &[u8]) -> bool {
        if let Some(mark) = utf16_mark(first).filter(|_| self.saved.offset == 0) {
            self.edit().utf16 = Some(mark);
        } else if !is_text(&Vec::from_iter(
            first.iter().copied().skip_while(|byte| *byte == 0).take(HEAD),
        )) {
            self.refuse("not text");
        }
        self.saved.refusal.is_none()
    }

    pub fn refuse(&mut self, reason: &str) {
        self.edit().refusal = Some(reason.to_owned());
        self.saved.settled = true;
    }

    /// Returns how many of the `raw` bytes were dealt with.
    fn read(
        &mut self,
        reader: &mut Reader,
        raw: &[u8],
        is_last: bool,
        now: Time,
        events: &mut Vec<Event>,
    ) -> usize {
        let text = self.decode(raw);
        // The file's time may come from another host's clock.
        let written = self.written.unwrap_or(self.saved.stat.modified).min(now);
        self.written = Some(written);
        let quiet = now.since(written);
        let end = match () {
            () if !is_last => End::More,
            () if self.is_packed() || self.closing => End::Final,
            () if quiet < RECORD_WAIT => End::More,
            () => End::Idle,
        };
        let mut taken = reader.read(&text, end, events);
        if is_last && taken < text.len() {
            if quiet >= LINE_WAIT {
                taken += take_if_telling(reader, &text[taken..], events);
                self.edit().settled = true;
            } else {
                self.resume_at = written + if end == End::More { RECORD_WAIT } else { LINE_WAIT };
            }
        }
        self.raw_length(raw, &text, taken)
    }

    fn decode<'a>(&self, raw: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(order) = self.saved.utf16 else { return raw.into() };
        // The decoder learns the byte order from a mark, and takes that off.
        let marked = order.chain(&raw[..raw.len() & !1]);
        let mut text = Vec::new();
        let _ =
            DecodeReaderBytesBuilder::new().strip_bom(true).build(marked).read_to_end(&mut text);
        text.into()
    }

    /// How many of the `raw` bytes gave the first `taken` of `text`.
    fn raw_length(&mut self, raw: &[u8], text: &[u8], taken: usize) -> usize {
        if self.saved.utf16.is_none() {
            return taken;
        }
        // Half a character at the end waits for its other half.
        self.saved.settled |= raw.len() == 1;
        let left = String::from_utf8_lossy(&text[taken..]).encode_utf16().count();
        (raw.len() & !1).saturating_sub(2 * left)
    }

    /// A writer that does not append leaves a hole as long as all that was truncated.
    fn jump_hole(&mut self) {
        let Ok(file) = self.open() else { return };
        let data = lseek(&*file, self.saved.offset as i64, Whence::SeekData);
        if let (Ok(data), false) = (data, self.is_packed()) {
            // One byte short, so that there is always something to read and mark.
            self.saved.offset =
                (data as u64).min(self.cleared).saturating_sub(1).max(self.saved.offset);
        }
    }
}

/// Takes a last line that has no line break only if it is a finding as it stands. Otherwise it
/// may be half of one, from a writer that flushes in blocks.
fn take_if_telling(reader: &mut Reader, rest: &[u8], events: &mut Vec<Event>) -> usize {
    let (mut trial, mut found) = (reader.clone(), Vec::new());
    let taken = trial.read(rest, End::Final, &mut found);
    if !found.iter().any(Event::is_recognised) {
        return 0;
    }
    *reader = trial;
    events.append(&mut found);
    taken
}
