//! The agent's own state: what it reads, how old that is, and what it has silenced.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::report::{Duty, Silence};
use regionwatch_patterns::Time;

use super::{Action, Hint, View, respond};
use crate::key::Key;
use crate::model::Model;
use crate::text::{self, Row, bytes, count, hanging, left, row, span};
use crate::theme::{HEADING, MUTED, PLAIN, REPLAY, WARNING};

/// Less than this is only the lines written since the last look.
const LAG_WORTH_SAYING: u64 = 100_000;

fn ago(model: &Model, time: Option<Time>) -> String {
    time.map_or("none yet".into(), |time| format!("{} ago", text::age(model.now().since(time))))
}

/// What keeps the agent from seeing or telling everything.
fn worries(model: &Model) -> Vec<String> {
    let mut worries = Vec::new();
    if let skipped @ 1.. = model.report.input.skipped.len() {
        worries.push(format!("{} not read (i)", count(skipped, "file")));
    }
    if let Some(agent) = &model.report.agent {
        worries.splice(0..0, agent.problems.iter().cloned());
        if agent.lag_bytes > LAG_WORTH_SAYING {
            worries.push(format!("{} behind", bytes(agent.lag_bytes)));
        }
        if agent.outbox > 0 {
            worries.push(format!("{} unsent", count(agent.outbox, "alert")));
        }
        if agent.fleet.as_ref().is_some_and(|fleet| fleet.duty != Duty::Collector) {
            worries.push("this host only".into());
        }
        if !agent.silences.is_empty() {
            worries.push(count(agent.silences.len(), "silence"));
        }
    }
    worries
}

pub fn summary(model: &Model) -> Row {
    let input = &model.report.input;
    let logs = count(input.files, "log");
    let mut line: Row = worries(model).iter().map(|w| span(format!("▲ {w}  "), WARNING)).collect();
    line.push_span(match &model.report.agent {
        Some(agent) if agent.replay => {
            let last = ago(model, agent.last_record);
            span(format!("Replay of a recorded cluster · {logs} · last record {last}"), REPLAY)
        }
        Some(agent) => {
            let last = ago(model, agent.last_record);
            span(format!("{logs} · last record {last} · agent on {}", agent.node), MUTED)
        }
        None => span(format!("Scanned {logs}, {}", bytes(input.bytes)), MUTED),
    });
    line
}

fn facts(model: &Model, width: usize) -> Vec<Row> {
    let input = &model.report.input;
    let mut rows = Vec::new();
    let mut facts =
        vec![("Logs", format!("{}, {}", count(input.files, "file"), bytes(input.bytes)))];
    if let Some(agent) = &model.report.agent {
        if agent.replay {
            rows = text::wrap("Replay of a recorded cluster, sped up.", REPLAY, width);
        }
        if let Some(fleet) = &agent.fleet {
            rows = text::wrap(&fleet.summary(), PLAIN, width);
        }
        facts.extend([
            ("Last record", ago(model, agent.last_record)),
            ("Last look", ago(model, agent.last_poll)),
            ("Host", agent.node.clone()),
            ("Started", ago(model, agent.started)),
            ("Version", agent.version.clone()),
        ]);
    }
    let worry = |worry: &String| hanging(span("▲ ", WARNING), worry, WARNING, width);
    rows.extend(worries(model).iter().flat_map(worry));
    for (name, value) in facts {
        rows.push(row([span(left(name, 13), MUTED), span(value, PLAIN)]));
    }
    rows
}

fn title(model: &Model) -> &'static str {
    if model.at_rest() { "Scan" } else { "Agent" }
}

pub fn draw(buffer: &mut Buffer, area: Rect, model: &Model) {
    let inside = text::panel(buffer, area, title(model), Row::default());
    text::put_all(buffer, inside, &facts(model, inside.width.into()));
}

fn silences(model: &Model) -> &[Silence] {
    model.report.agent.as_ref().map_or(&[], |agent| &agent.silences)
}

#[derive(Default)]
pub struct AgentPage {
    top: usize,
    height: usize,
}

impl View for AgentPage {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let inside = text::panel(buffer, area, title(model), Row::default());
        let width = inside.width.into();
        let mut rows = facts(model, width);
        let silenced = silences(model).iter().map(|silence| respond::describe(silence, model));
        let skipped = model.report.input.skipped.iter().take(1000);
        let skipped = skipped.map(|file| format!("{}: {}", file.path, file.reason));
        for (title, items) in
            [("Silences", silenced.collect::<Vec<_>>()), ("Not read", skipped.collect())]
        {
            if !items.is_empty() {
                rows.extend([Row::default(), row([span(title, HEADING)])]);
                rows.extend(items.iter().flat_map(|item| hanging("· ".into(), item, PLAIN, width)));
            }
        }
        self.height = inside.height.into();
        self.top = self.top.min(rows.len().saturating_sub(self.height));
        text::put_all(buffer, inside, &rows[self.top..]);
        text::footnote(
            buffer,
            area,
            if self.top + self.height < rows.len() { "↓ more" } else { "" },
        );
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        match key {
            Key::Move(motion) => self.top = motion.apply(self.top, usize::MAX, self.height),
            Key::Char('s') if !silences(model).is_empty() => {
                return Some(respond::lift(silences(model), model));
            }
            _ => return None,
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let lift = (!silences(model).is_empty()).then_some(("s", "lift a silence"));
        [("↑↓", "scroll")].into_iter().chain(lift).collect()
    }
}
