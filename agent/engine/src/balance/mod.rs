//! Judges the placement: whether to balance, how, and what balancing would not fix.

mod capacity;
mod group;
mod health;
mod holds;
mod imbalance;
mod level;
mod load;
mod measured;
mod outcome;
mod plan;
mod script;
mod servers;
mod settings;
mod shares;
mod stock;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use regionwatch_patterns::{Fields, Severity, Time, is_server_name, port_of, same_host};

pub use capacity::{Capacity, CapacityError};
use group::{GroupPlan, Member};
use health::Trouble;
pub(crate) use imbalance::SOURCE;
use load::Loads;
pub use script::script;
pub use servers::detail;
pub use settings::{Group, Settings};
use verdict::Judge;

use crate::Condition;
use crate::cluster::placement::Placement;
use crate::cluster::region::Figures;
use crate::cluster::{Cluster, ServerId, ServerName};
use crate::protocol::PlanOptions;
use crate::report::{Balance, Health, Incident, Move, Server, ServerState, Verdict};
use crate::words::{count, list, percent};

const HOW_TO_KNOW: &str = "To judge the balance, give the master's logs back to the cluster's \
    start, the saved output of `status 'detailed'` (--status), or the master's web address \
    (--master, or hbase.masters).";

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    pub servers: Vec<Server>,
    pub balance: Balance,
    pub conditions: Vec<Condition>,
}

/// The servers, the verdict and the findings of load at `now`, or else at the end of the logs.
pub fn assess(
    cluster: &Cluster,
    incidents: &[Incident],
    settings: &Settings,
    now: Option<Time>,
    hbase_version: Option<&str>,
    options: &PlanOptions,
) -> Assessment {
    let placement = cluster.placement(now);
    let version = cluster.version().or(hbase_version);
    let troubles = health::troubles(incidents, placement.now);
    let holds = holds::holds(&placement, settings, now.is_some());
    let death = health::latest_death(&placement, &troubles);
    let judge = Judge { placement: &placement, settings, version, holds: &holds, death };
    let mut members: Vec<Member> =
        placement.live().filter_map(|id| member(&judge, id, &troubles, options)).collect();
    members.sort_by_cached_key(|member| natural_order(member.name));

    let mut found = Assessment::default();
    let ids = 0..cluster.servers.len() as ServerId;
    found.servers = ids.filter_map(|id| servers::row(&placement, id, incidents)).collect();
    found
        .servers
        .sort_by_cached_key(|row| (row.state != ServerState::Live, natural_order(&row.name)));
    for (row, member) in found.servers.iter_mut().zip(&members) {
        row.limit = member.limit;
        row.group = group_of(settings, member).map(str::to_owned);
        row.health = if member.trouble.is_some() { Health::Sick } else { Health::Healthy };
    }
    if let Some(capacity) = &settings.capacity {
        let hosts: Vec<&str> = members.iter().map(|member| member.host).collect();
        found.balance.warnings = capacity.warnings(&hosts);
    }

    let gap = placement.gap();
    let loads = Loads::new(&placement, gap.is_none());
    match (gap, missing_knowledge(&placement, settings)) {
        (Some(gap), _) => found.balance.reasons = vec![gap, HOW_TO_KNOW.into()],
        (None, Some(missing)) => found.balance.reasons = vec![missing.into()],
        (None, None) => found.judge(&judge, members, &troubles, options),
    }
    for (condition, reason) in loads.hotspots() {
        found.conditions.push(condition);
        found.balance.reasons.push(reason);
    }
    found.conditions.extend(loads.empty_regions());
    found.conditions.extend(loads.store_files());
    found.conditions.extend(load::too_many_regions(&placement, settings, version));
    found.conditions.extend(load::late_compactions(&placement));
    found
}

/// How long requests must be measured before regions are moved for them.
pub fn sustained() -> std::time::Duration {
    crate::thresholds::THRESHOLDS.busy_server.sustained
}

/// What only the operator can tell.
fn missing_knowledge(placement: &Placement, settings: &Settings) -> Option<&'static str> {
    if placement.uses_groups() && settings.groups.is_empty() && placement.live().count() > 1 {
        Some(
            "The cluster uses region server groups, and their members are not known. Name them \
             under [hbase.groups] in the configuration; `list_rsgroups` in the shell prints them.",
        )
    } else if placement.cluster.balancer.weighs_capacity
        >= placement.master_since().or(Some(Time(0)))
        && settings.capacity.is_none()
    {
        Some(
            "HBase weighs these servers by capacity rules, so uneven counts may be right. Give \
             the same rule file with --capacity or hbase.capacity_file.",
        )
    } else {
        None
    }
}

fn member<'a>(
    judge: &Judge<'a>,
    id: ServerId,
    troubles: &'a [Trouble<'a>],
    options: &PlanOptions,
) -> Option<Member<'a>> {
    let name = judge.placement.name(id);
    let host = ServerName::parse(name)?.host;
    let touching = troubles.iter().filter(|trouble| trouble.touches(name));
    Some(Member {
        id,
        name,
        host,
        limit: judge.settings.capacity.as_ref().map(|capacity| capacity.limit(host)),
        regions: judge.placement.servers[id as usize].regions,
        // One that its load does not explain comes first.
        trouble: touching.min_by_key(|trouble| trouble.could_be_load()),
        was_overloaded: false,
        excluded: options.exclude.iter().any(|excluded| is_meant(excluded, name)),
        share: Default::default(),
        band: (0, 0),
        target: 0,
    })
}

/// Whether a host, `host:port` or server name, as a person gives it, means this server.
pub fn is_meant(given: &str, server: &str) -> bool {
    match is_server_name(given) {
        true => given.eq_ignore_ascii_case(server),
        false => {
            same_host(given, server) && port_of(given).is_none_or(|p| Some(p) == port_of(server))
        }
    }
}

fn group_of<'a>(settings: &'a Settings, member: &Member) -> Option<&'a str> {
    settings.group_of(&ServerName::parse(member.name)?)
}

/// Sorts `rs2` before `rs10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts
        .map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.to_vec()))
        .collect()
}

impl Assessment {
    fn judge<'a>(
        &mut self,
        judge: &Judge<'a>,
        members: Vec<Member<'a>>,
        troubles: &'a [Trouble<'a>],
        options: &PlanOptions,
    ) {
        let (placement, settings) = (judge.placement, judge.settings);
        // HBase's balancer leaves a draining server out, and so does this.
        let (draining, members): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|member| placement.cluster.servers[member.id].draining);
        let mut groups: BTreeMap<Option<&str>, Vec<Member>> = BTreeMap::new();
        for member in members {
            groups.entry(group_of(settings, &member)).or_default().push(member);
        }
        let mut earlier_overloads = Vec::new();
        for (name, members) in &mut groups {
            let in_group = |member: &Member| group_of(settings, member) == *name;
            let lost = (0..).zip(&placement.servers).filter(|(_, status)| status.gone.is_some());
            let lost =
                lost.filter_map(|(id, _)| member(judge, id, troubles, options)).filter(in_group);
            earlier_overloads.extend(imbalance::earlier_overloads(judge, *name, members, lost));
        }
        let may_move = judge.holds.is_empty();
        let groups: Vec<GroupPlan> = (groups.into_iter())
            .map(|(name, members)| {
                GroupPlan::new(name, members, placement, settings.slop, may_move)
            })
            .collect();

        let mut rulings: Vec<_> = groups.iter().map(|group| judge.rule(group)).collect();
        let urgency =
            [Verdict::MoveRegions, Verdict::RunBalancer, Verdict::Hold, Verdict::Balanced];
        rulings.sort_by_key(|decision| {
            urgency.iter().position(|&verdict| verdict == decision.verdict)
        });
        let balance = &mut self.balance;
        balance.verdict = rulings.first().map_or(Verdict::Hold, |decision| decision.verdict);
        // The balancer runs for all groups at once, and one of them must be left alone.
        if balance.verdict == Verdict::RunBalancer
            && rulings.iter().any(|r| r.verdict == Verdict::Hold)
        {
            balance.verdict = Verdict::MoveRegions;
            rulings.iter_mut().for_each(|r| r.reasons.retain(|reason| *reason != judge.run_it()));
        }
        for decision in rulings {
            add_new(&mut balance.reasons, decision.reasons);
            add_new(&mut balance.warnings, decision.warnings);
        }
        if !draining.is_empty() {
            let names = list(draining.iter().map(|member| member.name));
            balance.reasons.push(format!("Left out because they are draining: {names}."));
        }
        add_new(&mut balance.reasons, judge.holds.iter().map(|hold| hold.reason.clone()));
        add_new(&mut balance.reasons, judge.switched_off());
        balance.reasons.extend(judge.last_run(!groups.iter().any(GroupPlan::totals_are_uneven)));

        self.note_capacity(&groups);
        self.note_members(&groups);
        self.note_moves(placement, &groups, options);
        for group in &groups {
            self.conditions.extend(imbalance::conditions(judge, group));
        }
        for earlier in earlier_overloads {
            self.conditions
                .retain(|now| now.server != earlier.server || now.severity > Some(Severity::Info));
            if !self.conditions.iter().any(|now| now.server == earlier.server) {
                self.conditions.push(earlier);
            }
        }
    }

    fn note_capacity(&mut self, groups: &[GroupPlan]) {
        let members = || groups.iter().flat_map(|group| &group.members);
        let regions: u64 = members().map(|member| member.regions).sum();
        let Some(room @ 1..) = members().map(|member| member.limit).sum::<Option<u64>>() else {
            return;
        };
        let fill = regions as f64 / room as f64;
        self.balance.fill = Some(fill);
        let mut text =
            format!("The cluster is {} full: {regions} regions of {room}.", percent(fill));
        if regions > room {
            text +=
                " It is over capacity, which no balancing can fix: add servers or merge regions.";
            self.conditions.push(Condition {
                signature: "over-capacity".into(),
                fields: Fields::default().with("regions", regions).with("fill", percent(fill)),
                source: imbalance::SOURCE.into(),
                text: text.clone(),
                ..Condition::default()
            });
        }
        self.balance.reasons.push(text);
    }

    fn note_members(&mut self, groups: &[GroupPlan]) {
        let members: HashMap<&str, &Member> =
            groups.iter().flat_map(|group| &group.members).map(|m| (m.name, m)).collect();
        for row in &mut self.servers {
            let Some(member) = members.get(&*row.name) else { continue };
            (row.share, row.regions_exact) = (Some(member.target), true);
            row.health = match () {
                () if member.is_overloaded() => Health::Overloaded,
                () if member.is_sick() => Health::Sick,
                () => Health::Healthy,
            };
        }
        let stale = self.servers.iter().filter(|row| row.stale).map(|row| &row.name);
        if stale.clone().next().is_some() {
            let warning = format!("The figures of {} are stale: polls go unanswered.", list(stale));
            self.balance.warnings.push(warning);
        }
    }

    fn note_moves(&mut self, placement: &Placement, groups: &[GroupPlan], options: &PlanOptions) {
        let planned: usize = groups.iter().map(|group| group.steps.len()).sum();
        let most = options.max_moves.unwrap_or(planned).min(planned);
        let server_wide = |id: ServerId| placement.cluster.servers[id].load.locality;
        let mut before = vec![outcome::Totals::default(); placement.servers.len()];
        for placed in &placement.regions {
            before[placed.server as usize].add(
                placed.region.figures(),
                server_wide(placed.server),
                1.0,
            );
        }
        let mut after = before.clone();
        let balance = &mut self.balance;
        balance.moves.reserve_exact(most);
        for step in groups.iter().flat_map(|group| group.moves(placement)).take(most) {
            after[step.from as usize].add(step.figures, server_wide(step.from), -1.0);
            after[step.to as usize].arrive(step.figures);
            let Figures { size_kib, locality, .. } = step.figures.unwrap_or_default();
            if let Some((kib, locality)) =
                size_kib.zip(locality.map(f64::from).or(server_wide(step.from)))
            {
                *balance.locality_lost_bytes.get_or_insert(0) +=
                    (f64::from(kib) * 1024.0 * locality) as u64;
            }
            balance.moves.push(Move {
                region: step.region.to_string(),
                from: placement.name(step.from).into(),
                to: placement.name(step.to).into(),
                table: step.table.map(|table| placement.cluster.tables.name(table).into()),
            });
        }
        balance.moves_deferred = (planned - balance.moves.len()) as u64;
        if balance.moves_deferred > 0 {
            let step = count(balance.moves.len() as u64, "move");
            balance
                .reasons
                .push(format!("This step makes {step} of {planned}; plan again after it."));
        }
        let live = self.servers.iter().filter(|row| row.state == ServerState::Live);
        let outcome = |row: &Server| {
            let id = placement.cluster.servers.find(&row.name)? as usize;
            Some(outcome::of(&row.name, row.regions, before[id], after[id]))
        };
        balance.outcome = live.filter_map(outcome).collect();
    }
}

fn add_new(sentences: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for sentence in more {
        if !sentences.contains(&sentence) {
            sentences.push(sentence);
        }
    }
}
