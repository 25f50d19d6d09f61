//! `mtl check`: prints the diagnostics of a model.

use crate::check::Options;
use crate::cli::args::model::ModelArgs;
use crate::cli::io::terminal;
use crate::cli::{CommandResult, ProjectSlot};
use crate::text::pluralize;

/// Report all the errors and warnings of a model
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl check examples/atm.mtl")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Also require a state's transitions to be all probabilistic or all conditional
    #[arg(long)]
    strict: bool,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let options = Options { strict: args.strict, ..Options::default() };
    let model = &project_slot.insert(args.model.load(options)?).model;
    let (states, transitions) =
        (pluralize(model.states.len(), "state"), pluralize(model.transitions.len(), "transition"));
    terminal::print_stderr_line(format!(
        "ok: `{}` has {states} and {transitions}",
        model.name.escape_debug()
    ));
    Ok(())
}
