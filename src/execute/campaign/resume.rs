//! Restores the results of a resumed campaign, so that their tests are not run again.

use crate::execute::results::staleness::{Staleness, StalenessChecker};
use crate::execute::results::{ResultRecord, Verdict};
use crate::execute::{PlannedTest, TestFailure, TestResult};
use crate::export::Provenance;
use crate::generate::{Case, Generator, RandomWalk, Request, Strategy};
use crate::interp::{Machine, StepDetail, StepSpec, Trace};
use std::collections::BTreeMap;

pub struct EarlierResults<'g> {
    machine: Machine<'g>,
    walk: RandomWalk<'g>,
    staleness_checker: StalenessChecker<'g>,
    provenance: Provenance,
    runs_saved_tests: bool,
    /// The results of the tests that passed or failed, keyed by id and seed.
    results: BTreeMap<(u64, Option<u64>), Vec<TestResult>>,
    /// The number of failed tests that the current model allows, but generates or checks
    /// differently.
    superseded_failure_count: u64,
    /// The maximum id that has a result, including inconclusive results.
    max_id: u64,
    /// The maximum id whose record marks the end of its campaign: the id equals the campaign's
    /// `count`.
    final_id: Option<u64>,
}

impl<'g> EarlierResults<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request, runs_saved_tests: bool) -> Self {
        EarlierResults {
            machine: generator.create_machine(),
            walk: RandomWalk::new(generator, request),
            staleness_checker: StalenessChecker::new(generator.model),
            provenance: Provenance::new(generator.model, generator.profile, request),
            runs_saved_tests,
            results: BTreeMap::new(),
            superseded_failure_count: 0,
            max_id: 0,
            final_id: None,
        }
    }

    /// Keeps `record` if it belongs to this campaign, is conclusive, and the current model
    /// generates and checks the same test.
    pub fn add_record(&mut self, record: &ResultRecord) {
        let Some(id) = record.test.id.filter(|_| self.belongs_to_campaign(record)) else {
            return;
        };
        self.max_id = self.max_id.max(id);
        if record.campaign.as_ref().is_some_and(|campaign| campaign.count == Some(id)) {
            self.final_id = self.final_id.max(Some(id));
        }
        let Some(result) = self.restore_result(record) else {
            return;
        };
        self.results.entry((id, record.test.seed)).or_default().push(result);
    }

    pub fn superseded_failure_count(&self) -> u64 {
        self.superseded_failure_count
    }

    pub(crate) fn max_id(&self) -> u64 {
        self.max_id
    }

    pub(crate) fn ends_at(&self, id: u64) -> bool {
        self.final_id == Some(id)
    }

    /// Removes and returns the result of random test `id`. A failure takes precedence over a pass.
    pub(crate) fn take_random_result(&mut self, id: u64) -> Option<TestResult> {
        let results = self.results.remove(&(id, self.provenance.seed))?;
        results.into_iter().max_by_key(|result| result.failure.is_some())
    }

    /// Returns a copy of a result whose steps match `planned`. The result is kept, because a file
    /// of saved tests may have the same test twice.
    pub(crate) fn find_planned_result(&self, planned: &PlannedTest) -> Option<TestResult> {
        let provenance = planned.provenance.as_deref().unwrap_or(&self.provenance);
        let results = self.results.get(&(planned.case.id, provenance.seed))?.iter();
        let matching = results.filter(|result| follows_plan(&result.case.test, &planned.case.test));
        let result = matching.max_by_key(|result| result.failure.is_some())?.clone();
        Some(TestResult {
            provenance: planned.provenance.clone(),
            case: Case { probability: planned.case.probability, ..result.case },
            ..result
        })
    }

    fn belongs_to_campaign(&self, record: &ResultRecord) -> bool {
        let (test, provenance) = (&record.test, &self.provenance);
        let has_same_profile = test.profile_hash == provenance.profile_hash
            || self.staleness_checker.is_from_other_version(record)
                && test.profile == provenance.profile;
        self.runs_saved_tests
            || test.seed == provenance.seed
                && test.strategy == provenance.strategy
                && has_same_profile
    }

    fn restore_result(&mut self, record: &ResultRecord) -> Option<TestResult> {
        let verdict = record.verdict.filter(|&verdict| verdict != Verdict::Inconclusive)?;
        let is_random = !self.runs_saved_tests
            && self.provenance.strategy.as_deref() == Some(Strategy::Random.name());
        let (walk, mut case) = (is_random.then_some(&mut self.walk), Case::default());
        let replayed = self
            .staleness_checker
            .replay_record(record, &mut self.machine, walk, &mut case)
            .ok()?;
        let is_complete = verdict == Verdict::Fail || replayed.has_ended;
        let is_reusable =
            is_complete && !replayed.differs_from_walk && replayed.staleness == Staleness::Current;
        let is_valid_failure =
            verdict == Verdict::Fail && replayed.staleness != Staleness::Contradicted;
        self.superseded_failure_count += u64::from(is_valid_failure && !is_reusable);
        is_reusable.then(|| TestResult {
            failure: (verdict == Verdict::Fail).then(|| Box::new(TestFailure::from_record(record))),
            compared: record.compared.unwrap_or_default(),
            is_recorded: true,
            case,
            ..TestResult::default()
        })
    }
}

/// Returns `true` if `executed` is a prefix of `planned`. Values are not compared once the system
/// has reported one, since those of the plan then derive from placeholders.
fn follows_plan(executed: &Trace, planned: &Trace) -> bool {
    let mut has_observed = false;
    let is_prefix = executed.root() == planned.root()
        && planned.transitions().starts_with(executed.transitions());
    is_prefix
        && executed.steps().zip(planned.steps()).all(|(executed, planned)| {
            has_observed |=
                executed.details.iter().any(|detail| matches!(detail, StepDetail::Observed(..)));
            has_observed || StepSpec::from(executed) == StepSpec::from(planned)
        })
}
