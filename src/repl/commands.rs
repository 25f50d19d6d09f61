//! The command table and dispatcher. `help` and completion use the same table.

use super::{CommandResult, Session, append_line};
use crate::diagnostic::Diagnostic;

pub(super) struct Command {
    pub name: &'static str,
    pub alias: &'static str,
    arguments: &'static str,
    summary: &'static str,
    run: fn(&mut Session, &str, &mut String) -> CommandResult,
}

macro_rules! commands {
    ($($title:literal { $($name:literal $alias:literal $arguments:literal $summary:literal => $run:ident,)* })*) => {
        const GROUPS: &[(&str, &[Command])] = &[$(($title, &[$(Command {
            name: $name, alias: $alias, arguments: $arguments, summary: $summary, run: Session::$run,
        }),*])),*];
    };
}

commands! {
    "Tests" {
        "generate" "gen" "[N] [STRATEGY] [PROFILE] [until GOAL]" "generate tests" => generate_tests,
        "tests" "list" "" "list the generated tests" => list_tests,
        "open" "" "K | FILE [K]" "go to the start of a test, generated or saved" => open_test,
        "save" "" "FILE" "add the walk so far to a JSONL file of tests" => save_walk,
        "coverage" "" "" "show what has been covered, and what has not" => print_coverage,
    }
    "Walking" {
        "next" "n" "[N]" "take pending steps or, if there are none, random steps" => step_forward,
        "back" "b" "[N]" "go back" => step_back,
        "goto" "" "N" "go to just after step N" => go_to_position,
        "transitions" "w" "" "list the outgoing transitions, with their probabilities or why they are disabled" => print_transitions,
        "take" "t" "N | EVENT[(x = 1, y = CLASS)] [-> STATE]" "take an outgoing transition" => take_transition,
        "random" "step" "[N]" "discard the pending steps and take random steps" => take_random_steps,
        "path" "" "STATE" "find a feasible path to a state, and make its steps pending" => plan_path,
        "show" "where" "" "show the walk" => print_walk,
        "restart" "reset" "[USE CASE]" "start a new walk" => restart,
    }
    "Values" {
        "vars" "" "" "show the variables" => print_variables,
        "print" "p" "EXPRESSION" "evaluate; the word `print` may be left out" => print_expression,
        "set" "" "x = EXPRESSION" "change a variable; the word `set` may be left out" => execute_statements,
    }
    "Breakpoints" {
        "break" "" "[STATE | when CONDITION]" "add a breakpoint, or list them" => add_breakpoint,
        "delete" "" "[N]" "remove one breakpoint, or all" => delete_breakpoint,
        "continue" "c" "" "run to a breakpoint or the end of the test" => continue_to_breakpoint,
    }
    "Session" {
        "profile" "" "[NAME]" "show or switch the profile" => switch_profile,
        "seed" "" "[S]" "show or switch the seed" => switch_seed,
        "reload" "" "" "reload the model, keeping the steps, tests and breakpoints that are still valid" => reload,
        "help" "?" "[COMMAND]" "show the help" => print_help,
        "quit" "exit" "" "end the session (or press Ctrl-D)" => quit,
    }
}

pub(super) fn iter_commands() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(|(_, commands)| commands.iter())
}

pub(super) fn find_command(word: &str) -> Option<&'static Command> {
    let word = word.strip_prefix(':').unwrap_or(word);
    iter_commands()
        .find(|command| command.name == word || (command.alias == word && !word.is_empty()))
}

pub fn is_command(word: &str) -> bool {
    find_command(word).is_some()
}

impl Session {
    /// Executes one command line and appends its output to `out`.
    pub fn execute(&mut self, line: &str, out: &mut String) -> CommandResult {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.starts_with("//") || line.starts_with('#') {
            return Ok(());
        }
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.trim_start();
        // A variable may have the name of a command, such as `n` or `step`.
        let looks_like_code = rest.starts_with(['=', '+', '*', '/', '%', '<', '>', '&', '|'])
            || ["-=", "- ", "!="].iter().any(|operator| rest.starts_with(operator));
        let is_variable =
            || self.project.model().variables.iter().any(|variable| variable.name == line);
        let is_path = rest.starts_with('/') && !rest[1..].starts_with([' ', '=']);
        match find_command(word).filter(|command| {
            is_path && command.arguments.contains("FILE")
                || !(looks_like_code || command.alias == line && is_variable())
        }) {
            Some(command) if command.arguments.is_empty() && !rest.is_empty() => {
                Err(Diagnostic::error(format!("`{}` takes no arguments", command.name)).into())
            }
            Some(command) => (command.run)(self, rest, out),
            None => self.execute_statements(line, out).map_err(|mut error| {
                if let (Some(closest_name), Some(first_diagnostic)) = (
                    crate::text::find_closest_name(
                        word,
                        iter_commands().map(|command| command.name),
                    ),
                    error.0.first_mut(),
                ) {
                    first_diagnostic
                        .hints
                        .push(format!("if it is a command, did you mean `{closest_name}`?"));
                }
                error
            }),
        }
    }

    fn print_help(&mut self, word: &str, out: &mut String) -> CommandResult {
        if !word.is_empty() {
            let unknown_command_error = || {
                Diagnostic::error(format!("there is no command `{word}`"))
                    .suggest(word, iter_commands().map(|command| command.name))
            };
            append_line(
                out,
                find_command(word).ok_or_else(unknown_command_error)?.format_help_line(),
            );
            return Ok(());
        }
        for (title, commands) in GROUPS {
            append_line(out, title);
            commands.iter().for_each(|command| append_line(out, command.format_help_line()));
        }
        Ok(())
    }

    fn quit(&mut self, _: &str, _: &mut String) -> CommandResult {
        self.has_quit = true;
        Ok(())
    }
}

impl Command {
    fn format_help_line(&self) -> String {
        let alias =
            if self.alias.is_empty() { String::new() } else { format!(" (also `{}`)", self.alias) };
        let usage = format!("{} {}", self.name, self.arguments);
        match usage.len() {
            ..=24 => format!("  {usage:24}  {}{alias}", self.summary),
            _ => format!("  {usage}\n  {:24}  {}{alias}", "", self.summary),
        }
    }
}

/// Parses a numeric argument. If `text` is empty, returns `default`, or fails if that is `None`.
pub(super) fn parse_number<T: std::str::FromStr>(
    text: &str,
    default: Option<T>,
) -> CommandResult<T> {
    let number = if text.is_empty() { default } else { text.parse().ok() };
    number.ok_or_else(|| match text {
        "" => Diagnostic::error("a number is missing").into(),
        _ => Diagnostic::error(format!("`{text}` is not a nonnegative integer of at most 64 bits"))
            .into(),
    })
}
