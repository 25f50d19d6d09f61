//! A region as an absorbing Markov chain, ignoring guards: the hitting time of each transition, and
//! its gradient by the adjoint method.
//!
//! A walk leaves a node by a *fixed* edge with the probability that the model declares, and
//! otherwise by a *free* edge, in proportion to the weights of the free edges.

use crate::ir::*;
use crate::math::{Factorization, LinearSolver};
use crate::profile::region_graph::{EdgeRole, ORIGIN, RegionEdge, RegionGraph, RegionNode};
use std::cell::OnceCell;

pub struct RegionChain<'a> {
    pub graph: &'a RegionGraph,
    /// Indexed by edge. `None` for a free edge.
    fixed_probabilities: Vec<Option<f64>>,
    /// Indexed by node: the total probability of its free edges.
    free_probabilities: Vec<f64>,
    /// Indexed by node: the mean number of steps of one visit.
    steps_per_visit: Vec<f64>,
    solver_work: u64,
    solver: OnceCell<LinearSolver>,
}

/// A chain that has been solved for one set of weights.
pub struct SolvedChain<'a> {
    chain: &'a RegionChain<'a>,
    weights: &'a [f64],
    probabilities: Vec<f64>,
    factors: Factorization<'a>,
    /// Indexed by node: the mean number of visits in one test.
    visit_counts: Vec<f64>,
    /// The mean number of steps of a test.
    pub mean_length: f64,
    /// If `None`, a transition is assumed to be equally likely at every step.
    recurrence: Option<RecurrenceTerms>,
}

/// The terms that account for a transition recurring in bursts, which lengthens its hitting time.
struct RecurrenceTerms {
    /// Indexed by edge: the mean number of later visits to its source in the same test.
    return_counts: Vec<f64>,
    /// Indexed by node: the mean number of steps to the end of the test.
    remaining_steps: Vec<f64>,
}

/// The lower bound on the flow of an edge. The objective omits a transition at this bound.
const MIN_VISIT_RATE: f64 = 1e-100;

impl<'a> RegionChain<'a> {
    /// `lengths` is indexed by `RegionId`, and must have the mean steps of the inner regions.
    pub fn new(
        model: &Model,
        graph: &'a RegionGraph,
        lengths: &[f64],
        solver_work: u64,
    ) -> RegionChain<'a> {
        let fixed = compute_fixed_probabilities(model, graph);
        let mut free_probabilities = vec![1.0; graph.nodes.len()];
        for (edge, fixed) in graph.edges.iter().zip(&fixed) {
            free_probabilities[edge.from as usize] -= fixed.unwrap_or(0.0);
        }
        let steps = graph.nodes.iter().map(|&node| match node {
            RegionNode::State(state) if !model.is_final(state) => {
                let regions = model[state].regions().iter();
                regions.fold(1.0, |steps, &inner| steps + lengths[model[inner].region.index()])
            }
            _ => 0.0,
        });
        RegionChain {
            solver_work,
            solver: OnceCell::new(),
            steps_per_visit: steps.collect(),
            graph,
            fixed_probabilities: fixed,
            free_probabilities,
        }
    }

    /// Returns the solver, which is built on first use.
    pub fn solver(&self) -> &LinearSolver {
        self.solver.get_or_init(|| {
            let RegionGraph { nodes, edges } = self.graph;
            let sink = nodes.len() as u32;
            let endpoints =
                |edge: &RegionEdge| (edge.from, if edge.to == ORIGIN { sink } else { edge.to });
            let solver_edges: Vec<_> = edges.iter().map(endpoints).collect();
            LinearSolver::new(nodes.len(), &solver_edges, self.solver_work)
        })
    }

    /// Returns the mean number of steps of one visit to `node`.
    pub fn steps_at(&self, node: u32) -> f64 {
        self.steps_per_visit[node as usize]
    }

    /// Returns the steps of `flow`, which is indexed by edge, including those of inner regions.
    pub fn count_steps(&self, flow: &[f64]) -> f64 {
        let edges = self.graph.edges.iter().zip(flow);
        edges.map(|(edge, flow)| flow * self.steps_at(edge.from)).sum()
    }

    /// Returns the flow of one test whose edge weights are the entries of `suite_flow`, each raised
    /// to at least 1. If the solver fails, returns those weights.
    pub fn compute_flow(&self, suite_flow: impl Iterator<Item = f64>) -> Vec<f64> {
        let weights: Vec<f64> =
            suite_flow.map(|traversal_count| traversal_count.max(1.0)).collect();
        self.solve(&weights).map(|solved| solved.compute_edge_flow()).unwrap_or(weights)
    }

    /// Returns the stationary flow under the probabilities of the circulation `suite_flow`. The two
    /// differ only if some edges have fixed probabilities.
    pub fn adjust_to_fixed_probabilities(&self, suite_flow: &[f64]) -> Vec<f64> {
        if self.fixed_probabilities.iter().any(Option::is_some) {
            self.compute_flow(suite_flow.iter().copied())
        } else {
            suite_flow.to_vec()
        }
    }

    /// Returns the probability of each edge under `weights`.
    pub fn compute_probabilities(&self, weights: &[f64]) -> Vec<f64> {
        let totals = self.sum_over_free_edges(weights.iter().copied());
        let edges = self.graph.edges.iter().zip(weights).zip(&self.fixed_probabilities);
        let probabilities = edges.map(|((edge, weight), fixed)| {
            let from = edge.from as usize;
            fixed.unwrap_or(self.free_probabilities[from] * weight / totals[from])
        });
        probabilities.collect()
    }

    /// Returns `None` if the tests under `weights` do not end, or are too long to compute.
    pub fn solve(&'a self, weights: &'a [f64]) -> Option<SolvedChain<'a>> {
        let probabilities = self.compute_probabilities(weights);
        let factors = self.solver().factor(&probabilities).ok()?;
        let mut start = vec![0.0; self.steps_per_visit.len()];
        start[ORIGIN as usize] = 1.0;
        let visits = factors.solve_transposed(&start).ok()?;
        Some(SolvedChain {
            mean_length: visits
                .iter()
                .zip(&self.steps_per_visit)
                .map(|(visits, steps)| visits * steps)
                .sum(),
            recurrence: None,
            chain: self,
            weights,
            probabilities,
            factors,
            visit_counts: visits,
        })
    }

    /// Returns the edge indices, last first, of the test with the fewest edges that has no
    /// asynchronous step, and its number of steps. Returns `None` if there is no such test.
    pub fn find_short_test(&self) -> Option<(Vec<usize>, f64)> {
        let edges = &self.graph.edges;
        let is_synchronous = |edge: &RegionEdge| edge.role != EdgeRole::Interrupt;
        let bfs_tree =
            self.graph.find_bfs_tree(|edge| is_synchronous(edge).then_some((edge.from, edge.to)));
        let (mut path, mut node) = (Vec::new(), ORIGIN);
        while path.is_empty() || node != ORIGIN {
            let edge = bfs_tree[node as usize]? as usize;
            path.push(edge);
            node = edges[edge].from;
        }
        let step_count =
            path.iter().map(|&edge| self.steps_per_visit[edges[edge].from as usize]).sum();
        Some((path, step_count))
    }

    /// Returns, for each node, the sum of `values` over its free edges. `values` is in edge order.
    fn sum_over_free_edges(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut totals = vec![0.0; self.steps_per_visit.len()];
        for ((edge, fixed), value) in
            self.graph.edges.iter().zip(&self.fixed_probabilities).zip(values)
        {
            if fixed.is_none() {
                totals[edge.from as usize] += value;
            }
        }
        totals
    }
}

impl SolvedChain<'_> {
    /// Adds the terms that make the hitting times exact. Returns `None` if the solver is not
    /// direct, or fails.
    pub fn with_recurrence_terms(mut self) -> Option<Self> {
        self.recurrence = Some(RecurrenceTerms {
            return_counts: self.factors.compute_return_visits().ok()?,
            remaining_steps: self.factors.solve(&self.chain.steps_per_visit).ok()?,
        });
        Some(self)
    }

    /// Returns the mean steps from a step, drawn uniformly from many tests, to the end of its test.
    pub fn compute_mean_remaining_steps(&self) -> Option<f64> {
        let steps = &self.chain.steps_per_visit;
        let remaining = self.factors.solve(steps).ok()?;
        let nodes = self.visit_counts.iter().zip(steps).zip(remaining);
        let total: f64 = nodes.map(|((visits, steps), remaining)| visits * steps * remaining).sum();
        Some(total / self.mean_length)
    }

    /// Returns, for each edge, the mean number of times that a test takes it.
    pub fn compute_edge_flow(&self) -> Vec<f64> {
        let edges = self.chain.graph.edges.iter().zip(&self.probabilities);
        edges
            .map(|(edge, probability)| {
                (self.visit_counts[edge.from as usize] * probability).max(MIN_VISIT_RATE)
            })
            .collect()
    }

    /// Returns the edge index of each transition with its hitting time: the mean number of steps,
    /// over consecutive tests, until it is first taken. Omits a transition whose flow is at most
    /// [`MIN_VISIT_RATE`].
    pub fn compute_hitting_times(&self) -> Vec<(usize, f64)> {
        let edges = self.chain.graph.edges.iter().zip(self.compute_edge_flow()).enumerate();
        edges
            .filter(|(_, (edge, flow))| {
                matches!(edge.role, EdgeRole::Transition(_)) && *flow > MIN_VISIT_RATE
            })
            .map(|(index, (edge, flow))| {
                let steps_after = self
                    .recurrence
                    .as_ref()
                    .map_or(0.0, |recurrence| recurrence.remaining_steps[edge.to as usize]);
                (
                    index,
                    (self.mean_length * self.compute_burst_size(index) / flow - steps_after)
                        .max(1.0),
                )
            })
            .collect()
    }

    /// Returns the mean number of times that a test takes `edge`, given that it takes it at all.
    fn compute_burst_size(&self, edge: usize) -> f64 {
        let returns =
            self.recurrence.as_ref().map_or(0.0, |recurrence| recurrence.return_counts[edge]);
        1.0 + self.probabilities[edge] * returns
    }

    /// Returns the gradient of a function with respect to the weights, given its derivatives with
    /// respect to the hitting time of each edge and to the mean length.
    pub fn compute_gradient(
        &self,
        hitting_time_gradient: &[(usize, f64)],
        mut length_derivative: f64,
    ) -> Option<Vec<f64>> {
        let (edges, steps) = (&self.chain.graph.edges, &self.chain.steps_per_visit);
        let mut probability_gradient = vec![0.0; edges.len()];
        let mut visit_gradient = vec![0.0; steps.len()];
        for &(edge, derivative) in hitting_time_gradient {
            let (from, probability) = (edges[edge].from as usize, self.probabilities[edge]);
            let per_test = derivative / (self.visit_counts[from] * probability);
            length_derivative += per_test * self.compute_burst_size(edge);
            visit_gradient[from] -= per_test * self.compute_burst_size(edge) * self.mean_length
                / self.visit_counts[from];
            probability_gradient[edge] -= per_test * self.mean_length / probability;
        }
        for (derivative, steps) in visit_gradient.iter_mut().zip(steps) {
            *derivative += length_derivative * steps;
        }
        let adjoint = self.factors.solve(&visit_gradient).ok()?;
        for (derivative, edge) in
            probability_gradient.iter_mut().zip(edges).filter(|(_, edge)| edge.to != ORIGIN)
        {
            *derivative += self.visit_counts[edge.from as usize] * adjoint[edge.to as usize];
        }
        if let Some(recurrence) = &self.recurrence {
            self.add_recurrence_gradient(
                recurrence,
                hitting_time_gradient,
                &mut probability_gradient,
            )?;
        }
        Some(self.convert_to_weight_gradient(&probability_gradient))
    }

    /// Adds the contribution of the recurrence terms to `probability_gradient`. With N the
    /// fundamental matrix, the gradient of the trace of W N is N W N. That is also the change in N
    /// when W is added to the probabilities, so a finite difference needs one more inversion.
    fn add_recurrence_gradient(
        &self,
        recurrence: &RecurrenceTerms,
        hitting_time_gradient: &[(usize, f64)],
        probability_gradient: &mut [f64],
    ) -> Option<()> {
        let (edges, returns) = (&self.chain.graph.edges, &recurrence.return_counts);
        let mut remaining_gradient = vec![0.0; self.visit_counts.len()];
        let (mut return_gradient, mut perturbation_norm) =
            (vec![0.0; edges.len()], f64::MIN_POSITIVE);
        for &(edge, derivative) in hitting_time_gradient {
            remaining_gradient[edges[edge].to as usize] -= derivative;
            if returns[edge] > 0.0 {
                return_gradient[edge] =
                    derivative * self.mean_length / self.visit_counts[edges[edge].from as usize];
                perturbation_norm += return_gradient[edge].abs() * returns[edge];
            }
        }
        let step_size = 1e-6 / perturbation_norm;
        let scale = |edge: usize| match return_gradient[edge] {
            0.0 => 1.0,
            derivative => 1.0 + step_size * derivative / self.probabilities[edge],
        };
        let perturbed = self.chain.solver().factor_scaled(&self.probabilities, scale).ok()?;
        let perturbed = perturbed.compute_return_visits().ok()?;
        let sources = self.factors.solve_transposed(&remaining_gradient).ok()?;
        for (index, edge) in edges.iter().enumerate().filter(|(_, edge)| edge.to != ORIGIN) {
            probability_gradient[index] += (perturbed[index] - returns[index]) / step_size
                + sources[edge.from as usize] * recurrence.remaining_steps[edge.to as usize];
        }
        Some(())
    }

    fn convert_to_weight_gradient(&self, probability_gradient: &[f64]) -> Vec<f64> {
        let chain = self.chain;
        let means = chain.sum_over_free_edges(
            probability_gradient
                .iter()
                .zip(&self.probabilities)
                .map(|(derivative, probability)| derivative * probability),
        );
        let derivative = |(index, edge): (usize, &RegionEdge)| {
            let mean = means[edge.from as usize] / chain.free_probabilities[edge.from as usize];
            let per_weight = self.probabilities[index] / self.weights[index];
            chain.fixed_probabilities[index]
                .map_or((probability_gradient[index] - mean) * per_weight, |_| 0.0)
        };
        chain.graph.edges.iter().enumerate().map(derivative).collect()
    }
}

/// Returns the probability of each edge that leads to or from an asynchronous choice or abandons
/// the region, and `None` for the other edges.
fn compute_fixed_probabilities(model: &Model, graph: &RegionGraph) -> Vec<Option<f64>> {
    /// An estimate of the probability per step that a region that cannot end is interrupted.
    const ABANDON_PROBABILITY: f64 = 0.01;
    let profile = &model.default_profile;
    let declared_probability = |node: u32| match graph.nodes[node as usize] {
        RegionNode::Asynchronous(choice) => {
            Some(profile.choices[choice.index()].max(MIN_VISIT_RATE))
        }
        _ => None,
    };
    let mut enclosing_nodes = vec![None; graph.nodes.len()];
    for edge in graph.edges.iter().filter(|edge| edge.role == EdgeRole::Interrupt) {
        enclosing_nodes[edge.from as usize] = Some(edge.to);
    }
    // Indexed by node: the total probability of its choice and of all the enclosing choices.
    let mut cumulative: Vec<Option<f64>> = vec![None; graph.nodes.len()];
    for node in 0..graph.nodes.len() as u32 {
        let ancestors = std::iter::successors(Some(node), |&inner| enclosing_nodes[inner as usize]);
        let uncomputed: Vec<u32> =
            ancestors.take_while(|&node| cumulative[node as usize].is_none()).collect();
        for &node in uncomputed.iter().rev() {
            let enclosing_probability =
                enclosing_nodes[node as usize].and_then(|enclosing| cumulative[enclosing as usize]);
            cumulative[node as usize] = Some(
                declared_probability(node).unwrap_or(0.0) + enclosing_probability.unwrap_or(0.0),
            );
        }
    }
    let fixed_probability = |edge: &RegionEdge| {
        let source_probability =
            declared_probability(edge.from).and(cumulative[edge.from as usize]);
        match edge.role {
            EdgeRole::Interrupt => {
                Some(cumulative[edge.to as usize]? / source_probability.unwrap_or(1.0))
            }
            EdgeRole::Transition(transition) => {
                let branches = model[model[transition].choice].transitions.range();
                let choice_probability = declared_probability(edge.from)? / source_probability?;
                Some(
                    choice_probability * profile.branches[transition.index()]
                        / profile.branches[branches].iter().sum::<f64>(),
                )
            }
            EdgeRole::Abandon => {
                Some(ABANDON_PROBABILITY * (1.0 - cumulative[edge.from as usize]?))
            }
            EdgeRole::Start(_) | EdgeRole::Finish => None,
        }
    };
    graph.edges.iter().map(fixed_probability).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_chain(text: &str, test: impl Fn(&RegionChain)) {
        let model = crate::check::text(text).1.model.unwrap();
        test(&RegionChain::new(
            &model,
            &RegionGraph::build_per_region(&model, |_| true)[0],
            &[],
            LinearSolver::FULL_WORK_BUDGET,
        ));
    }

    #[test]
    fn hitting_time_includes_tests_without_transition() {
        with_chain("model M { state A; Invoke -> A; A -> A; A -> End; * -> End @ 50% }", |chain| {
            let weights = vec![1.0; chain.graph.edges.len()];
            let solved = chain.solve(&weights).unwrap().with_recurrence_terms().unwrap();
            // An attempt at `A` takes 1 step, and 1 more to return unless it took the
            // self-loop.
            let expected = [1.0, 2.0 * 4.0, 2.0 + 3.0 * (5.0 / 3.0), 2.0 + 1.5];
            for ((_, hitting_time), expected) in
                solved.compute_hitting_times().into_iter().zip(expected)
            {
                assert!(
                    (hitting_time - expected).abs() < 1e-12,
                    "{hitting_time} is not {expected}"
                );
            }
        });
    }

    #[test]
    fn gradient_matches_finite_differences() {
        let text = "model M {
            state A, B, C
            Invoke -> A; Invoke -> C; A -> B; A -> A; B -> A; B -> C; C -> B; C -> End
            * -> B @ 10%; * -> End @ 5%
        }";
        with_chain(text, |chain| {
            let evaluate = |weights: &[f64]| {
                let solved = chain.solve(weights).unwrap().with_recurrence_terms().unwrap();
                let hitting_times = solved.compute_hitting_times();
                let derivatives: Vec<_> = hitting_times
                    .iter()
                    .map(|&(edge, hitting_time)| (edge, 1.0 / hitting_time))
                    .collect();
                let value: f64 =
                    hitting_times.iter().map(|&(_, hitting_time)| libm::log(hitting_time)).sum();
                (
                    value + 0.3 * solved.mean_length,
                    solved.compute_gradient(&derivatives, 0.3).unwrap(),
                )
            };
            let weights: Vec<f64> =
                (0..chain.graph.edges.len()).map(|index| 1.0 + (index % 3) as f64).collect();
            let (value, gradient) = evaluate(&weights);
            for (index, derivative) in gradient.into_iter().enumerate() {
                let mut perturbed_weights = weights.clone();
                perturbed_weights[index] += 1e-6;
                assert!(
                    ((evaluate(&perturbed_weights).0 - value) / 1e-6 - derivative).abs() < 1e-4
                );
            }
        });
    }
}
