//! Whole stories, from log text to incidents.

mod causes;
mod deaths;
mod fleet;
mod lifetime;
mod outages;
mod quiet;
mod stack;
mod unknown;
mod unspoken;

use std::path::Path;

use jiff::tz::TimeZone;
use regionwatch_patterns::{Catalogue, End, Event, ReadOptions, Reader, Time, fold_repeats};

use crate::report::{Acknowledgement, Incident, Report};
use crate::{Engine, Settings};

/// 2024-03-05 10:00:00 UTC, when every story begins.
const START: Time = Time(1_709_632_800_000);

fn at(seconds: i64) -> Time {
    Time(START.0 + seconds * 1000)
}

fn by(user: &str, time: Time) -> Acknowledgement {
    Acknowledgement { by: user.into(), time, comment: String::new() }
}

/// The name of the region server on `host`.
fn server(host: &str) -> String {
    format!("{host}.example.com,16020,1709600000000")
}

fn successor(host: &str) -> String {
    format!("{host}.example.com,16020,1709700000000")
}

#[derive(Clone, Default)]
struct Logs(Vec<(String, String)>);

impl Logs {
    fn raw(&mut self, file: &str, text: &str) -> &mut Logs {
        match self.0.iter_mut().find(|(name, _)| name == file) {
            Some((_, old)) => *old += &format!("{text}\n"),
            None => self.0.push((file.to_owned(), format!("{text}\n"))),
        }
        self
    }

    /// Adds a record to the log of `daemon` on `host`, `seconds` into the story.
    fn log(&mut self, daemon: &str, host: &str, seconds: i64, text: &str) -> &mut Logs {
        let time = at(seconds).format(&TimeZone::UTC, "%F %T,000");
        let product = if matches!(daemon, "master" | "regionserver") { "hbase" } else { "hadoop" };
        self.raw(
            &format!("{product}-ops-{daemon}-{host}.example.com.log"),
            &format!("{time} {text}"),
        )
    }

    fn rs(&mut self, host: &str, seconds: i64, text: &str) -> &mut Logs {
        self.log("regionserver", host, seconds, text)
    }

    fn master(&mut self, seconds: i64, text: &str) -> &mut Logs {
        self.log("master", "m1", seconds, text)
    }

    fn kernel(&mut self, host: &str, seconds: i64, text: &str) -> &mut Logs {
        let time = at(seconds).format(&TimeZone::UTC, "%b %e %T");
        self.raw("kern.log", &format!("{time} {host} kernel: {text}"))
    }

    fn starts(&mut self, host: &str, name: &str, seconds: i64) -> &mut Logs {
        self.rs(
            host,
            seconds,
            "INFO  [main] regionserver.HRegionServer: STARTING executorService HRegionServer",
        );
        self.rs(
            host,
            seconds + 5,
            &format!("INFO  [rs] regionserver.HRegionServer: Serving as {name}, RpcServer on x"),
        )
    }

    /// A Hadoop daemon starts, and listens five seconds later. `address` is its last number.
    fn boots(&mut self, daemon: &str, host: &str, address: u8, seconds: i64) -> &mut Logs {
        self.banner(daemon, host, address, seconds);
        let up = match daemon {
            "datanode" => "Block pool BP-1 successfully registered with NN",
            _ => "IPC Server listener on 7000: starting",
        };
        self.log(daemon, host, seconds + 5, &format!("INFO org.apache.hadoop.ipc.Server: {up}"))
    }

    fn banner(&mut self, daemon: &str, host: &str, address: u8, seconds: i64) -> &mut Logs {
        self.log(daemon, host, seconds, &format!(
            "INFO a.Main: STARTUP_MSG: \nSTARTUP_MSG: Starting {daemon}\nSTARTUP_MSG:   host = {host}.example.com/192.0.2.{address}"
        ));
        self.log(daemon, host, seconds, "INFO a.Main: registered UNIX signal handlers for [TERM]")
    }

    fn shuts_down(&mut self, daemon: &str, host: &str, seconds: i64) -> &mut Logs {
        self.log(daemon, host, seconds, "INFO a.Main: SHUTDOWN_MSG: \nSHUTDOWN_MSG: Shutting down")
    }

    fn ticks(&mut self, host: &str, seconds: i64) -> &mut Logs {
        self.rs(host, seconds, "INFO  [stats] hfile.LruBlockCache: totalSize=3 MB, freeSize=400 MB")
    }

    fn pauses(&mut self, host: &str, seconds: i64, length: i64) -> &mut Logs {
        let ms = length * 1000;
        self.rs(host, seconds, &format!(
            "WARN  [JvmPauseMonitor] util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately {ms}ms\nGC pool 'G1 Old Generation' had collection(s): count=1 time={ms}ms"
        ))
    }

    fn loses_session(&mut self, host: &str, seconds: i64) -> &mut Logs {
        self.rs(host, seconds, "WARN  [main-SendThread(zk1.example.com:2181)] zookeeper.ClientCnxn: Unable to reconnect to ZooKeeper service, session 0x51 has expired")
    }

    fn aborts(&mut self, host: &str, seconds: i64, reason: &str) -> &mut Logs {
        let name = server(host);
        self.rs(host, seconds, &format!("ERROR [rs] regionserver.HRegionServer: ***** ABORTING region server {name}: {reason} *****"));
        self.rs(host, seconds + 1, "INFO  [hook] regionserver.ShutdownHook: Shutdown hook starting; hbase.shutdown.hook=true")
    }

    fn expires(&mut self, host: &str, seconds: i64) -> &mut Logs {
        let name = server(host);
        self.master(seconds, &format!("INFO  [tracker] master.RegionServerTracker: RegionServer ephemeral node deleted, processing expiration [{name}]"))
    }

    fn registers(&mut self, name: &str, seconds: i64) -> &mut Logs {
        self.master(
            seconds,
            &format!("INFO  [handler] master.ServerManager: Registering regionserver={name}"),
        )
    }

    fn kills_task(&mut self, host: &str, seconds: i64, task: u32, attempt: u32) -> &mut Logs {
        let id = format!("attempt_202403050900_0003_r_{task:06}_{attempt}");
        self.log("tasktracker", host, seconds, &format!("INFO org.apache.hadoop.mapred.TaskTracker: {id}: Task {id} failed to report status for 601 seconds. Killing!"))
    }

    /// The events of each file.
    fn events(&self) -> Vec<Vec<Event>> {
        let read = |(file, text): &(String, String)| {
            let options = ReadOptions { zone: TimeZone::UTC, now: at(86_400), host: None };
            let mut events = Vec::new();
            Reader::new(Catalogue::builtin(), Path::new(file), options).read(
                text.as_bytes(),
                End::Final,
                &mut events,
            );
            fold_repeats(events)
        };
        self.0.iter().map(read).collect()
    }

    fn feed(&self, engine: &mut Engine) {
        self.events().into_iter().flatten().for_each(|event| engine.observe(&event));
    }

    /// The report on the logs at rest, which must not depend on the order of the files.
    #[track_caller]
    fn report(&self) -> Report {
        let report = |logs: &Logs| {
            let mut engine = engine();
            logs.feed(&mut engine);
            engine.report(None)
        };
        let forward = report(self);
        assert_eq!(
            forward.incidents,
            report(&Logs(self.0.iter().rev().cloned().collect())).incidents
        );
        forward
    }

    #[track_caller]
    fn incident(&self) -> Incident {
        only(self.report())
    }

    #[track_caller]
    fn assert_quiet(&self) {
        assert_eq!(titles(&self.report()), [""; 0]);
    }
}

fn engine() -> Engine {
    Engine::new(Catalogue::builtin(), Settings::default())
}

fn titles(report: &Report) -> Vec<&str> {
    report.incidents.iter().map(|incident| incident.title.as_str()).collect()
}

#[track_caller]
fn only(mut report: Report) -> Incident {
    assert_eq!(report.incidents.len(), 1, "{:#?}", titles(&report));
    report.incidents.remove(0)
}

#[track_caller]
fn assert_says(incident: &Incident, wanted: &str) {
    let all = format!("{} {}", incident.explanation, incident.advice.join(" "));
    assert!(all.contains(wanted), "`{wanted}` is missing from: {all}");
}

/// Its culprit's role and short host name.
fn culprit(incident: &Incident) -> String {
    let culprit = incident.culprit.clone().unwrap_or_default();
    format!("{} {}", culprit.role, culprit.host.unwrap_or_default().replace(".example.com", ""))
}

fn reason(incident: &Incident) -> &str {
    incident.reason.as_ref().map_or("", |reason| &reason.text)
}
