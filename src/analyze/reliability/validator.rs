//! Validates one result by replaying it on the model, and finds out how its test was generated.

use crate::analyze::markov::FiredTransition;
use crate::diagnostic::Diagnostic;
use crate::execute::results::staleness::{ReplayedRecord, Staleness, StalenessChecker};
use crate::execute::results::{ComparisonCounts, ResultRecord, Verdict};
use crate::export::saved_test::SavedTest;
use crate::generate::{Case, Generator, RandomWalk, Request, Strategy};
use crate::interp::Machine;
use crate::ir::{RootId, TransitionId};

pub struct ValidatedResult {
    pub verdict: Verdict,
    pub origin: TestOrigin,
    pub root: RootId,
    /// The number of steps that the verdict covers.
    pub step_count: u64,
    /// The number of times that those steps fired each transition.
    pub fired_counts: Vec<(FiredTransition, u32)>,
    /// The transitions of the step that failed.
    pub failed_transitions: Vec<TransitionId>,
    /// Whether the test passed without sending an event to the system.
    pub is_empty: bool,
    pub compared: Option<ComparisonCounts>,
    /// For a random test, its probability under the target profile divided by its probability under
    /// its sampling profile.
    pub weight: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TestOrigin {
    Random {
        profile: usize,
        seed: u64,
        id: u64,
        bias: Option<SampleBias>,
    },
    /// A random test that the profile no longer gives for its seed and id: the model has been
    /// edited, or the test was saved and failed after diverging from its saved steps.
    EarlierModel {
        profile: usize,
    },
    /// A test drawn under probabilities that no profile has now. Holds the recorded profile name.
    UnknownProfile(String),
    Strategy(String),
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleBias {
    /// The test differs from the one that its seed and id generate.
    Edited,
    /// The test was truncated by `--max-steps`.
    Truncated,
}

pub(super) struct ResultValidator<'a> {
    /// A machine under the target profile.
    pub machine: Machine<'a>,
    /// The index and the generator of the profile that the tests were drawn under, if it is known.
    pub sampling_generator: Option<(usize, &'a Generator<'a>)>,
    /// A machine under the sampling profile, if that differs from the target profile.
    pub sampling_machine: Option<Machine<'a>>,
    /// The most recently validated test.
    pub case: Case,
}

impl<'a> ResultValidator<'a> {
    /// Returns `None` for an obsolete result.
    pub fn validate(
        &mut self,
        record: &mut ResultRecord,
        checker: &StalenessChecker,
    ) -> Result<Option<ValidatedResult>, Diagnostic> {
        let (model, saved) = (self.machine.model(), &record.test);
        let is_current = !checker.is_from_other_version(record);
        let verdict = record.verdict.ok_or_else(|| {
            Diagnostic::error("this test has no verdict")
                .hint("`mtl test FILE --results results.jsonl -- COMMAND` runs tests and writes their verdicts")
        })?;
        let mut walk = self.create_walk(saved);
        let replayed =
            match checker.replay_record(record, &mut self.machine, walk.as_mut(), &mut self.case) {
                Err(_) if !is_current => return Ok(None),
                replayed => replayed?,
            };
        if replayed.staleness == Staleness::Contradicted {
            return Ok(None);
        }
        let weight = match &mut self.sampling_machine {
            Some(machine) => {
                let sampling_log_likelihood =
                    saved.replay(machine, &mut self.case).map_err(|error| *error.diagnostic)?;
                libm::exp(replayed.log_likelihood - sampling_log_likelihood)
            }
            None => 1.0,
        };
        let was_random = record.campaign.as_ref().is_some_and(|campaign| campaign.was_random);
        let origin =
            match (self.classify_origin(saved, verdict, &replayed), self.sampling_generator) {
                (TestOrigin::Random { profile, bias, .. }, _)
                    if replayed.staleness == Staleness::Changed
                        || !is_current && bias.is_some() =>
                {
                    TestOrigin::EarlierModel { profile }
                }
                (_, Some((profile, _))) if was_random && verdict == Verdict::Fail => {
                    TestOrigin::EarlierModel { profile }
                }
                (origin, _) => origin,
            };
        let test = &self.case.test;
        if test.len() != saved.steps.len() && verdict != Verdict::Pass {
            // An edit added or removed steps without an event. The last reply was the incorrect
            // one.
            let sent_steps = test.steps().zip(1..).filter(|(step, _)| step.is_sent(model));
            record.failed_step = Some(sent_steps.last().map_or(1, |(_, number)| number));
        }
        let step_count = match verdict {
            Verdict::Pass => test.len(),
            Verdict::Fail => record.last_step_number(test.len()),
            Verdict::Inconclusive => 0,
        };
        let failed_step = test.steps().take(step_count).last().filter(|_| verdict == Verdict::Fail);
        let mut fired_transitions: Vec<_> =
            test.steps().take(step_count).flat_map(|step| step.fired_transitions(model)).collect();
        fired_transitions.sort_unstable();
        Ok(Some(ValidatedResult {
            verdict,
            origin,
            is_empty: verdict == Verdict::Pass && !test.has_stimulus(model),
            compared: record.compared,
            root: test.root(),
            step_count: step_count as u64,
            fired_counts: fired_transitions
                .chunk_by(PartialEq::eq)
                .map(|group| (group[0], group.len() as u32))
                .collect(),
            failed_transitions: failed_step.iter().flat_map(|step| step.transitions()).collect(),
            weight,
        }))
    }

    /// Returns the random walk that must generate `saved`, if that is an untruncated random test of
    /// a known profile.
    fn create_walk(&self, saved: &SavedTest) -> Option<RandomWalk<'a>> {
        let (_, generator) = self.sampling_generator?;
        let is_random = saved.strategy.as_deref() == Some(Strategy::Random.name());
        let seed = saved.seed.filter(|_| is_random && !saved.cut)?;
        let request = Request { seed, max_steps: Some(usize::MAX), ..Request::default() };
        Some(RandomWalk::new(generator, &request))
    }

    fn classify_origin(
        &self,
        saved: &SavedTest,
        verdict: Verdict,
        replayed: &ReplayedRecord,
    ) -> TestOrigin {
        let (Some(seed), Some(id), Some(strategy)) = (saved.seed, saved.id, &saved.strategy) else {
            return saved
                .strategy
                .clone()
                .filter(|name| name != Strategy::Random.name())
                .map_or(TestOrigin::Manual, TestOrigin::Strategy);
        };
        if strategy != Strategy::Random.name() {
            return TestOrigin::Strategy(strategy.clone());
        }
        let Some((profile, _)) = self.sampling_generator else {
            return saved.profile.clone().map_or(TestOrigin::Manual, TestOrigin::UnknownProfile);
        };
        let ends_early = verdict == Verdict::Pass && !replayed.has_ended;
        let bias = if saved.cut {
            Some(SampleBias::Truncated)
        } else if ends_early || replayed.differs_from_walk {
            Some(SampleBias::Edited)
        } else {
            None
        };
        TestOrigin::Random { profile, seed, id, bias }
    }
}
