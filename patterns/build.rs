//! Parses the built-in rules and their patterns here, which would otherwise be most of every start.

#![allow(dead_code, reason = "the library uses the rest of these modules")]

#[path = "src/search/common.rs"]
mod common;
#[path = "src/search/literals.rs"]
mod literals;
#[path = "src/search/syntax.rs"]
mod syntax;

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=signatures");
    let mut files = BTreeMap::new();
    for entry in fs::read_dir("signatures")? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let file: Value = toml::from_str(&fs::read_to_string(entry.path())?)
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        files.insert(name, file);
    }
    let rules = files.values().flat_map(|file| [&file["signature"], &file["fact"], &file["field"]]);
    let patterns = rules.flat_map(items).flat_map(|rule| items(&rule["patterns"]));
    // The catalogue says what is wrong with those that are left out.
    let required = patterns
        .filter_map(Value::as_str)
        .filter_map(|source| Some((source, literals::required(&syntax::parse(source).ok()?)?)));
    let required = BTreeMap::from_iter(required);

    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    fs::write(out.join("rules.json"), serde_json::to_vec(&Vec::from_iter(&files))?)?;
    Ok(fs::write(out.join("literals.postcard"), postcard::to_stdvec(&required)?)?)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
