//! The running agent.
//!
//! One thread, the `pipeline`, owns the `logs`, the `diagnosis`, the `alerting`, the fleet `member`
//! and the `storage`, so that what was read, what was learned and what must be sent are committed
//! together. A second runs the `tasks` that wait on the network. They and the commands reach the
//! pipeline through a [`Handle`].

mod alerting;
mod diagnosis;
mod handle;
mod logs;
mod member;
mod options;
mod pipeline;
mod requests;
mod retention;
mod saved;
mod storage;
mod tasks;
#[cfg(test)]
mod tests;
mod throttle;
mod trouble;

use std::sync::Arc;

use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{self, Report};
use tokio::sync::watch;

use crate::config::{Config, Setup};
use crate::fleet::{self, Leader};
use crate::serve;
pub use handle::Handle;
use handle::Message;
pub use options::{Clock, Options};
use pipeline::Pipeline;

/// Returns once the agent has had a first look at the logs and answers requests.
pub fn start(config: Config, options: Options) -> anyhow::Result<Handle> {
    launch(config, options, None)
}

/// With `collector`, it reads the fleet's stream.
fn launch(
    config: Config,
    options: Options,
    collector: Option<Arc<fleet::Shared>>,
) -> anyhow::Result<Handle> {
    let setup =
        if options.temporary { Setup::without_secrets(config) } else { Setup::load(config) };
    let (handle, inbox) = Handle::new(Arc::new(setup?));
    let runtime = tasks::runtime()?;
    let listens = !options.temporary && collector.is_none();
    let mut pipeline =
        Pipeline::open(options, handle.clone(), runtime.handle().clone(), collector)?;
    // Not before the state folder is ours: the socket there may be another agent's.
    let listeners = {
        let _entered = runtime.enter();
        listens.then(|| tasks::Listeners::bind(&handle.setup())).transpose()?
    };
    pipeline.warm_up();
    let stop_tasks = tasks::spawn(runtime, listeners, pipeline.uplink(), handle.clone())?;
    let thread = std::thread::Builder::new().name("pipeline".into()).spawn(move || {
        let result = pipeline.run(inbox);
        stop_tasks();
        result
    })?;
    handle.set_thread(thread);
    Ok(handle)
}

impl serve::Agent for Handle {
    fn report(&self) -> Report {
        Handle::report(self)
    }

    fn status(&self) -> report::Agent {
        Handle::status(self)
    }

    async fn answer(&self, request: Request) -> Response {
        match self.leader().as_deref() {
            Some(leader) => leader.answer(request).await,
            None => self.ask_async(request).await,
        }
    }
}

impl fleet::Agent for Handle {
    fn start_collector(config: Config, shared: Arc<fleet::Shared>) -> anyhow::Result<Handle> {
        launch(config, Options::default(), Some(shared))
    }

    fn setups(&self) -> watch::Receiver<Arc<Setup>> {
        self.sink().setups()
    }

    fn reload(&self, config: Config) -> anyhow::Result<()> {
        Handle::reload(self, Ok(config))
    }

    fn report(&self) -> Report {
        Handle::report(self)
    }

    async fn answer_locally(&self, request: Request) -> Response {
        self.ask_async(request).await
    }

    fn set_leader(&self, leader: Option<Arc<Leader<Handle>>>) {
        Handle::set_leader(self, leader);
    }

    fn update(&self, update: fleet::Update) {
        self.post(Message::Fleet(update));
    }

    fn has_ended(&self) -> bool {
        Handle::has_ended(self)
    }

    fn stop(&self) -> anyhow::Result<()> {
        Handle::stop(self)
    }
}
