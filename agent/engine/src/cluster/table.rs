//! Tables, and the numbering that lets a million regions share the names of tables and servers.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use regionwatch_patterns::Time;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type TableId = u32;

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// When it was last disabled or dropped: regions opened before then are closed.
    pub closed: Option<Time>,
}

/// Named records, numbered from 0 in order of arrival.
#[derive(Clone, Debug, Default)]
pub struct Registry<T> {
    records: Vec<(Arc<str>, T)>,
    ids: HashMap<Arc<str>, u32>,
}

impl<T: Default> Registry<T> {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.ids.get(name).copied()
    }

    pub fn name(&self, id: u32) -> &str {
        &self.records[id as usize].0
    }

    pub fn add(&mut self, name: &str) -> u32 {
        let (id, name) = (self.records.len() as u32, Arc::<str>::from(name));
        self.ids.insert(name.clone(), id);
        self.records.push((name, T::default()));
        id
    }

    /// Puts a record at its number. Those before it that are still missing have no name.
    pub fn set(&mut self, id: usize, name: &str, record: T) {
        self.records.resize_with(self.records.len().max(id + 1), || ("".into(), T::default()));
        self.records[id] = (name.into(), record);
    }

    /// Drops the gaps that [`Registry::set`] has left, as [`Registry::retain`] does.
    pub fn retain_named(&mut self) -> Vec<Option<u32>> {
        let is_named = Vec::from_iter(self.records.iter().map(|(name, _)| !name.is_empty()));
        self.retain(|id| is_named[id as usize])
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &str, &T)> {
        (0..).zip(&self.records).map(|(id, (name, record))| (id, &**name, record))
    }

    /// Keeps some records, and returns the new number of each old one.
    pub fn retain(&mut self, keep: impl Fn(u32) -> bool) -> Vec<Option<u32>> {
        let (mut kept, mut new_ids) = (Vec::new(), Vec::new());
        for (id, record) in (0..).zip(std::mem::take(&mut self.records)) {
            new_ids.push(keep(id).then_some(kept.len() as u32));
            kept.extend(keep(id).then_some(record));
        }
        *self = Registry::from(kept);
        new_ids
    }
}

impl<T> From<Vec<(Arc<str>, T)>> for Registry<T> {
    fn from(records: Vec<(Arc<str>, T)>) -> Registry<T> {
        let ids = records.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        Registry { records, ids }
    }
}

impl<T> Index<u32> for Registry<T> {
    type Output = T;
    fn index(&self, id: u32) -> &T {
        &self.records[id as usize].1
    }
}

impl<T> IndexMut<u32> for Registry<T> {
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.records[id as usize].1
    }
}

impl<T: Serialize> Serialize for Registry<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.records.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Registry<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Registry<T>, D::Error> {
        Vec::deserialize(deserializer).map(Registry::from)
    }
}
