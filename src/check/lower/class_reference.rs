//! Resolves the class references in an event or a profile. All ids index
//! `SymbolTable::declared_ir`.

use super::distribution::{derive_class_name, reinterpret_as_record_class};
use super::probability::DeclaredProbability;
use crate::check::{Checker, diagnostics};
use crate::diagnostic::Diagnostic;
use crate::ir::{ClassId, InputPart, Model, Type, VariableId};
use crate::syntax::ast::{self, DistributionEntry};
use compact_str::CompactString;
use rustc_hash::FxHashMap;

/// A referenced class and the probability declared for it.
pub type ClassReference = (ClassId, DeclaredProbability);

/// The input, or field of an input, whose classes are referenced.
pub struct ReferencedInput {
    pub variable: VariableId,
    pub field_path: Vec<usize>,
}

impl ReferencedInput {
    fn resolve_type(&self, model: &Model) -> Type {
        model[self.variable].ty.field_type_at(&self.field_path).clone()
    }

    /// Returns `None` if the input or field is drawn field by field.
    fn find_part(&self, model: &Model) -> Option<InputPart> {
        let mut parts = model[self.variable].parts().iter();
        parts.find(|part| part.field_path == self.field_path).cloned()
    }
}

impl Checker {
    /// Appends the classes that a list such as `{ low @ 10%, high }` refers to.
    pub fn collect_class_references(
        &mut self,
        referenced_input: &ReferencedInput,
        ast_distribution: &ast::Distribution,
        references: &mut Vec<ClassReference>,
    ) {
        let ty = referenced_input.resolve_type(&self.symbols.declared_ir);
        let classes_by_name: FxHashMap<CompactString, ClassId> = referenced_input
            .find_part(&self.symbols.declared_ir)
            .into_iter()
            .flat_map(|part| part.classes.iter())
            .map(|class| (self.symbols.declared_ir[class].name.clone(), class))
            .collect();
        for entry in &ast_distribution.entries {
            let record_class = reinterpret_as_record_class(entry, &ty);
            let class = match (entry, &record_class) {
                (_, Some(class)) => class,
                (DistributionEntry::Class(class), _) => class,
                (DistributionEntry::Field(name, inner), _) => {
                    if let Some(field) = self.resolve_input_field(referenced_input, name) {
                        self.collect_class_references(&field, inner, references);
                    }
                    continue;
                }
            };
            let declared_probability =
                self.check_probability(class.probability.as_ref(), class.span);
            let name = ast::Name {
                text: derive_class_name(&class.sample),
                span: match &class.sample.value.kind {
                    ast::ExprKind::Variant(names) => names.1.span,
                    _ => class.sample.value.span,
                },
            };
            match classes_by_name.get(&name.text).filter(|_| class.name.is_none()) {
                Some(&id) => {
                    self.index
                        .record_reference(name.span, self.symbols.class_definitions[id.index()]);
                    references.push((id, declared_probability));
                }
                None => self.report_unknown_class(referenced_input, class, &name),
            }
        }
    }

    pub fn resolve_input_field(
        &mut self,
        referenced_input: &ReferencedInput,
        name: &ast::Name,
    ) -> Option<ReferencedInput> {
        let ty = referenced_input.resolve_type(&self.symbols.declared_ir);
        if let Some(part) = referenced_input.find_part(&self.symbols.declared_ir) {
            self.reject_field_entry(&part.name, &ty, name);
            return None;
        }
        let field_index = self.resolve_member(&ty, "field", name)?;
        let field_path = [&referenced_input.field_path[..], &[field_index]].concat();
        Some(ReferencedInput { field_path, ..*referenced_input })
    }

    fn report_unknown_class(
        &mut self,
        referenced_input: &ReferencedInput,
        class: &ast::Class,
        name: &ast::Name,
    ) {
        let input = &self.symbols.declared_ir[referenced_input.variable];
        let error = match (referenced_input.find_part(&self.symbols.declared_ir), &class.name) {
            (Some(part), _) if part.classes.is_empty() => return,
            (None, _) => Diagnostic::error(format!("`{}` is drawn field by field", input.name))
                .label(class.span, "this names no field")
                .hint("name a field's classes as `field { … }`"),
            (Some(part), Some(new_name)) => Diagnostic::error("a class cannot be declared here")
                .label(class.span, format!("only the classes of `{}` can be named", part.name))
                .label(input.span, "they are declared here")
                .hint(format!("declare it there, and write `{}` here", new_name.text)),
            (Some(part), None) => {
                let error =
                    Diagnostic::error(format!("`{}` has no class `{}`", part.name, name.text))
                        .label(name.span, "unknown class")
                        .label(input.span, "its classes are declared here");
                let valid_names =
                    part.classes.iter().map(|class| &self.symbols.declared_ir[class].name);
                self.diagnostics.suggest_or_list_names(error, name, valid_names)
            }
        };
        self.diagnostics.report_unknown(&name.text, error);
    }

    /// Reports each class that is referenced a second time.
    pub fn check_unique_class_references(&mut self, references: &[ClassReference]) {
        let mut seen = FxHashMap::default();
        for &(class, declared_probability) in references {
            if let Some(first_span) = seen.insert(class, declared_probability.span) {
                let description = format!("class `{}`", self.symbols.declared_ir[class].name);
                self.report(diagnostics::build_repeated_entry_error(
                    &description,
                    declared_probability.span,
                    first_span,
                ));
            }
        }
    }
}
