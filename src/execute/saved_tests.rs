//! Parses a file of saved tests, and validates each against the model before any is run.

use super::PlannedTest;
use super::results::regenerate::regenerate_prefix;
use super::results::{self, ResultLine};
use crate::diagnostic::Diagnostic;
use crate::export::Provenance;
use crate::export::saved_test::SavedTest;
use crate::generate::{Case, Generator, RandomWalk, Request, Strategy};
use crate::interp::NoSystem;

#[derive(Default)]
pub struct SavedTestFile {
    /// The selected tests that the model allows.
    pub tests: Vec<PlannedTest>,
    /// The selected tests whose messages the model cannot send.
    pub obsolete: Vec<InvalidSavedTest>,
    /// The numbers of the truncated lines, which are skipped.
    pub truncated_lines: Vec<usize>,
    /// The number of tests in the file, selected or not.
    pub test_count: u64,
}

/// A line that is not a valid test of this model.
pub struct InvalidSavedTest {
    pub line_number: usize,
    pub diagnostic: Box<Diagnostic>,
}

impl SavedTestFile {
    /// Keeps the first `request.count` tests, and of those the ones whose ids `request` selects. A
    /// test without an id gets its 1-based index. Returns an error if a line is not a test at all.
    ///
    /// The result of a random test that stopped before `End` is extended to the full test by using
    /// its seed, if the model and the profile are unchanged.
    pub fn parse(
        text: &str,
        generator: &Generator,
        request: &Request,
    ) -> Result<SavedTestFile, InvalidSavedTest> {
        let provenance = Provenance::new(generator.model, generator.profile, request);
        SavedTestFile::parse_with(text, generator, request, |saved, case| {
            let extended = is_random(saved, &provenance)
                .then(|| regenerate_full_test(generator, request, saved, case));
            extended.flatten()
        })
    }

    /// Like [`SavedTestFile::parse`], but each test has only the saved steps.
    pub fn parse_unextended(
        text: &str,
        generator: &Generator,
        request: &Request,
    ) -> Result<SavedTestFile, InvalidSavedTest> {
        SavedTestFile::parse_with(text, generator, request, |_, _| None)
    }

    /// `extend` may return the full test for a result that stops before `End`.
    fn parse_with(
        text: &str,
        generator: &Generator,
        request: &Request,
        extend: impl Fn(&SavedTest, &Case) -> Option<Case>,
    ) -> Result<SavedTestFile, InvalidSavedTest> {
        let (mut file, mut machine) = (SavedTestFile::default(), generator.create_machine());
        for (line_number, line) in results::parse_lines(text) {
            let is_past_count = request.count.is_some_and(|count| file.test_count >= count);
            let (mut saved, verdict) = match line {
                ResultLine::Record(record) => (record.test, record.verdict),
                ResultLine::Invalid(diagnostic) => {
                    return Err(InvalidSavedTest { line_number, diagnostic });
                }
                ResultLine::Truncated(_) => {
                    file.truncated_lines.push(line_number);
                    continue;
                }
            };
            file.test_count += 1;
            if is_past_count
                || !request.selection.contains(*saved.id.get_or_insert(file.test_count))
            {
                continue;
            }
            let mut case = Case::default();
            if let Err(error) = saved.replay(&mut machine, &mut case) {
                let diagnostic = error.diagnostic;
                file.obsolete.push(InvalidSavedTest { line_number, diagnostic });
                continue;
            }
            if verdict.is_some() && !machine.has_ended() {
                case = extend(&saved, &case).unwrap_or(case);
            }
            let provenance = Some(Box::new(saved.provenance()));
            file.tests.push(PlannedTest { case, provenance });
        }
        Ok(file)
    }
}

fn is_random(saved: &SavedTest, provenance: &Provenance) -> bool {
    saved.strategy.as_deref() == Some(Strategy::Random.name())
        && (&saved.model, &saved.profile_hash) == (&provenance.model, &provenance.profile_hash)
}

/// Regenerates a full test from its seed and id. A result holds only `prefix`, the steps up to the
/// failure.
fn regenerate_full_test(
    generator: &Generator,
    request: &Request,
    saved: &SavedTest,
    prefix: &Case,
) -> Option<Case> {
    let request = Request { seed: saved.seed?, max_steps: request.max_steps, ..Request::default() };
    let mut walk = RandomWalk::new(generator, &request);
    let mut case = regenerate_prefix(&mut walk, prefix.id, &prefix.test)?;
    walk.advance(&mut NoSystem, &mut case, usize::MAX).ok()?;
    Some(case)
}
