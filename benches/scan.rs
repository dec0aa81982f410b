//! `scan` beside ripgrep, mtail, lnav and Drain3, in one run. `docs/performance.md` has the method.
//!
//! cargo bench --bench scan -- LOG_FOLDER PATTERN_FILE
//!
//! `REGIONWATCH` names another binary to measure.

mod cost;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cost::{generate, line, measure_child, medians, ripgrep};

const CORPUS: u64 = 400_000_000;
const GENERATED: usize = 200_000_000;
/// mtail and lnav take seconds for this much.
const SLICE: usize = 10_000_000;
const RUNS: usize = 11;
/// Mines a template from each line of a file, with Drain3's defaults.
const DRAIN: &str = "import sys, drain3
miner = drain3.TemplateMiner()
for line in open(sys.argv[1], errors='replace'): miner.add_log_message(line)";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args[..] {
        [flag, command @ ..] if flag == "--measure" => measure_child(command),
        [logs, patterns] => compare(Path::new(logs), Path::new(patterns)),
        _ => bail!("usage: cargo bench --bench scan -- LOG_FOLDER PATTERN_FILE"),
    }
}

fn compare(logs: &Path, patterns: &Path) -> Result<()> {
    let binary =
        std::env::var_os("REGIONWATCH").unwrap_or(env!("CARGO_BIN_EXE_regionwatch").into());
    let scratch = tempfile::tempdir()?;
    let at = |name: &str| scratch.path().join(name);
    let files = files_in(logs)?;
    let all: Vec<u8> = files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat();
    ensure!(!all.is_empty(), "{} holds no logs", logs.display());
    let copies = CORPUS.div_ceil(all.len() as u64) as usize;
    copy(logs, &files, &at("many"), 0..copies)?;
    fs::write(at("big.log"), all.repeat(copies))?;
    fs::write(at("quiet.log"), generate(GENERATED, quiet_record))?;
    fs::write(at("storm.log"), generate(GENERATED, storm_record))?;
    fs::write(at("small.log"), generate(20_000, storm_record))?;
    // lnav needs one layout in a file.
    let largest = files.iter().max_by_key(|file| file.metadata().map_or(0, |about| about.len()));
    let largest = fs::read(largest.context("there is a file")?)?;
    fs::write(at("slice.log"), &largest.repeat(SLICE.div_ceil(largest.len()))[..SLICE])?;

    let scan = |input: &str| line(&[&binary, &"scan", &"--json", &at(input)]);
    let rg = |input: &str| ripgrep(patterns, &at(input));
    println!(
        "Medians of {RUNS} runs, taken in turn. Real logs: {} MB, copied {copies} times.\n",
        all.len() / 1_000_000
    );
    println!("| Input | ripgrep, CPU | `scan`, CPU | Ratio | `scan`, wall | Peak memory |");
    println!("|---|---|---|---|---|---|");
    for (name, input) in [
        ("Real logs, many files", "many"),
        ("The same as one file", "big.log"),
        ("A quiet log", "quiet.log"),
        ("A storm: every record matches", "storm.log"),
    ] {
        let [peer, own] = medians([rg(input), scan(input)], RUNS)?;
        println!(
            "| {name} | {:.2} s | {:.2} s | {:.2} | {:.2} s | {:.0} MiB |",
            peer.cpu,
            own.cpu,
            own.cpu / peer.cpu,
            own.wall,
            own.peak_mib,
        );
    }

    let [small] = medians([scan("small.log")], 3 * RUNS)?;
    println!("\nA 20 kB log, start to exit: {:.0} ms", small.wall * 1000.0);

    copy(logs, &files, &at("tenfold"), 0..10 * copies)?;
    let [once, tenfold] = medians([scan("many"), scan("tenfold")], 5)?;
    println!(
        "Ten times the input: {:.1} times the time, {:.0} MiB",
        tenfold.wall / once.wall,
        tenfold.peak_mib
    );

    fs::write(at("patterns.mtail"), mtail_program(&fs::read_to_string(patterns)?))?;
    let (program, slice) = (at("patterns.mtail"), at("slice.log"));
    let lnav_home = format!("HOME={}", scratch.path().display());
    let filter = format!(
        ":filter-in {}",
        fs::read_to_string(patterns)?.lines().collect::<Vec<_>>().join("|")
    );
    let costs = medians(
        [
            scan("slice.log"),
            rg("slice.log"),
            line(&[&"mtail", &"-one_shot", &"-logtostderr", &"-progs", &program, &"-logs", &slice]),
            line(&[&"env", &lnav_home, &"lnav", &"-n", &"-c", &filter, &slice]),
            line(&[&"python3", &"-c", &DRAIN, &slice]),
        ],
        3,
    )?;
    println!("\n| On a {} MB slice | CPU | Peak memory |\n|---|---|---|", SLICE / 1_000_000);
    for (name, cost) in ["scan", "ripgrep", "mtail", "lnav", "Drain3"].into_iter().zip(costs) {
        println!("| {name} | {:.2} s | {:.0} MiB |", cost.cpu, cost.peak_mib);
    }
    Ok(())
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_in(&path)? } else { vec![path] });
    }
    files.sort();
    Ok(files)
}

fn copy(root: &Path, files: &[PathBuf], to: &Path, copies: std::ops::Range<usize>) -> Result<()> {
    for (number, file) in copies.flat_map(|number| files.iter().map(move |file| (number, file))) {
        let target = to.join(number.to_string()).join(file.strip_prefix(root)?);
        fs::create_dir_all(target.parent().context("a file has a folder")?)?;
        fs::write(target, fs::read(file)?)?;
    }
    Ok(())
}

fn quiet_record(n: usize) -> String {
    match n % 3 {
        0 => format!(
            "INFO  [LruBlockCacheStatsExecutor] hfile.LruBlockCache: totalSize=3.1 GB, blockCount={n}, hitRatio=97.2%"
        ),
        1 => format!(
            "INFO  [regionserver/db7:16020.logRoller] wal.AbstractFSWAL: Rolled WAL /hbase/WALs/db7.{n} with entries=812"
        ),
        _ => format!(
            "DEBUG [RpcServer.default.FPBQ.Fifo.handler=7,queue=1,port=16020] ipc.RpcServer: callId: {n} service: ClientService"
        ),
    }
}

fn storm_record(n: usize) -> String {
    match n % 3 {
        0 => format!(
            "INFO  [regionserver/db7:16020.leaseChecker] regionserver.RSRpcServices: Scanner lease {n} expired clientIPAndPort=192.0.2.9:4{:04}, userName=etl, regionInfo=orders,k,1.{:032x}.",
            n % 9999,
            n % 40
        ),
        1 => format!(
            "WARN  [RpcServer.default.FPBQ.Fifo.handler=7,queue=1,port=16020] regionserver.HRegion: Region is too busy due to exceeding memstore size limit.\norg.apache.hadoop.hbase.RegionTooBusyException: Over memstore limit=512.0 M, regionName={:032x}, server=db7,16020,1709625601000\n\tat org.apache.hadoop.hbase.regionserver.HRegion.checkResources(HRegion.java:4965)\n\tat org.apache.hadoop.hbase.regionserver.HRegion.batchMutate(HRegion.java:4526)",
            n % 40
        ),
        _ => format!(
            "INFO  [sync.2] wal.AbstractFSWAL: Slow sync cost: {} ms, current pipeline: [DatanodeInfoWithStorage[192.0.2.8:9866,DS-1,DISK]]",
            100 + n % 3000
        ),
    }
}

/// One counter for each pattern.
fn mtail_program(patterns: &str) -> String {
    let rule = |(n, pattern): (usize, &str)| {
        format!("counter p{n}\n/{}/ {{\n  p{n}++\n}}\n", pattern.replace('/', "\\/"))
    };
    patterns.lines().filter(|line| !line.is_empty()).enumerate().map(rule).collect()
}
