//! Which process a group of findings is about, and when its trouble really began.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use regionwatch_patterns::{
    Check, Daemon, FactKind, Signature, Time, Trait, host_of, is_server_name, port_of,
};

use super::context::Context;
use crate::memory::{FindingGroup, Logs};
use crate::topology::Process;

/// A condition that was already true when first measured may explain what came this long before.
const OPEN_START: Duration = Duration::from_secs(30 * 60);
const PROBE_GAP: Duration = Duration::from_secs(5);
/// A scheduler or a NameNode gives up on a worker after about this long.
const EXPIRY: Duration = Duration::from_secs(11 * 60);

pub fn span_and_instance(
    group: &FindingGroup,
    signature: &Signature,
    context: &Context,
) -> (Option<(Time, Time)>, Option<usize>) {
    let (stream, instances) = (Logs::stream_of(&group.origin), context.instances());
    if let Some((first, last)) = group.first.zip(group.last) {
        let backdated =
            signature.duration(&group.fields).filter(|_| signature.has(Trait::Backdated));
        let logged = group.evidence.first().and_then(|evidence| evidence.time).unwrap_or(first);
        let began = match &group.hold {
            Some(hold) if hold.open_start => first - OPEN_START,
            _ => first.min(logged - backdated.unwrap_or_default()),
        };
        // A death is a moment, however long it is seen to last.
        let last = if group.is_polled() && signature.has(Trait::Fatal) { began } else { last };
        return (Some((began, last)), instances.in_stream(&stream, first));
    }
    if let Some(index) = instance_of_out_file(group, signature, context) {
        let instance = context.instance(index);
        let end = instance.next.map(|next| next.time).or(context.now);
        return (instance.last_record().zip(end), Some(index));
    }
    let after = group.fields.number("after").map(|millis| Time(millis as i64));
    let instance = after.and_then(|time| instances.in_stream(&stream, time));
    (after.map(|time| (time, time)), instance.or_else(|| instances.of_stream(&stream).last()))
}

/// Each start moves `.out` to `.out.1`, so the number says which instance wrote it. What it holds
/// without a time is taken for that instance's last words.
fn instance_of_out_file(
    group: &FindingGroup,
    signature: &Signature,
    context: &Context,
) -> Option<usize> {
    let (_, ending) = group.origin.file.rsplit_once(".out")?;
    let back = if ending.is_empty() { 0 } else { ending.strip_prefix('.')?.parse().ok()? };
    let instances = context.instances().of_stream(&Logs::stream_of(&group.origin));
    let by_number = instances.clone().rev().nth(back)?;
    let ended_silently = |index: &usize| {
        let instance = context.instance(*index);
        let reported = context.instances().reported_of(instance.machine.as_deref().unwrap_or(""));
        let mut expiries = reported.filter(|step| step.kind == FactKind::ServerExpired);
        instance.last_record().is_some()
            && !instance.logged_its_end()
            && (instance.next.is_some() || expiries.any(|it| it.server.as_deref() == instance.name))
    };
    let silent = (instances.start..=by_number).rev().take(2).find(ended_silently);
    let index = silent.filter(|_| signature.has(Trait::Fatal)).unwrap_or(by_number);
    context.instance(index).last_record().map(|_| index)
}

pub fn process<'a>(
    group: &'a FindingGroup,
    signature: &Signature,
    instance: Option<usize>,
    time: Option<Time>,
    context: &'a Context,
) -> Process<'a> {
    if let Some(name) = group.about.as_deref().filter(|_| group.is_polled()) {
        return polled(name, group, context);
    }
    let mut writer = context.topology.writer(&group.origin, instance);
    writer.stream.take_if(|_| group.hold.is_some());
    let is_a_dump = matches!(signature.check, Some(Check::LockCycle | Check::CommonBlocker));
    if let Some(role) = context.role(writer.role).and_then(|it| it.dumps).filter(|_| is_a_dump) {
        let machine = writer.machine.as_deref();
        let instance = machine.and_then(|it| context.instances().at(it, role, None, time));
        let stream = instance.map(|index| Cow::from(context.instance(index).stream));
        return Process { role, port: None, stream, instance, ..writer };
    }
    // A service logs the exception that it sends back, which is about its caller.
    let is_of_a_caller = signature.about.is_some_and(|it| it.is_server() && it != writer.role);
    let caller = group.fields.get("client").filter(|_| is_of_a_caller);
    let named = match group.about.as_deref().or(caller) {
        Some(server) if is_server_name(server) => {
            return named_server(server, writer, group, signature, time, context);
        }
        Some(host) => named_host(host, writer, group, signature, context),
        None if writer.machine.is_none() => with_neighbour(writer, &group.origin.file, context),
        None => writer,
    };
    match signature.about.filter(|role| *role != named.role) {
        None => named,
        // A scheduler or a client only passes on what happened on some worker.
        Some(Daemon::Task) if group.about.is_none() && !runs_tasks(named.role) => {
            Process { role: Daemon::Task, stream: named.stream, ..Process::default() }
        }
        // A master runs a region server's code, and uses its words.
        Some(Daemon::RegionServer)
            if named.role == Daemon::Master && !holds_servers(&named, context) =>
        {
            named
        }
        Some(role) => Process { role, name: named.name.map(host_of), port: None, ..named },
    }
}

/// The daemon that was asked, with its log if that is read.
fn polled<'a>(name: &'a str, group: &FindingGroup, context: &'a Context) -> Process<'a> {
    let (machine, role) = (context.topology.hosts.machine(name), group.origin.daemon);
    let port = port_of(name).filter(|_| is_server_name(name));
    let named = port.and_then(|_| context.instances().of_server(name, &machine, group.first));
    // One that has started again by the first failed probe is not the one that was missed.
    let before = group.first.map(|first| first - PROBE_GAP);
    let instance = named.or_else(|| context.instances().at(&machine, role, port, before));
    let stream = instance.map(|index| Cow::from(context.instance(index).stream));
    Process { name: Some(name), machine: Some(machine), role, port, stream, instance }
}

/// Whether region servers share its log.
fn holds_servers(master: &Process, context: &Context) -> bool {
    let mut names =
        master.instance.into_iter().flat_map(|it| context.instance(it).of_kind(FactKind::Named));
    names.any(|step| step.detail.as_deref() == Some(Daemon::RegionServer.as_str()))
}

fn runs_tasks(role: Daemon) -> bool {
    matches!(role, Daemon::TaskTracker | Daemon::NodeManager)
}

fn named_host<'a>(
    host: &'a str,
    writer: Process<'a>,
    group: &FindingGroup,
    signature: &Signature,
    context: &'a Context,
) -> Process<'a> {
    let machine = context.topology.hosts.machine(host);
    let is_own = writer.machine.as_ref() == Some(&machine)
        && !signature.has(Trait::Departure)
        && writer.role != Daemon::JobTracker
        && signature.about.is_none_or(|role| role == writer.role || !role.is_server());
    if is_own {
        return writer;
    }
    let role = signature.about.unwrap_or_default();
    let latest = context.instances().at(&machine, role, None, group.first);
    // By the time that it is missed, it may have started again.
    let has_returned = |index: &usize| {
        let instance = context.instance(*index);
        signature.has(Trait::Departure)
            && group.first.is_some_and(|lost| instance.started() > Some(lost - EXPIRY))
            && instance.last_record() >= group.first
    };
    let before = latest.filter(has_returned).and_then(|index| {
        let stream = context.instances().of_stream(context.instance(index).stream);
        index.checked_sub(1).filter(|before| stream.contains(before))
    });
    let instance = before.filter(|it| context.instance(*it).last_record().is_some()).or(latest);
    let stream = instance.map(|index| Cow::from(context.instance(index).stream));
    Process {
        name: Some(host_of(host)),
        machine: Some(machine),
        role,
        port: None,
        stream,
        instance,
    }
}

fn named_server<'a>(
    server: &'a str,
    mut writer: Process<'a>,
    group: &FindingGroup,
    signature: &Signature,
    time: Option<Time>,
    context: &'a Context,
) -> Process<'a> {
    let machine = context.topology.hosts.machine(server);
    // A daemon that aborts names itself, perhaps for the first time in the files at hand.
    let is_own = writer.name == Some(server)
        || writer.port.is_none()
            && signature.has(Trait::Fatal)
            && group.fields.get("quoted").is_none()
            && !signature.has(Trait::Departure);
    if is_own {
        writer.machine.get_or_insert(machine);
        let role = signature.about.unwrap_or(writer.role);
        return Process { name: Some(server), port: port_of(server), role, ..writer };
    }
    let instance = context.instances().of_server(server, &machine, group.first.or(time));
    let known = instance.map(|index| context.instance(index));
    Process {
        name: Some(server),
        machine: known.and_then(|it| it.machine.as_deref().map(Cow::from)).or(Some(machine)),
        role: known
            .map_or_else(|| context.topology.peer(server, &writer, None, None).role, |it| it.role),
        port: port_of(server),
        stream: known.map(|instance| instance.stream.into()),
        instance,
    }
}

/// `gc.log`, `hs_err` and `dmesg` name no host. They belong to the one whose logs lie beside them.
fn with_neighbour<'a>(own: Process<'a>, file: &str, context: &'a Context) -> Process<'a> {
    let path = Path::new(file);
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_jvm_file =
        name.split(['.', '-', '_']).any(|word| word == "gc") || name.starts_with("hs_err");
    if !is_jvm_file && own.role != Daemon::Kernel {
        return own;
    }
    let logs = context.memory.logs.iter().map(|(_, log)| &log.origin);
    let beside = logs.filter(|origin| Path::new(&origin.file).parent() == path.parent());
    let beside: Vec<_> = beside.filter(|origin| origin.host.is_some()).collect();
    let has_region_server = beside.iter().any(|origin| origin.daemon == Daemon::RegionServer);
    let owners = beside.iter().filter(|o| !has_region_server || o.daemon == Daemon::RegionServer);
    let hosts: BTreeSet<_> = owners.clone().filter_map(|origin| origin.host.as_deref()).collect();
    let roles: BTreeSet<_> = owners.map(|origin| origin.daemon).collect();
    let Some(host) = hosts.first().filter(|_| hosts.len() == 1) else { return own };
    let on_host = Process {
        name: Some(host),
        machine: Some(context.topology.hosts.machine(host)),
        role: roles.first().copied().filter(|_| roles.len() == 1).unwrap_or_default(),
        ..Process::default()
    };
    if is_jvm_file {
        on_host
    } else {
        Process { name: on_host.name, machine: on_host.machine, ..own }
    }
}
