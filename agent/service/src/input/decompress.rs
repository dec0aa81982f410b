//! gzip, bzip2, xz and zstd, with one limit on how far a file may expand.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// With gzip, the most repetitive logs shrink about 300 times; a bomb, 1,000 times at each level.
const MAX_EXPANSION: u64 = 500;
const FREE_EXPANSION: u64 = 32 << 20;
/// `xz -9` takes half of this. zstd's decoder has the same limit by itself.
const XZ_MEMORY_KIB: u32 = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    pub const EXTENSIONS: [&str; 4] = ["gz", "bz2", "xz", "zst"];

    /// That of a file which starts with these bytes.
    pub fn of(head: &[u8]) -> Option<Compression> {
        Some(match head {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Compression::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Compression::Xz,
            // `pzstd` begins with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            _ => return None,
        })
    }

    /// Parts that were compressed one after another come out as one.
    pub fn decoder<R: Read>(self, packed: R) -> Decoder<R> {
        let packed = BufReader::with_capacity(32 << 10, packed);
        match self {
            Compression::Gzip => Decoder::Gzip(Box::new(MultiGzDecoder::new(packed))),
            Compression::Bzip2 => Decoder::Bzip2(Box::new(MultiBzDecoder::new(packed))),
            Compression::Xz => {
                Decoder::Xz(Box::new(XzReader::new_mem_limit(packed, true, XZ_MEMORY_KIB)))
            }
            Compression::Zstd => Decoder::Zstd(Box::new(FrameDecoder::new()), packed),
        }
    }
}

pub enum Decoder<R: Read> {
    Gzip(Box<MultiGzDecoder<BufReader<R>>>),
    Bzip2(Box<MultiBzDecoder<BufReader<R>>>),
    Xz(Box<XzReader<BufReader<R>>>),
    Zstd(Box<FrameDecoder>, BufReader<R>),
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Decoder::Gzip(decoder) => decoder.read(buffer),
            Decoder::Bzip2(decoder) => decoder.read(buffer),
            Decoder::Xz(decoder) => decoder.read(buffer),
            Decoder::Zstd(frame, packed) => read_zstd(frame, packed, buffer),
        }
    }
}

/// The crate's own reader stops after one frame, and leaves its checksum unchecked.
fn read_zstd(
    frame: &mut FrameDecoder,
    packed: &mut impl BufRead,
    buffer: &mut [u8],
) -> io::Result<usize> {
    while frame.can_collect() == 0 {
        let step = if !frame.is_finished() {
            frame.decode_blocks(&mut *packed, BlockDecodingStrategy::UptoBlocks(1)).map(drop)
        } else if frame
            .get_checksum_from_data()
            .is_some_and(|sum| Some(sum) != frame.get_calculated_checksum())
        {
            return Err(io::Error::other("its checksum is wrong"));
        } else if packed.fill_buf()?.is_empty() {
            return Ok(0);
        } else {
            frame.reset(&mut *packed)
        };
        match step {
            Ok(()) => {}
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => drop(io::copy(&mut packed.take(length.into()), &mut io::sink())?),
            Err(_) if packed.fill_buf()?.is_empty() => {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    frame.read(buffer)
}

/// How much has been read of one file, and how much has come out of all its layers.
#[derive(Clone, Default)]
pub struct Meter {
    packed: Arc<AtomicU64>,
    unpacked: Arc<AtomicU64>,
}

impl Meter {
    pub fn packed(&self) -> u64 {
        self.packed.load(Ordering::Relaxed)
    }

    /// For the file itself.
    pub fn input<R>(&self, bytes: R) -> Metered<R> {
        Metered { bytes, meter: self.clone(), count: self.packed.clone(), failure: None }
    }

    /// For what a layer of it gives.
    pub fn output<R>(&self, bytes: R) -> Metered<R> {
        Metered { bytes, meter: self.clone(), count: self.unpacked.clone(), failure: None }
    }

    /// Counts bytes that no reader will.
    pub fn add(&self, packed: u64, unpacked: u64) {
        self.packed.fetch_add(packed, Ordering::Relaxed);
        self.unpacked.fetch_add(unpacked, Ordering::Relaxed);
    }

    /// `FileTooLarge` once the file has expanded too far.
    pub fn check(&self) -> io::Result<()> {
        if self.unpacked.load(Ordering::Relaxed) <= FREE_EXPANSION + MAX_EXPANSION * self.packed() {
            return Ok(());
        }
        let problem = format!("it expands more than {MAX_EXPANSION} times, which no log does");
        Err(io::Error::new(io::ErrorKind::FileTooLarge, problem))
    }
}

pub struct Metered<R> {
    bytes: R,
    meter: Meter,
    count: Arc<AtomicU64>,
    /// Some decoders tell of damage only once, and then seem to have ended well.
    failure: Option<(io::ErrorKind, String)>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some((kind, reason)) = &self.failure {
            return Err(io::Error::new(*kind, reason.clone()));
        }
        self.meter.check()?;
        let read = self.bytes.read(buffer).inspect_err(|error| {
            let is_lasting = error.kind() != io::ErrorKind::Interrupted;
            self.failure = is_lasting.then(|| (error.kind(), super::reason(error)));
        })?;
        self.count.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}
