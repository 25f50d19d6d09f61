//! `mtl lsp`: runs the language server.

use crate::cli::io::terminal;
use crate::cli::{CliError, CommandResult};
use crate::file_system::OsFileSystem;

/// Run the language server (LSP) on standard input and output
#[derive(clap::Args)]
#[command(
    after_help = "Example, in Neovim:\n  vim.lsp.start({ name = 'mtl', cmd = { 'mtl', 'lsp' } })"
)]
pub(crate) struct Args {
    /// Accepted for clients that pass it; it has no effect
    #[arg(long, hide = true)]
    stdio: bool,
}

pub(crate) fn run(_: Args) -> CommandResult {
    crate::lsp::serve(std::io::stdin(), std::io::stdout(), Box::new(OsFileSystem)).map_err(
        |error| {
            terminal::print_stderr_line(format!("error: {error}"));
            CliError::Failed
        },
    )
}
