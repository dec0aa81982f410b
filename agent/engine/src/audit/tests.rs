use std::io;
use std::path::Path;

use super::*;
use crate::nic::{Counters, Interface, Role};

fn property(key: &str, value: &str) -> String {
    format!("<property><name>{key}</name><value>{value}</value></property>\n")
}

fn configuration(body: &str) -> String {
    format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\n{body}</configuration>\n")
}

/// Audits the first file; the others can be included.
fn audit_files(files: &[(&str, &str)], version: &str) -> Vec<Line> {
    let read = |path: &Path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| text.to_string()).ok_or(io::ErrorKind::NotFound.into())
    };
    let mut site = Site::default();
    let _ = site.add(Path::new(files[0].0), &read);
    let cluster = Cluster { cores: 8, hosts: Some(6), hbase_version: Some(version.into()) };
    check_settings(&site, &cluster)
}

fn audit(file: &str, settings: &[(&str, &str)], version: &str) -> Vec<Line> {
    let body: String = settings.iter().map(|(key, value)| property(key, value)).collect();
    audit_files(&[(file, &configuration(&body))], version)
}

/// The lines that are not a pass, as `status check source: message fix`.
fn faults(lines: Vec<Line>) -> Vec<String> {
    let faults = lines.into_iter().filter(|line| line.status != Status::Pass);
    let text = |Line { status, check, source, message, fix }| {
        format!("{status:?} {check} {}: {message} {}", source.unwrap_or_default(), fix.unwrap())
    };
    faults.map(text).collect()
}

#[track_caller]
fn assert_faults(lines: Vec<Line>, wanted: &[&str]) {
    let faults = faults(lines);
    let agree = faults.iter().zip(wanted).all(|(fault, wanted)| fault.contains(wanted));
    assert!(agree && faults.len() == wanted.len(), "{faults:#?}");
}

#[test]
fn defaults_pass_except_speculation() {
    assert_faults(audit("hbase-site.xml", &[], "2.6.1"), &[]);
    let modern = ["Set mapreduce.map.speculative to", "Set mapreduce.reduce.speculative to"];
    assert_faults(audit("mapred-site.xml", &[], "2.6.1"), &modern);
    let old = [("mapred.map.tasks.speculative.execution", " FALSE ")];
    let wanted = ["Set mapred.reduce.tasks.speculative.execution to"];
    assert_faults(audit("mapred-site.xml", &old, "0.94.2"), &wanted);
}

#[test]
fn slots_follow_cores_and_give_a_task_count() {
    let slots = |key, count| faults(audit("a.xml", &[(key, count)], "1.2.6")).pop().unwrap();
    let fault = slots("mapred.tasktracker.reduce.tasks.maximum", "20");
    assert!(fault.contains("Set mapred.tasktracker.reduce.tasks.maximum to 8 or fewer"), "{fault}");
    assert!(fault.contains("about 1008 tasks (21 x 8 cores x 6 hosts)"), "{fault}");
    assert!(slots("yarn.nodemanager.resource.cpu-vcores", "1").contains("idle"));
    assert_faults(audit("a.xml", &[("yarn.nodemanager.resource.cpu-vcores", "-1")], "2.0"), &[]);
}

#[test]
fn caching_is_judged_against_the_lease_that_the_version_reads() {
    let settings = [
        ("hbase.client.scanner.caching", "1000"),
        ("hbase.client.scanner.timeout.period", "120000"),
        ("hbase.rpc.timeout", "120000"),
    ];
    assert_faults(audit("a.xml", &settings, "1.2.6"), &[]);
    assert_faults(audit("a.xml", &settings, "0.94.27"), &["caching to 600 or less"]);
    assert_faults(audit("a.xml", &settings[..2], "1.2.6"), &["Set hbase.rpc.timeout to 120000"]);
    assert_faults(audit("a.xml", &[(settings[0].0, "2147483647")], "2.4.1"), &[]);
}

#[test]
fn each_risky_setting_gives_one_line() {
    for (key, value, wanted) in [
        ("hbase.client.write.buffer", "20971520", "can fill 600 MiB"),
        ("hbase.client.write.buffer", "0x10000000", "larger than a server's 128 MiB"),
        ("hbase.client.write.buffer", "12m", "Fail site-file a.xml:2"),
        ("hbase.rpc.timeout", "60.000", "not a number"),
        ("hbase.rpc.timeout", "${env.RPC}", "do not define that variable"),
        ("hbase.rpc.timeout", "${hbase.rpc.timeout}${hbase.rpc.timeout}", "do not define"),
        ("hfile.block.cache.size", "0.5f", "take 0.9 of the heap"),
        ("hbase.regionserver.handler.count", "500", "Warn defaults a.xml:2"),
        ("hbase.table.sanity.checks", "no", "Write true or false"),
        ("hbase.unsafe.stream.capability.enforce", "false", "loses acknowledged writes"),
        ("hbase.cluster.distributed", "true", "quorum is localhost"),
        ("hbase.rootdir", "file:///tmp/hbase", "a reboot can empty"),
    ] {
        assert_faults(audit("a.xml", &[(key, value)], "2.6.1"), &[wanted]);
    }
}

#[test]
fn only_old_versions_have_known_hangs() {
    assert_faults(audit("hbase-site.xml", &[], "0.20.3"), &["HBASE-2322"]);
    for version in ["0.20.6", "0.90.4-cdh3u2", "3.0.0-beta-1"] {
        assert_faults(audit("hbase-site.xml", &[], version), &[]);
    }
}

#[test]
fn variables_finals_and_includes_follow_hadoop() {
    let key = "hbase.client.scanner.caching";
    let main = configuration(&format!(
        "<xi:include href='more/b.xml'/>\n{}<xi:include href='gone.xml'><xi:fallback>\
         <property name='size' value='big'/></xi:fallback></xi:include>{}",
        property(key, "10"),
        property("rows.big", "<![CDATA[50]]><!-- was 5 -->00"),
    ));
    let included =
        property(key, "${rows.${size}}").replace("</value>", "</value><final>true</final>");
    assert_faults(
        audit_files(&[("conf/a.xml", &main), ("conf/more/b.xml", &included)], "2.6.1"),
        &["is final at conf/more/b.xml:1", "conf/more/b.xml:1: 5000 rows a fetch"],
    );
}

#[test]
fn a_repeated_secret_is_not_shown() {
    let twice = [("ssl.keystore.password", "123456"), ("ssl.keystore.password", "hunter2")];
    let faults = faults(audit("a.xml", &twice, "2.6.1")).concat();
    assert!(
        faults.contains("replaces") && !faults.contains("hunter2") && !faults.contains("123456")
    );
}

#[test]
fn a_faulty_file_is_named_with_its_line() {
    let deep = "<configuration>".repeat(50_000) + &"</configuration>".repeat(50_000);
    for (text, wanted) in [
        ("<configuration>\n<property>\n</configuration>", "a.xml:3: "),
        ("<configuration>\r<property>\r<name>a</name>\r", "a.xml:3: "),
        ("\n<?xml version='1.0'?><configuration/>", "a.xml:2: "),
        ("", "a.xml:1: "),
        ("\n<project/>", "a.xml:2: the outermost element is <project>"),
        (&configuration("<xi:include href='a.xml'/>"), "include itself"),
        (&configuration("<xi:include href='b.xml'/>"), "a.xml:2: cannot include b.xml"),
        (&configuration("<xi:include href='http://conf.test/b.xml'/>"), "only local files"),
        (&configuration("<property><name>a</name></property>"), "a.xml:2: a property has no value"),
        (&configuration("<proprety/>"), "<proprety> is not a property"),
        (&deep, "nested too deeply"),
    ] {
        assert_faults(audit_files(&[("a.xml", text)], "2.6.1"), &[wanted]);
    }
}

fn healthy_host() -> Host {
    let address = "10.4.0.3".parse().unwrap();
    let counters = Counters { packets: 9_000_000, errors: 3, ..Counters::default() };
    let (name, speed_mbps, carrier) = ("eth0".into(), Some(10_000), Some(true));
    let (open_files, threads) = (Some(65_536), Some(u64::MAX));
    Host {
        name: "oak3.test".into(),
        hosts_file: Ok("127.0.0.1 localhost # oak3\n10.4.0.3\tOAK3.test oak3\r\n".into()),
        address: Ok(address),
        reverse_name: Ok("oak3.test".into()),
        own_addresses: vec![address],
        interfaces: vec![Interface { name, speed_mbps, carrier, counters, ..Interface::default() }],
        processes: vec![Process { name: "it".into(), open_files, threads, swapped_kib: 0 }],
        swap: Some(Swap { exists: true, swappiness: 1 }),
    }
}

#[test]
fn each_fault_of_a_host_gives_its_line() {
    type Change = fn(&mut Host);
    let cases: [(Change, &[&str]); 18] = [
        (|_| {}, &[]),
        (|h| h.hosts_file = Ok(String::new()), &[]),
        (|h| h.name = "oak3".into(), &["set-hostname oak3.test"]),
        (|h| h.hosts_file = Ok("10.4.0.3 oak3 oak3.test".into()), &["`10.4.0.3 oak3.test oak3`"]),
        (|h| h.hosts_file = Ok("\n10.4.0.3 db\n10.4.0.3 oak3.test".into()), &["hosts:2: db comes"]),
        (|h| h.hosts_file = Ok("127.0.1.1 oak3".into()), &["Fail hosts-file /etc/hosts:1"]),
        (|h| h.address = Ok([127, 0, 1, 1].into()), &["Fail forward-lookup"]),
        (|h| h.address = Err("no answer".into()), &["does not resolve: no answer"]),
        (|h| h.own_addresses.clear(), &["no interface here"]),
        (|h| h.reverse_name = Ok("oak3.lab.test".into()), &["Fail reverse-lookup"]),
        (|h| h.reverse_name = Err("none".into()), &["Warn reverse-lookup"]),
        (|h| h.interfaces[0].half_duplex = true, &["half duplex"]),
        (|h| h.interfaces[0].speed_mbps = Some(100), &["only 100 Mb/s"]),
        (|h| h.interfaces[0].counters.errors = 5000, &["5000 errors"]),
        (
            |h| (h.interfaces[0].carrier, h.interfaces[0].role) = (Some(false), Role::BondMember),
            &["bond member eth0", "no network interface"],
        ),
        (
            |h| (h.processes[0].open_files, h.processes[0].threads) = (Some(1024), Some(4096)),
            &["Fail open-files", "Warn processes"],
        ),
        (|h| h.processes[0].swapped_kib = 512 << 10, &["512 MiB swapped out"]),
        (|h| h.swap = Some(Swap { exists: true, swappiness: 60 }), &["Warn swap"]),
    ];
    for (change, wanted) in cases {
        let mut host = healthy_host();
        change(&mut host);
        assert_faults(check_host(&host), wanted);
    }
}

#[test]
fn the_old_name_of_the_lease_counts_only_where_servers_read_it() {
    let settings = [
        ("hbase.client.scanner.caching", "1000"),
        ("hbase.regionserver.lease.period", "600000"),
        ("hbase.rpc.timeout", "600000"),
    ];
    assert_faults(audit("a.xml", &settings, "0.98.24"), &[]);
    let wanted = ["the scanner lease is 60000 ms", "caching to 600 or less"];
    assert_faults(audit("a.xml", &settings, "2.5.11"), &wanted);
}

#[test]
fn a_repeated_warning_is_said_once() {
    let body = configuration(&"<setting/>\n".repeat(40));
    let wanted = ["a.xml:2: <setting> is not a property, so it is ignored (40 times)"];
    assert_faults(audit_files(&[("a.xml", &body)], "2.6.1"), &wanted);
}

#[test]
fn zookeeper_needs_an_odd_number_of_voters_that_sync() {
    let audit = |text: &str| audit_files(&[("zoo.cfg", text)], "2.6.1");
    let two = "dataDir = /var/zk\r\nserver.1=a:2888:3888\r\nserver.2=b:2888:3888\r\n";
    assert_faults(audit(&format!("{two}server.3=c:2888:3888\n#forceSync=no")), &[]);
    let observed = format!("{two}server.3=c:2888:3888:observer");
    assert_faults(audit(&observed), &["zoo.cfg:2: ZooKeeper has 2 members"]);
    assert_faults(audit("forceSync=no\ndataDir=/tmp/zk"), &["power cut", "Fail storage zoo.cfg:2"]);
}

#[test]
fn hdfs_needs_a_journal_quorum_and_fencing_that_works_without_the_old_host() {
    let audit = |settings: &[(&str, &str)]| audit("hdfs-site.xml", settings, "2.6.1");
    let journal = ("dfs.namenode.shared.edits.dir.ns1", "qjournal://a:8485;b:8485;c:8485/ns1");
    let automatic = ("dfs.ha.automatic-failover.enabled.ns1", "true");
    let fenced = |methods| audit(&[journal, automatic, ("dfs.ha.fencing.methods", methods)]);
    assert_faults(fenced("sshfence\n shell(/bin/true)"), &[]);
    assert_faults(fenced("sshfence(hdfs:22)"), &["sshfence is the only"]);
    assert_faults(audit(&[journal, automatic]), &["Fail failover"]);
    let single = (journal.0, "qjournal://a:8485/ns1");
    assert_faults(audit(&[single]), &["the journal has one member", "failover is off"]);
    assert_faults(audit(&[("ha.zookeeper.quorum", "a:2181,b:2181")]), &["has 2 members"]);
    assert_faults(audit(&[("dfs.replication", "7")]), &["set dfs.replication to 6"]);
    assert_faults(audit(&[("dfs.namenode.name.dir", "file:///tmp/nn")]), &["holds /tmp/nn,"]);
}

#[test]
fn folders_on_this_host_are_checked_for_shared_disks_and_old_checkpoints() {
    let audit = |period: &str, name_device: u64| {
        let body = property("dfs.namenode.name.dir", "file:///nn")
            + &property("dfs.journalnode.edits.dir", "/elsewhere")
            + &property("dfs.datanode.data.dir", "[SSD]file:///data/1, /data/2")
            + &property("dfs.namenode.checkpoint.period", period);
        let mut site = Site::default();
        site.add(Path::new("hdfs-site.xml"), &|_| Ok(configuration(&body))).unwrap();
        check_folders(&site, &|path| {
            let devices = [("/nn", name_device), ("/data/1", 1), ("/data/2", 2)];
            let (_, device) = devices.into_iter().find(|(name, _)| Path::new(name) == path)?;
            Some(Folder { device, image_age: Some(std::time::Duration::from_secs(4 * 3600)) })
        })
    };
    assert_faults(audit("2h", 3), &[]);
    assert_faults(audit("3600", 1), &["with the DataNode's /data/1", "the last checkpoint is 4"]);
}
