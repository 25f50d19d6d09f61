//! Collects the results of all files: finds the profile of each, and keeps one result per test.

use super::OutcomeCounts;
use super::campaigns::Campaigns;
use super::validator::{ResultValidator, TestOrigin, ValidatedResult};
use crate::diagnostic::Diagnostic;
use crate::execute::results::staleness::StalenessChecker;
use crate::execute::results::{ADAPTED_STRATEGY, ResultLine, ResultRecord, Verdict};
use crate::export::saved_test::SavedTest;
use crate::generate::{Case, Generator, Strategy};
use crate::interp::{StepSpec, Trace};
use crate::ir::*;
use crate::{check, profile};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

/// The file and line of a result.
#[derive(Clone, Copy, Debug)]
pub struct ResultLocation<'a> {
    pub file: &'a str,
    pub line: usize,
}

/// The validated results of all files, with one result per test.
#[derive(Default)]
pub struct Evidence {
    /// The profiles that tests were drawn under. The first is the target profile of the assessment.
    pub profiles: Vec<Profile>,
    pub(super) campaigns: Campaigns,
    /// The profile indices and seeds of random tests that the edited model no longer generates.
    pub stale_seeds: FxHashSet<(usize, u64)>,
    /// The results of another model, or of an earlier version, that do not replay.
    pub obsolete: OutcomeCounts,
    /// The number of files that end in a line truncated before its verdict.
    pub unidentified_count: u64,
    /// The ids of the tests that diverged from their saved steps, keyed by profile index and seed.
    pub adapted_ids: FxHashMap<(usize, u64), FxHashSet<u64>>,
    pub duplicate_count: u64,
    /// The number of duplicates of which one result passed and the other failed.
    pub conflict_count: u64,
    pub truncated_line_count: u64,
    tests: IndexMap<TestKey, ValidatedResult, FxBuildHasher>,
    /// Maps a profile hash to an index into `profiles`, or to `None` if no profile has that hash
    /// now.
    profile_index_by_hash: FxHashMap<String, Option<usize>>,
    /// Maps a profile name to an index into `profiles`, or to `None` if the model cannot build it.
    profile_index_by_name: FxHashMap<String, Option<usize>>,
}

/// A callback that receives a retained result, with its test index and its replayed test.
type ResultObserver<'a> = dyn FnMut(usize, ResultLocation, &ResultRecord, &Case) + 'a;

/// A record with its location.
struct LocatedRecord<'a> {
    location: ResultLocation<'a>,
    record: Box<ResultRecord>,
}

/// Counts the truncated lines of result files.
#[derive(Default)]
struct TruncationCounter<'a> {
    line_count: u64,
    /// The files whose latest line is truncated before its verdict.
    unidentified_files: FxHashSet<&'a str>,
}

/// The state of [`Evidence::collect`].
struct EvidenceCollector<'a, 'o> {
    evidence: Evidence,
    target: &'a Generator<'a>,
    staleness_checker: StalenessChecker<'a>,
    /// The error for the first obsolete result, which is reported if no other result is usable.
    first_obsolete_error: Option<Diagnostic>,
    on_result: &'a mut ResultObserver<'o>,
}

/// The key under which results count as duplicates of one test.
#[derive(PartialEq, Eq, Hash)]
enum TestKey {
    /// A profile index, a seed and an id.
    Random(usize, u64, u64),
    /// A seed, an id, and a hash of the model, the profile and the strategy.
    Generated(u64, u64, u64),
    /// An id, and a hash of the steps.
    Manual(Option<u64>, u64),
}

impl Evidence {
    /// Validates `lines` against the model of `target`. Calls `on_result` with each retained result
    /// and its test index. An index recurs if a later result replaces an earlier one.
    pub fn collect<'a>(
        target: &Generator,
        lines: impl Iterator<Item = (ResultLocation<'a>, ResultLine)>,
        on_result: &mut ResultObserver,
    ) -> Result<Evidence, Diagnostic> {
        let mut collector = EvidenceCollector::new(target, on_result);
        let mut truncations = TruncationCounter::default();
        let mut records =
            lines.filter_map(|(location, line)| truncations.read_line(location, line)).peekable();
        while let Some(first) = records.next() {
            let first = first?;
            let (model_hash, profile_hash) =
                (first.record.test.model.clone(), first.record.test.profile_hash.clone());
            let has_same_hashes = |next: &LocatedRecord| {
                next.record.test.model == model_hash
                    && next.record.test.profile_hash == profile_hash
            };
            let rest = std::iter::from_fn(|| {
                records.next_if(|next| next.as_ref().is_ok_and(has_same_hashes))?.ok()
            });
            collector.add_batch(first, rest)?;
        }
        Ok(Evidence {
            truncated_line_count: truncations.line_count,
            unidentified_count: truncations.unidentified_files.len() as u64,
            ..collector.finish()?
        })
    }

    pub fn tests(&self) -> impl Iterator<Item = &ValidatedResult> {
        self.tests.values()
    }

    pub fn count_tests(&self, predicate: impl Fn(&ValidatedResult) -> bool) -> u64 {
        self.tests().filter(|test| predicate(test)).count() as u64
    }

    pub fn count_outcomes(&self, predicate: impl Fn(&ValidatedResult) -> bool) -> OutcomeCounts {
        OutcomeCounts {
            tests: self
                .count_tests(|test| predicate(test) && test.verdict != Verdict::Inconclusive),
            failures: self.count_tests(|test| predicate(test) && test.verdict == Verdict::Fail),
        }
    }

    /// Looks up the profile of `test` by its hash, so the profile may have been renamed since.
    fn find_profile_index(&mut self, model: &Model, test: &SavedTest) -> Option<usize> {
        let hash = test.profile_hash.as_ref()?;
        *self.profile_index_by_hash.entry(hash.clone()).or_insert_with(|| {
            let recorded_specs =
                test.profile.iter().filter_map(|name| check::parse_profile_spec(model, name).ok());
            let declared_specs = (0..model.profiles.len()).map(ProfileSpec::Named);
            let profile =
                profile::find_profile_by_hash(model, recorded_specs.chain(declared_specs), hash)?;
            self.profiles.push(profile);
            Some(self.profiles.len() - 1)
        })
    }

    /// Looks up the profile of `test` by name, because an edit of the model can change the
    /// probabilities. Falls back to the hash if the name is unknown.
    fn find_profile_after_edit(&mut self, model: &Model, test: &SavedTest) -> Option<usize> {
        let name = test.profile.as_ref()?;
        let is_target =
            test.profile_hash.as_ref().and_then(|hash| self.profile_index_by_hash.get(hash))
                == Some(&Some(0));
        if is_target || *name == self.profiles[0].name {
            return Some(0);
        }
        let index_by_name = *self.profile_index_by_name.entry(name.clone()).or_insert_with(|| {
            let profile =
                profile::build(model, check::parse_profile_spec(model, name).ok()?).ok()?;
            let hash = profile.compute_fingerprint(model);
            let index = self.profile_index_by_hash.entry(hash).or_default();
            Some(*index.get_or_insert_with(|| {
                self.profiles.push(profile);
                self.profiles.len() - 1
            }))
        });
        index_by_name.or_else(|| self.find_profile_index(model, test))
    }

    /// Updates `campaigns`, `adapted_ids` and `stale_seeds` with `record`. `result` is `None` for
    /// an obsolete result.
    fn register_campaign(
        &mut self,
        profile: usize,
        location: ResultLocation,
        record: &ResultRecord,
        result: Option<&ValidatedResult>,
        is_current: bool,
    ) {
        let (Some(seed), Some(id), Some(strategy)) =
            (record.test.seed, record.test.id, &record.test.strategy)
        else {
            return;
        };
        if strategy == ADAPTED_STRATEGY {
            self.adapted_ids.entry((profile, seed)).or_default().insert(id);
        } else if strategy == Strategy::Random.name() {
            self.campaigns.register(profile, location.file, record, is_current);
            if !result.is_some_and(|result| matches!(result.origin, TestOrigin::Random { .. })) {
                self.stale_seeds.insert((profile, seed));
            }
        }
    }

    /// Returns the test index if `result` is retained. Among the results of one test, a failure
    /// takes precedence over a pass, and a pass over an inconclusive verdict. With equal verdicts,
    /// an unbiased random test takes precedence.
    fn insert_result(&mut self, key: TestKey, result: ValidatedResult) -> Option<usize> {
        if let Some(existing) = self.tests.get(&key) {
            self.duplicate_count += 1;
            let verdicts = [existing.verdict, result.verdict];
            self.conflict_count +=
                u64::from(verdicts.contains(&Verdict::Pass) && verdicts.contains(&Verdict::Fail));
            if existing.precedence() >= result.precedence() {
                return None;
            }
        }
        Some(self.tests.insert_full(key, result).0)
    }
}

impl<'a> TruncationCounter<'a> {
    /// Returns the record of `line`, or `None` if it is truncated before its verdict.
    fn read_line(
        &mut self,
        location: ResultLocation<'a>,
        line: ResultLine,
    ) -> Option<Result<LocatedRecord<'a>, Diagnostic>> {
        self.line_count += u64::from(matches!(line, ResultLine::Truncated(_)));
        self.unidentified_files.remove(location.file);
        match line {
            ResultLine::Record(record) | ResultLine::Truncated(Some(record)) => {
                Some(Ok(LocatedRecord { location, record }))
            }
            ResultLine::Invalid(error) => Some(Err(location.prefix_diagnostic(*error))),
            ResultLine::Truncated(None) => {
                self.unidentified_files.insert(location.file);
                None
            }
        }
    }
}

impl<'a, 'o> EvidenceCollector<'a, 'o> {
    fn new(target: &'a Generator<'a>, on_result: &'a mut ResultObserver<'o>) -> Self {
        let mut evidence = Evidence::default();
        evidence.profiles.push(target.profile.clone());
        let target_hash = target.profile.compute_fingerprint(target.model);
        evidence.profile_index_by_hash.insert(target_hash, Some(0));
        let staleness_checker = StalenessChecker::new(target.model);
        Self { evidence, target, staleness_checker, first_obsolete_error: None, on_result }
    }

    /// Adds consecutive records that have the same model and profile, so that one generator serves
    /// them all.
    fn add_batch<'l>(
        &mut self,
        first: LocatedRecord<'l>,
        rest: impl Iterator<Item = LocatedRecord<'l>>,
    ) -> Result<(), Diagnostic> {
        let (target, model) = (self.target, self.target.model);
        let profile_index = if self.staleness_checker.is_from_other_version(&first.record) {
            self.evidence.find_profile_after_edit(model, &first.record.test)
        } else {
            self.evidence.find_profile_index(model, &first.record.test)
        };
        let other_index = profile_index.filter(|&index| index > 0);
        let other_profile = other_index.map(|index| self.evidence.profiles[index].clone());
        let other_generator = other_profile.as_ref().map(|profile| Generator::new(model, profile));
        let mut validator = ResultValidator {
            machine: target.create_machine(),
            sampling_generator: profile_index
                .map(|index| (index, other_generator.as_ref().unwrap_or(target))),
            sampling_machine: other_generator.as_ref().map(Generator::create_machine),
            case: Case::default(),
        };
        std::iter::once(first)
            .chain(rest)
            .try_for_each(|next| self.add_record(next, &mut validator))
    }

    fn add_record(
        &mut self,
        LocatedRecord { location, mut record }: LocatedRecord,
        validator: &mut ResultValidator,
    ) -> Result<(), Diagnostic> {
        let (evidence, checker) = (&mut self.evidence, &self.staleness_checker);
        let result = validator
            .validate(&mut record, checker)
            .map_err(|error| location.prefix_diagnostic(error))?;
        if let Some((profile, _)) = validator.sampling_generator {
            let is_current = !checker.is_from_other_version(&record);
            evidence.register_campaign(profile, location, &record, result.as_ref(), is_current);
        }
        if let Some(result) = result {
            let key = compute_test_key(&record.test, &result.origin, &validator.case.test);
            if let Some(test_index) = evidence.insert_result(key, result) {
                (self.on_result)(test_index, location, &record, &validator.case);
            }
        } else {
            evidence.obsolete.tests += 1;
            evidence.obsolete.failures += u64::from(record.verdict == Some(Verdict::Fail));
            self.first_obsolete_error.get_or_insert_with(|| {
                location.prefix_diagnostic(build_other_model_error(&record, checker))
            });
        }
        Ok(())
    }

    /// Returns an error if no result is usable.
    fn finish(self) -> Result<Evidence, Diagnostic> {
        let has_only_empty_tests = self.evidence.tests().all(|test| test.is_empty);
        if let Some(error) = self.first_obsolete_error.filter(|_| has_only_empty_tests) {
            return Err(error);
        }
        if self.evidence.tests.is_empty() {
            return Err(Diagnostic::error("there are no results to assess")
                .hint("`mtl test FILE --results results.jsonl -- COMMAND` writes them"));
        }
        Ok(self.evidence)
    }
}

impl ValidatedResult {
    /// Returns a sort key: of two results of one test, the one with the greater key is retained.
    fn precedence(&self) -> (bool, bool, bool) {
        let is_unbiased = matches!(self.origin, TestOrigin::Random { bias: None, .. });
        (self.verdict == Verdict::Fail, self.verdict == Verdict::Pass, is_unbiased)
    }
}

impl ResultLocation<'_> {
    /// Prefixes the message of `error` with the file and line.
    pub fn prefix_diagnostic(self, mut error: Diagnostic) -> Diagnostic {
        error.message = format!("{}:{}: {}", self.file, self.line, error.message);
        error
    }
}

fn build_other_model_error(record: &ResultRecord, staleness: &StalenessChecker) -> Diagnostic {
    let recorded_hash = record.test.model.as_deref().unwrap_or_default();
    Diagnostic::error("this result is of a different model")
        .note(format!(
            "its model has the hash `{}`, and this one `{}`; no result replays in this one",
            recorded_hash.escape_debug(),
            staleness.model_hash()
        ))
        .hint("give the model that the tests were run with, or run them again")
}

fn compute_test_key(saved: &SavedTest, origin: &TestOrigin, test: &Trace) -> TestKey {
    if let TestOrigin::Random { profile, seed, id, .. } = *origin {
        return TestKey::Random(profile, seed, id);
    }
    match (saved.seed, saved.id) {
        (Some(seed), Some(id)) => TestKey::Generated(
            seed,
            id,
            FxBuildHasher.hash_one((&saved.model, &saved.profile_hash, &saved.strategy)),
        ),
        _ => {
            let values: Vec<_> = test.steps().map(|step| StepSpec::from(step).values).collect();
            TestKey::Manual(saved.id, FxBuildHasher.hash_one((test.transitions(), values)))
        }
    }
}
