//! The members of a tar archive, as readers that any thread can go on with.

use std::io::{self, Read, Take};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::unpack::Bytes;

const BLOCK: u64 = 512;
/// All the headers of one member, with its long name and attributes.
const MAX_HEADERS: u64 = 1 << 20;

pub fn is_archive(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// Each file's name and bytes, which can be read until the next is asked for. An error is the end.
pub fn members(archive: Bytes) -> impl Iterator<Item = io::Result<(String, Bytes)>> + Send {
    let window = Window(Arc::new(Mutex::new(archive.take(0))));
    let (mut padding, mut has_failed) = (0, false);
    std::iter::from_fn(move || {
        let name = (!has_failed).then(|| next_file(&mut window.lock(), &mut padding))?;
        has_failed = name.is_err();
        Some(name.transpose()?.map(|name| (name, Box::new(window.clone()) as Bytes)))
    })
}

/// Moves the window on to the next file. The tar crate's own members borrow from the archive and
/// must stay on one thread, so it is given one header at a time.
fn next_file(window: &mut Take<Bytes>, padding: &mut u64) -> io::Result<Option<String>> {
    loop {
        window.set_limit(window.limit().saturating_add(*padding));
        io::copy(window, &mut io::sink())?;
        if window.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        window.set_limit(MAX_HEADERS);
        let member = read_headers(window).map_err(|error| match window.limit() {
            0 => io::Error::other("a member's headers are longer than the limit of 1 MiB"),
            _ => error,
        });
        let Some(Member { name, size, is_file, has_map }) = member? else { return Ok(None) };
        window.set_limit(size);
        *padding = size.wrapping_neg() % BLOCK;
        if has_map {
            skip_map(window)?;
        }
        if is_file {
            return Ok(Some(name.trim_start_matches("./").trim_start_matches('/').to_owned()));
        }
    }
}

struct Member {
    name: String,
    /// As stored. A sparse file is stored without its holes, which hold no records.
    size: u64,
    is_file: bool,
    /// It starts with a list of where its parts belong, as a sparse file in the POSIX format does.
    has_map: bool,
}

fn read_headers(archive: &mut impl Read) -> io::Result<Option<Member>> {
    let mut rest = tar::Archive::new(archive);
    let Some(mut entry) = rest.entries()?.next().transpose()? else { return Ok(None) };
    let kind = entry.header().entry_type();
    let mut member = Member {
        name: entry.path()?.to_string_lossy().into_owned(),
        size: if kind.is_gnu_sparse() { entry.header().entry_size()? } else { entry.size() },
        is_file: kind.is_file() || kind.is_gnu_sparse(),
        has_map: false,
    };
    // For other kinds, the tar crate may read the attributes from what follows the header.
    let attributes = if kind.is_file() { entry.pax_extensions()? } else { None };
    for attribute in attributes.into_iter().flatten().flatten() {
        match (attribute.key_bytes(), attribute.value_bytes()) {
            (b"GNU.sparse.name", name) => member.name = String::from_utf8_lossy(name).into_owned(),
            (b"GNU.sparse.major", b"1") => member.has_map = true,
            _ => {}
        }
    }
    Ok(Some(member))
}

/// The map fills whole blocks: a line with the number of parts, and then two lines for each.
fn skip_map(member: &mut impl Read) -> io::Result<()> {
    let mut block = [0; BLOCK as usize];
    member.read_exact(&mut block)?;
    let parts = String::from_utf8_lossy(&block).lines().next().and_then(|n| n.parse::<u32>().ok());
    let parts = parts.ok_or_else(|| io::Error::other("a sparse member's map is damaged"))?;
    let mut lines = 0;
    loop {
        lines += block.iter().filter(|byte| **byte == b'\n').count() as u64;
        if lines > 2 * u64::from(parts) {
            return Ok(());
        }
        member.read_exact(&mut block)?;
    }
}

/// The archive, up to the end of the member in hand.
#[derive(Clone)]
struct Window(Arc<Mutex<Take<Bytes>>>);

impl Window {
    fn lock(&self) -> MutexGuard<'_, Take<Bytes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.lock().read(buffer)
    }
}
