//! All that a collector knows, as one compressed document for its successor.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use regionwatch_engine::State;
use serde::Deserialize;

use super::Saved;
use crate::outbox::{Outbox, Stored};

/// More than SQLite would store.
const MAX_UNPACKED: u64 = 1 << 30;

pub struct Packed {
    /// Each checkpoint of a collector has a higher one.
    pub serial: u64,
    pub bytes: Vec<u8>,
}

#[derive(Deserialize)]
pub struct Checkpoint {
    pub collector: Saved,
    pub outbox: Stored,
    pub engine: State,
}

/// `engine` is its state as JSON, which the commit has made already.
pub fn pack(collector: &Saved, outbox: &Outbox, engine: &str) -> anyhow::Result<Vec<u8>> {
    let collector = serde_json::to_string(collector)?;
    let outbox = serde_json::to_string(&outbox.stored())?;
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    write!(packer, r#"{{"collector":{collector},"outbox":{outbox},"engine":{engine}}}"#)?;
    Ok(packer.finish()?)
}

/// gzip's checksum shows any part that is missing or stale.
pub fn unpack(bytes: &[u8]) -> serde_json::Result<Checkpoint> {
    let mut json = Vec::new();
    GzDecoder::new(bytes)
        .take(MAX_UNPACKED)
        .read_to_end(&mut json)
        .map_err(serde_json::Error::io)?;
    serde_json::from_slice(&json)
}
