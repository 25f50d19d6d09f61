//! Test failures: their kinds, their grouping by signature, and their formatting.

use super::results::{FailureRecord, ResultRecord, Verdict};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::TIMEOUT_OPTION;
use crate::generate::GenerationError;
use crate::source::Span;
use serde_json::Value as Json;

/// The reason why a test failed or was inconclusive.
#[derive(Clone, Debug)]
pub struct TestFailure {
    pub kind: FailureKind,
    pub verdict: Verdict,
    /// The 1-based number of the step to which the failure is attributed.
    pub step_number: usize,
    /// Describes the failure and names its event. It contains no values specific to one test.
    pub title: String,
    /// The adapter's error message, or a description of its exit or timeout.
    pub detail: Option<String>,
    pub expected: Option<FormattedValue>,
    pub actual: Option<FormattedValue>,
    /// The reply line that was compared.
    pub reply: Option<String>,
    /// A location in the model, and the text of its diagnostic label.
    pub label: Option<(Span, &'static str)>,
    /// The runtime error of the model that ended the test. It also stops the campaign.
    pub model_error: Option<GenerationError>,
}

/// A value in machine-readable and human-readable form.
#[derive(Clone, Debug)]
pub struct FormattedValue {
    pub json: Json,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Output,
    Observed,
    State,
    Expect,
    Ensures,
    Within,
    Error,
    Crash,
    Timeout,
    Abort,
    Protocol,
    Teardown,
    Model,
}

impl FailureKind {
    /// The kinds whose verdict is `Fail`.
    const FAILING_KINDS: [FailureKind; 10] = [
        FailureKind::Output,
        FailureKind::Observed,
        FailureKind::State,
        FailureKind::Expect,
        FailureKind::Ensures,
        FailureKind::Within,
        FailureKind::Error,
        FailureKind::Crash,
        FailureKind::Timeout,
        FailureKind::Teardown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            FailureKind::Output => "output",
            FailureKind::Observed => "observed",
            FailureKind::State => "state",
            FailureKind::Expect => "expect",
            FailureKind::Ensures => "ensures",
            FailureKind::Within => "within",
            FailureKind::Error => "error",
            FailureKind::Crash => "crash",
            FailureKind::Timeout => "timeout",
            FailureKind::Abort => "abort",
            FailureKind::Protocol => "protocol",
            FailureKind::Teardown => "teardown",
            FailureKind::Model => "model",
        }
    }

    /// Returns `true` if the adapter must be restarted after a failure of this kind.
    pub(super) fn is_adapter_error(self) -> bool {
        matches!(self, FailureKind::Crash | FailureKind::Timeout | FailureKind::Protocol)
    }
}

impl TestFailure {
    pub(super) fn new(kind: FailureKind, step_number: usize, title: String) -> TestFailure {
        TestFailure {
            kind,
            verdict: match kind {
                FailureKind::Abort | FailureKind::Protocol | FailureKind::Model => {
                    Verdict::Inconclusive
                }
                _ => Verdict::Fail,
            },
            step_number,
            title,
            detail: None,
            expected: None,
            actual: None,
            reply: None,
            label: None,
            model_error: None,
        }
    }

    /// Converts a runtime error of the model into an inconclusive result. Observed values may have
    /// caused the error, so the test must be recorded.
    pub(super) fn from_model_error(
        model_error: GenerationError,
        step_number: usize,
    ) -> TestFailure {
        TestFailure {
            detail: Some(model_error.diagnostic.message.clone()),
            model_error: Some(model_error),
            ..TestFailure::new(
                FailureKind::Model,
                step_number,
                "the model has a runtime error".into(),
            )
        }
    }

    /// Restores the kind, step number, title and detail of the failure of `record`. Expected and
    /// actual values remain only as text in the detail.
    pub(super) fn from_record(record: &ResultRecord) -> TestFailure {
        let FailureRecord { kind, message, .. } = record.failure.clone().unwrap_or_default();
        let kind =
            FailureKind::FAILING_KINDS.into_iter().find(|candidate| candidate.name() == kind);
        let (title, detail) = match message.split_once(": ") {
            Some((title, detail)) => (title.to_owned(), Some(detail.to_owned())),
            None => (message, None),
        };
        let step_number = record.last_step_number(record.test.steps.len());
        TestFailure {
            detail,
            ..TestFailure::new(kind.unwrap_or(FailureKind::Error), step_number, title)
        }
    }

    /// Returns `true` if the two failures have the same *signature*: the kind, the title and, for
    /// `Error` and `Abort`, the `signature_words` of the detail.
    pub fn has_same_signature(&self, other: &TestFailure) -> bool {
        let compares_detail = matches!(self.kind, FailureKind::Error | FailureKind::Abort);
        (self.kind, &self.title) == (other.kind, &other.title)
            && (!compares_detail || self.signature_words().eq(other.signature_words()))
    }

    /// Returns `true` if the system reported exactly the same error for both, whatever their events.
    pub(super) fn has_same_error_text(&self, other: &TestFailure) -> bool {
        [self.kind, other.kind] == [FailureKind::Error; 2] && self.detail == other.detail
    }

    /// Returns the words of `detail`, except quoted words and words that contain a digit.
    fn signature_words(&self) -> impl Iterator<Item = &str> {
        let detail = self.detail.as_deref().unwrap_or("");
        let unquoted = detail.split(['"', '\'', '`']).step_by(2);
        unquoted.flat_map(str::split_whitespace).filter(|word| !word.contains(char::is_numeric))
    }

    /// Formats the title, the detail and the values as one sentence.
    pub fn format_message(&self) -> String {
        let values = [("expected", &self.expected), ("actual", &self.actual)].into_iter();
        let values =
            values.filter_map(|(label, value)| Some(format!("{label} {}", value.as_ref()?.text)));
        let parts: Vec<String> = self.detail.iter().cloned().chain(values).collect();
        if parts.is_empty() {
            self.title.clone()
        } else {
            format!("{}: {}", self.title, parts.join(", "))
        }
    }

    pub fn to_record(&self) -> FailureRecord {
        let to_json =
            |value: &Option<FormattedValue>| value.as_ref().map(|value| value.json.clone());
        FailureRecord {
            kind: self.kind.name().into(),
            message: self.format_message(),
            expected: to_json(&self.expected),
            actual: to_json(&self.actual),
        }
    }

    pub fn to_diagnostic(&self) -> Diagnostic {
        let mut diagnostic = Diagnostic::error(&self.title);
        if let Some((span, text)) = self.label {
            diagnostic = diagnostic.label(span, text);
        }
        let notes = [
            ("", self.detail.as_ref()),
            ("expected: ", self.expected.as_ref().map(|value| &value.text)),
            ("actual:   ", self.actual.as_ref().map(|value| &value.text)),
            ("reply:    ", self.reply.as_ref()),
        ];
        let notes =
            notes.into_iter().filter_map(|(prefix, text)| Some(format!("{prefix}{}", text?)));
        diagnostic.notes.extend(notes);
        diagnostic.hints.extend(self.hint());
        diagnostic
    }

    fn hint(&self) -> Option<String> {
        match self.kind {
            FailureKind::Timeout => Some(format!(
                "flush standard output after each reply; if the system is just slow, raise `{TIMEOUT_OPTION}`"
            )),
            FailureKind::Protocol => Some(
                "answer each message with one JSON object on one line, and write all other output to standard error".into(),
            ),
            FailureKind::Model => Some(
                "if the system reported a value that it never should, an `expect` makes that a failure".into(),
            ),
            _ => None,
        }
    }
}
