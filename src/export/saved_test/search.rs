//! Finds the path of an edited model that sends the messages of a saved test, and has the lowest
//! [`PathCost`].
//!
//! The algorithm is beam search with iterative widening. A *layer* holds the configurations after
//! a number of saved steps, and its cheapest nodes are expanded: by matching the next step, by
//! skipping it if it is silent, or by inserting a silent step of the model. The search is repeated
//! with a wider beam until a path has the saved results, or no node was pruned.

use super::matcher::{StepMatcher, TieDecision};
use super::reply::{ExpectedReply, PathCost, ReplyComparator};
use super::{SavedStep, SavedTest};
use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::interp::{Configuration, Machine, Move, Step, Trace};
use crate::ir::*;
use crate::text::format_name_list;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The budget of a search is `BASE_BUDGET + BUDGET_PER_STEP * steps`. Each expanded node costs 1,
/// and so does each combination of ties (see [`TieDecision`]) for one move beyond the first
/// [`TIE_COMBINATIONS_PER_WIDTH`].
const BASE_BUDGET: usize = 20_000;
const BUDGET_PER_STEP: usize = 32;
/// The ratio between the beam widths of consecutive passes. The first has the width 1.
const WIDTH_FACTOR: usize = 8;
/// The combinations of ties that are tried for one move, per unit of the beam width. Only those
/// beyond this number count against the budget.
const TIE_COMBINATIONS_PER_WIDTH: usize = 16;
/// An insertion of a silent step is *optional* if the model has another move. In each layer, at
/// most this number of nodes plus the beam width are expanded with optional insertions.
const MAX_OPTIONAL_INSERTIONS: usize = 256;
/// The `name_mismatch_count` of a skipped step. A step whose source and target are both renamed
/// has 2, so it is matched rather than skipped.
const SKIPPED_STEP_MISMATCH_COUNT: u64 = 3;

pub(super) struct Mismatch {
    /// The first saved step that no path matches, or the number of steps if none reaches `End`.
    pub step_index: usize,
    pub diagnostic: Box<Diagnostic>,
}

struct ReplayNode {
    configuration: Configuration,
    /// The edge that leads here; `None` at the start.
    last_edge: Option<ReplayEdge>,
    /// The expected results of the path since its last message.
    reply: ExpectedReply,
    /// The cost of the path, without that of `reply`.
    cost: PathCost,
}

#[derive(Clone)]
enum ReplayAction {
    Match(Move, Vec<TieDecision>),
    Insert(Move, Vec<TieDecision>),
    Skip,
}

#[derive(Clone)]
struct ReplayEdge {
    /// An index into `ReplaySearch::edges`; `None` for the first edge.
    previous_edge: Option<usize>,
    step_index: usize,
    action: ReplayAction,
}

/// The unexpanded nodes that precede one saved step.
#[derive(Default)]
struct Layer {
    step_index: usize,
    /// The expected results of the saved test from its last message up to `step_index`.
    saved_reply: ExpectedReply,
    /// Keyed by the cost including that of the node's reply, and then by the order of insertion.
    nodes: BTreeMap<(PathCost, usize), ReplayNode>,
    /// The lowest cost of each inserted node, keyed by a hash of its configuration and reply.
    lowest_costs: FxHashMap<u64, PathCost>,
    inserted_count: usize,
    optional_insertion_count: usize,
}

/// A path that sends all the saved messages.
struct CompletePath {
    cost: PathCost,
    /// An index into `ReplaySearch::edges`.
    last_edge: Option<usize>,
}

struct ReplaySearch<'a, 'm> {
    saved: &'a SavedTest,
    root: RootId,
    machine: &'a mut Machine<'m>,
    comparator: ReplyComparator<'a>,
    /// Whether the saved steps reach `End`. The path must then reach it too, or completing the test
    /// could send messages that were not saved.
    must_end: bool,
    has_messages: bool,
    /// The last edges of the expanded nodes.
    edges: Vec<ReplayEdge>,
    /// The number of nodes per layer that may advance to the next layer.
    beam_width: usize,
    /// Whether the current pass has pruned a node or a combination of ties.
    has_pruned: bool,
    budget: usize,
    best_path: Option<CompletePath>,
    /// The edge at which the longest match stops. Its action is `Skip` if no move has the step's
    /// event.
    furthest_edge: ReplayEdge,
}

/// Puts the path into `test`, and returns the logarithm of its probability. After an error `test`
/// holds the longest prefix that matches.
pub(super) fn find_path(
    saved: &SavedTest,
    root: RootId,
    machine: &mut Machine,
    test: &mut Trace,
) -> Result<f64, Mismatch> {
    let model = machine.model();
    let last_target = saved.steps.last().and_then(|step| step.to.as_ref());
    let end = model[model[root].instance].end;
    let mut search = ReplaySearch {
        saved,
        root,
        machine,
        must_end: end.zip(last_target).is_some_and(|(end, name)| model.has_full_name(end, name)),
        has_messages: saved.steps.iter().any(SavedStep::is_message),
        comparator: ReplyComparator::new(model, saved),
        edges: Vec::new(),
        beam_width: 1,
        has_pruned: false,
        budget: BASE_BUDGET + BUDGET_PER_STEP * saved.steps.len(),
        best_path: None,
        furthest_edge: ReplayEdge {
            previous_edge: None,
            step_index: 0,
            action: ReplayAction::Skip,
        },
    };
    let replayed = search.run_passes(test).and_then(|()| match search.best_path.take() {
        Some(path) => search.replay_path(path.last_edge, test),
        None => search.reproduce_mismatch(test),
    });
    replayed.map_err(|error| {
        let mut diagnostic = search.machine.explain_error(&error, test);
        if search.has_pruned {
            diagnostic.message += " (the search for another path reached its limit)";
        }
        Mismatch { step_index: search.furthest_edge.step_index, diagnostic: Box::new(diagnostic) }
    })
}

impl Layer {
    /// Adds `node`, unless an equivalent node had at most its cost.
    fn insert_node(&mut self, node: ReplayNode, comparator: &ReplyComparator) {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let hash = hasher.hash_one((&node.configuration, &node.reply));
        if self.lowest_costs.get(&hash).is_some_and(|&cost| cost <= node.cost) {
            return;
        }
        self.lowest_costs.insert(hash, node.cost);
        let total_cost = node.cost + comparator.compare_replies(&self.saved_reply, &node.reply);
        self.nodes.insert((total_cost, self.inserted_count), node);
        self.inserted_count += 1;
    }

    /// Returns the empty layer that follows `step`.
    fn create_next_layer(&self, step: Option<&SavedStep>) -> Layer {
        let mut next_layer = Layer { step_index: self.step_index + 1, ..Layer::default() };
        if let Some(step) = step {
            if !step.is_message() {
                next_layer.saved_reply = self.saved_reply.clone();
            }
            next_layer.saved_reply.add_step(step);
        }
        next_layer
    }
}

impl ReplaySearch<'_, '_> {
    /// Widens the beam until `best_path` has the saved results, a pass prunes nothing, or the
    /// budget is exhausted.
    fn run_passes(&mut self, scratch: &mut Trace) -> EvalResult<()> {
        loop {
            self.has_pruned = false;
            self.run_pass(scratch)?;
            let best_cost = self.best_path.as_ref().map(|path| path.cost);
            let is_final = best_cost.is_some_and(|cost| self.comparator.has_saved_results(cost));
            if is_final || !self.has_pruned || self.budget == 0 {
                return Ok(());
            }
            self.beam_width *= WIDTH_FACTOR;
        }
    }

    fn run_pass(&mut self, scratch: &mut Trace) -> EvalResult<()> {
        self.machine.start(self.root, scratch)?;
        let start_node = ReplayNode {
            configuration: self.machine.save_configuration(),
            last_edge: None,
            reply: ExpectedReply::default(),
            cost: PathCost::default(),
        };
        let mut layer = Layer::default();
        layer.insert_node(start_node, &self.comparator);
        while !layer.nodes.is_empty() {
            let mut next_layer = layer.create_next_layer(self.saved.steps.get(layer.step_index));
            let mut advanced_count = 0;
            while advanced_count < self.beam_width
                && self.budget > 0
                && let Some((_, node)) = layer.nodes.pop_first()
            {
                self.budget -= 1;
                let has_advanced = self.expand_node(node, &mut layer, &mut next_layer, scratch);
                advanced_count += usize::from(has_advanced);
            }
            self.has_pruned |= !layer.nodes.is_empty();
            layer = next_layer;
        }
        Ok(())
    }

    /// Adds the successors of `node` to the two layers. Returns `true` if `node` has a successor in
    /// `next_layer`, or completes the test.
    fn expand_node(
        &mut self,
        mut node: ReplayNode,
        layer: &mut Layer,
        next_layer: &mut Layer,
        scratch: &mut Trace,
    ) -> bool {
        let (model, step_index) = (self.machine.model(), layer.step_index);
        let step = self.saved.steps.get(step_index);
        let previous_edge = node.last_edge.take().map(|edge| {
            self.edges.push(edge);
            self.edges.len() - 1
        });
        let create_edge = |action| ReplayEdge { previous_edge, step_index, action };
        if step_index > self.furthest_edge.step_index {
            self.furthest_edge = create_edge(ReplayAction::Skip);
        }
        self.machine.restore_configuration(&node.configuration);
        let is_complete = step.is_none() && (!self.must_end || self.machine.has_ended());
        let mut moves = Vec::new();
        if self.machine.list_moves(&mut moves).is_err() {
            moves.clear();
        }
        let has_one_move = moves.len() == 1;
        let is_match =
            |chosen: &Move| step.is_some_and(|step| step.has_event_of(model, chosen.choice));
        let is_silent = |chosen: &Move| {
            model[chosen.choice].event.is_none() && model[chosen.choice].stimuli().is_empty()
        };
        moves.retain(|chosen| is_match(chosen) || is_silent(chosen));
        moves.sort_by_cached_key(|chosen| {
            step.and_then(|step| step.rank_choice(model, chosen.choice))
        });
        if moves.iter().any(is_silent) && (has_one_move || self.reserve_optional_insertion(layer)) {
            for chosen in moves.iter().copied().filter(is_silent) {
                let edge = create_edge(ReplayAction::Insert(chosen, Vec::new()));
                self.add_successors(&node, edge, layer, scratch);
            }
        }
        if step.is_none_or(SavedStep::is_message) {
            let reply = std::mem::take(&mut node.reply);
            node.cost = node.cost + self.comparator.compare_replies(&layer.saved_reply, &reply);
        }
        if is_complete && self.best_path.as_ref().is_none_or(|path| node.cost < path.cost) {
            self.best_path = Some(CompletePath { cost: node.cost, last_edge: previous_edge });
        }
        let mut has_advanced = is_complete;
        for chosen in moves.into_iter().filter(is_match) {
            let edge = create_edge(ReplayAction::Match(chosen, Vec::new()));
            has_advanced |= self.add_successors(&node, edge, next_layer, scratch);
        }
        if step.is_some_and(|step| self.can_skip(step)) {
            node.cost.name_mismatch_count += SKIPPED_STEP_MISMATCH_COUNT;
            node.last_edge = Some(create_edge(ReplayAction::Skip));
            next_layer.insert_node(node, &self.comparator);
            has_advanced = true;
        }
        has_advanced
    }

    /// Counts an optional insertion in `layer`. Returns `false` if the count exceeds
    /// [`MAX_OPTIONAL_INSERTIONS`] plus the beam width.
    fn reserve_optional_insertion(&mut self, layer: &mut Layer) -> bool {
        layer.optional_insertion_count += 1;
        let is_allowed =
            layer.optional_insertion_count <= MAX_OPTIONAL_INSERTIONS + self.beam_width;
        self.has_pruned |= !is_allowed;
        is_allowed
    }

    /// Fires `edge` from `node` with each combination of its ties, and adds the resulting nodes to
    /// `target_layer`. Returns `true` if a combination succeeded.
    fn add_successors(
        &mut self,
        node: &ReplayNode,
        mut edge: ReplayEdge,
        target_layer: &mut Layer,
        scratch: &mut Trace,
    ) -> bool {
        let mut has_successor = false;
        for combination_count in 1.. {
            self.machine.restore_configuration(&node.configuration);
            scratch.clear(self.root);
            let (result, next_action) = self.fire_edge(&edge, scratch);
            if let (Ok(_), Some(step)) = (result, scratch.last()) {
                let successor = self.create_successor(node, edge.clone(), step);
                target_layer.insert_node(successor, &self.comparator);
                has_successor = true;
            } else if matches!(edge.action, ReplayAction::Match(..))
                && matches!(self.furthest_edge.action, ReplayAction::Skip)
                && edge.step_index == self.furthest_edge.step_index
            {
                self.furthest_edge = edge.clone();
            }
            let Some(next_action) = next_action else {
                break;
            };
            if combination_count >= TIE_COMBINATIONS_PER_WIDTH {
                if combination_count >= TIE_COMBINATIONS_PER_WIDTH * self.beam_width
                    || self.budget == 0
                {
                    self.has_pruned = true;
                    break;
                }
                self.budget -= 1;
            }
            edge.action = next_action;
        }
        has_successor
    }

    /// Returns the node of the machine's configuration. `edge` has just fired `step` from `node`.
    fn create_successor(&self, node: &ReplayNode, edge: ReplayEdge, step: Step) -> ReplayNode {
        let model = self.machine.model();
        let (mut reply, mut cost) = (node.reply.clone(), node.cost);
        reply.add_step(&SavedStep::from_step(model, step));
        if matches!(edge.action, ReplayAction::Insert(..)) {
            cost.inserted_step_count += 1;
        } else {
            // An edit may change which of the synchronized transitions is `step.transition`.
            let saved_step = &self.saved.steps[edge.step_index];
            for saved_transition in std::iter::once(saved_step).chain(&saved_step.also) {
                let rank = |transition| saved_transition.rank_transition(model, transition);
                let best_rank = step.transitions().map(rank).min().unwrap_or_default();
                cost.name_mismatch_count += u64::from(best_rank.name_mismatch_count);
                cost.number_distance += u64::from(best_rank.number_distance);
            }
        }
        let configuration = self.machine.save_configuration();
        ReplayNode { configuration, last_edge: Some(edge), reply, cost }
    }

    /// Returns the probability of the step, and the same action with its next combination of ties.
    fn fire_edge(
        &mut self,
        edge: &ReplayEdge,
        test: &mut Trace,
    ) -> (EvalResult<f64>, Option<ReplayAction>) {
        let (model, saved) = (self.machine.model(), self.saved);
        match &edge.action {
            ReplayAction::Match(chosen, prefix) => {
                let mut matcher = StepMatcher::new(model, saved, edge.step_index, prefix);
                let result =
                    matcher.fire_saved_step(self.machine, *chosen, test).and_then(|probability| {
                        self.check_target(&saved.steps[edge.step_index], test).map(|()| probability)
                    });
                (
                    result,
                    matcher.into_next_prefix().map(|prefix| ReplayAction::Match(*chosen, prefix)),
                )
            }
            ReplayAction::Insert(chosen, prefix) => {
                let step_index = edge.step_index.min(saved.steps.len() - 1);
                let mut matcher = StepMatcher::new(model, saved, step_index, prefix);
                let result = matcher.fire_inserted_step(self.machine, *chosen, test);
                (
                    result,
                    matcher.into_next_prefix().map(|prefix| ReplayAction::Insert(*chosen, prefix)),
                )
            }
            ReplayAction::Skip => (Ok(1.0), None),
        }
    }

    /// A silent step is identified only by its target, so the last step of `test` must lead there,
    /// unless that state has been renamed. If it does not, removes that step from `test` and
    /// returns an error.
    fn check_target(&self, step: &SavedStep, test: &mut Trace) -> EvalResult<()> {
        let model = self.machine.model();
        if let (Some(name), Some(&transition)) = (&step.to, test.transitions().last())
            && !step.is_message()
            && !model.has_full_name(model[transition].target, name)
            && !self.has_stale_target(step)
        {
            test.truncate(test.len() - 1);
            let message =
                format!("the model has no enabled transition to `{name}` without an event");
            return Err(Diagnostic::error(message).into());
        }
        Ok(())
    }

    /// Returns `true` if `mtl` wrote the step, with a target that the model no longer has.
    fn has_stale_target(&self, step: &SavedStep) -> bool {
        let name = step.to.as_ref().filter(|_| step.transition.is_some());
        name.is_some_and(|name| !self.comparator.is_model_state(name))
    }

    /// Returns `true` if the search may omit the silent `step`. A test with no message is
    /// identified only by its states, so it must visit all of them that still exist.
    fn can_skip(&self, step: &SavedStep) -> bool {
        !step.is_message()
            && step.transition.is_some()
            && step.to.is_some()
            && (self.has_messages || self.has_stale_target(step))
    }

    /// Replays the path that ends with `last_edge` into `test`, and returns its log probability.
    fn replay_path(&mut self, last_edge: Option<usize>, test: &mut Trace) -> EvalResult<f64> {
        let edges = std::mem::take(&mut self.edges);
        let path =
            Vec::from_iter(std::iter::successors(last_edge, |&index| edges[index].previous_edge));
        self.machine.start(self.root, test)?;
        let probabilities =
            path.into_iter().rev().map(|index| self.fire_edge(&edges[index], test).0);
        probabilities.map(|probability| probability.map(libm::log)).sum()
    }

    /// Replays the longest match into `test`, and returns the error at which it stops.
    fn reproduce_mismatch(&mut self, test: &mut Trace) -> EvalResult<f64> {
        let furthest = self.furthest_edge.clone();
        self.replay_path(furthest.previous_edge, test)?;
        self.machine.list_moves(&mut Vec::new())?;
        let configuration = self.machine.save_configuration();
        let (result, _) = self.fire_edge(&furthest, test);
        self.machine.restore_configuration(&configuration);
        result?;
        let model = self.machine.model();
        let states = self.machine.innermost_states();
        let states = format_name_list(states.map(|state| model.state_name(state)), "and");
        let message = match self.saved.steps.get(furthest.step_index) {
            Some(SavedStep { event: Some(event), .. }) => {
                format!("no transition on `{event}` is enabled in {states}")
            }
            Some(_) => format!(
                "the step has no event, and no transition that matches it is enabled in {states}"
            ),
            None => format!(
                "the test ends here, and the model cannot reach `End` from {states} without another message"
            ),
        };
        Err(Diagnostic::error(message).into())
    }
}
