//! Goes through the logs in a file: itself, or the members of tar and zip archives at any depth.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};

use regionwatch_patterns::Time;

use super::decompress::Meter;
use super::open::{self, Bytes, Content, Text};

/// All the headers of one member, with its long name and attributes.
const MAX_HEADERS: u64 = 1 << 20;
/// A sparse member's holes cost time but no space, so this many of their bytes count as one.
const HOLE_DISCOUNT: u64 = 1000;
const TAR_BLOCK: usize = 512;
/// A zip's index is at its end, so one that cannot be read twice is copied first: to memory, if
/// it is no larger than this.
const ZIP_IN_MEMORY: usize = 8 << 20;

#[derive(Clone)]
pub struct Member {
    /// The archive's path, and then the path in it.
    pub path: PathBuf,
    pub modified: Time,
}

pub struct Unpacker<'v> {
    pub meter: Meter,
    /// Gets each text, or why there is none.
    pub visit: &'v mut dyn FnMut(Member, io::Result<Text>),
}

impl Unpacker<'_> {
    /// `file` is on disk, or else a pipe that gives `bytes`.
    pub fn file(&mut self, file: Member, bytes: impl Read, is_on_disk: bool) {
        self.member(file, Box::new(self.meter.input(bytes)), 0, is_on_disk);
    }

    fn member(&mut self, member: Member, bytes: Bytes, mut layers: usize, is_on_disk: bool) {
        let outcome = match open::content(bytes, &self.meter, &mut layers) {
            Ok(Content::Text(text)) => return (self.visit)(member, Ok(text)),
            Ok(Content::Tar(bytes)) => self.tar(&member, bytes, layers + 1),
            // Java's archives are zips, but hold programs.
            Ok(Content::Zip(_)) if member.path.extension().is_some_and(|it| it == "jar") => {
                Err(io::Error::other("not text"))
            }
            Ok(Content::Zip(_)) if is_on_disk && layers == 0 => self.zip_on_disk(&member),
            Ok(Content::Zip(bytes)) => self.zip_in_stream(&member, bytes, layers + 1),
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            (self.visit)(member, Err(error));
        }
    }

    fn enter(&mut self, archive: &Member, name: &Path, time: Time, bytes: Bytes, layers: usize) {
        let name =
            PathBuf::from_iter(name.components().filter(|it| matches!(it, Component::Normal(_))));
        // macOS stores a file's attributes as another file.
        if !name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._")) {
            // Some tools leave the time out.
            let modified = if time > Time(1 << 39) { time } else { archive.modified };
            self.member(Member { path: archive.path.join(name), modified }, bytes, layers, false);
        }
    }

    fn tar(&mut self, archive: &Member, bytes: Bytes, layers: usize) -> io::Result<()> {
        let allowed = Cell::new(MAX_HEADERS);
        let mut tar = tar::Archive::new(Rationed { bytes, allowed: &allowed });
        for entry in tar.entries()? {
            let mut entry = entry?;
            allowed.set(u64::MAX);
            let kind = entry.header().entry_type();
            if kind.is_gnu_sparse() {
                self.meter.add(0, entry.size() / HOLE_DISCOUNT);
                self.meter.check()?;
            }
            if kind.is_file() || kind.is_gnu_sparse() {
                let name =
                    sparse_name(&mut entry)?.map_or_else(|| entry.path().map(Into::into), Ok)?;
                let seconds = entry.header().mtime().unwrap_or(0);
                let time = Time(0) + std::time::Duration::from_secs(seconds);
                self.enter(archive, &name, time, Box::new(&mut entry), layers);
            }
            io::copy(&mut entry, &mut io::sink())?;
            allowed.set(MAX_HEADERS);
        }
        Ok(())
    }

    fn zip_on_disk(&mut self, archive: &Member) -> io::Result<()> {
        let file = std::fs::File::open(&archive.path)?;
        self.meter.add(file.metadata()?.len().saturating_sub(self.meter.packed()), 0);
        self.zip(archive, BufReader::new(file), 1)
    }

    fn zip_in_stream(
        &mut self,
        archive: &Member,
        mut bytes: Bytes,
        layers: usize,
    ) -> io::Result<()> {
        let mut copy = tempfile::spooled_tempfile(ZIP_IN_MEMORY);
        io::copy(&mut bytes, &mut copy)?;
        self.zip(archive, BufReader::new(copy), layers)
    }

    fn zip(&mut self, archive: &Member, file: impl Read + Seek, layers: usize) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(file).map_err(io::Error::other)?;
        for index in 0..zip.len() {
            self.meter.check()?;
            let name = zip.name_for_index(index).and_then(Result::ok).unwrap_or_default();
            let name = PathBuf::from(name.replace('\\', "/"));
            match zip.by_index(index) {
                Ok(entry) if entry.is_file() => {
                    let time = entry.last_modified().and_then(zip_time).unwrap_or_default();
                    self.enter(archive, &name, time, Box::new(self.meter.output(entry)), layers);
                }
                Ok(_) => {}
                Err(error) => {
                    let member = Member { path: archive.path.join(name), ..archive.clone() };
                    (self.visit)(member, Err(io::Error::other(error)));
                }
            }
        }
        Ok(())
    }
}

/// It names no zone, but a file's time is never trusted to the hour.
fn zip_time(time: zip::DateTime) -> Option<Time> {
    let date = jiff::civil::Date::new(time.year() as i16, time.month() as i8, time.day() as i8);
    let civil = date.ok()?.at(time.hour().min(23) as i8, time.minute().min(59) as i8, 0, 0);
    jiff::tz::TimeZone::UTC.to_timestamp(civil).ok().map(Time::from)
}

/// The true name of a sparse member in the POSIX format, which the tar crate does not know. Its
/// holes are left out, and its map of them is passed over here: whole blocks, with a line for the
/// number of parts and two for each.
fn sparse_name(entry: &mut tar::Entry<impl Read>) -> io::Result<Option<PathBuf>> {
    let (mut name, mut has_map) = (None, false);
    for attribute in entry.pax_extensions()?.into_iter().flatten().flatten() {
        match (attribute.key_bytes(), attribute.value_bytes()) {
            (b"GNU.sparse.name", it) => {
                name = Some(String::from_utf8_lossy(it).into_owned().into())
            }
            (b"GNU.sparse.major", b"1") => has_map = true,
            _ => {}
        }
    }
    let (mut block, mut lines, mut parts) = ([0; TAR_BLOCK], 0, None);
    while has_map && parts.is_none_or(|parts: u32| lines <= 2 * parts as usize) {
        entry.read_exact(&mut block)?;
        let first = || String::from_utf8_lossy(&block).lines().next()?.parse().ok();
        let damaged = || io::Error::other("a sparse member's map is damaged");
        parts = Some(parts.or_else(first).ok_or_else(damaged)?);
        lines += memchr::memchr_iter(b'\n', &block).count();
    }
    Ok(name)
}

/// The tar crate holds a member's headers in memory however long they are, and takes a member
/// that is cut short for whole.
struct Rationed<'a> {
    bytes: Bytes<'a>,
    allowed: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        if read == 0 && !buffer.is_empty() && self.allowed.get() > MAX_HEADERS {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let too_long = || io::Error::other("a member's headers are longer than the limit of 1 MiB");
        self.allowed.set(self.allowed.get().checked_sub(read as u64).ok_or_else(too_long)?);
        Ok(read)
    }
}
