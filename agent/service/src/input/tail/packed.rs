//! Compressed logs, unpacked a little at a time so that the others do not wait.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::mark::{Mark, WINDOW};
use crate::input::decompress::{Compression, Decoder, Meter, Metered};

/// Above any day's log. Past it, the file is taken for a bomb.
const MAX_UNPACKED: u64 = 8 << 30;
/// How much is unpacked in one look, beyond what is read.
pub const STRIDE: u64 = 8 << 20;
const STEP: u64 = 256 << 10;

pub fn compression_of(file: &File) -> Option<Compression> {
    let mut head = [0; 6];
    let length = file.read_at(&mut head, 0).ok()?;
    Compression::of(&head[..length])
}

/// A window on the unpacked content that only moves forward.
pub struct Unpacker {
    decoder: Metered<Decoder<Metered<File>>>,
    start: u64,
    window: Vec<u8>,
}

impl Unpacker {
    pub fn new(file: File) -> io::Result<Unpacker> {
        let (compression, meter) = (compression_of(&file), Meter::default());
        let decoder = compression.ok_or(io::ErrorKind::UnexpectedEof)?.decoder(meter.input(file));
        Ok(Unpacker { decoder: meter.output(decoder), start: 0, window: Vec::new() })
    }

    fn end(&self) -> u64 {
        self.start + self.window.len() as u64
    }

    /// Moves the window to `range`, or as far as the content goes.
    fn slide(&mut self, range: Range<u64>) -> io::Result<()> {
        let passed = range.start.clamp(self.start, self.end()) - self.start;
        self.window.drain(..passed as usize);
        self.start += passed;
        let wanted = range.end.saturating_sub(self.end());
        (&mut self.decoder).take(wanted).read_to_end(&mut self.window).map(drop)
    }

    /// None while it is still on its way to `range`.
    pub fn fetch(&mut self, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        let pause_at = self.end() + STRIDE;
        while self.end() < range.end {
            let from = self.end();
            if from >= pause_at {
                return Ok(None);
            }
            let to = range.end.min(from + STEP);
            // Damage past the range does not spoil it.
            let result = self.slide(range.start..to);
            if self.end() < to {
                return result.and(Err(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        let within = |at: u64| at.saturating_sub(self.start) as usize;
        Ok(Some(self.window[within(range.start)..within(range.end)].to_vec()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// Still being written, or damaged.
    Broken,
    /// With the reason.
    TooLarge(String),
}

/// One pass through a compressed file, to learn whose content it holds.
pub struct Survey {
    unpacker: Unpacker,
    /// Of all that has been unpacked.
    pub mark: Mark,
    asked: Vec<Mark>,
    held: Vec<Mark>,
    pub ending: Option<Ending>,
}

impl Survey {
    pub fn new(file: File, asked: Vec<Mark>) -> io::Result<Survey> {
        let (unpacker, mark) = (Unpacker::new(file)?, Mark::default());
        Ok(Survey { unpacker, mark, asked, held: Vec::new(), ending: None })
    }

    /// Goes on for about `budget` bytes, and takes them off it.
    pub fn advance(&mut self, budget: &mut u64) {
        while self.ending.is_none() && *budget > 0 {
            let from = self.mark.len;
            let lengths = self.asked.iter().map(|mark| mark.len).filter(|len| *len > from);
            let to = lengths.fold(from + STEP, u64::min);
            let result = self.unpacker.slide(from.saturating_sub(WINDOW)..to);
            self.mark = self.mark.extended(self.unpacker.start, &self.unpacker.window);
            *budget = budget.saturating_sub(to - from);
            if self.asked.contains(&self.mark) {
                self.held.push(self.mark);
            }
            self.ending = match result {
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                    Some(Ending::TooLarge(error.to_string()))
                }
                Err(_) => Some(Ending::Broken),
                Ok(()) if self.mark.len < to => Some(Ending::Whole),
                Ok(()) => (to > MAX_UNPACKED)
                    .then(|| Ending::TooLarge("it unpacks to more than 8 GiB".into())),
            };
        }
    }

    /// Whether the content starts with `mark`'s. None if it would take another pass to say.
    pub fn holds(&self, mark: Mark) -> Option<bool> {
        if mark.len >= self.mark.len {
            return Some(mark == self.mark);
        }
        self.asked.contains(&mark).then(|| self.held.contains(&mark))
    }
}
