//! A real HBase cluster, and the faults that we provoke in it. See `docs/testing.md`.

mod agent;
mod balancer;
mod client;
mod cluster;
#[path = "../../recordings/expected.rs"]
mod expected;
pub mod jars;
mod lab;
mod process;
mod record;
mod scenarios;
mod site;
mod trial;
mod yarn;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;

const CONF: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/hbase/conf");

/// How long any one step may take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// Tries until `attempt` succeeds, and panics with its last error once `patience` runs out.
fn eventually<T>(patience: Duration, mut attempt: impl FnMut() -> anyhow::Result<T>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(Instant::now() < deadline, "gave up: {error:#}"),
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    eventually(PATIENCE, || is_done().then_some(()).with_context(|| format!("waited for {what}")));
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
    out.into_owned()
}
