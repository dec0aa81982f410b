//! Failures over time.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::model::Model;
use crate::text::{self, Row, span};
use crate::theme::{CRITICAL, MUTED, PLAIN, WARNING};

pub fn draw(buffer: &mut Buffer, area: Rect, model: &Model) {
    let activity = &model.report.activity;
    let steps = activity.warning.len().max(activity.critical.len());
    let sum = |counts: &[u64], from: usize, to: usize| -> u64 {
        counts.iter().take(to).skip(from).fold(0, |sum, count| sum.saturating_add(*count))
    };
    let mut totals = Row::default();
    for (mark, counts, style) in
        [("■", &activity.critical, CRITICAL), ("▲", &activity.warning, WARNING)]
    {
        if let total @ 1.. = sum(counts, 0, steps) {
            let gap = if totals.spans.is_empty() { "" } else { " " };
            totals.push_span(span(format!("{gap}{mark} {}", text::number(total as f64)), style));
        }
    }
    let is_quiet = totals.spans.is_empty();
    let inside = text::panel(buffer, area, "Failures", totals);
    if steps > 0 {
        let length = Duration::from_secs(activity.step_seconds.saturating_mul(steps as u64));
        text::footnote(buffer, area, &format!("last {}", text::age(length)));
    }
    if is_quiet || inside.is_empty() {
        return text::empty(buffer, inside, "", "None logged.");
    }

    let (width, height) = (usize::from(inside.width), usize::from(inside.height));
    let columns: Vec<(f64, bool)> = (0..width)
        .map(|column| {
            let from = column * steps / width;
            let to = ((column + 1) * steps / width).max(from + 1);
            let critical = sum(&activity.critical, from, to);
            (critical as f64 + sum(&activity.warning, from, to) as f64, critical > 0)
        })
        .collect();
    let peak = columns.iter().map(|column| column.0).fold(1.0, f64::max);
    for y in 0..height {
        let cells = columns.iter().map(|&(count, is_critical)| {
            // The root keeps a lone abort in sight beside a storm of warnings.
            let eighths = ((count / peak).sqrt() * (height * 8) as f64).ceil() as usize;
            match eighths.saturating_sub((height - 1 - y) * 8).min(8) {
                0 if y + 1 == height => span("·", MUTED),
                0 => span(" ", PLAIN),
                part => {
                    let block = text::level((part - 1) as f64 / 7.0).to_string();
                    span(block, if is_critical { CRITICAL } else { WARNING })
                }
            }
        });
        text::put(buffer, inside, y, &cells.collect());
    }
}
