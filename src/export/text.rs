//! Prints a test as a manual test script: the stimulus on the left, the transition on the right,
//! and the expected results below.

use super::Exporter;
use super::fragment_cache::{BufferExt, FragmentCache};
use crate::generate::Case;
use crate::interp::{Step, StepDetail};
use crate::ir::*;

#[derive(Clone)]
pub struct TextPrinter<'m> {
    model: &'m Model,
    is_timed: bool,
    /// The text between the name of an observed variable and its value.
    observed_separator: &'static str,
    /// The width of the stimulus column, in characters.
    stimulus_width: usize,
    /// Indexed by `TransitionId`: the entire text of a step that has no data.
    plain_steps: FragmentCache,
    /// Indexed by `TransitionId`: the text `source -> target`.
    arrows: FragmentCache,
    /// Indexed by `TransitionId`: the lines for the requirements that it covers.
    requirement_lines: FragmentCache,
    /// Indexed by step: the right-aligned step numbers that have been printed so far.
    step_numbers: Vec<[u8; INDENT.len()]>,
}

const INDENT: &str = "       ";

impl<'m> TextPrinter<'m> {
    pub fn new(model: &'m Model) -> TextPrinter<'m> {
        let new_cache = || FragmentCache::new(model.transitions.len());
        let value_width = |ty: &Type| match ty {
            Type::Int | Type::Bool => 10,
            Type::Float => 24,
            _ => 18,
        };
        let stimulus_width = |choice: &Choice| {
            let stimuli = choice.stimuli().iter().map(|stimulus| match stimulus {
                Stimulus::Draw(draw) => {
                    model[draw.variable].name.len() + value_width(&model[draw.variable].ty)
                }
                Stimulus::Compute(name, value) => name.len() + value_width(&value.ty),
                Stimulus::Wait(_) => 17,
                Stimulus::Observe(_) => 0,
            });
            choice.event.map_or(0, |event| model[event].chars().count()) + stimuli.sum::<usize>()
        };
        TextPrinter {
            model,
            is_timed: model.is_timed(),
            observed_separator: ", taken here to be ",
            stimulus_width: model.choices.iter().map(stimulus_width).max().unwrap_or(0).min(52),
            plain_steps: new_cache(),
            arrows: new_cache(),
            requirement_lines: new_cache(),
            step_numbers: Vec::new(),
        }
    }

    /// Prints observed values as actual values of a system, not as placeholders.
    #[must_use]
    pub fn with_actual_observations(mut self) -> TextPrinter<'m> {
        self.observed_separator = " = ";
        self
    }

    pub fn print(&mut self, case: &Case, out: &mut Vec<u8>) {
        let use_case = self.model[case.test.root()].use_case.as_ref();
        write_heading(case, use_case, out);
        let mut now = 0;
        for (index, step) in case.test.steps().enumerate() {
            now += step.wait().unwrap_or(0);
            self.print_step(index, step, now, out);
        }
        if let Some(use_case) = use_case {
            use_case
                .ensures
                .iter()
                .for_each(|ensures| write_line(out, "  ensures ", &ensures.text));
            write_line(out, "  passes if ", &format_pass_rule(use_case));
        }
        out.push(b'\n');
    }

    /// Prints the step at the zero-based `index`. `now` is the clock after the step, in
    /// microseconds.
    #[inline]
    pub fn print_step(&mut self, index: usize, step: Step, now: i64, out: &mut Vec<u8>) {
        self.write_step_number(index, out);
        if !step.details.is_empty() || self.is_timed {
            return self.write_data_step(step, now, out);
        }
        let (model, width) = (self.model, self.stimulus_width);
        self.plain_steps.append(step.transition.index(), out, |out| {
            write_stimulus(model, step, width, out);
            write_arrow(model, step.transition, step.source_state(model), out);
            out.push(b'\n');
            write_covered_requirements(model, step.transition, out);
        });
    }

    #[inline]
    fn write_step_number(&mut self, index: usize, out: &mut Vec<u8>) {
        if let Some(number) = self.step_numbers.get(index) {
            return out.extend_from_slice(number);
        }
        let start = out.len();
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(index + 1);
        out.push_text(&INDENT[..(INDENT.len() - 2).saturating_sub(digits.len())]);
        out.push_text(digits);
        out.push_text("  ");
        if index == self.step_numbers.len() {
            self.step_numbers.extend(<[u8; INDENT.len()]>::try_from(&out[start..]));
        }
    }

    fn write_data_step(&mut self, step: Step, now: i64, out: &mut Vec<u8>) {
        let (model, transition) = (self.model, step.transition);
        write_stimulus(model, step, self.stimulus_width, out);
        match step.details.first() {
            Some(&StepDetail::From(from)) => write_arrow(model, transition, from, out),
            _ => self.arrows.append(transition.index(), out, |out| {
                write_arrow(model, transition, step.source_state(model), out)
            }),
        }
        if self.is_timed {
            out.push_text("  at ");
            out.push_value(Value::Duration(now).display(&Type::Duration));
        }
        out.push(b'\n');
        step.details
            .iter()
            .for_each(|detail| write_detail(model, detail, self.observed_separator, out));
        self.requirement_lines.append(transition.index(), out, |out| {
            write_covered_requirements(model, transition, out)
        });
    }
}

impl Exporter for TextPrinter<'_> {
    fn write_test(&mut self, case: &Case, buffers: &mut [Vec<u8>]) {
        self.print(case, &mut buffers[0]);
    }

    fn clone_boxed(&self) -> Box<dyn Exporter + '_> {
        Box::new(self.clone())
    }
}

/// Describes the pass criterion of a test of `use_case`.
pub(super) fn format_pass_rule(use_case: &UseCase) -> String {
    let mut rule = "every expected result is met".to_owned();
    if !use_case.ensures.is_empty() {
        rule += ", and every postcondition holds";
    }
    if let Some(micros) = use_case.within {
        rule += &format!(", within {}", Value::Duration(micros).display(&Type::Duration));
    }
    rule
}

fn write_heading(case: &Case, use_case: Option<&UseCase>, out: &mut Vec<u8>) {
    out.push_text("Test ");
    out.push_integer(case.id);
    if let Some(use_case) = use_case {
        out.push_text(": ");
        write_escaped(out, &use_case.name);
    }
    if let Some(probability) = case.probability {
        let formatted = if probability < 1e-3 {
            format!("{probability:.3e}")
        } else {
            format!("{probability:.4}")
        };
        out.push_text(&format!(" (probability {formatted})"));
    }
    out.push_text(if case.is_truncated {
        " (truncated at the step limit, then directed to End)\n"
    } else {
        "\n"
    });
    use_case
        .iter()
        .flat_map(|use_case| &use_case.given)
        .for_each(|given| write_line(out, "  given ", given));
}

/// Writes the delay, the event and the inputs of `step`, padded to `width` characters.
fn write_stimulus(model: &Model, step: Step, width: usize, out: &mut Vec<u8>) {
    let start = out.len();
    let event = step.event(model);
    if let Some(wait) = step.wait() {
        out.push_text("wait ");
        out.push_value(Value::Duration(wait).display(&Type::Duration));
        out.push_text(if event.is_some() { ", then " } else { "" });
    }
    write_escaped(out, event.unwrap_or(""));
    let mut separator = "(";
    for (input, value) in step.inputs(model) {
        out.push_text(std::mem::replace(&mut separator, ", "));
        out.push_text(input);
        out.push_text(" = ");
        out.push_value(value);
    }
    out.push_text(if separator == "(" { "" } else { ")" });
    let character_count = out[start..].iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
    out.resize(
        out.len() + width.saturating_sub(character_count) + 2 * usize::from(width > 0),
        b' ',
    );
}

fn write_arrow(model: &Model, transition: TransitionId, from: StateId, out: &mut Vec<u8>) {
    write_escaped(out, &model.state_name(from));
    out.push_text(" -> ");
    write_escaped(out, &model.state_name(model[transition].target));
}

fn write_covered_requirements(model: &Model, transition: TransitionId, out: &mut Vec<u8>) {
    let arrival_requirements =
        model.arrival_hooks(model[transition].target).flat_map(|hooks| &hooks.covers);
    write_requirements(model, model[transition].covers().iter().chain(arrival_requirements), out);
}

fn write_requirements<'a>(
    model: &Model,
    requirements: impl Iterator<Item = &'a RequirementId>,
    out: &mut Vec<u8>,
) {
    for &requirement in requirements {
        out.push_text(INDENT);
        write_line(out, "  covers ", &model[requirement]);
    }
}

fn write_detail(model: &Model, detail: &StepDetail, observed_separator: &str, out: &mut Vec<u8>) {
    let mut begin_line =
        |verb: &str| [INDENT, "  ", verb].into_iter().for_each(|piece| out.push_text(piece));
    match detail {
        StepDetail::Synchronized(transition, from) => {
            begin_line("also ");
            write_arrow(model, *transition, *from, out);
            out.push(b'\n');
            write_covered_requirements(model, *transition, out);
        }
        StepDetail::Expect(id, _) => {
            begin_line("expect ");
            write_line(out, "", &model[*id].text);
            write_requirements(model, model[*id].covers.iter(), out);
        }
        StepDetail::Observed(id, value) | StepDetail::Output(id, value) => {
            let (variable, is_observed) = (&model[*id], matches!(detail, StepDetail::Observed(..)));
            begin_line(if is_observed { "note " } else { "expect " });
            out.push_text(&variable.name);
            out.push_text(if is_observed { observed_separator } else { " = " });
            out.push_value(value.display(&variable.ty));
            if let Some(tolerance) = &variable.tolerance {
                out.push_text(" within ");
                out.push_value(tolerance.display(&Type::Unknown));
            }
            out.push(b'\n');
        }
        _ => {}
    }
}

fn write_line(out: &mut Vec<u8>, prefix: &str, text: &str) {
    out.push_text(prefix);
    write_escaped(out, text);
    out.push(b'\n');
}

/// Writes `text` with its control characters escaped, so that it cannot inject a terminal escape
/// sequence or a line break.
fn write_escaped(out: &mut Vec<u8>, text: &str) {
    if !text.contains(char::is_control) {
        return out.push_text(text);
    }
    for character in text.chars() {
        if character.is_control() {
            out.push_text(&character.escape_default().to_string())
        } else {
            out.push_text(character.encode_utf8(&mut [0; 4]))
        }
    }
}
