//! The agent against real tools, disks and users.

mod crashes;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::unistd::Group;

use crate::support::agent::{CONFIG, RS_LOG, expiries, line, long_pause, open_incident};
use crate::support::smtp::Smtp;
use crate::support::{Outcome, Sandbox, assert_contains, wait_for};

const NOBODY: u32 = 65_534;

fn shell(sandbox: &Sandbox, script: &str) -> String {
    Outcome::of(Command::new("sh").args(["-ec", script]).current_dir(sandbox.path(""))).success()
}

#[test]
#[ignore = "needs promtool and curl"]
fn promtool_accepts_the_metrics() {
    let sandbox = Sandbox::new();
    sandbox.configure("[http]\nlisten = '127.0.0.1:0'");
    let joined = line("INFO", "Registering regionserver=rs1.example.com,16020,1700000000000");
    sandbox.append("logs/hbase-hbase-master-m1.example.com.log", joined);
    sandbox.append(RS_LOG, long_pause() + &expiries(3));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 3);
    agent.wait_until("the server", |report| report["servers"][0]["state"] == "live");
    let fetch = format!("curl -sSf --noproxy '*' -o metrics http://{}/metrics", agent.address());
    let metrics =
        shell(&sandbox, &format!("{fetch}; promtool check metrics <metrics; cat metrics"));
    assert_contains(&metrics, "regionwatch_server_regions{server=\"rs1.example.com:16020\"}");
}

#[test]
#[ignore = "needs openssl"]
fn status_reaches_an_agent_over_tls_only_if_it_trusts_the_certificate() {
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
         $new -subj /CN=authority -keyout ca.key -out ca.pem
         $new -subj /CN=agent -keyout agent.key -out agent.pem -CA ca.pem -CAkey ca.key \
           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let with_key = |key: &str| {
        let tls = format!("cert_file = 'agent.pem'\nkey_file = '{key}'");
        sandbox.configure(&format!("cluster = 'far'\n{}{tls}", sandbox.http_section()));
    };
    with_key("ca.key");
    assert_contains(&sandbox.ask(&["check-config"]).error(), "cannot use ca.key with agent.pem");
    with_key("agent.key");
    let agent = sandbox.start();
    let status = |scheme: &str, more: &[&str]| {
        let url = format!("{scheme}://{}", agent.address());
        let mut command = sandbox.command(&["status", "--json", "--url", &url]);
        Outcome::of(command.args(["--token-file", "read.token"]).args(more))
    };
    assert_eq!(status("https", &["--ca-file", "ca.pem"]).json()["cluster"], "far");
    assert_contains(&status("https", &[]).error(), "--ca-file names a private authority");
    assert_contains(&status("http", &[]).error(), "cannot ask the agent");
}

#[test]
#[ignore = "needs root"]
fn only_the_group_may_use_the_socket_and_nobody_else_the_store() {
    let sandbox = Sandbox::new();
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
    fs::copy(crate::support::binary(), sandbox.path("regionwatch")).unwrap();
    let users = Group::from_name("users").unwrap().unwrap().gid.as_raw();
    let as_nobody = |group: u32, script: &str| {
        let mut command = Command::new("sh");
        Outcome::of(
            command.args(["-c", script]).current_dir(sandbox.path("")).uid(NOBODY).gid(group),
        )
    };
    let status = format!("./regionwatch status --config {CONFIG}");

    let agent = sandbox.start();
    assert_contains(&as_nobody(users, &status).error(), "you may not use");
    agent.stop();

    sandbox.configure("group = 'users'");
    let _agent = sandbox.start();
    as_nobody(users, &status).success();
    assert_contains(&as_nobody(NOBODY, &status).error(), "you may not use");
    assert_contains(&as_nobody(users, "cat state/regionwatch.db").stderr, "Permission denied");
}

#[test]
#[ignore = "needs root"]
fn a_tasks_link_to_a_file_of_someone_else_is_not_followed() {
    let sandbox = Sandbox::new();
    sandbox.write("private/theirs", expiries(5));
    chown(sandbox.write("private/own", expiries(1)), Some(NOBODY), None).unwrap();
    sandbox.configure("");
    for name in ["theirs", "own"] {
        let link = sandbox.path("logs").join(name);
        symlink(sandbox.path("private").join(name), &link).unwrap();
        lchown(link, Some(NOBODY), None).unwrap();
    }
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 1);
    assert_eq!(agent.report()["input"]["skipped"][0]["reason"], "a link to another user's file");
}

/// A small disk at `disk/`, in a mount namespace that ends when this is dropped.
struct SmallDisk(std::process::Child);

impl SmallDisk {
    fn mount(sandbox: &Sandbox, settings: &str) -> SmallDisk {
        let script = "mkdir disk; mount -t tmpfs -o size=4m tmpfs disk; touch mounted; read -r _";
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", script]).current_dir(sandbox.path(""));
        let disk = SmallDisk(command.stdin(Stdio::piped()).spawn().unwrap());
        wait_for("the mount", || sandbox.path("mounted").exists().then_some(()));
        sandbox.configure(&format!("state_dir = 'disk/state'\n{settings}"));
        fs::rename(sandbox.path(CONFIG), sandbox.path("inside.toml")).unwrap();
        sandbox.configure(&format!("state_dir = '{}'", disk.path("state")));
        disk
    }

    /// As seen from outside the namespace.
    fn path(&self, name: &str) -> String {
        format!("/proc/{}/cwd/disk/{name}", self.0.id())
    }

    fn agent(&self, sandbox: &Sandbox) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--target", &self.0.id().to_string()]);
        command.args([crate::support::binary(), "run", "--config"]);
        command.arg(sandbox.path("inside.toml")).env("TZ", "UTC");
        command
    }

    fn fill(&self) {
        let mut filler =
            fs::OpenOptions::new().create(true).append(true).open(self.path("filler")).unwrap();
        filler.write_all(&vec![1; 8 << 20]).unwrap_err();
    }

    fn free(&self) {
        fs::remove_file(self.path("filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs root, for a mount namespace"]
fn a_full_disk_is_mailed_although_the_mail_cannot_be_stored() {
    let (sandbox, smtp) = (Sandbox::new(), Smtp::start());
    let settings = smtp.section("none") + "to = ['ops@example.com']\n[alerts]\ngroup_wait = '1s'";
    let disk = SmallDisk::mount(&sandbox, &settings);
    disk.fill();
    sandbox.append(RS_LOG, "");
    let _agent = sandbox.start_with(disk.agent(&sandbox));
    assert_contains(&smtp.wait_for("(agent").text(), "disk");
}

#[test]
#[ignore = "needs root, for a mount namespace"]
fn a_full_disk_is_reported_and_survived() {
    let sandbox = Sandbox::new();
    let disk = SmallDisk::mount(&sandbox, "");
    let mut written = 0;
    // First with no store yet, then with one that a clean stop has left without its log.
    for _ in 0..2 {
        disk.fill();
        sandbox.append(RS_LOG, expiries(3));
        let agent = sandbox.start_with(disk.agent(&sandbox));
        assert_contains(&agent.expect_incident("store-failing").to_string(), "disk");
        sandbox.append(RS_LOG, expiries(2));
        written += 5;
        agent.expect_count("scanner-lease", written);

        disk.free();
        agent.wait_until("recovery", |report| open_incident(report, "store-failing").is_none());
        agent.stop();
    }

    // A disk that fills later takes nothing from the space that the store has reserved.
    let agent = sandbox.start_with(disk.agent(&sandbox));
    disk.fill();
    for _ in 0..30 {
        sandbox.append(RS_LOG, expiries(1));
        written += 1;
        agent.expect_count("scanner-lease", written);
    }
    assert!(!agent.stderr().contains("store-"), "{}", agent.stderr());
    agent.stop();
    fs::remove_file(sandbox.path(RS_LOG)).unwrap();
    sandbox.start_with(disk.agent(&sandbox)).expect_count("scanner-lease", written);
}
