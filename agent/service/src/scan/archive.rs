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
        let mut rest = tar::Archive::new(&mut *window);
        let Some(member) = rest.entries()?.next().transpose()? else { return Ok(None) };
        let (kind, name) = (member.header().entry_type(), member.path()?.into_owned());
        // A sparse file is stored without its holes, which hold no records.
        let size = if kind.is_gnu_sparse() { member.header().entry_size()? } else { member.size() };
        window.set_limit(size);
        *padding = size.wrapping_neg() % BLOCK;
        if kind.is_file() || kind.is_gnu_sparse() {
            let name = name.to_string_lossy();
            return Ok(Some(name.trim_start_matches("./").trim_start_matches('/').to_owned()));
        }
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
