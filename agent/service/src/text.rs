//! Small text files, however they were saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Above any real configuration or status dump, and low enough to refuse an endless file at once.
const MAX_BYTES: u64 = 256 << 20;

/// Reads UTF-8, or whatever a byte-order mark announces.
pub fn read(path: impl AsRef<Path>) -> io::Result<String> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    let decoder = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    decoder.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 256 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Reads a password or token, without the line end or spaces around it.
pub fn read_secret(path: &Path) -> anyhow::Result<String> {
    let text = read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let secret = text.trim();
    ensure!(!secret.is_empty(), "{} is empty", path.display());
    ensure!(!secret.contains(['\r', '\n']), "{} must hold one line only", path.display());
    Ok(secret.to_owned())
}
