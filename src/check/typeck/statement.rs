//! Type-checks and lowers blocks, `if`, loops and assignments.
//!
//! The unit type as a type hint means that the value is discarded.

use super::collection::{make_field_access, suggest_unwrapping};
use super::expr::{describe_type, is_error_expr, make_error_expr};
use super::ir_builder::{make_sequence, make_statement};
use super::operator::infer_operand_hint;
use crate::check::Checker;
use crate::check::diagnostics::{describe_role, format_operand_snippet, format_snippet};
use crate::check::resolve::context::ContextKind;
use crate::check::resolve::scope::BindingKind;
use crate::diagnostic::Diagnostic;
use crate::ir::{
    Expectation, ExpectationId, Expr, ExprKind, Id, Interval, Mutation, Operator, Place, PlaceRoot,
    Projection, Type,
};
use crate::source::Span;
use crate::syntax::ast::{self, BinaryOp, StatementKind, find_tail_expr};
use crate::syntax::print_expr;
use rustc_hash::FxHashSet;

fn has_side_effect(expr: &Expr) -> bool {
    let mut has_effect = false;
    expr.walk(&mut |subexpr| {
        has_effect |= matches!(subexpr.kind, ExprKind::Assign(..) | ExprKind::Mutate(..));
    });
    has_effect
}

/// Returns `true` if `expr` may modify a variable or local that `reader` reads.
fn may_modify_reads(expr: &Expr, reader: &Expr) -> bool {
    let (mut modified_roots, mut has_conflict) = (FxHashSet::default(), false);
    expr.walk(&mut |subexpr| {
        if let ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) = &subexpr.kind {
            modified_roots.insert(place.root);
        }
    });
    reader.walk(&mut |subexpr| match subexpr.kind {
        ExprKind::Variable(variable) => {
            has_conflict |= modified_roots.contains(&PlaceRoot::Variable(variable))
        }
        ExprKind::Local(local) => has_conflict |= modified_roots.contains(&PlaceRoot::Local(local)),
        _ => {}
    });
    has_conflict
}

fn returns_receiver_type(call: &Expr) -> bool {
    matches!(&call.kind, ExprKind::Apply(_, arguments) | ExprKind::Call(_, arguments) if arguments.first().is_some_and(|receiver| receiver.ty == call.ty))
}

/// The left side of an assignment.
enum AssignmentTarget {
    Ignored,
    /// The place is `None` after an error.
    Place(Option<Place>, Type, Span),
    Tuple(Vec<AssignmentTarget>),
}

impl AssignmentTarget {
    /// Returns the expected type of the assigned value, with [`Type::Unknown`] for each `_`.
    fn to_type_hint(&self) -> Type {
        match self {
            AssignmentTarget::Ignored => Type::Unknown,
            AssignmentTarget::Place(_, ty, _) => ty.clone(),
            AssignmentTarget::Tuple(targets) => {
                Type::Tuple(targets.iter().map(AssignmentTarget::to_type_hint).collect())
            }
        }
    }
}

impl Checker {
    pub fn check_action(&mut self, block: &ast::Block) -> Expr {
        self.with_context(ContextKind::Action, |checker| checker.check_block(block, &Type::unit()))
    }

    pub fn check_block(&mut self, block: &ast::Block, hint: &Type) -> Expr {
        self.with_local_scope(block.span, |checker| {
            let tail_expr = find_tail_expr(block).filter(|_| !hint.is_unit());
            let mut statements = Vec::with_capacity(block.statements.len());
            for ast_statement in
                &block.statements[..block.statements.len() - usize::from(tail_expr.is_some())]
            {
                checker.check_statement(ast_statement, &mut statements);
            }
            match tail_expr {
                Some(tail_expr) => make_sequence(statements, checker.check_expr(tail_expr, hint)),
                None => make_statement(ExprKind::Block(statements), block.span),
            }
        })
    }

    /// Appends a statement that stores `value` in a new local, and returns a read of that local.
    pub fn spill_to_local(&mut self, value: Expr, statements: &mut Vec<Expr>) -> Expr {
        let (local, span) = (self.allocate_local(value.ty.clone()), value.span);
        statements.push(make_statement(ExprKind::Let(local, Box::new(value)), span));
        self.make_local_expr(local, span)
    }

    fn check_statement(&mut self, ast_statement: &ast::Statement, statements: &mut Vec<Expr>) {
        let span = ast_statement.span;
        let lowered = match &ast_statement.kind {
            StatementKind::Let(pattern, ty, value) => {
                let name = match &pattern.kind {
                    ast::PatternKind::Name(name) => name.text.as_str(),
                    _ => "(…)",
                };
                let value = self.check_initializer(name, ty.as_ref(), value);
                return self.bind_irrefutable_pattern(pattern, value, BindingKind::Let, statements);
            }
            StatementKind::Assign(target, None, value) => {
                self.check_assignment(target, value, span)
            }
            StatementKind::Assign(target, Some(operator), value) => {
                self.check_compound_assignment(target, *operator, value, span)
            }
            StatementKind::For(pattern, items, body) => self.with_local_scope(span, |checker| {
                checker.check_for_loop(pattern, items, body, span)
            }),
            StatementKind::Expect(condition, covers) => {
                self.check_expect_statement(condition, covers, span)
            }
            StatementKind::Expr(expr) => self.check_expr_statement(expr),
        };
        statements.push(lowered);
    }

    /// Checks an expression whose value is discarded. It must have a side effect or the unit type.
    pub fn check_expr_statement(&mut self, ast_expr: &ast::Expr) -> Expr {
        let expr = self.check_expr(ast_expr, &Type::unit());
        if expr.ty.is_unit() {
            return expr;
        }
        if self.is_error_free(&expr) && !has_side_effect(&expr) {
            let hint = match &ast_expr.kind {
                ast::ExprKind::Binary(BinaryOp::Equal, left, right) => format!(
                    "to assign, write `{} = {}`; to check, write `expect {}`",
                    format_snippet(left),
                    format_snippet(right),
                    format_snippet(ast_expr)
                ),
                ast::ExprKind::Method(receiver, ..) if returns_receiver_type(&expr) => {
                    format!(
                        "keep its result: `{} = {}`",
                        format_snippet(receiver),
                        format_snippet(ast_expr)
                    )
                }
                _ => "assign its value to something, or remove it".to_owned(),
            };
            self.report(
                Diagnostic::error("this value is not used")
                    .label(ast_expr.span, "this changes nothing")
                    .hint(hint),
            );
        }
        make_statement(ExprKind::Block(vec![expr]), ast_expr.span)
    }

    /// Checks the branches of a `match` or an `if`. `check` receives the index of each branch and a
    /// callback that checks its body.
    pub fn check_branches(
        &mut self,
        ast_branches: &[&ast::Expr],
        hint: &Type,
        mut check: impl FnMut(&mut Checker, usize, &dyn Fn(&mut Checker) -> Expr) -> Expr,
    ) -> (Vec<Expr>, Type) {
        self.unify_types("the branches", ast_branches, hint, |checker, index, branch_hint| {
            check(checker, index, &|checker| {
                if hint.is_unit() {
                    checker.check_expr_statement(ast_branches[index])
                } else {
                    checker.check_expr(ast_branches[index], branch_hint)
                }
            })
        })
    }

    pub fn check_if_expr(&mut self, ast_expr: &ast::Expr, hint: &Type) -> Expr {
        let (mut conditions, mut blocks) = (Vec::new(), Vec::new());
        let mut else_branch = Some(ast_expr);
        while let Some(ast::ExprKind::If(condition, then, otherwise)) =
            else_branch.map(|expr| &expr.kind)
        {
            conditions.push(self.check_condition(condition));
            blocks.push(&**then);
            else_branch = otherwise.as_deref();
        }
        let (mut values, ty) = match else_branch {
            Some(otherwise) if !hint.is_unit() => self.check_if_values(&blocks, otherwise, hint),
            _ => {
                // `hint` is passed on so that, if a value is expected, the error is the missing
                // `else` and not an unused value in the block.
                let check_unit_block = |block: &&ast::Block| match self.check_block(block, hint) {
                    value if value.ty.is_unit() => value,
                    value => make_statement(ExprKind::Block(vec![value]), block.span),
                };
                let mut values: Vec<Expr> = blocks.iter().map(check_unit_block).collect();
                values.push(match else_branch {
                    Some(otherwise) => self.check_expr_statement(otherwise),
                    None => make_statement(ExprKind::Block(Vec::new()), ast_expr.span),
                });
                (values, Type::unit())
            }
        };
        let otherwise = values.pop().unwrap_or_else(|| make_error_expr(ast_expr.span));
        let cases = conditions.into_iter().zip(values).collect();
        Expr::new(ExprKind::Cases(cases, Box::new(otherwise)), ty, ast_expr.span)
    }

    /// Checks the branches of an `if` that has a value, and returns them with their common type.
    fn check_if_values(
        &mut self,
        blocks: &[&ast::Block],
        otherwise: &ast::Expr,
        hint: &Type,
    ) -> (Vec<Expr>, Type) {
        let placeholders: Vec<ast::Expr> = blocks
            .iter()
            .map(|block| ast::Expr { kind: ast::ExprKind::Error, span: block.span })
            .collect();
        let tails = blocks
            .iter()
            .zip(&placeholders)
            .map(|(block, placeholder)| find_tail_expr(block).unwrap_or(placeholder));
        let tails: Vec<&ast::Expr> = tails.chain([otherwise]).collect();
        self.unify_types("the branches", &tails, hint, |checker, index, hint| {
            match blocks.get(index) {
                Some(block) => checker.check_block(block, hint),
                None => checker.check_expr(otherwise, hint),
            }
        })
    }

    fn check_for_loop(
        &mut self,
        pattern: &ast::Pattern,
        iterable: &ast::Expr,
        body: &ast::Block,
        span: Span,
    ) -> Expr {
        let (range, items): (Option<Interval>, _) = match iterable.kind {
            ast::ExprKind::Range { .. } => {
                (self.lower_bounded_range(iterable, &Type::Int, Span::DUMMY), None)
            }
            _ => (None, Some(self.check_expr(iterable, &Type::Unknown))),
        };
        let item_type = match items.as_ref().map(|items| &items.ty) {
            None => Type::Int,
            Some(Type::List(item)) => (**item).clone(),
            Some(Type::Map(entry)) => Type::Tuple([entry.0.clone(), entry.1.clone()].into()),
            Some(Type::Unknown) => Type::Unknown,
            Some(ty) => self.report_expr_error(build_not_iterable_error(iterable, ty)).ty,
        };
        let mut statements = Vec::new();
        let local = match &pattern.kind {
            ast::PatternKind::Name(name) => self.bind_local(name, item_type, BindingKind::Pattern),
            _ => {
                let local = self.allocate_local(item_type);
                self.bind_irrefutable_pattern(
                    pattern,
                    self.make_local_expr(local, iterable.span),
                    BindingKind::Pattern,
                    &mut statements,
                );
                local
            }
        };
        let body = Box::new(make_sequence(statements, self.check_block(body, &Type::unit())));
        match (range, items) {
            (Some(range), _) => {
                make_statement(ExprKind::ForRange(local, Box::new(range), body), span)
            }
            (_, Some(items)) if self.symbols.declared_ir[local] != Type::Unknown => {
                make_statement(ExprKind::ForEach(local, Box::new(items), body), span)
            }
            _ if self.diagnostics.has_errors()
                || !self.context.unresolved_dependencies.is_empty() =>
            {
                make_error_expr(span)
            }
            _ => make_statement(ExprKind::Block(Vec::new()), span),
        }
    }

    fn check_expect_statement(
        &mut self,
        ast_expr: &ast::Expr,
        covers: &[ast::Name],
        span: Span,
    ) -> Expr {
        let condition = self.check_condition(ast_expr);
        if self.context.kind != ContextKind::Action {
            return self.report_expr_error(
                Diagnostic::error("`expect` is allowed only in an action")
                    .label(span, "this is not part of a step")
                    .hint("move it to a transition's action, or to `entry` or `exit`"),
            );
        }
        let expectation = Expectation {
            text: print_expr(ast_expr),
            covers: self.intern_requirements(covers),
            span: ast_expr.span,
        };
        let id = ExpectationId::from_index(self.symbols.declared_ir.expectations.len());
        self.symbols.declared_ir.expectations.push(expectation);
        make_statement(ExprKind::Expect(id, Box::new(condition)), span)
    }

    fn check_assignment(&mut self, target: &ast::Expr, ast_expr: &ast::Expr, span: Span) -> Expr {
        let target = self.check_assignment_target(target);
        let value = self.check_expr(ast_expr, &target.to_type_hint());
        let mut statements = Vec::new();
        self.lower_assignment(target, value, Some(ast_expr), &mut statements);
        match statements.len() {
            1 => Expr { span, ..statements.remove(0) },
            _ => make_statement(ExprKind::Block(statements), span),
        }
    }

    fn check_assignment_target(&mut self, ast_expr: &ast::Expr) -> AssignmentTarget {
        match &ast_expr.kind {
            ast::ExprKind::Name(name) if name == "_" => AssignmentTarget::Ignored,
            ast::ExprKind::Tuple(fields) => AssignmentTarget::Tuple(
                fields.iter().map(|field| self.check_assignment_target(field)).collect(),
            ),
            _ => {
                let expr = self.check_expr(ast_expr, &Type::Unknown);
                let ty = expr.ty.clone();
                AssignmentTarget::Place(self.convert_to_place(expr, ast_expr), ty, ast_expr.span)
            }
        }
    }

    fn lower_assignment(
        &mut self,
        assignment_target: AssignmentTarget,
        value: Expr,
        ast_expr: Option<&ast::Expr>,
        statements: &mut Vec<Expr>,
    ) {
        match assignment_target {
            AssignmentTarget::Ignored => {
                statements.push(make_statement(ExprKind::Block(vec![value]), Span::DUMMY))
            }
            AssignmentTarget::Place(None, _, span) => statements.push(make_error_expr(span)),
            AssignmentTarget::Place(Some(place), ty, span) => {
                let value = Box::new(self.coerce_expr(value, ast_expr, &ty, span));
                statements.push(make_statement(ExprKind::Assign(place.into(), value), span));
            }
            AssignmentTarget::Tuple(targets) => {
                let ast_fields = match ast_expr.map(|ast_expr| &ast_expr.kind) {
                    Some(ast::ExprKind::Tuple(ast_fields)) => ast_fields.as_slice(),
                    _ => &[],
                };
                let fields = self.split_tuple(value, targets.len(), statements);
                for (index, (target, mut field)) in targets.into_iter().zip(fields).enumerate() {
                    field.span =
                        ast_fields.get(index).map_or(field.span, |ast_field| ast_field.span);
                    self.lower_assignment(target, field, ast_fields.get(index), statements);
                }
            }
        }
    }

    /// Appends the evaluation of a tuple with `field_count` fields, and returns a read of each
    /// field.
    pub fn split_tuple(
        &mut self,
        tuple: Expr,
        field_count: usize,
        statements: &mut Vec<Expr>,
    ) -> Vec<Expr> {
        if !matches!(&tuple.ty, Type::Tuple(fields) if fields.len() == field_count) {
            if !is_error_expr(&tuple) {
                self.report(build_tuple_mismatch(&tuple, field_count));
            }
            statements.push(make_error_expr(tuple.span));
            return vec![make_error_expr(tuple.span); field_count];
        }
        let base = match tuple.kind {
            // The tuple is not built, but all its fields are evaluated before any is assigned.
            ExprKind::Apply(Operator::MakeTuple, fields) => {
                let spill_field = |field: Expr| match field.kind {
                    ExprKind::Constant(_) => field,
                    _ => self.spill_to_local(field, statements),
                };
                return fields.into_iter().map(spill_field).collect();
            }
            ExprKind::Constant(_) => tuple,
            _ => self.spill_to_local(tuple, statements),
        };
        (0..field_count).map(|index| make_field_access(base.clone(), index)).collect()
    }

    /// Checks `target += value` and the other compound assignments.
    fn check_compound_assignment(
        &mut self,
        target: &ast::Expr,
        operator: BinaryOp,
        ast_expr: &ast::Expr,
        span: Span,
    ) -> Expr {
        let mut current = self.check_expr(target, &Type::Unknown);
        let ty = current.ty.clone();
        let mut value = self.check_expr(ast_expr, &infer_operand_hint(ast_expr, &ty));
        let mut statements = Vec::new();
        // The value is evaluated first, as in `=`. Otherwise `xs[0] += xs.remove(0)` would read one
        // item and assign another.
        if may_modify_reads(&value, &current) || has_side_effect(&current) {
            value = self.spill_to_local(value, &mut statements);
        }
        self.hoist_index_effects(&mut current, &mut statements);
        let Some(place) = self.convert_to_place(current.clone(), target) else {
            return make_error_expr(span);
        };
        let mutation = if operator == BinaryOp::Add && matches!(ty, Type::String | Type::List(_)) {
            let suffix = self.coerce_expr(value, Some(ast_expr), &ty, target.span);
            ExprKind::Mutate(place.into(), Mutation::Extend, vec![suffix])
        } else {
            let result = self.apply_binary_operator(operator, [current, value], [target, ast_expr]);
            let result = self.coerce_expr(result, None, &ty, target.span);
            ExprKind::Assign(place.into(), result.into())
        };
        make_sequence(statements, make_statement(mutation, span))
    }

    /// Spills the indices of `place` that have side effects, so that it can be evaluated twice.
    fn hoist_index_effects(&mut self, place: &mut Expr, statements: &mut Vec<Expr>) {
        match &mut place.kind {
            ExprKind::Field(base, _) => self.hoist_index_effects(base, statements),
            ExprKind::Apply(Operator::Index, operands) => {
                self.hoist_index_effects(&mut operands[0], statements);
                if has_side_effect(&operands[1]) {
                    operands[1] = self.spill_to_local(operands[1].clone(), statements);
                }
            }
            _ => {}
        }
    }

    /// Converts a checked expression to an assignable place, and replaces the read of its root
    /// variable that checking recorded with a write. Returns `None` after an error.
    pub fn convert_to_place(&mut self, mut expr: Expr, ast_expr: &ast::Expr) -> Option<Place> {
        let mut path = Vec::new();
        let root = loop {
            expr = match expr.kind {
                _ if is_error_expr(&expr) => return None,
                ExprKind::Variable(variable) => break PlaceRoot::Variable(variable),
                ExprKind::Local(local) => break PlaceRoot::Local(local),
                ExprKind::Field(base, field_index) => {
                    path.push(Projection::Field(field_index));
                    *base
                }
                ExprKind::Apply(Operator::Index, mut operands)
                    if operands[0].ty != Type::String =>
                {
                    path.extend(operands.pop().map(Projection::Index));
                    operands.pop()?
                }
                _ => {
                    self.report(build_immutable_error(&expr, ast_expr));
                    return None;
                }
            };
        };
        if let PlaceRoot::Variable(variable) = root {
            let usage = &mut self.symbols.variable_usage[variable.index()];
            usage.read_count = usage.read_count.saturating_sub(1);
            usage.first_write.get_or_insert(ast_expr.span);
            if self.context.kind == ContextKind::Query {
                let declaration = &self.symbols.declared_ir[variable];
                let (role_name, name) = (describe_role(declaration.role), &declaration.name);
                self.report(
                    Diagnostic::error(format!("{role_name} `{name}` cannot be changed here"))
                        .label(ast_expr.span, "only an action can change it")
                        .hint("move the change to a transition's action, or to `entry` or `exit`"),
                );
            }
        }
        path.reverse();
        Some(Place { root, path })
    }

    pub fn record_variable_read(&mut self, place: &Place) {
        if let PlaceRoot::Variable(variable) = place.root {
            self.symbols.variable_usage[variable.index()].read_count += 1;
        }
    }
}

fn build_not_iterable_error(ast_expr: &ast::Expr, ty: &Type) -> Diagnostic {
    let mut error = Diagnostic::error(format!("`for` cannot iterate over {}", describe_type(ty)))
        .label(ast_expr.span, "this is not a range, a list or a map");
    error.hints.extend(match ty {
        Type::Int => Some(format!("write a range: `0..{}`", format_operand_snippet(ast_expr))),
        Type::String => {
            Some(format!("iterate over `0..{}.len()`", format_operand_snippet(ast_expr)))
        }
        _ => suggest_unwrapping(ast_expr, ty),
    });
    error
}

pub fn build_tuple_mismatch(value: &Expr, field_count: usize) -> Diagnostic {
    let actual = describe_type(&value.ty);
    Diagnostic::error(format!("expected a tuple of {field_count}, found {actual}"))
        .label(value.span, format!("this is {actual}"))
}

fn build_immutable_error(root: &Expr, ast_expr: &ast::Expr) -> Diagnostic {
    let (label, hint) = match root.kind {
        ExprKind::Constant(_) => ("this is constant", "to change it, declare it with `var`"),
        ExprKind::Now => ("this is the clock", "time passes with `after`"),
        ExprKind::Apply(Operator::Index, _) => {
            ("this is part of a string", "build a new string from slices")
        }
        _ => ("this is a copy", "put it in a `let`, change that, and assign it back"),
    };
    Diagnostic::error(format!("`{}` cannot be changed", format_snippet(ast_expr)))
        .label(ast_expr.span, label)
        .hint(hint)
}
