//! The options that specify a suite.

use crate::coverage::Goal;
use crate::ir::{Model, Profile};

/// Specifies a suite, like the options of `mtl run`. The default is 10 random tests with the seed
/// 0.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub strategy: Strategy,
    pub seed: u64,
    /// The number of tests. With neither `count` nor `until`, a suite has 10 random tests, 100 of
    /// `fuzz`, or as many as a covering strategy, `conformance`, `mutation` or a [`Criterion`]
    /// needs.
    pub count: Option<u64>,
    pub until: Option<Goal>,
    /// The length at which a random test is truncated and directed to `End`.
    pub max_steps: Option<usize>,
    /// The maximum length of a test of a covering strategy or of `mutation`.
    pub max_length: Option<usize>,
    /// The maximum number of random steps without progress toward the goal.
    pub max_stalled_steps: Option<u64>,
    /// For [`Strategy::Conformance`]: how many more states than the model the system may have.
    pub extra_states: i32,
    pub selection: TestFilter,
    /// The confidence of a goal `reliability >= R`; by default 0.95.
    pub confidence: Option<f64>,
}

/// How tests are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Strategy {
    /// Independent random walks under the profile
    #[default]
    Random,
    /// Walks that are made to break the system: boundary values, reused values, long repetitions
    Fuzz,
    /// One test, along the most probable transitions and input classes
    MostProbable,
    /// The most probable complete tests, in order
    ByProbability,
    /// The shortest suite that takes every transition
    Postman,
    /// Searches for uncovered items; each seed gives another suite
    Adaptive,
    /// A suite that finds every fault of a system with at most --extra-states more states
    Conformance,
    /// A short suite that kills the mutants of the model; see `mtl mutate`
    Mutation,
    /// The paths of a collaboration
    #[cfg_attr(feature = "cli", value(skip))]
    Paths(Criterion),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Criterion {
    /// One path through the whole sequence
    SinglePath,
    /// The fewest paths that take every transition that a message can cause
    #[default]
    AllTransition,
    /// The all-transition paths, plus distinct random paths up to -n
    NPath,
    /// Every feasible path
    AllPath,
    /// Each repeat at its minimum, minimum + 1, a middle and its maximum count
    Loop,
    /// Each condition both true and false
    Predicate,
}

/// Selects which tests of a suite are returned, by id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TestFilter {
    #[default]
    All,
    Only(u64),
    /// Every `stride`th test, starting with the test `first`.
    Shard {
        first: u64,
        stride: u64,
    },
}

impl Strategy {
    /// Every strategy but [`Strategy::Paths`], which a [`Criterion`] selects.
    pub const ALL: [Strategy; 8] = [
        Strategy::Random,
        Strategy::Fuzz,
        Strategy::MostProbable,
        Strategy::ByProbability,
        Strategy::Postman,
        Strategy::Adaptive,
        Strategy::Conformance,
        Strategy::Mutation,
    ];

    /// Returns the strategy, or the paths of the criterion, that has `name` in any letter case.
    pub fn from_name(name: &str) -> Option<Strategy> {
        let mut strategies = Strategy::ALL.into_iter().chain(Criterion::ALL.map(Strategy::Paths));
        strategies.find(|strategy| strategy.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Strategy::Random => "random",
            Strategy::Fuzz => "fuzz",
            Strategy::MostProbable => "most-probable",
            Strategy::ByProbability => "by-probability",
            Strategy::Postman => "postman",
            Strategy::Adaptive => "adaptive",
            Strategy::Conformance => "conformance",
            Strategy::Mutation => "mutation",
            Strategy::Paths(criterion) => criterion.name(),
        }
    }

    /// Returns the default strategy: the paths of a collaboration with no goal, and otherwise
    /// random.
    pub(crate) fn default_for_model(model: &Model, has_goal: bool) -> Strategy {
        if model.collaboration.is_some() && !has_goal {
            Strategy::Paths(Criterion::default())
        } else {
            Strategy::Random
        }
    }

    /// Returns `true` if test K depends only on the seed and K, so that it can be generated alone.
    pub(crate) fn has_independent_tests(self) -> bool {
        matches!(self, Strategy::Random | Strategy::Fuzz)
    }

    /// Returns `true` if the strategy tries to take every transition.
    pub(crate) fn is_coverage_directed(self) -> bool {
        matches!(self, Strategy::Postman | Strategy::Adaptive)
    }
}

impl Criterion {
    pub const ALL: [Criterion; 6] = [
        Criterion::SinglePath,
        Criterion::AllTransition,
        Criterion::NPath,
        Criterion::AllPath,
        Criterion::Loop,
        Criterion::Predicate,
    ];

    pub fn name(self) -> &'static str {
        ["single-path", "all-transition", "n-path", "all-path", "loop", "predicate"][self as usize]
    }
}

impl Request {
    /// Describes how the tests are generated, as in `random, profile cl, seed 42`.
    pub(crate) fn format_origin(&self, profile: &Profile) -> String {
        format!("{}, profile {}, seed {}", self.strategy.name(), profile.name, self.seed)
    }

    /// Returns the target reliability and the confidence of a sequential test, if the goal has one
    /// and the tests are an unfiltered random sample.
    pub(crate) fn sequential_goal(&self) -> Option<(f64, f64)> {
        let target = self.until.as_ref()?.reliability_target()?;
        (self.strategy == Strategy::Random && self.selection == TestFilter::All)
            .then_some((target, self.confidence.unwrap_or(0.95)))
    }

    /// Returns the id after which the suite stops, whether or not it has met a goal.
    pub(crate) fn last_id(&self) -> u64 {
        match (self.selection, self.count) {
            (TestFilter::Only(id), _) => id,
            _ if self.strategy == Strategy::Paths(Criterion::NPath) => u64::MAX,
            (_, Some(count)) => count,
            _ if matches!(
                self.strategy,
                Strategy::Paths(_) | Strategy::Conformance | Strategy::Mutation
            ) =>
            {
                u64::MAX
            }
            (_, None) if self.until.is_some() || self.strategy.is_coverage_directed() => u64::MAX,
            (_, None) if self.strategy == Strategy::Fuzz => 100,
            (_, None) => 10,
        }
    }

    /// Returns `true` if the suite continues to `count` tests after everything is covered.
    pub(crate) fn must_fill_count(&self) -> bool {
        self.strategy == Strategy::Adaptive && self.count.is_some() && self.until.is_none()
    }

    /// Returns the goal that ends the suite, explicit or implied. A single selected test of
    /// `random` or `fuzz` has none.
    pub(super) fn effective_goal(&self) -> Option<Goal> {
        let implied_goal = || self.strategy.is_coverage_directed().then(Goal::all_transitions);
        let is_single_test = matches!(self.selection, TestFilter::Only(_));
        self.until
            .clone()
            .or_else(implied_goal)
            .filter(|_| !is_single_test || !self.strategy.has_independent_tests())
    }
}

impl TestFilter {
    pub(crate) fn contains(self, id: u64) -> bool {
        match self {
            TestFilter::All => true,
            TestFilter::Only(selected_id) => id == selected_id,
            TestFilter::Shard { first, stride } => {
                id >= first && (id - first).is_multiple_of(stride)
            }
        }
    }

    /// Returns the id of the selected test at the zero-based `index`, or `None` if there is none.
    pub(crate) fn id_at(self, index: u64) -> Option<u64> {
        match self {
            TestFilter::All => index.checked_add(1),
            TestFilter::Only(id) => (index == 0).then_some(id),
            TestFilter::Shard { first, stride } => index.checked_mul(stride)?.checked_add(first),
        }
    }
}
