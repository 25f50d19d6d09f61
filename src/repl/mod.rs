//! An interactive debugger for models. A [`Session`] executes one command line and returns the text
//! to print. Its [`Host`] performs all I/O.
//!
//! A session holds one **walk** and a position in it. The pending steps after the position come
//! from an opened test, a path search, or stepping back; taking a different step discards them.

mod breakpoints;
mod commands;
mod completion;
mod generated_tests;
mod reload;
mod saved_tests;
mod stepping;
mod take;
mod transitions;
mod values;
mod walk;

pub use commands::is_command;

use crate::check::InteractiveChecker;
use crate::diagnostic::Diagnostic;
use crate::eval::RuntimeError;
use crate::generate::Case;
use crate::interp::{Machine, Program, Trace};
use crate::ir::{Model, Profile, RootId};
use crate::project::Project;
use crate::random::SeededRng;
use crate::source::Sources;
use breakpoints::Breakpoint;
use std::path::Path;
use walk::Walk;

pub struct Session {
    host: Box<dyn Host>,
    project: CompiledProject,
    profile: Profile,
    seed: u64,
    rng: SeededRng,
    walk: Walk,
    /// The tests of the last `generate` command.
    tests: Vec<Case>,
    /// Replaced walks, which still count toward coverage.
    previous_walks: Vec<Trace>,
    breakpoints: Vec<Breakpoint>,
    has_quit: bool,
}

/// A project whose model is compiled once, for all the commands until it is reloaded.
struct CompiledProject {
    sources: Sources,
    program: Program<'static>,
    scopes: InteractiveChecker,
}

impl From<Project> for CompiledProject {
    fn from(Project { sources, model, scopes, .. }: Project) -> CompiledProject {
        CompiledProject { sources, program: Program::from_owned(model), scopes }
    }
}

impl CompiledProject {
    fn model(&self) -> &Model {
        self.program.model()
    }
}

pub trait Host {
    /// Reloads the model. If the model has errors, reports them and returns `None`.
    fn load(&mut self) -> Option<Project>;
    fn read(&mut self, path: &Path) -> std::io::Result<String>;
    fn write(&mut self, path: &Path, bytes: &[u8]) -> std::io::Result<()>;
    /// Fails if a test of `model` must not be appended to the file at `path`.
    fn check_append(&mut self, _path: &Path, _model: &Model) -> Result<(), Diagnostic> {
        Ok(())
    }
}

/// The diagnostics of a rejected command. A rejected command leaves the session unchanged.
pub struct CommandError(pub Vec<Diagnostic>);

type CommandResult<T = ()> = Result<T, CommandError>;

impl Session {
    pub fn new(
        host: Box<dyn Host>,
        project: Project,
        profile: Profile,
        seed: u64,
    ) -> Result<Session, (CommandError, Sources)> {
        let project = CompiledProject::from(project);
        let walk = Walk::start(&mut Machine::new(&project.program, &profile), RootId(0));
        match walk {
            Err(error) => Err((error.into(), project.sources)),
            Ok(walk) => Ok(Session {
                host,
                project,
                profile,
                seed,
                rng: SeededRng::new(seed, 0),
                walk,
                tests: Vec::new(),
                previous_walks: Vec::new(),
                breakpoints: Vec::new(),
                has_quit: false,
            }),
        }
    }

    /// Returns the sources that diagnostics refer to: the model files and the lines entered so far.
    pub fn sources(&self) -> &Sources {
        &self.project.sources
    }

    pub fn has_quit(&self) -> bool {
        self.has_quit
    }

    pub fn prompt(&self) -> String {
        format!("{}> ", self.format_current_states())
    }

    /// Formats the current state, or one state for each active region.
    fn format_current_states(&self) -> String {
        let model = self.project.model();
        let leaf_states =
            self.walk.states().iter().filter(|&&state| model[state].and_state.is_none());
        let names: Vec<String> = leaf_states.map(|&state| model.state_name(state)).collect();
        names.join(" | ").replace(char::is_control, " ")
    }

    /// Calls `operation` with a machine that is restored to the current position of the walk.
    fn with_machine<T>(&mut self, operation: impl FnOnce(&mut Machine, SessionParts) -> T) -> T {
        let mut machine = Machine::new(&self.project.program, &self.profile);
        self.walk.restore_machine(&mut machine);
        let parts = SessionParts {
            walk: &mut self.walk,
            rng: &mut self.rng,
            sources: &self.project.sources,
            breakpoints: &self.breakpoints,
        };
        operation(&mut machine, parts)
    }
}

/// The fields of a [`Session`] that remain usable while a machine borrows its model.
struct SessionParts<'a> {
    walk: &'a mut Walk,
    rng: &'a mut SeededRng,
    sources: &'a Sources,
    breakpoints: &'a [Breakpoint],
}

impl From<Diagnostic> for CommandError {
    fn from(diagnostic: Diagnostic) -> CommandError {
        CommandError(vec![diagnostic])
    }
}

impl From<RuntimeError> for CommandError {
    fn from(error: RuntimeError) -> CommandError {
        error.to_diagnostic().into()
    }
}

/// Appends `line` and a newline to the output of a command.
fn append_line(out: &mut String, line: impl AsRef<str>) {
    out.push_str(line.as_ref());
    out.push('\n');
}
