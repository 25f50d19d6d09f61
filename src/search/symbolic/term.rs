//! Symbolic values: model values in which integers may be linear forms of the unknowns.

use crate::ir::{Type, Value};
use crate::search::integer_solver::{Formula, LinearForm};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

#[derive(Clone)]
pub enum Term {
    Constant(Value),
    /// An `int`, a duration, or the code point of a character.
    Integer(LinearForm),
    Condition(Formula),
    /// The items of a list, the fields of a tuple or record, the code points of a string, or the
    /// entries of a map. An entry is a sequence of a key and a value.
    Sequence(Vec<Term>),
}

impl Term {
    pub fn unit() -> Term {
        Term::Sequence(Vec::new())
    }

    pub fn from_integer(integer: impl Into<BigInt>) -> Term {
        Term::Integer(LinearForm::from_constant(integer))
    }

    /// Returns `None` unless the term is an `int` or a duration.
    pub fn to_form(&self) -> Option<LinearForm> {
        match self {
            Term::Integer(form) => Some(form.clone()),
            Term::Constant(Value::Int(integer) | Value::Duration(integer)) => {
                Some(LinearForm::from_constant(*integer))
            }
            _ => None,
        }
    }

    /// Returns `None` unless the term is a `bool`.
    pub fn to_formula(&self) -> Option<Formula> {
        match self {
            Term::Condition(formula) => Some(formula.clone()),
            Term::Constant(Value::Bool(truth)) => Some(Formula::from_truth(*truth)),
            _ => None,
        }
    }

    /// Returns the items as in [`Term::Sequence`]. `None` for a scalar, and for a constant with
    /// over [`MAX_TERM_SIZE`] items.
    pub fn to_items(&self) -> Option<Vec<Term>> {
        let to_term = |value: &Value| Term::Constant(value.clone());
        Some(match self {
            Term::Sequence(items) => items.clone(),
            Term::Constant(Value::String(text)) if text.len() <= MAX_TERM_SIZE => {
                text.chars().map(|character| Term::from_integer(u32::from(character))).collect()
            }
            Term::Constant(Value::List(items) | Value::Tuple(items))
                if items.len() <= MAX_TERM_SIZE =>
            {
                items.iter().map(to_term).collect()
            }
            Term::Constant(Value::Map(map)) if map.len() <= MAX_TERM_SIZE => map
                .iter()
                .map(|(key, value)| Term::Sequence(vec![to_term(key), to_term(value)]))
                .collect(),
            _ => return None,
        })
    }

    /// Converts the term to a [`Term::Sequence`], and returns its items.
    pub fn items_mut(&mut self) -> Option<&mut Vec<Term>> {
        if let Term::Constant(_) = self {
            *self = Term::Sequence(self.to_items()?);
        }
        match self {
            Term::Sequence(items) => Some(items),
            _ => None,
        }
    }

    /// Returns the field at `index` of a tuple or record, or the key (0) or value (1) of an entry.
    pub fn get_field(&self, index: usize) -> Option<Term> {
        match self {
            Term::Sequence(items) => items.get(index).cloned(),
            Term::Constant(value) => value.items().get(index).cloned().map(Term::Constant),
            _ => None,
        }
    }

    /// Returns the value of type `ty` that the term has if the unknowns have `values`.
    pub fn evaluate(&self, ty: &Type, values: &[BigInt]) -> Option<Value> {
        let ty = ty.strip_optional();
        let items = match self {
            Term::Constant(value) => return Some(value.clone()),
            Term::Condition(formula) => return Some(Value::Bool(formula.evaluate(values))),
            Term::Integer(form) => {
                let to_value = if *ty == Type::Duration { Value::Duration } else { Value::Int };
                return form.evaluate(values).to_i64().map(to_value);
            }
            Term::Sequence(items) => items.iter(),
        };
        Some(match ty {
            Type::String => {
                let to_character =
                    |item: &Term| char::from_u32(item.to_form()?.evaluate(values).to_u32()?);
                Value::string(items.map(to_character).collect::<Option<String>>()?)
            }
            Type::Map(types) => {
                let evaluate_entry = |entry: &Term| {
                    let key = entry.get_field(0)?.evaluate(&types.0, values);
                    key.zip(entry.get_field(1)?.evaluate(&types.1, values))
                };
                Value::map(items.map(evaluate_entry).collect::<Option<Vec<_>>>()?)
            }
            Type::List(item_type) => Value::list(
                items.map(|item| item.evaluate(item_type, values)).collect::<Option<Vec<_>>>()?,
            ),
            _ => {
                let fields = items
                    .enumerate()
                    .map(|(index, field)| field.evaluate(ty.field_type(index), values));
                Value::tuple(fields.collect::<Option<Vec<_>>>()?)
            }
        })
    }

    /// Calls `visit` on each linear form in the term.
    pub fn for_each_form(&self, visit: &mut dyn FnMut(&LinearForm)) {
        match self {
            Term::Constant(_) => {}
            Term::Integer(form) => visit(form),
            Term::Condition(formula) => formula.for_each_form(visit),
            Term::Sequence(items) => items.iter().for_each(|item| item.for_each_form(visit)),
        }
    }

    pub fn has_unknowns(&self) -> bool {
        let mut has_unknowns = false;
        self.for_each_form(&mut |form| has_unknowns |= form.as_constant().is_none());
        has_unknowns
    }

    /// Returns the number of items, comparisons and coefficients. A constant counts as 1.
    pub fn compute_size(&self) -> usize {
        match self {
            Term::Constant(_) => 1,
            Term::Integer(form) => 1 + form.coefficients.len(),
            Term::Condition(formula) => 1 + formula.compute_size(),
            Term::Sequence(items) => 1 + items.iter().map(Term::compute_size).sum::<usize>(),
        }
    }
}

/// The maximum [`Term::compute_size`] of an intermediate result. It also bounds a formula's depth.
pub const MAX_TERM_SIZE: usize = 1_000;
