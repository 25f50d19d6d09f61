//! Loads a model for a front end: reads its files, imports another tool's format, checks the model
//! and builds its profiles. Diagnostics are returned, never printed.
//!
//! ```
//! use mtl::file_system::OsFileSystem;
//! use mtl::project::Project;
//!
//! let outcome = Project::load("examples/atm.mtl".as_ref(), &OsFileSystem, &Default::default());
//! let project = outcome.result.expect("the model has errors");
//! let profile = project.build_profile("uniform").expect("the profile cannot be built");
//! let generator = mtl::generate::Generator::new(&project.model, &profile);
//! ```

mod goal;

pub(crate) use goal::instrument_for_goal;
pub use goal::{GoalError, create_wall_clock};

use crate::check::{self, InteractiveChecker, Options};
use crate::diagnostic::Diagnostic;
use crate::file_system::{FileSystem, build_size_error};
#[cfg(feature = "import")]
use crate::import::{ImportFormat, import};
use crate::ir::{Model, Profile};
use crate::source::Sources;
use crate::{profile, run_with_large_stack};
use std::io;
use std::path::Path;

/// A valid model, with the files that it was loaded from.
#[derive(Debug)]
pub struct Project {
    pub sources: Sources,
    pub model: Model,
    /// The checker's warnings, whose spans are in `sources`.
    pub warnings: Vec<Diagnostic>,
    #[doc(hidden)]
    pub scopes: InteractiveChecker,
}

/// Diagnostics, with the files that their spans are in.
#[derive(Debug, Default)]
pub struct SourceDiagnostics {
    pub sources: Sources,
    pub diagnostics: Vec<Diagnostic>,
}

/// The result of [`Project::load`].
#[derive(Debug)]
pub struct LoadOutcome {
    /// The importer's warnings about the original file. They apply even if `result` is an error.
    pub import_warnings: SourceDiagnostics,
    pub result: Result<Project, LoadError>,
}

/// The reason why a model was not loaded.
#[derive(Debug)]
pub enum LoadError {
    /// The file cannot be read, [`Options::model`] names no model, or no thread can be spawned.
    Usage(Box<Diagnostic>),
    /// The errors and the warnings of the importer or of the checker.
    InvalidModel(SourceDiagnostics),
}

/// The reason why a profile was not built.
#[derive(Debug)]
pub enum ProfileError {
    /// The name or an argument is invalid, or no thread can be spawned.
    Usage(Box<Diagnostic>),
    /// The profile cannot be computed for this model. The spans are in [`Project::sources`].
    InvalidModel(Box<Diagnostic>),
}

/// The `.mtl` text of an imported model.
#[cfg(feature = "import")]
pub(crate) struct Translation {
    pub text: String,
    pub warnings: SourceDiagnostics,
}

impl Project {
    /// Loads the model at `path`. With the feature `import`, the extension of another tool's format
    /// selects its importer.
    pub fn load(
        path: &Path,
        file_system: &(dyn FileSystem + Sync),
        options: &Options,
    ) -> LoadOutcome {
        match read_file(path, file_system) {
            Ok(text) => Project::load_text(path, text, file_system, options),
            Err(error) => {
                LoadOutcome { import_warnings: SourceDiagnostics::default(), result: Err(error) }
            }
        }
    }

    /// Like [`Project::load`], with `text` as the contents of `path`.
    pub fn load_text(
        path: &Path,
        text: String,
        file_system: &(dyn FileSystem + Sync),
        options: &Options,
    ) -> LoadOutcome {
        #[cfg_attr(not(feature = "import"), expect(unused_mut))]
        let mut import_warnings = SourceDiagnostics::default();
        let result = run_with_large_stack(|| {
            let mut sources = Sources::default();
            add_source(&mut sources, path, text)?;
            #[cfg(feature = "import")]
            if ImportFormat::from_path(path).is_some() {
                let translation = translate_sources(std::mem::take(&mut sources))?;
                import_warnings = translation.warnings;
                add_source(&mut sources, path, translation.text)?;
                sources.mark_as_translations();
            }
            check_sources(sources, file_system, options)
        });
        let result =
            result.unwrap_or_else(|error| Err(LoadError::Usage(build_spawn_error(&error))));
        LoadOutcome { import_warnings, result }
    }

    /// Builds a profile of the model, or a built-in one such as `uniform` or `cl(cycles=3)`.
    pub fn build_profile(&self, name: &str) -> Result<Profile, ProfileError> {
        let model = &self.model;
        let build = || {
            let spec = check::parse_profile_spec(model, name)
                .map_err(|error| ProfileError::Usage(Box::new(error)))?;
            profile::build(model, spec).map_err(|error| ProfileError::InvalidModel(Box::new(error)))
        };
        run_with_large_stack(build)
            .unwrap_or_else(|error| Err(ProfileError::Usage(build_spawn_error(&error))))
    }

    /// Yields the path of the root file, and of each file that it uses.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.sources.files().iter().map(|file| file.path.as_path())
    }
}

/// Imports the files at `paths` as one model.
#[cfg(feature = "import")]
pub(crate) fn translate_files(
    paths: &[std::path::PathBuf],
    file_system: &dyn FileSystem,
) -> Result<Translation, LoadError> {
    let mut sources = Sources::default();
    for path in paths {
        let text = read_file(path, file_system)?;
        ImportFormat::try_from_path(path).map_err(|error| LoadError::Usage(Box::new(error)))?;
        add_source(&mut sources, path, text)?;
    }
    translate_sources(sources)
}

#[cfg(feature = "import")]
fn translate_sources(sources: Sources) -> Result<Translation, LoadError> {
    let (tree, diagnostics) = import(&sources);
    let diagnostics = SourceDiagnostics { sources, diagnostics };
    match tree {
        Some(tree) => Ok(Translation { text: crate::syntax::print(&tree), warnings: diagnostics }),
        None => Err(LoadError::InvalidModel(diagnostics)),
    }
}

fn check_sources(
    mut sources: Sources,
    file_system: &dyn FileSystem,
    options: &Options,
) -> Result<Project, LoadError> {
    let checked = check::check_with_file_system(&mut sources, file_system, options);
    let diagnostics = checked.diagnostics;
    if let Some(model) = checked.model {
        return Ok(Project { sources, model, warnings: diagnostics, scopes: checked.scopes });
    }
    match diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        // An error without a source location is about `options.model`.
        Some(error) if options.model.is_some() && error.labels.is_empty() => {
            Err(LoadError::Usage(Box::new(error.clone())))
        }
        _ => Err(LoadError::InvalidModel(SourceDiagnostics { sources, diagnostics })),
    }
}

fn read_file(path: &Path, file_system: &dyn FileSystem) -> Result<String, LoadError> {
    file_system.read_file(path).map_err(|error| build_read_error(path, &error))
}

fn add_source(sources: &mut Sources, path: &Path, text: String) -> Result<(), LoadError> {
    sources.add(path, text).map(drop).map_err(|_| build_read_error(path, &build_size_error()))
}

fn build_read_error(path: &Path, error: &io::Error) -> LoadError {
    LoadError::Usage(Box::new(Diagnostic::from_io_error("read", path, error)))
}

fn build_spawn_error(error: &io::Error) -> Box<Diagnostic> {
    Box::new(Diagnostic::error(format!("cannot spawn a thread: {error}")))
}
