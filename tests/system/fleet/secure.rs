//! Three brokers, set up from `packaging/nats/` as the manual says.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::broker::PORT;
use super::*;
use crate::support::Outcome;

const PACKAGED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/nats");
const TLS: &str = "ca_file = 'brokers-ca.pem'\ncert_file = 'cert.pem'\nkey_file = 'key.pem'\n";

fn copy_all(from: &Path, to: &Path) {
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Returns the brokers, running, and the folder that holds the agents' certificates.
fn set_up() -> ([Broker; 3], Sandbox) {
    let (mut brokers, office) = ([(); 3].map(|()| Broker::new()), Sandbox::new());
    let addresses = brokers.each_ref().map(|broker| broker.address.clone());
    let register = |args: &[&str]| {
        let mut command = Command::new(format!("{PACKAGED}/enrol.sh"));
        Outcome::of(command.args(args).current_dir(office.path(""))).success();
    };
    register(&["broker", &addresses[0], &addresses[1], &addresses[2]]);
    register(&["collector", "prod", "c1.example.com"]);
    register(&["edge", "prod", "rs1.example.com", "rs2.example.com"]);

    let mut sample = fs::read_to_string(format!("{PACKAGED}/nats-server.conf")).unwrap();
    for (number, address) in (1..).zip(&addresses) {
        sample =
            sample.replace(&format!("nats{number}.example.com:6222"), &format!("{address}:16222"));
    }
    for (number, broker) in (1..).zip(&mut brokers) {
        let (address, folder) = (&broker.address, broker.path(""));
        copy_all(&office.path(&format!("brokers/{address}")), &folder);
        let own = (sample.replace("server_name: nats1", &format!("server_name: nats{number}")))
            .replace("0.0.0.0:4222", &format!("{address}:{PORT}"))
            .replace("0.0.0.0:6222", &format!("{address}:16222"))
            .replace("/etc/nats/", folder.to_str().unwrap())
            .replace("/var/lib/nats", broker.path("store").to_str().unwrap());
        assert!(!own.contains("0.0.0.0") && !own.contains("example.com"), "{own}");
        broker.configure(&own);
        broker.start();
    }
    (brokers, office)
}

/// A host that has the certificate of `certified`.
fn host(
    role: &str,
    name: &str,
    certified: &str,
    site: &([Broker; 3], Sandbox),
    more: &str,
) -> Host {
    let host = Host::new(role, name, &site.0.each_ref(), &format!("{FAST}{TLS}{more}"));
    copy_all(&site.1.path(&format!("agents/{certified}.example.com")), &host.path(""));
    host
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn counts_are_exact_through_a_kill_of_each_of_three_brokers() {
    let mut site = set_up();
    let c1 = host("collector", "c1", "c1", &site, "");
    let [rs1, rs2] = ["rs1", "rs2"].map(|name| host("edge", name, name, &site, ""));
    let (collector, edges) = (c1.start(), [rs1.start(), rs2.start()]);
    let written = write_steadily(&[&rs1, &rs2], || {
        expect_edges(&collector, 3);
        expect_progress(&collector);
        // One of them leads the stream, one the lease, and one holds the consumer.
        for (round, broker) in site.0.iter_mut().enumerate() {
            broker.crash();
            let taken = || fleet(&collector.report())["messages"]["taken"].as_u64().unwrap();
            let mark = format!("We slept {}ms instead of 3000ms", 20_000 + round);
            rs1.log(&line("WARN", &mark));
            collector.wait_until(&mark, |report| report["findings"].to_string().contains(&mark));
            let before = taken();
            broker.start();
            // Time for it to catch up, which it does not announce.
            wait_for("more messages", || (taken() > before + 40).then_some(()));
        }
    });
    expect_exactly(&collector, &[(&rs1, &edges[0]), (&rs2, &edges[1])], written);
    assert_eq!(fleet(&collector.report())["messages"]["lost"], 0);
    assert!(site.0.iter().all(|broker| !broker.log().contains("Violation")));
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn an_edge_can_publish_only_as_itself() {
    let site = set_up();
    let c1 = host("collector", "c1", "c1", &site, "");
    let rs1 = host("edge", "rs1", "rs1", &site, "");
    // As when one host's files are copied to another.
    let rs2 = host("edge", "rs2", "rs1", &site, "silent_after = '2s'");
    let (collector, edge, copied) = (c1.start(), rs1.start(), rs2.start());
    rs1.log(&expiries(3));
    rs2.log(&expiries(100));
    expect_exactly(&collector, &[(&rs1, &edge)], 3);
    let said = copied.expect_incident("collector-unreachable")["explanation"].to_string();
    assert!(said.to_lowercase().contains("permissions violation"), "{said}");
    wait_for("the broker to refuse its events", || {
        let mut logs = site.0.iter().map(Broker::log);
        logs.any(|log| log.contains("Subject \"regionwatch.prod.events.rs2.example.com\""))
            .then_some(())
    });
    assert!(!collector.report().to_string().contains("rs2"));
    assert_eq!(read_logs(&c1, Request::Logs(LogQuery::default())).unwrap().records.len(), 4);
}
