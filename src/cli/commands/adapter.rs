//! `mtl adapter`: prints an adapter skeleton.

use crate::cli::args::model::ModelArgs;
use crate::cli::io::terminal;
use crate::cli::{CommandResult, ProjectSlot};
use crate::export::adapter_skeleton::{AdapterLanguage, generate_skeleton};
use std::io::Write;

/// Print an adapter skeleton for `mtl test`, with a function stub for each event
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl adapter examples/atm.mtl --language python > adapter.py")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The language of the adapter
    #[arg(long, short, value_enum, default_value_t)]
    language: AdapterLanguage,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let text = generate_skeleton(&args.model.load_into(project_slot)?.model, args.language);
    terminal::write_stdout(|out| out.write_all(text.as_bytes()))
}
