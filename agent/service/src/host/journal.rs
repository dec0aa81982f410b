//! Reads the kernel's messages from the systemd journal. The cursor is stored in the same
//! transaction as what was found before it, so a restart neither skips nor repeats a message.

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

const CURSOR: &str = "journal-cursor";
/// Stands in evidence where a file's name would.
const SOURCE: &str = "journalctl -k";
const MAX_BATCH: usize = 2000;
const BATCH_WINDOW: Duration = Duration::from_millis(200);
/// `journalctl` fails at once if it is going to.
const PROBATION: Duration = Duration::from_secs(3);
/// Older messages are judged by their own time, as old files are.
const HISTORY: Duration = Duration::from_secs(10 * 60);

/// Calls `working` once the journal has proved readable, and returns only on failure.
pub(super) async fn follow(sink: &Sink, working: impl FnOnce()) -> anyhow::Result<Infallible> {
    let cursor = sink.recall(CURSOR);
    let start = cursor.map_or("--since=-1h".into(), |cursor| format!("--after-cursor={cursor}"));
    // `-k` would leave out the boot before, whose last messages say why it ended.
    let mut child = Command::new("journalctl")
        .args(["--system", "--follow", "--no-tail", "--output=json", &start, "_TRANSPORT=kernel"])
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
            pass_on(&batch, sink);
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

fn pass_on(batch: &[String], sink: &Sink) {
    let entries: Vec<Value> =
        batch.iter().filter_map(|l| serde_json::from_slice(l.as_bytes()).ok()).collect();
    let Some(cursor) = entries.iter().rev().find_map(|entry| entry["__CURSOR"].as_str()) else {
        return;
    };
    let (setup, now) = (sink.setup(), crate::now());
    let text: String = entries.iter().filter_map(|entry| as_syslog(entry, &setup.node)).collect();
    let mut events = Vec::new();
    let mut reader =
        Reader::new(setup.catalogue.clone(), Path::new(SOURCE), setup.read_options(now));
    reader.read(text.as_bytes(), End::Final, &mut events);
    // The kernel can be silent for months, so its log must not be judged as a daemon's is.
    let findings = events.into_iter().filter(|event| matches!(event.kind, EventKind::Finding(_)));
    let (old, new) = (findings.map(|event| Event { line: 0, ..event }))
        .partition(|event| event.time.is_some_and(|time| now.since(time) > HISTORY));
    sink.send(Input::Together(vec![
        Input::History(fold_repeats(old)),
        Input::Events(fold_repeats(new)),
        Input::Remember { key: CURSOR.to_owned(), value: cursor.to_owned() },
    ]));
}

fn as_syslog(entry: &Value, host: &str) -> Option<String> {
    let time = Time(entry["__REALTIME_TIMESTAMP"].as_str()?.parse::<i64>().ok()? / 1000);
    // A message with unprintable bytes comes as a list of numbers.
    let bytes = || serde_json::from_value::<Vec<u8>>(entry["MESSAGE"].clone()).ok();
    let message = entry["MESSAGE"].as_str().map(str::to_owned);
    let message = message.or_else(|| Some(String::from_utf8_lossy(&bytes()?).into_owned()))?;
    Some(format!("{time} {host} kernel: {}\n", message.replace('\n', "\n  ")))
}
