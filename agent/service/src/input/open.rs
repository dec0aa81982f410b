//! Gets at what a file holds, under any compression: text in some encoding, or an archive.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use regionwatch_patterns::LogStamp;

use super::decompress::{Compression, Meter};

/// Enough to tell text from anything else, and to reach a log's first timestamp.
pub const HEAD: usize = 8 << 10;
/// Enough to reach the last, above a stack trace.
pub const TAIL: u64 = 16 << 10;
/// A bundle of hosts' bundles of compressed logs has five.
const MAX_LAYERS: usize = 6;

pub type Bytes<'a> = Box<dyn Read + 'a>;

pub enum Content<'a> {
    Text(Text<'a>),
    Tar(Bytes<'a>),
    Zip(Bytes<'a>),
}

/// UTF-8, but for stray bytes, with line feeds.
pub struct Text<'a> {
    pub first_stamp: Option<LogStamp>,
    /// It is the same as the file's bytes, which can so be read from any place.
    pub is_plain: bool,
    pub bytes: Bytes<'a>,
}

/// The text of a file that is no archive.
pub fn text(path: &Path, meter: &Meter) -> io::Result<Text<'static>> {
    match content(Box::new(meter.input(File::open(path)?)), meter, &mut 0)? {
        Content::Text(text) => Ok(text),
        _ => Err(io::Error::other("it is an archive: unpack it to page through its logs")),
    }
}

/// `layers` counts the archives and compressions around it.
pub fn content<'a>(
    mut bytes: Bytes<'a>,
    meter: &Meter,
    layers: &mut usize,
) -> io::Result<Content<'a>> {
    if *layers > MAX_LAYERS {
        return Err(io::Error::other(format!("it is packed more than {MAX_LAYERS} times over")));
    }
    let head = take_head(&mut bytes)?;
    let (compression, is_tar) = (Compression::of(&head), head.get(257..262) == Some(b"ustar"));
    let (is_zip, is_plain) = (is_zip(&head), utf16_mark(&head).is_none());
    let whole = Cursor::new(head).chain(bytes);
    if let Some(compression) = compression {
        *layers += 1;
        return match content(Box::new(meter.output(compression.decoder(whole))), meter, layers)? {
            Content::Text(text) => Ok(Content::Text(Text { is_plain: false, ..text })),
            archive => Ok(archive),
        };
    }
    Ok(match () {
        () if is_tar => Content::Tar(Box::new(whole)),
        () if is_zip => Content::Zip(Box::new(whole)),
        () => Content::Text(decode(whole, is_plain)?),
    })
}

/// Whether it can be read only from its start. Nothing is unpacked to tell.
pub fn is_packed(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(6).read_to_end(&mut head)).is_ok()
        && (Compression::of(&head).is_some() || utf16_mark(&head).is_some())
}

fn is_zip(head: &[u8]) -> bool {
    matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

/// The byte-order mark of UTF-16 text that starts like this.
pub fn utf16_mark(head: &[u8]) -> Option<[u8; 2]> {
    head.first_chunk().copied().filter(|mark| matches!(mark, [0xff, 0xfe] | [0xfe, 0xff]))
}

/// Whether a file that starts like this is text. A log may have holes and stray bytes.
pub fn is_text(head: &[u8]) -> bool {
    has_few_controls(head) || LogStamp::first(head).is_some()
}

fn has_few_controls(head: &[u8]) -> bool {
    let is_odd = |byte: &&u8| byte.is_ascii_control() && !b"\0\t\n\r\x0c\x1b".contains(byte);
    head.iter().filter(is_odd).count() * 20 <= head.iter().filter(|byte| **byte != 0).count()
}

fn decode<'a>(bytes: impl Read + 'a, mut is_plain: bool) -> io::Result<Text<'a>> {
    let mut rest: Bytes =
        Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
    let mut head = take_head(&mut rest)?;
    if !head.contains(&b'\n') && head.trim_ascii_end().contains(&b'\r') {
        returns_to_line_feeds(&mut head);
        (rest, is_plain) = (Box::new(EndedByReturns(rest)), false);
    }
    let first_stamp = LogStamp::first(&head);
    if first_stamp.is_none() && !has_few_controls(&head) {
        return Err(io::Error::other("not text"));
    }
    Ok(Text { first_stamp, is_plain, bytes: Box::new(Cursor::new(head).chain(rest)) })
}

/// What came before an error is kept: reading on meets the error again.
fn take_head(bytes: &mut Bytes) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD);
    match bytes.take(HEAD as u64).read_to_end(&mut head) {
        Err(error) if head.is_empty() => Err(error),
        _ => Ok(head),
    }
}

/// Text whose lines end in a carriage return alone, as some terminals record them.
struct EndedByReturns<'a>(Bytes<'a>);

impl Read for EndedByReturns<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        returns_to_line_feeds(&mut buffer[..read]);
        Ok(read)
    }
}

fn returns_to_line_feeds(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}
