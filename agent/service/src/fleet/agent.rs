//! What the fleet's tasks need of a running agent, and the collector as its host's agent sees it.

use std::sync::Arc;
use std::time::Duration;

use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::Report;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::broker::{Broker, TIMEOUT};
use super::{Shared, Update, logs};
use crate::config::{Config, Setup};

const UPLOAD_POLL: Duration = Duration::from_millis(20);

pub trait Agent: Clone + Send + Sync + 'static {
    /// Starts the second agent of a collector's host, which reads the fleet's stream. It blocks.
    fn start_collector(config: Config, shared: Arc<Shared>) -> anyhow::Result<Self>;
    /// Changes with each reload.
    fn setups(&self) -> watch::Receiver<Arc<Setup>>;
    fn reload(&self, config: Config) -> anyhow::Result<()>;
    fn report(&self) -> Report;
    /// Answers from this agent's own logs and state, even while it has a [`Leader`].
    fn answer_locally(&self, request: Request) -> impl Future<Output = Response> + Send;
    fn set_leader(&self, leader: Option<Arc<Leader<Self>>>);
    fn update(&self, update: Update);
    fn has_ended(&self) -> bool;
    /// It blocks.
    fn stop(&self) -> anyhow::Result<()>;
}

/// The active collector. While this host has it, the socket and the HTTP listener answer from it.
pub struct Leader<A> {
    pub agent: A,
    shared: Arc<Shared>,
    broker: Arc<Broker>,
    pages: logs::Pages,
}

impl<A: Agent> Leader<A> {
    pub(super) fn new(agent: A, shared: Arc<Shared>, broker: Arc<Broker>) -> Leader<A> {
        Leader { agent, shared, broker, pages: logs::Pages::default() }
    }

    pub async fn answer(&self, request: Request) -> Response {
        let writes = request.writes();
        let response = match request {
            Request::Logs(query) => {
                return self.pages.tail(&self.broker, &self.agent.report(), query).await;
            }
            Request::Context(query) => return logs::context(&self.broker, query).await,
            other => self.agent.answer_locally(other).await,
        };
        let uploaded = async {
            while !self.shared.is_uploaded() {
                sleep(UPLOAD_POLL).await;
            }
        };
        match response {
            Response::Done(text) if writes && timeout(TIMEOUT, uploaded).await.is_err() => {
                Response::Done(text + " A standby will not know of it until the broker is back.")
            }
            other => other,
        }
    }
}
