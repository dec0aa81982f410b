//! All that a collector knows, as one compressed document for its successor.

use std::io::{BufWriter, Read};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use regionwatch_engine::State;
use serde::{Deserialize, Serialize};

use super::Saved;
use crate::outbox::{Outbox, Stored};

/// More than SQLite would store.
const MAX_UNPACKED: u64 = 1 << 30;

pub struct Packed {
    /// Each checkpoint of a collector has a higher one.
    pub serial: u64,
    pub bytes: Vec<u8>,
}

/// It is read as values and written from references.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint<C = Saved, E = State> {
    pub collector: C,
    pub outbox: Stored,
    pub engine: E,
}

pub fn pack(collector: &Saved, outbox: &Outbox, engine: &State) -> anyhow::Result<Vec<u8>> {
    let mut packer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    serde_json::to_writer(&mut packer, &Checkpoint { collector, outbox: outbox.stored(), engine })?;
    Ok(packer.into_inner()?.finish()?)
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
