use serde_json::json;

use super::{cluster_status, jmx};
use crate::cluster::Snapshot;

const DUMP: &str = r#"hbase(main):001:0> status 'detailed'
version 1.4.13
1 regionsInTransition
    {9d1a state=OPENING, ts=1, server=db2.example.com,16020,1700000000002}
active master:  m1.example.com:16000 1700000000000
1 backup masters
    m2.example.com:16000 1700000000009
master coprocessors: [RSGroupAdminEndpoint]
2 live servers
    db1.example.com:16020 1700000000001
        requestsPerSecond=12.0, numberOfOnlineRegions=2, numberOfStores=9, coprocessors=[A, B]
        "hbase:meta,,1"
            numberOfStores=1, numberOfStorefiles=2, storefileSizeMB=0, dataLocality=NaN
        "shop:orders,a=\"b\", \\x00,1700000000123.5f0c2b9e7d1a4c38b6e90f12a3d47c55."
            numberOfStores=2, storefileSizeMB=64, writeRequestsCount=7, dataLocality=0.25
        Task: Flushing a region, status=RUNNING
    db2.example.com:16020 1700000000002
        requestsPerSecond=0.0, numberOfOnlineRegions=0
1 dead servers
    db3.example.com,16020,1600000000003
Took 0.1 seconds
"#;

/// Each server with its regions as `table/encoded`.
fn outline(snapshot: &Snapshot) -> Vec<String> {
    let server = |server: &crate::cluster::ServerSample| {
        let names = server.regions.iter().map(|region| &region.name);
        let regions = names.map(|name| format!(" {}/{}", name.table().unwrap(), name.id));
        server.name.clone() + &regions.collect::<String>()
    };
    snapshot.servers.iter().map(server).collect()
}

fn beans(page: serde_json::Value) -> jmx::Beans {
    let mut beans = jmx::Beans::default();
    beans.add_page(&page.to_string()).unwrap();
    beans
}

const OUTLINE: [&str; 2] = [
    "db1.example.com,16020,1700000000001 hbase:meta/1588230740 shop:orders/5f0c2b9e7d1a4c38b6e90f12a3d47c55",
    "db2.example.com,16020,1700000000002",
];

#[test]
fn a_status_dump_gives_servers_regions_and_their_figures() {
    let snapshot = cluster_status(DUMP).unwrap();
    assert_eq!(outline(&snapshot), OUTLINE);
    let [meta, orders] = &snapshot.servers[0].regions[..] else { panic!() };
    assert_eq!((meta.locality, orders.locality), (None, Some(0.25)));
    assert_eq!((orders.size_bytes, orders.writes, orders.stores), (Some(64 << 20), 7, 2));
    let roster = snapshot.roster.unwrap();
    assert_eq!((roster.in_transition, roster.uses_groups), (Some(1), true));
    assert_eq!(roster.dead, ["db3.example.com,16020,1600000000003"]);
    assert_eq!(snapshot.version.as_deref(), Some("1.4.13"));
}

#[test]
fn a_dump_reads_the_same_however_it_was_saved() {
    let unindented: String = DUMP.lines().map(|line| line.trim().to_owned() + "  \n\n").collect();
    let as_in_3_0 = DUMP.replace("storefileSizeMB=64", "storeFileSize=64.0MB");
    let as_in_0_94 = DUMP.replace("\\\\", "\\").replace("\\\"", "'").replace('"', "");
    let twice = format!("Tuesday, before the change\n{DUMP}{DUMP}");
    let clean = cluster_status(DUMP).unwrap();
    for text in [
        DUMP.replace('\n', "\r\n"),
        DUMP.replace('\n', "\r"),
        DUMP.replace("    ", "\t"),
        unindented,
        as_in_3_0,
        twice,
    ] {
        assert_eq!(cluster_status(&text).as_ref(), Ok(&clean), "{text}");
    }
    assert_eq!(outline(&cluster_status(&as_in_0_94).unwrap()), OUTLINE);
}

#[test]
fn a_dump_that_is_cut_anywhere_is_refused_or_has_all_its_regions() {
    for end in 0..DUMP.len() {
        if let Ok(snapshot) = cluster_status(&DUMP[..end]) {
            assert_eq!(outline(&snapshot), OUTLINE, "cut at {end}");
        }
    }
    let short = DUMP.replace("numberOfOnlineRegions=2", "numberOfOnlineRegions=3");
    assert!(cluster_status(&short).unwrap_err().to_string().contains("has 3 regions but 2"));
    let huge = DUMP.replace("numberOfOnlineRegions=0", "numberOfOnlineRegions=1e30");
    assert!(cluster_status(&huge).unwrap_err().to_string().contains("limits"));
}

#[test]
fn rest_status_reads_the_same_as_json_and_xml() {
    use base64::Engine as _;
    let name = |raw: &[u8]| base64::engine::general_purpose::STANDARD.encode(raw);
    let meta = name(b"hbase:meta,,1");
    let orders = name(b"shop:orders,\xff,\x00,17.5f0c2b9e7d1a4c38b6e90f12a3d47c55.");
    let json = json!({"DeadNodes": ["db3,1,1"], "LiveNodes": [
        {"name": "db1.example.com:16020", "startCode": 1_700_000_000_001_u64,
         "Region": [{"name": meta}, {"name": orders, "storefileSizeMB": 3}]},
        {"name": "db2.example.com:16020", "startCode": 1_700_000_000_002.0}]});
    let xml = format!(
        r#"<?xml version="1.0"?><ClusterStatus><DeadNodes><Node>db3,1,1</Node></DeadNodes><LiveNodes>
        <Node name="db1.example.com:16020" startCode="1700000000001"><Region name="{meta}"/>
        <Region name="{orders}" storefileSizeMB="3"/></Node>
        <Node name="db2.example.com:16020" startCode="1700000000002"/></LiveNodes></ClusterStatus>"#
    );
    let snapshot = cluster_status(&format!("$ curl gateway\n{json:#}\n$ ")).unwrap();
    assert_eq!(outline(&snapshot), OUTLINE);
    assert_eq!(cluster_status(&xml), Ok(snapshot));
    assert!((0..xml.len()).all(|end| cluster_status(&xml[..end]).is_err()));
}

#[test]
fn old_gateways_wrap_their_lists_and_mark_attributes() {
    let node = json!({"@name": "db1:1", "@startCode": "2", "Region": {"@name": "Lk1FVEEuLCwx"}});
    let json = json!({"LiveNodes": {"Node": node}, "DeadNodes": {"Node": "db3,1,1"}});
    let snapshot = cluster_status(&json.to_string()).unwrap();
    assert_eq!(outline(&snapshot), ["db1,1,2 .META./1028785192"]);
    assert_eq!(snapshot.roster.unwrap().dead, ["db3,1,1"]);
}

#[test]
fn other_text_is_refused_with_what_was_expected() {
    for (text, why) in
        [("", "neither"), ("{\"a\": 1}", "LiveNodes"), ("{\"LiveNodes\": [", "broken")]
    {
        assert!(cluster_status(text).unwrap_err().to_string().contains(why), "{text}");
    }
}

#[test]
fn jmx_keys_are_split_from_the_right() {
    let key =
        |table: &str, metric: &str| format!("{table}_region_{}_metric_{metric}", "a".repeat(32));
    let table = "namespace_default_table_my_table_region_x";
    let page = json!({"beans": [
        {"name": "Hadoop:service=HBase,name=RegionServer,sub=Server", "tag.serverName": "db1,1,2",
         "regionCount": 1, "percentFilesLocal": "NaN"},
        {"name": "Hadoop:service=HBase,name=RegionServer,sub=Regions",
         key(table, "storeFileSize"): 9, key(table, "replicaid"): 1, key(table, "policy"): "x"}]});
    let (sample, handlers) = jmx::region_server(&beans(page)).unwrap();
    let [region] = &sample.regions[..] else { panic!() };
    assert_eq!((region.name.table(), region.name.replica), (Some("my_table_region_x"), true));
    assert_eq!((region.size_bytes, sample.locality, handlers), (Some(9), None, None));
}

#[test]
fn masters_of_every_age_are_read() {
    let new = |active: &str| {
        beans(json!({"beans": [
            {"name": "Hadoop:service=HBase,name=Master,sub=Server", "tag.isActiveMaster": active,
             "tag.liveRegionServers": "db1,1,2;db2/evil?,1,2", "tag.deadRegionServers": ""},
            {"name": "Hadoop:service=HBase,name=Master,sub=AssignmentManger", "ritCount": 2}]}))
    };
    assert_eq!(jmx::master(&new("false")), Ok(None));
    let roster = jmx::master(&new("true")).unwrap().unwrap().roster.unwrap();
    assert_eq!(
        (roster.live, roster.dead.len(), roster.in_transition),
        (vec!["db1,1,2".into()], 0, Some(2))
    );

    let old = json!({"beans": [{"name": "hadoop:service=Master,name=Master", "RegionServers": [
        {"key": "db1,1,2", "value": {"regionsLoad": [{"value": {"nameAsString": ".META.,,1"}}]}}]}]});
    assert_eq!(outline(&cluster_status(&old.to_string()).unwrap()), ["db1,1,2 .META./1028785192"]);
}
