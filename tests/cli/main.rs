//! End-to-end tests of the binary that need no server, one file a topic.

mod agent;
mod config;
mod doctor;
mod scan;
mod host;
mod signatures;
mod support;
mod test_email;
