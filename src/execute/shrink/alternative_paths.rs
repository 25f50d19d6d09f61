//! Shrinking by alternative paths. From each prefix of the test, a breadth-first search of the
//! model finds shorter paths to a later step: by other transitions, or by the same ones with other
//! inputs.

use super::shrinker::{ShrinkResult, ShrinkTarget, Shrinker};
use super::values::MAX_TRIED_CLASSES;
use crate::eval::compute_value_size;
use crate::execute::adaptive_replay::{InputSelection, ScriptDecisions, ScriptStep, ValueSelector};
use crate::explore::{BreadthFirstSearch, FullConfiguration, Successors};
use crate::interp::{Configuration, Machine, Move, NoSystem, Trace};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// A breadth-first search from the configuration after the first `prefix_length` steps of the test.
struct PathSearch<'a> {
    prefix_length: usize,
    /// See [`ShrinkTarget::find_failing_state`].
    failing_state: Option<StateId>,
    candidates: CandidateSteps<'a>,
    frontier: Frontier,
    /// Indexed by node: the number of steps from the root.
    depths: Vec<usize>,
    paths: Vec<AlternativePath>,
    /// The number of steps that the search may still try.
    remaining_steps: usize,
}

/// A label is the step that leads to a node, or `None` for the root.
type Frontier = BreadthFirstSearch<'static, FullConfiguration, Option<ScriptStep>>;

/// A path from the root of the search to a node, from which the test continues with its step
/// `rejoin_index`.
struct AlternativePath {
    test_length: usize,
    node: u32,
    rejoin_index: usize,
    /// The choice that is taken at `node` in place of step `rejoin_index`. It has the event of that
    /// step, or enters [`PathSearch::failing_state`].
    choice: ChoiceId,
}

/// The step budget of one call of `try_alternative_paths`, in addition to 4 per transition. The
/// search from the empty prefix gets half of it. Each other prefix gets an equal share of the rest,
/// but at least 1/40 of the whole, so a long test can exceed the budget.
const MAX_STEPS_PER_ROUND: usize = 16_000;
/// The number of paths that one call tries, divided among the prefixes like the step budget.
const MAX_PATHS_PER_ROUND: usize = 1200;
/// A step costs one extra unit of budget per this many items in the variables, which bounds memory.
const ITEMS_PER_STEP_COST: usize = 256;
/// The maximum number of the test's steps that are reused per choice, or rejoined per event.
const MAX_REUSED_STEPS: usize = 4;

impl<T: ShrinkTarget> Shrinker<'_, T> {
    /// Returns `true` if a shorter failing test was found.
    pub(super) fn try_alternative_paths(&mut self) -> ShrinkResult<bool> {
        let (test_length, step_budget) =
            (self.steps.len(), MAX_STEPS_PER_ROUND + 4 * self.model.transitions.len());
        for prefix_length in 0..test_length.saturating_sub(2) {
            let divisor = if prefix_length == 0 { 2 } else { 2 * test_length.min(20) };
            let (frontier, paths) = self.search_paths(prefix_length, step_budget / divisor)?;
            for alternative in sample_by_length(paths, MAX_PATHS_PER_ROUND / divisor) {
                let prefix = self.steps[..prefix_length].iter().cloned();
                let mut suffix = self.steps[alternative.rejoin_index..].to_vec();
                if suffix[0].choice(self.model) != alternative.choice {
                    let (model, branches) =
                        (self.model, self.model[alternative.choice].transitions);
                    let old_target = model[suffix[0].spec.transition].target;
                    let same_target =
                        branches.iter().find(|&branch| model[branch].target == old_target);
                    suffix[0].spec.transition = same_target.unwrap_or(branches.get(0));
                }
                let path =
                    frontier.list_path_labels(alternative.node).into_iter().flatten().cloned();
                let script_steps = prefix.chain(path).chain(suffix);
                if self.try_shorter(script_steps.collect())? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn search_paths(
        &mut self,
        prefix_length: usize,
        step_budget: usize,
    ) -> ShrinkResult<(Frontier, Vec<AlternativePath>)> {
        let mut test = Trace::default();
        self.dry_run(self.steps[..prefix_length].to_vec(), &mut test);
        let mut search = PathSearch {
            prefix_length,
            failing_state: self.target.find_failing_state(),
            candidates: CandidateSteps::new(self.model, &self.steps),
            frontier: BreadthFirstSearch::new(&FullConfiguration, true),
            depths: Vec::new(),
            paths: Vec::new(),
            remaining_steps: step_budget,
        };
        search.add_node(&self.machine, None, 0);
        while let Some((node, configuration)) = search.frontier.pop_node() {
            self.check_budget()?;
            search.expand_node(node, &configuration, &mut self.machine, &mut test);
        }
        Ok((search.frontier, search.paths))
    }
}

impl PathSearch<'_> {
    fn add_node(&mut self, machine: &Machine, step: Option<ScriptStep>, depth: usize) {
        let variables = machine.model().variable_ids();
        let item_count: usize = variables.map(|id| compute_value_size(&machine.get(id))).sum();
        self.remaining_steps =
            self.remaining_steps.saturating_sub(1 + item_count / ITEMS_PER_STEP_COST);
        let (_, is_new) = self.frontier.discover(machine, || step);
        self.depths.extend(is_new.then_some(depth));
    }

    fn expand_node(
        &mut self,
        node: u32,
        configuration: &Configuration,
        machine: &mut Machine,
        test: &mut Trace,
    ) {
        let depth = self.depths[node as usize];
        let (step_count, test_length, mut moves) =
            (self.prefix_length + depth, self.candidates.script_steps.len(), Vec::new());
        machine.restore_configuration(configuration);
        if machine.list_moves(&mut moves).is_err() {
            return;
        }
        for selected_move in moves {
            let (model, branches) =
                (machine.model(), machine.model()[selected_move.choice].transitions);
            let failing_state = self
                .failing_state
                .filter(|&state| branches.iter().any(|branch| model[branch].target == state));
            let failing_index = failing_state.and_then(|state| {
                self.candidates
                    .script_steps
                    .iter()
                    .rposition(|step| model[step.spec.transition].target == state)
            });
            let rejoin_indices = self
                .candidates
                .find_rejoin_indices(selected_move)
                .chain(failing_index)
                .filter(|&step_index| step_index > step_count);
            self.paths.extend(rejoin_indices.map(|rejoin_index| AlternativePath {
                test_length: step_count + test_length - rejoin_index,
                node,
                rejoin_index,
                choice: selected_move.choice,
            }));
            if self.remaining_steps == 0 || step_count + 2 >= test_length {
                continue;
            }
            let candidates = self.candidates.list_candidates(selected_move.choice);
            let enumerator = ScriptDecisions::from_candidates(machine.model(), &candidates);
            let mut successors = Successors::new(configuration, selected_move, enumerator);
            while let Some(result) = successors.fire_next(machine, &mut NoSystem, test) {
                match result {
                    Ok(()) => {
                        let step = successors.enumerator.take_executed_step(test);
                        self.add_node(machine, Some(step), depth + 1);
                    }
                    Err(_) => self.remaining_steps = self.remaining_steps.saturating_sub(1),
                }
            }
        }
    }
}

/// The candidate steps that the search tries for each choice.
struct CandidateSteps<'a> {
    model: &'a Model,
    script_steps: &'a [ScriptStep],
    /// The indices of the test's steps, keyed by event, or by choice if the step has no event.
    step_indices: FxHashMap<Result<EventId, ChoiceId>, Vec<usize>>,
    cache: FxHashMap<ChoiceId, Rc<[ScriptStep]>>,
}

impl<'a> CandidateSteps<'a> {
    fn new(model: &'a Model, script_steps: &'a [ScriptStep]) -> CandidateSteps<'a> {
        let mut step_indices = FxHashMap::<_, Vec<usize>>::default();
        for (step_index, script_step) in script_steps.iter().enumerate() {
            let choice = script_step.choice(model);
            step_indices.entry(model[choice].event.ok_or(choice)).or_default().push(step_index);
        }
        CandidateSteps { model, script_steps, step_indices, cache: FxHashMap::default() }
    }

    /// Returns the indices of the last [`MAX_REUSED_STEPS`] steps that have the event of
    /// `selected_move`, or its choice if it has no event.
    fn find_rejoin_indices(&self, selected_move: Move) -> impl Iterator<Item = usize> {
        let key = self.model[selected_move.choice].event.ok_or(selected_move.choice);
        let step_indices = self.step_indices.get(&key).into_iter().flatten();
        step_indices.rev().take(MAX_REUSED_STEPS).copied()
    }

    /// Returns the steps to try for `choice`: each branch with the simplest inputs, the test's own
    /// steps that have inputs or a wait, and each input in turn with the simplest and the maximum
    /// value of each of its first [`MAX_TRIED_CLASSES`] classes.
    fn list_candidates(&mut self, choice: ChoiceId) -> Rc<[ScriptStep]> {
        let model = self.model;
        let candidates = self.cache.entry(choice).or_insert_with(|| {
            let reused_steps =
                self.script_steps.iter().filter(|script_step| script_step.choice(model) == choice);
            let has_data = |script_step: &&ScriptStep| {
                !script_step.inputs.is_empty() || script_step.spec.wait.is_some()
            };
            let reused_steps = reused_steps.filter(has_data).take(MAX_REUSED_STEPS).cloned();
            let branches = model[choice].transitions;
            let inputs = model[choice].draws();
            let classes = inputs
                .map(|draw| &model[draw.variable])
                .filter(|variable| variable.role == VariableRole::Input)
                .flat_map(Variable::parts)
                .flat_map(|part| part.classes.iter().take(MAX_TRIED_CLASSES));
            let boundary_steps = classes.flat_map(|class| {
                [ValueSelector::Simplest, ValueSelector::Max].map(|selector| ScriptStep {
                    inputs: vec![InputSelection { class, selector }],
                    ..ScriptStep::from_transition(branches.get(0))
                })
            });
            branches
                .iter()
                .map(ScriptStep::from_transition)
                .chain(reused_steps)
                .chain(boundary_steps)
                .collect()
        });
        candidates.clone()
    }
}

/// Selects at most `max_count` of `paths`, shortest first, with an equal quota for each length.
/// Without the quota, the many short paths that omit the cause of the failure would fill the
/// sample.
fn sample_by_length(mut paths: Vec<AlternativePath>, max_count: usize) -> Vec<AlternativePath> {
    paths.sort_by_key(|alternative| alternative.test_length);
    let distinct_lengths: FxHashSet<_> =
        paths.iter().map(|alternative| alternative.test_length).collect();
    let max_per_length = (max_count / distinct_lengths.len().max(1)).max(1);
    let mut counts_by_length = FxHashMap::<usize, usize>::default();
    paths.retain(|alternative| {
        let count = counts_by_length.entry(alternative.test_length).or_default();
        *count += 1;
        *count <= max_per_length
    });
    paths.truncate(max_count);
    paths
}
