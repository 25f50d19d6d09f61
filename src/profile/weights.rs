//! Transition weights (T\[t\] in the paper by Feliachi and Le Guen), and their conversion to
//! probabilities.

use super::region_graph::{EdgeRole, RegionGraph};
use crate::ir::{Model, Pool, Profile};
use std::iter::Sum;
use std::ops::Add;

/// The lower bound on generated probabilities, so that a product of a few does not underflow to 0.
const MIN_PROBABILITY: f64 = 1e-100;

pub struct Weights {
    /// Indexed by `TransitionId`. The weights of asynchronous transitions are ignored.
    pub transitions: Vec<ExtendedFloat>,
    pub roots: Vec<ExtendedFloat>,
}

/// A non-negative float with an extended exponent range: `mantissa` × 2^`exponent`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExtendedFloat {
    mantissa: f64,
    exponent: i32,
}

impl Weights {
    pub fn ones(model: &Model) -> Weights {
        Weights {
            transitions: vec![ExtendedFloat::ONE; model.transitions.len()],
            roots: vec![ExtendedFloat::ONE; model.roots.len()],
        }
    }

    pub fn zeros(model: &Model) -> Weights {
        Weights {
            transitions: vec![ExtendedFloat::default(); model.transitions.len()],
            roots: vec![ExtendedFloat::default(); model.roots.len()],
        }
    }

    /// Sets the weights of one region's transitions and roots. `flow` is indexed by edge.
    pub fn set_from_flow(&mut self, graph: &RegionGraph, flow: &[f64]) {
        for (edge, &amount) in graph.edges.iter().zip(flow) {
            match edge.role {
                EdgeRole::Transition(id) => {
                    self.transitions[id.index()] = ExtendedFloat::from(amount)
                }
                EdgeRole::Start(Some(root)) => {
                    self.roots[root.index()] = ExtendedFloat::from(amount)
                }
                _ => {}
            }
        }
    }

    /// Converts the weights to probabilities. The weight of a fork is the sum of its branches'.
    pub fn to_profile(&self, model: &Model) -> Profile {
        self.to_profile_with(model, |branches| branches.iter().copied().sum())
    }

    /// Converts the weights to probabilities. `choice_weight` computes the weight of a choice from
    /// those of its transitions. Input classes and asynchronous choices keep their declared values.
    pub fn to_profile_with(
        &self,
        model: &Model,
        choice_weight: impl Fn(&[ExtendedFloat]) -> ExtendedFloat,
    ) -> Profile {
        let mut profile = model.default_profile.clone();
        for state in model.state_ids() {
            let choices = model.choices_of(state).iter().map(|&id| {
                let weight = choice_weight(&self.transitions[model[id].transitions.range()]);
                (id.index(), model[id].pool, weight)
            });
            normalize_by_pool(choices, &mut profile.choices);
        }
        for fork in
            model.choices.iter().filter(|choice| choice.is_fork && !choice.is_asynchronous())
        {
            let branches = fork
                .transitions
                .iter()
                .map(|id| (id.index(), model[id].pool, self.transitions[id.index()]));
            normalize_by_pool(branches, &mut profile.branches);
        }
        let roots =
            self.roots.iter().enumerate().map(|(root, &weight)| (root, Pool::Ordinary, weight));
        normalize_by_pool(roots, &mut profile.roots);
        profile
    }
}

/// Sets the probability of each sibling to its fraction of its pool's total weight, or to an equal
/// fraction if that total is 0. A sibling is an index into `probabilities`, a pool and a weight.
fn normalize_by_pool(
    siblings: impl Iterator<Item = (usize, Pool, ExtendedFloat)> + Clone,
    probabilities: &mut [f64],
) {
    let mut pools = [(ExtendedFloat::default(), 0.0); 3];
    for (_, pool, weight) in siblings.clone() {
        let (total, member_count) = pools[pool as usize];
        pools[pool as usize] = (total + weight, member_count + 1.0);
    }
    for (index, pool, weight) in siblings {
        let (total, member_count) = pools[pool as usize];
        probabilities[index] = if total.mantissa > 0.0 {
            (weight.rescale_mantissa(total.exponent) / total.mantissa).max(MIN_PROBABILITY)
        } else {
            1.0 / member_count
        };
    }
}

impl ExtendedFloat {
    pub const ONE: ExtendedFloat = ExtendedFloat { mantissa: 1.0, exponent: 0 };

    fn rescale_mantissa(self, exponent: i32) -> f64 {
        libm::scalbn(self.mantissa, self.exponent - exponent)
    }
}

impl From<f64> for ExtendedFloat {
    fn from(number: f64) -> ExtendedFloat {
        let (mantissa, exponent) = libm::frexp(number);
        ExtendedFloat { mantissa, exponent }
    }
}

impl Add for ExtendedFloat {
    type Output = ExtendedFloat;

    fn add(self, other: ExtendedFloat) -> ExtendedFloat {
        let exponent = self.exponent.max(other.exponent);
        let mut sum =
            ExtendedFloat::from(self.rescale_mantissa(exponent) + other.rescale_mantissa(exponent));
        sum.exponent += exponent;
        sum
    }
}

impl Sum for ExtendedFloat {
    fn sum<I: Iterator<Item = ExtendedFloat>>(terms: I) -> ExtendedFloat {
        terms.fold(ExtendedFloat::default(), ExtendedFloat::add)
    }
}
