//! Grouping, updates, reminders, storms, and incidents that merge or vanish.

use super::*;

#[test]
fn an_incident_that_grows_within_group_wait_is_one_message() {
    let mut agent = Agent::new();
    agent.open("rs1", Warning);
    assert_eq!(agent.log(20), []);
    add_step(agent.incident("rs1"), "server-down", Critical);
    let first = agent.one(HOUR);
    assert_eq!(first.time, START + seconds(30));
    assert_eq!(first.notices[0].incident.severity, Critical);
}

#[test]
fn update_reminder_and_resolution_keep_their_intervals_and_one_thread() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    let first = agent.one(MINUTE);
    add_step(agent.incident("rs1"), "zookeeper", Warning);
    let mut later = agent.run(5 * HOUR);
    agent.resolve("rs1");
    later.extend(agent.run(9 * HOUR));

    let log: Vec<_> = later.iter().map(|it| (it.time.since(START).as_secs(), kinds(it))).collect();
    let (update, end) = (30 + 5 * MINUTE, MINUTE + 5 * HOUR + 30);
    assert_eq!(
        log,
        [(update, vec![Updated]), (update + 4 * HOUR, vec![Reminder]), (end, vec![Resolved])]
    );
    assert_eq!(later[0].notices[0].changes, ["It now includes zookeeper."]);
    assert!(first.threads.is_empty());
    assert!(later.iter().all(|message| message.threads == [first.id.clone()]));
    assert_eq!(later.iter().map(|it| &it.id).chain([&first.id]).collect::<BTreeSet<_>>().len(), 4);
}

#[test]
fn more_of_the_same_is_no_update() {
    let mut agent = Agent::new();
    agent.open("rs1", Warning).servers = vec!["rs1".into()];
    agent.one(MINUTE);
    let incident = agent.incident("rs1");
    incident.timeline[0].count = 900;
    incident.title = "rs1 paused 900 times".into();
    incident.servers = vec!["RS1.example.com,16020,7".into()];
    assert_eq!(agent.log(HOUR), []);
}

#[test]
fn escalation_does_not_wait_for_the_update_interval() {
    let mut agent = Agent::new();
    agent.open("rs1", Warning);
    agent.one(40);
    add_step(agent.incident("rs1"), "server-down", Critical);
    assert_eq!(agent.log(HOUR), [(70, vec![Escalated])]);
}

#[test]
fn an_incident_that_is_over_within_group_wait_is_still_sent_once() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    agent.run(10);
    agent.resolve("rs1");
    assert_eq!(agent.log(9 * HOUR), [(40, vec![New])]);
}

#[test]
fn flapping_sends_at_most_one_message_an_update_interval() {
    let mut agent = Agent::new();
    agent.open("rs1", Warning);
    let mut log = agent.log(MINUTE);
    for state in [IncidentState::Resolved, IncidentState::Open].repeat(30) {
        agent.incident("rs1").state = state;
        log.extend(agent.log(45));
    }
    assert!(log.iter().any(|(_, kinds)| kinds == &[Reopened]));
    assert!(log.windows(2).all(|pair| pair[1].0 - pair[0].0 >= 5 * MINUTE), "{log:?}");
}

#[test]
fn an_acknowledgement_stops_reminders_but_not_bad_news_or_the_end() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    agent.one(MINUTE);
    agent.incident("rs1").acknowledged = Some(Acknowledgement::default());
    agent.incident("rs1").servers.push("rs2".into());
    assert_eq!(agent.log(9 * HOUR), []);
    add_step(agent.incident("rs1"), "server-down", Critical);
    assert_eq!(kinds(&agent.one(HOUR)), [Updated]);
    agent.resolve("rs1");
    assert_eq!(kinds(&agent.one(HOUR)), [Resolved]);
}

#[test]
fn a_storm_of_fifty_is_one_message_and_so_are_its_reminder_and_its_end() {
    let mut agent = Agent::new();
    for number in 0..50 {
        agent.open(&format!("rs{number}"), if number == 49 { Critical } else { Warning });
        assert_eq!(agent.log(1), []);
    }
    let first = agent.one(HOUR);
    assert_eq!(kinds(&first), [New; 50]);
    assert_eq!(first.notices[0].incident.id, "rs49");
    assert_eq!(kinds(&agent.one(4 * HOUR)), [Reminder; 50]);
    (0..50).for_each(|number| agent.resolve(&format!("rs{number}")));
    let end = agent.one(HOUR);
    assert_eq!((kinds(&end), end.threads), (vec![Resolved; 50], vec![first.id]));
}

#[test]
fn a_long_storm_settles_to_one_message_an_update_interval_and_loses_nothing() {
    let mut agent = Agent::new();
    let mut log = Vec::new();
    for number in 0..50 {
        agent.open(&format!("rs{number}"), Warning);
        log.extend(agent.log(40));
    }
    log.extend(agent.log(10 * MINUTE));
    assert_eq!(log.iter().map(|(_, kinds)| kinds.len()).sum::<usize>(), 50);
    assert!(log[4..].windows(2).all(|pair| pair[1].0 - pair[0].0 >= 5 * MINUTE), "{log:?}");
}

#[test]
fn a_storm_of_warnings_does_not_delay_a_critical_incident() {
    let mut agent = Agent::new();
    (0..20).for_each(|number| _ = agent.open(&format!("rs{number}"), Warning));
    agent.one(40);
    agent.open("master", Critical);
    assert_eq!(agent.log(HOUR), [(70, vec![New])]);
}

#[test]
fn a_separate_incident_begins_a_thread_of_its_own_without_delay() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    let first = agent.one(MINUTE);
    agent.open("rs2", Critical);
    let second = agent.one(30);
    assert!(second.threads.is_empty());
    agent.run(HOUR);
    agent.resolve("rs1");
    agent.resolve("rs2");
    let threads: BTreeSet<_> = agent.run(HOUR).into_iter().map(|end| end.threads).collect();
    assert_eq!(threads, BTreeSet::from([vec![first.id], vec![second.id]]));
}

#[test]
fn merging_two_known_incidents_sends_nothing_and_their_end_reaches_both_threads() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    let one = agent.one(MINUTE);
    agent.open("rs2", Critical);
    let other = agent.one(MINUTE);
    agent.merge("rs2", "rs1");
    assert_eq!(agent.log(HOUR), []);
    agent.resolve("rs1");
    let end = agent.one(HOUR);
    assert_eq!(end.notices[0].announcements.len(), 2);
    assert_eq!((kinds(&end), end.threads), (vec![Resolved], vec![one.id, other.id]));
    agent.remove("rs1");
    assert_eq!(agent.log(HOUR), []);
}

#[test]
fn a_new_incident_that_absorbs_a_known_one_is_an_update_in_its_thread() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    let first = agent.one(MINUTE);
    agent.open("dn4", Warning).root_cause = "disk".into();
    agent.merge("rs1", "dn4");
    let update = agent.one(HOUR);
    assert_eq!((kinds(&update), update.threads), (vec![Updated], vec![first.id]));
    assert_eq!(
        update.notices[0].changes,
        ["The cause now looks like disk, not jvm-pause.", "It has reached dn4."]
    );
}

#[test]
fn merging_does_not_restart_group_wait() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    agent.run(25);
    agent.open("dn4", Warning);
    agent.merge("rs1", "dn4");
    assert_eq!(agent.log(HOUR), [(30, vec![New])]);
}

#[test]
fn an_incident_that_is_split_off_again_is_not_new() {
    let mut agent = Agent::new();
    let part = agent.open("rs1", Critical).clone();
    let whole = agent.open("rs2", Critical).clone();
    agent.one(MINUTE);
    agent.merge("rs1", "rs2");
    agent.run(MINUTE);
    agent.incidents = vec![part, whole];
    assert_eq!(agent.log(HOUR), []);
}

#[test]
fn a_vanished_incident_is_withdrawn_only_if_it_was_sent_as_open() {
    let mut agent = Agent::new();
    for host in ["sent", "ended"] {
        agent.open(host, Critical);
    }
    agent.resolve("ended");
    agent.one(MINUTE);
    agent.open("unsent", Critical);
    agent.run(10);
    agent.incidents.clear();
    let withdrawal = agent.one(9 * HOUR);
    assert_eq!(kinds(&withdrawal), [Withdrawn]);
    assert_eq!(withdrawal.notices[0].incident.title, "sent paused");
}

#[test]
fn setting_the_clock_back_delays_nothing() {
    let mut agent = Agent::new();
    agent.open("rs1", Critical);
    agent.run(10);
    agent.now = agent.now - seconds(24 * HOUR);
    assert_eq!(kinds(&agent.one(30)), [New]);
}

#[test]
fn a_mirror_is_refreshed_every_minute_even_when_acknowledged() {
    let mut agent = Agent::new();
    agent.policy.destinations[0].mirror = true;
    agent.open("rs1", Warning).acknowledged = Some(Acknowledgement::default());
    assert_eq!(agent.log(150), [(30, vec![New]), (90, vec![Reminder]), (150, vec![Reminder])]);
    agent.incident("rs1").severity = Critical;
    let announced = agent.one(30).notices.remove(0).announcements;
    assert_eq!(announced.iter().map(|it| it.severity).collect::<Vec<_>>(), [Warning, Critical]);
}

#[test]
fn the_state_stays_bounded() {
    let mut agent = Agent::new();
    let mut sizes = Vec::new();
    for round in 10..40 {
        for number in 10..60 {
            agent.open(&format!("rs{round}-{number}"), Warning).state = IncidentState::Resolved;
        }
        agent.tick();
        agent.now = agent.now + seconds(HOUR);
        assert_eq!(agent.tick().len(), 1);
        agent.incidents.clear();
        sizes.push(serde_json::to_string(&agent.alerter).unwrap().len());
    }
    assert_eq!(sizes[10], sizes[29]);
}

/// Whatever happens, each incident is announced once, and the last word on it is true.
#[test]
fn random_histories_end_with_everyone_told_the_truth() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut agent = Agent::new();
        let mut sent = Vec::new();
        for number in 0..40 {
            let mut pick = || random.choice(&agent.incidents).map(|it| it.id.clone());
            let (one, other) = (pick(), pick());
            match (random.u8(..8), one, other) {
                (0 | 1, Some(id), _) => agent.resolve(&id),
                (2, Some(id), _) => agent.incident(&id).severity = Critical,
                (3, Some(id), _) => _ = agent.remove(&id),
                (4, Some(part), Some(whole)) if part != whole => {
                    agent.merge(&part, &whole);
                    agent.incident(&whole).state = IncidentState::Open;
                }
                (5, ..) => {
                    agent.now = agent.now + seconds(random.u64(..HOUR));
                    agent.alerter.start(agent.now);
                    agent.catch_up();
                }
                _ => _ = agent.open(&format!("rs{number}"), Warning),
            }
            sent.extend(agent.run(random.u64(..80)));
        }
        sent.extend(agent.run(10 * MINUTE));

        let message_ids: BTreeSet<_> = sent.iter().map(|message| &message.id).collect();
        assert_eq!(message_ids.len(), sent.len(), "seed {seed}");
        let mut believed_open = BTreeMap::new();
        for notice in sent.iter().flat_map(|message| &message.notices) {
            let known = ids(&notice.incident).any(|id| believed_open.contains_key(id));
            assert_eq!(notice.kind == New, !known, "seed {seed}: {notice:?}");
            let announced = notice.announcements.iter().map(|it| &it.incident);
            for id in ids(&notice.incident).chain(announced) {
                believed_open.insert(id.clone(), notice.incident.is_open());
            }
        }
        for incident in &agent.incidents {
            let beliefs: Vec<_> = ids(incident).filter_map(|id| believed_open.remove(id)).collect();
            assert!(!beliefs.is_empty(), "seed {seed}: {} was never sent", incident.id);
            assert_eq!(beliefs.contains(&true), incident.is_open(), "seed {seed}: {incident:?}");
        }
        assert!(believed_open.values().all(|open| !open), "seed {seed}: {believed_open:?}");
    }
}
