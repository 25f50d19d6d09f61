//! Solves the guards of a fixed path for its drawn integers, by concolic execution.
//!
//! The interpreter replays the path up to the first step that fails. Alongside it, the guards and
//! actions run on [`Term`]s, in which each drawn integer, duration or character is an unknown. The
//! guards become linear constraints for the integer solver. The result is only a proposal: the
//! caller replays it on the interpreter.

mod draws;
mod evaluator;
mod operators;
mod path_condition;
mod term;

use super::integer_solver::{Formula, IntegerProblem};
use super::scratch_frame::ScratchFrame;
use super::state_space::{NodeId, StateSpace};
use crate::dataflow::effects::{self, StepEffect};
use crate::eval::Compiler;
use crate::explore::{Decision, DecisionReplay, STEP_COST, WorkBudget, run_metered};
use crate::interp::{NoSystem, Trace};
use crate::ir::*;
use crate::random::SeededRng;
use evaluator::SymbolicEvaluator;
use path_condition::PathCondition;
use term::Term;

/// A sequence of steps from a node, of which the last is the target.
#[derive(Clone)]
pub struct CandidatePath {
    pub start: NodeId,
    pub transitions: Vec<TransitionId>,
    /// Indexed by step.
    pub decisions: Vec<Vec<Decision>>,
}

/// How one execution makes its assumptions. The default follows the values in the path's decisions.
/// See `path_condition.rs` for assumptions.
#[derive(Clone, Copy, Default)]
pub struct AssumptionPolicy {
    /// The probability that an assumption is random.
    pub deviation_probability: f64,
    /// Whether the other assumptions follow random values of the unknowns.
    pub has_random_values: bool,
}

#[derive(Default)]
pub struct SymbolicResult {
    /// The decisions of each step, with which the first step that failed should succeed.
    pub solution: Option<Vec<Vec<Decision>>>,
    /// The number of steps that the interpreter took with the path's own decisions.
    pub taken_step_count: usize,
    /// The number of assumptions. Unless it is 0, another policy may give another result.
    pub assumption_count: usize,
    /// Whether a guard of the step that failed reads an unknown.
    pub reads_unknowns: bool,
}

/// Executes `path` symbolically, and solves its constraints with at most `max_work`.
pub fn solve_path(
    space: &mut StateSpace,
    path: &CandidatePath,
    policy: AssumptionPolicy,
    rng: &mut SeededRng,
    max_work: u64,
) -> SymbolicResult {
    let (model, relevance, mut budget) =
        (space.model(), space.relevance.clone(), WorkBudget::new(max_work));
    space.restore_node(path.start);
    let mut evaluator = SymbolicEvaluator {
        model,
        relevance: &relevance,
        condition: PathCondition {
            problem: IntegerProblem::default(),
            budget: &mut budget,
            rng,
            deviation_probability: policy.deviation_probability,
            assumption_count: 0,
        },
        terms: Default::default(),
        scratch: ScratchFrame::new(Compiler::for_model(model).layout()),
        now: Term::Constant(Value::Duration(space.machine.now())),
        depth: 0,
    };
    let (mut result, mut decisions, mut draws) =
        (SymbolicResult::default(), path.decisions.clone(), Vec::new());
    let mut scratch_test = Trace::default();
    for (step_index, &transition) in path.transitions.iter().enumerate() {
        let before = space.machine.save_configuration();
        let mut replay = DecisionReplay::new(&decisions[step_index]);
        (replay.domains, replay.forced_branch) = (Some(Vec::new()), Some(transition));
        space.work += STEP_COST + model.variables.len() as u64 / 4;
        let fired = run_metered(&mut space.work, &mut space.machine, |machine| {
            machine.fire_if_enabled(
                model[transition].choice,
                &mut replay,
                &mut NoSystem,
                &mut scratch_test,
            )
        });
        if fired.is_err() {
            space.recover_from_error(&before);
        }
        let step =
            scratch_test.last().filter(|step| fired == Ok(true) && step.transition == transition);
        let transitions = step.map_or(vec![transition], |step| step.transitions().collect());
        evaluator.scratch.load(model, &before, []);
        transitions
            .iter()
            .for_each(|&id| evaluator.require_choice(model[id].choice, step.is_some()));
        for (decision_index, class_domains) in replay.domains.iter().flatten().enumerate() {
            let draw = replay.decisions.get(decision_index).and_then(|&decision| {
                evaluator.bind_draw(decision, class_domains, policy.has_random_values)
            });
            draws.extend(draw.map(|draw| (step_index, decision_index, draw)));
        }
        // A disabled choice has drawn nothing, so its branch is solved by the next execution.
        if fired != Ok(false) {
            transitions.iter().for_each(|&id| evaluator.require_branch(id, step.is_some()));
        }
        decisions[step_index] = replay.decisions;
        let Some(step) = step else {
            result.reads_unknowns = evaluator.has_symbolic_guard(transition);
            break;
        };
        step.fired_transitions(model).for_each(|(id, from)| evaluator.execute_effects(id, from));
        result.taken_step_count += 1;
    }
    let PathCondition { problem, assumption_count, .. } = evaluator.condition;
    result.assumption_count = assumption_count;
    if result.taken_step_count < path.transitions.len() && !draws.is_empty() {
        result.solution = problem.solve(&mut budget).and_then(|values| {
            for (step_index, decision_index, draw) in draws {
                decisions[step_index][decision_index] = draw.to_decision(&values)?;
            }
            Some(decisions)
        });
    }
    space.work += budget.spent_work();
    result
}

impl<'a> SymbolicEvaluator<'a> {
    fn require_choice(&mut self, choice: ChoiceId, was_taken: bool) {
        let model = self.model;
        self.require_conditions(model[choice].conditions(), true, was_taken);
        for other in effects::higher_priority_choices(model, choice) {
            self.require_conditions(model[other].conditions(), false, was_taken);
        }
    }

    fn require_branch(&mut self, branch: TransitionId, was_taken: bool) {
        let model = self.model;
        self.require_conditions(model[branch].guard(), true, was_taken);
        for other in effects::higher_priority_branches(model, branch) {
            self.require_conditions(model[other].guard(), false, was_taken);
        }
    }

    /// Requires the conjunction of `conditions` to have the value `truth`. If the conjunction
    /// cannot be evaluated, the added constraint is the constant `was_taken`: whether the
    /// interpreter has taken the step.
    fn require_conditions(
        &mut self,
        conditions: impl IntoIterator<Item = &'a Expr>,
        truth: bool,
        was_taken: bool,
    ) {
        let constraint = match self.evaluate_all(conditions, true) {
            Some(conjunction) if truth => conjunction,
            Some(conjunction) => conjunction.negate(),
            None => Formula::from_truth(was_taken),
        };
        self.condition.add_constraint(constraint);
    }

    /// Executes the actions of `transition` from state `from`. The variables of an action that
    /// cannot be executed take the interpreter's values at the next step.
    fn execute_effects(&mut self, transition: TransitionId, from: StateId) {
        let model = self.model;
        let regions = model[model[transition].target]
            .and_state
            .iter()
            .flat_map(|and_state| &and_state.regions);
        let region_effects =
            regions.flat_map(|&region| effects::entry_effects(model, model[region].invoke));
        for effect in effects::transition_effects(model, from, transition).chain(region_effects) {
            match effect {
                StepEffect::Run(action) if self.execute(action).is_none() => {
                    for variable in action.written_variables() {
                        self.terms.remove(&PlaceRoot::Variable(variable));
                    }
                }
                StepEffect::Initialize(variable) if self.relevance.is_relevant(variable.0) => {
                    let initial = effect.expr(model).and_then(|initial| self.evaluate(initial));
                    self.terms.remove(&PlaceRoot::Variable(variable));
                    self.terms
                        .extend(initial.map(|initial| (PlaceRoot::Variable(variable), initial)));
                }
                _ => {}
            }
        }
    }

    /// Returns `true` if a guard that decides whether `transition` is enabled reads an unknown.
    fn has_symbolic_guard(&self, transition: TransitionId) -> bool {
        let (model, choice) = (self.model, self.model[transition].choice);
        let choices = effects::higher_priority_choices(model, choice).chain([choice]);
        let branches = effects::higher_priority_branches(model, transition).chain([transition]);
        let conditions = choices.flat_map(|choice| model[choice].conditions());
        conditions.chain(branches.filter_map(|branch| model[branch].guard())).any(|guard| {
            let mut terms = guard
                .read_variables()
                .into_iter()
                .filter_map(|id| self.terms.get(&PlaceRoot::Variable(id)));
            terms.any(Term::has_unknowns) || guard.reads_clock() && self.now.has_unknowns()
        })
    }
}
