//! The balance verdict from logs, dumps and capacity rules.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::hbase::{master, own_name, send_beans, serve};
use crate::support::{Sandbox, assert_contains};

const MASTER_LOG: &str = "logs/hbase-hbase-master-m1.example.com.log";

fn name(server: usize) -> String {
    format!("rs{server}.example.com,16020,1714564800000")
}

/// A status dump of servers `rs0`, `rs1`... with these many regions.
fn dump(counts: &[usize]) -> String {
    let mut text = format!("version 2.5.7\n0 regionsInTransition\n{} live servers\n", counts.len());
    for (server, &count) in counts.iter().enumerate() {
        let _ = writeln!(text, "    rs{server}.example.com:16020 1714564800000");
        let _ = writeln!(text, "        requestsPerSecond=0.0, numberOfOnlineRegions={count}");
        for region in 0..count {
            let _ = writeln!(
                text,
                "        \"orders,k{server}-{region},17.{server:016x}{region:016x}.\""
            );
            let _ = writeln!(text, "            storefileSizeMB=10, dataLocality=0.5");
        }
    }
    text + "0 dead servers\n"
}

/// The same as a master's log from noon on 1 May 2024.
fn master_log(counts: &[usize]) -> String {
    let line = |text: String| format!("2024-05-01T12:00:05,000 INFO  [worker] master.{text}\n");
    let mut log =
        line("ActiveMasterManager: Registered as active master=m1,16000,1714564800000".into());
    for (server, &count) in counts.iter().enumerate() {
        log += &line(format!("ServerManager: Registering regionserver={}", name(server)));
        for region in 0..count {
            log += &line(format!(
                "RegionStateStore: pid=1 updating hbase:meta row={server:016x}{region:016x}, \
                 regionState=OPEN, openSeqNum=2, regionLocation={}",
                name(server)
            ));
        }
    }
    log
}

/// A server's log, with the same warning every 20 s for three minutes.
fn write_warnings(sandbox: &Sandbox, server: usize, warning: &str) {
    let line = |at| {
        format!("2024-05-01T12:0{}:{:02},000 WARN  [main] {warning}\n", 1 + at / 3, at % 3 * 20)
    };
    let file = format!("logs/hbase-hbase-regionserver-rs{server}.example.com.log");
    sandbox.write(&file, (0..9).map(line).collect::<String>());
}

fn ruling(report: &Value) -> (&str, usize) {
    (
        report["balance"]["verdict"].as_str().unwrap(),
        report["balance"]["moves"].as_array().unwrap().len(),
    )
}

fn counts(report: &Value) -> BTreeMap<String, u64> {
    let live =
        report["servers"].as_array().unwrap().iter().filter(|server| server["state"] == "live");
    live.map(|server| (server["name"].to_string(), server["regions"].as_u64().unwrap())).collect()
}

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")
}

#[test]
fn mixed_hardware_is_brought_to_one_fill_ratio() {
    let sandbox = Sandbox::new();
    sandbox.write("status.txt", dump(&[60; 20]));
    sandbox.write("rules", "rs[0-9]\\.example\\.com 200\nrs1[0-9]\\..* 50\n");
    let given = ["--status", "status.txt", "--capacity", "rules"];
    let report = sandbox.run(&[&["scan", "--json"], &given[..]].concat()).json();
    assert_eq!(
        (ruling(&report), &report["balance"]["fill"]),
        (("move-regions", 360), &0.48.into())
    );
    assert_eq!(report["incidents"].as_array().unwrap().len(), 0);
    let text = sandbox.run(&[&["balance"], &given[..]].concat()).success();
    for words in
        ["48.0% full", "60     24     24     50  120%    48%", "360 moves, which take 1.76 GiB"]
    {
        assert_contains(&text, words);
    }
    assert_eq!(
        ruling(&sandbox.run(&["balance", "--json", "--status", "status.txt"]).json()),
        ("balanced", 0)
    );
}

#[test]
fn an_empty_server_that_keeps_pausing_is_sent_nothing() {
    let sandbox = Sandbox::new();
    let pause = "util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately 14000ms";
    write_warnings(&sandbox, 2, pause);
    sandbox.write(MASTER_LOG, master_log(&[30, 30, 0]));
    let report = sandbox.run(&["balance", "--json", "logs"]).json();
    assert_eq!(
        (ruling(&report), &report["incidents"][0]["root_cause"]),
        (("hold", 0), &"jvm-pause".into())
    );

    sandbox.write(MASTER_LOG, master_log(&[30, 30, 0, 0]));
    let report = sandbox.run(&["balance", "--json", "logs"]).json();
    assert_eq!(ruling(&report), ("move-regions", 20));
    assert!(
        report["balance"]["moves"].as_array().unwrap().iter().all(|step| step["to"] == name(3))
    );
    assert_eq!(report["incidents"].as_array().unwrap().len(), 1);
}

#[test]
fn an_overloaded_server_that_fails_has_imbalance_as_its_cause() {
    let blocked = "ipc.RpcServer: org.apache.hadoop.hbase.RegionTooBusyException: Over memstore limit=512.0 M";
    for (file, text, given) in [
        (MASTER_LOG, master_log(&[50, 5, 5]), &[][..]),
        ("status.txt", dump(&[50, 5, 5]), &["--status", "status.txt"]),
    ] {
        let sandbox = Sandbox::new();
        write_warnings(&sandbox, 0, blocked);
        sandbox.write(file, text);
        let report = sandbox.run(&[&["scan", "--json", "logs"], given].concat()).json();
        let [incident] = &report["incidents"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_eq!(
            (ruling(&report), &incident["root_cause"]),
            (("run-balancer", 30), &"imbalance".into())
        );
        assert_contains(&incident["families"].to_string(), "write-pressure");
        assert_contains(&incident.to_string(), "50 regions for a share of 20");
    }
}

#[test]
fn an_imbalance_is_an_incident_only_when_it_lasts() {
    let sandbox = Sandbox::new();
    for (until, incidents) in [("12:04", 0), ("12:30", 1)] {
        let tick =
            format!("2024-05-01T{until}:00,000 INFO  [chore] master.CatalogJanitor: Scanned\n");
        sandbox.write(MASTER_LOG, master_log(&[30, 0]) + &tick);
        let report = sandbox.run(&["scan", "--json", "logs"]).json();
        assert_eq!(report["incidents"].as_array().unwrap().len(), incidents, "{report:#}");
    }
}

#[test]
fn a_later_life_of_a_server_does_not_exist_before_its_start() {
    let serving = |time: &str, code: u64| {
        format!(
            "2024-05-01T{time},000 INFO  [main] regionserver.HRegionServer: Serving as rs1.example.com,16020,{code}, RpcServer on rs1/192.0.2.1:16020\n"
        )
    };
    let sandbox = Sandbox::new();
    sandbox.write(MASTER_LOG, master_log(&[3, 3]));
    let lives = serving("12:00:04", 1714564800000) + &serving("13:00:04", 1714568400000);
    sandbox.write("logs/hbase-hbase-regionserver-rs1.example.com.log", lives);
    let report = sandbox.run(&["scan", "--json", "logs", "--until", "2024-05-01 12:30:00"]).json();
    assert_eq!(counts(&report).into_values().collect::<Vec<_>>(), [3, 3]);
}

#[test]
fn in_every_recording_logs_agree_with_hbases_own_listings() {
    let sandbox = Sandbox::new();
    let mut compared = 0;
    for folder in recordings().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let path = |name| folder.join(name).to_string_lossy().into_owned();
        for listing in ["status-detailed.txt", "rest-cluster-status.json"] {
            if folder.join(listing).exists() {
                let listed = sandbox.run(&["balance", "--json", "--status", &path(listing)]).json();
                let logged = sandbox.run(&["balance", "--json", &path("logs")]).json();
                assert_eq!(counts(&logged), counts(&listed), "{}", path(listing));
                assert_ne!(ruling(&logged).0, "unknown", "{}", path("logs"));
                compared += 1;
            }
        }
    }
    assert!(compared >= 6);
}

#[test]
fn recorded_jmx_pages_give_hbases_own_counts() {
    let ports = ["rs1", "rs2", "rs4"].map(|host| {
        let file =
            std::fs::File::open(recordings().join(format!("pile-up/jmx/{host}.json.gz"))).unwrap();
        let mut text = String::new();
        flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
        let real_name = regex::Regex::new(&format!(r"{host}\.example\.com,\d+,\d+")).unwrap();
        serve(move |path, stream| {
            let page =
                serde_json::from_str(&real_name.replace_all(&text, own_name(stream))).unwrap();
            send_beans(stream, path, &page);
        })
    });
    let sandbox = Sandbox::new();
    let sorted = |args: &[&str]| {
        let mut counts: Vec<u64> = counts(&sandbox.run(args).json()).into_values().collect();
        counts.sort_unstable();
        counts
    };
    let status = recordings().join("pile-up/status-detailed.txt");
    assert_eq!(
        sorted(&["balance", "--json", "--master", &master(true, &ports)]),
        sorted(&["balance", "--json", "--status", status.to_str().unwrap()])
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("status.txt", dump(&[4, 0]));
    sandbox.write("cut.txt", dump(&[4, 4]).lines().take(9).collect::<Vec<_>>().join("\n"));
    sandbox.write("rules", "rs0 10\nrs1 ten\n");
    for (args, why) in [
        (&["--status", "cut.txt"][..], "announces 2 live servers but lists 1"),
        (&["--status", "rules"], "neither"),
        (&["--status", "status.txt", "--capacity", "rules"], "rules, line 2"),
        (&["--status", "status.txt", "--exclude", "rs9"], "no live region server"),
        (&["--capacity", "rules"], "need logs"),
        (&["--master", "ftp://127.0.0.1"], "give a web address"),
    ] {
        assert_contains(&sandbox.run(&[&["balance"], args].concat()).error(), why);
    }
}
