//! Builds the shell command that reproduces one test.

use super::model::ModelArgs;
use crate::cli::io::terminal::quote_shell_argument;
use crate::diagnostic::Diagnostic;
use crate::generate::GenerationError;

pub(crate) struct ReplayCommand {
    /// The text before the test id.
    prefix: String,
    /// The text after the test id.
    suffix: String,
}

impl ReplayCommand {
    /// `subcommand` is `run` or `test`. An option whose value is `None` is omitted.
    pub fn new(
        subcommand: &str,
        model: &ModelArgs,
        options: &[(&str, Option<String>)],
        seed: u64,
    ) -> ReplayCommand {
        let file = model.file.to_string_lossy();
        let path_prefix = if file.starts_with('-') { "./" } else { "" };
        let file = quote_shell_argument(&format!("{path_prefix}{file}"));
        let main_model = ("--model", model.model.clone());
        let options: String = std::iter::once(&main_model)
            .chain(options)
            .filter_map(|(option, value)| {
                Some(format!(" {option} {}", quote_shell_argument(value.as_ref()?)))
            })
            .collect();
        ReplayCommand {
            prefix: format!("mtl {subcommand} {file}{options} --seed {seed} --only"),
            suffix: String::new(),
        }
    }

    /// Appends `argument` to the command.
    pub fn push_argument(&mut self, argument: &str) {
        self.suffix += &format!(" {}", quote_shell_argument(argument));
    }

    pub fn format_for_test(&self, id: u64) -> String {
        format!("{} {id}{}", self.prefix, self.suffix)
    }

    /// Returns the diagnostic of `error`, with the replay command if it occurred in a specific
    /// test.
    pub fn describe_error(&self, error: &GenerationError) -> Diagnostic {
        self.add_replay_hint(*error.diagnostic.clone(), error.id)
    }

    /// Adds the replay command of test `id` to `diagnostic`. An `id` of 0 means no specific test.
    pub fn add_replay_hint(&self, diagnostic: Diagnostic, id: u64) -> Diagnostic {
        match id {
            0 => diagnostic,
            _ => diagnostic.hint(format!("replay it with: {}", self.format_for_test(id))),
        }
    }
}
