//! The command-line interface. It does the I/O, and leaves the logic to the library. Each command
//! has a module with its `Args` and `run`.

pub(crate) mod args;
pub(crate) mod commands;
pub(crate) mod io;
mod saved;
mod summary;

use crate::diagnostic::Diagnostic;
use crate::project::Project;
use clap::{CommandFactory, Parser, Subcommand};
use std::convert::Infallible;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

/// Model-based statistical testing: describe how a system is used, and get its tests.
#[derive(Parser)]
#[command(name = "mtl", version, after_help = "Example:\n  mtl new && mtl run model.mtl")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    New(commands::new::Args),
    Check(commands::check::Args),
    Run(commands::run::Args),
    Repl(commands::repl::Args),
    Profile(commands::profile::Args),
    Compare(commands::compare::Args),
    Test(commands::test::Args),
    Mutate(commands::mutate::Args),
    Adapter(commands::adapter::Args),
    Import(commands::import::Args),
    Graph(commands::graph::Args),
    Report(commands::report::Args),
    Fmt(commands::fmt::Args),
    Lsp(commands::lsp::Args),
    Analyze(commands::analyze::Args),
    Reliability(commands::reliability::Args),
    Learn(commands::learn::Args),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  mtl completions bash > ~/.local/share/bash-completion/completions/mtl"
    )]
    Completions {
        /// The shell to generate the script for
        shell: clap_complete::Shell,
    },
}

/// The reason why a command did not succeed.
pub(crate) enum CliError {
    /// An invalid model, a failed test or an unmet goal. The error has already been printed.
    Failed,
    /// Wrong usage, or a file that cannot be read or written.
    Usage(Box<Diagnostic>),
    /// The reader of standard output has closed the pipe.
    BrokenPipe,
}

type CommandResult<T = ()> = Result<T, CliError>;

/// Owns a command's project until [`exit_process`], so that it is never dropped.
type ProjectSlot = Option<Project>;

pub fn main() -> ExitCode {
    // A write beyond `ulimit -f` then fails like one to a full disk, instead of ending the process.
    #[cfg(unix)]
    drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default()));
    let command = match Cli::try_parse() {
        Ok(Cli { command }) => command,
        Err(error) if error.use_stderr() => error.exit(),
        Err(help) => exit_process(help.print().map_err(io::terminal::convert_output_error)),
    };
    let run_and_exit = || {
        let mut project_slot = None;
        exit_process(run_command(command, &mut project_slot))
    };
    match catch_unwind(AssertUnwindSafe(|| crate::run_with_large_stack::<Infallible>(run_and_exit)))
    {
        Ok(Err(error)) => {
            io::terminal::print_stderr_line(format!("error: cannot start: {error}"));
            ExitCode::from(2)
        }
        Err(_) => {
            io::terminal::print_stderr_line(
                "this is a bug in `mtl`: please report it, with the model",
            );
            ExitCode::from(101)
        }
    }
}

/// Ends the process with the exit status of `result`, after printing its usage error, if any. The
/// callers' values are not dropped, which saves the time to free a large model.
fn exit_process(result: CommandResult) -> ! {
    std::process::exit(match result {
        Ok(()) | Err(CliError::BrokenPipe) => 0,
        Err(CliError::Failed) => 1,
        Err(CliError::Usage(diagnostic)) => {
            io::terminal::print_diagnostic(&diagnostic, &Default::default());
            2
        }
    })
}

fn run_command(command: Command, project_slot: &mut ProjectSlot) -> CommandResult {
    match command {
        Command::New(args) => commands::new::run(args),
        Command::Check(args) => commands::check::run(args, project_slot),
        Command::Run(args) => commands::run::run(args, project_slot),
        Command::Repl(args) => commands::repl::run(args),
        Command::Profile(args) => commands::profile::run(args, project_slot),
        Command::Compare(args) => commands::compare::run(args, project_slot),
        Command::Test(args) => commands::test::run(args, project_slot),
        Command::Adapter(args) => commands::adapter::run(args, project_slot),
        Command::Import(args) => commands::import::run(args),
        Command::Graph(args) => commands::graph::run(args, project_slot),
        Command::Report(args) => commands::report::run(args, project_slot),
        Command::Fmt(args) => commands::fmt::run(args),
        Command::Lsp(args) => commands::lsp::run(args),
        Command::Analyze(args) => commands::analyze::run(args, project_slot),
        Command::Reliability(args) => commands::reliability::run(args, project_slot),
        Command::Mutate(args) => commands::mutate::run(args, project_slot),
        Command::Learn(args) => commands::learn::run(args, project_slot),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mtl", &mut script);
            io::terminal::write_stdout(|out| out.write_all(&script))
        }
    }
}

impl From<Diagnostic> for CliError {
    fn from(diagnostic: Diagnostic) -> CliError {
        CliError::Usage(Box::new(diagnostic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::{Criterion, Strategy};
    use clap::ValueEnum;

    #[test]
    fn strategy_and_criterion_lists_match_command_line_values() {
        assert_eq!(Strategy::ALL, Strategy::value_variants());
        assert_eq!(Criterion::ALL, Criterion::value_variants());
    }

    #[test]
    fn help_covers_every_option_and_command() {
        for command in Cli::command().get_subcommands() {
            let name = command.get_name();
            let after_help = command.get_after_help().map(ToString::to_string);
            assert!(command.get_about().is_some(), "{name}");
            assert!(after_help.is_some_and(|text| text.starts_with("Example")), "{name}");
            for option in command.get_arguments() {
                let help = option.get_help().map(ToString::to_string);
                let has_help = help.is_some_and(|help| help.starts_with(char::is_alphabetic));
                assert!(has_help, "{name}: {}", option.get_id());
            }
        }
    }
}
