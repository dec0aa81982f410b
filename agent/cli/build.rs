//! Packs the demo's recording. As plain text it would add to the memory of every running agent.

use std::fs::File;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

const RECORDING: &str = "tests/recordings/demo/logs";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={RECORDING}");
    let packed = File::create(Path::new(&std::env::var("OUT_DIR")?).join("demo.tar.gz"))?;
    let mut archive = tar::Builder::new(GzEncoder::new(packed, Compression::best()));
    archive.mode(tar::HeaderMode::Deterministic);
    let mut logs = std::fs::read_dir(RECORDING)?.collect::<Result<Vec<_>, _>>()?;
    logs.sort_by_key(|log| log.file_name());
    for log in logs {
        archive.append_path_with_name(log.path(), log.file_name())?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}
