//! The table of servers.

use std::cmp::Ordering;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use regionwatch_engine::protocol::Request;

use super::View;
use crate::action::{Action, Page, Setting};
use crate::chrome::Hint;
use crate::cursor::Cursor;
use crate::key::Key;
use crate::model::{Model, Node};
use crate::panels::grid;
use crate::panels::server::{self, ServerPanel};
use crate::text::{self, Row, left, number, or_dash, right, span};
use crate::theme::{BOLD, HEADING, MUTED, PLAIN, WARNING};
use crate::{Answer, names};

#[derive(Clone, Copy, Default, PartialEq)]
enum Column {
    Name,
    #[default]
    State,
    Regions,
    Bar,
    Share,
    Requests,
    Trend,
    Reads,
    Writes,
    StoreFiles,
    Locality,
    Pauses,
    Nic,
    Source,
}

use Column::*;

const LEFT_TO_RIGHT: [Column; 14] = [
    Name, State, Regions, Bar, Share, Requests, Trend, Reads, Writes, StoreFiles, Locality, Pauses,
    Nic, Source,
];
/// The order in which columns give way on a narrow screen.
const LEAST_NEEDED: [Column; 10] =
    [Source, Reads, Writes, Share, Bar, Trend, StoreFiles, Locality, Nic, Pauses];

impl Column {
    fn title(self) -> &'static str {
        match self {
            Name => "  Server",
            State => "State",
            Regions => "Regions",
            Bar => "",
            Share => "Share",
            Requests => "Req/s",
            Trend => "Trend",
            Reads => "Read/s",
            Writes => "Write/s",
            StoreFiles => "Files",
            Locality => "Local",
            Pauses => "Pauses",
            Nic => "NIC",
            Source => " Source",
        }
    }

    /// The figure that the column shows and sorts by, where the server has one.
    fn value(self, node: &Node, model: &Model) -> Option<f64> {
        let server = &node.server;
        match self {
            Name | Source => Some(0.0),
            State => Some(f64::from(node.status as u8)),
            Regions | Bar => Some(model.part(node, server.regions)),
            Share => server.share.map(|share| share as f64),
            Requests => node.requests(),
            Trend => server.request_history.last().map(|&rate| rate as f64),
            Reads => server.reads_per_second,
            Writes => server.writes_per_second,
            StoreFiles => server.store_files.map(|files| files as f64),
            Locality => server.locality,
            Pauses => Some(server.pauses as f64),
            Nic => server.nic_errors.map(|errors| errors as f64),
        }
    }

    fn sorts(self) -> bool {
        !matches!(self, Bar | Trend | Source)
    }

    fn cell(self, node: &Node, model: &Model, width: usize) -> Row {
        let value = self.value(node, model);
        let figure = |text: String, style: Style| span(right(&text, width), style).into();

        match self {
            Name => text::row([node.mark(), span(left(&node.label, width - 2), PLAIN)]),
            State => span(left(node.state(), width), node.state_style()).into(),
            Regions => figure(node.regions(), PLAIN),
            Bar => text::row(model.bar(node, node.server.regions, width)),
            Trend => text::sparkline(&node.server.request_history, width).into(),
            Source => span(left(&format!(" {}", server::source(node, model)), width), MUTED).into(),
            Locality => figure(or_dash(value, text::percent), PLAIN),
            Pauses | Nic if value > Some(0.0) => figure(or_dash(value, number), WARNING),
            Pauses | Nic | Share => figure(or_dash(value, number), MUTED),
            _ => figure(or_dash(value, number), PLAIN),
        }
    }
}

#[derive(Default)]
pub struct Servers {
    cursor: Cursor,
    search: String,
    sort: Column,
    reversed: bool,
    preview: Option<ServerPanel>,
}

impl Servers {
    fn list<'a>(&self, model: &'a Model) -> Vec<&'a Node> {
        let wanted = |node: &&Node| {
            let group = node.server.group.as_deref().unwrap_or_default();
            let fields = [&node.server.name, node.state(), node.status.look().1, group];
            text::matches(&self.search, fields.into_iter())
        };
        let mut list: Vec<&Node> = model.nodes.iter().filter(wanted).collect();
        if self.sort == Name && self.reversed {
            list.reverse();
        }
        // Worst first: the most of anything, but the least locality. Unknown figures come last.
        list.sort_by(|a, b| match (self.sort.value(a, model), self.sort.value(b, model)) {
            (Some(a), Some(b)) if self.ascends() => a.total_cmp(&b),
            (Some(a), Some(b)) => b.total_cmp(&a),
            (None, None) => Ordering::Equal,
            (a, b) => b.is_some().cmp(&a.is_some()),
        });
        list
    }

    fn ascends(&self) -> bool {
        matches!(self.sort, Name | Locality) != self.reversed
    }

    /// The columns that have figures and fit, with their widths.
    fn columns(&self, model: &Model, width: usize) -> Vec<(Column, usize)> {
        let nodes = model.nodes.iter();
        let least = |column: Column| match column {
            Name => text::widest(nodes.clone().map(|node| &node.label)).min(width / 4) + 2,
            State => text::widest(nodes.clone().map(Node::state)),
            Regions => text::widest(nodes.clone().map(Node::regions)),
            Bar | Trend => 6,
            Source => 20,
            _ => 4,
        };
        let titled = |column: Column| column.title().len() + usize::from(column == self.sort);
        let mut columns: Vec<_> = known(model).map(|c| (c, least(c).max(titled(c)))).collect();
        let used = |columns: &[(Column, usize)]| columns.iter().map(|c| c.1 + 1).sum::<usize>() - 1;
        for spare in LEAST_NEEDED {
            if used(&columns) > width && spare != self.sort {
                columns.retain(|(column, _)| *column != spare);
            }
        }
        let mut spare = width.saturating_sub(used(&columns));
        let air = (spare / 3 / columns.len()).min(2);
        spare -= air * columns.len();
        let charts = columns.iter().filter(|(column, _)| matches!(column, Bar | Trend)).count();
        for (column, width) in &mut columns {
            *width +=
                air + if matches!(column, Bar | Trend) { (spare / charts).min(60) } else { 0 };
        }
        columns
    }

    /// Shows the selected server in the room that the table leaves, and gives the table's part.
    fn draw_preview(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        list: &[&Node],
        model: &Model,
    ) -> Rect {
        let table = (model.nodes.len() + 3).min(usize::from(area.height));
        let selected = self.cursor.selected(list).filter(|_| table + 9 <= area.height.into());
        let kept = self.preview.take().filter(|page| selected.is_some_and(|node| page.is_of(node)));
        self.preview =
            kept.or_else(|| selected.map(|node| ServerPanel::new(node.server.name.clone())));
        let Some(page) = &mut self.preview else { return area };
        page.draw(buffer, text::below(area, table), model);
        Rect { height: table as u16, ..area }
    }

    fn sort_by_next(&mut self, step: isize, model: &Model) {
        let sortable: Vec<Column> = known(model).filter(|column| column.sorts()).collect();
        let at = sortable.iter().position(|column| *column == self.sort).unwrap_or(0);
        if !sortable.is_empty() {
            let next = (at as isize + step).rem_euclid(sortable.len() as isize);
            (self.sort, self.reversed) = (sortable[next as usize], false);
            self.cursor = Cursor::default();
        }
    }
}

fn known(model: &Model) -> impl Iterator<Item = Column> {
    let has_figures = |c: &Column| model.nodes.iter().any(|node| c.value(node, model).is_some());
    LEFT_TO_RIGHT.into_iter().filter(has_figures)
}

impl View for Servers {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let list = self.list(model);
        let area = self.draw_preview(buffer, area, &list, model);
        let mut title = grid::tally(model);
        title.push_span(super::searched(&self.search));
        let inside = text::panel(buffer, area, "Servers", title);
        if model.nodes.is_empty() {
            return grid::draw_none(buffer, inside);
        }
        if self.cursor.selected(&list).is_none() {
            return text::empty(buffer, inside, "No server matches.", "Esc lists them all.");
        }
        let columns = self.columns(model, inside.width.into());
        let joined = |cell: &dyn Fn(Column, usize) -> Row| -> Row {
            let cells = columns.iter().map(|&(column, width)| cell(column, width).spans);
            cells.collect::<Vec<_>>().join(&span(" ", PLAIN)).into()
        };
        let heading = joined(&|column, width| {
            let is_sorted = column == self.sort;
            let arrow = if !is_sorted {
                ""
            } else if self.ascends() {
                "↑"
            } else {
                "↓"
            };
            let align = if matches!(column, Name | State | Source) { left } else { right };
            let title = align(&format!("{}{arrow}", column.title()), width);
            span(title, if is_sorted { HEADING } else { BOLD }).into()
        });
        text::put(buffer, inside, 0, &heading);
        let body = text::below(inside, 1);
        let window = self.cursor.window(list.len(), body);
        for (y, node) in list[window.clone()].iter().enumerate() {
            text::put(buffer, body, y, &joined(&|column, width| column.cell(node, model, width)));
        }
        let label = columns.iter().take(3).map(|(_, width)| width + 1).sum::<usize>() - 1;
        text::highlight_label(buffer, body, self.cursor.index() - window.start, label);
        let note = match known(model).any(|column| matches!(column, Requests | StoreFiles)) {
            true => "pauses and NIC errors are of the last hour",
            false if model.at_rest() => "--status or --master adds store files and locality",
            false => "masters under [hbase] adds rates, store files and locality",
        };
        let note = format!("{note}  {}", self.cursor.place(list.len()));
        text::footnote(buffer, area, note.trim_end());
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let list = self.list(model);
        match key {
            Key::Move(motion) => self.cursor.step(motion, &list),
            Key::Enter | Key::Right => {
                let name = self.cursor.selected(&list)?.server.name.clone();
                return Some(Action::Open(Page::Server(name)));
            }
            Key::Char('L') => {
                let host = names::host(&self.cursor.selected(&list)?.server.name);
                return Some(Action::Open(Page::HostLogs(host.to_owned())));
            }
            Key::Char('/') => return Some(Action::search(&self.search, "name, state or group")),
            Key::Char('s' | '>') => self.sort_by_next(1, model),
            Key::Char('S' | '<') => self.sort_by_next(-1, model),
            Key::Char('r') => (self.reversed, self.cursor) = (!self.reversed, Cursor::default()),
            Key::Esc if !self.search.is_empty() => self.search.clear(),
            _ => return None,
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let own =
            [("Enter", "open"), ("s", "sort"), ("r", "reverse"), ("/", "search"), ("L", "logs")];
        own.into_iter().filter(|_| !model.nodes.is_empty()).chain([("Tab", "views")]).collect()
    }

    fn wanted(&self, model: &Model) -> Option<Request> {
        self.preview.as_ref()?.wanted(model)
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(page) = &mut self.preview {
            page.answer(answer);
        }
    }

    fn set(&mut self, setting: Setting) {
        if let Setting::Search(search) = setting {
            self.search = search;
        }
    }
}
