//! One reading of a host's network counters.

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub host: String,
    pub time: Time,
    pub interfaces: Vec<Interface>,
    /// None where the kernel's TCP counters cannot be read.
    pub tcp: Option<Tcp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub name: String,
    pub mtu: Option<u32>,
    /// None where the driver does not know, as in most virtual machines.
    pub speed_mbps: Option<u32>,
    pub half_duplex: bool,
    /// None while an administrator has it down.
    pub carrier: Option<bool>,
    pub role: Role,
    pub counters: Counters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Plain,
    /// Its counters and speed are the sums of its members'.
    Bond,
    BondMember,
    /// A bond's spare link, which drops all that it receives.
    BondBackup,
}

/// Totals since the interface was made, or what they grew by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    /// Received and sent.
    pub packets: u64,
    /// Received and sent. It includes the next two.
    pub errors: u64,
    pub crc_errors: u64,
    pub carrier_errors: u64,
    /// Lost for lack of room in the card or the send queue.
    pub overruns: u64,
    /// Includes frames of protocols that nothing listens for, which are harmless.
    pub rx_dropped: u64,
    pub link_downs: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tcp {
    pub sent: u64,
    pub retransmitted: u64,
    /// Retransmits that show no loss: calls to a host that is down, and segments that had arrived.
    pub excused: u64,
}

/// A set of counters that only grow.
pub(super) trait Tally: Copy + Default {
    fn combine(self, other: Self, each: impl Fn(u64, u64) -> Option<u64>) -> Option<Self>;

    /// None after a reset or a wrap, when the growth cannot be known.
    fn grown_since(self, earlier: Self) -> Option<Self> {
        self.combine(earlier, u64::checked_sub)
    }

    fn plus(self, other: Self) -> Self {
        self.combine(other, u64::checked_add).unwrap_or(self)
    }
}

impl Tally for Counters {
    fn combine(self, other: Self, each: impl Fn(u64, u64) -> Option<u64>) -> Option<Self> {
        Some(Counters {
            packets: each(self.packets, other.packets)?,
            errors: each(self.errors, other.errors)?,
            crc_errors: each(self.crc_errors, other.crc_errors)?,
            carrier_errors: each(self.carrier_errors, other.carrier_errors)?,
            overruns: each(self.overruns, other.overruns)?,
            rx_dropped: each(self.rx_dropped, other.rx_dropped)?,
            link_downs: each(self.link_downs, other.link_downs)?,
        })
    }
}

impl Tally for Tcp {
    fn combine(self, other: Self, each: impl Fn(u64, u64) -> Option<u64>) -> Option<Self> {
        Some(Tcp {
            sent: each(self.sent, other.sent)?,
            retransmitted: each(self.retransmitted, other.retransmitted)?,
            excused: each(self.excused, other.excused)?,
        })
    }
}

impl Tally for u64 {
    fn combine(self, other: u64, each: impl Fn(u64, u64) -> Option<u64>) -> Option<u64> {
        each(self, other)
    }
}
