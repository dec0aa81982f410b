//! Each command and each kind of input, at a usual size and at ten times that.
//!
//! cargo bench --bench commands -- PATTERN_FILE
//!
//! `REGIONWATCH` names another binary to measure.

mod cost;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cost::{Cost, generate, line, measure_child, medians, ripgrep};

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/lab");
const USUAL: usize = 10_000_000;
const RUNS: usize = 3;
const METRICS: &str = "127.0.0.1:19460";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let patterns = match &args[..] {
        [flag, command @ ..] if flag == "--measure" => return measure_child(command),
        [patterns] => std::path::absolute(patterns)?,
        _ => bail!("usage: cargo bench --bench commands -- PATTERN_FILE"),
    };
    let [usual, tenfold] = [1, 10].map(|times| measure(times, &patterns));
    println!(
        "| Command | CPU | Memory | Tenfold: CPU | Memory | ripgrep, tenfold: CPU |\n|---|---|---|---|---|---|"
    );
    for ((name, usual, _), (_, tenfold, peer)) in usual?.into_iter().zip(tenfold?) {
        let shown = |cost: Cost| format!("{:.0} ms | {:.0} MiB", cost.cpu * 1000.0, cost.peak_mib);
        let peer = peer.map(|cost| format!("{:.0} ms", cost.cpu * 1000.0)).unwrap_or_default();
        println!("| {name} | {} | {} | {peer} |", shown(usual), shown(tenfold));
    }
    Ok(())
}

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(())
}

/// Unpacks the lab's recordings in turn until there are `size` bytes, and gives one long log of them too.
fn unpack(into: &Path, size: usize) -> Result<String> {
    let mut recordings = fs::read_dir(LAB)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    recordings.sort();
    let (mut total, mut one_log) = (0, String::new());
    for (number, recording) in recordings.iter().cycle().enumerate() {
        let folder = into.join(number.to_string());
        let packed = flate2::read::GzDecoder::new(fs::File::open(recording.join("logs.tar.gz"))?);
        tar::Archive::new(packed).unpack(&folder)?;
        for file in walkdir::WalkDir::new(folder)
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file())
        {
            let text = fs::read_to_string(file.path())?;
            total += text.len();
            let host = file.path().to_string_lossy().len() % 7;
            text.lines().for_each(|it| one_log.extend([&format!("host{host}: "), it, "\n"]));
        }
        if total >= size {
            break;
        }
    }
    Ok(one_log)
}

fn json_record(n: usize) -> String {
    let (second, message) = (
        1_700_000_000 + n / 100,
        if n.is_multiple_of(50) { "Scanner 7 lease expired" } else { "totalSize=1.2 GB" },
    );
    format!(
        r#"{{"instant":{{"epochSecond":{second},"nanoOfSecond":0}},"thread":"main","level":"INFO","loggerName":"a.B","message":"{message}"}}"#
    ) + "\n"
}

/// No two have the same template.
fn unknown_record(n: usize) -> String {
    let word =
        String::from_iter(n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')));
    format!("ERROR [main] a.B: The {word} has failed\njava.lang.IllegalStateException: no {word}")
}

fn status_dump(servers: usize) -> String {
    let mut dump = format!("version 2.6.4\n0 regionsInTransition\n{servers} live servers\n");
    for server in 0..servers {
        dump += &format!(
            "    rs{server}.example.com:16020 1700000000000\n        requestsPerSecond=0.0\n"
        );
        for region in (0..if server % 10 == 0 { 20 } else { 200 }).map(|it| server * 200 + it) {
            dump += &format!(
                "        \"t{},{region},1700000000000.{region:032x}.\"\n            numberOfStores=1\n",
                region % 20
            );
        }
    }
    dump + "0 dead servers\n"
}

/// Each command's name, its cost, and ripgrep's for the same input.
fn measure(times: usize, patterns: &Path) -> Result<Vec<(&'static str, Cost, Option<Cost>)>> {
    let binary: OsString =
        std::env::var_os("REGIONWATCH").unwrap_or(env!("CARGO_BIN_EXE_regionwatch").into());
    let scratch = tempfile::tempdir()?;
    let (at, size) = (|name: &str| scratch.path().join(name), USUAL * times);
    fs::write(at("prefixed.log"), unpack(&at("plain"), size)?)?;
    run(Command::new("tar").current_dir(at("")).args(["czf", "all.tar.gz", "plain"]))?;
    run(Command::new("cp").arg("-r").args([at("plain"), at("gzip")]))?;
    run(Command::new("gzip").arg("-r").arg(at("gzip")))?;
    fs::write(
        at("json.log"),
        String::from_iter((0..size / json_record(0).len()).map(json_record)),
    )?;
    fs::write(at("unknown.log"), generate(size, unknown_record))?;
    fs::write(at("status.txt"), status_dump(50 * times))?;

    let mut rows = Vec::new();
    for (name, input) in [
        ("`scan`, plain", "plain"),
        ("`scan`, gzip", "gzip"),
        ("`scan`, one tar.gz", "all.tar.gz"),
        ("`scan`, JSON", "json.log"),
        ("`scan`, prefixed by host", "prefixed.log"),
        ("`scan`, unknown errors, all distinct", "unknown.log"),
    ] {
        let mut rg = ripgrep(patterns, &at(input));
        rg.push("-z".into());
        let [own, peer] = medians([line(&[&binary, &"scan", &at(input)]), rg], RUNS)?;
        rows.push((name, own, Some(peer)));
    }
    let config = at("agent.toml");
    fs::write(
        &config,
        format!(
            "state_dir = 'state'\nlogs.paths = ['plain']\nhost.enabled = false\nhttp.listen = '{METRICS}'"
        ),
    )?;
    let ask = |command: &str| line(&[&binary, &command, &"--config", &config]);
    let mut agent = Command::new(&binary).args(&ask("run")[1..]).stderr(Stdio::null()).spawn()?;
    let client = regionwatch_service::client::Client::Local(at("state"));
    let has_read = |_: &u32| {
        std::thread::sleep(std::time::Duration::from_millis(500));
        client.report().is_ok_and(|it| {
            it.input.bytes >= size as u64 && it.agent.is_some_and(|it| it.lag_bytes == 0)
        })
    };
    let caught_up = (0..240).find(has_read).context("the agent did not read the logs");
    let commands = [
        ("`report`", line(&[&binary, &"report", &at("plain")])),
        ("`balance`, 50 servers", line(&[&binary, &"balance", &"--status", &at("status.txt")])),
        ("`doctor`", line(&[&binary, &"doctor"])),
        ("`status`", ask("status")),
        ("`history`", ask("history")),
        (
            "`/metrics`, by curl",
            line(&[&"curl", &"-fsS", &"--noproxy", &"*", &format!("http://{METRICS}/metrics")]),
        ),
    ];
    let costs = caught_up.and_then(|_| medians(commands.clone().map(|it| it.1), RUNS));
    agent.kill()?;
    agent.wait()?;
    for ((name, _), cost) in commands.into_iter().zip(costs?) {
        // The agent does part of the work, so these are given by how long the answer takes.
        let is_asked = ["`status`", "`history`", "`/metrics`, by curl"].contains(&name);
        rows.push((name, Cost { cpu: if is_asked { cost.wall } else { cost.cpu }, ..cost }, None));
    }
    Ok(rows)
}
