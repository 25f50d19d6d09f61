//! Finds a path by seeded random walks, where the best-first search has failed.
//!
//! Walks under the profile together take about `budget / STEP_COST` steps, so they find what random
//! tests of that total length reach. Half as many steps go to swarm walks, which give each choice a
//! random weight and postpone the end of the test.
//!
//! A successful walk is shortened by delta debugging, and then added to the state space.

use super::refine_values::PlannedStep;
use super::state_space::{EdgeId, NO_LENGTH_LIMIT, NodeId, ORIGIN, StateSpace};
use crate::coverage::CoverageItem;
use crate::eval::EvalResult;
use crate::explore::{Decision, DecisionReplay, IndexedDomain, STEP_COST, run_metered};
use crate::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Move, NoSystem, Trace, Weighted,
};
use crate::ir::*;
use crate::random::SeededRng;
use rustc_hash::FxHashSet;

/// What a walk must do to succeed.
#[derive(Clone, Copy)]
pub enum WalkGoal<'a> {
    End,
    /// The walk covers an item that the predicate accepts.
    Item(&'a dyn Fn(CoverageItem) -> bool),
    /// The walk covers an item that `is_target` accepts, and ends. A walk that does not end
    /// succeeds too if `may_search_end` accepts its first such item; it is then truncated after
    /// that item.
    Test {
        is_target: &'a dyn Fn(CoverageItem) -> bool,
        may_search_end: &'a dyn Fn(CoverageItem) -> bool,
    },
}

/// The work of one step of a walk, which stores no node.
const WALK_STEP_COST: u64 = STEP_COST / 2;

/// The maximum number of steps for which a swarm walk postpones its end is 2 to this power.
const MAX_SWARM_LENGTH_EXPONENT: u64 = 11;

/// The number of steps that a walk may always take toward `End` once it has reached a target.
const MIN_COMPLETION_STEPS: usize = 1_000;

struct WalkSearch<'a, 'g> {
    space: &'a mut StateSpace<'g>,
    rng: &'a mut SeededRng,
    goal: WalkGoal<'a>,
    /// The node at which the current walk starts. It is never the origin.
    start: NodeId,
    /// See [`super::state_space::Node::last_transitions`].
    last_transitions: Box<[Option<TransitionId>]>,
    /// The items that the last step covered.
    step_items: Vec<CoverageItem>,
    scratch_test: Trace,
}

/// A successful walk. A shortened version must also cover `items`, and end the test if `has_ended`.
struct Walk {
    steps: Vec<PlannedStep>,
    items: FxHashSet<CoverageItem>,
    has_ended: bool,
}

/// The random parameters of a swarm walk.
#[derive(Clone, Copy)]
struct Swarm {
    /// Determines the weight of each choice.
    seed: u64,
    /// The number of steps before the walk continues under the profile.
    length: usize,
}

impl StateSpace<'_> {
    /// Returns a path of at most `remaining_steps` from `root` that meets `goal`, or `None` if no
    /// walk does within `budget`.
    pub fn find_walk(
        &mut self,
        root: NodeId,
        goal: WalkGoal,
        remaining_steps: u32,
        budget: u64,
        rng: &mut SeededRng,
    ) -> Option<Vec<EdgeId>> {
        let mut search = WalkSearch {
            space: self,
            rng,
            goal,
            start: root,
            last_transitions: Box::default(),
            step_items: Vec::new(),
            scratch_test: Trace::default(),
        };
        let (mut profile_work, mut swarm_work) = (0, 0);
        while profile_work < budget / (STEP_COST / WALK_STEP_COST) {
            let (work_at_start, is_swarm) = (search.space.work, 2 * swarm_work < profile_work);
            let start_edge =
                if root == ORIGIN { Some(search.sample_start_edge(is_swarm)?) } else { None };
            search.start = start_edge.map_or(root, |edge| search.space.edge(edge).to);
            let swarm = is_swarm.then(|| Swarm {
                seed: search.rng.next_u64(),
                length: 1 << search.rng.sample_inclusive(MAX_SWARM_LENGTH_EXPONENT),
            });
            // A swarm walk may exceed the length limit, because shortening may make it fit.
            let max_steps = if is_swarm { NO_LENGTH_LIMIT } else { remaining_steps };
            let path = search.sample_walk(swarm, max_steps as usize, budget / 4).and_then(|walk| {
                let steps = search.shorten_walk(walk, budget / 2);
                (steps.len() <= remaining_steps as usize).then(|| search.add_edges(&steps))?
            });
            if let Some(path) = path {
                return Some(start_edge.into_iter().chain(path).collect());
            }
            *if is_swarm { &mut swarm_work } else { &mut profile_work } +=
                search.space.work - work_at_start;
        }
        None
    }
}

impl WalkSearch<'_, '_> {
    fn sample_start_edge(&mut self, is_uniform: bool) -> Option<EdgeId> {
        self.space.expand(ORIGIN);
        let edges = &self.space.node(ORIGIN).edges;
        let weights = edges.iter().map(|&edge| match is_uniform {
            true => 1.0,
            false => self.space.edge(edge).probability.max(f64::MIN_POSITIVE),
        });
        (!edges.is_empty()).then(|| edges[sample_unnormalized(self.rng, weights)])
    }

    fn restart(&mut self) {
        self.space.work += 4 + self.space.model().variables.len() as u64 / 8;
        self.space.restore_node(self.start);
        self.last_transitions = self.space.node(self.start).last_transitions.clone();
    }

    /// Takes one walk of at most `max_steps` and `max_work`, and returns it if it meets the goal.
    fn sample_walk(
        &mut self,
        swarm: Option<Swarm>,
        mut max_steps: usize,
        max_work: u64,
    ) -> Option<Walk> {
        self.restart();
        let mut walk = Walk { steps: Vec::new(), items: FxHashSet::default(), has_ended: false };
        let (work_limit, mut moves, mut prefix) = (self.space.work + max_work, Vec::new(), None);
        while walk.steps.len() < max_steps && self.space.work < work_limit && !walk.has_ended {
            let swarm = swarm.filter(|swarm| walk.steps.len() < swarm.length);
            let Some(step) = self.take_random_step(swarm, &mut moves) else {
                break;
            };
            walk.steps.push(step);
            walk.has_ended = self.space.machine.has_ended();
            for &item in &self.step_items {
                let may_stop = match self.goal {
                    WalkGoal::Item(is_target) if is_target(item) => true,
                    WalkGoal::Test { is_target, may_search_end } if is_target(item) => {
                        may_search_end(item)
                    }
                    _ => continue,
                };
                if walk.items.insert(item) && walk.items.len() == 1 && may_stop {
                    prefix = Some((walk.steps.len(), item));
                    max_steps = match self.goal {
                        WalkGoal::Item(_) => 0,
                        _ => max_steps.min(4 * walk.steps.len() + MIN_COMPLETION_STEPS),
                    };
                }
            }
        }
        if walk.has_ended && (matches!(self.goal, WalkGoal::End) || !walk.items.is_empty()) {
            return Some(walk);
        }
        let (step_count, item) = prefix?;
        walk.steps.truncate(step_count);
        Some(Walk { items: FxHashSet::from_iter([item]), ..walk })
    }

    /// Returns `None` at a deadlock or another runtime error. `moves` is a scratch buffer.
    fn take_random_step(
        &mut self,
        swarm: Option<Swarm>,
        moves: &mut Vec<Move>,
    ) -> Option<PlannedStep> {
        let (model, space) = (self.space.model(), &mut *self.space);
        let listed =
            run_metered(&mut space.work, &mut space.machine, |machine| machine.list_moves(moves));
        space.work += WALK_STEP_COST + moves.len() as u64 / 4;
        (listed.is_ok() && !moves.is_empty()).then_some(())?;
        let allows_zero_probability = !space.config.excludes_zero_probability;
        let weights = moves.iter().map(|candidate| match swarm {
            Some(swarm) if candidate.probability > 0.0 || allows_zero_probability => {
                swarm.compute_weight(model, candidate.choice)
            }
            _ => candidate.probability,
        });
        let selected_move = moves[sample_unnormalized(self.rng, weights)];
        let is_uniform = swarm.is_some() && allows_zero_probability;
        let mut decisions = RandomDecisions { rng: self.rng, is_uniform, recorded: Vec::new() };
        self.scratch_test.clear(RootId(0));
        let fired = run_metered(&mut space.work, &mut space.machine, |machine| {
            machine.fire(selected_move, &mut decisions, &mut NoSystem, &mut self.scratch_test)
        });
        let step = (selected_move.choice, decisions.recorded.into());
        self.record_outcome(fired.is_ok()).map(|()| step)
    }

    /// If `has_succeeded`, stores the items of the step that was just fired in `step_items`.
    /// Otherwise charges the work of the failed step, restores the machine to `start`, and returns
    /// `None`.
    fn record_outcome(&mut self, has_succeeded: bool) -> Option<()> {
        if !has_succeeded {
            self.space.work += STEP_COST;
            let start = self.space.node(self.start).configuration.clone()?;
            self.space.recover_from_error(&start);
            return None;
        }
        self.step_items.clear();
        self.space.scratch_coverage.list_step_items(
            &self.scratch_test,
            &mut self.last_transitions,
            &mut self.step_items,
        );
        Some(())
    }

    /// Deletes ever smaller runs of steps from `walk` while it still covers `walk.items` and, if
    /// `walk.has_ended`, still ends, until no single step can be deleted or `budget` is spent.
    fn shorten_walk(&mut self, mut walk: Walk, budget: u64) -> Vec<PlannedStep> {
        let work_limit = self.space.work + budget;
        let (mut run_length, mut previous_length) = (walk.steps.len() / 2, walk.steps.len());
        while run_length > 0 {
            let mut first = 0;
            while first < walk.steps.len() && self.space.work < work_limit {
                let kept =
                    walk.steps[..first].iter().chain(walk.steps.iter().skip(first + run_length));
                match self.replay_steps(kept, &walk) {
                    Some(steps) => walk.steps = steps,
                    None => first += if run_length <= 2 { 1 } else { run_length },
                }
            }
            run_length = match run_length {
                1 if walk.steps.len()
                    < std::mem::replace(&mut previous_length, walk.steps.len()) =>
                {
                    4
                }
                1 => 0,
                _ => run_length.div_ceil(2),
            };
        }
        walk.steps
    }

    /// Replays `steps`, omitting those that are disabled. Returns the fired ones as soon as they
    /// have covered `original.items` and, if `original.has_ended`, ended the test. Returns `None`
    /// if they never do, or a step has a runtime error.
    fn replay_steps<'s>(
        &mut self,
        steps: impl Iterator<Item = &'s PlannedStep>,
        original: &Walk,
    ) -> Option<Vec<PlannedStep>> {
        self.restart();
        let (mut fired_steps, mut missing_items) = (Vec::new(), original.items.clone());
        for step @ (choice, decisions) in steps {
            let (space, mut replay) = (&mut *self.space, DecisionReplay::new(decisions));
            space.work += WALK_STEP_COST;
            self.scratch_test.clear(RootId(0));
            let fired = run_metered(&mut space.work, &mut space.machine, |machine| {
                machine.fire_if_enabled(*choice, &mut replay, &mut NoSystem, &mut self.scratch_test)
            });
            if fired == Ok(false) {
                continue;
            }
            self.record_outcome(fired.is_ok())?;
            fired_steps.push(step);
            self.step_items.iter().for_each(|item| _ = missing_items.remove(item));
            let has_ended = self.space.machine.has_ended();
            if missing_items.is_empty() && (has_ended || !original.has_ended) {
                return Some(fired_steps.into_iter().cloned().collect());
            } else if has_ended {
                break;
            }
        }
        None
    }

    fn add_edges(&mut self, steps: &[PlannedStep]) -> Option<Vec<EdgeId>> {
        let mut node = self.start;
        let add_edge = |(choice, decisions): &PlannedStep| {
            let edge = self.space.add_step_edge(node, *choice, decisions)?;
            node = self.space.edge(edge).to;
            Some(edge)
        };
        steps.iter().map(add_edge).collect()
    }
}

impl Swarm {
    /// Returns 1 for half of the choices and 1/16 for the others, but far less for one that ends
    /// the test or a region.
    fn compute_weight(self, model: &Model, choice: ChoiceId) -> f64 {
        if model[choice]
            .transitions
            .iter()
            .all(|transition| model.is_final(model[transition].target))
        {
            return 0.1 / self.length as f64;
        }
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&choice.0.to_le_bytes(), self.seed);
        if hash.is_multiple_of(2) { 1.0 } else { 1.0 / 16.0 }
    }
}

fn sample_unnormalized(
    rng: &mut SeededRng,
    weights: impl ExactSizeIterator<Item = f64> + Clone,
) -> usize {
    let total: f64 = weights.clone().sum();
    rng.sample_weighted_index(weights.map(|weight| weight / total))
}

/// A decision source that samples each decision and records it.
struct RandomDecisions<'a> {
    rng: &'a mut SeededRng,
    /// Whether all classes and branches are equally likely, regardless of the profile.
    is_uniform: bool,
    recorded: Vec<Decision>,
}

impl RandomDecisions<'_> {
    fn sample_index<T>(&mut self, alternatives: &[Weighted<T>]) -> usize {
        match self.is_uniform {
            true => self.rng.sample_index(alternatives.len()),
            false => self.rng.sample_alternative(alternatives),
        }
    }

    fn sample_value(&mut self, class: Option<ClassId>, domain: &Domain) -> Value {
        let indexed_domain = IndexedDomain::new(domain);
        let ordinal = indexed_domain.sample_ordinal(self.rng);
        self.recorded.push(Decision::from_ordinal(class, ordinal));
        indexed_domain.value_at(ordinal)
    }
}

impl DecisionSource for RandomDecisions<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let class = request.classes[self.sample_index(request.classes)].id;
        request.draw_from_class(class, |domain| self.sample_value(Some(class), domain))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        Ok(self.sample_value(None, domain))
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        let index = self.sample_index(branches);
        self.recorded.push(Decision::Branch(branches[index].id));
        Ok(index)
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        let index = self.sample_index(choices);
        self.recorded.push(Decision::SynchronizedChoice(choices[index].id));
        Ok(index)
    }
}
