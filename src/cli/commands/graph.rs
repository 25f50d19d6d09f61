//! `mtl graph`: renders a model as a diagram.

use crate::cli::args::model::{ModelArgs, ProfileArgs};
use crate::cli::io::overwrite::{OutputKind, OverwriteArgs};
use crate::cli::io::{files, terminal};
use crate::cli::{CommandResult, ProjectSlot};
use crate::report::{Diagram, DiagramFormat};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Render a model as a diagram
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mtl graph examples/atm.mtl -o atm.svg
  mtl graph examples/shop.mtl --profile cl --format mermaid")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    profile: ProfileArgs,
    /// The diagram format [default: inferred from the output's extension, or svg]
    #[arg(long, short, value_enum)]
    format: Option<DiagramFormat>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    overwrite: OverwriteArgs,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.model.load_into(project_slot)?;
    let format = args.format.or_else(|| infer_format(args.output.as_deref()?));
    let format = format.unwrap_or_default();
    if let Some(path) = &args.output {
        args.overwrite.check_output(path, OutputKind::Diagram(format), project)?;
    }
    let profile = args.profile.build(project)?;
    let text = Diagram::new(&project.model, &profile, &project.sources).render(format);
    match &args.output {
        Some(path) => files::write(path, text.as_bytes()),
        None => terminal::write_stdout(|out| out.write_all(text.as_bytes())),
    }
}

fn infer_format(path: &Path) -> Option<DiagramFormat> {
    match path.extension()?.to_str()?.to_lowercase().as_str() {
        "dot" | "gv" => Some(DiagramFormat::Dot),
        "mmd" | "mermaid" => Some(DiagramFormat::Mermaid),
        _ => None,
    }
}
