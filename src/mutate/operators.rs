//! The mutation operators on expressions: which changes an expression allows, and their results.
//!
//! The checker generates comparisons and constants, for example for `is_empty` and for patterns.
//! Only those in the source are mutated, and their spans tell them apart.

use super::mutant::Change;
use crate::ir::*;
use crate::source::Span;
use std::sync::Arc;

/// A change to one expression.
pub(super) struct ExprChange {
    pub change: Change,
    pub span: Span,
    pub description: String,
}

/// The role of an expression in its parent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    Other,
    /// The value is discarded.
    Statement,
    /// A constant here is not mutated: it is generated, or is the entire value of an output, which
    /// has its own mutant.
    Fixed,
}

/// Returns the position of each child of `expr`, in the order of [`Expr::for_each_child`].
pub(super) fn list_child_positions(model: &Model, expr: &Expr) -> Vec<Position> {
    let mut children = Vec::new();
    expr.for_each_child(&mut |child| children.push(child));
    let is_pattern = children.iter().any(|child| !encloses(expr.span, child.span));
    let find_position = |(index, child): (usize, &&Expr)| match &expr.kind {
        ExprKind::Block(_) if expr.ty.is_unit() || index + 1 < children.len() => {
            Position::Statement
        }
        ExprKind::Assign(place, _) if find_output(model, place).is_some() => Position::Fixed,
        ExprKind::Apply(..) if child.span == expr.span && !is_pattern => Position::Fixed,
        _ => Position::Other,
    };
    children.iter().enumerate().map(find_position).collect()
}

/// Returns the changes of `expr` itself, not of its children.
pub(super) fn list_changes(model: &Model, expr: &Expr, position: Position) -> Vec<ExprChange> {
    let mut changes = Vec::new();
    let mut add_change =
        |change, span, description| changes.push(ExprChange { change, span, description });
    match &expr.kind {
        _ if expr.span == Span::DUMMY => {}
        ExprKind::Constant(value) if position == Position::Other => {
            let format_value = |value: &Value| value.display(&expr.ty).to_truncated_string();
            for neighbor in list_neighbor_values(value, &expr.ty) {
                let (old, new) = (format_value(value), format_value(&neighbor));
                let description = format!("`{old}` is replaced by `{new}`");
                add_change(Change::ReplaceConstant(neighbor), expr.span, description);
            }
        }
        ExprKind::Apply(operator @ (Operator::And | Operator::Or), operands)
            if has_written_operands(expr, operands) && !operands.iter().any(is_pattern_test) =>
        {
            let (old, new) = (format_operator(*operator), format_operator(get_dual(*operator)));
            for (index, [left, right]) in operands.array_windows().enumerate() {
                let description = format!("`{old}` is replaced by `{new}`");
                add_change(Change::SwapConnective(index), left.span.to(right.span), description);
            }
        }
        ExprKind::Apply(operator, operands) if has_written_operands(expr, operands) => {
            for &replacement in list_other_comparisons(*operator, &operands[0].ty) {
                let (old, new) = (format_operator(*operator), format_operator(replacement));
                let description = format!("`{old}` is replaced by `{new}`");
                add_change(Change::ReplaceComparison(replacement), expr.span, description);
            }
        }
        ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => {
            let output = find_output(model, place).map(|output| &model[output]);
            if let (Some(output), ExprKind::Assign(..)) = (output, &expr.kind) {
                let name = &output.name;
                if let Some(offset) = compute_output_offset(output) {
                    let text = offset.display(&output.ty).to_string();
                    let description = format!("`{name}` is too high by {text}");
                    add_change(Change::OffsetOutput(offset), expr.span, description);
                } else if make_nonzero_value(&output.ty).is_some() {
                    add_change(Change::ReplaceOutput, expr.span, format!("`{name}` is wrong"));
                }
            }
            // The output that is generated for an `expect` has no span. Its assignment is never
            // dropped, because any reply is allowed if that output is unassigned.
            let is_expect = output.is_some_and(|output| output.span == Span::DUMMY);
            if (expr.ty.is_unit() || position == Position::Statement) && !is_expect {
                let description = match place.root {
                    PlaceRoot::Variable(id) => {
                        format!("this update of `{}` is dropped", model[id].name)
                    }
                    PlaceRoot::Local(_) => "this update is dropped".to_owned(),
                };
                add_change(Change::DropAssignment, expr.span, description);
            }
        }
        _ => {}
    }
    changes
}

/// Returns a copy of `expr` with `change` applied. `change` must be one of those that
/// [`list_changes`] returns for `expr`.
pub(super) fn apply_change(model: &Model, expr: &Expr, change: &Change) -> Expr {
    let make_expr = |kind, ty: &Type| Expr::new(kind, ty.clone(), expr.span);
    let kind = match (change, &expr.kind) {
        (Change::ReplaceConstant(value), _) => ExprKind::Constant(value.clone()),
        (Change::ReplaceComparison(operator), ExprKind::Apply(_, operands)) => {
            ExprKind::Apply(*operator, operands.clone())
        }
        (&Change::SwapConnective(index), ExprKind::Apply(operator, operands)) => {
            let conjoin = |operands: &[Expr]| match operands {
                [operand] => operand.clone(),
                _ => make_expr(ExprKind::Apply(Operator::And, operands.to_vec()), &Type::Bool),
            };
            // `&&` binds more tightly, so the result is a disjunction of conjunctions.
            let disjuncts = match operator {
                Operator::And => {
                    vec![conjoin(&operands[..=index]), conjoin(&operands[index + 1..])]
                }
                _ => {
                    let conjunction = [conjoin(&operands[index..index + 2])];
                    [&operands[..index], &conjunction, &operands[index + 2..]].concat()
                }
            };
            ExprKind::Apply(Operator::Or, disjuncts)
        }
        (Change::OffsetOutput(_) | Change::ReplaceOutput, ExprKind::Assign(place, _))
            if let Some(output) = find_output(model, place) =>
        {
            let ty = &model[output].ty;
            let make_constant = |value| make_expr(ExprKind::Constant(value), ty);
            let correct = make_expr(ExprKind::Variable(output), ty);
            let wrong = if let Change::OffsetOutput(offset) = change {
                ExprKind::Apply(Operator::Add, vec![correct, make_constant(offset.clone())])
            } else {
                let zero = make_constant(ty.default_value());
                let is_zero = ExprKind::Apply(Operator::Equal, vec![correct, zero.clone()]);
                let nonzero = make_constant(make_nonzero_value(ty).unwrap_or_default());
                ExprKind::Cases(vec![(make_expr(is_zero, &Type::Bool), nonzero)], Box::new(zero))
            };
            let assignment = ExprKind::Assign(place.clone(), Box::new(make_expr(wrong, ty)));
            ExprKind::Block(vec![expr.clone(), make_expr(assignment, &Type::unit())])
        }
        // Only a call whose value is discarded is dropped, so any value of its type will do.
        _ if !expr.ty.is_unit() => ExprKind::Constant(expr.ty.default_value()),
        _ => ExprKind::Block(Vec::new()),
    };
    make_expr(kind, &expr.ty)
}

/// Returns the output that `place` is, if it is an entire output.
fn find_output(model: &Model, place: &Place) -> Option<VariableId> {
    match place.root {
        PlaceRoot::Variable(id)
            if model[id].role == VariableRole::Output && place.path.is_empty() =>
        {
            Some(id)
        }
        _ => None,
    }
}

pub(super) fn encloses(outer: Span, inner: Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// Returns `true` if `expr` has several `operands`, which follow each other within its span.
fn has_written_operands(expr: &Expr, operands: &[Expr]) -> bool {
    operands.len() > 1
        && operands.iter().all(|operand| encloses(expr.span, operand.span))
        && operands.array_windows().all(|[left, right]| left.span.end <= right.span.start)
}

/// Returns `true` if `expr` compares the scrutinee of a `match` with a pattern.
fn is_pattern_test(expr: &Expr) -> bool {
    expr.as_comparison().is_some_and(|(_, left, _)| !encloses(expr.span, left.span))
}

fn get_dual(connective: Operator) -> Operator {
    if connective == Operator::And { Operator::Or } else { Operator::And }
}

/// Returns the negation of the comparison `operator`, and the comparisons that differ from it only
/// for equal operands or only in one direction. The list is empty for any other operator.
fn list_other_comparisons(operator: Operator, operand_type: &Type) -> &'static [Operator] {
    use Operator::*;
    match operator {
        Less => &[LessOrEqual, GreaterOrEqual],
        LessOrEqual => &[Less, Greater],
        Greater => &[GreaterOrEqual, LessOrEqual],
        GreaterOrEqual => &[Greater, Less],
        Equal if operand_type.is_number() => &[NotEqual, LessOrEqual, GreaterOrEqual],
        NotEqual if operand_type.is_number() => &[Equal, Less, Greater],
        Equal => &[NotEqual],
        NotEqual => &[Equal],
        _ => &[],
    }
}

fn format_operator(operator: Operator) -> &'static str {
    match operator {
        Operator::Less => "<",
        Operator::LessOrEqual => "<=",
        Operator::Greater => ">",
        Operator::GreaterOrEqual => ">=",
        Operator::Equal => "==",
        Operator::NotEqual => "!=",
        Operator::And => "&&",
        _ => "||",
    }
}

/// Returns the values that replace the constant `value`. The list is empty for a composite value
/// and for `none`.
fn list_neighbor_values(value: &Value, ty: &Type) -> Vec<Value> {
    let list_offsets = |number: i64, unit: i64| {
        [number.checked_add(unit), number.checked_sub(unit)].into_iter().flatten()
    };
    let mut neighbors = match (value, ty.strip_optional()) {
        (Value::Bool(boolean), _) => vec![Value::Bool(!boolean)],
        (Value::Int(number), _) => list_offsets(*number, 1).map(Value::Int).collect(),
        (Value::Duration(micros), _) => list_offsets(*micros, 1000).map(Value::Duration).collect(),
        (Value::Float(number), _) => vec![Value::Float(number + 1.0), Value::Float(number - 1.0)],
        (Value::String(text), _) => vec![Value::string(format!("{text}x"))],
        (Value::Variant(index), Type::Enum(declared)) => {
            let count = declared.variants.len() as u32;
            vec![Value::Variant((index + 1) % count), Value::Variant((index + count - 1) % count)]
        }
        _ => Vec::new(),
    };
    neighbors.dedup();
    neighbors.retain(|neighbor| neighbor != value);
    neighbors
}

/// Returns a small error that exceeds the tolerance of `output`, or `None` if it is not a number.
fn compute_output_offset(output: &Variable) -> Option<Value> {
    let integer_tolerance = output.tolerance.as_ref().and_then(Value::as_i64).unwrap_or(0);
    match (&output.ty, &output.tolerance) {
        (Type::Int, _) => Some(Value::Int(integer_tolerance.saturating_add(1))),
        (Type::Duration, _) => Some(Value::Duration(integer_tolerance.saturating_add(1000))),
        (Type::Float, Some(Value::Float(tolerance))) if *tolerance > 0.0 => {
            Some(Value::Float((2.0 * tolerance).min(f64::MAX)))
        }
        (Type::Float, _) => Some(Value::Float(1.0)),
        _ => None,
    }
}

/// Returns a value other than [`Type::default_value`], or `None` if `ty` has no other.
fn make_nonzero_value(ty: &Type) -> Option<Value> {
    match ty {
        Type::Optional(inner) => Some(inner.default_value()),
        Type::List(item) => Some(Value::list([item.default_value()])),
        Type::Map(entry) => Some(Value::map([(entry.0.default_value(), entry.1.default_value())])),
        Type::Record(_) | Type::Tuple(_) => {
            let mut fields = ty.default_value().items().to_vec();
            let (index, value) = (0..fields.len())
                .find_map(|index| Some((index, make_nonzero_value(ty.field_type(index))?)))?;
            fields[index] = value;
            Some(Value::Tuple(Arc::new(fields)))
        }
        _ => list_neighbor_values(&ty.default_value(), ty).into_iter().next(),
    }
}
