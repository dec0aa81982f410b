//! The pretend data centre: a scratch folder, and named hosts that are all loopback addresses.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::jars;

const HOSTS: [&str; 8] = ["rs1", "rs2", "rs3", "rs4", "master1", "zk1", "app1", "worker1"];

pub fn host_name(host: &str) -> String {
    format!("{host}.example.com")
}

pub fn address(host: &str) -> String {
    let index = HOSTS.iter().position(|known| *known == host).expect("a known host");
    format!("127.10.0.{}", 11 + index)
}

pub struct Site {
    folder: TempDir,
    _turn: File,
}

impl Site {
    /// Waits for its turn: clusters that share a machine starve each other into real faults.
    pub fn new() -> Site {
        let turn = File::create(jars::cache().join("turn.lock")).unwrap();
        turn.lock().unwrap();
        let site = Site { folder: TempDir::with_prefix("regionwatch-").unwrap(), _turn: turn };
        fs::create_dir(site.path("logs")).unwrap();
        let mut hosts = String::from("127.0.0.1 localhost\n");
        for host in HOSTS {
            hosts += &format!("{} {} {host}\n", address(host), host_name(host));
        }
        fs::write(site.path("hosts"), hosts).unwrap();
        site
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Runs `program` as if on `host`: private namespaces give it that host name and the site's
    /// hosts file. Every step execs, so the child's id is the program's. It dies with the thread
    /// that starts it, even if the test is killed.
    pub fn command(&self, host: &str, program: impl AsRef<OsStr>) -> Command {
        const ENTER: &str = r#"mount --bind hosts /etc/hosts && hostname "$0" &&
            exec setpriv --pdeathsig KILL "$@""#;
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "--uts", "sh", "-c", ENTER, &host_name(host)])
            .arg(program)
            .current_dir(self.root())
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
            .env("HOME", self.root())
            .env("TZ", "UTC")
            .env("LANG", "C.UTF-8");
        command
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("The logs are kept in {}", self.path("logs").display());
        }
    }
}
