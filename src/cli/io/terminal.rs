//! Writes results to standard output, and all other messages to standard error.

use crate::cli::{CliError, CommandResult};
use crate::diagnostic::{Diagnostic, render};
use crate::source::Sources;
use crate::text::pluralize;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

/// The maximum number of diagnostics that one call of [`print_diagnostics`] prints.
const MAX_PRINTED_DIAGNOSTICS: usize = 100;

/// Calls `write` with buffered standard output, and flushes it.
pub(crate) fn write_stdout(
    write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>,
) -> CommandResult {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(convert_output_error)
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> CommandResult {
    write_stdout(|out| {
        serde_json::to_writer(&mut *out, value)?;
        writeln!(out)
    })
}

/// Enlarges the pipe buffer of standard output to 1 MiB. With the default 64 KiB, writer and reader
/// mostly block on each other. Does nothing if standard output is not a pipe or cannot be resized.
pub(crate) fn enlarge_pipe_buffer() {
    #[cfg(target_os = "linux")]
    let _ = nix::fcntl::fcntl(io::stdout(), nix::fcntl::FcntlArg::F_SETPIPE_SZ(1 << 20));
}

/// Converts a broken pipe into success, so that it cannot replace the exit status of a verdict that
/// follows the output.
pub(crate) fn ignore_broken_pipe(result: CommandResult) -> CommandResult {
    match result {
        Err(CliError::BrokenPipe) => Ok(()),
        result => result,
    }
}

pub(crate) fn convert_output_error(error: io::Error) -> CliError {
    match error.kind() {
        io::ErrorKind::BrokenPipe => CliError::BrokenPipe,
        _ => Diagnostic::error(format!("cannot write the output: {error}")).into(),
    }
}

/// Prints `line` to standard error. A write error is ignored, since it cannot be reported.
pub(crate) fn print_stderr_line(line: impl Display) {
    drop(io::stderr().write_all(format!("{line}\n").as_bytes()));
}

pub(crate) fn print_diagnostic(diagnostic: &Diagnostic, sources: &Sources) {
    print_stderr_line(render(diagnostic, sources, supports_color()).trim_end());
}

/// Prints the errors and then the warnings. Returns `CliError::Failed` if there is an error.
pub(crate) fn print_diagnostics(diagnostics: &[Diagnostic], sources: &Sources) -> CommandResult {
    let (errors, warnings): (Vec<_>, Vec<_>) =
        diagnostics.iter().partition(|diagnostic| diagnostic.is_error());
    for diagnostic in errors.iter().chain(&warnings).take(MAX_PRINTED_DIAGNOSTICS) {
        print_diagnostic(diagnostic, sources);
        print_stderr_line("");
    }
    if diagnostics.len() > MAX_PRINTED_DIAGNOSTICS {
        print_stderr_line(format!("… and {} more", diagnostics.len() - MAX_PRINTED_DIAGNOSTICS));
    }
    match (errors.len(), warnings.len()) {
        (0, _) => return Ok(()),
        (error_count, 0) => print_stderr_line(pluralize(error_count, "error")),
        (error_count, warning_count) => print_stderr_line(format!(
            "{}, {}",
            pluralize(error_count, "error"),
            pluralize(warning_count, "warning")
        )),
    }
    Err(CliError::Failed)
}

pub(crate) fn supports_color() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Quotes `argument`, if necessary, so that the user can paste it into a shell.
pub(crate) fn quote_shell_argument(argument: &str) -> String {
    let is_safe = |character: char| character.is_alphanumeric() || "-_./:=+@,".contains(character);
    if !argument.is_empty() && argument.chars().all(is_safe) {
        argument.to_owned()
    } else {
        format!("'{}'", argument.replace('\'', r"'\''"))
    }
}
