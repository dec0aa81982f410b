//! Searches pieces on several threads, and hands them back in the order in which they came, so
//! that the outcome never depends on timing.

use std::collections::VecDeque;
use std::thread::Scope;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use regionwatch_patterns::{Catalogue, Piece, Searched};

/// Enough that the helpers have work while the caller is held up by small files or many events.
const MOST_PENDING: usize = 20;
/// Pieces with enormous records are larger, and must not add up.
const MOST_BYTES: usize = 6 << 20;

type Job = (Piece<'static>, Sender<Searched<'static>>);

struct Pending<T> {
    label: T,
    bytes: usize,
    result: Receiver<Searched<'static>>,
}

/// Each piece comes back with the `T` that it was given with.
pub struct Searchers<'a, T> {
    catalogue: &'a Catalogue,
    jobs: Sender<Job>,
    queue: Receiver<Job>,
    pending: VecDeque<Pending<T>>,
    most_pending: usize,
}

impl<'a, T> Searchers<'a, T> {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, 'a>,
        catalogue: &'a Catalogue,
        helpers: usize,
    ) -> Self {
        let (jobs, queue) = unbounded();
        for queue in std::iter::repeat_n(queue.clone(), helpers) {
            scope.spawn(move || queue.iter().for_each(|job| search(catalogue, job)));
        }
        let most_pending = if helpers == 0 { 0 } else { MOST_PENDING };
        Searchers { catalogue, jobs, queue, pending: VecDeque::new(), most_pending }
    }

    pub fn add(&mut self, label: T, piece: Piece<'static>) {
        let (answer, result) = bounded(1);
        self.pending.push_back(Pending { label, bytes: piece.text().len(), result });
        let _ = self.jobs.send((piece, answer));
    }

    /// The oldest piece, if it is done or there is no room for another.
    pub fn next_due(&mut self) -> Option<(T, Searched<'static>)> {
        let is_done = !self.pending.front()?.result.is_empty();
        let is_full = self.pending.len() > self.most_pending
            || self.pending.iter().map(|piece| piece.bytes).sum::<usize>() > MOST_BYTES;
        if is_done || is_full { self.next() } else { None }
    }

    /// The oldest piece. Rather than wait for it, the caller searches others.
    pub fn next(&mut self) -> Option<(T, Searched<'static>)> {
        let Pending { label, result, .. } = self.pending.pop_front()?;
        while result.is_empty()
            && let Ok(job) = self.queue.try_recv()
        {
            search(self.catalogue, job);
        }
        Some((label, result.recv().ok()?))
    }
}

fn search(catalogue: &Catalogue, (piece, answer): Job) {
    let _ = answer.send(catalogue.search(piece));
}
