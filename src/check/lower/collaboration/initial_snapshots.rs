//! Finds initial values of an object's variables that satisfy a state's invariant, by generate and
//! test over combinations of candidates.

use super::candidates::CandidateGenerator;
use super::chart::StateChart;
use super::top_level_values::InitialValues;
use crate::check::lower::template::Template;
use crate::eval::{Compiler, Frame};
use crate::ir::*;
use indexmap::IndexSet;

/// The maximum number of value combinations that are tested for one state.
const MAX_TRIED_COMBINATIONS: usize = 50_000;
/// The maximum number of snapshots that are kept for one state.
const MAX_SNAPSHOTS: usize = 2_000;

pub struct SnapshotFinder<'a> {
    declared: &'a Model,
    template: &'a Template,
    top_level_values: &'a InitialValues<'a>,
    variables: &'a [VariableId],
    /// Parallel to `variables`: the initial or default value of each, followed by generated
    /// candidates if the variable is in `relevant`.
    candidates: Vec<Vec<Value>>,
    /// The variables whose values can determine which transition fires.
    control_relevant: IndexSet<VariableId>,
    /// `control_relevant`, and the variables that can determine whether an invariant holds.
    relevant: IndexSet<VariableId>,
}

/// Snapshots that satisfy the invariant of `state`, at most [`MAX_SNAPSHOTS`]. A snapshot is a
/// record of an object's state and its `var`s.
pub struct StateSnapshots {
    pub state: StateId,
    pub snapshots: Vec<Value>,
    /// `true` if `snapshots` has every combination of values that the control-relevant variables
    /// can have in `state`, or the class has no such variable.
    pub is_exhaustive: bool,
}

/// The values of `dependents` depend on those of `inputs`.
struct Dependency {
    dependents: Vec<VariableId>,
    inputs: Vec<VariableId>,
}

impl<'a> SnapshotFinder<'a> {
    /// `external_exprs` are expressions outside the class whose constants also yield candidates.
    /// `externally_relevant` are the variables through which the class may affect control flow
    /// outside it.
    pub fn new(
        declared: &'a Model,
        chart: &'a StateChart,
        top_level_values: &'a InitialValues<'a>,
        external_exprs: &[&Expr],
        externally_relevant: Vec<VariableId>,
    ) -> SnapshotFinder<'a> {
        let (template, variables) = (&chart.template, &chart.variables[..]);
        let (guards, actions) = (Vec::from_iter(chart.guards()), Vec::from_iter(chart.actions()));
        let invariants = Vec::from_iter(chart.hooks().flat_map(|hooks| &hooks.invariants));
        let exprs = [&guards[..], &invariants, &actions, external_exprs].concat();
        let top_level_readers = exprs.iter().filter(|expr| top_level_values.is_read_by(expr));
        let substituted: Vec<Expr> =
            top_level_readers.map(|expr| top_level_values.substitute_values(expr)).collect();
        let generator = CandidateGenerator::from_constants_in(
            exprs.into_iter().chain(&substituted),
            &declared.functions,
        );
        let dependencies = collect_dependencies(declared, &actions, &invariants);
        let control_relevant = compute_backward_slice(
            guards.iter().flat_map(|guard| guard.read_variables()).chain(externally_relevant),
            &dependencies,
        );
        let invariant_reads = invariants.iter().flat_map(|invariant| invariant.read_variables());
        let relevant = compute_backward_slice(
            invariant_reads.chain(control_relevant.iter().copied()),
            &dependencies,
        );
        let initial = top_level_values.extend_with(variables.iter().copied());
        let candidates = variables.iter().map(|id| {
            let (ty, initial_value) = (&declared[*id].ty, initial.value(*id).cloned());
            let mut values = IndexSet::from([initial_value.unwrap_or_else(|| ty.default_value())]);
            values.extend(if relevant.contains(id) {
                generator.generate_values(ty)
            } else {
                Vec::new()
            });
            values.into_iter().collect()
        });
        SnapshotFinder {
            declared,
            template,
            top_level_values,
            variables,
            candidates: candidates.collect(),
            control_relevant,
            relevant,
        }
    }

    /// Returns `true` if the invariant of `state` reads a top-level `var`, in which case the
    /// invariant may hold later even if it cannot hold during setup.
    pub fn depends_on_top_level(&self, state: StateId) -> bool {
        self.invariants(state).any(|invariant| self.top_level_values.is_read_by(invariant))
    }

    fn invariants(&self, state: StateId) -> impl Iterator<Item = &Expr> {
        let hooks = &self.template.states[state.index()].hooks;
        hooks.iter().flat_map(|hooks| &hooks.invariants)
    }

    pub fn find_snapshots(&self, state: StateId) -> StateSnapshots {
        let invariants = Vec::from_iter(
            self.invariants(state)
                .map(|invariant| self.top_level_values.substitute_values(invariant)),
        );
        let mut terms: Vec<&Expr> = invariants.iter().flat_map(split_conjuncts).collect();
        // A conjunct that reads a variable outside the snapshot, such as an input, is checked
        // during the test instead.
        terms.retain(|term| term.read_variables().iter().all(|read| self.variables.contains(read)));
        let mut compiler = Compiler::for_model(self.declared);
        let unary_predicates = self.variables.iter().map(|&id| {
            compiler.compile_predicate(
                terms.iter().copied().filter(|term| term.read_variables() == [id]),
            )
        });
        let unary_predicates: Vec<_> = unary_predicates.collect();
        let joint_predicate = compiler.compile_predicate(terms.iter().copied());
        let slots: Vec<_> = self.variables.iter().map(|&id| compiler.layout().slot(id)).collect();
        let mut frame = Frame::new(compiler.layout());

        let (mut ranges, mut is_exhaustive) = (self.candidates.clone(), true);
        for (range, &id) in
            ranges.iter_mut().zip(self.variables).filter(|(_, id)| self.relevant.contains(*id))
        {
            match find_integer_bounds(id, &terms).filter(|_| self.declared[id].ty == Type::Int) {
                Some(bounds) => *range = bounds.map(Value::Int).collect(),
                None if !self.control_relevant.contains(&id) => {}
                None => is_exhaustive &= matches!(self.declared[id].ty, Type::Bool | Type::Enum(_)),
            }
        }
        for ((range, &slot), predicate) in ranges.iter_mut().zip(&slots).zip(&unary_predicates) {
            range.retain(|value| {
                frame.set(slot, value.clone());
                predicate.evaluate(&mut frame) == Ok(true)
            });
        }
        is_exhaustive &= count_combinations(&ranges) <= MAX_TRIED_COMBINATIONS;
        truncate_ranges(&mut ranges);

        let mut snapshots: Vec<Value> = Vec::new();
        for mut combination_index in 0..count_combinations(&ranges) {
            let mut fields = vec![Value::Variant(state.0)];
            for (range, &slot) in ranges.iter().zip(&slots) {
                fields.push(range[combination_index % range.len()].clone());
                frame.set(slot, range[combination_index % range.len()].clone());
                combination_index /= range.len();
            }
            if joint_predicate.evaluate(&mut frame) == Ok(true) {
                snapshots.push(Value::tuple(fields));
            }
        }
        // Only every `stride`-th snapshot is kept. A stride that is coprime with all range lengths
        // lets every variable still vary.
        let is_coprime = |&stride: &usize| {
            ranges.iter().all(|range| {
                (2..=stride).all(|factor| stride % factor != 0 || range.len() % factor != 0)
            })
        };
        let stride =
            (snapshots.len().div_ceil(MAX_SNAPSHOTS).max(1)..).find(is_coprime).unwrap_or(1);
        let has_control_relevant =
            self.variables.iter().any(|id| self.control_relevant.contains(id));
        StateSnapshots {
            state,
            snapshots: snapshots.into_iter().step_by(stride).collect(),
            is_exhaustive: is_exhaustive && stride == 1 || !has_control_relevant,
        }
    }
}

/// Returns the variables that `chart` reads in a guard or an action. A read in a statement that
/// assigns only that variable, such as `x += 1`, does not count.
pub fn list_consulted_variables(chart: &StateChart) -> impl Iterator<Item = VariableId> {
    let propagated_reads = chart.actions().flat_map(split_statements).flat_map(|statement| {
        let writes = statement.written_variables();
        statement.read_variables().into_iter().filter(move |&read| writes != [read])
    });
    chart.guards().flat_map(Expr::read_variables).chain(propagated_reads)
}

/// Collects the dependencies through actions, the bounds of inputs, and invariants.
fn collect_dependencies(
    declared: &Model,
    actions: &[&Expr],
    invariants: &[&Expr],
) -> Vec<Dependency> {
    let assigned = actions.iter().flat_map(|action| split_statements(action));
    let drawn = declared.classes.iter().map(|class| {
        let bounds = class.sample.expressions().flat_map(Expr::read_variables);
        Dependency { dependents: vec![class.variable], inputs: bounds.collect() }
    });
    let terms = invariants.iter().flat_map(|invariant| split_conjuncts(invariant));
    assigned
        .map(|statement| Dependency {
            dependents: statement.written_variables(),
            inputs: statement.read_variables(),
        })
        .chain(drawn.filter(|dependency| !dependency.inputs.is_empty()))
        .chain(terms.map(|term| Dependency {
            dependents: term.read_variables(),
            inputs: term.read_variables(),
        }))
        .collect()
}

/// Returns `seeds` and all variables that they transitively depend on.
fn compute_backward_slice(
    seeds: impl Iterator<Item = VariableId>,
    dependencies: &[Dependency],
) -> IndexSet<VariableId> {
    let (mut slice, mut next_index): (IndexSet<VariableId>, _) = (seeds.collect(), 0);
    while let Some(&variable) = slice.get_index(next_index) {
        let incoming =
            dependencies.iter().filter(|dependency| dependency.dependents.contains(&variable));
        slice.extend(incoming.flat_map(|dependency| &dependency.inputs));
        next_index += 1;
    }
    slice
}

/// Splits a block into its statements, unless they may pass values to each other in locals.
fn split_statements(action: &Expr) -> &[Expr] {
    match &action.kind {
        ExprKind::Block(statements)
            if !statements.iter().any(|statement| matches!(statement.kind, ExprKind::Let(..))) =>
        {
            statements
        }
        _ => std::slice::from_ref(action),
    }
}

/// Returns the range to which comparisons with constants in `terms` restrict an `int` variable, if
/// it has at most [`MAX_SNAPSHOTS`] values. The range includes the bound of a strict comparison.
fn find_integer_bounds(
    variable: VariableId,
    terms: &[&Expr],
) -> Option<std::ops::RangeInclusive<i64>> {
    let (mut low, mut high) = (i64::MIN, i64::MAX);
    let is_variable =
        |side: &Expr| matches!(side.kind, ExprKind::Variable(read) if read == variable);
    for term in terms {
        let ExprKind::Apply(operator, sides) = &term.kind else {
            continue;
        };
        let (bound, is_left) = match &sides[..] {
            [left, right] if is_variable(left) => {
                (right.as_constant().and_then(Value::as_i64), true)
            }
            [left, right] if is_variable(right) => {
                (left.as_constant().and_then(Value::as_i64), false)
            }
            _ => continue,
        };
        match (bound, operator, is_left) {
            (Some(bound), Operator::Equal, _) => (low, high) = (low.max(bound), high.min(bound)),
            (Some(bound), Operator::Less | Operator::LessOrEqual, true)
            | (Some(bound), Operator::Greater | Operator::GreaterOrEqual, false) => {
                high = high.min(bound)
            }
            (Some(bound), Operator::Less | Operator::LessOrEqual, false)
            | (Some(bound), Operator::Greater | Operator::GreaterOrEqual, true) => {
                low = low.max(bound)
            }
            _ => {}
        }
    }
    (high.checked_sub(low)? < MAX_SNAPSHOTS as i64).then_some(low..=high)
}

fn split_conjuncts(condition: &Expr) -> &[Expr] {
    match &condition.kind {
        ExprKind::Apply(Operator::And, terms) => terms,
        _ => std::slice::from_ref(condition),
    }
}

fn count_combinations(ranges: &[Vec<Value>]) -> usize {
    ranges.iter().map(Vec::len).fold(1, usize::saturating_mul)
}

/// Truncates the longest ranges until there are at most [`MAX_TRIED_COMBINATIONS`] combinations.
fn truncate_ranges(ranges: &mut [Vec<Value>]) {
    while count_combinations(ranges) > MAX_TRIED_COMBINATIONS {
        let Some(longest) = ranges.iter_mut().max_by_key(|range| range.len()) else {
            return;
        };
        longest.truncate(longest.len() - longest.len().div_ceil(10));
    }
}
