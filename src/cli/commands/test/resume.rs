//! `--resume`: reads the campaign that `--results` already holds.

use super::Args;
use crate::cli::CommandResult;
use crate::cli::commands::reliability::read_results;
use crate::diagnostic::Diagnostic;
use crate::execute::EarlierResults;
use crate::execute::results::{ADAPTED_STRATEGY, ResultLine, ResultRecord};
use crate::generate::{Criterion, Generator, Request, Strategy};
use crate::text::pluralize;
use clap::ValueEnum;

impl Args {
    /// Takes the seed, strategy, count, goal, confidence and extra states that the command omits
    /// from the latest campaign in the results that matches its profile, seed and strategy. Fails
    /// if the command would lower that campaign's test count, or change its goal or confidence.
    pub(super) fn inherit_campaign_options(&mut self) -> CommandResult {
        let (mut latest_record, mut has_results) = (None, false);
        self.visit_earlier_results(|record| {
            let matches_seed = self.generate.seed.is_none_or(|seed| record.test.seed == Some(seed));
            let matches_profile =
                record.test.profile.as_ref() == Some(&self.generate.profile.profile);
            let is_single_test = record.campaign.as_ref().is_some_and(|campaign| campaign.only);
            let strategy = record.test.strategy.as_deref();
            let matches_strategy =
                self.generate.strategy.map_or(strategy != Some(ADAPTED_STRATEGY), |requested| {
                    strategy == Some(requested.name())
                });
            has_results = true;
            if matches_seed && matches_profile && matches_strategy && !is_single_test {
                latest_record = Some(record);
            }
        })?;
        let Some(record) = latest_record.filter(|_| self.saved.is_none()) else {
            if has_results && self.saved.is_none() && self.generate.seed.is_none() {
                let profile = &self.generate.profile.profile;
                return Err(Diagnostic::error(format!(
                    "`--resume` finds no campaign with the profile `{profile}` in the results"
                ))
                .hint("give the `--profile` and `--seed` of the campaign")
                .into());
            }
            return Ok(());
        };
        let options = &mut self.generate;
        options.seed = record.test.seed;
        if options.strategy.is_none() && options.criterion.is_none() {
            let name = record.test.strategy.unwrap_or_default();
            options.strategy = Strategy::from_str(&name, false).ok();
            options.criterion = Criterion::from_str(&name, false).ok();
        }
        let Some(campaign) = record.campaign else {
            if options.count.is_none() && options.until.is_none() {
                let error =
                    Diagnostic::error("the results do not record the size of their campaign");
                return Err(error.hint("give it with `-n`").into());
            }
            return Ok(());
        };
        let recorded_count = campaign.count.filter(|_| campaign.confidence.is_none());
        let is_smaller = options.count.zip(recorded_count).is_some_and(|(new, old)| new < old);
        let has_other_goal = options
            .until
            .as_ref()
            .is_some_and(|goal| Some(goal.trim()) != campaign.goal.as_deref());
        let has_other_confidence =
            self.confidence.is_some() && self.confidence != campaign.confidence;
        if is_smaller || has_other_goal || has_other_confidence {
            return Err(Diagnostic::error("`--resume` cannot lower `-n`, or change `--until` or `--confidence`")
                .hint("leave those options out; to add tests, run `mtl reliability --target` for their number")
                .into());
        }
        options.count = options.count.or(recorded_count);
        options.extra_states = options.extra_states.or(campaign.extra_states);
        options.until = campaign.goal;
        self.confidence = campaign.confidence;
        Ok(())
    }

    pub(super) fn read_earlier_results<'g>(
        &self,
        generator: &'g Generator<'g>,
        request: &Request,
    ) -> CommandResult<EarlierResults<'g>> {
        let mut earlier_results = EarlierResults::new(generator, request, self.saved.is_some());
        self.visit_earlier_results(|record| earlier_results.add_record(&record))?;
        if let failure_count @ 1.. = earlier_results.superseded_failure_count() {
            let tests = pluralize(failure_count, "failed test");
            return Err(Diagnostic::error(format!(
                "`--resume` would set aside {tests} that the edited model generates or checks differently"
            ))
            .hint("start a new campaign, in a new results file if the system has been corrected")
            .into());
        }
        Ok(earlier_results)
    }

    /// Calls `visit` on each record of the results file. A missing file has no records, so the same
    /// command works for a first run and for a retry.
    fn visit_earlier_results(&self, mut visit: impl FnMut(ResultRecord)) -> CommandResult {
        let paths = Vec::from_iter(self.results.clone().filter(|path| path.is_file()));
        read_results(&paths, |lines| {
            for (_, line) in lines {
                if let ResultLine::Record(record) | ResultLine::Truncated(Some(record)) = line {
                    visit(*record);
                }
            }
        })
    }
}
