//! Compiles expression trees into closures: the entry points and control flow.

mod logging;
mod scalar;
mod statements;

use super::frame::{ScalarKind, encode_word};
use super::operation_types::OperationTypes;
use super::{EvalResult, Frame, FrameLayout, Slot, operators};
use crate::ir::*;
use rustc_hash::FxHashMap;
use scalar::is_scalar_operation;
use std::sync::Arc;

pub type CompiledExpr<T = Value> = Box<dyn Fn(&mut Frame) -> EvalResult<T> + Send + Sync>;

/// Code that returns the *word* of a scalar: its encoding as an `i64` by [`encode_word`]. For the
/// unit type the result is unspecified.
type WordExpr = CompiledExpr<i64>;

pub struct Predicate(WordExpr);

pub struct Effect(WordExpr);

impl Predicate {
    #[inline]
    pub fn evaluate(&self, frame: &mut Frame) -> EvalResult<bool> {
        Ok(self.0(frame)? != 0)
    }
}

impl Effect {
    #[inline]
    pub fn run(&self, frame: &mut Frame) -> EvalResult<()> {
        self.0(frame).map(drop)
    }
}

pub struct Compiler<'m> {
    variables: &'m [Variable],
    functions: &'m [Function],
    locals: &'m [Type],
    layout: FrameLayout,
    bodies: FxHashMap<FunctionId, Arc<FunctionBody>>,
    /// Whether the compiled code appends to [`Frame::comparisons`].
    pub logs_comparisons: bool,
}

struct FunctionBody {
    code: CompiledExpr,
    cost: usize,
}

/// The result type of compiled code: a word or a [`Value`]. Control flow is generic over it.
trait Representation: Default + Sized + 'static {
    fn compile(compiler: &mut Compiler, expr: &Expr) -> CompiledExpr<Self>;
}

impl Representation for i64 {
    fn compile(compiler: &mut Compiler, expr: &Expr) -> WordExpr {
        compiler.compile_word(expr)
    }
}

impl Representation for Value {
    fn compile(compiler: &mut Compiler, expr: &Expr) -> CompiledExpr {
        compiler.compile_value(expr)
    }
}

impl<'m> Compiler<'m> {
    pub fn new(variables: &'m [Variable], functions: &'m [Function], locals: &'m [Type]) -> Self {
        Compiler {
            variables,
            functions,
            locals,
            layout: FrameLayout::new(variables),
            bodies: FxHashMap::default(),
            logs_comparisons: false,
        }
    }

    pub fn for_model(model: &'m Model) -> Self {
        Compiler::new(&model.variables, &model.functions, &model.locals)
    }

    /// Returns the frame layout that the code compiled so far requires.
    pub fn layout(&self) -> &FrameLayout {
        &self.layout
    }

    /// Returns the slot of `local`, and allocates it on first use.
    pub fn allocate_local(&mut self, local: LocalId) -> Slot {
        self.layout.allocate_local(local, &self.locals[local.index()])
    }

    /// Compiles the short-circuit conjunction of `conditions`.
    pub fn compile_predicate<'e>(
        &mut self,
        conditions: impl IntoIterator<Item = &'e Expr>,
    ) -> Predicate {
        Predicate(self.compile_connective(conditions, false))
    }

    pub fn compile_effect(&mut self, expr: &Expr) -> Effect {
        Effect(self.compile_word(expr))
    }

    pub fn compile_value(&mut self, expr: &Expr) -> CompiledExpr {
        if let Some(value) = expr.as_constant() {
            let value = value.clone();
            return Box::new(move |_| Ok(value.clone()));
        }
        if let Some(slot) = self.resolve_slot(expr) {
            return Box::new(move |frame| Ok(frame.get(slot)));
        }
        if let Some(code) =
            self.try_compile_logged(expr).or_else(|| self.try_compile_value_operation(expr))
        {
            return code;
        }
        let word = self.compile_word(expr);
        match ScalarKind::from_type(&expr.ty) {
            Some(scalar) => Box::new(move |frame| Ok(scalar.decode_word(word(frame)?))),
            None => Box::new(move |frame| word(frame).map(|_| Value::tuple([]))),
        }
    }

    /// Compiles `expr` to code that returns a word. For a non-scalar, only the side effects are
    /// kept.
    fn compile_word(&mut self, expr: &Expr) -> WordExpr {
        if let Some(word) = expr.as_constant().map(encode_word) {
            return Box::new(move |_| Ok(word));
        }
        if let Some(code) = self.try_compile_logged(expr) {
            return Box::new(move |frame| Ok(encode_word(&code(frame)?)));
        }
        match &expr.kind {
            ExprKind::Now => Box::new(|frame| Ok(frame.now)),
            ExprKind::Cases(cases, otherwise) => self.compile_cases(cases, otherwise),
            ExprKind::Block(statements) => self.compile_block(statements),
            ExprKind::Let(local, value) => {
                let slot = self.allocate_local(*local);
                self.compile_store(slot, value)
            }
            ExprKind::Assign(place, value) => self.compile_assignment(place, value, expr.span),
            ExprKind::ForEach(local, items, body) => {
                self.compile_for_each(*local, items, body, expr.span)
            }
            ExprKind::ForRange(local, range, body) => {
                self.compile_for_range(*local, range, body, expr.span)
            }
            ExprKind::Expect(expectation, condition) => {
                self.compile_expect(*expectation, condition)
            }
            ExprKind::Apply(operator, operands) if is_scalar_operation(*operator, operands) => {
                self.compile_scalar_operation(*operator, operands, expr.span)
            }
            _ => match self.resolve_slot(expr) {
                Some(Slot::Word(index, _)) => {
                    Box::new(move |frame| Ok(frame.words[index as usize]))
                }
                _ => {
                    let code = self.compile_value(expr);
                    Box::new(move |frame| Ok(encode_word(&code(frame)?)))
                }
            },
        }
    }

    /// Returns the slot of `expr` if it is a variable or a local.
    fn resolve_slot(&mut self, expr: &Expr) -> Option<Slot> {
        match expr.kind {
            ExprKind::Variable(variable) => Some(self.layout.slot(variable)),
            ExprKind::Local(local) => Some(self.allocate_local(local)),
            _ => None,
        }
    }

    /// Compiles an expression that operates on [`Value`]s, whatever its result type. Returns `None`
    /// for an expression that operates on words.
    fn try_compile_value_operation(&mut self, expr: &Expr) -> Option<CompiledExpr> {
        let needs_value = !expr.ty.is_scalar() && !expr.ty.is_unit();
        Some(match &expr.kind {
            ExprKind::Cases(cases, otherwise) if needs_value => {
                self.compile_cases(cases, otherwise)
            }
            ExprKind::Block(statements) if needs_value => self.compile_block(statements),
            ExprKind::Call(function, arguments) => self.compile_call(*function, arguments, expr),
            ExprKind::Mutate(place, mutation, operands) => {
                self.compile_mutation(place, *mutation, operands, expr.span)
            }
            ExprKind::Field(base, field) => {
                let (base, field) = (self.compile_value(base), *field);
                Box::new(move |frame| {
                    Ok(base(frame)?.items().get(field).cloned().unwrap_or_default())
                })
            }
            ExprKind::Apply(operator, operands) if !is_scalar_operation(*operator, operands) => {
                self.compile_operation(*operator, operands, expr)
            }
            _ => return None,
        })
    }

    fn compile_operation(
        &mut self,
        operator: Operator,
        operands: &[Expr],
        expr: &Expr,
    ) -> CompiledExpr {
        let types = OperationTypes {
            first_operand: operands.first().map_or(Type::Unknown, |first| first.ty.clone()),
            result: expr.ty.clone(),
        };
        let span = expr.span;
        let apply = move |frame: &mut Frame, values: &[Value]| {
            operators::apply(operator, values, &types, &mut frame.budget)
                .map_err(|error| error.into_runtime_error(span))
        };
        let mut operands: Vec<CompiledExpr> =
            operands.iter().map(|operand| self.compile_value(operand)).collect();
        match (operator, operands.len()) {
            (Operator::Widen, 1) => operands.remove(0),
            (Operator::OrElse, 2) => Box::new(move |frame| match operands[0](frame)? {
                Value::None => operands[1](frame),
                value => Ok(value),
            }),
            _ => Box::new(move |frame| with_evaluated_operands(&operands, frame, &apply)),
        }
    }

    fn compile_call(
        &mut self,
        function: FunctionId,
        arguments: &[Expr],
        expr: &Expr,
    ) -> CompiledExpr {
        let declaration = &self.functions[function.index()];
        let parameters: Vec<Slot> =
            declaration.parameters.iter().map(|&local| self.allocate_local(local)).collect();
        let body = self.bodies.get(&function).cloned().unwrap_or_else(|| {
            Arc::new(FunctionBody {
                code: self.compile_value(&declaration.body),
                cost: count_nodes(&declaration.body),
            })
        });
        self.bodies.insert(function, body.clone());
        let arguments: Vec<CompiledExpr> =
            arguments.iter().map(|argument| self.compile_value(argument)).collect();
        let span = expr.span;
        // All arguments are evaluated before any is stored, since one may call this same function.
        let invoke = move |frame: &mut Frame, values: &[Value]| {
            frame.budget.charge(body.cost).map_err(|error| error.into_runtime_error(span))?;
            for (&slot, value) in parameters.iter().zip(values) {
                frame.set(slot, value.clone());
            }
            let result = (body.code)(frame);
            parameters.iter().for_each(|&slot| frame.release(slot));
            result
        };
        Box::new(move |frame| with_evaluated_operands(&arguments, frame, &invoke))
    }

    fn compile_cases<T: Representation>(
        &mut self,
        cases: &[(Expr, Expr)],
        otherwise: &Expr,
    ) -> CompiledExpr<T> {
        let cases: Vec<(WordExpr, CompiledExpr<T>)> = cases
            .iter()
            .map(|(condition, value)| (self.compile_word(condition), T::compile(self, value)))
            .collect();
        let otherwise = T::compile(self, otherwise);
        Box::new(move |frame| {
            for (condition, value) in &cases {
                if condition(frame)? != 0 {
                    return value(frame);
                }
            }
            otherwise(frame)
        })
    }

    fn compile_block<T: Representation>(&mut self, statements: &[Expr]) -> CompiledExpr<T> {
        let Some((last, leading_statements)) = statements.split_last() else {
            return Box::new(|_| Ok(T::default()));
        };
        let declared_locals = statements.iter().filter_map(|statement| match statement.kind {
            ExprKind::Let(local, _) => Some(local),
            _ => None,
        });
        let mut slots_to_release: Vec<Slot> =
            declared_locals.map(|local| self.allocate_local(local)).collect();
        slots_to_release.retain(|slot| matches!(slot, Slot::Value(_)));
        let leading_statements: Vec<WordExpr> =
            leading_statements.iter().map(|statement| self.compile_word(statement)).collect();
        let last = T::compile(self, last);
        if leading_statements.is_empty() && slots_to_release.is_empty() {
            return last;
        }
        Box::new(move |frame| {
            for statement in &leading_statements {
                statement(frame)?;
            }
            let result = last(frame);
            slots_to_release.iter().for_each(|&slot| frame.release(slot));
            result
        })
    }
}

/// Evaluates `operands` in order and passes the values to `consume`. Up to three operands need no
/// heap allocation.
#[inline]
fn with_evaluated_operands<T>(
    operands: &[CompiledExpr],
    frame: &mut Frame,
    consume: impl FnOnce(&mut Frame, &[Value]) -> EvalResult<T>,
) -> EvalResult<T> {
    let (single, pair, triple, allocated): (_, _, _, Vec<Value>);
    let values: &[Value] = match operands {
        [a] => {
            single = [a(frame)?];
            &single
        }
        [a, b] => {
            pair = [a(frame)?, b(frame)?];
            &pair
        }
        [a, b, c] => {
            triple = [a(frame)?, b(frame)?, c(frame)?];
            &triple
        }
        _ => {
            allocated = operands.iter().map(|operand| operand(frame)).collect::<EvalResult<_>>()?;
            &allocated
        }
    };
    consume(frame, values)
}

/// Returns the number of nodes in `expr`, which is the cost of one evaluation. Loop iterations and
/// calls are charged separately.
fn count_nodes(expr: &Expr) -> usize {
    let mut node_count = 0;
    expr.walk(&mut |_| node_count += 1);
    node_count
}
