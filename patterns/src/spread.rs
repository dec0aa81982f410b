//! Shares a long list's work among threads. The result does not depend on how many there are.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

const BATCHES_A_THREAD: usize = 100;

/// For each number below `count`, in order, what a worker makes of it. `worker` makes one worker
/// for each thread.
pub fn spread<T: Send, W: FnMut(usize) -> T>(
    count: usize,
    threads: usize,
    worker: impl Fn() -> W + Sync,
) -> impl Iterator<Item = T> {
    // Whoever is free takes the next batch, since items differ in cost and threads in speed.
    let (batch, next) = (count.div_ceil(threads * BATCHES_A_THREAD).max(1), AtomicUsize::new(0));
    let share = || -> Vec<(usize, Vec<T>)> {
        let mut work = worker();
        let starts = iter::repeat_with(|| next.fetch_add(batch, Ordering::Relaxed));
        let done =
            |start: usize| (start, (start..count.min(start + batch)).map(&mut work).collect());
        starts.take_while(|start| *start < count).map(done).collect()
    };
    let mut batches: Vec<_> = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(share)).collect();
        share().into_iter().chain(others.into_iter().flat_map(finished)).collect()
    });
    batches.sort_unstable_by_key(|(start, _)| *start);
    batches.into_iter().flat_map(|(_, results)| results)
}

/// Does two things, side by side if there are threads for it.
pub fn both<A, B: Send>(
    threads: usize,
    a: impl FnOnce() -> A,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if threads < 2 {
        return (a(), b());
    }
    thread::scope(|scope| {
        let other = scope.spawn(b);
        (a(), finished(other))
    })
}

fn finished<T>(other: thread::ScopedJoinHandle<T>) -> T {
    other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_from_any_number_of_threads() {
        for (count, threads) in [(0, 2), (1, 3), (10, 1), (10, 3), (11, 4), (1001, 2)] {
            let squares: Vec<usize> = spread(count, threads, || |n| n * n).collect();
            assert_eq!(squares, (0..count).map(|n| n * n).collect::<Vec<_>>());
        }
    }
}
