//! All that a diagnosis looks at.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::Duration;

use regionwatch_patterns::{Catalogue, Daemon, Role, Time};

use crate::cluster::{Cluster, Losses};
use crate::memory::Memory;
use crate::stack::Liveness;
use crate::topology::{Instance, Instances, Topology};

/// How far the clocks of two hosts may differ. HBase refuses a server beyond this.
pub const CLOCK_SLACK: Duration = Duration::from_secs(30);
/// Threads of one daemon report an effect and its cause in either order.
pub const THREAD_SLACK: Duration = Duration::from_secs(3);

pub struct Context<'a> {
    pub(super) catalogue: &'a Catalogue,
    pub(super) memory: &'a Memory,
    pub(super) cluster: &'a Cluster,
    pub(super) liveness: &'a Liveness,
    pub(super) topology: Topology<'a>,
    /// The present, or the end of the logs.
    pub(super) now: Option<Time>,
    /// More may still arrive.
    pub(super) live: bool,
    pub(super) since: Option<Time>,
    /// Only part of the logs was asked for, so what has no time cannot be known to be in it.
    pub(super) windowed: bool,
    /// What ended before this time has been concluded, except the groups with these keys.
    pub concluded: Option<(Time, BTreeSet<u64>)>,
    /// The diagnosis is to list each group's finding too.
    pub is_itemised: bool,
    losses: OnceCell<Losses>,
}

impl<'a> Context<'a> {
    pub fn new(
        catalogue: &'a Catalogue,
        memory: &'a Memory,
        cluster: &'a Cluster,
        liveness: &'a Liveness,
        now: Option<Time>,
        (since, until): (Option<Time>, Option<Time>),
    ) -> Context<'a> {
        Context {
            topology: Topology::new(memory, catalogue),
            catalogue,
            memory,
            cluster,
            liveness,
            live: now.is_some(),
            now: now.or(memory.logs.end),
            since,
            windowed: since.or(until).is_some(),
            concluded: None,
            is_itemised: false,
            losses: OnceCell::new(),
        }
    }

    pub(super) fn losses(&self) -> &Losses {
        self.losses.get_or_init(|| self.cluster.losses())
    }

    pub(super) fn instances(&self) -> &Instances<'a> {
        &self.topology.instances
    }

    pub(super) fn instance(&self, index: usize) -> &Instance<'a> {
        &self.topology.instances.all[index]
    }

    pub(super) fn role(&self, role: Daemon) -> Option<&'a Role> {
        self.catalogue.role(role)
    }

    /// Whether a running agent must still wait for what may follow `time`.
    pub(super) fn is_waiting(&self, time: Time, wait: Duration) -> bool {
        self.live && self.now < Some(time + wait)
    }
}
