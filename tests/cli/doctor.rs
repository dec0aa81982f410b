use serde_json::Value;

use crate::support::{Sandbox, assert_contains};

const HBASE_SITE: &str = "<?xml version=\"1.0\"?>
<configuration>
  <property><name>hbase.client.scanner.caching</name><value>5000</value></property>
</configuration>
";
const MAPRED_SITE: &str = "<configuration><property>
  <name>mapred.tasktracker.map.tasks.maximum</name><value>12</value>
</property></configuration>";

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"].as_array().unwrap().iter().find(|check| check["check"] == name).unwrap()
}

#[test]
fn an_installation_gives_its_files_version_and_hosts() {
    let sandbox = Sandbox::new();
    sandbox.write("hbase/conf/hbase-site.xml", HBASE_SITE);
    sandbox.write("hbase/conf/regionservers", "rs1\r\nrs2\r\n# rs3\r\n\r\n");
    sandbox.write("hbase/hbase-0.20.3.jar", "");
    sandbox.write("mapred-site.xml", MAPRED_SITE);
    let args = ["doctor", "--no-host", "--cores", "4", "hbase", "mapred-site.xml"];
    let report = sandbox.run(&[&args[..], &["--json"]].concat()).json();
    assert_eq!(check(&report, "version")["status"], "fail");
    assert_eq!(check(&report, "scanner-caching")["source"], "hbase/conf/hbase-site.xml:3");
    assert_contains(check(&report, "slots")["fix"].as_str().unwrap(), "125 x 4 cores x 2 hosts");

    let outcome = sandbox.run(&[&args[..], &["--fail-on", "fail"]].concat());
    assert_eq!(outcome.code, Some(1));
    assert_contains(&outcome.stdout, "Fix: Set hbase.client.scanner.caching to 600 or less");
}

#[test]
fn a_file_saved_on_windows_gives_the_same_lines() {
    let sandbox = Sandbox::new();
    let audit = |bytes: &[u8]| {
        sandbox.write("hbase-site.xml", bytes);
        sandbox.run(&["doctor", "--no-host", "hbase-site.xml"]).success()
    };
    let windows = format!("\u{feff}{}", HBASE_SITE.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let clean = audit(HBASE_SITE.as_bytes());
    assert_eq!(audit(windows.as_bytes()), clean);
    assert_eq!(audit(&utf16), clean);
}

#[test]
fn a_malformed_file_is_an_error_and_the_others_are_still_checked() {
    let sandbox = Sandbox::new();
    sandbox.write("hbase-site.xml", HBASE_SITE.replace("</value>", ""));
    sandbox.write("mapred-site.xml", MAPRED_SITE);
    let outcome = sandbox.run(&["doctor", "--no-host", "."]);
    assert_contains(&outcome.stdout, "speculation");
    assert!(!outcome.stdout.contains("scanner-caching"));
    assert_contains(&outcome.error(), "hbase-site.xml:3: ");
    assert_contains(&sandbox.run(&["doctor", "nowhere.xml"]).error(), "nowhere.xml");
}

#[test]
fn hdfs_and_zookeeper_are_audited_from_their_own_files() {
    let sandbox = Sandbox::new();
    let settings = [
        ("dfs.namenode.shared.edits.dir", "qjournal://jn1:8485;jn2:8485;jn3:8485/prod"),
        ("dfs.ha.automatic-failover.enabled", "true"),
        ("dfs.ha.fencing.methods", "sshfence"),
    ];
    let property =
        |(key, value)| format!("<property><name>{key}</name><value>{value}</value></property>\n");
    sandbox.write(
        "conf/hdfs-site.xml",
        format!("<configuration>\n{}</configuration>", settings.map(property).concat()),
    );
    sandbox.write("conf/zoo.cfg", "forceSync=no\nserver.1=zk1:2888:3888\nserver.2=zk2:2888:3888\n");
    let report = sandbox.run(&["doctor", "--no-host", "--json", "conf"]).json();
    for (name, source) in [
        ("quorum", "conf/zoo.cfg:2"),
        ("force-sync", "conf/zoo.cfg:1"),
        ("failover", "conf/hdfs-site.xml:4"),
    ] {
        let line = check(&report, name);
        assert!(
            line["source"] == source && line["fix"].as_str().is_some_and(|it| !it.is_empty()),
            "{line}"
        );
    }
}
