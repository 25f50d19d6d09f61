//! The coverage targets of a set of goal conditions that are planned together.

use crate::coverage::{Coverage, CoverageItem, CoverageKind, GoalCondition};
use enum_map::EnumMap;
use std::sync::Arc;

#[derive(Clone, PartialEq)]
pub(super) struct CoverageTargets {
    /// The total number of items of each kind to cover.
    required_counts: EnumMap<CoverageKind, u64>,
    /// Sorted lists of items of one kind. One item of each list must be covered.
    alternatives: Vec<Arc<[CoverageItem]>>,
}

impl CoverageTargets {
    pub fn new(conditions: &[GoalCondition], covered: &Coverage) -> CoverageTargets {
        let mut targets =
            CoverageTargets { required_counts: EnumMap::default(), alternatives: Vec::new() };
        for condition in conditions {
            if let GoalCondition::AnyOf(items) = condition {
                targets.alternatives.push(items.clone());
            } else if let Some((kind, needed_count @ 1..)) = condition.count_needed_by_kind(covered)
            {
                let count = &mut targets.required_counts[kind];
                let required_count =
                    (covered.covered_count(kind) + needed_count).min(covered.total_count(kind));
                *count = required_count.max(*count);
            }
        }
        targets
    }

    pub fn kinds(&self) -> impl Iterator<Item = CoverageKind> {
        let is_required = |kind: &CoverageKind| {
            self.required_counts[*kind] > 0
                || self
                    .alternatives
                    .iter()
                    .filter_map(|items| items.first())
                    .any(|item| item.kind() == *kind)
        };
        CoverageKind::ALL.into_iter().filter(is_required)
    }

    /// Returns the number of items of `kind` that must still be covered.
    pub fn count_missing(&self, kind: CoverageKind, covered: &Coverage) -> u64 {
        self.required_counts[kind].saturating_sub(covered.covered_count(kind))
    }

    pub fn requires_all(&self, kind: CoverageKind, covered: &Coverage) -> bool {
        self.required_counts[kind] >= covered.total_count(kind)
    }

    pub fn is_uncovered_target(&self, item: CoverageItem, covered: &Coverage) -> bool {
        let is_named = || {
            self.alternatives
                .iter()
                .any(|items| items.binary_search(&item).is_ok() && !covered.contains_any(items))
        };
        (self.count_missing(item.kind(), covered) > 0 || is_named()) && !covered.contains(item)
    }

    /// The uncovered items that count toward the targets.
    pub fn uncovered_targets<'a>(
        &'a self,
        covered: &'a Coverage,
    ) -> impl Iterator<Item = CoverageItem> {
        let missing = self.kinds().flat_map(|kind| covered.missing_items(kind));
        missing.filter(|&item| self.is_uncovered_target(item, covered))
    }

    pub fn is_met(&self, covered: &Coverage) -> bool {
        CoverageKind::ALL.iter().all(|&kind| self.count_missing(kind, covered) == 0)
            && self.alternatives.iter().all(|items| covered.contains_any(items))
    }

    /// Returns `true` if the targets still require at least 3/4 of all transitions, and no pairs or
    /// combinations, of which a postman tour covers few.
    pub fn suits_tour(&self, covered: &Coverage) -> bool {
        let missing_count = self.count_missing(CoverageKind::Transitions, covered);
        missing_count * 4 >= covered.total_count(CoverageKind::Transitions) * 3
            && self.count_missing(CoverageKind::Pairs, covered) == 0
            && self.count_missing(CoverageKind::Combinations, covered) == 0
    }
}
