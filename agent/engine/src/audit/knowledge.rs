//! The contents of `knowledge.toml`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::LazyLock;

use regionwatch_patterns::clean;
use serde::Deserialize;

use super::{Line, Status};

pub(super) static KNOWLEDGE: LazyLock<Knowledge> = LazyLock::new(|| {
    toml::from_str(include_str!("knowledge.toml")).expect("knowledge.toml is tested")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Knowledge {
    pub limits: Limits,
    pub known_hang: Vec<KnownHang>,
    pub settings: BTreeMap<String, Setting>,
    pub risky_setting: Vec<RiskySetting>,
    say: BTreeMap<String, BTreeMap<String, Wording>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Limits {
    pub open_files_fail: u64,
    pub open_files_warn: u64,
    pub processes_warn: u64,
    pub swapped_mib_fail: u64,
    pub swappiness_warn: u64,
    pub least_mbps: u32,
    pub nic_error_share: f64,
    pub least_ms_per_row: f64,
    pub most_buffered_mib: f64,
    pub most_heap_share: f64,
    pub least_tasks: u64,
    pub most_checkpoint_periods: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownHang {
    pub before: String,
    pub text: String,
    pub fix: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Setting {
    pub keys: Vec<String>,
    pub default: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RiskySetting {
    pub keys: Vec<String>,
    pub default: String,
    pub above: Option<f64>,
    pub below: Option<f64>,
    pub is: Option<bool>,
    pub why: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wording {
    status: Status,
    text: String,
    fix: Option<String>,
}

pub(super) fn keys(setting: &str) -> &'static [String] {
    &KNOWLEDGE.settings[setting].keys
}

/// The line for an outcome of a check, with its placeholders filled.
pub(super) fn say(check: &str, outcome: &str, values: &[(&str, &dyn Display)]) -> Line {
    let wording = &KNOWLEDGE.say[check][outcome];
    let fill = |template: &str| {
        let mut parts = template.split('{');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for (name, rest) in parts.filter_map(|part| part.split_once('}')) {
            let value = values.iter().find(|(known, _)| *known == name);
            debug_assert!(value.is_some(), "{check}.{outcome} needs {name}");
            text.extend(value.map(|(_, value)| one_line(&value.to_string())));
            text += rest;
        }
        text
    };
    Line {
        check: check.to_owned(),
        status: wording.status,
        message: fill(&wording.text),
        fix: wording.fix.as_deref().map(fill),
        source: None,
    }
}

/// Values come from files, so they may hold secrets or terminal codes.
pub(super) fn one_line(value: &str) -> String {
    clean(value.chars().take(400).collect::<String>().as_bytes()).replace('\n', " ")
}
