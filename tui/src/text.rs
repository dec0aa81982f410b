//! Fitting words, numbers and bars into cells.

use std::borrow::Cow;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::theme::{ACCENT, BOLD, HEADING, MUTED, PLAIN, SELECTED};

pub type Row = Line<'static>;

/// Text on one row, with each control character made visible and harmless.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spaced = text.replace('\t', "    ").replace('\n', " ");
    spaced.replace(char::is_control, "\u{fffd}").into()
}

pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(printable(text.as_ref()).into_owned(), style)
}

pub fn row<const N: usize>(spans: [Span<'static>; N]) -> Row {
    Line::from(Vec::from(spans))
}

/// At most `width` columns of `text`, ending in an ellipsis if some is left out.
pub fn clip(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.width() <= width {
        return text.into_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain((width > 0).then_some('…')).collect()
}

/// Like [`clip`], but keeps the end, which is the telling part of a path.
pub fn clip_start(text: &str, width: usize) -> String {
    clip(&text.chars().rev().collect::<String>(), width).chars().rev().collect()
}

/// Exactly `width` columns.
pub fn left(text: &str, width: usize) -> String {
    let text = clip(text, width);
    let gap = width.saturating_sub(text.width());
    text + &" ".repeat(gap)
}

pub fn right(text: &str, width: usize) -> String {
    let text = clip(text, width);
    " ".repeat(width.saturating_sub(text.width())) + &text
}

pub fn widest<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> usize {
    texts.into_iter().map(|text| text.as_ref().width()).max().unwrap_or(0)
}

/// A paragraph that hangs beside `label`.
pub fn hanging(label: Span<'static>, text: &str, style: Style, width: usize) -> Vec<Row> {
    let indent = label.width();
    let text = text.lines().map(printable).collect::<Vec<_>>().join("\n");
    // Settings, paths and commands hold hyphens, and are copied from the screen.
    let options = textwrap::Options::new(width.saturating_sub(indent).max(8))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut label = Some(label);
    let rows = textwrap::wrap(&text, options).into_iter().map(|part| {
        row([label.take().unwrap_or_else(|| " ".repeat(indent).into()), span(part, style)])
    });
    rows.collect()
}

pub fn wrap(text: &str, style: Style, width: usize) -> Vec<Row> {
    hanging(Span::default(), text, style, width)
}

/// The first `height` rows, marked if there were more.
pub fn at_most(mut rows: Vec<Row>, height: usize) -> Vec<Row> {
    if rows.len() > height {
        rows.truncate(height);
        if let Some(last) = rows.last_mut() {
            last.push_span(span(" …", MUTED));
        }
    }
    rows
}

/// Draws `line` on row `y` of `area`, if there is such a row.
pub fn put(buffer: &mut Buffer, area: Rect, y: usize, line: &Line) {
    if y >= area.height.into() || area.width == 0 {
        return;
    }
    let y = area.y + y as u16;
    if line.width() <= area.width.into() {
        buffer.set_line(area.x, y, line, area.width);
    } else {
        let (x, _) = buffer.set_line(area.x, y, line, area.width - 1);
        buffer.set_stringn(x, y, "…", 1, MUTED);
    }
}

pub fn put_all(buffer: &mut Buffer, area: Rect, rows: &[Row]) {
    for (y, line) in rows.iter().take(area.height.into()).enumerate() {
        put(buffer, area, y, line);
    }
}

pub fn put_right(buffer: &mut Buffer, area: Rect, y: usize, line: &Line) {
    let gap = usize::from(area.width).saturating_sub(line.width()) as u16;
    put(buffer, Rect { x: area.x + gap, width: area.width - gap, ..area }, y, line);
}

/// Marks row `y` inside a panel as the selection. The pointer goes in the panel's margin.
pub fn highlight(buffer: &mut Buffer, inside: Rect, y: usize) {
    if y < inside.height.into() && inside.x > 0 {
        let bar = Rect::new(inside.x - 1, inside.y + y as u16, inside.width + 2, 1);
        buffer.set_stringn(bar.x, bar.y, "▶", 1, PLAIN);
        buffer.set_style(bar, SELECTED);
    }
}

/// Marks only the first `width` columns, since a bar in reverse reads as its opposite.
pub fn highlight_label(buffer: &mut Buffer, inside: Rect, y: usize, width: usize) {
    highlight(buffer, Rect { width: inside.width.min(width as u16), ..inside }, y);
}

/// Draws a titled frame, and gives the space inside it.
pub fn panel(buffer: &mut Buffer, area: Rect, title: &str, detail: Row) -> Rect {
    Block::bordered().border_type(BorderType::Rounded).border_style(MUTED).render(area, buffer);
    let mut heading = row([span(format!(" {title} "), HEADING)]);
    if detail.width() > 0 {
        heading.spans.extend(detail.spans);
        heading.push_span(" ");
    }
    let edge = area.inner(Margin::new(1, 0));
    let width = heading.width().min(edge.width.into()) as u16;
    buffer.set_style(Rect { width, height: edge.height.min(1), ..edge }, Style::reset());
    put(buffer, edge, 0, &heading);
    area.inner(Margin::new(2, 1))
}

/// Writes on the lower edge of a panel.
pub fn footnote(buffer: &mut Buffer, panel: Rect, note: &str) {
    if !note.is_empty() && panel.height > 1 {
        let note = row([span(format!(" {note} "), MUTED)]);
        put_right(buffer, panel.inner(Margin::new(2, 0)), usize::from(panel.height) - 1, &note);
    }
}

/// Says why there is nothing to show, and what to do about it.
pub fn empty(buffer: &mut Buffer, area: Rect, what: &str, advice: &str) {
    let width = usize::from(area.width).min(72);
    let rows = [wrap(what, BOLD, width), wrap(advice, MUTED, width)].concat();
    let top = usize::from(area.height).saturating_sub(rows.len()) / 2;
    for (y, line) in at_most(rows, area.height.into()).iter().enumerate() {
        let gap = usize::from(area.width).saturating_sub(line.width()) as u16 / 2;
        put(buffer, Rect { x: area.x + gap, width: area.width - gap, ..area }, top + y, line);
    }
}

/// `area` without its first `rows` rows.
pub fn below(area: Rect, rows: usize) -> Rect {
    let rows = rows.min(area.height.into()) as u16;
    Rect { y: area.y + rows, height: area.height - rows, ..area }
}

/// A bar filled to `part` of 1, with a tick at `goal` if the bar falls short of it.
pub fn bar(part: f64, goal: Option<f64>, width: usize, style: Style) -> [Span<'static>; 2] {
    let cells = |part: f64| ((part * width as f64).round() as usize).min(width);
    let filled = cells(part).max(usize::from(part > 0.0)).min(width);
    let tick = goal.and_then(|goal| cells(goal).checked_sub(1));
    let rest: String = (filled..width).map(|at| if Some(at) == tick { '┊' } else { '·' }).collect();
    [span("▇".repeat(filled), style), span(rest, MUTED)]
}

/// One of eight heights, for `part` of 1.
pub fn level(part: f64) -> char {
    ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((part * 7.0).round() as usize).min(7)]
}

/// The newest values that fit, scaled from zero to their own peak.
pub fn sparkline(values: &[u64], width: usize) -> Span<'static> {
    let values = &values[values.len().saturating_sub(width)..];
    let peak = values.iter().copied().max().unwrap_or(0).max(1) as f64;
    let line: String = values.iter().map(|&value| level(value as f64 / peak * 6.0 / 7.0)).collect();
    span(right(&line, width), ACCENT)
}

/// `950`, `1.2k`, `34k`, `5.6M`.
pub fn number(value: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|(size, _)| value >= size * 0.9995) {
        Some((size, unit)) if value < size * 9.95 => format!("{:.1}{unit}", value / size),
        Some((size, unit)) => format!("{:.0}{unit}", value / size),
        None => format!("{value:.0}"),
    }
}

pub fn bytes(count: u64) -> String {
    let number = number(count as f64);
    let (digits, unit) = number.split_at(number.trim_end_matches(char::is_alphabetic).len());
    format!("{digits} {unit}B")
}

pub fn percent(part: f64) -> String {
    format!("{:.0}%", part * 100.0)
}

pub fn or_dash<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "–".to_owned(), show)
}

/// `1 file`, `7 files`.
pub fn count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A duration in whole seconds or more, so that it does not flicker.
pub fn age(duration: Duration) -> String {
    match duration.as_secs() {
        0 => "0 s".to_owned(),
        seconds => regionwatch_patterns::spoken(Duration::from_secs(seconds)),
    }
}

pub fn file_name(path: &str) -> &str {
    if path.contains("://") { path } else { path.rsplit('/').next().unwrap_or(path) }
}

/// Whether every word of a search is somewhere in `fields`, in any case.
pub fn matches<'a>(search: &str, fields: impl Iterator<Item = &'a str> + Clone) -> bool {
    search.split_whitespace().all(|word| {
        let (word, first) = (word.as_bytes(), word.as_bytes()[0] | 0x20);
        let is_word = |part: &[u8]| part[0] | 0x20 == first && part.eq_ignore_ascii_case(word);
        fields.clone().any(|field| field.as_bytes().windows(word.len()).any(is_word))
    })
}
