//! The structure of a model: states, transitions, and the instances that compose them.

use super::*;
use crate::source::Span;
use compact_str::CompactString;

/// A checked model. It is indexed by its ids: `model[state].name`.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub name: CompactString,
    /// The entry points of tests: the main model, or one for each use case.
    pub roots: Vec<Root>,
    /// In preorder: the descendants of an instance directly follow it.
    pub instances: Vec<Instance>,
    /// The first region contains the roots. A region precedes those nested in it.
    pub regions: Vec<Region>,
    pub states: Vec<State>,
    /// Sorted by instance, then in declaration order, as is `transitions`.
    pub choices: Vec<Choice>,
    pub transitions: Vec<Transition>,
    /// The storage for the ranges in [`State::outgoing`]. Read it with [`Model::choices_of`].
    pub outgoing: Vec<ChoiceId>,
    pub events: Vec<CompactString>,
    pub requirements: Vec<CompactString>,
    /// Shared variables come first. An initializer reads only variables with a lower index.
    pub variables: Vec<Variable>,
    pub classes: Vec<Class>,
    /// A function calls only functions with a lower index.
    pub functions: Vec<Function>,
    /// The type of each parameter, `let` and loop variable. There is no recursion, so each local
    /// has one slot, which all instances share.
    pub locals: Vec<Type>,
    pub expectations: Vec<Expectation>,
    /// The probabilities as declared in the source.
    pub default_profile: Profile,
    /// The base of a profile has a lower index than the profile.
    pub profiles: Vec<NamedProfile>,
    /// `Some` if the main model is a collaboration.
    pub collaboration: Option<Collaboration>,
    #[doc(hidden)]
    pub instrumentation: Instrumentation,
}

#[derive(Clone, Debug)]
pub struct Root {
    pub instance: InstanceId,
    pub use_case: Option<UseCase>,
}

#[derive(Clone, Debug)]
pub struct UseCase {
    pub name: CompactString,
    /// Preconditions for the tester, including the source text of a block of assignments.
    pub given: Vec<String>,
    /// The assignments of `given`. They run after the shared variables are initialized.
    pub setup: Option<Expr>,
    pub ensures: Vec<Postcondition>,
    /// The time limit, in microseconds.
    pub within: Option<i64>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Postcondition {
    pub text: String,
    /// `None` if the postcondition is only text for the tester.
    pub condition: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Instance {
    /// The prefix of the instance's state names: empty for the main model, `[Checkout]` for a macro
    /// state, `[Fly, Cruise, Radio]` for a region in a use case.
    pub path: Vec<CompactString>,
    /// The name of the instantiated model.
    pub model_name: CompactString,
    pub kind: InstanceKind,
    pub parent: Option<InstanceId>,
    pub region: RegionId,
    /// `Invoke`, the declared states other than macro states, and `End`; not those of nested
    /// instances.
    pub states: IdRange<StateId>,
    pub invoke: StateId,
    /// `None` in a sub-model that is exited only by asynchronous transitions of an enclosing
    /// instance.
    pub end: Option<StateId>,
    pub variables: IdRange<VariableId>,
    /// The `* -> …` transitions that this instance declares.
    pub wildcard_choices: Vec<ChoiceId>,
    /// For a macro state `S`, the parent's `S.* -> …` transitions.
    pub interrupts: Vec<ChoiceId>,
    /// For a macro state, the hooks that the parent declares on it.
    pub hooks: Option<Box<Hooks>>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceKind {
    Root,
    Macro,
    Region,
}

#[derive(Clone, Debug)]
pub struct Region {
    /// The AND-state that contains the region, and the instance that the region runs. `None` for
    /// the top-level region.
    pub owner: Option<(StateId, InstanceId)>,
}

#[derive(Clone, Debug)]
pub struct State {
    /// The unqualified name; see [`Model::state_name`].
    pub name: CompactString,
    pub instance: InstanceId,
    /// The range of [`Model::outgoing`] that holds the state's choices, excluding asynchronous
    /// ones.
    pub outgoing: std::ops::Range<u32>,
    pub hooks: Option<Box<Hooks>>,
    pub and_state: Option<Box<AndState>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct AndState {
    pub regions: Vec<InstanceId>,
    /// The `S.* -> …` transitions, which can fire until all the regions have ended.
    pub interrupts: Vec<ChoiceId>,
}

#[derive(Clone, Debug, Default)]
pub struct Hooks {
    pub entry: Option<Expr>,
    pub exit: Option<Expr>,
    pub invariants: Vec<Expr>,
    pub covers: Vec<RequirementId>,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub source: ChoiceSource,
    /// The declaring instance. For a choice out of `S.End`, that is the parent of `S`.
    pub instance: InstanceId,
    pub pool: Pool,
    pub event: Option<EventId>,
    pub is_fork: bool,
    /// Exactly one transition, unless the choice is a fork.
    pub transitions: IdRange<TransitionId>,
    pub detail: Option<Box<ChoiceDetail>>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChoiceSource {
    State(StateId),
    /// `*` in this instance.
    Anywhere(InstanceId),
    /// `S.*` for a macro state.
    WithinMacro(InstanceId),
    /// `S.*` for an AND-state.
    WithinAnd(StateId),
}

/// A priority level. The choices of a state, and the branches of a fork, form pools whose
/// probabilities each sum to 1. The first pool with an enabled member is used. Asynchronous
/// choices are `Ordinary`, and are not part of any sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Pool {
    Urgent,
    Ordinary,
    Else,
}

#[derive(Clone, Debug, Default)]
pub struct ChoiceDetail {
    pub guard: Option<Expr>,
    /// One implicit guard for each `one_of` that the choice may draw from, which is true if the
    /// collection is not empty. Each guard has the span of its collection.
    pub nonempty_guards: Vec<Expr>,
    /// In evaluation order: the delay (unless it reads a drawn input) and the draws, each after
    /// its dependencies; then computed values; then observed values.
    pub stimuli: Vec<Stimulus>,
}

#[derive(Clone, Debug)]
pub struct Transition {
    pub choice: ChoiceId,
    pub target: StateId,
    /// The pool among the branches of a fork; `Ordinary` outside a fork.
    pub pool: Pool,
    pub detail: Option<Box<TransitionDetail>>,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct TransitionDetail {
    /// `Some` only for a branch of a fork. Any other transition has its guard on its choice.
    pub guard: Option<Expr>,
    pub action: Option<Expr>,
    pub covers: Vec<RequirementId>,
}
