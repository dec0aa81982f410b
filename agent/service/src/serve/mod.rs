//! How commands, the dashboard and monitoring reach the agent.

pub mod http;
mod metrics;
pub mod socket;

use std::collections::VecDeque;
use std::time::Duration;

use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{self, Report};
use tokio::task::JoinHandle;

/// The longest request, and far above any real one.
const MAX_REQUEST: usize = 256 << 10;
/// A connection carries one request and its answer, within this time.
const CONNECTION_TIME: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 64;
/// The pause after a failed accept, such as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

/// What the listeners need of a running agent.
pub trait Agent: Clone + Send + Sync + 'static {
    fn report(&self) -> Report;
    /// The `agent` part of the report.
    fn status(&self) -> report::Agent;
    fn answer(&self, request: Request) -> impl Future<Output = Response> + Send;
}

/// The open connections of one listener. Clients that are stuck make way for new ones.
#[derive(Default)]
struct Connections(VecDeque<JoinHandle<()>>);

impl Connections {
    fn add(&mut self, serve: impl Future + Send + 'static) {
        self.0.retain(|connection| !connection.is_finished());
        if self.0.len() >= MAX_CONNECTIONS
            && let Some(oldest) = self.0.pop_front()
        {
            oldest.abort();
        }
        self.0.push_back(tokio::spawn(async {
            let _ = tokio::time::timeout(CONNECTION_TIME, serve).await;
        }));
    }
}
