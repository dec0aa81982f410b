//! Routes and silences.

use super::*;

fn routed(name: &str, filter: Filter) -> Destination {
    Destination { filters: vec![filter], ..destination(name) }
}

fn recipients(messages: &[Notification]) -> Vec<String> {
    messages.iter().map(|message| message.to.join(" ")).collect()
}

fn server(name: &str) -> Silence {
    Silence { server: Some(name.into()), ..Silence::default() }
}

#[test]
fn routes_choose_by_severity_and_family_and_equal_messages_are_one() {
    let mut agent = Agent::new();
    agent.policy.destinations.extend([
        routed("pager", Filter { severity: Critical, ..Filter::default() }),
        routed("storage", Filter { families: vec!["disk".into()], ..Filter::default() }),
        routed("dev", Filter { except_families: vec!["jvm-pause".into()], ..Filter::default() }),
    ]);
    agent.open("rs1", Warning);
    assert_eq!(recipients(&agent.run(HOUR)), ["ops"]);
    add_step(agent.open("rs2", Warning), "disk", Warning);
    assert_eq!(recipients(&agent.run(HOUR)), ["ops storage"]);

    add_step(agent.incident("rs1"), "server-down", Critical);
    let sent = agent.run(HOUR);
    assert_eq!(recipients(&sent), ["ops", "pager dev"]);
    assert_eq!((kinds(&sent[0]), kinds(&sent[1])), (vec![Escalated], vec![New]));
}

#[test]
fn a_channels_failure_goes_only_through_the_others() {
    let mut agent = Agent::new();
    agent.policy.destinations.push(destination("webhook"));
    agent.open("agent", Critical).timeline[0].signature = "ops-failing".into();
    assert_eq!(recipients(&agent.run(HOUR)), ["webhook"]);
    agent.resolve("agent");
    assert_eq!(recipients(&agent.run(HOUR)), ["webhook"]);
}

#[test]
fn a_new_recipient_hears_of_open_incidents_only_and_nobody_else_again() {
    let mut agent = Agent::new();
    agent.open("open", Warning);
    agent.open("over", Warning).state = IncidentState::Resolved;
    agent.one(HOUR);
    agent.policy.destinations.push(destination("newcomer"));
    let sent = agent.one(HOUR);
    assert_eq!((sent.to, sent.notices.len()), (vec!["newcomer".into()], 1));
    assert_eq!(sent.notices[0].incident.id, "open");
}

#[test]
fn when_a_silence_expires_what_is_still_open_is_sent() {
    let mut agent = Agent::new();
    let id = agent.silence(20, Silence::default());
    agent.open("lasting", Critical);
    agent.open("brief", Critical);
    assert_eq!(agent.log(10 * MINUTE), []);
    assert_eq!(agent.incident("lasting").silenced_by, Some(id));
    agent.resolve("brief");
    assert_eq!(agent.log(HOUR), [(20 * MINUTE + 30, vec![New])]);
    assert_eq!(agent.incident("lasting").silenced_by, None);
    assert_eq!(agent.alerter.silences.active(START).count(), 0);
}

#[test]
fn a_silence_stops_reminders_but_not_the_end_of_what_was_sent() {
    let mut agent = Agent::new();
    agent.open("rs1", Warning);
    agent.one(MINUTE);
    agent.silence(24 * 60, Silence { incident: Some("rs1".into()), ..Silence::default() });
    agent.open("rs2", Warning);
    agent.merge("rs1", "rs2");
    assert_eq!(agent.log(9 * HOUR), []);
    agent.resolve("rs2");
    assert_eq!(kinds(&agent.one(HOUR)), [Resolved]);
}

#[test]
fn a_silenced_family_does_not_hide_the_critical_failure_that_it_causes() {
    let mut agent = Agent::new();
    agent.silence(600, Silence { family: Some("jvm-pause".into()), ..Silence::default() });
    add_step(agent.open("rs1", Critical), "scanner-lease", Warning);
    assert_eq!(agent.log(HOUR), []);
    add_step(agent.incident("rs1"), "server-down", Critical);
    assert_eq!(kinds(&agent.one(HOUR)), [New]);
}

#[test]
fn silences_of_servers_must_name_every_server_of_an_incident() {
    for (silenced, servers, covered) in [
        (&["rs1"][..], &["rs1.example.com,16020,1"][..], true),
        (&["rs1.example.com,16020,1"], &["rs1.example.com,16020,2"], true),
        (&["rs1.example.com,16020,1"], &["rs1.example.com,16021,1"], false),
        (&["rs1"], &["rs10.example.com"], false),
        (&["rs1"], &["rs1", "rs2"], false),
        (&["rs1", "rs2"], &["rs1", "rs2"], true),
        (&["rs1"], &[], false),
    ] {
        let mut agent = Agent::new();
        silenced.iter().for_each(|name| _ = agent.silence(60, server(name)));
        agent.open("x", Critical).servers = servers.iter().map(|it| it.to_string()).collect();
        assert_eq!(agent.run(MINUTE).is_empty(), covered, "{silenced:?} {servers:?}");
    }
}

#[test]
fn silences_are_checked_and_can_be_removed() {
    let mut agent = Agent::new();
    let silences = &mut agent.alerter.silences;
    assert!(silences.add(Silence::default(), START).unwrap_err().contains("has passed"));
    let escape = Silence { until: START + seconds(9), comment: "\x1b[2J".into(), ..server("a") };
    assert!(silences.add(escape, START).unwrap_err().contains("single lines"));

    let id = agent.silence(60, server("rs1"));
    agent.open("rs1", Critical);
    assert_eq!(agent.log(MINUTE), []);
    agent.alerter.silences.remove(&id).unwrap();
    assert!(agent.alerter.silences.remove(&id).is_err());
    agent.one(MINUTE);
    assert_ne!(agent.silence(60, server("rs1")), id);
}
