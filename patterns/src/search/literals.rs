//! Works out which fixed texts a regex cannot match without.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde::{Deserialize, Serialize};

use super::common::{GRAM, LONG, is_common};

/// More spellings than this are not worth searching for.
const MAX_ALTERNATIVES: usize = 24;
const MIN_LENGTH: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Literal {
    pub bytes: Vec<u8>,
    /// The same text, but for the letters that may come in either case: those are capitals.
    upper: Vec<u8>,
}

impl Literal {
    pub fn is_at_start(&self, text: &[u8]) -> bool {
        let mut wanted = self.bytes.iter().zip(&self.upper).zip(text);
        wanted.all(|((lower, upper), byte)| byte == lower || byte == upper)
            && text.len() >= self.bytes.len()
    }

    /// Every spelling of its start, which is as much as holds `caseless` letters of either case.
    pub fn starts(&self, caseless: usize) -> Vec<Vec<u8>> {
        let mut starts = vec![Vec::new()];
        for (&lower, &upper) in self.bytes.iter().zip(&self.upper) {
            if lower != upper && starts.len() == 1 << caseless {
                break;
            }
            let cases = &[lower, upper][..if lower == upper { 1 } else { 2 }];
            let with = |start: &Vec<u8>, case: &u8| [start, &[*case][..]].concat();
            starts = starts.iter().flat_map(|s| cases.iter().map(|case| with(s, case))).collect();
        }
        starts
    }
}

type Choice = Vec<Literal>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Required {
    /// Every match holds one of these.
    pub literals: Choice,
    /// Every match starts with one of them.
    pub leads: bool,
}

/// The best set of literals of which every match of `regex` holds one.
pub(crate) fn required(regex: &Hir) -> Option<Required> {
    let mut search = Search {
        run: vec![Literal::default()],
        at_start: true,
        best: Required::default(),
        merit: 0,
    };
    search.walk(regex);
    search.end_run();
    (shortest(&search.best.literals) >= MIN_LENGTH).then_some(search.best)
}

/// Walks a regex from left to right, spelling out each run of fixed text.
struct Search {
    run: Choice,
    at_start: bool,
    best: Required,
    merit: usize,
}

impl Search {
    fn walk(&mut self, regex: &Hir) {
        match regex.kind() {
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.walk(part)),
            HirKind::Capture(capture) => self.walk(&capture.sub),
            HirKind::Repetition(repeat) if repeat.min > 0 => {
                // One repeat touches what comes before, and one what comes after.
                match spellings(&repeat.sub) {
                    Some(once) => {
                        self.extend(&once);
                        self.end_run();
                        self.extend(&once);
                    }
                    None => self.interrupt(required(&repeat.sub)),
                }
            }
            _ => match (spellings(regex), regex.kind()) {
                (Some(texts), _) => self.extend(&texts),
                (None, HirKind::Alternation(branches)) => {
                    let each: Option<Vec<Required>> = branches.iter().map(required).collect();
                    self.interrupt(each.map(|each| Required {
                        leads: each.iter().all(|branch| branch.leads),
                        literals: each.into_iter().flat_map(|branch| branch.literals).collect(),
                    }));
                }
                (None, _) => self.end_run(),
            },
        }
    }

    fn extend(&mut self, endings: &[Literal]) {
        // Branching a run that is already selective only makes more to search for.
        if endings.len() > 1 && rarity(&self.run) >= 13
            || self.run.len() * endings.len() > MAX_ALTERNATIVES
        {
            self.end_run();
        }
        self.run = product(&self.run, endings);
    }

    fn interrupt(&mut self, inner: Option<Required>) {
        let is_first = self.at_start && self.run.iter().all(|literal| literal.bytes.is_empty());
        self.end_run();
        let inner = inner.unwrap_or_default();
        self.offer(inner.literals, is_first && inner.leads);
    }

    fn end_run(&mut self) {
        let run = std::mem::replace(&mut self.run, vec![Literal::default()]);
        self.offer(run, self.at_start);
        self.at_start = false;
    }

    fn offer(&mut self, literals: Choice, leads: bool) {
        let length = shortest(&literals);
        if length < MIN_LENGTH || length < LONG && self.merit > length {
            return;
        }
        // Long enough for the prefilter's table, then rare, then at the start of the match.
        let rarity = rarity(&literals);
        let lead = if leads && rarity >= 4 { 12 } else { 0 };
        let merit = if length < LONG { length } else { LONG + rarity + lead };
        if merit > self.merit {
            (self.best, self.merit) = (Required { literals, leads }, merit);
        }
    }
}

fn shortest(choice: &[Literal]) -> usize {
    choice.iter().map(|literal| literal.bytes.len()).min().unwrap_or(0)
}

/// How many stretches of the least telling literal are not common in logs.
fn rarity(choice: &[Literal]) -> usize {
    let rare_grams =
        |literal: &Literal| literal.bytes.windows(GRAM).filter(|gram| !is_common(gram)).count();
    choice.iter().map(rare_grams).min().unwrap_or(0)
}

fn product(starts: &[Literal], endings: &[Literal]) -> Choice {
    let join = |start: &Literal, ending: &Literal| Literal {
        bytes: [&start.bytes[..], &ending.bytes[..]].concat(),
        upper: [&start.upper[..], &ending.upper[..]].concat(),
    };
    starts.iter().flat_map(|start| endings.iter().map(move |ending| join(start, ending))).collect()
}

/// Every text that `regex` can match, if there are few.
fn spellings(regex: &Hir) -> Option<Choice> {
    let exact = |bytes: &[u8]| Literal { bytes: bytes.to_vec(), upper: bytes.to_vec() };
    let texts = match regex.kind() {
        HirKind::Empty | HirKind::Look(_) => vec![Literal::default()],
        HirKind::Literal(literal) => vec![exact(&literal.0)],
        HirKind::Class(class) => {
            let class = match class {
                Class::Bytes(class) => class.clone(),
                Class::Unicode(class) => class.to_byte_class()?,
            };
            let bytes: Vec<u8> = class.iter().flat_map(|r| r.start()..=r.end()).take(4).collect();
            match bytes[..] {
                [a, b] if a.eq_ignore_ascii_case(&b) => {
                    vec![Literal { bytes: vec![b], upper: vec![a] }]
                }
                [_] | [_, _] | [_, _, _] => bytes.iter().map(|byte| exact(&[*byte])).collect(),
                _ => return None,
            }
        }
        HirKind::Capture(capture) => spellings(&capture.sub)?,
        HirKind::Repetition(repeat) if repeat.min == 0 && repeat.max == Some(1) => {
            [vec![Literal::default()], spellings(&repeat.sub)?].concat()
        }
        HirKind::Repetition(_) => return None,
        HirKind::Alternation(branches) => {
            branches.iter().map(spellings).collect::<Option<Vec<_>>>()?.concat()
        }
        HirKind::Concat(parts) => {
            parts.iter().try_fold(vec![Literal::default()], |so_far, part| {
                Some(product(&so_far, &spellings(part)?))
                    .filter(|all| all.len() <= MAX_ALTERNATIVES)
            })?
        }
    };
    (texts.len() <= MAX_ALTERNATIVES).then_some(texts)
}
