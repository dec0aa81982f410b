//! How what probes have found is stored. Once that is released, a change needs a migration.

use regionwatch_patterns::{Daemon, Time};

use super::liveness::{Answer, Known, Probe, Standing};
use crate::records::stored;

stored! {
    struct Known {
        probe: Probe,
        answered: Option<Answer>,
        is_overdue: bool,
        #[serde(skip)]
        is_asked: bool,
        #[serde(skip)]
        blacked_out: Time,
    }

    struct Probe {
        role: Daemon,
        host: String,
        port: u16,
        server: Option<String>,
        address: Option<String>,
        url: String,
        answer: Answer,
        since: Time,
        failures: u32,
        standing: Standing,
        closed_since: Option<Time>,
        note: Option<String>,
    }

    #[serde(rename_all = "kebab-case")]
    enum Answer {
        Unreachable,
        Silent,
        Refused,
        NotServing,
        Standby,
        Serving,
    }

    #[serde(rename_all = "kebab-case")]
    enum Standing {
        Unknown,
        Leaving,
        Retired,
        InTouch,
    }
}
