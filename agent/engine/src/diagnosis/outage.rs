//! One outage, as far as it has been worked out: its symptoms, its root, its culprit and its end.

use std::collections::BTreeSet;
use std::time::Duration;

use regionwatch_patterns::{Confidence, Time, Trait};

use super::context::Context;
use super::culprit::{self, Blame, Ground};
use super::ranking::Ranking;
use super::recovery::{self, QUIET};
use super::related::RECURRENCE;
use super::symptom::Symptom;

pub struct Outage<'s, 'a> {
    pub context: &'s Context<'a>,
    pub ranking: &'s Ranking<'s, 'a>,
    /// From cause to effect.
    pub members: Vec<&'s Symptom<'a>>,
    pub root: &'s Symptom<'a>,
    /// The worst thing that came of the root.
    pub outcome: Option<&'s Symptom<'a>>,
    pub blame: Blame<'a>,
    /// How long it must be quiet to be over.
    quiet: Duration,
}

impl<'s, 'a> Outage<'s, 'a> {
    /// `cause` is an unknown record that says more than the ranking's root.
    pub fn new(
        ranking: &'s Ranking<'s, 'a>,
        cause: Option<&'s Symptom<'a>>,
        context: &'s Context<'a>,
    ) -> Self {
        let root = cause.unwrap_or(ranking.root);
        let is_replaced = |member: &Symptom| {
            cause.is_some() && member.is_unknown() && member.group.key == root.group.key
        };
        let others = ranking.members.iter().copied().filter(|member| !is_replaced(member));
        let members = Vec::from_iter(cause.into_iter().chain(others));
        let explained = Some(ranking.root).filter(|it| cause.is_some() && !is_replaced(it));
        let outcome = match explained {
            Some(death) if death.is_death() => Some(death),
            _ => ranking.outcome.or(explained),
        };
        // What comes back every hour is not over after a quiet quarter.
        let repeats = Vec::from_iter(
            members
                .iter()
                .filter(|it| it.signature.id == root.signature.id && it.process.is(&root.process)),
        );
        let gaps =
            repeats.windows(2).map(|pair| pair[0].gap_to(pair[1])).filter(|gap| *gap <= RECURRENCE);
        let quiet = gaps.max().map_or(QUIET, |gap| QUIET.max(gap + gap / 2));
        Outage {
            context,
            ranking,
            blame: culprit::blame(root, ranking, context),
            members,
            root,
            outcome,
            quiet,
        }
    }

    pub fn deaths(&self) -> impl Iterator<Item = &'s Symptom<'a>> + Clone {
        self.members.iter().copied().filter(|member| member.alarming && member.is_death())
    }

    pub fn end_of(&self, member: &Symptom) -> Option<Time> {
        recovery::end_of(member, self.quiet, self.context)
    }

    /// Those whose end is the outage's: the alarming, and any that are the root over again.
    fn lasting(&self) -> impl Iterator<Item = &'s Symptom<'a>> {
        let is_root = |it: &Symptom| it.signature.id == self.root.signature.id;
        self.members.iter().copied().filter(move |member| member.alarming || is_root(member))
    }

    /// None while it goes on.
    pub fn end(&self) -> Option<Time> {
        let ends: Option<Vec<Time>> = self.lasting().map(|member| self.end_of(member)).collect();
        ends?.into_iter().max()
    }

    pub fn start(&self) -> Option<Time> {
        // A group of failed calls may go back to when the cluster was still starting.
        let telling = self
            .members
            .iter()
            .filter(|it| std::ptr::eq(**it, self.root) || it.callees.is_empty() && it.alarming);
        let start = telling.filter_map(|member| member.shown_start()).min();
        start.or_else(|| self.members.iter().filter_map(|member| member.shown_start()).min())
    }

    /// Whether only a dead server keeps it open.
    pub fn waits_only_for_the_dead(&self) -> bool {
        let is_of_the_dead = |it: &Symptom| {
            self.deaths().any(|dead| dead.process.is(&it.process) && self.end_of(dead).is_none())
        };
        self.lasting().filter(|member| self.end_of(member).is_none()).all(is_of_the_dead)
    }

    /// `high` needs evidence at both ends: the culprit's own word, and an effect that is tied to it.
    pub fn confidence(&self) -> Confidence {
        let (root, chain) = (self.root, self.ranking.confidence);
        let logs = BTreeSet::from_iter(self.members.iter().map(|it| (it.file, it.line())));
        let most = match self.blame.ground {
            Ground::Callers(1) if root.has(Trait::Timeout) => Confidence::Low,
            Ground::Callers(_) | Ground::CutOff(_) | Ground::ShutOut => Confidence::Medium,
            _ if root.is_unknown() && self.outcome.is_none() => Confidence::Low,
            _ if root.is_vague() || !std::ptr::eq(root, self.ranking.root) => Confidence::Medium,
            _ if chain.is_some() || logs.len() > 1 => Confidence::High,
            _ => Confidence::Medium,
        };
        // Who died is certain, however loosely the rest is tied to that.
        chain.filter(|_| !root.is_death()).map_or(most, |chain| chain.min(most))
    }
}
