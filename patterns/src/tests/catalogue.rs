use crate::{Catalogue, Severity, Signature, UNRECOGNISED};

#[test]
fn every_sample_holds() {
    let results = Catalogue::builtin().test_samples(true);
    assert!(results.failures.is_empty(), "{}", results.failures.join("\n"));
    assert!(results.samples > results.rules);
}

#[test]
fn every_pattern_has_a_source_and_every_alarm_a_near_miss() {
    let catalogue = Catalogue::builtin();
    let is_logged = |it: &&Signature| !it.patterns.is_empty() && it.id != UNRECOGNISED;
    for signature in catalogue.signatures().filter(is_logged) {
        let Signature { id, source, incident, rejects, .. } = signature;
        let has_threshold =
            incident.count.is_some() || incident.lasting.is_some() || signature.measure.is_some();
        let can_alarm = !incident.never && (has_threshold || signature.severity > Severity::Info);
        assert!(!source.is_empty(), "`{id}` needs a `source`");
        assert!(!can_alarm || !rejects.is_empty(), "`{id}` needs a near miss under `rejects`");
    }
}

#[test]
fn links_and_notes_name_only_what_exists() {
    let catalogue = Catalogue::builtin();
    let links = catalogue.links().iter().flat_map(|link| [&link.causes, &link.effects]);
    let notes =
        catalogue.notes().iter().flat_map(|n| n.with.iter().chain(&n.root).chain([&n.without]));
    let families = catalogue.families();
    for name in links.chain(notes).flat_map(|selection| &selection.0) {
        let name = name.trim_start_matches('!');
        assert!(
            name == "*" || families.contains(name) || catalogue.signature(name).is_some(),
            "{name}"
        );
    }
}

fn own_file(id: &str, pattern: &str) -> [(String, String); 1] {
    let text = format!(
        "[[signature]]\nid = '{id}'\nfamily = 'audit'\ntitle = 't'\ncause = 'c'\nseverity = 'warning'\n\
         patterns = ['{pattern}']\nexplanation = 'e'\nadvice = []\n"
    );
    [("own.toml".to_owned(), text)]
}

#[test]
fn a_users_rule_replaces_the_built_in_one_of_its_id() {
    let catalogue = Catalogue::with_user_files(&own_file("disk-full", "(?i)quota hit")).unwrap();
    assert_eq!(catalogue.events_in("No space left on device"), []);
    assert_eq!(&*catalogue.events_in("QUOTA Hit")[0].rule, "disk-full");
}

#[test]
fn a_bad_pattern_is_refused_with_its_file_and_rule() {
    for (pattern, why) in [("(unclosed", "unclosed group"), (r"\d+", "fixed characters")] {
        let error = Catalogue::with_user_files(&own_file("mine", pattern)).unwrap_err().to_string();
        assert!(error.starts_with("own.toml: `mine`") && error.contains(why), "{error}");
    }
}

/// A signature's `rejects` hold only for it. These lines must pass them all.
#[test]
fn routine_lines_are_no_finding() {
    for line in include_str!("routine.txt").lines() {
        let events = Catalogue::builtin().events_in(line);
        let found = events.iter().find(|event| event.is_notable());
        assert!(found.is_none(), "{found:?}");
    }
}

#[test]
fn every_sample_fills_its_signatures_wording() {
    let (catalogue, mut unfilled) = (Catalogue::builtin(), Vec::new());
    let placeholder = regex::Regex::new(r"\{(\w+)\}").unwrap();
    for signature in catalogue.signatures() {
        let wording = format!("{} {} {}", signature.title, signature.cause, signature.explanation);
        let events = signature.matches.iter().flat_map(|sample| catalogue.events_in(sample.text()));
        for event in events.filter(|event| *event.rule == signature.id) {
            for name in placeholder.captures_iter(&wording).map(|found| found[1].to_owned()) {
                let field = if name == "duration" { "value" } else { &name };
                if name != "host" && event.fields.get(field).is_none() {
                    unfilled.push(format!("{}: {name}", signature.id));
                }
            }
        }
    }
    assert!(unfilled.is_empty(), "these need a fallback: {unfilled:?}");
}

#[test]
fn more_short_literals_than_one_pass_takes_are_all_found() {
    let files: Vec<_> =
        (10..60).flat_map(|n| own_file(&format!("r{n}"), &format!("(?i)x{n}y"))).collect();
    let catalogue = Catalogue::with_user_files(&files).unwrap();
    let log: String = (10..60).rev().map(|n| format!("a X{n}y\n")).collect();
    let rules: Vec<_> = catalogue.events_in(&log).into_iter().map(|event| event.rule).collect();
    assert_eq!(rules, (10..60).rev().map(|n| format!("r{n}")).collect::<Vec<_>>());
}
