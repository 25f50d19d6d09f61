//! Computes how far a transition is from being enabled: Korel's branch distance.

mod accumulators;
mod comparison;
mod value_distance;

pub use accumulators::{Accumulators, find_accumulators};

use super::scratch_frame::ScratchFrame;
use crate::dataflow::effects;
use crate::eval::{CompiledExpr, Compiler, Effect, Frame};
use crate::explore::{DrawnValue, Metered};
use crate::interp::Configuration;
use crate::ir::*;
use accumulators::{Accumulator, find_constant_operand};
use comparison::{Comparison, UNREACHABLE_ITEM_COUNT};

pub struct BranchDistance {
    scratch: ScratchFrame,
    /// The constraint under which the transition's choice is enabled.
    choice: Constraint,
    /// The constraint under which the transition is an enabled branch of its fork.
    branch: Constraint,
    /// Whether [`Norm::MissingItems`] can differ from [`Norm::Sum`].
    pub measures_missing_items: bool,
    /// The number of items and bytes that all measurements have compared.
    compared_item_count: u64,
}

/// How the distances of several comparisons are combined.
#[derive(Clone, Copy, Default)]
pub enum Norm {
    /// The sum of the distances, which falls steadily as the search approaches a solution.
    #[default]
    Sum,
    /// The sum of their squares, so that changing one value at a time can solve several equations.
    Squares,
    /// Like `Sum`, but a comparison of a sequence or of accumulated digits counts the items that
    /// must still be appended. It falls steadily even if each new item shifts the older ones.
    MissingItems,
}

enum Constraint {
    All(Vec<Constraint>),
    Any(Vec<Constraint>),
    Compare(Comparison, CompiledExpr, CompiledExpr),
    HasTruthValue(CompiledExpr, bool),
    AfterEffects(Vec<Effect>, Box<Constraint>),
}

/// The distance of a condition that has a runtime error, such as an index past a list's end.
const UNKNOWN_DISTANCE: f64 = 2.0;

/// The number of compared items that cost as much as one batch of operations.
const ITEMS_PER_BATCH: u64 = 64;

impl BranchDistance {
    pub fn new(
        model: &Model,
        accumulators: &Accumulators,
        transition: TransitionId,
    ) -> BranchDistance {
        let mut builder = ConstraintBuilder {
            model,
            compiler: Compiler::for_model(model),
            inlining_budget: 2_000,
            accumulators,
            argument_variables: Vec::new(),
            measures_missing_items: false,
        };
        let choice = model[transition].choice;
        let higher_priority =
            effects::higher_priority_choices(model, choice).map(|other| model[other].conditions());
        let choice = builder.build_enabling_constraint(model[choice].conditions(), higher_priority);
        let higher_priority =
            effects::higher_priority_branches(model, transition).map(|other| model[other].guard());
        let branch = builder.build_enabling_constraint(model[transition].guard(), higher_priority);
        BranchDistance {
            scratch: ScratchFrame::new(builder.compiler.layout()),
            choice,
            branch,
            measures_missing_items: builder.measures_missing_items,
            compared_item_count: 0,
        }
    }

    /// Returns the distance of the choice in `from`, plus that of the branch after `drawn_values`.
    pub fn measure(
        &mut self,
        model: &Model,
        from: &Configuration,
        drawn_values: &[DrawnValue],
        norm: Norm,
    ) -> f64 {
        self.scratch.load(model, from, []);
        let choice = self.choice.compute_distance(
            &mut self.scratch.frame,
            norm,
            &mut self.compared_item_count,
        );
        if !drawn_values.is_empty() {
            self.scratch.load(model, from, drawn_values);
        }
        choice
            + self.branch.compute_distance(
                &mut self.scratch.frame,
                norm,
                &mut self.compared_item_count,
            )
    }
}

impl Metered for BranchDistance {
    fn batch_count(&self) -> u64 {
        self.scratch.frame.budget.batch_count() + self.compared_item_count / ITEMS_PER_BATCH
    }
}

impl Constraint {
    /// Returns the distance of the constraint from being true in `frame`, which is 0 if it holds.
    /// Adds the sizes of the compared values to `item_count`.
    fn compute_distance(&self, frame: &mut Frame, norm: Norm, item_count: &mut u64) -> f64 {
        let unknown_distance = match norm {
            Norm::MissingItems => UNREACHABLE_ITEM_COUNT as f64,
            Norm::Sum | Norm::Squares => UNKNOWN_DISTANCE,
        };
        match self {
            Constraint::All(constraints) => constraints
                .iter()
                .map(|constraint| constraint.compute_distance(frame, norm, item_count))
                .sum(),
            Constraint::Any(constraints) => {
                let distances = constraints
                    .iter()
                    .map(|constraint| constraint.compute_distance(frame, norm, item_count));
                distances.reduce(f64::min).unwrap_or(unknown_distance)
            }
            Constraint::Compare(comparison, left, right) => {
                let (Ok(left), Ok(right)) = (left(frame), right(frame)) else {
                    return unknown_distance;
                };
                *item_count += comparison.estimate_cost(&left, &right) as u64;
                match (comparison.compute_distance(&left, &right), norm) {
                    (None, _) => 0.0,
                    // The tiny term keeps the distance of `a < a` positive, and preserves a float's
                    // last digits.
                    (Some(distance), Norm::Squares) => distance * distance + f64::MIN_POSITIVE,
                    (Some(distance), Norm::Sum) => distance + 1.0,
                    (Some(distance), Norm::MissingItems) => {
                        comparison
                            .count_missing_items(&left, &right)
                            .map_or(distance, |count| count as f64)
                            + 1.0
                    }
                }
            }
            Constraint::HasTruthValue(code, truth) => {
                f64::from(code(frame).ok() != Some(Value::Bool(*truth)))
            }
            Constraint::AfterEffects(effects, constraint) => {
                match effects.iter().try_for_each(|effect| effect.run(frame)) {
                    Ok(()) => constraint.compute_distance(frame, norm, item_count),
                    Err(_) => unknown_distance,
                }
            }
        }
    }
}

struct ConstraintBuilder<'m> {
    model: &'m Model,
    compiler: Compiler<'m>,
    /// Limits the inlining of calls: 40 functions that each call the next twice expand to 2^40
    /// calls.
    inlining_budget: usize,
    accumulators: &'m Accumulators,
    /// The variables that the arguments of the inlined calls read.
    argument_variables: Vec<VariableId>,
    measures_missing_items: bool,
}

impl<'m> ConstraintBuilder<'m> {
    /// Builds the constraint that all `conditions` are true, and that each entry of
    /// `higher_priority` has a false condition.
    fn build_enabling_constraint<C: IntoIterator<Item = &'m Expr>>(
        &mut self,
        conditions: C,
        higher_priority: impl Iterator<Item = C>,
    ) -> Constraint {
        let mut constraints: Vec<Constraint> = conditions
            .into_iter()
            .map(|condition| self.build_constraint(condition, true))
            .collect();
        for other in higher_priority {
            constraints.push(Constraint::Any(
                other
                    .into_iter()
                    .map(|condition| self.build_constraint(condition, false))
                    .collect(),
            ));
        }
        Constraint::All(constraints)
    }

    fn build_constraint(&mut self, expr: &Expr, truth: bool) -> Constraint {
        self.inlining_budget = self.inlining_budget.saturating_sub(1);
        if let Some((operator, left, right)) = expr.as_comparison() {
            let operator = if truth { operator } else { operator.negate() };
            return self.build_relation(operator, left, right);
        }
        match &expr.kind {
            ExprKind::Apply(Operator::Not, operand) => self.build_constraint(&operand[0], !truth),
            ExprKind::Apply(operator @ (Operator::And | Operator::Or), operands) => {
                let constraints =
                    operands.iter().map(|operand| self.build_constraint(operand, truth)).collect();
                if (*operator == Operator::And) == truth {
                    Constraint::All(constraints)
                } else {
                    Constraint::Any(constraints)
                }
            }
            ExprKind::Apply(
                operator @ (Operator::Contains | Operator::StartsWith | Operator::EndsWith),
                operands,
            ) => {
                self.measures_missing_items |= truth && operands[0].ty == Type::String;
                self.build_comparison(
                    Comparison::Search(*operator, truth),
                    &operands[0],
                    &operands[1],
                )
            }
            ExprKind::Call(id, arguments) if self.inlining_budget > 0 => {
                let function = &self.model[*id];
                self.argument_variables.extend(arguments.iter().flat_map(Expr::read_variables));
                let bind = |(&local, value): (&LocalId, &Expr)| {
                    let binding = ExprKind::Let(local, Box::new(value.clone()));
                    self.compiler.compile_effect(&Expr::new(binding, Type::unit(), value.span))
                };
                let bindings = function.parameters.iter().zip(arguments).map(bind).collect();
                Constraint::AfterEffects(
                    bindings,
                    Box::new(self.build_constraint(&function.body, truth)),
                )
            }
            ExprKind::Block(statements) if !statements.is_empty() => {
                let (leading, last) =
                    (&statements[..statements.len() - 1], &statements[statements.len() - 1]);
                let effects = leading
                    .iter()
                    .map(|statement| self.compiler.compile_effect(statement))
                    .collect();
                Constraint::AfterEffects(effects, Box::new(self.build_constraint(last, truth)))
            }
            ExprKind::Cases(cases, otherwise) if self.inlining_budget > 0 && cases.len() <= 64 => {
                let last = self.build_constraint(otherwise, truth);
                cases.iter().rev().fold(last, |later, (condition, value)| {
                    let taken = vec![
                        self.build_constraint(condition, true),
                        self.build_constraint(value, truth),
                    ];
                    let skipped = vec![self.build_constraint(condition, false), later];
                    Constraint::Any(vec![Constraint::All(taken), Constraint::All(skipped)])
                })
            }
            ExprKind::Constant(Value::Bool(value)) if *value != truth => {
                // A constant that differs from `truth` gets a huge distance, so that any
                // alternative is preferred.
                Constraint::Compare(
                    Comparison::Relation(Operator::Equal),
                    Box::new(|_| Ok(Value::Float(0.0))),
                    Box::new(|_| Ok(Value::Float(1e12))),
                )
            }
            _ => Constraint::HasTruthValue(self.compiler.compile_value(expr), truth),
        }
    }

    fn build_relation(&mut self, operator: Operator, left: &Expr, right: &Expr) -> Constraint {
        if operator != Operator::Equal {
            return self.build_comparison(Comparison::Relation(operator), left, right);
        }
        let is_reversed = left.as_constant().is_some()
            || !self.is_accumulated(left) && self.is_accumulated(right);
        let (actual, expected) = if is_reversed { (right, left) } else { (left, right) };
        let is_numeral = |expr| is_conversion(expr, Operator::ToString, &Type::Int);
        let comparison = match self.find_accumulator(actual) {
            Some(accumulator) => Comparison::EqualAccumulator(accumulator),
            None if is_numeral(actual) || is_numeral(expected) => Comparison::EqualNumerals,
            None => Comparison::Relation(operator),
        };
        self.measures_missing_items |= matches!(comparison, Comparison::EqualAccumulator(_))
            || matches!(actual.ty, Type::String | Type::List(_));
        self.build_comparison(comparison, actual, expected)
    }

    /// Returns `true` if `expr` reads a variable to which an action appends digits or items.
    fn is_accumulated(&self, expr: &Expr) -> bool {
        let accumulators = self.accumulators;
        expr.read_variables()
            .iter()
            .any(|id| accumulators.numbers.contains_key(id) || accumulators.sequences.contains(id))
    }

    /// Returns how the `int` expression `expr` accumulates digits, if it does.
    fn find_accumulator(&self, expr: &Expr) -> Option<Accumulator> {
        if is_conversion(expr, Operator::ToInt, &Type::String) {
            return Some(Accumulator { radix: 10, modulus: None });
        }
        let mut variables = expr.read_variables();
        if variables.is_empty() {
            variables.clone_from(&self.argument_variables);
        }
        let accumulator = variables.iter().find_map(|id| self.accumulators.numbers.get(id))?;
        let modulus =
            find_constant_operand(self.model, expr, Operator::Remainder).or(accumulator.modulus);
        (expr.ty == Type::Int).then_some(Accumulator { modulus, ..*accumulator })
    }

    fn build_comparison(
        &mut self,
        comparison: Comparison,
        left: &Expr,
        right: &Expr,
    ) -> Constraint {
        Constraint::Compare(
            comparison,
            self.compiler.compile_value(left),
            self.compiler.compile_value(right),
        )
    }
}

/// Returns `true` if `expr` applies `conversion` to a value of `operand_type`.
fn is_conversion(expr: &Expr, conversion: Operator, operand_type: &Type) -> bool {
    matches!(&expr.kind, ExprKind::Apply(operator, operands)
        if *operator == conversion && operands[0].ty == *operand_type)
}
