//! The `conformance` strategy: lists each root of the model as a Mealy machine, and generates a
//! suite that is complete for systems with a bounded number of states, by [`crate::mealy`].

mod alphabet;
mod configurations;
mod model_machine;
mod replies;

pub(super) use model_machine::ModelMachine;

use super::guarantee::{ConformanceGuarantee, StateBound, describe_indistinguishable_states};
use super::strategy::SequentialStrategy;
use super::{Case, GenerationError, Generator, Request};
use crate::coverage::Coverage;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::{EXTRA_STATES_OPTION, STRATEGY_OPTION};
use crate::interp::Machine;
use crate::ir::{Model, RootId};
use crate::mealy::{InputId, StateId, SuiteTooLarge, generate_complete_suite, minimize_machine};
use crate::text::{format_thousands, pluralize};
use rustc_hash::FxHashSet;

pub(super) struct ConformanceStrategy<'g> {
    machine: Machine<'g>,
    plan: Result<SuitePlan, Diagnostic>,
}

#[derive(Default)]
struct SuitePlan {
    /// One for each root.
    machines: Vec<ModelMachine>,
    /// The index in `machines` and the inputs of each test.
    tests: Vec<(usize, Vec<InputId>)>,
    guarantee: ConformanceGuarantee,
}

impl<'g> ConformanceStrategy<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request) -> Self {
        let plan = SuitePlan::build(generator, request.extra_states);
        ConformanceStrategy { machine: generator.create_machine(), plan }
    }
}

impl SequentialStrategy for ConformanceStrategy<'_> {
    fn generate_next(&mut self, case: &mut Case, _: &Coverage) -> Result<bool, GenerationError> {
        let plan = self
            .plan
            .as_ref()
            .map_err(|error| GenerationError { id: 0, diagnostic: Box::new(error.clone()) })?;
        let Some((root_index, inputs)) = plan.tests.get(case.id as usize - 1) else {
            return Ok(false);
        };
        match plan.machines[*root_index].fire_test(inputs, &mut self.machine, &mut case.test) {
            Ok(()) => Ok(true),
            Err(error) => Err(GenerationError::new(case, &self.machine, &error)),
        }
    }

    fn get_guarantee(&self) -> Option<&ConformanceGuarantee> {
        self.plan.as_ref().ok().map(|plan| &plan.guarantee)
    }
}

impl SuitePlan {
    fn build(generator: &Generator, extra_states: i32) -> Result<SuitePlan, Diagnostic> {
        let model = generator.model;
        let mut plan = SuitePlan::default();
        for root in (0..model.roots.len() as u32).map(RootId) {
            plan.add_root(model, root, ModelMachine::build(generator, root)?, extra_states)?;
        }
        if plan.guarantee.bounds.iter().all(|bound| bound.model_state_count == 0) {
            return Err(Diagnostic::error("the model is not a Mealy machine: it sends no message")
                .hint("give its transitions events, with `on`"));
        }
        let mut use_cases = model.roots.iter().flat_map(|root| &root.use_case);
        plan.guarantee.has_conditions = !model.expectations.is_empty()
            || use_cases.any(|use_case| !use_case.ensures.is_empty());
        plan.guarantee.test_count = plan.tests.len() as u64;
        plan.guarantee.sampled_inputs.sort();
        plan.guarantee.sampled_inputs.dedup();
        Ok(plan)
    }

    fn add_root(
        &mut self,
        model: &Model,
        root: RootId,
        listed: ModelMachine,
        extra_states: i32,
    ) -> Result<(), Diagnostic> {
        let names = name_counted_states(model, &listed);
        let name_groups = |groups: &[Vec<StateId>]| -> Vec<Vec<String>> {
            let name_group = |group: &Vec<StateId>| {
                Vec::from_iter(group.iter().filter_map(|&state| names[state].clone()))
            };
            groups.iter().map(name_group).filter(|group| group.len() > 1).collect()
        };
        let model_state_count = names.iter().flatten().count();
        let bound = StateBound {
            use_case: model[root].use_case.as_ref().map(|use_case| use_case.name.to_string()),
            model_state_count,
            max_state_count: model_state_count.saturating_add_signed(extra_states as isize).max(1),
        };
        let suite = generate_complete_suite(
            &listed.machine,
            bound.max_state_count,
            &listed.list_exit_costs(),
        )
        .map_err(|refusal| {
            build_refusal_error(&bound, &refusal, &name_groups(&refusal.compatible_groups))
        })?;
        let mut tests = suite.tests;
        if tests.is_empty() {
            // The reply to `start` can have outputs.
            tests.push(Vec::new());
        }
        tests.iter_mut().for_each(|inputs| listed.append_exit(inputs));
        // A test that is a prefix of another sorts immediately before one such test.
        tests.sort();
        tests.reverse();
        tests.dedup_by(|test, longer| longer.starts_with(test));
        self.tests.extend(tests.into_iter().rev().map(|inputs| (root.index(), inputs)));
        self.guarantee.indistinguishable_states.extend(name_groups(&suite.compatible_groups));
        self.guarantee.sampled_inputs.extend(
            listed
                .iter_sampled_inputs()
                .map(|input| input.map_or("after", |id| &model[id].name).to_owned()),
        );
        self.guarantee.bounds.push(bound);
        self.machines.push(listed);
        Ok(())
    }
}

/// Returns, for each state of `listed`, its name if it counts as a state of the model. A state does
/// not count if no message follows it, or if it is equivalent to an earlier one of the same name,
/// from which it then differs only in values that have no effect.
fn name_counted_states(model: &Model, listed: &ModelMachine) -> Vec<Option<String>> {
    let mut counted = FxHashSet::default();
    let name_state = |(state, class): (StateId, Option<StateId>)| {
        let name = listed.format_state(model, state);
        (!listed.machine.is_terminal(state) && counted.insert((class, name.clone())))
            .then_some(name)
    };
    minimize_machine(&listed.machine).state_map.into_iter().enumerate().map(name_state).collect()
}

fn build_refusal_error(
    bound: &StateBound,
    refusal: &SuiteTooLarge,
    groups: &[Vec<String>],
) -> Diagnostic {
    let mut error = Diagnostic::error(format!(
        "a suite that is complete for systems with {}{} is too large",
        pluralize(bound.max_state_count, "state"),
        bound.use_case.as_ref().map(|name| format!(" in `{name}`")).unwrap_or_default(),
    ))
    .note(format!(
        "the model has {}; the suite grows exponentially with each further state, and with each that no output distinguishes",
        format_thousands(bound.model_state_count)
    ));
    error.notes.extend(describe_indistinguishable_states(groups));
    if !groups.is_empty() {
        error = error
            .hint("add an output, or an event that reads one, that differs between those states");
    }
    match refusal.feasible_state_count {
        Some(state_count) => error.hint(format!(
            "`{EXTRA_STATES_OPTION} {}` is the most that fits: complete for {}",
            state_count as i64 - bound.model_state_count as i64,
            pluralize(state_count, "state")
        )),
        None => error.hint(format!(
            "`{STRATEGY_OPTION} postman` takes every transition of a model of any size"
        )),
    }
}
