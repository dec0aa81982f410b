//! Tests that need a real server or tool. All are ignored by default; `.ci/install/` installs what
//! they need, and `cargo test --test system -- --ignored` runs them.

mod agent;
mod alertmanager;
mod dashboard;
mod fleet;
mod hbase;
mod host;
mod mail;
mod page;
mod provenance;
mod receivers;
mod secure_polling;
#[path = "../cli/support/mod.rs"]
mod support;
