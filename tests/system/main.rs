//! Tests that need a real server or tool. All are ignored by default; `.ci/install/` installs what
//! they need, and `cargo test --test system -- --ignored` runs them.

mod hbase;
mod host;
#[path = "../cli/support/mod.rs"]
mod support;
