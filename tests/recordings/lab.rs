//! Replays the fault lab's runs, which are the folders of `lab/`. See `docs/fault-lab.md`.

mod truth;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use truth::{Truth, scorecard};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/lab");

/// Makes a test of each run. A folder's name has hyphens where its test's has underscores.
macro_rules! runs {
    (right: [$($right:ident,)*] wrong: [$($wrong:ident,)*]) => {
        const RUNS: &[&str] = &[$(stringify!($right),)* $(stringify!($wrong),)*];
        $(
            #[test]
            fn $right() {
                replay(stringify!($right));
            }
        )*
        $(
            #[test]
            #[ignore = "the diagnosis gets it wrong"]
            fn $wrong() {
                replay(stringify!($wrong));
            }
        )*
    };
}

runs! {
    right: [
        blocked_task_regionserver,
        cut_from_zookeeper_active_zkfc,
        dead_disk_active_namenode,
        delete_snapshots_zookeeper,
        drop_port_active_namenode,
        exhaust_heap_active_namenode,
        exhaust_heap_journalnode,
        failover_active_namenode,
        few_descriptors_active_zookeeper,
        freeze_active_master,
        freeze_active_namenode,
        freeze_active_zookeeper,
        freeze_journalnode,
        freeze_nodemanager,
        freeze_regionserver,
        freeze_standby_namenode,
        full_disk_journalnode,
        health_checks_regionserver,
        healthy_job_resourcemanager,
        hung_task_resourcemanager,
        kill_active_master,
        kill_active_namenode,
        kill_active_zkfc,
        kill_active_zookeeper,
        kill_journalnode,
        kill_master_and_datanode,
        kill_master_and_journalnode,
        kill_nodemanager,
        kill_nodemanager_freeze_regionserver,
        kill_regionserver,
        kill_resourcemanager,
        kill_standby_master,
        kill_zkfcs_and_active_namenode,
        lose_host_active_namenode,
        lose_host_active_zookeeper,
        lose_majority_journalnode,
        no_inodes_journalnode,
        old_kill_datanode,
        old_kill_regionserver,
        old_safe_mode_namenode,
        packet_loss_active_zookeeper,
        partition_active_master,
        partition_active_zookeeper,
        read_only_disk_active_namenode,
        reset_connections_active_namenode,
        restart_active_master,
        restart_active_zookeeper,
        rolling_restart_journalnode,
        rolling_restart_namenode,
        small_absent_peer_regionserver,
        small_bad_setting_regionserver,
        small_block_tokens_namenode,
        small_client_mistakes_regionserver,
        small_corrupt_descriptor_master,
        small_corrupt_edits_namenode,
        small_corrupt_hfile_block_regionserver,
        small_corrupt_wal_block_regionserver,
        small_crash_namenode,
        small_cut_from_namenode_regionserver,
        small_cut_from_zookeeper_master,
        small_cut_from_zookeeper_regionserver,
        small_dead_disk_datanode,
        small_dead_disk_zookeeper,
        small_debug_logging_regionserver,
        small_decommission_datanode,
        small_delay_regionserver,
        small_delete_data_master,
        small_delete_hfile_block_regionserver,
        small_delete_snapshots_zookeeper,
        small_delete_table_folder_regionserver,
        small_delete_version_file_master,
        small_delete_wal_block_regionserver,
        small_delete_wals_regionserver,
        small_delete_znode_regionserver,
        small_delete_znodes_zookeeper,
        small_drop_port_datanode,
        small_exhaust_heap_datanode,
        small_exhaust_heap_master,
        small_exhaust_heap_regionserver,
        small_exhaust_heap_zookeeper,
        small_failed_bulk_load_regionserver,
        small_failing_compaction_regionserver,
        small_failing_flush_regionserver,
        small_few_connections_zookeeper,
        small_few_descriptors_master,
        small_few_descriptors_namenode,
        small_few_descriptors_regionserver,
        small_few_ports_regionserver,
        small_few_transfer_threads_datanode,
        small_flapping_link_regionserver,
        small_freeze_datanode,
        small_freeze_host_master,
        small_freeze_host_regionserver,
        small_freeze_zookeeper,
        small_full_disk_datanode,
        small_full_disk_namenode,
        small_full_folder_namenode,
        small_graceful_restart_regionserver,
        small_hanging_close_regionserver,
        small_hdfs_chores_namenode,
        small_health_checks_regionserver,
        small_hole_in_meta_master,
        small_hot_region_regionserver,
        small_housekeeping_regionserver,
        small_immutable_folders_datanode,
        small_immutable_folders_namenode,
        small_kill_datanode,
        small_kill_every_datanode,
        small_kill_namenode,
        small_killed_clients_regionserver,
        small_least_replication_namenode,
        small_left_out_datanode,
        small_little_memory_regionserver,
        small_loopback_name_regionserver,
        small_lose_host_regionserver,
        small_lose_large_packets_regionserver,
        small_lose_name_datanode,
        small_lose_name_regionserver,
        small_missing_coprocessor_regionserver,
        small_missing_jar_master,
        small_name_quota_namenode,
        small_no_inodes_datanode,
        small_no_inodes_namenode,
        small_nothing_regionserver,
        small_packet_loss_master,
        small_packet_loss_regionserver,
        small_partition_namenode,
        small_partition_pair_regionserver,
        small_partition_regionserver,
        small_pause_regionserver,
        small_read_only_disk_datanode,
        small_reformat_namenode,
        small_reject_port_master,
        small_reject_port_namenode,
        small_reset_connections_master,
        small_reset_connections_regionserver,
        small_restore_snapshot_regionserver,
        small_safe_mode_namenode,
        small_second_start_datanode,
        small_second_start_namenode,
        small_second_start_regionserver,
        small_skew_clock_regionserver,
        small_slow_disk_datanode,
        small_small_calls_namenode,
        small_space_quota_namenode,
        small_stalling_coprocessor_regionserver,
        small_starve_datanode,
        small_starve_master,
        small_starve_regionserver,
        small_steal_lease_regionserver,
        small_stop_and_start_master,
        small_table_churn_regionserver,
        small_throwing_coprocessor_regionserver,
        small_unopenable_region_regionserver,
        small_wipe_disk_datanode,
        small_wipe_disk_namenode,
        small_wrong_owner_namenode,
        starve_active_namenode,
        stop_and_start_active_master,
        unhealthy_disks_nodemanager,
        wipe_disk_journalnode,
    ]
    wrong: [
        cut_from_namenode_active_master,
        packet_loss_active_namenode,
        small_delay_regionserver_2,
        small_drop_port_regionserver,
        small_failed_snapshot_regionserver,
        small_flapping_link_namenode,
        small_lock_znodes_zookeeper,
        small_missing_codec_regionserver,
        small_reserved_space_datanode,
        starve_active_zookeeper,
    ]
}

fn folder_of(run: &str) -> PathBuf {
    Path::new(FOLDER).join(run.replace('_', "-"))
}

fn truth_of(run: &str) -> Truth {
    serde_json::from_slice(&fs::read(folder_of(run).join("truth.json")).unwrap()).unwrap()
}

fn scan(run: &str) -> (Truth, Vec<Value>) {
    let truth = truth_of(run);
    let incidents = truth.scan(crate::support::binary(), &folder_of(run));
    (truth, incidents)
}

#[track_caller]
fn replay(run: &str) {
    let (truth, incidents) = scan(run);
    truth.assert_met_by(&incidents);
}

/// A right culprit is of little use under a wrong cause.
#[test]
fn titles_give_the_cause() {
    for (run, title) in [
        ("small_cut_from_zookeeper_regionserver", "w1 aborted after an expired ZooKeeper session"),
        ("small_delete_znode_regionserver", "w3 aborted"),
        ("small_no_inodes_datanode", "DataNode on w1 ran out of disk space"),
        (
            "small_cut_from_namenode_regionserver",
            "Host w2 cannot reach NameNode on nn1, which serves the others; the region server there aborted",
        ),
        (
            "small_reformat_namenode",
            "NameNode on nn1 has another file system than the one that its DataNodes joined; all 3 region servers aborted",
        ),
        (
            "small_reserved_space_datanode",
            "NameNode on nn1 found DataNodes too full for a block; all 3 region servers aborted",
        ),
    ] {
        assert_eq!(scan(run).1[0]["title"], title, "{run}");
    }
}

#[test]
fn a_second_start_is_over_once_the_first_copy_logs_on() {
    for run in ["small_second_start_namenode", "small_second_start_regionserver"] {
        assert_eq!(scan(run).1[0]["state"], "resolved", "{run}");
    }
}

#[test]
fn every_recording_is_listed() {
    let folders = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let listed: BTreeSet<_> = RUNS.iter().map(|run| folder_of(run)).collect();
    assert_eq!(folders.collect::<BTreeSet<_>>(), listed);
}

#[test]
#[ignore = "prints the scorecard, and fails while any run is wrong"]
fn scorecard_is_clean() {
    let score = |run: &&str| {
        let (truth, incidents) = scan(run);
        (run.to_string(), truth.score(&incidents))
    };
    let scores: Vec<_> = RUNS.iter().collect::<BTreeSet<_>>().into_iter().map(score).collect();
    println!("{}", scorecard(&scores));
    assert!(scores.iter().all(|(_, score)| score.passes()));
}

/// What the diagnosis makes of outages whose messages it has never seen.
#[test]
#[ignore = "prints the scorecard with every failure signature switched off"]
fn without_signatures_most_culprits_are_still_named() {
    let sandbox = crate::support::Sandbox::new();
    let catalogue = regionwatch_patterns::Catalogue::builtin();
    let known = catalogue.signatures().filter(|it| it.id != regionwatch_patterns::UNRECOGNISED);
    let emptied = known.filter(|signature| !signature.patterns.is_empty()).map(|it| {
        let wording = "title = ''\ncause = ''\nseverity = 'info'\nexplanation = ''\nadvice = []";
        format!("[[signature]]\nid = '{}'\nfamily = '{}'\n{wording}\n", it.id, it.family)
    });
    sandbox.write("off/all.toml", String::from_iter(emptied));
    let config = sandbox.write("off.toml", "logs.signatures_dir = 'off'");
    let score = |run: &&str| {
        let mut truth = truth_of(run);
        truth.scan_arguments.extend(["--config".into(), config.display().to_string()]);
        (run.to_string(), truth.score(&truth.scan(crate::support::binary(), &folder_of(run))))
    };
    let scores = Vec::from_iter(RUNS.iter().map(score));
    println!("{}", scorecard(&scores));
    let faults = scores.iter().filter(|(_, score)| score.alert == truth::Alert::Must);
    let right = faults.clone().filter(|(_, score)| score.culprit_right).count();
    assert!(10 * right >= 7 * faults.count());
}

#[test]
fn only_one_incident_that_blames_the_culprit_passes() {
    let (truth, _) = scan("small_kill_namenode");
    let blaming = |role, host| serde_json::json!({"culprit": {"role": role, "host": host}});
    let passes = |incidents: &[Value]| truth.score(incidents).passes();
    assert!(passes(&[blaming("namenode", "nn1.example.com")]));
    assert!(passes(&[blaming("namenode", "nn1")]));
    assert!(!passes(&[]));
    assert!(!passes(&[blaming("namenode", "nn10.example.com")]));
    assert!(!passes(&[blaming("zkfc", "nn1.example.com")]));
    assert!(!passes(&[blaming("namenode", "nn1"), blaming("regionserver", "w1")]));
}
