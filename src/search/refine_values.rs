//! Replaces the values that a search chose with the most probable ones that take the same path.
//!
//! Each value in turn is moved toward the mean of its distribution, by bisection, for as long as
//! the remaining steps fire the same transitions and cover the same items.

use crate::search::context::SearchContext;

use crate::coverage::item::has_boundary;
use crate::dataflow::{Precision, Relevance};
use crate::eval::EvalResult;
use crate::explore::{
    ClassDomains, Decision, DecisionReplay, DomainIndex, EXTREME_MAGNITUDE, IndexedDomain,
    STEP_COST, run_metered,
};
use crate::interp::{
    Configuration, DecisionSource, DistributionShape, Domain, DrawnInput, InputRequest, Machine,
    NoSystem, Step, StepDetail, StepSpec, Trace, Weighted,
};
use crate::ir::*;
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};

/// A choice, and the decisions with which it is fired.
pub type PlannedStep = (ChoiceId, Box<[Decision]>);

/// The work that refining a path may take for each of its steps, besides a search's budget.
const WORK_PER_STEP: u64 = 100 * STEP_COST;

pub struct Refinement<'a> {
    pub context: &'a SearchContext<'a>,
    /// The search chose the values of these variables; the others are random.
    pub relevance: &'a Relevance,
    /// Whether a value that covers a boundary of its class must stay there.
    pub keeps_boundaries: bool,
}

/// A path whose values are being refined.
struct PathReplay<'a, 'm> {
    refinement: &'a Refinement<'a>,
    machine: &'a mut Machine<'m>,
    steps: &'a mut [PlannedStep],
    /// The steps with their original values.
    original: Trace,
    /// Indexed by step: a hash of the live variables after it, under the current values.
    hashes: Vec<u64>,
    scratch_test: Trace,
    work: u64,
}

impl Refinement<'_> {
    /// Refines the steps of `test` at `searched_steps`, which are in ascending order. The test
    /// began in configuration `start`, and `machine` is left at its end.
    pub fn refine_test(
        &self,
        machine: &mut Machine,
        start: &Configuration,
        searched_steps: &[usize],
        test: &mut Trace,
    ) {
        let model = self.context.model;
        let is_refinable = |&index: &usize| {
            let step = test.step(index);
            let mut transitions = step.into_iter().flat_map(Step::transitions);
            transitions.any(|transition| self.has_refinable_value(model[transition].choice))
        };
        let indices: Vec<usize> = searched_steps.iter().copied().filter(is_refinable).collect();
        if indices.is_empty() {
            return;
        }
        let end = machine.save_configuration();
        let refined = record_decisions(machine, start, test)
            .and_then(|mut steps| self.refine(machine, start, &mut steps, &indices, test.root()));
        match refined {
            Some(refined) => *test = refined,
            None => machine.restore_configuration(&end),
        }
    }

    /// Refines every step of a path that begins in configuration `start`.
    pub fn refine_steps(
        &self,
        machine: &mut Machine,
        start: &Configuration,
        steps: &mut Vec<PlannedStep>,
    ) {
        let indices: Vec<usize> = (0..steps.len()).collect();
        let mut refined = steps.clone();
        if self.refine(machine, start, &mut refined, &indices, RootId(0)).is_some() {
            *steps = refined;
        }
    }

    /// Returns the refined steps as a test, or `None` if they do not take the original path.
    fn refine(
        &self,
        machine: &mut Machine,
        start: &Configuration,
        steps: &mut [PlannedStep],
        indices: &[usize],
        root: RootId,
    ) -> Option<Trace> {
        let work_limit = self.context.work_budget() + WORK_PER_STEP * steps.len() as u64;
        let mut replay = PathReplay {
            refinement: self,
            machine,
            steps,
            original: Trace::default(),
            hashes: Vec::new(),
            scratch_test: Trace::default(),
            work: 0,
        };
        replay.machine.restore_configuration(start);
        for (choice, decisions) in replay.steps.iter() {
            let result = replay.machine.fire_if_enabled(
                *choice,
                &mut DecisionReplay::new(decisions),
                &mut NoSystem,
                &mut replay.original,
            );
            (result == Ok(true)).then_some(())?;
            replay.hashes.push(self.hash_live_values(replay.machine));
        }
        replay.machine.restore_configuration(start);
        let mut refined = Trace::default();
        refined.clear(root);
        for index in 0..replay.steps.len() {
            if indices.binary_search(&index).is_ok() && replay.work < work_limit {
                replay.refine_step(index);
            }
            let (choice, decisions) = &replay.steps[index];
            let result = replay.machine.fire_if_enabled(
                *choice,
                &mut DecisionReplay::new(decisions),
                &mut NoSystem,
                &mut refined,
            );
            (result == Ok(true)
                && self.has_same_coverage(replay.original.step(index)?, refined.last()?)
                && self.keeps_probe_hits(&replay.original, index, &refined))
            .then_some(())?;
        }
        Some(refined)
    }

    /// Whether a choice draws a searched value from a distribution whose values differ in
    /// plausibility.
    fn has_refinable_value(&self, choice: ChoiceId) -> bool {
        let model = self.context.model;
        let is_extreme = |end: &Expr| {
            let number = end.as_constant().and_then(Value::as_f64);
            number.is_some_and(|number| number.abs() >= EXTREME_MAGNITUDE)
        };
        let is_refinable = |sample: &SampleSpec| match sample {
            SampleSpec::Normal { .. } | SampleSpec::Exponential { .. } => true,
            SampleSpec::Uniform(_) => sample.expressions().any(is_extreme),
            SampleSpec::Value(_) | SampleSpec::OneOf(_) => false,
        };
        model[choice].stimuli().iter().any(|stimulus| match stimulus {
            Stimulus::Wait(sample) => {
                self.relevance.is_relevant(model.clock_slot()) && is_refinable(sample)
            }
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                self.relevance.is_relevant(draw.variable.0)
                    && draw.possible_classes(model).any(|class| is_refinable(&model[class].sample))
            }
            Stimulus::Compute(..) => false,
        })
    }

    /// Whether `new` has the transitions, classes and expectations of `old`, and no new false one.
    fn has_same_coverage(&self, old: Step, new: Step) -> bool {
        let is_compared =
            |detail: &&StepDetail| matches!(detail, StepDetail::Class(..) | StepDetail::Expect(..));
        let [old_details, new_details] =
            [old, new].map(|step| step.details.iter().filter(is_compared));
        let is_kept = |details| match details {
            (
                &StepDetail::Class(class, old_boundaries),
                &StepDetail::Class(new_class, new_boundaries),
            ) => {
                let is_required = |is_high| {
                    self.keeps_boundaries && has_boundary(&self.context.model[class], is_high)
                };
                class == new_class
                    && !(old_boundaries.is_min && !new_boundaries.is_min && is_required(false))
                    && !(old_boundaries.is_max && !new_boundaries.is_max && is_required(true))
            }
            (&StepDetail::Expect(id, was_true), &StepDetail::Expect(new_id, is_true)) => {
                id == new_id && (is_true || !was_true)
            }
            _ => false,
        };
        old.transitions().eq(new.transitions())
            && old_details.clone().count() == new_details.clone().count()
            && old_details.zip(new_details).all(is_kept)
    }

    /// Whether `new` has hit the searched probes that step `index` of `old` was the first to hit.
    fn keeps_probe_hits(&self, old: &Trace, index: usize, new: &Trace) -> bool {
        !self.relevance.includes_probes
            || old.list_first_hits(index).all(|probe| new.has_hit(probe))
    }

    fn hash_live_values(&self, machine: &Machine) -> u64 {
        let relevance = if self.relevance.includes_probes {
            self.context.analyses.probe_relevance(Precision::RuntimeErrors)
        } else {
            self.context.analyses.relevance(Precision::RuntimeErrors)
        };
        let mut hasher = FxHasher::default();
        machine.next_placeholder_number().hash(&mut hasher);
        for &slot in machine.states().flat_map(|state| relevance.live_at(state)) {
            machine.read_slot(slot).hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl PathReplay<'_, '_> {
    /// Refines the values of the step that the machine is about to take, and leaves the machine
    /// there.
    fn refine_step(&mut self, index: usize) {
        let (model, before) = (self.machine.model(), self.machine.save_configuration());
        let mut class_domains = self.list_class_domains(index, &before);
        for decision_index in 0..class_domains.len() {
            let decision =
                self.steps[index].1.get(decision_index).zip(class_domains.get(decision_index));
            let Some((class, domain, ordinal)) =
                decision.and_then(|(decision, domains)| decision.locate(domains))
            else {
                continue;
            };
            let slot = class.map_or(model.clock_slot(), |class| model[class].variable.0);
            if !self.refinement.relevance.is_relevant(slot)
                || domain.preferred_ordinal(ordinal) == ordinal
            {
                continue;
            }
            let mut try_ordinal = |ordinal| {
                self.steps[index].1[decision_index] = Decision::from_ordinal(class, ordinal);
                self.replay_suffix(index, &before)
            };
            let best_ordinal = find_most_probable_ordinal(domain, ordinal, |ordinal| {
                try_ordinal(ordinal).is_some()
            });
            let hashes = try_ordinal(best_ordinal).unwrap_or_default();
            self.hashes[index..index + hashes.len()].copy_from_slice(&hashes);
            // The bounds of the step's later values may depend on this one.
            class_domains = self.list_class_domains(index, &before);
        }
        self.machine.restore_configuration(&before);
    }

    /// Returns the domains of each decision of step `index`, and clamps the decisions to them.
    fn list_class_domains(&mut self, index: usize, before: &Configuration) -> Vec<ClassDomains> {
        let (choice, decisions) = &mut self.steps[index];
        let mut replay = DecisionReplay::new(decisions);
        replay.domains = Some(Vec::new());
        self.machine.restore_configuration(before);
        self.scratch_test.clear(RootId(0));
        if self.machine.fire_if_enabled(*choice, &mut replay, &mut NoSystem, &mut self.scratch_test)
            == Ok(true)
        {
            *decisions = replay.decisions.into();
        }
        replay.domains.unwrap_or_default()
    }

    /// Replays the steps from index `first`, starting in configuration `before`, until the hash of
    /// the live variables equals that step's entry in `self.hashes`. Returns the new hashes of the
    /// steps before that one, or `None` if a step fails to fire or changes its coverage.
    fn replay_suffix(&mut self, first: usize, before: &Configuration) -> Option<Vec<u64>> {
        self.machine.restore_configuration(before);
        let mut hashes = Vec::new();
        for (index, (choice, decisions)) in self.steps.iter().enumerate().skip(first) {
            self.scratch_test.clear(RootId(0));
            self.work += self.refinement.context.step_work();
            let fired = run_metered(&mut self.work, self.machine, |machine| {
                let mut replay = DecisionReplay::new(decisions);
                machine.fire_if_enabled(*choice, &mut replay, &mut NoSystem, &mut self.scratch_test)
            });
            if fired != Ok(true)
                || !self
                    .refinement
                    .has_same_coverage(self.original.step(index)?, self.scratch_test.last()?)
                || !self.refinement.keeps_probe_hits(&self.original, index, &self.scratch_test)
            {
                return None;
            }
            let hash = self.refinement.hash_live_values(self.machine);
            if hash == self.hashes[index] {
                break;
            }
            hashes.push(hash);
        }
        Some(hashes)
    }
}

/// The ordinal nearest to the preferred one that `is_valid` accepts, given that it accepts
/// `ordinal`. The result is a local optimum if the accepted ordinals are not contiguous.
pub fn find_most_probable_ordinal(
    domain: IndexedDomain,
    ordinal: DomainIndex,
    mut is_valid: impl FnMut(DomainIndex) -> bool,
) -> DomainIndex {
    let (mut valid, mut invalid) = (ordinal, domain.preferred_ordinal(ordinal));
    if valid == invalid || is_valid(invalid) {
        return invalid;
    }
    let direction = (valid - invalid).signum();
    // Most searched values are already next to a threshold.
    if is_valid(valid - direction) {
        while valid.abs_diff(invalid) > 1 {
            let middle = valid.midpoint(invalid);
            if is_valid(middle) {
                valid = middle;
            } else {
                invalid = middle;
            }
        }
    }
    let mut rounded = list_rounded_neighbors(domain, valid, direction).into_iter();
    rounded.find(|&ordinal| is_valid(ordinal)).unwrap_or(valid)
}

/// For a float, the nearest multiple of about a millionth of the distribution's scale, and the next
/// one in `direction`. They keep `x > 0.0` from being met by the subnormal `5e-324`.
fn list_rounded_neighbors(
    domain: IndexedDomain,
    ordinal: DomainIndex,
    direction: DomainIndex,
) -> Vec<DomainIndex> {
    let scale = match domain.source.shape() {
        DistributionShape::Normal { deviation, .. } if domain.is_float() => deviation,
        DistributionShape::Exponential { mean } if domain.is_float() => mean,
        _ => return Vec::new(),
    };
    let exponent = libm::floor(libm::log10(scale)) - 6.0;
    let multiple = libm::round(domain.number_at(ordinal) / libm::exp10(exponent));
    let multiples = [multiple, multiple + direction as f64].into_iter();
    multiples
        .filter_map(|multiple| format!("{multiple}e{exponent}").parse().ok())
        .map(|number| domain.nearest_ordinal(number))
        .collect()
}

/// Returns the decisions that reproduce each step of `test`, which began in configuration `start`.
fn record_decisions(
    machine: &mut Machine,
    start: &Configuration,
    test: &Trace,
) -> Option<Vec<PlannedStep>> {
    let (model, mut scratch_test) = (machine.model(), Trace::default());
    machine.restore_configuration(start);
    let record = |step: Step| {
        let (plan, choice) = (StepSpec::from(step), model[step.transition].choice);
        let mut recorder = DecisionRecorder {
            planned: plan.to_decision_source(model),
            plan: &plan,
            decisions: Vec::new(),
        };
        let result =
            machine.fire_if_enabled(choice, &mut recorder, &mut NoSystem, &mut scratch_test);
        (result == Ok(true)).then(|| (choice, recorder.decisions.into()))
    };
    test.steps().map(record).collect()
}

/// A decision source that replays `plan` and records each decision.
struct DecisionRecorder<'a, O> {
    planned: O,
    plan: &'a StepSpec,
    decisions: Vec<Decision>,
}

impl<O: DecisionSource> DecisionSource for DecisionRecorder<'_, O> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let drawn = self.planned.draw_input(request)?;
        let domain = request.evaluate_domain(drawn.class())?;
        let value = self
            .plan
            .find_value(request.variable)
            .and_then(|variable_value| request.part.project(variable_value));
        let ordinal = value.map_or(0, |value| find_ordinal(&domain, value));
        self.decisions.push(Decision::Draw(drawn.class(), ordinal));
        Ok(drawn)
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        let delay = self.planned.draw_delay(domain)?;
        self.decisions.push(Decision::Delay(find_ordinal(domain, &delay)));
        Ok(delay)
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        let index = self.planned.select_branch(branches)?;
        self.decisions.push(Decision::Branch(branches[index].id));
        Ok(index)
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        let index = self.planned.select_synchronized_choice(choices)?;
        self.decisions.push(Decision::SynchronizedChoice(choices[index].id));
        Ok(index)
    }
}

fn find_ordinal(domain: &Domain, value: &Value) -> DomainIndex {
    let indexed_domain = IndexedDomain::new(domain);
    indexed_domain.find_ordinal(value, usize::MAX).unwrap_or(indexed_domain.low)
}
