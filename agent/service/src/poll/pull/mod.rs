//! Reads every daemon's log through `/logs/` on its web port.

mod file;
mod host;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use regionwatch_engine::Engine;
use regionwatch_engine::report::{self, Skipped};
use regionwatch_patterns::{Daemon, Event, ReadOptions, Time, fold_repeats};
use reqwest::Url;
use tokio::sync::Semaphore;

use super::stack::Stack;
use super::web::Declined;
use super::{AT_ONCE, describe};
use crate::condition::condition;
use crate::sink::{Input, Pulled, Sink};
use host::{Host, Start};

const EVERY: Duration = Duration::from_secs(2);
/// In a large cluster, there is no more than one daemon's turn in this time.
const GAP: Duration = Duration::from_millis(10);
/// What an agent reads of the past, and what a scan does: from all logs, and from any one.
const BACKLOG: (u64, u64) = (256 << 20, 4 << 20);
const SCANNED: (u64, u64) = (4 << 30, 128 << 20);
/// A log gets this many requests in a turn, so that one in a storm starves no other.
const MAX_STEPS: usize = 4;
/// `.out` files are nearly always still, so they are read only at every such turn.
const OUT_TURNS: u64 = 5;
/// Records older than this are judged by their own times.
const HISTORY: Duration = Duration::from_secs(10 * 60);
/// How long a complaint stands after it was last made.
const COMPLAINT: Duration = Duration::from_secs(5 * 60);

/// Whether a file of this host and name is read from disk, here or by an edge.
pub type IsReadElsewhere<'a> = &'a (dyn Fn(&str, &str) -> bool + Sync);

fn share_of((all, one): (u64, u64), stack: &Stack) -> u64 {
    (all / stack.directory().members.len().max(1) as u64).min(one)
}

/// The web addresses of each host's daemons.
type Roots = BTreeMap<String, Vec<(Daemon, Url)>>;

struct Puller<'a> {
    stack: &'a Stack,
    sink: &'a Sink,
    is_read_elsewhere: IsReadElsewhere<'a>,
    turns: Semaphore,
    roots: Mutex<Arc<Roots>>,
    /// By signature: when it was last made, and why.
    complaints: Mutex<BTreeMap<&'static str, (Time, String)>>,
}

/// Follows the logs of every host in the directory, until it is dropped.
pub async fn follow(stack: &Stack, sink: &Sink, is_read_elsewhere: IsReadElsewhere<'_>) {
    let (turns, roots, complaints) = (Semaphore::new(AT_ONCE), Mutex::default(), Mutex::default());
    let puller = &Puller { stack, sink, is_read_elsewhere, turns, roots, complaints };
    let (mut hosts, mut followed, mut reported) = (FuturesUnordered::new(), BTreeSet::new(), None);
    let mut ticks = super::every((EVERY / 2).min(stack.config.poll_interval));
    loop {
        tokio::select! { _ = ticks.tick() => {}, Some(()) = hosts.next() => {} }
        let roots = Arc::new(stack.directory().web_roots());
        *puller.roots.lock().unwrap_or_else(PoisonError::into_inner) = roots.clone();
        for host in roots.keys().filter(|host| !followed.contains(*host)).collect::<Vec<_>>() {
            followed.insert(host.clone());
            hosts.push(puller.follow_host(host.clone()));
        }
        let mut complaints = puller.complaints.lock().unwrap_or_else(PoisonError::into_inner);
        complaints.retain(|_, (made, _)| crate::now().since(*made) < COMPLAINT);
        let ids = Vec::from_iter(complaints.keys().copied());
        if reported.replace(ids.clone()) != Some(ids) {
            let node = &sink.setup().node;
            let conditions =
                complaints.iter().map(|(id, (_, why))| condition(id, node, why)).collect();
            sink.send(Input::Conditions { source: "pull".into(), conditions });
        }
    }
}

impl Puller<'_> {
    async fn follow_host(&self, name: String) {
        let setup = self.sink.setup();
        let mut host = Host {
            web: &self.stack.web,
            catalogue: setup.catalogue.clone(),
            options: setup.read_options(crate::now()),
            start: Start { since: None, most_bytes: 0 },
            listings: BTreeMap::new(),
            positions: BTreeMap::new(),
            name,
        };
        let mut catching_up = BTreeSet::new();
        for turn in 0.. {
            let permit = self.turns.acquire().await;
            let (began, setup) = (Instant::now(), self.sink.setup());
            host.catalogue = setup.catalogue.clone();
            host.options =
                ReadOptions { host: Some(host.name.clone()), ..setup.read_options(crate::now()) };
            host.start.most_bytes = share_of(BACKLOG, self.stack);
            let roots = self.roots.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let (files, mut failures) =
                host.files(roots.get(&host.name).map_or(&[], Vec::as_slice)).await;
            let is_due = |name: &str| {
                turn % OUT_TURNS == 0 || !name.ends_with(".out") || name.ends_with(".log.out")
            };
            for (name, root) in files.iter().filter(|(name, _)| is_due(name)) {
                if !(self.is_read_elsewhere)(&host.name, name) {
                    let read = self.read(&mut host, name, root, &mut catching_up).await;
                    failures.extend(
                        read.err().map(|error| error.context(format!("{root}logs/{name}"))),
                    );
                }
            }
            drop(permit);
            // A daemon that is down or slow is told of otherwise. A file may be missing as it rotates.
            let is_closed = |error: &&anyhow::Error| {
                let declined = error.downcast_ref::<Declined>().map(|it| it.0.as_u16());
                declined.is_some_and(|status| {
                    status == 401 || status == 403 || status == 404 && files.is_empty()
                })
            };
            failures
                .iter()
                .find(is_closed)
                .into_iter()
                .for_each(|it| self.complain("logs-not-served", describe(it)));
            // The slower the host answers, the longer it is left alone.
            tokio::time::sleep(self.stack.period(EVERY, GAP).max(2 * began.elapsed())).await;
        }
    }

    fn complain(&self, signature: &'static str, why: String) {
        let mut complaints = self.complaints.lock().unwrap_or_else(PoisonError::into_inner);
        complaints.insert(signature, (crate::now(), why));
    }

    /// `catching_up` holds the logs whose past is still being read.
    async fn read(
        &self,
        host: &mut Host<'_>,
        name: &str,
        root: &Url,
        catching_up: &mut BTreeSet<String>,
    ) -> anyhow::Result<()> {
        let key = format!("pull {} {name}", host.name);
        if !host.positions.contains_key(name) {
            match self.sink.recall(&key).and_then(|json| serde_json::from_str(&json).ok()) {
                Some(position) => drop(host.positions.insert(name.to_owned(), position)),
                None => drop(catching_up.insert(name.to_owned())),
            }
        }
        for _ in 0..MAX_STEPS {
            let (step, has_gap) = host.read(name, root).await?;
            let (position, now) = (&host.positions[name], crate::now());
            if has_gap {
                self.complain(
                    "log-gap",
                    format!("{}: it was rotated, and the rest is not served", position.path),
                );
            }
            let is_past = catching_up.contains(name);
            self.sink.pulled().add(
                &position.path,
                &step.text,
                self.stack.directory().members.len(),
                now,
            );
            if !step.text.is_empty() || !step.is_at_end || is_past {
                let is_old =
                    |event: &Event| is_past || event.time.is_some_and(|it| now.since(it) > HISTORY);
                let (old, new): (Vec<_>, Vec<_>) = step.events.into_iter().partition(is_old);
                let position =
                    Input::Remember { key: key.clone(), value: serde_json::to_string(position)? };
                let inputs =
                    [Input::History(fold_repeats(old)), Input::Events(fold_repeats(new)), position];
                self.sink.send(Input::Together(
                    is_past.then_some(Input::NewLog).into_iter().chain(inputs).collect(),
                ));
            }
            if step.is_at_end {
                catching_up.remove(name);
                break;
            }
        }
        Ok(())
    }
}

/// Reads the logs of every daemon that answers into `engine`, back to its `since`.
pub async fn scan(
    stack: &Stack,
    engine: &mut Engine,
    input: &mut report::Input,
    is_read_elsewhere: IsReadElsewhere<'_>,
) -> Pulled {
    let start = Start { since: engine.settings().since, most_bytes: share_of(SCANNED, stack) };
    let options =
        ReadOptions { zone: engine.settings().zone.clone(), now: crate::now(), host: None };
    let (catalogue, roots) = (engine.catalogue().clone(), stack.directory().web_roots());
    let (count, output) =
        (roots.len(), std::cell::RefCell::new((engine, input, Pulled::default())));
    let skip = |path: String, error: &anyhow::Error| {
        output.borrow_mut().1.skipped.push(Skipped { path, reason: describe(error) });
    };
    let read_host = async |(name, roots): (String, Vec<(Daemon, Url)>)| {
        let options = ReadOptions { host: Some(name.clone()), ..options.clone() };
        let (web, catalogue, listings, positions) =
            (&stack.web, catalogue.clone(), BTreeMap::new(), BTreeMap::new());
        let mut host = Host { name, web, catalogue, options, start, listings, positions };
        let (files, failures) = host.files(&roots).await;
        failures.iter().for_each(|error| skip(host.name.clone(), error));
        for (name, root) in files {
            if is_read_elsewhere(&host.name, &name) {
                continue;
            }
            // A log that grows as fast as it is read must not hold the scan for ever.
            let (mut left, mut steps) = (2 * start.most_bytes, 0..1000);
            while left > 0 && steps.next().is_some() {
                let read = host.read(&name, &root).await;
                let Ok((step, _)) =
                    read.inspect_err(|error| skip(format!("{root}logs/{name}"), error))
                else {
                    break;
                };
                let (engine, input, pulled) = &mut *output.borrow_mut();
                fold_repeats(step.events).iter().for_each(|event| engine.observe(event));
                pulled.add(&host.positions[&name].path, &step.text, count, crate::now());
                (input.files, input.bytes) =
                    (input.files + u64::from(step.is_at_end), input.bytes + step.text.len() as u64);
                left = if step.is_at_end { 0 } else { left.saturating_sub(step.text.len() as u64) };
            }
        }
    };
    futures_util::stream::iter(roots).for_each_concurrent(AT_ONCE, |host| read_host(host)).await;
    output.into_inner().2
}
