//! A collector's leadership: from winning the lease to losing it, or stopping.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::broker::{Broker, TIMEOUT};
use super::lease::{Lease, LeaseLost};
use super::{Agent, Leader, Shared, Update, Uplink, consumer};
use crate::config::{Config, Host, Http};

const RETRY: Duration = Duration::from_secs(1);
/// How long a collector that has failed leaves the lease to others.
const COOL_DOWN: Duration = Duration::from_secs(30);

/// The second agent reads nothing on this host: that reaches it through the stream, like the rest.
fn collecting(config: &Config) -> Config {
    let mut config = config.clone();
    config.state_dir.push("collector");
    (config.logs.paths, config.logs.journal_units) = (Some(Vec::new()), None);
    Config { host: Host { enabled: false, ..Host::default() }, http: Http::default(), ..config }
}

/// Stands by, and serves whenever it wins the lease, until `stop` turns true.
pub async fn run_for_leader(
    broker: &Arc<Broker>,
    host: &impl Agent,
    uplink: &Uplink,
    mut stop: watch::Receiver<bool>,
) {
    let mut lease = Lease::new(broker.clone());
    loop {
        let last_checkpoint = tokio::select! {
            won = stand_by(&mut lease, broker) => won,
            _ = stop.wait_for(|stop| *stop) => return,
        };
        let shared = Arc::new(Shared::new(last_checkpoint));
        let leadership = Leadership { broker, host, uplink, shared, agent: OnceLock::new() };
        match leadership.serve(&mut lease, &mut stop).await {
            Ok(()) => return,
            Err(error) if error.is::<LeaseLost>() => tracing::warn!("standing by: {error}"),
            Err(error) => {
                tracing::error!("cannot work as the collector: {error:#}");
                uplink.state().collector_failure = Some(format!("{error:#}"));
                let _ = timeout(COOL_DOWN, stop.wait_for(|stop| *stop)).await;
            }
        }
    }
}

async fn stand_by(lease: &mut Lease, broker: &Broker) -> Option<Vec<u8>> {
    broker.settle().await;
    let mut logged = String::new();
    loop {
        let (reason, pause) = match lease.try_to_win().await {
            Ok(Some(last_checkpoint)) => return last_checkpoint,
            Ok(None) => ("another collector holds the lease".to_owned(), lease.period().min(RETRY)),
            Err(error) => (broker.explain(&error), RETRY / 4),
        };
        if logged != reason {
            tracing::info!("standing by: {reason}");
            logged = reason;
        }
        sleep(pause).await;
    }
}

struct Leadership<'a, A> {
    broker: &'a Arc<Broker>,
    /// The agent that watches this host.
    host: &'a A,
    uplink: &'a Uplink,
    shared: Arc<Shared>,
    /// The agent that collects, once it has started.
    agent: OnceLock<A>,
}

impl<A: Agent> Leadership<'_, A> {
    /// Ok if it ended on request.
    async fn serve(
        &self,
        lease: &mut Lease,
        stop: &mut watch::Receiver<bool>,
    ) -> anyhow::Result<()> {
        let (end, ended) = watch::channel(false);
        let keep_lease = async {
            let result = self.keep_lease(lease, ended.clone()).await;
            self.shared.state().has_lost_lease = result.is_err();
            end.send_replace(true);
            result
        };
        let work = async {
            let mut ended = ended.clone();
            let until = async {
                tokio::select! {
                    _ = stop.wait_for(|stop| *stop) => {}
                    _ = ended.wait_for(|ended| *ended) => {}
                }
            };
            let result = self.work(until).await;
            end.send_replace(true);
            result
        };
        let (kept, worked) = tokio::join!(keep_lease, work);
        kept?;
        // With the last checkpoint, so that a standby takes over at once and reads nothing twice.
        let _ = timeout(TIMEOUT, self.renew(lease, true)).await;
        worked
    }

    async fn work(&self, until: impl Future) -> anyhow::Result<()> {
        let (config, shared) =
            (collecting(&self.host.setups().borrow().config), self.shared.clone());
        let agent = spawn_blocking(|| A::start_collector(config, shared)).await??;
        let agent = self.agent.get_or_init(|| agent);
        let leader = Leader::new(agent.clone(), self.shared.clone(), self.broker.clone());
        self.set_leader(Some(Arc::new(leader)));
        tracing::info!("now the active collector");
        let result = tokio::select! {
            _ = until => Ok(()),
            () = consumer::read_stream(self.broker, &self.shared, agent) => Ok(()),
            result = consumer::answer_heartbeats(self.broker, &self.shared, agent) => result,
            result = self.follow_reloads(agent) => result,
            result = self.supervise(agent) => result,
        };
        self.set_leader(None);
        let agent = agent.clone();
        let stopped = timeout(COOL_DOWN, spawn_blocking(move || agent.stop())).await;
        result?;
        stopped.context("its pipeline does not stop")??
    }

    fn set_leader(&self, leader: Option<Arc<Leader<A>>>) {
        let mut state = self.uplink.state();
        (state.is_collecting, state.collector_failure) = (leader.is_some(), None);
        self.host.set_leader(leader);
    }

    async fn follow_reloads(&self, agent: &A) -> anyhow::Result<()> {
        let mut setups = self.host.setups();
        loop {
            let config = collecting(&setups.borrow_and_update().config);
            let agent = agent.clone();
            // It reports a refusal itself.
            let _ = spawn_blocking(move || agent.reload(config)).await;
            setups.changed().await?;
        }
    }

    /// A lease that is renewed for a dead pipeline would keep the standby out.
    async fn supervise(&self, agent: &A) -> anyhow::Result<()> {
        loop {
            sleep(RETRY).await;
            ensure!(!self.shared.is_stuck(), "its pipeline is stuck");
            if agent.has_ended() {
                bail!("its pipeline has failed");
            }
        }
    }

    /// Renews the lease and hands over checkpoints. It fails only if the lease is lost.
    async fn keep_lease(
        &self,
        lease: &mut Lease,
        mut ended: watch::Receiver<bool>,
    ) -> anyhow::Result<()> {
        let mut checkpoints = self.shared.checkpoint.subscribe();
        loop {
            checkpoints.mark_unchanged();
            let has_failed = tokio::select! {
                result = self.renew(lease, false) => result?,
                _ = ended.wait_for(|ended| *ended) => return Ok(()),
            };
            let pause = if has_failed { lease.period().min(RETRY) } else { lease.period() };
            tokio::select! {
                _ = sleep(pause) => {}
                _ = checkpoints.changed(), if !has_failed => {}
                _ = ended.wait_for(|ended| *ended) => return Ok(()),
            }
        }
    }

    /// Returns whether anything failed.
    async fn renew(&self, lease: &mut Lease, release: bool) -> anyhow::Result<bool> {
        let (began, last) = (Instant::now(), self.shared.state().uploaded);
        let latest = self.shared.checkpoint.borrow().clone();
        let newer = |has_any: bool| latest.filter(|latest| latest.serial > last || !has_any);
        let result = match lease.renew(newer, release).await {
            Err(error) if error.is::<LeaseLost>() => return Err(error),
            other => other,
        };
        let mut state = self.shared.state();
        let (mut broker, mut checkpoint_failure) = (Ok(()), None);
        match result {
            Ok(uploaded) => {
                state.held_until = Some(began + self.broker.config.lease);
                match uploaded {
                    Ok(serial) => state.uploaded = serial.unwrap_or(last),
                    Err(error) => checkpoint_failure = Some(self.broker.explain(&error)),
                }
            }
            Err(error) => broker = Err(self.broker.explain(&error)),
        }
        let has_failed = broker.is_err() || checkpoint_failure.is_some();
        state.failures = if has_failed { state.failures.saturating_add(1) } else { 0 };
        let broker = broker.and(state.stream_failure.clone().map_or(Ok(()), Err));
        if let Some(agent) = self.agent.get() {
            agent.update(Update::BrokerChecked { broker, checkpoint_failure, time: crate::now() });
        }
        Ok(has_failed)
    }
}
