//! Compressed sparse rows: items grouped by an integer key, such as the edges of a graph by their
//! source node.

use std::ops::{Index, IndexMut, Range};

/// Built by a stable counting sort, so the items of a group keep their input order.
#[derive(Clone, Debug)]
pub struct Adjacency<T> {
    offsets: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Adjacency<T> {
    pub fn new(group_count: usize, items: impl Iterator<Item = (u32, T)> + Clone) -> Adjacency<T> {
        let mut offsets = vec![0; group_count + 2];
        for (group, _) in items.clone() {
            offsets[group as usize + 2] += 1;
        }
        for group in 1..offsets.len() {
            offsets[group] += offsets[group - 1];
        }
        let mut sorted: Vec<T> = items.clone().map(|(_, item)| item).collect();
        for (group, item) in items {
            let next_offset = &mut offsets[group as usize + 1];
            sorted[*next_offset as usize] = item;
            *next_offset += 1;
        }
        Adjacency { offsets, items: sorted }
    }
}

impl<T> Adjacency<T> {
    pub fn group_count(&self) -> usize {
        self.offsets.len() - 2
    }

    /// Returns all items, ordered by group.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Returns the index range of `group` in [`Adjacency::items`].
    pub fn range(&self, group: usize) -> Range<usize> {
        self.offsets[group] as usize..self.offsets[group + 1] as usize
    }
}

impl Adjacency<u32> {
    /// Iterates over the index and value of each item in `range`.
    pub fn entries(&self, range: Range<usize>) -> impl Iterator<Item = (usize, usize)> + Clone {
        range.clone().zip(self.items[range].iter().map(|&item| item as usize))
    }
}

impl<T> Index<u32> for Adjacency<T> {
    type Output = [T];

    fn index(&self, group: u32) -> &[T] {
        &self.items[self.range(group as usize)]
    }
}

impl<T> IndexMut<u32> for Adjacency<T> {
    fn index_mut(&mut self, group: u32) -> &mut [T] {
        let range = self.range(group as usize);
        &mut self.items[range]
    }
}
