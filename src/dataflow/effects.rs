//! Lists the code that a step runs, in the interpreter's order, for the static analyses.

use crate::ir::*;

#[derive(Clone, Copy)]
pub enum StepEffect<'m> {
    Run(&'m Expr),
    /// Gives a variable its initial value.
    Initialize(VariableId),
}

impl<'m> StepEffect<'m> {
    pub fn expr(self, model: &'m Model) -> Option<&'m Expr> {
        match self {
            StepEffect::Run(expr) => Some(expr),
            StepEffect::Initialize(variable) => model[variable].initial.as_ref(),
        }
    }
}

/// Returns the variables that `expr` reads, and the clock if it reads `now`.
pub fn find_read_slots(model: &Model, expr: &Expr) -> Vec<VariableSlot> {
    let mut slots: Vec<VariableSlot> =
        expr.read_variables().iter().map(|variable| variable.0).collect();
    let mut reads_clock = false;
    expr.walk(&mut |subexpr| reads_clock |= matches!(subexpr.kind, ExprKind::Now));
    slots.extend(reads_clock.then(|| model.clock_slot()));
    slots
}

/// The initializers and setup actions that run before a test's first step.
pub fn start_effects(model: &Model, root: RootId) -> impl Iterator<Item = StepEffect<'_>> {
    let shared = model.variable_ids().take_while(|&id| model[id].instance.is_none());
    let setup = model[root].use_case.iter().flat_map(|case| &case.setup);
    let instance_variables = model[model[root].instance].variables.iter();
    shared
        .map(StepEffect::Initialize)
        .chain(setup.map(StepEffect::Run))
        .chain(instance_variables.map(StepEffect::Initialize))
}

/// The exit actions, action and [`entry_effects`] of `transition` when it leaves `from`. The
/// effects of the regions of a source or target AND-state are omitted.
pub fn transition_effects(
    model: &Model,
    from: StateId,
    transition: TransitionId,
) -> impl Iterator<Item = StepEffect<'_>> {
    let transition_instance = model[model[transition].choice].instance;
    let exited_hooks = model
        .enclosing_instances(model[from].instance)
        .take_while(move |&instance| instance != transition_instance)
        .map(|instance| &model[instance].hooks);
    let exit_actions = std::iter::once(&model[from].hooks)
        .chain(exited_hooks)
        .filter_map(|hooks| hooks.as_ref()?.exit.as_ref());
    exit_actions
        .chain(model[transition].action())
        .map(StepEffect::Run)
        .chain(entry_effects(model, model[transition].target))
}

/// The entry action of `state`. For an `Invoke`, it is preceded by the entry action and the
/// variable initializers of the state's instance.
pub fn entry_effects(model: &Model, state: StateId) -> impl Iterator<Item = StepEffect<'_>> {
    fn entry_action(hooks: &Option<Box<Hooks>>) -> Option<StepEffect<'_>> {
        hooks.as_ref()?.entry.as_ref().map(StepEffect::Run)
    }
    let started_instance =
        Some(&model[model[state].instance]).filter(|instance| instance.invoke == state);
    let setup = started_instance.into_iter().flat_map(|instance| {
        let variables = instance.variables.iter().map(StepEffect::Initialize);
        entry_action(&instance.hooks).into_iter().chain(variables)
    });
    setup.chain(entry_action(&model[state].hooks))
}

/// The choices that must all be disabled for `choice` to be enabled.
pub fn higher_priority_choices(model: &Model, choice: ChoiceId) -> impl Iterator<Item = ChoiceId> {
    let siblings = match model[choice].source {
        ChoiceSource::State(state) if model[choice].pool != Pool::Urgent => model.choices_of(state),
        _ => &[],
    };
    siblings.iter().copied().filter(move |&other| model[other].pool < model[choice].pool)
}

/// The branches of the same fork that must all be disabled for `branch` to be enabled.
pub fn higher_priority_branches(
    model: &Model,
    branch: TransitionId,
) -> impl Iterator<Item = TransitionId> {
    let siblings = model[model[branch].choice].transitions.iter();
    siblings.filter(move |&other| model[other].pool < model[branch].pool)
}
