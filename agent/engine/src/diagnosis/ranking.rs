//! Ranks the roots of one outage by what each explains.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::{Blames, Confidence, Daemon, Join, Level, Severity, Trait};

use super::callers;
use super::causes::Cause;
use super::context::Context;
use super::symptom::Symptom;

#[derive(Clone)]
pub struct Ranking<'s, 'a> {
    /// From cause to effect.
    pub members: Vec<&'s Symptom<'a>>,
    pub root: &'s Symptom<'a>,
    /// All that have no cause, the likeliest first.
    pub roots: Vec<&'s Symptom<'a>>,
    /// The worst thing that came of the root, if it is of another family.
    pub outcome: Option<&'s Symptom<'a>>,
    /// That of the weakest step from the root to the outcome.
    pub confidence: Option<Confidence>,
    /// A measurement that was taken during the measurer's own trouble.
    pub misjudged: Option<&'s Symptom<'a>>,
}

/// How much a symptom matters to the person who is woken.
pub fn weight(symptom: &Symptom) -> (bool, Severity, bool, bool) {
    let is_own_word =
        !symptom.has(Trait::Departure) && symptom.group.fields.get("quoted").is_none();
    (symptom.alarming, symptom.group.severity, symptom.is_death(), is_own_word)
}

/// What a root leads to.
#[derive(Default)]
struct Reach<'s> {
    worst: (bool, Severity),
    victims: BTreeSet<(Daemon, Option<&'s str>, Option<u16>)>,
    has_other_effects: bool,
}

/// The same trouble as `root` in the service that it calls, if several of its callers have it.
fn upstream<'s, 'a>(
    root: &'s Symptom<'a>,
    set: &[usize],
    symptoms: &'s [Symptom<'a>],
    context: &Context,
) -> &'s Symptom<'a> {
    let alike =
        set.iter().map(|at| &symptoms[*at]).filter(|it| it.signature.id == root.signature.id);
    let is_called = |it: &&Symptom| {
        let role = context
            .role(it.process.role)
            .filter(|role| role.single && role.name != root.process.role);
        let callers = alike
            .clone()
            .filter(|caller| role.is_some_and(|role| role.callers.contains(&caller.process.role)));
        // A service logs the exception that it sends back.
        it.exception.is_some()
            && BTreeSet::from_iter(callers.map(|it| it.process.key())).len() > 2
            && it.process.role != Daemon::Master
    };
    alike.clone().find(is_called).filter(|_| !root.is_vague()).unwrap_or(root)
}

impl<'s, 'a> Ranking<'s, 'a> {
    pub fn new(
        set: &[usize],
        symptoms: &'s [Symptom<'a>],
        causes: &[Option<Cause>],
        context: &Context,
    ) -> Self {
        let ancestry = |at: usize| std::iter::successors(causes[at], |cause| causes[cause.index]);
        let root_of = |at: usize| ancestry(at).last().map_or(at, |cause| cause.index);
        let mut reaches: BTreeMap<usize, Reach> = BTreeMap::new();
        for (root, effect) in set.iter().map(|at| (root_of(*at), &symptoms[*at])) {
            let reach = reaches.entry(root).or_default();
            reach.worst = reach.worst.max((effect.alarming, effect.group.severity));
            reach.victims.insert(effect.process.key());
            reach.has_other_effects |= symptoms[root].family() != effect.family();
        }
        let count =
            callers::counted(reaches.keys().map(|at| &symptoms[*at]).filter(|it| it.is_unknown()));
        let is_borne_out = |root: &Symptom| {
            root.is_unknown() && root.callees.iter().any(|it| count(&it.process) > 1)
        };
        let mut roots = Vec::from_iter(reaches.keys().copied());
        roots.sort_by_cached_key(|at| {
            let (reach, root) = (&reaches[at], &symptoms[*at]);
            // That a server went says less than anything which may be why.
            let is_own = root.callees.is_empty() && !root.is_unknown();
            // Of records that no signature knows, those that blame one process say the most.
            let is_telling =
                (!root.has(Trait::Departure), !root.is_vague(), is_own, is_borne_out(root));
            let explains =
                (reach.has_other_effects && !root.has(Trait::Departure), reach.victims.len());
            (Reverse((reach.worst, explains.0, is_telling, explains.1)), *at)
        });
        // Where several daemons have one fault, the outage began with the first of them.
        let best = &symptoms[roots[0]];
        let is_alike = |at: &usize| {
            let other = &symptoms[*at];
            other.alarming && other.fails_like(best)
        };
        let earliest = roots.iter().copied().filter(is_alike).min().unwrap_or(roots[0]);
        let first = upstream(&symptoms[earliest], set, symptoms, context);

        // Several threads report one pause: the most telling of them speaks for it.
        let is_twin =
            |other: &&Symptom| other.family() == first.family() && other.process.is(&first.process);
        let telling = |twin: &&Symptom| {
            let says_why = twin.is_vague()
                && (twin.exception.is_some() || twin.group.fields.get("reason").is_some());
            // The `.out` file may repeat a message without its exception.
            let is_first_cause = twin.signature.id == first.signature.id
                && (std::ptr::eq(*twin, first) || first.group.first.is_none())
                && !first.is_vague()
                && first.signature.measure.is_none();
            Reverse((
                twin.process.role != Daemon::Unknown,
                is_first_cause,
                !twin.is_vague(),
                twin.level == Level::Fatal && !twin.is_vague(),
                weight(twin),
                says_why,
                twin.exception.is_some(),
                twin.signature.priority,
            ))
        };
        let root = set
            .iter()
            .map(|at| &symptoms[*at])
            .filter(is_twin)
            .min_by_key(telling)
            .unwrap_or(first);

        let effects = set.iter().copied().filter(|at| {
            let effect = &symptoms[*at];
            let follows = symptoms[root_of(*at)].family() == root.family();
            let is_anothers_death = effect.is_death() && !effect.process.is(&root.process);
            (effect.family() != root.family() || is_anothers_death)
                && (follows || effect.is_death())
        });
        let outcome = effects.filter(|at| symptoms[*at].alarming).min_by_key(|at| {
            let effect = &symptoms[*at];
            // That a server is down says more than any step on its way there.
            Reverse((effect.family() == "server-down", weight(effect), effect.signature.priority))
        });

        let mut members: Vec<usize> = set.to_vec();
        members.sort_by_cached_key(|at| {
            // Whatever the clocks say, the root comes first.
            (!std::ptr::eq(&symptoms[*at], root), symptoms[*at].began(), ancestry(*at).count())
        });
        let is_misjudged = |at: &&usize| causes[**at].is_some_and(|it| it.join == Join::Observer);
        Ranking {
            misjudged: set.iter().find(is_misjudged).map(|at| &symptoms[*at]),
            members: members.into_iter().map(|at| &symptoms[at]).collect(),
            root,
            roots: roots.into_iter().map(|at| &symptoms[at]).collect(),
            outcome: outcome.map(|at| &symptoms[at]),
            confidence: outcome.and_then(|at| ancestry(at).map(|cause| cause.confidence).min()),
        }
    }

    /// One symptom alone.
    pub fn of(root: &'s Symptom<'a>) -> Self {
        let (members, roots) = (vec![root], vec![root]);
        Ranking { members, root, roots, outcome: None, confidence: None, misjudged: None }
    }

    /// The failed call that `root` is, or that its record gives as the cause.
    pub fn call_in(&self, root: &'s Symptom<'a>) -> Option<&'s Symptom<'a>> {
        let leaves_it_open = root.is_vague() || root.has(Trait::SharedService);
        // Of repeats that were folded, only the first has kept its line.
        let is_repeated = |it: &Symptom| {
            it.group.count > 1
                && it.file == root.file
                && it.exception.is_some()
                && it.exception == root.exception
                && it.gap_to(root).is_zero()
        };
        let is_inside = |it: &&Symptom| {
            leaves_it_open
                && (root.is_in_record_of(it) || it.is_in_record_of(root) || is_repeated(it))
        };
        let inside = self.members.iter().copied().filter(is_inside);
        // Its own record may not say which of a role it blames.
        let blames_alike = |it: &&Symptom| {
            matches!(root.signature.blames, Some(Blames::Role(_)))
                && it.signature.blames == root.signature.blames
        };
        let later = self.members.iter().copied().filter(blames_alike);
        [root].into_iter().chain(inside).chain(later).find(|it| !it.callees.is_empty())
    }

    pub fn is_alarming(&self) -> bool {
        self.members.iter().any(|member| member.alarming)
    }
}
