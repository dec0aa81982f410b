//! Saved `status 'detailed'` output and REST cluster status, on to a plan.
#![no_main]

use regionwatch_engine::cluster::read::cluster_status;
use regionwatch_engine::{Engine, Settings};
use regionwatch_patterns::Catalogue;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(snapshot) = cluster_status(&String::from_utf8_lossy(bytes)) {
        let mut engine = Engine::new(Catalogue::builtin(), Settings::default());
        engine.cluster_mut().observe_snapshot(snapshot);
        engine.report(None);
    }
});
