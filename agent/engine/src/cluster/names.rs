//! The names of servers and regions, as HBase 0.20 to 3.0 print them.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use regionwatch_patterns::region::{FullRegionName, unescape};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MAX_HOST: usize = 255;
const MAX_TABLE: usize = 512;

/// `host,port,startcode`. A parsed name is safe in a URL and between quotes in the shell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerName<'a> {
    pub host: &'a str,
    pub port: u16,
    /// When the server started, in ms since 1970.
    pub start_code: i64,
}

impl<'a> ServerName<'a> {
    pub fn parse(name: &'a str) -> Option<ServerName<'a>> {
        let (host, rest) = name.split_once(',')?;
        let (port, start_code) = rest.split_once(',')?;
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte);
        let valid = (1..=MAX_HOST).contains(&host.len())
            && host.bytes().all(plain)
            && is_number(port.as_bytes())
            && is_number(start_code.as_bytes());
        valid.then_some(())?;
        Some(ServerName { host, port: port.parse().ok()?, start_code: start_code.parse().ok()? })
    }

    /// What a server keeps across restarts.
    pub fn address(&self) -> (&'a str, u16) {
        (self.host, self.port)
    }
}

fn is_number(text: &[u8]) -> bool {
    (1..=20).contains(&text.len()) && text.iter().all(u8::is_ascii_digit)
}

/// A region's encoded name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RegionId {
    /// In 0.20, and for the catalog regions ever since.
    Jenkins(u32),
    Md5(u64, u64),
}

impl RegionId {
    const ROOT: RegionId = RegionId::Jenkins(70_236_052);
    const OLD_META: RegionId = RegionId::Jenkins(1_028_785_192);
    const META: RegionId = RegionId::Jenkins(1_588_230_740);
    /// The master's private store from 2.3 on: logged like a region, but on no region server.
    pub(super) const MASTER_STORE: RegionId =
        RegionId::Md5(0x1595_e783_b53d_99cd, 0x5eef_43b6_debb_2682);

    fn from_bytes(name: &[u8]) -> Option<RegionId> {
        match name.as_chunks() {
            ([high, low], []) => Some(RegionId::Md5(hex(high)?, hex(low)?)),
            _ if is_number(name) => str::from_utf8(name).ok()?.parse().ok().map(RegionId::Jenkins),
            _ => None,
        }
    }

    pub(crate) fn is_meta(self) -> bool {
        self == RegionId::META || self == RegionId::OLD_META
    }
}

impl FromStr for RegionId {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<RegionId, &'static str> {
        RegionId::from_bytes(text.as_bytes()).ok_or("not an encoded region name")
    }
}

/// Without a branch: a hash's digits and letters come in no order that a processor could guess.
fn hex(digits: &[u8; 16]) -> Option<u64> {
    const VALUES: [u8; 256] = {
        let (mut values, mut value) = ([u8::MAX; 256], 0);
        while value < 16 {
            values[b"0123456789abcdef"[value] as usize] = value as u8;
            values[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        values
    };
    let values = digits.iter().map(|digit| u64::from(VALUES[usize::from(*digit)]));
    let (number, all) = values.fold((0, 0), |(n, all), value| (n << 4 | value, all | value));
    (all < 16).then_some(number)
}

impl fmt::Display for RegionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RegionId::Jenkins(hash) => write!(f, "{hash}"),
            RegionId::Md5(high, low) => write!(f, "{high:016x}{low:016x}"),
        }
    }
}

impl Serialize for RegionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RegionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<RegionId, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// What a region's name tells.
#[derive(Clone, Debug, PartialEq)]
pub struct RegionName {
    pub id: RegionId,
    table: Option<CompactString>,
    /// A hash of table, start key and creation time, which the replicas of a region share.
    pub range: Option<u32>,
    /// It is a secondary replica.
    pub replica: bool,
}

impl RegionName {
    /// Reads an encoded name, or a full one with its key escaped as in logs.
    pub fn parse(text: &str) -> Option<RegionName> {
        match text.parse() {
            Ok(id) => Some(RegionName::encoded(id)),
            Err(_) => RegionName::from_bytes(&unescape(text.as_bytes())),
        }
    }

    /// Reads `table,startkey,id`, with or without `_replica` and `.encoded.` after it.
    pub fn from_bytes(name: &[u8]) -> Option<RegionName> {
        let name = FullRegionName::split(name)?;
        let tail = name.suffix;
        let id = match tail.iter().position(|&byte| byte == b'.') {
            Some(dot) => {
                let end = tail.iter().rposition(|&byte| byte != b'.')?;
                RegionId::from_bytes(tail.get(dot + 1..=end)?)?
            }
            None => RegionId::Jenkins(name.old_encoded()),
        };
        let (range, replica) = (Some(name.range()), tail.starts_with(b"_"));
        let named = RegionName { id, table: None, range, replica };
        Some(named.in_table(str::from_utf8(name.table).ok()?)).filter(|n| n.table.is_some())
    }

    pub fn encoded(id: RegionId) -> RegionName {
        let table = match id {
            RegionId::ROOT => Some("-ROOT-".into()),
            RegionId::OLD_META => Some(".META.".into()),
            RegionId::META => Some("hbase:meta".into()),
            _ => None,
        };
        RegionName { id, table, range: None, replica: false }
    }

    /// Names the table, if `table` can be the name of one.
    pub fn in_table(mut self, table: &str) -> RegionName {
        let table = table.strip_prefix("default:").unwrap_or(table);
        let plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ':');
        if (1..=MAX_TABLE).contains(&table.len()) && table.chars().all(plain) {
            self.table = Some(table.into());
        }
        self
    }

    pub fn table(&self) -> Option<&str> {
        self.table.as_deref()
    }
}

/// Whether HBase itself owns a table.
pub(crate) fn is_system_table(table: &str) -> bool {
    table.starts_with("hbase:") || ["-ROOT-", ".META.", "_acl_"].contains(&table)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEX: &str = "00000000000000000000000000000a1b";

    fn parse(name: &str) -> RegionName {
        RegionName::parse(name).unwrap_or_else(|| panic!("{name} was refused"))
    }

    #[test]
    fn old_names_hash_to_the_encoded_names_that_hbase_gives_them() {
        assert_eq!(parse("-ROOT-,,0").id, RegionId::ROOT);
        assert_eq!(parse(".META.,,1").id, RegionId::OLD_META);
        assert_eq!(parse("hbase:meta,,1").id, RegionId::META);
        assert_eq!(parse("hbase:meta,,1.1588230740").id, RegionId::META);
        assert_eq!(parse(r"t,a\x21b,17").id, parse("t,a!b,17").id);
    }

    #[test]
    fn start_keys_may_hold_anything() {
        for key in ["", "a,b", "x. y'\"", r"\x00\xFF\x", "9.9,1."] {
            let name = parse(&format!("shop:orders,{key},1700000000000.{HEX}."));
            assert_eq!((name.table(), name.id.to_string()), (Some("shop:orders"), HEX.into()));
        }
    }

    #[test]
    fn a_redacted_name_is_the_same_region() {
        for key in ["k", "a,b", "Smith, J", r"\x00\x2C"] {
            let name = format!("shop:orders,{key},1700000000000");
            let read = |name: &str| {
                let redacted = regionwatch_patterns::redact(name);
                assert!(redacted.starts_with("shop:orders,[key:"), "{redacted}");
                parse(&redacted)
            };
            assert_eq!(read(&name).id, parse(&name).id);
            for name in [format!("{name}.{HEX}."), format!("{name}_0001.{HEX}.")] {
                assert_eq!(read(&name), parse(&name));
            }
        }
    }

    #[test]
    fn replicas_share_a_range() {
        let primary = parse(&format!("t,k,17.{HEX}."));
        let copy = parse(&format!("t,k,17_0001.{}.", "f".repeat(32)));
        assert_eq!((primary.range, primary.replica, copy.replica), (copy.range, false, true));
        assert_ne!(primary.range, parse(&format!("t,l,17.{HEX}.")).range);
    }

    #[test]
    fn other_text_is_no_name() {
        for text in ["", "info", "leases", "a,b", "a,b,c", "t,,1.xyz.", "a b,,1", "+1", "t,,é"] {
            assert_eq!(RegionName::parse(text), None, "{text}");
        }
        for text in ["null", "h,1", "h',1,2", "h/x,1,2", "h,99999,2", "h,1,-2", ",1,2", "h,1,2 "] {
            assert_eq!(ServerName::parse(text), None, "{text}");
        }
    }
}
