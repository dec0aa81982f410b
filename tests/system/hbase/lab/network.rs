//! The lab's hosts. Each has its own name, network stack and mounts, and a cable to one switch.
//! Nothing leads out of it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::hbase::output_of;
use crate::hbase::process::Process;
use crate::hbase::site::host_name;

/// Has a bridge, with a port named after each host.
pub const SWITCH: &str = "switch";

pub struct Network {
    root: PathBuf,
    hosts: Vec<&'static str>,
    /// An idle process for each host, which keeps its namespaces alive.
    holders: BTreeMap<&'static str, Process>,
}

impl Network {
    pub fn new(root: &Path, hosts: Vec<&'static str>) -> Network {
        let holders =
            hosts.iter().chain(&[SWITCH]).map(|&host| (host, hold_namespaces())).collect();
        let network = Network { root: root.to_owned(), hosts, holders };
        for host in network.holders.keys() {
            fs::create_dir_all(network.home(host)).unwrap();
        }
        fs::write(root.join("nsswitch.conf"), "passwd: files\ngroup: files\nhosts: files\n")
            .unwrap();
        network.publish_names(None);
        network.sh(SWITCH, "ip link add name br0 up type bridge");
        let switch = network.holders[SWITCH].0.id();
        for host in &network.hosts {
            let (name, address) = (host_name(host), network.address(host));
            let set_up = format!(
                "hostname {name}
                mount --bind ../../etc-hosts /etc/hosts
                mount --bind ../../nsswitch.conf /etc/nsswitch.conf
                ip link set lo up
                ip link add name eth0 up type veth peer name {host} netns {switch}
                ip address add {address}/24 dev eth0"
            );
            network.sh(host, &set_up);
            network.plug_in(host);
        }
        network
    }

    pub fn hosts(&self) -> &[&'static str] {
        &self.hosts
    }

    /// In a range that is kept for documentation.
    pub fn address(&self, host: &str) -> String {
        format!("192.0.2.{}", 11 + self.hosts.iter().position(|known| *known == host).unwrap())
    }

    /// The working folder of the host's programs.
    pub fn home(&self, host: &str) -> PathBuf {
        self.root.join("hosts").join(host)
    }

    /// Has every host's name resolve, apart from `missing`.
    pub fn publish_names(&self, missing: Option<&str>) {
        let mut names = String::from("127.0.0.1 localhost\n");
        for host in self.hosts.iter().filter(|host| Some(**host) != missing) {
            names += &format!("{} {} {host}\n", self.address(host), host_name(host));
        }
        fs::write(self.root.join("etc-hosts"), names).unwrap();
    }

    pub fn plug_in(&self, host: &str) {
        self.sh(SWITCH, &format!("ip link set dev {host} master br0 up"));
    }

    pub fn unplug(&self, host: &str) {
        self.sh(SWITCH, &format!("ip link set dev {host} nomaster"));
    }

    /// Gives the host a file system of its own, which its scripts know as `$DATA`. It is a sparse
    /// file in memory, so that it is slow only when a fault makes it so. It is large because HDFS
    /// sets 256 MB aside for each try at a master's WAL.
    pub fn add_disk(&self, host: &str) {
        let script = r#"mkdir -p memory "$DATA"
            mount -t tmpfs tmpfs memory
            truncate --size 64G memory/disk
            mkfs.ext4 -q -m 0 -N 20000 -O ^has_journal memory/disk
            mount -o loop memory/disk "$DATA""#;
        self.sh(host, script);
    }

    /// Runs a script that must succeed.
    pub fn sh(&self, host: &str, script: &str) -> String {
        output_of(self.command(host, "sh").args(["-ec", script]))
    }

    /// Every step execs, so the child's id is the program's. It dies with the thread that starts it.
    pub fn command(&self, host: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = mortal("nsenter");
        command
            .args(["--net", "--mount", "--uts", "--target", &self.holders[host].0.id().to_string()])
            .arg(format!("--wdns={}", self.home(host).display()))
            .arg(program)
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
            .env("HOME", self.home(host))
            .env("DATA", self.root.join("data"))
            .env("TZ", "UTC")
            .env("LANG", "C.UTF-8");
        command
    }
}

fn mortal(program: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", program]);
    command
}

/// Returns only once the namespaces exist, so that nothing meant for them reaches this machine's.
fn hold_namespaces() -> Process {
    let mut unshare = mortal("unshare");
    unshare.args(["--net", "--mount", "--uts", "sh", "-c", "echo && exec sleep infinity"]);
    let mut holder = Process::spawn(unshare.stdout(Stdio::piped()));
    holder.0.stdout.take().unwrap().read_exact(&mut [0]).expect("the lab needs root");
    holder
}
