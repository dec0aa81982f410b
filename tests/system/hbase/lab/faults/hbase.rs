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
