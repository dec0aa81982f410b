//! Our advice beside HBase's own balancer, whose classes run without a cluster.

mod clusters;
mod effect;

use std::fs;
use std::process::Command;
use std::time::Instant;

use fastrand::Rng;
use regionwatch_engine::balance::{Capacity, Settings, assess};
use regionwatch_engine::cluster::Cluster;
use regionwatch_engine::report::{Balance, Verdict};

use super::{jars, output_of};
use clusters::{Generated, server_name};
use effect::Effect;

const CLUSTERS: u64 = 600;
/// Each release with its profile in `pom.xml`.
const RELEASES: [(&str, &str); 4] =
    [("1.4.14", "hbase-1.4"), ("2.2.7", "old-hbase"), ("2.4.17", "hbase-2.4"), ("2.6.4", "hbase")];
/// A line for each release, with a 1 for each cluster that its balancer acts on.
const ANSWERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/would-balance.txt");

fn run(profile: &str, class: &str, input: String) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let mut sources = vec!["WouldBalance.java".to_owned(), format!("{class}.java")];
    sources.dedup();
    let path = jars::with_classes(profile, &Vec::from_iter(sources.iter().map(String::as_str)));
    let mut java = Command::new(jars::java());
    java.args(["-cp", &path, &format!("org.apache.hadoop.hbase.master.balancer.{class}")]);
    output_of(java.stdin(file.reopen().unwrap()))
}

fn advice(cluster: &Cluster, settings: &Settings, version: &str) -> Balance {
    assess(cluster, &[], settings, None, Some(version), &Default::default()).balance
}

#[test]
#[ignore = "needs Java and Maven; it rewrites the fixture"]
fn record_the_real_balancers_answers() {
    let line = |seed| Generated::uneven(seed).line(|region| region.table.to_string());
    let input = String::from_iter((0..CLUSTERS).map(line));
    let answers = RELEASES.map(|(release, profile)| {
        let answers = run(profile, "WouldBalance", input.clone());
        assert_eq!(answers.trim().len() as u64, CLUSTERS, "{answers}");
        format!("{release} {}\n", answers.trim())
    });
    fs::write(ANSWERS, answers.concat()).unwrap();
}

#[test]
fn the_balancer_is_recommended_when_the_real_one_would_act() {
    let answers = fs::read_to_string(ANSWERS).unwrap();
    let answers = Vec::from_iter(answers.lines().map(|line| line.split_once(' ').unwrap()));
    // For each release: uneven clusters, those that it acts on, and disagreements.
    let mut counts = [(0, 0, 0); RELEASES.len()];
    for seed in 0..CLUSTERS {
        let cluster = Generated::uneven(seed).listed(1);
        for ((release, acts), (uneven, acted, wrong)) in answers.iter().zip(&mut counts) {
            let Balance { verdict, reasons, .. } = advice(&cluster, &Settings::default(), release);
            let acts = acts.as_bytes()[seed as usize] == b'1';
            assert!(acts || verdict != Verdict::RunBalancer, "{release} declines cluster {seed}");
            if verdict != Verdict::Balanced {
                *uneven += 1;
                *acted += u32::from(acts);
                *wrong += u32::from(acts != (verdict == Verdict::RunBalancer));
                assert!(
                    acts || reasons.concat().contains("minCostNeedBalance"),
                    "{seed}: {reasons:?}"
                );
            }
        }
    }
    println!("{counts:?}");
    assert!(
        counts.iter().all(|(uneven, _, wrong)| *uneven >= 500 && wrong * 50 <= *uneven),
        "{counts:?}"
    );
}

#[test]
fn a_busy_server_is_relieved_within_the_slop_and_one_hot_region_stays() {
    let mut generated =
        Generated::new(&mut Rng::with_seed(1), &[30; 6], |it| if it == 0 { 4.0 } else { 1.0 });
    let judge =
        |it: &Generated, listings| advice(&it.listed(listings), &Settings::default(), "2.6.4");
    assert_eq!(judge(&generated, 1).verdict, Verdict::Balanced);
    let balance = judge(&generated, 2);
    assert_eq!(balance.verdict, Verdict::MoveRegions);
    let mean = generated.regions.iter().map(|it| it.requests).sum::<u64>() as f64 / 6.0;
    for server in &balance.outcome {
        assert!(
            (24..=36).contains(&server.after) && server.requests_after <= Some(mean * 1.05),
            "{server:?}"
        );
    }
    let mut done = Generated { servers: 6, regions: generated.regions.clone() };
    ours(&balance, 6).into_iter().for_each(|(region, to)| done.regions[region].server = to);
    assert_eq!(judge(&done, 2).verdict, Verdict::Balanced);

    generated.regions.iter_mut().for_each(|region| region.requests = 10);
    generated.regions[0].requests = 5000;
    let balance = judge(&generated, 2);
    assert!(
        balance.moves.is_empty() && balance.reasons.concat().contains("Split it"),
        "{balance:?}"
    );
}

/// Each move as a region and its new server.
fn ours(balance: &Balance, servers: usize) -> Vec<(usize, usize)> {
    let server = |name: &str| (0..servers).find(|it| server_name(*it) == name).unwrap();
    balance
        .moves
        .iter()
        .map(|it| (usize::from_str_radix(&it.region, 16).unwrap(), server(&it.to)))
        .collect()
}

#[test]
#[ignore = "a benchmark; needs Java and Maven"]
fn plans_beside_the_real_balancer() {
    for servers in [10, 50, 218] {
        let some = servers / 10;
        for skew in ["counts", "load", "both", "hardware"] {
            let rng = &mut Rng::with_seed(servers as u64);
            let (mut held, mut weights) = (vec![60; servers], vec![1.0; servers]);
            let mut settings = Settings::default();
            if matches!(skew, "counts" | "both") {
                held[..some].fill(0);
                held[some..2 * some].fill(120);
            } else if skew == "hardware" {
                weights[..servers / 2].fill(2.0);
                let rules = String::from_iter(
                    (0..servers / 2).map(|it| format!("rs{it}.example.com 200\n")),
                );
                settings.capacity = Some(Capacity::parse(&rules, 100).unwrap());
            }
            let is_busy = |server| matches!(skew, "load" | "both") && server >= servers - some;
            let generated = Generated::new(rng, &held, |it| if is_busy(it) { 4.0 } else { 1.0 });
            let cluster = generated.listed(2);
            let began = Instant::now();
            let balance = advice(&cluster, &settings, "2.6.4");
            let took = began.elapsed().as_millis();

            let input = generated
                .line(|it| format!("{},{},{},{}", it.table, it.requests, it.mib, it.locality));
            let output = run("hbase", "StockPlan", input);
            let mut words = output.split_whitespace();
            let its_time = words.next().unwrap();
            let number = |text: &str| text.parse::<usize>().unwrap();
            let theirs = Vec::from_iter(
                words.filter_map(|it| it.split_once(':')).map(|(a, b)| (number(a), number(b))),
            );
            let effect = |moves: &[_]| Effect::of(&generated, &weights, moves);
            let (ours, theirs) = (ours(&balance, servers), effect(&theirs));
            let is_as_good = |it: &Effect| it.busiest <= theirs.busiest;
            let leading = (0..=ours.len()).map(|count| effect(&ours[..count])).find(is_as_good);
            println!("{servers} servers, {skew}: {}", effect(&[]));
            println!("  HBase           {theirs}, {its_time} ms");
            println!("    at the least  {}", theirs.bound(&generated, &weights));
            println!("  ours            {}, {took} ms", effect(&ours));
            println!("    at the least  {}", effect(&ours).bound(&generated, &weights));
            println!("    cut short     {}", leading.expect("its busiest server is less busy"));
            assert!(!balance.moves.is_empty());
        }
    }
}
