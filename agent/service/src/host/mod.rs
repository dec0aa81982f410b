//! This host's network counters and journal. A kernel log in a file is left to the tailer.

pub(crate) mod counters;
mod journal;
mod units;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use regionwatch_engine::Condition;
use regionwatch_engine::nic::Sample;
use regionwatch_patterns::{Fields, Severity, clean};

use crate::config::{Config, Host, KernelLog};
use crate::sink::{Input, Sink};
pub(crate) use units::{Units, has_daemons};

const KERNEL_FILES: [&str; 2] = ["/var/log/kern.log", "/var/log/messages"];
const JOURNAL_RETRY: Duration = Duration::from_secs(30);

/// Where the kernel log is read from: `Auto` means the journal, though nobody asked for it.
pub fn kernel_log(config: &Config) -> KernelLog {
    let is_listed = |file: &str| {
        config.logs.paths.iter().flatten().any(|path| {
            let pattern = glob::Pattern::new(&path.to_string_lossy());
            Path::new(file).starts_with(path) || pattern.is_ok_and(|pattern| pattern.matches(file))
        })
    };
    let mut readable = KERNEL_FILES.into_iter().filter(|file| File::open(file).is_ok());
    match &config.host.kernel_log {
        _ if !config.host.enabled => KernelLog::Off,
        // The tailer reads it already, and the journal would count everything twice.
        KernelLog::Auto if readable.clone().any(is_listed) => KernelLog::Off,
        KernelLog::Auto if Path::new("/run/systemd/journal").exists() => KernelLog::Auto,
        KernelLog::Auto => readable.next().map_or(KernelLog::Off, |f| KernelLog::File(f.into())),
        chosen => chosen.clone(),
    }
}

/// The kernel log, if it is a file for the tailer.
pub fn kernel_file(config: &Config) -> Option<PathBuf> {
    if let KernelLog::File(path) = kernel_log(config) { Some(path) } else { None }
}

/// Reads the counters until it is dropped.
pub(crate) async fn sample_counters(config: Host, sink: Sink) {
    let mut was_missing = None;
    loop {
        let names = if config.enabled { config.interfaces.clone() } else { Vec::new() };
        let mut missing = names.clone();
        if config.enabled {
            // Asking a hung driver for its speed can block.
            let read = move || (crate::now(), counters::interfaces(&names), counters::tcp());
            let Ok((time, interfaces, tcp)) = tokio::task::spawn_blocking(read).await else {
                return;
            };
            missing.retain(|name| interfaces.iter().all(|found| found.name != *name));
            sink.send(Input::Nic(Sample {
                host: sink.setup().node.clone(),
                time,
                interfaces,
                tcp,
            }));
        }
        if was_missing.as_ref() != Some(&missing) {
            let reason = format!("there is no interface {}", missing.join(" or "));
            let trouble = (!missing.is_empty()).then_some((Severity::Warning, reason));
            report(&sink, "interface-missing", trouble);
            was_missing = Some(missing);
        }
        tokio::time::sleep(config.interval).await;
    }
}

/// Follows the journal until it is dropped, if that is where the kernel log is.
pub(crate) async fn follow_journal(source: KernelLog, sink: Sink) {
    let say = |trouble| report(&sink, "kernel-log-unreadable", trouble);
    let severity = match source {
        KernelLog::Auto => Severity::Info,
        KernelLog::Journal => Severity::Warning,
        KernelLog::Off | KernelLog::File(_) => return say(None),
    };
    loop {
        let read = |entries: Vec<_>| Some(journal::read_kernel(&entries, &sink));
        let Err(error) = journal::follow(&journal::KERNEL, &sink, read, || say(None)).await;
        say(Some((severity, format!("{error:#}"))));
        tokio::time::sleep(JOURNAL_RETRY).await;
    }
}

/// Follows daemons in the journal until it is dropped. `files` gives the logs that the tailer reads.
pub(crate) async fn follow_units(
    units: Option<Units>,
    sink: Sink,
    files: impl Fn() -> Arc<Vec<PathBuf>>,
) {
    let say = |trouble| report(&sink, "journal-unreadable", trouble);
    let Some(units) = units else { return say(None) };
    let (are_named, mut follower) = (units.are_named, units::Follower::new(units, &sink));
    loop {
        let read = |entries| follower.read(entries, &files(), &sink);
        let Err(error) = journal::follow(&units::QUERY, &sink, read, || say(None)).await;
        // Most hosts have no daemon there, and some have no journal.
        let is_needed = are_named || has_daemons(&sink, crate::now());
        say(is_needed.then(|| (Severity::Warning, format!("{error:#}"))));
        tokio::time::sleep(JOURNAL_RETRY).await;
    }
}

fn report(sink: &Sink, signature: &str, trouble: Option<(Severity, String)>) {
    let condition = trouble.map(|(severity, reason)| {
        let reason = clean(reason.as_bytes());
        Condition {
            signature: signature.to_owned(),
            server: Some(sink.setup().node.clone()),
            severity: Some(severity),
            fields: Fields::default().with("reason", &reason),
            source: "[host]".to_owned(),
            text: reason,
            ..Condition::default()
        }
    });
    let conditions = Vec::from_iter(condition);
    sink.send(Input::Conditions { source: signature.to_owned(), conditions });
}
