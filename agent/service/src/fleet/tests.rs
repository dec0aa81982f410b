//! What a fleet of release 0.1.0 stored and sent opens whole.
//! `tests/fixtures/format-1/README.md` says what is in it.

use std::io::Read;
use std::sync::Arc;

use flate2::read::GzDecoder;
use regionwatch_engine::report::{Report, ServerState};
use regionwatch_engine::{Engine, Settings, State};
use regionwatch_patterns::{Catalogue, Time, short_host};
use rusqlite::Connection;
use serde_json::json;
use tempfile::TempDir;

use super::collector::{Content, Delivery};
use super::desk::Position;
use super::wire::Reply;
use super::*;
use crate::config::Config;
use crate::outbox::{Outbox, Stored};
use crate::store::{self, Store};

const EDGE: &str = "m1.example.com";
/// 2024-05-01 16:01 UTC, just after the edge's last stop.
const NOW: Time = Time(1_714_579_260_000);

pub(super) fn fixture(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

fn open<T>(name: &str, load: fn(&Connection) -> anyhow::Result<T>) -> (T, Store, TempDir) {
    let (folder, mut bytes) = (tempfile::tempdir().unwrap(), Vec::new());
    GzDecoder::new(&fixture(name)[..]).read_to_end(&mut bytes).unwrap();
    std::fs::write(folder.path().join("regionwatch.db"), bytes).unwrap();
    let (store, loaded) = Store::open(folder.path(), load).unwrap();
    (loaded.expect("it was set aside as damaged"), store, folder)
}

fn config() -> Config {
    let toml = "
        cluster = 'prod'
        alerts = { group_wait = '0s', update_interval = '1s', repeat_interval = '24h' }
        email = { host = 'smtp.example.com', from = 'rw@example.com', to = ['ops@example.com'] }
        fleet = { role = 'collector', node = 'mon1.example.com', servers = ['nats://127.0.0.1'] }";
    Config::parse(toml, "test").unwrap()
}

fn restore(state: State) -> Engine {
    Engine::restore(Catalogue::builtin(), Settings::default(), state)
}

/// The messages that wait in the edge's spool, as a collector receives them.
fn spooled() -> Vec<Delivery> {
    let (mut spool, store, _folder) = open("edge.db.gz", Spool::read);
    let deliver = |parcel: spool::Parcel| Delivery {
        position: Position::default(),
        node: EDGE.into(),
        content: Content::decode(EDGE, &parcel.body, parcel.number - 1, None),
    };
    spool.hand_out(store.reader(), false).into_iter().map(deliver).collect()
}

/// Each as its host, id and state, and who acknowledged it.
fn incidents(report: &Report) -> Vec<String> {
    let mut all = Vec::from_iter(report.incidents.iter().map(|it| {
        let by = it.acknowledged.as_ref().map_or("-", |it| &it.by);
        format!("{} {} {:?} {by}", short_host(&it.servers[0]), it.id, it.state)
    }));
    all.sort();
    all
}

fn expired_leases(report: &Report) -> u64 {
    report.findings.iter().filter(|it| it.family == "scanner-lease").map(|it| it.count).sum()
}

fn live_servers(report: &Report) -> Vec<(&str, u64)> {
    let live = report.servers.iter().filter(|it| it.state == ServerState::Live);
    live.map(|it| (short_host(&it.name), it.regions)).collect()
}

fn assert_collector_goes_on(mut state: State, mut stored: Stored, saved: Saved, desk: Desk) {
    let desk = Arc::new(desk);
    let mut collector = Collector::open(&config(), desk.clone(), saved, &mut state, &mut stored);
    let (mut engine, mut outbox) = (restore(state), Outbox::new(config(), stored));
    assert_eq!(desk.state().position.sequence, 5);
    let edges = collector.status(NOW).edges;
    assert_eq!(Vec::from_iter(edges.iter().map(|it| &it.node)), [EDGE, "mon1.example.com"]);
    let silences = Vec::from_iter(outbox.alerter.silences.active(NOW).map(|it| &it.family));
    assert_eq!(json!(silences), json!(["compaction-backlog"]));

    let mut report = engine.report(Some(NOW));
    let before = ["rs1 bc642bde Resolved ops", "rs2 5fd5a7c4 Open -", "rs3 e0c5f126 Open -"];
    assert_eq!(incidents(&report), before);
    assert_eq!((expired_leases(&report), live_servers(&report)), (3, vec![("rs4", 5), ("rs5", 5)]));
    outbox.review(&mut report, NOW);
    assert_eq!(outbox.waiting(), 1, "the mail about rs3 waits, and no other is made");

    // Twice, as after a crash of the edge.
    for _ in 0..2 {
        collector.take(spooled(), &mut engine, &mut outbox, NOW);
    }
    let messages = collector.status(NOW).messages;
    assert_eq!((messages.taken, messages.repeated, messages.rejected, messages.lost), (7, 2, 0, 0));
    let mut report = engine.report(Some(NOW));
    let after = incidents(&report);
    assert!(after.len() == 4 && after[..3] == before && after[3].starts_with("rs4"), "{after:?}");
    assert_eq!((expired_leases(&report), live_servers(&report)), (5, vec![("rs5", 10)]));
    outbox.review(&mut report, NOW);
    assert_eq!(outbox.waiting(), 2);
}

#[test]
fn a_standby_goes_on_from_the_checkpoint_and_the_spool() {
    let desk = Desk::default();
    desk.state().inheritance = Some(fixture("checkpoint.json.gz"));
    assert_collector_goes_on(State::default(), Stored::default(), Saved::default(), desk);
}

#[test]
fn a_collector_goes_on_from_its_own_store_and_the_spool() {
    let ((state, stored, saved), ..) = open("collector.db.gz", |store| {
        Ok((store::get(store, "engine")?.unwrap(), Stored::read(store)?, Saved::read(store)?))
    });
    assert_collector_goes_on(state, stored, saved, Desk::default());
}

#[test]
fn an_edge_keeps_its_spool_its_own_findings_and_the_collectors_silences() {
    let ((state, spool), store, _folder) = open("edge.db.gz", |store| {
        Ok((store::get(store, "engine")?.unwrap(), Spool::read(store)?))
    });
    let mut engine = restore(state);
    let edge = Edge::open(&config(), store.reader(), spool, &mut engine, NOW);
    assert_eq!((edge.status().spooled, edge.uplink.state().published), (2, 5));
    assert_eq!(edge.uplink.state().silences[0].id, "s1");
    let report = engine.report(Some(NOW));
    assert_eq!((expired_leases(&report), live_servers(&report)), (5, vec![("rs5", 10)]));
}

#[test]
fn heartbeats_and_their_replies_keep_every_field() {
    let (beat, reply) = (fixture("heartbeat.json"), fixture("heartbeat-reply.json"));
    let again = [
        wire::encode(&wire::read_beat(&beat, EDGE).unwrap()),
        wire::encode(&wire::decode::<Reply>(&reply).unwrap()),
    ];
    for (released, again) in [beat, reply].iter().zip(again) {
        let [released, again] = [released, &again]
            .map(|it| serde_json::from_slice::<serde_json::Value>(it).unwrap()["body"].take());
        for (name, value) in released.as_object().unwrap() {
            assert_eq!(again[name], *value, "{name}");
        }
    }
}
