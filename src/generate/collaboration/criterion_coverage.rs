//! Tracks a path criterion's coverage, so that executed tests can be compared with the planned
//! ones.

use super::cover::PathTarget;
use super::selection::{count_required_paths, describe_target, list_criterion_targets};
use super::{Criterion, PathSummary};
use crate::coverage::{CoverageItem, UncoveredReason};
use crate::generate::{Request, Strategy, TestFilter, Trace};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::Xxh3;

#[derive(Clone)]
pub(crate) struct CriterionCoverage<'g> {
    model: &'g Model,
    collaboration: &'g Collaboration,
    request: &'g Request,
    criterion: Criterion,
    covered_targets: FxHashSet<PathTarget>,
    /// The hashes of the tests that completed the whole sequence.
    path_hashes: FxHashSet<u128>,
}

impl<'g> CriterionCoverage<'g> {
    /// Returns `None` unless `request` is for the paths of a collaboration.
    pub fn new(model: &'g Model, request: &'g Request) -> Option<CriterionCoverage<'g>> {
        let Strategy::Paths(criterion) = request.strategy else {
            return None;
        };
        Some(CriterionCoverage {
            model,
            collaboration: model.collaboration.as_ref()?,
            request,
            criterion,
            covered_targets: FxHashSet::default(),
            path_hashes: FxHashSet::default(),
        })
    }

    pub fn add_test(&mut self, test: &Trace) {
        let (model, mut hasher) = (self.model, Xxh3::new());
        // The only `Continue` transition from the head of a `repeat` starts an iteration.
        let mut iteration_counts: FxHashMap<ChoiceSource, u32> = FxHashMap::default();
        for &id in test.transitions() {
            let (from, mut iteration_count) = (model[model[id].choice].source, 0);
            match self.collaboration.transition_roles[id.index()] {
                TransitionRole::Rejection => return,
                TransitionRole::Continue => *iteration_counts.entry(from).or_default() += 1,
                TransitionRole::ExitRepeat(_) => {
                    iteration_count = iteration_counts.remove(&from).unwrap_or(0)
                }
                _ => {}
            }
            self.covered_targets.insert((id, iteration_count));
            hasher.update(&id.0.to_le_bytes());
        }
        let has_ended = |&id: &TransitionId| Some(model[id].target) == model.instances[0].end;
        if test.transitions().last().is_some_and(has_ended) {
            self.path_hashes.insert(hasher.digest128());
        }
    }

    /// Removes the covered targets from `summary`. The system under test may lead a test to a
    /// target that no planned path covers.
    pub fn remove_met_targets(&self, summary: &mut PathSummary) {
        let mut unmet_targets = summary.unmet_targets.iter();
        summary.unmet.retain(|_| {
            unmet_targets.next().is_none_or(|target| !self.covered_targets.contains(target))
        });
        summary.unmet_targets.retain(|target| !self.covered_targets.contains(target));
    }

    /// Adds to `summary` the targets and paths that `planned` covers and `self` lacks. Returns
    /// `true` if there are any. `explain_miss` gives the reason why a transition was missed.
    pub fn add_missed_targets(
        &self,
        planned: &CriterionCoverage,
        summary: &mut PathSummary,
        explain_miss: impl Fn(CoverageItem) -> &'static str,
    ) -> bool {
        let previous_count = summary.unmet.len();
        for target in list_criterion_targets(self.criterion, self.collaboration) {
            if planned.covered_targets.contains(&target) && !self.covered_targets.contains(&target)
            {
                let (item, description) =
                    (CoverageItem::Transition(target.0), describe_target(target, self.criterion));
                let detail = match self.criterion {
                    Criterion::Loop => format!("no test {description}: {}", explain_miss(item)),
                    _ => explain_miss(item).to_owned(),
                };
                summary.unmet.push((item, UncoveredReason::NotReached(Some(detail))));
                summary.unmet_targets.push(target);
            }
        }
        summary.missing_path_count = self.count_missing_paths(planned);
        summary.unmet.len() > previous_count || summary.missing_path_count > 0
    }

    /// Returns the number of further distinct paths that the criterion requires.
    fn count_missing_paths(&self, planned: &CriterionCoverage) -> u64 {
        let count_missing = |required_count: u64| {
            required_count
                .min(planned.path_hashes.len() as u64)
                .saturating_sub(self.path_hashes.len() as u64)
        };
        match (self.criterion, self.request.selection) {
            (Criterion::SinglePath, _) => count_missing(1),
            (Criterion::NPath, TestFilter::All) => {
                count_missing(count_required_paths(self.criterion, self.request))
            }
            // A path that this shard did not plan may belong to another shard, so it does not
            // count.
            (Criterion::NPath | Criterion::AllPath, _) => {
                planned.path_hashes.difference(&self.path_hashes).count() as u64
            }
            (Criterion::AllTransition | Criterion::Loop | Criterion::Predicate, _) => 0,
        }
    }
}
