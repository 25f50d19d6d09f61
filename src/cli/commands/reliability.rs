//! `mtl reliability`: estimates reliability from results files.

use super::analyze::{Format, parse_fraction};
use crate::analyze::reliability::{ReliabilityOptions, ResultLocation, assess_reliability};
use crate::cli::args::model::{ModelArgs, ProfileArgs};
use crate::cli::io::{files, terminal};
use crate::cli::{CliError, CommandResult, ProjectSlot};
use crate::execute::results;
use crate::generate::Generator;
use crate::report::text;
use encoding_rs_io::DecodeReaderBytes;
use std::io::{BufReader, Write};
use std::path::PathBuf;

/// Estimate reliability from the results of tests
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl reliability examples/atm.mtl results.jsonl --target 0.99")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Files that `mtl test --results` wrote, from one or more shards
    #[arg(required = true)]
    results: Vec<PathBuf>,
    #[command(flatten)]
    profile: ProfileArgs,
    #[command(flatten)]
    assess: AssessArgs,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub(crate) struct AssessArgs {
    /// The confidence of the lower bound
    #[arg(long, value_name = "C", default_value = "0.95", value_parser = parse_proper_fraction)]
    confidence: f64,
    /// Report how many more tests would demonstrate this reliability, and fail until none are
    /// needed
    #[arg(long, value_name = "R", value_parser = parse_proper_fraction)]
    target: Option<f64>,
    /// The prior success and failure counts of each transition, for single-use reliability
    #[arg(long, value_name = "A,B", default_value = "1,1", value_parser = parse_prior)]
    prior: (f64, f64),
}

impl AssessArgs {
    pub fn build_options(&self) -> ReliabilityOptions {
        ReliabilityOptions { confidence: self.confidence, target: self.target, prior: self.prior }
    }
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.model.load_into(project_slot)?;
    let profile = args.profile.build(project)?;
    let generator = Generator::new(&project.model, &profile);
    let report = read_results(&args.results, |lines| {
        assess_reliability(&generator, lines, &args.assess.build_options())
    })?
    .map_err(|diagnostic| project.report_error(&diagnostic))?;
    terminal::ignore_broken_pipe(match args.format {
        Format::Text => terminal::write_stdout(|out| {
            out.write_all(text::format_reliability(&report).as_bytes())
        }),
        Format::Json => terminal::print_json(&report),
    })?;
    match report.target {
        Some(target) if !target.met => {
            terminal::print_stderr_line(format!(
                "error: a reliability of {} is not yet demonstrated",
                target.reliability
            ));
            Err(CliError::Failed)
        }
        _ => Ok(()),
    }
}

/// Passes the parsed lines of the files to `consume`, and returns its result, or the error of the
/// first unreadable file or invalid line. The lines are streamed, since the results of a campaign
/// can be larger than memory.
pub(crate) fn read_results<T>(
    paths: &[PathBuf],
    consume: impl FnOnce(&mut dyn Iterator<Item = (ResultLocation, results::ResultLine)>) -> T,
) -> CommandResult<T> {
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    let mut read_error = None;
    let lines = paths.iter().zip(&names).flat_map(|(path, file_name)| {
        let (lines, error) = match std::fs::File::open(path) {
            Ok(reader) => {
                (Some(files::read_lines(BufReader::new(DecodeReaderBytes::new(reader)))), None)
            }
            Err(error) => (None, Some(Err(error))),
        };
        lines
            .into_iter()
            .flatten()
            .chain(error)
            .zip(0..)
            .map(move |(text, line_offset)| (path, file_name, line_offset, text))
    });
    let parsed_lines = lines.map_while(|(path, file_name, line_offset, text)| {
        let add_location = |(line, parsed_line)| match (
            ResultLocation { file: file_name, line: line_offset + line },
            parsed_line,
        ) {
            (location, results::ResultLine::Invalid(diagnostic)) => {
                Err(location.prefix_diagnostic(*diagnostic).into())
            }
            located => Ok(located),
        };
        text.map_err(|error| files::build_file_error("read", path, &error))
            .and_then(|text| {
                results::parse_lines(&text).map(add_location).collect::<CommandResult<Vec<_>>>()
            })
            .map_err(|error| read_error = Some(error))
            .ok()
    });
    let result = consume(&mut parsed_lines.flatten());
    read_error.map_or(Ok(result), Err)
}

/// Parses a fraction in (0, 1), written as `0.95` or `95%`.
pub(crate) fn parse_proper_fraction(text: &str) -> Result<f64, &'static str> {
    parse_fraction(text)
        .ok()
        .filter(|&fraction| fraction < 1.0)
        .ok_or("write a number between 0 and 1, like 0.95, or a percentage, like 95%")
}

fn parse_prior(text: &str) -> Result<(f64, f64), &'static str> {
    let parse_count =
        |text: &str| text.trim().parse().ok().filter(|value| (1e-9..=1e15).contains(value));
    text.split_once(',')
        .and_then(|(successes, failures)| parse_count(successes).zip(parse_count(failures)))
        .ok_or("write two positive numbers, like 99,1")
}
