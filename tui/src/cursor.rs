//! A selection that stays on its item, and on its row of the screen, while the list changes.

use std::ops::Range;

use ratatui::layout::Rect;

use crate::key::Motion;

/// Something that can be told from its neighbours in the next report.
pub trait Keyed {
    fn key(&self) -> &str;

    fn answers_to(&self, key: &str) -> bool {
        self.key() == key
    }
}

#[derive(Debug, Default)]
pub struct Cursor {
    key: Option<String>,
    index: usize,
    top: usize,
    /// Where the rows were last drawn.
    area: Rect,
}

impl Cursor {
    pub fn is_set(&self) -> bool {
        self.key.is_some()
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// The selected item. If it has gone, the one that took its place is selected.
    pub fn selected<'a, T: Keyed>(&mut self, items: &'a [T]) -> Option<&'a T> {
        let kept = self.key.as_deref().and_then(|key| {
            let unmoved = items.get(self.index).is_some_and(|item| item.answers_to(key));
            unmoved.then_some(self.index).or_else(|| items.iter().position(|i| i.answers_to(key)))
        });
        let index = kept.unwrap_or(self.index.min(items.len().saturating_sub(1)));
        self.top = (self.top + index).saturating_sub(self.index);
        self.select(items, index)
    }

    fn select<'a, T: Keyed>(&mut self, items: &'a [T], index: usize) -> Option<&'a T> {
        self.index = index;
        self.key = items.get(index).map(|item| item.key().to_owned());
        items.get(index)
    }

    pub fn step<T: Keyed>(&mut self, motion: Motion, items: &[T]) {
        self.selected(items);
        let index = match motion {
            Motion::Click(at) if self.area.contains(at) => {
                self.top + usize::from(at.y - self.area.y)
            }
            _ => motion.apply(self.index, items.len(), self.area.height.into()),
        };
        if index < items.len() {
            self.select(items, index);
        }
    }

    /// Which of `len` items to draw in `area`, one a row, so that the selection shows.
    pub fn window(&mut self, len: usize, area: Rect) -> Range<usize> {
        let height = usize::from(area.height);
        self.area = area;
        self.top = self.top.max((self.index + 1).saturating_sub(height)).min(self.index);
        self.top = self.top.min(len.saturating_sub(height));
        self.top..len.min(self.top + height)
    }

    /// `3/218`, when the list is longer than the screen.
    pub fn place(&self, len: usize) -> String {
        if len > self.area.height.into() { format!("{}/{len}", self.index + 1) } else { "".into() }
    }
}
