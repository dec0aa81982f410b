//! Follows the systemd journal, and reads the kernel's messages in it. The cursor is stored in the
//! same transaction as what was found before it, so a restart neither skips nor repeats a message.

use std::convert::Infallible;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use regionwatch_patterns::{End, Event, EventKind, Reader, Time, fold_repeats};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};

use crate::sink::{Input, Sink};

/// Which entries to follow.
pub(super) struct Query {
    /// The key under which the position is remembered.
    pub cursor: &'static str,
    pub matches: &'static [&'static str],
}

/// `-k` would leave out the boot before, whose last messages say why it ended.
pub(super) const KERNEL: Query =
    Query { cursor: "journal-cursor", matches: &["_TRANSPORT=kernel"] };
/// Stands in evidence where a file's name would.
const SOURCE: &str = "journalctl -k";
const MAX_BATCH: usize = 2000;
const BATCH_WINDOW: Duration = Duration::from_millis(200);
/// `journalctl` fails at once if it is going to.
const PROBATION: Duration = Duration::from_secs(3);
/// Older messages are judged by their own time, as old files are.
const HISTORY: Duration = Duration::from_secs(10 * 60);

/// `read` says what a batch of entries teaches, or None if not even the position is worth keeping.
/// Calls `working` once the journal has proved readable, and returns only on failure.
pub(super) async fn follow(
    query: &Query,
    sink: &Sink,
    mut read: impl FnMut(Vec<Value>) -> Option<Vec<Input>>,
    working: impl FnOnce(),
) -> anyhow::Result<Infallible> {
    let cursor = sink.recall(query.cursor);
    let start = cursor.map_or("--since=-1h".into(), |cursor| format!("--after-cursor={cursor}"));
    let mut child = Command::new("journalctl")
        .args(["--system", "--follow", "--no-tail", "--all", "--output=json", &start])
        .args(query.matches)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot run journalctl")?;
    let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
    let mut complaints = BufReader::new(child.stderr.take().context("no output")?).lines();
    let read = async {
        while let Some(first) = lines.next_line().await? {
            let (mut batch, deadline) = (vec![first], Instant::now() + BATCH_WINDOW);
            while batch.len() < MAX_BATCH
                && let Ok(Ok(Some(line))) = timeout_at(deadline, lines.next_line()).await
            {
                batch.push(line);
            }
            let entries: Vec<Value> =
                batch.iter().flat_map(|it| serde_json::from_str(it)).collect();
            let cursor = entries.iter().rev().find_map(|entry| entry["__CURSOR"].as_str());
            let Some((value, mut inputs)) = cursor.map(str::to_owned).zip(read(entries)) else {
                continue;
            };
            inputs.push(Input::Remember { key: query.cursor.to_owned(), value });
            sink.send(Input::Together(inputs));
            if batch.len() == MAX_BATCH {
                sink.commit().await?;
            }
        }
        anyhow::Ok(())
    };
    let last_complaint = async {
        let mut last = None;
        while let Ok(Some(line)) = complaints.next_line().await {
            last = Some(line);
        }
        anyhow::Ok(last)
    };
    let vouch = async {
        tokio::time::sleep(PROBATION).await;
        working();
        std::future::pending().await
    };
    let ((), complaint) = tokio::select! {
        ended = async { tokio::try_join!(read, last_complaint) } => ended?,
        never = vouch => never,
    };
    bail!("journalctl ended: {}", complaint.as_deref().unwrap_or("it gave no reason"))
}

pub(super) fn read_kernel(entries: &[Value], sink: &Sink) -> Vec<Input> {
    let (setup, now) = (sink.setup(), crate::now());
    let text: String = entries.iter().filter_map(|entry| as_syslog(entry, &setup.node)).collect();
    let mut events = Vec::new();
    let mut reader =
        Reader::new(setup.catalogue.clone(), Path::new(SOURCE), setup.read_options(now));
    reader.read(text.as_bytes(), End::Final, &mut events);
    // The kernel can be silent for months, so its log must not be judged as a daemon's is.
    let findings = events.into_iter().filter(|event| matches!(event.kind, EventKind::Finding(_)));
    by_age(findings, now)
}

/// Parts what has just been written from history. The journal has no line numbers.
pub(super) fn by_age(events: impl Iterator<Item = Event>, now: Time) -> Vec<Input> {
    let (old, new) = (events.map(|event| Event { line: 0, ..event }))
        .partition(|event| event.time.is_some_and(|time| now.since(time) > HISTORY));
    vec![Input::History(fold_repeats(old)), Input::Events(fold_repeats(new))]
}

pub(super) fn time_of(entry: &Value) -> Option<Time> {
    Some(Time(entry["__REALTIME_TIMESTAMP"].as_str()?.parse::<i64>().ok()? / 1000))
}

fn as_syslog(entry: &Value, host: &str) -> Option<String> {
    let time = time_of(entry)?;
    // A message with unprintable bytes comes as a list of numbers.
    let bytes = || serde_json::from_value::<Vec<u8>>(entry["MESSAGE"].clone()).ok();
    let message = entry["MESSAGE"].as_str().map(str::to_owned);
    let message = message.or_else(|| Some(String::from_utf8_lossy(&bytes()?).into_owned()))?;
    Some(format!("{time} {host} kernel: {}\n", message.replace('\n', "\n  ")))
}
