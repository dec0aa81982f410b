//! The outbox, and the tasks that send from it.

use regionwatch_patterns::Time;

use super::handle::{Handle, Message};
use super::member::Member;
use crate::config::{Alerts, Config};
use crate::outbox::{Outbox, Stored};

pub struct Alerting {
    pub outbox: Outbox,
    /// A temporary agent has no channels.
    is_temporary: bool,
    runtime: tokio::runtime::Handle,
}

impl Alerting {
    pub fn open(
        config: &Config,
        member: &Member,
        stored: Stored,
        is_temporary: bool,
        runtime: tokio::runtime::Handle,
    ) -> Alerting {
        let outbox = Outbox::new(channels(config, member, is_temporary), stored);
        Alerting { outbox, is_temporary, runtime }
    }

    pub fn reconfigure(&mut self, config: &Config, member: &Member) {
        self.outbox.reconfigure(channels(config, member, self.is_temporary));
    }

    /// Starts what is due. Each result comes back through `handle`.
    pub fn send(&mut self, handle: &Handle, now: Time) {
        let is_healthy = handle.published().agent.problems.is_empty();
        for job in self.outbox.jobs(is_healthy, now) {
            let handle = handle.clone();
            self.runtime.spawn(async move { handle.post(Message::Sent(job.run().await)) });
        }
    }
}

fn channels(config: &Config, member: &Member, is_temporary: bool) -> Config {
    let config = config.clone();
    if !is_temporary {
        return member.channels(config);
    }
    let mut config = Config { alerts: Alerts::default(), ..config };
    config.remove_channels();
    config
}
