//! Infers the type of each variable by worklist propagation over its assignments. A variable that
//! remains untyped takes its type from the expressions that read it.

use super::translate::is_arithmetic;
use super::{Expr, ExprKind, ExprUse, Operator, ScriptTranslator, ScriptType, VariableId};
use crate::diagnostic::Diagnostic;
use crate::import::diagnostics::ImportDiagnostics;
use crate::source::Span;
use crate::syntax::ast::BinaryOp;
use std::collections::VecDeque;

struct TypeInference<'a> {
    translator: &'a mut ScriptTranslator,
    assignments: Vec<(VariableId, &'a Expr)>,
    /// The indices of the assignments that read each variable, indexed by `VariableId`.
    readers: Vec<Vec<usize>>,
    /// The span of the value that determined each variable's type, indexed by `VariableId`.
    type_origins: Vec<Span>,
    diagnostics: &'a mut ImportDiagnostics,
}

/// Sets `translator.types` for every variable in `uses`. Unused variables stay `None`.
pub fn infer_types(
    uses: &[ExprUse],
    translator: &mut ScriptTranslator,
    diagnostics: &mut ImportDiagnostics,
) {
    let variable_count = translator.types.len();
    let assignments = uses.iter().filter_map(|&(target, value)| Some((target?, value)));
    let mut inference = TypeInference {
        translator,
        assignments: assignments.collect(),
        readers: vec![Vec::new(); variable_count],
        type_origins: vec![Span::DUMMY; variable_count],
        diagnostics,
    };
    let mut is_assigned = vec![false; variable_count];
    for (index, &(variable, value)) in inference.assignments.iter().enumerate() {
        is_assigned[variable] = true;
        value.read_variables().for_each(|read| inference.readers[read].push(index));
    }
    inference.propagate_types();

    let reads = || uses.iter().flat_map(|(_, value)| value.read_variables());
    if reads().all(|read| inference.translator.types[read].is_some()) {
        return;
    }
    let hints = inference.collect_type_hints(uses);
    inference.assume_types(hints.into_iter());
    let as_bool = |variable| (variable, ScriptType::Bool);
    inference.assume_types(reads().filter(|&read| !is_assigned[read]).map(as_bool));
    inference.assume_types(reads().map(as_bool));
}

impl TypeInference<'_> {
    /// Gives each untyped variable its first type in `candidates`, and propagates the new types.
    fn assume_types(&mut self, candidates: impl Iterator<Item = (VariableId, ScriptType)>) {
        let mut changed = false;
        for (variable, ty) in candidates {
            changed |= self.translator.types[variable].is_none();
            self.translator.types[variable].get_or_insert(ty);
        }
        if changed {
            self.propagate_types();
        }
    }

    fn propagate_types(&mut self) {
        let mut worklist: VecDeque<usize> = (0..self.assignments.len()).collect();
        let mut is_pending = vec![true; worklist.len()];
        while let Some(index) = worklist.pop_front() {
            is_pending[index] = false;
            let (variable, value) = self.assignments[index];
            if self.widen_type(variable, value) {
                let readers = self.readers[variable].iter();
                worklist.extend(
                    readers.filter(|&&reader| !std::mem::replace(&mut is_pending[reader], true)),
                );
            }
        }
    }

    /// Widens the type of `variable` to hold `value`. Returns `true` if the type changed.
    fn widen_type(&mut self, variable: VariableId, value: &Expr) -> bool {
        let Some(ty) = self.infer_expr_type(value) else {
            return false;
        };
        let previous_type = self.translator.types[variable];
        let current_type = previous_type.unwrap_or(ty);
        let Some(joined_type) = current_type.join(ty) else {
            let name = &self.translator.names[variable];
            let mut error = Diagnostic::error(format!("`{name}` holds values of two types"))
                .label(value.span, format!("this is of type `{}`", ty.name()))
                .hint("use a separate variable for each type");
            if self.type_origins[variable] != Span::DUMMY {
                let origin_label = format!("this is of type `{}`", current_type.name());
                error = error.label(self.type_origins[variable], origin_label);
            }
            self.diagnostics.report(error);
            return false;
        };
        if previous_type != Some(joined_type) {
            self.translator.types[variable] = Some(joined_type);
            self.type_origins[variable] = value.span;
        }
        previous_type != Some(joined_type)
    }

    fn infer_expr_type(&self, value: &Expr) -> Option<ScriptType> {
        self.translator.translate_value(value).ok().map(|(_, ty)| ty)
    }

    /// Returns the types that the reads of untyped variables suggest, most reliable first.
    fn collect_type_hints(&self, uses: &[ExprUse]) -> Vec<(VariableId, ScriptType)> {
        let types = &self.translator.types;
        let as_untyped_variable =
            |expr: &Expr| expr.as_variable().filter(|&read| types[read].is_none());
        let (mut strong_hints, mut weak_hints) = (Vec::new(), Vec::new());
        for &(target, value) in uses {
            strong_hints
                .extend(as_untyped_variable(value).zip(target.and_then(|target| types[target])));
            for expr in value.subexpressions() {
                let ExprKind::Apply(operator, operands) = &expr.kind else {
                    continue;
                };
                for (operand_index, operand) in operands.iter().enumerate() {
                    let Some(variable) = as_untyped_variable(operand) else {
                        continue;
                    };
                    let other_type = operands
                        .get(operand_index ^ 1)
                        .and_then(|other_operand| self.infer_expr_type(other_operand));
                    match (operator, other_type) {
                        (Operator::Not | Operator::Conditional, _) => {}
                        (Operator::Binary(BinaryOp::And | BinaryOp::Or), _) => {
                            weak_hints.extend(
                                other_type.filter(|_| target.is_some()).map(|ty| (variable, ty)),
                            );
                        }
                        // A value of any type can be concatenated with a string.
                        (Operator::Binary(BinaryOp::Add), Some(ScriptType::String)) => {
                            weak_hints.push((variable, ScriptType::String));
                        }
                        (&Operator::Binary(binary_op), Some(ty)) if is_arithmetic(binary_op) => {
                            strong_hints.push((variable, ty.max(ScriptType::Int)));
                        }
                        (_, Some(ty)) => strong_hints.push((variable, ty)),
                        (_, None) => weak_hints.push((variable, ScriptType::Int)),
                    }
                }
            }
        }
        [strong_hints, weak_hints].concat()
    }
}
