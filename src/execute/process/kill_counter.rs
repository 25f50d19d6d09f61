//! Counts the adapters that had to be killed at teardown.

use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::TIMEOUT_OPTION;
use crate::text::pluralize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The number of adapter processes that did not exit after their input was closed. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct KillCounter(Arc<AtomicU64>);

impl KillCounter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn increment(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns `None` if no adapter was killed.
    pub fn build_warning(&self) -> Option<Diagnostic> {
        let subject = match self.get() {
            0 => return None,
            1 => "the adapter was".to_owned(),
            kill_count => format!("{} were", pluralize(kill_count, "adapter")),
        };
        let message =
            format!("{subject} still running after the end of input, and had to be killed");
        Some(Diagnostic::warning(message).hint(
            format!("make the adapter exit when its standard input closes, or raise `{TIMEOUT_OPTION}` if its teardown is slow"),
        ))
    }
}
