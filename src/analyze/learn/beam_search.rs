//! Aligns one case with the model: builds the lattice of its possible paths by beam search, which
//! becomes a particle filter once waits are sampled.

use super::alignment_error::AlignmentError;
use super::clock::{LogClock, TimedObservation};
use super::clock_alignment::{ClockAlignment, TimeConstraint};
use super::graph::{EdgeQuery, StepEdge, StepGraph, TERMINAL_NODE};
use super::lattice::{Lattice, LatticeEdge};
use super::resample::resample;
use super::waits::WaitQuery;
use crate::explore::SamplingLimits;
use crate::random::SeededRng;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// The paths through the model that explain one case, or its longest explainable prefix.
pub struct Alignment {
    pub lattice: Lattice,
    /// Each error, with the index of its line in the case.
    pub errors: Vec<(usize, AlignmentError)>,
    /// The number of events that the lattice explains.
    pub event_count: usize,
    /// Whether the paths reach `End`.
    pub is_finished: bool,
    /// Whether improbable paths were dropped.
    pub is_pruned: bool,
    /// Whether the clock was set to a logged time that no `after` produces.
    pub has_forced_time: bool,
    /// Whether the logged times were ignored, because the model explains more lines without them.
    pub ignores_times: bool,
    /// The log-likelihood of the explained lines under the initial profile.
    pub log_likelihood: f64,
}

/// A vertex of the lattice under construction, with its graph node and forward weight.
#[derive(Clone, Copy)]
struct Hypothesis {
    vertex: u32,
    node: u32,
    alignment: ClockAlignment,
    weight: f64,
}

pub struct BeamSearch<'a, 'g> {
    graph: &'a mut StepGraph<'g>,
    clock: Option<&'a LogClock>,
    limits: SearchLimits,
    rng: SeededRng,
    lattice: Lattice,
    is_pruned: bool,
    is_approximate: bool,
    is_sampled: bool,
    has_forced_time: bool,
    log_likelihood: f64,
}

#[derive(Clone, Copy)]
struct SearchLimits {
    /// The maximum number of hypotheses that are kept after a step.
    beam_width: usize,
    /// The beam width from the first sampled wait onward, and the number of wait samples that the
    /// hypotheses share.
    particle_count: usize,
    sampling_limits: SamplingLimits,
    /// If a guard reads the clock and no time is logged, a path that revisits a state without an
    /// event is dropped below this weight.
    min_idle_weight: f64,
}

/// The work done so far, in the units of [`StepGraph::work`]. The limit grows with the line count,
/// so the total is linear in the size of the log, and late cases are searched as thoroughly as
/// early ones.
#[derive(Default)]
pub struct SearchBudget {
    case_count: u64,
    line_count: usize,
    narrow_work: usize,
    wide_work: usize,
}

/// The work that may be done, in addition to `WORK_PER_LINE`, before the beam narrows.
const BASE_WORK_BUDGET: usize = 3_000_000;
const WORK_PER_LINE: usize = 64;
/// The factor on the work of a wide search with sampled waits, whose steps lead to new nodes.
const SAMPLED_STEP_WORK: usize = 8;
const PARTICLES_PER_CASE: usize = 32;
const MAX_PARTICLES: usize = 2048;
/// A path that revisits a node without an event is dropped below this weight.
const MIN_REVISIT_WEIGHT: f64 = 1e-7;
/// The factor for each unit of [`StepEdge::infinitesimal_order`].
const INFINITESIMAL_FACTOR: f64 = 1e-30;
const MAX_INFINITESIMAL_ORDER: u32 = 3;
const MAX_REVISIT_ROUNDS: usize = 500;
const MAX_EPSILON_CLOSURE_SIZE: usize = 2_000_000;

const NARROW_LIMITS: SearchLimits = SearchLimits {
    beam_width: 64,
    particle_count: PARTICLES_PER_CASE,
    sampling_limits: SamplingLimits { max_exhaustive_size: 32, sample_size: 4 },
    min_idle_weight: MIN_REVISIT_WEIGHT,
};
const MEDIUM_LIMITS: SearchLimits = SearchLimits { particle_count: 256, ..NARROW_LIMITS };
const WIDE_LIMITS: SearchLimits = SearchLimits {
    beam_width: 1024,
    particle_count: MAX_PARTICLES,
    sampling_limits: SamplingLimits { max_exhaustive_size: 2048, sample_size: 64 },
    min_idle_weight: 1e-30,
};

impl Alignment {
    /// Returns a sort key: of two alignments of one case, the one with the greater key is better.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.event_count, std::cmp::Reverse(self.errors.len()), self.is_finished)
    }
}

impl<'a, 'g> BeamSearch<'a, 'g> {
    /// Runs a narrow search, which suffices for most cases, and wider ones if the alignment has an
    /// error or does not reach `End`. `multiplicity` is the number of cases that share the result;
    /// the particle count of the narrow search grows with it.
    pub fn find_best_alignment(
        graph: &mut StepGraph,
        budget: &mut SearchBudget,
        observations: &[TimedObservation],
        clock: Option<&LogClock>,
        multiplicity: usize,
    ) -> Alignment {
        budget.case_count += 1;
        budget.line_count += observations.len();
        let work_limit = BASE_WORK_BUDGET + WORK_PER_LINE * budget.line_count;
        let excess = budget.narrow_work.saturating_sub(work_limit);
        let narrow = SearchLimits {
            beam_width: (NARROW_LIMITS.beam_width * BASE_WORK_BUDGET
                / (BASE_WORK_BUDGET + 8 * excess))
                .max(2),
            particle_count: (PARTICLES_PER_CASE * multiplicity).min(MAX_PARTICLES),
            ..NARROW_LIMITS
        };
        let work_before = graph.work;
        let mut search = BeamSearch::new(graph, clock, narrow, budget.case_count);
        let mut best = search.run(observations);
        let (mut is_exhaustive, is_sampled) = (search.is_exhaustive(), search.is_sampled);
        if !is_sampled {
            budget.narrow_work += graph.work - work_before;
        }
        let needs_more_particles =
            is_sampled && narrow.particle_count < MEDIUM_LIMITS.particle_count;
        // Only the wide search is charged to the budget: the medium one has a small cost per line.
        let has_budget = budget.wide_work <= 10 * work_limit;
        for (limits, is_allowed, is_charged) in
            [(MEDIUM_LIMITS, needs_more_particles, false), (WIDE_LIMITS, has_budget, true)]
        {
            if !is_allowed || is_exhaustive || best.errors.is_empty() && best.is_finished {
                continue;
            }
            let work_before = graph.work;
            let mut search = BeamSearch::new(graph, clock, limits, budget.case_count);
            let wider = search.run(observations);
            is_exhaustive = search.is_exhaustive();
            let step_work = if is_sampled { SAMPLED_STEP_WORK } else { 1 };
            if is_charged {
                budget.wide_work += step_work * (graph.work - work_before);
            }
            if wider.rank() > best.rank() {
                best = wider;
            }
        }
        best
    }

    /// Runs one narrow search.
    pub fn run_once(
        graph: &mut StepGraph,
        observations: &[TimedObservation],
        clock: Option<&LogClock>,
    ) -> Alignment {
        let seed = graph.work as u64;
        BeamSearch::new(graph, clock, NARROW_LIMITS, seed).run(observations)
    }

    fn new(
        graph: &'a mut StepGraph<'g>,
        clock: Option<&'a LogClock>,
        limits: SearchLimits,
        seed: u64,
    ) -> BeamSearch<'a, 'g> {
        BeamSearch {
            graph,
            clock,
            limits,
            rng: SeededRng::new(seed, limits.particle_count as u64),
            lattice: Lattice::default(),
            is_pruned: false,
            is_approximate: false,
            is_sampled: false,
            has_forced_time: false,
            log_likelihood: 0.0,
        }
    }

    fn is_exhaustive(&self) -> bool {
        !self.is_pruned && !self.is_approximate
    }

    fn run(&mut self, observations: &[TimedObservation]) -> Alignment {
        self.lattice.vertex_count = 1;
        let origin = Hypothesis {
            vertex: 0,
            node: TERMINAL_NODE,
            alignment: ClockAlignment::EXACT,
            weight: 1.0,
        };
        let start_edges =
            self.graph.build_start_edges().into_iter().map(|edge| (origin, edge, origin.alignment));
        let mut hypotheses = self.extend_lattice(start_edges.collect(), 0, TimeConstraint::None);
        let (mut errors, mut event_count) = (Vec::new(), 0);
        for (line_index, &observation) in observations.iter().enumerate() {
            let (next, error) =
                self.consume_observation(&hypotheses, observation, line_index as u32 + 1);
            errors.extend(error.map(|error| (line_index, error)));
            if next.is_empty() {
                break;
            }
            (hypotheses, event_count) = (next, line_index + 1);
        }
        let mut ended = if event_count == observations.len() {
            self.compute_epsilon_closure(&hypotheses, TimeConstraint::None)
        } else {
            Vec::new()
        };
        ended.retain(|hypothesis| hypothesis.node == TERMINAL_NODE);
        let (is_finished, mut lattice) = (!ended.is_empty(), std::mem::take(&mut self.lattice));
        let final_hypotheses = if is_finished { ended } else { hypotheses };
        lattice.prune_to_final_vertices(
            final_hypotheses.iter().map(|hypothesis| hypothesis.vertex).collect(),
        );
        Alignment {
            lattice,
            errors,
            event_count,
            is_finished,
            // Resampling particles is the normal operation of a search with sampled waits.
            is_pruned: self.is_pruned && !self.is_sampled,
            has_forced_time: self.has_forced_time,
            ignores_times: false,
            log_likelihood: self.log_likelihood,
        }
    }

    /// Returns the hypotheses after the observation, with normalized weights, or none if its event
    /// is impossible, together with the line's error, if any. Falls back to forcing the logged
    /// time, and then to ignoring the logged values.
    fn consume_observation(
        &mut self,
        hypotheses: &[Hypothesis],
        TimedObservation { observation_id, gap }: TimedObservation,
        event_number: u32,
    ) -> (Vec<Hypothesis>, Option<AlignmentError>) {
        let constraint = self
            .clock
            .zip(gap)
            .map_or(TimeConstraint::None, |(clock, gap)| TimeConstraint::Gap(clock, gap));
        let closure = self.compute_epsilon_closure(hypotheses, constraint);
        for (edge_query, error) in [
            (EdgeQuery::Observation(observation_id), None),
            (EdgeQuery::Event(observation_id), Some(AlignmentError::ImpossibleValues)),
        ] {
            for constraint in [constraint].into_iter().chain(gap.map(TimeConstraint::ForcedGap)) {
                let mut next =
                    self.advance_hypotheses(&closure, edge_query, event_number, constraint);
                let total: f64 = next.iter().map(|hypothesis| hypothesis.weight).sum();
                next.iter_mut().for_each(|hypothesis| hypothesis.weight /= total);
                if !next.is_empty() {
                    self.has_forced_time |= matches!(constraint, TimeConstraint::ForcedGap(_));
                    self.log_likelihood += libm::log(total);
                    return (next, error);
                }
            }
        }
        // Among equal weights, `max_by` returns the last, which lies beyond any decision states.
        let most_probable =
            closure.iter().max_by(|a, b| (a.weight as f32).total_cmp(&(b.weight as f32)));
        (
            Vec::new(),
            Some(AlignmentError::ImpossibleEvent(
                most_probable.and_then(|hypothesis| self.graph.state_of(hypothesis.node)),
            )),
        )
    }

    /// Returns `hypotheses` and all hypotheses that follow from them by steps without an event.
    fn compute_epsilon_closure(
        &mut self,
        hypotheses: &[Hypothesis],
        constraint: TimeConstraint,
    ) -> Vec<Hypothesis> {
        let (mut closure, mut frontier_start, mut round) = (hypotheses.to_vec(), 0, 0);
        let (mut seen, mut seen_states) = (FxHashSet::default(), FxHashSet::default());
        // A loop that waits reaches a new node in every iteration, and no logged time ends it.
        let is_unbounded =
            self.graph.is_clock_relevant() && matches!(constraint, TimeConstraint::None);
        while frontier_start < closure.len() && closure.len() < MAX_EPSILON_CLOSURE_SIZE {
            let mut frontier = closure[frontier_start..].to_vec();
            if is_unbounded && round > 0 {
                let frontier_size = frontier.len();
                frontier.retain(|hypothesis| {
                    seen_states.insert(self.graph.state_of(hypothesis.node))
                        || hypothesis.weight > self.limits.min_idle_weight
                });
                self.is_approximate |= frontier.len() < frontier_size;
            }
            frontier.retain(|hypothesis| {
                let scale = if constraint.is_reachable(hypothesis.alignment) {
                    constraint.estimate_match_probability()
                } else {
                    1.0
                };
                let is_significant = hypothesis.weight > MIN_REVISIT_WEIGHT * scale;
                let should_expand = seen.insert((hypothesis.node, hypothesis.alignment))
                    || is_significant && round < MAX_REVISIT_ROUNDS;
                self.is_pruned |= is_significant && !should_expand;
                should_expand && (hypothesis.weight > 1e-200 || round == 0)
            });
            (frontier_start, round) = (closure.len(), round + 1);
            closure.extend(self.advance_hypotheses(&frontier, EdgeQuery::Epsilon, 0, constraint));
        }
        closure
    }

    fn advance_hypotheses(
        &mut self,
        hypotheses: &[Hypothesis],
        edge_query: EdgeQuery,
        event_number: u32,
        constraint: TimeConstraint,
    ) -> Vec<Hypothesis> {
        let total_weight: f64 = hypotheses.iter().map(|hypothesis| hypothesis.weight).sum();
        let mut extensions = Vec::new();
        for &hypothesis in hypotheses {
            let query = WaitQuery {
                timing: constraint.get_timing(hypothesis.alignment),
                sample_count: ((self.limits.particle_count as f64 * hypothesis.weight
                    / total_weight
                    + 0.5) as u64)
                    .max(1),
                seed: self.rng.next_u64(),
            };
            let successors = self.graph.find_successors(
                hypothesis.node,
                edge_query,
                self.limits.sampling_limits,
                query,
            );
            self.is_approximate |= successors.is_approximate;
            self.is_sampled |= successors.is_sampled;
            extensions.extend(successors.edges.iter().filter_map(|&(mut edge)| {
                let (alignment, factor) =
                    constraint.apply_wait(hypothesis.alignment, &edge, event_number > 0)?;
                edge.likelihood *= factor;
                Some((hypothesis, edge, alignment))
            }));
        }
        // Every path has one edge for this line, so only the differences between orders matter.
        let min_order =
            extensions.iter().map(|(_, edge, _)| edge.infinitesimal_order).min().unwrap_or(0);
        for (_, edge, _) in &mut extensions {
            for _ in 0..(edge.infinitesimal_order - min_order).min(MAX_INFINITESIMAL_ORDER) {
                edge.likelihood *= INFINITESIMAL_FACTOR;
            }
        }
        // Following an edge is charged as a quarter of firing a step, with the total rounded down.
        self.graph.work += extensions.len() / 4;
        self.extend_lattice(
            extensions,
            event_number,
            if event_number == 0 { constraint } else { TimeConstraint::None },
        )
    }

    /// Adds a vertex for each node and clock alignment that `extensions` lead to, or for a sample
    /// of them if they exceed the beam width. Returns the hypotheses of the new vertices.
    fn extend_lattice(
        &mut self,
        extensions: Vec<(Hypothesis, StepEdge, ClockAlignment)>,
        event_number: u32,
        constraint: TimeConstraint,
    ) -> Vec<Hypothesis> {
        // Each target has its weight, and the factor that compensates for resampling.
        let mut targets = IndexMap::<(u32, ClockAlignment), (f64, f64), FxBuildHasher>::default();
        for (hypothesis, edge, alignment) in &extensions {
            targets.entry((edge.to, *alignment)).or_insert((0.0, 1.0)).0 +=
                hypothesis.weight * edge.likelihood;
        }
        targets.retain(|_, (weight, _)| weight.is_normal());
        let beam_width =
            if self.is_sampled { self.limits.particle_count } else { self.limits.beam_width };
        if targets.len() > beam_width {
            for is_reachable in [false, true] {
                let group: Vec<&mut (f64, f64)> = targets
                    .iter_mut()
                    .filter(|((_, alignment), _)| {
                        constraint.is_reachable(*alignment) == is_reachable
                    })
                    .map(|(_, target)| target)
                    .collect();
                let weights: Vec<f64> = group.iter().map(|target| target.0).collect();
                for (target, factor) in
                    group.into_iter().zip(resample(&weights, beam_width, self.rng.next_f64()))
                {
                    target.1 = factor;
                }
            }
            targets.retain(|_, (_, factor)| *factor > 0.0);
            self.is_pruned = true;
        }
        let first_vertex = self.lattice.vertex_count;
        self.lattice.vertex_count += targets.len() as u32;
        self.lattice.edges.extend(extensions.iter().filter_map(|(hypothesis, edge, alignment)| {
            let (index, _, (_, factor)) = targets.get_full(&(edge.to, *alignment))?;
            Some(LatticeEdge {
                from: hypothesis.vertex,
                to: first_vertex + index as u32,
                product_id: edge.product_id,
                event_number,
                likelihood: edge.likelihood * factor,
            })
        }));
        targets
            .into_iter()
            .zip(first_vertex..)
            .map(|(((node, alignment), (weight, factor)), vertex)| Hypothesis {
                vertex,
                node,
                alignment,
                weight: weight * factor,
            })
            .collect()
    }
}
