use crate::Catalogue;

#[test]
fn every_sample_holds() {
    let results = Catalogue::builtin().test_samples(true);
    assert!(results.failures.is_empty(), "{}", results.failures.join("\n"));
    assert!(results.samples > results.rules);
}

/// aho-corasick's vectorised search takes few literals, and none that ignore case.
#[test]
fn few_literals_are_short() {
    let catalogue = Catalogue::builtin();
    let short: Vec<_> = catalogue.sieve.short_literals().collect();
    let texts: Vec<_> =
        short.iter().map(|l| (String::from_utf8_lossy(&l.bytes), l.caseless)).collect();
    assert!(short.len() <= 32 && short.iter().all(|literal| !literal.caseless), "{texts:?}");
}
