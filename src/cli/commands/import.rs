//! `mtl import`: translates models from other formats into `.mtl`.

use crate::cli::CommandResult;
use crate::cli::io::overwrite::{OverwriteArgs, append_checksum, reject_input_as_output};
use crate::cli::io::{files, terminal};
use crate::diagnostic::Diagnostic;
use crate::file_system::OsFileSystem;
use crate::import::ImportFormat;
use crate::project::{LoadError, Translation, translate_files};
use std::io::Write;
use std::path::PathBuf;

/// Translate a GraphWalker, DOT, SCXML, PlantUML or Mermaid model into `.mtl`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl import examples/import/login.json -o login.mtl")]
pub(crate) struct Args {
    /// One file, or several GraphWalker files to join by their shared states
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    overwrite: OverwriteArgs,
}

pub(crate) fn run(args: Args) -> CommandResult {
    if let Some(path) = args.output.as_ref().filter(|path| ImportFormat::from_path(path).is_some())
    {
        let message = format!("`{}` is not a name for an `.mtl` file", path.display());
        return Err(Diagnostic::error(message).hint("end it in `.mtl`").into());
    }
    let Translation { text, warnings } =
        translate_files(&args.files, &OsFileSystem).map_err(LoadError::report)?;
    terminal::print_diagnostics(&warnings.diagnostics, &warnings.sources)?;
    match &args.output {
        Some(path) => {
            reject_input_as_output(path, args.files.iter().map(PathBuf::as_path))?;
            args.overwrite.check_import(path, &text)?;
            files::write(path, append_checksum(&text).as_bytes())
        }
        None => terminal::write_stdout(|out| out.write_all(text.as_bytes())),
    }
}
