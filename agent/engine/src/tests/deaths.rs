//! Every new death is sent, whatever was acknowledged before it.

use super::*;
use crate::alerts::{Alerter, Destination, Kind, Notice, Policy};

/// An engine and an alerter with the default timing, stored and read back at every step.
struct Agent {
    engine: Engine,
    alerter: Alerter,
    now: i64,
}

impl Agent {
    /// It has sent the incident in these logs, and somebody has acknowledged that.
    fn acknowledging(logs: &Logs) -> Agent {
        let mut agent = Agent::sending(logs);
        agent.acknowledge();
        agent
    }

    fn sending(logs: &Logs) -> Agent {
        let mut agent = Agent { engine: engine(), alerter: Alerter::default(), now: 60 };
        agent.alerter.start(at(0));
        agent.alerter.caught_up();
        assert_eq!(kinds(&agent.run(logs, 40)), [Kind::New]);
        agent
    }

    fn acknowledge(&mut self) -> Vec<Notice> {
        let id = self.incident().id;
        self.engine.acknowledge(&id, by("ops", at(self.now))).unwrap();
        let mut incidents = [self.incident()];
        let sent = self.alerter.notify(&policy(), &mut incidents, at(self.now));
        sent.into_iter().flat_map(|message| message.notices).collect()
    }

    fn incident(&mut self) -> Incident {
        only(self.engine.report(Some(at(self.now))))
    }

    fn run(&mut self, logs: &Logs, seconds: i64) -> Vec<Notice> {
        logs.feed(&mut self.engine);
        let mut notices = Vec::new();
        for _ in 0..seconds / 10 {
            let mut incidents = self.engine.report(Some(at(self.now))).incidents;
            let sent = self.alerter.notify(&policy(), &mut incidents, at(self.now));
            notices.extend(sent.into_iter().flat_map(|message| message.notices));
            let stored = serde_json::to_string(&(self.engine.state(), &self.alerter)).unwrap();
            let (state, alerter) = serde_json::from_str(&stored).unwrap();
            self.engine = Engine::restore(Catalogue::builtin(), Settings::default(), state);
            (self.alerter, self.now) = (alerter, self.now + 10);
        }
        notices
    }

    fn wait(&mut self, seconds: i64) -> Vec<Notice> {
        self.run(&Logs::default(), seconds)
    }

    /// These logs must be sent after `group_wait`, and their incident must stay open.
    #[track_caller]
    fn assert_pages(&mut self, logs: &Logs) {
        let sent = self.run(logs, 40);
        assert!(
            matches!(kinds(&sent)[..], [Kind::New | Kind::Escalated | Kind::Reopened]),
            "{sent:?}"
        );
        assert!(sent[0].incident.is_open() && sent[0].incident.acknowledged.is_none());
        let later = self.wait(400);
        assert!(later.iter().all(|it| it.incident.id != sent[0].incident.id), "{later:?}");
    }
}

fn policy() -> Policy {
    let ops = Destination { name: "ops".into(), ..Destination::default() };
    Policy { destinations: vec![ops], ..Policy::default() }
}

fn kinds(notices: &[Notice]) -> Vec<Kind> {
    notices.iter().map(|notice| notice.kind).collect()
}

fn death(host: &str, seconds: i64) -> Logs {
    let reason = "received expired from ZooKeeper, aborting";
    Logs::default().loses_session(host, seconds).aborts(host, seconds, reason).clone()
}

fn second_death(host: &str, seconds: i64) -> Logs {
    let mut logs = Logs::default();
    let name = successor(host);
    logs.starts(host, &name, seconds - 20).loses_session(host, seconds).rs(host, seconds, &format!(
        "ERROR [rs] regionserver.HRegionServer: ***** ABORTING region server {name}: received expired from ZooKeeper, aborting *****"
    ));
    logs
}

#[test]
fn a_death_after_an_acknowledgement_pages_before_and_after_the_resolution_is_sent() {
    for wait in [10, 60, 250, 400] {
        for next in [death, second_death] {
            let mut agent = Agent::acknowledging(&death("rs1", 60));
            agent.wait(wait);
            agent.assert_pages(&next("rs2", agent.now));
        }
        let mut agent = Agent::acknowledging(&death("rs1", 60));
        agent.wait(wait);
        agent.assert_pages(&second_death("rs1", agent.now));
    }
}

#[test]
fn a_death_that_only_the_master_reports_pages_too() {
    let mut agent = Agent::acknowledging(&death("rs1", 60));
    let mut logs = Logs::default();
    logs.starts("rs2", &server("rs2"), 0).ticks("rs2", 40).expires("rs2", 100);
    let sent = agent.run(&logs, 200);
    let is_about_rs2 = |it: &Notice| it.incident.servers.contains(&server("rs2"));
    assert!(sent.iter().any(|it| is_about_rs2(it) && it.incident.is_open()), "{sent:?}");
}

#[test]
fn a_death_from_before_the_acknowledgement_pages_when_its_log_arrives_late() {
    let mut agent = Agent::acknowledging(&death("rs1", 60));
    agent.assert_pages(&death("rs2", 62));
}

#[test]
fn each_crash_of_a_daemon_without_a_start_code_pages() {
    let crash = |seconds| {
        let mut logs = Logs::default();
        logs.log("namenode", "nn1", seconds - 30, "INFO org.apache.hadoop.hdfs.server.namenode.NameNode: STARTUP_MSG: \n/*****\nSTARTUP_MSG: Starting NameNode\nSTARTUP_MSG:   host = nn1.example.com/192.0.2.7");
        logs.log("namenode", "nn1", seconds, "ERROR org.apache.hadoop.hdfs.server.namenode.NameNode: Failed to start namenode.\njava.io.IOException: Gap in transactions");
        logs.log("namenode", "nn1", seconds, "INFO org.apache.hadoop.util.ExitUtil: Exiting with status 1: java.io.IOException: Gap in transactions");
        logs
    };
    let mut agent = Agent::acknowledging(&crash(60));
    for _ in 0..2 {
        agent.wait(40);
        let sent = agent.run(&crash(agent.now), 40);
        assert_eq!(kinds(&sent), [Kind::Escalated]);
        assert!(agent.incident().is_open());
        agent.acknowledge();
    }
}

#[test]
fn more_reports_of_an_acknowledged_death_are_no_news() {
    let mut agent = Agent::acknowledging(&death("rs1", 60));
    let sent = agent.run(Logs::default().expires("rs1", 100), 600);
    assert_eq!(kinds(&sent), [Kind::Resolved]);
    assert!(sent[0].changes.join(" ").contains("because it was acknowledged. Still down: rs1."));
}

#[test]
fn a_second_death_of_one_server_is_an_update_while_nobody_has_acknowledged() {
    let mut agent = Agent::sending(&death("rs1", 60));
    let sent = agent.run(&second_death("rs1", 100), 400);
    assert_eq!(kinds(&sent), [Kind::Updated]);
    assert_eq!(sent[0].changes, ["Died since: rs1."]);
}

#[test]
fn a_death_that_was_acknowledged_before_it_was_sent_is_still_sent() {
    let mut agent = Agent::sending(&death("rs1", 60));
    assert_eq!(kinds(&agent.run(&death("rs2", 100), 60)), []);
    let sent = [agent.acknowledge(), agent.wait(600)].concat();
    assert_eq!(kinds(&sent), [Kind::Escalated]);
    assert_eq!(sent[0].changes[0], "Died since: rs2.");
}

#[test]
fn an_acknowledged_death_does_not_close_the_trouble_of_its_successor() {
    let mut logs = Logs::default();
    let mut agent = Agent::acknowledging(logs.pauses("rs1", 59, 48).aborts("rs1", 60, "a bug"));
    let mut logs = Logs::default();
    agent.run(logs.starts("rs1", &successor("rs1"), 100).pauses("rs1", 160, 48), 100);
    assert!(agent.engine.report(Some(at(200))).incidents.iter().any(Incident::is_open));
}

#[test]
fn one_region_servers_refused_calls_do_not_make_a_quiet_master_dead() {
    let refused = "WARN  [rs] ipc.NettyRpcConnection: Exception encountered while connecting to the \
        server m1.example.com:16000\njava.net.ConnectException: Connection refused";
    let is_master_dead = |callers: &[&str]| {
        let mut logs = Logs::default();
        logs.master(0, "INFO  [main] master.HMaster: STARTING service HMaster");
        logs.master(9, "INFO  [main] master.HMaster: Master has completed initialization 9.0sec");
        for host in ["rs1", "rs2", "rs3"] {
            logs.starts(host, &server(host), 10);
            for seconds in (400..500).step_by(20).filter(|_| callers.contains(&host)) {
                logs.rs(host, seconds, refused);
            }
            logs.ticks(host, 600);
        }
        logs.report().findings.iter().any(|it| it.signature == "died-without-last-words")
    };
    assert!(!is_master_dead(&["rs1"]));
    assert!(is_master_dead(&["rs1", "rs2"]));
}

#[test]
fn a_second_copy_that_gives_way_hides_no_later_abort_of_the_first() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0).ticks("rs1", 300);
    logs.rs(
        "rs1",
        400,
        "INFO  [main] regionserver.HRegionServer: STARTING executorService HRegionServer",
    );
    logs.rs(
        "rs1",
        402,
        "ERROR [main] regionserver.HRegionServerCommandLine: Region server exiting\n\
         java.net.BindException: Address already in use",
    );
    let open = |logs: &Logs| {
        let incidents = logs.report().incidents;
        incidents.iter().filter(|it| it.state == crate::report::IncidentState::Open).count()
    };
    assert_eq!(open(&logs), 1);
    assert_eq!(open(logs.ticks("rs1", 600)), 0);
    assert_eq!(open(logs.aborts("rs1", 4000, "Unhandled: no reason")), 1);
}
