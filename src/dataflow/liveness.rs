//! Live-variable analysis, by backward propagation from each use. A variable is live in a state if
//! some path from that state reads it before assigning it.

use super::effects;
use super::effects::StepEffect;
use crate::graph::Adjacency;
use crate::ir::*;

/// The maximum number of propagation steps; an eighth of it limits the number of edges and uses.
/// Beyond either limit, every relevant variable counts as live everywhere.
const MAX_WORK: usize = 20_000_000;

/// Returns the relevant slots that are live in each state, or `None` if no slot is relevant or the
/// analysis exceeds `MAX_WORK`. A slot is live in a configuration if it is live in any of its
/// states.
pub fn compute_live_slots(model: &Model, relevant: &[bool]) -> Option<Adjacency<VariableSlot>> {
    if !relevant.contains(&true) {
        return None;
    }
    let mut analysis = LivenessAnalysis { model, relevant, uses: Vec::new(), edges: Vec::new() };
    for state in model.state_ids() {
        analysis.add_state(state);
        if analysis.edges.len() + analysis.uses.len() > MAX_WORK / 8 {
            return None;
        }
    }
    analysis.propagate_liveness()
}

struct LivenessAnalysis<'a> {
    model: &'a Model,
    relevant: &'a [bool],
    /// Each slot that is read in a state, or on an outgoing transition before any assignment to it.
    uses: Vec<(VariableSlot, StateId)>,
    edges: Vec<FlowEdge>,
}

/// A slot that is live in `to` is live in `from`, unless it is in `assigned_slots`.
struct FlowEdge {
    from: StateId,
    to: StateId,
    assigned_slots: Vec<VariableSlot>,
}

impl LivenessAnalysis<'_> {
    fn add_state(&mut self, from: StateId) {
        let model = self.model;
        let new_edge = |to| FlowEdge { from, to, assigned_slots: Vec::new() };
        let enclosing_hooks =
            model.enclosing_instances(model[from].instance).map(|id| &model[id].hooks);
        let is_in_region = model.region_of(from) != RegionId(0);
        for hooks in enclosing_hooks.chain([&model[from].hooks]).flatten() {
            // A transition of another region can exit this region.
            let exit = hooks.exit.iter().filter(|_| is_in_region);
            exit.chain(&hooks.invariants).for_each(|expr| self.record_reads(expr, &new_edge(from)));
        }
        for &region in model[from].and_state.iter().flat_map(|and_state| &and_state.regions) {
            let start = model[region].invoke;
            self.add_edge(new_edge(start), effects::entry_effects(model, start));
        }
        for transition in model.outgoing_transitions(from) {
            let (choice, mut edge) = (model[transition].choice, new_edge(model[transition].target));
            model[choice].conditions().for_each(|expr| self.record_reads(expr, &edge));
            for stimulus in model[choice].stimuli() {
                for expr in model.stimulus_expressions(stimulus) {
                    self.record_reads(expr, &edge);
                }
                edge.assigned_slots.extend(stimulus.draw().map(|draw| draw.variable.0));
            }
            model[transition].guard().into_iter().for_each(|expr| self.record_reads(expr, &edge));
            self.add_edge(edge, effects::transition_effects(model, from, transition));
        }
    }

    fn add_edge<'m>(&mut self, mut edge: FlowEdge, effects: impl Iterator<Item = StepEffect<'m>>) {
        for effect in effects {
            match effect {
                StepEffect::Run(action) => self.analyze_action(action, &mut edge),
                StepEffect::Initialize(id) => {
                    self.model[id].initial.iter().for_each(|expr| self.record_reads(expr, &edge));
                    edge.assigned_slots.push(id.0);
                }
            }
        }
        edge.assigned_slots.retain(|&slot| self.relevant[slot as usize]);
        self.edges.push(edge);
    }

    fn analyze_action(&mut self, action: &Expr, edge: &mut FlowEdge) {
        match &action.kind {
            ExprKind::Block(statements) => {
                statements.iter().for_each(|statement| self.analyze_action(statement, edge))
            }
            ExprKind::Assign(place, _)
                if let (PlaceRoot::Variable(id), []) = (place.root, &place.path[..]) =>
            {
                self.record_reads(action, edge);
                edge.assigned_slots.push(id.0);
            }
            _ => self.record_reads(action, edge),
        }
    }

    fn record_reads(&mut self, expr: &Expr, edge: &FlowEdge) {
        let slots = effects::find_read_slots(self.model, expr).into_iter();
        let exposed = slots
            .filter(|slot| self.relevant[*slot as usize] && !edge.assigned_slots.contains(slot));
        self.uses.extend(exposed.map(|slot| (slot, edge.from)));
    }

    fn propagate_liveness(self) -> Option<Adjacency<VariableSlot>> {
        let state_count = self.model.states.len();
        let uses = Adjacency::new(self.relevant.len(), self.uses.iter().copied());
        let incoming = Adjacency::new(state_count, self.edges.iter().map(|edge| (edge.to.0, edge)));
        let (mut live, mut last_visited_slot, mut work) =
            (Vec::new(), vec![VariableSlot::MAX; state_count], 0);
        for slot in 0..self.relevant.len() as VariableSlot {
            let mut stack = uses[slot].to_vec();
            while let Some(state) = stack.pop() {
                if std::mem::replace(&mut last_visited_slot[state.index()], slot) == slot {
                    continue;
                }
                live.push((state.0, slot));
                let propagating_edges =
                    incoming[state.0].iter().filter(|edge| !edge.assigned_slots.contains(&slot));
                stack.extend(propagating_edges.map(|edge| edge.from));
                work += 1 + incoming[state.0].len();
            }
            if work > MAX_WORK {
                return None;
            }
        }
        Some(Adjacency::new(state_count, live.iter().copied()))
    }
}
