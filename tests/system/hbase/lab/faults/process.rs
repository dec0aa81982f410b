//! Faults of a process, or of all on a host.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGSEGV, SIGSTOP};

use crate::hbase::lab::role::{Daemon, MASTER, NODEMANAGER, ZKFC};
use crate::hbase::lab::site::Flaw;
use crate::hbase::lab::trial::{Trial, machine};
use crate::hbase::{jars, output_of};

pub fn kill(trial: &mut Trial, victim: Daemon) {
    kill_now(trial, victim);
    trial.wait_long();
}

pub fn kill_now(trial: &mut Trial, victim: Daemon) {
    trial.begin(format!("kill -9 of the {victim}"), vec![victim.into()]);
    trial.daemons().kill(victim);
}

pub fn crash(trial: &mut Trial, victim: Daemon) {
    trial.begin(format!("the JVM of the {victim} crashes"), vec![victim.into()]);
    trial.daemons().signal(victim, SIGSEGV);
    trial.wait_long();
}

pub fn kill_all(trial: &mut Trial, Daemon { role, .. }: Daemon) {
    let victims = trial.shape().with_role(role);
    let culprits = victims.iter().map(|&victim| victim.into()).collect();
    trial.begin(format!("kill -9 of every {}", role.name), culprits);
    victims.into_iter().for_each(|victim| trial.daemons().kill(victim));
    trial.wait_long();
    trial.is_spoiled = true;
}

pub fn kill_with_master(trial: &mut Trial, victim: Daemon) {
    let master = trial.daemons().active(MASTER);
    kill_now(trial, master);
    kill(trial, victim);
}

/// Nothing makes the standby active.
pub fn kill_without_failover(trial: &mut Trial, namenode: Daemon) {
    let controllers = trial.shape().with_role(ZKFC);
    let culprits = controllers.iter().chain([&namenode]).map(|&it| it.into()).collect();
    trial.begin(format!("kill -9 of both ZKFCs and the {namenode}"), culprits);
    controllers.into_iter().chain([namenode]).for_each(|it| trial.daemons().kill(it));
    super::storage::use_the_disks(trial);
    trial.wait_long();
}

pub fn freeze_with_dead_nodemanager(trial: &mut Trial, victim: Daemon) {
    let mut others = trial.shape().with_role(NODEMANAGER);
    others.retain(|other| other.host != victim.host);
    let other = trial.dice.choice(others).unwrap();
    kill_now(trial, other);
    freeze(trial, victim);
}

/// Shorter than any timeout.
pub fn pause(trial: &mut Trial, victim: Daemon) {
    let length = Duration::from_secs(trial.dice.u64(3..=5));
    suspend(trial, victim, length);
}

pub fn freeze(trial: &mut Trial, victim: Daemon) {
    let length = trial.long_time();
    suspend(trial, victim, length);
}

fn suspend(trial: &mut Trial, victim: Daemon, length: Duration) {
    trial.begin(format!("SIGSTOP of the {victim} for {length:?}"), vec![victim.into()]);
    trial.daemons().signal(victim, SIGSTOP);
    sleep(length);
    trial.daemons().signal(victim, SIGCONT);
    trial.end();
}

/// Throttles as `cpulimit` does, which spares the daemons that share the real cores.
pub fn starve(trial: &mut Trial, victim: Daemon) {
    let what = format!("the {victim} runs for 20 ms in every 4 s");
    trial.begin(what, vec![victim.into(), machine(victim.host)]);
    let deadline = Instant::now() + trial.long_time();
    while Instant::now() < deadline {
        trial.daemons().signal(victim, SIGSTOP);
        sleep(Duration::from_secs(4));
        trial.daemons().signal(victim, SIGCONT);
        sleep(Duration::from_millis(20));
    }
    trial.end();
}

pub fn exhaust_heap(trial: &mut Trial, victim: Daemon) {
    trial.begin(format!("a leak fills the heap of the {victim}"), vec![victim.into()]);
    leak(trial, victim, 20);
    sleep(Duration::from_secs(10));
    trial.wait_long();
    trial.afterwards(move |daemons| daemons.kill(victim));
}

/// Takes a five-hundredth of its heap every `step_ms`.
pub fn leak(trial: &mut Trial, victim: Daemon, step_ms: u32) {
    let pid = trial.daemons().pid(victim).unwrap().to_string();
    let mut jcmd = Command::new(jars::java_home().join("bin/jcmd"));
    jcmd.args([&pid, "JVMTI.agent_load"]).arg(&trial.site().software.leak_agent);
    let answer = output_of(jcmd.arg(step_ms.to_string()));
    assert!(answer.contains("return code: 0"), "{answer}");
}

pub fn few_descriptors(trial: &mut Trial, victim: Daemon) {
    limit(trial, victim, "can open no more files or sockets", "--nofile=64:");
}

pub fn little_memory(trial: &mut Trial, victim: Daemon) {
    limit(trial, victim, "can map no more memory", "--as=1000000:");
}

fn limit(trial: &mut Trial, victim: Daemon, effect: &str, limit: &str) {
    trial.begin(format!("the {victim} {effect}"), vec![victim.into()]);
    let pid = trial.daemons().pid(victim).unwrap();
    output_of(Command::new("prlimit").args([&format!("--pid={pid}"), limit]));
    super::storage::use_the_disks(trial);
    trial.wait_long();
    trial.afterwards(move |daemons| daemons.kill(victim));
}

pub fn bad_setting(trial: &mut Trial, victim: Daemon) {
    let setting = victim.role.bad_setting;
    trial.begin(format!("the {victim} is restarted with {setting}"), vec![victim.into()]);
    crash_loop(trial, victim, Flaw { setting: Some(setting), ..Flaw::default() });
}

pub fn missing_jar(trial: &mut Trial, victim: Daemon) {
    let jar = victim.role.needed_jar;
    trial.begin(format!("the {victim} is restarted without {jar}*.jar"), vec![victim.into()]);
    crash_loop(trial, victim, Flaw { missing_jar: Some(jar), ..Flaw::default() });
}

/// Stops the daemon, and then starts it whenever it has exited, as systemd would.
pub fn crash_loop(trial: &mut Trial, victim: Daemon, flaw: Flaw) {
    trial.daemons().stop(victim);
    let deadline = Instant::now() + trial.long_time();
    while Instant::now() < deadline {
        trial.daemons().start(victim, flaw);
        let left = deadline.saturating_duration_since(Instant::now());
        let exits = trial.daemons().exits_within(victim, left.max(Duration::from_secs(15)));
        assert!(exits || trial.daemons().check_ready(victim).is_err(), "the {victim} started");
        sleep(Duration::from_secs(5));
    }
    trial.afterwards(move |daemons| daemons.kill(victim));
}

/// As when a virtual machine is paused: its kernel does not answer either.
pub fn freeze_host(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    let (length, daemons) = (trial.long_time(), trial.shape().on_host(host));
    trial.begin(format!("all of {host} is frozen for {length:?}"), trial.blame_host(host));
    daemons.iter().for_each(|&daemon| trial.daemons().signal(daemon, SIGSTOP));
    trial.network().unplug(host);
    sleep(length);
    trial.network().plug_in(host);
    daemons.iter().for_each(|&daemon| trial.daemons().signal(daemon, SIGCONT));
    trial.end();
}

pub fn lose_host(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    trial.begin(format!("{host} loses power"), trial.blame_host(host));
    trial.network().unplug(host);
    trial.shape().on_host(host).into_iter().for_each(|daemon| trial.daemons().kill(daemon));
    trial.wait_long();
    sleep(Duration::from_secs(10));
    trial.afterwards(move |daemons| daemons.site.network.plug_in(host));
}
