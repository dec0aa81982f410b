//! Names of files, hosts, servers and regions.
#![no_main]

use regionwatch_engine::cluster::{RegionName, ServerName};
use regionwatch_patterns::{Origin, address_of, host_of, port_of, redact, same_host, short_host};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let name = String::from_utf8_lossy(bytes);
    Origin::from_path(std::path::Path::new(&*name));
    assert!(host_of(&name).starts_with(short_host(&name)) && same_host(&name, &name));
    let _ = (address_of(&name), port_of(&name), redact(&name));
    let _ = (ServerName::parse(&name), RegionName::parse(&name), RegionName::from_bytes(bytes));
});
