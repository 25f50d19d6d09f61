//! Represents the probability of a step as a product of terms in the declared probabilities of a
//! profile.

use crate::ir::{ChoiceId, ProbabilityId, Profile};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Interns sets of alternatives and products of terms.
#[derive(Default)]
pub struct TermTable {
    sets: IndexSet<Vec<ProbabilityId>, FxBuildHasher>,
    products: IndexSet<Vec<Term>, FxBuildHasher>,
}

/// A factor of a step's probability. A `u32` is the id of a set in [`TermTable`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Term {
    /// The selection of one of a set of enabled siblings: its probability divided by their total.
    Selection(u32, ProbabilityId),
    /// The firing of an asynchronous choice: its own probability.
    Interrupt(ChoiceId),
    /// No asynchronous choice of a set fires: 1 minus their total probability.
    NotInterrupted(u32),
}

/// The expected number of uses of each term.
pub struct ExpectedCounts<'a> {
    /// The number of times that each alternative was selected.
    pub selection_counts: rustc_hash::FxHashMap<ProbabilityId, f64>,
    /// Each set from which an alternative was selected, with the number of selections.
    pub selection_sets: Vec<(&'a [ProbabilityId], f64)>,
    /// Each set of asynchronous choices, with the number of steps in which none of them fired.
    pub uninterrupted_sets: Vec<(&'a [ProbabilityId], f64)>,
}

impl TermTable {
    pub fn intern_set(&mut self, members: impl Iterator<Item = ProbabilityId>) -> u32 {
        self.sets.insert_full(members.collect()).0 as u32
    }

    /// Returns `None` if the set has a single member, because that selection carries no
    /// information.
    pub fn build_selection_term(&self, set_id: u32, selected: ProbabilityId) -> Option<Term> {
        (self.sets[set_id as usize].len() > 1).then_some(Term::Selection(set_id, selected))
    }

    pub fn intern_product(&mut self, terms: Vec<Term>) -> u32 {
        self.products.insert_full(terms).0 as u32
    }

    pub fn size(&self) -> usize {
        self.sets.iter().map(Vec::len).sum::<usize>() + self.products.len()
    }

    /// Returns the value of each product under `profile`, indexed by product id.
    pub fn evaluate_products(&self, profile: &Profile) -> Vec<f64> {
        let sum_probabilities = |set: &Vec<ProbabilityId>| set.iter().map(|&id| profile[id]).sum();
        let totals: Vec<f64> = self.sets.iter().map(sum_probabilities).collect();
        let evaluate_term = |term: &Term| match *term {
            Term::Selection(set_id, selected) => {
                profile[selected] / totals[set_id as usize].max(f64::MIN_POSITIVE)
            }
            Term::Interrupt(choice) => profile[ProbabilityId::Choice(choice)],
            Term::NotInterrupted(set_id) => 1.0 - totals[set_id as usize],
        };
        self.products.iter().map(|terms| terms.iter().map(evaluate_term).product()).collect()
    }

    /// Converts `counts`, the expected uses of each product, to expected uses of each term.
    pub fn sum_expected_counts(&self, counts: &[f64]) -> ExpectedCounts<'_> {
        let (mut selection_totals, mut uninterrupted_totals) =
            (vec![0.0; self.sets.len()], vec![0.0; self.sets.len()]);
        let mut selection_counts = rustc_hash::FxHashMap::default();
        for (terms, &count) in self.products.iter().zip(counts).filter(|(_, count)| **count > 0.0) {
            for term in terms {
                match *term {
                    Term::Selection(set_id, selected) => {
                        selection_totals[set_id as usize] += count;
                        *selection_counts.entry(selected).or_default() += count;
                    }
                    Term::Interrupt(choice) => {
                        *selection_counts.entry(ProbabilityId::Choice(choice)).or_default() += count
                    }
                    Term::NotInterrupted(set_id) => uninterrupted_totals[set_id as usize] += count,
                }
            }
        }
        let collect_used_sets = |counts: Vec<f64>| {
            let sets = self.sets.iter().map(Vec::as_slice);
            sets.zip(counts).filter(|(_, count)| *count > 0.0).collect()
        };
        ExpectedCounts {
            selection_counts,
            selection_sets: collect_used_sets(selection_totals),
            uninterrupted_sets: collect_used_sets(uninterrupted_totals),
        }
    }
}
