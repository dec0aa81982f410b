//! Shares a long list's work among threads. The result does not depend on how many there are.

use std::thread;

/// For each number below `count`, in order, what a worker makes of it. `worker` makes one worker
/// for each thread.
pub fn spread<T: Send, W: FnMut(usize) -> T>(
    count: usize,
    threads: usize,
    worker: impl Fn() -> W + Sync,
) -> impl Iterator<Item = T> {
    // Neighbours tend to cost the same, so dealing them out in turn keeps the shares even.
    let share = |first: usize| (first..count).step_by(threads).map(worker()).collect::<Vec<T>>();
    let mut shares: Vec<_> = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|first| scope.spawn(move || share(first))).collect();
        let own = share(0);
        [own].into_iter().chain(others.into_iter().map(finished)).map(Vec::into_iter).collect()
    });
    (0..count).filter_map(move |number| shares[number % threads].next())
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
        for (count, threads) in [(0, 2), (1, 3), (10, 1), (10, 3), (11, 4)] {
            let squares: Vec<usize> = spread(count, threads, || |n| n * n).collect();
            assert_eq!(squares, (0..count).map(|n| n * n).collect::<Vec<_>>());
        }
    }
}
