//! Declares the variables that a chart's scripts use, with their names, types and initial values.

use crate::import::chart::{Chart, ROOT, StateKind};
use crate::import::diagnostics::ImportDiagnostics;
use crate::import::names::{NameAllocator, to_identifier};
use crate::import::script::{
    self, Expr, ExprUse, ScriptTranslator, Statement, VariableId, VariableScope,
};
use crate::source::Span;
use crate::syntax::ast;
use compact_str::{CompactString, format_compact};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// Returns the declarations and a translator for the scripts. Setup statements that cannot be
/// initial values are prepended to the action of the initial transition.
pub fn declare_variables(
    chart: &mut Chart,
    names: &mut NameAllocator,
) -> (Vec<ast::Item>, ScriptTranslator) {
    let mut diagnostics = std::mem::take(&mut chart.diagnostics);
    let uses = collect_uses(chart);
    let mut translator = ScriptTranslator {
        names: assign_variable_names(chart, &uses, names),
        types: vec![None; chart.variables.iter().len()],
    };
    script::infer_types(&uses, &mut translator, &mut diagnostics);
    warn_uninitialized_variables(chart, &uses, &mut diagnostics);

    let initial_values = collect_initial_values(&chart.setup);
    let mut declarations: Vec<_> = chart
        .variables
        .iter()
        .enumerate()
        .filter(|(variable, _)| !initial_values.contains_key(variable))
        .filter_map(|(variable, (scope, ..))| {
            let ty = translator.types[variable]?;
            let initial = (*scope != VariableScope::Output).then(|| ty.falsy_value());
            build_declaration(&translator, variable, initial)
        })
        .collect();
    for (&variable, value) in &initial_values {
        let initial =
            diagnostics.ok_or_report(translator.translate_assigned_value(variable, value));
        declarations.extend(build_declaration(&translator, variable, initial));
    }
    declarations.sort_by_key(|declaration| declaration.role == ast::Role::Output);

    let remaining_setup = chart.setup.split_off(initial_values.len());
    let initial_state = chart[ROOT].initial_state;
    for initial_transition in
        chart.transitions.iter_mut().filter(|transition| Some(transition.from) == initial_state)
    {
        initial_transition.action.splice(0..0, remaining_setup.iter().cloned());
    }
    chart.diagnostics = diagnostics;
    let to_item = |declaration| ast::ItemKind::Variable(Box::new(declaration)).into();
    (declarations.into_iter().map(to_item).collect(), translator)
}

/// Declares `variable`, as an output if `initial` is `None`. Returns `None` if it has no inferred
/// type, as when it is unused.
fn build_declaration(
    translator: &ScriptTranslator,
    variable: VariableId,
    initial: Option<ast::Expr>,
) -> Option<ast::Variable> {
    let ty = ast::Name::new(translator.types[variable]?.name());
    Some(ast::Variable {
        role: if initial.is_some() { ast::Role::Var } else { ast::Role::Output },
        name: ast::Name::new(translator.names[variable].clone()),
        ty: Some(ast::Type { kind: ast::TypeKind::Named(ty, Vec::new()), span: Span::DUMMY }),
        initial,
        distribution: None,
        tolerance: None,
        held: None,
    })
}

fn collect_uses(chart: &Chart) -> Vec<ExprUse<'_>> {
    let states = chart.states.iter().filter(|state| state.kind != StateKind::Removed);
    let state_statements = states.flat_map(|state| state.entry.iter().chain(&state.exit));
    let transition_statements = chart.transitions.iter().flat_map(|transition| &transition.action);
    let mut uses = Vec::new();
    for statement in chart.setup.iter().chain(state_statements).chain(transition_statements) {
        statement.visit_expressions(&mut |variable, value| uses.push((variable, value)));
    }
    let guards = chart.transitions.iter().flat_map(|transition| &transition.guard);
    uses.extend(guards.map(|guard| (None, guard)));
    uses
}

/// Returns the emitted names, indexed by `VariableId`. A model-scoped variable whose name is not
/// unique is prefixed with the name of its GraphWalker model.
fn assign_variable_names(
    chart: &Chart,
    uses: &[ExprUse],
    names: &mut NameAllocator,
) -> Vec<CompactString> {
    let mut is_used = vec![false; chart.variables.iter().len()];
    for (assigned, value) in uses {
        value.read_variables().chain(*assigned).for_each(|variable| is_used[variable] = true);
    }
    let variables = || chart.variables.iter().zip(&is_used);
    let mut name_counts = FxHashMap::<&str, usize>::default();
    for ((_, name, _), _) in variables().filter(|(_, used)| **used) {
        *name_counts.entry(name).or_default() += 1;
    }
    let assign_name = |((scope, name, _), used): ((&VariableScope, &str, Span), &bool)| {
        let preferred_name = match scope {
            _ if !used => return CompactString::default(),
            VariableScope::Activity(_) => format_compact!("in_{name}"),
            VariableScope::Model(_, model) if name_counts[name] > 1 => {
                format_compact!("{model}_{name}")
            }
            _ => name.into(),
        };
        names.allocate_unique(&to_identifier(&preferred_name))
    };
    variables().map(assign_name).collect()
}

/// Returns the leading assignments of `setup` that can become initial values: each is the first to
/// its variable, and reads only variables that are assigned before it.
fn collect_initial_values(setup: &[Statement]) -> IndexMap<VariableId, &Expr> {
    let mut initial_values = IndexMap::new();
    for statement in setup {
        match statement {
            Statement::Assign(variable, value)
                if !initial_values.contains_key(variable)
                    && value.read_variables().all(|read| initial_values.contains_key(&read)) =>
            {
                initial_values.insert(*variable, value);
            }
            _ => break,
        }
    }
    initial_values
}

/// Warns about variables that may be read before assignment. JavaScript throws an error there,
/// whereas the imported model reads a default value.
fn warn_uninitialized_variables(
    chart: &Chart,
    uses: &[ExprUse],
    diagnostics: &mut ImportDiagnostics,
) {
    let variable_count = chart.variables.iter().len();
    let (mut is_read, mut is_assigned, mut is_initialized) =
        (vec![false; variable_count], vec![false; variable_count], vec![false; variable_count]);
    for (assigned, value) in uses {
        value.read_variables().for_each(|read| is_read[read] = true);
        assigned.iter().for_each(|&variable| is_assigned[variable] = true);
    }
    let initial_transitions = chart
        .transitions
        .iter()
        .filter(|transition| Some(transition.from) == chart[ROOT].initial_state);
    let initial_statements = initial_transitions
        .flat_map(|transition| transition.action.iter().chain(&chart[transition.to].entry));
    for statement in chart.setup.iter().chain(initial_statements) {
        if let Statement::Assign(variable, value) = statement {
            is_initialized[*variable] |= value.read_variables().all(|read| read != *variable);
        }
    }
    let find_uninitialized = |is_ever_assigned: bool| -> Vec<_> {
        chart
            .variables
            .iter()
            .enumerate()
            .filter(|(_, (scope, ..))| {
                matches!(scope, VariableScope::Shared | VariableScope::Model(..))
            })
            .filter(|&(id, _)| {
                is_read[id] && !is_initialized[id] && is_assigned[id] == is_ever_assigned
            })
            .map(|(_, (_, name, span))| (name.to_owned(), span))
            .collect()
    };
    let hint = "if test code sets it, make it `observed` or an `input` in the imported model";
    diagnostics.warn_with_list(
        "never assigned, so initialized to false, 0 or \"\"",
        &find_uninitialized(false),
        hint,
    );
    let hint = "assign the variable an initial value";
    diagnostics.warn_with_list(
        "not assigned at the start, so initialized to false, 0 or \"\"",
        &find_uninitialized(true),
        hint,
    );
}
