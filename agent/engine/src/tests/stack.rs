use std::collections::BTreeMap;
use std::time::Duration;

use regionwatch_patterns::{Catalogue, Daemon, End, ReadOptions, Reader, Severity, Time};

use crate::report::{ProcessState, Report};
use crate::stack::read::{self, Settings};
use crate::stack::*;
use crate::{Engine, Settings as EngineSettings};

const START: Time = Time(1_700_000_000_000);

fn at(seconds: u64) -> Time {
    START + Duration::from_secs(seconds)
}

/// A cluster that is probed every five seconds.
struct Watch {
    engine: Engine,
    probes: Vec<Probe>,
    now: u64,
}

impl Watch {
    fn new() -> Watch {
        use Daemon::*;
        let hosts: [(Daemon, &[&str]); 5] = [
            (Master, &["m1", "m2"]),
            (NameNode, &["nn1", "nn2"]),
            (ZooKeeper, &["zk1", "zk2", "zk3"]),
            (RegionServer, &["w1", "w2", "w3"]),
            (DataNode, &["w1", "w2", "w3"]),
        ];
        let probe = |role: Daemon, host: &str| Probe {
            role,
            host: host.into(),
            port: 16020,
            server: (role == RegionServer).then(|| format!("{host},16020,1")),
            url: format!("http://{host}/{}", role.as_str()),
            answer: if ["m2", "nn2"].contains(&host) { Answer::Standby } else { Answer::Serving },
            since: START,
            ..Probe::default()
        };
        let probes =
            hosts.iter().flat_map(|(role, hosts)| hosts.iter().map(|host| probe(*role, host)));
        let engine = Engine::new(Catalogue::builtin(), EngineSettings::default());
        let mut watch = Watch { engine, probes: probes.collect(), now: 0 };
        watch.pass(60);
        watch
    }

    /// `which` is part of a probe's URL.
    fn set(&mut self, which: &str, answer: Answer) -> &mut Watch {
        for probe in self.probes.iter_mut().filter(|probe| probe.url.contains(which)) {
            (probe.answer, probe.since, probe.failures) = (answer, at(self.now), 0);
        }
        self
    }

    fn mark(&mut self, which: &str, standing: Standing) -> &mut Watch {
        let named = self.probes.iter_mut().filter(|probe| probe.url.contains(which));
        named.for_each(|probe| probe.standing = standing);
        self
    }

    fn pass(&mut self, seconds: u64) -> Report {
        let mut report = Report::default();
        for _ in 0..seconds / 5 {
            self.now += 5;
            self.probes.iter_mut().for_each(|it| it.failures += u32::from(it.answer.is_failure()));
            self.engine.observe_probes(Some(self.probes.clone()));
            report = self.engine.report(Some(at(self.now)));
        }
        report
    }
}

fn open(report: &Report) -> Vec<(Severity, String)> {
    let open = report.incidents.iter().filter(|incident| incident.is_open());
    open.map(|it| (it.severity, it.culprit.as_ref().map(ToString::to_string).unwrap_or_default()))
        .collect()
}

fn critical(culprit: &str) -> [(Severity, String); 1] {
    [(Severity::Critical, culprit.to_owned())]
}

#[test]
fn a_vital_daemon_is_an_incident_after_twenty_seconds_and_until_it_answers() {
    for (which, culprit) in [
        ("w2/regionserver", "regionserver on w2"),
        ("m1/", "master on m1"),
        ("nn1/", "namenode on nn1"),
    ] {
        for (answer, state) in
            [(Answer::Refused, ProcessState::Dead), (Answer::Silent, ProcessState::Unresponsive)]
        {
            let mut watch = Watch::new();
            let early = watch.set(which, answer).pass(15);
            assert_eq!(open(&early), []);
            assert_eq!(early.processes.iter().filter(|it| it.state == state).count(), 1);
            assert_eq!(open(&watch.pass(5)), critical(culprit));
            assert_eq!(open(&watch.pass(1800)), critical(culprit));
            let after = watch.set(which, Answer::Serving).pass(5);
            assert_eq!((open(&after).len(), after.incidents.len()), (0, 1));
        }
    }
}

#[test]
fn a_loss_that_does_no_harm_at_once_waits_two_minutes() {
    for (which, culprit) in [
        ("w1/datanode", "datanode on w1"),
        ("nn2/", "namenode on nn2"),
        ("zk3/", "zookeeper on zk3"),
    ] {
        let mut watch = Watch::new();
        assert_eq!(open(&watch.set(which, Answer::Refused).pass(115)), []);
        assert_eq!(open(&watch.pass(5)), [(Severity::Warning, culprit.to_owned())]);
    }
}

#[test]
fn planned_work_and_closed_web_ports_stay_quiet() {
    let mut watch = Watch::new();
    watch
        .set("w1/regionserver", Answer::Refused)
        .mark("w1/regionserver", Standing::Leaving)
        .pass(100);
    watch.set("w1/regionserver", Answer::Serving).mark("w1/regionserver", Standing::Unknown);
    watch.set("w2/datanode", Answer::Refused).mark("w2/datanode", Standing::Retired);
    watch.set("w3/datanode", Answer::Unreachable).mark("w3/datanode", Standing::InTouch);
    let walled = Probe { role: Daemon::RegionServer, host: "w9".into(), ..Probe::default() };
    watch.probes.push(walled);
    assert_eq!(watch.pass(600).incidents, []);
}

#[test]
fn the_loss_of_a_majority_is_critical_and_takes_in_its_victims() {
    let mut watch = Watch::new();
    watch.set("zk1/", Answer::Refused).set("zk2/", Answer::Refused).set("zk3/", Answer::NotServing);
    assert_eq!(open(&watch.pass(20))[0].0, Severity::Critical);
    let report = watch.set("regionserver", Answer::Refused).pass(60);
    assert_eq!(report.incidents.len(), 1);
    assert_eq!(report.incidents[0].culprit.as_ref().unwrap().role, "zookeeper");
    assert!(
        report.incidents[0].title.contains("all 3 region servers"),
        "{}",
        report.incidents[0].title
    );
}

#[test]
fn a_host_is_blamed_when_all_its_daemons_go_silent() {
    assert_eq!(
        open(&Watch::new().set("w2/", Answer::Unreachable).pass(20)),
        critical("the host w2")
    );
    assert_eq!(
        open(&Watch::new().set("m1/", Answer::Unreachable).pass(20)),
        critical("the host m1")
    );
}

#[test]
fn a_daemon_that_has_long_been_dead_hides_no_new_death() {
    let mut watch = Watch::new();
    watch.set("w1/datanode", Answer::Refused).pass(3600);
    let report = watch.set("nn1/", Answer::Refused).pass(20);
    assert_eq!(open(&report).len(), 2);
}

#[test]
fn when_nothing_answers_our_own_network_is_named() {
    let report = Watch::new().set("http", Answer::Unreachable).pass(25);
    assert_eq!((report.incidents.len(), report.incidents[0].severity), (1, Severity::Critical));
    assert!(report.incidents[0].explanation.contains("own network"));
}

#[test]
fn two_standbys_are_an_outage() {
    let mut watch = Watch::new();
    assert_eq!(open(&watch.set("nn1/", Answer::Standby).pass(30)), []);
    assert_eq!(watch.pass(30).incidents[0].timeline[0].signature, "none-active");
}

fn gauge(signature: &str) -> usize {
    GAUGES.iter().position(|gauge| gauge.signature == signature).unwrap()
}

/// Feeds each daemon's readings ten seconds apart, and gives what holds at the end.
fn judged(signature: &str, limit: f64, daemons: &[&[(f64, Option<f64>)]]) -> Vec<String> {
    let (mut trends, mut found) = (Trends::default(), Vec::new());
    for turn in 0..daemons[0].len() {
        let time = at(10 * turn as u64);
        for (number, readings) in daemons.iter().enumerate() {
            let probe =
                Probe { host: format!("w{number}"), url: number.to_string(), ..Probe::default() };
            let (value, count) = readings[turn];
            trends.observe(gauge(signature), &probe, Reading { time, value, limit, count });
        }
        found = trends.conditions(time, Duration::from_secs(60));
    }
    found.into_iter().map(|it| format!("{}: {}", it.server.unwrap(), it.text)).collect()
}

#[test]
fn a_steady_climb_is_announced_with_the_time_left() {
    let files = |counts: &[f64]| Vec::from_iter(counts.iter().map(|count| (*count, None)));
    let told = judged("store-files-near-limit", 100.0, &[&files(&[64., 66., 68., 70., 72., 74.])]);
    assert_eq!(
        told,
        ["w0: By maxStoreFileCount, it is at 74 of 100, and at this pace gets there in 2 min"]
    );
    for quiet in [[70., 75., 71., 76., 72., 77.], [10., 20., 30., 40., 50., 60.], [300.; 6]] {
        assert_eq!(judged("store-files-near-limit", 100.0, &[&files(&quiet)]), [""; 0]);
    }
}

#[test]
fn the_slow_one_is_named_unless_all_are_slow_or_it_is_busier() {
    let packets = |slow: f64, all: f64| {
        Vec::from_iter((0..5).map(|n| (slow * f64::from(n), Some(all * f64::from(n)))))
    };
    let slow_disks = |daemons: [(f64, f64); 3]| {
        let readings = daemons.map(|(slow, all)| packets(slow, all));
        judged("disk-slower-than-peers", 0.05, &readings.each_ref().map(Vec::as_slice)).len()
    };
    assert_eq!(slow_disks([(0., 80.), (8., 40.), (0., 70.)]), 1);
    assert_eq!(slow_disks([(9., 80.), (8., 40.), (7., 70.)]), 0);
    assert_eq!(slow_disks([(0., 80.), (90., 900.), (0., 70.)]), 0);
}

#[test]
fn every_gauge_has_its_wording_and_a_nested_figure_is_read() {
    for gauge in GAUGES.iter() {
        assert!(Catalogue::builtin().signature(&gauge.signature).is_some(), "{}", gauge.signature);
    }
    let page = r#"{"beans": [
        {"name": "java.lang:name=G1 Eden Space,type=MemoryPool", "CollectionUsage": {"used": 5, "max": -1}},
        {"name": "java.lang:name=G1 Old Gen,type=MemoryPool", "CollectionUsage": {"used": 96, "max": 100}}]}"#;
    let heap = &GAUGES[gauge("heap-filling")];
    let pages = BTreeMap::from([(&*heap.query, page.to_owned())]);
    let reading = heap.read(&pages, &Settings::default(), START).unwrap();
    assert_eq!((reading.value, reading.limit), (96.0, 100.0));
}

#[test]
fn the_settings_name_the_stack_and_keep_no_secret() {
    let xml = |pairs: &[(&str, &str)]| {
        let all = pairs.iter().map(|(key, value)| {
            format!("<property><name>{key}</name><value>{value}</value></property>")
        });
        Settings::parse(&format!("<configuration>{}</configuration>", String::from_iter(all)))
    };
    let said = |settings: Settings| {
        let all = settings.daemons().into_iter();
        Vec::from_iter(all.map(|it| format!("{} {}:{}", it.role.as_str(), it.host, it.ports[0])))
    };
    let settings = xml(&[
        ("hbase.rootdir", "hdfs://ns/hbase"),
        ("hbase.zookeeper.quorum", "zk1, zk2:2182"),
        ("dfs.ha.namenodes.ns", "a,b"),
        ("dfs.namenode.rpc-address.ns.a", "nn1:8020"),
        ("dfs.namenode.rpc-address.ns.b", "nn2:8020"),
        ("dfs.namenode.http-address.ns.b", "0.0.0.0:50070"),
        ("dfs.namenode.shared.edits.dir", "qjournal://jn1:8485/ns"),
        ("yarn.resourcemanager.hostname", "rm1"),
        ("yarn.resourcemanager.webapp.address", "${yarn.resourcemanager.hostname}:8088"),
        ("yarn.resourcemanager.zk-auth", "digest:rm:hunter2"),
        ("fs.s3a.secret.key", "hunter2"),
    ]);
    assert!(!format!("{settings:?}").contains("hunter2"));
    assert_eq!(
        said(settings),
        [
            "zookeeper zk1:2181",
            "zookeeper zk2:2182",
            "namenode nn1:9870",
            "namenode nn2:50070",
            "journalnode jn1:8480",
            "resourcemanager rm1:8088"
        ]
    );
    assert_eq!(
        said(xml(&[
            ("hbase.rootdir", "s3a://data/hbase"),
            ("yarn.resourcemanager.hostname", "0.0.0.0")
        ])),
        [""; 0]
    );
}

#[test]
fn a_listing_gives_plain_names_only() {
    let page = r#"<A HREF="/logs/a-master-m1.log">a</A> <a href="./b.out.1">b</a> <a href="/logs/../">up</a>
        <a href="?C=N">sort</a> <a href='/logs/userlogs/'>folder</a>"#;
    assert_eq!(Vec::from_iter(read::log_names(page)), ["a-master-m1.log", "b.out.1"]);
}

#[test]
fn a_zookeeper_that_stays_out_of_its_ensemble_is_a_warning() {
    let mut watch = Watch::new();
    assert_eq!(open(&watch.set("zk2/", Answer::NotServing).pass(60)), []);
    assert_eq!(open(&watch.pass(65)), [(Severity::Warning, "zookeeper on zk2".to_owned())]);
}

#[test]
fn a_master_that_both_its_log_and_a_poll_miss_is_one_daemon_and_not_its_host() {
    let mut watch = Watch::new();
    watch.probes.iter_mut().filter(|it| it.role == Daemon::Master).for_each(|it| it.port = 16000);
    watch.probes[0].server = Some("m1,16000,1".into());
    watch.pass(5);
    let refused = "WARN [main] a.B: Call to address=m1/192.0.2.1:16000 failed on connection exception: \
                   java.net.ConnectException: Connection refused";
    let mut log = |name: &str, records: Vec<(u64, &str)>| {
        let zone = jiff::tz::TimeZone::UTC;
        let line = |(second, text): (u64, &str)| {
            format!("{},000 {text}\n", at(second).format(&zone, "%F %T"))
        };
        let text = String::from_iter(records.into_iter().map(line));
        let options = ReadOptions { zone, now: at(100), host: None };
        let (mut reader, mut events) =
            (Reader::new(Catalogue::builtin(), name.as_ref(), options), Vec::new());
        reader.read(text.as_bytes(), End::Final, &mut events);
        events.iter().for_each(|event| watch.engine.observe(event));
    };
    let start = (0, "INFO [main] master.HMaster: STARTING service HMaster");
    let quiet = (1..66).map(|second| (second, "INFO [main] a.B: All is well"));
    let ready = (1, "INFO [main] master.HMaster: Master has completed initialization 1.000sec");
    log("hbase-hbase-master-m1.log", [start, ready].into_iter().chain(quiet).collect());
    for name in ["hbase-hbase-regionserver-w1.log", "hbase-hbase-regionserver-w2.log"] {
        log(name, (67..100).map(|second| (second, refused)).collect());
    }
    let report = watch.set("m1/", Answer::Refused).pass(300);
    let signatures = Vec::from_iter(report.incidents[0].timeline.iter().map(|it| &*it.signature));
    assert!(
        signatures.contains(&"died-without-last-words") && signatures.contains(&"process-dead"),
        "{signatures:?}"
    );
    assert_eq!(open(&report), critical("master on m1"));
}

#[test]
fn a_closed_rpc_port_is_critical_unless_all_are_closed_to_us() {
    let close = |watch: &mut Watch, which: &str| {
        let named = watch.probes.iter_mut().filter(|probe| probe.url.contains(which));
        named.for_each(|probe| probe.closed_since = Some(at(watch.now)));
    };
    let mut watch = Watch::new();
    close(&mut watch, "w2/regionserver");
    assert_eq!(open(&watch.pass(15)), []);
    assert_eq!(open(&watch.pass(10)), critical("regionserver on w2"));
    watch.probes.iter_mut().for_each(|probe| probe.closed_since = None);
    assert_eq!(open(&watch.pass(600)), []);

    let mut watch = Watch::new();
    ["regionserver", "m1/"].into_iter().for_each(|which| close(&mut watch, which));
    assert_eq!(open(&watch.pass(100)), []);
    assert_eq!(open(&watch.pass(30)).len(), 1);
}

#[test]
fn daemons_that_all_refuse_on_several_hosts_do_not_blame_one_host() {
    let mut watch = Watch::new();
    watch.set("datanode", Answer::Refused).set("regionserver", Answer::Refused);
    let blamed = open(&watch.pass(30));
    assert!(blamed.iter().all(|(_, culprit)| !culprit.starts_with("host")), "{blamed:?}");
    assert!(!blamed.is_empty());
}
