//! Builds a path automaton by subset construction, with one layer for each event.
//!
//! Many initial values follow the same path, such as a cart with one item or with two. A node is
//! therefore the set of valuations that the transitions so far can produce. Each *member* of the
//! set is a row of `u32` words: its deferred error, and then the definitions that a later event
//! reads.
//!
//! An event may be searched before an earlier one, which may still reject its message. A runtime
//! error is therefore *deferred*, and counts only if its member passes all earlier events.

use super::automaton::{PathAutomaton, PathEdge, SKIPPED, UnprunedAutomaton};
use super::beam::Beam;
use super::events::{Definition, Event, EventGraph};
use super::stage::StageKind;
use super::stage_outcomes::{INITIAL_VALUE_INDEX, Outcomes, StageEvaluator};
use super::successor::Successor;
use crate::eval::RuntimeError;
use crate::ir::Repeat;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ops::Range;

/// The work of creating an edge, and the fixed part of the work of creating a member.
const EDGE_COST: u64 = 24;
const MEMBER_COST: u64 = 6;

/// The maximum number of nodes in one layer, and of words used to build it.
const MAX_LAYER_NODES: usize = 100_000;
const MAX_LAYER_WORDS: usize = 20_000_000;

const NO_DEFERRED_ERROR: u32 = u32::MAX;

pub(super) struct LayerBuilder<'a> {
    events: &'a EventGraph,
    automaton: UnprunedAutomaton,
    /// The last layer that reads each definition.
    last_use: FxHashMap<Definition, usize>,
    /// The definitions stored in each member of `nodes`.
    live_definitions: Vec<Definition>,
    nodes: LayerNodes,
    /// The event and the outcome index of each deferred runtime error.
    deferred_errors: IndexSet<(usize, u32)>,
    /// `Some` if the search may omit paths.
    pub beam: Option<Beam>,
    pub work: u64,
}

type LayerNodes = IndexSet<Box<[u32]>, FxBuildHasher>;

/// The columns of a member that an event reads, and the sources of the successor member's columns.
struct SlotMapping {
    event: usize,
    width: usize,
    guard: Option<usize>,
    inputs: Vec<Option<usize>>,
    kept: Vec<usize>,
    /// For each output: its index in the outcome's words (`None` for a flag), and the column of its
    /// previous value.
    outputs: Vec<(Option<usize>, Option<usize>)>,
}

impl<'a> LayerBuilder<'a> {
    pub fn new(events: &'a EventGraph, order: Vec<usize>) -> LayerBuilder<'a> {
        let uses = order.iter().enumerate().flat_map(|(layer, &event)| {
            events.events[event].dependencies().map(move |definition| (definition, layer))
        });
        LayerBuilder {
            events,
            last_use: uses.collect(),
            automaton: UnprunedAutomaton {
                event_order: order,
                layer_ends: vec![1],
                ..UnprunedAutomaton::default()
            },
            live_definitions: Vec::new(),
            nodes: LayerNodes::from_iter([[NO_DEFERRED_ERROR].into()]),
            deferred_errors: IndexSet::new(),
            beam: None,
            work: 0,
        }
    }

    /// Returns the work of taking one member through all layers.
    pub fn estimate_min_work(&self) -> u64 {
        let layers = self.automaton.event_order.iter().enumerate();
        let spans = layers.flat_map(|(layer, &event)| {
            let outputs = self.events.events[event].outputs.iter();
            let last_uses = outputs
                .filter_map(move |&(slot, _)| self.last_use.get(&Definition { event, slot }));
            last_uses.map(move |last_use| (last_use - layer) as u64)
        });
        spans.sum::<u64>() / 4 + (EDGE_COST + MEMBER_COST) * self.automaton.event_order.len() as u64
    }

    pub fn is_complete(&self) -> bool {
        self.automaton.layer_ends.len() > self.automaton.event_order.len()
    }

    /// Adds the layer of the next event. Without a beam, returns `false` if the layer is too large
    /// or the work exceeds `work_limit`.
    pub fn add_layer(&mut self, evaluator: &mut StageEvaluator, work_limit: u64) -> bool {
        let mapping = self.build_slot_mapping();
        let (nodes, mut next_nodes) = (std::mem::take(&mut self.nodes), LayerNodes::default());
        let layer_end = self.automaton.layer_ends[self.automaton.layer_ends.len() - 1];
        let (mut successors, mut rows, mut successor_count) = (Vec::new(), Vec::new(), 0);
        self.beam.iter_mut().for_each(|beam| beam.begin_layer(nodes.len(), self.work));
        for (node_index, node) in nodes.iter().enumerate() {
            successors.clear();
            for (member, row) in node.chunks(mapping.width).enumerate() {
                self.add_successors(
                    &mapping,
                    (member as u32, row),
                    node.len() / mapping.width,
                    evaluator,
                    &mut successors,
                );
                let word_count = (successor_count + successors.len()) * (mapping.width + 8);
                let is_full = next_nodes.len() > MAX_LAYER_NODES || word_count > MAX_LAYER_WORDS;
                if self.beam.is_none()
                    && (is_full || self.work > work_limit || evaluator.is_budget_exhausted())
                {
                    return false;
                }
            }
            successor_count += successors.len();
            successors.sort_unstable();
            let mut edge_groups: Vec<&[Successor]> =
                successors.chunk_by(|a, b| a.label == b.label).collect();
            if let Some(beam) = &mut self.beam {
                beam.prune_edges(&mut edge_groups, next_nodes.len(), nodes.len() - node_index);
            }
            for successors in edge_groups {
                let (_, continues_repeat, transition) = successors[0].label;
                let sources_start = self.automaton.sources.len() as u32;
                let members = self.build_target_node(
                    &mapping,
                    node,
                    successors,
                    &evaluator.outcomes,
                    &mut rows,
                );
                let iteration_count = self.events.events[mapping.event].iteration_count as u32;
                let edge = PathEdge {
                    transition,
                    iteration_count: if continues_repeat { 0 } else { iteration_count },
                    to: (layer_end + next_nodes.insert_full(members).0) as u32,
                    sources_start,
                };
                self.automaton.edges.push(((layer_end - nodes.len() + node_index) as u32, edge));
                self.work += EDGE_COST;
            }
        }
        self.automaton.layer_ends.push(layer_end + next_nodes.len());
        self.nodes = next_nodes;
        true
    }

    pub fn finish(self, outcomes: &Outcomes) -> Result<PathAutomaton, RuntimeError> {
        let deferred_errors =
            self.nodes.iter().filter_map(|node| self.deferred_errors.get_index(node[0] as usize));
        match deferred_errors.min().map(|&(_, outcome)| &outcomes.results[outcome as usize]) {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(PathAutomaton::new(self.automaton)),
        }
    }

    /// Builds the mapping of the next event, and updates `live_definitions` to those live after it.
    fn build_slot_mapping(&mut self) -> SlotMapping {
        let layer = self.automaton.layer_ends.len() - 1;
        let event = self.automaton.event_order[layer];
        let (current_event, writes) =
            (&self.events.events[event], &self.events.stage(event).writes);
        let find_column = |definition: Option<Definition>| {
            Some(1 + self.live_definitions.iter().position(|&live| Some(live) == definition)?)
        };
        let is_live = |definition: Definition| {
            self.last_use.get(&definition).is_some_and(|&last| last > layer)
        };
        let outputs =
            current_event.outputs.iter().filter(|&&(slot, _)| is_live(Definition { event, slot }));
        let stays_live = |definition: Definition| {
            current_event.dependencies().all(|dependency| dependency != definition)
                || is_live(definition)
        };
        let mapping = SlotMapping {
            event,
            width: 1 + self.live_definitions.len(),
            guard: find_column(current_event.guard),
            inputs: current_event
                .inputs
                .iter()
                .map(|&definition| find_column(definition))
                .collect(),
            kept: (1..=self.live_definitions.len())
                .filter(|&column| stays_live(self.live_definitions[column - 1]))
                .collect(),
            outputs: outputs
                .clone()
                .map(|&(slot, previous)| (writes.binary_search(&slot).ok(), find_column(previous)))
                .collect(),
        };
        let kept = mapping.kept.iter().map(|&column| self.live_definitions[column - 1]);
        self.live_definitions =
            kept.chain(outputs.map(|&(slot, _)| Definition { event, slot })).collect();
        self.work += mapping.width as u64;
        mapping
    }

    fn add_successors(
        &mut self,
        mapping: &SlotMapping,
        (member, row): (u32, &[u32]),
        member_count: usize,
        evaluator: &mut StageEvaluator,
        successors: &mut Vec<Successor>,
    ) {
        let (event, stage) = (&self.events.events[mapping.event], self.events.stage(mapping.event));
        let make_successor = |label, outcome| Successor { label, member, outcome };
        let has_earlier_error = self
            .deferred_errors
            .get_index(row[0] as usize)
            .is_some_and(|deferred_error| deferred_error.0 < mapping.event);
        let (work_at_start, first_index) = (evaluator.work(), successors.len());
        if has_earlier_error || mapping.guard.is_some_and(|column| row[column] != 1) {
            successors.push(make_successor((row[0], false, None), SKIPPED));
        } else {
            let input_words: Vec<u32> =
                mapping.inputs.iter().map(|&column| read_word(row, column)).collect();
            let outcome_range = evaluator.compute_outcomes(event.state, stage, &input_words);
            let outcomes = match (stage.kind, &mut self.beam) {
                (StageKind::Repeat(repeat, _), _) => {
                    self.select_repeat_outcomes(event, repeat, outcome_range).collect()
                }
                (StageKind::Setup, Some(beam)) => {
                    beam.sample_setup_outcomes(outcome_range, member_count, &evaluator.outcomes)
                }
                _ => outcome_range.collect(),
            };
            let is_repeat_head = matches!(stage.kind, StageKind::Repeat(..));
            successors.extend(outcomes.into_iter().map(|id| match evaluator.outcomes.get(id) {
                Some(outcome) => make_successor(
                    (row[0], is_repeat_head && outcome.flag, Some(outcome.transition)),
                    id,
                ),
                None => {
                    let deferred_error =
                        self.deferred_errors.insert_full((mapping.event, id)).0 as u32;
                    make_successor((deferred_error, false, None), SKIPPED)
                }
            }));
        }
        let successor_count = (successors.len() - first_index).max(1) as u64;
        self.work += evaluator.work() - work_at_start
            + successor_count * (MEMBER_COST + mapping.width as u64 / 4);
    }

    /// Restricts the two `outcomes` of a `repeat` head, continue and exit, to those that its
    /// iteration count and the beam allow.
    fn select_repeat_outcomes(
        &mut self,
        event: &Event,
        repeat: Repeat,
        outcomes: Range<u32>,
    ) -> Range<u32> {
        let allows_exit = |beam: &mut Beam| beam.allows_repeat_exit(repeat, event.iteration_count);
        let may_exit = event.is_last_iteration
            || event.has_flag() && self.beam.as_mut().is_none_or(allows_exit);
        outcomes.start + u32::from(event.is_last_iteration)..outcomes.end - u32::from(!may_exit)
    }

    /// Builds the target node of `successors`, which share a label, and records each member's
    /// source.
    fn build_target_node(
        &mut self,
        mapping: &SlotMapping,
        node: &[u32],
        successors: &[Successor],
        outcomes: &Outcomes,
        rows: &mut Vec<u32>,
    ) -> Box<[u32]> {
        rows.clear();
        for successor in successors {
            let row = &node[successor.member as usize * mapping.width..];
            let outcome = outcomes.get(successor.outcome);
            rows.push(successor.label.0);
            rows.extend(mapping.kept.iter().map(|&column| row[column]));
            rows.extend(mapping.outputs.iter().map(|&(output_index, previous)| {
                match (outcome, output_index) {
                    (Some(outcome), Some(output_index)) => outcome.value_indices[output_index],
                    (Some(outcome), None) => outcome.flag.into(),
                    (None, Some(_)) => read_word(row, previous),
                    (None, None) => 0,
                }
            }));
        }
        let mut members: Vec<(&[u32], &Successor)> =
            rows.chunks(1 + self.live_definitions.len()).zip(successors).collect();
        members.sort_unstable();
        members.dedup_by_key(|(row, _)| *row);
        if let Some(beam) = &mut self.beam {
            beam.prune_members(&mut members);
        }
        let sources = members.iter().map(|(_, successor)| (successor.member, successor.outcome));
        self.automaton.sources.extend(sources);
        let mut node = Vec::with_capacity(members.len() * (1 + self.live_definitions.len()));
        members.iter().for_each(|(row, _)| node.extend_from_slice(row));
        node.into()
    }
}

fn read_word(row: &[u32], column: Option<usize>) -> u32 {
    column.map_or(INITIAL_VALUE_INDEX, |column| row[column])
}
