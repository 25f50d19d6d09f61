//! Interns configurations as nodes, keyed by a hash of their states and live variables.

use super::{Node, NodeId, StateSpace};
use crate::coverage::CoverageKind;
use crate::dataflow::{Precision, Relevance};
use crate::eval::compute_value_size;
use crate::explore::{STEP_COST, StateAbstraction, StateKey};
use crate::graph::UNREACHABLE;
use crate::interp::Machine;
use crate::ir::TransitionId;
use std::hash::Hash;

/// Distinguishes configurations by their states and the exact values of their live variables.
struct LiveValues<'a> {
    relevance: &'a Relevance,
    precision: Precision,
    /// See [`Node::last_transitions`].
    last_transitions: &'a [Option<TransitionId>],
}

impl StateAbstraction for LiveValues<'_> {
    fn write_key(&self, machine: &Machine, key: &mut StateKey) {
        self.last_transitions.hash(key);
        for state in machine.states() {
            key.push_state(state);
            for &slot in self.relevance.live_at(state) {
                machine.read_slot(slot).hash(key);
            }
        }
        if self.relevance.includes_probes {
            machine.value_flags().hash(key);
        }
        if self.precision == Precision::RuntimeErrors {
            machine.next_placeholder_number().hash(key);
        }
    }
}

impl StateSpace<'_> {
    /// Copies the configuration of `machine` to the state space's machine, and returns its node.
    pub fn intern_machine(&mut self, machine: &Machine) -> NodeId {
        self.machine.restore_configuration(&machine.save_configuration());
        self.intern_current()
    }

    /// Returns the node of the current configuration of the state space's machine.
    pub fn intern_current(&mut self) -> NodeId {
        let last_transitions = self.empty_last_transitions();
        self.intern(last_transitions)
    }

    /// Returns `true` if the machine's configuration belongs to `node`.
    pub fn is_at_node(&mut self, node: NodeId) -> bool {
        let abstraction = LiveValues {
            relevance: &self.relevance,
            precision: self.config.precision,
            last_transitions: &self.nodes[node as usize].last_transitions,
        };
        self.interner.find_id(&abstraction, &self.machine).is_some_and(|id| id + 1 == node)
    }

    pub(super) fn empty_last_transitions(&self) -> Box<[Option<TransitionId>]> {
        let region_count =
            usize::from(self.config.tracks(CoverageKind::Pairs)) * self.model().regions.len();
        vec![None; region_count].into()
    }

    /// Returns the node of the machine's configuration, and adds the node if it is new.
    pub(super) fn intern(&mut self, mut last_transitions: Box<[Option<TransitionId>]>) -> NodeId {
        let model = self.model();
        for (region, transition) in model.region_ids().zip(&mut last_transitions) {
            transition.take_if(|transition| {
                Some(model[*transition].target) != self.machine.state_of(region)
            });
        }
        let abstraction = LiveValues {
            relevance: &self.relevance,
            precision: self.config.precision,
            last_transitions: &last_transitions,
        };
        let (id, is_new) = self.interner.intern(&abstraction, &self.machine);
        let key_words = self.interner.last_key().byte_count() / 8;
        self.work += STEP_COST + (model.variables.len() + key_words) as u64 / 4;
        if is_new {
            // The node also stores collections that are not part of its key, so their size counts
            // as work.
            let configuration = self.machine.save_configuration();
            self.work +=
                configuration.values().iter().map(compute_value_size).sum::<usize>() as u64 / 2;
            let distances = self.context.analyses.distances();
            let mut steps = self.machine.states().map(|state| distances.get(state));
            self.nodes.push(Node {
                min_steps_to_end: steps.next().flatten().map_or(UNREACHABLE, |steps| steps as u32),
                pending_region_steps: steps.flatten().sum::<usize>() as u32,
                configuration: Some(configuration),
                last_transitions,
                edges: Vec::new(),
                is_expanded: false,
            });
        }
        id + 1
    }
}
