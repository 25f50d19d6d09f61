//! Prints the errors of a project, and converts them to the errors of a command.

use super::terminal;
use crate::cli::CliError;
use crate::diagnostic::Diagnostic;
use crate::project::{GoalError, LoadError, Project};

impl Project {
    /// Prints an error of the model, and returns `CliError::Failed`.
    pub(crate) fn report_error(&self, diagnostic: &Diagnostic) -> CliError {
        terminal::print_diagnostic(diagnostic, &self.sources);
        CliError::Failed
    }
}

impl LoadError {
    /// Prints the diagnostics of an invalid model. A usage error is printed when the command ends.
    pub(crate) fn report(self) -> CliError {
        match self {
            LoadError::Usage(diagnostic) => CliError::Usage(diagnostic),
            LoadError::InvalidModel(errors) => {
                drop(terminal::print_diagnostics(&errors.diagnostics, &errors.sources));
                CliError::Failed
            }
        }
    }
}

impl GoalError {
    /// Prints the diagnostics of an invalid condition, and returns a usage error.
    pub(crate) fn report(self) -> CliError {
        match self {
            GoalError::Usage(diagnostic) => CliError::Usage(diagnostic),
            GoalError::InvalidCondition(errors) => {
                drop(terminal::print_diagnostics(&errors.diagnostics, &errors.sources));
                Diagnostic::error("the goal of `--until` has an invalid condition").into()
            }
        }
    }
}
