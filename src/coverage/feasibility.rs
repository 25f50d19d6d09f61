//! Derives from the abstract interpretation of a model the items that no test can cover.

use super::uncovered_reason::UncoveredReason;
use super::{Coverage, CoverageItem};
use crate::dataflow::intervals::evaluate::{AbstractEnvironment, join_environments};
use crate::dataflow::intervals::fixpoint::Fixpoint;
use crate::dataflow::{Precision, Relevance, effects};
use crate::graph::Adjacency;
use crate::interp::{BoundaryFlags, Step, StepDetail};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The coverage items that are proved infeasible. It holds `None`, and proves nothing, if the
/// analysis exceeded its budget.
pub struct StaticFeasibility(Option<FeasibilityFacts>);

struct FeasibilityFacts {
    /// Every item that a test may cover, except pairs.
    feasible_items: FxHashSet<CoverageItem>,
    /// Indexed by transition: whether it may be enabled, even if `End` is unreachable after it.
    enabled: Vec<bool>,
    /// The explanation for each transition that is never enabled although its source is reached.
    disabled_reasons: FxHashMap<TransitionId, String>,
    /// Indexed by transition: the state partitions that it may lead to.
    target_partitions: Adjacency<u32>,
    /// Each state partition, paired with each transition that may leave it.
    outgoing_transitions: FxHashSet<(u32, TransitionId)>,
}

pub const END_UNREACHABLE_MESSAGE: &str = "no test can reach `End` after it";

impl StaticFeasibility {
    /// With a `profile`, the results apply only to the random tests of that profile.
    pub fn new(
        model: &Model,
        relevance: &Relevance,
        profile: Option<&Profile>,
    ) -> StaticFeasibility {
        StaticFeasibility(Fixpoint::new(model, relevance, profile).map(|fixpoint| {
            let mut facts = FeasibilityFacts::new(model, fixpoint);
            facts.add_feasible_combinations(model);
            facts.feasible_items.extend(list_feasible_probes(model, profile));
            facts
        }))
    }

    /// Returns `true` if `transition` is proved never to be enabled.
    pub fn is_never_enabled(&self, transition: TransitionId) -> bool {
        self.0.as_ref().is_some_and(|facts| !facts.enabled[transition.index()])
    }

    pub fn is_infeasible(&self, item: CoverageItem) -> bool {
        self.0.as_ref().is_some_and(|facts| match item {
            CoverageItem::Pair(first, second) => {
                let mut partitions = facts.target_partitions[first.0].iter();
                !partitions
                    .any(|&partition| facts.outgoing_transitions.contains(&(partition, second)))
            }
            _ => !facts.feasible_items.contains(&item),
        })
    }

    pub fn explain_infeasibility(
        &self,
        model: &Model,
        item: CoverageItem,
    ) -> Option<UncoveredReason> {
        let facts = self.0.as_ref().filter(|_| self.is_infeasible(item))?;
        Some(UncoveredReason::Infeasible(match item {
            CoverageItem::Transition(id) if facts.enabled[id.index()] => {
                END_UNREACHABLE_MESSAGE.into()
            }
            CoverageItem::Transition(id) if facts.disabled_reasons.contains_key(&id) => {
                facts.disabled_reasons[&id].clone()
            }
            CoverageItem::Pair(first, second)
                if [first, second]
                    .iter()
                    .any(|&id| self.is_infeasible(CoverageItem::Transition(id))) =>
            {
                "one of the two transitions is infeasible".into()
            }
            _ => describe_unreached_item(model, item),
        }))
    }
}

/// Returns the reason why `item` is infeasible when no state or transition that covers it is
/// reached.
pub fn describe_unreached_item(model: &Model, item: CoverageItem) -> String {
    match item {
        CoverageItem::Transition(id) => {
            format!("no test reaches `{}`", model.source_name(model[model[id].choice].source))
        }
        CoverageItem::State(_) => "no test can pass through it".into(),
        CoverageItem::Requirement(_) => "no test reaches anything that covers it".into(),
        CoverageItem::Class(_) | CoverageItem::Boundary { .. } => {
            "no test takes a transition that draws it".into()
        }
        CoverageItem::Pair(..) => {
            "no test takes the second transition directly after the first".into()
        }
        CoverageItem::Mcdc(_) => "it never decides the guard with that value".into(),
        CoverageItem::Combination(_) => "no test draws these classes in one step".into(),
        CoverageItem::Holds(_) => "no test makes it true".into(),
    }
}

impl FeasibilityFacts {
    fn new(model: &Model, mut fixpoint: Fixpoint) -> FeasibilityFacts {
        let mut enabled = vec![false; model.transitions.len()];
        fixpoint.edges.iter().for_each(|(_, transition, _)| enabled[transition.index()] = true);
        let disabled_reasons = explain_disabled_transitions(model, &mut fixpoint, &enabled);
        let can_terminate = find_terminating_partitions(model, &fixpoint);
        let edges = fixpoint.edges.iter().filter(|(_, _, to)| can_terminate[*to as usize]);
        let (mut covered, mut feasible_items) = (Coverage::new(model, false), Vec::new());
        let expectations = model
            .expectation_ids()
            .filter(|id| fixpoint.interpreter.reached_expectations[id.index()]);
        let classes = model.class_ids().filter(|id| fixpoint.drawn_classes[id.index()]);
        let mut details: Vec<StepDetail> = expectations
            .map(|id| StepDetail::Expect(id, true))
            .chain(
                classes
                    .map(|id| StepDetail::Class(id, BoundaryFlags { is_min: true, is_max: true })),
            )
            .collect();
        for &(_, transition, _) in edges.clone() {
            covered.add_step(Step { transition, details: &details }, &mut [], &mut feasible_items);
            details.clear();
        }
        FeasibilityFacts {
            feasible_items: feasible_items.into_iter().collect(),
            enabled,
            disabled_reasons,
            target_partitions: Adjacency::new(
                model.transitions.len(),
                edges.clone().map(|&(_, id, to)| (id.0, to)),
            ),
            outgoing_transitions: edges.map(|&(from, transition, _)| (from, transition)).collect(),
        }
    }

    /// Adds each combination of feasible classes that a feasible transition draws.
    fn add_feasible_combinations(&mut self, model: &Model) {
        let Some(combinations) = &model.instrumentation.combinations else {
            return;
        };
        let is_feasible = |item| self.feasible_items.contains(&item);
        let group_indices: FxHashSet<usize> = (model.transition_ids())
            .filter(|&id| is_feasible(CoverageItem::Transition(id)))
            .filter_map(|id| combinations.group_indices.get(&model[id].choice).copied())
            .collect();
        let has_feasible_classes = |id: &&CombinationId| {
            let classes = &combinations.items[id.0 as usize].classes;
            classes.iter().all(|&class| is_feasible(CoverageItem::Class(class)))
        };
        let ids = group_indices.into_iter().flat_map(|index| &combinations.groups[index].tuples);
        let ids: Vec<CombinationId> = ids.filter(has_feasible_classes).copied().collect();
        self.feasible_items.extend(ids.into_iter().map(CoverageItem::Combination));
    }
}

/// Returns the items of the probes that may be hit. The probes are analyzed with a separate
/// fixpoint, so that the results for the other items do not depend on the goal.
fn list_feasible_probes(model: &Model, profile: Option<&Profile>) -> Vec<CoverageItem> {
    if model.instrumentation.probes.is_empty() {
        return Vec::new();
    }
    let relevance = Relevance::with_probes(model, Precision::Guards);
    let mut fixpoint = Fixpoint::new(model, &relevance, profile);
    let mut partitions_by_site: FxHashMap<ProbeSite, Vec<usize>> = FxHashMap::default();
    let partitions = fixpoint.iter().flat_map(|fixpoint| &fixpoint.partitions);
    for (index, state) in partitions.map(|partition| partition.state).enumerate() {
        let sites = (model.enclosing_instances(model[state].instance).map(ProbeSite::Instance))
            .chain(model.outgoing_choices(state).map(ProbeSite::Choice))
            .chain(model.outgoing_transitions(state).map(ProbeSite::Branch));
        sites.for_each(|site| partitions_by_site.entry(site).or_default().push(index));
    }
    let mut may_be_true = |check: &ProbeCheck| {
        fixpoint.as_mut().is_none_or(|fixpoint| {
            let mut partitions = partitions_by_site.get(&check.site).into_iter().flatten();
            partitions.any(|&partition| fixpoint.may_satisfy(partition, check))
        })
    };
    (model.instrumentation.list_probes())
        .filter(|(_, probe)| probe.checks.iter().any(&mut may_be_true))
        .map(|(id, probe)| CoverageItem::from_probe(id, probe))
        .collect()
}

/// Returns, for each state partition, whether a test may end from it. A region can be interrupted
/// in any state, so all of its partitions qualify.
fn find_terminating_partitions(model: &Model, fixpoint: &Fixpoint) -> Vec<bool> {
    let partitions = &fixpoint.partitions;
    let incoming =
        Adjacency::new(partitions.len(), fixpoint.edges.iter().map(|&(from, _, to)| (to, from)));
    let is_end = |state| model.is_final(state) || model.region_of(state) != RegionId(0);
    let end_partitions =
        (0..partitions.len() as u32).filter(|&index| is_end(partitions[index as usize].state));
    incoming.compute_reachable(end_partitions.collect())
}

fn explain_disabled_transitions(
    model: &Model,
    fixpoint: &mut Fixpoint,
    enabled: &[bool],
) -> FxHashMap<TransitionId, String> {
    let mut blocked: FxHashMap<TransitionId, Option<AbstractEnvironment>> = FxHashMap::default();
    for partition in &fixpoint.partitions {
        for transition in
            model.outgoing_transitions(partition.state).filter(|id| !enabled[id.index()])
        {
            let environment = blocked.entry(transition).or_default();
            *environment =
                join_environments(environment.take(), Some(partition.environment.clone()));
        }
    }
    let explain = |(id, environment): (TransitionId, Option<AbstractEnvironment>)| {
        let (choice, environment) = (model[id].choice, environment.unwrap_or_default());
        let is_drawn = |id: &VariableId| model[choice].draws().any(|draw| draw.variable == *id);
        let priority_conditions = effects::higher_priority_choices(model, choice)
            .flat_map(|other| model[other].conditions());
        let guards = model[choice]
            .conditions()
            .chain(model[id].guard())
            .chain(priority_conditions.filter(|_| !has_guard(model, id)));
        let read_variables: indexmap::IndexSet<VariableId> =
            guards.flat_map(Expr::read_variables).filter(|id| !is_drawn(id)).collect();
        let evidence = read_variables.into_iter().filter_map(|id| {
            Some(format!(
                "`{}` {}",
                model.variable_name(id),
                environment.get(&id.0)?.describe(&model[id].ty)?
            ))
        });
        let evidence = evidence.take(3).collect::<Vec<_>>().join(" and ");
        let reason = describe_never_enabled(model, id);
        (
            id,
            if evidence.is_empty() { reason.into() } else { format!("{reason}: there {evidence}") },
        )
    };
    blocked.into_iter().map(explain).collect()
}

fn has_guard(model: &Model, transition: TransitionId) -> bool {
    model[transition].guard().is_some()
        || model[model[transition].choice].conditions().next().is_some()
}

/// Returns the reason why `transition` is never taken although its source state is reached.
pub fn describe_never_enabled(model: &Model, transition: TransitionId) -> &'static str {
    let choice = model[transition].choice;
    let has_higher_priority = effects::higher_priority_choices(model, choice).next().is_some()
        || effects::higher_priority_branches(model, transition).next().is_some();
    let has_nonempty_guards =
        model[choice].conditions().count() > model[choice].guard().iter().count();
    match (has_guard(model, transition), has_higher_priority || model[choice].is_asynchronous()) {
        (false, _) => "another transition always has priority over it",
        (true, true) => "its guard is never true, or another transition has priority over it",
        (true, false) if has_nonempty_guards => {
            "its guard is never true while the collection that it draws from is nonempty"
        }
        (true, false) => "its guard is never true",
    }
}
