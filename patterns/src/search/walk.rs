//! A backtracking matcher for the simple regexes that most rules are: fixed text with runs of one
//! class between.
//!
//! It is written by hand because regex-automata alone costs 35% more instructions over a whole scan
//! of 14 MB of real logs (701 million against 520, by callgrind), and 6 MiB more memory.
//! It gives up after a few steps a byte; regex-automata then takes over, so no input can make it slow.

use std::ops::RangeInclusive;

use memchr::memmem::Finder;
use regex_automata::util::look::{Look, LookMatcher};
use regex_syntax::hir::{Class, Hir, HirKind, Repetition};

use super::pattern::{Slots, Start, slot};

/// Also bounds the depth of the stack, since a walk only ever moves on to a later step.
const MAX_STEPS: usize = 300;
const EFFORT_A_BYTE: usize = 8;
const LEAST_EFFORT: usize = 1000;
const LONG_RUN: RangeInclusive<usize> = 8..=64;

type ByteSet = [bool; 256];

/// With a plain tag, which is quicker to tell than one hidden in a field.
#[derive(Debug)]
#[repr(u8)]
enum Step {
    Text(Box<[u8]>),
    Run(Box<Run>),
    Look(Look),
    /// Note the position in this slot.
    Mark(usize),
    /// The same inside a choice, where the note must go if the walk comes back.
    MarkForNow(usize),
    /// Go on if the next byte is one of these, and failing that go to the given step.
    Either(Box<ByteSet>, usize),
    Jump(usize),
    Done,
}

/// Bytes of one class.
#[derive(Clone, Debug)]
struct Run {
    class: ByteSet,
    min: usize,
    max: usize,
    greedy: bool,
    /// What the rest of the pattern can start with.
    next: ByteSet,
    /// The rest can start with a byte of the class, so a shorter run may do.
    may_back_up: bool,
}

#[derive(Debug)]
pub(super) struct Walk {
    steps: Vec<Step>,
    opening: Opening,
}

/// How to find the next place at which a match may start.
#[derive(Debug)]
enum Opening {
    /// Only the very start will do.
    Start,
    Text(Box<Finder<'static>>),
    /// A long run, such as a hash, comes after this many bytes. Most text can be leapt over.
    LongRun(usize, Box<Run>),
    Byte(Box<ByteSet>),
}

#[derive(Debug, PartialEq)]
pub(super) struct GaveUp;

impl Walk {
    /// None for a regex that repeats a group, or has a class of more than bytes.
    pub fn new(regex: &Hir) -> Option<Walk> {
        let mut steps = Vec::new();
        add(regex, &mut steps)?;
        steps.push(Step::Done);
        let mut firsts = vec![[true; 256]; steps.len()];
        for at in (0..steps.len()).rev() {
            let union = |a: &ByteSet, b: &ByteSet| std::array::from_fn(|byte| a[byte] | b[byte]);
            firsts[at] = match &mut steps[at] {
                Step::Text(text) => std::array::from_fn(|byte| byte == usize::from(text[0])),
                Step::Run(run) => {
                    run.next = firsts[at + 1];
                    run.may_back_up = (0..256).any(|byte| run.class[byte] && run.next[byte]);
                    if run.min == 0 { union(&run.class, &run.next) } else { run.class }
                }
                Step::Look(_) | Step::Mark(_) | Step::MarkForNow(_) => firsts[at + 1],
                Step::Either(next, other) => {
                    **next = firsts[at + 1];
                    union(next, &firsts[*other])
                }
                Step::Jump(to) => firsts[*to],
                Step::Done => [true; 256],
            };
        }
        Some(Walk { opening: Opening::new(&steps, firsts[0]), steps })
    }

    /// Whether it matches. If so, `slots` has the match that the regex crate would give.
    pub fn find(&self, text: &[u8], start: Start, slots: &mut Slots) -> Result<bool, GaveUp> {
        let effort = LEAST_EFFORT + EFFORT_A_BYTE * text.len();
        let mut walker = Walker { steps: &self.steps, text, slots, effort };
        let mut from = match start {
            Start::At(at) => return walker.start_at(at),
            Start::From(at) => at,
        };
        while let Some(rest) = text.get(from..) {
            from += self.opening.find(rest, from).unwrap_or(rest.len());
            if walker.start_at(from)? {
                return Ok(true);
            }
            from += 1;
        }
        Ok(false)
    }
}

impl Opening {
    fn new(steps: &[Step], first: ByteSet) -> Opening {
        let mut offset = 0;
        for step in steps {
            match step {
                Step::Look(Look::Start) => return Opening::Start,
                Step::Mark(_) | Step::Look(_) => {}
                Step::Text(text) if offset == 0 => {
                    return Opening::Text(Box::new(Finder::new(&**text).into_owned()));
                }
                Step::Run(run) if LONG_RUN.contains(&run.min) => {
                    return Opening::LongRun(offset, run.clone());
                }
                Step::Run(run) if run.min == run.max => offset += run.min,
                _ => break,
            }
        }
        Opening::Byte(Box::new(first))
    }

    /// In `text`, which is the record from `from` on.
    fn find(&self, text: &[u8], from: usize) -> Option<usize> {
        match self {
            Opening::Start => (from == 0).then_some(0),
            Opening::Text(finder) => finder.find(text),
            Opening::Byte(first) => text.iter().position(|byte| first[usize::from(*byte)]),
            Opening::LongRun(offset, run) => {
                let mut start = 0;
                loop {
                    let window = text.get(start + offset..)?.get(..run.min)?;
                    match window.iter().rposition(|byte| !run.holds(*byte)) {
                        Some(misfit) => start += misfit + 1,
                        None => return Some(start),
                    }
                }
            }
        }
    }
}

fn add(regex: &Hir, steps: &mut Vec<Step>) -> Option<()> {
    match regex.kind() {
        HirKind::Empty => {}
        HirKind::Literal(literal) => steps.push(Step::Text(literal.0.clone())),
        HirKind::Class(_) => steps.push(run(regex, 1, Some(1), true)?),
        HirKind::Look(look) => steps.push(Step::Look(Look::from_repr(look.as_repr())?)),
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| add(part, steps))?,
        HirKind::Capture(capture) => {
            steps.push(Step::Mark(2 * capture.index as usize));
            add(&capture.sub, steps)?;
            steps.push(Step::Mark(2 * capture.index as usize + 1));
        }
        HirKind::Alternation(branches) => add_choice(branches, steps)?,
        HirKind::Repetition(Repetition { min, max, greedy, sub }) => {
            match (run(sub, *min, *max, *greedy), min, max) {
                (Some(run), ..) => steps.push(run),
                (None, 0, Some(1)) if *greedy => add_choice([&**sub, &Hir::empty()], steps)?,
                (None, 0, Some(1)) => add_choice([&Hir::empty(), &**sub], steps)?,
                (None, ..) => return None,
            }
        }
    }
    (steps.len() < MAX_STEPS).then_some(())
}

fn add_choice<'h>(
    branches: impl IntoIterator<Item = &'h Hir>,
    steps: &mut Vec<Step>,
) -> Option<()> {
    let (mut branches, mut exits, first) = (branches.into_iter().peekable(), vec![], steps.len());
    while let Some(branch) = branches.next() {
        if branches.peek().is_none() {
            add(branch, steps)?;
            break;
        }
        let fork = steps.len();
        steps.push(Step::Done);
        add(branch, steps)?;
        exits.push(steps.len());
        steps.push(Step::Done);
        steps[fork] = Step::Either(Box::new([true; 256]), steps.len());
    }
    for step in &mut steps[first..] {
        if let Step::Mark(index) = *step {
            *step = Step::MarkForNow(index);
        }
    }
    for exit in exits {
        steps[exit] = Step::Jump(steps.len());
    }
    Some(())
}

/// None unless `of` matches exactly one byte.
fn run(of: &Hir, min: u32, max: Option<u32>, greedy: bool) -> Option<Step> {
    let bytes: Vec<u8> = match of.kind() {
        HirKind::Literal(literal) if literal.0.len() == 1 => literal.0.to_vec(),
        HirKind::Class(class) => {
            let class = match class {
                Class::Bytes(class) => class.clone(),
                Class::Unicode(class) => class.to_byte_class()?,
            };
            class.iter().flat_map(|range| range.start()..=range.end()).collect()
        }
        _ => return None,
    };
    let mut class = [false; 256];
    bytes.iter().for_each(|byte| class[usize::from(*byte)] = true);
    Some(Step::Run(Box::new(Run {
        class,
        min: min as usize,
        max: max.map_or(usize::MAX, |max| max as usize),
        greedy,
        next: [true; 256],
        may_back_up: true,
    })))
}

impl Run {
    /// How long the run at the front of `text` can be.
    #[inline(always)]
    fn longest(&self, text: &[u8]) -> usize {
        let text = &text[..text.len().min(self.max)];
        let mut length = 0;
        for bytes in text.as_chunks::<8>().0 {
            match bytes.iter().position(|byte| !self.holds(*byte)) {
                Some(more) => return length + more,
                None => length += bytes.len(),
            }
        }
        length + text[length..].iter().take_while(|byte| self.holds(**byte)).count()
    }

    #[inline(always)]
    fn holds(&self, byte: u8) -> bool {
        self.class[usize::from(byte)]
    }
}

fn may_come(first: &ByteSet, text: &[u8]) -> bool {
    text.first().is_none_or(|byte| first[usize::from(*byte)])
}

/// Inlined, its many cases would be prepared for at every step.
#[inline(never)]
fn holds_at(look: Look, text: &[u8], at: usize) -> bool {
    LookMatcher::new().matches(look, text, at)
}

struct Walker<'a> {
    steps: &'a [Step],
    text: &'a [u8],
    slots: &'a mut Slots,
    /// What is left of it.
    effort: usize,
}

impl Walker<'_> {
    fn start_at(&mut self, at: usize) -> Result<bool, GaveUp> {
        self.slots[0] = slot(at);
        self.walk(0, at)
    }

    fn spend(&mut self, effort: usize) -> Result<(), GaveUp> {
        self.effort = self.effort.checked_sub(effort).ok_or(GaveUp)?;
        Ok(())
    }

    /// Whether the steps from `step` on match the text from `at` on.
    fn walk(&mut self, mut step: usize, mut at: usize) -> Result<bool, GaveUp> {
        self.spend(1)?;
        let Walker { steps, text, .. } = *self;
        loop {
            let rest = &text[at..];
            step += 1;
            match &steps[step - 1] {
                Step::Text(fixed) if rest.starts_with(fixed) => at += fixed.len(),
                Step::Look(look) if holds_at(*look, text, at) => {}
                Step::Text(_) | Step::Look(_) => return Ok(false),
                Step::Run(run) => {
                    let longest = run.longest(rest);
                    self.spend(longest)?;
                    if longest < run.min {
                        return Ok(false);
                    } else if longest > run.min && run.may_back_up {
                        return self.try_lengths(run, longest, step, at);
                    }
                    at += longest;
                }
                Step::Mark(index) => self.slots[*index] = slot(at),
                Step::MarkForNow(index) => {
                    let before = std::mem::replace(&mut self.slots[*index], slot(at));
                    let matches = self.walk(step, at)?;
                    if !matches {
                        self.slots[*index] = before;
                    }
                    return Ok(matches);
                }
                Step::Either(next, _) if may_come(next, rest) && self.walk(step, at)? => {
                    return Ok(true);
                }
                Step::Either(_, to) | Step::Jump(to) => step = *to,
                Step::Done => {
                    self.slots[1] = slot(at);
                    return Ok(true);
                }
            }
        }
    }

    /// Tries the rest of the pattern after each length that the run at `at` can have.
    fn try_lengths(
        &mut self,
        run: &Run,
        longest: usize,
        step: usize,
        at: usize,
    ) -> Result<bool, GaveUp> {
        let text = self.text;
        let may_end = |end: &usize| may_come(&run.next, &text[*end..]);
        let mut ends = at + run.min..at + longest + 1;
        while let Some(end) = if run.greedy { ends.rfind(may_end) } else { ends.find(may_end) } {
            if self.walk(step, end)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
