//! The intermediate representation of the importer: a state chart that every format is read into.
//!
//! States form a tree in which regions and states alternate: a region contains states, and a
//! composite state contains one region, or several if it is parallel. The root is a region.

use super::diagnostics::ImportDiagnostics;
use super::script::{Expr, Statement, VariableId, VariableScope, VariableTable};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use compact_str::{CompactString, format_compact};
use indexmap::IndexSet;
use std::ops::{Index, IndexMut};

pub type StateId = usize;

pub const ROOT: StateId = 0;

/// The maximum nesting depth of composite states.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub struct Chart {
    pub comments: IndexSet<String>,
    pub states: Vec<State>,
    pub transitions: Vec<Transition>,
    pub variables: VariableTable,
    /// The statements that run once, before the first transition.
    pub setup: Vec<Statement>,
    /// `true` if SCXML's rules apply: among a state's enabled transitions on one event, the first
    /// in document order fires, and the event `a.b` also triggers transitions on `a`.
    pub uses_scxml_semantics: bool,
    /// The probability of the added `* -> End`, or `None` if the chart does not need one.
    pub end_probability: Option<f64>,
    /// The event of the transitions to `End` that the importer adds.
    pub end_event: Option<CompactString>,
    pub diagnostics: ImportDiagnostics,
}

#[derive(Clone, Default)]
pub struct State {
    pub name: CompactString,
    pub kind: StateKind,
    pub parent: StateId,
    /// [`Span::DUMMY`] if the importer generated the state.
    pub span: Span,
    pub doc: Vec<String>,
    pub entry: Vec<Statement>,
    pub exit: Vec<Statement>,
    pub covers: Vec<CompactString>,
    /// The regions of a composite state. Empty for other kinds.
    pub regions: Vec<StateId>,
    /// The initial state of a region. `None` for other kinds.
    pub initial_state: Option<StateId>,
    /// The final state of a region. `None` for other kinds.
    pub final_state: Option<StateId>,
    /// `true` for a composite state, and its region, whose children have moved into the enclosing
    /// model.
    pub is_flattened: bool,
    /// A variable that is true while the state is active.
    pub activity_flag: Option<VariableId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StateKind {
    #[default]
    Simple,
    /// A state that is exited as soon as it is entered, such as a choice.
    Transient,
    Initial,
    Final,
    ShallowHistory,
    DeepHistory,
    Composite,
    Region,
    Removed,
}

#[derive(Clone, Default, PartialEq)]
pub struct Transition {
    pub from: StateId,
    pub to: StateId,
    pub kind: TransitionKind,
    pub event: Option<CompactString>,
    pub guard: Option<Expr>,
    /// A natural-language guard, which the tester must make true before sending the event.
    pub manual_condition: Option<CompactString>,
    pub is_else: bool,
    pub is_urgent: bool,
    pub action: Vec<Statement>,
    /// The probability among the transitions of the source state.
    pub weight: Option<f64>,
    /// The probability among the outcomes of the event.
    pub outcome_probability: Option<f64>,
    pub covers: Vec<CompactString>,
    pub doc: Vec<String>,
    /// A comment that explains why the importer added the transition.
    pub reason: Option<&'static str>,
    pub span: Span,
    /// The innermost region that the transition does not exit.
    pub domain: StateId,
    /// The priority among transitions on one event; the lower rank fires. It is the negated depth
    /// of the state that declares the transition, then the transition's index in document order.
    pub rank: (isize, usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TransitionKind {
    /// Exits the source state, whichever of its descendants is active.
    #[default]
    External,
    /// Leads from a composite state to one of its descendants, without exiting the composite state.
    Local,
    /// Exits and enters no state.
    Internal,
    /// Exits a composite state whose regions have all reached their final states.
    Completion,
}

impl Chart {
    pub fn new() -> Chart {
        let mut chart = Chart::default();
        chart.add_state(ROOT, StateKind::Region, "", Span::DUMMY);
        chart
    }

    pub fn add_state(
        &mut self,
        parent: StateId,
        kind: StateKind,
        name: &str,
        span: Span,
    ) -> StateId {
        self.states.push(State { name: name.into(), kind, parent, span, ..State::default() });
        self.states.len() - 1
    }

    /// Adds a region to `state`, which makes it composite.
    pub fn add_region(&mut self, state: StateId) -> Result<StateId, Diagnostic> {
        let (name, span) = (self[state].name.clone(), self[state].span);
        self.check_depth(state)?;
        let region = self.add_state(state, StateKind::Region, &name, span);
        self[state].kind = StateKind::Composite;
        self[state].regions.push(region);
        Ok(region)
    }

    /// Returns an error if children of `state` would exceed `MAX_DEPTH`.
    pub fn check_depth(&self, state: StateId) -> Result<(), Diagnostic> {
        if self.ancestors(state).nth(2 * MAX_DEPTH).is_none() {
            return Ok(());
        }
        let message = format!("states are nested more than {MAX_DEPTH} deep");
        Err(Diagnostic::error(message).label(self[state].span, ""))
    }

    /// Returns the initial state of `region`, creating it on first use.
    pub fn get_or_add_initial(&mut self, region: StateId) -> StateId {
        let existing = self[region].initial_state;
        let initial =
            existing.unwrap_or_else(|| self.add_pseudostate(region, StateKind::Initial, "start"));
        *self[region].initial_state.insert(initial)
    }

    /// Returns the final state of `region`, creating it on first use.
    pub fn get_or_add_final(&mut self, region: StateId) -> StateId {
        let existing = self[region].final_state;
        let final_state =
            existing.unwrap_or_else(|| self.add_pseudostate(region, StateKind::Final, "done"));
        *self[region].final_state.insert(final_state)
    }

    fn add_pseudostate(&mut self, region: StateId, kind: StateKind, suffix: &str) -> StateId {
        let name = format_compact!("{}_{suffix}", self[region].name);
        self.add_state(region, kind, &name, Span::DUMMY)
    }

    pub fn add_transition(&mut self, from: StateId, to: StateId, span: Span) -> &mut Transition {
        let index = self.transitions.len();
        self.transitions.push(Transition {
            from,
            to,
            span,
            domain: self[from].parent,
            ..Transition::default()
        });
        &mut self.transitions[index]
    }

    /// Returns an expression that is true while `state` is active. Declares its flag on first use.
    pub fn build_activity_condition(&mut self, state: StateId) -> Expr {
        let State { name, activity_flag: flag, .. } = &mut self.states[state];
        let declare_flag =
            || self.variables.intern(VariableScope::Activity(state), name, Span::DUMMY);
        Expr::variable(*flag.get_or_insert_with(declare_flag))
    }

    /// Iterates over `state` itself and then its enclosing regions and states, innermost first.
    pub fn ancestors(&self, state: StateId) -> impl Iterator<Item = StateId> + Clone {
        let parent = |&child: &StateId| (child != ROOT).then(|| self[child].parent);
        std::iter::successors(Some(state), parent)
    }

    /// Like [`Chart::ancestors`], but stops before `region`.
    pub fn ancestors_below(
        &self,
        state: StateId,
        region: StateId,
    ) -> impl Iterator<Item = StateId> + Clone {
        self.ancestors(state).take_while(move |&ancestor| ancestor != region)
    }

    /// Returns `true` if `outer` is `inner` or contains it.
    pub fn is_ancestor_of(&self, outer: StateId, inner: StateId) -> bool {
        self.ancestors(inner).any(|ancestor| ancestor == outer)
    }

    /// Returns the region whose model declares `state`: the innermost one that is not flattened.
    pub fn declaring_region(&self, state: StateId) -> StateId {
        let is_model = |&ancestor: &StateId| {
            self[ancestor].kind == StateKind::Region && !self[ancestor].is_flattened
        };
        self.ancestors(state).find(is_model).unwrap_or(ROOT)
    }

    /// Returns the children of each state or region, indexed by `StateId`. Removed states are
    /// omitted.
    pub fn collect_children(&self) -> Vec<Vec<StateId>> {
        let mut children = vec![Vec::new(); self.states.len()];
        for (id, state) in self.states.iter().enumerate().skip(1) {
            if state.kind != StateKind::Removed {
                children[state.parent].push(id);
            }
        }
        children
    }

    /// Returns the indices of each state's outgoing transitions, indexed by `StateId`.
    pub fn collect_outgoing(&self) -> Vec<Vec<usize>> {
        let mut outgoing = vec![Vec::new(); self.states.len()];
        for (index, transition) in self.transitions.iter().enumerate() {
            outgoing[transition.from].push(index);
        }
        outgoing
    }

    /// Returns `true` if the source of `transition` is a composite state and it is not a completion
    /// transition. Internal and local transitions are included.
    pub fn is_interrupt(&self, transition: &Transition) -> bool {
        self[transition.from].kind == StateKind::Composite
            && transition.kind != TransitionKind::Completion
    }

    /// Returns `true` if `state` is composite and each of its regions has a final state.
    pub fn can_complete(&self, state: StateId) -> bool {
        let has_final_state = |&region: &StateId| self[region].final_state.is_some();
        self[state].kind == StateKind::Composite && self[state].regions.iter().all(has_final_state)
    }

    /// Formats `transition` as `A -> B on event`, for diagnostics.
    pub fn describe_transition(&self, transition: &Transition) -> String {
        let name = |state: StateId| match self[state].kind {
            StateKind::Initial => "Invoke",
            StateKind::Final => "End",
            _ => &self[state].name,
        };
        let (from, to) = (name(transition.from), name(transition.to));
        match &transition.event {
            Some(event) => format!("{from} -> {to} on {event}"),
            None => format!("{from} -> {to}"),
        }
    }
}

impl State {
    pub fn is_parallel(&self) -> bool {
        self.regions.len() > 1
    }

    pub fn is_history(&self) -> bool {
        matches!(self.kind, StateKind::ShallowHistory | StateKind::DeepHistory)
    }

    /// Adds entry and exit actions that set and clear `activity_flag`, then resets that field to
    /// `None`.
    pub fn emit_activity_flag_updates(&mut self) {
        if let Some(flag) = self.activity_flag.take() {
            self.entry.insert(0, Statement::assign_bool(flag, true));
            self.exit.push(Statement::assign_bool(flag, false));
        }
    }

    /// Returns `true` if the state is exited as soon as it is entered.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, StateKind::Transient | StateKind::Initial)
    }
}

impl Transition {
    /// Returns `true` if the transition has neither a guard nor `else`.
    pub fn is_unconditional(&self) -> bool {
        self.guard.is_none() && !self.is_else
    }

    /// Conjoins `condition` to the guard.
    pub fn add_guard_condition(&mut self, condition: Expr) {
        self.guard = Expr::conjoin(self.guard.take().into_iter().chain([condition]).collect());
    }
}

impl Index<StateId> for Chart {
    type Output = State;

    fn index(&self, state: StateId) -> &State {
        &self.states[state]
    }
}

impl IndexMut<StateId> for Chart {
    fn index_mut(&mut self, state: StateId) -> &mut State {
        &mut self.states[state]
    }
}
