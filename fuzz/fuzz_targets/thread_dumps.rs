//! Thread dumps in any of their formats.
#![no_main]

use regionwatch_patterns::threads::{common_blocker, lock_cycle};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dump = String::from_utf8_lossy(bytes);
    let _ = (lock_cycle(&dump), common_blocker(&dump));
});
