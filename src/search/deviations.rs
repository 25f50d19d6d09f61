//! Enumerates the outcomes of one move: the classes, values, branches and synchronized choices to
//! try, each with the probability of the equivalence class that it represents. The order is that of
//! limited discrepancy search: by the number of deviations from the first option of each decision.
//! A *firing* is one execution of the move, which gives one outcome.

use super::boundary_values::{BoundaryValueFinder, EvaluationCost};
use super::config::{InputSampling, SearchConfig};
use crate::coverage::CoverageKind;
use crate::coverage::item::has_boundary;
use crate::dataflow::Relevance;
use crate::eval::{EvalResult, RuntimeError};
use crate::explore::{Decision, DecisionReplay, DomainIndex, IndexedDomain, OutcomeEnumerator};
use crate::interp::{
    Configuration, DecisionSource, Domain, DrawnInput, InputRequest, Move, Weighted,
};
use crate::ir::*;
use std::collections::VecDeque;
use std::mem::take;

/// A decision source that replays a prefix of decisions. It resolves each later decision with the
/// first option, and queues a new prefix for each other option.
pub struct DeviationEnumerator<'a, 'm> {
    /// Whether some outcomes were dropped because there are too many.
    pub is_truncated: bool,
    /// An input, or a field of one, that has one of these classes is drawn only from that class,
    /// unless the class has no values.
    pub required_classes: &'a [ClassId],
    model: &'m Model,
    config: SearchConfig,
    relevance: &'a Relevance,
    boundary_values: &'a mut BoundaryValueFinder<'m>,
    from: &'a Configuration,
    selected_move: Move,
    pending_prefixes: VecDeque<Prefix>,
    /// The number of options, other than the first ones, that all firings have found.
    deviation_count: usize,
    replay: DecisionReplay<'a>,
    /// Indexed by decision: the probability of the equivalence class that it represents.
    probabilities: Vec<f64>,
    /// Whether the current prefix contains a value that was sampled.
    is_prefix_sampled: bool,
    /// The options that the current firing has not taken.
    deviations: Vec<Deviation>,
    /// A variable slot for which the current firing's options do not represent every value.
    sampled_slot: Option<VariableSlot>,
    /// The runtime error of a class that has no values.
    error: Option<RuntimeError>,
}

/// The first decisions of an outcome that has not been fired yet.
struct Prefix {
    decisions: Vec<Decision>,
    probabilities: Vec<f64>,
    is_sampled: bool,
}

/// An alternative to one decision of a firing.
struct Deviation {
    decision_index: usize,
    decision: Decision,
    probability: f64,
}

/// The result of one firing.
pub struct Outcome {
    pub decisions: Vec<Decision>,
    /// The probability of the move and of the equivalence classes that `decisions` represent.
    pub probability: f64,
    /// Whether `probability` is estimated from a sample of the input values.
    pub is_estimate: bool,
    /// A variable slot of which this firing began to sample the values.
    pub sampled_slot: Option<VariableSlot>,
    /// The runtime error of a class that has no values.
    pub error: Option<RuntimeError>,
    /// The cost of finding boundary values.
    pub cost: EvaluationCost,
}

/// The limits on the deviations of one move, under heuristic sampling and otherwise.
const MAX_HEURISTIC_DEVIATIONS: usize = 96;
const MAX_DEVIATIONS: usize = 100_000;

/// The number of values that represent a domain too large to list, when probabilities are needed.
const QUANTILE_COUNT: i32 = 32;

/// Multiplies two probabilities without underflow: the result is 0 only if a factor is.
fn multiply_probabilities(left: f64, right: f64) -> f64 {
    if left > 0.0 && right > 0.0 { (left * right).max(f64::MIN_POSITIVE) } else { 0.0 }
}

impl<'a, 'm> DeviationEnumerator<'a, 'm> {
    pub fn new(
        model: &'m Model,
        config: SearchConfig,
        relevance: &'a Relevance,
        boundary_values: &'a mut BoundaryValueFinder<'m>,
        from: &'a Configuration,
        selected_move: Move,
    ) -> Self {
        DeviationEnumerator {
            is_truncated: false,
            required_classes: &[],
            model,
            config,
            relevance,
            boundary_values,
            from,
            selected_move,
            pending_prefixes: VecDeque::new(),
            deviation_count: 0,
            replay: DecisionReplay::default(),
            probabilities: Vec::new(),
            is_prefix_sampled: false,
            deviations: Vec::new(),
            sampled_slot: None,
            error: None,
        }
    }

    pub fn has_pending_outcomes(&self) -> bool {
        !self.pending_prefixes.is_empty()
    }

    /// Queues the deviations of the last firing, and returns its outcome. Call it after each
    /// firing.
    pub fn finish_outcome(&mut self) -> Outcome {
        let is_estimate = self.is_prefix_sampled || self.sampled_slot.is_some();
        self.queue_deviations(is_estimate);
        let probabilities = self.probabilities.iter().copied();
        Outcome {
            decisions: take(&mut self.replay).decisions,
            probability: probabilities.fold(self.selected_move.probability, multiply_probabilities),
            is_estimate,
            sampled_slot: self.sampled_slot.take(),
            error: self.error.take(),
            cost: take(&mut self.boundary_values.cost),
        }
    }

    fn queue_deviations(&mut self, is_sampled: bool) {
        let max_deviations = match self.config.sampling {
            // Every single deviation from the first outcome is tried.
            InputSampling::Heuristic if self.deviation_count == 0 => usize::MAX,
            InputSampling::Heuristic => MAX_HEURISTIC_DEVIATIONS,
            _ => MAX_DEVIATIONS,
        };
        for Deviation { decision_index, decision, probability } in self.deviations.drain(..) {
            self.deviation_count += 1;
            if self.deviation_count > max_deviations {
                self.is_truncated = true;
                break;
            }
            self.pending_prefixes.push_back(Prefix {
                decisions: [&self.replay.decisions[..decision_index], &[decision]].concat(),
                probabilities: [&self.probabilities[..decision_index], &[probability]].concat(),
                is_sampled,
            });
        }
    }

    fn is_past_prefix(&self) -> bool {
        self.replay.decision_count == self.replay.decisions.len()
    }

    fn add_options(&mut self, options: impl IntoIterator<Item = (Decision, f64)>) {
        let decision_index = self.replay.decisions.len();
        let mut options = options.into_iter();
        if let Some((decision, probability)) = options.next() {
            self.replay.decisions.push(decision);
            self.probabilities.push(probability);
        }
        self.deviations.extend(options.map(|(decision, probability)| Deviation {
            decision_index,
            decision,
            probability,
        }));
    }

    fn add_weighted_options<T: Copy>(
        &mut self,
        candidates: &[Weighted<T>],
        to_decision: fn(T) -> Decision,
    ) {
        if self.is_past_prefix() {
            self.add_options(
                candidates
                    .iter()
                    .map(|candidate| (to_decision(candidate.id), candidate.probability)),
            );
        }
    }

    fn add_class_options(&mut self, request: &mut InputRequest) {
        let slot = request.variable.0;
        let tracks_classes = self.config.tracks(CoverageKind::Classes)
            || self.config.tracks(CoverageKind::Boundaries);
        let needs_one_value = !tracks_classes && !self.relevance.is_relevant(slot);
        let mut options = Vec::new();
        let classes = request.classes;
        let required_class = classes.iter().find(|class| {
            self.required_classes.contains(&class.id) && request.evaluate_domain(class.id).is_ok()
        });
        for class in required_class.map_or(classes, std::slice::from_ref) {
            match request.evaluate_domain(class.id) {
                Ok(domain) if needs_one_value && class.probability > 0.0 => {
                    options = vec![(
                        Decision::Draw(class.id, IndexedDomain::new(&domain).typical_ordinal()),
                        1.0,
                    )];
                    break;
                }
                Ok(domain) => {
                    let ordinals =
                        self.select_ordinals(slot, Some(class.id), IndexedDomain::new(&domain));
                    options.extend(ordinals.into_iter().map(|(ordinal, mass)| {
                        (
                            Decision::Draw(class.id, ordinal),
                            multiply_probabilities(class.probability, mass),
                        )
                    }));
                }
                Err(error) => self.error = Some(error),
            }
        }
        self.add_options(options);
    }

    fn select_ordinals(
        &mut self,
        slot: VariableSlot,
        class: Option<ClassId>,
        domain: IndexedDomain,
    ) -> Vec<(DomainIndex, f64)> {
        let (max_values, max_breakpoints) = match self.config.sampling {
            InputSampling::Heuristic if domain.is_interval() => (12, 4),
            InputSampling::Heuristic => (32, 0),
            InputSampling::Exhaustive | InputSampling::ExhaustiveOrQuantiles => (20_000, 10_000),
            InputSampling::Quantiles => (QUANTILE_COUNT.into(), 100),
        };
        let breakpoints = self
            .relevance
            .breakpoints(slot)
            .filter(|breakpoints| breakpoints.len() <= max_breakpoints);
        let mut ordinals = match breakpoints {
            _ if domain.count() == 1 || !self.relevance.is_relevant(slot) => {
                vec![(domain.typical_ordinal(), 1.0)]
            }
            Some(breakpoints) if domain.is_interval() => {
                partition_at_breakpoints(domain, breakpoints)
            }
            _ if domain.count() <= max_values => (domain.low..=domain.high)
                .map(|ordinal| (ordinal, domain.probability_mass(ordinal, ordinal)))
                .collect(),
            _ => {
                self.sampled_slot = Some(slot);
                self.sample_ordinals(slot, class, domain)
            }
        };
        if let Some(class) = class.filter(|_| self.config.tracks(CoverageKind::Boundaries)) {
            for (end, is_high) in [(domain.low, false), (domain.high, true)] {
                if has_boundary(&self.model[class], is_high)
                    && ordinals.iter().all(|&(ordinal, _)| ordinal != end)
                {
                    ordinals.push((end, f64::MIN_POSITIVE));
                }
            }
        }
        ordinals
    }

    fn sample_ordinals(
        &mut self,
        slot: VariableSlot,
        class: Option<ClassId>,
        domain: IndexedDomain,
    ) -> Vec<(DomainIndex, f64)> {
        let ordinals: Vec<DomainIndex> = match self.config.sampling {
            InputSampling::ExhaustiveOrQuantiles | InputSampling::Quantiles => {
                return compute_quantiles(domain);
            }
            InputSampling::Exhaustive => vec![domain.typical_ordinal()],
            InputSampling::Heuristic => {
                let drawn_values = &self.replay.drawn_values;
                let draw = (self.selected_move.choice, slot);
                self.boundary_values.find_boundary_ordinals(
                    self.relevance,
                    draw,
                    self.from,
                    drawn_values,
                    class,
                    domain,
                )
            }
        };
        let probability = 1.0 / ordinals.len() as f64;
        ordinals.into_iter().map(|ordinal| (ordinal, probability)).collect()
    }
}

impl OutcomeEnumerator for DeviationEnumerator<'_, '_> {
    fn advance(&mut self) -> bool {
        let Some(prefix) = self.pending_prefixes.pop_front() else {
            return false;
        };
        self.replay.decisions = prefix.decisions;
        (self.probabilities, self.is_prefix_sampled) = (prefix.probabilities, prefix.is_sampled);
        true
    }
}

impl DecisionSource for DeviationEnumerator<'_, '_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        if self.is_past_prefix() {
            self.add_class_options(request);
        }
        self.replay.draw_input(request)
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        if self.is_past_prefix() {
            let ordinals =
                self.select_ordinals(self.model.clock_slot(), None, IndexedDomain::new(domain));
            self.add_options(
                ordinals.into_iter().map(|(ordinal, mass)| (Decision::Delay(ordinal), mass)),
            );
        }
        self.replay.draw_delay(domain)
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        self.add_weighted_options(branches, Decision::Branch);
        self.replay.select_branch(branches)
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        self.add_weighted_options(choices, Decision::SynchronizedChoice);
        self.replay.select_synchronized_choice(choices)
    }
}

/// Returns the ordinal of each breakpoint and one ordinal of each interval between breakpoints,
/// with their probabilities. The breakpoints come first, because random draws rarely hit them.
fn partition_at_breakpoints(
    domain: IndexedDomain,
    breakpoints: &[Value],
) -> Vec<(DomainIndex, f64)> {
    let floors = breakpoints.iter().map(|breakpoint| domain.floor_ordinal(breakpoint));
    let mut starts: Vec<DomainIndex> = floors.flat_map(|floor| [floor, floor + 1]).collect();
    starts.retain(|&start| domain.low < start && start <= domain.high);
    starts.extend([domain.low, domain.high + 1]);
    starts.sort_unstable();
    starts.dedup();
    let mut intervals: Vec<_> = starts.windows(2).map(|ends| (ends[0], ends[1] - 1)).collect();
    intervals.sort_by_key(|(first, last)| first != last);
    let select_representative = |(first, last)| {
        (domain.typical_ordinal().clamp(first, last), domain.probability_mass(first, last))
    };
    intervals.into_iter().map(select_representative).collect()
}

fn compute_quantiles(domain: IndexedDomain) -> Vec<(DomainIndex, f64)> {
    let quantile = |rank: i32| {
        // Evenly spaced values could all have the same remainder, and give one result for
        // `x % 2 == 0`.
        let offset = (0.5 + f64::from(rank * rank) * std::f64::consts::SQRT_2).fract();
        let cumulative_probability = (f64::from(rank) + offset) / f64::from(QUANTILE_COUNT);
        let (mut low, mut high) = (domain.low, domain.high);
        while low < high {
            let middle = low + (high - low) / 2;
            if domain.probability_mass(domain.low, middle) < cumulative_probability {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        (low, 1.0 / f64::from(QUANTILE_COUNT))
    };
    (0..QUANTILE_COUNT).map(quantile).collect()
}
