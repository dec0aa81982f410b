//! What a fleet of release 0.1.0 stored and sent opens whole.
//! `tests/fixtures/format-1/README.md` says what is in it.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use flate2::read::GzDecoder;
use regionwatch_engine::report::{Incident, Report, ServerState};
use regionwatch_engine::{Engine, Settings, State};
use regionwatch_patterns::{Catalogue, Time, short_host};
use serde_json::json;
use tempfile::TempDir;

use crate::agent::saved::{MIGRATIONS, Saved};
use crate::config::Config;
use crate::fleet::{Collector, Content, Delivery, Edge, Shared};
use crate::outbox::Outbox;
use crate::store::Store;

const EDGE: &str = "m1.example.com";
/// 2024-05-01 16:01 UTC, just after the edge's last stop.
const NOW: Time = Time(1_714_579_260_000);

fn fixture(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

fn open(name: &str) -> (Saved, Store, TempDir) {
    let (folder, mut bytes) = (tempfile::tempdir().unwrap(), Vec::new());
    GzDecoder::new(&fixture(name)[..]).read_to_end(&mut bytes).unwrap();
    std::fs::write(folder.path().join("regionwatch.db"), bytes).unwrap();
    let (store, loaded) = Store::open(folder.path(), MIGRATIONS, Saved::read).unwrap();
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
    let (Saved { mut spool, .. }, store, _folder) = open("edge.db.gz");
    let messages = spool.hand_out(store.reader(), false);
    Vec::from_iter(messages.iter().map(|message| Delivery {
        position: Default::default(),
        node: EDGE.into(),
        content: Content::decode(EDGE, &message.body, message.number - 1, None),
    }))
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

fn assert_collector_goes_on(saved: Saved, checkpoint: Option<Vec<u8>>) {
    let Saved { mut engine, mut outbox, collector, .. } = saved;
    let shared = Arc::new(Shared::new(checkpoint));
    let mut collector =
        Collector::open(&config(), shared.clone(), collector, &mut engine, &mut outbox);
    let (mut engine, mut outbox) = (restore(engine), Outbox::new(config(), outbox));
    assert_eq!(shared.position().sequence, 5);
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
    assert_collector_goes_on(Saved::default(), Some(fixture("checkpoint.json.gz")));
}

#[test]
fn a_collector_goes_on_from_its_own_store_and_the_spool() {
    assert_collector_goes_on(open("collector.db.gz").0, None);
}

#[test]
fn an_edge_keeps_its_spool_its_own_findings_and_the_collectors_silences() {
    let (saved, store, _folder) = open("edge.db.gz");
    let mut engine = restore(saved.engine);
    let edge = Edge::open(&config(), store.reader(), saved.spool, &mut engine, NOW);
    assert_eq!((edge.status().spooled, edge.spool.marks.published), (2, 5));
    let report = engine.report(Some(NOW));
    assert_eq!((expired_leases(&report), live_servers(&report)), (5, vec![("rs5", 10)]));

    // Cut off, it would send the abort since its last contact, but not what is silenced.
    let unsent = |incidents: &[Incident]| edge.unsent(incidents, Duration::ZERO, NOW);
    let mut since_contact = unsent(&report.incidents);
    since_contact.retain(|it| short_host(&it.servers[0]) == "rs4");
    assert_eq!(since_contact.len(), 1);
    since_contact[0].families = vec!["compaction-backlog".into()];
    assert_eq!(unsent(&since_contact), []);
}
