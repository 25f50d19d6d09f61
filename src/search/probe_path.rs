//! Finds a path that hits one probe, by reduction to the search for a guarded transition.
//!
//! A copy of the model gets *probe transitions*: self-loops that can be taken exactly where a check
//! of the probe is true. Branch distances and input search then apply to the probe's condition as
//! to any guard. The copy keeps all ids, so its path is replayed in the original state space.

use super::best_first::{PathFinder, SearchTarget};
use super::config::SearchConfig;
use super::context::SearchContext;
use super::state_space::{EdgeId, EdgeLabel, ORIGIN, StateSpace};
use crate::coverage::CoverageItem;
use crate::dataflow::effects;
use crate::ir::*;
use crate::random::SeededRng;
use crate::source::Span;

/// A fork with one branch, which is a probe transition. As the guard of a branch, a condition with
/// a runtime error fails only this fork, and not the listing of the state's moves.
struct ProbeFork {
    state: StateId,
    pool: Pool,
    detail: ChoiceDetail,
    branch_guard: Expr,
    /// The fork of the model that this one copies, for the check of a branch.
    original: Option<ChoiceId>,
}

impl PathFinder<'_> {
    /// Returns a path from the origin, of at most `max_length` steps, that may hit `probe`. The
    /// path does not yet lead to `End`.
    pub fn find_probe_path(
        &mut self,
        probe: ProbeId,
        max_length: u32,
        budget: u64,
    ) -> Option<Vec<EdgeId>> {
        let space = &mut self.state_space;
        let model = space.model();
        let checks = model.instrumentation.probe(probe).checks.iter();
        let forks: Vec<ProbeFork> = checks.flat_map(|check| list_forks(model, check)).collect();
        let original_forks: Vec<Option<ChoiceId>> =
            forks.iter().map(|fork| fork.original).collect();
        let copy = copy_with_forks(model, forks);
        let context = SearchContext::new(&copy, &copy.default_profile);
        let config = SearchConfig { precision: space.config.precision, ..SearchConfig::new([]) };
        let rng = SeededRng::new(self.rng.next_u64(), 0);
        let mut copy_finder = PathFinder::new(StateSpace::new(&context, config), rng);
        let is_probe_transition = |item| matches!(item, CoverageItem::Transition(id) if id.index() >= model.transitions.len());
        let target = SearchTarget::Items(&is_probe_transition);
        let copy_path =
            copy_finder.find_path(ORIGIN, target, max_length.saturating_add(1), budget)?;
        space.expand(ORIGIN);
        let (mut path, mut node) = (Vec::new(), ORIGIN);
        for copy_edge in copy_path.into_iter().map(|edge| copy_finder.state_space.edge(edge)) {
            let edge = match copy_edge.label {
                EdgeLabel::Start(_) => {
                    let mut start_edges = space.node(ORIGIN).edges.iter().copied();
                    start_edges.find(|&edge| space.edge(edge).label == copy_edge.label)?
                }
                EdgeLabel::Step(id) => {
                    let choice = match id.index().checked_sub(model.transitions.len()) {
                        Some(fork_index) => original_forks[fork_index],
                        None => Some(model[id].choice),
                    };
                    let Some(choice) = choice else {
                        break;
                    };
                    space.add_step_edge(node, choice, &copy_edge.decisions)?
                }
            };
            path.push(edge);
            node = space.edge(edge).to;
        }
        Some(path).filter(|path| path.len() - 1 <= max_length as usize)
    }
}

fn list_forks(model: &Model, check: &ProbeCheck) -> Vec<ProbeFork> {
    let list_state_forks =
        |state, first_pool| list_pool_forks(model, state, first_pool, &check.condition);
    match check.site {
        ProbeSite::Instance(instance) => {
            let is_start = |state| model.root_ids().any(|root| model.initial_state(root) == state);
            let descendants = model.instances[instance.index() + 1..]
                .iter()
                .take_while(|inner| inner.path.len() > model[instance].path.len());
            (std::iter::once(&model[instance]).chain(descendants))
                .flat_map(|instance| instance.states.iter())
                .filter(|&state| !is_start(state))
                .flat_map(|state| list_state_forks(state, Pool::Urgent))
                .collect()
        }
        ProbeSite::Choice(choice) => {
            let states = model.source_states(choice);
            states.flat_map(|state| list_state_forks(state, model[choice].pool)).collect()
        }
        ProbeSite::Branch(branch) => {
            let fork = model[branch].choice;
            let higher_priority = effects::higher_priority_branches(model, branch)
                .map(|other| join(Operator::And, model[other].guard().cloned()).negate());
            let guard = join(Operator::And, higher_priority.chain([check.condition.clone()]));
            let copy_fork = |state| ProbeFork {
                state,
                pool: model[fork].pool,
                detail: model[fork].detail.as_deref().cloned().unwrap_or_default(),
                branch_guard: guard.clone(),
                original: Some(fork),
            };
            model.source_states(fork).map(copy_fork).collect()
        }
    }
}

/// Returns a fork for each pool of `state` from `first_pool` on that has a choice. Each is enabled
/// exactly when its pool has an enabled choice, so it does not change which pool is selected. A
/// state that ends the test also gets an unguarded fork in the ordinary pool.
fn list_pool_forks(
    model: &Model,
    state: StateId,
    first_pool: Pool,
    condition: &Expr,
) -> Vec<ProbeFork> {
    let is_test_end = model.is_final(state) && model.region_of(state) == RegionId(0);
    let build_fork = |pool: Pool| {
        let choices = model.choices_of(state).iter().map(|&id| &model[id]);
        let pool_choices = choices.filter(|choice| choice.pool == pool);
        let guards: Vec<Expr> =
            pool_choices.map(|choice| join(Operator::And, choice.conditions().cloned())).collect();
        let guard = match guards[..] {
            [] if is_test_end && pool == Pool::Ordinary => None,
            [] => return None,
            _ if guards.iter().any(|guard| guard.as_constant() == Some(&Value::Bool(true))) => None,
            _ => Some(join(Operator::Or, guards)),
        };
        let detail = ChoiceDetail { guard, ..ChoiceDetail::default() };
        Some(ProbeFork { state, pool, detail, branch_guard: condition.clone(), original: None })
    };
    let pools = [Pool::Urgent, Pool::Ordinary, Pool::Else].into_iter();
    pools.filter(|&pool| pool >= first_pool).filter_map(build_fork).collect()
}

/// Joins `operands` with `operator`, which is `And` or `Or`.
fn join(operator: Operator, operands: impl IntoIterator<Item = Expr>) -> Expr {
    let mut operands: Vec<Expr> = operands.into_iter().collect();
    let kind = match operands.len() {
        0 => ExprKind::Constant(Value::Bool(operator == Operator::And)),
        1 => return operands.remove(0),
        _ => ExprKind::Apply(operator, operands),
    };
    Expr::new(kind, Type::Bool, Span::DUMMY)
}

/// Returns `model` without its instrumentation, and with `forks` after its choices and transitions.
fn copy_with_forks(model: &Model, forks: Vec<ProbeFork>) -> Model {
    let mut copy = Model { instrumentation: Instrumentation::default(), ..model.clone() };
    for ProbeFork { state, pool, detail, branch_guard, .. } in forks {
        let (choice, branch_index) =
            (ChoiceId::from_index(copy.choices.len()), copy.transitions.len());
        copy.choices.push(Choice {
            source: ChoiceSource::State(state),
            instance: model[state].instance,
            pool,
            event: None,
            is_fork: true,
            transitions: IdRange::new(branch_index..branch_index + 1),
            detail: Some(Box::new(detail)),
            span: Span::DUMMY,
        });
        let detail = TransitionDetail { guard: Some(branch_guard), ..TransitionDetail::default() };
        copy.transitions.push(Transition {
            choice,
            target: state,
            pool: Pool::Ordinary,
            detail: Some(Box::new(detail)),
            span: Span::DUMMY,
        });
        copy.default_profile.choices.push(1.0);
        copy.default_profile.branches.push(1.0);
        let (range, start) = (copy[state].outgoing.clone(), copy.outgoing.len() as u32);
        copy.outgoing.extend_from_within(range.start as usize..range.end as usize);
        copy.outgoing.push(choice);
        copy[state].outgoing = start..copy.outgoing.len() as u32;
    }
    copy
}
