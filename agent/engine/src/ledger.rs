//! What must outlast one diagnosis: the id of each incident, and who acknowledged it.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::Severity;

use crate::diagnosis::Diagnosed;
use crate::records::{Records, Stored, decode};
use crate::report::{Acknowledgement, Death, Incident, IncidentState};

const MAX_MERGED: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub(crate) entries: BTreeMap<String, Entry>,
    pub(crate) opened: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// When incidents turn out to be one, the oldest keeps its id.
    pub(crate) number: u64,
    pub(crate) groups: Vec<u64>,
    pub(crate) merged: Vec<String>,
    pub(crate) open: bool,
    pub(crate) gravity: Gravity,
    /// The keys of its deaths.
    pub(crate) deaths: BTreeSet<u64>,
    /// With how grave the incident was then. If it gets worse, somebody must be told again.
    pub(crate) acknowledged: Option<(Acknowledgement, Gravity)>,
    /// The keys of the deaths that the acknowledgement covers.
    pub(crate) acknowledged_deaths: Option<BTreeSet<u64>>,
}

/// Its severity, and whether a server has died.
type Gravity = (Severity, bool);

impl Entry {
    fn covers(&self, death: &Death) -> bool {
        self.acknowledged.as_ref().is_some_and(|(by, (_, had_death))| {
            *had_death && death.is_known(self.acknowledged_deaths.as_ref(), by.time)
        })
    }
}

impl Ledger {
    /// Gives each incident the id that its groups had before, or a new one.
    pub fn enter(&mut self, diagnosed: Vec<Diagnosed>) -> Vec<Incident> {
        let mut before = std::mem::take(&mut self.entries);
        let id_of: BTreeMap<u64, String> = (before.iter())
            .flat_map(|(id, entry)| entry.groups.iter().map(move |key| (*key, id.clone())))
            .collect();
        let mut incidents = Vec::new();
        for Diagnosed { mut incident, groups, waits_only_for_the_dead } in diagnosed {
            let ids: BTreeSet<&String> = groups.iter().filter_map(|key| id_of.get(key)).collect();
            let mut earlier: Vec<_> =
                ids.into_iter().filter_map(|id| before.remove_entry(id)).collect();
            earlier.sort_by_key(|(_, entry)| entry.number);
            let is_covered = |death| earlier.iter().any(|(_, entry)| entry.covers(death));
            let has_new_death = !incident.deaths.iter().all(is_covered);
            let mut earlier = earlier.into_iter();
            let (id, mut entry) = earlier.next().unwrap_or_else(|| self.open(&groups, &id_of));
            for (other_id, other) in earlier {
                entry.merged.extend(other.merged.into_iter().chain([other_id]));
                entry.acknowledged = entry.acknowledged.or(other.acknowledged);
            }
            entry.merged.truncate(MAX_MERGED);
            let has_death = !incident.deaths.is_empty();
            entry.gravity = (incident.severity, has_death);
            entry.deaths = incident.deaths.iter().flat_map(|it| &it.keys).copied().collect();
            entry.acknowledged.take_if(|(_, then)| incident.severity > then.0 || has_new_death);
            if let Some((_, then)) = &mut entry.acknowledged {
                then.1 = has_death;
            }
            entry.acknowledged_deaths = entry.acknowledged.as_ref().map(|_| entry.deaths.clone());
            incident.acknowledged = entry.acknowledged.as_ref().map(|(by, _)| by.clone());
            // A server that is gone for good would otherwise keep it open for ever.
            if let Some(acknowledged) = &incident.acknowledged
                && incident.is_open()
                && has_death
                && waits_only_for_the_dead
            {
                incident.state = IncidentState::Resolved;
                incident.end = Some(acknowledged.time).max(incident.last_evidence);
            }
            (incident.id, incident.merged) = (id.clone(), entry.merged.clone());
            self.entries.insert(id, Entry { groups, open: incident.is_open(), ..entry });
            incidents.push(incident);
        }
        incidents
    }

    /// The id comes from the first group, so that scanning the same logs gives the same ids.
    fn open(&mut self, groups: &[u64], taken: &BTreeMap<u64, String>) -> (String, Entry) {
        self.opened += 1;
        let seed = groups.first().copied().unwrap_or_default();
        let candidates =
            (0..).map(|step: u64| format!("{:08x}", (seed >> 32).wrapping_add(step) as u32));
        let mut free =
            candidates.filter(|id| !self.entries.contains_key(id) && taken.get(&seed) != Some(id));
        (free.next().unwrap_or_default(), Entry { number: self.opened, ..Entry::default() })
    }

    /// `id` may be the start of an id, or that of an incident which has been merged.
    pub fn acknowledge(&mut self, id: &str, by: Acknowledgement) -> Result<(), String> {
        let mut named = self.entries.iter_mut().filter(|(own, entry)| {
            id.len() >= 4 && own.starts_with(id) || entry.merged.iter().any(|merged| merged == id)
        });
        match (named.next(), named.next()) {
            (Some((_, entry)), None) => {
                entry.acknowledged = Some((by, entry.gravity));
                entry.acknowledged_deaths = Some(entry.deaths.clone());
                Ok(())
            }
            (None, _) => {
                Err(format!("there is no incident `{id}`; `regionwatch status` lists their ids"))
            }
            (Some(_), Some(_)) => Err(format!("several incidents start with `{id}`")),
        }
    }

    pub fn groups_of(&self, id: &str) -> &[u64] {
        self.entries.get(id).map_or(&[], |entry| &entry.groups)
    }

    pub fn remove(&mut self, id: &str) {
        self.entries.remove(id);
    }

    /// The groups of all incidents.
    pub fn groups(&self) -> BTreeSet<u64> {
        self.entries.values().flat_map(|entry| &entry.groups).copied().collect()
    }

    /// The groups of open incidents, which must not be forgotten however old they are.
    pub fn open_groups(&self) -> BTreeSet<u64> {
        self.entries.values().filter(|entry| entry.open).flat_map(|e| e.groups.clone()).collect()
    }
}

impl Stored for Ledger {
    fn save(&self, records: &mut dyn Records) {
        records.put("incidents-opened", "", &self.opened);
        self.entries.iter().for_each(|(id, entry)| records.put("incident", id, entry));
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        match kind {
            "incidents-opened" => self.opened = decode(json)?,
            "incident" => drop(self.entries.insert(key.to_owned(), decode(json)?)),
            _ => return Ok(false),
        }
        Ok(true)
    }
}
