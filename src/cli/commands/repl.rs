//! `mtl repl`: connects a REPL session to the terminal or to a script on standard input.

use crate::cli::args::generate::generate_seed;
use crate::cli::args::model::{ModelArgs, ProfileArgs};
use crate::cli::io::overwrite::{OutputKind, OverwriteArgs};
use crate::cli::io::{files, terminal};
use crate::cli::{CliError, CommandResult};
use crate::diagnostic::Diagnostic;
use crate::file_system;
use crate::ir::Model;
use crate::project::Project;
use crate::repl::{Host, Session, is_command};
use crate::source::Sources;
use crate::syntax::{HighlightClass, highlight};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Step through tests, and explore a model interactively
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mtl repl examples/atm.mtl\n  echo 'path Menu' | mtl repl examples/atm.mtl"
)]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    profile: ProfileArgs,
    /// The same seed gives the same tests and steps [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    #[command(flatten)]
    overwrite: OverwriteArgs,
}

struct FileHost {
    model: ModelArgs,
    overwrite: OverwriteArgs,
    /// Set once `save` has rejected a file, so that a script exits with status 2.
    has_rejected_file: Rc<Cell<bool>>,
}

pub(crate) fn run(args: Args) -> CommandResult {
    let project = args.model.load(Default::default())?;
    let profile = args.profile.build(&project)?;
    let seed = args.seed.map_or_else(generate_seed, Ok)?;
    let name = project.model.name.escape_debug();
    terminal::print_stderr_line(format!(
        "{name}, profile {}, seed {seed}. `help` lists the commands.",
        profile.name
    ));
    let has_rejected_file = Rc::new(Cell::new(false));
    let host = FileHost {
        model: args.model,
        overwrite: args.overwrite,
        has_rejected_file: has_rejected_file.clone(),
    };
    let session =
        Session::new(Box::new(host), project, profile, seed).map_err(|(error, sources)| {
            error.0.iter().for_each(|diagnostic| terminal::print_diagnostic(diagnostic, &sources));
            CliError::Failed
        })?;
    if io::stdin().is_terminal() {
        return run_interactive(session);
    }
    let result = run_script(session);
    if has_rejected_file.get() {
        return Err(Diagnostic::error("the script could not save a test").into());
    }
    result
}

/// Executes the commands on standard input. It continues after a command error, and then returns an
/// error at the end.
fn run_script(mut session: Session) -> CommandResult {
    let mut succeeded = true;
    for line in files::read_lines(io::stdin().lock()) {
        let line =
            line.map_err(|error| Diagnostic::error(format!("cannot read the script: {error}")))?;
        succeeded &= execute_lines(&mut session, &line)?;
        if session.has_quit() {
            break;
        }
    }
    if succeeded { Ok(()) } else { Err(CliError::Failed) }
}

fn run_interactive(session: Session) -> CommandResult {
    let build_terminal_error =
        |error| CliError::from(Diagnostic::error(format!("cannot use the terminal: {error}")));
    let config =
        Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor: Editor<EditorHelper, FileHistory> =
        Editor::with_config(config).map_err(build_terminal_error)?;
    let history = prepare_history_path();
    // The history is optional, so its I/O errors are ignored.
    history.iter().for_each(|path| drop(editor.load_history(path)));
    let mut prompt = session.prompt();
    editor.set_helper(Some(EditorHelper(session)));
    loop {
        let line = match editor.readline(&prompt) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(build_terminal_error(error)),
        };
        history.iter().for_each(|path| drop(editor.append_history(path)));
        let Some(EditorHelper(session)) = editor.helper_mut() else {
            return Ok(());
        };
        execute_lines(session, &line)?;
        if session.has_quit() {
            return Ok(());
        }
        prompt = session.prompt();
    }
}

/// Executes each line of `text`, and returns `true` if all succeed. Pasted text, and a script whose
/// lines end with CR alone, arrive as several lines at once.
fn execute_lines(session: &mut Session, text: &str) -> CommandResult<bool> {
    let mut succeeded = true;
    for line in text.split(['\r', '\n']) {
        succeeded &= session.has_quit() || execute_line(session, line)?;
    }
    Ok(succeeded)
}

/// Executes `line` and prints its output. Returns `true` if the command succeeds.
fn execute_line(session: &mut Session, line: &str) -> CommandResult<bool> {
    let mut text = String::new();
    let result = session.execute(line, &mut text);
    terminal::write_stdout(|out| out.write_all(text.as_bytes()))?;
    for diagnostic in result.as_ref().err().iter().flat_map(|error| &error.0) {
        terminal::print_diagnostic(diagnostic, session.sources());
    }
    Ok(result.is_ok())
}

fn prepare_history_path() -> Option<PathBuf> {
    let state_directory = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let directory =
        state_directory.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("mtl");
    std::fs::create_dir_all(&directory).ok().map(|()| directory.join("history"))
}

impl Host for FileHost {
    fn load(&mut self) -> Option<Project> {
        let project = self.model.load(Default::default());
        if let Err(CliError::Usage(diagnostic)) = &project {
            terminal::print_diagnostic(diagnostic, &Sources::default());
        }
        project.ok()
    }

    fn read(&mut self, path: &Path) -> io::Result<String> {
        file_system::read_text(path)
    }

    fn write(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        files::write_atomically(path, bytes)
    }

    fn check_append(&mut self, path: &Path, model: &Model) -> Result<(), Diagnostic> {
        let result = self.overwrite.check_model_output(path, OutputKind::SavedTests, model);
        let Err(CliError::Usage(error)) = result else {
            return Ok(());
        };
        self.has_rejected_file.set(true);
        Err(*error)
    }
}

/// Provides the line editor with completion and highlighting for a session.
struct EditorHelper(Session);

impl rustyline::Helper for EditorHelper {}

impl rustyline::validate::Validator for EditorHelper {}

impl rustyline::hint::Hinter for EditorHelper {
    type Hint = String;
}

impl Completer for EditorHelper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.0.complete(&line[..cursor]))
    }
}

impl Highlighter for EditorHelper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let mut sources = Sources::default();
        let Some(file) =
            sources.add("", line.to_owned()).ok().filter(|_| terminal::supports_color())
        else {
            return line.into();
        };
        let (mut colored, mut offset) = (String::new(), 0);
        for (span, class) in highlight(file) {
            let range = file.range(span);
            let style = match class {
                _ if offset == 0 && is_command(&line[range.clone()]) => "1",
                HighlightClass::Keyword => "35",
                HighlightClass::Constant | HighlightClass::Number => "36",
                HighlightClass::String => "32",
                HighlightClass::Comment | HighlightClass::Documentation => "2",
                _ => "0",
            };
            colored += &format!(
                "{}\x1b[{style}m{}\x1b[0m",
                &line[offset..range.start],
                &line[range.clone()]
            );
            offset = range.end;
        }
        (colored + &line[offset..]).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
