//! A real HBase cluster, and the faults that we provoke in it. See `docs/testing.md`.

mod client;
mod cluster;
mod jars;
mod process;
mod record;
mod scenarios;
mod site;
mod trial;
mod yarn;

use std::process::Command;
use std::time::{Duration, Instant};

const CONF: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/hbase/conf");

/// How long any one step may take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// The standard output of a command that must succeed.
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
    out.into_owned()
}
