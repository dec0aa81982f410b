//! Polling and pulling a thousand stand-in daemons.

#[allow(dead_code, reason = "only the tests kill and freeze daemons")]
#[path = "../../tests/cli/support/stack.rs"]
mod stand_ins;

use std::fs;
use std::thread::sleep;

use anyhow::Result;
use serde_json::json;
use stand_ins::{Daemon, bean};

use crate::watcher::{MINUTE, Tool, Watcher, idle, stamp};

/// A master, a NameNode, and 499 each of DataNodes and of region servers with 100 regions and a quiet log.
pub fn measure() -> Result<String> {
    let served = tempfile::tempdir()?;
    let (mut servers, mut datanodes) = (Vec::new(), serde_json::Map::new());
    for number in 2..501 {
        let (host, name) = (number, std::sync::Arc::new(std::sync::OnceLock::new()));
        let (folder, own) = (served.path().join(number.to_string()), name.clone());
        let server = Daemon::start(host, folder.clone(), move |path| {
            let mut figures = json!({"tag.serverName": own.get()});
            for region in (0..100).filter(|_| path.ends_with("sub=Regions")) {
                for metric in
                    ["storeCount", "readRequestCount", "writeRequestCount", "storeFileSize"]
                {
                    figures[format!(
                        "Namespace_default_table_t_region_{number:016x}{region:016x}_metric_{metric}"
                    )] = json!(1);
                }
            }
            bean(path, figures)
        });
        fs::create_dir(&folder)?;
        let log = format!("hbase-hbase-regionserver-{}.log", server.address().ip());
        fs::write(folder.join(log), format!("{} INFO  [main] a.B: All is well\n", stamp()))?;
        servers.push(name.get_or_init(|| server.server_name()).clone());
        let datanode = Daemon::start(host, folder, |path| bean(path, json!({}))).address();
        datanodes
            .insert(format!("{}:9866", datanode.ip()), json!({"infoAddr": datanode.to_string()}));
    }
    let (live, nodes) = (servers.join(";"), json!(datanodes).to_string());
    let namenode = Daemon::start(600, served.path().into(), move |path| {
        bean(path, json!({"State": "active", "LiveNodes": nodes}))
    });
    let master = Daemon::start(601, served.path().into(), move |path| {
        bean(path, json!({"tag.isActiveMaster": "true", "tag.liveRegionServers": live}))
    });
    let (master, namenode) = (master.address(), namenode.address());
    let config = format!(
        "[hbase]\nmasters = ['{master}']\npull_logs = true\ndaemons.namenode = ['{namenode}']"
    );
    let watcher = Watcher::start(Tool::Regionwatch, &config)?;
    sleep(MINUTE / 4);
    let cost = idle(&watcher)?;
    let report = watcher.report()?;
    let live =
        report.processes.iter().filter(|it| it.polled && it.state.as_str() == "live").count();
    let regions: u64 = report.servers.iter().map(|server| server.regions).sum();
    Ok(format!("{live} daemons, {regions} regions, {} logs: {cost}", report.input.files))
}
