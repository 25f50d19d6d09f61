//! Computes the exact statistics of a Markov chain from its fundamental matrix, by solving linear
//! systems. Each item corresponds to the set of edges that visit it.

use super::{ChainStatistics, Entropy, ItemNumbering, ItemStatistics, Moments, keep_finite};
use crate::analyze::markov::MarkovChain;
use crate::graph::Adjacency;
use crate::math::{Factorization, LinearSolver, SolveError};

/// The number of multiplications allowed for the items that need their own linear systems.
const MAX_PER_ITEM_SOLVE_WORK: u64 = 1_000_000_000;
/// A difference below this fraction of its operands is rounding error.
const ROUNDING_THRESHOLD: f64 = 1e-13;
/// A difference below this fraction of its operands has too few significant digits.
const CANCELLATION_THRESHOLD: f64 = 1e-7;

/// If the items that need their own linear systems together exceed `MAX_PER_ITEM_SOLVE_WORK`, each
/// of them gets only its mean visit count, and no probability.
pub fn compute_exact_statistics(
    chain: &MarkovChain,
    items: &ItemNumbering,
) -> Result<ChainStatistics, SolveError> {
    let solver = chain.build_solver(LinearSolver::FULL_WORK_BUDGET);
    let factorization = solver.factor(&chain.probabilities)?;
    let visits = chain.compute_visits(&factorization)?;
    let mut steps_per_visit = vec![1.0; chain.node_count()];
    steps_per_visit[0] = 0.0;
    let solved = SolvedChain {
        flows: chain.compute_edge_flows(&visits),
        remaining_steps: factorization.solve(&steps_per_visit)?,
        return_visits: factorization.compute_return_visits().ok(),
        chain,
        solver: &solver,
        factorization: &factorization,
    };
    let bits = visits.iter().zip(&chain.entropies).map(|(visits, bits)| visits * bits);
    Ok(ChainStatistics {
        configuration_count: Some(chain.node_count() - 1),
        estimation: None,
        length: solved.compute_length_moments(),
        entropy: Entropy { trajectory: keep_finite(bits.sum()), ..Entropy::default() },
        items: solved.compute_item_statistics(&group_edges_by_item(chain, items), items.len()),
    })
}

fn group_edges_by_item(chain: &MarkovChain, items: &ItemNumbering) -> Adjacency<u32> {
    let starts = chain.roots.iter().map(|&root| items.start_item(root) as u32);
    let mut pairs: Vec<(u32, u32)> = starts.zip(0..).collect();
    for edge in chain.roots.len()..chain.edges.len() {
        let transitions = chain.fired_transitions(edge).iter().map(|fired| fired.0);
        items.visit_step_items(transitions, &mut |item| pairs.push((item as u32, edge as u32)));
    }
    Adjacency::new(items.len(), pairs.into_iter())
}

struct SolvedChain<'a> {
    chain: &'a MarkovChain,
    solver: &'a LinearSolver,
    factorization: &'a Factorization<'a>,
    /// The expected number of traversals per test. Indexed by edge.
    flows: Vec<f64>,
    /// The expected number of steps to the end of the test. Indexed by node.
    remaining_steps: Vec<f64>,
    /// The expected number of visits to an edge's source, starting from its target. Indexed by
    /// edge. `None` if it could not be computed.
    return_visits: Option<Vec<f64>>,
}

impl SolvedChain<'_> {
    fn compute_length_moments(&self) -> Moments {
        let mean = self.remaining_steps[0];
        let sum_over_edges = |term: &dyn Fn(f64, f64, f64) -> f64| -> f64 {
            let compute_term = |(edge, &(from, _)): (usize, &(u32, u32))| {
                let (before, after) = (
                    self.remaining_steps[from as usize],
                    self.get_target_value(&self.remaining_steps, edge),
                );
                self.flows[edge] * term(f64::from(from != 0), before, after)
            };
            self.chain.edges.iter().enumerate().map(compute_term).sum()
        };
        // A sum of squared martingale differences avoids cancellation, but for very long tests
        // rounding error dominates its terms.
        let variance = if mean < 1e12 {
            sum_over_edges(&|step, before, after| (step + after - before) * (step + after - before))
        } else {
            sum_over_edges(&|step, _, after| step * (1.0 + 2.0 * after)) - mean * mean
        };
        Moments { mean: Some(mean), variance: keep_finite(variance), interval: None }
    }

    fn compute_item_statistics(
        &self,
        edges_by_item: &Adjacency<u32>,
        item_count: usize,
    ) -> Vec<ItemStatistics> {
        let mut statistics: Vec<_> = (0..item_count)
            .map(|item| self.derive_in_closed_form(&edges_by_item[item as u32]))
            .collect();
        let max_solve_count = (MAX_PER_ITEM_SOLVE_WORK / self.solver.estimate_cost()) as usize;
        let lacks_probability = |item: &ItemStatistics| item.probability.is_none();
        let mut items_to_solve: Vec<usize> =
            (0..item_count).filter(|&item| lacks_probability(&statistics[item])).collect();
        // If some items must be simulated anyway, solving for the others is not worthwhile.
        if items_to_solve.len() > max_solve_count {
            return statistics;
        }
        let imprecise_items = (0..item_count).filter(|&item| {
            statistics[item].probability > Some(0.0)
                && statistics[item].first_passage_steps.is_none()
        });
        items_to_solve.extend(imprecise_items.take(max_solve_count - items_to_solve.len()));
        for item in items_to_solve {
            if let Ok(item_statistics) = self.solve_for_item(&edges_by_item[item as u32]) {
                statistics[item] = item_statistics;
            }
        }
        statistics
    }

    /// Derives the statistics that need no further linear system. If `edges` share a source or a
    /// target, the expected number of revisits follows from `return_visits`, and it is 0 if a test
    /// traverses `edges` at most once. That number determines all statistics. Without it, only the
    /// mean is returned.
    fn derive_in_closed_form(&self, edges: &[u32]) -> ItemStatistics {
        let (chain, mean) = (self.chain, self.sum_over_traversals(edges, |_| 1.0));
        let endpoints = || edges.iter().map(|&edge| chain.edges[edge as usize]);
        let first_edge = endpoints().next().unwrap_or_default();
        let is_start = !edges.is_empty() && first_edge.0 == 0;
        let is_visited_at_most_once =
            is_start || mean == 0.0 || endpoints().all(|(_, to)| to as usize == chain.node_count());
        let shares_endpoint = endpoints().all(|edge| edge.0 == first_edge.0)
            || endpoints().all(|edge| edge.1 == first_edge.1);
        let weighted_returns =
            |return_visits: &[f64], edge: usize| chain.probabilities[edge] * return_visits[edge];
        let revisits: f64 = match &self.return_visits {
            _ if is_visited_at_most_once => 0.0,
            Some(return_visits) if shares_endpoint => {
                edges.iter().map(|&edge| weighted_returns(return_visits, edge as usize)).sum()
            }
            _ => {
                let visits = Moments { mean: Some(mean), ..Moments::default() };
                return ItemStatistics { visits, ..ItemStatistics::default() };
            }
        };
        let probability = mean / (1.0 + revisits);
        let cycle_steps = (self.remaining_steps[0] + 1.0) / probability;
        let steps_after_visit = self
            .sum_over_traversals(edges, |edge| self.get_target_value(&self.remaining_steps, edge))
            / mean
            + 1.0;
        let first_passage_steps =
            if is_start { cycle_steps } else { cycle_steps - steps_after_visit };
        let accurate_steps = keep_finite(first_passage_steps)
            .filter(|steps| *steps > CANCELLATION_THRESHOLD * cycle_steps);
        build_item_statistics(mean, revisits, probability, accurate_steps)
    }

    /// Solves the chain in which the first traversal of one of `edges` is absorbing.
    fn solve_for_item(&self, edges: &[u32]) -> Result<ItemStatistics, SolveError> {
        let chain = self.chain;
        let (mut edge_scales, mut hit_probabilities) =
            (vec![1.0; chain.edges.len()], vec![0.0; chain.node_count()]);
        for edge in edges.iter().map(|&edge| edge as usize) {
            edge_scales[edge] = 0.0;
            hit_probabilities[chain.edges[edge].0 as usize] += chain.probabilities[edge];
        }
        let future_visits = self.factorization.solve(&hit_probabilities)?;
        let mean = self.sum_over_traversals(edges, |_| 1.0);
        let revisits = self
            .sum_over_traversals(edges, |edge| self.get_target_value(&future_visits, edge))
            / mean;
        let visits_before_hit = chain.compute_visits(
            &self.solver.factor_scaled(&chain.probabilities, |edge| edge_scales[edge])?,
        )?;
        let probability: f64 = visits_before_hit
            .iter()
            .zip(&hit_probabilities)
            .map(|(visits, hit_probability)| visits * hit_probability)
            .sum();
        let steps = visits_before_hit[1..].iter().sum::<f64>() + (1.0 - probability).max(0.0);
        Ok(build_item_statistics(mean, revisits, probability, keep_finite(steps / probability)))
    }

    /// Returns the expected sum per test of `value(edge)` over all traversals of `edges`.
    fn sum_over_traversals(&self, edges: &[u32], value: impl Fn(usize) -> f64) -> f64 {
        let terms = edges.iter().map(|&edge| self.flows[edge as usize] * value(edge as usize));
        terms.fold(0.0, |sum, term| sum + term)
    }

    /// Returns the entry of `node_values` for the target of `edge`, or 0 for the terminal node.
    fn get_target_value(&self, node_values: &[f64], edge: usize) -> f64 {
        node_values.get(self.chain.edges[edge].1 as usize).copied().unwrap_or(0.0)
    }
}

/// `mean` is the expected number of visits per test, and `revisits` the expected number that follow
/// a visit.
fn build_item_statistics(
    mean: f64,
    revisits: f64,
    probability: f64,
    first_passage_steps: Option<f64>,
) -> ItemStatistics {
    let dispersion = 1.0 + 2.0 * revisits - mean;
    let variance = if dispersion <= ROUNDING_THRESHOLD * mean { 0.0 } else { mean * dispersion };
    ItemStatistics {
        visits: Moments { mean: Some(mean), variance: keep_finite(variance), interval: None },
        probability: Some(if probability > 1.0 - ROUNDING_THRESHOLD { 1.0 } else { probability }),
        first_passage_steps,
        ..ItemStatistics::default()
    }
}
