//! The latest findings, harmless or not: what the logs are saying besides the incidents.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::report::Finding;

use crate::model::Model;
use crate::text::{self, left, row, span};
use crate::theme::{self, BOLD, MUTED, PLAIN};

pub fn draw(buffer: &mut Buffer, area: Rect, model: &Model) {
    let mut latest: Vec<&Finding> = model.report.findings.iter().collect();
    let inside = text::panel(buffer, area, "Latest findings", text::Row::default());
    latest.sort_by_key(|finding| Reverse(finding.last));
    latest.truncate(inside.height.into());
    let host = |finding: &&Finding| match &finding.server {
        Some(server) => model.names.label(server),
        None if finding.evidence.iter().all(|evidence| evidence.line == 0) => "cluster".into(),
        None => "a host".into(),
    };
    let host_width = text::widest(latest.iter().map(host)).min(20);
    let time_width = text::widest(latest.iter().map(|finding| model.when(finding.last)));
    for (y, finding) in latest.iter().enumerate() {
        let (mark, style) = theme::severity(finding.severity);
        let count = if finding.count > 1 { format!(" ×{}", finding.count) } else { String::new() };
        let line = row([
            span(format!("{mark} "), style),
            span(left(&model.when(finding.last), time_width + 1), MUTED),
            span(left(&host(finding), host_width + 1), BOLD),
            span(&finding.title, PLAIN),
            span(count, MUTED),
        ]);
        text::put(buffer, inside, y, &line);
    }
    text::footnote(buffer, area, "5 then F shows them in the logs");
}
