//! Finds each place in the source where a daemon aborts, exits or logs FATAL, writes the records
//! that it would leave, and holds `scan` to an incident that quotes them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::sources::Sources;
use crate::support::Sandbox;

/// Stands for each part of a message that only a running daemon knows.
const VALUE: &str = "x7";

/// Marked FATAL, but no daemon ends there: the usage and errors of two command-line tools, and a
/// client's failed handshake, which is tried again. They must still be quoted, as concerns.
const NO_DAEMON_ENDS: [&str; 3] =
    ["WALPerformanceEvaluation", "FSConfigToCSConfigConverterMain", "BlockingRpcConnection"];

/// The first whose package fits runs the class. A library's class runs in the last of its project.
const ROLES: [(&str, &str); 13] = [
    ("hbase.master.", "master"),
    ("hbase.procedure2.", "master"),
    ("hbase.", "regionserver"),
    ("apache.zookeeper.", "zookeeper"),
    ("hadoop.ha.", "zkfc"),
    ("DFSZKFailoverController", "zkfc"),
    ("SecondaryNameNode", "secondarynamenode"),
    ("qjournal.server.", "journalnode"),
    ("datanode.", "datanode"),
    ("nodemanager.", "nodemanager"),
    ("yarn.", "resourcemanager"),
    ("hadoop.mapre", "task"),
    ("hadoop.", "namenode"),
];

struct Site {
    role: &'static str,
    /// Each without its time.
    records: String,
    /// The longest fixed text of its message.
    words: String,
}

/// The first argument of the call whose arguments start `code`, with `VALUE` for all but strings.
fn message(code: &str, before: &str) -> String {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""((?:[^"\\]|\\.)*)"|'(?:[^'\\]|\\.)'|[(),;+]"#).unwrap());
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\s*(\w+)\s*[,)]").unwrap());
    static HOLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\}|%[sd]").unwrap());
    if let Some(variable) = VARIABLE.captures(code) {
        let nearby = &before[before.floor_char_boundary(before.len().saturating_sub(800))..];
        let assigned = nearby.rsplit_once(&format!(" {} =", &variable[1]));
        return assigned.map_or(String::new(), |(_, value)| message(value, ""));
    }
    let (mut text, mut depth, mut is_string) = (String::new(), 0, false);
    for token in TOKEN.captures_iter(code) {
        match (token.get(1), &token[0], depth) {
            (Some(string), _, _) if depth == 0 || text.is_empty() => {
                text += &string.as_str().replace("\\n", " ").replace('\\', "");
                is_string = true;
            }
            (None, "+" | "," | ")" | ";", 0) => {
                text += if std::mem::take(&mut is_string) { "" } else { VALUE };
                if &token[0] != "+" {
                    break;
                }
            }
            (None, "(", _) => depth += 1,
            (None, ")", _) => depth -= 1,
            _ => {}
        }
    }
    HOLE.replace_all(&text, VALUE).into_owned()
}

/// The calls that end a daemon, each named for what it logs.
static ENDING: LazyLock<Regex> = LazyLock::new(|| {
    let calls = [
        r"(?<fatal>LOG\.fatal\()",
        r"(?<marked>LOG\.error\(\s*(?:HBaseMarkers\.)?FATAL,)",
        r"(?<abort>\babort\()",
        r"(?<terminate>\bterminate\(\s*-?\w+,)",
        r"(?<elector>\bfatalError\()",
        r"(?<exit>\brequestSystemExit\()",
    ];
    Regex::new(&calls.join("|")).unwrap()
});

fn sites(class: &str, code: &str) -> Vec<Site> {
    let role = ROLES.iter().find(|(package, _)| class.contains(package)).unwrap().1;
    let site = |call: regex::Captures| {
        let is = |kind| call.name(kind).is_some();
        let (mut before, mut after) = code.split_at(call.get_match().end());
        if is("exit") {
            (before, after) = before.rsplit_once("LOG.error(").filter(|it| it.1.len() < 400)?;
        }
        let message = message(after, before);
        let words = message.split(VALUE).map(str::trim).max_by_key(|words| words.len())?;
        let records = match role {
            _ if is("fatal") => format!("FATAL [main] {class}: {message}"),
            _ if is("marked") => format!("ERROR [main] {class}: {message}"),
            "master" if is("abort") => format!(
                "ERROR [main] master.HMaster: ***** ABORTING master \
                 elm4.test,16000,1700000000000: {message} *****"
            ),
            "regionserver" if is("abort") => format!(
                "ERROR [main] regionserver.HRegionServer: ***** ABORTING region server \
                 elm4.test,16020,1700000000000: {message} *****"
            ),
            _ if is("terminate") => {
                format!("INFO org.apache.hadoop.util.ExitUtil: Exiting with status 1: {message}")
            }
            _ if is("elector") => format!(
                "ERROR org.apache.hadoop.ha.ZKFailoverController: Fatal error occurred:{message}"
            ),
            _ if is("exit") => format!(
                "ERROR [main] {class}: {message}\n\
                 ERROR [main] org.apache.zookeeper.util.ServiceUtils: Exiting JVM with code 1"
            ),
            _ => return None,
        };
        (words.len() >= 8).then(|| Site { role, records, words: words.to_owned() })
    };
    ENDING.captures_iter(code).filter_map(site).collect()
}

fn is_quoted(site: &Site) -> bool {
    let sandbox = Sandbox::new();
    let log = site.records.lines().map(|record| format!("2024-03-05 10:00:00,000 {record}\n"));
    let name = format!("hadoop-ops-{}-elm4.test.log", site.role);
    sandbox.write(&name, String::from_iter(log));
    let report = sandbox.run(&["scan", "--json", &name]).json();
    // A task is run again, so its end wakes nobody.
    let is_mild = site.role == "task" || NO_DAEMON_ENDS.iter().any(|it| site.records.contains(it));
    let lead = match &report["incidents"][0] {
        serde_json::Value::Null if is_mild => &report["concerns"][0],
        incident => incident,
    };
    lead["reason"]["text"].as_str().is_some_and(|reason| reason.contains(&site.words))
}

#[test]
#[ignore = "needs Maven"]
fn aborts_exits_and_fatal_records_in_the_source_are_quoted() {
    let classes = Sources::fetch().classes_with(&ENDING);
    let all = classes.iter().flat_map(|(class, code)| sites(class, code));
    let kind = |site: &Site| site.records.split(':').next().unwrap_or_default().to_owned();
    let distinct = BTreeMap::from_iter(all.map(|site| ((kind(&site), site.words.clone()), site)));
    assert!(distinct.len() > 300, "only {} were found", distinct.len());
    let missed = Vec::from_iter(distinct.values().filter(|site| !is_quoted(site)));
    let listed =
        String::from_iter(missed.iter().map(|it| format!("{}: {}\n", it.role, it.records)));
    assert!(missed.is_empty(), "{} of {}:\n{listed}", missed.len(), distinct.len());
}

#[test]
fn a_message_is_put_together_as_java_would() {
    let before = r#"String why = "Lost " + name(a, "b") + " again";"#;
    for (arguments, text) in [
        (r#""Cannot open {}", path);"#, "Cannot open x7"),
        (r#""Closed " + a.b(c, d) + " early", e);"#, "Closed x7 early"),
        (r#"String.format("Only %d left", n), e);"#, "Only x7 left"),
        ("why, e);", "Lost x7 again"),
    ] {
        assert_eq!(message(arguments, before), text);
    }
}
