//! `mtl compare`: compares how many steps each profile and strategy needs to cover a model.

use super::analyze::Format;
use crate::analyze::compare::{Comparison, Experiment};
use crate::check;
use crate::cli::args::generate::generate_seed;
use crate::cli::args::model::ModelArgs;
use crate::cli::args::replay::ReplayCommand;
use crate::cli::io::overwrite::{OutputKind, OverwriteArgs};
use crate::cli::io::{files, terminal};
use crate::cli::{CommandResult, ProjectSlot};
use clap::value_parser;
use indicatif::ProgressBar;
use std::io::Write;
use std::path::PathBuf;

/// Measure how quickly each profile and strategy covers a model
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mtl compare examples/shop.mtl
  mtl compare examples/shop.mtl --profile 'opt(length=10)' --svg curves.svg")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// An additional profile to measure, such as 'cl(cycles=3)'; may be repeated
    #[arg(long, short, value_name = "NAME")]
    profile: Vec<String>,
    /// The number of runs to average [default: 20 per profile and 5 per strategy, or fewer if they
    /// are long]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    runs: Option<u32>,
    /// A run starts no test after N steps [default: 100 times the postman's, from 100000 to
    /// 20000000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    cap: Option<u64>,
    /// The same seed gives the same statistics [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
    /// Also plot the coverage curves to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    overwrite: OverwriteArgs,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.model.load_into(project_slot)?;
    if let Some(path) = &args.svg {
        args.overwrite.check_output(path, OutputKind::CoverageCurves, project)?;
    }
    let profile_specs =
        args.profile.iter().map(|name| check::parse_profile_spec(&project.model, name));
    let experiment = Experiment {
        extra_profiles: profile_specs.collect::<Result<_, _>>()?,
        seed: args.seed.map_or_else(generate_seed, Ok)?,
        run_count: args.runs,
        step_limit: args.cap,
    };
    let spinner = ProgressBar::new_spinner();
    let comparison = Comparison::new(&project.model, &experiment, &mut |name| {
        spinner.set_message(format!("measuring {name}"));
    });
    spinner.finish_and_clear();
    let comparison = comparison.map_err(|diagnostic| project.report_error(&diagnostic))?;
    if let Some(path) = &args.svg {
        files::write(path, comparison.to_svg().as_bytes())?;
    }
    terminal::ignore_broken_pipe(match args.format {
        Format::Text => terminal::write_stdout(|out| write!(out, "{comparison}")),
        Format::Json => terminal::print_json(&comparison),
    })?;
    let Some((row, (seed, error))) =
        comparison.rows.iter().find_map(|row| Some((row, row.failure.as_ref()?)))
    else {
        return Ok(());
    };
    let options = [
        ("--strategy", Some(row.strategy.name().to_owned())),
        ("--profile", Some(row.profile.to_string())),
    ];
    let replay = ReplayCommand::new("run", &args.model, &options, *seed);
    Err(project.report_error(&replay.describe_error(error)))
}
