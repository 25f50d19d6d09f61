//! The path generator of SCOTEM (state collaboration test model): counts a collaboration's feasible
//! paths, and selects those that a criterion requires.
//!
//! # Vocabulary
//! - A **stage** is a setup, a condition, a message or the head of a `repeat`. An **event** is one
//!   execution of a stage after the `repeat`s are unrolled.
//! - A **definition** is a value that one event passes to later events. A **flag** is a definition
//!   that decides whether those events occur.
//! - A **component** is a set of events connected by definitions. Each is searched separately, and
//!   not always in time order: a definition is dropped after its last use, so a good order keeps
//!   the search small.

mod automaton;
mod beam;
mod concretize;
mod cover;
mod criterion_coverage;
mod enumerate;
mod events;
mod layers;
mod order;
mod selection;
mod slice;
mod stage;
mod stage_outcomes;
mod successor;
#[cfg(test)]
mod tests;

pub(crate) use criterion_coverage::CriterionCoverage;

use super::strategy::SequentialStrategy;
use super::{Case, Criterion, GenerationError, Generator, Request};
use crate::coverage::{Coverage, CoverageItem, UncoveredReason};
use crate::diagnostic::Diagnostic;
use crate::random::SeededRng;
use crate::text::pluralize;
use num_bigint::BigUint;
use selection::PathSelector;

/// The results of the path generator other than its tests.
#[derive(Clone, Debug, Default)]
pub struct PathSummary {
    pub feasible_count: BigUint,
    /// `false` if `feasible_count` is only a lower bound, because some values or paths were not
    /// tried.
    pub is_exact: bool,
    pub warnings: Vec<String>,
    /// The items that the criterion requires and that no path, or no executed test, covers.
    pub unmet: Vec<(CoverageItem, UncoveredReason)>,
    /// The transition and the `repeat` iteration count of each entry of `unmet`, in the same order.
    unmet_targets: Vec<cover::PathTarget>,
    /// The number of distinct paths that the criterion requires and that were not executed.
    pub missing_path_count: u64,
}

pub(super) struct PathStrategy<'g> {
    generator: &'g Generator<'g>,
    seed: u64,
    selection: Result<PathSelector, Diagnostic>,
}

impl PathSummary {
    /// Returns a phrase such as `24 feasible paths`.
    pub fn describe(&self) -> String {
        let at_least = if self.is_exact { "" } else { "at least " };
        match u64::try_from(&self.feasible_count) {
            Ok(path_count) => format!("{at_least}{}", pluralize(path_count, "feasible path")),
            Err(_) => format!("{at_least}{} feasible paths", self.feasible_count),
        }
    }
}

impl<'g> PathStrategy<'g> {
    pub fn new(
        generator: &'g Generator<'g>,
        request: &Request,
        criterion: Criterion,
    ) -> PathStrategy<'g> {
        PathStrategy {
            generator,
            seed: request.seed,
            selection: PathSelector::new(generator, request, criterion),
        }
    }

    /// Returns the summary of the paths, or `None` if their selection failed.
    pub fn path_summary(&self) -> Option<PathSummary> {
        Some(self.selection.as_ref().ok()?.summary.clone())
    }
}

impl SequentialStrategy for PathStrategy<'_> {
    fn generate_next(&mut self, case: &mut Case, _: &Coverage) -> Result<bool, GenerationError> {
        let selection = self.selection.as_mut().map_err(|diagnostic| GenerationError {
            id: 0,
            diagnostic: Box::new(diagnostic.clone()),
        })?;
        let Some(paths) = selection.next_paths() else {
            return Ok(false);
        };
        let mut concretizer =
            concretize::PathConcretizer::new(self.generator, SeededRng::new(self.seed, case.id));
        let result = concretizer.concretize(&selection.feasible_paths, &paths, &mut case.test);
        result
            .map(|()| true)
            .map_err(|error| GenerationError::new(case, &concretizer.machine, &error))
    }
}
