//! `scan`, on files as people have them.

use std::io::Write;
use std::process::Stdio;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox, assert_contains};

const NAME: &str = "hbase-ops-regionserver-db7.example.com.log";
const SERVER: &str = "db7.example.com,16020,1709625601000";
const START: &str = "2024-03-05 09:00:00,000 INFO  [rs] regionserver.HRegionServer: Serving as db7.example.com,16020,1709625601000, RpcServer on db7\n";
const FAILURE: &str = "\
2024-03-05 10:00:48,000 WARN  [JvmPauseMonitor] util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately 48000ms
GC pool 'G1 Old Generation' had collection(s): count=1 time=48100ms
2024-03-05 10:00:49,000 ERROR [rs] regionserver.HRegionServer: ***** ABORTING region server db7.example.com,16020,1709625601000: Unhandled \x1b]0;x\x07 password=hunter2 *****
";
const TITLE: &str = "db7 aborted after a 48 s garbage collection";
const LEASE: &str =
    "2024-03-05 10:00:00,000 INFO  [leases] regionserver.RSRpcServices: Scanner 7 lease expired\n";

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn scan(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.run(&[&["scan", "--json"], args].concat()).json()
}

fn with_failure() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("logs/{NAME}"), [START, FAILURE].concat());
    sandbox
}

#[test]
fn the_report_says_what_where_when_and_what_to_do() {
    let text = with_failure().run(&["scan", "logs"]).success();
    for wanted in
        ["CRITICAL", TITLE, "2024-03-05 10:00:00", &format!("logs/{NAME}:2"), "What to do"]
    {
        assert_contains(&text, wanted);
    }
    assert!(!text.contains('\x1b') && !text.contains("hunter2"), "{text}");
}

#[test]
fn the_json_keeps_its_contract() {
    let report = scan(&with_failure(), &["logs"]);
    assert_eq!(report["schema"], 1);
    assert_eq!(
        report["input"],
        json!({"files": 1, "bytes": START.len() + FAILURE.len(), "skipped": []})
    );
    let pause =
        report["findings"].as_array().unwrap().iter().find(|f| f["family"] == "jvm-pause").unwrap();
    assert_eq!(
        (&pause["server"], &pause["count"], &pause["severity"]),
        (&json!(SERVER), &json!(1), &json!("critical"))
    );
    assert_eq!(
        (&pause["first"], &pause["evidence"][0]["line"]),
        (&json!("2024-03-05T10:00:48.000Z"), &json!(2))
    );
    let incident = &report["incidents"][0];
    assert_eq!(
        (&incident["title"], &incident["state"], &incident["end"]),
        (&json!(TITLE), &json!("open"), &Value::Null)
    );
    assert_eq!(
        (&incident["families"], &incident["servers"]),
        (&json!(["jvm-pause", "server-down"]), &json!([SERVER]))
    );
    assert_eq!(
        (&report["servers"][0]["state"], &report["balance"]["verdict"]),
        (&json!("dead"), &json!("unknown"))
    );
}

#[test]
fn packed_and_reencoded_files_give_the_same_incident() {
    let log = [START, FAILURE].concat();
    let mut bundle = tar::Builder::new(Vec::new());
    let (mut header, member) = (tar::Header::new_gnu(), gzip(&log));
    header.set_size(member.len() as u64);
    bundle.append_data(&mut header, format!("db7/{NAME}.1.gz"), &member[..]).unwrap();
    let utf16 = format!("\u{feff}{}", log.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (name, bytes) in [
        (format!("{NAME}.gz"), [gzip(START), gzip(FAILURE)].concat()),
        ("bundle.tar.gz".to_owned(), gzip(bundle.into_inner().unwrap())),
        (NAME.to_owned(), utf16),
        (format!("{NAME}.txt"), log.replace('\n', "\r").into_bytes()),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(&name, bytes);
        let report = scan(&sandbox, &[&name]);
        assert_eq!(report["incidents"][0]["title"], TITLE, "{name}");
        assert_eq!(report["incidents"][0]["timeline"][0]["evidence"][0]["line"], 2, "{name}");
    }
}

/// An archive of `folder`, made by the system's tar.
fn tar(sandbox: &Sandbox, folder: &str, options: &[&str]) -> Vec<u8> {
    let mut tar = std::process::Command::new("tar");
    let made =
        tar.arg("-C").arg(sandbox.path("")).args(options).args(["-c", folder]).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    made.stdout
}

#[test]
fn every_member_of_a_bundle_is_read_whatever_lies_between() {
    let sandbox = Sandbox::new();
    let deep = format!("logs/{}/{NAME}", "long-".repeat(40));
    sandbox.write(&deep, [START, FAILURE].concat());
    sandbox.write("logs/core", vec![1; 100_001]);
    sandbox.write("logs/empty.log", "");
    std::os::unix::fs::symlink("core", sandbox.path("logs/link")).unwrap();
    // What `copytruncate` leaves: a hole, and then more of the log.
    let holed = std::fs::File::create(sandbox.path("logs/holed.log")).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&holed, LEASE.as_bytes(), 1 << 20).unwrap();
    sandbox.write("inner/a.log", LEASE.repeat(5000));
    sandbox.write("logs/inner.tgz", tar(&sandbox, "inner", &["-z"]));

    for format in ["--format=gnu", "--format=posix"] {
        sandbox.write("bundle.tar", tar(&sandbox, "logs", &[format, "--sparse"]));
        let report = scan(&sandbox, &["bundle.tar"]);
        let of = |family| {
            report["findings"].as_array().unwrap().iter().find(|f| f["family"] == family).unwrap()
        };
        assert_eq!(of("jvm-pause")["evidence"][0]["file"], format!("bundle.tar/{deep}"));
        assert_eq!(of("scanner-lease")["count"], 5001, "{format}");
        assert_eq!(
            report["input"]["skipped"],
            json!([{"path": "bundle.tar/logs/core", "reason": "not text"}])
        );
    }
}

/// Runs a shell command in the sandbox.
fn shell(sandbox: &Sandbox, command: &str) {
    let mut shell = std::process::Command::new("sh");
    Outcome::of(shell.args(["-ec", command]).current_dir(sandbox.path(""))).success();
}

#[test]
fn every_kind_of_bundle_gives_the_report_of_its_folder() {
    let sandbox = Sandbox::new();
    let flush = "2024-03-05 09:10:00,000 INFO  [flush] regionserver.HRegion: Flushing 5f0c2b9e7d1a4c38b6e90f12a3d47c55 1/1 column families\n";
    // The newest comes first by name, and only the oldest says whose log it is.
    sandbox.write("logs/rs.log", FAILURE);
    sandbox.write("logs/rs.log.1", flush);
    sandbox.write("logs/rs.log.2", START);
    sandbox.write(
        "logs/kern.log",
        "Mar  5 09:59:00 db7 kernel: nf_conntrack: table full, dropping packet\n",
    );
    shell(
        &sandbox,
        "xz logs/rs.log.2; zstd -q --rm logs/rs.log.1; tar -cf b.tar logs; zip -qr b.zip logs",
    );
    shell(&sandbox, "bzip2 -k b.tar; xz -k b.tar; gzip -k b.zip; zip -q tar.zip b.tar");
    shell(&sandbox, "(head -c 700 b.tar | zstd; tail -c +701 b.tar | zstd) > b.tar.zst");
    let gist = |report: Value, folder: &str| {
        let incidents = report["incidents"].as_array().unwrap().iter();
        let incidents = incidents.map(|it| json!([it["title"], it["families"], it["start"]]));
        json!([Vec::from_iter(incidents), report["findings"], report["input"]])
            .to_string()
            .replace(folder, "")
    };
    let expected = gist(scan(&sandbox, &["logs"]), "logs/");
    assert_contains(&expected, "db7 aborted");
    for bundle in ["b.tar", "b.tar.bz2", "b.tar.xz", "b.tar.zst", "b.zip", "b.zip.gz"] {
        assert_eq!(
            gist(scan(&sandbox, &[bundle]), &format!("{bundle}/logs/")),
            expected,
            "{bundle}"
        );
    }
    assert_eq!(gist(scan(&sandbox, &["tar.zip"]), "tar.zip/b.tar/logs/"), expected);
    let zip = std::fs::File::open(sandbox.path("b.zip")).unwrap();
    let piped = Outcome::of(sandbox.command(&["scan", "--json", "-"]).stdin(zip)).json();
    assert_eq!(gist(piped, "stdin/logs/"), expected);
}

#[test]
fn a_scan_that_could_read_nothing_is_an_error() {
    let sandbox = with_failure();
    sandbox.write("core", vec![1; 1000]);
    shell(
        &sandbox,
        "mkdir none; zip -qr -P secret locked.zip logs; zip -qr - logs | head -c 200 > cut.zip",
    );
    for (path, reason) in [
        ("core", "not text"),
        ("none", "no files"),
        ("locked.zip", "assword"),
        ("cut.zip", "cut.zip"),
        ("-", "nothing came"),
    ] {
        let outcome = sandbox.run(&["scan", "--fail-on", "critical", path]);
        assert_eq!(outcome.code, Some(2), "{path}");
        assert_contains(&outcome.error(), reason);
    }
}

#[test]
fn dated_names_and_folders_are_one_daemons_log_and_count_once() {
    let sandbox = Sandbox::new();
    let dated = NAME.replace(".log", "-2024-03-05-1.log");
    sandbox.write(&format!("logs/2024-03/{dated}.gz"), gzip([START, LEASE].concat()));
    sandbox.write(&format!("logs/{dated}"), [START, LEASE].concat());
    sandbox.write(&format!("logs/{NAME}"), LEASE.replace("10:00", "10:01"));
    let findings = &scan(&sandbox, &["logs"])["findings"];
    assert_eq!(
        (findings.as_array().unwrap().len(), &findings[0]["server"], &findings[0]["count"]),
        (1, &json!(SERVER), &json!(2))
    );
}

#[test]
fn a_line_from_a_wrong_clock_hides_no_failure() {
    for year in ["2025", "2999"] {
        let sandbox = Sandbox::new();
        sandbox.write(
            &format!("logs/{NAME}"),
            [START, &START.replace("2024", year), FAILURE].concat(),
        );
        sandbox.write("logs/other.log", LEASE.replace("2024", "2999"));
        let report = scan(&sandbox, &["logs"]);
        let incident = &report["incidents"][0];
        assert_eq!((&incident["title"], &incident["state"]), (&json!(TITLE), &json!("open")));
        assert_eq!(report["time"], "2024-03-05T10:00:49.000Z");
    }
}

#[test]
fn evidence_is_the_same_wherever_the_chunks_end() {
    let lease =
        |n: u32| LEASE.replace("00:00,000", &format!("{:02}:{:02},000", n / 6000, n / 100 % 60));
    let log: String = (0..9000).map(lease).collect();
    let findings = [log.replace('\n', "\r\n"), log].map(|text| {
        let sandbox = Sandbox::new();
        sandbox.write(NAME, text);
        scan(&sandbox, &[NAME])["findings"].clone()
    });
    assert_eq!((&findings[0], &findings[0][0]["count"]), (&findings[1], &json!(9000)));
}

#[test]
fn a_sparse_log_keeps_its_name_and_line_numbers_in_a_bundle() {
    let sandbox = Sandbox::new();
    sandbox.write("logs/a.log", "");
    let holed = std::fs::File::create(sandbox.path("logs/a.log")).unwrap();
    // Enough parts for a map of several blocks.
    for part in 0..100 {
        let text = if part == 99 { LEASE } else { "routine\n" };
        std::os::unix::fs::FileExt::write_all_at(&holed, text.as_bytes(), part << 16).unwrap();
    }
    for format in ["--format=gnu", "--format=posix"] {
        sandbox.write("bundle.tar", tar(&sandbox, "logs", &[format, "--sparse"]));
        let report = scan(&sandbox, &["bundle.tar"]);
        let evidence = &report["findings"][0]["evidence"][0];
        assert_eq!(evidence["file"], "bundle.tar/logs/a.log", "{format}");
        assert_eq!(evidence["line"], 100, "{format}");
    }
}

#[test]
fn a_member_with_endless_headers_is_refused_by_the_limit() {
    let sandbox = Sandbox::new();
    let (mut bundle, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(0);
    bundle.append_data(&mut header, "x".repeat(2 << 20), &[][..]).unwrap();
    sandbox.write("logs/bundle.tar", bundle.into_inner().unwrap());
    sandbox.write("logs/a.log", LEASE);
    assert_contains(&scan(&sandbox, &["logs"])["input"]["skipped"].to_string(), "limit of 1 MiB");
}

#[test]
fn a_bundle_that_is_cut_short_gives_what_it_holds_and_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("logs/{NAME}"), [START, FAILURE, &LEASE.repeat(100)].concat());
    sandbox.write("bundle.tar", &tar(&sandbox, "logs", &[])[..5000]);
    let report = scan(&sandbox, &["bundle.tar"]);
    assert_eq!(report["incidents"][0]["title"], TITLE);
    assert_contains(&report["input"]["skipped"].to_string(), "cut short");
}

#[test]
fn the_report_is_the_same_on_one_core_as_on_all() {
    let recordings = ["pile-up", "pause", "reshaping", "rolling-restart"]
        .map(|name| format!("{}/tests/recordings/{name}", env!("CARGO_MANIFEST_DIR")));
    let scan =
        [&["scan", "--json", "--timezone", "UTC"][..], &recordings.each_ref().map(String::as_str)]
            .concat();
    let on_all = Sandbox::new().run(&scan).json();
    let cpu =
        std::fs::read_to_string("/proc/self/stat").unwrap().split(' ').nth(38).unwrap().to_owned();
    let mut on_one = std::process::Command::new("taskset");
    on_one.args(["-c", &cpu, env!("CARGO_BIN_EXE_regionwatch")]).args(&scan);
    assert!(on_all["input"]["files"].as_u64() > Some(20));
    assert_eq!(Outcome::of(&mut on_one).json(), on_all);
}

#[test]
fn standard_input_is_read() {
    let sandbox = with_failure();
    let log = std::fs::File::open(sandbox.path(&format!("logs/{NAME}"))).unwrap();
    let report =
        Outcome::of(sandbox.command(&["scan", "--json", "-"]).stdin(Stdio::from(log))).json();
    assert_eq!(report["incidents"][0]["title"], TITLE);
}

#[test]
fn rotated_files_are_read_in_time_order_whichever_way_they_are_numbered() {
    let flush = "INFO  [flush] regionserver.HRegion: Flushing 5f0c2b9e7d1a4c38b6e90f12a3d47c55 1/1 column families";
    let done = "INFO  [flush] regionserver.HRegion: Finished flush of dataSize ~1 MB/1, heapSize ~1 MB/1, currentSize=0 B/0 for 5f0c2b9e7d1a4c38b6e90f12a3d47c55 in 9ms";
    for (older, newer) in [(1, 2), (2, 1)] {
        let sandbox = Sandbox::new();
        sandbox.write(
            &format!("logs/{NAME}.{older}.gz"),
            gzip(format!("{START}2024-03-05 09:10:00,000 {flush}\n")),
        );
        sandbox.write(&format!("logs/{NAME}.{newer}"), format!("2024-03-05 09:10:01,000 {done}\n"));
        sandbox.write(&format!("logs/{NAME}"), LEASE);
        let findings = &scan(&sandbox, &["logs"])["findings"];
        assert_eq!(
            (findings.as_array().unwrap().len(), &findings[0]["server"]),
            (1, &json!(SERVER))
        );
    }
}

#[test]
fn what_cannot_be_read_is_listed_and_the_rest_is_scanned() {
    let sandbox = with_failure();
    sandbox.write("logs/core.1234", (0..4000_u32).map(|n| (n * 7) as u8).collect::<Vec<u8>>());
    let leases: String = (0..3000).map(|id| LEASE.replace(" 7 ", &format!(" {id} "))).collect();
    let whole = gzip(leases);
    sandbox.write("logs/cut.log.gz", &whole[..whole.len() / 2]);
    nix::unistd::mkfifo(&sandbox.path("logs/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::os::unix::fs::symlink(".", sandbox.path("logs/loop")).unwrap();
    std::os::unix::fs::symlink("nowhere", sandbox.path("logs/broken")).unwrap();
    std::os::unix::fs::symlink(NAME, sandbox.path("logs/same.log")).unwrap();

    let report = scan(&sandbox, &["logs"]);
    let skipped = report["input"]["skipped"].to_string();
    for wanted in ["not text", "cut short", "not a regular file", "a loop of links", "no such file"]
    {
        assert_contains(&skipped, wanted);
    }
    let count = |family| {
        report["findings"].as_array().unwrap().iter().find(|f| f["family"] == family).unwrap()["count"].as_u64()
    };
    assert_eq!(count("jvm-pause"), Some(1));
    assert!(count("scanner-lease") > Some(1000));
}

#[test]
fn a_gzip_bomb_is_refused() {
    let sandbox = Sandbox::new();
    let member = gzip(vec![b'a'; 4 << 20]);
    sandbox.write("logs/bomb.gz", gzip(member.repeat(2000)));
    sandbox.write("bundle.tar", tar(&sandbox, "logs", &[]));
    for path in ["logs/bomb.gz", "bundle.tar"] {
        let skipped = &scan(&sandbox, &[path])["input"]["skipped"];
        assert_contains(&skipped.to_string(), "expands more than");
    }
}

#[test]
fn counts_and_lines_are_exact_across_many_buffers() {
    let sandbox = Sandbox::new();
    let filler =
        "2024-03-05 10:00:00,000 INFO  [stats] hfile.LruBlockCache: totalSize=3 MB\n".repeat(9);
    sandbox.write(
        NAME,
        [(filler + LEASE).repeat(3000), "y".repeat(5 << 20), "\n".into(), FAILURE.into()].concat(),
    );
    let findings = scan(&sandbox, &[NAME])["findings"].clone();
    let of = |family| findings.as_array().unwrap().iter().find(|f| f["family"] == family).unwrap();
    assert_eq!(
        (&of("scanner-lease")["count"], &of("jvm-pause")["evidence"][0]["line"]),
        (&json!(3000), &json!(30_002))
    );
}

#[test]
fn times_are_in_the_logs_zone() {
    let sandbox = with_failure();
    let incidents = |args: &[&str]| {
        scan(&sandbox, &[&["logs", "--timezone", "Asia/Tokyo"], args].concat())["incidents"].clone()
    };
    assert_eq!(incidents(&[])[0]["start"], "2024-03-05T01:00:00.000Z");
    assert_eq!(incidents(&["--since", "2024-03-05 10:00:00"])[0]["title"], TITLE);
    for outside in
        [["--since", "2024-03-05 10:05:00"], ["--until", "2024-03-05 10:00:30"], ["--since", "2h"]]
    {
        assert_eq!(incidents(&outside), json!([]), "{outside:?}");
    }
}

#[test]
fn a_syslog_takes_its_year_from_the_logs_beside_it() {
    let sandbox = with_failure();
    sandbox.write(
        "logs/kern.log",
        "Mar  5 09:59:00 db7 kernel: nf_conntrack: table full, dropping packet\n",
    );
    assert_contains(&scan(&sandbox, &["logs"])["findings"].to_string(), "2024-03-05T09:59:00.000Z");
}

#[test]
fn exit_statuses() {
    let sandbox = with_failure();
    sandbox.write("calm.log", LEASE);
    assert_eq!(sandbox.run(&["scan", "logs", "--fail-on", "critical"]).code, Some(1));
    assert_eq!(sandbox.run(&["scan", "calm.log", "--fail-on", "warning"]).code, Some(0));
    assert_contains(&sandbox.run(&["scan", "logs", "no/such"]).error(), "no/such");
    assert_contains(
        &sandbox.run(&["scan", "logs", "--since", "teatime"]).error(),
        "`teatime` is not a time",
    );
}
