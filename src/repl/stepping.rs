//! Commands that move forward and backward in the walk, and the printing of its steps.

use super::commands::parse_number;
use super::values::{describe_changes, snapshot_variables};
use super::walk::Walk;
use super::{CommandError, CommandResult, Session, SessionParts, append_line};
use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::export::TextPrinter;
use crate::interp::{AliasTables, Machine, NoSystem, Trace};
use crate::ir::Model;
use crate::text::pluralize;

const MAX_STEPS_PER_COMMAND: usize = 100_000;
/// The maximum number of executed steps that one command prints.
const MAX_PRINTED_STEPS: usize = 20;

impl Session {
    pub(super) fn step_forward(&mut self, argument: &str, out: &mut String) -> CommandResult {
        self.advance(parse_number(argument, Some(1))?, false, out)
    }

    pub(super) fn take_random_steps(&mut self, argument: &str, out: &mut String) -> CommandResult {
        let step_count = parse_number(argument, Some(1))?;
        self.walk.replace_pending_steps([]);
        self.advance(step_count, false, out)
    }

    pub(super) fn continue_to_breakpoint(&mut self, _: &str, out: &mut String) -> CommandResult {
        self.advance(MAX_STEPS_PER_COMMAND, true, out)
    }

    pub(super) fn step_back(&mut self, argument: &str, out: &mut String) -> CommandResult {
        let step_count = parse_number(argument, Some(1))?;
        if self.walk.position() == 0 {
            return Err(Diagnostic::error("the walk is at its start").into());
        }
        self.rewind(self.walk.position().saturating_sub(step_count), out)
    }

    pub(super) fn go_to_position(&mut self, position: &str, out: &mut String) -> CommandResult {
        let (position, current_position): (usize, _) =
            (parse_number(position, None)?, self.walk.position());
        let length = current_position + self.walk.pending_steps().len();
        match position.checked_sub(current_position) {
            _ if position > length => {
                Err(Diagnostic::error(format!("the walk has only {}", pluralize(length, "step")))
                    .into())
            }
            Some(step_count @ 1..) => self.advance(step_count, false, out),
            _ => self.rewind(position, out),
        }
    }

    pub(super) fn restart(&mut self, use_case: &str, out: &mut String) -> CommandResult {
        let model = self.project.model();
        let root = match use_case {
            "" => self.walk.test.root(),
            name => model.find_use_case(name.trim_matches('"'))?,
        };
        let walk = self.with_machine(|machine, _| Walk::start(machine, root))?;
        self.replace_walk(walk);
        append_line(out, format!("at the start, in {}", self.format_current_states()));
        Ok(())
    }

    pub(super) fn replace_walk(&mut self, walk: Walk) {
        let previous_walk = std::mem::replace(&mut self.walk, walk);
        self.previous_walks.extend(Some(previous_walk.test).filter(|test| !test.is_empty()));
    }

    pub(super) fn print_walk(&mut self, _: &str, out: &mut String) -> CommandResult {
        let full_trace =
            self.with_machine(|machine, parts| parts.walk.replay_pending_steps(machine));
        let (model, position) = (self.project.model(), self.walk.position());
        let (first_index, end_index) = (
            position.saturating_sub(2 * MAX_PRINTED_STEPS),
            full_trace.len().min(position + 2 * MAX_PRINTED_STEPS),
        );
        if first_index > 0 {
            append_line(out, format!("  … {} before", pluralize(first_index, "step")));
        }
        print_steps(model, &full_trace, first_index..position, out);
        append_line(out, format!("  --> here, in {}", self.format_current_states()));
        print_steps(model, &full_trace, position..end_index, out);
        if end_index < full_trace.len() {
            append_line(
                out,
                format!("  … {} more", pluralize(full_trace.len() - end_index, "step")),
            );
        }
        Ok(())
    }

    fn rewind(&mut self, position: usize, out: &mut String) -> CommandResult {
        let change_lines = self.with_machine(|machine, parts| {
            let initial_values = snapshot_variables(machine);
            parts
                .walk
                .rewind(machine, position)
                .map(|()| describe_changes(machine, &initial_values, &[]))
        })?;
        match position {
            0 => append_line(out, format!("at the start, in {}", self.format_current_states())),
            _ => append_line(
                out,
                format!("after step {position}, in {}", self.format_current_states()),
            ),
        }
        change_lines.iter().for_each(|change| append_line(out, format!("  {change}")));
        Ok(())
    }

    fn advance(
        &mut self,
        step_count: usize,
        stop_at_breakpoints: bool,
        out: &mut String,
    ) -> CommandResult {
        self.with_machine(|machine, mut parts| {
            if machine.has_ended() {
                return Err(build_test_ended_error());
            }
            let alias_tables = std::cell::LazyCell::new({
                let (program, profile) = (machine.program(), machine.profile());
                move || AliasTables::new(program, profile)
            });
            let mut history = StepHistory::new(parts.walk);
            let mut breakpoint_result = Ok(None);
            while history.step_count(parts.walk) < step_count.min(MAX_STEPS_PER_COMMAND)
                && !machine.has_ended()
                && matches!(breakpoint_result, Ok(None))
            {
                breakpoint_result = history
                    .record_step(machine, &mut parts, |machine, parts| {
                        match parts.walk.pending_steps() {
                            [] => parts.walk.take_new_step(machine, |machine, test| {
                                machine.walk(
                                    &alias_tables,
                                    parts.rng,
                                    &mut NoSystem,
                                    test,
                                    test.len() + 1,
                                )
                            }),
                            _ => parts.walk.step_forward(machine),
                        }
                    })
                    .and_then(|()| {
                        if stop_at_breakpoints {
                            parts.check_breakpoints(machine)
                        } else {
                            Ok(None)
                        }
                    });
            }
            history.print(machine.model(), parts.walk, out);
            match breakpoint_result? {
                Some(message) => append_line(out, message),
                None if history.step_count(parts.walk) == MAX_STEPS_PER_COMMAND => append_line(
                    out,
                    format!("paused after {}", pluralize(MAX_STEPS_PER_COMMAND, "step")),
                ),
                None => {}
            }
            Ok(())
        })
    }
}

pub(super) fn build_test_ended_error() -> CommandError {
    Diagnostic::error("the test has ended")
        .hint("`back` goes back, and `restart` starts again")
        .into()
}

/// Records the steps that one command executes, with the variable changes of the last
/// [`MAX_PRINTED_STEPS`].
pub(super) struct StepHistory {
    start_position: usize,
    changes: std::collections::VecDeque<Vec<String>>,
}

impl StepHistory {
    pub fn new(walk: &Walk) -> StepHistory {
        StepHistory { start_position: walk.position(), changes: Default::default() }
    }

    pub fn record_step(
        &mut self,
        machine: &mut Machine,
        parts: &mut SessionParts,
        take_step: impl FnOnce(&mut Machine, &mut SessionParts) -> EvalResult<()>,
    ) -> CommandResult {
        let initial_values = snapshot_variables(machine);
        take_step(machine, parts)
            .map_err(|error| machine.explain_error(&error, &parts.walk.test))?;
        if self.changes.len() == MAX_PRINTED_STEPS {
            self.changes.pop_front();
        }
        self.changes.push_back(describe_changes(
            machine,
            &initial_values,
            parts.walk.test.last().map_or(&[], |step| step.details),
        ));
        Ok(())
    }

    pub fn print(&self, model: &Model, walk: &Walk, out: &mut String) {
        let first_index = walk.position() - self.changes.len();
        if first_index > self.start_position {
            append_line(
                out,
                format!("  … {} not shown", pluralize(first_index - self.start_position, "step")),
            );
        }
        let mut printer = StepPrinter::new(model, &walk.test, first_index);
        for changes in &self.changes {
            printer.print_next(out);
            changes.iter().for_each(|change| append_line(out, format!("         {change}")));
        }
    }

    fn step_count(&self, walk: &Walk) -> usize {
        walk.position() - self.start_position
    }
}

pub(super) fn print_steps(
    model: &Model,
    test: &Trace,
    step_range: std::ops::Range<usize>,
    out: &mut String,
) {
    let mut printer = StepPrinter::new(model, test, step_range.start);
    step_range.for_each(|_| printer.print_next(out));
}

/// Prints the steps of a test in the format of `mtl run`, starting at any index.
struct StepPrinter<'a> {
    formatter: TextPrinter<'a>,
    test: &'a Trace,
    index: usize,
    now: i64,
}

impl<'a> StepPrinter<'a> {
    fn new(model: &'a Model, test: &'a Trace, index: usize) -> Self {
        let now = test.steps().take(index).filter_map(|step| step.wait()).sum();
        StepPrinter { formatter: TextPrinter::new(model), test, index, now }
    }

    fn print_next(&mut self, out: &mut String) {
        let Some(step) = self.test.step(self.index) else {
            return;
        };
        let mut bytes = Vec::new();
        self.now += step.wait().unwrap_or(0);
        self.formatter.print_step(self.index, step, self.now, &mut bytes);
        self.index += 1;
        out.push_str(&String::from_utf8_lossy(&bytes));
    }
}
