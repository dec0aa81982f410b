//! Whether a record tells of its daemon's own work. Much of what a healthy daemon logs does not.

use regionwatch_patterns::{Daemon, Header, Level, Trait};

use super::context::Context;
use super::symptom::Symptom;
use crate::report::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Own,
    /// It turned a client down, or the client went away.
    Clients,
    /// It could not send metrics or the like, or another program on its host could not call out.
    SideChannel,
}

pub fn of(symptom: &Symptom, context: &Context) -> Scope {
    let records = &symptom.group.evidence;
    if records.is_empty() || symptom.level == Level::Fatal || symptom.has(Trait::Local) {
        return Scope::Own;
    }
    let role = symptom.process.role;
    let serving = context.role(role).map_or(&[][..], |role| &role.serving);
    let is_served = |record: &Evidence| serving.iter().any(|words| record.text.contains(words));
    let is_aside =
        |record: &Evidence| context.catalogue.is_side_channel(Header::of(&record.text).logger);
    let is_a_call = symptom.family() == "network" && !symptom.signature.patterns.is_empty();
    let may_be_aside = is_a_call || symptom.is_unknown() || symptom.family() == "auth";
    // The kernel makes no calls, so one that failed in its log is some other program's.
    if is_a_call && role == Daemon::Kernel || may_be_aside && records.iter().all(is_aside) {
        Scope::SideChannel
    } else if symptom.has(Trait::PerClient) && records.iter().all(is_served) {
        Scope::Clients
    } else {
        Scope::Own
    }
}
