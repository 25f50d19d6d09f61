//! Builds the notes that explain which results are excluded from the bound, and why.

use super::OutcomeCounts;
use super::evidence::Evidence;
use super::sample::Sample;
use super::validator::TestOrigin;
use crate::execute::results::Verdict;
use crate::text::{format_thousands, pluralize};
use indexmap::IndexMap;

/// Returns the notes of the report. `sample` must be the sample of the target profile.
/// `is_weighted` is `true` if the report has an estimate from importance sampling.
pub fn describe_exclusions(evidence: &Evidence, sample: &Sample, is_weighted: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if sample.is_absent() {
        let name = &evidence.profiles[0].name;
        let suffix = if is_weighted { ", and weighted tests give none" } else { "" };
        notes.push(format!("no exact bound: no test is a plain random sample of `{name}`{suffix}"));
    }
    if let Some(outcomes) = sample.find_pooled_outcomes() {
        notes.push(format!(
            "the sample includes {} of this profile from outside its campaigns, since a known failure is never excluded",
            format_outcomes(outcomes, "")
        ));
    }
    for (origin, outcomes) in group_excluded_tests(evidence, sample) {
        notes.push(format!("no part of the bound: {}", format_outcomes(outcomes, &origin)));
    }
    if evidence.obsolete.tests > 0 {
        let origin = " of another model, or of a version of this one that allowed or expected something else";
        notes.push(format!("left out as obsolete: {}", format_outcomes(evidence.obsolete, origin)));
    }
    if evidence.conflict_count > 0 {
        let repeats = pluralize(evidence.conflict_count, "repeat");
        notes.push(format!("a test that both passed and failed counts as failed ({repeats})"));
    }
    if evidence.truncated_line_count > 0 {
        notes.push(format!(
            "{} of an interrupted campaign: such a test counts as failed if its line says so, and never as passed",
            pluralize(evidence.truncated_line_count, "truncated line")
        ));
    }
    notes
}

/// Returns text such as `12 tests made by hand (1 failed)`. `origin` is empty or starts with a
/// space.
fn format_outcomes(outcomes: OutcomeCounts, origin: &str) -> String {
    let (tests, failures) =
        (pluralize(outcomes.tests, "test"), format_thousands(outcomes.failures));
    format!("{tests}{origin} ({failures} failed)")
}

fn group_excluded_tests(evidence: &Evidence, sample: &Sample) -> IndexMap<String, OutcomeCounts> {
    let mut groups = IndexMap::<String, OutcomeCounts>::new();
    let excluded = evidence.tests().filter(|test| !sample.contains(test));
    for test in excluded.filter(|test| test.verdict != Verdict::Inconclusive) {
        let origin = match &test.origin {
            TestOrigin::Random { profile: 0, .. } => {
                " outside the campaigns of the sample, as when stopped by a goal".into()
            }
            TestOrigin::Random { profile, .. } => {
                format!(" drawn under `{}`", evidence.profiles[*profile].name)
            }
            TestOrigin::EarlierModel { .. } => " that the edited model no longer generates".into(),
            TestOrigin::UnknownProfile(name) => {
                format!(" drawn under `{}` before it was changed", name.escape_debug())
            }
            TestOrigin::Strategy(name) => {
                format!(" made by the strategy `{}`", name.escape_debug())
            }
            TestOrigin::Manual => " made by hand".into(),
        };
        let outcomes = groups.entry(origin).or_default();
        outcomes.tests += 1;
        outcomes.failures += u64::from(test.verdict == Verdict::Fail);
    }
    groups
}
