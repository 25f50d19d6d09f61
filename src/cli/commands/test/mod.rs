//! `mtl test`: runs a campaign against an adapter process, shrinks the failures, and reports them.

mod junit_file;
mod outputs;
mod regressions;
mod resume;
mod signals;

use super::reliability::parse_proper_fraction;
use crate::cli::args::generate::GenerateArgs;
use crate::cli::args::replay::ReplayCommand;
use crate::cli::io::overwrite::OverwriteArgs;
use crate::cli::io::terminal;
use crate::cli::io::terminal::print_stderr_line;
use crate::cli::saved::read_saved;
use crate::cli::summary::print_summary;
use crate::cli::{CliError, CommandResult, ProjectSlot};
use crate::coverage::Goal;
use crate::diagnostic::{Diagnostic, sanitize_control_characters};
use crate::execute::{
    Campaign, Process, ProcessConfig, Report, ResultRecorder, StopReason, TestResult,
    shrink_model_error,
};
use crate::generate::{Generator, Request, Strategy, SuiteProgress, Summary, TestFilter};
use crate::ir::Model;
use crate::project::Project;
use crate::report::text::format_percent;
use crate::text::pluralize;
use clap::builder::Resettable;
use outputs::CampaignOutputs;
use regressions::Regressions;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Scope;
use std::time::Duration;

/// Run tests against a system, through an adapter
#[derive(clap::Args)]
#[command(
    after_help = "Examples:
  mtl test examples/notes_api.mtl -n 100 -- python3 examples/systems/notes_api.py
  mtl test model.mtl -n 3000 --jobs 4 --results results.jsonl --junit junit.xml -- ./adapter
  mtl test model.mtl --until 'reliability >= 0.99' --results results.jsonl -- ./adapter
  mtl test model.mtl --saved tests.jsonl -- node adapter.js

`mtl adapter` generates an adapter skeleton.",
    mut_arg("only", |only| only.requires(Resettable::Reset)),
    mut_arg("shard", |shard| shard.requires(Resettable::Reset))
)]
pub(crate) struct Args {
    #[command(flatten)]
    generate: GenerateArgs,
    /// Run the tests of this file, as `mtl run --format jsonl` or `--results` wrote it
    #[arg(long, value_name = "TESTS.jsonl", conflicts_with_all = ["strategy", "criterion", "until"])]
    saved: Option<PathBuf>,
    /// Append each test and its verdict to this file, for `mtl reliability`
    #[arg(long, value_name = "R.jsonl")]
    results: Option<PathBuf>,
    /// Continue the campaign in `--results`: run only the tests that have not passed or failed
    #[arg(long, requires = "results", conflicts_with = "only")]
    resume: bool,
    /// The confidence of `--until 'reliability >= R'` [default: 0.95]
    #[arg(long, value_name = "C", value_parser = parse_proper_fraction)]
    confidence: Option<f64>,
    /// Write a JUnit XML report
    #[arg(long, value_name = "J.xml")]
    junit: Option<PathBuf>,
    /// Append the shrunk test of each failure group to this file, for `--saved`
    #[arg(long, value_name = "TESTS.jsonl")]
    shrunk: Option<PathBuf>,
    /// Run this file's tests first, outside the sample, and append new shrunk failures to it
    #[arg(long, value_name = "TESTS.jsonl")]
    regressions: Option<PathBuf>,
    /// Stop at the first test that fails
    #[arg(long)]
    fail_fast: bool,
    #[command(flatten)]
    overwrite: OverwriteArgs,
    /// The format of standard output
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
    /// The number of adapters that run in parallel; it does not affect the tests
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// The timeout for each reply, in addition to its step's delay, and for the adapter's final
    /// exit
    #[arg(long, value_name = "T", default_value = DEFAULT_TIMEOUT, value_parser = parse_positive_duration)]
    timeout: Duration,
    /// The total time limit for shrinking; 0 disables shrinking
    #[arg(long, value_name = "T", default_value = "30s", value_parser = parse_duration)]
    shrink_time: Duration,
    /// The adapter, with its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// Each failure group, with its shortest test
    #[default]
    Text,
    /// Each test with its verdict, as in a results file
    Jsonl,
    /// Only the summary, as JSON
    Stats,
}

/// The default of `--timeout`.
const DEFAULT_TIMEOUT: &str = "10s";
/// The maximum number of planned but uncovered transitions that are listed.
const MAX_LISTED_TRANSITIONS: usize = 8;

pub(crate) fn run(mut args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    if args.resume {
        args.inherit_campaign_options()?;
    }
    args.validate()?;
    let project = args.generate.load_into(project_slot)?;
    std::thread::scope(|scope| run_campaign(args, project, scope))
}

/// Runs the tests and prints the report. The thread that handles signals runs in `scope`.
fn run_campaign<'scope, 'p>(
    args: Args,
    project: &'p Project,
    scope: &'scope Scope<'scope, 'p>,
) -> CommandResult {
    let request = args.build_request(&project.model)?;
    let profile = args.generate.profile.build(project)?;
    let generator = Generator::new(&project.model, &profile);
    let mut recorder = ResultRecorder::new(&generator, &request);
    let mut saved_error = None;
    let mut campaign = match &args.saved {
        Some(path) => {
            let tests;
            (tests, saved_error) = read_saved(path, project, &generator, &request)?;
            recorder.register_saved_tests(&tests);
            Campaign::from_saved_tests(&generator, &request, tests)
        }
        None => Campaign::new(&generator, &request),
    };
    let replay = args.build_replay_command(&project.model, &request, args.saved.as_deref());
    let mut outputs =
        CampaignOutputs::open(&args, project, &generator, &request, &replay, recorder)?;
    if args.resume {
        campaign.resume(args.read_earlier_results(&generator, &request)?);
    }
    let signal_handlers =
        signals::install_signal_handlers(scope, outputs.junit.clone()).map_err(|error| {
            Diagnostic::error(format!("cannot install the signal handlers: {error}"))
        })?;
    let config = args.build_process_config(signal_handlers.interrupted.clone());
    let kill_counter = Default::default();
    let create_adapter = || Process::with_kill_counter(config.clone(), &kill_counter);
    let regressions = Regressions::run(
        &args,
        project,
        &generator,
        &request,
        &mut create_adapter(),
        &outputs.junit,
        |report, replay| terminal::ignore_broken_pipe(outputs.print_failures(report, replay)),
    )?;
    let saved_error = saved_error.or_else(|| regressions.error.clone());
    let is_skipped = args.fail_fast && regressions.has_failure();
    campaign.set_fail_fast(args.fail_fast);
    let observer = &mut |result: &TestResult, progress: &SuiteProgress| {
        outputs.record_result(result, progress)
    };
    match args.jobs {
        _ if is_skipped => {}
        1 => campaign.run(&mut create_adapter(), observer),
        jobs => campaign.run_in_parallel(jobs.into(), create_adapter, observer),
    }
    let (mut report, summary) = campaign.finish();
    if is_skipped {
        report.stop_reason = Some(StopReason::FailFast);
    }
    outputs.end_campaign(&report, &summary, saved_error.as_deref())?;
    if let Some(StopReason::SpawnFailed(reason)) =
        report.stop_reason.as_ref().filter(|_| summary.progress.test_count == 0)
    {
        let hint = "after `--` come a program and its arguments, like `-- python3 adapter.py`";
        return Err(Diagnostic::error(reason).hint(hint).into());
    }
    if let Some(warning) = kill_counter.build_warning() {
        terminal::print_diagnostic(&warning, &project.sources);
    }
    if report.can_shrink() && !args.shrink_time.is_zero() {
        print_stderr_line(format!("{report}; shrinking…"));
        let quiet_config = ProcessConfig { is_quiet: true, ..config.clone() };
        let mut adapter = Process::with_kill_counter(quiet_config, &kill_counter);
        report.shrink(&generator, &request, &mut adapter, args.shrink_time);
    }
    if let Some(StopReason::ModelError(error)) = &mut report.stop_reason
        && !args.shrink_time.is_zero()
    {
        *error = shrink_model_error(&generator, &request, error);
    }
    if config.interrupted.load(Ordering::Relaxed) {
        report.stop_reason.get_or_insert(StopReason::Interrupted);
    }
    outputs.print_report(&report, &summary, &regressions)?;
    if let Some(stop_reason) = &report.stop_reason {
        let diagnostic = match stop_reason {
            StopReason::ModelError(error) => {
                replay.add_replay_hint(stop_reason.to_diagnostic(), error.id)
            }
            _ => stop_reason.to_diagnostic(),
        };
        terminal::print_diagnostic(&diagnostic, &project.sources);
    }
    let conclusion = print_conclusion(&args, project, &generator, &request, &report, &summary);
    let conclusion = conclusion.and_then(|()| {
        let error = Diagnostic::error(format!("the regression tests have {}", regressions.report));
        if regressions.report.passed() { Ok(()) } else { Err(project.report_error(&error)) }
    });
    saved_error.map_or(conclusion, |error| Err(project.report_error(&Diagnostic::error(error))))
}

impl Args {
    fn validate(&self) -> CommandResult {
        let GenerateArgs { only, shard, seed, .. } = self.generate;
        if (only.is_some() || shard.is_some()) && seed.is_none() && self.saved.is_none() {
            return Err(Diagnostic::error("`--only` and `--shard` need `--seed`")
                .hint("give the seed of the campaign that they are a part of")
                .into());
        }
        Ok(())
    }

    fn build_request(&self, model: &Model) -> CommandResult<Request> {
        let request =
            Request { confidence: self.confidence, ..self.generate.parse_request(model)? };
        let target = request.until.as_ref().and_then(Goal::reliability_target);
        if target.is_some() && request.sequential_goal().is_none() {
            return Err(Diagnostic::error("the goal `reliability` needs all the tests of `--strategy random`")
                .hint("to use `--shard`, fix the number of tests with `-n` and run `mtl reliability --target`; `--jobs` works with the goal")
                .into());
        }
        if target.is_none() && self.confidence.is_some() {
            return Err(
                Diagnostic::error("`--confidence` requires `--until 'reliability >= R'`").into()
            );
        }
        Ok(request)
    }

    fn build_process_config(&self, interrupted: Arc<AtomicBool>) -> ProcessConfig {
        ProcessConfig {
            program: self.command[0].clone(),
            arguments: self.command[1..].to_vec(),
            timeout: self.timeout,
            is_quiet: false,
            interrupted,
        }
    }

    /// `saved` is the file that the tests come from, if they are not generated.
    fn build_replay_command(
        &self,
        model: &Model,
        request: &Request,
        saved: Option<&Path>,
    ) -> ReplayCommand {
        let generate = match saved {
            Some(_) => GenerateArgs {
                strategy: None,
                criterion: None,
                until: None,
                count: None,
                max_length: None,
                max_stalled_steps: None,
                ..self.generate.clone()
            },
            None => self.generate.clone(),
        };
        let mut replay = generate.build_replay_command("test", model, request);
        if let Some(saved) = saved {
            replay.push_argument(&format!("--saved={}", saved.display()));
        }
        if Ok(self.timeout) != parse_duration(DEFAULT_TIMEOUT) {
            replay.push_argument("--timeout");
            replay.push_argument(&format!("{}s", self.timeout.as_secs_f64()));
        }
        replay.push_argument("--");
        self.command.iter().for_each(|argument| replay.push_argument(&argument.to_string_lossy()));
        replay
    }
}

/// Prints the summary. Returns an error if the command must exit with a failure status.
fn print_conclusion(
    args: &Args,
    project: &Project,
    generator: &Generator,
    request: &Request,
    report: &Report,
    summary: &Summary,
) -> CommandResult {
    let origin = args.saved.as_ref().map(|path| format!("from {}", path.display()));
    let coverage_result = print_summary(project, generator.profile, request, summary, origin);
    if report.diverged_count > 0 {
        let tests = pluralize(report.diverged_count, "test");
        print_stderr_line(format!("{tests} diverged from the plan, and continued on another path"));
    }
    if report.completed_count > 0 {
        let tests = pluralize(report.completed_count, "test");
        print_stderr_line(format!(
            "{tests} had been saved only in part, and continued on a path to `End`"
        ));
    }
    if report.passed() && summary.progress.test_count == 0 {
        print_stderr_line("warning: this shard has no test");
    }
    if report.passed() && summary.unmet_goal_reason.is_none() {
        let names = report.missed_transitions.iter().map(|item| item.format_name(&project.model));
        for name in names.take(MAX_LISTED_TRANSITIONS) {
            print_stderr_line(format!(
                "warning: `{}` was planned, and never taken",
                sanitize_control_characters(&name)
            ));
        }
    }
    if report.resumed_count > 0 {
        print_stderr_line(format!(
            "resumed: {} had a verdict already",
            pluralize(report.resumed_count, "test")
        ));
    }
    let demonstrated_goal =
        request.sequential_goal().filter(|_| summary.progress.has_shown_reliability());
    if let Some((target, confidence)) = demonstrated_goal {
        let confidence = format_percent(confidence);
        print_stderr_line(format!(
            "the reliability is at least {target}, with {confidence} confidence"
        ));
    }
    let is_random_campaign = request.strategy == Strategy::Random
        && args.saved.is_none()
        && !matches!(request.selection, TestFilter::Only(_));
    if is_random_campaign && report.passed() {
        print_stderr_line(
            "hint: random tests measure reliability; `--strategy fuzz` finds faults in fewer steps",
        );
    }
    print_stderr_line(format!("compared: {}", report.compared));
    print_stderr_line(report);
    // A reliability goal allows for failures, as `mtl reliability --target` does.
    let is_accepted =
        report.passed() || demonstrated_goal.is_some() && report.stop_reason.is_none();
    coverage_result.and(is_accepted.then_some(()).ok_or(CliError::Failed))
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_seconds = match unit {
        "ms" => Some(0.001),
        "s" | "" => Some(1.0),
        "min" | "m" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(unit_seconds)
        .and_then(|(number, unit_seconds)| Duration::try_from_secs_f64(number * unit_seconds).ok())
        .ok_or("expected a duration like 500ms, 10s or 2min")
}

fn parse_positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(parse_duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or("`--timeout` must be greater than 0")
}
