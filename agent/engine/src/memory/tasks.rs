//! Where task attempts ran, and which jobs failed. A JobTracker names the node when it starts one, not when it fails.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use regionwatch_patterns::{Daemon, Event, Time};

use crate::records::{Records, Stored, decode_into};

const MAX_ATTEMPTS: usize = 20_000;
const MAX_JOBS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Tasks {
    /// By attempt, in the order in which they were read.
    pub(super) nodes: IndexMap<String, String, RandomState>,
    /// When each node was last given a task, which shows that it was alive.
    pub(super) last_placed: IndexMap<String, Time, RandomState>,
    /// Those that failed, by their number, with their names where a log gave them.
    pub(super) failed_jobs: BTreeMap<String, Option<String>>,
}

/// The `<cluster start>_<number>` that the ids of a job, its attempts and its containers share.
pub fn job_number(id: &str) -> Option<String> {
    let mut numbers = id.split('_').filter(|part| part.starts_with(|c: char| c.is_ascii_digit()));
    Some(format!("{}_{}", numbers.next()?, numbers.next()?))
}

impl Tasks {
    pub fn place(&mut self, event: &Event) {
        let (Some(attempt), Some(node)) = (event.fields.get("attempt"), event.fields.get("server"))
        else {
            return;
        };
        if self.nodes.len() >= MAX_ATTEMPTS {
            self.nodes.drain(..MAX_ATTEMPTS / 10);
        }
        self.nodes.insert(attempt.to_owned(), node.to_owned());
        if let Some(time) = event.time.filter(|_| self.last_placed.len() < MAX_ATTEMPTS) {
            match self.last_placed.get_mut(node) {
                Some(last) => *last = time.max(*last),
                None => drop(self.last_placed.insert(node.to_owned(), time)),
            }
        }
    }

    pub fn end_job(&mut self, event: &Event) {
        let job = event.fields.get("job").and_then(job_number);
        let Some(job) = job.filter(|_| event.fields.get("state") == Some("FAILED")) else { return };
        let name = self.failed_jobs.entry(job).or_default();
        *name = event.fields.get("name").map(str::to_owned).or(name.take());
        if self.failed_jobs.len() > MAX_JOBS {
            self.failed_jobs.pop_first();
        }
    }

    /// None unless the job failed; then its name, if that is known.
    pub fn failure_of(&self, job: &str) -> Option<Option<&str>> {
        self.failed_jobs.get(job).map(Option::as_deref)
    }

    pub fn was_given_work_after(&self, node: &str, time: Time) -> bool {
        self.last_placed.get(node).is_some_and(|last| *last > time)
    }

    pub fn forget_before(&mut self, time: Time) {
        self.last_placed.retain(|_, last| *last >= time);
        self.nodes.retain(|_, node| self.last_placed.contains_key(node));
    }

    /// The node of the attempt that a scheduler's or a client's record names.
    pub fn node_of(&self, event: &Event) -> Option<&str> {
        let speaks_of_others =
            matches!(event.origin.daemon, Daemon::JobTracker | Daemon::Task | Daemon::Unknown);
        self.nodes
            .get(event.fields.get("attempt").filter(|_| speaks_of_others)?)
            .map(String::as_str)
    }
}

impl Stored for Tasks {
    fn save(&self, records: &mut dyn Records) {
        records.put_map("attempts", self.nodes.iter());
        records.put_map("workers", self.last_placed.iter());
        records.put_map("failed-jobs", self.failed_jobs.iter());
    }

    fn load(&mut self, kind: &str, _: &str, json: &str) -> Result<bool, String> {
        match kind {
            "attempts" => decode_into(&mut self.nodes, json)?,
            "workers" => decode_into(&mut self.last_placed, json)?,
            "failed-jobs" => decode_into(&mut self.failed_jobs, json)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use regionwatch_patterns::{Catalogue, Fields};

    use super::*;

    #[test]
    fn the_attempts_read_last_are_remembered_whatever_their_ids() {
        let line = "Adding task 'attempt_1_1_m_1_0' to tip task_1, for tracker 'tracker_w1:x'";
        let placed = Catalogue::builtin().events_in(line).remove(0);
        let event = |number: usize| {
            let fields = Fields::default().with("attempt", number).with("server", number % 7);
            Event { fields, ..placed.clone() }
        };
        let mut tasks = Tasks::default();
        (0..2 * MAX_ATTEMPTS).rev().for_each(|number| tasks.place(&event(number)));
        assert!(tasks.nodes.len() <= MAX_ATTEMPTS);
        for number in 0..MAX_ATTEMPTS * 9 / 10 {
            assert_eq!(tasks.node_of(&event(number)), Some(&*(number % 7).to_string()));
        }
    }
}
