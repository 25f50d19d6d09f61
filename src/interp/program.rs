//! Compiles the expressions of a model. The result is independent of the profile.

use super::domain::Sampler;
use super::stimulus_order::StimulusOrder;
use crate::eval::{CompiledExpr, Compiler, Effect, FrameLayout, Predicate, Slot};
use crate::ir::*;
use crate::source::Span;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::sync::OnceLock;

/// A compiled model. It borrows the model or, to be stored, owns it.
pub struct Program<'m> {
    model: Cow<'m, Model>,
    pub(super) layout: FrameLayout,
    pub(super) states: Vec<StateCode>,
    pub(super) choices: Vec<ChoiceCode>,
    pub(super) transitions: Vec<TransitionCode>,
    /// Indexed by `InstanceId`: the hooks of the macro state.
    pub(super) instances: Vec<Option<Box<HookCode>>>,
    pub(super) variables: Vec<VariableCode>,
    pub(super) classes: Vec<Sampler>,
    pub(super) use_cases: Vec<UseCaseCode>,
    pub(super) shared_variables: IdRange<VariableId>,
    pub(super) held_outputs: Vec<VariableId>,
    /// The number of variables that have a [`VariableCode::value_flag_index`].
    pub(super) value_flag_count: usize,
    /// `None` in a program that logs comparisons, so that a goal does not change the log.
    pub(super) probes: Option<Box<ProbeCode>>,
    /// Indexed by `EventId`: whether several regions have the event, and so may take it together.
    pub(super) is_synchronized_event: Vec<bool>,
    pub(super) stimulus_order: StimulusOrder,
    pub(super) has_invariants: bool,
    /// The number in the first placeholder for an observed value. `None` if the model needs none.
    pub(super) first_placeholder: Option<i64>,
    assigned_variables: OnceLock<FxHashSet<VariableId>>,
}

pub(super) struct StateCode {
    pub hooks: Option<Box<HookCode>>,
    pub is_decision: bool,
    /// Some choice of the state is outside the ordinary pool.
    pub has_special_pools: bool,
    /// All the state's own choices are always enabled.
    pub is_always_enabled: bool,
    /// An asynchronous choice of the state's region may be in scope.
    pub is_interruptible: bool,
    /// The state, or an enclosing state, has an invariant.
    pub has_invariants: bool,
}

pub(super) struct HookCode {
    pub entry: Option<Effect>,
    pub exit: Option<Effect>,
    pub invariants: Vec<(Predicate, Span)>,
}

pub(super) struct ChoiceCode {
    pub guard: Option<Predicate>,
    pub stimuli: Box<[StimulusCode]>,
    /// The only transition and its target, if firing the choice only runs an action and changes the
    /// state.
    pub simple_transition: Option<(TransitionId, StateId)>,
}

pub(super) enum StimulusCode {
    Wait(Box<Sampler>),
    Compute(CompiledExpr),
    /// A drawn or observed variable, whose code is in its [`VariableCode`].
    Draw,
}

pub(super) struct TransitionCode {
    pub guard: Option<Predicate>,
    pub action: Option<Effect>,
}

pub(super) struct VariableCode {
    pub slot: Slot,
    pub initial: Option<CompiledExpr>,
    /// The [`Type::default_value`] of the variable's type.
    pub zero: Value,
    /// The slot of each part's [`InputPart::local`].
    pub parts: Vec<Option<Slot>>,
    /// The code of [`Distribution::constructor`].
    pub assemble: Option<CompiledExpr>,
    /// The index of the flag that says whether the variable has a value. The held outputs have the
    /// first flags, in order, and the uninitialized variables that probes read have the others.
    pub value_flag_index: Option<usize>,
}

#[derive(Default)]
pub(super) struct UseCaseCode {
    pub setup: Option<Effect>,
    pub ensures: Vec<Option<Predicate>>,
}

/// The compiled checks of each site.
pub(super) struct ProbeCode {
    pub checks: FxHashMap<ProbeSite, Vec<CheckCode>>,
    pub measures_mcdc: bool,
}

pub(super) struct CheckCode {
    pub probe: ProbeId,
    pub condition: Predicate,
    /// The variables without an initial value that an instance's check reads.
    pub uninitialized_variables: Vec<VariableId>,
}

impl<'m> Program<'m> {
    pub fn new(model: &'m Model) -> Program<'m> {
        Program::compile(Cow::Borrowed(model), false)
    }

    pub fn from_owned(model: Model) -> Program<'m> {
        Program::compile(Cow::Owned(model), false)
    }

    /// Compiles a slower program for [`super::Machine::take_comparisons`]. Its configurations are
    /// interchangeable with those of an ordinary program.
    pub fn with_comparison_log(model: &'m Model) -> Program<'m> {
        Program::compile(Cow::Borrowed(model), true)
    }

    fn compile(source: Cow<'m, Model>, logs_comparisons: bool) -> Program<'m> {
        let model = &*source;
        let compiler = &mut Compiler::for_model(model);
        compiler.logs_comparisons = logs_comparisons;
        let held_outputs: Vec<VariableId> =
            model.variable_ids().filter(|&id| model[id].is_held).collect();
        let probed_variables = (model.instrumentation.list_holds_checks())
            .flat_map(|check| list_uninitialized_variables(model, check));
        let flagged_variables: IndexSet<VariableId> =
            held_outputs.iter().copied().chain(probed_variables).collect();
        let shared_count = model.variables.partition_point(|variable| variable.instance.is_none());
        let is_synchronized_event = find_synchronized_events(model);
        let has_invariants = model.all_hooks().any(|hooks| !hooks.invariants.is_empty());
        let mut program = Program {
            states: compile_states(model, compiler),
            choices: model.choices.iter().map(|choice| ChoiceCode::new(choice, compiler)).collect(),
            transitions: model
                .transitions
                .iter()
                .map(|transition| TransitionCode {
                    guard: transition.guard().map(|guard| compiler.compile_predicate([guard])),
                    action: transition.action().map(|action| compiler.compile_effect(action)),
                })
                .collect(),
            instances: model
                .instances
                .iter()
                .map(|instance| HookCode::new(&instance.hooks, compiler))
                .collect(),
            variables: model
                .variable_ids()
                .map(|id| {
                    VariableCode::new(model, id, flagged_variables.get_index_of(&id), compiler)
                })
                .collect(),
            classes: model
                .classes
                .iter()
                .map(|class| Sampler::new(&class.sample, compiler))
                .collect(),
            use_cases: model.roots.iter().map(|root| UseCaseCode::new(root, compiler)).collect(),
            probes: (!logs_comparisons).then(|| ProbeCode::new(model, compiler)).flatten(),
            value_flag_count: flagged_variables.len(),
            layout: compiler.layout().clone(),
            shared_variables: IdRange::new(0..shared_count),
            held_outputs,
            stimulus_order: StimulusOrder::new(model, &is_synchronized_event),
            is_synchronized_event,
            has_invariants,
            first_placeholder: compute_first_placeholder(model),
            assigned_variables: OnceLock::new(),
            model: source,
        };
        for choice in (0..program.choices.len()).map(ChoiceId::from_index) {
            program.choices[choice.index()].simple_transition =
                program.find_simple_transition(&program.model[choice]);
        }
        program
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Returns the model for additions to which no compiled code refers, such as the local
    /// variables of an expression for [`super::Machine::evaluate`].
    pub fn model_mut(&mut self) -> &mut Model {
        self.model.to_mut()
    }

    /// Returns `true` if some action of the model may assign to `variable`.
    pub(super) fn is_assigned(&self, variable: VariableId) -> bool {
        let collect_assigned =
            || self.model.expressions().flat_map(Expr::written_variables).collect();
        self.assigned_variables.get_or_init(collect_assigned).contains(&variable)
    }

    fn find_simple_transition(&self, choice: &Choice) -> Option<(TransitionId, StateId)> {
        let model = self.model();
        let ChoiceSource::State(source) = choice.source else {
            return None;
        };
        let transition = choice.transitions.get(0);
        let target = model[transition].target;
        let has_no_side_effects = |state: StateId| {
            let instance = model[state].instance;
            let changes_instance = instance != choice.instance;
            let has_setup =
                || model[instance].hooks.is_some() || !model[instance].variables.is_empty();
            model[state].hooks.is_none()
                && model[state].and_state.is_none()
                && !(changes_instance && has_setup())
        };
        let is_simple = !choice.is_fork
            && choice.stimuli().is_empty()
            && model.region_of(source) == RegionId(0)
            && has_no_side_effects(source)
            && has_no_side_effects(target)
            && !self.states[target.index()].has_invariants
            && self.held_outputs.is_empty();
        is_simple.then_some((transition, target))
    }
}

fn compile_states(model: &Model, compiler: &mut Compiler) -> Vec<StateCode> {
    let has_invariant = |hooks: &Option<Box<Hooks>>| {
        hooks.as_ref().is_some_and(|hooks| !hooks.invariants.is_empty())
    };
    let propagate_to_children = |predicate: &dyn Fn(&Instance) -> bool| -> Vec<bool> {
        let mut flags: Vec<bool> = Vec::new();
        for instance in &model.instances {
            flags.push(
                predicate(instance) || instance.parent.is_some_and(|parent| flags[parent.index()]),
            );
        }
        flags
    };
    let is_interruptible = propagate_to_children(&|instance| {
        !instance.wildcard_choices.is_empty() || !instance.interrupts.is_empty()
    });
    let has_invariants = propagate_to_children(&|instance| has_invariant(&instance.hooks));
    let compile_state = |id: StateId| StateCode {
        hooks: HookCode::new(&model[id].hooks, compiler),
        is_decision: model.is_decision(id),
        has_special_pools: model
            .choices_of(id)
            .iter()
            .any(|&choice| model[choice].pool != Pool::Ordinary),
        is_always_enabled: model[id].and_state.is_none()
            && model.choices_of(id).iter().map(|&choice| &model[choice]).all(|choice| {
                choice.pool == Pool::Ordinary && choice.conditions().next().is_none()
            }),
        is_interruptible: is_interruptible[model[id].instance.index()],
        has_invariants: has_invariants[model[id].instance.index()]
            || has_invariant(&model[id].hooks),
    };
    model.state_ids().map(compile_state).collect()
}

fn find_synchronized_events(model: &Model) -> Vec<bool> {
    let mut is_synchronized_event = vec![false; model.events.len()];
    let mut first_region = vec![None; model.events.len()];
    for choice in &model.choices {
        let region = model[choice.instance].region;
        if let Some(event) = choice.event.filter(|_| region != RegionId(0)) {
            is_synchronized_event[event.index()] |=
                *first_region[event.index()].get_or_insert(region) != region;
        }
    }
    is_synchronized_event
}

/// Returns the number in the first placeholder, or `None` if the model needs none. A placeholder
/// must differ from every value in the test, so the numbers start above the model's constants, and
/// a walk advances them past each number that it draws.
fn compute_first_placeholder(model: &Model) -> Option<i64> {
    if !model.variables.iter().any(Variable::needs_placeholder) {
        return None;
    }
    let mut max_number = 0;
    for root in model.expressions() {
        root.walk(&mut |expr| {
            max_number = expr.as_constant().map_or(0, find_max_number).max(max_number)
        });
    }
    Some(10i64.pow(max_number.checked_ilog10().map_or(0, |digits| digits + 1)) + 1)
}

/// Returns the maximum `int` or `float` in `value`, truncated, or 0 if it has none. A number that
/// is too large to collide with a placeholder counts as 0.
pub(super) fn find_max_number(value: &Value) -> i64 {
    const MAX_COLLIDING_NUMBER: f64 = 1e15;
    let find_max_of =
        |values: &mut dyn Iterator<Item = &Value>| values.map(find_max_number).max().unwrap_or(0);
    match value {
        Value::Int(_) | Value::Float(_) => {
            value.as_f64().filter(|number| *number < MAX_COLLIDING_NUMBER).unwrap_or(0.0) as i64
        }
        Value::Map(map) => find_max_of(&mut map.keys().chain(map.values())),
        other => find_max_of(&mut other.items().iter()),
    }
}

impl HookCode {
    fn new(hooks: &Option<Box<Hooks>>, compiler: &mut Compiler) -> Option<Box<HookCode>> {
        let hooks = hooks.as_ref()?;
        Some(Box::new(HookCode {
            entry: hooks.entry.as_ref().map(|entry| compiler.compile_effect(entry)),
            exit: hooks.exit.as_ref().map(|exit| compiler.compile_effect(exit)),
            invariants: hooks
                .invariants
                .iter()
                .map(|invariant| (compiler.compile_predicate([invariant]), invariant.span))
                .collect(),
        }))
    }
}

impl ChoiceCode {
    fn new(choice: &Choice, compiler: &mut Compiler) -> ChoiceCode {
        let stimuli = choice.stimuli().iter().map(|stimulus| match stimulus {
            Stimulus::Wait(sample) => StimulusCode::Wait(Box::new(Sampler::new(sample, compiler))),
            Stimulus::Compute(_, value) => StimulusCode::Compute(compiler.compile_value(value)),
            Stimulus::Draw(_) | Stimulus::Observe(_) => StimulusCode::Draw,
        });
        ChoiceCode {
            stimuli: stimuli.collect(),
            guard: choice
                .conditions()
                .next()
                .map(|_| compiler.compile_predicate(choice.conditions())),
            simple_transition: None,
        }
    }
}

impl VariableCode {
    fn new(
        model: &Model,
        id: VariableId,
        value_flag_index: Option<usize>,
        compiler: &mut Compiler,
    ) -> VariableCode {
        let variable = &model[id];
        let assemble = variable
            .distribution
            .as_ref()
            .and_then(|distribution| distribution.constructor.as_ref());
        VariableCode {
            slot: compiler.layout().slot(id),
            initial: variable.initial.as_ref().map(|initial| compiler.compile_value(initial)),
            zero: variable.ty.default_value(),
            parts: variable
                .parts()
                .iter()
                .map(|part| part.local.map(|local| compiler.allocate_local(local)))
                .collect(),
            assemble: assemble.map(|assemble| compiler.compile_value(assemble)),
            value_flag_index,
        }
    }
}

impl UseCaseCode {
    fn new(root: &Root, compiler: &mut Compiler) -> UseCaseCode {
        root.use_case.as_ref().map_or_else(UseCaseCode::default, |use_case| UseCaseCode {
            setup: use_case.setup.as_ref().map(|setup| compiler.compile_effect(setup)),
            ensures: use_case
                .ensures
                .iter()
                .map(|ensures| {
                    ensures
                        .condition
                        .as_ref()
                        .map(|condition| compiler.compile_predicate([condition]))
                })
                .collect(),
        })
    }
}

impl ProbeCode {
    /// Returns `None` if `model` has no probes.
    fn new(model: &Model, compiler: &mut Compiler) -> Option<Box<ProbeCode>> {
        let mut checks: FxHashMap<ProbeSite, Vec<CheckCode>> = FxHashMap::default();
        for (id, probe) in model.instrumentation.list_probes() {
            for check in &probe.checks {
                checks.entry(check.site).or_default().push(CheckCode {
                    probe: id,
                    condition: compiler.compile_predicate([&check.condition]),
                    uninitialized_variables: list_uninitialized_variables(model, check),
                });
            }
        }
        let measures_mcdc = model.instrumentation.measures_mcdc;
        (!checks.is_empty()).then(|| Box::new(ProbeCode { checks, measures_mcdc }))
    }
}

/// Returns the variables that `check` reads and that may be unassigned. The check of a guard has
/// none, because the checker proves that a guard's variables are assigned.
fn list_uninitialized_variables(model: &Model, check: &ProbeCheck) -> Vec<VariableId> {
    let mut variables = check.condition.read_variables();
    let is_guard = !matches!(check.site, ProbeSite::Instance(_));
    variables.retain(|&id| !is_guard && model[id].initial.is_none());
    variables
}
