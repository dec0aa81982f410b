//! The dashboard, driven by keys against an invented agent.
//! After a change to the drawing, `INSTA_UPDATE=always cargo test` rewrites the snapshots.

mod cluster;
mod keys;
mod robust;
mod screens;

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use regionwatch_engine::protocol::{LogRecord, Request};
use regionwatch_engine::report::Report;
use regionwatch_tui::{App, Options};

const ENTER: &str = "\n";
const ESC: &str = "\x1b";

struct Harness {
    app: App,
    size: (u16, u16),
    report: Report,
    log: Vec<LogRecord>,
    /// Everything asked of the agent, besides reports.
    asked: Vec<Request>,
}

impl Harness {
    fn new(report: Report) -> Harness {
        Harness::with(report, (80, 24), Options::default())
    }

    fn with(report: Report, size: (u16, u16), options: Options) -> Harness {
        let mut app = App::new(Options { user: "sam".into(), ..options });
        app.set_clock(cluster::NOW);
        let mut ui = Harness { app, size, report, log: cluster::records(80), asked: Vec::new() };
        ui.exchange();
        ui
    }

    /// One turn of the event loop.
    fn exchange(&mut self) -> &mut Harness {
        self.buffer();
        let mut requests = self.app.take_changes();
        requests.extend([self.app.wants_report(), self.app.wants_detail()].into_iter().flatten());
        for request in requests {
            self.app.answer(&request, Ok(cluster::answer(&self.report, &self.log, &request)));
            if !matches!(request, Request::Report | Request::News { .. }) {
                self.asked.push(request);
            }
        }
        self.buffer();
        self
    }

    fn send(&mut self, event: Event) -> &mut Harness {
        self.app.input(&event);
        self.exchange()
    }

    fn press(&mut self, keys: &str) -> &mut Harness {
        for key in keys.chars() {
            self.send(Event::Key(match key {
                '\n' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                '\x01'..='\x1a' => {
                    KeyEvent::new(KeyCode::Char((b'`' + key as u8).into()), KeyModifiers::CONTROL)
                }
                key => KeyCode::Char(key).into(),
            }));
        }
        self
    }

    fn buffer(&mut self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.app.draw(&mut buffer);
        buffer
    }

    fn screen(&mut self) -> String {
        let buffer = self.buffer();
        let rows = buffer.content.chunks(usize::from(self.size.0).max(1));
        let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        rows.map(|row| row.trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }

    /// The selected row, and how far down the screen it is.
    #[track_caller]
    fn selection(&mut self) -> (usize, String) {
        let screen = self.screen();
        let found = screen.lines().enumerate().find(|(_, row)| row.contains('▶'));
        found.map(|(y, row)| (y, row.to_owned())).unwrap_or_else(|| panic!("none in:\n{screen}"))
    }

    #[track_caller]
    fn shows(&mut self, wanted: &str) -> &mut Harness {
        let screen = self.screen();
        assert!(screen.contains(wanted), "`{wanted}` is missing from:\n{screen}");
        self
    }

    #[track_caller]
    fn lacks(&mut self, unwanted: &str) -> &mut Harness {
        let screen = self.screen();
        assert!(!screen.contains(unwanted), "`{unwanted}` is in:\n{screen}");
        self
    }
}
