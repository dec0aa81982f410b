//! A pattern's walk against the regex crate: the same match, with the same groups.

use fastrand::Rng;

use crate::Catalogue;
use crate::search::{Pattern, Start};

/// Returns whether it matched.
fn compare(pattern: &Pattern, text: &[u8], start: Start) -> bool {
    let (walked, wanted) = (pattern.find(text, start), pattern.find_by_regex(text, start));
    assert_eq!(walked, wanted, "{pattern:?} on {:?}, {start:?}", String::from_utf8_lossy(text));
    wanted.is_some()
}

fn random_regex(rng: &mut Rng, depth: u8) -> String {
    const ATOMS: [&str; 10] = ["a", "b", "ab", "1", ",", ".", r"\w", r"\S", "[^a\n]", "[ab]"];
    const REPEATS: [&str; 11] = ["", "", "", "?", "??", "*", "*?", "+", "+?", "{2,3}", "{8}"];
    let part = |rng: &mut Rng| match rng.u8(..10) {
        0 => ["^", "$", r"\b", r"\B", r"\A"][rng.usize(..5)].to_owned(),
        1..=3 if depth > 0 => {
            let branches: Vec<_> =
                (0..rng.u8(1..3)).map(|_| random_regex(rng, depth - 1)).collect();
            let (open, repeat) = (["(", "(?:"][rng.usize(..2)], REPEATS[rng.usize(..6)]);
            format!("{open}{}){repeat}", branches.join("|"))
        }
        _ => [ATOMS[rng.usize(..ATOMS.len())], REPEATS[rng.usize(..REPEATS.len())]].concat(),
    };
    (0..rng.u8(..4)).map(|_| part(rng)).collect()
}

#[test]
fn random_regexes_match_alike() {
    let mut matches = 0;
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let pattern = Pattern::new(&random_regex(&mut rng, 2));
        for _ in 0..20 {
            let text: Vec<u8> = (0..rng.u8(..30)).map(|_| b"aaabb1, \n"[rng.usize(..9)]).collect();
            let at = rng.usize(..=text.len());
            for start in [Start::From(0), Start::From(at), Start::At(at)] {
                matches += usize::from(compare(&pattern, &text, start));
            }
        }
    }
    assert!((50_000..170_000).contains(&matches), "{matches} of 180,000 matched");
}

#[test]
fn built_in_patterns_match_their_damaged_samples_alike() {
    let (catalogue, mut rng, mut matches) = (Catalogue::builtin(), Rng::with_seed(1), 0);
    for rule in &catalogue.rules {
        for sample in rule.samples().0.iter().flat_map(|sample| [sample.text(); 6]) {
            let mut text = sample.repeat(rng.usize(1..3)).into_bytes();
            text.insert(rng.usize(..text.len()), b" ,.1x\n"[rng.usize(..6)]);
            for pattern in rule.patterns.iter().chain(&rule.unless) {
                matches += usize::from(compare(pattern, &text, Start::From(0)));
            }
        }
    }
    assert!(matches > 2000, "only {matches} matched");
}

/// Left to itself, a walk would back up here some 10^14 times.
#[test]
fn a_walk_that_backs_up_too_much_is_given_to_the_regex_crate() {
    let pattern = Pattern::new("(a.*)a.*a.*a.*a.*b");
    let mut text = vec![b'a'; 10_000];
    assert!(!compare(&pattern, &text, Start::From(0)));
    text[5] = b'b';
    assert!(compare(&pattern, &text, Start::From(0)));
}
