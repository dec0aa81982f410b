//! What daemons' web ports send: settings, links, listings of logs, and beans.
#![no_main]

use regionwatch_engine::stack::read;
use regionwatch_patterns::Daemon;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let page = String::from_utf8_lossy(bytes);
    read::Settings::parse(&page).daemons();
    read::linked(&page);
    read::workers(&page, false);
    read::hdfs_note(&page);
    read::reply(Daemon::NameNode, &page);
    assert!(read::log_names(&page).iter().all(|name| !name.contains('/') && name != ".."));
});
