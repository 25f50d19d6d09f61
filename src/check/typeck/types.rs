//! Resolves type annotations, checks enum and record declarations, and defines subtyping.

use crate::check::resolve::scope::{Namespace, Resolution};
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::resolve::symbol_table::TypeMembers;
use crate::check::{Checker, limits};
use crate::diagnostic::Diagnostic;
use crate::ir::{EnumType, RecordType, Type};
use crate::source::Span;
use crate::syntax::ast::{self, TypeKind};
use crate::text::{format_thousands, pluralize};
use std::sync::Arc;

const BUILT_IN_TYPE_NAMES: [&str; 7] =
    ["bool", "int", "float", "duration", "string", "list", "map"];

/// Returns the least common supertype of `left` and `right`, if there is one.
pub fn join(left: &Type, right: &Type) -> Option<Type> {
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Type::Unknown, known) | (known, Type::Unknown) => known.clone(),
        (Type::Optional(_), _) | (_, Type::Optional(_)) => {
            make_optional(join(left.strip_optional(), right.strip_optional())?)
        }
        (Type::List(left), Type::List(right)) => make_list(join(left, right)?),
        (Type::Map(left), Type::Map(right)) => {
            make_map(join(&left.0, &right.0)?, join(&left.1, &right.1)?)
        }
        (Type::Tuple(left), Type::Tuple(right)) if left.len() == right.len() => {
            let fields = left.iter().zip(right.iter()).map(|(left, right)| join(left, right));
            Type::Tuple(fields.collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

pub fn is_assignable(actual: &Type, expected: &Type) -> bool {
    join(actual, expected).is_some_and(|joined| joined == *expected)
}

pub fn make_optional(ty: Type) -> Type {
    match ty {
        Type::Optional(_) => ty,
        _ => Type::Optional(Arc::new(ty)),
    }
}

pub fn make_list(item: Type) -> Type {
    Type::List(Arc::new(item))
}

pub fn make_map(key: Type, value: Type) -> Type {
    Type::Map(Arc::new((key, value)))
}

pub fn is_ordered(ty: &Type) -> bool {
    ty.is_number() || matches!(ty, Type::String | Type::Enum(_))
}

/// Returns `true` if `predicate` holds for `ty` or a type nested in it. The second argument of
/// `predicate` is the nesting depth.
fn any_nested_type(
    ty: &Type,
    depth: usize,
    predicate: &mut dyn FnMut(&Type, usize) -> bool,
) -> bool {
    if predicate(ty, depth) {
        return true;
    }
    let mut visit_nested = |ty: &Type| any_nested_type(ty, depth + 1, predicate);
    match ty {
        Type::Record(record) => record.fields.iter().any(|(_, ty)| visit_nested(ty)),
        Type::Tuple(fields) => fields.iter().any(visit_nested),
        Type::List(item) | Type::Optional(item) => visit_nested(item),
        Type::Map(entry) => visit_nested(&entry.0) || visit_nested(&entry.1),
        _ => false,
    }
}

pub fn contains_type(ty: &Type, predicate: impl Fn(&Type) -> bool) -> bool {
    any_nested_type(ty, 0, &mut |ty, _| predicate(ty))
}

impl Checker {
    /// Resolves a type annotation. Returns [`Type::Unknown`] if any part of it has an error.
    pub fn resolve_type(&mut self, ast_type: &ast::Type) -> Type {
        let ty = match &ast_type.kind {
            TypeKind::Named(name, arguments) => {
                self.resolve_named_type(name, arguments, ast_type.span)
            }
            TypeKind::Optional(inner) => match self.resolve_type(inner) {
                Type::Unknown => None,
                inner => Some(make_optional(inner)),
            },
            TypeKind::Tuple(fields) => {
                self.resolve_types(fields).map(|field_types| Type::Tuple(field_types.into()))
            }
        };
        ty.filter(|ty| self.check_type_size_limit(ty, ast_type.span)).unwrap_or(Type::Unknown)
    }

    fn resolve_types(&mut self, ast_types: &[ast::Type]) -> Option<Vec<Type>> {
        let types: Vec<Type> = ast_types.iter().map(|ty| self.resolve_type(ty)).collect();
        (!types.contains(&Type::Unknown)).then_some(types)
    }

    fn resolve_named_type(
        &mut self,
        name: &ast::Name,
        ast_types: &[ast::Type],
        span: Span,
    ) -> Option<Type> {
        let arguments = self.resolve_types(ast_types);
        let (ty, expected_count, example) = match (name.text.as_str(), arguments.as_deref()?) {
            ("list", [item]) => return Some(make_list(item.clone())),
            ("map", [key, value]) => {
                let is_valid_key = self.check_map_key_type(key, ast_types[0].span);
                return is_valid_key.then(|| make_map(key.clone(), value.clone()));
            }
            ("list", _) => (Type::Unknown, 1, "list<int>"),
            ("map", _) => (Type::Unknown, 2, "map<string, int>"),
            (text @ "bool", _) => (Type::Bool, 0, text),
            (text @ "int", _) => (Type::Int, 0, text),
            (text @ "float", _) => (Type::Float, 0, text),
            (text @ "duration", _) => (Type::Duration, 0, text),
            (text @ "string", _) => (Type::String, 0, text),
            (text, _) => (self.resolve_declared_type(name)?, 0, text),
        };
        if ast_types.len() == expected_count {
            return Some(ty);
        }
        let expected_text = pluralize(expected_count, "type argument");
        self.report(
            Diagnostic::error(format!("`{}` takes {expected_text}", name.text))
                .label(span, format!("this has {}", ast_types.len()))
                .hint(format!("write it like `{example}`")),
        );
        None
    }

    /// Resolves `name` to an enum or a record, and reports an unknown name.
    pub fn resolve_declared_type(&mut self, name: &ast::Name) -> Option<Type> {
        if let Some(id) = self.find_declaration(Namespace::Type, &name.text) {
            return match self.resolve_reference(id, name.span) {
                Resolution::Type(ty) => Some(ty),
                _ => None,
            };
        }
        let equivalent_name = match name.text.to_lowercase().as_str() {
            "i32" | "i64" | "u8" | "u32" | "u64" | "usize" | "integer" | "long" => Some("int"),
            "f32" | "f64" | "double" | "real" | "number" => Some("float"),
            "str" | "text" | "char" => Some("string"),
            "boolean" => Some("bool"),
            "time" => Some("duration"),
            "vec" | "array" | "set" => Some("list"),
            "hashmap" | "dict" => Some("map"),
            "option" | "optional" => Some("T?"),
            _ => None,
        };
        let known_names = self.visible_names(Namespace::Type).chain(BUILT_IN_TYPE_NAMES);
        let mut error = self.diagnostics.build_unknown_name_error("type", name, known_names);
        if let Some(equivalent_name) = equivalent_name {
            error.hints = vec![format!("write `{equivalent_name}`")];
        }
        let error = self.add_scope_hint(error, Namespace::Type, &name.text);
        self.diagnostics.report_unknown(&name.text, error);
        None
    }

    /// Returns `true` if `ty` is within the size and depth limits, and reports an error otherwise.
    pub fn check_type_size_limit(&mut self, ty: &Type, span: Span) -> bool {
        let (mut size, mut has_unknown_part) = (0, false);
        let is_too_large = any_nested_type(ty, 0, &mut |nested_type, depth| {
            size += 1;
            has_unknown_part |= *nested_type == Type::Unknown;
            size > limits::MAX_TYPE_SIZE || depth > limits::MAX_TYPE_DEPTH
        });
        // An unknown part may be a type that has already been rejected.
        if is_too_large && !(has_unknown_part && self.diagnostics.has_errors()) {
            let (size, depth) = (format_thousands(limits::MAX_TYPE_SIZE), limits::MAX_TYPE_DEPTH);
            self.report(
                Diagnostic::error("this type is too large")
                    .label(span, format!("over {size} parts, or {depth} levels"))
                    .hint("keep values of one kind in a list"),
            );
        }
        !is_too_large
    }

    /// Returns `true` if `key` is a valid key type for a map, and reports an error otherwise.
    pub fn check_map_key_type(&mut self, key: &Type, span: Span) -> bool {
        let is_invalid = contains_type(key, |ty| matches!(ty, Type::Float | Type::Map(_)));
        if is_invalid {
            self.report(
                Diagnostic::error(format!("`{key}` cannot be the key of a map"))
                    .label(span, "a key cannot contain a `float` or a map")
                    .hint("use an `int`, a `string` or an enum"),
            );
        }
        !is_invalid
    }

    pub fn check_enum_declaration(
        &mut self,
        declaration: &ast::Enum,
        item: &ast::Item,
        id: usize,
    ) -> Resolution {
        let name = &declaration.name;
        self.index.define_item(SymbolKind::Enum, name, item, || format!("enum {}", name.text));
        if declaration.variants.is_empty() {
            self.report(
                Diagnostic::error(format!("enum `{}` has no variants", name.text))
                    .label(name.span, "an enum needs at least one variant")
                    .hint(format!("list them: `enum {} {{ A, B }}`", name.text)),
            );
            return Resolution::Error;
        }
        for variant in &declaration.variants {
            let detail = || format!("{}::{}", name.text, variant.text);
            self.index.define_member(SymbolKind::Variant, variant, name.span, detail);
        }
        let members = self.collect_members("variant", declaration.variants.iter());
        for variant in members.keys() {
            let enums = self.symbols.scopes[self.context.scope].variants.entry(variant.clone());
            enums.or_default().push(id);
        }
        let ty = Type::Enum(Arc::new(EnumType {
            name: name.text.clone(),
            variants: members.keys().cloned().collect(),
        }));
        self.add_type(name, ty, members)
    }

    pub fn check_record_declaration(
        &mut self,
        declaration: &ast::Record,
        item: &ast::Item,
    ) -> Resolution {
        let name = &declaration.name;
        let members =
            self.collect_members("field", declaration.fields.iter().map(|field| &field.name));
        let mut fields = Vec::new();
        for field in &declaration.fields {
            let ty = self.resolve_type(&field.ty);
            let detail = || format!("{}: {ty}", field.name.text);
            self.index.define_member(SymbolKind::Field, &field.name, name.span, detail);
            if members[&field.name.text] == field.name.span {
                fields.push((field.name.text.clone(), ty));
            }
        }
        self.index.define_item(SymbolKind::Record, name, item, || {
            let fields = fields.iter().map(|(name, ty)| format!("{name}: {ty}"));
            let fields = fields.collect::<Vec<_>>().join(", ");
            format!("record {} {{ {fields} }}", name.text)
        });
        let ty = Type::Record(Arc::new(RecordType { name: name.text.clone(), fields }));
        if !self.context.unresolved_dependencies.is_empty()
            || !self.check_type_size_limit(&ty, name.span)
        {
            return Resolution::Error;
        }
        self.add_type(name, ty, members)
    }

    fn collect_members<'a>(
        &mut self,
        kind: &str,
        names: impl Iterator<Item = &'a ast::Name> + Clone,
    ) -> TypeMembers {
        self.check_unique_names(kind, names.clone());
        let mut members = TypeMembers::default();
        for name in names {
            members.entry(name.text.clone()).or_insert(name.span);
        }
        members
    }

    fn add_type(&mut self, name: &ast::Name, ty: Type, members: TypeMembers) -> Resolution {
        if BUILT_IN_TYPE_NAMES.contains(&name.text.as_str()) {
            self.report(
                Diagnostic::error(format!("`{}` is a built-in type", name.text))
                    .label(name.span, "declared again here")
                    .hint("choose another name"),
            );
        }
        self.add_members(&ty, members);
        Resolution::Type(ty)
    }

    pub fn add_members(&mut self, ty: &Type, members: TypeMembers) {
        self.symbols.type_members.extend(ty.declaration_address().map(|key| (key, members)));
    }

    pub fn members_of(&self, ty: &Type) -> Option<&TypeMembers> {
        self.symbols.type_members.get(&ty.declaration_address()?)
    }

    /// Returns the index of the variant or field `name` of `ty`, and records the reference.
    pub fn find_member(&mut self, ty: &Type, name: &ast::Name) -> Option<usize> {
        let (index, _, &definition) = self.members_of(ty)?.get_full(&name.text)?;
        self.index.record_reference(name.span, definition);
        Some(index)
    }

    /// Like [`Checker::find_member`], but reports an error if `ty` has no such member.
    pub fn resolve_member(&mut self, ty: &Type, kind: &str, name: &ast::Name) -> Option<usize> {
        let member_index = self.find_member(ty, name);
        if member_index.is_none() {
            let error = Diagnostic::error(format!("`{ty}` has no {kind} `{}`", name.text))
                .label(name.span, format!("unknown {kind}"));
            let valid_names = self.members_of(ty).into_iter().flat_map(TypeMembers::keys);
            let error = self.diagnostics.suggest_or_list_names(error, name, valid_names);
            self.diagnostics.report_unknown(&name.text, error);
        }
        member_index
    }
}
