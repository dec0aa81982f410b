//! The event loop, and a terminal that is given back however the loop ends.

use std::io::{self, IsTerminal, Stdout, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_patterns::Time;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use crate::key::Key;
use crate::link::{Backend, Lane};
use crate::{Answer, App, Options};

/// Buttons and the wheel only: reports of every movement would keep an idle dashboard busy.
const MOUSE_ON: &[u8] = b"\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &[u8] = b"\x1b[?1006l\x1b[?1000l";
const TICK: Duration = Duration::from_secs(1);

static TAKEN: AtomicBool = AtomicBool::new(false);

enum Message {
    Input(Event),
    Signal(i32),
    Answer(Box<(Request, Answer)>),
    Broken(io::Error),
}

/// Whether there is a terminal that can show the dashboard.
pub fn has_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Shows the dashboard until the user quits or a signal asks it to end.
pub fn run(
    backend: impl Fn(Request) -> Answer + Send + Sync + 'static,
    options: Options,
) -> io::Result<()> {
    let (sender, messages) = mpsc::channel();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT])?;
    let to_loop = sender.clone();
    thread::spawn(move || signals.forever().try_for_each(|n| to_loop.send(Message::Signal(n))));

    // A panic on any thread must be readable, and must not leave a screen that looks alive.
    let (to_loop, earlier_hook) = (sender.clone(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        earlier_hook(panic);
        let _ = to_loop.send(Message::Broken(io::Error::other("stopped by an internal error")));
    }));

    let outcome = take(true).and_then(|()| {
        read_input(sender.clone());
        show(App::new(options), Arc::new(backend), &sender, &messages)
    });
    give_back();
    outcome
}

fn take(mouse: bool) -> io::Result<()> {
    TAKEN.store(true, Ordering::SeqCst);
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
    capture_mouse(mouse)
}

fn capture_mouse(on: bool) -> io::Result<()> {
    io::stdout().write_all(if on { MOUSE_ON } else { MOUSE_OFF })?;
    io::stdout().flush()
}

/// Errors are ignored: after a hang-up there is no terminal to restore or to complain to.
fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = capture_mouse(false);
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

fn read_input(to_loop: Sender<Message>) {
    thread::spawn(move || {
        let failure = loop {
            match event::read() {
                Ok(event) if to_loop.send(Message::Input(event.clone())).is_ok() => {}
                Ok(_) => return,
                Err(error) => break error,
            }
        };
        let _ = to_loop.send(Message::Broken(failure));
    });
}

fn show(
    mut app: App,
    backend: Backend,
    sender: &Sender<Message>,
    messages: &Receiver<Message>,
) -> io::Result<()> {
    let [mut reports, mut details, changes] = [(); 3].map(|()| {
        let to_loop = sender.clone();
        Lane::new(backend.clone(), move |request, answer| {
            let _ = to_loop.send(Message::Answer(Box::new((request, answer))));
        })
    });
    // Dropping it would print to a terminal that may have gone; `give_back` does its work.
    let mut screen =
        std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?);
    let (mut mouse, mut drawn_second) = (true, 0);
    while !app.has_quit() {
        app.take_changes().into_iter().for_each(|request| changes.send(request));
        let due = [reports.poll(app.wants_report()), details.poll(app.wants_detail())];
        let wake = due.into_iter().flatten().min();
        let wait = wake.map_or(TICK, |at| at.saturating_duration_since(Instant::now()));
        let first = messages.recv_timeout(wait).ok();
        if first.is_none() && wake.is_some() {
            continue;
        }
        let now = Time::from(SystemTime::now());
        app.set_clock(now);
        // While nothing happens, only the clock needs drawing.
        let mut must_draw = now.0 / 1000 != std::mem::replace(&mut drawn_second, now.0 / 1000);
        for message in first.into_iter().chain(messages.try_iter()) {
            must_draw |=
                !matches!(&message, Message::Answer(a) if matches!(a.1, Ok(Response::Vitals(_))));
            match message {
                Message::Answer(answered) => {
                    let (request, answer) = *answered;
                    match &request {
                        Request::Report | Request::News { .. } => reports.answered(),
                        change if change.writes() => reports.hurry(),
                        _ => details.answered(),
                    }
                    app.answer(&request, answer);
                }
                Message::Input(Event::Key(key)) if Key::pressed(key) == Some(Key::Control('z')) => {
                    signal_hook::low_level::raise(SIGTSTP)?;
                }
                Message::Input(Event::Key(key)) if Key::pressed(key) == Some(Key::Control('l')) => {
                    repaint(&mut screen)?;
                }
                Message::Input(event) => app.input(&event),
                Message::Signal(SIGTSTP) => {
                    give_back();
                    signal_hook::low_level::emulate_default_handler(SIGTSTP)?;
                }
                Message::Signal(SIGCONT) => {
                    take(mouse)?;
                    repaint(&mut screen)?;
                }
                Message::Signal(_) => return Ok(()),
                Message::Broken(error) => return Err(error),
            }
        }
        if must_draw && TAKEN.load(Ordering::SeqCst) {
            if mouse != app.uses_mouse() {
                mouse = app.uses_mouse();
                capture_mouse(mouse)?;
            }
            screen.draw(|frame| app.draw(frame.buffer_mut()))?;
        }
    }
    Ok(())
}

/// Makes the next frame draw every cell. Unlike `clear`, it asks the terminal nothing.
fn repaint(screen: &mut Terminal<CrosstermBackend<Stdout>>) -> io::Result<()> {
    let size = screen.size()?;
    screen.resize(size.into())
}
