//! Asks the cluster about itself. This file has the active master asked for its servers, and each
//! server for its regions. `stack` watches every daemon, and `pull` reads their logs.

mod ask;
mod capacity;
mod directory;
mod probe;
mod pull;
mod stack;
mod stall;
mod web;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use regionwatch_engine::balance::Capacity;
use regionwatch_engine::cluster::{ServerSample, Snapshot, read};
use regionwatch_engine::report::{self, Source};
use regionwatch_engine::stack::Probe;
use regionwatch_engine::{Condition, Engine};
use regionwatch_patterns::{Time, clean};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Interval, MissedTickBehavior};

use crate::config::Hbase;
use crate::sink::{Pulled, Sink};
use ask::{Asker, Overview, Target};
pub use pull::IsReadElsewhere;
use stack::Stack;
use stall::StallWatch;

/// Servers asked at once. Those that failed last time take turns among themselves, so that they
/// delay no other.
const AT_ONCE: usize = 16;
/// Answers are passed on in batches, because each batch costs a pass over every region.
const BATCH_WINDOW: Duration = Duration::from_millis(250);
/// A hung backup master holds up a single poll no longer than this.
const LINKS_WAIT: Duration = Duration::from_secs(3);
/// Edges that read the same logs have said so by now.
const EDGES_REPORT: Duration = Duration::from_secs(30);

pub enum Update {
    Probes(Option<Vec<Probe>>),
    Snapshot(Box<Snapshot>),
    Conditions { source: &'static str, conditions: Vec<Condition> },
    Capacity(Capacity),
}

/// Reads saved `status 'detailed'` output or REST cluster status.
pub fn read_status(path: &Path) -> anyhow::Result<Snapshot> {
    let read = || anyhow::Ok(read::cluster_status(&crate::text::read(path)?)?);
    read().with_context(|| format!("cannot use {} as the cluster's status", path.display()))
}

/// Asks the whole cluster once. A server that does not answer is noted in the snapshot.
pub fn once(config: &Hbase) -> anyhow::Result<Snapshot> {
    let snapshot = block_on(async {
        let stack = Arc::new(Stack::new(config)?);
        let asker = &Asker::new(stack.clone())?;
        // A backup names the active master, and that one its servers' web ports.
        for _ in 0..2 {
            let masters = stack.directory().masters();
            let reads =
                masters.iter().map(|url| tokio::time::timeout(LINKS_WAIT, stack.read_links(url)));
            futures_util::future::join_all(reads).await;
            if stack.directory().masters() == masters {
                break;
            }
        }
        let Overview { mut snapshot, to_ask } = asker.overview().await?;
        let ask = |target: Target| async move { (asker.server(&target).await, target.name) };
        let mut answers = futures_util::stream::iter(to_ask).map(ask).buffer_unordered(AT_ONCE);
        while let Some((answer, name)) = answers.next().await {
            match answer {
                Ok((sample, _)) => snapshot.servers.push(sample),
                Err(error) => snapshot.silent.push((name, describe(&error))),
            }
        }
        anyhow::Ok(snapshot)
    });
    snapshot.context("cannot ask the cluster")
}

/// Finds every daemon once, and reads their states and their logs into `engine`.
pub fn pull_once(
    config: &Hbase,
    engine: &mut Engine,
    input: &mut report::Input,
    is_read_elsewhere: IsReadElsewhere,
) -> anyhow::Result<Pulled> {
    block_on(async {
        let stack = Stack::new(config)?;
        stack.survey().await;
        engine.observe_probes(Some(stack.directory().probes()));
        Ok(pull::scan(&stack, engine, input, is_read_elsewhere).await)
    })
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs cannot be cancelled.
    runtime.shutdown_background();
    result
}

/// Polls the cluster, pulls its logs into `sink` and watches the capacity rules until it is dropped.
pub async fn run(
    config: Hbase,
    send: impl Fn(Update),
    sink: &Sink,
    is_read_elsewhere: IsReadElsewhere<'_>,
) {
    let cluster = async {
        for source in ["gauges", "pull"] {
            send(Update::Conditions { source, conditions: Vec::new() });
        }
        if config.masters.is_empty() && config.daemons.is_empty() {
            send(Update::Probes(None));
        }
        let report = |conditions| send(Update::Conditions { source: "hbase", conditions });
        if config.masters.is_empty() && config.rest.is_none() && config.daemons.is_empty() {
            return report(Vec::new());
        }
        let stack = match Stack::new(&config) {
            Ok(stack) => Arc::new(stack),
            Err(error) => return report(vec![unreachable(&error, crate::now())]),
        };
        let logs = async {
            if config.pull_logs {
                tokio::time::sleep(
                    sink.setup().config.fleet.as_ref().map_or(Duration::ZERO, |_| EDGES_REPORT),
                )
                .await;
                pull::follow(&stack, sink, is_read_elsewhere).await;
            }
        };
        tokio::join!(poll(&stack, &send), stack.watch(&send), logs);
    };
    tokio::join!(capacity::watch(&config, &send), cluster);
}

fn describe(error: &anyhow::Error) -> String {
    clean(format!("{error:#}").as_bytes())
}

fn every(period: Duration) -> Interval {
    let mut interval = tokio::time::interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

struct Shared {
    asker: Asker,
    config: Hbase,
    responsive: Semaphore,
    unresponsive: Semaphore,
}

enum Answer {
    Master(anyhow::Result<Overview>),
    Server { name: String, sample: anyhow::Result<ServerSample>, stall: Option<Condition> },
}

async fn poll(stack: &Arc<Stack>, send: &impl Fn(Update)) {
    let config = &stack.config;
    let report = |conditions| send(Update::Conditions { source: "hbase", conditions });
    if config.masters.is_empty() && config.rest.is_none() {
        return report(Vec::new());
    }
    let shared = match Asker::new(stack.clone()) {
        Ok(asker) => Arc::new(Shared {
            asker,
            config: config.clone(),
            responsive: Semaphore::new(AT_ONCE),
            unresponsive: Semaphore::new(AT_ONCE),
        }),
        Err(error) => return report(vec![unreachable(&error, crate::now())]),
    };
    let (answers, mut inbox) = mpsc::channel(256);
    let mut tasks = JoinSet::new();
    tasks.spawn(follow_master(shared.clone(), answers.clone()));
    let mut followed: HashMap<Target, AbortHandle> = HashMap::new();
    let mut stalls: BTreeMap<String, Condition> = BTreeMap::new();
    let (mut failing_since, mut lost) = (None, None);
    let mut reported = None;

    while let Some(first) = inbox.recv().await {
        tokio::time::sleep(BATCH_WINDOW).await;
        let now = crate::now();
        let mut batch = Snapshot { source: Source::Jmx, time: Some(now), ..Snapshot::default() };
        for answer in std::iter::successors(Some(first), |_| inbox.try_recv().ok()) {
            match answer {
                Answer::Master(Ok(Overview { snapshot, to_ask })) => {
                    (failing_since, lost) = (None, None);
                    let mut before = std::mem::take(&mut followed);
                    for target in to_ask {
                        let follow =
                            || follow_server(shared.clone(), target.clone(), answers.clone());
                        let task = before.remove(&target).unwrap_or_else(|| tasks.spawn(follow()));
                        followed.insert(target, task).inspect(AbortHandle::abort);
                    }
                    before.values().for_each(AbortHandle::abort);
                    while tasks.try_join_next().is_some() {}
                    send(Update::Snapshot(Box::new(Snapshot { time: Some(now), ..snapshot })));
                }
                Answer::Master(Err(error)) => {
                    if failing_since.is_none() {
                        tracing::warn!("cannot poll the cluster: {}", describe(&error));
                    }

                    let since = *failing_since.get_or_insert(now);
                    lost = (now.since(since) >= config.unreachable_after)
                        .then(|| unreachable(&error, since));
                }
                Answer::Server { name, sample: Ok(sample), stall } => {
                    batch.servers.retain(|earlier| earlier.name != name);
                    batch.servers.push(sample);
                    stalls.remove(&name);
                    stalls.extend(stall.map(|stall| (name, stall)));
                }
                // Silence does not end a stall.
                Answer::Server { name, sample: Err(error), .. } => {
                    batch.silent.push((name, describe(&error)));
                }
            }
        }
        stalls.retain(|name, _| followed.keys().any(|target| target.name == *name));
        if !batch.servers.is_empty() || !batch.silent.is_empty() {
            send(Update::Snapshot(Box::new(batch)));
        }
        let conditions: Vec<Condition> = stalls.values().chain(&lost).cloned().collect();
        if !conditions.is_empty() || reported.is_none_or(|count| count > 0) {
            reported = Some(conditions.len());
            report(conditions);
        }
    }
}

fn unreachable(error: &anyhow::Error, since: Time) -> Condition {
    Condition {
        signature: "cluster-unreachable".into(),
        server: Some(crate::hostname()),
        since: Some(since),
        source: "polling".into(),
        text: describe(error),
        ..Condition::default()
    }
}

async fn follow_master(shared: Arc<Shared>, answers: mpsc::Sender<Answer>) {
    let mut turns = every(shared.config.poll_interval);
    loop {
        turns.tick().await;
        let overview = shared.asker.overview().await;
        // A backup may have taken over, or been found, well before the next turn.
        if overview.is_err() {
            turns.reset_after(shared.config.poll_interval.min(LINKS_WAIT));
        }
        if answers.send(Answer::Master(overview)).await.is_err() {
            return;
        }
    }
}

async fn follow_server(shared: Arc<Shared>, target: Target, answers: mpsc::Sender<Answer>) {
    let mut turns = every(shared.config.poll_interval);
    let (mut watch, mut responsive) = (StallWatch::default(), true);
    loop {
        turns.tick().await;
        let permit =
            if responsive { &shared.responsive } else { &shared.unresponsive }.acquire().await;
        let answer = shared.asker.server(&target).await;
        drop(permit);
        responsive = answer.is_ok();
        let (now, mut stall) = (crate::now(), None);
        if let Ok((_, Some(handlers))) = answer
            && watch.observe(handlers, now, shared.config.stall_after)
        {
            if watch.wants_stacks() {
                watch.read_stacks(shared.asker.stacks(&target).await);
            }
            stall = watch.condition(&target, handlers, now);
        }
        let sample = answer.map(|(sample, _)| sample);
        if answers.send(Answer::Server { name: target.name.clone(), sample, stall }).await.is_err()
        {
            return;
        }
    }
}
