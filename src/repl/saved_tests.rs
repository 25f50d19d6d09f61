//! Reads a test from a JSONL file of saved tests, and appends the walk to such a file.

use super::{CommandResult, Session, append_line};
use crate::diagnostic::Diagnostic;
use crate::execute::results::{self, MANUAL_STRATEGY, ResultLine};
use crate::export::saved_test::SavedTest;
use crate::export::{JsonlPrinter, Provenance};
use crate::generate::{Case, Request};
use std::path::Path;

impl Session {
    pub(super) fn read_test(&mut self, path: &str, id: Option<u64>) -> CommandResult<Case> {
        let path = parse_path(path);
        let text = self
            .host
            .read(path)
            .map_err(|error| Diagnostic::from_io_error("read", path, &error))?;
        for (ordinal, saved) in (1..).zip(parse_saved_tests(&text)) {
            let mut saved = saved?;
            if id.is_none_or(|id| id == *saved.id.get_or_insert(ordinal)) {
                let mut case = Case::default();
                self.with_machine(|machine, _| saved.replay(machine, &mut case))
                    .map_err(|error| *error.diagnostic)?;
                return Ok(case);
            }
        }
        let id_suffix = id.map(|id| format!(" {id}")).unwrap_or_default();
        Err(Diagnostic::error(format!("`{}` has no test{id_suffix}", path.display())).into())
    }

    pub(super) fn save_walk(&mut self, text: &str, out: &mut String) -> CommandResult {
        if text.is_empty() || self.walk.position() == 0 {
            let message = "`save` requires a file name and a walk with at least one step";
            return Err(Diagnostic::error(message).into());
        }
        let (test, has_ended) = self.with_machine(|machine, parts| {
            (parts.walk.replay_without_edits(machine), machine.has_ended())
        });
        let test = test.map_err(|error| {
            error.to_diagnostic().note(
                "the walk is not a valid test of the model, since it depends on a variable changed with `set`",
            )
        })?;
        let path = parse_path(text);
        let id = self.append_test(path, Case { test, ..Case::default() })?;
        let mut line = format!("saved as test {id} of {}", path.display());
        if !has_ended {
            line += "; it stops before `End`";
        }
        if self.walk.is_edited() {
            line += "; its expected results are those without your `set`";
        }
        append_line(out, line);
        Ok(())
    }

    /// Appends `case` to the file at `path`. Returns its id, which is the file's maximum id plus 1.
    fn append_test(&mut self, path: &Path, mut case: Case) -> CommandResult<u64> {
        self.host.check_append(path, self.project.model())?;
        let mut text = match self.host.read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            result => result.map_err(|error| Diagnostic::from_io_error("read", path, &error))?,
        };
        let invalid_file_message = format!("`{}` is not a file of saved tests", path.display());
        case.id = 1;
        for saved in parse_saved_tests(&text) {
            let id = saved.map_err(|_| Diagnostic::error(&invalid_file_message))?.id;
            case.id = case.id.max(id.unwrap_or(case.id).saturating_add(1));
        }
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let request = Request { seed: self.seed, ..Request::default() };
        let mut provenance = Provenance::new(self.project.model(), &self.profile, &request);
        provenance.strategy = Some(MANUAL_STRATEGY.into());
        let mut bytes = text.into_bytes();
        JsonlPrinter::new(self.project.model(), &provenance).print(&case, &mut bytes);
        self.host
            .write(path, &bytes)
            .map_err(|error| Diagnostic::from_io_error("write", path, &error))?;
        Ok(case.id)
    }
}

fn parse_saved_tests(text: &str) -> impl Iterator<Item = Result<SavedTest, Diagnostic>> {
    results::parse_lines(text).filter_map(|(line_number, line)| match line {
        ResultLine::Record(record) => Some(Ok(record.test)),
        ResultLine::Truncated(_) => None,
        ResultLine::Invalid(error) => Some(Err(error.note(format!("in line {line_number}")))),
    })
}

fn parse_path(text: &str) -> &Path {
    Path::new(text.trim_matches(['"', '\'']))
}
