//! Holds the text of archives' members and of pipes, which come once and in any order, so that they
//! can be read like files. It is compressed lightly, and stays in memory while it is small.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use tempfile::SpooledTempFile;

use crate::input::decompress::Meter;

const IN_MEMORY: usize = 8 << 20;

pub struct Spool(Mutex<SpooledTempFile>);

impl Spool {
    pub fn new() -> Spool {
        Spool(Mutex::new(tempfile::spooled_tempfile(IN_MEMORY)))
    }

    /// Keeps what `write` writes, and says where.
    pub fn add(
        &mut self,
        write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> io::Result<Range<u64>> {
        let file = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        let start = file.seek(SeekFrom::End(0))?;
        let blocks = FrameInfo::new().block_size(BlockSize::Max64KB);
        let mut encoder = FrameEncoder::with_frame_info(blocks, file);
        write(&mut encoder)?;
        Ok(start..encoder.finish()?.stream_position()?)
    }

    pub fn open(&self, range: Range<u64>, meter: &Meter) -> impl Read + use<'_> {
        FrameDecoder::new(meter.input(Part { spool: self, range }))
    }
}

struct Part<'a> {
    spool: &'a Spool,
    range: Range<u64>,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.spool.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.range.start))?;
        let read = (&mut *file).take(self.range.end - self.range.start).read(buffer)?;
        self.range.start += read as u64;
        Ok(read)
    }
}
