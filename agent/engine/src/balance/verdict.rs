//! Decides between the verdicts, and says why.

use regionwatch_patterns::{Time, spoken};

use super::Settings;
use super::group::{Busy, GroupPlan, Member};
use super::holds::Hold;
use super::stock::Stock;
use crate::cluster::placement::Placement;
use crate::report::Verdict;
use crate::thresholds::THRESHOLDS;
use crate::words::{count, list, release};

pub struct Judge<'a> {
    pub placement: &'a Placement<'a>,
    pub settings: &'a Settings,
    pub version: Option<&'a str>,
    pub holds: &'a [Hold],
    /// The latest server to die and not return, while that is still an open incident.
    pub death: Option<(Time, &'a str)>,
}

pub struct Decision {
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
}

impl Judge<'_> {
    pub fn rule(&self, group: &GroupPlan) -> Decision {
        let mut warnings = Vec::new();
        let orphans = self.holds.iter().map(|hold| hold.orphans).sum();
        let (verdict, mut reasons) = if !group.is_uneven() {
            match group.awaits(orphans, self.settings.slop) {
                true => {
                    (Verdict::Hold, self.holds.iter().map(|hold| hold.reason.clone()).collect())
                }
                false if group.busy.is_some() => {
                    (Verdict::MoveRegions, Vec::from_iter(self.busy(group)))
                }
                false => (Verdict::Balanced, vec![self.even(group)]),
            }
        } else if !self.holds.is_empty() {
            let holds = self.holds.iter().map(|hold| hold.reason.clone());
            (Verdict::Hold, holds.chain([self.spread(group)]).collect())
        } else if !group.can_gain {
            let advice = "The other servers are even among themselves, so move nothing. HBase's \
                          balancer knows nothing of this and may send regions there: switch it \
                          off, or stop that server, until it is fixed.";
            let shunned = self.shunned(group).into_iter();
            (Verdict::Hold, shunned.chain([self.spread(group), advice.into()]).collect())
        } else if group.steps.is_empty() && !self.lacks_names(group) {
            let stuck = "No region can be moved without risk to a sick server, or of two replicas \
                         on one host.";
            (Verdict::Hold, vec![stuck.into(), self.spread(group)])
        } else {
            let (verdict, reasons) = self.how_to_move(group);
            warnings.extend(self.undoing(group));
            (verdict, reasons)
        };
        reasons.extend(group.too_hot.iter().take(3).map(|(region, rate)| {
            format!(
                "Region {region} alone takes {rate:.0} requests a second, far more than a server's \
                 share, so moving it would only move the trouble. Split it, or spread its keys."
            )
        }));
        if group.can_gain && group.has_pinned() {
            warnings.push(
                "Tables with replicas stay in place, because the input does not say which regions \
                 are copies of each other. A status dump or REST does."
                    .into(),
            );
        }
        if let Some(name) = group.name {
            reasons[0] = format!("Group {name}: {}", reasons[0]);
        }
        Decision { verdict, reasons, warnings }
    }

    fn busy(&self, group: &GroupPlan) -> Option<String> {
        let Busy { node, requests, share } = group.busy.as_ref()?;
        Some(format!(
            "{} takes {requests:.0} requests a second for a share of {share:.0}. HBase's balancer \
             hardly weighs requests, so move regions by hand.",
            group.members[*node].name
        ))
    }

    fn lacks_names(&self, group: &GroupPlan) -> bool {
        group.members.iter().any(|member| self.placement.servers[member.id as usize].unnamed > 0)
    }

    fn even(&self, group: &GroupPlan) -> String {
        let held = || group.members.iter().map(|member| member.regions);
        let (least, most) = (held().min().unwrap_or(0), held().max().unwrap_or(0));
        let servers = group.members.len();
        match servers {
            1 => format!(
                "The only server holds {}: there is nothing to balance.",
                count(most, "region")
            ),
            _ if group.is_unused && most > 0 => {
                "There are only HBase's own regions, which need no balancing.".into()
            }
            _ if least == most => {
                format!("All {servers} servers hold {} each.", count(most, "region"))
            }
            _ => format!(
                "All {servers} servers are within HBase's slop of their share, with {least} to \
                 {most} regions each."
            ),
        }
    }

    /// The imbalance, in numbers.
    pub fn spread(&self, group: &GroupPlan) -> String {
        let surplus = |member: &&Member| member.regions as i64 - member.target as i64;
        let describe = |member: Option<&Member>| {
            member.map_or_else(String::new, |Member { name, regions, target, .. }| {
                format!("{name} holds {} for a share of {target}", count(*regions, "region"))
            })
        };
        let outside = group.members.iter().filter(|member| member.is_outside_band()).count();
        match group.piles.first() {
            Some(pile) if outside == 0 => format!(
                "The totals are even, but {} of the {} regions of table {} are on {}{}.",
                pile.held,
                pile.regions,
                self.placement.cluster.tables.name(pile.table),
                group.members[pile.node].name,
                match group.piles.len() as u64 - 1 {
                    0 => String::new(),
                    more => format!(", and {} piled up likewise", count(more, "other table")),
                }
            ),
            _ => format!(
                "{}, and {}; {outside} of {} servers {} outside HBase's slop.",
                describe(group.members.iter().rev().max_by_key(surplus)),
                describe(group.members.iter().min_by_key(surplus)),
                group.members.len(),
                if outside == 1 { "is" } else { "are" }
            ),
        }
    }

    /// Why some servers must be sent nothing.
    fn shunned(&self, group: &GroupPlan) -> Vec<String> {
        let sick = group.members.iter().filter(|member| member.is_sick());
        let mut reasons: Vec<String> = (sick.clone().take(3))
            .filter_map(|Member { name, trouble, .. }| {
                let title = &trouble.as_ref()?.incident.title;
                Some(format!(
                    "{name} is sick, and must receive no regions until it is fixed: {title}."
                ))
            })
            .collect();
        if let more @ 1.. = sick.count().saturating_sub(3) {
            reasons.push(format!("So are {more} more servers."));
        }
        let excluded = group.members.iter().filter(|member| member.excluded);
        if excluded.clone().next().is_some() {
            let names = list(excluded.map(|member| member.name));
            reasons.push(format!("{names} must receive no regions, as you asked."));
        }
        reasons
    }

    fn how_to_move(&self, group: &GroupPlan) -> (Verdict, Vec<String>) {
        let balancer = &self.placement.cluster.balancer;
        let mut against = self.shunned(group);
        if !against.is_empty() {
            against.push("HBase's balancer knows nothing of that, so move regions by hand.".into());
        }
        if group.has_unequal_capacity() && balancer.weighs_capacity.is_none() {
            against.push(
                "The servers differ in capacity, and HBase's balancer evens out plain counts."
                    .into(),
            );
        }
        if !group.totals_are_uneven() {
            against.push("HBase's balancer looks mostly at totals, so it may leave that.".into());
        }
        against.extend(self.busy(group));
        against.extend(self.switched_off());
        if let Some(time) = self.declined().filter(|_| against.is_empty()) {
            against.push(format!(
                "HBase's balancer looked at this placement at {} and moved nothing, so running it \
                 again will not help. To make it keener, lower \
                 hbase.master.balancer.stochastic.minCostNeedBalance or hbase.regions.slop.",
                self.settings.clock(time)
            ));
        }
        if against.is_empty() && balancer.weighs_capacity.is_none() {
            let settings = &self.placement.cluster.master_settings;
            let stock = Stock { version: self.version, settings, slop: self.settings.slop };
            let held = Vec::from_iter(group.members.iter().map(|member| member.regions));
            against.extend(stock.doubt(&held, &group.items));
        }

        let mut reasons = vec![self.spread(group)];
        reasons.extend(
            self.death.map(|(_, name)| format!("The plan leaves out {name}, which is dead.")),
        );
        for member in group.members.iter().filter(|member| member.is_overloaded()).take(3) {
            let Some(trouble) = member.trouble else { continue };
            let (name, title) = (member.name, &trouble.incident.title);
            reasons.push(match member.is_above_band() && trouble.could_be_load() {
                true => format!(
                    "{name} is overloaded, which is the likely cause of its trouble: {title}."
                ),
                false => {
                    format!("{name} is failing and above its share, so it sheds regions: {title}.")
                }
            });
        }
        let verdict = if against.is_empty() { Verdict::RunBalancer } else { Verdict::MoveRegions };
        reasons.extend(against);
        if verdict == Verdict::RunBalancer {
            reasons.push(self.run_it());
        }
        if self.lacks_names(group) {
            reasons.push(
                "The input counts regions without naming them, so the plan is incomplete.".into(),
            );
        }
        (verdict, reasons)
    }

    pub fn run_it(&self) -> String {
        if release(self.version).is_some_and(|release| release < [0, 90, 0]) {
            return "This HBase balances by itself as servers report in; it has no command for it."
                .into();
        }
        let period = spoken(self.settings.period(self.placement.cluster));
        let advice = format!(
            "HBase's own balancer will fix this: run `balancer` in the shell, or wait for its \
             next turn, every {period}."
        );
        match self.placement.cluster.balancer.is_known_on() {
            true => advice,
            false => advice + " The input does not show its switch; `balancer_enabled` does.",
        }
    }

    pub fn switched_off(&self) -> Option<String> {
        let switch = self.placement.cluster.balancer.switched_off()?;
        let when = self.settings.clock(switch.time);
        let fact = match &switch.by {
            Some(by) => format!("The balancer was switched off at {when} by {by}."),
            None if switch.polled => format!("The balancer has been off since {when} or earlier."),
            None => format!("The balancer was switched off at {when}."),
        };
        Some(match self.settings.capacity {
            Some(_) => format!("{fact} That may be deliberate."),
            None => format!(
                "{fact} That may be deliberate, as on mixed hardware, and this verdict assumes \
                 equal servers: if they differ, give their capacity rules with --capacity or \
                 hbase.capacity_file."
            ),
        })
    }

    /// When the balancer saw the present placement and let it be.
    fn declined(&self) -> Option<Time> {
        let cluster = self.placement.cluster;
        let moved_since = |time| cluster.balancer.run.as_ref().is_some_and(|run| run.last >= time);
        cluster.balancer.declined.filter(|&time| time > cluster.changed && !moved_since(time))
    }

    /// Where HBase's balancer would undo the moves, and how to stop it for good.
    fn undoing(&self, group: &GroupPlan) -> Vec<String> {
        let balancer = &self.placement.cluster.balancer;
        let by_capacity = group.has_unequal_capacity() && balancer.weighs_capacity.is_none();
        let shuns = group.members.iter().any(|member| member.is_sick() || member.excluded);
        let mut warnings = Vec::new();
        if (by_capacity || shuns) && balancer.switched_off().is_none() {
            warnings.push(format!(
                "HBase's balancer would undo these moves within {}. Run `balance_switch false` \
                 first{}.",
                spoken(self.settings.period(self.placement.cluster)),
                if by_capacity {
                    ""
                } else {
                    ", and switch it on again once every server is healthy"
                }
            ));
        }
        let has_cost_function = release(self.version).is_none_or(|release| {
            release >= [2, 3, 0] || ([1, 6, 0]..[2, 0, 0]).contains(&release)
        });
        if by_capacity && has_cost_function {
            warnings.push(
                "To make capacity permanent (HBase 1.6, 2.3 or later), put the rule file on HDFS, \
                 and set on the master: hbase.master.balancer.heterogeneousRegionCountRulesFile to \
                 its path, hbase.master.balancer.stochastic.additionalCostFunctions to \
                 org.apache.hadoop.hbase.master.balancer.HeterogeneousRegionCountCostFunction, and \
                 hbase.master.balancer.stochastic.regionCountCost to 0. From 2.5, also set \
                 hbase.regions.slop to -1."
                    .into(),
            );
        } else if by_capacity {
            warnings.push(
                "This HBase cannot weigh servers by capacity (1.6 and 2.3 can), so its balancer \
                 must stay off."
                    .into(),
            );
        }
        if !group.totals_are_uneven() {
            warnings.push(
                "To keep tables spread, set hbase.master.loadbalance.bytable to true.".into(),
            );
        }
        warnings
    }

    /// Whether the balancer's latest run helped.
    pub fn last_run(&self, now_even: bool) -> Option<String> {
        let placement = self.placement;
        let run = placement.cluster.balancer.run.as_ref()?;
        let is_over = placement.cluster.changed >= run.last && placement.in_transition().0 == 0;
        (is_over && placement.now.since(run.last) <= THRESHOLDS.recent).then_some(())?;
        let span = |undone: i64| {
            let held = placement.live().map(|id| {
                let gain = run.gains.get(placement.name(id)).copied().unwrap_or(0);
                (placement.servers[id as usize].regions as i64 - gain * undone).max(0)
            });
            held.fold((i64::MAX, 0), |(least, most), held| (least.min(held), most.max(held)))
        };
        let (before, after) = (span(1), span(0));
        let effect = match (after.1 - after.0 < before.1 - before.0, now_even) {
            (true, true) => "It helped",
            (true, false) => "It helped, but not enough",
            (false, true) => "The counts were even already",
            (false, false) => "It did not help",
        };
        Some(format!(
            "The balancer ran at {} and moved {}. {effect}: servers held {} to {} before, and {} to {} now.",
            self.settings.clock(run.start),
            count(run.moves, "region"),
            before.0,
            before.1,
            after.0,
            after.1
        ))
    }
}
