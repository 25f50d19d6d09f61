//! `mtl fmt`: formats `.mtl` files.

use crate::cli::io::{files, terminal};
use crate::cli::{CliError, CommandResult};
use crate::source::Sources;
use crate::syntax;
use std::path::{Path, PathBuf};

/// Format the indentation and spacing of `.mtl` files, in place
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl fmt --check examples/*.mtl")]
pub(crate) struct Args {
    /// The files to format
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Change nothing: list the files that are not formatted, and fail if there are any
    #[arg(long)]
    check: bool,
}

/// Formats every file, even if an earlier one has an error.
pub(crate) fn run(args: Args) -> CommandResult {
    let mut result = Ok(());
    for path in &args.files {
        match (format_file(path, args.check), &result) {
            (Ok(()), _) => {}
            (Err(new_error @ CliError::Usage(_)), Err(CliError::Usage(previous_error))) => {
                terminal::print_diagnostic(previous_error, &Sources::default());
                result = Err(new_error);
            }
            (Err(_), Err(CliError::Usage(_))) => {}
            (Err(error), _) => result = Err(error),
        }
    }
    result
}

fn format_file(path: &Path, check_only: bool) -> CommandResult {
    let mut sources = Sources::default();
    let file = files::add_source(&mut sources, path, files::read(path)?)?;
    match syntax::format(file) {
        Ok(text) if text == file.text => Ok(()),
        Ok(_) if check_only => {
            terminal::print_stderr_line(format!("`{}` is not formatted", path.display()));
            Err(CliError::Failed)
        }
        Ok(text) => files::write(path, text.as_bytes()),
        Err(errors) => terminal::print_diagnostics(&errors, &sources),
    }
}
