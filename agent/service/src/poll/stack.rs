//! Watches the whole stack from its web ports: finds the daemons, probes each, and reads its gauges.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use regionwatch_engine::stack::read::{self, Settings};
use regionwatch_engine::stack::{ANSWER_TIME, Answer, GAUGES, Reading, Trends};
use regionwatch_patterns::Daemon;
use reqwest::Url;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::directory::{Directory, Key};
use super::probe::Prober;
use super::web::Web;
use super::{AT_ONCE, Update, every};
use crate::config::Hbase;

const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBE_PATIENCE: Duration = Duration::from_secs(4);
const GAUGES_EVERY: Duration = Duration::from_secs(10);
/// In a large cluster, probes and gauges each take no more than one turn in this time.
const PROBE_GAP: Duration = Duration::from_millis(5);
const GAUGE_GAP: Duration = Duration::from_millis(40);
/// `/conf` and the master's page are large, and seldom change.
const SETTINGS_EVERY: Duration = Duration::from_secs(10 * 60);
const TICK: Duration = Duration::from_millis(500);

pub struct Stack {
    pub web: Web,
    pub config: Hbase,
    directory: Mutex<Directory>,
    trends: Mutex<Trends>,
    gauge_turns: Semaphore,
}

/// When the pages of each master and NameNode were last read.
type Visited = BTreeMap<Key, Instant>;

impl Stack {
    pub fn new(config: &Hbase) -> anyhow::Result<Stack> {
        Ok(Stack {
            web: Web::new(config)?,
            config: config.clone(),
            directory: Mutex::new(Directory::new(config)?),
            trends: Mutex::default(),
            gauge_turns: Semaphore::new(AT_ONCE),
        })
    }

    pub fn directory(&self) -> MutexGuard<'_, Directory> {
        self.directory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn trends(&self) -> MutexGuard<'_, Trends> {
        self.trends.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `usual`, or longer where there are too many daemons for one turn in every `gap`.
    pub fn period(&self, usual: Duration, gap: Duration) -> Duration {
        usual.min(self.config.poll_interval).max(gap * self.directory().members.len() as u32)
    }

    /// Runs until it is dropped.
    pub async fn watch(self: &Arc<Self>, send: &impl Fn(Update)) {
        let (mut tasks, mut followed) = (JoinSet::new(), BTreeSet::new());
        tasks.spawn(self.clone().keep_finding());
        let (mut ticks, mut judged) = (every(TICK.min(self.config.poll_interval)), Instant::now());
        let mut had_conditions = true;
        loop {
            ticks.tick().await;
            while let Some(ended) = tasks.try_join_next() {
                ended.into_iter().flatten().for_each(|key| _ = followed.remove(&key));
            }
            let (period, now) = (self.period(GAUGES_EVERY, GAUGE_GAP), crate::now());
            let is_due = judged.elapsed() >= period / 2;
            let mut directory = self.directory();
            if directory.members.len() != followed.len() || is_due {
                let new = Vec::from_iter(
                    directory.members.keys().filter(|key| !followed.contains(*key)).cloned(),
                );
                for (number, key) in (0..).zip(new) {
                    followed.insert(key.clone());
                    tasks.spawn(self.clone().follow(key, PROBE_GAP * number));
                }
            }
            // A wait runs out in the engine, which must be asked for a report to notice.
            let is_waiting = || {
                let mut away =
                    directory.members.values().filter(|it| it.probe.answer != Answer::Serving);
                away.any(|it| {
                    now.since(it.probe.since) < Duration::from_secs(150)
                        && it.probe.answer != Answer::Standby
                })
            };
            if directory.has_changed || is_waiting() {
                directory.has_changed = false;
                send(Update::Probes(Some(directory.probes())));
            }
            if is_due {
                judged = Instant::now();
                directory.drop_the_long_gone(now);
                let conditions = self.trends().conditions(now, 3 * period + self.config.timeout);
                if std::mem::replace(&mut had_conditions, !conditions.is_empty()) || had_conditions
                {
                    send(Update::Conditions { source: "gauges", conditions });
                }
            }
        }
    }

    /// Finds and probes every daemon once.
    pub async fn survey(&self) {
        let mut visited = Visited::new();
        loop {
            let waiting = self
                .directory()
                .members
                .iter()
                .filter(|it| !it.1.is_probed)
                .map(|it| it.0.clone())
                .collect::<Vec<_>>();
            if waiting.is_empty() {
                return;
            }
            let ask = |key: Key| async move {
                let mut prober = self.prober(&key);
                let tries = self.directory().members.get(&key).map_or(0, |it| it.urls.len());
                for _ in 0..tries {
                    if self.probe(&key, &mut prober).await.is_some() {
                        break;
                    }
                }
                self.directory().members.entry(key).and_modify(|it| it.is_probed = true);
            };
            futures_util::stream::iter(waiting).for_each_concurrent(4 * AT_ONCE, ask).await;
            self.find(&mut visited).await;
        }
    }

    async fn keep_finding(self: Arc<Self>) -> Option<Key> {
        let (mut visited, mut last) = (Visited::new(), (Vec::new(), Instant::now()));
        loop {
            tokio::time::sleep(TICK.min(self.config.poll_interval)).await;
            let sources = [Daemon::Master, Daemon::NameNode, Daemon::ResourceManager];
            let sources = Vec::from_iter(sources.map(|role| self.directory().best(role)));
            if sources != last.0 || last.1.elapsed() >= self.config.poll_interval {
                self.find(&mut visited).await;
                last = (sources, Instant::now());
            }
        }
    }

    /// Asks the master, the NameNode and the ResourceManager whom they know.
    async fn find(&self, visited: &mut Visited) {
        for role in [Daemon::Master, Daemon::NameNode, Daemon::ResourceManager] {
            let Some((key, root)) = self.directory().best(role) else { continue };
            let is_due = visited.get(&key).is_none_or(|at| at.elapsed() >= SETTINGS_EVERY);
            if is_due && role != Daemon::ResourceManager && self.read_settings(role, &root).await {
                visited.insert(key.clone(), Instant::now());
            }
            let Some(query) = read::workers_query(role) else { continue };
            let Ok(page) = self.page(&root, &format!("jmx?qry={query}")).await else { continue };
            let (mut directory, now) = (self.directory(), crate::now());
            let before = directory.probes();
            read::workers(&page, root.scheme() == "https")
                .into_iter()
                .for_each(|it| directory.add(it, now));
            for (own, member) in directory.members.iter_mut().filter(|it| it.0.0 == role) {
                member.probe.note = (*own == key).then(|| read::hdfs_note(&page)).flatten();
            }
            directory.has_changed |= directory.probes() != before;
        }
    }

    /// False if it is worth trying again soon.
    async fn read_settings(&self, role: Daemon, root: &Url) -> bool {
        let has_links = role != Daemon::Master || self.read_links(root).await;
        let settings = match self.page(root, "conf").await {
            Ok(page) => Settings::parse(&page),
            Err(error) => {
                tracing::warn!("cannot read {root}conf: {}", super::describe(&error));
                return error.is::<super::web::Declined>() && has_links;
            }
        };
        let (mut directory, now) = (self.directory(), crate::now());
        // A NameNode's settings may hold the defaults of an HBase that it knows nothing of.
        let named = settings.daemons().into_iter();
        named
            .filter(|it| role == Daemon::Master || it.role != Daemon::ZooKeeper)
            .for_each(|it| directory.add(it, now));
        *(if role == Daemon::Master {
            &mut directory.of_master
        } else {
            &mut directory.of_namenode
        }) = settings;
        has_links
    }

    /// Learns the other masters, and the region servers' web ports. False if it is worth trying again soon.
    pub async fn read_links(&self, master: &Url) -> bool {
        for path in ["master-status", "master.jsp"] {
            match self.page(master, path).await {
                Ok(page) => {
                    let (mut directory, now) = (self.directory(), crate::now());
                    read::linked(&page).into_iter().for_each(|named| directory.add(named, now));
                    return true;
                }
                Err(error) if error.is::<super::web::Declined>() => {}
                Err(_) => return false,
            }
        }
        true
    }

    async fn page(&self, root: &Url, path: &str) -> anyhow::Result<String> {
        self.web.get(&root.join(path)?).await
    }

    fn prober(&self, key: &Key) -> Prober {
        Prober {
            role: key.0,
            patience: PROBE_PATIENCE.min(self.config.timeout),
            addresses: Vec::new(),
            rpc_due: Instant::now(),
            rpc_was_open: false,
        }
    }

    /// Probes one daemon until it leaves the directory, and reads its gauges beside that.
    async fn follow(self: Arc<Self>, key: Key, delay: Duration) -> Option<Key> {
        tokio::time::sleep(delay).await;
        let quickest = Mutex::new(None::<Duration>);
        let probes = async {
            let mut prober = self.prober(&key);
            while self.directory().members.contains_key(&key) {
                let next = tokio::time::sleep(self.period(PROBE_EVERY, PROBE_GAP));
                // One slow answer is chance, so the quickest since the last reading counts.
                if let (Some(took), Ok(mut least)) =
                    (self.probe(&key, &mut prober).await, quickest.lock())
                {
                    *least = Some(least.map_or(took, |least| least.min(took)));
                }
                next.await;
            }
        };
        let gauges = async {
            loop {
                tokio::time::sleep(self.period(GAUGES_EVERY, GAUGE_GAP)).await;
                let took = quickest.lock().ok().and_then(|mut least| least.take());
                self.read_gauges(&key, took).await;
            }
        };
        tokio::select! { () = probes => {}, () = gauges => {} }
        Some(key)
    }

    /// How long it took to answer, if it did.
    async fn probe(&self, key: &Key, prober: &mut Prober) -> Option<Duration> {
        let (root, was_up) =
            self.directory().members.get(key).map(|it| (it.urls[0].clone(), it.is_up()))?;
        let (sent, began) = (crate::now(), Instant::now());
        let reply = prober.ask(&self.web, &root).await?;
        let took = (!reply.answer.is_failure()).then(|| began.elapsed());
        // A region server that stops in order closes its web port first, and its RPC port last.
        let has_just_gone =
            was_up && reply.answer == Answer::Refused && key.0 == Daemon::RegionServer;
        let is_leaving = has_just_gone && prober.connect(&root, key.2).await.is_ok();
        let serves_hbase = reply.answer == Answer::Serving && key.0.is_hbase();
        self.directory().record(key, &root, reply, is_leaving, sent);
        let port = self.directory().members.get(key)?.probe.port;
        let has_closed = serves_hbase && prober.has_closed(&root, port).await;
        self.directory().record_rpc_port(key, has_closed, sent);
        took
    }

    async fn read_gauges(&self, key: &Key, answer_time: Option<Duration>) -> Option<()> {
        let _turn = self.gauge_turns.acquire().await;
        let (probe, root, settings) = {
            let directory = self.directory();
            let member = directory.members.get(key).filter(|it| it.is_up())?;
            (member.probe.clone(), member.urls[0].clone(), directory.settings())
        };
        let is_active = probe.answer == Answer::Serving;
        let own = GAUGES.iter().enumerate();
        let own = own.filter(|(_, it)| it.roles.contains(&key.0) && (is_active || !it.active_only));
        let mut pages = BTreeMap::new();
        for (number, gauge) in own {
            for query in gauge.queries() {
                if !pages.contains_key(query) {
                    // One that struggles is left alone until the next turn.
                    pages.insert(query, self.page(&root, &format!("jmx?qry={query}")).await.ok()?);
                }
            }
            let time = crate::now();
            let reading = match answer_time.filter(|_| gauge.signature == ANSWER_TIME) {
                Some(took) => {
                    let (value, limit) = (took.as_millis() as f64, gauge.limit(&settings));
                    Some(Reading { time, value, limit, count: None })
                }
                None => gauge.read(&pages, &settings, time),
            };
            reading.into_iter().for_each(|reading| self.trends().observe(number, &probe, reading));
        }
        Some(())
    }
}
