//! The verdict and its reasons.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regionwatch_engine::report::{Balance, Verdict};

use crate::model::Model;
use crate::text::{self, Row, count, hanging, row, span};
use crate::theme::{self, MUTED, PLAIN, WARNING};

pub fn headline(balance: &Balance) -> Row {
    let (words, style) = theme::verdict(balance.verdict);
    let mut line = row([span(words, theme::strong(style))]);
    if !balance.moves.is_empty() {
        line.push_span(span(format!(" · {}", count(balance.moves.len(), "move")), PLAIN));
    }
    if balance.moves_deferred > 0 {
        line.push_span(span(format!(", {} more later", balance.moves_deferred), MUTED));
    }
    line
}

pub fn reasons(balance: &Balance, model: &Model, width: usize) -> Vec<Row> {
    let bullet = if balance.reasons.len() + balance.warnings.len() > 1 { "· " } else { "" };
    let reasons = balance.reasons.iter().map(|why| (span(bullet, MUTED), why));
    let warnings = balance.warnings.iter().map(|warning| (span("▲ ", WARNING), warning));
    reasons
        .chain(warnings)
        .flat_map(|(mark, words)| hanging(mark, &model.names.shorten(words), PLAIN, width))
        .collect()
}

/// The overview's panel.
pub fn draw_advice(buffer: &mut Buffer, area: Rect, model: &Model) {
    let balance = &model.report.balance;
    let inside = text::panel(buffer, area, "Balance", headline(balance));
    let rows = reasons(balance, model, usize::from(inside.width).saturating_sub(2));
    text::put_all(buffer, inside, &text::at_most(rows, inside.height.into()));
    if balance.verdict != Verdict::Balanced {
        text::footnote(
            buffer,
            area,
            if balance.moves.is_empty() { "4 says more" } else { "4 shows the plan" },
        );
    }
}
