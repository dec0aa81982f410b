//! Keys and mouse events, by what they mean.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Rows(isize),
    Pages(isize),
    First,
    Last,
    Click(Position),
}

impl Motion {
    /// Where it leads from `at`, in a list of `len` rows of which `height` show.
    pub fn apply(self, at: usize, len: usize, height: usize) -> usize {
        let page = height.saturating_sub(1).max(1) as isize;
        let to = match self {
            Motion::Rows(rows) => at.saturating_add_signed(rows),
            Motion::Pages(pages) => at.saturating_add_signed(pages * page),
            Motion::First => 0,
            Motion::Last => len,
            Motion::Click(_) => at,
        };
        to.min(len.saturating_sub(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Move(Motion),
    Left,
    Right,
    Enter,
    Esc,
    Tab,
    BackTab,
    Backspace,
    Delete,
    Char(char),
    Control(char),
}

impl Key {
    pub fn pressed(event: KeyEvent) -> Option<Key> {
        Some(match event.code {
            KeyCode::Char(c) if event.modifiers.contains(KeyModifiers::CONTROL) => Key::Control(c),
            KeyCode::Char(c) => Key::Char(c),
            KeyCode::Up => Key::Move(Motion::Rows(-1)),
            KeyCode::Down => Key::Move(Motion::Rows(1)),
            KeyCode::PageUp => Key::Move(Motion::Pages(-1)),
            KeyCode::PageDown => Key::Move(Motion::Pages(1)),
            KeyCode::Home => Key::Move(Motion::First),
            KeyCode::End => Key::Move(Motion::Last),
            KeyCode::Left => Key::Left,
            KeyCode::Right => Key::Right,
            KeyCode::Enter => Key::Enter,
            KeyCode::Esc => Key::Esc,
            KeyCode::Tab => Key::Tab,
            KeyCode::BackTab => Key::BackTab,
            KeyCode::Backspace => Key::Backspace,
            KeyCode::Delete => Key::Delete,
            _ => return None,
        })
    }

    pub fn mouse(event: MouseEvent) -> Option<Key> {
        Some(Key::Move(match event.kind {
            MouseEventKind::ScrollUp => Motion::Rows(-1),
            MouseEventKind::ScrollDown => Motion::Rows(1),
            MouseEventKind::Down(_) => Motion::Click(Position::new(event.column, event.row)),
            _ => return None,
        }))
    }

    /// The meaning of a vi key, where no text is being typed.
    pub fn vi(self) -> Key {
        match self {
            Key::Char('k') | Key::Control('p') => Key::Move(Motion::Rows(-1)),
            Key::Char('j') | Key::Control('n') => Key::Move(Motion::Rows(1)),
            Key::Control('b' | 'u') => Key::Move(Motion::Pages(-1)),
            Key::Control('f' | 'd') => Key::Move(Motion::Pages(1)),
            Key::Char('g') => Key::Move(Motion::First),
            Key::Char('G') => Key::Move(Motion::Last),
            Key::Char('h') => Key::Left,
            Key::Char('l') => Key::Right,
            other => other,
        }
    }
}
