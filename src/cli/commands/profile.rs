//! `mtl profile`: prints the probabilities of a profile.

use crate::cli::args::model::{ModelArgs, ProfileArgs};
use crate::cli::io::terminal;
use crate::cli::{CommandResult, ProjectSlot};
use crate::{profile, syntax};
use std::io::Write;

/// Print a profile's probabilities
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mtl profile examples/figure2.mtl --profile cl
  mtl profile examples/shop.mtl --profile 'opt(length=10)' --format json")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    profile: ProfileArgs,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A `profile` block, to append to the model's file
    #[default]
    Mtl,
    /// The probability of each transition, input class and use case
    Json,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.model.load_into(project_slot)?;
    let (model, profile) = (&project.model, args.profile.build(project)?);
    if let Some(description) = profile::describe_default_balance(&profile) {
        terminal::print_stderr_line(description);
    }
    match args.format {
        // The leading newline is needed if the file that this is appended to lacks a final newline.
        Format::Mtl => terminal::write_stdout(|out| {
            write!(out, "\n{}", syntax::print(&profile::build_profile_ast(model, &profile)))
        }),
        Format::Json => terminal::print_json(&profile::build_profile_json(model, &profile)),
    }
}
