//! `--regressions`: runs the shrunk failures of earlier campaigns before a new one, and adds that
//! campaign's new failures to the file. Regression tests are excluded from the campaign's sample
//! and from `--results`.

use super::Args;
use super::junit_file::JunitFile;
use crate::cli::CommandResult;
use crate::cli::args::replay::ReplayCommand;
use crate::cli::io::terminal::print_stderr_line;
use crate::cli::saved::read_regressions;
use crate::execute::results::Verdict;
use crate::execute::{Campaign, Counterexample, Process, Report, StopReason};
use crate::generate::{Generator, Request};
use crate::interp::Trace;
use crate::project::Project;
use std::ops::ControlFlow;

/// The regression tests, and their verdicts.
#[derive(Default)]
pub struct Regressions {
    pub report: Report,
    /// The reason why some of the file's tests could not be run.
    pub error: Option<String>,
    tests: Vec<Trace>,
}

impl Regressions {
    /// Runs the tests of `--regressions`. A file that does not exist has no tests.
    pub fn run(
        args: &Args,
        project: &Project,
        generator: &Generator,
        campaign_request: &Request,
        adapter: &mut Process,
        junit: &JunitFile,
        print_failures: impl FnOnce(&Report, &ReplayCommand) -> CommandResult,
    ) -> CommandResult<Regressions> {
        let Some(path) = args.regressions.as_deref() else {
            return Ok(Regressions::default());
        };
        let Request { seed, max_steps, .. } = *campaign_request;
        let request = Request { seed, max_steps, ..Request::default() };
        let (planned_tests, mut error) = read_regressions(path, project, generator, &request)?;
        if planned_tests.is_empty() {
            return Ok(Regressions { error, ..Regressions::default() });
        }
        let tests = planned_tests.iter().map(|planned| planned.case.test.clone()).collect();
        let replay = args.build_replay_command(&project.model, &request, Some(path));
        let mut campaign = Campaign::from_saved_tests(generator, &request, planned_tests);
        campaign.set_fail_fast(args.fail_fast);
        campaign.run(adapter, &mut |result, _| {
            junit.add_result(result, || replay.format_for_test(result.case.id));
            ControlFlow::Continue(())
        });
        let (report, _) = campaign.finish();
        print_failures(&report, &replay)?;
        print_stderr_line(format!("regressions: {report}"));
        let stop_reason =
            report.stop_reason.as_ref().filter(|reason| !matches!(reason, StopReason::FailFast));
        error = error.or(stop_reason.map(|reason| reason.to_diagnostic().message));
        Ok(Regressions { report, error, tests })
    }

    pub fn has_failure(&self) -> bool {
        self.report.verdict_count(Verdict::Fail) > 0
    }

    /// Returns `false` if the file has the test of `counterexample`, or if a regression test of at
    /// most the same length has failed in this run with the same signature.
    pub fn is_new(&self, counterexample: &Counterexample) -> bool {
        let Counterexample { case, failure } = counterexample;
        let is_known = |known: &Counterexample| {
            known.failure.has_same_signature(failure) && known.case.test.len() <= case.test.len()
        };
        !self.tests.contains(&case.test)
            && !self.report.groups.iter().any(|group| is_known(&group.example))
    }
}
