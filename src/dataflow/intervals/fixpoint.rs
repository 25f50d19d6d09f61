//! Computes an abstract environment for each state, by worklist iteration with threshold widening.
//!
//! A state has one *partition* for each combination of values of its *flags*, the live `bool` and
//! enum variables, up to a limit. This preserves relations such as "never both true". Each region
//! is analyzed separately, and a variable that another region changes may have any value.

use super::abstract_value::{AbstractValue, IntegerKind, MAX_INTEGER, StridedInterval};
use super::arithmetic::apply_to_intervals;
use super::evaluate::{AbstractEnvironment, AbstractInterpreter, join_environments};
use crate::dataflow::effects;
use crate::dataflow::relevance::Relevance;
use crate::ir::*;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;

pub struct Fixpoint<'m> {
    pub partitions: Vec<StatePartition>,
    /// Each source partition, transition that may be taken from it, and target partition.
    pub edges: IndexSet<(u32, TransitionId, u32), FxBuildHasher>,
    /// Indexed by class: whether it may be drawn.
    pub drawn_classes: Vec<bool>,
    pub interpreter: AbstractInterpreter<'m>,
    model: &'m Model,
    relevance: &'m Relevance,
    /// If `Some`, an alternative of probability 0 is taken only when it has siblings of nonzero
    /// probability, and all of those are disabled.
    profile: Option<&'m Profile>,
    max_partitions_per_state: u32,
    partitions_by_flags: FxHashMap<(StateId, Vec<Option<i64>>), u32>,
    partition_counts: Vec<u32>,
    worklist: VecDeque<u32>,
    widening_thresholds: Vec<f64>,
}

pub struct StatePartition {
    pub state: StateId,
    pub environment: AbstractEnvironment,
    update_count: u32,
    is_queued: bool,
}

impl<'m> Fixpoint<'m> {
    /// Returns `None` if the analysis exceeds its budget, even with one partition for each state.
    pub fn new(
        model: &'m Model,
        relevance: &'m Relevance,
        profile: Option<&'m Profile>,
    ) -> Option<Fixpoint<'m>> {
        [32, 0].into_iter().find_map(|max_partitions_per_state| {
            let mut fixpoint = Fixpoint {
                partitions: Vec::new(),
                edges: IndexSet::default(),
                drawn_classes: vec![false; model.classes.len()],
                interpreter: AbstractInterpreter {
                    model,
                    is_volatile: find_volatile_slots(model),
                    // The exit actions of an interrupted region are not analyzed, so any
                    // expectation may run.
                    reached_expectations: vec![model.regions.len() > 1; model.expectations.len()],
                    work: 0,
                    operation_count: 0,
                    error_sites: None,
                    budget: 400_000 + 20 * model.transitions.len() as u64,
                },
                model,
                relevance,
                profile,
                max_partitions_per_state,
                partitions_by_flags: FxHashMap::default(),
                partition_counts: vec![0; model.states.len()],
                worklist: VecDeque::new(),
                widening_thresholds: collect_widening_thresholds(model),
            };
            fixpoint.solve().then_some(fixpoint)
        })
    }

    /// Returns `false` if `check` is never true when its site is reached from the partition with
    /// `partition_index`.
    pub fn may_satisfy(&mut self, partition_index: usize, check: &ProbeCheck) -> bool {
        let model = self.model;
        let environment =
            self.interpreter.clone_environment(&self.partitions[partition_index].environment);
        let environment = match check.site {
            ProbeSite::Instance(_) => Some(environment),
            ProbeSite::Choice(choice) => effects::higher_priority_choices(model, choice).try_fold(
                environment,
                |environment, other| {
                    self.interpreter.assume_not_all(model[other].conditions(), true, environment)
                },
            ),
            ProbeSite::Branch(branch) => {
                let fork = model[branch].choice;
                self.assume_choice_enabled(fork, environment).map(|mut environment| {
                    for stimulus in model[fork].stimuli() {
                        self.apply_stimulus(stimulus, &mut environment);
                    }
                    environment
                })
            }
        };
        environment
            .and_then(|environment| self.interpreter.assume(&check.condition, true, environment))
            .is_some()
    }

    /// Refines `environment` by the assumption that `choice` is enabled. `None` if it cannot be.
    fn assume_choice_enabled(
        &mut self,
        choice: ChoiceId,
        environment: AbstractEnvironment,
    ) -> Option<AbstractEnvironment> {
        let model = self.model;
        let environment =
            self.interpreter.assume_all(model[choice].conditions(), true, environment)?;
        let mut must_be_disabled: Vec<ChoiceId> =
            effects::higher_priority_choices(model, choice).collect();
        // Another region's event can synchronize with this choice regardless of its probability.
        let can_synchronize =
            model[choice].event.is_some() && model[model[choice].instance].region != RegionId(0);
        if !can_synchronize {
            let nonzero_siblings =
                self.find_nonzero_siblings(ProbabilityId::Choice(choice))?.into_iter();
            must_be_disabled.extend(nonzero_siblings.filter_map(|sibling| {
                if let ProbabilityId::Choice(id) = sibling { Some(id) } else { None }
            }));
        }
        must_be_disabled.into_iter().try_fold(environment, |environment, other| {
            self.interpreter.assume_not_all(model[other].conditions(), true, environment)
        })
    }

    /// Returns the siblings that must be disabled for an alternative of probability 0 to be taken,
    /// or `None` if it has none and is never taken. The list is empty for a nonzero probability.
    fn find_nonzero_siblings(&self, probability_id: ProbabilityId) -> Option<Vec<ProbabilityId>> {
        let Some(profile) = self.profile.filter(|profile| profile[probability_id] == 0.0) else {
            return Some(Vec::new());
        };
        let mut siblings = self.model.find_siblings(probability_id);
        siblings.retain(|&sibling| profile[sibling] > 0.0);
        Some(siblings).filter(|siblings| !siblings.is_empty())
    }

    /// Iterates to the fixpoint. Returns `false` if the budget is exceeded.
    fn solve(&mut self) -> bool {
        let model = self.model;
        for root in model.root_ids() {
            if self.profile.is_none_or(|profile| profile.roots[root.index()] > 0.0) {
                let mut environment = AbstractEnvironment::new();
                self.interpreter.set_slot(
                    &mut environment,
                    model.clock_slot(),
                    AbstractValue::from_value(&Value::Duration(0)),
                );
                self.interpreter.run_effects(effects::start_effects(model, root), &mut environment);
                self.merge_into_partition(model.initial_state(root), environment);
            }
        }
        while let Some(partition_id) = self.worklist.pop_front() {
            self.propagate_from(partition_id);
            if self.interpreter.work > self.interpreter.budget {
                return false;
            }
        }
        self.interpreter.work <= self.interpreter.budget
    }

    fn propagate_from(&mut self, partition_id: u32) {
        self.partitions[partition_id as usize].is_queued = false;
        let (model, StatePartition { state, .. }) =
            (self.model, &self.partitions[partition_id as usize]);
        let (from, source_environment) =
            (*state, self.partitions[partition_id as usize].environment.clone());
        for &region in model[from].regions() {
            let mut environment = self.interpreter.clone_environment(&source_environment);
            self.interpreter
                .run_effects(effects::entry_effects(model, model[region].invoke), &mut environment);
            self.merge_into_partition(model[region].invoke, environment);
        }
        for choice in model.outgoing_choices(from) {
            let environment = self.interpreter.clone_environment(&source_environment);
            let Some(mut environment) = self.assume_choice_enabled(choice, environment) else {
                continue;
            };
            model[choice]
                .stimuli()
                .iter()
                .for_each(|stimulus| self.apply_stimulus(stimulus, &mut environment));
            for transition in model[choice].transitions.iter() {
                let environment = self.interpreter.clone_environment(&environment);
                if let Some(mut environment) = self.assume_branch_enabled(transition, environment) {
                    self.interpreter.run_effects(
                        effects::transition_effects(model, from, transition),
                        &mut environment,
                    );
                    let to = self.merge_into_partition(model[transition].target, environment);
                    self.edges.insert((partition_id, transition, to));
                }
            }
        }
    }

    fn assume_branch_enabled(
        &mut self,
        branch: TransitionId,
        environment: AbstractEnvironment,
    ) -> Option<AbstractEnvironment> {
        let model = self.model;
        let environment = self.interpreter.assume_all(model[branch].guard(), true, environment)?;
        let nonzero_siblings =
            self.find_nonzero_siblings(ProbabilityId::Branch(branch))?.into_iter();
        let nonzero_siblings = nonzero_siblings.filter_map(|sibling| {
            if let ProbabilityId::Branch(id) = sibling { Some(id) } else { None }
        });
        effects::higher_priority_branches(model, branch).chain(nonzero_siblings).try_fold(
            environment,
            |environment, other| {
                self.interpreter.assume_not_all(model[other].guard(), true, environment)
            },
        )
    }

    fn apply_stimulus(&mut self, stimulus: &Stimulus, environment: &mut AbstractEnvironment) {
        let model = self.model;
        match stimulus {
            Stimulus::Compute(..) => {}
            Stimulus::Wait(sample) => {
                let (clock, unknown) =
                    (model.clock_slot(), StridedInterval::from_bounds(0, MAX_INTEGER));
                let to_time_interval = |abstract_value: Option<&AbstractValue>| {
                    abstract_value
                        .and_then(AbstractValue::to_interval)
                        .and_then(|(interval, _)| interval.restrict_to(0, MAX_INTEGER))
                };
                let delay =
                    to_time_interval(Some(&self.interpreter.evaluate_sample(sample, environment)))
                        .unwrap_or(unknown);
                let new_time = apply_to_intervals(
                    Operator::Add,
                    &[to_time_interval(environment.get(&clock)).unwrap_or(unknown), delay],
                );
                self.interpreter.set_slot(
                    environment,
                    clock,
                    AbstractValue::from_interval(
                        new_time.unwrap_or(unknown),
                        IntegerKind::Duration,
                    ),
                );
            }
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                let (variable, mut drawn_value) = (&model[draw.variable], AbstractValue::Any);
                for part in variable.parts() {
                    drawn_value = self.evaluate_draw(draw, part, environment);
                    environment
                        .extend(part.local.map(|local| {
                            (self.interpreter.local_slot(local), drawn_value.clone())
                        }));
                }
                if let Some(assemble) = variable
                    .distribution
                    .iter()
                    .find_map(|distribution| distribution.constructor.as_ref())
                {
                    drawn_value = self.interpreter.evaluate(assemble, environment);
                }
                self.interpreter.set_slot(environment, draw.variable.0, drawn_value);
            }
        }
    }

    fn evaluate_draw(
        &mut self,
        draw: &Draw,
        part: &InputPart,
        environment: &mut AbstractEnvironment,
    ) -> AbstractValue {
        let (is_random, profile) =
            (self.profile.is_some(), self.profile.unwrap_or(&self.model.default_profile));
        let classes =
            draw.classes(part, profile).filter(|&(_, probability)| probability > 0.0 || !is_random);
        let class_values = classes.map(|(class, _)| {
            self.drawn_classes[class.index()] = true;
            self.interpreter.evaluate_sample(&self.model[class].sample, environment)
        });
        class_values.reduce(|left, right| left.join(&right)).unwrap_or(AbstractValue::Any)
    }

    /// Joins `incoming` into the partition of `state` that has the same flags, with widening after
    /// repeated updates, and queues the partition if it is new or has changed. Returns its index.
    fn merge_into_partition(&mut self, state: StateId, mut incoming: AbstractEnvironment) -> u32 {
        let live = self.relevance.live_at(state);
        let environment: AbstractEnvironment =
            live.iter().filter_map(|slot| incoming.remove_entry(slot)).collect();
        self.interpreter.work += 1 + live.len() as u64 / 2;
        let get_flag = |slot| match environment.get(slot)?.as_singleton()? {
            value @ (Value::Bool(_) | Value::Variant(_)) => value.as_i64(),
            _ => None,
        };
        let mut key = (state, live.iter().map(get_flag).collect::<Vec<_>>());
        if self.partition_counts[state.index()] >= self.max_partitions_per_state
            && !self.partitions_by_flags.contains_key(&key)
        {
            key.1.clear();
        }
        let id = *self.partitions_by_flags.entry(key).or_insert(self.partitions.len() as u32);
        let Some(partition) = self.partitions.get_mut(id as usize) else {
            self.partition_counts[state.index()] += 1;
            self.partitions.push(StatePartition {
                state,
                environment,
                update_count: 0,
                is_queued: true,
            });
            self.worklist.push_back(id);
            return id;
        };
        let mut grown = join_environments(Some(partition.environment.clone()), Some(environment))
            .unwrap_or_default();
        if grown != partition.environment {
            partition.update_count += 1;
            let thresholds =
                if partition.update_count < 64 { &self.widening_thresholds[..] } else { &[] };
            for (slot, abstract_value) in grown.iter_mut().filter(|_| partition.update_count > 3) {
                *abstract_value =
                    partition.environment[slot].widen(abstract_value.clone(), thresholds);
            }
            partition.environment = grown;
            if !std::mem::replace(&mut partition.is_queued, true) {
                self.worklist.push_back(id);
            }
        }
        id
    }
}

/// Returns the constants of all comparisons and their neighbors, which are likely variable bounds.
fn collect_widening_thresholds(model: &Model) -> Vec<f64> {
    let mut thresholds = vec![0.0];
    for root in model.expressions() {
        root.walk(&mut |expr| {
            let sides = expr.as_comparison().into_iter().flat_map(|(_, left, right)| [left, right]);
            let numbers = sides.filter_map(|side| side.as_constant()?.as_f64());
            thresholds.extend(numbers.flat_map(|number| [number - 1.0, number, number + 1.0]));
        });
    }
    thresholds.sort_by(f64::total_cmp);
    thresholds.dedup();
    thresholds
}

/// Returns, for each slot, whether it is a shared variable that a region changes, the clock if a
/// region has a delay, or an input that a region can receive from another that draws or computes a
/// value of the same name.
fn find_volatile_slots(model: &Model) -> Vec<bool> {
    let mut is_volatile = vec![false; model.variables.len() + 1];
    let mut senders: FxHashMap<&str, RegionId> = FxHashMap::default();
    let (mut changed, mut shared_names) = (Vec::new(), Vec::new());
    for state in model.state_ids().filter(|&state| model.region_of(state) != RegionId(0)) {
        let (region, instance) = (model.region_of(state), &model[model[state].instance]);
        let hooks = [&model[state].hooks, &instance.hooks].into_iter().flatten();
        let actions =
            model.outgoing_transitions(state).filter_map(|transition| model[transition].action());
        let code = hooks.flat_map(|hooks| hooks.entry.iter().chain(&hooks.exit)).chain(actions);
        changed.extend(code.flat_map(Expr::written_variables));
        for stimulus in model.outgoing_choices(state).flat_map(|choice| model[choice].stimuli()) {
            let name = match stimulus {
                Stimulus::Wait(_) => {
                    is_volatile[model.clock_slot() as usize] = true;
                    continue;
                }
                Stimulus::Compute(name, _) => name,
                Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                    changed.push(draw.variable);
                    &model[draw.variable].name
                }
            };
            if *senders.entry(name).or_insert(region) != region {
                shared_names.push(name);
            }
        }
    }
    for id in changed {
        is_volatile[id.index()] |=
            model[id].instance.is_none() || shared_names.contains(&&model[id].name);
    }
    is_volatile
}
