//! ZooKeeper sessions: whose each is, and when ZooKeeper gave up on it. That is often the only
//! record of a daemon that was killed.

use std::collections::BTreeMap;

use regionwatch_patterns::{Event, Time};

use super::Logs;
use crate::records::{Records, Stored, decode_into};
use crate::report::Evidence;

const MAX_SESSIONS: usize = 4000;

#[derive(Clone, Debug, Default)]
pub struct Sessions {
    /// By id: when it was opened, and in which log.
    pub(super) opened: BTreeMap<String, (Time, String)>,
    pub(super) expired: BTreeMap<String, (Time, Evidence)>,
}

impl Sessions {
    pub fn open(&mut self, event: &Event) {
        remember(&mut self.opened, event, Logs::stream_of(&event.origin).into_owned());
    }

    pub fn expire(&mut self, event: &Event) {
        remember(&mut self.expired, event, Evidence::of(event));
    }

    /// For each expired session whose owner is known: its log, when it was opened, and the expiry.
    pub fn expiries(&self) -> impl Iterator<Item = (&str, Time, &Evidence)> {
        self.expired.iter().filter_map(|(id, (_, evidence))| {
            let (opened, stream) = self.opened.get(id)?;
            Some((stream.as_str(), *opened, evidence))
        })
    }

    pub fn forget_before(&mut self, time: Time) {
        let old = self.expired.extract_if(.., |_, (expired, _)| *expired < time);
        old.for_each(|(id, _)| drop(self.opened.remove(&id)));
    }
}

impl Stored for Sessions {
    fn save(&self, records: &mut dyn Records) {
        records.put_map("sessions-opened", self.opened.iter());
        records.put_map("sessions-expired", self.expired.iter());
    }

    fn load(&mut self, kind: &str, _: &str, json: &str) -> Result<bool, String> {
        match kind {
            "sessions-opened" => decode_into(&mut self.opened, json)?,
            "sessions-expired" => decode_into(&mut self.expired, json)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Keeps the latest.
fn remember<T>(sessions: &mut BTreeMap<String, (Time, T)>, event: &Event, value: T) {
    let Some((id, time)) = event.fields.get("session").zip(event.time) else { return };
    sessions.insert(id.to_owned(), (time, value));
    if sessions.len() > MAX_SESSIONS {
        let mut ages: Vec<_> = sessions.iter().map(|(id, (time, _))| (*time, id.clone())).collect();
        ages.sort_unstable();
        ages[..MAX_SESSIONS / 4].iter().for_each(|(_, id)| drop(sessions.remove(id)));
    }
}
