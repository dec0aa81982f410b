//! Inside each crate, modules import only downward and never in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each crate's source folder with its layers, the lowest first. A module that no layer names may
/// stand anywhere below the last.
const CRATES: [(&str, &[&str]); 4] = [
    (
        "agent/engine/src",
        &[
            "report records",
            "memory",
            "topology cluster",
            "stack",
            "diagnosis",
            "balance",
            "alerts",
            "engine format tests",
        ],
    ),
    (
        "agent/service/src",
        &["config store", "sink postmortem", "input poll host outbox", "serve fleet", "agent"],
    ),
    ("tui/src", &["chrome", "dialog", "action", "panels", "views", "app terminal"]),
    ("agent/cli", &["print", "main"]),
];

/// For each module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.into()))
        }
    }
}

/// The first name of each path that follows `prefix`, in a `use` list too.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let code = Regex::new("(?m)^ *//.*").unwrap().replace_all(code, "");
    let mut names = Vec::new();
    for (at, _) in code.match_indices(prefix) {
        let (mut depth, mut is_first) = (0, true);
        for token in
            code[at + prefix.len()..].split_inclusive(|c: char| !c.is_alphanumeric() && c != '_')
        {
            let (name, mark) = token.split_at(token.floor_char_boundary(token.len() - 1));
            if !name.is_empty() && std::mem::take(&mut is_first) {
                names.push(name.to_owned());
            }
            depth += i32::from(mark == "{" && (depth > 0 || is_first)) - i32::from(mark == "}");
            is_first |= depth == 1 && mark == ",";
            if depth <= 0 {
                break;
            }
        }
    }
    names
}

fn imports_in(folder: &Path) -> Imports {
    let module_of = |file: &PathBuf| {
        let first = file.strip_prefix(folder).unwrap().iter().next().unwrap();
        first.to_string_lossy().trim_end_matches(".rs").to_owned()
    };
    let files = sources(folder);
    let mut homes: BTreeMap<_, _> = files.iter().map(|it| (module_of(it), module_of(it))).collect();
    let root = std::fs::read_to_string(folder.join("lib.rs")).unwrap_or_default();
    for module in names_after("pub use ", &root) {
        let exported = names_after(&format!("pub use {module}::"), &root);
        homes.extend(exported.into_iter().map(|name| (name, module.clone())));
    }
    let mut imports = Imports::new();
    for file in files.iter().filter(|file| !file.ends_with("lib.rs")) {
        let (own, code) = (module_of(file), std::fs::read_to_string(file).unwrap());
        let depth = file.strip_prefix(folder).unwrap().iter().count()
            - usize::from(file.ends_with("mod.rs"));
        let outside_tests = code.split("mod tests {").next().unwrap();
        let names =
            [names_after("crate::", &code), names_after(&"super::".repeat(depth), outside_tests)];
        let others =
            names.iter().flatten().filter_map(|name| homes.get(name)).filter(|it| **it != own);
        imports.entry(own.clone()).or_default().extend(others.cloned());
    }
    imports
}

fn faults(mut imports: Imports, layers: &[&str]) -> Vec<String> {
    let layer =
        |module: &str| layers.iter().position(|it| it.split(' ').any(|name| name == module));
    let mut faults = Vec::new();
    for (from, others) in &imports {
        let own = layer(from).unwrap_or(layers.len() - 2);
        let upward = others.iter().filter(|to| layer(to) > Some(own));
        faults.extend(upward.map(|to| format!("{from} imports {to}, which is above it")));
    }
    // What imports nothing that is left, or is imported by nothing, is in no circle.
    while let Some(free) = imports.keys().find(|&name| {
        imports[name].iter().all(|to| !imports.contains_key(to))
            || imports.values().all(|others| !others.contains(name))
    }) {
        imports.remove(&free.clone());
    }
    faults.extend((!imports.is_empty()).then(|| format!("a circle among {:?}", imports.keys())));
    faults
}

#[test]
fn no_module_imports_upward_or_in_a_circle() {
    for (folder, layers) in CRATES {
        let imports = imports_in(Path::new(folder));
        assert!(imports.values().any(|others| !others.is_empty()), "{folder} was not read");
        assert_eq!(faults(imports, layers), [""; 0], "in {folder}");
    }
}

#[test]
fn no_view_of_the_dashboard_names_another() {
    let files = sources(Path::new("tui/src/views"));
    let is_view = |name: &String| files.iter().any(|file| file.ends_with(format!("{name}.rs")));
    for file in files.iter().filter(|file| !file.ends_with("mod.rs")) {
        let code = std::fs::read_to_string(file).unwrap();
        let named = [names_after("super::", &code), names_after("views::", &code)].concat();
        assert_eq!(named.into_iter().find(is_view), None, "in {}", file.display());
    }
}

#[test]
fn an_upward_import_and_a_circle_are_found() {
    let sandbox = crate::support::Sandbox::new();
    sandbox.write("lib.rs", "pub use high::{Other, Thing};");
    sandbox.write("low/inner.rs", "use crate::{side::{a, high}, Thing};\n// crate::free");
    sandbox.write("side.rs", "fn f() { super::low::g() }");
    sandbox.write("high.rs", "");
    sandbox.write("free.rs", "use crate::low;");
    let expected = ["low imports high, which is above it", r#"a circle among ["low", "side"]"#];
    assert_eq!(faults(imports_in(&sandbox.path("")), &["low", "high"]), expected);
}
