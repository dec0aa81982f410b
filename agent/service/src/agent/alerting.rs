//! The pipeline's dealings with the outbox. In each step it reviews the report, commits, and only
//! then sends.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use regionwatch_engine::report::{Incident, Report, Silence};
use regionwatch_patterns::{Time, same_host, spoken};

use super::pipeline::Pipeline;
use super::{Message, Options};
use crate::config::{Alerts, Config, check_family};
use crate::outbox::Finished;

/// How long a stopping agent waits for messages that are on their way.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// The configuration for the outbox. A temporary agent has no channels.
pub fn channels(config: &Config, options: &Options) -> Config {
    let config = config.clone();
    if !options.temporary {
        return config;
    }
    Config { alerts: Alerts::default(), email: None, webhook: None, alertmanager: None, ..config }
}

impl Pipeline {
    pub(super) fn review_alerts(&mut self, report: &mut Report, now: Time) {
        if self.review_as_member(report, now) {
            self.commit_outbox();
        }
        if !self.is_catching_up {
            self.outbox.alerter.caught_up();
        }
        let silences = self.outbox.alerter.silences.active(now).cloned().collect();
        self.handle.published().agent.silences = silences;
    }

    fn commit_outbox(&mut self) {
        self.must_sync = true;
        self.commit.at_once();
    }

    pub(super) fn send_alerts(&mut self) {
        if !self.fleet.may_send() {
            return;
        }
        let is_healthy = self.handle.published().agent.problems.is_empty();
        for job in self.outbox.jobs(is_healthy, self.now()) {
            let handle = self.handle.clone();
            self.runtime.spawn(async move { handle.post(Message::Sent(job.run().await)) });
        }
    }

    pub(super) fn record_sent(&mut self, finished: Finished) {
        if self.outbox.record(finished, self.now()) {
            self.commit_outbox();
        }
    }

    /// Sends what is due for a little longer. The rest stays in the store.
    pub(super) fn flush_alerts(&mut self, inbox: &Receiver<Message>) {
        let deadline = Instant::now() + LAST_WAIT;
        self.send_alerts();
        while self.outbox.is_sending()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            if let Ok(Message::Sent(finished)) = inbox.recv_timeout(left) {
                self.record_sent(finished);
                self.commit();
                if left > LAST_WAIT / 2 {
                    self.send_alerts();
                }
            }
        }
    }

    /// Returns what to tell the asker.
    pub(super) fn acknowledge(&mut self, id: &str, by: &str, now: Time) -> Result<String, String> {
        self.engine.acknowledge(id, by, now)?;
        let report = self.engine.report(Some(now));
        let down = find_incident(&report, id).ok().and_then(Incident::closed_while_down);
        let closing = down.map(|names| format!(" That closes it. Still down: {names}."));
        Ok(format!("Acknowledged {id}.{}", closing.unwrap_or_default()))
    }

    /// Returns what to tell the asker.
    pub(super) fn silence(&mut self, mut silence: Silence, now: Time) -> Result<String, String> {
        let report = self.handle.published().report.clone();
        if let Some(family) = &silence.family {
            check_family(family, &self.setup.catalogue)?;
        }
        if let Some(start) = &silence.incident {
            silence.incident = Some(find_incident(&report, start)?.id.clone());
        }
        // It may be one that has logged nothing yet, so this is no reason to refuse.
        let doubt = match &silence.server {
            Some(server) if !knows(&report, server) => " No server of that name is known yet.",
            _ => "",
        };
        let (subject, length) = (silence.subject(), spoken(silence.until.since(now)));
        let id = self.outbox.alerter.silences.add(silence, now)?;
        Ok(format!("Silence {id} covers {subject} for {length}.{doubt}"))
    }
}

fn find_incident<'r>(report: &'r Report, start: &str) -> Result<&'r Incident, String> {
    let mut fitting = report.incidents.iter().filter(|incident| {
        std::iter::once(&incident.id).chain(&incident.merged).any(|id| id.starts_with(start))
    });
    match (fitting.next(), fitting.next()) {
        (Some(incident), None) => Ok(incident),
        (None, _) => Err(format!("there is no incident `{}`", start.escape_debug())),
        _ => Err(format!("more than one incident's id begins with `{}`", start.escape_debug())),
    }
}

fn knows(report: &Report, server: &str) -> bool {
    let found = report.findings.iter().filter_map(|finding| finding.server.as_ref());
    report.servers.iter().map(|it| &it.name).chain(found).any(|name| same_host(name, server))
}
