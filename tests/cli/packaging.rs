//! What the packages ship beside the binary. `packaging/test/run.sh` tests the packages themselves.

use regionwatch_service::config::Config;

use crate::support::{Sandbox, assert_contains};

const SAMPLE: &str = include_str!("../../packaging/regionwatch.toml");

fn sample_with(uncommented: impl Fn(&str) -> bool) -> Config {
    let lines = SAMPLE.lines().map(|line| match line.strip_prefix("# ") {
        Some(setting) if uncommented(setting) => setting,
        _ => line,
    });
    Config::parse(&lines.collect::<Vec<_>>().join("\n"), "the sample").unwrap()
}

#[test]
fn the_sample_configuration_changes_only_the_group() {
    let expected = Config { group: Some("regionwatch".into()), ..Config::default() };
    assert_eq!(sample_with(|_| false), expected);
}

#[test]
fn its_examples_load_and_its_other_values_are_the_defaults() {
    assert_eq!(sample_with(|_| true), sample_with(|line| line.ends_with("# example")));
}

/// The error for an unknown key lists the keys that there are.
fn keys_of(header: &str) -> Vec<String> {
    let error = Config::parse(&format!("{header}\nzzz = 1"), "probe").unwrap_err().to_string();
    let (_, known) = error.lines().next().unwrap().split_once("expected").unwrap();
    known.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

#[test]
fn it_names_every_key() {
    for key in keys_of("") {
        let header = format!("[{key}]");
        let Some((_, rest)) = SAMPLE.split_once(&header) else {
            assert_contains(SAMPLE, &format!("{key} = "));
            continue;
        };
        let is_next =
            |line: &str| line.trim_start_matches("# ").starts_with('[') && !line.contains(&key);
        let section: String = rest.lines().take_while(|line| !is_next(line)).collect();
        for name in keys_of(&header) {
            assert!(section.contains(&name), "add {key}.{name} to packaging/regionwatch.toml");
        }
    }
}

#[test]
fn completions_and_man_pages_need_no_configuration() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.run(&["completions", shell, "--config", "absent"]).success();
        assert_contains(&script, "test-email");
    }
    sandbox.run(&["man", "."]).success();
    let page = |name| std::fs::read_to_string(sandbox.path(name)).unwrap();
    assert_contains(&page("regionwatch.1"), "regionwatch\\-scan(1)");
    assert_contains(&page("regionwatch-silence.1"), "\\-\\-server");
}
