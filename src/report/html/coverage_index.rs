//! Indexes tests by the coverage items that they cover and fail at.

use super::listing::{ListedTest, TestFormatter};
use crate::analyze::reliability::ResultLocation;
use crate::coverage::{Coverage, CoverageItem};
use crate::execute::results::{ResultRecord, Verdict};
use crate::generate::Case;
use crate::interp::{Step, Trace};
use crate::ir::*;
use crate::report::label::sanitize_label;
use crate::text::{format_thousands, pluralize};
use rustc_hash::FxHashMap;

pub(super) struct CoverageIndex<'m> {
    pub totals: TestCounts,
    pub inconclusive_count: u64,
    pub coverage: Coverage<'m>,
    /// The tests whose steps are included in the page.
    pub listed_tests: Vec<ListedTest>,
    item_counts: FxHashMap<CoverageItem, TestCounts>,
}

/// Counts the tests that cover one item. An inconclusive test covers nothing.
#[derive(Default)]
pub(super) struct TestCounts {
    pub test_count: u64,
    pub passed_count: u64,
    /// The number of tests that failed in a step that covers the item.
    pub failed_count: u64,
    /// The first such test, with its failure message.
    pub first_failure: Option<(TestReference, String)>,
    /// For a requirement, the first [`MAX_TEST_REFERENCES`] tests that cover it.
    pub test_references: Vec<TestReference>,
}

#[derive(Clone, Copy)]
pub(super) struct TestReference {
    pub id: u64,
    /// The test's index in [`CoverageIndex::listed_tests`], if it is listed.
    pub listed_index: Option<usize>,
}

/// The summary of one test. It is buffered because a later result for the same test replaces it.
pub(super) struct TestEntry {
    id: u64,
    verdict: Option<Verdict>,
    covered_items: Vec<CoverageItem>,
    failed_items: Vec<CoverageItem>,
    failure_message: String,
    listed_test: Option<Box<ListedTest>>,
}

pub(super) struct EntryBuilder<'m> {
    model: &'m Model,
    /// Empty between tests.
    scratch_coverage: Coverage<'m>,
    test_formatter: TestFormatter<'m>,
}

const MAX_TEST_REFERENCES: usize = 8;

static ZERO_COUNTS: TestCounts = TestCounts {
    test_count: 0,
    passed_count: 0,
    failed_count: 0,
    first_failure: None,
    test_references: Vec::new(),
};

impl<'m> CoverageIndex<'m> {
    pub fn new(model: &'m Model) -> CoverageIndex<'m> {
        CoverageIndex {
            totals: TestCounts::default(),
            inconclusive_count: 0,
            coverage: Coverage::new(model, false),
            listed_tests: Vec::new(),
            item_counts: FxHashMap::default(),
        }
    }

    pub fn get(&self, item: CoverageItem) -> &TestCounts {
        self.item_counts.get(&item).unwrap_or(&ZERO_COUNTS)
    }

    pub fn add(&mut self, entry: TestEntry) {
        let reference = TestReference {
            id: entry.id,
            listed_index: entry.listed_test.is_some().then_some(self.listed_tests.len()),
        };
        self.listed_tests.extend(entry.listed_test.map(|listed_test| *listed_test));
        let passed = u64::from(entry.verdict == Some(Verdict::Pass));
        self.totals.test_count += 1;
        self.totals.passed_count += passed;
        self.totals.failed_count += u64::from(entry.verdict == Some(Verdict::Fail));
        self.inconclusive_count += u64::from(entry.verdict == Some(Verdict::Inconclusive));
        for item in entry.covered_items {
            self.coverage.insert(item);
            let counts = self.item_counts.entry(item).or_default();
            counts.test_count += 1;
            counts.passed_count += passed;
            if matches!(item, CoverageItem::Requirement(_))
                && counts.test_references.len() < MAX_TEST_REFERENCES
            {
                counts.test_references.push(reference);
            }
        }
        for item in entry.failed_items {
            let counts = self.item_counts.entry(item).or_default();
            counts.failed_count += 1;
            counts.first_failure.get_or_insert_with(|| (reference, entry.failure_message.clone()));
        }
    }
}

impl TestEntry {
    /// Returns a key that sorts failed tests first, then inconclusive ones, then passed ones.
    pub fn sort_key(&self) -> (bool, bool) {
        let has_verdict = |verdict| self.verdict == Some(verdict);
        (has_verdict(Verdict::Pass), has_verdict(Verdict::Inconclusive))
    }
}

impl<'m> EntryBuilder<'m> {
    pub fn new(model: &'m Model) -> EntryBuilder<'m> {
        EntryBuilder {
            model,
            scratch_coverage: Coverage::new(model, false),
            test_formatter: TestFormatter::new(model),
        }
    }

    pub fn build_entry(
        &mut self,
        case: &Case,
        result: Option<(&ResultRecord, ResultLocation)>,
    ) -> TestEntry {
        let (test, record) = (&case.test, result.map(|(record, _)| record));
        let verdict = record.and_then(|record| record.verdict);
        let failed_step = record
            .filter(|_| verdict != Some(Verdict::Pass))
            .and_then(|record| record.last_step_number(test.len()).checked_sub(1));
        let (covered_items, failed_items) = match (verdict, failed_step) {
            (Some(Verdict::Inconclusive), _) => Default::default(),
            (_, Some(failed_step)) => {
                let reply_end = self.find_reply_end(test, failed_step);
                (
                    self.collect_covered_items(test.steps().take(reply_end)),
                    self.attribute_failure(test, failed_step, reply_end),
                )
            }
            _ => {
                let mut items = self.collect_covered_items(test.steps());
                items.extend(CoverageItem::list_probe_items(self.model, test));
                (items, Vec::new())
            }
        };
        let failure_record = record.and_then(|record| record.failure.as_ref());
        let failure_message =
            match failure_record.filter(|failure_record| !failure_record.message.is_empty()) {
                Some(failure_record) => sanitize_label(&failure_record.message),
                None if failed_step.is_some() => "no cause is recorded".to_owned(),
                None => String::new(),
            };
        TestEntry {
            id: case.id,
            verdict,
            covered_items,
            failed_items,
            listed_test: self.test_formatter.format_test(
                case,
                result,
                failed_step,
                &failure_message,
            ),
            failure_message,
        }
    }

    /// Returns the exclusive end of the steps that the system's reply to `step_index` covers: that
    /// step, and the following steps that have neither an event nor a delay. The reply is checked
    /// after all of them.
    fn find_reply_end(&self, test: &Trace, step_index: usize) -> usize {
        let is_silent = |step: &Step| !step.is_sent(self.model);
        step_index + 1 + test.steps().skip(step_index + 1).take_while(is_silent).count()
    }

    /// Returns the items that a failure is attributed to: the source state and the transitions of
    /// `failed_step`, and the requirements of the steps in `failed_step..reply_end`.
    fn attribute_failure(
        &mut self,
        test: &Trace,
        failed_step: usize,
        reply_end: usize,
    ) -> Vec<CoverageItem> {
        let mut items = self.collect_covered_items(test.steps().take(reply_end).skip(failed_step));
        items.retain(|item| matches!(item, CoverageItem::Requirement(_)));
        if let Some(step) = test.step(failed_step) {
            items.push(CoverageItem::State(step.source_state(self.model)));
            items.extend(step.transitions().map(CoverageItem::Transition));
        }
        items
    }

    fn collect_covered_items<'s>(
        &mut self,
        steps: impl Iterator<Item = Step<'s>>,
    ) -> Vec<CoverageItem> {
        let (mut last_transitions, mut items) = (vec![None; self.model.regions.len()], Vec::new());
        steps.for_each(|step| {
            self.scratch_coverage.add_step(step, &mut last_transitions, &mut items)
        });
        items.iter().for_each(|&item| self.scratch_coverage.remove(item));
        items
    }
}

/// Returns a note on how many tests are listed; empty if all of them are.
pub(super) fn format_omission_note(coverage_index: &CoverageIndex) -> String {
    match coverage_index.listed_tests.len() as u64 {
        listed_count if listed_count == coverage_index.totals.test_count => String::new(),
        listed_count => format!(
            "Only {} of the {} can be followed here; the colours and all the figures count every one.",
            format_thousands(listed_count),
            pluralize(coverage_index.totals.test_count, "test"),
        ),
    }
}
