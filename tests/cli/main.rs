//! End-to-end tests of the binary that need no server, one file a topic.

mod config;
mod support;
mod test_email;
