//! `mtl mutate`: scores generated or saved tests against the mutants of the model.

use crate::cli::args::generate::GenerateArgs;
use crate::cli::io::terminal;
use crate::cli::saved::read_saved_for_printing;
use crate::cli::{CliError, CommandResult, ProjectSlot};
use crate::diagnostic::Diagnostic;
use crate::generate::{Case, Generator, TestFilter};
use crate::mutate::{DEFAULT_MAX_MUTANTS, MutantSet, MutationReport, Scorer};
use crate::project::Project;
use crate::text::{format_thousands, pluralize};
use clap::builder::Resettable;
use clap::{ArgGroup, value_parser};
use std::io::Write;
use std::path::PathBuf;

/// The number of source constructs whose survivors, or whose unkillable mutants, are shown as text.
const MAX_SHOWN_CONSTRUCTS: usize = 20;

/// Score a suite by the faults, seeded in the model, that it finds
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mtl mutate examples/atm.mtl --strategy postman
  mtl mutate examples/atm.mtl --saved tests.jsonl --min-score 90 --format json",
    mut_arg("only", |only| only.requires(Resettable::Reset).requires("origin")),
    mut_arg("shard", |shard| shard.requires(Resettable::Reset).requires("origin")),
    group(ArgGroup::new("origin").args(["seed", "saved"]).multiple(true))
)]
pub(crate) struct Args {
    #[command(flatten)]
    generate: GenerateArgs,
    /// Score the tests of this file
    #[arg(long, value_name = "TESTS.jsonl", conflicts_with_all = ["strategy", "criterion", "until"])]
    saved: Option<PathBuf>,
    /// Exit with status 1 if less than this percentage of the mutants is killed
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    min_score: Option<f64>,
    /// Use a uniform sample of N mutants if the model has more
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_MUTANTS as u32, value_parser = value_parser!(u32).range(1..=10_000_000))]
    max_mutants: u32,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.generate.load_into(project_slot)?;
    let request = args.generate.build_offline_request(&project.model)?;
    let profile = args.generate.profile.build(project)?;
    let generator = Generator::new(&project.model, &profile);
    let mutants = MutantSet::new(&project.model, args.max_mutants as usize);
    let (mut scorer, mut test_count, mut step_count) = (Scorer::new(&mutants), 0_u64, 0);
    let mut score_case = |case: &Case| {
        (test_count, step_count) = (test_count + 1, step_count + case.test.len());
        scorer.add_test(&case.test).map_err(|error| project.report_error(&error.to_diagnostic()))
    };
    let mut errors = Vec::new();
    let origin = if let Some(path) = &args.saved {
        let (tests, error) = read_saved_for_printing(path, project, &generator, &request)?;
        tests.iter().try_for_each(|test| score_case(&test.case))?;
        errors.extend(error.map(Diagnostic::error));
        format!("from {}", path.display())
    } else {
        let replay = args.generate.build_replay_command("run", &project.model, &request);
        let mut suite = generator.suite(&request);
        while let Some(case) = suite
            .next_case()
            .map_err(|error| project.report_error(&replay.describe_error(&error)))?
        {
            score_case(case)?;
        }
        let summary = suite.finish();
        if let (TestFilter::Only(id), 0) = (request.selection, summary.progress.test_count) {
            return Err(Diagnostic::error(format!("this suite has no test {id}")).into());
        }
        errors.extend(summary.describe_unmet_goal().map(Diagnostic::error));
        errors.extend(
            summary.progress.unsatisfiable_tests.map(|tests| tests.to_diagnostic(&project.model)),
        );
        request.format_origin(&profile)
    };
    scorer.classify_survivors();
    let report = scorer.build_report();
    terminal::ignore_broken_pipe(match args.format {
        Format::Text => {
            let headline = format!(
                "{}, {} ({origin})",
                pluralize(test_count, "test"),
                pluralize(step_count, "step")
            );
            print_text_report(project, &report, &headline)
        }
        Format::Json => {
            let mut json = report.to_json(&project.sources);
            (json["tests"], json["steps"]) = (test_count.into(), step_count.into());
            json["seed"] = args.saved.is_none().then_some(request.seed).into();
            terminal::print_json(&json)
        }
    })?;
    errors.extend(args.min_score.and_then(|min_score| check_score(&report, min_score)));
    for diagnostic in report.list_warnings().iter().chain(&errors) {
        terminal::print_diagnostic(diagnostic, &project.sources);
    }
    if errors.is_empty() { Ok(()) } else { Err(CliError::Failed) }
}

/// Returns an error unless the score is at least `min_score` percent.
fn check_score(report: &MutationReport, min_score: f64) -> Option<Diagnostic> {
    let counts = report.count_statuses(None);
    match counts.killed + counts.survived {
        0 => Some(Diagnostic::error("there is no score, because no test can kill any mutant")),
        count if counts.killed as f64 * 100.0 < min_score * count as f64 => {
            Some(Diagnostic::error(format!(
                "the score is {}, and `--min-score` is {min_score}%",
                counts.format_score()
            )))
        }
        _ => None,
    }
}

fn print_text_report(project: &Project, report: &MutationReport, headline: &str) -> CommandResult {
    let survivors = report.list_survivor_diagnostics();
    for diagnostic in survivors.iter().take(MAX_SHOWN_CONSTRUCTS) {
        terminal::print_diagnostic(diagnostic, &project.sources);
        terminal::print_stderr_line("");
    }
    let unkillable = report.describe_unkillable_mutants(&project.sources);
    terminal::write_stdout(|out| {
        if let count @ 1.. = survivors.len().saturating_sub(MAX_SHOWN_CONSTRUCTS) {
            let constructs = pluralize(count, "more construct");
            writeln!(out, "mutants survive in {constructs}; `--format json` lists all\n")?;
        }
        if !unkillable.is_empty() {
            writeln!(out, "no test can kill:")?;
            unkillable
                .iter()
                .take(MAX_SHOWN_CONSTRUCTS)
                .try_for_each(|line| writeln!(out, "  {line}"))?;
            if let count @ 1.. = unkillable.len().saturating_sub(MAX_SHOWN_CONSTRUCTS) {
                writeln!(out, "  and {} more", format_thousands(count))?;
            }
            writeln!(out)?;
        }
        writeln!(out, "{}\n{headline}\n{}", report.format_table(), report.format_headline())
    })
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percentage = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percentage.filter(|number| (0.0..=100.0).contains(number)).ok_or("write a number from 0 to 100")
}
