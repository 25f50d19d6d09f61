//! Evaluates expressions and statements on terms, by walking their trees.

use super::operators::get_item_type;
use super::path_condition::PathCondition;
use super::term::{MAX_TERM_SIZE, Term};
use crate::dataflow::Relevance;
use crate::ir::*;
use crate::search::integer_solver::Formula;
use crate::search::scratch_frame::ScratchFrame;
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

pub struct SymbolicEvaluator<'a> {
    pub model: &'a Model,
    pub relevance: &'a Relevance,
    pub condition: PathCondition<'a>,
    /// The variables and locals that the path has assigned.
    pub terms: FxHashMap<PlaceRoot, Term>,
    /// Holds the values of the other variables, as of the start of the current step.
    pub scratch: ScratchFrame,
    pub now: Term,
    /// The nesting depth of the expression that is being evaluated, including function calls.
    pub depth: usize,
}

const MAX_DEPTH: usize = 100;

impl SymbolicEvaluator<'_> {
    /// Returns the value of `expr`. `None` if it has a runtime error, or exceeds a limit.
    pub fn evaluate(&mut self, expr: &Expr) -> Option<Term> {
        self.depth += 1;
        let term = (self.depth <= MAX_DEPTH).then(|| self.evaluate_kind(expr)).flatten();
        self.depth -= 1;
        let size = term.as_ref()?.compute_size();
        self.condition.budget.charge(size as u64)?;
        term.filter(|_| size <= MAX_TERM_SIZE)
    }

    /// Returns the condition that all `operands` have the value `truth`. As at run time, it stops
    /// at the first operand that has the opposite value for all values of the unknowns. Returns
    /// `None` if an operand cannot be evaluated.
    pub fn evaluate_all<'e>(
        &mut self,
        operands: impl IntoIterator<Item = &'e Expr>,
        truth: bool,
    ) -> Option<Formula> {
        let conjuncts = operands.into_iter().map(|operand| {
            let formula = self.evaluate(operand)?.to_formula()?;
            Some(if truth { formula } else { formula.negate() })
        });
        let mut has_failed = false;
        let formula = Formula::build_all(conjuncts.map_while(|conjunct| {
            has_failed = conjunct.is_none();
            conjunct
        }));
        (!has_failed).then_some(formula)
    }

    fn evaluate_kind(&mut self, expr: &Expr) -> Option<Term> {
        Some(match &expr.kind {
            ExprKind::Constant(value) => Term::Constant(value.clone()),
            ExprKind::Variable(variable) => self.read(PlaceRoot::Variable(*variable))?,
            ExprKind::Local(local) => self.read(PlaceRoot::Local(*local))?,
            ExprKind::Now => self.now.clone(),
            ExprKind::Field(base, index) => self.evaluate(base)?.get_field(*index)?,
            ExprKind::Apply(Operator::And, operands) => {
                Term::Condition(self.evaluate_all(operands, true)?)
            }
            ExprKind::Apply(Operator::Or, operands) => {
                Term::Condition(self.evaluate_all(operands, false)?.negate())
            }
            ExprKind::Apply(Operator::OrElse, operands) => match self.evaluate(&operands[0])? {
                Term::Constant(Value::None) => self.evaluate(&operands[1])?,
                present => present,
            },
            ExprKind::Apply(operator, operands) => {
                let terms = self.evaluate_each(operands)?;
                self.condition.apply_operator(*operator, &terms, operands, &expr.ty)?
            }
            ExprKind::Call(id, arguments) => {
                let (function, arguments) = (&self.model[*id], self.evaluate_each(arguments)?);
                self.terms.extend(
                    function.parameters.iter().copied().map(PlaceRoot::Local).zip(arguments),
                );
                self.evaluate(&function.body)?
            }
            ExprKind::Cases(cases, otherwise) => {
                for (condition, value) in cases {
                    let condition = self.evaluate(condition)?.to_formula()?;
                    if self.condition.assume_truth(condition) {
                        return self.evaluate(value);
                    }
                }
                self.evaluate(otherwise)?
            }
            ExprKind::Block(statements) => match statements.split_last() {
                Some((last, leading)) if !expr.ty.is_unit() => {
                    leading.iter().try_for_each(|statement| self.execute(statement))?;
                    self.evaluate(last)?
                }
                _ => statements
                    .iter()
                    .try_for_each(|statement| self.execute(statement))
                    .map(|()| Term::unit())?,
            },
            ExprKind::Mutate(place, mutation, operands) => {
                let operands = self.evaluate_each(operands)?;
                self.update_place(place, |condition, target, ty| {
                    condition.apply_mutation(*mutation, target, &operands, ty)
                })?
            }
            _ => self.evaluate_statement(expr).map(|()| Term::unit())?,
        })
    }

    fn evaluate_statement(&mut self, statement: &Expr) -> Option<()> {
        match &statement.kind {
            ExprKind::Let(local, value) => {
                let value = self.evaluate(value)?;
                self.terms.insert(PlaceRoot::Local(*local), value);
            }
            ExprKind::Assign(place, value) => {
                let value = self.evaluate(value)?;
                self.update_place(place, |_, target, _| Some(std::mem::replace(target, value)))?;
            }
            ExprKind::ForEach(local, items, body) => {
                for item in self.evaluate(items)?.to_items()? {
                    self.execute_iteration(*local, item, body)?;
                }
            }
            ExprKind::ForRange(local, range, body) => {
                let mut assume_bound = |bound: &Expr| {
                    let form = self.evaluate(bound)?.to_form()?;
                    self.condition.assume_value(&form).to_i128()
                };
                for index in assume_bound(&range.low)?
                    ..assume_bound(&range.high)? + i128::from(range.is_inclusive)
                {
                    self.execute_iteration(*local, Term::from_integer(index), body)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn execute_iteration(&mut self, local: LocalId, item: Term, body: &Expr) -> Option<()> {
        self.terms.insert(PlaceRoot::Local(local), item);
        self.evaluate(body).map(drop)
    }

    /// Executes `statement` if it assigns a local or a variable that a guard depends on. The
    /// assumptions of any other statement would restrict the unknowns for no reason.
    pub fn execute(&mut self, statement: &Expr) -> Option<()> {
        let (mut is_relevant, mut node_count) = (false, 0);
        statement.walk(&mut |expr| {
            node_count += 1;
            let root = match &expr.kind {
                ExprKind::Let(local, _) => PlaceRoot::Local(*local),
                ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => place.root,
                _ => return,
            };
            is_relevant |= match root {
                PlaceRoot::Variable(variable) => self.relevance.is_relevant(variable.0),
                // The analysis of relevance does not cover the locals of functions.
                PlaceRoot::Local(_) => true,
            };
        });
        self.condition.budget.charge(1 + node_count / 16)?;
        if is_relevant { self.evaluate(statement).map(drop) } else { Some(()) }
    }

    fn evaluate_each(&mut self, exprs: &[Expr]) -> Option<Vec<Term>> {
        exprs.iter().map(|expr| self.evaluate(expr)).collect()
    }

    pub fn read(&self, root: PlaceRoot) -> Option<Term> {
        self.terms.get(&root).cloned().or_else(|| match root {
            PlaceRoot::Variable(variable) => {
                Some(Term::Constant(self.scratch.frame.get(self.scratch.layout.slot(variable))))
            }
            PlaceRoot::Local(_) => None,
        })
    }

    /// Calls `update` on the term at `place` and on its type, and returns the result of `update`.
    /// The last index may add a key to a map.
    pub fn update_place(
        &mut self,
        place: &Place,
        update: impl FnOnce(&mut PathCondition, &mut Term, &Type) -> Option<Term>,
    ) -> Option<Term> {
        let model = self.model;
        let mut ty = match place.root {
            PlaceRoot::Variable(variable) => &model[variable].ty,
            PlaceRoot::Local(local) => &model.locals[local.index()],
        };
        let mut root = self.read(place.root)?;
        let mut target = &mut root;
        for projection in &place.path {
            let (items, parent_type) = (target.items_mut()?, ty.strip_optional());
            let index = match projection {
                Projection::Field(index) => *index,
                Projection::Index(key) => {
                    let key = self.evaluate(key)?;
                    if let Type::Map(types) = parent_type {
                        let index = self.condition.assume_entry_index(items, &key, &types.0)?;
                        items.extend(
                            (index == items.len()).then(|| Term::Sequence(vec![key, Term::unit()])),
                        );
                        (target, ty) = (items[index].items_mut()?.get_mut(1)?, &types.1);
                        continue;
                    }
                    self.condition.assume_index(&key)?
                }
            };
            (target, ty) = (items.get_mut(index)?, get_item_type(parent_type, index));
        }
        let result = update(&mut self.condition, target, ty.strip_optional())?;
        let size = root.compute_size();
        self.condition.budget.charge(size as u64)?;
        self.terms.insert(place.root, root);
        (size <= MAX_TERM_SIZE).then_some(result)
    }
}
