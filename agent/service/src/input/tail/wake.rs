//! File notifications. They only shorten the wait for a new or rotated file, so any failure of
//! theirs is ignored. Writes are not subscribed to: polling the open files costs the same however
//! hard they are written.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// A share of the kernel's allowance, which the host's daemons need too.
const MAX_WATCHES: usize = 1024;

pub struct Waker {
    watcher: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
}

impl Waker {
    /// `wake` is called from another thread.
    pub fn new(wake: impl Fn() + Send + 'static) -> Waker {
        let kinds = EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
        let config = notify::Config::default().with_event_kinds(kinds);
        let watcher = RecommendedWatcher::new(move |_| wake(), config).ok();
        Waker { watcher, watched: HashSet::new() }
    }

    pub fn watch<'a>(&mut self, folders: impl Iterator<Item = &'a Path>) {
        let Some(watcher) = &mut self.watcher else { return };
        let mut folders: Vec<&Path> = folders.collect();
        // New folders appear near the top of a tree.
        folders.sort_by_key(|folder| (folder.as_os_str().len(), folder.as_os_str()));
        let wanted: HashSet<&Path> = folders.into_iter().take(MAX_WATCHES).collect();
        for folder in self.watched.extract_if(|folder| !wanted.contains(&**folder)) {
            let _ = watcher.unwatch(&folder);
        }
        for folder in wanted {
            if !self.watched.contains(folder) {
                let _ = watcher.watch(folder, RecursiveMode::NonRecursive);
                self.watched.insert(folder.to_owned());
            }
        }
    }
}
