//! Hosts, in the many ways that logs write them.

use std::net::IpAddr;

/// The host in `host,port,startcode`, `host:port`, `host/192.0.2.1:port`, `/192.0.2.1:port` or
/// `tracker_host:localhost/127.0.0.1:port`.
pub fn host_of(name: &str) -> &str {
    let name = name.strip_prefix("tracker_").unwrap_or(name).trim_start_matches('/');
    let name = name.split([',', '/']).next().unwrap_or(name);
    let host = match name.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next().unwrap_or(bracketed),
        None if name.matches(':').count() < 2 || name.parse::<IpAddr>().is_err() => {
            name.rsplit_once(':').map_or(name, |(host, _)| host)
        }
        None => name,
    };
    host.trim_end_matches('.')
}

/// The port in a server name or an address.
pub fn port_of(name: &str) -> Option<u16> {
    name.split(',').nth(1).or_else(|| Some(name.rsplit_once(':')?.1))?.parse().ok()
}

/// The address in `host/192.0.2.1:port`.
pub fn address_of(name: &str) -> Option<&str> {
    Some(host_of(name.split_once('/')?.1)).filter(|address| is_address(address))
}

/// The host without its domain. An address stays whole.
pub fn short_host(name: &str) -> &str {
    let host = host_of(name);
    if is_address(host) { host } else { host.split('.').next().unwrap_or(host) }
}

/// `rs4` and `rs4.example.com` are one host; `rs4.example.com` and `rs4.example.org` are two.
pub fn same_host(a: &str, b: &str) -> bool {
    let (a, b) = (host_of(a), host_of(b));
    a.eq_ignore_ascii_case(b)
        || a.eq_ignore_ascii_case(short_host(b))
        || b.eq_ignore_ascii_case(short_host(a))
}

pub fn is_address(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok()
}

/// Whether the name means "this host" wherever it is written.
pub fn is_loopback(host: &str) -> bool {
    short_host(host).eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// As `is_loopback`, but for the rest of 127.0.0.0/8, by which hosts on one machine are told apart.
pub fn is_localhost(host: &str) -> bool {
    is_loopback(host) && (host.starts_with("127.0.") || !host.starts_with("127."))
}

/// Whether `name` is a whole `host,port,startcode`.
pub fn is_server_name(name: &str) -> bool {
    let mut parts = name.split(',').skip(1);
    let mut next_is_number = || parts.next().is_some_and(|part| part.parse::<u64>().is_ok());
    next_is_number() && next_is_number() && parts.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_found_in_every_form() {
        for name in [
            "rs1.example.com",
            "rs1.example.com,16020,1700000000000",
            "rs1.example.com:16020",
            "rs1.example.com/192.0.2.1:16020",
            "tracker_rs1.example.com:localhost/127.0.0.1:40123",
        ] {
            assert_eq!((host_of(name), short_host(name)), ("rs1.example.com", "rs1"), "{name}");
        }
        assert_eq!(short_host("/192.0.2.1:50010"), "192.0.2.1");
        assert_eq!(host_of("[2001:db8::1]:2181"), "2001:db8::1");
        assert_eq!(address_of("rs1/192.0.2.1:16020"), Some("192.0.2.1"));
    }

    #[test]
    fn a_short_name_matches_its_long_one_only() {
        assert!(same_host("RS4", "rs4.example.com,16020,1"));
        assert!(!same_host("rs4.example.org", "rs4.example.com"));
        assert!(!same_host("192", "192.0.2.1"));
    }
}
