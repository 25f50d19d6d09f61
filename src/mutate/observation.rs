//! The treatment of `observed` values, which the system chooses.
//!
//! `expect reported == value` determines what a system reports, so it becomes an assignment to a
//! generated output. Any other value is taken from the test. If it can decide a condition, a system
//! that reports another value may avoid a fault, so later kills are conditional.

use crate::dataflow::Relevance;
use crate::ir::*;
use crate::source::Span;
use rustc_hash::FxHashMap;

/// Replaces each `reported == value` in an `expect` by an assignment to a generated output, if the
/// step observes `reported` and has not read it before.
pub(super) fn convert_expectations(model: &mut Model) {
    let mut converter = ExpectationConverter {
        unread_variables: Vec::new(),
        outputs: FxHashMap::default(),
        variables: &mut model.variables,
    };
    for transition in &mut model.transitions {
        let Some(action) = transition.detail.as_mut().and_then(|detail| detail.action.as_mut())
        else {
            continue;
        };
        let stimuli = model.choices[transition.choice.index()].stimuli().iter();
        let observations = stimuli.filter(|stimulus| matches!(stimulus, Stimulus::Observe(_)));
        converter.unread_variables =
            observations.filter_map(Stimulus::draw).map(|draw| draw.variable).collect();
        if !converter.unread_variables.is_empty() {
            converter.convert_expr(action, false);
        }
    }
}

struct ExpectationConverter<'a> {
    /// The variables that the current step observes, and that its action has not yet read.
    unread_variables: Vec<VariableId>,
    /// The generated output of each observed variable.
    outputs: FxHashMap<VariableId, VariableId>,
    variables: &'a mut Vec<Variable>,
}

impl ExpectationConverter<'_> {
    /// `is_required` is `true` if `expr` is the condition of an `expect`, or a conjunct of one.
    fn convert_expr(&mut self, expr: &mut Expr, is_required: bool) {
        if is_required && let Some((observed, value)) = self.match_equation(expr) {
            let place =
                Place { root: PlaceRoot::Variable(self.get_output(observed)), path: vec![] };
            let assignment = ExprKind::Assign(Box::new(place), Box::new(value.clone()));
            expr.kind = ExprKind::Block(vec![
                Expr::new(assignment, Type::unit(), expr.span),
                Expr::new(ExprKind::Constant(Value::Bool(true)), Type::Bool, Span::DUMMY),
            ]);
            return;
        }
        let are_children_required = match expr.kind {
            ExprKind::Variable(variable) => {
                return self.unread_variables.retain(|&unread| unread != variable);
            }
            ExprKind::Expect(..) => true,
            ExprKind::Apply(Operator::And, _) => is_required,
            _ => false,
        };
        expr.for_each_child_mut(&mut |child| self.convert_expr(child, are_children_required));
    }

    /// Returns `observed` and `value` if `expr` is `observed == value`, in either order, where
    /// `observed` is in `unread_variables` and `value` reads none of those.
    fn match_equation<'e>(&self, expr: &'e Expr) -> Option<(VariableId, &'e Expr)> {
        let (Operator::Equal, left, right) = expr.as_comparison()? else {
            return None;
        };
        let is_unread = |variable: &VariableId| self.unread_variables.contains(variable);
        [(left, right), (right, left)].into_iter().find_map(|(side, value)| match side.kind {
            ExprKind::Variable(observed)
                if is_unread(&observed) && !value.read_variables().iter().any(is_unread) =>
            {
                Some((observed, value))
            }
            _ => None,
        })
    }

    fn get_output(&mut self, observed: VariableId) -> VariableId {
        *self.outputs.entry(observed).or_insert_with(|| {
            let Variable { name, ty, .. } = self.variables[observed.index()].clone();
            add_variable(self.variables, &name, VariableRole::Output, ty)
        })
    }
}

/// Adds a variable that has no span, and that the interpreter never initializes.
pub(super) fn add_variable(
    variables: &mut Vec<Variable>,
    name: &str,
    role: VariableRole,
    ty: Type,
) -> VariableId {
    variables.push(Variable {
        name: name.into(),
        role,
        ty,
        instance: Some(InstanceId(0)),
        initial: None,
        distribution: None,
        tolerance: None,
        is_held: false,
        span: Span::DUMMY,
    });
    VariableId::from_index(variables.len() - 1)
}

/// Returns the observed variables on which a guard, an `if`, a `match` or an argument of a function
/// call in `system` depends, other than through the length of a collection.
pub(super) fn find_decisive_variables(system: &Model) -> Vec<VariableId> {
    fn replace_lengths(expr: &mut Expr) {
        match expr.kind {
            ExprKind::Apply(Operator::Len, _) => expr.kind = ExprKind::Constant(Value::Int(0)),
            _ => expr.for_each_child_mut(&mut replace_lengths),
        }
    }
    let is_observed = |&id: &VariableId| system[id].role == VariableRole::Observed;
    if !system.variable_ids().any(|id| is_observed(&id)) {
        return Vec::new();
    }
    let mut model = system.clone();
    list_system_code(&mut model).into_iter().for_each(replace_lengths);
    let details = model.choices.iter_mut().flat_map(|choice| &mut choice.detail);
    details.for_each(|detail| detail.nonempty_guards.clear());
    let mut conditions = Vec::new();
    for root in model.expressions() {
        root.walk(&mut |expr| match &expr.kind {
            ExprKind::Cases(cases, _) => conditions.extend(cases.iter().map(|case| &case.0)),
            ExprKind::Call(_, arguments) => conditions.extend(arguments),
            _ => {}
        });
    }
    let relevance = Relevance::from_guards(&model, &conditions);
    system.variable_ids().filter(is_observed).filter(|id| relevance.is_relevant(id.0)).collect()
}

/// Returns the code that describes the system: guards, actions, hooks, initializers and functions.
/// The rest describes the tester: distributions, delays, computed arguments and use cases.
pub(super) fn list_system_code(model: &mut Model) -> Vec<&mut Expr> {
    let choice_details = model.choices.iter_mut().flat_map(|choice| &mut choice.detail);
    let mut code: Vec<&mut Expr> = choice_details.flat_map(|detail| &mut detail.guard).collect();
    for detail in model.transitions.iter_mut().flat_map(|transition| &mut transition.detail) {
        let TransitionDetail { guard, action, .. } = &mut **detail;
        code.extend(guard.iter_mut().chain(action));
    }
    let state_hooks = model.states.iter_mut().map(|state| &mut state.hooks);
    let macro_hooks = model.instances.iter_mut().map(|instance| &mut instance.hooks);
    for hooks in state_hooks.chain(macro_hooks).flatten() {
        let Hooks { entry, exit, .. } = &mut **hooks;
        code.extend(entry.iter_mut().chain(exit));
    }
    code.extend(model.variables.iter_mut().flat_map(|variable| &mut variable.initial));
    code.extend(model.functions.iter_mut().map(|function| &mut function.body));
    code
}
