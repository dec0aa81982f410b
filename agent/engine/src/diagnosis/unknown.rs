//! Records that no signature knows. A template is suspect when it is new and comes just before a
//! failure, and noise when it was always there.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Daemon, Level, Severity, Time, Trait};

use super::alarms::{corroborated, holds_up_start, is_local_fault};
use super::callers;
use super::context::{CLOCK_SLACK, Context, THREAD_SLACK};
use super::ranking::Ranking;
use super::scope::Scope;
use super::symptom::Symptom;

/// A template that was logged this long before a failure, or after it, does not come with it.
const BASELINE: Duration = Duration::from_secs(10 * 60);
/// A cause is looked for this far back; a bare warning only as far as `JUST_BEFORE`.
const BEFORE: Duration = Duration::from_secs(2 * 60);
const JUST_BEFORE: Duration = Duration::from_secs(5);
/// A new error that goes on for this long, this often, calls for a person.
const PERSISTENT: (Duration, u64) = (Duration::from_secs(3600), 20);

pub struct Unknown<'a> {
    /// Those that call for nobody by themselves, in the order in which they began.
    pub symptoms: Vec<Symptom<'a>>,
    /// By role and template: when, and in which instance, each group of it began.
    seen: BTreeMap<(Daemon, &'a str), Vec<Occurrence>>,
}

type Occurrence = (Time, Option<usize>);

fn template<'a>(symptom: &Symptom<'a>) -> (Daemon, &'a str) {
    (symptom.process.role, symptom.group.fields.get("shape").unwrap_or_default())
}

impl<'a> Unknown<'a> {
    /// Judges the unknown among `symptoms`, and leaves only those that call for a person or may
    /// explain a death.
    pub fn take_from(symptoms: &mut Vec<Symptom<'a>>, context: &Context) -> Unknown<'a> {
        let mut unknown = Unknown { symptoms: Vec::new(), seen: BTreeMap::new() };
        for symptom in symptoms.iter().filter(|symptom| symptom.is_unknown()) {
            let began = symptom.began().map(|began| (began, symptom.process.instance));
            unknown.seen.entry(template(symptom)).or_default().extend(began);
        }
        for symptom in symptoms.iter_mut().filter(|it| it.is_unknown() && it.level < Level::Fatal) {
            symptom.alarming = match symptom.alarming {
                true => !unknown.was_always_there(symptom, context),
                false => {
                    unknown.is_new_and_persistent(symptom, context)
                        || holds_up_start(symptom, context)
                }
            };
        }
        let is_new = Vec::from_iter(symptoms.iter().map(|it| unknown.is_new(it, context)));
        let new = Vec::from_iter((0..symptoms.len()).filter(|at| is_new[*at]));
        let local = Vec::from_iter(new.iter().copied().filter(|at| is_local_fault(&symptoms[*at])));
        let agreeing = callers::agreeing(symptoms, &is_new, context);
        for at in [local, corroborated(symptoms, &new), agreeing].concat() {
            symptoms[at].alarming = true;
        }
        unknown.symptoms = symptoms.extract_if(.., |it| it.is_unknown() && !it.alarming).collect();
        unknown.name_suspects(symptoms, context);
        unknown
    }

    /// Whether it is a warning or worse that a running daemon had not logged before.
    fn is_new(&self, symptom: &Symptom, context: &Context) -> bool {
        let had_settled = |began: Time| {
            let own = symptom.process.instance.map(|own| context.instance(own));
            own.is_some_and(|own| match own.ready {
                Some(ready) => ready < began,
                None => self.absent_for(symptom, context) >= Some(BASELINE),
            })
        };
        symptom.is_unknown()
            && symptom.level >= Level::Warn
            && symptom.process.role.is_server()
            && !symptom.suppressed
            && symptom.began().is_some_and(|at| had_settled(at) && !self.is_routine(symptom, at))
    }

    fn name_suspects(&mut self, symptoms: &mut Vec<Symptom<'a>>, context: &Context) {
        let explained = symptoms.iter().filter(|it| it.is_last_words() && it.exception.is_some());
        let mut done = BTreeSet::from_iter(explained.map(|it| it.process.instance).chain([None]));
        let mut suspects = BTreeSet::new();
        for death in symptoms.iter_mut().filter(|it| it.alarming && it.is_last_words()) {
            if death.is_vague() && done.insert(death.process.instance) {
                death.suspect = self.suspect_of(death, context).map(|it| it.group.key);
                suspects.extend(death.suspect);
            }
        }
        symptoms.extend(self.symptoms.extract_if(.., |it| suspects.contains(&it.group.key)));
        symptoms.sort_by_cached_key(Symptom::order);
    }

    fn suspect_of(&self, failure: &Symptom, context: &Context) -> Option<&Symptom<'a>> {
        let suspects =
            self.symptoms.iter().filter_map(|it| Some((self.suspicion(it, failure, context)?, it)));
        suspects.min_by_key(|(suspicion, it)| (*suspicion, it.order())).map(|(_, it)| it)
    }

    /// How long its log had gone on without it.
    fn absent_for(&self, symptom: &Symptom, context: &Context) -> Option<Duration> {
        let begin = context.instance(symptom.process.instance?).log.begin?;
        Some(self.seen.get(&template(symptom))?.first()?.0.since(begin))
    }

    fn was_always_there(&self, symptom: &Symptom, context: &Context) -> bool {
        let lasted = symptom.span.map(|(began, last)| last.since(began));
        lasted >= Some(BASELINE) && self.absent_for(symptom, context).is_some_and(|it| it < BEFORE)
    }

    fn is_new_and_persistent(&self, symptom: &Symptom, context: &Context) -> bool {
        let Some((began, last)) = symptom.span else { return false };
        symptom.level == Level::Error
            && symptom.exception.is_some()
            && symptom.process.role.is_server()
            && !symptom.suppressed
            && symptom.scope == Scope::Own
            && last.since(began) >= PERSISTENT.0
            && symptom.group.count >= PERSISTENT.1
            && !self.is_routine(symptom, began)
            && self.absent_for(symptom, context) >= Some(PERSISTENT.0 / 2)
    }

    /// Whether its process logged the like long before `time`, or others of its role do at other times.
    fn is_routine(&self, symptom: &Symptom, time: Time) -> bool {
        let seen = self.seen.get(&template(symptom)).map_or(&[][..], Vec::as_slice);
        let mut apart = seen.iter().filter(|(began, _)| began.abs_diff(time) > BASELINE);
        let is_own = |(began, instance): &(Time, Option<usize>)| {
            *instance == symptom.process.instance && *began < time
        };
        // An error that ends every start is no routine.
        apart.clone().any(is_own) || symptom.level < Level::Error && apart.nth(1).is_some()
    }

    /// The record that says why, where the root of an outage does not, filed by what it mentions.
    pub fn cause_of(&self, ranking: &Ranking<'_, 'a>, context: &'a Context) -> Option<Symptom<'a>> {
        let root = ranking.root;
        if root.is_unknown() {
            return filed(root, true, context);
        }
        if !root.is_vague() && root.callees.is_empty() || root.has(Trait::Departure) {
            return None;
        }
        let is_a_call = ranking.call_in(root).is_some();
        let says_why = root.exception.is_some() && !root.is_silent_end();
        match self.suspect_of(root, context) {
            Some(suspect) if !says_why || !root.callees.is_empty() => {
                filed(suspect, true, context).or_else(|| Some(suspect.clone()))
            }
            _ if root.is_silent_end() || is_a_call => None,
            _ => filed(root, false, context)
                .filter(|it| it.family() != root.family() || it.setting(context).is_some()),
        }
    }

    /// How likely `suspect` is to be the cause of `failure`: the lowest is the likeliest.
    fn suspicion(
        &self,
        suspect: &Symptom,
        failure: &Symptom,
        context: &Context,
    ) -> Option<impl Ord + Copy + use<>> {
        let is_in_callee = failure
            .callees
            .iter()
            .any(|it| it.process.stream.is_some() && it.process.stream == suspect.process.stream);
        let is_in_own_log = failure.callees.is_empty()
            && suspect.process.stream == failure.process.stream
            && suspect.process.instance == failure.process.instance;
        if !is_in_callee && !is_in_own_log || suspect.process.stream.is_none() {
            return None;
        }
        let lead = match suspect.span.zip(failure.began()) {
            Some(((began, _), failed)) => {
                let ready = suspect.process.instance.and_then(|it| context.instance(it).ready);
                let did_no_harm = ready.is_some_and(|ready| began < ready && ready < failed);
                if began > failed + THREAD_SLACK || did_no_harm || self.is_routine(suspect, failed)
                {
                    return None;
                }
                failed.since(began)
            }
            None => Duration::ZERO,
        };
        let (is_error, has_exception) =
            (suspect.level >= Level::Error, suspect.exception.is_some());
        let has_message = failure.group.fields.get("reason").is_some()
            || failure.signature.patterns.is_empty() && failure.level >= Level::Error;
        let reach = match (is_error, has_exception) {
            // A busy daemon logs something before every failure, so another's needs the most.
            (true, true) if is_in_callee || failure.is_silent_end() => CLOCK_SLACK,
            _ if is_in_callee || failure.is_silent_end() => None?,
            (true, true) => BEFORE,
            (false, true) => CLOCK_SLACK,
            _ if has_message || !failure.has(Trait::Fatal) => None?,
            (true, false) => CLOCK_SLACK,
            (false, false) if suspect.level == Level::Warn => JUST_BEFORE,
            (false, false) => None?,
        };
        // Of those that come with the failure the first is its cause; of earlier ones, the latest.
        let earlier = (lead > CLOCK_SLACK).then_some(lead);
        (lead <= reach).then_some((Reverse((has_exception, is_error)), earlier))
    }
}

/// `symptom` under the signature of the component that it belongs to.
pub fn filed<'a>(
    symptom: &Symptom<'a>,
    by_logger: bool,
    context: &'a Context,
) -> Option<Symptom<'a>> {
    let signature =
        context.catalogue.signature(&symptom.component(by_logger, context)?.signature)?;
    Some(Symptom {
        signature,
        shown_severity: symptom.shown_severity.min(Severity::Warning),
        ..symptom.clone()
    })
}
