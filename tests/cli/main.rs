//! End-to-end tests of the binary that need no server, one file a topic.

mod agent;
mod alerts;
mod balance;
mod channels;
mod config;
mod dashboard;
mod doctor;
mod host;
mod http;
mod imports;
mod packaging;
mod polling;
mod recordings;
mod replies;
mod report;
mod scan;
mod signatures;
mod stack;
mod store;
mod support;
mod test_email;
mod upgrade;
