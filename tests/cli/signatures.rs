use crate::support::{Sandbox, assert_contains};

/// The example in the manual.
fn example() -> &'static str {
    let manual = include_str!("../../docs/signatures.md");
    manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_catalogue_is_listed_shown_and_tested() {
    let sandbox = Sandbox::new();
    let all = sandbox.run(&["signatures", "list", "--json"]).json();
    assert!(all.as_array().unwrap().len() > 220);
    let listed = sandbox.run(&["signatures", "list", "--family", "jvm-pause"]).success();
    assert!(listed.lines().all(|line| line.starts_with("jvm-pause")));
    assert_contains(&listed, "paused for <duration>");
    let shown = sandbox.run(&["signatures", "show", "pause-gc"]).success();
    assert_contains(&shown, "warning from 10 s, critical from 30 s");
    assert_contains(&sandbox.run(&["signatures", "show", "pause"]).error(), "pause-host");
    assert_contains(&sandbox.run(&["signatures", "list", "--family", "gc"]).error(), "jvm-pause");
    assert_contains(&sandbox.run(&["signatures", "test"]).success(), "Failures: 0.");
}

#[test]
fn the_manual_lists_every_family() {
    let all = Sandbox::new().run(&["signatures", "list", "--json"]).json();
    for signature in all.as_array().unwrap() {
        let family = format!("| `{}` |", signature["family"].as_str().unwrap());
        assert_contains(include_str!("../../docs/signatures.md"), &family);
    }
}

#[test]
fn a_users_file_is_tested_however_it_was_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/a.toml", format!("\u{feff}{}", example().replace('\n', "\r\n")));
    for path in ["mine", "mine/a.toml"] {
        let said = sandbox.run(&["signatures", "test", path]).success();
        assert_contains(&said, "Rules: 1. Samples: 3. Failures: 0.");
    }
    sandbox.write("wrong.toml", example().replace("critical = 60000", "critical = 600000"));
    let outcome = sandbox.run(&["signatures", "test", "wrong.toml"]);
    assert_eq!(outcome.code, Some(1));
    assert_contains(&outcome.stdout, "is warning, not critical");
}

#[test]
fn a_file_that_holds_no_signatures_is_an_error() {
    let sandbox = Sandbox::new();
    for (name, text, wanted) in [
        ("typo.toml", example().replace("patterns", "pattern").as_str(), "unknown field `pattern`"),
        ("empty.toml", "", "no signature in empty.toml"),
        ("rs1.log", "2024-05-01 12:00:00,123 INFO started", "use `scan`"),
    ] {
        sandbox.write(name, text);
        assert_contains(&sandbox.run(&["signatures", "test", name]).error(), wanted);
    }
}

#[test]
fn a_built_in_signature_can_be_copied_and_replaced() {
    let sandbox = Sandbox::new();
    let source = sandbox.run(&["signatures", "show", "--toml", "disk-full"]).success();
    sandbox.write("mine/disk.toml", source.replace("\"critical\"", "\"info\""));
    sandbox.write("c.toml", "[logs]\nsignatures_dir = 'mine'");
    let shown = sandbox.run(&["signatures", "show", "disk-full", "--config", "c.toml"]).success();
    assert_contains(&shown, "Severity   info");
    assert_contains(&shown, "disk.toml");
}
