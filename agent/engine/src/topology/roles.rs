//! The role of a log whose name and banner give none, from the loggers in it.

use foldhash::{HashMap, HashMapExt};
use regionwatch_patterns::{Catalogue, Daemon, Header, Role, Trait};

use crate::memory::{FindingGroup, Logs, Memory};

/// By stream. A daemon also has the loggers of the clients in it, so the role that the catalogue
/// lists first wins.
pub fn guess(memory: &Memory, catalogue: &Catalogue) -> HashMap<String, Daemon> {
    let mut best: HashMap<String, usize> = HashMap::new();
    let is_unnamed =
        |group: &&FindingGroup| group.origin.daemon == Daemon::Unknown && group.hold.is_none();
    for group in memory.groups.iter().filter(is_unnamed) {
        if let Some(rank) = catalogue.roles().iter().position(|role| wrote(role, group, catalogue))
        {
            let known = best.entry(Logs::stream_of(&group.origin).into_owned()).or_insert(rank);
            *known = rank.min(*known);
        }
    }
    best.into_iter().map(|(stream, rank)| (stream, catalogue.roles()[rank].name)).collect()
}

fn wrote(role: &Role, group: &FindingGroup, catalogue: &Catalogue) -> bool {
    let Some(evidence) = group.evidence.first() else { return false };
    let header = Header::of(&evidence.text);
    // A thread's name may hold a host's, such as `namenode.example.com`, which is no package.
    let is_in_header = |name: &String| {
        header.logger.contains(name) || !name.ends_with('.') && header.front.contains(name)
    };
    let is_own_abort = catalogue.signature(&group.signature).is_some_and(|signature| {
        signature.about == Some(role.name)
            && signature.has(Trait::Fatal)
            && group.fields.get("quoted").is_none()
    });
    is_own_abort || role.loggers.iter().any(is_in_header)
}
