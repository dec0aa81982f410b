//! How long a frame takes with 1,000 servers and 10,000 incidents: `cargo bench --bench frame`.
//! A frame is drawn, compared with a blank screen, and written out as escape sequences.

#[path = "../tests/dashboard/cluster.rs"]
mod cluster;

use std::hint::black_box;
use std::time::{Duration, Instant};

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyCode};
use ratatui::layout::Rect;
use ratatui::widgets::{Paragraph, Widget};
use regionwatch_engine::protocol::Request;
use regionwatch_tui::{App, Options};

const SCREEN: Rect = Rect::new(0, 0, 200, 60);
const ROUNDS: usize = 200;

fn show(name: &str, mut round: impl FnMut() -> Duration) {
    let mut times: Vec<Duration> = (0..ROUNDS).map(|_| round()).collect();
    times.sort();
    let [median, slow] = [ROUNDS / 2, ROUNDS * 95 / 100].map(|at| times[at].as_secs_f64() * 1e3);
    println!("{name:<34}{median:>8.2} ms{slow:>8.2} ms");
}

fn frame(draw: impl FnOnce(&mut Buffer)) -> Duration {
    let (blank, mut bytes, start) = (Buffer::empty(SCREEN), Vec::new(), Instant::now());
    let mut buffer = blank.clone();
    draw(&mut buffer);
    CrosstermBackend::new(&mut bytes).draw(blank.diff(&buffer).into_iter()).unwrap();
    black_box(bytes);
    start.elapsed()
}

fn main() {
    let (mut report, log) = (cluster::report(1000), cluster::records(300));
    let incident = |number: usize| match number % 2 {
        0 => cluster::abort(&number.to_string(), 1 + number % 1000),
        _ => cluster::warning(&number.to_string(), 1 + number % 1000),
    };
    report.incidents = (0..10_000).map(incident).collect();
    let answer = |request: &Request| Ok(cluster::answer(&report, &log, request));

    println!("{:<34}{:>11}{:>11}", "200x60", "median", "95th");
    let words = format!("{}\n", "word ".repeat(40)).repeat(60);
    show("ratatui alone, a screen of text", || {
        frame(|buffer| Paragraph::new(words.as_str()).render(SCREEN, buffer))
    });
    for (name, keys) in [
        ("overview", ""),
        ("incidents, at the end", "2G"),
        ("incidents, searched", "2/rs99 pause\n"),
        ("incident", "2G\n"),
        ("servers", "3s"),
        ("server", "3\n"),
        ("balance", "4"),
        ("logs", "5"),
    ] {
        let mut app = App::new(Options::default());
        app.answer(&Request::Report, answer(&Request::Report));
        for key in keys.chars() {
            let code = if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) };
            app.input(&Event::Key(code.into()));
        }
        if let Some(request) = app.wants_detail() {
            app.answer(&request, answer(&request));
        }
        show(name, || frame(|buffer| app.draw(buffer)));
    }

    let mut app = App::new(Options::default());
    show("taking in a new report", || {
        let (answer, start) = (answer(&Request::Report), Instant::now());
        app.answer(&Request::Report, answer);
        start.elapsed()
    });
}
