//! A collector's time in office: from winning the lease to losing it, or stopping.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use regionwatch_engine::protocol::{Request, Response};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::broker::{Broker, TIMEOUT};
use super::lease::{Deposed, Lease};
use super::{Desk, News, Uplink, intake, logs};
use crate::agent::{self, Handle};
use crate::config::{Config, Host, Http};

const RETRY: Duration = Duration::from_secs(1);
/// How long a collector that has failed leaves the lease to others.
const PENANCE: Duration = Duration::from_secs(30);

/// The collector at work. While there is one, this host's socket and HTTP listener speak for it.
pub struct Seat {
    pub agent: Handle,
    desk: Arc<Desk>,
    broker: Arc<Broker>,
    pages: logs::Pages,
}

impl Seat {
    pub async fn answer(&self, request: Request) -> Response {
        let writes = request.writes();
        let response = match request {
            Request::Logs(query) => {
                return self.pages.tail(&self.broker, &self.agent.report(), query).await;
            }
            Request::Context(query) => return logs::context(&self.broker, query).await,
            other => self.agent.answer_alone(other).await,
        };
        let shared = async {
            while !self.desk.is_shared() {
                sleep(RETRY / 50).await;
            }
        };
        match response {
            Response::Done(text) if writes && timeout(TIMEOUT, shared).await.is_err() => {
                Response::Done(text + " A standby will not know of it until the broker is back.")
            }
            other => other,
        }
    }
}

/// The second agent reads nothing on this host: that reaches it through the stream, like the rest.
fn collecting(config: &Config) -> Config {
    let mut config = config.clone();
    config.state_dir.push("collector");
    config.logs.paths = Some(Vec::new());
    Config { host: Host { enabled: false, ..Host::default() }, http: Http::default(), ..config }
}

/// Stands by, and serves whenever it wins the lease, until `stop` turns true.
pub async fn compete(
    broker: &Arc<Broker>,
    host: &Handle,
    uplink: &Uplink,
    mut stop: watch::Receiver<bool>,
) {
    let mut lease = Lease::new(broker.clone());
    loop {
        let inheritance = tokio::select! {
            won = stand_by(&mut lease, broker) => won,
            _ = stop.wait_for(|stop| *stop) => return,
        };
        let desk = Arc::new(Desk::default());
        desk.state().inheritance = inheritance;
        let term = Term { broker, host, uplink, desk, agent: OnceLock::new() };
        match term.serve(&mut lease, &mut stop).await {
            Ok(()) => return,
            Err(error) if error.is::<Deposed>() => tracing::warn!("standing by: {error}"),
            Err(error) => {
                tracing::error!("cannot work as the collector: {error:#}");
                uplink.state().collector_failure = Some(format!("{error:#}"));
                let _ = timeout(PENANCE, stop.wait_for(|stop| *stop)).await;
            }
        }
    }
}

async fn stand_by(lease: &mut Lease, broker: &Broker) -> Option<Vec<u8>> {
    broker.settle().await;
    let mut said = String::new();
    loop {
        let (saying, pause) = match lease.try_to_win().await {
            Ok(Some(inheritance)) => return inheritance,
            Ok(None) => ("another collector holds the lease".to_owned(), lease.period().min(RETRY)),
            Err(error) => (broker.explain(&error), RETRY / 4),
        };
        if said != saying {
            tracing::info!("standing by: {saying}");
            said = saying;
        }
        sleep(pause).await;
    }
}

struct Term<'a> {
    broker: &'a Arc<Broker>,
    /// The agent that watches this host.
    host: &'a Handle,
    uplink: &'a Uplink,
    desk: Arc<Desk>,
    /// The agent that collects, once it has started.
    agent: OnceLock<Handle>,
}

impl Term<'_> {
    /// Ok if it ended on request.
    async fn serve(
        &self,
        lease: &mut Lease,
        stop: &mut watch::Receiver<bool>,
    ) -> anyhow::Result<()> {
        let (end, ended) = watch::channel(false);
        let keep = async {
            let result = self.keep(lease, ended.clone()).await;
            self.desk.state().is_deposed = result.is_err();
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
        let (kept, worked) = tokio::join!(keep, work);
        kept?;
        // With the last checkpoint, so that a standby takes over at once and reads nothing twice.
        let _ = timeout(TIMEOUT, self.renew(lease, true)).await;
        worked
    }

    async fn work(&self, until: impl Future) -> anyhow::Result<()> {
        let (config, desk) = (collecting(&self.host.setup().config), self.desk.clone());
        let agent = spawn_blocking(|| agent::start_collector(config, desk)).await??;
        let agent = self.agent.get_or_init(|| agent);
        let (desk, broker) = (self.desk.clone(), self.broker.clone());
        let seat = Seat { agent: agent.clone(), desk, broker, pages: logs::Pages::default() };
        self.take_seat(Some(Arc::new(seat)));
        tracing::info!("at work as the collector");
        let result = tokio::select! {
            _ = until => Ok(()),
            () = intake::read_stream(self.broker, &self.desk, agent) => Ok(()),
            result = intake::answer_beats(self.broker, &self.desk, agent) => result,
            result = self.follow_reloads(agent) => result,
            result = self.watch_over(agent) => result,
        };
        self.take_seat(None);
        let agent = agent.clone();
        let stopped = timeout(PENANCE, spawn_blocking(move || agent.stop())).await;
        result?;
        stopped.context("its pipeline does not stop")??
    }

    fn take_seat(&self, seat: Option<Arc<Seat>>) {
        let mut state = self.uplink.state();
        (state.is_collecting, state.collector_failure) = (seat.is_some(), None);
        self.host.set_seat(seat);
    }

    async fn follow_reloads(&self, agent: &Handle) -> anyhow::Result<()> {
        let mut setups = self.host.setups();
        loop {
            let config = collecting(&setups.borrow_and_update().config);
            let agent = agent.clone();
            // It reports a refusal itself.
            let _ = spawn_blocking(move || agent.reload(Ok(config))).await;
            setups.changed().await?;
        }
    }

    /// A lease that is renewed for a dead pipeline would keep the standby out.
    async fn watch_over(&self, agent: &Handle) -> anyhow::Result<()> {
        loop {
            sleep(RETRY).await;
            ensure!(!self.desk.is_stuck(), "its pipeline is stuck");
            if agent.has_ended() {
                bail!("its pipeline has failed");
            }
        }
    }

    /// Renews the lease and hands over checkpoints. It fails only by being deposed.
    async fn keep(
        &self,
        lease: &mut Lease,
        mut ended: watch::Receiver<bool>,
    ) -> anyhow::Result<()> {
        let mut checkpoints = self.desk.checkpoint.subscribe();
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
        let (began, shared) = (Instant::now(), self.desk.state().shared);
        let latest = self.desk.checkpoint.borrow().clone();
        let newer = |has_any: bool| latest.filter(|latest| latest.serial > shared || !has_any);
        let result = match lease.renew(newer, release).await {
            Err(error) if error.is::<Deposed>() => return Err(error),
            other => other,
        };
        let mut state = self.desk.state();
        let (mut broker, mut checkpoint_failure) = (Ok(()), None);
        match result {
            Ok(uploaded) => {
                state.held_until = Some(began + self.broker.config.lease);
                match uploaded {
                    Ok(serial) => state.shared = serial.unwrap_or(shared),
                    Err(error) => checkpoint_failure = Some(self.broker.explain(&error)),
                }
            }
            Err(error) => broker = Err(self.broker.explain(&error)),
        }
        let has_failed = broker.is_err() || checkpoint_failure.is_some();
        state.failures = if has_failed { state.failures.saturating_add(1) } else { 0 };
        let broker = broker.and(state.intake_failure.clone().map_or(Ok(()), Err));
        if let Some(agent) = self.agent.get() {
            agent.tell(News::Call { broker, checkpoint_failure, time: crate::now() });
        }
        Ok(has_failed)
    }
}
