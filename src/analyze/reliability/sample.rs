//! Selects the results that form a random sample of a profile, and detects bias and missing tests.

use super::OutcomeCounts;
use super::campaigns::{Campaign, CampaignDesign};
use super::decision::{FirstCampaign, TargetDecision};
use super::evidence::Evidence;
use super::validator::{SampleBias, TestOrigin, ValidatedResult};
use crate::diagnostic::options::{
    COUNT_OPTION, MAX_STEPS_OPTION, ONLY_OPTION, SAVED_OPTION, UNTIL_OPTION,
};
use crate::execute::results::Verdict;
use crate::text::pluralize;
use rustc_hash::FxHashMap;

/// The random tests of one profile, excluding the empty tests that passed.
pub struct Sample {
    profile: usize,
    /// The maximum id of the campaigns that had a fixed size or were sequential, keyed by seed.
    max_ids: FxHashMap<u64, u64>,
    /// The tests of those campaigns.
    pub planned: VerdictCounts,
    /// The profile's other random tests: selected by a goal or `--only`, or drawn by an earlier
    /// model.
    unplanned: VerdictCounts,
    /// Whether the sample includes `unplanned`, as it does if there is no campaign or an unplanned
    /// test failed.
    includes_unplanned: bool,
    /// The campaigns that may have been first: the counts of a fixed one, or `None` if sequential.
    first_campaigns: Vec<Option<VerdictCounts>>,
    /// The part of `planned.missing` that does not suggest that failed tests were removed: absent
    /// shards of results in format version 1, and lines truncated before their verdict.
    pub unconfirmed_count: u64,
    truncated_count: u64,
    edited_count: u64,
    /// The number of saved tests that diverged from their steps when they were run.
    adapted_count: u64,
    is_unfinished: bool,
}

#[derive(Clone, Copy, Default)]
pub struct VerdictCounts {
    pub passed: u64,
    pub failed: u64,
    pub inconclusive: u64,
    /// The number of tests that were planned and have no result.
    pub missing: u64,
    /// The number of empty tests that passed.
    pub empty: u64,
}

/// The tests of one seed, with their ids.
type SeedTests<'a> = Vec<(u64, &'a ValidatedResult)>;

impl VerdictCounts {
    /// Counts the tests `1..=max_id` of one seed.
    fn from_campaign(tests: &SeedTests, max_id: u64) -> VerdictCounts {
        let mut counts = VerdictCounts { missing: max_id, ..VerdictCounts::default() };
        for (_, test) in tests.iter().filter(|(id, _)| (1..=max_id).contains(id)) {
            counts.add_test(test);
            counts.missing -= 1;
        }
        counts
    }

    fn add_test(&mut self, test: &ValidatedResult) {
        match test.verdict {
            Verdict::Pass if test.is_empty => self.empty += 1,
            Verdict::Pass => self.passed += 1,
            Verdict::Fail => self.failed += 1,
            Verdict::Inconclusive => self.inconclusive += 1,
        }
    }

    fn add(&mut self, other: VerdictCounts) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.inconclusive += other.inconclusive;
        self.missing = self.missing.saturating_add(other.missing);
        self.empty += other.empty;
    }

    pub fn count_unknown(self) -> u64 {
        self.inconclusive.saturating_add(self.missing)
    }

    /// Returns the tests that passed or failed.
    pub fn to_outcomes(self) -> OutcomeCounts {
        OutcomeCounts { tests: self.passed + self.failed, failures: self.failed }
    }

    /// Returns the outcomes if every inconclusive or missing test failed.
    pub fn to_worst_case(self) -> OutcomeCounts {
        let failures = self.failed.saturating_add(self.count_unknown());
        OutcomeCounts { tests: failures.saturating_add(self.passed), failures }
    }
}

impl Sample {
    pub fn from_evidence(evidence: &Evidence, profile: usize) -> Sample {
        let mut tests_by_seed = FxHashMap::<u64, SeedTests>::default();
        for test in evidence.tests() {
            if let TestOrigin::Random { profile: index, seed, id, .. } = test.origin
                && index == profile
            {
                tests_by_seed.entry(seed).or_default().push((id, test));
            }
        }
        let mut sample = Sample {
            profile,
            max_ids: FxHashMap::default(),
            planned: VerdictCounts::default(),
            unplanned: VerdictCounts::default(),
            includes_unplanned: false,
            first_campaigns: Vec::new(),
            unconfirmed_count: 0,
            truncated_count: 0,
            edited_count: 0,
            adapted_count: 0,
            is_unfinished: false,
        };
        sample.add_campaigns(evidence, &tests_by_seed);
        for test in evidence.tests() {
            if sample.is_unplanned(test) {
                sample.unplanned.add_test(test);
            }
        }
        sample.includes_unplanned = sample.max_ids.is_empty() || sample.unplanned.failed > 0;
        let count_biased = |bias| {
            evidence.count_tests(|test| {
                (sample.max_ids.is_empty() || sample.is_planned(test))
                    && sample.contains(test)
                    && matches!(test.origin, TestOrigin::Random { bias: Some(test_bias), .. }
                        if test_bias == bias)
            })
        };
        (sample.truncated_count, sample.edited_count) =
            (count_biased(SampleBias::Truncated), count_biased(SampleBias::Edited));
        // A line truncated before its verdict may be the only record of a campaign.
        sample.planned.missing = sample.planned.missing.saturating_add(evidence.unidentified_count);
        sample.unconfirmed_count =
            sample.unconfirmed_count.saturating_add(evidence.unidentified_count);
        sample
    }

    fn add_campaigns(&mut self, evidence: &Evidence, tests_by_seed: &FxHashMap<u64, SeedTests>) {
        let no_tests = Vec::new();
        let get_tests = |seed| tests_by_seed.get(&seed).unwrap_or(&no_tests);
        let mut seeds: Vec<(u64, &[Campaign])> =
            evidence.campaigns.list_by_seed(self.profile).collect();
        let find_max_id = |campaigns: &[Campaign]| {
            campaigns.iter().map(|campaign| campaign.max_id).max().unwrap_or(0)
        };
        // A campaign that an edit of the model has left incomplete is used only if there is no
        // other.
        let is_usable = |&(seed, campaigns): &(u64, &[Campaign])| {
            campaigns.iter().any(|campaign| campaign.is_current)
                || !evidence.stale_seeds.contains(&(self.profile, seed))
        };
        if seeds.iter().any(is_usable) {
            seeds.retain(is_usable);
        }
        let has_known_order = seeds
            .iter()
            .flat_map(|(_, campaigns)| *campaigns)
            .any(|campaign| !campaign.has_predecessor);
        for (seed, campaigns) in seeds {
            let (tests, max_id) = (get_tests(seed), find_max_id(campaigns));
            self.max_ids.insert(seed, max_id);
            self.planned.add(VerdictCounts::from_campaign(tests, max_id));
            if let Some(adapted_ids) = evidence.adapted_ids.get(&(self.profile, seed)) {
                let rerun_count = tests.iter().filter(|(id, _)| adapted_ids.contains(id)).count();
                self.adapted_count += (adapted_ids.len() - rerun_count) as u64;
            }
            if let [campaign] = campaigns {
                self.unconfirmed_count =
                    self.unconfirmed_count.saturating_add(campaign.count_absent_shard_tests());
            }
            for campaign in campaigns {
                self.is_unfinished |= campaign.is_unfinished() && campaign.max_id == max_id;
                if !(has_known_order && campaign.has_predecessor) {
                    let is_fixed = campaign.design != CampaignDesign::Sequential;
                    self.first_campaigns.push(
                        is_fixed.then(|| VerdictCounts::from_campaign(tests, campaign.max_id)),
                    );
                }
            }
        }
    }

    /// Returns `true` if `test` is in the sample, or would be if it were not empty.
    pub fn contains(&self, test: &ValidatedResult) -> bool {
        self.is_planned(test) || self.includes_unplanned && self.is_unplanned(test)
    }

    fn is_planned(&self, test: &ValidatedResult) -> bool {
        matches!(test.origin, TestOrigin::Random { profile, seed, id, .. }
            if profile == self.profile
                && self.max_ids.get(&seed).is_some_and(|&max_id| (1..=max_id).contains(&id)))
    }

    fn is_unplanned(&self, test: &ValidatedResult) -> bool {
        match test.origin {
            TestOrigin::Random { profile, .. } => profile == self.profile && !self.is_planned(test),
            TestOrigin::EarlierModel { profile } => profile == self.profile,
            _ => false,
        }
    }

    pub fn count_verdicts(&self) -> VerdictCounts {
        let mut counts = self.planned;
        if self.includes_unplanned {
            counts.add(self.unplanned);
        }
        counts
    }

    /// Returns the unplanned tests, if they are pooled with planned ones because one failed.
    pub fn find_pooled_outcomes(&self) -> Option<OutcomeCounts> {
        (self.includes_unplanned && !self.max_ids.is_empty()).then(|| self.unplanned.to_outcomes())
    }

    /// Returns `true` if the profile has neither a random test nor a campaign.
    pub fn is_absent(&self) -> bool {
        let counts = self.unplanned;
        self.max_ids.is_empty() && counts.to_worst_case().tests + counts.empty == 0
    }

    /// Returns `true` if some test has no result, or a sequential campaign has not ended.
    pub fn is_incomplete(&self) -> bool {
        self.planned.missing > 0 || self.is_unfinished
    }

    /// Returns `true` if even the pass rate is not a valid estimate for the profile.
    pub fn is_biased(&self) -> bool {
        self.has_altered_tests() || self.planned.missing > self.unconfirmed_count
    }

    fn has_altered_tests(&self) -> bool {
        self.truncated_count + self.edited_count + self.adapted_count > 0
    }

    /// Returns `true` if the sample has a campaign, even an incomplete one, and no test that was
    /// truncated or edited, or that diverged from its saved steps.
    pub fn allows_worst_case_bound(&self) -> bool {
        !self.has_altered_tests() && !self.max_ids.is_empty()
    }

    /// Returns the data that decides a reliability target at `confidence`. `to_outcomes` determines
    /// whether inconclusive and missing tests are ignored or count as failures.
    pub fn build_decision(
        &self,
        to_outcomes: fn(VerdictCounts) -> OutcomeCounts,
        confidence: f64,
    ) -> TargetDecision {
        let first_campaigns = self.first_campaigns.iter().map(|counts| {
            counts.map_or(FirstCampaign::Sequential, |counts| {
                FirstCampaign::Fixed(to_outcomes(counts))
            })
        });
        TargetDecision {
            first_campaigns: first_campaigns.collect(),
            planned: to_outcomes(self.planned),
            pooled: to_outcomes(self.count_verdicts()),
            confidence,
        }
    }

    /// Returns each reason why the sample gives no bound.
    pub fn list_defects(&self) -> Vec<String> {
        let missing_count = self.planned.missing.saturating_sub(self.adapted_count);
        let defects = [
            (self.truncated_count > 0).then(|| {
                let tests = pluralize(self.truncated_count, "test");
                format!("`{MAX_STEPS_OPTION}` truncated {tests}, and long tests are the most likely to fail")
            }),
            (self.edited_count > 0).then(|| {
                let tests = pluralize(self.edited_count, "test");
                format!("the seed and id do not give the steps of {tests}, as if edited by hand")
            }),
            (self.adapted_count > 0).then(|| {
                let tests = pluralize(self.adapted_count, "test");
                format!("{tests} diverged from the saved steps; run the campaign from its seed, without `{SAVED_OPTION}`")
            }),
            (missing_count > self.unconfirmed_count).then(|| {
                let tests = pluralize(missing_count, "test");
                format!("the campaign has {tests} missing; give the results of every shard, or complete it with `mtl test --resume`")
            }),
            self.is_unfinished.then(|| {
                "the campaign was stopped before it had decided its goal; complete it with `mtl test --resume`".into()
            }),
            self.max_ids.is_empty().then(|| {
                format!("a goal (`{UNTIL_OPTION}`) or `{ONLY_OPTION}` chose the tests; fix their number with `{COUNT_OPTION}`, or use `{UNTIL_OPTION} 'reliability >= R'`")
            }),
        ];
        defects.into_iter().flatten().collect()
    }
}
