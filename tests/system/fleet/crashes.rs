//! Counts stay exact, whatever is killed.

use super::*;

#[test]
#[ignore = "needs nats-server"]
fn counts_are_exact_through_kills_of_an_edge_the_collector_and_the_only_broker() {
    let mut broker = Broker::single("");
    // So long a lease that only reclaiming it at once will do.
    let c1 = Host::new("collector", "c1", &[&broker], &format!("{FAST}lease = '1h'"));
    let [rs1, rs2] = ["rs1", "rs2"].map(|name| Host::new("edge", name, &[&broker], FAST));
    let (mut edge, other, mut collector) = (Some(rs1.start()), rs2.start(), Some(c1.start()));
    let mut random = fastrand::Rng::with_seed(9);

    let written = write_steadily(&[&rs1, &rs2], || {
        for victims in ["e", "c", "b", "e", "ec", "bc", "e", "be", "c", "ebc"] {
            expect_edges(collector.as_ref().unwrap(), 3);
            expect_progress(collector.as_ref().unwrap());
            std::thread::sleep(Duration::from_millis(random.u64(0..400)));
            // To drop an agent is to kill it.
            edge.take_if(|_| victims.contains('e'));
            collector.take_if(|_| victims.contains('c'));
            if victims.contains('b') {
                broker.crash();
            }
            edge.get_or_insert_with(|| rs1.start());
            collector.get_or_insert_with(|| c1.start());
            if victims.contains('b') {
                broker.start();
            }
        }
    });
    let (edge, collector) = (edge.unwrap(), collector.unwrap());
    expect_exactly(&collector, &[(&rs1, &edge), (&rs2, &other)], written);
    edge.expect_count(COUNTED, written / 2);
    let messages = fleet(&collector.report())["messages"].clone();
    assert_eq!((&messages["lost"], &messages["rejected"]), (&0.into(), &0.into()));
    assert!(messages["events"].as_u64().unwrap() < written, "nothing was folded: {messages}");

    let mut client = broker.client();
    let stream = client.request("$JS.API.STREAM.INFO.regionwatch_prod", b"");
    assert_eq!(stream["config"]["max_bytes"], 1 << 30);
    assert_eq!(stream["config"]["max_age"], 3 * 86_400 * 1_000_000_000_u64);
    wait_for("every message to be acknowledged", || {
        let list = client.request("$JS.API.CONSUMER.LIST.regionwatch_prod", b"");
        let mut floors =
            list["consumers"].as_array()?.iter().map(|it| &it["ack_floor"]["stream_seq"]);
        floors.any(|floor| floor.as_u64() >= stream["state"]["last_seq"].as_u64()).then_some(())
    });
}

#[test]
#[ignore = "needs nats-server"]
fn a_collector_or_a_broker_that_loses_its_store_is_made_whole_by_the_other() {
    let mut broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], FAST);
    let rs1 = Host::new("edge", "rs1", &[&broker], FAST);
    let (collector, edge) = (c1.start(), rs1.start());
    for round in 1..=3 {
        rs1.log(&expiries(5));
        collector.expect_count(COUNTED, 5 * round);
    }
    broker.crash();
    std::fs::remove_dir_all(broker.path("store")).unwrap();
    rs1.log(&expiries(5));
    broker.start();
    collector.expect_count(COUNTED, 20);
    c1.ask(&["silence", "--family", "disk", "--for", "1h"]).success();

    collector.crash();
    std::fs::remove_dir_all(c1.path("state")).unwrap();
    rs1.log(&expiries(5));
    let collector = c1.start();
    expect_exactly(&collector, &[(&rs1, &edge)], 25);
    assert_eq!(collector.report()["agent"]["silences"][0]["family"], "disk");
}

#[test]
#[ignore = "needs nats-server"]
fn an_edge_that_reads_its_logs_again_after_damage_is_not_counted_twice() {
    let broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], FAST);
    let rs1 = Host::new("edge", "rs1", &[&broker], FAST);
    let (collector, edge) = (c1.start(), rs1.start());
    rs1.log(&expiries(5));
    collector.expect_count(COUNTED, 5);
    edge.stop();
    std::fs::write(rs1.path("state/regionwatch.db"), "damaged".repeat(999)).unwrap();
    let edge = rs1.start();
    edge.expect_count(COUNTED, 5);
    // These come after whatever it sends again.
    rs1.log(&expiries(2));
    collector.expect_count(COUNTED, 7);
}

#[test]
#[ignore = "needs nats-server"]
fn a_full_spool_drops_records_and_says_exactly_how_many() {
    let mut broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], FAST);
    let rs1 = Host::new("edge", "rs1", &[&broker], &format!("{FAST}spool_mib = 1"));
    let (collector, edge) = (c1.start(), rs1.start());
    expect_edges(&collector, 2);
    broker.crash();
    // Too far apart to be folded.
    let record = |n: i64| {
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(11 * (8000 - n));
        format!("{} {}", time.strftime("%F %T,000"), &expiries(1)[24..])
    };
    rs1.log(&(0..8000).map(record).collect::<String>());
    edge.expect_count(COUNTED, 8000);
    edge.expect_incident("spool-overflowed");
    edge.stop();

    let edge = rs1.start();
    broker.start();
    edge.wait_until("an empty spool", |report| fleet(report)["spooled"] == 0);
    let dropped = fleet(&edge.report())["dropped"].as_u64().unwrap();
    expect_exactly(&collector, &[(&rs1, &edge)], 8000 - dropped);
    let said = collector.expect_incident("spool-overflowed")["explanation"].to_string();
    assert!(said.contains(&format!(" {dropped} records were dropped")), "{said}");
    let report = collector.report();
    assert!(count_of(&report, COUNTED) > 1000 && fleet(&report)["messages"]["lost"] == 0);
}
