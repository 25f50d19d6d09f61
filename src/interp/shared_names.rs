//! Keeps variables of the same name consistent within a step. The system under test identifies an
//! input or output only by name, so a step has one value for each name across all regions and
//! sub-models.

use super::{Machine, StepDetail, Trace};
use crate::diagnostic::Diagnostic;
use crate::eval::{EvalResult, RuntimeError};
use crate::ir::*;
use crate::source::Span;

impl Machine<'_> {
    /// Binds the input of `draw` to the value that another region has sent under its name. Returns
    /// `false` if there is no such value, and fails if `draw` could not have produced it.
    pub(super) fn bind_shared_input(&mut self, draw: &Draw, trace: &Trace) -> EvalResult<bool> {
        let (model, declared) = (self.model, &self.model[draw.variable]);
        let Some((detail, sent)) = find_sent_value(model, &declared.name, trace) else {
            return Ok(false);
        };
        let is_compatible = sent.ty == declared.ty.strip_optional()
            && if detail.variable().is_some_and(|(variable, _)| variable == draw.variable) {
                allows_drawn_classes(model, draw, trace)
            } else {
                self.can_draw_value(draw, sent.value)?
            };
        if !is_compatible {
            return Err(build_conflict_error(&declared.name, sent, draw.span));
        }
        self.set(draw.variable, sent.value.clone());
        Ok(true)
    }

    /// Returns `true` if another region has already sent the argument `name`, and fails if the
    /// value that it sent differs from `computed`.
    pub(super) fn check_shared_argument(
        &self,
        name: &str,
        computed: ValueDisplay,
        span: Span,
        trace: &Trace,
    ) -> EvalResult<bool> {
        match find_sent_value(self.model, name, trace) {
            Some((_, sent)) if sent.ty != computed.ty || !sent.value.equals(computed.value) => {
                Err(build_conflict_error(name, sent, span))
            }
            sent => Ok(sent.is_some()),
        }
    }

    /// Records an expected result, replacing any earlier one of the same name in this step. Fails
    /// if the values differ, unless they belong to one variable, or to non-held outputs of one
    /// region.
    pub(super) fn expect_output(
        &self,
        output: VariableId,
        value: Value,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let model = self.model;
        let has_same_name =
            |other: VariableId| other == output || model[other].name == model[output].name;
        let Some(StepDetail::Output(other, earlier_value)) =
            trace.find_pending_output(has_same_name)
        else {
            trace.details.push(StepDetail::Output(output, value));
            return Ok(());
        };
        let region_of =
            |variable: VariableId| model[variable].instance.map(|instance| model[instance].region);
        let is_reassignment = *other == output
            || (region_of(*other) == region_of(output)
                && !model[*other].is_held
                && !model[output].is_held);
        if !is_reassignment && !earlier_value.equals(&value) {
            let describe = |id: VariableId, value: &Value| {
                format!(
                    "`{}` is {}",
                    model.variable_name(id),
                    value.display(&model[id].ty).to_truncated_string()
                )
            };
            return Err(Diagnostic::error(format!(
                "one step expects two values of `{}`",
                model[output].name
            ))
            .label(model[output].span, describe(output, &value))
            .note(describe(*other, earlier_value))
            .hint("the system reports one value for a name: give the outputs different names")
            .into());
        }
        (*other, *earlier_value) = (output, value);
        Ok(())
    }

    fn can_draw_value(&mut self, draw: &Draw, variable_value: &Value) -> EvalResult<bool> {
        let (program, parts) = (self.program, self.model[draw.variable].parts());
        for (part, slot) in parts.iter().zip(&program.variables[draw.variable.index()].parts) {
            let value = part.project(variable_value).unwrap_or(variable_value);
            let mut domains = draw
                .classes(part, self.profile)
                .map(|(class, _)| program.classes[class.index()].evaluate_domain(&mut self.frame));
            if !domains.try_fold(false, |is_contained, domain| {
                Ok::<_, RuntimeError>(is_contained || domain?.contains(value))
            })? {
                return Ok(false);
            }
            slot.iter().for_each(|&slot| self.frame.set(slot, value.clone()));
        }
        Ok(true)
    }
}

fn find_sent_value<'a>(
    model: &'a Model,
    name: &str,
    trace: &'a Trace,
) -> Option<(&'a StepDetail, ValueDisplay<'a>)> {
    trace.pending_details().iter().find_map(|detail| {
        Some((detail, detail.to_named_value(model).filter(|(sent_name, _)| *sent_name == name)?.1))
    })
}

/// Returns `true` if `draw` allows every class that this step has already drawn for its variable.
fn allows_drawn_classes(model: &Model, draw: &Draw, trace: &Trace) -> bool {
    let is_excluded = |drawn_class: ClassId| {
        let mut allowed = draw
            .class_overrides
            .iter()
            .filter(|(class, _)| model[*class].part == model[drawn_class].part)
            .peekable();
        model[drawn_class].variable == draw.variable
            && allowed.peek().is_some()
            && allowed.all(|&(class, _)| class != drawn_class)
    };
    !trace
        .pending_details()
        .iter()
        .any(|detail| matches!(detail, StepDetail::Class(drawn, _) if is_excluded(*drawn)))
}

#[cold]
fn build_conflict_error(name: &str, sent: ValueDisplay, span: Span) -> RuntimeError {
    Diagnostic::error(format!("regions take one event together, and disagree on its `{name}`"))
        .label(span, format!("another region sent the value {}, which is not allowed here", sent.to_truncated_string()))
        .hint("draw the input from the same classes in each region, and distinguish its values with a fork; or rename one of the inputs")
        .into()
}
