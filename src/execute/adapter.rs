//! The interface to a system under test.

use serde_json::Value as Json;
use std::time::Duration;

/// Transports protocol messages to a system under test, and its replies back. [`super::Process`]
/// uses pipes; any closure from a JSON message to a JSON reply is an in-process adapter.
pub trait Adapter {
    /// Sends `message` as one line, and returns the reply line. `wait` is the delay that the
    /// message asks the adapter to apply.
    fn exchange(&mut self, message: &str, wait: Duration) -> Result<String, AdapterError>;

    /// Called when a line from [`Adapter::exchange`] is not a valid reply. Returns `error`, or a
    /// crash error if the line was the last output of a crashing adapter.
    fn diagnose_invalid_reply(&mut self, error: AdapterError) -> AdapterError {
        error
    }

    /// Called after the reply to `end`. Returns an error if the replies are out of sync with the
    /// messages.
    fn finish_test(&mut self, _passed: bool) -> Result<(), AdapterError> {
        Ok(())
    }

    /// Makes the next test run on a new adapter instance, if the adapter supports that.
    fn restart(&mut self) {}

    /// Returns a description of the adapter's exit if it crashed after its reply to `end`. Such a
    /// crash is detected only by the next exchange or restart, and is returned only once.
    fn take_late_crash(&mut self) -> Option<String> {
        None
    }
}

/// The reason why an exchange produced no valid reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AdapterError {
    /// The adapter has exited; the string describes how.
    Exited(String),
    Timeout(Duration),
    /// The adapter's output violates the protocol; the string gives the reason.
    InvalidReply(String),
    SpawnFailed(String),
    Interrupted,
}

impl<F: FnMut(&Json) -> Json> Adapter for F {
    fn exchange(&mut self, message: &str, _: Duration) -> Result<String, AdapterError> {
        let message = serde_json::from_str(message)
            .map_err(|error| AdapterError::InvalidReply(error.to_string()))?;
        Ok(self(&message).to_string())
    }
}
