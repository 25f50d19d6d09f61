//! Lowers the distribution of an input to parts and their equivalence classes.

use super::probability::{DeclaredProbability, distribute_probabilities};
use crate::check::Checker;
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::typeck::ir_builder::{apply_operator, make_constant};
use crate::diagnostic::Diagnostic;
use crate::graph::topological;
use crate::ir::{
    Class, Distribution, Expr, ExprKind, IdRange, InputPart, LocalId, Operator, RecordType,
    SampleSpec, Type, Value, VariableId, VariableRole,
};
use crate::source::Span;
use crate::syntax::ast::{self, DistributionEntry};
use crate::syntax::print_expr;
use crate::text::normalize_name;
use compact_str::{CompactString, format_compact};
use rustc_hash::FxHashMap;

/// An input or one of its fields, which is lowered to one or more [`InputPart`]s.
#[derive(Clone)]
struct InputComponent {
    variable: VariableId,
    name: CompactString,
    field_path: Vec<usize>,
    ty: Type,
    /// The span of the declaration that gives the type.
    type_span: Span,
}

/// How an [`InputComponent`] is drawn.
enum DrawPlan<'a> {
    /// From classes. A field also has the local that receives the drawn value.
    Classes(InputComponent, Option<&'a ast::Distribution>, Option<LocalId>),
    /// Field by field.
    Fields(Vec<FieldDraw<'a>>),
}

struct FieldDraw<'a> {
    name: ast::Name,
    plan: DrawPlan<'a>,
    /// The expression that reads the drawn value.
    value: Expr,
}

/// Returns the name of an unnamed class, which is also the name by which entries refer to it.
pub fn derive_class_name(sample: &ast::Sample) -> CompactString {
    match (&sample.value.kind, &sample.truncation) {
        (_, Some(range)) => {
            format_compact!("{} in {}", print_expr(&sample.value), print_expr(range))
        }
        (ast::ExprKind::String(text) | ast::ExprKind::Name(text), _) if !text.is_empty() => {
            normalize_name(text)
        }
        (ast::ExprKind::Variant(names), _) => names.1.text.clone(),
        _ => print_expr(&sample.value).into(),
    }
}

/// Returns `true` if the values of `ty`, or of all its fields, can be enumerated as classes.
fn is_enumerable(ty: &Type) -> bool {
    match ty {
        Type::Record(record) => record.fields.iter().all(|(_, ty)| is_enumerable(ty)),
        _ => matches!(ty.strip_optional(), Type::Bool | Type::Enum(_)),
    }
}

/// Converts an entry such as `Point { x: 1 }`, which parses as a field entry, to the class of that
/// record literal. Returns `None` for any other entry.
pub fn reinterpret_as_record_class(entry: &DistributionEntry, ty: &Type) -> Option<ast::Class> {
    let (DistributionEntry::Field(name, inner), Type::Record(record)) =
        (entry, ty.strip_optional())
    else {
        return None;
    };
    if name.text != record.name || record.fields.iter().any(|(field, _)| *field == name.text) {
        return None;
    }
    let convert_field = |entry: &DistributionEntry| match entry {
        DistributionEntry::Class(class)
            if class.probability.is_none() && class.sample.truncation.is_none() =>
        {
            Some((class.name.clone()?, class.sample.value.clone()))
        }
        _ => None,
    };
    let fields = inner.entries.iter().map(convert_field).collect::<Option<_>>()?;
    let (kind, span) =
        (ast::ExprKind::Record(Box::new(name.clone()), fields), name.span.to(inner.span));
    Some(ast::Class {
        name: None,
        sample: ast::Sample { value: ast::Expr { kind, span }, truncation: None },
        probability: None,
        span,
    })
}

impl Checker {
    pub fn lower_distribution(
        &mut self,
        variable: VariableId,
        ast_distribution: Option<&ast::Distribution>,
    ) -> Option<Distribution> {
        let declaration = &self.symbols.declared_ir[variable];
        if ast_distribution.is_none()
            && declaration.role == VariableRole::Observed
            && !is_enumerable(&declaration.ty)
        {
            return None;
        }
        let root_component = InputComponent {
            variable,
            name: declaration.name.clone(),
            field_path: Vec::new(),
            ty: declaration.ty.clone(),
            type_span: declaration.span,
        };
        let (plan, constructor) = self.plan_draw(root_component, ast_distribution);
        let mut parts = Vec::new();
        self.lower_draw_plan(plan, &mut parts);
        let parts = self.sort_parts_by_dependency(parts, variable);
        for (index, part) in parts.iter().enumerate() {
            part.classes.iter().for_each(|class| self.symbols.declared_ir[class].part = index);
        }
        Some(Distribution { parts, constructor })
    }

    /// Allocates a local for each separately drawn field, before any class can refer to it. The
    /// returned expression reads the value of `component` from those locals, and is `None` for an
    /// input that is not drawn field by field.
    fn plan_draw<'a>(
        &mut self,
        component: InputComponent,
        ast_distribution: Option<&'a ast::Distribution>,
    ) -> (DrawPlan<'a>, Option<Expr>) {
        let is_field = |entry| {
            matches!(entry, &DistributionEntry::Field(..))
                && reinterpret_as_record_class(entry, &component.ty).is_none()
        };
        match component.ty.clone() {
            Type::Record(record)
                if ast_distribution
                    .is_none_or(|distribution| distribution.entries.iter().any(is_field))
                    && !record.fields.is_empty() =>
            {
                let fields = self.plan_field_draws(&component, &record, ast_distribution);
                let values = fields.iter().map(|field| field.value.clone()).collect();
                let record_expr =
                    apply_operator(Operator::MakeTuple, values, component.ty, component.type_span);
                (DrawPlan::Fields(fields), Some(record_expr))
            }
            ty => {
                let local = (!component.field_path.is_empty()).then(|| self.allocate_local(ty));
                let value = local.map(|local| self.make_local_expr(local, component.type_span));
                (DrawPlan::Classes(component, ast_distribution, local), value)
            }
        }
    }

    fn plan_field_draws<'a>(
        &mut self,
        component: &InputComponent,
        record: &RecordType,
        ast_distribution: Option<&'a ast::Distribution>,
    ) -> Vec<FieldDraw<'a>> {
        let mut field_distributions = vec![None; record.fields.len()];
        let (mut names, mut has_invalid_entry) = (Vec::new(), false);
        for entry in ast_distribution.iter().flat_map(|ast_distribution| &ast_distribution.entries)
        {
            match entry {
                DistributionEntry::Field(name, inner) => {
                    names.push(name);
                    match self.resolve_member(&component.ty, "field", name) {
                        Some(index) => field_distributions[index] = Some(inner),
                        None => has_invalid_entry = true,
                    }
                }
                DistributionEntry::Class(class) => {
                    has_invalid_entry = true;
                    self.report(
                        Diagnostic::error(format!(
                            "`{}` mixes field entries and record values",
                            component.name
                        ))
                        .label(class.span, "this is a class of the entire record")
                        .hint("give every entry as `field { … }`, or none"),
                    );
                }
            }
        }
        self.check_unique_names("field", names);
        let plan_field = |(index, (name, ty)): (usize, &(CompactString, Type))| {
            let type_span = self
                .members_of(&component.ty)
                .map_or(component.type_span, |members| members[index]);
            let field = InputComponent {
                variable: component.variable,
                name: format_compact!("{}.{name}", component.name),
                field_path: [&component.field_path[..], &[index]].concat(),
                // The invalid entry may be meant for this field, so suppress the field's
                // missing-distribution error.
                ty: if has_invalid_entry && field_distributions[index].is_none() {
                    Type::Unknown
                } else {
                    ty.clone()
                },
                type_span,
            };
            let (plan, value) = self.plan_draw(field, field_distributions[index]);
            let name = ast::Name { text: name.clone(), span: type_span };
            Some(FieldDraw { name, plan, value: value? })
        };
        record.fields.iter().enumerate().filter_map(plan_field).collect()
    }

    fn lower_draw_plan(&mut self, plan: DrawPlan, parts: &mut Vec<InputPart>) {
        match plan {
            DrawPlan::Fields(fields) => self.with_local_scope(Span::DUMMY, |checker| {
                for FieldDraw { name, value, .. } in &fields {
                    checker.context.locals.bind_alias(name.clone(), value.clone());
                }
                fields.into_iter().for_each(|field| checker.lower_draw_plan(field.plan, parts));
            }),
            DrawPlan::Classes(component, ast_distribution, local) => {
                let first_class = self.symbols.declared_ir.classes.len();
                let declared_probabilities = match ast_distribution {
                    Some(ast_distribution) => {
                        self.lower_explicit_classes(&component, ast_distribution)
                    }
                    None => self.lower_implicit_classes(&component),
                };
                let checkpoint = self.diagnostics.create_checkpoint();
                let probabilities = distribute_probabilities(
                    &declared_probabilities,
                    &mut self.diagnostics,
                    || format!("the classes of `{}`", component.name),
                );
                for mut error in self.diagnostics.roll_back(checkpoint) {
                    // The default hint advises removing the `@`, after which a single class would
                    // always be drawn.
                    if declared_probabilities.len() == 1 {
                        error.hints =
                            vec!["add a class for the other values, which gets the remaining probability".into()];
                    }
                    self.report(error);
                }
                self.symbols.declared_ir.default_profile.classes.extend(probabilities);
                parts.push(InputPart {
                    name: component.name,
                    field_path: component.field_path,
                    local,
                    classes: IdRange::new(first_class..self.symbols.declared_ir.classes.len()),
                });
            }
        }
    }

    fn lower_explicit_classes(
        &mut self,
        component: &InputComponent,
        ast_distribution: &ast::Distribution,
    ) -> Vec<DeclaredProbability> {
        if ast_distribution.entries.is_empty() {
            self.report(
                Diagnostic::error(format!("`{}` has no classes", component.name))
                    .label(ast_distribution.span, "there is nothing to draw")
                    .hint("list values or intervals between the braces"),
            );
        }
        let (mut declared_probabilities, mut names) = (Vec::new(), Vec::new());
        for entry in &ast_distribution.entries {
            let record_class = reinterpret_as_record_class(entry, &component.ty);
            let class = match (entry, &record_class) {
                (_, Some(class)) => class,
                (DistributionEntry::Class(class), _) => class,
                (DistributionEntry::Field(name, _), _) => {
                    self.reject_field_entry(&component.name, &component.ty, name);
                    continue;
                }
            };
            names.push(self.lower_explicit_class(component, class));
            declared_probabilities
                .push(self.check_probability(class.probability.as_ref(), class.span));
        }
        self.check_unique_names("class", &names);
        declared_probabilities
    }

    fn lower_explicit_class(
        &mut self,
        component: &InputComponent,
        class: &ast::Class,
    ) -> ast::Name {
        let sample = self.lower_sample(&class.sample, &component.ty, component.type_span);
        let definition = match (&class.name, &sample) {
            (Some(name), _) => {
                let owner = self.symbols.declared_ir[component.variable].span;
                let detail = || format!("{}: {}", name.text, derive_class_name(&class.sample));
                self.index.define_member(SymbolKind::Class, name, owner, detail);
                name.span
            }
            (None, _) => self.find_class_definition(&class.sample.value, &component.ty),
        };
        let name = class.name.clone().unwrap_or_else(|| ast::Name {
            text: derive_class_name(&class.sample),
            span: class.sample.value.span,
        });
        self.add_class(component, &name.text, class.name.is_some(), sample, class.span, definition);
        name
    }

    /// Returns the declaration span of the constant or variant that an unnamed class is named
    /// after, or [`Span::DUMMY`] if there is none.
    fn find_class_definition(&self, value: &ast::Expr, ty: &Type) -> Span {
        let find_variant = |name: &str| self.members_of(ty.strip_optional())?.get(name).copied();
        let definition = match &value.kind {
            ast::ExprKind::Variant(names) => find_variant(&names.1.text),
            ast::ExprKind::Name(name) => self
                .find_declaration(crate::check::resolve::scope::Namespace::Value, name)
                .map(|id| self.symbols.declarations[id].name.span)
                .or_else(|| find_variant(name)),
            _ => None,
        };
        definition.unwrap_or(Span::DUMMY)
    }

    fn lower_implicit_classes(&mut self, component: &InputComponent) -> Vec<DeclaredProbability> {
        let span = self.symbols.declared_ir[component.variable].span;
        let mut values: Vec<(CompactString, Value, Span)> = match component.ty.strip_optional() {
            Type::Bool => [false, true]
                .map(|boolean| (format_compact!("{boolean}"), Value::Bool(boolean), Span::DUMMY))
                .into(),
            ty @ Type::Enum(_) => self
                .members_of(ty)
                .into_iter()
                .flatten()
                .zip(0..)
                .map(|((name, &definition), index)| {
                    (name.clone(), Value::Variant(index), definition)
                })
                .collect(),
            Type::Unknown => return Vec::new(),
            _ => {
                self.report(build_missing_distribution_error(component, span));
                return Vec::new();
            }
        };
        if let Type::Optional(_) = component.ty {
            values.push(("none".into(), Value::None, Span::DUMMY));
        }
        let declared_probabilities = vec![DeclaredProbability::new_omitted(span); values.len()];
        for (name, value, definition) in values {
            let sample = SampleSpec::Value(make_constant(value, component.ty.clone(), span));
            self.add_class(component, &name, false, sample, span, definition);
        }
        declared_probabilities
    }

    fn add_class(
        &mut self,
        component: &InputComponent,
        name: &str,
        is_named: bool,
        sample: SampleSpec,
        span: Span,
        definition: Span,
    ) {
        self.symbols.class_definitions.push(definition);
        self.symbols.declared_ir.classes.push(Class {
            name: name.into(),
            is_named,
            variable: component.variable,
            part: 0,
            sample,
            span,
        });
    }

    pub fn reject_field_entry(&mut self, input: &str, ty: &Type, field: &ast::Name) {
        if *ty != Type::Unknown {
            self.report(
                Diagnostic::error(format!("`{input}` is not drawn field by field"))
                    .label(field.span, "this names a field")
                    .hint(format!("a named class is written `{}: …`", field.text)),
            );
        }
    }

    /// Moves each part after the fields that it reads, and reports a dependency cycle.
    fn sort_parts_by_dependency(
        &mut self,
        parts: Vec<InputPart>,
        variable: VariableId,
    ) -> Vec<InputPart> {
        let part_indices: FxHashMap<LocalId, usize> = parts
            .iter()
            .enumerate()
            .filter_map(|(index, part)| Some((part.local?, index)))
            .collect();
        let find_dependencies = |part: &InputPart| {
            let mut dependencies = Vec::new();
            for expr in part
                .classes
                .iter()
                .flat_map(|class| self.symbols.declared_ir[class].sample.expressions())
            {
                expr.walk(&mut |expr| {
                    if let ExprKind::Local(local) = expr.kind {
                        dependencies
                            .extend(part_indices.get(&local).map(|&index| (index, expr.span)));
                    }
                });
            }
            dependencies.into_iter().unzip()
        };
        let (dependencies, spans): (Vec<Vec<usize>>, Vec<Vec<Span>>) =
            parts.iter().map(find_dependencies).unzip();
        let order = topological::sort_topologically(&dependencies);
        if let Some(cycle) = order.cycles.first() {
            let (field_name, input_name) =
                (&parts[cycle.members[0]].name, &self.symbols.declared_ir[variable].name);
            self.report(
                Diagnostic::error(format!("`{field_name}` is drawn from its own value"))
                    .label(spans[cycle.node][cycle.dependency_index], "this has not been drawn yet")
                    .hint(format!("write `{field_name}` for the field of the last `{input_name}`")),
            );
        }
        topological::permute_items(parts, &order.nodes)
    }
}

fn build_missing_distribution_error(component: &InputComponent, span: Span) -> Diagnostic {
    let example = match component.ty.strip_optional() {
        Type::Int => "0..10",
        Type::Float => "0.0..1.0",
        Type::Duration => "0s..1s",
        Type::String => "\"a\", \"b\"",
        _ => "…",
    };
    let last_name = component.name.rsplit('.').next().unwrap_or_default();
    Diagnostic::error(format!("`{}` has no distribution", component.name))
        .label(span, format!("only `bool` and enums need none, and this is `{}`", component.ty))
        .hint(if component.field_path.is_empty() {
            format!("give it one, as in `{last_name}: {} {{ {example} }}`", component.ty)
        } else {
            format!("give the field one, as in `{{ {last_name} {{ {example} }} }}`")
        })
}
