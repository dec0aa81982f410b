//! The first start, downtime, and another process taking over.

use super::*;

fn open_long_ago<'a>(agent: &'a mut Agent, host: &str, minutes: u64) -> &'a mut Incident {
    let time = Some(agent.now - seconds(minutes * MINUTE));
    let incident = agent.open(host, Critical);
    (incident.start, incident.last_evidence) = (time, time);
    incident
}

#[test]
fn history_is_not_sent_even_if_open_but_the_last_ten_minutes_are() {
    let mut agent = Agent::starting();
    open_long_ago(&mut agent, "old", 11);
    open_long_ago(&mut agent, "recent", 9);
    agent.catch_up();
    let first = agent.one(HOUR);
    assert_eq!((first.notices.len(), first.notices[0].incident.id.as_str()), (1, "recent"));
    assert_eq!(first.downtime, None);
    agent.remove("recent");
    agent.run(HOUR);
    agent.resolve("old");
    assert_eq!(agent.log(9 * HOUR), []);
}

#[test]
fn history_stays_history_while_it_is_read_in_parts_merges_and_the_agent_crashes() {
    let mut agent = Agent::starting();
    open_long_ago(&mut agent, "rs1", 90);
    agent.run(5 * MINUTE);
    agent.alerter.start(agent.now);
    agent.incident("rs1").last_evidence = Some(START - seconds(HOUR));
    open_long_ago(&mut agent, "rs2", 40);
    agent.catch_up();
    agent.merge("rs2", "rs1");
    assert_eq!(agent.log(9 * HOUR), []);
}

#[test]
fn history_that_goes_on_is_sent() {
    let mut agent = Agent::starting();
    open_long_ago(&mut agent, "rs1", 90);
    agent.catch_up();
    agent.run(HOUR);
    agent.incident("rs1").last_evidence = Some(agent.now);
    assert_eq!(kinds(&agent.one(MINUTE)), [New]);
}

#[test]
fn a_live_record_is_sent_however_wrong_its_clock_or_zone() {
    let mut agent = Agent::new();
    open_long_ago(&mut agent, "rs1", 8 * 60);
    assert_eq!(kinds(&agent.one(MINUTE)), [New]);
}

#[test]
fn a_backlog_that_never_ends_holds_alerts_for_two_minutes_only() {
    let mut agent = Agent::starting();
    agent.open("rs1", Critical);
    assert_eq!(agent.log(HOUR), [(2 * MINUTE, vec![New])]);
}

#[test]
fn all_that_was_missed_in_downtime_is_one_digest() {
    let mut agent = Agent::new();
    for host in ["ended", "lasting"] {
        agent.open(host, Warning);
        agent.one(MINUTE);
    }
    let from = agent.now;
    agent.now = from + seconds(6 * HOUR);
    agent.alerter.start(agent.now);
    let until = agent.now;
    agent.resolve("ended");
    open_long_ago(&mut agent, "brief", 200).state = IncidentState::Resolved;
    assert_eq!(agent.log(50), []);
    open_long_ago(&mut agent, "down", 100);
    agent.catch_up();

    let digest = agent.one(HOUR);
    assert_eq!(kinds(&digest), [New, Reminder, New, Resolved]);
    assert_eq!(digest.downtime, Some(Downtime { from, until }));
    agent.open("later", Warning);
    assert_eq!(agent.one(HOUR).downtime, None);
}

#[test]
fn a_restart_repeats_nothing_and_loses_nothing_that_was_waiting() {
    let mut agent = Agent::new();
    agent.open("sent", Critical);
    agent.one(MINUTE);
    agent.open("waiting", Critical);
    agent.run(10);
    agent.now = agent.now + seconds(5);
    agent.alerter.start(agent.now);
    agent.catch_up();
    let next = agent.one(HOUR);
    assert_eq!((next.time, next.downtime), (START + seconds(90), None));
    assert_eq!(next.notices.len(), 1);
}

#[test]
fn a_standby_with_the_same_state_derives_the_same_ids_and_another_agent_does_not() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    agent.run(10);
    let copy = |sender: &str| Agent {
        alerter: agent.alerter.clone(),
        policy: Policy { sender: sender.into(), ..agent.policy.clone() },
        incidents: agent.incidents.clone(),
        now: agent.now + seconds(47),
    };
    let (mut standby, mut stranger) = (copy(""), copy("elsewhere"));
    standby.alerter.start(standby.now);
    standby.catch_up();
    let ids = |agent: &mut Agent| {
        let first = agent.one(MINUTE).id;
        agent.resolve("rs1");
        [first, agent.one(HOUR).id]
    };
    let own = ids(&mut agent);
    assert_eq!(ids(&mut standby), own);
    assert!(ids(&mut stranger).iter().all(|id| !own.contains(id)));
}
