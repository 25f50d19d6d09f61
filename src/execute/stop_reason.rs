//! The reasons why a campaign stops early, and their diagnostics.

use crate::diagnostic::Diagnostic;
use crate::generate::GenerationError;

/// The reason why a campaign stopped before its last test.
#[derive(Clone, Debug)]
pub enum StopReason {
    Interrupted,
    SpawnFailed(String),
    /// The model raised a runtime error.
    ModelError(GenerationError),
    /// Further tests would be useless; the string gives the reason.
    Aborted(String),
    NoTests,
    /// A test failed in a fail-fast campaign.
    FailFast,
}

impl StopReason {
    pub fn to_diagnostic(&self) -> Diagnostic {
        match self {
            StopReason::Interrupted => Diagnostic::error("the campaign was interrupted"),
            StopReason::SpawnFailed(reason) => Diagnostic::error(reason),
            StopReason::Aborted(reason) => Diagnostic::error(format!("campaign aborted: {reason}")),
            StopReason::FailFast => Diagnostic::error("the campaign stopped at its first failure"),
            StopReason::NoTests => Diagnostic::error("there was no test to run"),
            StopReason::ModelError(GenerationError { id: 0, diagnostic }) => *diagnostic.clone(),
            StopReason::ModelError(GenerationError { id, diagnostic }) => (*diagnostic.clone())
                .note(format!("this runtime error of the model stops the campaign at test {id}")),
        }
    }
}
