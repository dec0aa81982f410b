//! The cluster as records.

use super::Cluster;
use super::table::Registry;
use crate::records::{Records, Stored, decode, decode_into};

impl Stored for Cluster {
    fn save(&self, records: &mut dyn Records) {
        for (id, name, server) in self.servers.iter() {
            records.put("server", &id.to_string(), &(name, server));
        }
        records.put("tables", "", &self.tables);
        records.put_map("regions", self.regions.iter());
        records.put_map("transitions", self.transitions.iter());
        records.put_map("untracked", self.untracked.iter());
        records.put_map("bursts", self.bursts.iter());
        records.put("masters", "", &(&self.history, &self.roster, &self.embedded, &self.version));
        records.put(
            "balancer",
            "",
            &(&self.balancer, self.groups_seen, self.changed, self.overflowed),
        );
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        match kind {
            "server" => {
                let id = key
                    .parse()
                    .ok()
                    .filter(|id| *id < super::MAX_SERVERS)
                    .ok_or("its key is no number")?;
                let (name, server): (String, _) = decode(json)?;
                self.servers.set(id, &name, server);
            }
            "tables" => self.tables = decode::<Registry<_>>(json)?,
            "regions" => decode_into(&mut self.regions, json)?,
            "transitions" => decode_into(&mut self.transitions, json)?,
            "untracked" => decode_into(&mut self.untracked, json)?,
            "bursts" => decode_into(&mut self.bursts, json)?,
            "masters" => (self.history, self.roster, self.embedded, self.version) = decode(json)?,
            "balancer" => {
                (self.balancer, self.groups_seen, self.changed, self.overflowed) = decode(json)?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Cluster {
    /// After loading: regions name servers and tables by number, and those records may have been unreadable.
    pub(crate) fn drop_dangling(&mut self) {
        let servers = self.servers.retain_named();
        let tables = Vec::from_iter((0..self.tables.len() as u32).map(Some));
        self.regions.values_mut().for_each(|region| region.renumber(&servers, &tables));
        self.untracked.retain(|_, stay| stay.renumber(&servers));
    }
}
