//! How each process stands: those whose logs were read, and those that others name.

use std::collections::BTreeMap;

use regionwatch_patterns::{Daemon, FactKind, Time, Trait};

use super::context::Context;
use super::recovery::{self, QUIET};
use super::silent_ends::STOPPED_ANSWERING;
use super::symptom::Symptom;
use crate::report::{self, ProcessState};
use crate::topology::{IDLE, Instance, Process};

/// By role and place: each process there.
#[derive(Default)]
struct States(BTreeMap<(Daemon, String), Vec<report::Process>>);

impl States {
    /// The entry of `process`, which starts as `unknown`. None if it is no daemon.
    fn of(&mut self, process: &Process) -> Option<&mut report::Process> {
        let (role, place, port) = process.key();
        let place = place.filter(|_| role.is_server())?;
        let there = self.0.entry((role, place.to_owned())).or_default();
        // A log that was rotated since the start does not give the port.
        // Each probe is of a process of its own, though several of a role may share a host.
        let is_it =
            |it: &report::Process| !it.polled && it.port.zip(port).is_none_or(|(a, b)| a == b);
        let known = there.iter().position(is_it);
        let at = known.unwrap_or_else(|| {
            let (role, host) = (role.as_str().into(), process.machine.as_deref().map(Into::into));
            there.push(report::Process { role, host, port, ..report::Process::default() });
            there.len() - 1
        });
        there.get_mut(at)
    }

    fn set(&mut self, process: &Process, standing: (ProcessState, Option<Time>)) {
        if let Some(entry) = self.of(process) {
            (entry.state, entry.since) = standing;
        }
    }
}

pub fn of_processes(symptoms: &[Symptom], context: &Context) -> Vec<report::Process> {
    let mut states = States::default();
    let mut latest = Vec::from_iter(
        context.instances().all.iter().enumerate().filter(|(_, it)| it.next.is_none()),
    );
    latest.sort_by_key(|(_, instance)| instance.last_record());
    for (index, instance) in latest {
        states.set(&context.topology.process_of(index), by_own_log(instance, context));
    }
    for callee in symptoms.iter().flat_map(|symptom| &symptom.callees) {
        states.of(&callee.process);
    }
    for server in context.instances().reported().filter(|it| it.kind == FactKind::ServerRegistered)
    {
        let named = server
            .server
            .as_deref()
            .map(|it| context.topology.peer(it, &Process::default(), None, None));
        named.and_then(|process| states.of(&process));
    }
    // The earliest word of a death says since when.
    for death in symptoms.iter().rev().filter(|it| it.alarming && it.is_death()) {
        let is_latest = death.last_instance.is_none_or(|it| context.instance(it).next.is_none());
        let logs_on = death.has(Trait::Departure)
            && death
                .process
                .instance
                .is_some_and(|it| context.instance(it).last_record() > death.group.last);
        if is_latest && !logs_on && recovery::end_of(death, QUIET, context).is_none() {
            let is_frozen = death.signature.id == STOPPED_ANSWERING;
            let state = if is_frozen { ProcessState::Unresponsive } else { ProcessState::Dead };
            states.set(&death.process, (state, death.shown_start()));
        }
    }
    // Its own port knows better than any log, unless it has never answered.
    for known in context.liveness.iter() {
        let probe = &known.probe;
        let machine = Some(context.topology.hosts.machine(&probe.host));
        let process =
            Process { role: probe.role, machine, port: Some(probe.port), ..Process::default() };
        let Some(entry) = states.of(&process) else { continue };

        let is_planned = entry.state == ProcessState::Stopped && probe.answer.is_failure();
        if known.state() != ProcessState::Unknown && !is_planned {
            let since = entry.since.filter(|_| entry.state == known.state());
            (entry.state, entry.since) = (known.state(), since.or(Some(probe.since)));
        }
        (entry.polled, entry.note) = (true, probe.note.clone());
    }
    states.0.into_values().flatten().collect()
}

fn by_own_log(instance: &Instance, context: &Context) -> (ProcessState, Option<Time>) {
    let heard = instance.log.arrived.or(instance.last_record());
    let changed = instance.transitions().last();
    match instance.stop_requested.or(instance.exited()) {
        Some(stopped) => (ProcessState::Stopped, Some(stopped)),
        None if heard.map(|heard| heard + IDLE) < context.now => {
            (ProcessState::Unknown, instance.last_record())
        }
        None if changed.is_some_and(|it| it.kind == FactKind::Standby) => {
            (ProcessState::Standby, changed.map(|it| it.time))
        }
        None => (ProcessState::Live, changed.map(|it| it.time).or(instance.started())),
    }
}
