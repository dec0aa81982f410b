//! Silences, and which incidents they cover.

use std::time::Duration;

use regionwatch_patterns::{Time, port_of, same_host};

use super::ids;
use super::policy::amounts_to;
use crate::records::{Records, Stored, decode};
use crate::report::{Incident, Silence};

const MOST: usize = 1000;
const LONGEST: Duration = Duration::from_secs(366 * 86_400);
const LONGEST_TEXT: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Silences {
    pub(super) list: Vec<Silence>,
    /// How many there have been, so that no id is used twice.
    pub(super) issued: u64,
}

impl Silences {
    /// Returns the new silence's id, or why it is refused.
    pub fn add(&mut self, silence: Silence, now: Time) -> Result<String, String> {
        self.expire(now);
        let conditions = [&silence.incident, &silence.family, &silence.server];
        let texts = conditions.into_iter().flatten().chain([&silence.by, &silence.comment]);
        if texts.into_iter().any(|it| it.len() > LONGEST_TEXT || it.contains(char::is_control)) {
            return Err(format!("a silence takes single lines of up to {LONGEST_TEXT} bytes"));
        }
        if silence.until <= now {
            return Err(format!("the silence would end at {}, which has passed", silence.until));
        }
        if silence.until > now + LONGEST {
            return Err("a silence lasts a year at most: use a route to leave a family out".into());
        }
        if self.list.len() >= MOST {
            return Err(format!("there are {MOST} silences already: remove some first"));
        }
        self.issued += 1;
        let id = format!("s{}", self.issued);
        self.list.push(Silence { id: id.clone(), ..silence });
        Ok(id)
    }

    pub fn remove(&mut self, id: &str) -> Result<(), String> {
        let at = self.list.iter().position(|silence| silence.id == id);
        self.list.remove(at.ok_or_else(|| format!("there is no silence `{id}`"))?);
        Ok(())
    }

    pub fn active(&self, now: Time) -> impl Iterator<Item = &Silence> {
        self.list.iter().filter(move |silence| now < silence.until)
    }

    /// Fills in `silenced_by`.
    pub fn mark(&self, incidents: &mut [Incident], now: Time) {
        for incident in incidents {
            incident.silenced_by = self.covering(incident, now).map(|silence| silence.id.clone());
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.list.retain(|silence| now < silence.until);
    }

    /// Silences of servers cover an incident only if they name all of its servers between them:
    /// work on one host must not hide trouble that has spread.
    fn covering(&self, incident: &Incident, now: Time) -> Option<&Silence> {
        let fitting = || {
            self.active(now).filter(|silence| {
                silence.incident.as_ref().is_none_or(|id| ids(incident).any(|known| known == id))
                    && silence.family.as_ref().is_none_or(|family| amounts_to(incident, family))
            })
        };
        let naming = |server: &String| {
            let is_alias = |it: &str| {
                let mut aliases = incident.aliases.iter();
                aliases.any(|(alias, host)| same_host(it, alias) && same_host(host, server))
            };
            fitting().find(|silence| {
                silence.server.as_ref().is_some_and(|it| names(it, server) || is_alias(it))
            })
        };
        fitting().find(|silence| silence.server.is_none()).or_else(|| {
            let (first, others) = incident.servers.split_first()?;
            naming(first).filter(|_| others.iter().all(|server| naming(server).is_some()))
        })
    }
}

impl Stored for Silences {
    fn save(&self, records: &mut dyn Records) {
        records.put("silences-issued", "", &self.issued);
        self.list.iter().for_each(|silence| records.put("silence", &silence.id, silence));
    }

    fn load(&mut self, kind: &str, _: &str, json: &str) -> Result<bool, String> {
        match kind {
            "silences-issued" => self.issued = decode(json)?,
            "silence" => {
                self.list.push(decode(json)?);
                self.list.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// A server name stands for its host and port, so that a silence outlasts a restart.
fn names(silenced: &str, server: &str) -> bool {
    let ports = port_of(silenced).zip(port_of(server));
    same_host(silenced, server) && ports.is_none_or(|(one, other)| one == other)
}

impl Silence {
    /// What it covers, in words.
    pub fn subject(&self) -> String {
        let mut words = match &self.incident {
            Some(id) => format!("incident {id}"),
            None => "all incidents".to_owned(),
        };
        words.extend(self.family.iter().map(|family| format!(" of family {family}")));
        words.extend(self.server.iter().map(|server| format!(" on {server}")));
        words
    }
}
