use regionwatch_engine::report::Step;
use regionwatch_patterns::Time;

use super::*;

fn page(text: &str, steps: usize, incidents: usize) -> PostMortem {
    let evidence =
        Evidence { file: "a.log".into(), line: 1, text: text.into(), ..Evidence::default() };
    let step = Step {
        time: Some(Time(0)),
        who: "rs1".into(),
        title: text.into(),
        evidence: vec![evidence.clone()],
        ..Step::default()
    };
    let incident = Incident {
        title: text.into(),
        explanation: text.into(),
        advice: vec![text.into()],
        reason: Some(evidence),
        timeline: vec![step; steps],
        ..Incident::default()
    };
    PostMortem::new(vec![incident; incidents], Background::default(), TimeZone::UTC)
}

#[test]
fn log_text_stays_text() {
    let page = page("<script>go()</script> [a](b) @all\n# head\n</pre>\x1b[2J", 1, 1);
    let html = page.write(Format::Html).unwrap();
    assert!(!html.contains("<script") && html.contains("&lt;script&gt;go()"), "{html}");
    let markdown = page.write(Format::Markdown).unwrap();
    assert!(!markdown.contains('\x1b') && !html.contains('\x1b'));
    for line in markdown.lines().filter(|line| !line.starts_with("    ")) {
        let is_markup = ["<script>", "[a](b)", "@all"].iter().any(|it| line.contains(it));
        assert!(!is_markup && !line.starts_with("# head"), "{line}");
    }
}

#[test]
fn any_number_of_incidents_fits_in_five_megabytes() {
    let page = page(&format!("{}\n", "a long word ".repeat(60)).repeat(8), 100, 30);
    let size = page.write(Format::Html).unwrap().len();
    assert!((1_000_000..5_000_000).contains(&size), "{size}");
}

#[test]
fn names_are_replaced_alike_wherever_they_stand() {
    let mut page = page(
        "Call From db7.acme.io/10.4.0.17 to 10.4.0.18,10.4.0.19 failed; db7 is db7.acme.io\n\
         ugi=alice (auth:KERBEROS) hbase/kdc9.acme.io@ACME.IO /user/alice/x [2001:db8::7]:2181\n\
         region pay:cards,4111-1111,1714564800000.0123456789abcdef0123456789abcdef. of cards\n\
         at org.apache.hadoop.hbase.HRegion.open(HRegion.java:1234) hbase.rootdir",
        1,
        1,
    );
    page.anonymous = true;
    let text = page.write(Format::Markdown).unwrap();
    for secret in ["db7", "acme", "ACME", "10.4", "alice", "kdc9", "db8", "pay", "cards", "4111"] {
        assert!(!text.contains(secret), "{secret} in {text}");
    }
    assert!(text.contains("failed; host-1 is host-1.example"), "{text}");
    assert!(text.contains("org.apache.hadoop.hbase.HRegion.open(HRegion.java:1234) hbase.rootdir"));
}
