//! Asks the agent on threads of their own, so that a slow answer never holds up a key or a frame.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use regionwatch_engine::protocol::{LogQuery, Request};

use crate::Answer;

pub type Backend = Arc<dyn Fn(Request) -> Answer + Send + Sync>;

/// A costly question is asked less often: this many times its cost apart, up to the longest wait.
const REST_FACTOR: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// One question at a time.
pub struct Lane {
    requests: Sender<Request>,
    asked: Option<Request>,
    busy_since: Option<Instant>,
    due: Instant,
}

impl Lane {
    pub fn new(backend: Backend, deliver: impl Fn(Request, Answer) + Send + 'static) -> Lane {
        let (requests, queue) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for request in queue {
                let answer = backend(request.clone());
                deliver(request, answer);
            }
        });
        Lane { requests, asked: None, busy_since: None, due: Instant::now() }
    }

    pub fn send(&self, request: Request) {
        // The thread ends only by a panic, which ends the dashboard too.
        let _ = self.requests.send(request);
    }

    /// Keeps asking for `wanted`: at once if it is a new question, and otherwise when it is due.
    /// Gives the time at which to call again.
    pub fn poll(&mut self, wanted: Option<Request>) -> Option<Instant> {
        let (request, now) = (wanted.filter(|_| self.busy_since.is_none())?, Instant::now());
        let subject = Some(match &request {
            Request::Logs(query) => Request::Logs(LogQuery { seen: None, ..query.clone() }),
            Request::News { .. } => Request::Report,
            other => other.clone(),
        });
        if subject == self.asked && now < self.due {
            return Some(self.due);
        }
        (self.asked, self.busy_since) = (subject, Some(now));
        self.send(request);
        None
    }

    pub fn answered(&mut self) {
        let cost = self.busy_since.take().map(|since| since.elapsed()).unwrap_or_default();
        let interval = Duration::from_millis(match self.asked {
            Some(Request::Report) => 250,
            Some(Request::Logs(_)) => 500,
            // Plans and details are worked out for each request, and change slowly.
            _ => 2000,
        });
        self.due = Instant::now() + (cost * REST_FACTOR).clamp(interval, LONGEST_WAIT);
    }

    pub fn hurry(&mut self) {
        self.due = Instant::now();
    }
}
