//! Checks by graph reachability that every state can be entered and left, and that every test can
//! terminate.

use super::flow_graph::{Direction, FlowGraph, FlowNode};
use crate::check::diagnostics::{DiagnosticSink, ReportedSpans};
use crate::check::instantiate::expand::Expansion;
use crate::check::limits;
use crate::check::lower::probability::format_percent;
use crate::diagnostic::Diagnostic;
use crate::ir::{
    Choice, ChoiceId, ChoiceSource, InstanceId, InstanceKind, Model, PROBABILITY_TOLERANCE, Pool,
    Profile, StateId,
};
use crate::source::Span;
use crate::syntax::quote_name;
use crate::text;
use rustc_hash::FxHashSet;

pub struct StructureValidator<'a> {
    expansion: &'a Expansion,
    model: &'a Model,
    graph: &'a FlowGraph,
    diagnostics: &'a mut DiagnosticSink,
}

/// A choice of a state, or a branch of a fork.
#[derive(Clone, Copy)]
struct PoolMember {
    pool: Pool,
    is_always_enabled: bool,
    probability: f64,
}

/// Returns, for each of the `members` of one state or fork, whether it can ever be selected.
fn find_selectable_members<I>(members: I) -> impl Iterator<Item = bool>
where
    I: Iterator<Item = PoolMember> + Clone,
{
    let always_enabled = members.clone().filter(|member| member.is_always_enabled);
    let lowest_eligible_pool = always_enabled.clone().map(|member| member.pool).min();
    let has_positive_member = always_enabled
        .clone()
        .any(|member| Some(member.pool) == lowest_eligible_pool && member.probability > 0.0);
    members.map(move |member| match lowest_eligible_pool {
        Some(pool) if member.pool == pool => member.probability > 0.0 || !has_positive_member,
        lowest => lowest.is_none_or(|pool| member.pool < pool),
    })
}

/// Returns, indexed by `TransitionId`, whether the transition can fire under `profile`.
fn find_possible_transitions(model: &Model, profile: &Profile) -> Vec<bool> {
    let mut is_selectable: Vec<bool> =
        profile.choices.iter().map(|&probability| probability > 0.0).collect();
    for state_choices in model.state_ids().map(|state| model.choices_of(state)) {
        let make_member = |&id: &ChoiceId| PoolMember {
            pool: model[id].pool,
            is_always_enabled: model[id].conditions().next().is_none(),
            probability: profile.choices[id.index()],
        };
        for (id, is_member_selectable) in
            state_choices.iter().zip(find_selectable_members(state_choices.iter().map(make_member)))
        {
            is_selectable[id.index()] = is_member_selectable;
        }
    }
    let check_branches = |(choice, is_selectable): (&Choice, bool)| {
        let members = choice.transitions.iter().map(|id| PoolMember {
            pool: model[id].pool,
            is_always_enabled: model[id].guard().is_none(),
            probability: profile.branches[id.index()],
        });
        find_selectable_members(members)
            .map(move |is_member_selectable| is_member_selectable && is_selectable)
    };
    model.choices.iter().zip(is_selectable).flat_map(check_branches).collect()
}

impl<'a> StructureValidator<'a> {
    pub fn new(
        expansion: &'a Expansion,
        graph: &'a FlowGraph,
        diagnostics: &'a mut DiagnosticSink,
    ) -> Self {
        StructureValidator { expansion, model: &expansion.model, graph, diagnostics }
    }

    fn is_incomplete(&self, instance: InstanceId) -> bool {
        self.expansion.origins[instance.index()].is_incomplete
    }

    /// Returns the state nodes of the instances that an error has left incomplete.
    fn incomplete_nodes(&self) -> impl Iterator<Item = FlowNode> {
        let incomplete = self.model.instance_ids().filter(|&id| self.is_incomplete(id));
        incomplete.flat_map(|id| self.model[id].states.iter()).map(|state| state.0)
    }

    /// Runs the checks that also apply to sub-models: dead ends, unreachable states, and the total
    /// probability of asynchronous transitions.
    pub fn check_states(&mut self, reported: &mut ReportedSpans) {
        let is_reachable = self.graph.find_reachable(
            self.start_nodes().chain(self.incomplete_nodes()),
            Direction::Forward,
            |_| true,
        );
        for id in
            self.model.instance_ids().filter(|&id| !self.is_incomplete(id)).collect::<Vec<_>>()
        {
            for state in self.model[id].states.iter() {
                if is_reachable[state.index()] && self.is_dead_end(state) {
                    self.report_dead_end(state, reported);
                }
            }
        }
        self.report_unreachable(&is_reachable, reported);
        if let Some(error) = self.check_asynchronous_total(&self.model.default_profile)
            && error.span().is_some_and(|span| reported.insert("excess", span))
        {
            self.diagnostics.report(error);
        }
    }

    fn start_nodes(&self) -> impl Iterator<Item = FlowNode> + use<'a> {
        let model = self.model;
        model.roots.iter().map(move |root| model[root.instance].invoke.0)
    }

    fn is_dead_end(&self, state: StateId) -> bool {
        let model = self.model;
        let owner = &model[model[state].instance];
        let never_joins = model[state].and_state.iter().any(|and_state| {
            and_state
                .regions
                .iter()
                .any(|&region| model[region].end.is_none() || self.is_incomplete(region))
        });
        let may_exit_in_parent = owner.end == Some(state)
            && owner.parent.is_some_and(|parent| self.is_incomplete(parent));
        model.choices_of(state).is_empty()
            && !model.is_final(state)
            && !never_joins
            && !may_exit_in_parent
    }

    /// Returns the declared name and span of `state`; for the `End` of a macro state, the macro
    /// state's.
    fn find_declaration(&self, state: StateId) -> (&'a str, Span) {
        let (state, owner) = (&self.model[state], &self.model[self.model[state].instance]);
        match owner.path.last() {
            Some(name) if owner.kind == InstanceKind::Macro && state.name == "End" => {
                (name, owner.span)
            }
            _ => (&state.name, state.span),
        }
    }

    fn report_dead_end(&mut self, state: StateId, reported: &mut ReportedSpans) {
        let (name, span) = self.find_declaration(state);
        if !reported.insert("dead end", span) {
            return;
        }
        let mut error = Diagnostic::error(format!("no transition leads out of `{name}`"))
            .label(span, "a test that is here cannot continue")
            .hint(format!("add one, such as `{} -> End`", quote_name(name)));
        if self.model.outgoing_choices(state).next().is_some() {
            error = error.note("an asynchronous transition does not count, since it may not fire");
        }
        self.diagnostics.report(error);
    }

    fn report_unreachable(&mut self, is_reachable: &[bool], reported: &mut ReportedSpans) {
        let model = self.model;
        // Indexed by instance: the unreachable states and macro states of an instance that is
        // entered.
        let mut unreachable_states: Vec<Vec<(&str, Span)>> =
            vec![Vec::new(); model.instances.len()];
        let origins = &self.expansion.origins;
        let is_entered = |id: InstanceId| {
            is_reachable[model[id].invoke.index()] && !origins[id.index()].is_incomplete
        };
        for (id, instance) in model.instance_ids().zip(&model.instances) {
            if let (InstanceKind::Macro, Some(parent), Some(name)) =
                (instance.kind, instance.parent, instance.path.last())
                && is_entered(parent)
                && !is_reachable[instance.invoke.index()]
            {
                unreachable_states[parent.index()].push((name, instance.span));
            }
            let instance_unreachable = instance
                .states
                .iter()
                .filter(|&state| instance.end != Some(state) && !is_reachable[state.index()]);
            unreachable_states[id.index()].extend(
                instance_unreachable
                    .filter(|_| is_entered(id))
                    .map(|state| self.find_declaration(state)),
            );
        }
        // A sub-model that never reaches `End` makes its successors unreachable; those are not
        // reported.
        let mut has_nonterminating_child = vec![false; model.instances.len()];
        for (id, instance) in model.instance_ids().rev().map(|id| (id, &model[id])) {
            let never_ends =
                is_entered(id) && instance.end.is_some_and(|end| !is_reachable[end.index()]);
            instance
                .parent
                .inspect(|parent| has_nonterminating_child[parent.index()] |= never_ends);
            let mut states = std::mem::take(&mut unreachable_states[id.index()]);
            states.retain(|&(_, span)| {
                !has_nonterminating_child[id.index()] && reported.insert("unreachable", span)
            });
            states.sort_by_key(|&(_, span)| span);
            if !states.is_empty() {
                self.diagnostics.report(build_unreachable_error(&states));
            }
        }
    }

    /// Returns an error if the asynchronous transitions that apply in some state total 1 or more.
    pub fn check_asynchronous_total(&self, profile: &Profile) -> Option<Diagnostic> {
        let model = self.model;
        let list_asynchronous_choices = |id: InstanceId| {
            let containing_and = model[model[id].region].owner.filter(|&(_, region)| region == id);
            let and_state = containing_and.and_then(|(state, _)| model[state].and_state.as_deref());
            let interrupts =
                and_state.map_or(&model[id].interrupts, |and_state| &and_state.interrupts);
            model[id].wildcard_choices.iter().chain(interrupts).copied()
        };
        let mut totals: Vec<f64> = Vec::with_capacity(model.instances.len());
        for id in model.instance_ids() {
            let parent_total = model[id].parent.map_or(0.0, |parent| totals[parent.index()]);
            let total = parent_total
                + list_asynchronous_choices(id)
                    .map(|choice| profile.choices[choice.index()])
                    .sum::<f64>();
            if total >= 1.0 - PROBABILITY_TOLERANCE {
                let (name, total_text) = (&model[id].model_name, format_percent(total));
                let error = Diagnostic::error(format!(
                    "the asynchronous transitions in `{name}` total {total_text}"
                ))
                .hint("keep them below 100%, so that some probability remains for a state's own transitions");
                let choices = model
                    .enclosing_instances(id)
                    .flat_map(list_asynchronous_choices)
                    .take(limits::MAX_LABELS);
                return Some(choices.fold(error, |error, choice| {
                    error.label(model[choice].span, format_percent(profile.choices[choice.index()]))
                }));
            }
            totals.push(total);
        }
        None
    }

    /// Checks that every test can reach `End`. Applies only to a model that tests start from.
    pub fn check_termination(&mut self, reported: &mut ReportedSpans) {
        let nonterminating = self.find_nonterminating_states(|_| true);
        let error = match nonterminating.last() {
            None => self.check_profile_termination(&self.model.default_profile),
            Some(&last) => {
                let name = quote_name(self.find_declaration(last).0);
                let error = self.build_trap_diagnostic(&nonterminating, "cannot reach `End`");
                Some(error.hint(format!("add an outgoing transition, such as `{name} -> End`")))
            }
        };
        if let Some(error) = error
            && error.span().is_some_and(|span| reported.insert("trap", span))
        {
            self.diagnostics.report(error);
        }
    }

    /// Returns an error if `profile` disables every path from some reachable state to `End`.
    pub fn check_profile_termination(&self, profile: &Profile) -> Option<Diagnostic> {
        let model = self.model;
        let pools = model
            .choices
            .iter()
            .map(|choice| choice.pool)
            .chain(model.transitions.iter().map(|transition| transition.pool));
        let mut probabilities = pools.zip(profile.choices.iter().chain(&profile.branches));
        // This early exit saves most large models a pass with random memory access.
        if probabilities.all(|(pool, &probability)| pool == Pool::Ordinary && probability > 0.0) {
            return None;
        }
        let is_possible = find_possible_transitions(model, profile);
        if !is_possible.contains(&false) {
            return None;
        }
        let nonterminating = self.find_nonterminating_states(|edge| {
            is_possible.get(edge as usize).copied().unwrap_or(true)
        });
        (!nonterminating.is_empty())
            .then(|| self.build_zero_probability_error(&nonterminating, profile))
    }

    /// Builds an error that lists the `nonterminating` states, once for each declaration. `Invoke`
    /// is listed only if there is no other state.
    fn build_trap_diagnostic(&self, nonterminating: &[StateId], problem: &str) -> Diagnostic {
        let mut seen = FxHashSet::default();
        let mut states: Vec<StateId> = nonterminating
            .iter()
            .copied()
            .filter(|&state| {
                self.model[state].name != "Invoke" && seen.insert(self.find_declaration(state).1)
            })
            .collect();
        states.extend(nonterminating.first().filter(|_| states.is_empty()));
        let names =
            text::format_name_list(states.iter().map(|&state| self.model.state_name(state)), "and");
        let spans =
            states.iter().take(limits::MAX_LABELS).map(|&state| self.find_declaration(state).1);
        spans.fold(Diagnostic::error(format!("{names} {problem}")), |error, span| {
            error.label(span, "a test that is here never ends")
        })
    }

    fn build_zero_probability_error(
        &self,
        nonterminating: &[StateId],
        profile: &Profile,
    ) -> Diagnostic {
        let model = self.model;
        let mut error =
            self.build_trap_diagnostic(nonterminating, "can reach `End` only with probability 0");
        let is_nonterminating = |state: StateId| nonterminating.binary_search(&state).is_ok();
        let exit_transition = model.transition_ids().find(|&id| {
            let is_candidate = match model[model[id].choice].source {
                ChoiceSource::State(state) => is_nonterminating(state),
                _ => profile.transition_probability(model, id) == 0.0,
            };
            is_candidate && !is_nonterminating(model[id].target)
        });
        match exit_transition {
            Some(id) if profile.transition_probability(model, id) > 0.0 => {
                error = error.label(model[id].span, "this outgoing transition is never taken");
                error.hint("an urgent or ordinary transition of the same state is always enabled; give that a guard")
            }
            exit_transition => {
                error = exit_transition.into_iter().fold(error, |error, id| {
                    error.label(model[id].span, "this outgoing transition has probability 0")
                });
                error.hint("give an outgoing transition a probability above 0")
            }
        }
    }

    /// Returns the states that are reachable from a start but cannot reach `End`, along enabled
    /// edges. A dead end and the states of an incomplete instance have their own errors, and count
    /// as `End`.
    fn find_nonterminating_states(&self, is_enabled: impl Fn(u32) -> bool) -> Vec<StateId> {
        let model = self.model;
        let ends = model.roots.iter().filter_map(|root| model[root.instance].end);
        let ends = ends.chain(model.state_ids().filter(|&state| self.is_dead_end(state)));
        let goal_nodes =
            ends.map(|state| self.graph.exit_node(model, state)).chain(self.incomplete_nodes());
        let can_terminate = self.graph.find_reachable(goal_nodes, Direction::Backward, &is_enabled);
        if can_terminate[..model.states.len()].iter().all(|&can_terminate| can_terminate) {
            return Vec::new();
        }
        let is_reachable =
            self.graph.find_reachable(self.start_nodes(), Direction::Forward, &is_enabled);
        let is_nonterminating =
            |state: &StateId| is_reachable[state.index()] && !can_terminate[state.index()];
        model.state_ids().filter(is_nonterminating).collect()
    }
}

fn build_unreachable_error(states: &[(&str, Span)]) -> Diagnostic {
    let names = text::format_name_list(states.iter().map(|state| state.0), "and");
    let noun = if states.len() == 1 { "state" } else { "states" };
    let error = Diagnostic::error(format!("{noun} {names} cannot be reached")).hint(format!(
        "add a transition such as `Invoke -> {}`, or remove it",
        quote_name(states[0].0)
    ));
    states
        .iter()
        .take(limits::MAX_LABELS)
        .fold(error, |error, state| error.label(state.1, "no path from `Invoke` leads here"))
}
