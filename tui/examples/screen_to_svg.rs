//! Turns the output of `tmux capture-pane -e -p` into a picture, for `docs/screenshot.sh`.
//! With `--light` it is drawn as on a white terminal.

use std::fmt::Write;
use std::io;

use unicode_width::UnicodeWidthChar;

const CELL: (usize, usize) = (9, 18);
const MARGIN: usize = 10;

#[derive(Clone, Copy, Default)]
struct Pen {
    colour: Option<u8>,
    bold: bool,
    reversed: bool,
}

impl Pen {
    fn apply(&mut self, parameters: &str) {
        let mut codes = parameters.split(';').map(|code| code.parse::<u8>().unwrap_or(0));
        while let Some(code) = codes.next() {
            match code {
                0 => *self = Pen::default(),
                1 | 22 => self.bold = code == 1,
                7 | 27 => self.reversed = code == 7,
                38 => self.colour = codes.nth(1),
                39 => self.colour = None,
                _ => {}
            }
        }
    }
}

/// The colour cube and the greys of a 256-colour terminal.
fn rgb(index: u8) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match index.saturating_sub(16) {
        grey @ 216.. => [8 + 10 * (grey - 216); 3],
        cube => [cube / 36, cube / 6 % 6, cube % 6].map(level),
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn main() -> io::Result<()> {
    let is_light = std::env::args().any(|argument| argument == "--light");
    let (paper, ink) = if is_light { ("#ffffff", "#1c1c1c") } else { ("#14161a", "#dadada") };
    let screen = io::read_to_string(io::stdin())?;
    let (mut pen, mut shapes, mut columns) = (Pen::default(), String::new(), 0);
    for (row, line) in screen.lines().enumerate() {
        let (mut chars, mut column) = (line.chars(), 0);
        while let Some(symbol) = chars.next() {
            if symbol == '\x1b' {
                pen.apply(&chars.by_ref().skip(1).take_while(|c| *c != 'm').collect::<String>());
                continue;
            }
            let (x, y) = (MARGIN + column * CELL.0, MARGIN + row * CELL.1);
            let cells = symbol.width().unwrap_or(0);
            let mut fill = pen.colour.map_or(ink.to_owned(), rgb);
            if pen.reversed {
                let size = format!(r#"width="{}" height="{}""#, cells * CELL.0, CELL.1);
                let _ = write!(shapes, r#"<rect x="{x}" y="{y}" {size} fill="{fill}"/>"#);
                fill = paper.to_owned();
            }
            if symbol != ' ' {
                let weight = if pen.bold { "bold" } else { "normal" };
                let style = format!(r#"fill="{fill}" font-weight="{weight}""#);
                let (y, code) = (y + 14, u32::from(symbol));
                let _ = write!(shapes, r#"<text x="{x}" y="{y}" {style}>&#{code};</text>"#);
            }
            column += cells;
        }
        columns = columns.max(column);
    }
    let width = 2 * MARGIN + columns * CELL.0;
    let height = 2 * MARGIN + screen.lines().count() * CELL.1;
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"
font-family="DejaVu Sans Mono, monospace" font-size="15">
<rect width="100%" height="100%" fill="{paper}"/>{shapes}</svg>"#
    );
    Ok(())
}
