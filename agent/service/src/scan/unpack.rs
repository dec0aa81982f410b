//! Gets at the text in a file: plain, UTF-16, gzip, or the members of a tar archive.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::discover::Source;

/// Enough to tell text from anything else, and to reach a log's first timestamp.
const HEAD: u64 = 8 << 10;
/// The most repetitive logs shrink about 300 times; a bomb, 1,000 times at each level.
const MAX_EXPANSION: u64 = 500;
const FREE_EXPANSION: u64 = 32 << 20;
/// A bundle of hosts' bundles of compressed logs has five.
const MAX_LAYERS: usize = 6;

/// Is given a log's path, its first bytes, and the rest of it.
pub type Visit<'a> = dyn FnMut(&Path, &[u8], &mut dyn Read) -> io::Result<()> + 'a;

/// Visits every log in `source`, and adds to `failures` each that could not be read to its end.
pub fn each_log(
    source: &Source,
    progress: &dyn Fn(u64),
    visit: &mut Visit,
    failures: &mut Vec<(PathBuf, io::Error)>,
) {
    let (path, opened): (&Path, io::Result<Box<dyn Read>>) = match source.path.to_str() {
        Some("-") => (Path::new("stdin"), Ok(Box::new(io::stdin()))),
        _ => (&source.path, File::open(&source.path).map(|file| Box::new(file) as _)),
    };
    let packed = Cell::new(0);
    let count = |read| {
        packed.set(packed.get() + read);
        progress(packed.get());
        Ok(())
    };
    let mut unpacker = Unpacker { packed: &packed, unpacked: &Cell::new(0), visit, failures };
    let outcome = opened.and_then(|bytes| unpacker.unpack(path, &mut Counted(bytes, &count), 0));
    failures.extend(outcome.err().map(|error| (path.to_owned(), error)));
}

/// The first bytes of a file's text; none if it cannot be read.
pub fn head_of(path: &Path) -> Vec<u8> {
    let read = || {
        let mut file = File::open(path)?;
        let raw = take_head(&mut file)?;
        match is_gzip(&raw) {
            true => take_head(&mut decoded(MultiGzDecoder::new(raw.chain(file)))),
            false => take_head(&mut decoded(&raw[..])),
        }
    };
    read().unwrap_or_default()
}

/// Whether a file that starts like this is text. A log may have holes and stray bytes.
pub fn is_text(head: &[u8]) -> bool {
    let is_odd = |byte: &&u8| byte.is_ascii_control() && !b"\0\t\n\r\x0c\x1b".contains(byte);
    let filled = || head.iter().filter(|byte| **byte != 0).count();
    regionwatch_patterns::has_timestamps(head)
        || head.iter().filter(is_odd).count() * 20 <= filled()
}

struct Unpacker<'a, 'v> {
    packed: &'a Cell<u64>,
    unpacked: &'a Cell<u64>,
    visit: &'a mut Visit<'v>,
    failures: &'a mut Vec<(PathBuf, io::Error)>,
}

impl Unpacker<'_, '_> {
    fn unpack(&mut self, path: &Path, bytes: &mut dyn Read, layers: usize) -> io::Result<()> {
        if layers > MAX_LAYERS {
            return Err(io::Error::other(format!(
                "it is packed more than {MAX_LAYERS} times over"
            )));
        }
        let head = take_head(bytes)?;
        let mut whole = head.chain(bytes);
        if is_gzip(&head) {
            let (packed, unpacked) = (self.packed, self.unpacked);
            let limit = |read| {
                unpacked.set(unpacked.get() + read);
                match unpacked.get() > FREE_EXPANSION + MAX_EXPANSION * packed.get() {
                    true => Err(io::Error::new(
                        io::ErrorKind::FileTooLarge,
                        format!("it expands more than {MAX_EXPANSION} times, which no log does"),
                    )),
                    false => Ok(()),
                }
            };
            self.unpack(path, &mut Counted(MultiGzDecoder::new(whole), &limit), layers + 1)
        } else if head.get(257..262) == Some(b"ustar") {
            self.unpack_members(path, &mut whole, layers + 1)
        } else {
            let mut text = decoded(whole);
            let mut head = take_head(&mut text)?;
            if !is_text(&head) {
                Err(io::Error::other("not text"))
            } else if head.contains(&b'\n') || !head.trim_ascii_end().contains(&b'\r') {
                (self.visit)(path, &head, &mut text)
            } else {
                returns_to_line_feeds(&mut head);
                (self.visit)(path, &head, &mut EndedByReturns(text))
            }
        }
    }

    fn unpack_members(
        &mut self,
        path: &Path,
        bytes: &mut dyn Read,
        layers: usize,
    ) -> io::Result<()> {
        for member in tar::Archive::new(bytes).entries()? {
            let mut member = member?;
            if !member.header().entry_type().is_file() {
                continue;
            }
            let name = member.path()?.to_string_lossy().into_owned();
            let path = path.join(name.trim_start_matches("./").trim_start_matches('/'));
            match self.unpack(&path, &mut member, layers) {
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error),
                outcome => self.failures.extend(outcome.err().map(|error| (path, error))),
            }
        }
        Ok(())
    }
}

fn is_gzip(head: &[u8]) -> bool {
    head.starts_with(&[0x1f, 0x8b])
}

fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// What came before an error is kept: reading on meets the error again.
fn take_head(bytes: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD as usize);
    match bytes.take(HEAD).read_to_end(&mut head) {
        Err(error) if head.is_empty() => Err(error),
        _ => Ok(head),
    }
}

/// Text whose lines end in a carriage return alone, as some terminals record them.
struct EndedByReturns<R>(R);

impl<R: Read> Read for EndedByReturns<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        returns_to_line_feeds(&mut buffer[..read]);
        Ok(read)
    }
}

fn returns_to_line_feeds(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// Tells a function how much each read gave. The function may refuse to go on.
struct Counted<'a, R>(R, &'a dyn Fn(u64) -> io::Result<()>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        (self.1)(read as u64).map(|()| read)
    }
}
