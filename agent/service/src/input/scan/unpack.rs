//! Gets at the text in a file: plain, UTF-16, gzip, or the members of a tar archive.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use regionwatch_patterns::FirstStamp;

use super::archive;

/// Enough to tell text from anything else, and to reach a log's first timestamp.
const HEAD: usize = 8 << 10;
/// The most repetitive logs shrink about 300 times; a bomb, 1,000 times at each level.
const MAX_EXPANSION: u64 = 500;
const FREE_EXPANSION: u64 = 32 << 20;
/// A bundle of hosts' bundles of compressed logs has five.
const MAX_LAYERS: usize = 6;

pub type Bytes = Box<dyn Read + Send>;
/// Each log's path, and its text or why there is none. A text ends when the next is asked for.
pub type Logs = Box<dyn Iterator<Item = (PathBuf, io::Result<Text>)> + Send>;

pub struct Text {
    pub first_stamp: Option<FirstStamp>,
    pub head: Vec<u8>,
    pub rest: Bytes,
}

impl Text {
    pub fn lacks_year(&self) -> bool {
        self.first_stamp.is_some_and(FirstStamp::lacks_year)
    }
}

/// How much has been read of one file, and how much has come out of it.
#[derive(Default)]
pub struct Meter {
    packed: AtomicU64,
    unpacked: AtomicU64,
}

/// The logs in a file, or in standard input for `-`.
pub fn logs_in(path: &Path, meter: &Arc<Meter>) -> Logs {
    let (path, opened): (&Path, io::Result<Bytes>) = match path.to_str() {
        Some("-") => (Path::new("stdin"), Ok(Box::new(io::stdin()))),
        _ => (path, File::open(path).map(|file| Box::new(file) as _)),
    };
    match opened {
        Ok(file) => unpack(path.to_owned(), meter.on(file, |meter| &meter.packed), meter, 0),
        Err(error) => only(path.to_owned(), Err(error)),
    }
}

/// Whether a file that starts like this is text. A log may have holes and stray bytes.
pub fn is_text(head: &[u8]) -> bool {
    FirstStamp::of(head).is_some() || has_few_controls(head)
}

fn has_few_controls(head: &[u8]) -> bool {
    let is_odd = |byte: &&u8| byte.is_ascii_control() && !b"\0\t\n\r\x0c\x1b".contains(byte);
    head.iter().filter(is_odd).count() * 20 <= head.iter().filter(|byte| **byte != 0).count()
}

fn unpack(path: PathBuf, mut bytes: Bytes, meter: &Arc<Meter>, layers: usize) -> Logs {
    if layers > MAX_LAYERS {
        let problem = format!("it is packed more than {MAX_LAYERS} times over");
        return only(path, Err(io::Error::other(problem)));
    }
    let head = match take_head(&mut bytes) {
        Ok(head) => head,
        Err(error) => return only(path, Err(error)),
    };
    let (is_gzip, is_archive) = (head.starts_with(&[0x1f, 0x8b]), archive::is_archive(&head));
    let whole = Box::new(Cursor::new(head).chain(bytes));
    if is_gzip {
        let unpacked = meter.on(MultiGzDecoder::new(whole), |meter| &meter.unpacked);
        unpack(path, unpacked, meter, layers + 1)
    } else if is_archive {
        let meter = meter.clone();
        Box::new(archive::members(whole).flat_map(move |member| match member {
            Ok((name, bytes)) => unpack(path.join(name), bytes, &meter, layers + 1),
            Err(error) => only(path.clone(), Err(error)),
        }))
    } else {
        only(path, text_of(whole))
    }
}

fn only(path: PathBuf, text: io::Result<Text>) -> Logs {
    Box::new(iter::once((path, text)))
}

fn text_of(bytes: Bytes) -> io::Result<Text> {
    let mut rest: Bytes =
        Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
    let mut head = take_head(&mut rest)?;
    if !head.contains(&b'\n') && head.trim_ascii_end().contains(&b'\r') {
        returns_to_line_feeds(&mut head);
        rest = Box::new(EndedByReturns(rest));
    }
    match FirstStamp::of(&head) {
        None if !has_few_controls(&head) => Err(io::Error::other("not text")),
        first_stamp => Ok(Text { first_stamp, head, rest }),
    }
}

/// What came before an error is kept: reading on meets the error again.
fn take_head(bytes: &mut Bytes) -> io::Result<Vec<u8>> {
    let mut head = vec![0; HEAD];
    let (got, outcome) = fill(bytes, &mut head);
    head.truncate(got);
    if got == 0 { outcome.map(|()| head) } else { Ok(head) }
}

/// Reads until `space` is full, the bytes end or it fails, and says how much came before that.
pub fn fill(bytes: &mut Bytes, space: &mut [u8]) -> (usize, io::Result<()>) {
    let mut got = 0;
    while got < space.len() {
        match bytes.read(&mut space[got..]) {
            Ok(0) => break,
            Ok(more) => got += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (got, Err(error)),
        }
    }
    (got, Ok(()))
}

/// Text whose lines end in a carriage return alone, as some terminals record them.
struct EndedByReturns(Bytes);

impl Read for EndedByReturns {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        returns_to_line_feeds(&mut buffer[..read]);
        Ok(read)
    }
}

fn returns_to_line_feeds(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

impl Meter {
    pub fn packed(&self) -> u64 {
        self.packed.load(Ordering::Relaxed)
    }

    fn on(self: &Arc<Self>, bytes: impl Read + Send + 'static, dial: Dial) -> Bytes {
        Box::new(Metered { bytes, meter: self.clone(), dial })
    }
}

type Dial = fn(&Meter) -> &AtomicU64;

/// Once a file has expanded too far, no layer of it gives any more.
struct Metered<R> {
    bytes: R,
    meter: Arc<Meter>,
    dial: Dial,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let unpacked = self.meter.unpacked.load(Ordering::Relaxed);
        if unpacked > FREE_EXPANSION + MAX_EXPANSION * self.meter.packed() {
            let problem = format!("it expands more than {MAX_EXPANSION} times, which no log does");
            return Err(io::Error::other(problem));
        }
        let read = self.bytes.read(buffer)?;
        (self.dial)(&self.meter).fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}
