//! A set of states, as a bit set of fixed capacity.

use crate::mealy::StateId;
use std::ops::{BitAnd, BitOr};

/// Holds states below `64 * WORDS`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StateSet<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> StateSet<WORDS> {
    pub const EMPTY: Self = StateSet([0; WORDS]);

    pub fn insert(&mut self, state: StateId) {
        self.0[state / 64] |= 1 << (state % 64);
    }

    pub fn contains(&self, state: StateId) -> bool {
        self.0[state / 64] & (1 << (state % 64)) != 0
    }

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub fn len(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    pub fn difference(self, other: Self) -> Self {
        StateSet(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    pub fn is_subset(self, other: Self) -> bool {
        self.difference(other).is_empty()
    }

    pub fn iter(mut self) -> impl Iterator<Item = StateId> {
        std::iter::from_fn(move || {
            let index = self.0.iter().position(|&word| word != 0)?;
            let bit = self.0[index].trailing_zeros() as usize;
            self.0[index] &= self.0[index] - 1;
            Some(index * 64 + bit)
        })
    }
}

impl<const WORDS: usize> BitAnd for StateSet<WORDS> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        StateSet(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl<const WORDS: usize> BitOr for StateSet<WORDS> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        StateSet(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }
}

impl<const WORDS: usize> FromIterator<StateId> for StateSet<WORDS> {
    fn from_iter<I: IntoIterator<Item = StateId>>(states: I) -> Self {
        let mut set = Self::EMPTY;
        states.into_iter().for_each(|state| set.insert(state));
        set
    }
}
