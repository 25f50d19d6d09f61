//! Explains why an item is not covered. An item is *infeasible* only with one of three proofs:
//! abstract interpretation excludes it ([`StaticFeasibility`]); a search has visited every
//! configuration under every input ([`ReachabilityReport`]); or the state graph has no test that is
//! short enough ([`LengthBounds`]).

mod length_bounds;
mod reachability_report;

pub(crate) use length_bounds::LengthBounds;
pub(crate) use reachability_report::ReachabilityReport;

use super::config::{InputSampling, SearchConfig};
use super::context::SearchContext;
use super::state_space::{NO_LENGTH_LIMIT, StateSpace};
use crate::coverage::{CoverageItem, StaticFeasibility, UncoveredReason};
use crate::dataflow::Precision;
use crate::graph::UNREACHABLE;
use crate::profile::is_guard_free;

impl<'g> SearchContext<'g> {
    /// Returns `true` if abstract interpretation proves that no test covers `item`. It runs no
    /// search, so it is fast.
    pub fn is_infeasible(&self, item: CoverageItem) -> bool {
        self.static_feasibility().is_infeasible(item)
    }

    /// Returns, for each of `items`, the reason why random tests have not covered it.
    pub fn explain_uncovered_items(&self, items: &[CoverageItem]) -> Vec<UncoveredReason> {
        let (model, profile) = (self.model, self.profile);
        let probability_tables =
            [&profile.choices, &profile.branches, &profile.classes, &profile.roots];
        let has_zeros =
            probability_tables.into_iter().flatten().any(|&probability| probability == 0.0);
        let profile_feasibility = has_zeros.then(|| {
            StaticFeasibility::new(model, self.analyses.relevance(Precision::Guards), Some(profile))
        });
        let mut reasons: Vec<Option<UncoveredReason>> = items
            .iter()
            .map(|&item| {
                let excluded = profile_feasibility
                    .as_ref()
                    .filter(|profile_feasibility| profile_feasibility.is_infeasible(item));
                self.static_feasibility()
                    .explain_infeasibility(model, item)
                    .or(excluded.map(|_| UncoveredReason::Excluded))
            })
            .collect();
        let has_probes = items.iter().any(|item| item.probe().is_some());
        if reasons.contains(&None) && (has_probes || !is_guard_free(model)) {
            self.search_for_reasons(items, &mut reasons);
        }
        let unknown = || UncoveredReason::NotReached(None);
        reasons.into_iter().map(|reason| reason.unwrap_or_else(unknown)).collect()
    }

    /// Fills the `None` entry in `reasons` of each item that, by an exhaustive search, no random
    /// test can cover. Changes nothing unless the state space is fully expanded and exact.
    fn search_for_reasons(&self, items: &[CoverageItem], reasons: &mut [Option<UncoveredReason>]) {
        let config = SearchConfig {
            sampling: InputSampling::Exhaustive,
            ..SearchConfig::new(items.iter().map(|item| item.kind()))
        };
        let mut space = StateSpace::new(self, config);
        space.expand_breadth_first(self.work_budget() / 2, NO_LENGTH_LIMIT);
        let report = ReachabilityReport::new(&mut space, NO_LENGTH_LIMIT);
        let random_test_lengths =
            reachability_report::compute_min_test_lengths(&space, |probability| probability > 0.0);
        for (item, reason) in items.iter().zip(reasons).filter(|(_, reason)| reason.is_none()) {
            if report.is_proof()
                && random_test_lengths.get(item).is_none_or(|&length| length == UNREACHABLE)
            {
                *reason = Some(if report.has_test(*item) {
                    UncoveredReason::Excluded
                } else {
                    report.explain_uncovered(*item)
                });
            }
        }
    }
}
