//! The real binary in a real terminal.

mod tmux;

use std::fs;
use std::net::TcpListener;

use nix::sys::signal::Signal;

use crate::support::agent::{CONFIG, RS_LOG, line, long_pause};
use crate::support::{Sandbox, assert_contains};
use tmux::Terminal;

const MASTER_LOG: &str = "logs/hbase-hbase-master-m1.example.com.log";

fn server(number: u32) -> String {
    format!("rs{number}.example.com,16020,1700000000000")
}

/// A master's log in which rs2 gets 24 regions, and rs1, rs3 and rs4 two each.
fn piled_up() -> String {
    let mut log = line("INFO", "STARTING service HMaster");
    for number in 1..=4 {
        log += &line("INFO", &format!("Registering regionserver={}", server(number)));
    }
    for region in 0..30 {
        let holder = server([1, 1, 3, 3, 4, 4].get(region).copied().unwrap_or(2));
        let opened = "regionState=OPEN, openSeqNum=2, regionLocation";
        log += &line(
            "INFO",
            &format!("pid=9 updating hbase:meta row={region:032x}, {opened}={holder}"),
        );
    }
    log
}

fn attach(sandbox: &Sandbox, name: &str) -> Terminal {
    let terminal = Terminal::open(sandbox, name, &["top", "--config", CONFIG]);
    terminal.shows("No open incidents");
    terminal
}

fn quiet_cluster(more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(more);
    sandbox.write(RS_LOG, line("INFO", "all is well"));
    sandbox
}

#[test]
#[ignore = "needs tmux"]
fn from_an_appended_failure_to_its_evidence_and_a_saved_script() {
    let sandbox = quiet_cluster("");
    sandbox.write(MASTER_LOG, piled_up());
    let terminal = Terminal::open(&sandbox, "watch", &["watch", "logs", "--config", CONFIG]);
    terminal.shows("rs4").shows("30 regions");

    let after = line("INFO", "afterwards \x1b[2J\x1b]2;changed\x07 区域");
    sandbox.append(RS_LOG, long_pause() + &after);
    terminal.shows("CRITICAL").shows("rs1 paused").press(&["Enter"]).shows("What to do");
    terminal.press(&["Enter"]).shows("48211ms").shows("all is well").shows("区域");
    assert!(!terminal.tmux(&["display-message", "-p", "#{pane_title}"]).contains("changed"));

    // rs1 is sick and rs3 is excluded, which leaves rs4.
    terminal.press(&["4"]).shows("rs2 → rs3").press(&["j", "j", "x"]).shows("excluded");
    terminal.until("a new plan", |screen| !screen.contains("→ rs3") && !screen.contains("again"));
    terminal.press(&["w", "C-u", "plan.rb", "Enter"]).shows("Saved");
    let script = fs::read_to_string(sandbox.path("plan.rb")).unwrap();
    let moves: Vec<&str> = script.lines().filter(|line| line.starts_with("move ")).collect();
    assert!(!moves.is_empty() && moves.iter().all(|one| one.contains(&server(4))), "{script}");
    terminal.press(&["q"]).expect_clean_exit();
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_given_back_after_a_signal() {
    let sandbox = quiet_cluster("");
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT] {
        let terminal = Terminal::open(&sandbox, signal.as_str(), &["scan", "--tui", "logs"]);
        terminal.shows("No incidents in these logs").signal(signal);
        terminal.expect_clean_exit();
    }
}

#[test]
#[ignore = "needs tmux"]
fn top_outlasts_the_agent_and_a_stuck_neighbour() {
    let sandbox = quiet_cluster("");
    let agent = sandbox.start();
    let (working, stuck) = (attach(&sandbox, "working"), attach(&sandbox, "stuck"));
    stuck.signal(Signal::SIGSTOP);
    agent.stop();
    working.shows("STALE");

    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    working.shows("CRITICAL").press(&["a", "Enter"]).shows("acked");
    assert_eq!(agent.report()["incidents"][0]["acknowledged"]["by"], "sam");
    stuck.signal(Signal::SIGCONT);
    stuck.shows("acked").press(&["s", "Enter", "Enter"]);
    working.shows("silenced");
}

#[test]
#[ignore = "needs tmux"]
fn over_the_network_a_read_token_shows_everything_and_changes_nothing() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let tokens = "read_token_file = 'read'\nwrite_token_file = 'write'";
    let sandbox = quiet_cluster(&format!("[http]\nlisten = '{address}'\n{tokens}"));
    sandbox.write("read", "a-token-for-those-who-only-look\n");
    sandbox.write("write", "a-token-for-those-who-also-act\n");
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    let url = format!("http://{address}");
    let top = |token| {
        Terminal::open(
            &sandbox,
            &format!("{token}er"),
            &["top", "--url", &url, "--token-file", token],
        )
    };

    let reader = top("read");
    reader.shows("CRITICAL").press(&["Enter", "Enter"]).shows("all is well");
    reader.press(&["1", "a", "Enter"]).shows("write token");
    assert!(agent.report()["incidents"][0]["acknowledged"].is_null());
    top("write").shows("CRITICAL").press(&["a", "Enter"]).shows("acked");
}

#[test]
#[ignore = "needs tmux"]
fn logs_are_followed_through_a_filter_that_is_kept() {
    let sandbox = quiet_cluster("");
    let args = ["watch", "--config", CONFIG];
    let first = Terminal::open(&sandbox, "first", &args);
    first.shows("No open").press(&["5"]).shows("all is well").press(&["/", "flush", "Enter"]);
    first.shows("No record matches").press(&["w", "flushes", "Enter"]).shows("Saved as");
    assert_contains(
        &fs::read_to_string(sandbox.path("regionwatch/filters.toml")).unwrap(),
        "flush",
    );

    let second = Terminal::open(&sandbox, "second", &args);
    second.shows("No open").press(&["5", "f", "Enter"]).shows("No record matches");
    sandbox.append(RS_LOG, line("INFO", "something else") + &line("INFO", "Flushed a region"));
    assert!(!second.shows("Flushed a region").screen().contains("something else"));
}

#[test]
#[ignore = "needs tmux"]
fn the_demo_tells_its_story_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::open(&sandbox, "tmux", &["watch", "--demo"]);
    terminal.shows("REPLAY").shows("ran out of disk space");
    assert!(!terminal.screen().contains("aborted"), "the warning must come before the outage");
    terminal.shows("aborted").shows("run the balancer");
    terminal.press(&["Enter", "Enter"]).shows("Enter fold");
    terminal.press(&["q"]).expect_clean_exit();
    let left = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.filter(|name| !name.to_string_lossy().starts_with("tmux")).count(), 0);
}
