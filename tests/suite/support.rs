//! Shared test helpers: compiling models, generating tests, and running the binary in a temporary
//! directory.

use mtl::generate::{Case, Generator, Request};
use mtl::ir::{Model, Profile};
use serde_json::Value as Json;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Parses and checks `text`. Panics with the rendered diagnostics if it has errors.
#[track_caller]
pub fn compile_model(text: &str) -> Model {
    let (sources, checked) = mtl::check::text(text);
    let rendered = checked
        .diagnostics
        .iter()
        .map(|diagnostic| mtl::diagnostic::render(diagnostic, &sources, false));
    let report: String = rendered.collect();
    checked.model.unwrap_or_else(|| panic!("the model has errors:\n{report}\n{text}"))
}

/// Returns all tests of the suite that `request` describes. Panics on a generation error.
#[track_caller]
pub fn generate_tests(model: &Model, profile: &Profile, request: &Request) -> Vec<Case> {
    let generator = Generator::new(model, profile);
    let mut suite = generator.suite(request);
    std::iter::from_fn(|| suite.next_case().unwrap().cloned()).collect()
}

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Lists the files below `directory` at any depth. All paths are relative to the project root.
pub fn list_files_recursively(directory: &str) -> Vec<PathBuf> {
    let (mut pending_directories, mut files) = (vec![PathBuf::from(directory)], Vec::new());
    while let Some(directory) = pending_directories.pop() {
        for entry in std::fs::read_dir(project_root().join(&directory)).unwrap() {
            let path = directory.join(entry.unwrap().file_name());
            if project_root().join(&path).is_dir() {
                pending_directories.push(path)
            } else {
                files.push(path)
            }
        }
    }
    files
}

/// Runs the binary in the project root.
pub fn run_mtl(arguments: &[&str]) -> CommandOutput {
    CommandOutput::from_command(build_command(project_root(), arguments))
}

/// Returns a command that runs the binary with `directory` as its working directory.
pub fn build_command(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mtl"));
    command.current_dir(directory).args(arguments);
    command
}

/// A temporary directory, which is removed on drop.
pub struct TempProject(tempfile::TempDir);

impl TempProject {
    /// Creates a directory in which `model.mtl` contains `text`.
    pub fn with_model(text: impl AsRef<[u8]>) -> TempProject {
        let project = TempProject(tempfile::tempdir().unwrap());
        project.write("model.mtl", text);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs the binary with this directory as its working directory.
    pub fn run_mtl(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::from_command(build_command(self.0.path(), arguments))
    }
}

/// The exit code and the captured output of a finished process.
#[derive(Debug, PartialEq)]
pub struct CommandOutput {
    /// `None` if a signal terminated the process.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Runs `command` to completion.
    pub fn from_command(mut command: Command) -> CommandOutput {
        let output = command.output().unwrap();
        CommandOutput {
            exit_code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn assert_exit_code(self, expected_code: i32) -> CommandOutput {
        assert_eq!(self.exit_code, Some(expected_code), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, text: &str) -> CommandOutput {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    /// Parses standard output as one JSON value.
    #[track_caller]
    pub fn parse_json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Parses each line of standard output as a JSON value.
    #[track_caller]
    pub fn parse_json_lines(&self) -> Vec<Json> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
