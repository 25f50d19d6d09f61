//! `mtl analyze`: prints the Markov chain statistics of a model.

use crate::analyze::statistics::{StatisticsOptions, compute_statistics, to_json};
use crate::cli::args::model::{ModelArgs, ProfileArgs};
use crate::cli::io::terminal;
use crate::cli::{CommandResult, ProjectSlot};
use crate::generate::Generator;
use crate::report::text;
use clap::value_parser;
use std::io::Write;

/// The number of table rows that are shown without `--all`.
const DEFAULT_MAX_ROWS: usize = 40;

/// Compute a model's Markov chain statistics: test length, and how often each element occurs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl analyze examples/atm.mtl --profile payday")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    profile: ProfileArgs,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
    /// Show every row of the text tables, not only the 40 least visited
    #[arg(long)]
    all: bool,
    /// The coverage levels for which to compute the number of tests [default: 50%,80%,95%,100%]
    #[arg(long, value_name = "FRACTION", value_delimiter = ',', value_parser = parse_fraction)]
    coverage: Vec<f64>,
    /// Expand at most N more configurations than the model has states [default: 250000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=20_000_000))]
    max_configurations: Option<u32>,
    /// Simulate, even if the exact statistics can be computed
    #[arg(long, conflicts_with = "max_configurations")]
    simulate: bool,
    /// The number of tests to simulate [default: 100000, or fewer if they are long]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(2..))]
    tests: Option<u64>,
    /// Stop a simulated test after N steps [default: 1000000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000_000))]
    max_steps: Option<u32>,
    /// The seed of the simulation [default: 1]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.model.load_into(project_slot)?;
    let (model, profile) = (&project.model, &args.profile.build(project)?);
    let statistics = compute_statistics(&Generator::new(model, profile), &args.build_options())
        .map_err(|diagnostic| project.report_error(&diagnostic))?;
    match args.format {
        Format::Text => {
            let max_rows = if args.all { usize::MAX } else { DEFAULT_MAX_ROWS };
            let text = text::format_statistics(model, profile, &statistics, max_rows);
            terminal::write_stdout(|out| out.write_all(text.as_bytes()))
        }
        Format::Json => {
            statistics
                .estimation
                .iter()
                .map(text::format_estimation)
                .for_each(terminal::print_stderr_line);
            terminal::print_json(&to_json(model, profile, &statistics))
        }
    }
}

impl Args {
    fn build_options(&self) -> StatisticsOptions {
        let defaults = StatisticsOptions::default();
        let max_configurations = self.max_configurations.map(|limit| limit as usize);
        StatisticsOptions {
            coverage_levels: if self.coverage.is_empty() {
                defaults.coverage_levels
            } else {
                self.coverage.clone()
            },
            max_configurations: max_configurations
                .or(defaults.max_configurations)
                .filter(|_| !self.simulate),
            test_count: self.tests,
            max_steps: self.max_steps.map_or(defaults.max_steps, |steps| steps as usize),
            seed: self.seed.unwrap_or(defaults.seed),
        }
    }
}

/// Parses a fraction in (0, 1], written as `0.95` or `95%`.
pub(crate) fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    let number = match text.trim().strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim()).parse(),
        None => text.trim().parse(),
    };
    number
        .ok()
        .filter(|fraction| *fraction > 0.0 && *fraction <= 1.0)
        .ok_or("write a number above 0 and up to 1, like 0.95, or a percentage, like 95%")
}
