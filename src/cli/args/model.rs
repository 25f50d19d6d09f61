//! Loads and checks a model file, and builds the profile that `--profile` names.

use crate::check::Options;
use crate::cli::io::terminal;
use crate::cli::{CliError, CommandResult, ProjectSlot};
use crate::file_system::OsFileSystem;
use crate::ir::Profile;
use crate::project::{LoadError, LoadOutcome, ProfileError, Project};
use std::path::PathBuf;

#[derive(clap::Args, Clone)]
pub(crate) struct ModelArgs {
    /// A `.mtl` model, or any file that `mtl import` reads
    pub file: PathBuf,
    /// The main model [default: the one that no other model uses]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
}

#[derive(clap::Args, Clone)]
pub(crate) struct ProfileArgs {
    /// default, uniform, cpp, ch, cl, opt, one with arguments like 'cl(cycles=3)', or a profile
    /// declared in the file
    #[arg(long, short, value_name = "NAME", default_value = "default")]
    pub profile: String,
}

impl ModelArgs {
    /// Loads the model into `slot`, and prints its diagnostics.
    pub fn load_into<'a>(&self, slot: &'a mut ProjectSlot) -> CommandResult<&'a Project> {
        Ok(slot.insert(self.load(Options::default())?))
    }

    /// Loads the model and prints its diagnostics. `--model` replaces `options.model`.
    pub fn load(&self, options: Options) -> CommandResult<Project> {
        let options = Options { model: self.model.clone(), ..options };
        let LoadOutcome { import_warnings, result } =
            Project::load(&self.file, &OsFileSystem, &options);
        terminal::print_diagnostics(&import_warnings.diagnostics, &import_warnings.sources)?;
        let project = result.map_err(LoadError::report)?;
        terminal::print_diagnostics(&project.warnings, &project.sources)?;
        Ok(project)
    }
}

impl ProfileArgs {
    pub fn build(&self, project: &Project) -> CommandResult<Profile> {
        project.build_profile(&self.profile).map_err(|error| match error {
            ProfileError::Usage(diagnostic) => CliError::Usage(diagnostic),
            ProfileError::InvalidModel(diagnostic) => project.report_error(&diagnostic),
        })
    }
}
