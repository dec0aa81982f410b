//! Every kind of fault, the victims that it fits, and whether it calls for an alert.

use super::faults::{
    accidents, chores, damage, hbase, jobs, network, planned, process, settings, slow, storage,
};
use super::role::*;
use super::shape::Shape;
use super::trial::Trial;
use super::truth::Alert::{self, May, Must, Never};
use Victim::{Active, Any, Standby};

#[derive(Clone, Copy)]
pub enum Victim {
    Any(&'static Role),
    /// The leader, or the only one.
    Active(&'static Role),
    Standby(&'static Role),
}

const EVERY: &[Victim] = &[
    Active(ZOOKEEPER),
    Standby(ZOOKEEPER),
    Any(JOURNALNODE),
    Active(NAMENODE),
    Standby(NAMENODE),
    Active(ZKFC),
    Any(DATANODE),
    Active(MASTER),
    Standby(MASTER),
    Any(REGIONSERVER),
    Any(RESOURCEMANAGER),
    Any(NODEMANAGER),
];
/// Those that the steady load depends on.
const BUSY: &[Victim] =
    &[Active(ZOOKEEPER), Active(NAMENODE), Any(DATANODE), Active(MASTER), Any(REGIONSERVER)];
/// The other roles, apart from the NodeManager, whose JVM is not the process that the lab started.
const SPARE: &[Victim] = &[Any(JOURNALNODE), Active(ZKFC), Any(RESOURCEMANAGER)];
/// The fault is done to the host of each.
const HOSTS: &[Victim] = &[Active(ZOOKEEPER), Active(NAMENODE), Active(MASTER), Any(REGIONSERVER)];
const WITH_DISK: &[Victim] =
    &[Any(JOURNALNODE), Active(NAMENODE), Any(DATANODE), Active(ZOOKEEPER)];
const BY_PORT: &[Victim] = &[Active(NAMENODE), Active(MASTER), Any(DATANODE), Any(REGIONSERVER)];
const SERVER: &[Victim] = &[Any(REGIONSERVER)];
const HDFS: &[Victim] = &[Active(NAMENODE)];
const YARN: &[Victim] = &[Any(RESOURCEMANAGER)];
const RESTARTABLE: &[Victim] = &[
    Any(ZOOKEEPER),
    Any(JOURNALNODE),
    Any(NAMENODE),
    Any(ZKFC),
    Any(DATANODE),
    Any(MASTER),
    Any(REGIONSERVER),
    Any(RESOURCEMANAGER),
    Any(NODEMANAGER),
];

type Inject = fn(&mut Trial, Daemon);
type Kind = (&'static str, Inject, &'static [Victim], Alert);

const ON_ANY_SHAPE: &[Kind] = &[
    ("kill", process::kill, EVERY, Must),
    ("pause", process::pause, EVERY, May),
    ("freeze", process::freeze, EVERY, Must),
    ("starve", process::starve, BUSY, Must),
    ("starve", process::starve, SPARE, May),
    ("exhaust-heap", process::exhaust_heap, BUSY, Must),
    ("exhaust-heap", process::exhaust_heap, SPARE, Must),
    ("few-descriptors", process::few_descriptors, BUSY, Must),
    ("few-descriptors", process::few_descriptors, SPARE, May),
    ("little-memory", process::little_memory, BUSY, May),
    ("crash", process::crash, BUSY, Must),
    ("kill-every", process::kill_all, &[Any(DATANODE), Any(REGIONSERVER), Any(ZOOKEEPER)], Must),
    ("bad-setting", process::bad_setting, RESTARTABLE, Must),
    ("missing-jar", process::missing_jar, RESTARTABLE, Must),
    ("freeze-host", process::freeze_host, HOSTS, Must),
    ("lose-host", process::lose_host, HOSTS, Must),
    ("full-disk", storage::full_disk, WITH_DISK, Must),
    // ZooKeeper would go on writing to the file that it has open.
    ("read-only-disk", storage::read_only_disk, WITH_DISK.split_at(3).0, Must),
    ("dead-disk", storage::dead_disk, WITH_DISK, Must),
    ("wipe-disk", accidents::wipe_disk, WITH_DISK.split_at(3).0, Must),
    ("delete-wals", accidents::delete_wals, SERVER, Must),
    ("delete-table-folder", accidents::delete_table_folder, SERVER, Must),
    ("delete-data", accidents::delete_master_data, &[Active(MASTER)], Must),
    ("delete-znodes", accidents::delete_znodes, &[Active(ZOOKEEPER)], Must),
    ("slow-disk", storage::slow_disk, &[Any(DATANODE)], Must),
    (
        "slow-disk",
        storage::slow_disk,
        &[Any(JOURNALNODE), Active(NAMENODE), Active(ZOOKEEPER)],
        May,
    ),
    ("corrupt-hfile-block", storage::corrupt_hfile_block, SERVER, Must),
    ("delete-hfile-block", storage::delete_hfile_block, SERVER, Must),
    ("corrupt-wal-block", storage::corrupt_wal_block, SERVER, Must),
    ("delete-wal-block", storage::delete_wal_block, SERVER, Must),
    ("safe-mode", storage::safe_mode, HDFS, Must),
    ("space-quota", storage::space_quota, HDFS, Must),
    ("name-quota", storage::name_quota, HDFS, Must),
    ("lose-majority", storage::lose_journal_majority, &[Any(JOURNALNODE)], Must),
    ("partition", network::partition, HOSTS, Must),
    ("partition-pair", network::partition_pair, SERVER, Must),
    ("packet-loss", network::packet_loss, HOSTS, Must),
    ("delay", network::delay, SERVER, Must),
    ("delay", network::delay, HOSTS.split_at(3).0, May),
    ("drop-port", network::drop_port, BY_PORT, Must),
    ("reject-port", network::reject_port, BY_PORT, Must),
    ("lose-large-packets", network::lose_large_packets, SERVER, Must),
    ("few-ports", network::few_ports, SERVER, Must),
    ("lose-name", network::lose_name, &[Any(REGIONSERVER), Any(DATANODE)], Must),
    ("skew-clock", network::skew_clock, SERVER, Must),
    ("unopenable-region", hbase::unopenable_region, SERVER, Must),
    ("throwing-coprocessor", hbase::throwing_coprocessor, SERVER, Must),
    ("stalling-coprocessor", hbase::stalling_coprocessor, SERVER, Must),
    ("failed-snapshot", hbase::failed_snapshot, SERVER, May),
    ("failed-bulk-load", hbase::failed_bulk_load, SERVER, May),
    ("absent-peer", hbase::absent_peer, SERVER, Must),
    ("hot-region", hbase::hot_region, SERVER, Must),
    ("missing-coprocessor", hbase::missing_coprocessor, SERVER, Must),
    ("missing-codec", hbase::missing_codec, SERVER, Must),
    ("failing-flush", hbase::failing_flush, SERVER, Must),
    ("failing-compaction", hbase::failing_compaction, SERVER, May),
    ("hanging-close", hbase::hanging_close, SERVER, Must),
    ("no-inodes", storage::no_inodes, WITH_DISK.split_at(3).0, Must),
    ("immutable-folders", storage::immutable_folders, WITH_DISK.split_at(3).0, Must),
    ("delete-znode", accidents::delete_znode, SERVER, Must),
    ("lock-znodes", accidents::lock_znodes, &[Active(ZOOKEEPER)], Must),
    ("steal-lease", accidents::steal_lease, SERVER, May),
    ("cut-from-zookeeper", network::cut_from_zookeeper, HOSTS.split_at(2).1, Must),
    ("cut-from-namenode", network::cut_from_namenode, HOSTS.split_at(2).1, Must),
    ("flapping-link", network::flapping_link, HOSTS.split_at(1).1, Must),
    ("reset-connections", network::reset_connections, HOSTS.split_at(1).1, Must),
    ("loopback-name", network::loopback_name, SERVER, Must),
    ("delete-snapshots", damage::delete_snapshots, &[Any(ZOOKEEPER)], Must),
    ("delete-version-file", damage::delete_version_file, &[Active(MASTER)], Must),
    ("corrupt-descriptor", damage::corrupt_descriptor, &[Active(MASTER)], Must),
    ("hole-in-meta", damage::hole_in_meta, &[Active(MASTER)], Must),
    ("few-transfer-threads", settings::few_transfer_threads, &[Any(DATANODE)], Must),
    ("reserved-space", settings::reserved_space, &[Any(DATANODE)], Must),
    ("few-connections", settings::few_connections, &[Any(ZOOKEEPER)], Must),
    ("second-start", chores::second_start, BUSY, May),
    ("restore-snapshot", chores::restore_snapshot, SERVER, Never),
    ("debug-logging", chores::debug_logging, SERVER, Never),
    ("killed-clients", chores::killed_clients, SERVER, Never),
    ("nothing", planned::nothing, SERVER, Never),
    ("housekeeping", planned::housekeeping, SERVER, Never),
    ("table-churn", planned::table_churn, SERVER, Never),
    ("client-mistakes", planned::client_mistakes, SERVER, Never),
    ("health-checks", planned::health_checks, SERVER, Never),
    ("graceful-restart", planned::graceful_restart, SERVER, Never),
    ("decommission", planned::decommission, &[Any(DATANODE)], Never),
    ("stop-and-start", planned::stop_and_start, &[Active(MASTER)], Never),
];

/// These need a NameNode that no standby covers for.
const ON_SMALL_SHAPES: &[Kind] = &[
    ("corrupt-edits", damage::corrupt_edits, HDFS, Must),
    ("reformat", damage::reformat, HDFS, Must),
    ("full-folder", settings::full_folder, HDFS, Must),
    ("small-calls", settings::small_calls, HDFS, Must),
    ("least-replication", settings::least_replication, HDFS, Must),
    ("block-tokens", settings::block_tokens, HDFS, Must),
    ("wrong-owner", settings::wrong_owner, HDFS, Must),
    ("left-out", settings::left_out, &[Any(DATANODE)], Must),
    ("hdfs-chores", chores::hdfs_chores, HDFS, Never),
];

const ON_FULL_SHAPE: &[Kind] = &[
    ("cut-from-zookeeper", network::cut_from_zookeeper, &[Active(ZKFC)], Must),
    ("unhealthy-disks", settings::unhealthy_disks, &[Any(NODEMANAGER)], Must),
    ("kill-zkfcs-and", process::kill_without_failover, HDFS, Must),
    ("hung-task", jobs::hung_task, YARN, Must),
    ("blocked-task", jobs::blocked_task, SERVER, Must),
    ("kill-master-and", process::kill_with_master, &[Any(DATANODE), Any(JOURNALNODE)], Must),
    ("kill-nodemanager-freeze", process::freeze_with_dead_nodemanager, SERVER, Must),
    ("healthy-job", jobs::healthy_job, YARN, Never),
    ("rolling-restart", planned::rolling_restart, RESTARTABLE, Never),
    ("restart", planned::restart_one, &[Active(MASTER), Active(ZOOKEEPER)], Never),
    ("failover", planned::failover, HDFS, Never),
];

/// These take minutes each, and no seed draws them.
const BY_NAME_ONLY: &[Kind] = &[
    ("slow-leak", slow::slow_leak, SERVER, Must),
    ("filling-disks", slow::filling_disks, &[Any(DATANODE)], Must),
    ("compaction-backlog", slow::compaction_backlog, SERVER, Must),
    ("demo", slow::demo, &[Any(DATANODE)], Must),
];

/// A kind of fault on one kind of victim.
#[derive(Clone)]
pub struct Case {
    /// Such as `kill-standby-namenode`.
    pub name: String,
    pub kind: &'static str,
    pub inject: Inject,
    pub victim: Victim,
    pub alert: Alert,
}

pub fn all(shape: Shape) -> Vec<Case> {
    let own = if shape == Shape::Full { ON_FULL_SHAPE } else { ON_SMALL_SHAPES };
    of(shape, ON_ANY_SHAPE.iter().chain(own))
}

fn of(shape: Shape, kinds: impl Iterator<Item = &'static Kind>) -> Vec<Case> {
    let mut cases = Vec::new();
    for &(kind, inject, victims, alert) in kinds {
        for &victim in victims {
            let (Any(role) | Active(role) | Standby(role)) = victim;
            let rank = match (victim, shape.with_role(role).len()) {
                (_, 0) | (Standby(_), 1) => continue,
                (Any(_), _) | (_, 1) => "",
                (Active(_), _) => "active-",
                (Standby(_), _) => "standby-",
            };
            cases.push(Case {
                name: format!("{kind}-{rank}{}", role.name),
                kind,
                inject,
                victim,
                alert,
            });
        }
    }
    cases
}

pub fn named(shape: Shape, name: &str) -> Case {
    let cases = [all(shape), of(shape, BY_NAME_ONLY.iter())].concat();
    let names: Vec<_> = cases.iter().map(|case| &case.name).collect();
    let case = cases.iter().find(|case| case.name == name);
    case.unwrap_or_else(|| panic!("no case {name} among {names:#?}")).clone()
}

impl Victim {
    pub fn pick(self, trial: &mut Trial) -> Daemon {
        match self {
            Any(role) => trial.any(role),
            Active(role) => trial.daemons().active(role),
            Standby(role) => {
                let standbys = trial.daemons().standbys(role);
                trial.dice.choice(standbys).unwrap()
            }
        }
    }
}
