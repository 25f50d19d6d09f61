//! The fast path for operators on words (scalars encoded as `i64`). These operators make up most
//! guards and actions.

use super::{Compiler, WordExpr};
use crate::eval::frame::encode_word;
use crate::eval::numbers::{apply_float_operator, apply_integer_operator};
use crate::eval::{EvalResult, Slot};
use crate::ir::{Expr, Operator, Type};
use crate::source::Span;

pub(super) fn is_scalar_operation(operator: Operator, operands: &[Expr]) -> bool {
    use Operator::*;
    match (operator, operands) {
        (Not | And | Or, _) => true,
        (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, [a, b]) => {
            a.ty.is_scalar() && b.ty.is_scalar()
        }
        (Add | Subtract | Remainder, [a, _]) => a.ty.is_number(),
        (Multiply | Divide, [a, b]) => a.ty != Type::Duration && b.ty != Type::Duration,
        _ => false,
    }
}

fn word_to_float(word: i64) -> f64 {
    f64::from_bits(word as u64)
}

impl Compiler<'_> {
    pub(super) fn compile_scalar_operation(
        &mut self,
        operator: Operator,
        operands: &[Expr],
        span: Span,
    ) -> WordExpr {
        use Operator::*;
        match (operator, operands) {
            (Not, [operand]) => {
                let operand = self.compile_word(operand);
                Box::new(move |frame| Ok(operand(frame)? ^ 1))
            }
            (And | Or | Not, _) => self.compile_connective(operands, operator == Or),
            (_, [a, b, ..]) if a.ty == Type::Float => {
                self.compile_float_operation(operator, a, b, span)
            }
            _ => self.compile_integer_operation(operator, &operands[0], &operands[1], span),
        }
    }

    /// Compiles `&&` or `||`. Evaluation stops at the first operand that equals
    /// `short_circuit_value`.
    pub(super) fn compile_connective<'e>(
        &mut self,
        operands: impl IntoIterator<Item = &'e Expr>,
        short_circuit_value: bool,
    ) -> WordExpr {
        let mut operands: Vec<WordExpr> =
            operands.into_iter().map(|operand| self.compile_word(operand)).collect();
        if operands.len() == 1 {
            return operands.remove(0);
        }
        let short_circuit_value = i64::from(short_circuit_value);
        Box::new(move |frame| {
            for operand in &operands {
                if operand(frame)? == short_circuit_value {
                    return Ok(short_circuit_value);
                }
            }
            Ok(short_circuit_value ^ 1)
        })
    }

    fn compile_integer_operation(
        &mut self,
        operator: Operator,
        a: &Expr,
        b: &Expr,
        span: Span,
    ) -> WordExpr {
        use Operator::*;
        let arithmetic = move |operator, a, b| {
            apply_integer_operator(operator, a, b).map_err(|error| error.into_runtime_error(span))
        };
        match operator {
            Equal => self.compile_binary(a, b, |a, b| Ok((a == b).into())),
            NotEqual => self.compile_binary(a, b, |a, b| Ok((a != b).into())),
            Less => self.compile_binary(a, b, |a, b| Ok((a < b).into())),
            LessOrEqual => self.compile_binary(a, b, |a, b| Ok((a <= b).into())),
            Greater => self.compile_binary(a, b, |a, b| Ok((a > b).into())),
            GreaterOrEqual => self.compile_binary(a, b, |a, b| Ok((a >= b).into())),
            Add => self.compile_binary(a, b, move |a, b| arithmetic(Add, a, b)),
            Subtract => self.compile_binary(a, b, move |a, b| arithmetic(Subtract, a, b)),
            Remainder => self.compile_binary(a, b, move |a, b| arithmetic(Remainder, a, b)),
            _ => self.compile_binary(a, b, move |a, b| arithmetic(operator, a, b)),
        }
    }

    fn compile_float_operation(
        &mut self,
        operator: Operator,
        a: &Expr,
        b: &Expr,
        span: Span,
    ) -> WordExpr {
        use Operator::*;
        self.compile_binary(a, b, move |a, b| {
            let (a, b) = (word_to_float(a), word_to_float(b));
            Ok(match operator {
                Equal => (a == b).into(),
                NotEqual => (a != b).into(),
                Less => (a < b).into(),
                LessOrEqual => (a <= b).into(),
                Greater => (a > b).into(),
                GreaterOrEqual => (a >= b).into(),
                _ => match apply_float_operator(operator, a, b) {
                    Ok(result) => result.to_bits() as i64,
                    Err(error) => return Err(error.into_runtime_error(span)),
                },
            })
        })
    }

    /// Compiles a binary operator. Variable and constant operands are read directly, which saves
    /// one closure call each.
    fn compile_binary(
        &mut self,
        a: &Expr,
        b: &Expr,
        apply: impl Fn(i64, i64) -> EvalResult<i64> + Send + Sync + 'static,
    ) -> WordExpr {
        match (self.resolve_slot(a), self.resolve_slot(b), b.as_constant().map(encode_word)) {
            (Some(Slot::Word(a, _)), _, Some(b)) => {
                Box::new(move |frame| apply(frame.words[a as usize], b))
            }
            (Some(Slot::Word(a, _)), Some(Slot::Word(b, _)), _) => {
                Box::new(move |frame| apply(frame.words[a as usize], frame.words[b as usize]))
            }
            (_, _, Some(b)) => {
                let a = self.compile_word(a);
                Box::new(move |frame| apply(a(frame)?, b))
            }
            _ => {
                let (a, b) = (self.compile_word(a), self.compile_word(b));
                Box::new(move |frame| apply(a(frame)?, b(frame)?))
            }
        }
    }
}
