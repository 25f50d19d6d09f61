//! `mtl new`: writes a starter model.

use crate::cli::CommandResult;
use crate::cli::io::files;
use crate::cli::io::files::build_file_error;
use crate::cli::io::terminal;
use std::io::{self, Write};
use std::path::PathBuf;

const STARTER_MODEL: &str = include_str!("starter.mtl");

/// Write a starter model
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl new login.mtl && mtl run login.mtl")]
pub(crate) struct Args {
    /// The file to create, which must not exist; `-` prints the model
    #[arg(default_value = "model.mtl")]
    file: PathBuf,
}

pub(crate) fn run(Args { mut file }: Args) -> CommandResult {
    if file.as_os_str() == "-" {
        return terminal::write_stdout(|out| out.write_all(STARTER_MODEL.as_bytes()));
    }
    if file.extension().is_none() {
        file.set_extension("mtl");
    }
    if file.symlink_metadata().is_ok() {
        return Err(build_file_error(
            "create",
            &file,
            &io::Error::other("the file already exists"),
        ));
    }
    files::write(&file, STARTER_MODEL.as_bytes())?;
    let name = terminal::quote_shell_argument(&file.to_string_lossy());
    terminal::print_stderr_line(format!("wrote {name}; `mtl run {name}` generates its tests"));
    Ok(())
}
