//! Evaluates expressions and statements that the user enters, and prints variables.

use super::{CommandError, CommandResult, Session, append_line};
use crate::check::InteractiveChecker;
use crate::diagnostic::Diagnostic;
use crate::interp::{Machine, StepDetail};
use crate::ir::*;
use crate::source::SourceFile;
use crate::syntax;

type ParseOutput<T> = (T, Vec<Diagnostic>);

impl Session {
    pub(super) fn print_variables(&mut self, _: &str, out: &mut String) -> CommandResult {
        self.with_machine(|machine, parts| {
            let (model, initial_length) = (machine.model(), out.len());
            for id in machine.list_variables_in_scope() {
                let value = if parts.walk.has_value(machine, id) {
                    format!(" = {}", machine.get(id).display(&model[id].ty).to_truncated_string())
                } else {
                    " has no value yet".into()
                };
                append_line(out, format!("  {}{value}", model.variable_name(id)));
            }
            if model.is_timed() {
                append_line(
                    out,
                    format!("  now = {}", Value::Duration(machine.now()).display(&Type::Duration)),
                );
            }
            if out.len() == initial_length {
                append_line(out, "no variables");
            }
        });
        Ok(())
    }

    pub(super) fn print_expression(&mut self, text: &str, out: &mut String) -> CommandResult {
        let expr = self.check_expression(text, &self.active_instances(), None)?;
        self.evaluate_and_print(&expr, out)
    }

    pub(super) fn execute_statements(&mut self, text: &str, out: &mut String) -> CommandResult {
        let block = self.parse(text, syntax::parse_statements)?;
        let (instances, project) = (self.active_instances(), &mut self.project);
        let expr = check_in_first_valid_instance(&instances, |instance| {
            project.scopes.check_statements(project.program.model_mut(), instance, &block)
        })?;
        self.evaluate_and_print(&expr, out)
    }

    pub(super) fn evaluate_text(
        &mut self,
        text: &str,
        instance: InstanceId,
        ty: &Type,
    ) -> CommandResult<Value> {
        let expr = self.check_expression(text, &[instance], Some(ty))?;
        Ok(self.with_machine(|machine, _| machine.evaluate(&expr))?)
    }

    /// Checks the expression `text` in the active instances or, if that fails, in any other
    /// instance.
    pub(super) fn check_in_any_instance(&mut self, text: &str, ty: &Type) -> CommandResult<Expr> {
        let instances: Vec<InstanceId> = self
            .active_instances()
            .into_iter()
            .chain(self.project.model().instance_ids())
            .collect();
        self.check_expression(text, &instances, Some(ty))
    }

    /// Returns the instances that enclose the current states, innermost first.
    pub(super) fn active_instances(&self) -> Vec<InstanceId> {
        let model = self.project.model();
        let instances = self
            .walk
            .states()
            .iter()
            .flat_map(|&state| model.enclosing_instances(model[state].instance));
        let mut instances: Vec<InstanceId> = instances.collect();
        instances
            .sort_by_key(|&instance| (std::cmp::Reverse(model[instance].path.len()), instance));
        instances.dedup();
        instances
    }

    fn evaluate_and_print(&mut self, expr: &Expr, out: &mut String) -> CommandResult {
        self.with_machine(|machine, parts| {
            let (model, previous_values) = (machine.model(), snapshot_variables(machine));
            let is_unset = |id: &VariableId| {
                !parts.walk.has_value(machine, *id) && !expr.written_variables().contains(id)
            };
            if let Some(unset) = expr.read_variables().into_iter().find(is_unset) {
                let error = Diagnostic::error(format!("`{}` has no value yet", model[unset].name));
                return Err(error.label(expr.span, "this reads it").into());
            }
            let value = machine.evaluate(expr)?;
            describe_changes(machine, &previous_values, &[])
                .iter()
                .for_each(|change| append_line(out, format!("  {change}")));
            let assignments: Vec<_> =
                expr.written_variables().into_iter().map(|id| (id, machine.get(id))).collect();
            assignments
                .into_iter()
                .for_each(|(id, value)| parts.walk.set_variable(machine, id, value));
            if !expr.ty.is_unit() {
                append_line(out, value.display(&expr.ty).to_string());
            }
            Ok(())
        })
    }

    fn check_expression(
        &mut self,
        text: &str,
        instances: &[InstanceId],
        ty: Option<&Type>,
    ) -> CommandResult<Expr> {
        let ast_expr = self.parse(text, syntax::parse_expr)?;
        let project = &mut self.project;
        check_in_first_valid_instance(instances, |instance| {
            project.scopes.check_expression(project.program.model_mut(), instance, &ast_expr, ty)
        })
    }

    fn parse<T>(
        &mut self,
        text: &str,
        parser: fn(&SourceFile) -> ParseOutput<T>,
    ) -> CommandResult<T> {
        let file = self
            .project
            .sources
            .add("input", text.into())
            .map_err(|_| Diagnostic::error("the line is too long"))?;
        match parser(file) {
            (parsed, errors) if errors.is_empty() => Ok(parsed),
            (_, errors) => Err(CommandError(errors)),
        }
    }
}

/// Returns the result of `check` for the first of `instances` in which it succeeds. If it fails in
/// all of them, returns the errors of the instance with the fewest unknown names.
fn check_in_first_valid_instance(
    instances: &[InstanceId],
    mut check: impl FnMut(InstanceId) -> Result<Expr, Vec<Diagnostic>>,
) -> CommandResult<Expr> {
    let mut failures = Vec::new();
    for &instance in instances {
        match check(instance) {
            Ok(expr) => return Ok(expr),
            Err(errors) => failures.push(errors),
        }
    }
    Err(CommandError(InteractiveChecker::select_likeliest_errors(failures)))
}

pub(super) fn snapshot_variables(machine: &Machine) -> Vec<(VariableId, Value)> {
    machine.list_variables_in_scope().into_iter().map(|id| (id, machine.get(id))).collect()
}

/// Returns a line such as `tries: 0 -> 1` for each variable in scope that has another value in
/// `previous_values`, unless `step_details` already contain its new value. `previous_values` must
/// be sorted by variable.
pub(super) fn describe_changes(
    machine: &Machine,
    previous_values: &[(VariableId, Value)],
    step_details: &[StepDetail],
) -> Vec<String> {
    let model = machine.model();
    let describe_change = |(id, new_value): (VariableId, Value)| {
        let (_, old_value) =
            &previous_values[previous_values.binary_search_by_key(&id, |(id, _)| *id).ok()?];
        let (ty, is_shown) = (
            &model[id].ty,
            step_details.iter().any(|detail| detail.variable() == Some((id, &new_value))),
        );
        (*old_value != new_value && !is_shown).then(|| {
            format!(
                "{}: {} -> {}",
                model.variable_name(id),
                old_value.display(ty).to_truncated_string(),
                new_value.display(ty).to_truncated_string()
            )
        })
    };
    snapshot_variables(machine).into_iter().filter_map(describe_change).collect()
}
