//! Formats test results as the JSON lines that [`crate::execute::results`] reads.

use super::results::{ADAPTED_STRATEGY, CampaignRecord, MANUAL_STRATEGY, list_tolerances};
use super::{Counterexample, PlannedTest, TestResult};
use crate::export::{JsonlPrinter, Provenance};
use crate::generate::{Generator, Request, Strategy, TestFilter};
use crate::ir::Model;
use rustc_hash::FxHashMap;
use serde_json::{Map, json};

pub struct ResultRecorder<'m> {
    model: &'m Model,
    /// The provenance of the tests that the campaign generates.
    provenance: Provenance,
    campaign: CampaignRecord,
    /// The campaigns of the saved tests, keyed by seed and profile hash.
    saved_campaigns: FxHashMap<(Option<u64>, Option<String>), CampaignRecord>,
    printers: FxHashMap<Provenance, JsonlPrinter<'m>>,
}

/// The size limit of the printer cache. Each printer is as large as the model.
const MAX_CACHED_PRINTERS: usize = 8;

impl<'m> ResultRecorder<'m> {
    pub fn new(generator: &Generator<'m>, request: &Request) -> ResultRecorder<'m> {
        let confidence = request.sequential_goal().map(|(_, confidence)| confidence);
        let is_single_test = matches!(request.selection, TestFilter::Only(_));
        let campaign = CampaignRecord {
            count: Some(request.last_id())
                .filter(|&count| count < u64::MAX && confidence.is_none() && !is_single_test),
            shard: match request.selection {
                TestFilter::Shard { first: shard_number, stride: shard_count } => {
                    Some((shard_number, shard_count))
                }
                TestFilter::All | TestFilter::Only(_) => None,
            },
            goal: request.until.as_ref().map(|goal| goal.text().to_owned()),
            confidence,
            extra_states: (request.strategy == Strategy::Conformance)
                .then_some(request.extra_states),
            only: is_single_test,
            saved: false,
            was_random: false,
            tolerances: list_tolerances(generator.model),
        };
        ResultRecorder {
            campaign,
            saved_campaigns: FxHashMap::default(),
            model: generator.model,
            provenance: Provenance::new(generator.model, generator.profile, request),
            printers: FxHashMap::default(),
        }
    }

    /// Derives the campaigns of saved tests from their ids, since a file of tests records none.
    pub fn register_saved_tests(&mut self, tests: &[PlannedTest]) {
        let mut ids_by_campaign = FxHashMap::<_, Vec<u64>>::default();
        for test in tests {
            let provenance = test.provenance.as_deref().unwrap_or(&self.provenance);
            let key = (provenance.seed, provenance.profile_hash.clone());
            ids_by_campaign.entry(key).or_default().push(test.case.id);
        }
        for (key, mut ids) in ids_by_campaign {
            ids.sort_unstable();
            ids.dedup();
            let stride = ids.windows(2).map(|pair| pair[1] - pair[0]).min();
            let shard = stride.filter(|&stride| stride > 1).map(|stride| (ids[0], stride));
            let campaign = CampaignRecord {
                count: ids.last().copied().filter(|_| !self.campaign.only),
                shard: shard.or(self.campaign.shard),
                saved: true,
                ..self.campaign.clone()
            };
            self.saved_campaigns.insert(key, campaign);
        }
    }

    /// Formats `result` as one line. A test that its seed does not reproduce gets the strategy
    /// `manual` or `adapted`, so that it is not mistaken for part of a random sample.
    pub fn format_result(&mut self, result: &TestResult) -> Vec<u8> {
        let mut provenance = result.provenance.as_deref().unwrap_or(&self.provenance).clone();
        if provenance.model != self.provenance.model {
            provenance.model.clone_from(&self.provenance.model);
            provenance.strategy = Some(MANUAL_STRATEGY.into());
        }
        if result.has_diverged {
            provenance.strategy = Some(ADAPTED_STRATEGY.into());
        }
        self.format_line(provenance, result)
    }

    /// Formats a shrunk test as a saved test. It has no verdict, since it is not statistical
    /// evidence.
    pub fn format_shrunk_test(&self, counterexample: &Counterexample) -> Vec<u8> {
        let provenance = Provenance { strategy: Some("shrunk".into()), ..self.provenance.clone() };
        let mut line = Vec::new();
        JsonlPrinter::new(self.model, &provenance).print(&counterexample.case, &mut line);
        line
    }

    fn format_line(&mut self, provenance: Provenance, result: &TestResult) -> Vec<u8> {
        let case = &result.case;
        let key = (provenance.seed, provenance.profile_hash.clone());
        let mut campaign = json!(self.saved_campaigns.get(&key).unwrap_or(&self.campaign));
        if result.is_last {
            campaign["count"] = case.id.into();
        }
        let random = Some(Strategy::Random.name());
        let was_random =
            result.provenance.as_ref().is_some_and(|saved| saved.strategy.as_deref() == random);
        if was_random && provenance.strategy.as_deref() != random {
            campaign["was_random"] = true.into();
        }
        // `campaign` precedes `verdict`, so a truncated line that has a verdict also has its
        // campaign.
        let mut extra_fields = Map::new();
        extra_fields.insert("campaign".into(), campaign);
        extra_fields.insert("verdict".into(), json!(result.verdict()));
        extra_fields.insert("compared".into(), json!(result.compared));
        if let Some(failure) = &result.failure {
            extra_fields.insert("failed_step".into(), json!(failure.step_number));
            extra_fields.insert("failure".into(), json!(failure.to_record()));
        }
        if self.printers.len() >= MAX_CACHED_PRINTERS {
            self.printers.clear();
        }
        let printer = self
            .printers
            .entry(provenance)
            .or_insert_with_key(|provenance| JsonlPrinter::new(self.model, provenance));
        let mut line = Vec::new();
        printer.print_with_fields(case, &extra_fields, &mut line);
        line
    }
}
