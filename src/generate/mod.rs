//! Generates tests: the strategies, and the suites that they produce.
//!
//! A [`Generator`] combines a model with a profile. A [`Request`] specifies the tests to generate.
//! [`Generator::suite`] then yields them one at a time, each a [`Case`] with its [`Step`]s.

mod by_probability;
mod collaboration;
mod conformance;
mod cover;
mod fuzz;
mod guarantee;
mod most_probable;
mod mutation;
mod options;
mod progress;
mod random;
mod strategy;
mod suite;
mod summary;
mod termination;
mod test_case;
mod violation;

pub(crate) use collaboration::CriterionCoverage;
pub use collaboration::PathSummary;
pub use guarantee::{ConformanceGuarantee, StateBound};
pub use options::{Criterion, Request, Strategy, TestFilter};
pub(crate) use progress::{ReliabilityProgress, TestSummarizer, TestSummary};
pub use progress::{SuiteProgress, UnmetGoalReason};
pub(crate) use random::RandomWalk;
pub use suite::Suite;
pub use summary::{SuiteWarning, Summary};
pub use test_case::{Case, GenerationError};
#[doc(hidden)]
pub use violation::{UnsatisfiableTests, Violation};

pub use crate::coverage::{Clock, Coverage, CoverageItem, CoverageKind, Goal, UncoveredReason};
pub use crate::interp::{Step, Trace};

use crate::dataflow::Distances;
use crate::interp::{AliasTables, Machine, Program};
use crate::ir::{Model, Profile};
use crate::profile::Postman;
use crate::search::SearchContext;
use std::sync::OnceLock;

/// A model under a profile. It caches the tables that its suites share, so reuse it for all of
/// them.
pub struct Generator<'m> {
    pub model: &'m Model,
    pub profile: &'m Profile,
    #[doc(hidden)]
    pub search: SearchContext<'m>,
    alias_tables: OnceLock<AliasTables>,
    distances: OnceLock<Distances>,
    postman: OnceLock<Postman>,
}

impl<'m> Generator<'m> {
    pub fn new(model: &'m Model, profile: &'m Profile) -> Generator<'m> {
        Generator {
            model,
            profile,
            search: SearchContext::new(model, profile),
            alias_tables: OnceLock::new(),
            distances: OnceLock::new(),
            postman: OnceLock::new(),
        }
    }

    #[doc(hidden)]
    pub fn create_machine(&self) -> Machine<'_> {
        self.search.create_machine()
    }

    pub(crate) fn program(&self) -> &Program<'m> {
        &self.search.program
    }

    #[doc(hidden)]
    pub fn alias_tables(&self) -> &AliasTables {
        self.alias_tables.get_or_init(|| AliasTables::new(self.program(), self.profile))
    }

    /// Returns the distances to `End` along the transitions that have a positive probability.
    fn distances(&self) -> &Distances {
        let is_possible = |id| self.profile.transition_probability(self.model, id) > 0.0;
        self.distances.get_or_init(|| Distances::new(self.model, is_possible))
    }

    fn postman(&self) -> &Postman {
        self.postman.get_or_init(|| Postman::new(self.model))
    }
}
