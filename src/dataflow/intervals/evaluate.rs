//! Abstract interpretation of a model's expressions and statements.

use super::abstract_value::{AbstractValue, StridedInterval};
use super::arithmetic::{apply_operator, apply_to_intervals, filter_by_comparison};
use crate::dataflow::ErrorSites;
use crate::dataflow::effects::StepEffect;
use crate::ir::*;
use std::collections::BTreeMap;

/// The abstract value of each variable slot, and of the locals, which are numbered after the slots.
/// A missing entry may have any value.
pub type AbstractEnvironment = BTreeMap<VariableSlot, AbstractValue>;

pub struct AbstractInterpreter<'m> {
    pub model: &'m Model,
    /// Indexed by slot: whether another region may change it, so that its value is never known.
    pub is_volatile: Vec<bool>,
    /// Indexed by expectation: whether it may run.
    pub reached_expectations: Vec<bool>,
    pub work: u64,
    /// The operations that the concrete interpreter has executed for this analysis.
    pub operation_count: usize,
    /// Once `work` exceeds this, expressions evaluate to the top value of their type.
    pub budget: u64,
    /// If `Some`, collects each evaluated expression that may have a runtime error.
    pub error_sites: Option<ErrorSites>,
}

/// Returns the least upper bound of two environments. `None` represents unreachable code.
pub fn join_environments(
    left: Option<AbstractEnvironment>,
    right: Option<AbstractEnvironment>,
) -> Option<AbstractEnvironment> {
    match (left, right) {
        (Some(mut left), Some(right)) => {
            left.retain(|slot, abstract_value| {
                right.get(slot).map(|right| *abstract_value = abstract_value.join(right)).is_some()
            });
            Some(left)
        }
        (left, right) => left.or(right),
    }
}

impl<'m> AbstractInterpreter<'m> {
    pub fn run_effects(
        &mut self,
        effects: impl Iterator<Item = StepEffect<'m>>,
        environment: &mut AbstractEnvironment,
    ) {
        for effect in effects {
            let abstract_value =
                effect.expr(self.model).map(|expr| self.evaluate(expr, environment));
            if let StepEffect::Initialize(id) = effect {
                let zero = || AbstractValue::from_value(&self.model[id].ty.default_value());
                self.set_slot(environment, id.0, abstract_value.unwrap_or_else(zero));
            }
        }
    }

    /// Returns the values that a class or a delay can produce.
    pub fn evaluate_sample(
        &mut self,
        sample: &SampleSpec,
        environment: &mut AbstractEnvironment,
    ) -> AbstractValue {
        let mut evaluate = |expr| self.evaluate(expr, environment);
        match (sample, sample.interval()) {
            (SampleSpec::Value(value), _) => evaluate(value),
            (SampleSpec::OneOf(list), _) => {
                let lists =
                    evaluate(list).finite_values().filter(|_| matches!(list.ty, Type::List(_)));
                let members = lists.iter().flat_map(|lists| lists.iter()).flat_map(Value::items);
                members
                    .map(AbstractValue::from_value)
                    .reduce(|left, right| left.join(&right))
                    .unwrap_or(AbstractValue::Any)
            }
            (_, Some(Interval { low, high, is_inclusive: inclusive })) => {
                let (low_values, high_values) = (evaluate(low), evaluate(high));
                match (
                    low_values.to_interval().zip(high_values.to_interval()),
                    low_values.float_bounds().zip(high_values.float_bounds()),
                ) {
                    (Some(((from, kind), (to, _))), _) => {
                        let last = to.high - i128::from(!inclusive);
                        AbstractValue::from_interval(
                            StridedInterval::from_bounds(from.low, last.max(from.low)),
                            kind,
                        )
                    }
                    (_, Some(((from, _), (_, to)))) => AbstractValue::from_float_bounds(
                        from,
                        if *inclusive { to } else { to.next_down() }.max(from),
                    ),
                    _ => AbstractValue::Any,
                }
            }
            _ => AbstractValue::Any,
        }
    }

    pub fn set_slot(
        &self,
        environment: &mut AbstractEnvironment,
        slot: VariableSlot,
        abstract_value: AbstractValue,
    ) {
        if self.is_volatile.get(slot as usize) != Some(&true) {
            environment.insert(slot, abstract_value);
        }
    }

    pub fn clone_environment(&mut self, environment: &AbstractEnvironment) -> AbstractEnvironment {
        self.work += environment.len() as u64 / 4;
        environment.clone()
    }

    /// Returns the abstract value of `expr`, and applies its effects to `environment`.
    pub fn evaluate(
        &mut self,
        expr: &Expr,
        environment: &mut AbstractEnvironment,
    ) -> AbstractValue {
        self.work += 1;
        let top = || AbstractValue::top(&expr.ty);
        if let Some(slot) = self.expr_slot(expr) {
            return environment
                .get(&slot)
                .filter(|abstract_value| **abstract_value != AbstractValue::Any)
                .map_or_else(top, AbstractValue::clone);
        }
        match &expr.kind {
            ExprKind::Constant(value) => return AbstractValue::from_value(value),
            _ if self.work > self.budget => {}
            ExprKind::Apply(Operator::And | Operator::Or | Operator::OrElse, _)
                if self.invalidate_assigned_slots(expr, environment) =>
            {
                self.check_children(expr, environment)
            }
            ExprKind::Apply(Operator::And | Operator::Or, _) => {
                let truths = [false, true].map(Value::Bool);
                let may_be = |truth: &Value| {
                    let copy = self.clone_environment(environment);
                    self.assume(expr, *truth == truths[1], copy).is_some()
                };
                return AbstractValue::from_filtered(&truths, may_be).unwrap_or_else(top);
            }
            ExprKind::Apply(operator, operands) => {
                let operand_values: Vec<AbstractValue> =
                    operands.iter().map(|operand| self.evaluate(operand, environment)).collect();
                let abstract_value = apply_operator(
                    expr,
                    *operator,
                    &operand_values,
                    &mut self.work,
                    &mut self.operation_count,
                );
                return self.check_operator(expr, &operand_values, abstract_value);
            }
            ExprKind::Call(id, arguments) => {
                let function = &self.model[*id];
                let operand_values: Vec<AbstractValue> =
                    arguments.iter().map(|operand| self.evaluate(operand, environment)).collect();
                let mut callee_environment = function
                    .parameters
                    .iter()
                    .map(|&id| self.local_slot(id))
                    .zip(operand_values)
                    .collect();
                return self.evaluate(&function.body, &mut callee_environment);
            }
            ExprKind::Field(record, field) => {
                if let AbstractValue::Fields(fields) = self.evaluate(record, environment) {
                    return fields.get(*field).cloned().unwrap_or_else(top);
                }
            }
            ExprKind::Cases(cases, otherwise) => {
                return self.evaluate_cases(cases, otherwise, environment).unwrap_or_else(top);
            }
            ExprKind::Block(statements) => {
                let results: Vec<AbstractValue> = statements
                    .iter()
                    .map(|statement| self.evaluate(statement, environment))
                    .collect();
                return results
                    .into_iter()
                    .next_back()
                    .filter(|_| !expr.ty.is_unit())
                    .unwrap_or(AbstractValue::Any);
            }
            ExprKind::Let(id, value) => {
                let abstract_value = self.evaluate(value, environment);
                environment.insert(self.local_slot(*id), abstract_value);
            }
            ExprKind::Assign(place, value) => {
                self.check_statement(expr);
                self.assign(place, value, environment);
            }
            ExprKind::Expect(id, condition) => {
                self.reached_expectations[id.index()] = true;
                self.evaluate(condition, environment);
            }
            _ => {
                self.invalidate_assigned_slots(expr, environment);
                self.check_children(expr, environment);
            }
        }
        top()
    }

    /// Refines `environment` by the assumption that `condition` equals `truth`. `None` if the
    /// assumption cannot hold.
    pub fn assume(
        &mut self,
        condition: &Expr,
        truth: bool,
        mut environment: AbstractEnvironment,
    ) -> Option<AbstractEnvironment> {
        if self.work > self.budget {
            return Some(environment);
        }
        match &condition.kind {
            ExprKind::Apply(Operator::Not, operand) => {
                self.assume(&operand[0], !truth, environment)
            }
            ExprKind::Apply(operator @ (Operator::And | Operator::Or), operands) => {
                let continuing_value = *operator == Operator::And;
                if truth == continuing_value {
                    self.assume_all(operands, continuing_value, environment)
                } else {
                    self.assume_not_all(operands, continuing_value, environment)
                }
            }
            _ if self.invalidate_assigned_slots(condition, &mut environment) => {
                self.check_children(condition, &environment);
                Some(environment)
            }
            _ => {
                if let Some((operator, left, right)) = condition.as_comparison() {
                    let operator = if truth { operator } else { operator.negate() };
                    let [left_values, right_values] =
                        [left, right].map(|side| self.evaluate(side, &mut environment));
                    self.narrow(
                        left,
                        &filter_by_comparison(&left_values, operator, &right_values)?,
                        &mut environment,
                    )?;
                    self.narrow(
                        right,
                        &filter_by_comparison(
                            &right_values,
                            operator.swap_operands(),
                            &left_values,
                        )?,
                        &mut environment,
                    )?;
                }
                self.narrow(
                    condition,
                    &AbstractValue::from_value(&Value::Bool(truth)),
                    &mut environment,
                )?;
                self.filter_finite_values(condition, truth, environment)
            }
        }
    }

    pub fn assume_all<'e>(
        &mut self,
        conditions: impl IntoIterator<Item = &'e Expr>,
        truth: bool,
        environment: AbstractEnvironment,
    ) -> Option<AbstractEnvironment> {
        conditions.into_iter().try_fold(environment, |environment, condition| {
            self.assume(condition, truth, environment)
        })
    }

    pub fn assume_not_all<'e>(
        &mut self,
        conditions: impl IntoIterator<Item = &'e Expr>,
        truth: bool,
        environment: AbstractEnvironment,
    ) -> Option<AbstractEnvironment> {
        let (mut joined, mut remaining) = (None, Some(environment));
        let mut conditions = conditions.into_iter().peekable();
        while let Some((condition, environment)) = conditions.next().zip(remaining.take()) {
            if conditions.peek().is_some() {
                let copy = self.clone_environment(&environment);
                remaining = self.assume(condition, truth, copy);
            }
            joined = join_environments(joined, self.assume(condition, !truth, environment));
        }
        joined
    }

    /// Removes the values for which `condition` cannot equal `truth` from its first variable that
    /// has several `Finite` values. `None` if the condition cannot equal `truth` at all.
    fn filter_finite_values(
        &mut self,
        condition: &Expr,
        truth: bool,
        mut environment: AbstractEnvironment,
    ) -> Option<AbstractEnvironment> {
        let mut slots = Vec::new();
        condition.walk(&mut |subexpr| slots.extend(self.expr_slot(subexpr)));
        let finite_slot = slots.into_iter().find_map(|slot| match environment.get(&slot)? {
            AbstractValue::Finite(values) if values.len() > 1 => Some((slot, values.clone())),
            _ => None,
        });
        let Some((slot, values)) = finite_slot else {
            return self.evaluate(condition, &mut environment).may_be(truth).then_some(environment);
        };
        let kept = AbstractValue::from_filtered(&values, |value| {
            environment.insert(slot, AbstractValue::from_value(value));
            self.evaluate(condition, &mut environment).may_be(truth)
        });
        environment.insert(slot, kept?);
        Some(environment)
    }

    /// Refines `environment` by the assumption that the pure `expr` has a value in `allowed`.
    /// `None` if the assumption cannot hold.
    fn narrow(
        &mut self,
        expr: &Expr,
        allowed: &AbstractValue,
        environment: &mut AbstractEnvironment,
    ) -> Option<()> {
        if let Some(slot) = self.expr_slot(expr) {
            let abstract_value = self.evaluate(expr, environment).meet(allowed)?;
            self.set_slot(environment, slot, abstract_value);
        }
        match &expr.kind {
            ExprKind::Apply(Operator::Widen, inner) if allowed.finite_values().is_none() => {
                self.narrow(&inner[0], allowed, environment)
            }
            ExprKind::Apply(operator @ (Operator::Add | Operator::Subtract), operands) => {
                let inverse =
                    if *operator == Operator::Add { Operator::Subtract } else { Operator::Add };
                let intervals = allowed
                    .to_interval()
                    .zip(self.evaluate(&operands[1], environment).to_interval());
                match intervals.and_then(|((result, kind), (operand, _))| {
                    Some((apply_to_intervals(inverse, &[result, operand])?, kind))
                }) {
                    Some((interval, kind)) => self.narrow(
                        &operands[0],
                        &AbstractValue::from_interval(interval, kind),
                        environment,
                    ),
                    None => Some(()),
                }
            }
            ExprKind::Field(record, field) => match self.evaluate(record, environment) {
                AbstractValue::Fields(fields) => {
                    let mut fields = fields.to_vec();
                    fields[*field] = fields[*field].meet(allowed)?;
                    self.narrow(record, &AbstractValue::Fields(fields.into()), environment)
                }
                _ => Some(()),
            },
            _ => Some(()),
        }
    }

    fn evaluate_cases(
        &mut self,
        cases: &[(Expr, Expr)],
        otherwise: &Expr,
        environment: &mut AbstractEnvironment,
    ) -> Option<AbstractValue> {
        let (mut remaining, mut after, mut values) =
            (Some(self.clone_environment(environment)), None, None::<AbstractValue>);
        let arms = cases.iter().map(|(condition, value)| (Some(condition), value));
        for (condition, value) in arms.chain([(None, otherwise)]) {
            let mut taken = remaining.take();
            if let Some((condition, before)) = condition.zip(taken.take_if(|_| condition.is_some()))
            {
                let copy = self.clone_environment(&before);
                (taken, remaining) =
                    (self.assume(condition, true, copy), self.assume(condition, false, before));
            }
            if let Some(mut taken) = taken {
                let abstract_value = self.evaluate(value, &mut taken);
                values = Some(
                    values.map_or(abstract_value.clone(), |values| values.join(&abstract_value)),
                );
                after = join_environments(after, Some(taken));
            }
        }
        *environment = after.unwrap_or_default();
        values
    }

    fn assign(&mut self, place: &Place, value: &Expr, environment: &mut AbstractEnvironment) {
        let (abstract_value, slot) = (self.evaluate(value, environment), self.root_slot(place));
        for projection in &place.path {
            if let Projection::Index(index) = projection {
                self.evaluate(index, environment);
            }
        }
        let updated = replace_field(
            environment.remove(&slot).unwrap_or(AbstractValue::Any),
            &place.path,
            abstract_value,
        );
        self.set_slot(environment, slot, updated);
    }

    /// Removes every slot that `expr` may assign from `environment`, and marks its expectations as
    /// reached. Returns `true` if `expr` contains an assignment or an expectation.
    fn invalidate_assigned_slots(
        &mut self,
        expr: &Expr,
        environment: &mut AbstractEnvironment,
    ) -> bool {
        let mut has_effects = false;
        expr.walk(&mut |subexpr| {
            self.work += 1;
            match &subexpr.kind {
                ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => {
                    drop(environment.remove(&self.root_slot(place)))
                }
                ExprKind::Expect(id, _) => self.reached_expectations[id.index()] = true,
                _ => return,
            }
            has_effects = true;
        });
        has_effects
    }

    fn expr_slot(&self, expr: &Expr) -> Option<VariableSlot> {
        match expr.kind {
            ExprKind::Variable(id) => Some(id.0),
            ExprKind::Local(id) => Some(self.local_slot(id)),
            ExprKind::Now => Some(self.model.clock_slot()),
            _ => None,
        }
    }

    fn root_slot(&self, place: &Place) -> VariableSlot {
        match place.root {
            PlaceRoot::Variable(id) => id.0,
            PlaceRoot::Local(id) => self.local_slot(id),
        }
    }

    pub fn local_slot(&self, local: LocalId) -> VariableSlot {
        self.model.clock_slot() + 1 + local.0
    }
}

fn replace_field(
    record: AbstractValue,
    path: &[Projection],
    new_value: AbstractValue,
) -> AbstractValue {
    match (record, path) {
        (_, []) => new_value,
        (AbstractValue::Fields(fields), [Projection::Field(field), rest @ ..]) => {
            let mut fields = fields.to_vec();
            fields[*field] = replace_field(fields[*field].clone(), rest, new_value);
            AbstractValue::Fields(fields.into())
        }
        _ => AbstractValue::Any,
    }
}
