//! The text of a pattern that the code which logs it must hold.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

/// Where a message is usually put together from parts.
const JOINTS: [char; 8] = [':', ';', '=', '$', '/', '(', ')', '"'];

/// Whether `code` holds the pattern's longest phrase, or with alternatives one of theirs.
pub fn is_in(pattern: &str, code: &str) -> bool {
    let hir = ParserBuilder::new().unicode(false).utf8(false).build().parse(pattern).unwrap();
    phrases(&hir).iter().any(|phrase| forms(phrase).any(|form| code.contains(form)))
}

fn phrases(hir: &Hir) -> Vec<String> {
    match hir.kind() {
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            let longest = text.split(JOINTS).map(str::trim).max_by_key(|phrase| phrase.len());
            vec![longest.unwrap_or_default().to_owned()]
        }
        HirKind::Capture(capture) => phrases(&capture.sub),
        HirKind::Alternation(branches) => branches.iter().flat_map(phrases).collect(),
        HirKind::Concat(parts) => {
            let shortest = |phrases: &Vec<String>| phrases.iter().map(String::len).min();
            parts.iter().map(phrases).max_by_key(shortest).unwrap_or_default()
        }
        _ => vec![String::new()],
    }
}

/// A word at either end may be a value, and a class is named without its package.
fn forms(phrase: &str) -> impl Iterator<Item = &str> {
    let without_first = phrase.split_once(' ').map(|(_, rest)| rest);
    let without_last = phrase.rsplit_once(' ').map(|(rest, _)| rest);
    let shorter = [without_first, without_last].into_iter().flatten();
    let class = phrase.rsplit_once('.').map(|(_, name)| name).filter(|_| !phrase.contains(' '));
    let shorter = shorter.filter(|rest| 2 * rest.len() > phrase.len());
    [phrase].into_iter().chain(shorter).chain(class).filter(|form| form.len() >= 4)
}

#[test]
fn a_pattern_is_found_only_in_code_that_has_its_words() {
    let code =
        r#"LOG.warn("Could not move {} to the archive of {}", a, b); log("Lost track of " + x);"#;
    for pattern in [
        r"Could not move \S+ to the archive",
        "Lost track of pid=",
        "(?:Lost track of|No sign of) x",
    ] {
        assert!(is_in(pattern, code), "{pattern}");
    }
    for pattern in [r"Could not move \S+ to the trash folder", "Lost all track of", r"\w+"] {
        assert!(!is_in(pattern, code), "{pattern}");
    }
}
