//! Carries out a plan for requests on a live cluster, and measures them before and after.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use regionwatch_engine::report::{Report, Verdict};

use super::observer::Observer;
use super::shape::Shape;
use super::stack::Stack;

/// The agent judges requests after 15 minutes of polls.
const SUSTAINED: Duration = Duration::from_secs(16 * 60);
const MEASURED: Duration = Duration::from_secs(30);

pub fn level_requests() {
    let mut stack = Stack::start(Shape::Small);
    let client = &mut stack.client;
    client.ask("create profiles 9");
    client.ask("create archive 18");
    client.place("profiles", &["w1"]);
    client.place("archive", &["w2", "w3"]);
    client.ask("read profiles 4 2");
    let observer = Observer::start(&stack.daemons.site, Timestamp::now());
    sleep(SUSTAINED - MEASURED);
    let before = rates(&mut stack);
    let [_, remote] = observer.finish(&stack.daemons.site);
    let plan = serde_json::from_slice::<Report>(&remote.report).unwrap().balance;
    assert_eq!(plan.verdict, Verdict::MoveRegions, "{before:.0?} {:?}", plan.reasons);

    let moves = plan.moves.iter().map(|step| format!(" {} {}", step.region, step.to));
    stack.client.ask(&format!("move{}", String::from_iter(moves)));
    let after = rates(&mut stack);
    println!(
        "{:?}\n{} moves; requests a second: {before:.0?}, then {after:.0?}",
        plan.reasons,
        plan.moves.len()
    );
    let busiest = |rates: &[f64]| {
        rates.iter().copied().fold(0.0, f64::max) * rates.len() as f64 / rates.iter().sum::<f64>()
    };
    assert!(busiest(&before) > 2.5 && busiest(&after) < 1.4);
}

/// Each server's, as HBase counts them.
fn rates(stack: &mut Stack) -> Vec<f64> {
    let mut counts = || {
        let answer = stack.client.ask("requests");
        Vec::from_iter(answer.split(' ').map(|count| count.parse::<f64>().unwrap()))
    };
    let earlier = counts();
    sleep(MEASURED);
    let gained = counts().into_iter().zip(earlier).map(|(now, then)| now - then);
    gained.map(|gained| gained / MEASURED.as_secs_f64()).collect()
}
