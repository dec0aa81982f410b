//! The fast search against the naive one, on random logs cut at random places.

use fastrand::Rng;

use super::*;

/// Samples of every rule, some of them damaged, under several layouts.
fn random_log(rng: &mut Rng, samples: &[&str]) -> Vec<u8> {
    let mut log = Vec::new();
    let layouts =
        ["2024-03-05 10:00:00,000 INFO  [t] a.B: ", "24/03/05 10:00:01 ERROR a.B: ", "", "\t"];
    let layouts = &layouts[rng.usize(..3)..];
    for _ in 0..40 {
        let mut record = [layouts[rng.usize(..layouts.len())], samples[rng.usize(..samples.len())]]
            .concat()
            .into_bytes();
        match rng.u8(..10) {
            0 => record.truncate(rng.usize(..=record.len())),
            1 => record.insert(rng.usize(..=record.len()), rng.u8(..)),
            2 => record.make_ascii_lowercase(),
            3 => record.extend(b"\njava.io.IOException: x\n\tat a.B.c(B.java:1)\r"),
            4 => record.extend(samples[rng.usize(..samples.len())].as_bytes()),
            _ => {}
        }
        record.push(b'\n');
        log.extend(&record);
        if rng.u8(..4) == 0 {
            log.extend(String::from_utf8_lossy(&record).replacen(":00", ":07", 1).bytes());
        }
    }
    log.truncate(log.len() - rng.usize(..2));
    log
}

#[test]
fn the_fast_search_finds_what_the_naive_one_does_whatever_the_buffers() {
    let catalogue = Catalogue::builtin();
    let samples: Vec<&str> = catalogue.rules.iter().flat_map(|rule| rule.sample_texts()).collect();
    let mut total = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let log = random_log(&mut rng, &samples);
        let mut expected = Vec::new();
        reader("x.log").read_by(Catalogue::search_naively, &log, End::Final, &mut expected);
        expected.retain(|event| event.kind != EventKind::Fact(FactKind::LogAdvanced));
        total += expected.len();
        for largest in [7, 300, 100_000] {
            let events = read_in_steps(reader("x.log"), &log, End::More, || rng.usize(1..=largest));
            let difference = events.iter().zip(&expected).find(|(fast, naive)| fast != naive);
            assert_eq!(difference, None, "seed {seed}, steps up to {largest}");
            assert_eq!(events.len(), expected.len(), "seed {seed}, steps up to {largest}");
        }
    }
    assert!(total > 1000, "only {total} events were compared");
}

#[test]
fn arbitrary_bytes_are_read_to_their_end() {
    let parts: [&[u8]; 14] = [
        b"\n",
        b"\r",
        b"\0",
        b"\x1b[",
        b"\xff",
        b"2024-03-05 10:00:00",
        b"Mar  5 ",
        b" ERROR ",
        b"[",
        b"] ",
        b"{\"log\":\"",
        b"Z stdout ",
        b"\xe2\x82",
        b"OutOfMemoryError",
    ];
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let bytes: Vec<u8> =
            (0..60).flat_map(|_| parts[rng.usize(..parts.len())].to_vec()).collect();
        assert_eq!(
            reader("x").read(&bytes, End::Final, &mut Vec::new()),
            bytes.len(),
            "seed {seed}"
        );
        read_in_steps(reader("x"), &bytes, End::Idle, || rng.usize(1..40));
    }
}
