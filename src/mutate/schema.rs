//! Lists the mutants of a model, and builds their *mutant schema*: one model that contains the
//! changes to all expressions, and in which a selector variable activates one. The schema is
//! compiled once. A wrong target needs no code: the interpreter redirects the transition.

use super::mutant::{Change, Mutant, SiteId};
use super::observation::{add_variable, list_system_code};
use super::operators::{
    ExprChange, Position, apply_change, encloses, list_changes, list_child_positions,
};
use crate::ir::*;
use crate::random::SeededRng;
use crate::source::Span;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The value of the selector that activates no mutant, and logs the sites that are evaluated.
/// Mutant `id` has the value `id + 1`.
pub(super) const LOGGING_SELECTOR: i64 = -1;

pub(super) struct Schema {
    pub selector: VariableId,
    /// A map whose keys are the sites that were evaluated under [`LOGGING_SELECTOR`].
    pub site_log: VariableId,
    pub mutants: Vec<Mutant>,
    /// The number of mutants before sampling.
    pub total_count: u64,
    /// Indexed by site: the range of its mutants in `mutants`.
    pub site_mutants: Vec<Range<usize>>,
    /// The instances of each site that is a transition. These sites come first.
    pub site_transitions: Vec<Vec<TransitionId>>,
    /// Indexed by `TransitionId`: its site, or `None` if its target is not mutated.
    pub transition_sites: Vec<Option<SiteId>>,
    /// Indexed by `InstanceId`: the states that its transitions can lead to.
    pub possible_targets: Vec<Vec<StateId>>,
    expression_sites: FxHashMap<ExprKey, SiteId>,
}

/// Identifies the instances of one expression of the source. Generated expressions can share a
/// span, so the key includes the description of the first change.
type ExprKey = (Span, String);

fn build_expr_key(expr: &Expr, changes: &[ExprChange]) -> Option<ExprKey> {
    Some((expr.span, changes.first()?.description.clone()))
}

/// Removes the invariants and the `expect` conditions, which no system evaluates. A conjunct that
/// writes a variable is kept as a statement.
pub(super) fn remove_assertions(model: &mut Model) {
    fn remove_expectations(expr: &mut Expr) {
        expr.for_each_child_mut(&mut remove_expectations);
        if let ExprKind::Expect(_, condition) = &expr.kind {
            let conjuncts = match &condition.kind {
                ExprKind::Apply(Operator::And, operands) => &operands[..],
                _ => std::slice::from_ref(&**condition),
            };
            let has_effect = |conjunct: &&Expr| !conjunct.written_variables().is_empty();
            expr.kind = ExprKind::Block(conjuncts.iter().filter(has_effect).cloned().collect());
        }
    }
    list_system_code(model).into_iter().for_each(remove_expectations);
    let state_hooks = model.states.iter_mut().map(|state| &mut state.hooks);
    let macro_hooks = model.instances.iter_mut().map(|instance| &mut instance.hooks);
    state_hooks.chain(macro_hooks).flatten().for_each(|hooks| hooks.invariants.clear());
}

impl Schema {
    /// Turns `system` into the schema of at most `max_count` mutants. `reference` is the model from
    /// which [`remove_assertions`] has made `system`.
    pub fn build(reference: &Model, system: &mut Model, max_count: usize) -> Schema {
        let log_type = Type::Map((Type::Int, Type::Bool).into());
        let mut schema = Schema {
            selector: add_variable(&mut system.variables, "", VariableRole::Var, Type::Int),
            site_log: add_variable(&mut system.variables, "", VariableRole::Var, log_type),
            mutants: Vec::new(),
            total_count: 0,
            site_mutants: Vec::new(),
            site_transitions: group_transitions(reference),
            transition_sites: vec![None; reference.transitions.len()],
            possible_targets: list_possible_targets(reference),
            expression_sites: FxHashMap::default(),
        };
        let mut site_changes = Vec::new();
        for root in list_system_code(system) {
            schema.collect_changes(reference, root, Position::Other, &mut site_changes);
        }
        schema.select_mutants(reference, site_changes, max_count);
        for root in list_system_code(system) {
            schema.instrument_expr(reference, root, Position::Other);
        }
        schema
    }

    fn collect_changes(
        &mut self,
        model: &Model,
        expr: &Expr,
        position: Position,
        site_changes: &mut Vec<Vec<ExprChange>>,
    ) {
        let changes = list_changes(model, expr, position);
        if let Some(key) = build_expr_key(expr, &changes)
            && !self.expression_sites.contains_key(&key)
            && describes_system(model, expr.span)
        {
            self.expression_sites.insert(key, self.site_transitions.len() + site_changes.len());
            site_changes.push(changes);
        }
        let mut positions = list_child_positions(model, expr).into_iter();
        expr.for_each_child(&mut |child| {
            let position = positions.next().unwrap_or(Position::Other);
            self.collect_changes(model, child, position, site_changes);
        });
    }

    /// Numbers all the mutants site by site, and creates those of a uniform sample.
    fn select_mutants(
        &mut self,
        model: &Model,
        site_changes: Vec<Vec<ExprChange>>,
        max_count: usize,
    ) {
        let get_targets =
            |id: TransitionId| &self.possible_targets[model[model[id].choice].instance.index()];
        let target_counts = self.site_transitions.iter().map(|ids| get_targets(ids[0]).len() - 1);
        let counts: Vec<usize> = target_counts.chain(site_changes.iter().map(Vec::len)).collect();
        self.total_count = counts.iter().map(|&count| count as u64).sum();
        let sample = sample_indices(self.total_count, max_count as u64);
        let mut first_index = 0;
        for (site, count) in counts.into_iter().enumerate() {
            let first_mutant = self.mutants.len();
            for index in sample.range(first_index..first_index + count as u64) {
                let offset = (index - first_index) as usize;
                self.mutants.push(match self.site_transitions.get(site) {
                    Some(ids) => {
                        build_target_mutant(model, site, ids[0], get_targets(ids[0]), offset)
                    }
                    None => {
                        let ExprChange { change, span, description } =
                            &site_changes[site - self.site_transitions.len()][offset];
                        Mutant {
                            span: *span,
                            description: description.clone(),
                            site,
                            change: change.clone(),
                        }
                    }
                });
            }
            self.site_mutants.push(first_mutant..self.mutants.len());
            first_index += count as u64;
        }
        for (site, ids) in self.site_transitions.iter().enumerate() {
            ids.iter().for_each(|id| self.transition_sites[id.index()] = Some(site));
        }
    }

    /// Replaces each site in `expr` by a case distinction on the selector.
    fn instrument_expr(&self, model: &Model, expr: &mut Expr, position: Position) {
        let key = build_expr_key(expr, &list_changes(model, expr, position));
        let site = key.and_then(|key| self.expression_sites.get(&key).copied());
        let site = site.filter(|&site| !self.site_mutants[site].is_empty());
        let mutant_ids = site.map_or(0..0, |site| self.site_mutants[site].clone());
        let mutated_cases: Vec<(Expr, Expr)> = mutant_ids
            .map(|id| {
                let mutated = apply_change(model, expr, &self.mutants[id].change);
                (self.build_selector_test(id as i64 + 1), mutated)
            })
            .collect();
        let mut positions = list_child_positions(model, expr).into_iter();
        expr.for_each_child_mut(&mut |child| {
            self.instrument_expr(model, child, positions.next().unwrap_or(Position::Other));
        });
        if let Some(site) = site {
            let original = Expr {
                kind: std::mem::replace(&mut expr.kind, ExprKind::Now),
                ty: expr.ty.clone(),
                span: expr.span,
            };
            let cases = ExprKind::Cases(mutated_cases, Box::new(original));
            let cases = Expr::new(cases, expr.ty.clone(), expr.span);
            expr.kind = ExprKind::Block(vec![self.build_log_statement(site), cases]);
        }
    }

    fn build_selector_test(&self, value: i64) -> Expr {
        let operands = [ExprKind::Variable(self.selector), ExprKind::Constant(Value::Int(value))];
        let operands = operands.map(|kind| Expr::new(kind, Type::Int, Span::DUMMY));
        Expr::new(ExprKind::Apply(Operator::Equal, operands.into()), Type::Bool, Span::DUMMY)
    }

    /// Builds `if selector == LOGGING_SELECTOR { site_log[site] = true }`.
    fn build_log_statement(&self, site: SiteId) -> Expr {
        let make_statement = |kind| Expr::new(kind, Type::unit(), Span::DUMMY);
        let make_constant = |value, ty| Expr::new(ExprKind::Constant(value), ty, Span::DUMMY);
        let key = Projection::Index(make_constant(Value::Int(site as i64), Type::Int));
        let place = Place { root: PlaceRoot::Variable(self.site_log), path: vec![key] };
        let value = make_constant(Value::Bool(true), Type::Bool);
        let assignment = make_statement(ExprKind::Assign(Box::new(place), Box::new(value)));
        make_statement(ExprKind::Cases(
            vec![(self.build_selector_test(LOGGING_SELECTOR), assignment)],
            Box::new(make_statement(ExprKind::Block(Vec::new()))),
        ))
    }
}

/// Returns `false` for the code of a collaboration that sets up objects and orders messages, which
/// describes the tester.
fn describes_system(model: &Model, span: Span) -> bool {
    let Some(collaboration) = &model.collaboration else {
        return true;
    };
    let sending = model.transition_ids().filter(|&id| collaboration.message(id).is_some());
    let transition_spans = sending.flat_map(|id| [model[id].span, model[model[id].choice].span]);
    let function_spans =
        model.functions.iter().map(|function| function.body.span.to(function.span));
    transition_spans.chain(function_spans).any(|outer| encloses(outer, span))
}

/// Groups the instances of each transition of the source. It omits the transitions that end a test,
/// whose targets no later message can check, and those of a collaboration, which are generated.
fn group_transitions(model: &Model) -> Vec<Vec<TransitionId>> {
    let mut groups = BTreeMap::<Span, Vec<TransitionId>>::new();
    for id in model.transition_ids().filter(|_| model.collaboration.is_none()) {
        groups.entry(model[id].span).or_default().push(id);
    }
    let ends_test = |&id: &TransitionId| {
        model.is_final(model[id].target) && model.region_of(model[id].target) == RegionId(0)
    };
    groups.into_values().filter(|ids| !ids.iter().all(ends_test)).collect()
}

fn list_possible_targets(model: &Model) -> Vec<Vec<StateId>> {
    let list_own_states = |instance: &Instance| -> Vec<StateId> {
        instance.states.iter().filter(|&state| state != instance.invoke).collect()
    };
    let mut targets: Vec<Vec<StateId>> = model.instances.iter().map(list_own_states).collect();
    for instance in model.instances.iter().filter(|instance| instance.kind == InstanceKind::Macro) {
        instance.parent.iter().for_each(|parent| targets[parent.index()].push(instance.invoke));
    }
    targets.iter_mut().for_each(|states| states.sort_unstable());
    targets
}

/// Builds a mutant of `transition` with a wrong target. `offset` is an index into the sorted
/// `targets`, not counting the correct target.
fn build_target_mutant(
    model: &Model,
    site: SiteId,
    transition: TransitionId,
    targets: &[StateId],
    offset: usize,
) -> Mutant {
    let correct = model[transition].target;
    let index = offset + usize::from(targets[offset] >= correct);
    let get_name = |state: StateId| match &model[model[state].instance] {
        instance if instance.invoke == state => instance.path.last().unwrap_or(&model[state].name),
        _ => &model[state].name,
    };
    let (old, new) = (get_name(correct), get_name(targets[index]));
    Mutant {
        span: model[transition].span,
        description: format!("the target `{old}` is replaced by `{new}`"),
        site,
        change: Change::ReplaceTarget(index),
    }
}

/// Returns a uniform sample of at most `max_count` indices below `total_count`, by Floyd's
/// algorithm. The seed is fixed, so that all suites are scored against the same mutants.
fn sample_indices(total_count: u64, max_count: u64) -> BTreeSet<u64> {
    if total_count <= max_count {
        return (0..total_count).collect();
    }
    let (mut rng, mut sample) = (SeededRng::new(0, 0), BTreeSet::new());
    for max_index in total_count - max_count..total_count {
        if !sample.insert(rng.sample_inclusive(max_index)) {
            sample.insert(max_index);
        }
    }
    sample
}
