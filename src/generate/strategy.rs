//! The interface between a suite and the strategies that generate its tests in sequence.

use super::{Case, ConformanceGuarantee, GenerationError};
use crate::coverage::{Coverage, CoverageItem, UncoveredReason};
use crate::mutate::MutationReport;

/// A strategy in which each test depends on the earlier ones.
pub(crate) trait SequentialStrategy {
    /// Generates test `case.id`, or returns `false` if there are no more tests. `covered` is the
    /// coverage of the earlier tests.
    fn generate_next(
        &mut self,
        case: &mut Case,
        covered: &Coverage,
    ) -> Result<bool, GenerationError>;

    /// Returns the reason why each item is uncovered, or `None` to leave that to the static
    /// analysis.
    fn explain_uncovered(&mut self, _: &[CoverageItem]) -> Option<Vec<UncoveredReason>> {
        None
    }

    /// Returns what the whole suite proves about a system that passes it.
    fn get_guarantee(&self) -> Option<&ConformanceGuarantee> {
        None
    }

    /// Scores the selected tests so far against the mutants that the strategy aims to kill.
    fn build_mutation_report(&self) -> Option<MutationReport> {
        None
    }

    /// Returns `true` if the last error was an exhausted search budget, not an error of the model.
    fn has_exhausted_budget(&self) -> bool {
        false
    }
}
