//! Rows that scroll within a panel, with nothing to select among them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::key::Motion;
use crate::text::{self, Row};

#[derive(Default)]
pub struct Scroll {
    top: usize,
    height: usize,
}

impl Scroll {
    /// `inside` is the inside of the panel at `area`.
    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, inside: Rect, rows: &[Row]) {
        self.height = inside.height.into();
        self.top = self.top.min(rows.len().saturating_sub(self.height));
        text::put_all(buffer, inside, &rows[self.top..]);
        let has_more = self.top + self.height < rows.len();
        text::footnote(buffer, area, if has_more { "↓ more" } else { "" });
    }

    pub fn go(&mut self, motion: Motion) {
        self.top = motion.apply(self.top, usize::MAX, self.height);
    }
}
