//! Expands a node: fires each enabled move with every combination of decisions that the
//! `InputSampling` selects, and adds the resulting edges.

use super::{Edge, EdgeId, EdgeLabel, NodeId, ORIGIN, StateSpace};
use crate::coverage::{CoverageItem, CoverageKind};
use crate::explore::{Decision, DecisionReplay, STEP_COST, Successors, run_metered};
use crate::graph::UNREACHABLE;
use crate::interp::{Configuration, Move, NoSystem};
use crate::ir::{ChoiceId, ClassId, RootId, TransitionId};
use crate::search::boundary_values::BoundaryValueFinder;
use crate::search::config::InputSampling;
use crate::search::deviations::DeviationEnumerator;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// The maximum number of class selections of one choice that a search for combinations enumerates.
const MAX_EXHAUSTIVE_ROWS: usize = 5_000;

/// A move, and the classes that its inputs are drawn from if they can be.
struct MoveSelection<'a> {
    selected_move: Move,
    required_classes: &'a [ClassId],
}

impl<'g> StateSpace<'g> {
    /// Adds the outgoing edges of `node`, unless it is already expanded.
    pub fn expand(&mut self, node: NodeId) {
        if std::mem::replace(&mut self.nodes[node as usize].is_expanded, true) {
            return;
        }
        let Some(from) = self.node(node).configuration.clone() else {
            return self.add_start_edges();
        };
        let mut moves = Vec::new();
        self.machine.restore_configuration(&from);
        let work_limit = self.work + 2 * self.context.work_budget();
        if let Err(error) =
            run_metered(&mut self.work, &mut self.machine, |machine| machine.list_moves(&mut moves))
        {
            self.first_node_error.get_or_insert(error);
            self.nodes[node as usize].min_steps_to_end = UNREACHABLE;
            return;
        }
        self.work += STEP_COST;
        let mut edges_by_outcome = FxHashMap::default();
        for selected_move in moves {
            for required_classes in self.list_class_selections(selected_move.choice) {
                let selection = MoveSelection { selected_move, required_classes };
                self.add_move_outcomes(node, &from, selection, work_limit, &mut edges_by_outcome);
            }
        }
    }

    /// Returns each list of classes with which to fire `choice`. For combinations these are the
    /// rows of a covering array. They are followed by the empty list, which allows all classes,
    /// unless sampling is heuristic and `choice` draws no relevant input, or sampling is not
    /// heuristic and there are over [`MAX_EXHAUSTIVE_ROWS`] possible rows.
    fn list_class_selections(
        &mut self,
        choice: ChoiceId,
    ) -> impl Iterator<Item = &'g [ClassId]> + use<'g> {
        let tracks_combinations = self.config.tracks(CoverageKind::Combinations);
        let array = tracks_combinations.then(|| self.context.covering_arrays.get(choice)).flatten();
        let allows_all_classes = array.is_none_or(|array| match self.config.sampling {
            InputSampling::Heuristic => {
                self.model()[choice].draws().any(|draw| self.relevance.is_relevant(draw.variable.0))
            }
            _ => array.possible_row_count <= MAX_EXHAUSTIVE_ROWS,
        });
        self.is_truncated |= !allows_all_classes;
        let rows = array.into_iter().flat_map(|array| &array.rows).map(Vec::as_slice);
        rows.chain(allows_all_classes.then_some(&[][..]))
    }

    /// Adds the edge of taking `choice` with `decisions`, which expansion may not have tried.
    /// `None` if `choice` is disabled or the step has a runtime error.
    pub fn add_step_edge(
        &mut self,
        node: NodeId,
        choice: ChoiceId,
        decisions: &[Decision],
    ) -> Option<EdgeId> {
        self.expand(node);
        self.restore_node(node);
        self.scratch_test.clear(RootId(0));
        let mut replay = DecisionReplay::new(decisions);
        let fired = run_metered(&mut self.work, &mut self.machine, |machine| {
            machine.fire_if_enabled(choice, &mut replay, &mut NoSystem, &mut self.scratch_test)
        });
        let edge = fired
            .is_ok_and(|fired| fired)
            .then(|| self.build_step_edge(node, replay.decisions))??;
        Some(self.push_edge(Edge { probability: f64::MIN_POSITIVE, ..edge }))
    }

    fn add_start_edges(&mut self) {
        for root in self.model().root_ids() {
            if let Err(error) = run_metered(&mut self.work, &mut self.machine, |machine| {
                machine.start(root, &mut self.scratch_test)
            }) {
                self.first_node_error.get_or_insert(error);
                continue;
            }
            let (items_start, last_transitions) =
                (self.items.len() as u32, self.empty_last_transitions());
            let invoke = CoverageItem::State(self.machine.state());
            self.items.extend(self.config.tracks(CoverageKind::States).then_some(invoke));
            if self.config.tracks_probes() {
                let hits = self.list_tracked_items(&mut []);
                self.items.extend(hits);
            }
            let edge = Edge {
                from: ORIGIN,
                to: self.intern(last_transitions),
                label: EdgeLabel::Start(root),
                decisions: Box::default(),
                probability: self.context.profile.roots[root.index()],
                is_estimate: false,
                items: items_start..self.items.len() as u32,
            };
            if edge.probability > 0.0 || !self.config.excludes_zero_probability {
                self.push_edge(edge);
            }
        }
    }

    /// Adds the outcomes of `selected_move`, in order of their number of deviations from the first.
    /// Past `work_limit` it tries only the first outcome, or none under
    /// `InputSampling::Exhaustive`. `edges_by_outcome` holds the node's existing edges, keyed by a
    /// hash of target and items.
    fn add_move_outcomes(
        &mut self,
        node: NodeId,
        from: &Configuration,
        MoveSelection { selected_move, required_classes }: MoveSelection,
        work_limit: u64,
        edges_by_outcome: &mut FxHashMap<u128, EdgeId>,
    ) {
        if self.work > work_limit && self.config.sampling == InputSampling::Exhaustive {
            self.is_truncated = true;
            return;
        }
        let (model, relevance) = (self.model(), self.relevance.clone());
        let mut boundary_values =
            std::mem::replace(&mut self.boundary_values, BoundaryValueFinder::new(model));
        let mut enumerator = DeviationEnumerator::new(
            model,
            self.config,
            &relevance,
            &mut boundary_values,
            from,
            selected_move,
        );
        enumerator.required_classes = required_classes;
        let mut successors = Successors::new(from, selected_move, enumerator);
        while let Some(fired) =
            successors.fire_next(&mut self.machine, &mut NoSystem, &mut self.scratch_test)
        {
            let outcome = successors.enumerator.finish_outcome();
            if !self.fired_choices.insert(selected_move.choice) {
                self.work += successors.batch_count + outcome.cost.batch_count;
            }
            self.work += STEP_COST / 4 * outcome.cost.evaluation_count;
            self.sampled_slot = self.sampled_slot.or(outcome.sampled_slot);
            if let Some(error) = fired.clone().err().or(outcome.error) {
                self.work += STEP_COST;
                self.error_spans.insert(error.span());
                self.choice_errors.entry(selected_move.choice).or_insert(error);
            }
            let (probability, is_estimate) = (outcome.probability, outcome.is_estimate);
            if fired.is_err() {
                self.recover_from_error(from);
            } else if (probability > 0.0 || !self.config.excludes_zero_probability)
                && let Some(edge) = self.build_step_edge(node, outcome.decisions)
            {
                self.merge_edge(Edge { probability, is_estimate, ..edge }, edges_by_outcome);
            }
            if self.work > work_limit && successors.enumerator.has_pending_outcomes() {
                self.is_truncated = true;
                break;
            }
        }
        self.is_truncated |= successors.enumerator.is_truncated;
        self.boundary_values = boundary_values;
    }

    /// Builds the edge of the step that the machine has just taken, and interns its target.
    fn build_step_edge(&mut self, from: NodeId, decisions: Vec<Decision>) -> Option<Edge> {
        let (label, items_start) =
            (EdgeLabel::Step(self.scratch_test.last()?.transition), self.items.len());
        let mut last_transitions = self.node(from).last_transitions.clone();
        let covered = self.list_tracked_items(&mut last_transitions);
        self.items.extend(covered);
        Some(Edge {
            from,
            to: self.intern(last_transitions),
            label,
            decisions: decisions.into(),
            probability: 0.0,
            is_estimate: false,
            items: items_start as u32..self.items.len() as u32,
        })
    }

    /// Returns the sorted items of `scratch_test`, which has at most one step, and charges the work
    /// of its probes and combinations.
    fn list_tracked_items(
        &mut self,
        last_transitions: &mut [Option<TransitionId>],
    ) -> Vec<CoverageItem> {
        let mut items = Vec::new();
        self.scratch_coverage.list_step_items(&self.scratch_test, last_transitions, &mut items);
        items.retain(|item| self.config.tracks(item.kind()));
        items.sort_unstable();
        if self.config.tracks_probes() || self.config.tracks(CoverageKind::Combinations) {
            self.work += self.machine.take_probe_batch_count() + items.len() as u64 / 4;
        }
        items
    }

    /// Adds `edge`, or merges it into an edge of its node with the same target and items. The items
    /// of `edge` must be the last in `self.items`.
    fn merge_edge(&mut self, edge: Edge, edges_by_outcome: &mut FxHashMap<u128, EdgeId>) {
        let items_start = edge.items.start as usize;
        self.scratch_key.clear();
        (edge.to, &self.items[items_start..]).hash(&mut self.scratch_key);
        let existing = *edges_by_outcome
            .entry(self.scratch_key.digest())
            .or_insert(self.edges.len() as EdgeId);
        match self.edges.get_mut(existing as usize) {
            Some(existing) => {
                if existing.probability == 0.0 {
                    (existing.label, existing.decisions) = (edge.label, edge.decisions);
                }
                existing.probability += edge.probability;
                existing.is_estimate |= edge.is_estimate;
                self.items.truncate(items_start);
            }
            None => drop(self.push_edge(edge)),
        }
    }

    fn push_edge(&mut self, edge: Edge) -> EdgeId {
        let id = self.edges.len() as EdgeId;
        self.nodes[edge.from as usize].edges.push(id);
        self.edges.push(edge);
        id
    }
}
