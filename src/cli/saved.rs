//! Loads the files that `--saved` and `--regressions` name.

use super::CommandResult;
use super::io::files;
use super::io::terminal;
use super::io::terminal::print_stderr_line;
use crate::diagnostic::{Diagnostic, sanitize_control_characters};
use crate::execute::results::MANUAL_STRATEGY;
use crate::execute::{InvalidSavedTest, PlannedTest, SavedTestFile};
use crate::generate::{Generator, Request, TestFilter};
use crate::project::Project;
use crate::text::pluralize;
use encoding_rs_io::DecodeReaderBytes;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

/// The number of obsolete tests that are shown with the model's source. Each later one gets one
/// line.
const MAX_DETAILED_TESTS: usize = 3;

/// The valid tests, and an error if the file also has obsolete tests or truncated lines. The
/// command uses the valid tests, and then fails with that error.
type SavedTests = (Vec<PlannedTest>, Option<String>);

pub(super) fn read_saved(
    path: &Path,
    project: &Project,
    generator: &Generator,
    request: &Request,
) -> CommandResult<SavedTests> {
    let saved = SavedTestFile::parse(&read_lossy_text(path)?, generator, request);
    report_invalid_lines(saved, path, project, request)
}

/// Like [`read_saved`], but the file may be empty or absent.
pub(super) fn read_regressions(
    path: &Path,
    project: &Project,
    generator: &Generator,
    request: &Request,
) -> CommandResult<SavedTests> {
    let text = if path.exists() { read_lossy_text(path)? } else { String::new() };
    if text.trim().is_empty() {
        return Ok(SavedTests::default());
    }
    report_invalid_lines(SavedTestFile::parse(&text, generator, request), path, project, request)
}

/// Like [`read_saved`], but each test has only its saved steps, and its provenance gets the model's
/// current hash. A test from another version of the model gets the strategy `manual`, since its
/// seed no longer reproduces it.
pub(super) fn read_saved_for_printing(
    path: &Path,
    project: &Project,
    generator: &Generator,
    request: &Request,
) -> CommandResult<SavedTests> {
    let saved = SavedTestFile::parse_unextended(&read_lossy_text(path)?, generator, request);
    let (mut tests, error) = report_invalid_lines(saved, path, project, request)?;
    let fingerprint = Some(project.model.compute_fingerprint());
    for provenance in tests.iter_mut().flat_map(|test| &mut test.provenance) {
        if provenance.model != fingerprint {
            provenance.model.clone_from(&fingerprint);
            provenance.strategy = Some(MANUAL_STRATEGY.into());
        }
    }
    Ok((tests, error))
}

/// Unlike `files::read`, this accepts a line that is truncated inside a character.
fn read_lossy_text(path: &Path) -> CommandResult<String> {
    let text = File::open(path).and_then(|file| {
        let lines = files::read_lines(BufReader::new(DecodeReaderBytes::new(file)));
        lines.map(|line| Ok(line? + "\n")).collect()
    });
    text.map_err(|error| files::build_file_error("read", path, &error))
}

/// Prints the obsolete tests and truncated lines of `saved`, and returns its valid tests. Fails if
/// the file could not be parsed, has no test, or lacks the test that `--only` selects.
fn report_invalid_lines(
    saved: Result<SavedTestFile, InvalidSavedTest>,
    path: &Path,
    project: &Project,
    request: &Request,
) -> CommandResult<SavedTests> {
    let name = path.display();
    let add_location = |InvalidSavedTest { line_number, diagnostic }| {
        diagnostic.note(format!("in line {line_number} of `{name}`"))
    };
    let saved = saved.map_err(add_location)?;
    let invalid_counts =
        [(saved.obsolete.len(), "obsolete test"), (saved.truncated_lines.len(), "truncated line")];
    let selected_count = saved.tests.len() + saved.obsolete.len();
    for (index, invalid_test) in saved.obsolete.into_iter().enumerate() {
        if index < MAX_DETAILED_TESTS {
            terminal::print_diagnostic(&add_location(invalid_test), &project.sources);
        } else {
            let (message, line_number) = (
                sanitize_control_characters(&invalid_test.diagnostic.message),
                invalid_test.line_number,
            );
            print_stderr_line(format!("error: {message} (line {line_number})"));
        }
    }
    for line_number in saved.truncated_lines {
        print_stderr_line(format!(
            "error: line {line_number} of `{name}` is truncated, and is skipped"
        ));
    }
    let missing_test_error = match request.selection {
        _ if saved.test_count == 0 => Some(format!("`{name}` has no test")),
        TestFilter::Only(id) if selected_count == 0 => Some(format!("`{name}` has no test {id}")),
        _ => None,
    };
    if let Some(message) = missing_test_error {
        return Err(project.report_error(&Diagnostic::error(message)));
    }
    let invalid = invalid_counts.into_iter().filter(|&(line_count, _)| line_count > 0);
    let invalid = Vec::from_iter(invalid.map(|(line_count, noun)| pluralize(line_count, noun)));
    let error = (!invalid.is_empty()).then(|| format!("`{name}` has {}", invalid.join(" and ")));
    Ok((saved.tests, error))
}
