//! Unrolls a collaboration's `repeat`s into events, and connects the events by def-use chains.

use super::stage::{Stage, StageKind, placeholder_slot};
use crate::dataflow::Relevance;
use crate::ir::*;
use indexmap::IndexMap;
use petgraph::unionfind::UnionFind;

/// The maximum number of events after unrolling.
pub(super) const MAX_EVENTS: usize = 200_000;

/// The pseudo-slot of a flag, which is set if a condition is true or a `repeat` continues.
pub(super) const FLAG_SLOT: VariableSlot = VariableSlot::MAX;

pub(super) struct EventGraph {
    /// Indexed by `StateId`.
    stages: Vec<Stage>,
    /// The events in time order.
    pub events: Vec<Event>,
    /// Whether the larger counts of the `repeat`s were omitted.
    pub is_truncated: bool,
}

pub(super) struct Event {
    pub state: StateId,
    /// At the head of a `repeat`: the number of completed iterations.
    pub iteration_count: i64,
    /// At the head of a `repeat`: whether it must exit.
    pub is_last_iteration: bool,
    /// The event is skipped unless this flag is set.
    pub guard: Option<Definition>,
    /// The definition of each slot that the stage reads. `None` if the slot has its initial value.
    pub inputs: Vec<Option<Definition>>,
    /// The slots that the event defines for later events, each with the definition that applies if
    /// the event is skipped.
    pub outputs: Vec<(VariableSlot, Option<Definition>)>,
}

/// The value of `slot` after `event`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Definition {
    pub event: usize,
    pub slot: VariableSlot,
}

impl Event {
    pub fn dependencies(&self) -> impl Iterator<Item = Definition> {
        let passed_through = self.outputs.iter().map(|(_, previous)| previous);
        self.inputs
            .iter()
            .chain(passed_through)
            .chain([&self.guard])
            .filter_map(|&definition| definition)
    }

    pub fn has_flag(&self) -> bool {
        self.outputs.iter().any(|&(slot, _)| slot == FLAG_SLOT)
    }
}

impl EventGraph {
    /// Returns `None` if even the minimum counts of the `repeat`s give more than `MAX_EVENTS`
    /// events.
    pub fn new(
        model: &Model,
        collaboration: &Collaboration,
        relevance: &Relevance,
    ) -> Option<EventGraph> {
        let stages =
            model.state_ids().map(|state| Stage::new(model, collaboration, relevance, state));
        let mut events =
            EventGraph { stages: stages.collect(), events: Vec::new(), is_truncated: false };
        let ranges = collaboration.repeats.iter().map(|repeat| repeat.max_count - repeat.min_count);
        let mut max_extra_iterations = ranges.max().unwrap_or(0);
        while events.unroll(model.instances[0].invoke, None, None, max_extra_iterations).is_none() {
            max_extra_iterations =
                (max_extra_iterations > 0).then_some(max_extra_iterations / 2)?;
            (events.events, events.is_truncated) = (Vec::new(), true);
        }
        let slot_count = placeholder_slot(model) as usize + 1;
        events.add_outputs(slot_count);
        events.connect_definitions(slot_count);
        Some(events)
    }

    pub fn stage(&self, event: usize) -> &Stage {
        &self.stages[self.events[event].state.index()]
    }

    /// Returns, for each event, the first event connected to it by definitions that satisfy
    /// `is_connecting`. It uses union-find.
    fn compute_component_roots(&self, is_connecting: impl Fn(Definition) -> bool) -> Vec<usize> {
        let mut components = UnionFind::<usize>::new(self.events.len());
        for (event_index, event) in self.events.iter().enumerate() {
            for definition in event.dependencies().filter(|&definition| is_connecting(definition)) {
                components.union(event_index, definition.event);
            }
        }
        let mut first_members = vec![None; self.events.len()];
        let labels = components.into_labeling().into_iter().enumerate();
        labels
            .map(|(event_index, label)| *first_members[label].get_or_insert(event_index))
            .collect()
    }

    /// Returns the events of each connected component. An isolated event has only one outcome, so
    /// all isolated events form one component.
    pub fn find_components(&self) -> Vec<Vec<usize>> {
        let mut components: IndexMap<Option<usize>, Vec<usize>> = IndexMap::new();
        for (event_index, root) in self.compute_component_roots(|_| true).into_iter().enumerate() {
            let is_connected = root != event_index || !self.events[event_index].outputs.is_empty();
            components.entry(is_connected.then_some(root)).or_default().push(event_index);
        }
        components.into_values().collect()
    }

    /// Splits `component` at its only `repeat` with a variable count. Each subcomponent includes
    /// the heads of that `repeat`. `None` unless there is exactly one such `repeat`, and removing
    /// its heads disconnects the component.
    pub fn split_at_repeat(&self, component: &[usize]) -> Option<Vec<Vec<usize>>> {
        let is_head = |event| matches!(self.stage(event).kind, StageKind::Repeat(repeat, _) if repeat.has_variable_count());
        let (heads, others): (Vec<usize>, Vec<usize>) =
            component.iter().partition(|&&event| is_head(event));
        if heads.iter().filter(|&&event| self.events[event].is_last_iteration).count() != 1 {
            return None;
        }
        let roots = self.compute_component_roots(|definition| !is_head(definition.event));
        let mut subcomponents: IndexMap<StateId, Vec<usize>> = IndexMap::new();
        for event in others {
            let subcomponent = subcomponents.entry(self.events[roots[event]].state);
            subcomponent.or_insert_with(|| heads.clone()).push(event);
        }
        subcomponents.values_mut().for_each(|events| events.sort_unstable());
        (subcomponents.len() > 1).then(|| subcomponents.into_values().collect())
    }

    /// Unrolls the sequence from `state` to `head`, or to its end. A `repeat` gets at most
    /// `max_extra_iterations` beyond its minimum. `None` if the events exceed `MAX_EVENTS`.
    fn unroll(
        &mut self,
        mut state: StateId,
        head: Option<StateId>,
        guard: Option<Definition>,
        max_extra_iterations: i64,
    ) -> Option<()> {
        while Some(state) != head && self.stages[state.index()].next != state {
            match self.stages[state.index()].kind {
                StageKind::Continue => {}
                StageKind::Setup | StageKind::Send => self.push_event(state, 0, guard)?,
                StageKind::Condition(message) => {
                    self.push_event(state, 0, guard)?;
                    let condition_flag = self.add_flag();
                    self.push_event(message, 0, condition_flag)?;
                }
                StageKind::Repeat(Repeat { min_count, max_count }, body) => {
                    let (max_count, mut guard) =
                        (max_count.min(min_count + max_extra_iterations), guard);
                    for iteration_count in 0..max_count {
                        self.push_event(state, iteration_count, guard)?;
                        if iteration_count >= min_count {
                            guard = self.add_flag();
                        }
                        self.unroll(body, Some(state), guard, max_extra_iterations)?;
                    }
                    self.push_event(state, max_count, guard)?;
                    self.events.last_mut()?.is_last_iteration = true;
                }
            }
            state = self.stages[state.index()].next;
        }
        Some(())
    }

    fn push_event(
        &mut self,
        state: StateId,
        iteration_count: i64,
        guard: Option<Definition>,
    ) -> Option<()> {
        self.events.push(Event {
            state,
            iteration_count,
            is_last_iteration: false,
            guard,
            inputs: Vec::new(),
            outputs: Vec::new(),
        });
        (self.events.len() <= MAX_EVENTS).then_some(())
    }

    /// Adds a flag to the outputs of the last event, and returns its definition.
    fn add_flag(&mut self) -> Option<Definition> {
        self.events.last_mut()?.outputs.push((FLAG_SLOT, None));
        Some(Definition { event: self.events.len() - 1, slot: FLAG_SLOT })
    }

    /// Adds as outputs the written slots that a later event reads, by backward liveness analysis.
    fn add_outputs(&mut self, slot_count: usize) {
        let mut is_live = vec![false; slot_count];
        for event in self.events.iter_mut().rev() {
            let stage = &self.stages[event.state.index()];
            for &slot in &stage.writes {
                if is_live[slot as usize] {
                    event.outputs.push((slot, None));
                    is_live[slot as usize] = event.guard.is_some();
                }
            }
            stage.reads.iter().for_each(|&slot| is_live[slot as usize] = true);
        }
    }

    fn connect_definitions(&mut self, slot_count: usize) {
        let mut latest: Vec<Option<Definition>> = vec![None; slot_count];
        for (event_index, event) in self.events.iter_mut().enumerate() {
            let reads = &self.stages[event.state.index()].reads;
            event.inputs = reads.iter().map(|&slot| latest[slot as usize]).collect();
            for (slot, previous) in event.outputs.iter_mut().filter(|(slot, _)| *slot != FLAG_SLOT)
            {
                let definition = Definition { event: event_index, slot: *slot };
                *previous =
                    latest[*slot as usize].replace(definition).filter(|_| event.guard.is_some());
            }
        }
    }
}
