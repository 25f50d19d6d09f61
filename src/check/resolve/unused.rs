//! Warns about unused declarations, and about variables that are written but never read.

use super::scope::{Declaration, Resolution, TOP_LEVEL_SCOPE};
use crate::check::Checker;
use crate::check::diagnostics::describe_role;
use crate::diagnostic::Diagnostic;
use crate::ir::{VariableId, VariableRole};
use crate::source::Span;
use crate::text;

impl Checker {
    /// Reports the unused declarations of an error-free model. Top-level declarations outside the
    /// root file are exempt: they belong to a library, of which each user needs only a part.
    pub fn warn_unused_declarations(&mut self, root_file_span: Span) {
        if self.diagnostics.is_model_incomplete || self.diagnostics.has_errors() {
            return;
        }
        let warnings: Vec<Diagnostic> = self
            .symbols
            .declarations
            .iter()
            .filter(|declaration| {
                declaration.scope != TOP_LEVEL_SCOPE
                    || root_file_span.contains(declaration.name.span.start)
            })
            .filter(|declaration| !declaration.name.text.starts_with('_'))
            .filter_map(|declaration| self.build_unused_warning(declaration))
            .collect();
        warnings.into_iter().for_each(|warning| self.report(warning));
    }

    fn build_unused_warning(&self, declaration: &Declaration) -> Option<Diagnostic> {
        let Declaration { name, kind_name, .. } = declaration;
        let build_warning = |participle: &str, hint: String| {
            Diagnostic::warning(format!("{kind_name} `{}` is never {participle}", name.text))
                .label(name.span, "declared here")
                .hint(hint)
        };
        let removal_hint = format!("remove it, or call it `_{}`", name.text);
        let Resolution::Variable(id) = declaration.resolution else {
            return (!declaration.is_used).then(|| build_warning("used", removal_hint));
        };
        let (usage, variable) =
            (&self.symbols.variable_usage[id.index()], &self.symbols.declared_ir[id]);
        let listing_hint = format!("list it on an event, as in `on …({})`", name.text);
        match (variable.role, usage.first_write) {
            (VariableRole::Input, _) if !usage.is_drawn => {
                Some(build_warning("drawn", listing_hint))
            }
            (VariableRole::Observed, _) if !usage.is_drawn => {
                Some(build_warning("observed", listing_hint))
            }
            (VariableRole::Output, None) if !(variable.is_held && variable.initial.is_some()) => {
                Some(build_warning(
                    "assigned",
                    format!("assign it in an action, as in `{{ {} = … }}`", name.text),
                ))
            }
            (VariableRole::Var, None) if usage.read_count == 0 => {
                Some(build_warning("used", removal_hint))
            }
            (VariableRole::Var, Some(write_span)) if usage.read_count == 0 => {
                self.build_never_read_warning(declaration, id, write_span)
            }
            _ => None,
        }
    }

    fn build_never_read_warning(
        &self,
        declaration: &Declaration,
        id: VariableId,
        write_span: Span,
    ) -> Option<Diagnostic> {
        let name = &declaration.name;
        let visible_ranges = [declaration.scope, TOP_LEVEL_SCOPE]
            .map(|scope| self.symbols.scopes[scope].variables.clone());
        let read_variables = self
            .diagnostics
            .limit_candidates(visible_ranges.into_iter().flatten())
            .filter(|&index| self.symbols.variable_usage[index].read_count > 0);
        let closest_name = text::find_closest_name(
            &name.text,
            read_variables.map(|index| &self.symbols.declared_ir.variables[index].name),
        );
        let hint = match closest_name {
            Some(closest_name) => format!("did you mean `{closest_name}`?"),
            // Another file that uses this file may read the variable.
            None if declaration.scope == TOP_LEVEL_SCOPE => return None,
            None => format!("if it is a result to check, declare it as `output {}`", name.text),
        };
        let kind_name = describe_role(self.symbols.declared_ir[id].role);
        Some(
            Diagnostic::warning(format!("{kind_name} `{}` is written but never read", name.text))
                .label(write_span, "written here")
                .label(name.span, "declared here")
                .hint(hint),
        )
    }
}
