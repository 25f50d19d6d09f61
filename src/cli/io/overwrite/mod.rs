//! Checks each output file before a command does any work, so that no data is lost.

mod detect;
mod documents;
mod imports;
mod tables;
mod test_lines;

pub(crate) use imports::append_checksum;
pub(crate) use tables::record_table_owner;

use super::atomic_file;
use super::atomic_file::AtomicFile;
use super::files::build_file_error;
use crate::cli::CommandResult;
use crate::diagnostic::Diagnostic;
use crate::ir::Model;
use crate::project::Project;
use crate::report::DiagramFormat;
use rustc_hash::FxHashSet;
use std::path::Path;
use std::{fs, io};

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct OverwriteArgs {
    /// Write to an output file even if it holds other data, such as another model's
    #[arg(long)]
    force: bool,
}

/// What a command writes to a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputKind {
    Report,
    Diagram(DiagramFormat),
    CoverageCurves,
    Junit,
    Table,
    Results,
    SavedTests,
    ImportedModel,
}

/// The reason why the contents of an existing file must be kept.
enum Conflict {
    /// The file's actual kind, or `None` if `mtl` did not write it.
    OtherKind(Option<OutputKind>),
    /// The other model's name, or `None` if the file does not record it.
    OtherModel(Option<String>),
    EditedModel,
}

impl OverwriteArgs {
    /// Fails if `path` is a source file of the model, or as [`Self::check_model_output`] does.
    pub fn check_output(self, path: &Path, kind: OutputKind, project: &Project) -> CommandResult {
        reject_input_as_output(path, project.paths())?;
        self.check_model_output(path, kind, &project.model)
    }

    /// Fails if `path` is not writable or, without `--force`, holds anything but output of this
    /// `kind` from some version of `model`.
    pub fn check_model_output(self, path: &Path, kind: OutputKind, model: &Model) -> CommandResult {
        self.check_file(path, kind, || {
            if kind.is_appended() {
                test_lines::find_conflict(path, kind, model)
            } else {
                documents::find_conflict(path, kind, model)
            }
        })
    }

    /// Fails if `path` is not writable or, without `--force`, holds anything but an unedited import
    /// of the model in `translation`.
    pub fn check_import(self, path: &Path, translation: &str) -> CommandResult {
        self.check_file(path, OutputKind::ImportedModel, || {
            imports::find_conflict(path, translation)
        })
    }

    fn check_file(
        self,
        path: &Path,
        kind: OutputKind,
        find_conflict: impl FnOnce() -> io::Result<Option<Conflict>>,
    ) -> CommandResult {
        if atomic_file::is_stream(path) {
            return Ok(());
        }
        // Appending needs no write permission on the directory, unlike an `AtomicFile`.
        if !(kind.is_appended() && path.is_file()) {
            AtomicFile::new(path).map_err(|error| build_file_error("write", path, &error))?;
        }
        if self.force || !fs::metadata(path).is_ok_and(|metadata| metadata.len() > 0) {
            return Ok(());
        }
        match find_conflict().map_err(|error| build_file_error("read", path, &error))? {
            Some(conflict) => Err(conflict.build_diagnostic(path, kind).into()),
            None => Ok(()),
        }
    }
}

impl OutputKind {
    fn is_appended(self) -> bool {
        matches!(self, OutputKind::Results | OutputKind::SavedTests)
    }

    fn description(self) -> &'static str {
        match self {
            OutputKind::Report => "an HTML report",
            OutputKind::Diagram(DiagramFormat::Svg) => "an SVG diagram",
            OutputKind::Diagram(DiagramFormat::Dot) => "a DOT diagram",
            OutputKind::Diagram(DiagramFormat::Mermaid) => "a Mermaid diagram",
            OutputKind::CoverageCurves => "coverage curves",
            OutputKind::Junit => "a JUnit report",
            OutputKind::Table => "an input table",
            OutputKind::Results => "test results",
            OutputKind::SavedTests => "saved tests",
            OutputKind::ImportedModel => "an imported model",
        }
    }
}

impl Conflict {
    fn build_diagnostic(self, path: &Path, kind: OutputKind) -> Diagnostic {
        let expected = kind.description();
        let reason = match self {
            Conflict::OtherKind(Some(actual)) => {
                format!("it holds {}, not {expected}", actual.description())
            }
            Conflict::OtherKind(None) => format!("it does not hold {expected} that `mtl` wrote"),
            Conflict::OtherModel(Some(name)) => {
                format!("it holds {expected} of another model, `{name}`")
            }
            Conflict::OtherModel(None) => format!("it holds {expected} of another model"),
            Conflict::EditedModel => "it has been edited, or `mtl import` did not write it".into(),
        };
        let verb = if kind.is_appended() { "append to" } else { "replace" };
        Diagnostic::from_io_error(verb, path, &io::Error::other(reason))
            .hint(format!("choose another path, or pass `--force` to {verb} it"))
    }
}

/// Fails if writing `output` would destroy one of `inputs`, which `--force` does not allow either.
pub(crate) fn reject_input_as_output<'a>(
    output: &Path,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> CommandResult {
    let resolve = |path: &Path| fs::canonicalize(path).ok().filter(|path| path.is_file());
    let existing = resolve(output);
    if existing.is_some() && inputs.any(|input| resolve(input) == existing) {
        let error = io::Error::other("it is also an input");
        return Err(build_file_error("write", output, &error));
    }
    Ok(())
}

/// Returns `true` if at least half of `file_names`, other than `Invoke` and `End`, are in
/// `model_names`. This identifies the model of a file that does not record its name: an edited
/// model keeps most state and event names, and an unrelated model does not.
fn shares_most_names(file_names: &FxHashSet<String>, model_names: &FxHashSet<String>) -> bool {
    let is_distinctive = |name: &&String| {
        let last_segment = name.rsplit('.').next();
        !matches!(last_segment, Some("Invoke" | "End"))
    };
    let names = file_names.iter().filter(is_distinctive);
    let shared_names = names.clone().filter(|name| model_names.contains(*name));
    2 * shared_names.count() >= names.count()
}

/// Yields the model's fully qualified state names and its event names.
fn list_model_names(model: &Model) -> impl Iterator<Item = String> {
    let states = model.state_names().map(|(name, _)| name);
    states.chain(model.events.iter().map(ToString::to_string))
}
