use fastrand::Rng;
use regex::Regex;
use serde::Deserialize;

use super::*;
use crate::Catalogue;

const ENCODED: &str = "5f0c2b9e7d1a4c38b6e90f12a3d47c55";
const HEAD: &str = "2024-03-05T10:00:00,000 WARN  [handler=3,queue=0,port=16020] ipc.RpcServer: ";

#[derive(Deserialize)]
struct File {
    rule: Vec<Samples>,
}

#[derive(Deserialize)]
struct Samples {
    masks: Vec<String>,
    leaves: Vec<String>,
}

fn samples() -> Vec<Samples> {
    toml::from_str::<File>(rules::SOURCE).unwrap().rule
}

fn without_numbers(text: &str) -> String {
    Regex::new(r"\[key:\d+\]").unwrap().replace_all(text, "[key]").into_owned()
}

#[test]
fn each_sample_loses_what_it_marks_and_nothing_else() {
    let (marked, mut wrong) = (Regex::new("«[^»]*»").unwrap(), Vec::new());
    for Samples { masks, leaves } in samples() {
        assert!(!masks.is_empty() && !leaves.is_empty());
        for sample in masks.iter().chain(&leaves) {
            let (text, wanted) =
                (sample.replace(['«', '»'], ""), marked.replace_all(sample, REDACTED));
            assert_eq!(text == wanted, leaves.contains(sample), "{sample}");
            let windows = |text: &str| text.replace('\n', "\r\n");
            for redacted in
                [redact(&text).into(), redact(&wanted).into(), clean(windows(&text).as_bytes())]
            {
                if redacted != wanted {
                    wrong.push(format!("{sample}\n  gave {redacted}"));
                }
            }
        }
    }
    wrong.dedup();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_sample_leaks_into_evidence_or_a_captured_field() {
    let marked = Regex::new("«([^»]{4,})»").unwrap();
    for sample in samples().iter().flat_map(|samples| &samples.masks) {
        let text = sample.replace(['«', '»'], "");
        let log = format!("{HEAD}ABORTING region server db7,16020,1709625601000: {text}\n");
        let log =
            if text.contains('\n') { log.replacen(&text, &format!("x\n{text}"), 1) } else { log };
        let events = Catalogue::builtin().events_in(&log);
        assert!(!events.is_empty());
        for event in events {
            let shown = event.fields.iter().fold(event.text, |all, (_, value)| all + value);
            for secret in marked.captures_iter(sample) {
                assert!(!shown.contains(&secret[1]), "{shown}");
            }
        }
    }
}

#[test]
fn a_part_is_redacted_by_what_is_outside_it() {
    let text = "<name>ssl.server.keystore.password</name>\n<value>hunter2</value>";
    let at = text.find("hunter2").unwrap();
    let record = Redacted::new(text.as_bytes());
    assert_eq!(record.part(at + 2..text.len()), "[redacted]</value>");
    assert_eq!(record.field(at..at + 7), "[redacted]");
}

#[test]
fn the_front_of_a_long_record_is_redacted_as_in_the_whole() {
    for sample in samples().iter().flat_map(|samples| &samples.masks) {
        let front = sample.replace(['«', '»'], "");
        let text = front.clone() + &"\n\tat a.B.c(B.java:1)".repeat(FRONT);
        let part = Redacted::new(text.as_bytes()).part(0..front.len());
        assert!(part.contains(REDACTED) && clean(text.as_bytes()).starts_with(&*part), "{part}");
    }
}

#[test]
fn a_region_keeps_its_table_and_encoded_name() {
    let keys = ["ann", "17", "a,b", "Smith, Ann,x", "type=a,b", r"\xA1 [x,q\x00", "O'Neil 5", "é"];
    let befores = [
        "",
        "Closing ",
        "StoreTooBusy,",
        "db7,16020,1709625601000 opened ",
        "quorum=zk1:2181,zk2:2181, region=",
        "ok=yes,regionName=",
        r#"{"slow":true,"region":""#,
    ];
    for (key, before) in keys.iter().flat_map(|key| befores.map(|before| (key, before))) {
        for suffix in [format!(".{ENCODED}."), format!("_0001.{ENCODED}.")] {
            let line = |key| format!("{HEAD}{before}shop:orders,{key},1709625601000{suffix} now");
            let redacted = redact(&line(key)).into_owned();
            assert_eq!(without_numbers(&redacted), line(&"[key]"));
            assert_eq!(redact(&redacted), redacted);
        }
    }
}

#[test]
fn old_names_and_lookups_lose_their_keys_too() {
    for (text, wanted) in [
        ("open orders,ann lee,1267776001234 from", "open orders,[key],1267776001234 from"),
        (
            "row 'orders,17,99999999999999' on table 'hbase:meta'",
            "row 'orders,[key],99999999999999' on table 'hbase:meta'",
        ),
        (
            &format!("a,k,1.{ENCODED}., b,m,2.{ENCODED}."),
            &format!("a,[key],1.{ENCODED}., b,[key],2.{ENCODED}."),
        ),
        (&format!("Opened 2024,ann,1.{ENCODED}."), &format!("Opened 2024,[key],1.{ENCODED}.")),
    ] {
        assert_eq!(without_numbers(&redact(text)), wanted);
    }
}

#[test]
fn what_only_looks_like_a_regions_name_is_left_alone() {
    for text in [
        "[db7.example.com,16020,1709625601000, db8,16020,1709625602000,db9,-1,1709625603000]",
        &format!("orders,,1709625601000.{ENCODED}. and hbase:meta,,1.1588230740"),
        r#"Thread[main,5,main] scans {"timeRange":[0,1709625601000]}"#,
        "times=[1709625601000,1709625602000,1709625603000]",
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn a_captured_region_is_whole_however_long_its_key() {
    let name = |key: &str| format!("orders,{key},1709625601000.{ENCODED}.");
    let log = format!("{HEAD}x,y HRegion: Closed {}\n", name(&"a=b c,".repeat(90)));
    let events = Catalogue::builtin().events_in(&log);
    assert_eq!(without_numbers(events[0].fields.get("region").unwrap()), name("[key]"));
}

#[test]
fn a_mask_over_the_measure_does_not_hide_a_finding() {
    let log = format!("{HEAD}token='x Slow sync cost: 9000 ms, current pipeline: []\n");
    let events = Catalogue::builtin().events_in(&log);
    assert!(events[0].text.ends_with("token='[redacted]"));
    assert_eq!(events[0].fields.number("value"), Some(9000.0));
}

#[test]
fn past_the_limit_of_matches_all_is_masked() {
    let redacted = clean(("token=null ".repeat(rules::MAX_MATCHES) + "token=hunter2").as_bytes());
    assert!(redacted.ends_with(REDACTED) && !redacted.contains("hunter2"));
}

#[test]
fn damaged_samples_keep_their_lines() {
    let samples: Vec<String> = samples().into_iter().flat_map(|samples| samples.masks).collect();
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let mut text = Vec::new();
        for _ in 0..3 {
            let region = format!("t,k,1709625601000_0001.{ENCODED}.");
            let sample = if rng.bool() { &region } else { &samples[rng.usize(..samples.len())] };
            let start = rng.usize(..sample.len());
            text.extend(&sample.as_bytes()[start..rng.usize(start..=sample.len())]);
        }
        let breaks = |text: &[u8]| memchr::memchr_iter(b'\n', text).count();
        assert_eq!(breaks(clean(&text).as_bytes()), breaks(&text));
        assert_eq!(Redacted::new(&text).field(0..text.len()).is_empty(), text.is_empty());
    }
}

#[test]
fn control_characters_cannot_reach_a_terminal() {
    assert_eq!(clean(b"a\x1b]0;x\x07\xff\tb\nc"), "a\u{fffd}]0;x\u{fffd}\u{fffd}    b\nc");
}
