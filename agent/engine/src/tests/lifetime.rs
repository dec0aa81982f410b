//! Incidents over time: revised, resolved, acknowledged, stored and forgotten.

use regionwatch_patterns::Fields;

use super::*;
use crate::{Condition, State};

fn reopened(engine: &Engine) -> Engine {
    let state: State =
        serde_json::from_str(&serde_json::to_string(engine.state()).unwrap()).unwrap();
    Engine::restore(Catalogue::builtin(), Settings::default(), state)
}

#[test]
fn a_late_cause_revises_the_incident_and_merges_its_effects() {
    let mut engine = engine();
    Logs::default().kills_task("tt1", 300, 1, 0).feed(&mut engine);
    let first = only(engine.report(Some(at(305))));
    Logs::default().rs("rs3", 61, "WARN  [chore] hdfs.DFSClient: java.io.IOException: All datanodes 192.0.2.8:50010 are bad. Aborting...").feed(&mut engine);
    assert_eq!(engine.report(Some(at(310))).incidents.len(), 2);

    let mut engine = reopened(&engine);
    Logs::default().pauses("rs3", 60, 48).feed(&mut engine);
    let revised = only(engine.report(Some(at(320))));
    assert_eq!(
        (revised.id, revised.root_cause.as_str(), revised.merged.len()),
        (first.id, "jvm-pause", 1)
    );
}

#[test]
fn trouble_resolves_after_quiet_but_a_dead_server_only_when_it_returns() {
    let mut engine = engine();
    Logs::default().pauses("rs1", 60, 35).aborts("rs2", 60, "Unhandled: a bug").feed(&mut engine);
    let mut open_at = |seconds, more: &Logs| -> Vec<String> {
        more.feed(&mut engine);
        let incidents = engine.report(Some(at(seconds))).incidents.into_iter();
        incidents.filter(Incident::is_open).map(|incident| incident.root_cause).collect()
    };
    assert_eq!(open_at(600, &Logs::default()).len(), 2);
    assert_eq!(open_at(90_000, &Logs::default()), ["server-down"]);
    assert_eq!(open_at(90_100, Logs::default().registers(&successor("rs2"), 90_050)), [""; 0]);
}

#[test]
fn acknowledging_closes_a_death_but_does_not_cover_a_later_one() {
    let mut engine = engine();
    Logs::default().pauses("rs1", 60, 35).feed(&mut engine);
    let id = only(engine.report(Some(at(70)))).id;
    engine.acknowledge(&id[..5], by("ops", at(70))).unwrap();
    let incident = only(engine.report(Some(at(71))));
    assert!(incident.is_open() && incident.acknowledged.is_some());

    Logs::default().aborts("rs1", 80, "Unhandled: a bug").feed(&mut engine);
    assert_eq!(only(engine.report(Some(at(90)))).acknowledged, None);
    engine.acknowledge(&id, by("ops", at(95))).unwrap();
    assert_eq!(only(reopened(&engine).report(Some(at(96)))).end, Some(at(95)));
    assert!(engine.acknowledge("ffff0", by("ops", at(97))).unwrap_err().contains("no incident"));
}

#[test]
fn liveness_is_judged_by_arrival() {
    let (mut engine, now) = (engine(), at(5 * 3600));
    for event in Logs::default().pauses("rs1", 0, 35).events().concat() {
        engine.observe_arriving(event, now);
    }
    assert!(only(engine.report(Some(now))).is_open());
    assert!(!only(engine.report(Some(at(6 * 3600)))).is_open());
}

#[test]
fn a_condition_is_open_while_its_source_reports_it() {
    let mut engine = engine();
    let fields = Fields::default().with("interface", "eth0");
    let condition = Condition {
        signature: "nic-half-duplex".into(),
        server: Some("rs1".into()),
        fields,
        ..Condition::default()
    };
    engine.set_conditions("test", vec![condition.clone()], at(0));
    let id = only(engine.report(Some(at(0)))).id;
    engine.set_conditions("test", vec![condition], at(7200));
    let incident = only(engine.report(Some(at(7200))));
    assert_eq!((incident.id, incident.start, incident.end), (id, Some(at(0)), None));
    engine.set_conditions("test", Vec::new(), at(7210));
    assert_eq!(only(engine.report(Some(at(7220)))).end, Some(at(7210)));
}

#[test]
fn retention_spares_what_is_still_open() {
    let mut engine = engine();
    Logs::default()
        .pauses("rs1", 60, 35)
        .pauses("rs2", 59, 35)
        .aborts("rs2", 60, "Unhandled: a bug")
        .feed(&mut engine);
    engine.report(Some(at(90_000)));
    engine.forget_before(at(80_000));
    assert_eq!(only(engine.report(Some(at(90_001)))).families, ["jvm-pause", "server-down"]);
}

#[test]
fn counts_stay_exact_past_the_limit_on_episodes() {
    let mut engine = engine();
    let event = Logs::default()
        .rs("rs1", 0, "INFO a.B: Scanner 7 lease expired")
        .events()
        .concat()
        .remove(0);
    for number in 0..30_000 {
        let time = Some(at(600 * number));
        engine.observe(&Event { time, last: time, ..event.clone() });
    }
    assert!(serde_json::to_string(engine.state()).unwrap().len() < 10 << 20);
    let findings = engine.report(None).findings;
    assert_eq!((findings.len(), findings[0].count, findings[0].first), (1, 30_000, Some(START)));
}

#[test]
fn events_in_time_order_give_the_incidents_that_whole_files_give() {
    let mut logs = Logs::default();
    logs.starts("rs3", &server("rs3"), 0).expires("rs3", 640).pauses("rs3", 648, 48).aborts(
        "rs3",
        649,
        "Unhandled",
    );
    logs.kills_task("tt1", 1205, 1, 0).pauses("rs1", 3000, 31);
    let mut events = logs.events().concat();
    events.sort_by_key(|event| event.time);
    let mut engine = engine();
    for event in events {
        let now = event.time.unwrap();
        engine.observe_arriving(event, now);
        engine.report(Some(now));
        engine = reopened(&engine);
    }
    let without_ids = |report: Report| -> Vec<Incident> {
        report
            .incidents
            .into_iter()
            .map(|i| Incident { id: String::new(), merged: Vec::new(), ..i })
            .collect()
    };
    assert_eq!(without_ids(engine.report(Some(at(3000)))), without_ids(logs.report()));
}

#[test]
fn a_start_while_the_hosts_clock_was_ahead_does_not_end_a_later_abort() {
    let (mut engine, year) = (engine(), 365 * 86_400);
    let mut arrive = |logs: &mut Logs, now| {
        logs.events().into_iter().flatten().for_each(|it| engine.observe_arriving(it, at(now)));
    };
    arrive(Logs::default().starts("rs1", &successor("rs1"), year), year + 5);
    arrive(Logs::default().starts("rs1", &server("rs1"), 0).aborts("rs1", 600, "no WAL"), 601);
    assert!(only(engine.report(Some(at(610)))).is_open());
}

#[test]
fn a_concluded_incident_stays_as_it_was_and_an_open_one_is_not_concluded() {
    let (mut logs, mut engine) = (Logs::default(), engine());
    logs.pauses("rs1", 0, 48).aborts("rs2", 0, "Unhandled: failure").feed(&mut engine);
    let now = at(86_400);
    let before = engine.report(Some(now)).incidents;
    engine.conclude(at(43_200), now);
    assert_eq!(Vec::from_iter(engine.concluded().map(|it| &it.root_cause)), ["jvm-pause"]);
    let after = engine.report(Some(now));
    assert_eq!(
        Vec::from_iter(after.incidents.iter().map(|it| (&it.id, &it.title, it.state))),
        Vec::from_iter(before.iter().map(|it| (&it.id, &it.title, it.state)))
    );
    assert_eq!(
        after.findings.iter().filter(|it| it.family == "jvm-pause").map(|it| it.count).sum::<u64>(),
        1
    );
}

#[test]
fn the_limit_on_groups_drops_old_noise_and_not_an_open_incident() {
    let mut engine = engine();
    let lease = "INFO a.B: Scanner 7 lease expired";
    let stray = Logs::default().rs("rs2", 0, lease).events().concat().remove(0);
    let mut burst = Logs::default();
    (0..30).for_each(|second| _ = burst.rs("rs1", second, lease));
    burst.feed(&mut engine);
    let id = only(engine.report(Some(at(40)))).id;
    for number in 1..12_000 {
        let time = Some(at(-600 * number));
        engine.observe(&Event { time, last: time, ..stray.clone() });
    }
    let incident = only(engine.report(Some(at(50))));
    assert!(incident.is_open() && incident.id == id);
}

#[test]
fn a_stop_is_not_forgotten_before_the_masters_word_of_it() {
    let (mut logs, mut engine) = (Logs::default(), engine());
    let stop = "INFO  [hook] regionserver.ShutdownHook: Shutdown hook starting";
    logs.starts("rs1", &server("rs1"), 0).rs("rs1", 600, stop).expires("rs1", 718);
    logs.starts("rs1", &successor("rs1"), 1800)
        .registers(&successor("rs1"), 1804)
        .feed(&mut engine);
    for cutoff in (0..6000).step_by(50) {
        engine.forget_before(at(cutoff));
        assert_eq!(titles(&engine.report(Some(at(14 * 86_400 + cutoff)))), [""; 0], "{cutoff}");
    }
}

#[test]
fn a_renamed_signature_keeps_its_findings_and_incidents() {
    let named = |names: &str| {
        let text = format!(
            "[[signature]]\n{names}\nfamily = 'disk'\ntitle = 'lost its vault'\ncause = 'a lost vault'\n\
             severity = 'warning'\npatterns = ['The vault is gone']\nexplanation = 'It is.'\nadvice = []"
        );
        Catalogue::with_user_files(&[("own.toml".into(), text)]).unwrap()
    };
    let mut engine = Engine::new(named("id = 'vault'"), Settings::default());
    let mut logs = Logs::default();
    logs.rs("rs1", 0, "WARN a.B: Gone").rs("rs1", 80_000, "WARN a.B: Gone");
    for event in logs.events().concat().into_iter().filter(|it| it.rule == "unrecognised-errors") {
        let kind =
            regionwatch_patterns::EventKind::Finding(regionwatch_patterns::Severity::Warning);
        engine.observe(&Event { rule: "vault".into(), kind, fields: Fields::default(), ..event });
    }
    let now = at(80_010);
    engine.conclude(at(40_000), now);
    let ids = |report: &Report| Vec::from_iter(report.incidents.iter().map(|it| it.id.clone()));
    let before = ids(&engine.report(Some(now)));
    engine.reconfigure(named("id = 'vault-lost'\nwas = ['vault']"), Settings::default());
    let after = engine.report(Some(now));
    let findings = Vec::from_iter(after.findings.iter().map(|it| (&*it.signature, it.count)));
    assert_eq!((findings, ids(&after).len()), (vec![("vault-lost", 2)], 2));
    assert_eq!(ids(&after), before);
}
