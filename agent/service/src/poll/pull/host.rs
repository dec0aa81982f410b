//! The logs of one host. Any of its daemons that lists a file will do, so a dead daemon's last
//! lines may come through its neighbour.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use regionwatch_engine::stack::read::log_names;
use regionwatch_patterns::{Catalogue, Daemon, Origin, ReadOptions, Time, rotation, same_host};
use reqwest::Url;

use super::file::{Position, Reading, Step};
use crate::poll::web::{Declined, Web};

const LIST_EVERY: Duration = Duration::from_secs(60);
/// A folder that outlives its containers holds the logs of every name that they had.
const MAX_FILES: usize = 24;
/// What the scripts call a log when they are not told a name.
const DEFAULT_NAMES: [&str; 2] = ["hbase.log", "hadoop.log"];

pub struct Listing {
    folder: Url,
    names: BTreeSet<String>,
    /// Those that a daemon of this host writes to now.
    live: BTreeSet<String>,
    read: Instant,
}

/// Where a log that has not been read before is to be read from.
#[derive(Clone, Copy)]
pub struct Start {
    pub since: Option<Time>,
    pub most_bytes: u64,
}

pub struct Host<'a> {
    pub name: String,
    pub web: &'a Web,
    pub catalogue: Arc<Catalogue>,
    pub options: ReadOptions,
    pub start: Start,
    /// By the root of the daemon that gave it.
    pub listings: BTreeMap<Url, Listing>,
    pub positions: BTreeMap<String, Position>,
}

/// The files in a daemon's listing that are written to on `host`.
fn live_logs(names: &BTreeSet<String>, role: Daemon, host: &str) -> BTreeSet<String> {
    let is_live = |name: &&String| {
        (name.ends_with(".log") || name.ends_with(".out"))
            && rotation::earlier_names(name).is_empty()
    };
    let all = names.iter().filter(is_live).map(|name| (name, Origin::from_path(Path::new(name))));
    let all = Vec::from_iter(all.filter(|(_, origin)| origin.daemon.is_server()));
    let is_here = |origin: &Origin| origin.host.as_deref().is_some_and(|own| same_host(own, host));
    // In a container, the file may bear another name than the cluster knows the host by.
    let is_named = all.iter().any(|(_, origin)| origin.daemon == role && is_here(origin));
    let own =
        all.iter().filter(|(_, origin)| is_here(origin) || origin.daemon == role && !is_named);
    let mut live = BTreeSet::from_iter(own.take(MAX_FILES).map(|(name, _)| (*name).clone()));
    if all.iter().all(|(_, origin)| origin.daemon != role) {
        live.extend(names.iter().filter(|name| DEFAULT_NAMES.contains(&name.as_str())).cloned());
    }
    live
}

impl Host<'_> {
    /// Lists the folders of `roots` where that is due. Gives each file with the root to read it
    /// from, and why any folder is closed to us.
    pub async fn files(
        &mut self,
        roots: &[(Daemon, Url)],
    ) -> (BTreeMap<String, Url>, Vec<anyhow::Error>) {
        self.listings.retain(|root, _| roots.iter().any(|it| it.1 == *root));
        let (mut files, mut failures) = (BTreeMap::new(), Vec::new());
        for (role, root) in roots {
            let is_fresh = |it: &Listing| it.read.elapsed() < LIST_EVERY;
            if !self.listings.get(root).is_some_and(is_fresh) {
                failures.extend(self.list(*role, root).await.err());
            }
            for name in self.listings.get(root).iter().flat_map(|listing| &listing.live) {
                let is_own = Origin::from_path(Path::new(name)).daemon == *role;
                if is_own || !files.contains_key(name) {
                    files.insert(name.clone(), root.clone());
                }
            }
        }
        (files, failures)
    }

    async fn list(&mut self, role: Daemon, root: &Url) -> anyhow::Result<()> {
        let folder = root.join("logs/")?;
        let page = self.web.get(&folder).await.with_context(|| match role {
            Daemon::Master | Daemon::RegionServer => folder.to_string(),
            _ => format!("{folder}, which hadoop.http.logs.enabled can turn off"),
        });
        let names = page.as_deref().map(log_names).unwrap_or_default();
        // One that declines is not asked again at every turn.
        if page.as_ref().err().is_none_or(|error| error.is::<Declined>()) {
            let live = live_logs(&names, role, &self.name);
            self.listings
                .insert(root.clone(), Listing { folder, names, live, read: Instant::now() });
        }
        page.map(drop)
    }

    /// Reads the next piece of `name`. Also says whether lines may have been lost before it.
    pub async fn read(&mut self, name: &str, root: &Url) -> anyhow::Result<(Step, bool)> {
        self.options.now = crate::now();
        let Host { web, catalogue, options, listings, positions, start, .. } = self;
        let Listing { folder, names, .. } = listings.get_mut(root).context("it is not listed")?;
        let with = Reading { web, catalogue, options: options.clone(), folder, names };
        let mut position = match positions.get(name) {
            Some(known) => known.clone(),
            None => Position::find(name, start.since, start.most_bytes, &with).await?,
        };
        let outcome = match position.read(name, &with).await? {
            Ok(step) => (step, false),
            Err(_) => {
                let names = &log_names(&web.get(folder).await?);
                let is_found = position.follow_rotation(name, &Reading { names, ..with }).await?;
                (Step::default(), !is_found && !name.ends_with(".out"))
            }
        };
        positions.insert(name.to_owned(), position);
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logs_of_this_host_are_chosen() {
        let chosen = |names: &[&str], host| {
            let names = names.iter().map(|name| (*name).to_owned()).collect();
            Vec::from_iter(live_logs(&names, Daemon::RegionServer, host)).join(" ")
        };
        let shared = [
            "hbase-hbase-regionserver-w1.example.com.log",
            "hbase-hbase-regionserver-w1.example.com.log.1",
            "hbase-hbase-regionserver-w2.example.com.log",
            "hbase-hbase-zookeeper-w1.example.com.out",
            "SecurityAuth.audit",
            "hbase.log",
        ];
        assert_eq!(chosen(&shared, "w1"), format!("{} {}", shared[0], shared[3]));
        assert_eq!(
            chosen(&["hbase--regionserver-3f9c1a.log"], "w1"),
            "hbase--regionserver-3f9c1a.log"
        );
        assert_eq!(chosen(&["hbase.log", "gc.log"], "w1"), "hbase.log");
    }
}
