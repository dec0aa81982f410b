//! The agent's own state: what it reads, and how old that is.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::report::Duty;
use regionwatch_patterns::Time;

use crate::model::Model;
use crate::text::{self, Row, bytes, count, hanging, left, row, span};
use crate::theme::{MUTED, PLAIN, REPLAY, WARNING};

/// Less than this is only the lines written since the last look.
const LAG_WORTH_SAYING: u64 = 100_000;

fn ago(model: &Model, time: Option<Time>) -> String {
    time.map_or("none yet".into(), |time| format!("{} ago", text::age(model.now().since(time))))
}

/// What keeps the agent from seeing or telling everything.
fn warnings(model: &Model) -> Vec<String> {
    let mut warnings = Vec::new();
    if let skipped @ 1.. = model.report.input.skipped.len() {
        warnings.push(format!("{} not read (i)", count(skipped, "file")));
    }
    if let Some(agent) = &model.report.agent {
        warnings.splice(0..0, agent.problems.iter().cloned());
        if agent.lag_bytes > LAG_WORTH_SAYING {
            warnings.push(format!("{} behind", bytes(agent.lag_bytes)));
        }
        if agent.outbox > 0 {
            warnings.push(format!("{} unsent", count(agent.outbox, "alert")));
        }
        if agent.fleet.as_ref().is_some_and(|fleet| fleet.duty != Duty::Collector) {
            warnings.push("this host only".into());
        }
        if !agent.silences.is_empty() {
            warnings.push(count(agent.silences.len(), "silence"));
        }
    }
    warnings
}

pub fn summary(model: &Model) -> Row {
    let input = &model.report.input;
    let logs = count(input.files, "log");
    let mut line: Row = warnings(model).iter().map(|w| span(format!("▲ {w}  "), WARNING)).collect();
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

pub fn facts(model: &Model, width: usize) -> Vec<Row> {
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
    let warning = |warning: &String| hanging(span("▲ ", WARNING), warning, WARNING, width);
    rows.extend(warnings(model).iter().flat_map(warning));
    for (name, value) in facts {
        rows.push(row([span(left(name, 13), MUTED), span(value, PLAIN)]));
    }
    rows
}

pub fn title(model: &Model) -> &'static str {
    if model.at_rest() { "Scan" } else { "Agent" }
}

pub fn draw(buffer: &mut Buffer, area: Rect, model: &Model) {
    let inside = text::panel(buffer, area, title(model), Row::default());
    text::put_all(buffer, inside, &facts(model, inside.width.into()));
}
