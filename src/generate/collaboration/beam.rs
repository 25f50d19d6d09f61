//! Beam search: selects the edges and members to keep when a layer has too many. The kept paths are
//! feasible and distinct, so their number is a lower bound on the path count.

use super::stage_outcomes::Outcomes;
use super::successor::{Successor, SuccessorLabel};
use crate::ir::Repeat;
use crate::random::SeededRng;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;

/// The minimum and maximum node capacity of a layer. The minimum also applies to a node's quota of
/// members.
const MIN_BEAM_WIDTH: usize = 8;
const MAX_BEAM_WIDTH: usize = 4_096;

pub(super) struct Beam {
    budget: u64,
    /// The number of members that a layer may hold.
    member_capacity: usize,
    /// The number of nodes in the previous layer.
    parent_count: usize,
    /// The number of edges with each label in the current layer.
    label_counts: FxHashMap<SuccessorLabel, usize>,
    /// The outcome range of the setup being sampled, and a shuffled queue of its outcomes for each
    /// class.
    shuffled_outcomes: (Range<u32>, VecDeque<VecDeque<u32>>),
    rng: SeededRng,
    pub has_dropped: bool,
}

impl Beam {
    /// `min_work` is the work of a beam with one member.
    pub fn new(budget: u64, min_work: u64) -> Beam {
        Beam {
            budget,
            member_capacity: (budget / min_work) as usize,
            parent_count: 1,
            label_counts: FxHashMap::default(),
            shuffled_outcomes: Default::default(),
            rng: SeededRng::new(0, 0),
            has_dropped: false,
        }
    }

    pub fn is_narrow(&self) -> bool {
        self.member_capacity < 8 * MIN_BEAM_WIDTH
    }

    pub fn begin_layer(&mut self, parent_count: usize, work: u64) {
        self.parent_count = parent_count;
        self.label_counts.clear();
        if work > 4 * self.budget {
            self.member_capacity = 0;
        }
    }

    /// Returns `true` if `repeat` may exit after `iteration_count` iterations. It may only at one
    /// of its `boundary_counts`, because early exits would otherwise fill the beam and leave no
    /// path for the larger counts.
    pub fn allows_repeat_exit(&mut self, repeat: Repeat, iteration_count: i64) -> bool {
        let is_boundary = repeat.boundary_counts().contains(&iteration_count);
        self.has_dropped |= !is_boundary;
        is_boundary
    }

    /// Truncates a node's `edges` to its quota of the layer's capacity, preferring the rarest
    /// labels. Every node gets a quota while capacity remains, so that its valuations stay
    /// represented.
    pub fn prune_edges(
        &mut self,
        edges: &mut Vec<&[Successor]>,
        node_count: usize,
        remaining_parents: usize,
    ) {
        let free_capacity = (self.member_capacity / 2)
            .clamp(MIN_BEAM_WIDTH, MAX_BEAM_WIDTH)
            .saturating_sub(node_count);
        let quota = (free_capacity / remaining_parents).max(1).min(free_capacity);
        if edges.len() > quota {
            self.rng.shuffle(edges);
            edges.sort_by_key(|edge| (self.label_counts.get(&edge[0].label), !edge[0].label.1));
            edges.truncate(quota);
            self.has_dropped = true;
        }
        edges.iter().for_each(|edge| *self.label_counts.entry(edge[0].label).or_default() += 1);
    }

    /// Samples a setup's outcomes for one of a node's `member_count` members. Classes are sampled
    /// round robin, so that a state with one initial valuation is kept among others with thousands.
    pub fn sample_setup_outcomes(
        &mut self,
        outcome_range: Range<u32>,
        member_count: usize,
        outcomes: &Outcomes,
    ) -> Vec<u32> {
        let sample_size = (self.members_per_node() / member_count).max(1);
        if outcome_range.len() <= sample_size {
            return outcome_range.collect();
        }
        if self.shuffled_outcomes.0 != outcome_range {
            let class = |id| outcomes.get(id).map(|outcome| outcome.class());
            let mut ids: Vec<u32> = outcome_range.clone().collect();
            self.rng.shuffle(&mut ids);
            ids.sort_by_key(|&id| class(id));
            let class_queues = ids.chunk_by(|&left, &right| class(left) == class(right));
            self.shuffled_outcomes =
                (outcome_range, class_queues.map(|queue| queue.to_vec().into()).collect());
        }
        self.has_dropped = true;
        let class_queues = &mut self.shuffled_outcomes.1;
        let next_outcome = |_| {
            class_queues.rotate_left(1);
            class_queues[0].rotate_left(1);
            class_queues[0][0]
        };
        (0..sample_size).map(next_outcome).collect()
    }

    fn members_per_node(&self) -> usize {
        (self.member_capacity / self.parent_count).max(MIN_BEAM_WIDTH)
    }

    /// Keeps a random subset of `members` of the size of one node's quota, in sorted order.
    pub fn prune_members<T: Ord>(&mut self, members: &mut Vec<T>) {
        let quota = self.members_per_node();
        if members.len() > quota {
            self.rng.shuffle(members);
            members.truncate(quota);
            members.sort_unstable();
            self.has_dropped = true;
        }
    }
}
