//! Collects the JUnit report, and writes it to the file of `--junit`.

use super::Args;
use crate::cli::CommandResult;
use crate::cli::io::files;
use crate::execute::{JunitReport, TestResult};
use crate::generate::{Generator, Request};
use crate::project::Project;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A handle that the campaign shares with the signal thread, which writes the report if the
/// campaign is blocked. It holds `None` without `--junit`, and once the file is written.
#[derive(Clone)]
pub struct JunitFile<'p>(Arc<Mutex<Option<PendingReport<'p>>>>);

struct PendingReport<'p> {
    path: PathBuf,
    junit: JunitReport<'p>,
}

impl<'p> JunitFile<'p> {
    pub fn new(
        args: &Args,
        project: &'p Project,
        generator: &Generator,
        request: &Request,
    ) -> JunitFile<'p> {
        let report = args.junit.clone().map(|path| PendingReport {
            path,
            junit: JunitReport::new(
                &project.model,
                &project.sources,
                generator.profile,
                request,
                args.saved.as_ref().map(|path| path.display().to_string()),
                // The JUnit schema has no time zone, so the time is in UTC without a suffix.
                jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S").to_string(),
            ),
        });
        JunitFile(Arc::new(Mutex::new(report)))
    }

    /// Adds a test case. `format_replay_command` returns the command that reruns the test.
    pub fn add_result(&self, result: &TestResult, format_replay_command: impl FnOnce() -> String) {
        if let Some(report) = self.lock().as_mut() {
            report.junit.add_result(result, format_replay_command);
        }
    }

    /// Writes the file, with `campaign_error` as a test case of its own. Later calls do nothing.
    pub fn write(&self, campaign_error: Option<String>) -> CommandResult {
        // The lock is held while writing, so that the other thread cannot exit meanwhile.
        let mut guard = self.lock();
        let Some(PendingReport { path, mut junit }) = guard.take() else {
            return Ok(());
        };
        if let Some(error) = campaign_error {
            junit.add_error(&error);
        }
        files::write(&path, junit.to_xml().as_bytes())
    }

    fn lock(&self) -> MutexGuard<'_, Option<PendingReport<'p>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
