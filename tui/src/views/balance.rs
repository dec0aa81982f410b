//! The verdict, every server before and after the plan, and the moves.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use regionwatch_engine::protocol::{PlanOptions, Request, Response};
use regionwatch_engine::report::{Balance, Move, Outcome, ServerState};

use super::{View, WIDE};
use crate::Answer;
use crate::action::{Action, Dialog, Page, Setting};
use crate::chrome::Hint;
use crate::cursor::{Cursor, Keyed};
use crate::key::Key;
use crate::model::{Model, Node};
use crate::panels::balance::{headline, reasons};
use crate::panels::grid;
use crate::text::{self, Row, count, left, right, row, span};
use crate::theme::{self, ACCENT, BOLD, GOOD, MUTED, PLAIN, WARNING};

#[derive(Clone, Copy, Default, PartialEq)]
enum Focus {
    #[default]
    Servers,
    Moves,
    /// For when they are too long for their panel.
    Reasons,
}

#[derive(Default)]
pub struct Plan {
    /// The agent's last plan, and the script of that very plan.
    planned: Option<(Balance, String)>,
    /// Whether `planned` was made for the present exclusions.
    is_current: bool,
    problem: Option<String>,
    excluded: BTreeSet<String>,
    search: String,
    focus: Focus,
    servers: Cursor,
    moves: Cursor,
    reasons_top: usize,
    reasons_cut: bool,
}

struct Change<'a> {
    node: &'a Node,
    before: u64,
    after: u64,
}

impl Keyed for Change<'_> {
    fn key(&self) -> &str {
        &self.node.server.name
    }
}

impl Keyed for &Move {
    fn key(&self) -> &str {
        &self.region
    }
}

fn shown<'a>(planned: &'a Option<(Balance, String)>, model: &'a Model) -> &'a Balance {
    planned.as_ref().map_or(&model.report.balance, |(balance, _)| balance)
}

fn changes<'a>(balance: &Balance, search: &str, model: &'a Model) -> Vec<Change<'a>> {
    let outcomes: HashMap<&str, &Outcome> =
        balance.outcome.iter().map(|outcome| (outcome.server.as_str(), outcome)).collect();
    let found = |node: &&Node| text::matches(search, [node.server.name.as_str()].into_iter());
    let change = |node: &'a Node| match outcomes.get(node.server.name.as_str()) {
        Some(outcome) => Some(Change { node, before: outcome.before, after: outcome.after }),
        None if matches!(node.server.state, ServerState::Dead | ServerState::Stopped) => None,
        None => Some(Change { node, before: node.server.regions, after: node.server.regions }),
    };
    model.nodes.iter().filter(found).filter_map(change).collect()
}

fn moves<'a>(balance: &'a Balance, search: &str) -> Vec<&'a Move> {
    let found = |one: &&Move| {
        let fields = [&one.region, &one.from, &one.to].into_iter().chain(&one.table);
        text::matches(search, fields.map(String::as_str))
    };
    balance.moves.iter().filter(found).collect()
}

impl Plan {
    fn draw_servers(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let list = changes(shown(&self.planned, model), &self.search, model);
        let mut title = row([span("before and after", MUTED), super::searched(&self.search)]);
        if !self.excluded.is_empty() {
            title.push_span(span(format!("  {} excluded", self.excluded.len()), WARNING));
        }
        let inside = text::panel(buffer, area, "Regions", title);
        if self.servers.selected(&list).is_none() {
            return match self.search.is_empty() {
                true => grid::draw_none(buffer, inside),
                false => text::empty(buffer, inside, "No server matches.", "Esc lists them all."),
            };
        }
        let name = text::widest(list.iter().map(|change| &change.node.label));
        let name = name.min(usize::from(inside.width) / 4);
        let outcomes = shown(&self.planned, model).outcome.iter();
        let load = |it: &Outcome| {
            let parts = [(it.requests("→"), "/s"), (it.locality("→"), " local")];
            let known = parts.into_iter().filter(|(figures, _)| !figures.is_empty());
            String::from_iter(known.map(|(figures, unit)| format!("  {figures}{unit}")))
        };
        let loads: HashMap<&str, String> = outcomes.map(|it| (&*it.server, load(it))).collect();
        let bar =
            usize::from(inside.width).saturating_sub(name + 30 + text::widest(loads.values())) / 2;
        // A bar may grow past the fullest server of today.
        let scale = list.iter().map(|one| model.part(one.node, one.after)).fold(1.0, f64::max);
        let window = self.servers.window(list.len(), inside);
        for (y, &Change { node, before, after }) in list[window.clone()].iter().enumerate() {
            let mut line = row([node.mark(), span(left(&node.label, name + 1), PLAIN)]);
            for (regions, end) in [(before, " → "), (after, " ")] {
                let part = |regions| model.part(node, regions) / scale;
                let style = model.load_style(node, regions);
                line.extend(text::bar(part(regions), node.server.share.map(part), bar, style));
                line.extend([span(right(&regions.to_string(), 5), PLAIN), span(end, MUTED)]);
            }
            let difference = i128::from(after) - i128::from(before);
            line.push_span(match difference {
                _ if self.excluded.contains(&node.server.name) => span("excluded", WARNING),
                0 => span(left("", 4), PLAIN),
                _ => span(format!("{difference:<+4}"), if difference > 0 { GOOD } else { ACCENT }),
            });
            line.extend(loads.get(&*node.server.name).map(|load| span(load.clone(), MUTED)));
            text::put(buffer, inside, y, &line);
        }
        if self.focus == Focus::Servers {
            text::highlight_label(buffer, inside, self.servers.index() - window.start, name + 2);
        }
        text::footnote(buffer, area, &self.servers.place(list.len()));
    }

    fn draw_moves(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let balance = shown(&self.planned, model);
        let list = moves(balance, &self.search);
        let mut title = row([span(list.len().to_string(), PLAIN)]);
        if let Some(lost @ 1..) = balance.locality_lost_bytes {
            title.push_span(span(format!(" · {} leaves its local disk", text::bytes(lost)), MUTED));
        }
        title.push_span(super::searched(&self.search));
        let inside = text::panel(buffer, area, "Moves", title);
        if self.moves.selected(&list).is_none() {
            let why =
                if balance.moves.is_empty() { "Nothing to move." } else { "No move matches." };
            return text::empty(buffer, inside, "", why);
        }
        let window = self.moves.window(list.len(), inside);
        let label = |name: &String| model.names.label(name);
        let in_sight = &list[window.clone()];
        let name = text::widest(in_sight.iter().flat_map(|one| [label(&one.from), label(&one.to)]));
        for (y, one) in in_sight.iter().enumerate() {
            let line = row([
                span(left(&label(&one.from), name), PLAIN),
                span(" → ", MUTED),
                span(left(&label(&one.to), name + 2), PLAIN),
                span(&one.region, MUTED),
                span(format!("  {}", one.table.as_deref().unwrap_or_default()), PLAIN),
            ]);
            text::put(buffer, inside, y, &line);
        }
        if self.focus == Focus::Moves {
            text::highlight(buffer, inside, self.moves.index() - window.start);
        }
        text::footnote(buffer, area, &self.moves.place(list.len()));
    }

    fn next_focus(&self, balance: &Balance) -> Focus {
        match self.focus {
            Focus::Servers if !balance.moves.is_empty() => Focus::Moves,
            Focus::Servers | Focus::Moves if self.reasons_cut => Focus::Reasons,
            _ => Focus::Servers,
        }
    }

    fn save(&self, model: &Model) -> Action {
        let Some((balance, script)) = self.planned.clone().filter(|_| self.is_current) else {
            return Action::problem("The plan has not arrived yet. Try again in a moment.");
        };
        if balance.moves.is_empty() {
            let verdict = theme::verdict(balance.verdict).0;
            return Action::problem(format!(
                "There are no moves to save: the verdict is {verdict}."
            ));
        }
        let name = model.now().format(&model.zone, "balance-%Y%m%d-%H%M%S.rb");
        let about = format!(
            "Saves the plan of {}. Nothing moves until you run the script.",
            count(balance.moves.len(), "move")
        );
        let accept = move |typed: &str| write_script(typed.trim(), &script);
        Action::Ask(Dialog::prompt("Save the script", &name, accept).about(about))
    }
}

fn write_script(typed: &str, script: &str) -> Result<Action, String> {
    let path = match typed.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => PathBuf::from(typed),
    };
    let path = std::path::absolute(path).map_err(|_| "Give the file a name.")?;
    match File::create_new(&path).and_then(|mut file| file.write_all(script.as_bytes())) {
        Ok(()) => Ok(Action::done(format!(
            "Saved {}. Its opening comment says how to run it.",
            path.display()
        ))),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(format!("{} exists already. Choose another name.", path.display()))
        }
        Err(error) => Err(format!("Cannot write {}: {error}", path.display())),
    }
}

impl View for Plan {
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, model: &Model) {
        let balance = shown(&self.planned, model);
        let width = usize::from(area.width) - 6;
        let problem = self.problem.iter().flat_map(|why| text::wrap(why, WARNING, width));
        let rows: Vec<Row> = problem.chain(reasons(balance, model, width)).collect();
        let most = usize::from(area.height) / 3;
        self.reasons_cut = rows.len() > most;
        let height = if self.focus == Focus::Reasons { area.height - 2 } else { most as u16 };
        let height = usize::from(height).min(rows.len());
        let [top, rest] = Layout::vertical([Length(height as u16 + 2), Fill(1)]).areas(area);
        let mut title = headline(balance);
        if !self.is_current && self.planned.is_some() {
            title.push_span(span("  planning again…", BOLD));
        }
        let inside = text::panel(buffer, top, "Balance", title);
        self.reasons_top = self.reasons_top.min(rows.len() - height);
        text::put_all(buffer, inside, &text::at_most(rows[self.reasons_top..].to_vec(), height));

        if rest.height < 3 {
            return;
        }
        let servers = changes(balance, &self.search, model).len().min(1000) as u16 + 2;
        if balance.moves.is_empty() {
            self.draw_servers(buffer, rest, model);
        } else if area.width >= WIDE || servers + 4 <= rest.height {
            let [first, second] = match area.width >= WIDE {
                true => Layout::horizontal([Fill(3), Fill(2)]).areas(rest),
                false => Layout::vertical([Length(servers.max(4)), Fill(1)]).areas(rest),
            };
            self.draw_servers(buffer, first, model);
            self.draw_moves(buffer, second, model);
        } else if self.focus == Focus::Moves {
            self.draw_moves(buffer, rest, model);
        } else {
            self.draw_servers(buffer, rest, model);
        }
    }

    fn key(&mut self, key: Key, model: &Model) -> Option<Action> {
        let balance = shown(&self.planned, model);
        if balance.moves.is_empty() && self.focus == Focus::Moves {
            self.focus = Focus::Servers;
        }
        let servers = changes(balance, &self.search, model);
        match (key, self.focus) {
            (Key::Move(motion), Focus::Servers) => self.servers.step(motion, &servers),
            (Key::Move(motion), Focus::Moves) => {
                self.moves.step(motion, &moves(balance, &self.search))
            }
            (Key::Move(motion), Focus::Reasons) => {
                self.reasons_top = motion.apply(self.reasons_top, usize::MAX, 10);
            }
            (Key::Char('m') | Key::Right, _) => {
                self.reasons_top = 0;
                self.focus = self.next_focus(balance);
            }
            (Key::Char('x' | ' '), Focus::Servers) => {
                let name = &self.servers.selected(&servers)?.node.server.name;
                if !self.excluded.remove(name) {
                    self.excluded.insert(name.clone());
                }
                self.is_current = false;
            }
            (Key::Char('X'), _) => (self.excluded, self.is_current) = (BTreeSet::new(), false),
            (Key::Enter, Focus::Servers) => {
                return Some(Action::Open(Page::Server(
                    self.servers.selected(&servers)?.node.server.name.clone(),
                )));
            }
            (Key::Char('w'), _) => return Some(self.save(model)),
            (Key::Char('/'), _) => {
                return Some(Action::search(&self.search, "server, table or region"));
            }
            (Key::Esc, _) if !self.search.is_empty() => self.search.clear(),
            (Key::Esc | Key::Left, Focus::Moves | Focus::Reasons) => self.focus = Focus::Servers,
            _ => return None,
        }
        Some(Action::Stay)
    }

    fn hints(&self, model: &Model) -> Vec<Hint> {
        let balance = shown(&self.planned, model);
        let selects = self.focus == Focus::Servers && self.servers.is_set();
        let next = match self.next_focus(balance) {
            same if same == self.focus => None,
            Focus::Servers => Some(("m", "servers")),
            Focus::Moves => Some(("m", "moves")),
            Focus::Reasons => Some(("m", "all reasons")),
        };
        let hints = [
            (!balance.moves.is_empty()).then_some(("w", "save script")),
            selects.then_some(("x", "exclude")),
            (!self.excluded.is_empty()).then_some(("X", "include all")),
            next,
            Some(("/", "search")),
            selects.then_some(("Enter", "server")),
            Some(("Tab", "views")),
        ];
        hints.into_iter().flatten().collect()
    }

    fn wanted(&self, model: &Model) -> Option<Request> {
        // By the present name, so that an exclusion outlasts a restart.
        let present = |name: &String| model.node(name).map_or(name, |n| &n.server.name).clone();
        let exclude = self.excluded.iter().map(present).collect();
        let settled = model.at_rest() && self.is_current;
        (!settled).then(|| Request::Plan(PlanOptions { exclude, ..PlanOptions::default() }))
    }

    fn answer(&mut self, answer: Answer) {
        match answer {
            Ok(Response::Plan { balance, script }) => {
                (self.planned, self.is_current, self.problem) =
                    (Some((balance, script)), true, None);
            }
            Ok(Response::Refused(why)) | Err(why) => {
                (self.is_current, self.problem) = (false, Some(why));
            }
            Ok(_) => {}
        }
    }

    fn set(&mut self, setting: Setting) {
        if let Setting::Search(search) = setting {
            self.search = search;
        }
    }
}
