//! Holds each built-in signature to the code that its `source` names.

mod exits;
mod fixed_text;
mod sources;

use regionwatch_patterns::{Catalogue, Signature};

use sources::{Line, Sources, line_of};

/// The class and the first and last lines of an entry such as `org.apache.a.B 2.7-3.4`.
fn class_entry(entry: &str) -> Option<(&str, Line, Line)> {
    let (class, versions) = entry.split_once(' ')?;
    let (first, last) = versions.split_once('-').unwrap_or((versions, versions));
    class.starts_with("org.apache.").then_some((class, line_of(first)?, line_of(last)?))
}

fn faults(signature: &Signature, sources: &Sources) -> Vec<String> {
    let (mut faults, mut all_code, mut is_all_read) = (Vec::new(), String::new(), true);
    for entry in &signature.source {
        let Some((class, first, last)) = class_entry(entry) else {
            if entry.starts_with("org.apache.") {
                faults.push(format!("`{entry}` is not a class with its versions"));
            }
            is_all_read = false;
            continue;
        };
        let lines = Vec::from_iter(sources.lines(class).range(first..=last).copied());
        is_all_read &= !lines.is_empty();
        for line in &lines {
            let code = sources.code(class, *line).unwrap_or_default();
            // Between the ends, a class may be in a module whose source is not published.
            let is_end = [lines.first(), lines.last()].contains(&Some(line));
            if is_end && !signature.patterns.iter().any(|pattern| fixed_text::is_in(pattern, &code))
            {
                faults.push(format!("{class} {}.{} has none of its patterns", line.0, line.1));
            }
            all_code += &code;
        }
    }
    // Otherwise a pattern may be the JVM's, a library's, or that of a release with no source jar.
    if is_all_read {
        let missing = signature.patterns.iter().filter(|p| !fixed_text::is_in(p, &all_code));
        faults.extend(missing.map(|pattern| format!("`{pattern}` is in none of its classes")));
    }
    faults
}

#[test]
#[ignore = "needs Maven"]
fn every_pattern_is_in_the_code_that_its_signature_names() {
    let (catalogue, sources) = (Catalogue::builtin(), Sources::fetch());
    let mut report = Vec::new();
    for signature in catalogue.signatures().filter(|signature| !signature.source.is_empty()) {
        let faults = faults(signature, &sources).into_iter();
        report.extend(faults.map(|fault| format!("{}: {fault}", signature.id)));
    }
    assert!(report.is_empty(), "{}", report.join("\n"));

    let mut invented = catalogue.signature("slow-sync").unwrap().clone();
    invented.patterns.push("No release logs these words".to_owned());
    assert_eq!(faults(&invented, &sources).len(), 1);
}
