//! Many runs, picked by a seed, and their scorecard.

use std::collections::BTreeMap;
use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Instant;

use super::cases::{self, Case};
use super::run::Run;
use super::shape::Shape;
use super::software::Software;
use super::stack::Stack;
use super::trial::Trial;
use super::truth::{Alert, scorecard};

pub struct Campaign {
    shape: Shape,
    /// Each with the seed of its run.
    plan: Vec<(Case, u64)>,
    recordings: PathBuf,
}

impl Campaign {
    /// `docs/fault-lab.md` describes the variables.
    pub fn from_environment() -> Campaign {
        let setting = |name: &str| env::var(format!("REGIONWATCH_{name}")).ok();
        let number = |name| setting(name).map(|text| text.parse::<u64>().expect("a number"));
        let shape = setting("SHAPE").map_or(Shape::Full, |name| {
            Shape::ALL.into_iter().find(|shape| shape.name() == name).expect("full, small or old")
        });
        let mut dice = fastrand::Rng::with_seed(number("SEED").unwrap_or(1));
        let cases = match setting("CASES") {
            Some(names) => names.split(',').map(|name| cases::named(shape, name)).collect(),
            None => draw(shape, number("RUNS").unwrap_or(5) as usize, &mut dice),
        };
        let plan = cases.into_iter().map(|case| (case, dice.u32(..).into())).collect();
        let recordings = setting("RECORDINGS").unwrap_or(super::SCRATCH.into()).into();
        Campaign { shape, plan, recordings }
    }

    /// Prints the scorecard, and returns the cases that could not be carried out.
    pub fn carry_out(&self) -> Vec<&str> {
        Software::prepare(self.shape);
        let began = Instant::now();
        let (mut runs, mut lost, mut last) = (Vec::new(), Vec::new(), None);
        for (case, seed) in &self.plan {
            // Replicas that a killed DataNode left half written can hold up a decommission for good.
            let reused = last
                .take()
                .filter(|_| case.kind != "decommission")
                .and_then(|trial| attempt(|| recover(trial))?);
            let outcome = attempt(|| {
                let stack = reused.unwrap_or_else(|| Stack::start(self.shape));
                eprintln!("{:>5} s  {}", began.elapsed().as_secs(), case.name);
                Run::perform(stack, case, *seed, &self.recordings)
            });
            let Some((run, trial)) = outcome else {
                lost.push(case.name.as_str());
                continue;
            };
            eprintln!(
                "{:>5} s  recorded {}; the agents pass: {:?}, first incidents after {:?} s",
                began.elapsed().as_secs(),
                run.name(),
                run.observed.each_ref().map(|it| run.truth.score(&it.incidents).passes()),
                [0, 1].map(|agent| run.seconds_to_alert(agent)),
            );
            runs.push(run);
            last = Some(trial);
        }
        drop(last);
        print_scorecards(&runs);
        println!("\nThe recordings are in {}", self.recordings.display());
        lost
    }
}

/// Deals kinds of fault like cards, so that none comes twice before all have come.
fn draw(shape: Shape, count: usize, dice: &mut fastrand::Rng) -> Vec<Case> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for case in cases::all(shape) {
        kinds.entry(case.kind).or_default().push(case);
    }
    let mut drawn = Vec::new();
    while drawn.len() < count {
        let mut deck: Vec<_> = kinds.values().map(|c| dice.choice(c).unwrap().clone()).collect();
        dice.shuffle(&mut deck);
        drawn.extend(deck);
    }
    drawn.truncate(count);
    drawn
}

/// A cluster that panics is ended, and the campaign goes on with a new one.
fn attempt<T>(step: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(step)).ok()
}

fn recover(Trial { mut stack, repairs, is_spoiled, .. }: Trial) -> Option<Stack> {
    if is_spoiled {
        return None;
    }
    repairs.into_iter().for_each(|repair| repair(&mut stack.daemons));
    stack.recover();
    Some(stack)
}

fn print_scorecards(runs: &[Run]) {
    let scanned: Vec<_> = runs.iter().map(|r| (r.name(), r.truth.score(&r.scanned()))).collect();
    println!("\nscan, on the recordings\n\n{}", scorecard(&scanned));
    print_agent(runs, 0, "The agent that reads the files");
    print_agent(runs, 1, "The agent that has only a master's URL");
}

fn print_agent(runs: &[Run], agent: usize, title: &str) {
    let live = runs.iter().map(|r| (r.name(), r.truth.score(&r.observed[agent].incidents)));
    println!("\n{title}\n\n{}", scorecard(&Vec::from_iter(live)));
    let faults = runs.iter().filter(|run| run.truth.alert == Alert::Must);
    let mut delays: Vec<_> = faults.filter_map(|run| run.seconds_to_alert(agent)).collect();
    delays.sort();
    if let Some(longest) = delays.last() {
        let median = delays[delays.len() / 2];
        println!("{:<30}median {median}, longest {longest}", "Seconds to the first alert");
    }
}
