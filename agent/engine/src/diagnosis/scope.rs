//! Whether a record tells of its daemon's own work. Much of what a healthy daemon logs does not.

use regionwatch_patterns::{Daemon, Header, Signature, Trait, UNRECOGNISED};

use super::context::Context;
use crate::report::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Own,
    /// It turned a client down, or the client went away.
    Clients,
    /// It could not send metrics or the like, or another program on its host could not call out.
    SideChannel,
}

/// Of the `records` of one signature that a process of `role` logged.
pub fn of(records: &[Evidence], signature: &Signature, role: Daemon, context: &Context) -> Scope {
    let serving = context.role(role).map_or(&[][..], |role| &role.serving);
    let is_served = |record: &Evidence| serving.iter().any(|words| record.text.contains(words));
    let is_aside =
        |record: &Evidence| context.catalogue.is_side_channel(Header::of(&record.text).logger);
    let is_a_call = signature.family == "network" && !signature.patterns.is_empty();
    let may_be_aside = is_a_call || signature.id == UNRECOGNISED || signature.family == "auth";
    match records {
        [] => Scope::Own,
        // The kernel makes no calls, so one that failed in its log is some other program's.
        _ if is_a_call && role == Daemon::Kernel => Scope::SideChannel,
        _ if may_be_aside && records.iter().all(is_aside) => Scope::SideChannel,
        _ if signature.has(Trait::PerClient) && records.iter().all(is_served) => Scope::Clients,
        _ => Scope::Own,
    }
}
