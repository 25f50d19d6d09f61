//! Classifies each state of a collaboration's sequence, and finds the slots that it reads and
//! writes.

use crate::dataflow::{Relevance, effects};
use crate::interp::Machine;
use crate::ir::*;

pub(super) struct Stage {
    pub kind: StageKind,
    /// The next state of the sequence. For a condition or a `repeat`, it is the state after the
    /// body.
    pub next: StateId,
    /// The slots whose values on entry the stage needs, in sorted order.
    pub reads: Vec<VariableSlot>,
    pub writes: Vec<VariableSlot>,
    /// Whether the stage may draw an input or a delay.
    pub has_draws: bool,
}

#[derive(Clone, Copy)]
pub(super) enum StageKind {
    Continue,
    Setup,
    Send,
    /// Holds the state of the conditional message.
    Condition(StateId),
    /// Holds the first state of the body.
    Repeat(Repeat, StateId),
}

impl Stage {
    pub fn new(
        model: &Model,
        collaboration: &Collaboration,
        relevance: &Relevance,
        state: StateId,
    ) -> Stage {
        let role = |id: TransitionId| collaboration.transition_roles[id.index()];
        let mut transitions: Vec<TransitionId> = model.outgoing_transitions(state).collect();
        let dispatches = transitions.iter().filter(|&&id| role(id) == TransitionRole::Dispatch);
        let send_transitions: Vec<TransitionId> =
            dispatches.flat_map(|&id| model.outgoing_transitions(model[id].target)).collect();
        transitions.extend(send_transitions);
        transitions.retain(|&id| role(id) != TransitionRole::Rejection);
        let first_target = transitions.first().map_or(state, |&id| model[id].target);
        let kind = match transitions.last().map(|&id| role(id)) {
            Some(TransitionRole::SetUp) => StageKind::Setup,
            Some(TransitionRole::Send(_)) => StageKind::Send,
            Some(TransitionRole::Condition(_)) => StageKind::Condition(first_target),
            Some(TransitionRole::ExitRepeat(repeat)) => {
                StageKind::Repeat(collaboration.repeats[repeat], first_target)
            }
            _ => StageKind::Continue,
        };
        let next = transitions.last().map_or(state, |&id| model[id].target);
        let (mut reads, mut writes) = match kind {
            StageKind::Continue | StageKind::Repeat(..) => Default::default(),
            _ => find_accessed_slots(model, &transitions),
        };
        if let StageKind::Send = kind {
            let invariants = model.arrival_hooks(next).flat_map(|hooks| &hooks.invariants);
            reads.extend(
                invariants.flat_map(|invariant| effects::find_read_slots(model, invariant)),
            );
        }
        // A conditionally written slot may keep its old value, so each write also counts as a read.
        reads.extend(&writes);
        for slots in [&mut reads, &mut writes] {
            slots.sort_unstable();
            slots.dedup();
        }
        reads.retain(|slot| relevance.live_at(state).contains(slot));
        writes.retain(|&slot| relevance.is_relevant(slot));
        let mut stimuli = transitions.iter().flat_map(|&id| model[model[id].choice].stimuli());
        let mut drawn = stimuli.clone().filter_map(Stimulus::draw);
        if drawn.any(|draw| model[draw.variable].needs_placeholder())
            && relevance.find_placeholder_variable(model).is_some()
        {
            reads.push(placeholder_slot(model));
            writes.push(placeholder_slot(model));
        }
        Stage {
            has_draws: stimuli.any(|stimulus| !matches!(stimulus, Stimulus::Compute(..))),
            kind,
            next,
            reads,
            writes,
        }
    }
}

/// The slot after the clock, which holds the counter of the next placeholder value.
pub(super) fn placeholder_slot(model: &Model) -> VariableSlot {
    model.clock_slot() + 1
}

pub(super) fn read_stage_slot(machine: &Machine, slot: VariableSlot) -> Value {
    if slot == placeholder_slot(machine.model()) {
        Value::Int(machine.next_placeholder_number())
    } else {
        machine.read_slot(slot)
    }
}

/// Returns the slots that `transitions` read, and the slots that they write.
fn find_accessed_slots(
    model: &Model,
    transitions: &[TransitionId],
) -> (Vec<VariableSlot>, Vec<VariableSlot>) {
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    for transition in transitions.iter().map(|&id| &model[id]) {
        let choice = &model[transition.choice];
        let parameters =
            choice.stimuli().iter().flat_map(|stimulus| model.stimulus_expressions(stimulus));
        let code = transition.guard().into_iter().chain(transition.action());
        for expr in choice.conditions().chain(parameters).chain(code) {
            reads.extend(effects::find_read_slots(model, expr));
            writes.extend(expr.written_variables().iter().map(|variable| variable.0));
        }
        for stimulus in choice.stimuli() {
            writes.extend(match stimulus {
                Stimulus::Wait(_) => Some(model.clock_slot()),
                _ => stimulus.draw().map(|draw| draw.variable.0),
            });
        }
    }
    (reads, writes)
}
