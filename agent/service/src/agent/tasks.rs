//! The work that waits on the network or on other programs, all on one thread.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use regionwatch_patterns::same_host;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::handle::{Handle, Message};
use crate::config::Setup;
use crate::input::tail::folders_of_daemons;
use crate::serve::{http, socket};
use crate::sink::Input;
use crate::{config, fleet, host, poll};

const DISCOVERY: Duration = Duration::from_secs(30);
/// The pause before a task that has panicked is started again.
const RESTART: Duration = Duration::from_secs(30);

/// Bound before the agent starts, so that a port in use is an error at once.
pub struct Listeners {
    socket: socket::Listener,
    http: Option<tokio::net::TcpListener>,
}

impl Listeners {
    pub fn bind(setup: &Setup) -> anyhow::Result<Listeners> {
        Ok(Listeners {
            http: setup.config.http.listen.map(http::bind).transpose()?,
            socket: socket::Listener::bind(&setup.config.state_dir, setup.group)?,
        })
    }
}

pub fn runtime() -> anyhow::Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(4).build();
    runtime.context("cannot start the agent's tasks")
}

/// Returns what stops them.
pub fn spawn(
    runtime: Runtime,
    listeners: Option<Listeners>,
    uplink: Option<Arc<fleet::Uplink>>,
    handle: Handle,
) -> anyhow::Result<impl FnOnce()> {
    let (stop, stopped) = oneshot::channel::<()>();
    let thread = std::thread::Builder::new().name("tasks".into()).spawn(move || {
        runtime.block_on(async {
            start_all(listeners, &handle, uplink.is_some());
            match uplink {
                Some(uplink) => fleet::run(handle, uplink, stopped).await,
                None => _ = stopped.await,
            }
        });
        runtime.shutdown_background();
    })?;
    Ok(move || {
        drop(stop);
        let _ = thread.join();
    })
}

fn start_all(listeners: Option<Listeners>, handle: &Handle, is_edge: bool) {
    if let Some(Listeners { socket, http }) = listeners {
        tokio::spawn(socket.serve(handle.clone()));
        tokio::spawn(http::serve(http, handle.clone(), handle.sink().clone()));
    }
    supervise(handle, |setup| setup.config.logs.paths.is_none(), discover);
    // In a fleet, only the collector polls.
    if !is_edge {
        supervise(handle, |setup| setup.config.hbase.clone(), poll_cluster);
    }
    supervise(
        handle,
        |setup| setup.config.host.clone(),
        |host, handle| host::sample_counters(host, handle.sink().clone()),
    );
    supervise(
        handle,
        |setup| host::kernel_log(&setup.config),
        |source, handle| host::follow_journal(source, handle.sink().clone()),
    );
    supervise(
        handle,
        |setup| host::Units::of(&setup.config),
        |units, handle| {
            let sink = handle.sink().clone();
            host::follow_units(units, sink, move || handle.published().files.clone())
        },
    );
}

/// Runs a task with its part of the configuration, and anew when a reload changes that part.
fn supervise<Part, Task>(
    handle: &Handle,
    part_of: fn(&Arc<Setup>) -> Part,
    task: fn(Part, Handle) -> Task,
) where
    Part: PartialEq + Clone + Send + Sync + 'static,
    Task: Future<Output = ()> + Send + 'static,
{
    let (handle, mut setups) = (handle.clone(), handle.sink().setups());
    tokio::spawn(async move {
        loop {
            let part = part_of(&setups.borrow_and_update());
            // Dropping the set ends the task.
            let mut running = JoinSet::new();
            running.spawn(task(part.clone(), handle.clone()));
            let has_panicked = tokio::select! {
                _ = setups.wait_for(|setup| part_of(setup) != part) => false,
                Some(Err(_)) = running.join_next() => true,
            };
            if has_panicked {
                tokio::time::sleep(RESTART).await;
            }
        }
    });
}

async fn poll_cluster(config: config::Hbase, handle: Handle) {
    let pass_on = |update| match update {
        poll::Update::Snapshot(snapshot) => handle.sink().send(Input::Snapshot(snapshot)),
        poll::Update::Conditions { source, conditions } => {
            handle.sink().send(Input::Conditions { source: source.into(), conditions })
        }
        poll::Update::Probes(probes) => handle.sink().send(Input::Probes(probes)),
        poll::Update::Capacity(rules) => handle.post(Message::Capacity(rules)),
    };
    let is_read_elsewhere = |host: &str, name: &str| {
        let published = handle.published();
        let mut edges = published.agent.fleet.iter().flat_map(|fleet| &fleet.edges);
        edges.any(|edge| edge.hosts.iter().chain([&edge.node]).any(|it| same_host(it, host)))
            || published.files.iter().any(|path| path.file_name().is_some_and(|it| it == name))
    };
    poll::run(config, pass_on, handle.sink(), &is_read_elsewhere).await;
}

async fn discover(is_wanted: bool, handle: Handle) {
    if !is_wanted {
        return;
    }
    loop {
        tokio::time::sleep(DISCOVERY).await;
        // Reading the command line of a process that is stuck can block.
        if let Ok(folders) =
            tokio::task::spawn_blocking(|| folders_of_daemons("/proc".as_ref())).await
        {
            handle.post(Message::Discovered(folders));
        }
    }
}
