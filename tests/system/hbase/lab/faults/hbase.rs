//! Faults of HBase's tables, coprocessors and peers.

use std::thread::sleep;
use std::time::Duration;

use crate::hbase::lab::role::{Daemon, NAMENODE, ZOOKEEPER};
use crate::hbase::lab::shape::{CLIENT_HOST, PEER_HOST};
use crate::hbase::lab::trial::{Trial, machine};
use crate::hbase::lab::truth::Culprit;
use crate::hbase::site::host_name;

/// A table of one region, which is dropped after the run.
pub fn create_table_on(trial: &mut Trial, server: Daemon, table: &str, settings: &str) {
    trial.ask(format!("create {table} 1 {settings}").trim_end());
    trial.stack.client.place(table, &[server.host]);
}

/// The master tries one server after another, so no host is to blame.
pub fn unopenable_region(trial: &mut Trial, server: Daemon) {
    create_table_on(trial, server, "invoices", "");
    trial.ask("disable invoices");
    let what = "invoices is enabled with a file in its store that is no HFile";
    trial.begin(what.into(), vec![Culprit { host: None, ..server.into() }]);
    trial.ask("plant-garbage invoices");
    trial.ask("meanwhile enable invoices");
    trial.wait_long();
}

pub fn throwing_coprocessor(trial: &mut Trial, server: Daemon) {
    create_table_on(trial, server, "invoices", "coprocessor=ThrowingObserver");
    trial.begin(format!("a coprocessor throws in the {server}"), vec![server.into()]);
    trial.ask("meanwhile get invoices draft");
    trial.wait_long();
}

pub fn stalling_coprocessor(trial: &mut Trial, server: Daemon) {
    create_table_on(trial, server, "invoices", "coprocessor=StallingObserver");
    trial.begin(format!("a coprocessor holds every handler of the {server}"), vec![server.into()]);
    trial.ask("read invoices 60 10");
    trial.wait_long();
    sleep(Duration::from_secs(15));
    trial.is_spoiled = true;
}

/// Every server that is asked to open the table meets the flaw, so no host is to blame.
fn alter_badly(trial: &mut Trial, server: Daemon, command: &str) {
    create_table_on(trial, server, "invoices", "");
    let culprit = Culprit { host: None, ..server.into() };
    trial.begin(format!("a table is altered: {command}"), vec![culprit]);
    trial.ask(&format!("meanwhile {command}"));
    trial.wait_long();
    sleep(Duration::from_secs(20));
    trial.is_spoiled = true;
}

pub fn missing_coprocessor(trial: &mut Trial, server: Daemon) {
    alter_badly(trial, server, "add-coprocessor invoices com.example.IndexObserver");
}

pub fn missing_codec(trial: &mut Trial, server: Daemon) {
    alter_badly(trial, server, "compress invoices LZO");
}

fn spoil(trial: &mut Trial, server: Daemon, step: &str) {
    let settings = format!("coprocessor=FailingObserver FAIL_AT={step}");
    trial.ask(&format!("create invoices {} {settings}", if step == "close" { 1 } else { 3 }));
    let mut holders = trial.shape().with_role(server.role);
    holders
        .retain(|it| trial.stack.client.regions_on(it.host).iter().any(|r| r.table == "invoices"));
    let what = format!("a coprocessor spoils every {step} of invoices");
    trial.begin(what, holders.into_iter().map(Culprit::from).collect());
    trial.is_spoiled = true;
}

pub fn failing_flush(trial: &mut Trial, server: Daemon) {
    spoil(trial, server, "flush");
    trial.ask("fill invoices");
    trial.ask("meanwhile flush invoices");
    trial.wait_long();
    trial.wait_long();
}

pub fn failing_compaction(trial: &mut Trial, server: Daemon) {
    spoil(trial, server, "compaction");
    for _ in 0..12 {
        trial.ask("fill invoices");
        trial.ask("flush invoices");
        trial.ask("compact invoices");
        sleep(Duration::from_secs(4));
    }
}

/// The master calls a region stuck after a minute, and looks once a minute.
pub fn hanging_close(trial: &mut Trial, server: Daemon) {
    spoil(trial, server, "close");
    trial.ask("meanwhile reassign invoices");
    sleep(Duration::from_secs(130));
}

pub fn failed_snapshot(trial: &mut Trial, server: Daemon) {
    create_table_on(trial, server, "invoices", "");
    trial.ask("fill invoices");
    trial.ask("flush invoices");
    let what = format!("invoices is snapshot after an HFile was deleted from under the {server}");
    trial.begin(what, vec![server.into()]);
    trial.ask("delete-hfiles invoices");
    assert!(trial.stack.client.try_ask("snapshot invoices").is_err(), "the snapshot was taken");
    trial.end();
}

pub fn failed_bulk_load(trial: &mut Trial, server: Daemon) {
    const FOLDER: &str = "/hbase/data/default/invoices";
    create_table_on(trial, server, "invoices", "");
    let what = format!("a bulk load into invoices, on the {server}, meets a quota of names");
    let namenode = trial.daemons().active(NAMENODE);
    trial.begin(what, vec![namenode.into(), server.into()]);
    trial.site().dfsadmin(&["-setQuota", "1", FOLDER]);
    trial.ask("meanwhile bulk-load invoices");
    trial.wait_long();
    trial.afterwards(|daemons| daemons.site.dfsadmin(&["-clrQuota", FOLDER]));
}

pub fn absent_peer(trial: &mut Trial, _: Daemon) {
    let peer = Daemon { role: ZOOKEEPER, host: PEER_HOST };
    let what = format!("orders is replicated to a cluster whose {peer} is down");
    trial.begin(what, vec![peer.into(), machine(PEER_HOST)]);
    trial.ask(&format!("meanwhile add-peer {}:2181:/hbase", host_name(PEER_HOST)));
    trial.wait_long();
    sleep(Duration::from_secs(15));
}

pub fn hot_region(trial: &mut Trial, server: Daemon) {
    let small =
        "SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=131072 hbase.hregion.memstore.block.multiplier=2";
    create_table_on(trial, server, "clicks", small);
    let client = Culprit { role: "client".into(), ..machine(CLIENT_HOST) };
    let what = format!("twelve threads write to one region of the {server}");
    trial.begin(what, vec![server.into(), client]);
    trial.ask("write clicks 12 50000 200");
    trial.wait_long();
}
