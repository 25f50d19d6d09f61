//! Finds, by abstract interpretation along one test, the expressions at which its transitions and
//! classes may have a runtime error under other input values.

use super::error_checks::{MAX_SAFE_INTEGER, compute_extent, convert_extent};
use crate::dataflow::effects::StepEffect;
use crate::dataflow::intervals::abstract_value::AbstractValue;
use crate::dataflow::intervals::evaluate::{AbstractEnvironment, AbstractInterpreter};
use crate::dataflow::{ErrorDependence, ErrorSites, effects};
use crate::interp::{Step, Trace};
use crate::ir::*;
use rustc_hash::FxHashMap;

/// The maximum work of the abstract interpreter for one step.
const STEP_BUDGET: u64 = 1_000_000;

/// The tail probability beyond this many standard deviations of a normal distribution, or means of
/// an exponential one, underflows an `f64`.
const NORMAL_SPREAD: f64 = 40.0;
const EXPONENTIAL_SPREAD: f64 = 750.0;

struct PathAnalysis<'m> {
    model: &'m Model,
    interpreter: AbstractInterpreter<'m>,
    environment: AbstractEnvironment,
    /// Indexed by region: its current state.
    states: Vec<Option<StateId>>,
}

/// Returns the sites at which a test with the transitions and classes of `test` may have a runtime
/// error. `None` if the clock may overflow, or if the analysis exceeds its budget.
pub fn find_error_sites(model: &Model, test: &Trace) -> Option<ErrorSites> {
    if test.steps().all(|step| step.wait().is_none() && step.classes().next().is_none()) {
        return Some(ErrorSites::default());
    }
    let mut analysis = PathAnalysis {
        model,
        interpreter: AbstractInterpreter {
            model,
            is_volatile: Vec::new(),
            reached_expectations: vec![false; model.expectations.len()],
            work: 0,
            operation_count: 0,
            budget: STEP_BUDGET,
            error_sites: None,
        },
        environment: AbstractEnvironment::from([(
            model.clock_slot(),
            AbstractValue::from_value(&Value::Duration(0)),
        )]),
        states: vec![None; model.regions.len()],
    };
    analysis
        .interpreter
        .run_effects(effects::start_effects(model, test.root()), &mut analysis.environment);
    analysis.states[0] = Some(model.initial_state(test.root()));
    analysis.interpreter.error_sites = Some(ErrorSites::default());
    for step in test.steps() {
        analysis.interpreter.work = 0;
        analysis.analyze_step(step)?;
        if analysis.interpreter.work > STEP_BUDGET {
            return None;
        }
    }
    analysis.interpreter.error_sites
}

impl<'m> PathAnalysis<'m> {
    fn analyze_step(&mut self, step: Step) -> Option<()> {
        let model = self.model;
        let mut fired: Vec<(TransitionId, StateId)> = step.fired_transitions(model).collect();
        let choices: Vec<&Choice> = fired.iter().map(|&(id, _)| &model[model[id].choice]).collect();
        self.assume_guards(choices.iter().flat_map(|choice| choice.conditions()));
        self.apply_stimuli(&choices, step)?;
        self.assume_guards(fired.iter().filter_map(|&(id, _)| model[id].guard()));
        fired.sort_by_key(|&(_, from)| model.region_of(from));
        for (transition, from) in fired {
            self.exit_regions(from);
            self.interpreter.run_effects(
                effects::transition_effects(model, from, transition),
                &mut self.environment,
            );
            self.enter_regions(model[transition].target);
        }
        self.check_invariants();
        Some(())
    }

    /// Refines the environment by `guards`. A guard adds no site, because the search distinguishes
    /// its operands.
    fn assume_guards(&mut self, guards: impl Iterator<Item = &'m Expr>) {
        let sites = self.interpreter.error_sites.take();
        for guard in guards {
            if let Some(environment) =
                self.interpreter.assume(guard, true, self.environment.clone())
            {
                self.environment = environment;
            }
        }
        self.interpreter.error_sites = sites;
    }

    fn apply_stimuli(&mut self, choices: &[&'m Choice], step: Step) -> Option<()> {
        let (model, clock) = (self.model, self.model.clock_slot());
        let start_time = compute_extent(self.environment.get(&clock)?)?;
        let mut end_time = start_time;
        // A variable that has no class in the step gets another region's value of the same name.
        let mut sent: FxHashMap<&str, AbstractValue> = FxHashMap::default();
        for stimulus in choices.iter().flat_map(|choice| choice.stimuli()) {
            match stimulus {
                Stimulus::Wait(sample) => {
                    let (low, high) = compute_extent(&self.check_sample(sample))?;
                    if low < 0.0 {
                        self.check_negative_delay(sample);
                    }
                    end_time.0 = end_time.0.max(start_time.0 + low);
                    end_time.1 = end_time.1.max(start_time.1 + high);
                    (end_time.1 < MAX_SAFE_INTEGER).then_some(())?;
                    self.environment.insert(clock, convert_extent(end_time, &Type::Duration));
                }
                Stimulus::Compute(name, value) => {
                    sent.insert(name, self.interpreter.evaluate(value, &mut self.environment));
                }
                Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                    let name = model[draw.variable].name.as_str();
                    let drawn = self.draw_variable(draw.variable, step);
                    let abstract_value =
                        drawn.or_else(|| sent.get(name).cloned()).unwrap_or(AbstractValue::Any);
                    sent.insert(name, abstract_value.clone());
                    self.environment.insert(draw.variable.0, abstract_value);
                }
            }
        }
        Some(())
    }

    /// Returns the abstract value of `variable` under the classes that `step` draws for it, or
    /// `None` if it draws none.
    fn draw_variable(&mut self, variable: VariableId, step: Step) -> Option<AbstractValue> {
        let (model, mut drawn_value) = (self.model, None);
        for class in step.classes().filter(|&class| model[class].variable == variable) {
            let abstract_value = self.check_sample(&model[class].sample);
            if let Some(local) = model.part_of(class).local {
                self.environment.insert(self.interpreter.local_slot(local), abstract_value.clone());
            }
            drawn_value = Some(abstract_value);
        }
        let drawn_value = drawn_value?;
        Some(match &model[variable].distribution.as_ref()?.constructor {
            Some(assemble) => self.interpreter.evaluate(assemble, &mut self.environment),
            None => drawn_value,
        })
    }

    /// Returns the abstract value of `sample`, and records its parameters as error sites if they
    /// may be invalid.
    fn check_sample(&mut self, sample: &SampleSpec) -> AbstractValue {
        let abstract_value = self.interpreter.evaluate_sample(sample, &mut self.environment);
        let mut evaluate = |expr| {
            let abstract_value = self.interpreter.evaluate(expr, &mut self.environment);
            compute_extent(&abstract_value).unwrap_or((f64::MIN, f64::MAX))
        };
        let bounds = sample
            .interval()
            .map(|bounds| (evaluate(&bounds.low), evaluate(&bounds.high), bounds.is_inclusive));
        let mut is_valid = bounds.is_none_or(|(low, high, is_inclusive)| {
            low.1 < high.0 || is_inclusive && low.1 == high.0
        });
        let (low, high) = bounds
            .map_or(((f64::MIN, f64::MIN), (f64::MAX, f64::MAX)), |bounds| (bounds.0, bounds.1));
        let (ty, from, to) = match sample {
            SampleSpec::Normal { ty, mean, deviation, .. } => {
                let (mean, deviation) = (evaluate(mean), evaluate(deviation));
                is_valid &= deviation.0 > 0.0;
                let spread = NORMAL_SPREAD * deviation.1;
                (ty, mean.0.min(high.0) - spread, mean.1.max(low.1) + spread)
            }
            SampleSpec::Exponential { ty, mean, .. } => {
                let mean = evaluate(mean);
                is_valid &= mean.0 > 0.0 && high.0 > 0.0;
                (ty, 0.0, low.1.max(0.0) + EXPONENTIAL_SPREAD * mean.1)
            }
            _ => (&Type::Unknown, 0.0, 0.0),
        };
        if !is_valid {
            self.add_parameter_sites(sample);
        }
        abstract_value
            .meet(&convert_extent((from, to), ty.strip_optional()))
            .unwrap_or(abstract_value)
    }

    /// Records the parameters of a delay that may be negative as error sites. A normal delay
    /// without bounds is exempt, because it is truncated at zero.
    fn check_negative_delay(&mut self, sample: &SampleSpec) {
        if !matches!(sample, SampleSpec::Normal { bounds: None, .. }) {
            self.add_parameter_sites(sample);
        }
    }

    fn add_parameter_sites(&mut self, sample: &SampleSpec) {
        for parameter in sample.expressions().filter(|expr| expr.as_constant().is_none()) {
            self.interpreter.add_site(parameter, ErrorDependence::Value);
        }
    }

    /// Runs the `exit` actions inside an AND-state, from the innermost state outward.
    fn exit_regions(&mut self, state: StateId) {
        let model = self.model;
        for &region in model[state].regions() {
            let Some(inner) = self.states[model[region].region.index()].take() else {
                continue;
            };
            self.exit_regions(inner);
            let instances =
                model.enclosing_instances(model[inner].instance).take_while(|&id| id != region);
            let hooks =
                [&model[inner].hooks].into_iter().chain(instances.map(|id| &model[id].hooks));
            let exits = hooks.filter_map(|hooks| hooks.as_ref()?.exit.as_ref());
            self.interpreter.run_effects(exits.map(StepEffect::Run), &mut self.environment);
        }
    }

    /// Makes `state` current and, for an AND-state, starts its regions.
    fn enter_regions(&mut self, state: StateId) {
        let model = self.model;
        self.states[model.region_of(state).index()] = Some(state);
        for &region in model[state].regions() {
            self.interpreter.run_effects(
                effects::entry_effects(model, model[region].invoke),
                &mut self.environment,
            );
            self.enter_regions(model[region].invoke);
        }
    }

    fn check_invariants(&mut self) {
        let model = self.model;
        for state in self.states.clone().into_iter().flatten() {
            let enclosing =
                model.enclosing_instances(model[state].instance).map(|id| &model[id].hooks);
            let hooks = enclosing.chain([&model[state].hooks]).flatten();
            for invariant in hooks.flat_map(|hooks| &hooks.invariants) {
                if self.interpreter.assume(invariant, false, self.environment.clone()).is_some() {
                    self.interpreter.add_site(invariant, ErrorDependence::Value);
                }
            }
        }
    }
}
