//! Counts how often each feature has occurred, in a hash table without collision handling, as AFL
//! counts edges. A collision only makes a feature seem less new.

use crate::ir::Model;

/// A property of a step, as a hash, and its importance.
#[derive(Clone, Copy)]
pub struct Feature {
    pub hash: u64,
    pub weight: f32,
}

pub struct NoveltyTable {
    /// The length is a power of two.
    counts: Vec<u16>,
    /// The index in `counts` of each increment since the last commit.
    uncommitted: Vec<u32>,
    pub step_counts: StepCounts,
    committed_step_counts: StepCounts,
}

/// The step counts of the current epoch.
#[derive(Clone, Copy, Default)]
pub struct StepCounts {
    pub total: u64,
    pub in_repetitions: u64,
}

impl NoveltyTable {
    pub fn new(model: &Model) -> NoveltyTable {
        let size = (256 * model.transitions.len()).clamp(1 << 18, 1 << 24).next_power_of_two();
        NoveltyTable {
            counts: vec![0; size],
            uncommitted: Vec::new(),
            step_counts: StepCounts::default(),
            committed_step_counts: StepCounts::default(),
        }
    }

    pub fn get_count(&self, hash: u64) -> u16 {
        self.counts[self.compute_index(hash)]
    }

    pub fn increment(&mut self, hash: u64) {
        let index = self.compute_index(hash);
        if self.counts[index] < u16::MAX {
            self.counts[index] += 1;
            self.uncommitted.push(index as u32);
        }
    }

    /// Returns the sum of the weights of `features`, each divided by the square of one plus its
    /// count.
    pub fn compute_score(&self, features: &[Feature]) -> f32 {
        let score_feature = |feature: &Feature| {
            let count = 1.0 + f32::from(self.get_count(feature.hash));
            feature.weight / (count * count)
        };
        features.iter().map(score_feature).sum()
    }

    pub fn commit(&mut self) {
        self.uncommitted.clear();
        self.committed_step_counts = self.step_counts;
    }

    /// Undoes everything since the last commit.
    pub fn roll_back(&mut self) {
        self.uncommitted.drain(..).for_each(|index| self.counts[index as usize] -= 1);
        self.step_counts = self.committed_step_counts;
    }

    pub fn clear(&mut self) {
        self.counts.fill(0);
        self.step_counts = StepCounts::default();
        self.commit();
    }

    fn compute_index(&self, hash: u64) -> usize {
        (hash >> 32) as usize & (self.counts.len() - 1)
    }
}

/// Combines `words` into one hash, which is the same on every platform.
pub fn hash_words<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(N as u64, |hash, word| {
        (hash.rotate_left(29) ^ word)
            .wrapping_add(0x632b_e59b_d9b4_e019)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}
