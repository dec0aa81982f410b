//! Colours and marks, and the last pass over a frame that adapts it to the terminal.
//!
//! The colours are mid-tones that read on black and on white, and the background is never set.
//! Every state also has a mark or a word of its own.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use regionwatch_engine::report::Verdict;
use regionwatch_patterns::Severity;

use crate::Options;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const MUTED: Style = PLAIN.fg(Color::Indexed(244));
pub const ACCENT: Style = PLAIN.fg(Color::Indexed(32));
pub const HEADING: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const GOOD: Style = PLAIN.fg(Color::Indexed(29));
pub const WARNING: Style = PLAIN.fg(Color::Indexed(172));
pub const CRITICAL: Style = PLAIN.fg(Color::Indexed(196));
pub const REPLAY: Style = PLAIN.fg(Color::Indexed(134));
pub const SELECTED: Style = ACCENT.add_modifier(Modifier::REVERSED);
pub const MATCH: Style = badge(WARNING).add_modifier(Modifier::UNDERLINED);

pub const fn badge(style: Style) -> Style {
    style.add_modifier(Modifier::REVERSED).add_modifier(Modifier::BOLD)
}

pub const fn strong(style: Style) -> Style {
    style.add_modifier(Modifier::BOLD)
}

pub fn severity(severity: Severity) -> (&'static str, Style) {
    match severity {
        Severity::Critical => ("■", CRITICAL),
        Severity::Warning => ("▲", WARNING),
        Severity::Info => ("·", MUTED),
    }
}

/// The verdict as an answer to "should I run the balancer?".
pub fn verdict(verdict: Verdict) -> (&'static str, Style) {
    match verdict {
        Verdict::Balanced => ("balanced", GOOD),
        Verdict::RunBalancer => ("run the balancer", WARNING),
        Verdict::MoveRegions => ("move regions", WARNING),
        Verdict::Hold => ("hold, move nothing", CRITICAL),
        Verdict::Unknown => ("unknown", MUTED),
    }
}

/// Every symbol that the dashboard draws, under the ASCII that stands for it.
const IN_ASCII: [(&str, &str); 16] = [
    ("╭╮╰╯├┤", "+"),
    ("─–—", "-"),
    ("│┊", "|"),
    ("━▄▅", "="),
    ("■█▇▆", "#"),
    ("▲", "!"),
    ("●✓", "o"),
    ("✗×", "x"),
    ("○▁", "_"),
    ("·▂", "."),
    ("▃", ":"),
    ("▶→›", ">"),
    ("←", "<"),
    ("↑", "^"),
    ("↓", "v"),
    ("…", "~"),
];

/// Terminals disagree on the width of joined emoji and flags, which would shift the rest of a row.
fn has_uncertain_width(symbol: &str) -> bool {
    symbol.chars().any(|c| {
        matches!(c, '\u{200d}' | '\u{fe0f}' | '\u{1f1e6}'..='\u{1f1ff}' | '\u{1f3fb}'..='\u{1f3ff}')
    })
}

/// Whatever a view drew, what reaches the terminal is printable, and in its colours and alphabet.
pub fn finish(buffer: &mut Buffer, options: &Options) {
    for cell in &mut buffer.content {
        if options.no_color {
            cell.fg = Color::Reset;
        }
        let symbol = cell.symbol();
        if matches!(symbol.as_bytes(), [b' '..=b'~']) {
            continue;
        }
        if options.ascii {
            let known = IN_ASCII.iter().find(|(symbols, _)| symbols.contains(symbol));
            cell.set_symbol(known.map_or("?", |(_, ascii)| ascii));
        } else if symbol.contains(char::is_control) || has_uncertain_width(symbol) {
            cell.set_symbol("\u{fffd}");
        }
    }
}
