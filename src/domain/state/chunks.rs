//! A list that grows without moving its elements. A `Vec` of a million reservations would copy them all each time it
//! doubled, in the middle of a rush.

use std::ops::{Index, IndexMut};

const CHUNK: usize = 4_096;

#[derive(Debug)]
pub struct Chunks<T>(Vec<Vec<T>>);

impl<T> Default for Chunks<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Chunks<T> {
    /// Returns the element's index.
    pub fn push(&mut self, element: T) -> usize {
        if self.0.last().is_none_or(|last| last.len() == CHUNK) {
            // The first chunk starts small, since most activities never fill it.
            self.0.push(Vec::with_capacity(if self.0.is_empty() { 0 } else { CHUNK }));
        }
        let full = self.0.len() - 1;
        self.0[full].push(element);
        full * CHUNK + self.0[full].len() - 1
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index / CHUNK)?.get(index % CHUNK)
    }
}

impl<T> Index<usize> for Chunks<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        &self.0[index / CHUNK][index % CHUNK]
    }
}

impl<T> IndexMut<usize> for Chunks<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.0[index / CHUNK][index % CHUNK]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_is_found_at_the_index_that_it_was_given() {
        let mut chunks = Chunks::default();
        let count = 2 * CHUNK + 1;
        assert!((0..count).all(|number| chunks.push(number) == number));
        assert!((0..count).all(|number| chunks[number] == number));
        assert_eq!(chunks.get(count), None);
    }
}
