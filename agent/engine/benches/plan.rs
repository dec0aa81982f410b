//! Plans for 1,000 servers that hold 1,000 regions each on average.
//!
//! `cargo bench -p regionwatch-engine --bench plan` fails above 2 s or 500 MiB.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use regionwatch_engine::balance::{Capacity, Settings};
use regionwatch_engine::cluster::{
    Cluster, RegionId, RegionName, RegionSample, Roster, ServerSample, Snapshot,
};

const SERVERS: usize = 1000;
const REGIONS: usize = 1_000_000;
/// Servers are listed a few at a time, as polls list them.
const BATCH: usize = 50;

/// `home` gives the server and the table of each region.
fn cluster(home: fn(usize) -> (usize, usize)) -> Cluster {
    let mut random = fastrand::Rng::with_seed(1);
    let live: Vec<String> =
        (0..SERVERS).map(|at| format!("rs{at}.example.com,16020,1700000000000")).collect();
    let mut cluster = Cluster::default();
    for first in (0..SERVERS).step_by(BATCH) {
        let named = |name: &String| ServerSample { name: name.clone(), ..ServerSample::default() };
        let mut servers: Vec<_> = live[first..first + BATCH].iter().map(named).collect();
        for (server, table) in (0..REGIONS).map(home).filter(|home| home.0 / BATCH == first / BATCH)
        {
            let name = RegionName::encoded(RegionId::Md5(random.u64(..), random.u64(..)));
            servers[server - first].regions.push(RegionSample {
                size_bytes: Some(random.u64(1..10 << 30)),
                locality: Some(random.f64()),
                ..RegionSample::new(name.in_table(&format!("table{table}")))
            });
        }
        let roster = Some(Roster { live: live.clone(), ..Roster::default() });
        cluster.observe_snapshot(Snapshot { roster, servers, ..Snapshot::default() });
    }
    cluster
}

fn peak_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

/// This thread's time on a processor, which other work on the machine inflates far less.
fn processor_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())
}

type Case = (&'static str, fn(usize) -> (usize, usize), Option<&'static str>);

fn main() -> ExitCode {
    let cases: [Case; 4] = [
        ("even", |at| (at % SERVERS, at % 997), None),
        ("mixed hardware", |at| (at % SERVERS, at % 997), Some(r"rs\d*[0-4]\..* 4000")),
        ("half the servers empty", |at| (at % (SERVERS / 2), at % 997), None),
        (
            "20 tables piled up",
            |at| (at % SERVERS, if at % SERVERS < 20 { 1000 + at % SERVERS } else { at % 997 }),
            None,
        ),
    ];
    // One process for each case, so that each has its own peak.
    let Some((name, home, rules)) =
        std::env::args().find_map(|arg| cases.into_iter().find(|case| case.0 == arg))
    else {
        let run = |case: &Case| {
            std::process::Command::new(std::env::current_exe().unwrap()).arg(case.0).status()
        };
        let failed = cases.iter().filter(|case| !run(case).unwrap().success()).count();
        return ExitCode::from(failed as u8);
    };
    let cluster = cluster(home);
    let capacity = rules.map(|rules| Capacity::parse(rules, 1000).unwrap());
    let settings = Settings { capacity, ..Settings::default() };
    let (start, used) = (Instant::now(), processor_time());
    let balance = regionwatch_engine::balance::assess(
        &cluster,
        &[],
        &settings,
        None,
        None,
        &Default::default(),
    )
    .balance;
    let (took, peak, verdict) = (start.elapsed(), peak_mib(), balance.verdict.as_str());
    let (moves, used) = (balance.moves.len(), processor_time() - used);
    println!("{name:24} {verdict:13} {moves:7} moves {took:9.2?} ({used:.2?} CPU) {peak} MiB");
    ExitCode::from(u8::from(took > Duration::from_secs(2) || peak > 500))
}
