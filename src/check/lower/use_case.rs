//! Lowers use cases: a root model with its preconditions, postconditions and time limit.

use super::items::{FileItem, LoweredItems, LoweredUseCase};
use crate::check::Checker;
use crate::check::resolve::context::ContextKind;
use crate::check::resolve::scope::TOP_LEVEL_SCOPE;
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::typeck::ir_builder::make_statement;
use crate::ir::{self, ExprKind, Postcondition, Type};
use crate::syntax::ast::{self, UseCaseClause};
use crate::syntax::{print_block, print_expr};

/// Formats the statements of `block` on one line, without the outer braces.
fn format_block_inline(block: &ast::Block) -> String {
    let text = print_block(block);
    let body = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let lines: Vec<&str> = body.unwrap_or(&text).trim().lines().map(str::trim).collect();
    lines.join("; ").replace("{; ", "{ ").replace("; }", " }")
}

impl Checker {
    /// Lowers the use cases among `items`.
    pub fn lower_use_cases(
        &mut self,
        items: &[FileItem],
        lowered_items: &LoweredItems,
    ) -> Vec<LoweredUseCase> {
        let ast_use_cases = items.iter().filter_map(|FileItem { file, item }| match &item.kind {
            ast::ItemKind::UseCase(use_case) => Some((*file, item, use_case)),
            _ => None,
        });
        self.check_unique_names(
            "use case",
            ast_use_cases.clone().map(|(_, _, use_case)| &use_case.name),
        );
        let lower = |(file, item, use_case): (usize, &ast::Item, &ast::UseCase)| {
            let detail = || format!("usecase {} = {}", use_case.name.text, use_case.model.text);
            self.index.define_item(SymbolKind::UseCase, &use_case.name, item, detail);
            let template = self.resolve_model(&use_case.model, &lowered_items.models);
            if let Some(template_index) = template {
                self.reject_collaboration(
                    &lowered_items.templates[template_index],
                    use_case.model.span,
                    "a use case",
                );
            }
            LoweredUseCase {
                ir: self.lower_use_case(
                    use_case,
                    template.map(|template_index| lowered_items.templates[template_index].scope),
                ),
                template,
                probability: self
                    .check_probability(use_case.probability.as_ref(), use_case.name.span),
                file,
            }
        };
        ast_use_cases.map(|(file, item, use_case)| (file, item, &**use_case)).map(lower).collect()
    }

    /// Checks `given` in the top-level scope, and `ensures` in `scope`, the scope of the model.
    fn lower_use_case(&mut self, ast_use_case: &ast::UseCase, scope: Option<usize>) -> ir::UseCase {
        let mut use_case = ir::UseCase {
            name: ast_use_case.name.text.clone(),
            given: Vec::new(),
            setup: None,
            ensures: Vec::new(),
            within: None,
            span: ast_use_case.name.span,
        };
        let (mut setup, mut time_limit_span) = (Vec::new(), None);
        for clause in &ast_use_case.clauses {
            match clause {
                UseCaseClause::GivenText(text) => use_case.given.push(text.text.to_string()),
                UseCaseClause::Given(block) => {
                    use_case.given.push(format_block_inline(block));
                    setup.push(self.with_context(ContextKind::Setup, |checker| {
                        checker.check_block(block, &Type::unit())
                    }));
                }
                UseCaseClause::Ensures(condition) => {
                    use_case
                        .ensures
                        .extend(scope.map(|scope| self.lower_postcondition(condition, scope)));
                }
                UseCaseClause::Within(time_limit) => {
                    if let Some(first_span) = time_limit_span.replace(time_limit.span) {
                        self.report(crate::check::diagnostics::build_repeated_entry_error(
                            "`within`",
                            time_limit.span,
                            first_span,
                        ));
                    }
                    if let Some(value) =
                        self.evaluate_ast_constant(time_limit, &Type::Duration, "a time limit")
                    {
                        self.reject_negative(&value, "a time limit", time_limit.span);
                        use_case.within = value.as_i64();
                    }
                }
            }
        }
        use_case.setup =
            (!setup.is_empty()).then(|| make_statement(ExprKind::Block(setup), use_case.span));
        use_case
    }

    fn lower_postcondition(&mut self, ast_expr: &ast::Expr, scope: usize) -> Postcondition {
        self.context.scope = scope;
        let (text, condition) = match &ast_expr.kind {
            ast::ExprKind::String(text) => (text.to_string(), None),
            _ => (print_expr(ast_expr), Some(self.check_condition(ast_expr))),
        };
        self.context.scope = TOP_LEVEL_SCOPE;
        Postcondition { text, condition, span: ast_expr.span }
    }
}
