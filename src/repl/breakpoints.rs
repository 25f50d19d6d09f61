//! Breakpoints on states and conditions, and the `path` command, which searches for a state.

use super::commands::parse_number;
use super::stepping::print_steps;
use super::{CommandResult, Session, SessionParts, append_line};
use crate::coverage::CoverageItem;
use crate::diagnostic::Diagnostic;
use crate::generate::Generator;
use crate::interp::Machine;
use crate::ir::{Expr, StateId, Type, Value};
use crate::text::pluralize;

pub(super) struct Breakpoint {
    /// The text that the user entered, which is parsed again after a reload.
    pub text: String,
    trigger: Trigger,
}

enum Trigger {
    State(StateId),
    Condition(Box<Expr>),
}

impl Session {
    pub(super) fn add_breakpoint(&mut self, text: &str, out: &mut String) -> CommandResult {
        if !text.is_empty() {
            let breakpoint = self.parse_breakpoint(text)?;
            self.breakpoints.push(breakpoint);
        } else if self.breakpoints.is_empty() {
            append_line(out, "no breakpoints");
        }
        let first_index = if text.is_empty() { 0 } else { self.breakpoints.len() - 1 };
        for (index, breakpoint) in self.breakpoints.iter().enumerate().skip(first_index) {
            append_line(out, format!("breakpoint {}: {}", index + 1, breakpoint.text));
        }
        Ok(())
    }

    pub(super) fn parse_breakpoint(&mut self, text: &str) -> CommandResult<Breakpoint> {
        let condition = text.strip_prefix("when ").or(text.strip_prefix("if "));
        let looks_like_code = !text.starts_with('"') && text.contains(['=', '<', '>', '!', '(']);
        let trigger = match condition.or(looks_like_code.then_some(text)) {
            Some(condition) => {
                Trigger::Condition(Box::new(self.check_in_any_instance(condition, &Type::Bool)?))
            }
            None => Trigger::State(self.find_state(text)?),
        };
        Ok(Breakpoint { text: text.into(), trigger })
    }

    pub(super) fn delete_breakpoint(&mut self, text: &str, out: &mut String) -> CommandResult {
        let removed_range = match text {
            "" => 0..self.breakpoints.len(),
            _ => match parse_number::<usize>(text, None)? {
                ordinal if (1..=self.breakpoints.len()).contains(&ordinal) => ordinal - 1..ordinal,
                _ => {
                    return Err(Diagnostic::error(format!("there is no breakpoint {text}"))
                        .hint("`break` lists them")
                        .into());
                }
            },
        };
        append_line(
            out,
            format!(
                "removed {}",
                pluralize(self.breakpoints.drain(removed_range).count(), "breakpoint")
            ),
        );
        Ok(())
    }

    pub(super) fn plan_path(&mut self, name: &str, out: &mut String) -> CommandResult {
        let target = self.find_state(name)?;
        let generator = Generator::new(self.project.model(), &self.profile);
        let mut machine = generator.create_machine();
        self.walk.restore_machine(&mut machine);
        let step_specs =
            generator.search.find_path(&machine, CoverageItem::State(target)).ok_or_else(|| {
                let reasons =
                    generator.search.explain_uncovered_items(&[CoverageItem::State(target)]);
                let mut error = Diagnostic::error(format!(
                    "no path to state `{name}` was found within the search budget"
                ));
                error
                    .notes
                    .extend(reasons.iter().filter_map(|reason| reason.detail().map(String::from)));
                error.hint("after `restart`, the search begins at the start of a test")
            })?;
        if step_specs.is_empty() {
            append_line(out, "the walk is already in that state");
            return Ok(());
        }
        let (position, step_count) = (self.walk.position(), step_specs.len());
        self.walk.replace_pending_steps(step_specs);
        print_steps(
            generator.model,
            &self.walk.replay_pending_steps(&mut machine),
            position..position + step_count,
            out,
        );
        append_line(
            out,
            format!(
                "{} pending: `next` takes one, `goto {}` all",
                pluralize(step_count, "step"),
                position + step_count
            ),
        );
        Ok(())
    }

    pub(super) fn find_state(&self, name: &str) -> CommandResult<StateId> {
        Ok(self.project.model().find_state(name)?)
    }
}

impl SessionParts<'_> {
    /// Returns the message for the first breakpoint that the last step hit, if any.
    pub(super) fn check_breakpoints(&self, machine: &mut Machine) -> CommandResult<Option<String>> {
        let model = machine.model();
        for (index, breakpoint) in self.breakpoints.iter().enumerate() {
            let is_hit = match &breakpoint.trigger {
                Trigger::State(state) => self
                    .walk
                    .test
                    .last()
                    .iter()
                    .flat_map(|step| step.transitions())
                    .any(|transition| model[transition].target == *state),
                Trigger::Condition(condition) => {
                    let in_scope = machine.list_variables_in_scope();
                    condition.read_variables().iter().all(|variable| {
                        in_scope.contains(variable) && self.walk.has_value(machine, *variable)
                    }) && machine.evaluate(condition)? == Value::Bool(true)
                }
            };
            if is_hit {
                return Ok(Some(format!(
                    "stopped at breakpoint {}: {}",
                    index + 1,
                    breakpoint.text
                )));
            }
        }
        Ok(None)
    }
}
