//! Every server at a glance: a bar each while they fit, then a name each, then a cell each.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::model::{Model, Node, Status};
use crate::text::{self, Row, left, right, row, span};
use crate::theme::{self, ACCENT, GOOD, MUTED, PLAIN};

const GAP: usize = 3;
const SHORTEST_BAR: usize = 8;
const STATE_WIDTH: usize = 11;

enum Shape {
    /// In columns of `width`; `bar` is 0 where there is no room for one.
    Tiles { rows: usize, width: usize, bar: usize, with_state: bool },
    /// `each` servers to a cell, `stride` columns apart, above a row that names the troubled.
    Cells { rows: usize, each: usize, stride: usize },
}

fn label_widths(model: &Model) -> (usize, usize) {
    let name = text::widest(model.nodes.iter().map(|node| &node.label));
    (name.min(28), text::widest(model.nodes.iter().map(Node::regions)))
}

fn shape(model: &Model, width: usize, most: usize) -> Shape {
    let servers = model.nodes.len().max(1);
    let (name, regions) = label_widths(model);
    let bare = 2 + name + 1 + regions;
    let columns = servers.div_ceil(most).max((width / 90).min(servers.div_ceil(6)));
    let tile = ((width + GAP) / columns).saturating_sub(GAP);
    if tile >= bare {
        let spare = tile - bare;
        let with_state = spare > 2 * SHORTEST_BAR + STATE_WIDTH;
        let bar = spare.saturating_sub(1 + if with_state { STATE_WIDTH } else { 0 });
        let bar = if bar < SHORTEST_BAR / 2 { 0 } else { bar };
        return Shape::Tiles { rows: servers.div_ceil(columns), width: tile, bar, with_state };
    }
    let room = most.saturating_sub(1).max(1);
    let stride = if servers <= width / 2 * room { 2 } else { 1 };
    let each = servers.div_ceil(width / stride * room);
    Shape::Cells { rows: servers.div_ceil(each).div_ceil(width / stride), each, stride }
}

/// The height that the panel needs, up to `most`.
pub fn height(model: &Model, width: u16, most: u16) -> u16 {
    let (width, most) = (width - 4, most.saturating_sub(2).max(1));
    let rows = match shape(model, width.into(), most.into()) {
        _ if model.nodes.is_empty() => 2,
        Shape::Tiles { rows, .. } => rows,
        Shape::Cells { rows, .. } => rows + 1,
    };
    most.min(rows as u16) + 2
}

/// `3 healthy  1 dead`, each with its mark, so that it is also the legend.
pub fn tally(model: &Model) -> Row {
    use Status::*;
    let mut line = Row::default();
    for status in [Dead, Critical, Warning, Unknown, Stopped, Healthy] {
        let (mark, word, style) = status.look();
        let count = model.nodes.iter().filter(|node| node.status == status).count();
        if count > 0 {
            let gap = if line.spans.is_empty() { "" } else { "  " };
            line.push_span(span(format!("{gap}{mark} {count} {word}"), style));
        }
    }
    line
}

pub fn draw_none(buffer: &mut Buffer, area: Rect) {
    let advice = "Add the master's log, or set masters under [hbase] in the configuration.";
    text::empty(buffer, area, "No region server is known yet.", advice);
}

pub fn draw(buffer: &mut Buffer, area: Rect, model: &Model) {
    let inside = text::panel(buffer, area, "Servers", tally(model));
    if model.nodes.is_empty() || inside.is_empty() {
        return draw_none(buffer, inside);
    }
    let regions: u64 = model.nodes.iter().map(|node| node.server.regions).sum();
    let is_floor = model.nodes.iter().any(|node| node.regions().contains('+'));
    let mut note =
        format!("{}{}", if is_floor { "at least " } else { "" }, text::count(regions, "region"));
    if let Some(fill) = model.report.balance.fill {
        note += &format!(", {} full", text::percent(fill));
    }
    let mut lines = vec![Row::default(); inside.height.into()];
    match shape(model, inside.width.into(), inside.height.into()) {
        Shape::Tiles { rows, width, bar, with_state } => {
            let widths = label_widths(model);
            for (at, node) in model.nodes.iter().enumerate() {
                let line = &mut lines[at % rows];
                let gap = (at / rows * (width + GAP)).saturating_sub(line.width());
                line.push_span(" ".repeat(gap));
                line.extend(tile(model, node, widths, bar, with_state));
            }
        }
        Shape::Cells { rows, each, stride } => {
            let columns = usize::from(inside.width) / stride;
            for (at, group) in model.nodes.chunks(each).enumerate() {
                lines[at / columns].push_span(cell(model, group, stride));
            }
            if let Some(line) = lines.get_mut(rows) {
                *line = notable(model);
            }
            let cell = if each == 1 { "a server".into() } else { format!("the worst of {each}") };
            note = format!("a cell is {cell}, its height the load · {note}");
        }
    }
    text::put_all(buffer, inside, &lines);
    text::footnote(buffer, area, &note);
}

fn tile(model: &Model, node: &Node, widths: (usize, usize), bar: usize, with_state: bool) -> Row {
    let is_well = node.status == Status::Healthy;
    let style = if is_well { PLAIN } else { theme::strong(node.status.look().2) };
    let mut tile = row([node.mark(), span(left(&node.label, widths.0 + 1), style)]);
    let mut count_style = model.load_style(node, node.server.regions);
    if bar > 0 {
        tile.extend(model.bar(node, node.server.regions, bar));
        tile.push_span(" ");
        count_style = PLAIN;
    }
    tile.push_span(span(right(&node.regions(), widths.1), count_style));
    if with_state {
        tile.push_span(span(
            format!(" {}", node.state()),
            if is_well { node.state_style() } else { style },
        ));
    }
    tile
}

fn cell(model: &Model, group: &[Node], stride: usize) -> ratatui::text::Span<'static> {
    let load = |node: &Node| model.part(node, node.server.regions);
    let worse = |a: &&Node, b: &&Node| a.status.cmp(&b.status).then(load(a).total_cmp(&load(b)));
    let Some(node) = group.iter().max_by(worse) else { return "".into() };
    let (mark, _, style) = node.status.look();
    if node.status != Status::Healthy {
        return span(left(mark, stride), theme::badge(style));
    }
    let style = Some(model.load_style(node, node.server.regions)).filter(|style| *style != ACCENT);
    // Short of the full height, so that rows stay apart.
    span(left(&text::level(load(node) * 5.0 / 7.0).to_string(), stride), style.unwrap_or(GOOD))
}

/// Cells have no names, so this row names the troubled servers, and then the fullest.
fn notable(model: &Model) -> Row {
    let mut nodes: Vec<&Node> = model.nodes.iter().collect();
    let load = |node: &Node| (model.part(node, node.server.regions) * 1e6) as u64;
    nodes.sort_by_key(|node| Reverse((node.status, load(node))));
    let (troubled, well) = nodes.split_at(nodes.partition_point(|n| n.status > Status::Healthy));
    let mut line = Row::default();
    for node in troubled.iter().take(40) {
        line.extend([node.mark(), span(format!("{}  ", node.label), PLAIN)]);
    }
    for (word, node) in [("fullest", well.first()), ("emptiest", well.last())] {
        if let Some(node) = node {
            line.push_span(span(format!("{word} {} {}  ", node.label, node.regions()), MUTED));
        }
    }
    line
}
