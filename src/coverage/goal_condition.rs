//! The conditions of a goal, and the number of coverage items that each still needs.

use super::item::{CoverageItem, CoverageKind};
use super::tracker::Coverage;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Term {
    Condition(GoalCondition),
    And,
    Or,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GoalCondition {
    Percent(CoverageKind, f64),
    Count(CoverageKind, u64),
    /// `reached`, `taken`, `covered` or `holds`: one of these items, which are sorted, is covered.
    AnyOf(Arc<[CoverageItem]>),
    Steps(u64),
    Tests(u64),
    Time(Duration),
    /// The reliability that a sequential test must demonstrate.
    Reliability(f64),
}

impl GoalCondition {
    /// Returns the items of an `AnyOf`, and none for any other condition.
    pub fn named_items(&self) -> &[CoverageItem] {
        match self {
            GoalCondition::AnyOf(items) => items,
            _ => &[],
        }
    }

    /// Returns the number of items that must still be covered; 0 if the condition is not on
    /// coverage.
    pub fn count_missing_items(&self, coverage: &Coverage) -> u64 {
        match self {
            GoalCondition::AnyOf(items) => u64::from(!coverage.contains_any(items)),
            _ => self.count_needed_by_kind(coverage).map_or(0, |(_, needed_count)| needed_count),
        }
    }

    /// For a percentage or count of items, returns their kind and how many more are needed.
    pub fn count_needed_by_kind(&self, coverage: &Coverage) -> Option<(CoverageKind, u64)> {
        let (kind, target) = match *self {
            GoalCondition::Count(kind, count) => (kind, count),
            // The margin keeps a product like 7.000000000000001 from requiring an eighth item.
            GoalCondition::Percent(kind, percent) => {
                let total = coverage.total_count(kind);
                let target_count = (total as f64 * percent / 100.0 - 1e-7).ceil() as u64;
                (kind, target_count.max(1).min(total))
            }
            _ => return None,
        };
        Some((kind, target.saturating_sub(coverage.covered_count(kind))))
    }
}
