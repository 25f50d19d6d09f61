//! Enumerates a collaboration's feasible paths: all of them if the work budget allows, and
//! otherwise a sample found by beam search.

use super::automaton::{PathAutomaton, PathEdge};
use super::beam::Beam;
use super::events::EventGraph;
use super::layers::LayerBuilder;
use super::order;
use super::slice::slice_model;
use super::stage_outcomes::{Outcomes, StageEvaluator};
use crate::dataflow::Precision;
use crate::eval::RuntimeError;
use crate::generate::Generator;
use crate::ir::*;
use num_bigint::BigUint;
use std::collections::BTreeMap;

/// The work budget for searching one component in one event order.
pub(super) const COMPONENT_WORK_BUDGET: u64 = 100_000_000;

/// The maximum total size, in bits, of the products in `count_by_iterations`.
const MAX_PRODUCT_BITS: u64 = 100_000_000;

pub(super) struct FeasiblePaths {
    pub events: EventGraph,
    pub outcomes: Outcomes,
    /// A path of the collaboration consists of any one path of each component.
    pub components: Vec<PathAutomaton>,
    pub feasible_count: BigUint,
    /// `false` if `feasible_count` is only a lower bound.
    pub is_exact: bool,
    /// Whether the search omitted some paths because of its limits.
    pub is_partial: bool,
}

pub(super) enum EnumerationError {
    Runtime(RuntimeError),
    TooLong,
}

impl From<RuntimeError> for EnumerationError {
    fn from(error: RuntimeError) -> EnumerationError {
        EnumerationError::Runtime(error)
    }
}

struct PathEnumerator<'a> {
    collaboration: &'a Collaboration,
    events: &'a EventGraph,
    evaluator: StageEvaluator<'a>,
    /// The rank of each event in the order by object, and in the order by time.
    event_ranks: [Vec<usize>; 2],
    work_budget: u64,
}

impl FeasiblePaths {
    pub fn new(
        generator: &Generator,
        collaboration: &Collaboration,
        work_budget: u64,
    ) -> Result<FeasiblePaths, EnumerationError> {
        check_runtime_errors(generator, collaboration, work_budget / 20)?;
        let model =
            slice_model(generator.model, generator.search.analyses.relevance(Precision::Guards));
        let sliced = Generator::new(&model, generator.profile);
        let relevance = sliced.search.analyses.relevance(Precision::Guards);
        let events = EventGraph::new(&model, collaboration, relevance);
        let events = events.ok_or(EnumerationError::TooLong)?;
        let evaluator = StageEvaluator::new(&sliced, collaboration, Precision::Guards)?;
        let mut enumerator = PathEnumerator::new(collaboration, &events, evaluator, work_budget);
        let (mut components, mut feasible_count) = (Vec::new(), BigUint::from(1u8));
        let (mut is_exact, mut is_partial) = (!events.is_truncated, events.is_truncated);
        for component in events.find_components() {
            enumerator.evaluator.work_limit = enumerator.evaluator.work() + enumerator.work_budget;
            let (automaton, count) = match enumerator.enumerate_all(&component) {
                Some(result) => (result?, None),
                None => {
                    let count = enumerator.count_by_iterations(&component);
                    let (sample, has_dropped) =
                        enumerator.enumerate_sample(&component, enumerator.work_budget / 8)?;
                    is_partial |= has_dropped;
                    is_exact &= count.is_some() || !has_dropped;
                    // A component that exhausts its budget is slow, and there may be many, so the
                    // budget is halved.
                    enumerator.work_budget = (enumerator.work_budget / 2).max(work_budget / 64);
                    (sample, count)
                }
            };
            feasible_count *= count.unwrap_or_else(|| automaton.count_paths());
            components.push(automaton);
        }
        let StageEvaluator { outcomes, is_exact: tried_all_values, .. } = enumerator.evaluator;
        Ok(FeasiblePaths {
            events,
            outcomes,
            components,
            feasible_count,
            is_exact: is_exact && tried_all_values && !collaboration.has_sampled_initial_values,
            is_partial,
        })
    }
}

/// Searches the unsliced model for runtime errors, because a value that affects no guard can still
/// violate an invariant. It searches the components exhaustively until one exceeds `work_budget`,
/// and samples that one and the rest.
fn check_runtime_errors(
    generator: &Generator,
    collaboration: &Collaboration,
    work_budget: u64,
) -> Result<(), EnumerationError> {
    let relevance = generator.search.analyses.relevance(Precision::RuntimeErrors);
    let events = EventGraph::new(generator.model, collaboration, relevance)
        .ok_or(EnumerationError::TooLong)?;
    let evaluator = StageEvaluator::new(generator, collaboration, Precision::RuntimeErrors)?;
    let mut enumerator = PathEnumerator::new(collaboration, &events, evaluator, work_budget);
    enumerator.evaluator.work_limit = work_budget;
    let (components, mut searched_count) = (events.find_components(), 0);
    while let Some(result) =
        components.get(searched_count).and_then(|component| enumerator.enumerate_all(component))
    {
        result?;
        searched_count += 1;
    }
    for component in &components[searched_count..] {
        enumerator.enumerate_sample(component, work_budget / 5)?;
    }
    Ok(())
}

impl<'a> PathEnumerator<'a> {
    fn new(
        collaboration: &'a Collaboration,
        events: &'a EventGraph,
        evaluator: StageEvaluator<'a>,
        work_budget: u64,
    ) -> Self {
        PathEnumerator {
            collaboration,
            events,
            evaluator,
            event_ranks: [order::rank_by_object(events), order::rank_by_time(events)],
            work_budget,
        }
    }

    /// Creates a builder for each distinct order of `component` under `event_ranks`. `component`
    /// must list its events in time order.
    fn create_layer_builders(&self, component: &[usize]) -> Vec<LayerBuilder<'a>> {
        let sort_by_rank = |ranks: &Vec<usize>| {
            let mut order = component.to_vec();
            order.sort_by_key(|&event| ranks[event]);
            order
        };
        let mut orders: Vec<Vec<usize>> = self.event_ranks.iter().map(sort_by_rank).collect();
        orders.dedup();
        let create_builder = |order| LayerBuilder::new(self.events, order);
        orders.into_iter().map(create_builder).collect()
    }

    /// Builds the complete automaton of `component`, or returns `None` if that exceeds the budget.
    /// The event orders are interleaved, because either may be far cheaper than the other.
    fn enumerate_all(
        &mut self,
        component: &[usize],
    ) -> Option<Result<PathAutomaton, RuntimeError>> {
        let mut builders = self.create_layer_builders(component);
        builders.retain(|builder| builder.estimate_min_work() <= self.work_budget);
        loop {
            let next = (0..builders.len()).min_by_key(|&index| builders[index].work)?;
            if !builders[next].add_layer(&mut self.evaluator, self.work_budget) {
                builders.remove(next);
            } else if builders[next].is_complete() {
                return Some(builders.remove(next).finish(&self.evaluator.outcomes));
            }
        }
    }

    /// Returns the paths that a beam search finds within `work_budget`, and whether it omitted any.
    fn enumerate_sample(
        &mut self,
        component: &[usize],
        work_budget: u64,
    ) -> Result<(PathAutomaton, bool), RuntimeError> {
        for &event in component {
            self.evaluator
                .enable_sampling(self.events.events[event].state, self.events.stage(event));
        }
        let mut builders = self.create_layer_builders(component);
        if Beam::new(work_budget, builders[0].estimate_min_work()).is_narrow() {
            builders.sort_by_cached_key(LayerBuilder::estimate_min_work);
        }
        let mut builder = builders.swap_remove(0);
        builder.beam = Some(Beam::new(work_budget, builder.estimate_min_work()));
        while !builder.is_complete() {
            builder.add_layer(&mut self.evaluator, work_budget);
        }
        let has_dropped = builder.beam.take().is_some_and(|beam| beam.has_dropped);
        Ok((builder.finish(&self.evaluator.outcomes)?, has_dropped))
    }

    /// Counts the paths of a component that only the count of one `repeat` connects. For each
    /// iteration count, it multiplies the subcomponents' path counts. The time is linear in the
    /// iterations, not quadratic. `None` if the component does not split like this, has a runtime
    /// error, or exceeds the work budget or `MAX_PRODUCT_BITS`.
    fn count_by_iterations(&mut self, component: &[usize]) -> Option<BigUint> {
        let collaboration = self.collaboration;
        let exits_repeat = |edge: &PathEdge| {
            let role = edge.transition.map(|id| collaboration.transition_roles[id.index()]);
            matches!(role, Some(TransitionRole::ExitRepeat(repeat)) if collaboration.repeats[repeat].has_variable_count())
        };
        let mut products: Option<BTreeMap<u32, BigUint>> = None;
        for subcomponent in self.events.split_at_repeat(component)? {
            let mut counts =
                self.enumerate_all(&subcomponent)?.ok()?.count_by_iterations(exits_repeat);
            if let Some(products) = &products {
                for (iteration_count, count) in &mut counts {
                    *count *= products.get(iteration_count).unwrap_or(&BigUint::ZERO);
                }
            }
            (counts.values().map(BigUint::bits).sum::<u64>() <= MAX_PRODUCT_BITS).then_some(())?;
            products = Some(counts);
        }
        Some(products?.values().sum())
    }
}
