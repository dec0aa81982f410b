//! Shares a scan among threads. Each reads a piece, searches it and, if it can, takes it too, so
//! that all of it stays in one core's cache. Pieces are taken in the order in which they were read,
//! so the outcome never depends on timing.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use regionwatch_patterns::{Catalogue, Searched};

use super::feed::{Begin, Feed};

/// The most memory in pieces that wait for their turn.
const MOST_WAITING: usize = 6 << 20;
/// A piece of a plain file is read in less, and to sleep and be woken would take about as long.
const SHORT_WAIT: Duration = Duration::from_micros(100);

pub type Take<'a> = &'a mut (dyn FnMut(Option<Begin>, Searched) + Send);

struct Workers<'a> {
    catalogue: &'a Catalogue,
    progress: &'a (dyn Fn(u64, u64) + Sync),
    /// With the number of the next piece.
    feed: Mutex<(&'a mut Feed, u64)>,
    queue: Mutex<Queue<'a>>,
    has_room: Condvar,
}

struct Queue<'a> {
    waiting: BTreeMap<u64, Done>,
    waiting_bytes: usize,
    next: u64,
    /// A worker has found nothing more to read, and will not be back for its pieces.
    is_ending: bool,
    /// Missing while a thread is using it. That thread goes on until no piece is due.
    take: Option<Take<'a>>,
}

struct Done {
    begin: Option<Begin>,
    searched: Searched<'static>,
    worker: usize,
}

/// Gives `take` all that `feed` has, searched.
pub fn run(
    feed: &mut Feed,
    catalogue: &Catalogue,
    take: Take,
    threads: usize,
    progress: &(dyn Fn(u64, u64) + Sync),
) {
    let queue = Queue {
        waiting: BTreeMap::new(),
        waiting_bytes: 0,
        next: 0,
        is_ending: false,
        take: Some(take),
    };
    let workers = &Workers {
        catalogue,
        progress,
        feed: Mutex::new((feed, 0)),
        queue: Mutex::new(queue),
        has_room: Condvar::new(),
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|worker| drop(scope.spawn(move || workers.work(worker))));
        workers.work(0);
    });
}

impl<'a> Workers<'a> {
    fn work(&self, worker: usize) {
        loop {
            self.wait_for_room();
            let mut feed = lock(&self.feed);
            let Some((begin, piece)) = feed.0.next(Vec::new()) else { break };
            let ((done, total), number) = (feed.0.progress(), feed.1);
            feed.1 += 1;
            drop(feed);
            (self.progress)(done, total);
            let searched = self.catalogue.search(piece);
            let mut queue = lock(&self.queue);
            queue.waiting_bytes += searched.piece.room();
            queue.waiting.insert(number, Done { begin, searched, worker });
            self.take_due(queue, worker);
        }
        let mut queue = lock(&self.queue);
        queue.is_ending = true;
        self.take_due(queue, worker);
    }

    fn wait_for_room(&self) {
        let is_full = |queue: &mut Queue| queue.waiting_bytes > MOST_WAITING;
        drop(self.has_room.wait_while(lock(&self.queue), is_full));
    }

    fn take_due<'s>(&'s self, mut queue: MutexGuard<'s, Queue<'a>>, taker: usize) {
        let Some(take) = queue.take.take() else { return };
        while let Some(Done { begin, searched, .. }) = queue.pop_due(taker) {
            drop(queue);
            let room = searched.piece.room();
            take(begin, searched);
            queue = lock(&self.queue);
            if queue.waiting_bytes > MOST_WAITING {
                self.has_room.notify_all();
            }
            queue.waiting_bytes -= room;
        }
        queue.take = Some(take);
    }
}

impl Queue<'_> {
    /// Another worker's piece is left to that worker, unless it would hold the rest up.
    fn pop_due(&mut self, taker: usize) -> Option<Done> {
        let is_urgent = self.is_ending || self.waiting_bytes > MOST_WAITING / 2;
        let due = self.waiting.first_entry().filter(|first| *first.key() == self.next)?;
        (is_urgent || due.get().worker == taker).then(|| due.remove()).inspect(|_| self.next += 1)
    }
}

/// Tries for a moment before it sleeps.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let start = Instant::now();
    while start.elapsed() < SHORT_WAIT {
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
        std::hint::spin_loop();
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_is_taken_in_order_however_the_threads_are_held_up() {
        let folder = tempfile::tempdir().unwrap();
        let paths: Vec<_> = (100..300).map(|n| folder.path().join(format!("{n}.log"))).collect();
        paths.iter().for_each(|path| std::fs::write(path, "a line\n").unwrap());
        let dawdle = |step: u64, every: u64| {
            if step.is_multiple_of(every) {
                std::thread::sleep(Duration::from_millis(5));
            }
        };
        for threads in 1..=4 {
            let (mut feed, mut taken) =
                (Feed::new(crate::input::scan::find(&paths).unwrap()), Vec::new());
            let mut take = |begin: Option<Begin>, _: Searched| {
                taken.extend(begin.map(|begin| begin.path));
                dawdle(taken.len() as u64, 70);
            };
            run(&mut feed, &Catalogue::builtin(), &mut take, threads, &|done, _| dawdle(done, 45));
            assert_eq!(taken, paths, "{threads} threads");
        }
    }
}
