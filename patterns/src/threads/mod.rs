//! Finds out from a thread dump why a process hangs. It reads the output of SIGQUIT and `jstack`,
//! and HBase's `/stacks` and `/dump` pages, which give no verdict of their own.

mod parse;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use parse::Thread;

/// With fewer, "most handlers" means nothing.
const MIN_HANDLERS: usize = 3;
const THREADS_SHOWN: usize = 6;
const FRAMES_SHOWN: usize = 3;
const JDK_PACKAGES: [&str; 4] = ["java.", "javax.", "jdk.", "sun."];
/// Where a handler waits for its next call.
const IDLE_FRAMES: [&str; 6] =
    ["getCallRunner", "consumerLoop", "Handler.run(", "CallQueue", "RpcExecutor$", "RpcScheduler"];
/// Pools that are kept free for system tables and replication, and so idle through any stall.
const RESERVED_POOLS: [&str; 4] = ["priority", "replication", "pri ipc", "repl ipc"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blockage {
    /// The threads of the cycle; or the blocker, if the dump names one, and then those it blocks.
    pub threads: Vec<String>,
    /// One line.
    pub summary: String,
    /// Who waits for whom, with the top frames.
    pub evidence: String,
}

/// Threads that each wait for a lock that the next one holds.
pub fn lock_cycle(dump: &str) -> Option<Blockage> {
    let threads = parse::threads(dump);
    let ends = ends_of_chains(&threads);
    let start = ends.into_iter().find(|end| threads[*end].holder.is_some())?;
    let cycle: Vec<&Thread> =
        std::iter::successors(Some(start), |at| threads[*at].holder.filter(|next| *next != start))
            .map(|index| &threads[index])
            .collect();
    // Hadoop looks at one thread after another, so locks that change hands fast, as those for loading
    // classes do, can seem to form a cycle.
    let loads_a_class =
        |it: &&Thread| it.frames.first().is_some_and(|top| top.contains("ClassLoader"));
    if dump.contains("Blocked count: ") && cycle.iter().any(loads_a_class) {
        return None;
    }
    let shown = || cycle.iter().take(THREADS_SHOWN);
    let names: Vec<String> = shown().map(|thread| format!("\"{}\"", thread.name)).collect();
    Some(Blockage {
        threads: cycle.iter().map(|thread| thread.name.to_owned()).collect(),
        summary: format!("{} threads wait for each other: {}", cycle.len(), names.join(", ")),
        evidence: shown().map(|thread| describe(thread, &threads)).collect::<Vec<_>>().join("\n"),
    })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Blocker<'a> {
    Thread(usize),
    /// The dump names no holder: a condition, a read lock, or a future for each handler.
    Place(&'a str),
}

/// The one thread, or place in the code, for which most RPC handlers wait.
pub fn common_blocker(dump: &str) -> Option<Blockage> {
    let threads = parse::threads(dump);
    let ends = ends_of_chains(&threads);
    let handlers: Vec<usize> = (0..threads.len()).filter(|i| is_handler(&threads[*i])).collect();
    let mut groups: BTreeMap<Blocker, Vec<&Thread>> = BTreeMap::new();
    for &index in &handlers {
        let thread = &threads[index];
        let Some(place) = own_frames(thread).next() else { continue };
        if IDLE_FRAMES.iter().any(|idle| place.contains(idle)) {
            continue;
        }
        if thread.holder.is_some() {
            groups.entry(Blocker::Thread(ends[index])).or_default().push(thread);
        } else if thread.is_waiting {
            groups.entry(Blocker::Place(place)).or_default().push(thread);
        }
    }
    let (blocker, blocked) = groups.into_iter().max_by_key(|(_, blocked)| blocked.len())?;
    if blocked.len() < MIN_HANDLERS || blocked.len() * 2 <= handlers.len() {
        return None;
    }
    let share = format!("{} of {} RPC handlers wait", blocked.len(), handlers.len());
    let (summary, holder) = match blocker {
        Blocker::Thread(index) => {
            (format!("{share} for \"{}\"", threads[index].name), Some(&threads[index]))
        }
        Blocker::Place(frame) => (format!("{share} in {}", method_of(frame)), None),
    };
    let shown = blocked.iter().copied().take(1).chain(holder);
    let lines: Vec<String> = shown.map(|thread| describe(thread, &threads)).collect();
    Some(Blockage {
        threads: holder.into_iter().chain(blocked).map(|thread| thread.name.to_owned()).collect(),
        evidence: format!("{summary}\n{}", lines.join("\n")),
        summary,
    })
}

/// For each thread, the last one in its chain of holders; in a cycle, one member for them all.
/// Each thread is walked once.
fn ends_of_chains(threads: &[Thread]) -> Vec<usize> {
    let mut ends: Vec<Option<usize>> = vec![None; threads.len()];
    let mut seen = vec![false; threads.len()];
    for start in 0..threads.len() {
        let (mut path, mut at) = (Vec::new(), start);
        while !std::mem::replace(&mut seen[at], true) {
            path.push(at);
            at = threads[at].holder.unwrap_or(at);
        }
        let end = ends[at].unwrap_or(at);
        path.into_iter().for_each(|index| ends[index] = Some(end));
    }
    ends.into_iter().flatten().collect()
}

fn is_handler(thread: &Thread) -> bool {
    let name = thread.name.to_ascii_lowercase();
    (name.contains("ipc server handler") || name.contains("rpcserver") && name.contains("handler"))
        && !RESERVED_POOLS.iter().any(|pool| name.contains(pool))
}

/// The frames outside the JDK, without the name of their class loader.
fn own_frames<'a>(thread: &Thread<'a>) -> impl Iterator<Item = &'a str> {
    let frames = thread.frames.iter().map(|frame| frame.strip_prefix("app//").unwrap_or(frame));
    frames.filter(|frame| !JDK_PACKAGES.iter().any(|package| frame.starts_with(package)))
}

/// `Class.method`.
fn method_of(frame: &str) -> &str {
    let name = frame.split('(').next().unwrap_or(frame);
    name.rmatch_indices('.').nth(1).map_or(name, |(dot, _)| &name[dot + 1..])
}

fn describe(thread: &Thread, threads: &[Thread]) -> String {
    let mut text = format!("\"{}\" ", thread.name);
    match thread.wants.and_then(|lock| lock.class.rsplit(['.', '/']).next()) {
        Some(class) => text += &format!("waits for the {class}"),
        None if thread.is_waiting || thread.holder.is_some() => text += "waits",
        None => text += "runs",
    }
    if let Some(holder) = thread.holder {
        text += &format!(" held by \"{}\"", threads[holder].name);
    }
    own_frames(thread).take(FRAMES_SHOWN).fold(text, |text, frame| text + "\n  at " + frame)
}
