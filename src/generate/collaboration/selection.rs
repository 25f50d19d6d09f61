//! Selects the paths that a criterion requires, one test at a time.

use super::automaton::{Path, PathAutomaton, PathEdge};
use super::cover::{PathTarget, find_covering_paths, find_max_coverage_path};
use super::enumerate::{COMPONENT_WORK_BUDGET, EnumerationError, FeasiblePaths};
use super::events::MAX_EVENTS;
use super::{Criterion, PathSummary};
use crate::coverage::{CoverageItem, UncoveredReason};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::{COUNT_OPTION, CRITERION_OPTION, STRATEGY_OPTION};
use crate::generate::{Generator, Request};
use crate::ir::*;
use crate::random::SeededRng;
use crate::text::{format_thousands, pluralize};
use indexmap::IndexSet;
use num_bigint::BigUint;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// The maximum number of paths that a criterion may enumerate.
const MAX_PATHS: u64 = 100_000;

pub(super) struct PathSelector {
    pub feasible_paths: FeasiblePaths,
    pub summary: PathSummary,
    /// The first tests, each as one path for each component.
    covering_paths: Vec<Vec<Path>>,
    /// `Some` if the remaining paths are sampled at random instead of being taken in rank order.
    rng: Option<SeededRng>,
    /// The hashes of the tests returned so far.
    emitted_hashes: FxHashSet<u128>,
    test_count: u64,
}

impl PathSelector {
    pub fn new(
        generator: &Generator,
        request: &Request,
        criterion: Criterion,
    ) -> Result<PathSelector, Diagnostic> {
        let model = generator.model;
        let collaboration = model.collaboration.as_ref().ok_or_else(|| {
            Diagnostic::error(format!(
                "`{CRITERION_OPTION}` requires a collaboration, but `{}` is a model",
                model.name
            ))
        })?;
        let feasible_paths = FeasiblePaths::new(generator, collaboration, COMPONENT_WORK_BUDGET)
            .map_err(|error| build_enumeration_error(model, error))?;
        let sizes = feasible_paths.components.iter().map(PathAutomaton::saturating_path_count);
        let available_count = sizes.fold(1, u64::saturating_mul);
        if available_count == 0 {
            return Err(build_no_path_error(
                model,
                feasible_paths.is_exact && feasible_paths.feasible_count == BigUint::ZERO,
            ));
        }
        let mut summary = PathSummary {
            feasible_count: feasible_paths.feasible_count.clone(),
            is_exact: feasible_paths.is_exact,
            warnings: Vec::from_iter(
                feasible_paths.is_partial.then(|| format_sample_warning(available_count)),
            ),
            ..PathSummary::default()
        };
        let required_count = count_required_paths(criterion, request);
        let requires_more = criterion == Criterion::AllPath && required_count > available_count;
        if required_count.min(available_count) > MAX_PATHS
            || requires_more && feasible_paths.is_partial
        {
            return Err(build_too_many_paths_error(&summary, feasible_paths.is_partial));
        }
        let mut uncovered_targets = list_criterion_targets(criterion, collaboration);
        summary.warnings.extend(match criterion {
            Criterion::Loop if uncovered_targets.is_empty() => {
                Some("there is no `repeat` to cover".into())
            }
            Criterion::Predicate if uncovered_targets.is_empty() => {
                Some("there is no message with `when` to cover".into())
            }
            _ => None,
        });
        let covering_paths = match criterion {
            Criterion::AllPath => Vec::new(),
            Criterion::SinglePath => {
                vec![select_single_path(&feasible_paths.components, collaboration)]
            }
            _ => combine_component_covers(&feasible_paths.components, &mut uncovered_targets),
        };
        let is_exhaustive = feasible_paths.is_exact && !feasible_paths.is_partial;
        summary.unmet_targets = uncovered_targets.iter().copied().collect();
        summary.unmet = uncovered_targets
            .into_iter()
            .map(|target| explain_unmet_target(target, criterion, is_exhaustive))
            .collect();
        Ok(PathSelector {
            test_count: required_count.min(available_count).max(covering_paths.len() as u64),
            feasible_paths,
            summary,
            covering_paths,
            rng: (criterion == Criterion::NPath).then(|| SeededRng::new(request.seed, 0)),
            emitted_hashes: FxHashSet::default(),
        })
    }

    /// Returns one path for each component, in a combination that was not returned before.
    pub fn next_paths(&mut self) -> Option<Vec<Path>> {
        let (components, emitted_count) =
            (&self.feasible_paths.components, self.emitted_hashes.len());
        while (emitted_count as u64) < self.test_count {
            let paths = match (self.covering_paths.get(emitted_count), &mut self.rng) {
                (Some(paths), _) => paths.clone(),
                (None, Some(rng)) => {
                    components.iter().map(|component| component.sample_path(rng)).collect()
                }
                (None, None) => unrank_paths(components, emitted_count as u64),
            };
            let bytes = paths.iter().flatten().flat_map(|edge_index| edge_index.to_le_bytes());
            if self.emitted_hashes.insert(xxhash_rust::xxh3::xxh3_128(&bytes.collect::<Vec<u8>>()))
            {
                return Some(paths);
            }
        }
        None
    }
}

/// Returns the minimum number of distinct paths that `criterion` requires, including those that
/// cover its targets. `u64::MAX` means all paths.
pub(super) fn count_required_paths(criterion: Criterion, request: &Request) -> u64 {
    match criterion {
        Criterion::AllPath => request.count.unwrap_or(u64::MAX),
        Criterion::NPath => request.count.unwrap_or(10),
        _ => 0,
    }
}

pub(super) fn list_criterion_targets(
    criterion: Criterion,
    collaboration: &Collaboration,
) -> BTreeSet<PathTarget> {
    let counts = |role: TransitionRole| match (criterion, role) {
        (Criterion::Loop, TransitionRole::ExitRepeat(repeat)) => {
            collaboration.repeats[repeat].boundary_counts().to_vec()
        }
        (Criterion::Predicate, TransitionRole::Condition(_))
        | (Criterion::AllTransition | Criterion::NPath, TransitionRole::Send(_)) => vec![0],
        _ => Vec::new(),
    };
    let transitions = (0..).map(TransitionId).zip(&collaboration.transition_roles);
    transitions
        .flat_map(|(id, &role)| counts(role).into_iter().map(move |count| (id, count as u32)))
        .collect()
}

/// Zips the covers of the components, repeating the shorter ones, so the suite is as long as the
/// longest.
fn combine_component_covers(
    components: &[PathAutomaton],
    uncovered_targets: &mut BTreeSet<PathTarget>,
) -> Vec<Vec<Path>> {
    let covers: Vec<Vec<Path>> = components
        .iter()
        .map(|component| find_covering_paths(component, uncovered_targets))
        .collect();
    let select_paths = |test_index: usize| {
        covers.iter().map(|paths| paths[test_index % paths.len()].clone()).collect()
    };
    let test_count = covers.iter().map(Vec::len).max().unwrap_or(0);
    (0..test_count).map(select_paths).collect()
}

/// Returns, for each component, a path that sends the most distinct messages. It prefers the path
/// with the most distinct transitions if that sends as many.
fn select_single_path(components: &[PathAutomaton], collaboration: &Collaboration) -> Vec<Path> {
    let message = |edge: &PathEdge| match collaboration.transition_roles[edge.transition?.index()] {
        TransitionRole::Send(message) => Some(message),
        _ => None,
    };
    let select_path = |component: &PathAutomaton| {
        let sends = component.edges().iter().filter(|edge| message(edge).is_some());
        let sends: IndexSet<_> = sends.map(|edge| edge.transition).collect();
        let most_transitions = find_max_coverage_path(component, sends.len(), |edge| {
            sends.get_index_of(&edge.transition)
        });
        let most_messages =
            find_max_coverage_path(component, collaboration.messages.len(), message);
        let sent_messages = |path| {
            BTreeSet::from_iter(component.path_edges(path).filter_map(|edge| message(&edge)))
        };
        let sends_as_many =
            sent_messages(&most_transitions).len() >= sent_messages(&most_messages).len();
        if sends_as_many { most_transitions } else { most_messages }
    };
    components.iter().map(select_path).collect()
}

/// Returns the combination of paths with `rank`. The last component varies fastest.
pub(super) fn unrank_paths(components: &[PathAutomaton], mut rank: u64) -> Vec<Path> {
    let mut paths = Vec::new();
    for component in components.iter().rev() {
        paths.push(component.unrank_path(rank % component.saturating_path_count()));
        rank /= component.saturating_path_count();
    }
    paths.reverse();
    paths
}

/// Returns a verb phrase for what a path that covers the target does.
pub(super) fn describe_target((_, iteration_count): PathTarget, criterion: Criterion) -> String {
    match criterion {
        Criterion::Loop => {
            format!("exits this `repeat` after {}", pluralize(iteration_count, "iteration"))
        }
        _ => "takes it and completes the sequence".into(),
    }
}

/// Reports `target` as infeasible if the search `is_exhaustive`, and otherwise as not reached.
fn explain_unmet_target(
    target: PathTarget,
    criterion: Criterion,
    is_exhaustive: bool,
) -> (CoverageItem, UncoveredReason) {
    let description = describe_target(target, criterion);
    let reason = if is_exhaustive {
        UncoveredReason::Infeasible(format!("no path {description}"))
    } else {
        UncoveredReason::NotReached(Some(format!("no path was found that {description}")))
    };
    (CoverageItem::Transition(target.0), reason)
}

fn format_sample_warning(available_count: u64) -> String {
    let size = u32::try_from(available_count).map_or("them".into(), format_thousands);
    format!(
        "the paths have too many dependencies for an exhaustive search, so the tests come from a sample of {size}"
    )
}

fn build_too_many_paths_error(summary: &PathSummary, is_partial: bool) -> Diagnostic {
    let prefix = format!("the collaboration has {}", summary.describe());
    let error = if summary.feasible_count > MAX_PATHS.into() {
        Diagnostic::error(format!("{prefix}, which are too many to list"))
            .note(format!("at most {} are listed", format_thousands(MAX_PATHS)))
    } else {
        Diagnostic::error(format!("{prefix}, which have too many dependencies to list"))
    };
    let error = if is_partial && !summary.is_exact {
        error.note(
            "too many of its objects, inputs and counts depend on each other to count them all",
        )
    } else {
        error
    };
    error.hint(format!("use `{CRITERION_OPTION} all-transition`, or `{CRITERION_OPTION} n-path {COUNT_OPTION} 1000` for a sample"))
}

fn build_no_path_error(model: &Model, is_exhaustive: bool) -> Diagnostic {
    let (name, span) = (&model.name, model.instances[0].span);
    let error = if is_exhaustive {
        Diagnostic::error(format!("`{name}` has no feasible path"))
            .label(span, "for all initial values of its objects, one of them rejects a message")
    } else {
        Diagnostic::error(format!("no feasible path of `{name}` was found"))
            .label(span, "in every case that was tried, an object rejects a message")
    };
    error.hint(format!("`{STRATEGY_OPTION} postman` shows how far the messages get"))
}

fn build_enumeration_error(model: &Model, error: EnumerationError) -> Diagnostic {
    match error {
        EnumerationError::Runtime(error) => error.to_diagnostic(),
        EnumerationError::TooLong => {
            Diagnostic::error(format!("every path of `{}` is too long", model.name))
                .label(
                    model.instances[0].span,
                    format!(
                        "the shortest path has more than {} messages, conditions and iterations",
                        format_thousands(MAX_EVENTS)
                    ),
                )
                .hint("lower the counts of its `repeat`s")
        }
    }
}
