//! Applies operators and mutations to terms. A string or collection always has a definite length,
//! so an operation on it reduces to comparisons of its items.

use super::path_condition::PathCondition;
use super::term::{MAX_TERM_SIZE, Term};
use crate::eval::evaluate_constant_with_cost;
use crate::ir::*;
use crate::search::integer_solver::{Formula, LinearForm};

impl PathCondition<'_> {
    /// Applies `operator` to `operands`, the values of `operand_exprs`. An operation without a
    /// linear encoding is evaluated on the current values. Returns `None` on a runtime error, or if
    /// the budget is exhausted.
    pub fn apply_operator(
        &mut self,
        operator: Operator,
        operands: &[Term],
        operand_exprs: &[Expr],
        result_type: &Type,
    ) -> Option<Term> {
        if let Some(first) = operand_exprs.first()
            && operands.iter().any(|operand| !matches!(operand, Term::Constant(_)))
            && let Some(result) = self.encode_operator(operator, operands, &first.ty, result_type)
        {
            return Some(result);
        }
        let mut constants = Vec::new();
        for (operand, expr) in operands.iter().zip(operand_exprs) {
            self.assume_unchanged(operand);
            let value = operand.evaluate(&expr.ty, &self.problem.values)?;
            constants.push(Expr::new(ExprKind::Constant(value), expr.ty.clone(), expr.span));
        }
        let operation = Expr::new(
            ExprKind::Apply(operator, constants),
            result_type.clone(),
            Default::default(),
        );
        let (result, operation_count) = evaluate_constant_with_cost(&operation, &[], &[]);
        self.budget.charge(4 + operation_count as u64 / 64)?;
        result.ok().map(Term::Constant)
    }

    /// Returns `None` if the operation has no linear encoding. `ty` is the first operand's type.
    fn encode_operator(
        &mut self,
        operator: Operator,
        operands: &[Term],
        ty: &Type,
        result_type: &Type,
    ) -> Option<Term> {
        use Operator::*;
        Some(match (operator, operands) {
            (Widen, [operand]) => operand.clone(),
            (Unwrap, [operand]) => operand.clone(),
            (ToString, [operand]) if *ty == Type::String => operand.clone(),
            (ToString, [operand]) if *ty == Type::Int => {
                Term::Sequence(self.encode_decimal_text(&operand.to_form()?))
            }
            (ToInt, [operand]) => Term::Integer(match ty {
                Type::Bool => self.encode_indicator(operand.to_formula()?),
                Type::String => self.encode_decimal_number(&operand.to_items()?)?,
                Type::Duration => self.apply_integer_operator(
                    Divide,
                    &[operand.to_form()?, LinearForm::from_constant(1000)],
                )?,
                _ => operand.to_form()?,
            }),
            (MakeTuple | MakeList, _) => Term::Sequence(operands.to_vec()),
            (MakeMap, _) => {
                let mut entries = Vec::new();
                for entry in operands.chunks(2) {
                    self.insert_entry(&mut entries, entry.to_vec(), ty)?;
                }
                Term::Sequence(entries)
            }
            (Not, [operand]) => Term::Condition(operand.to_formula()?.negate()),
            (Equal, [left, right]) => Term::Condition(self.encode_equal(left, right, ty)?),
            (NotEqual, [left, right]) => {
                Term::Condition(self.encode_equal(left, right, ty)?.negate())
            }
            (LessOrEqual, [low, high]) | (GreaterOrEqual, [high, low]) => {
                Term::Condition(self.encode_at_most(low, high)?)
            }
            (Greater, [high, low]) | (Less, [low, high]) => {
                Term::Condition(self.encode_at_most(high, low)?.negate())
            }
            (_, [first, arguments @ ..]) if matches!(ty, Type::String | Type::List(_)) => {
                self.encode_sequence_operator(operator, first.to_items()?, arguments, ty)?
            }
            (_, [first, arguments @ ..]) if let Type::Map(types) = ty => {
                self.encode_map_operator(operator, first.to_items()?, arguments, &types.0)?
            }
            _ if matches!(result_type, Type::Int | Type::Duration) => {
                let forms: Option<Vec<_>> = operands.iter().map(Term::to_form).collect();
                Term::Integer(self.apply_integer_operator(operator, &forms?)?)
            }
            _ => return None,
        })
    }

    fn encode_sequence_operator(
        &mut self,
        operator: Operator,
        mut items: Vec<Term>,
        arguments: &[Term],
        ty: &Type,
    ) -> Option<Term> {
        use Operator::*;
        let (is_string, item_type) = (*ty == Type::String, get_item_type(ty, 0));
        Some(match (operator, arguments) {
            (Len, []) => Term::from_integer(items.len()),
            (Add, [other]) => Term::Sequence([items, other.to_items()?].concat()),
            (Reversed, []) => Term::Sequence(items.into_iter().rev().collect()),
            (Index | Get, [index]) => {
                match self.assume_index(index).and_then(|index| items.get(index)) {
                    Some(item) if is_string => Term::Sequence(vec![item.clone()]),
                    Some(item) => item.clone(),
                    None => (operator == Get).then_some(Term::Constant(Value::None))?,
                }
            }
            (Slice, [start, end]) => Term::Sequence(
                items.get(self.assume_index(start)?..self.assume_index(end)?)?.to_vec(),
            ),
            (First, []) => items.into_iter().next()?,
            (Last, []) => items.pop()?,
            (Sum | Min | Max, []) => {
                let forms: Vec<_> = items.iter().map(Term::to_form).collect::<Option<_>>()?;
                Term::Integer(match operator {
                    Sum => forms.into_iter().reduce(|sum, form| sum + form)?,
                    _ => self.apply_integer_operator(operator, &forms)?,
                })
            }
            (Join, [separator]) => {
                let parts: Vec<_> = items.iter().map(Term::to_items).collect::<Option<_>>()?;
                Term::Sequence(parts.join(&separator.to_items()?[..]))
            }
            (Split, [Term::Constant(separator)]) if separator.text().is_empty() => {
                Term::Sequence(items.into_iter().map(|item| Term::Sequence(vec![item])).collect())
            }
            (Contains | StartsWith | EndsWith | Count | IndexOf, [argument]) => {
                let pattern = if is_string { argument.to_items()? } else { vec![argument.clone()] };
                let offset_count = (items.len() + 1).saturating_sub(pattern.len());
                let offsets = match operator {
                    StartsWith => 0..offset_count.min(1),
                    EndsWith => offset_count.saturating_sub(1)..offset_count,
                    _ => 0..offset_count,
                };
                let matches = offsets.map(|offset| {
                    let pairs = items[offset..].iter().zip(&pattern);
                    let equalities =
                        pairs.map(|(item, expected)| self.encode_equal(item, expected, item_type));
                    equalities.collect::<Option<Vec<_>>>().map(Formula::build_all)
                });
                let mut matches = matches.collect::<Option<Vec<_>>>()?.into_iter();
                match operator {
                    Count => {
                        Term::Integer(matches.fold(LinearForm::default(), |count, is_match| {
                            count + self.encode_indicator(is_match)
                        }))
                    }
                    IndexOf => Term::from_integer(
                        matches.position(|is_match| self.assume_truth(is_match))?,
                    ),
                    _ => Term::Condition(Formula::build_any(matches)),
                }
            }
            _ => return None,
        })
    }

    fn encode_map_operator(
        &mut self,
        operator: Operator,
        entries: Vec<Term>,
        arguments: &[Term],
        key_type: &Type,
    ) -> Option<Term> {
        use Operator::*;
        let collect_fields =
            |index| entries.iter().map(|entry| entry.get_field(index)).collect::<Option<Vec<_>>>();
        Some(match (operator, arguments) {
            (Len, []) => Term::from_integer(entries.len()),
            (Keys, []) => Term::Sequence(collect_fields(0)?),
            (Values, []) => Term::Sequence(collect_fields(1)?),
            (Contains, [key]) => Term::Condition(Formula::build_any(
                self.encode_key_matches(&entries, key, key_type)?,
            )),
            (Index | Get, [key]) => match self.assume_entry_index(&entries, key, key_type)? {
                index if index < entries.len() => entries[index].get_field(1)?,
                _ => (operator == Get).then_some(Term::Constant(Value::None))?,
            },
            _ => return None,
        })
    }

    /// Returns, for each of `entries`, the condition that its key equals `key`.
    fn encode_key_matches(
        &mut self,
        entries: &[Term],
        key: &Term,
        key_type: &Type,
    ) -> Option<Vec<Formula>> {
        entries.iter().map(|entry| self.encode_equal(&entry.get_field(0)?, key, key_type)).collect()
    }

    /// Assumes which of `entries` has `key`, and returns its index, or `entries.len()` if none has.
    pub fn assume_entry_index(
        &mut self,
        entries: &[Term],
        key: &Term,
        key_type: &Type,
    ) -> Option<usize> {
        let mut matches = self.encode_key_matches(entries, key, key_type)?.into_iter();
        Some(matches.position(|is_match| self.assume_truth(is_match)).unwrap_or(entries.len()))
    }

    /// Inserts `entry`, a key and a value, into the `entries` of a map.
    fn insert_entry(
        &mut self,
        entries: &mut Vec<Term>,
        entry: Vec<Term>,
        key_type: &Type,
    ) -> Option<()> {
        let index = self.assume_entry_index(entries, entry.first()?, key_type)?;
        entries.resize(entries.len().max(index + 1), Term::unit());
        entries[index] = Term::Sequence(entry);
        Some(())
    }

    fn encode_equal(&mut self, left: &Term, right: &Term, ty: &Type) -> Option<Formula> {
        self.budget.charge(2)?;
        match (left, right) {
            (Term::Constant(left), Term::Constant(right)) => {
                return Some(Formula::from_truth(left.equals(right)));
            }
            (Term::Constant(Value::None), _) | (_, Term::Constant(Value::None)) => {
                return Some(Formula::from_truth(false));
            }
            _ => {}
        }
        if let Some((left, right)) = left.to_form().zip(right.to_form()) {
            return Some(self.problem.build_equal(left, right));
        }
        if let Some((left, right)) = left.to_formula().zip(right.to_formula()) {
            let are_both_false =
                Formula::build_all([left.clone().negate(), right.clone().negate()]);
            return Some(Formula::build_any([Formula::build_all([left, right]), are_both_false]));
        }
        let (left, right, ty) = (left.to_items()?, right.to_items()?, ty.strip_optional());
        if left.len() != right.len() {
            return Some(Formula::from_truth(false));
        }
        let mut conjuncts = Vec::new();
        for (index, item) in right.iter().enumerate() {
            conjuncts.push(match ty {
                Type::Map(types) => {
                    let entry_type = Type::Tuple([types.0.clone(), types.1.clone()].into());
                    let matches =
                        left.iter().map(|entry| self.encode_equal(entry, item, &entry_type));
                    Formula::build_any(matches.collect::<Option<Vec<_>>>()?)
                }
                _ => self.encode_equal(&left[index], item, get_item_type(ty, index))?,
            });
        }
        Some(Formula::build_all(conjuncts))
    }

    /// Encodes `low <= high` for integers, and for strings in lexicographic order.
    fn encode_at_most(&mut self, low: &Term, high: &Term) -> Option<Formula> {
        if let Some((low, high)) = low.to_form().zip(high.to_form()) {
            return Some(self.problem.build_at_most(low, high));
        }
        let (low, high) = (low.to_items()?, high.to_items()?);
        (low.len().min(high.len()) <= MAX_TERM_SIZE / 8).then_some(())?;
        let mut is_at_most = Formula::from_truth(low.len() <= high.len());
        for (low, high) in low.iter().zip(&high).rev() {
            let is_tie =
                Formula::build_all([self.encode_equal(low, high, &Type::Int)?, is_at_most]);
            is_at_most = Formula::build_any([self.encode_at_most(high, low)?.negate(), is_tie]);
        }
        Some(is_at_most)
    }

    /// Applies `mutation` to `target`, which has type `ty`, and returns the mutation's value.
    pub fn apply_mutation(
        &mut self,
        mutation: Mutation,
        target: &mut Term,
        operands: &[Term],
        ty: &Type,
    ) -> Option<Term> {
        let items = target.items_mut()?;
        self.budget.charge(items.len() as u64 / 2)?;
        match (mutation, operands, ty) {
            (Mutation::Insert, _, Type::Map(types)) => {
                self.insert_entry(items, operands.to_vec(), &types.0)?
            }
            (Mutation::Remove, [key], Type::Map(types)) => {
                let index = self.assume_entry_index(items, key, &types.0)?;
                return (index < items.len()).then(|| items.remove(index))?.get_field(1);
            }
            (Mutation::Extend, [other], Type::Map(types)) => {
                for entry in other.to_items()? {
                    self.insert_entry(items, entry.to_items()?, &types.0)?;
                }
            }
            (Mutation::Extend, [other], _) | (Mutation::Push, [other], Type::String) => {
                items.extend(other.to_items()?)
            }
            (Mutation::Push, [item], _) => items.push(item.clone()),
            (Mutation::Pop, ..) => return items.pop(),
            (Mutation::Insert, [index, item], _) => items.insert(
                self.assume_index(index).filter(|&index| index <= items.len())?,
                item.clone(),
            ),
            (Mutation::Remove, [index], _) => {
                return Some(
                    items.remove(self.assume_index(index).filter(|&index| index < items.len())?),
                );
            }
            (Mutation::Truncate, [length], _) => items.truncate(self.assume_index(length)?),
            (Mutation::Clear, ..) => items.clear(),
            (Mutation::Reverse, ..) => items.reverse(),
            _ => return None,
        }
        Some(Term::unit())
    }
}

/// Returns the type of the item at `index` of a [`Term::Sequence`] of type `ty`, or of a map's
/// value.
pub fn get_item_type(ty: &Type, index: usize) -> &Type {
    match ty {
        Type::String => &Type::Int,
        Type::List(item_type) => item_type,
        Type::Map(types) => &types.1,
        _ => ty.field_type(index),
    }
}
