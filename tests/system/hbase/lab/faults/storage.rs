//! Faults of disks, of blocks and of HDFS as a whole.

use std::os::unix::process::CommandExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::hbase::create_table_on;
use super::process::kill;
use crate::hbase::lab::role::{DATANODE, Daemon, JOURNALNODE, NAMENODE};
use crate::hbase::lab::shape::WORKERS;
use crate::hbase::lab::trial::{Trial, machine};
use crate::hbase::lab::truth::Culprit;
use crate::hbase::output_of;

const OVERWRITE: (&str, &str) =
    ("overwritten", "dd if=/dev/urandom of={} bs=1k count=16 conv=notrunc");
/// Takes every byte that is left on a host's disk.
pub const FILL: &str =
    r#"! fallocate --length 64G "$DATA/filler"; ! cat /dev/zero >> "$DATA/filler""#;
const DELETE: (&str, &str) = ("deleted", "rm {}");

/// Has every daemon create files soon, as it would under a heavier load.
pub fn use_the_disks(trial: &mut Trial) {
    for command in ["roll-edits", "roll-wals", "flush orders", "write-znodes"] {
        trial.ask(&format!("meanwhile {command}"));
    }
}

fn begin_on_disk(trial: &mut Trial, victim: Daemon, state: &str) {
    let what = format!("the data disk of the {victim} {state}");
    trial.begin(what, vec![victim.into(), machine(victim.host)]);
}

/// Runs `harm` now, and `repair` after the run, with the daemon ended.
fn break_disk(trial: &mut Trial, victim: Daemon, harm: &str, repair: &'static str) {
    trial.network().sh(victim.host, harm);
    use_the_disks(trial);
    trial.wait_long();
    trial.afterwards(move |daemons| {
        daemons.kill(victim);
        daemons.site.network.sh(victim.host, repair);
    });
}

pub fn full_disk(trial: &mut Trial, victim: Daemon) {
    begin_on_disk(trial, victim, "is full");
    break_disk(trial, victim, FILL, r#"rm "$DATA/filler""#);
}

/// Files that are already open can still be written.
pub fn read_only_disk(trial: &mut Trial, victim: Daemon) {
    begin_on_disk(trial, victim, "is read-only");
    break_disk(trial, victim, r#"mount --bind -o ro "$DATA" "$DATA""#, r#"umount "$DATA""#);
}

pub fn no_inodes(trial: &mut Trial, victim: Daemon) {
    begin_on_disk(trial, victim, "has space, and no inodes");
    let use_up =
        r#"mkdir "$DATA/filler"; cd "$DATA/filler"; ! seq 30000 | xargs touch 2>/dev/null"#;
    break_disk(trial, victim, use_up, r#"rm -r "$DATA/filler""#);
}

/// The nearest thing to wrong permissions, for a daemon that runs as root.
pub fn immutable_folders(trial: &mut Trial, victim: Daemon) {
    begin_on_disk(trial, victim, "has folders that nobody may change");
    let harm = r#"find "$DATA" -type d -exec chattr +i {} +"#;
    break_disk(trial, victim, harm, r#"chattr -R -i "$DATA""#);
}

/// Shuts the file system down, after which every read and write of it fails.
pub fn dead_disk(trial: &mut Trial, victim: Daemon) {
    begin_on_disk(trial, victim, "fails every read and write");
    let shut_down =
        r#"perl -e 'open F, $ENV{DATA}; $how = pack "L", 2; ioctl F, 0x8004587d, $how or die'"#;
    trial.network().sh(victim.host, shut_down);
    use_the_disks(trial);
    trial.wait_long();
    trial.is_spoiled = true;
}

pub fn slow_disk(trial: &mut Trial, victim: Daemon) {
    begin_on_disk(trial, victim, "holds up each write for up to 4 s");
    use_the_disks(trial);
    // This outlives a killed test, because nothing can end a process that waits for a frozen disk.
    let stall = r#"fsfreeze --freeze "$DATA"; sleep 4; fsfreeze --unfreeze "$DATA""#;
    let deadline = Instant::now() + trial.long_time();
    while Instant::now() < deadline {
        let mut command = trial.network().command(victim.host, "setpriv");
        output_of(command.args(["--pdeathsig", "clear", "sh", "-c", stall]).process_group(0));
        sleep(Duration::from_millis(100));
    }
    trial.end();
}

pub fn corrupt_hfile_block(trial: &mut Trial, server: Daemon) {
    damage_hfile(trial, server, OVERWRITE);
}

pub fn delete_hfile_block(trial: &mut Trial, server: Daemon) {
    damage_hfile(trial, server, DELETE);
}

/// The file has one replica, so that HDFS cannot mend it.
fn damage_hfile(trial: &mut Trial, server: Daemon, damage: (&str, &str)) {
    create_table_on(trial, server, "invoices", "d:DFS_REPLICATION=1 d:BLOCKCACHE=false");
    trial.ask("fill invoices");
    trial.ask("flush invoices");
    damage_blocks(trial, "/hbase/data/default/invoices/*/d/*", "an HFile of invoices", damage);
    for _ in 0..3 {
        trial.ask("meanwhile scan invoices");
        sleep(Duration::from_secs(10));
    }
}

pub fn corrupt_wal_block(trial: &mut Trial, server: Daemon) {
    damage_wal(trial, server, OVERWRITE);
}

pub fn delete_wal_block(trial: &mut Trial, server: Daemon) {
    damage_wal(trial, server, DELETE);
}

/// A WAL is read only when its server has died.
fn damage_wal(trial: &mut Trial, server: Daemon, damage: (&str, &str)) {
    create_table_on(trial, server, "invoices", "");
    trial.ask("fill invoices");
    trial.ask("roll-wals");
    sleep(Duration::from_secs(2));
    let files = format!("/hbase/WALs/{}.*/*[0-9]", server.host);
    damage_blocks(trial, &files, &format!("the closed WALs of {}", server.host), damage);
    kill(trial, server);
    sleep(Duration::from_secs(15));
    trial.is_spoiled = true;
}

fn damage_blocks(trial: &mut Trial, glob: &str, name: &str, (done, command): (&str, &str)) {
    let answer = trial.ask(&format!("blocks {glob}"));
    let replicas: Vec<_> = answer.split(' ').map(|one| one.split_once('/').unwrap()).collect();
    let holders = WORKERS.into_iter().filter(|host| answer.contains(&format!("{host}.")));
    let culprits = holders.map(|host| Daemon { role: DATANODE, host }.into()).collect();
    trial.begin(format!("every replica of {name} is {done}: {answer}"), culprits);
    for (host, block) in replicas {
        let find = format!(r#"find "$DATA" -name {block} -exec {command} ';' -print | grep ."#);
        trial.network().sh(host.split('.').next().unwrap(), &find);
    }
}

/// `dfsadmin` tells both NameNodes.
pub fn safe_mode(trial: &mut Trial, _: Daemon) {
    let culprits = trial.shape().with_role(NAMENODE).into_iter().map(Culprit::from).collect();
    trial.begin("hdfs dfsadmin -safemode enter".into(), culprits);
    refuse_writes(trial, &["-safemode", "enter"], &["-safemode", "leave"]);
}

pub fn space_quota(trial: &mut Trial, namenode: Daemon) {
    trial.begin("/hbase is given a space quota of 1 MB".into(), vec![namenode.into()]);
    refuse_writes(trial, &["-setSpaceQuota", "1m", "/hbase"], &["-clrSpaceQuota", "/hbase"]);
}

pub fn name_quota(trial: &mut Trial, namenode: Daemon) {
    trial.begin("/hbase is given a quota of 10 names".into(), vec![namenode.into()]);
    refuse_writes(trial, &["-setQuota", "10", "/hbase"], &["-clrQuota", "/hbase"]);
}

fn refuse_writes(trial: &mut Trial, harm: &[&str], repair: &'static [&str]) {
    trial.site().dfsadmin(harm);
    trial.ask("meanwhile flush orders");
    trial.wait_long();
    trial.afterwards(move |daemons| daemons.site.dfsadmin(repair));
}

pub fn lose_journal_majority(trial: &mut Trial, spared: Daemon) {
    let mut victims = trial.shape().with_role(JOURNALNODE);
    victims.retain(|&victim| victim != spared);
    let what = format!("kill -9 of the {} and the {}", victims[0], victims[1]);
    trial.begin(what, victims.iter().map(|&victim| victim.into()).collect());
    victims.into_iter().for_each(|victim| trial.daemons().kill(victim));
    trial.wait_long();
    sleep(Duration::from_secs(10));
}
