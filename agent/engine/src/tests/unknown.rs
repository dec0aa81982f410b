//! Records that no signature knows: as causes, as concerns and as noise.

use super::*;

const NOISE: &str =
    "ERROR [export] audit.Exporter: Batch 7 was rejected\norg.example.SinkException: no room in 12";
const CAUSE: &str = "ERROR [keys] crypto.KeyCache: Could not roll key 9\norg.example.VaultException: the vault is sealed";

#[test]
fn the_new_error_before_an_abort_is_its_reason_and_the_routine_one_is_not() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0);
    for minute in 1..60 {
        logs.rs("rs1", 60 * minute - 30, NOISE);
    }
    let mut unexplained = logs.clone();
    let incident = logs.rs("rs1", 3515, CAUSE).aborts("rs1", 3520, "Unhandled").incident();
    assert_eq!(
        reason(&incident),
        "Could not roll key 9\norg.example.VaultException: the vault is sealed"
    );
    assert_eq!(culprit(&incident), "regionserver rs1");
    let incident = unexplained.aborts("rs1", 3520, "Unhandled").incident();
    assert!(reason(&incident).contains("ABORTING"), "{}", reason(&incident));
}

#[test]
fn one_fatal_record_is_an_incident_in_any_layout_and_from_any_file() {
    for head in ["2024-03-05 10:00:00,000 FATAL", "FATAL"] {
        let text = format!(
            "{head} [main] namenode.Vault: Cannot go on\norg.example.VaultException: sealed"
        );
        let incident = Logs::default().raw("pasted.txt", &text).incident();
        assert_eq!(culprit(&incident), "namenode ");
        assert_eq!(reason(&incident), "Cannot go on\norg.example.VaultException: sealed");
    }
}

#[test]
fn an_unknown_cause_is_filed_by_its_exception() {
    let mut logs = Logs::default();
    logs.banner("namenode", "nn1", 5, 0);
    logs.log(
        "namenode",
        "nn1",
        2,
        "ERROR a.Vault: Bad size\njava.lang.IllegalArgumentException: 7 furlongs",
    );
    assert_eq!(logs.shuts_down("namenode", "nn1", 2).incident().root_cause, "misconfiguration");
}

#[test]
fn an_error_below_every_threshold_is_a_concern() {
    let mut logs = Logs::default();
    let report =
        logs.rs("rs1", 0, "WARN  [a] audit.Exporter: Export is late").rs("rs1", 9, CAUSE).report();
    assert_eq!((report.incidents.len(), report.concerns.len()), (0, 1));
    assert!(reason(&report.concerns[0]).ends_with("the vault is sealed"));
}

#[test]
fn an_error_that_goes_on_for_hours_pages_only_if_it_is_new() {
    let story = |from_minute: i64| {
        let mut logs = Logs::default();
        logs.starts("rs1", &server("rs1"), 0);
        for minute in from_minute..300 {
            logs.rs("rs1", 60 * minute + 10, NOISE);
        }
        logs.report()
    };
    assert!(only(story(120)).is_open());
    let noisy = story(0);
    assert_eq!((noisy.incidents.len(), noisy.concerns.len()), (0, 1));
}

#[test]
fn a_storm_of_distinct_templates_is_bounded_and_spares_the_cause() {
    let mut logs = Logs::default();
    logs.rs("rs1", 0, CAUSE).aborts("rs1", 5, "Unhandled");
    for number in 0..6000u32 {
        let word =
            String::from_iter(number.to_string().bytes().map(|digit| char::from(digit + 49)));
        logs.rs(
            "rs2",
            10 + i64::from(number),
            &format!("WARN  [a] audit.Exporter: Export {word} is late"),
        );
    }
    let mut engine = engine();
    logs.feed(&mut engine);
    assert!(serde_json::to_string(engine.state()).unwrap().len() < 2 << 20);
    assert!(reason(&only(engine.report(None))).ends_with("the vault is sealed"));
}

#[test]
fn servers_that_die_of_one_unknown_answer_from_the_namenode_blame_it() {
    let answer = "ERROR [flush] regionserver.HStore: Could not write\norg.apache.hadoop.hdfs.server.namenode.FrozenTreeException: frozen by ops";
    let mut logs = Logs::default();
    logs.boots("namenode", "nn1", 5, 0).log("namenode", "nn1", 900, "INFO a.B: idle");
    logs.rs("rs1", 600, answer).aborts("rs1", 601, "Unhandled");
    assert_eq!(culprit(&logs.incident()), "regionserver rs1");
    let incident = logs.rs("rs2", 602, answer).aborts("rs2", 603, "Unhandled").incident();
    assert_eq!(culprit(&incident), "namenode nn1");
    assert!(reason(&incident).ends_with("frozen by ops"));
}

#[test]
fn three_hosts_that_time_out_against_the_namenode_at_once_blame_it() {
    let timeout = "WARN a.Lease: Could not renew\njava.net.SocketTimeoutException: Call to nn1.example.com:8020 got nothing";
    let mut logs = Logs::default();
    for (number, host) in (1..).zip(["dn1", "dn2", "dn3"]) {
        logs.assert_quiet();
        logs.boots("datanode", host, number, 0).log(
            "datanode",
            host,
            900 + i64::from(number),
            timeout,
        );
    }
    assert_eq!(culprit(&logs.incident()), "namenode nn1");
    logs.boots("namenode", "nn1", 5, 0).log(
        "namenode",
        "nn1",
        880,
        "ERROR a.Main: RECEIVED SIGNAL 15: SIGTERM",
    );
    logs.shuts_down("namenode", "nn1", 881).assert_quiet();
}

#[test]
fn a_new_error_in_the_process_that_callers_fail_against_is_their_reason() {
    let reset = "WARN a.Caller: Call to nn1.example.com/192.0.2.5:8020 failed\njava.io.IOException: Connection reset by peer";
    let mut logs = Logs::default();
    logs.boots("namenode", "nn1", 5, 0).log("namenode", "nn1", 1200, "INFO a.B: idle");
    for (number, host) in (1..).zip(["dn1", "dn2"]) {
        logs.boots("datanode", host, number, 0);
        logs.log("datanode", host, 902, reset).log("datanode", host, 905, reset);
    }
    logs.assert_quiet();
    logs.0.retain(|(file, _)| !file.contains("namenode"));
    logs.boots("namenode", "nn1", 5, 0).log("namenode", "nn1", 900, CAUSE);
    let incident = logs.log("namenode", "nn1", 1200, "INFO a.B: idle").incident();
    assert_eq!(culprit(&incident), "namenode nn1");
    assert!(reason(&incident).ends_with("the vault is sealed"), "{}", reason(&incident));
}

#[test]
fn an_active_namenode_that_is_replaced_without_standing_down_is_an_incident() {
    let becomes =
        |state| format!("INFO a.FSNamesystem: Starting services required for {state} state");
    let story = |stands_down: i64| {
        let mut logs = Logs::default();
        logs.boots("namenode", "nn1", 1, 0).log("namenode", "nn1", 10, &becomes("active"));
        logs.boots("namenode", "nn2", 2, 0).log("namenode", "nn2", 10, &becomes("standby"));
        logs.log("namenode", "nn1", stands_down, &becomes("standby"));
        logs.log("namenode", "nn2", 3600, &becomes("active"));
        logs.log("namenode", "nn1", 7200, "INFO a.B: idle");
        logs
    };
    story(3599).assert_quiet();
    assert_eq!(culprit(&story(3650).incident()), "namenode nn1");
    // The active one of another name service goes on as it was.
    story(7000).assert_quiet();
}

#[test]
fn a_flood_of_errors_that_all_differ_in_a_word_is_one_incident() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0);
    for number in 0..900u32 {
        let word = String::from_iter(number.to_string().bytes().map(|it| char::from(it + 49)));
        let error = format!(
            "ERROR [a] audit.Exporter: Tenant {word} has no sink\norg.example.SinkException: {word}"
        );
        logs.rs("rs1", 3600 + i64::from(number / 100), &error);
    }
    assert!(reason(&logs.incident()).contains("has no sink"));
}

#[test]
fn an_error_from_the_operating_system_is_the_fault_of_the_process_that_got_it() {
    let story = |exception: &str| {
        let mut logs = Logs::default();
        logs.starts("rs1", &server("rs1"), 0);
        logs.rs("rs1", 3000, &format!("ERROR [a] a.Spool: Could not write\n{exception}"));
        logs
    };
    let incident = story("java.io.IOException: Stale file handle").incident();
    assert_eq!((&*culprit(&incident), &*incident.root_cause), ("regionserver rs1", "disk"));
    story("org.apache.hadoop.ipc.RemoteException(java.io.IOException): Stale file handle")
        .assert_quiet();
}

#[test]
fn a_start_that_an_unknown_error_holds_up_is_an_incident_unless_it_succeeds() {
    let mut logs = Logs::default();
    logs.banner("datanode", "w1", 5, 0);
    for turn in 1..40 {
        let record = "WARN a.Keys: Trying again\norg.example.VaultException: sealed";
        logs.log("datanode", "w1", 5 * turn, record);
    }
    assert!(reason(&logs.incident()).ends_with("sealed"));
    let ready = "INFO datanode.DataNode: Block pool BP-1 successfully registered with NN";
    logs.log("datanode", "w1", 200, ready).assert_quiet();
}

#[test]
fn a_death_while_a_service_fails_its_other_callers_is_part_of_that_outage() {
    let mut logs = Logs::default();
    let refused =
        "ERROR [f] a.Flusher: No flush\norg.apache.hadoop.hdfs.server.namenode.FrozenException: no";
    logs.boots("namenode", "nn1", 1, 0).log("namenode", "nn1", 3100, "INFO a.Chore: idle");
    for host in ["rs1", "rs2", "rs3"] {
        logs.starts(host, &server(host), 0);
    }
    logs.rs("rs1", 3000, refused).aborts("rs1", 3001, "Unhandled");
    logs.rs("rs2", 3000, refused).aborts("rs2", 3001, "Unhandled");
    logs.rs("rs3", 3009, CAUSE).aborts("rs3", 3010, "Unhandled");
    assert_eq!(culprit(&logs.incident()), "namenode nn1");
}

#[test]
fn an_exception_without_a_message_is_told_by_the_one_around_it() {
    let mut logs = Logs::default();
    let cut = "ERROR [f] a.Flusher: No flush\norg.example.CallException: java.net.ProtocolError: \
        nn1.example.com:8020 hung up\nCaused by: java.io.EOFException";
    logs.boots("namenode", "nn1", 1, 0).log("namenode", "nn1", 3100, "INFO a.Chore: idle");
    for host in ["rs1", "rs2"] {
        logs.starts(host, &server(host), 0).rs(host, 3000, cut).aborts(host, 3001, "Unhandled");
    }
    assert_eq!(culprit(&logs.incident()), "namenode nn1");
}

#[test]
fn unknown_errors_that_agree_on_a_culprit_outweigh_an_earlier_one_that_names_none() {
    let mut logs = Logs::default();
    let refused =
        "ERROR [f] a.Flusher: No flush\norg.apache.hadoop.hdfs.server.namenode.FrozenException: no";
    logs.boots("namenode", "nn1", 1, 0).log("namenode", "nn1", 3100, "INFO a.Chore: idle");
    for (host, seconds, record) in
        [("rs1", 2998, CAUSE), ("rs2", 3000, refused), ("rs3", 3000, refused)]
    {
        logs.starts(host, &server(host), 0).rs(host, seconds, record).aborts(
            host,
            3001,
            "Unhandled",
        );
    }
    assert_eq!(culprit(&logs.incident()), "namenode nn1");
}
