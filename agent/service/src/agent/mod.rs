//! The running agent.
//!
//! One thread, the `pipeline`, owns the tailer, the engine and the store, so that what was read,
//! what was learned and what must be sent are committed together. A second runs the `tasks` that
//! wait on the network. They and the commands reach the pipeline through a [`Handle`].

mod alerting;
mod chore;
mod fleet;
mod handle;
mod pipeline;
mod saving;
mod setup;
mod tasks;
#[cfg(test)]
mod tests;
mod trouble;

use std::sync::Arc;

use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::{Condition, cluster, nic};
use regionwatch_patterns::{Event, Time};
use tokio::sync::oneshot;

use crate::config::Config;
use crate::fleet::{Desk, News};
pub use handle::Handle;
pub use setup::Setup;
pub use trouble::condition;

pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    /// Keep nothing, listen nowhere and alert nobody, so as to run beside the service.
    pub temporary: bool,
    /// The logs are a recording, played back.
    pub replay: bool,
    /// The engine's time, if it is not the system's.
    pub clock: Option<Clock>,
}

/// What the pipeline learns from.
pub enum Input {
    /// Records that have just been written.
    Events(Vec<Event>),
    /// Records that were there before the agent watched.
    History(Vec<Event>),
    /// Replaces what this source said before.
    Conditions {
        source: String,
        conditions: Vec<Condition>,
    },
    Snapshot(Box<cluster::Snapshot>),
    Nic(nic::Sample),
    /// Keeps a source's position for [`Handle::recall`].
    Remember {
        key: String,
        value: String,
    },
    /// No commit comes between these, such as some events and the position after them.
    Together(Vec<Input>),
}

/// All that wakes the pipeline.
enum Message {
    Input(Input),
    Ask(Request, oneshot::Sender<Response>),
    /// Answered once all that came before is on disk.
    Commit(oneshot::Sender<()>),
    FolderChanged,
    /// Patterns for the log folders of running daemons.
    Discovered(std::collections::BTreeSet<std::path::PathBuf>),
    /// The capacity file has changed.
    Capacity(cluster::Capacity),
    /// An attempt to send an alert has ended.
    Sent(crate::outbox::Finished),
    /// For the collector of a fleet.
    Fleet(News),
    Reload(Arc<Setup>),
    Stop,
}

/// Returns once the agent has had a first look at the logs and answers requests.
pub fn start(config: Config, options: Options) -> anyhow::Result<Handle> {
    launch(config, options, None)
}

/// Starts the second agent of a collector's host, which reads the fleet's stream.
pub(crate) fn start_collector(config: Config, desk: Arc<Desk>) -> anyhow::Result<Handle> {
    launch(config, Options::default(), Some(desk))
}

fn launch(config: Config, options: Options, desk: Option<Arc<Desk>>) -> anyhow::Result<Handle> {
    let setup = Arc::new(Setup::load(config, &options)?);
    let runtime = tasks::runtime()?;
    let (handle, inbox) = Handle::new(setup.clone());
    let mut pipeline = pipeline::Pipeline::open(
        setup,
        options.clone(),
        handle.clone(),
        runtime.handle().clone(),
        desk,
    )?;
    // Not before the state folder is ours: the socket there may be another agent's.
    let listeners = if pipeline.fleet.is_collector() {
        None
    } else {
        let _entered = runtime.enter();
        tasks::Listeners::bind(&handle.setup(), &options)?
    };
    pipeline.warm_up();
    let stop_tasks = tasks::spawn(runtime, listeners, pipeline.fleet.uplink(), handle.clone())?;
    let thread = std::thread::Builder::new().name("pipeline".into()).spawn(move || {
        let result = pipeline.run(inbox);
        stop_tasks();
        result
    })?;
    handle.adopt(thread);
    Ok(handle)
}
