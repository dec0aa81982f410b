//! Capacity rule files.
#![no_main]

use regionwatch_engine::balance::Capacity;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(capacity) = Capacity::parse(&String::from_utf8_lossy(bytes), 200) {
        let _ = (capacity.limit("rs1.example.com"), capacity.warnings(&["rs1", "rs2.example.com"]));
    }
});
