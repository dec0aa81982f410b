//! Turns log bytes into records, and records into events.
//!
//! A [`Reader`] cuts bytes into whole records (`layout`), finds candidates by their literals
//! (`search`), confirms them with regexes (`matcher`), and says when and by whom each was written.
//! The rules are the TOML files in `signatures/`.

mod catalogue;
mod causes;
mod checks;
mod common_fields;
mod daemon;
mod ends;
mod event;
mod excerpt;
mod fact;
mod fields;
mod fold;
mod header;
mod layout;
mod matcher;
mod names;
mod origin;
mod placeholders;
mod reader;
mod redact;
pub mod region;
mod role;
pub mod rotation;
mod samples;
mod search;
mod signature;
mod template;
#[cfg(test)]
mod tests;
pub mod threads;
mod time;

pub use catalogue::{Catalogue, CatalogueError};
pub use causes::{Confidence, Join, Link, Note, Selection};
pub use daemon::Daemon;
pub use ends::LogStamp;
pub use event::{Event, EventKind, Severity};
pub use fact::{Fact, FactKind};
pub use fields::Fields;
pub use fold::fold_repeats;
pub use header::{Header, Level};
pub use layout::{End, MAX_RECORD};
pub use matcher::UNRECOGNISED;
pub use names::{
    address_of, host_of, is_address, is_localhost, is_loopback, is_server_name, port_of, same_host,
    short_host,
};
pub use origin::Origin;
pub use reader::{Bounds, Limit, ReadOptions, Reader, ReaderState, Record};
pub use redact::{clean, redact};
pub use role::{Component, Role};
pub use samples::SampleResults;
pub use signature::{
    Advice, Blames, Check, Measure, Sample, Signature, Trait, Traits, Trigger, Unit,
};
pub use template::{exception_template, innermost_exception};
pub use time::{Time, spoken};
