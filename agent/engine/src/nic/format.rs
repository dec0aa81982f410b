//! How the NIC monitor is stored. Once that is released, a change needs a migration.

use std::collections::BTreeMap;

use regionwatch_patterns::Time;

use super::window::Window;
use super::{Counters, Host, Link, Monitor, Sample, Tcp};
use crate::records::stored;

stored! {
    #[derive(Default)]
    #[serde(default)]
    struct Monitor {
        hosts: BTreeMap<String, Host>,
    }

    struct Host {
        last: Sample,
        links: BTreeMap<String, Link>,
        tcp: Window<Tcp>,
        errors: Window<u64>,
    }

    struct Link {
        recent: Window<Counters>,
        last_up: Option<Time>,
        best_speed: Option<(u32, Time)>,
    }
}
