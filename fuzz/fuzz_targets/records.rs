//! Any bytes, cut anywhere, through the reader and on to a report.
#![no_main]

use std::path::Path;

use regionwatch_engine::{Engine, Settings};
use regionwatch_patterns::{Catalogue, End, ReadOptions, Reader, Time, fold_repeats};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let options = ReadOptions { zone, now: Time(1 << 41), host: None };
    let mut reader = Reader::new(Catalogue::builtin(), Path::new("x.log"), options);
    reader.clone().records(bytes);

    let mut events = Vec::new();
    let first = reader.read(&bytes[..bytes.len() / 2], End::More, &mut events);
    let second = reader.read(&bytes[first..], End::Final, &mut events);
    assert_eq!(first + second, bytes.len());

    let mut engine = Engine::new(Catalogue::builtin(), Settings::default());
    for event in fold_repeats(events) {
        assert!(!event.text.contains(|c: char| c.is_control() && c != '\n'));
        engine.observe(&event);
    }
    engine.report(None);
});
