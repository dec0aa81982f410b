//! The agent and the doctor on made-up hosts: real network, mount and host-name namespaces.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::agent::{CONFIG, count_of, open_incident};
use crate::support::{Outcome, Sandbox, assert_contains};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Its namespaces last as long as the process that holds them.
struct Host<'a> {
    holder: Running,
    sandbox: &'a Sandbox,
}

impl<'a> Host<'a> {
    fn new(sandbox: &'a Sandbox, name: &str) -> Host<'a> {
        let setup =
            format!("mount -t sysfs sysfs /sys; hostname {name}; ip link set lo up; echo up; cat");
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--mount", "--uts", "sh", "-ec", &setup]);
        let mut holder =
            Running(unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(holder.0.stdout.take().unwrap()).lines().next();
        assert_eq!(said.expect("making namespaces needs root").unwrap(), "up");
        Host { holder, sandbox }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.holder.0.id())).args(["--net", "--mount", "--uts"]);
        command.args(["env", "-C"]).arg(self.sandbox.path(".")).arg("TZ=UTC").args(args);
        command
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        Outcome::of(&mut self.command(&["sh", "-ec", script])).success();
    }

    /// Joins this host, as 10.99.0.1, to `other`, as 10.99.0.2.
    fn cable_to(&self, other: &Host) {
        let peer = other.holder.0.id();
        self.sh(&format!("ip link add eth0 type veth peer name eth0 netns {peer}"));
        self.sh("ip addr add 10.99.0.1/24 dev eth0; ip link set eth0 up");
        other.sh("ip addr add 10.99.0.2/24 dev eth0; ip link set eth0 up");
    }
}

#[test]
#[ignore = "needs root, nftables and socat"]
fn real_loss_and_a_pulled_cable_are_found_and_a_clean_link_is_not() {
    let sandbox = Sandbox::new();
    let (near, far) =
        (Host::new(&sandbox, "rs1.example.com"), Host::new(&sandbox, "rs2.example.com"));
    near.cable_to(&far);
    let sink = ["socat", "-u", "TCP-LISTEN:9000,bind=10.99.0.2,fork", "OPEN:/dev/null"];
    let _sink = Running(far.command(&sink).spawn().unwrap());
    sandbox.configure("[host]\ninterval = '100ms'\nkernel_log = 'off'");
    let agent =
        sandbox.start_with(near.command(&[crate::support::binary(), "run", "--config", CONFIG]));

    let to_sink = "TCP:10.99.0.2:9000,retry=600,interval=0.1";
    near.sh(&format!("head -c 20000000 /dev/zero | socat -u - {to_sink}"));
    // The pulled cable proves that the agent has read the counters since the clean transfer.
    far.sh("ip link set eth0 down");
    let incident = agent.expect_incident("nic-down");
    assert_eq!(incident["title"], "rs1 has no link on eth0");
    assert!(!agent.report().to_string().contains("tcp-retransmits"));
    far.sh("ip link set eth0 up");
    agent.wait_until("the flap", |report| open_incident(report, "nic-flapping").is_some());

    far.sh("nft 'add table ip loss; add chain ip loss in { type filter hook input priority 0; }; \
            add rule ip loss in tcp dport 9000 numgen random mod 100 < 8 drop'");
    let _load = Running(near.command(&["socat", "-u", "OPEN:/dev/zero", to_sink]).spawn().unwrap());
    let incident = agent.expect_incident("tcp-retransmits");
    assert_eq!(incident["root_cause"], "packet-loss");
    assert_eq!(incident["servers"][0], "rs1.example.com");
}

#[test]
#[ignore = "needs root"]
fn the_doctor_sees_what_the_resolver_sees() {
    let sandbox = Sandbox::new();
    let (host, other) = (Host::new(&sandbox, "rs1.example.com"), Host::new(&sandbox, "other"));
    host.cable_to(&other);
    sandbox.write("hosts", "");
    sandbox.write("hbase-site.xml", "<configuration/>");
    host.sh("mount --bind hosts /etc/hosts");
    let statuses = |hosts: &str| {
        sandbox.write("hosts", hosts);
        let report =
            Outcome::of(&mut host.command(&[crate::support::binary(), "doctor", "--json", "."]))
                .json();
        let checks = report["checks"].as_array().unwrap();
        ["hostname", "hosts-file", "forward-lookup", "reverse-lookup", "nic"]
            .map(|name| checks.iter().find(|check| check["check"] == name))
            .map(|check| check.map_or("-", |check| check["status"].as_str().unwrap()))
            .join(" ")
    };
    assert_eq!(statuses("10.99.0.1 rs1.example.com rs1\n"), "pass pass pass pass pass");
    assert_eq!(statuses("10.99.0.1 rs1 rs1.example.com\n"), "pass fail pass fail pass");
    assert_eq!(statuses("127.0.1.1 rs1.example.com rs1\n"), "pass fail fail - pass");
}

/// Adds kernel messages to a journal in the sandbox.
fn write_journal(sandbox: &Sandbox, messages: &[(&str, &str)]) {
    let entry = |(transport, message): &(&str, &str)| {
        let now = jiff::Timestamp::now().as_microsecond();
        format!(
            "__REALTIME_TIMESTAMP={now}\n__MONOTONIC_TIMESTAMP={now}\n_BOOT_ID={:032x}\n\
             _TRANSPORT={transport}\nMESSAGE={message}\n\n",
            1
        )
    };
    let export = sandbox.write("export", messages.iter().map(entry).collect::<String>());
    std::fs::create_dir_all(sandbox.path("journal")).unwrap();
    let mut import = Command::new("/lib/systemd/systemd-journal-remote");
    Outcome::of(import.arg("--output").arg(sandbox.path("journal/system.journal")).arg(export))
        .success();
}

#[test]
#[ignore = "needs journalctl and systemd-journal-remote"]
fn the_journal_counts_once_across_restarts() {
    const FULL: (&str, &str) = ("kernel", "nf_conntrack: table full, dropping packet");
    let sandbox = Sandbox::new();
    sandbox.configure("[host]\nkernel_log = 'journal'");
    let start = |script: &str| {
        let wrapper = sandbox.write("bin/journalctl", format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(wrapper, PermissionsExt::from_mode(0o755)).unwrap();
        let mut command = sandbox.command(&["run", "--config", CONFIG]);
        command.env("PATH", sandbox.path("bin"));
        sandbox.start_with(command)
    };
    let real = "exec /bin/journalctl --directory=journal \"$@\"";
    let has = |family: &'static str| move |report: &Value| count_of(report, family) > 0;

    write_journal(&sandbox, &[FULL, FULL, ("stdout", FULL.1)]);
    let agent = start(real);
    agent.expect_count("packet-loss", 2);
    write_journal(&sandbox, &[FULL]);
    agent.expect_count("packet-loss", 3);
    agent.crash();

    write_journal(&sandbox, &[FULL, ("kernel", "Out of memory: Killed process 7 (java)")]);
    let agent = start(real);
    let report = agent.wait_until("the last message", has("out-of-memory"));
    assert_eq!(count_of(&report, "packet-loss"), 4);
    agent.stop();

    let agent = start("echo insufficient permissions >&2; exit 1");
    let incident = agent.expect_incident("kernel-log-unreadable");
    assert_contains(&incident.to_string(), "insufficient permissions");
}
