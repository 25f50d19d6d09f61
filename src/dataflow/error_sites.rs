//! Identifies the expressions whose values decide whether a step has a runtime error.

use crate::ir::*;
use crate::source::Span;
use rustc_hash::FxHashMap;

/// A set of error sites, keyed by span so that one site represents its copies in all instances of a
/// sub-model.
#[derive(Default)]
pub struct ErrorSites(FxHashMap<Span, ErrorDependence>);

/// What a runtime error depends on. A later variant includes the earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorDependence {
    /// Whether the expression, a divisor, is zero.
    IsZero,
    /// Every value that the expression reads.
    Value,
}

impl ErrorSites {
    /// Returns the site of a runtime error at `span`: the innermost enclosing invariant or fallible
    /// expression. `None` for other errors, such as a deadlock or an empty interval.
    pub fn from_error_span(model: &Model, span: Span) -> Option<ErrorSites> {
        let invariants = model.all_hooks().flat_map(|hooks| &hooks.invariants);
        let mut candidates: Vec<&Expr> = invariants.collect();
        for root in model.expressions() {
            root.walk(&mut |expr| candidates.extend(can_fail(model, expr).then_some(expr)));
        }
        let enclosing = candidates.into_iter().filter(|expr| expr.span.to(span) == expr.span);
        let innermost = enclosing.min_by_key(|expr| expr.span.end - expr.span.start)?;
        let mut sites = ErrorSites::default();
        match &innermost.kind {
            ExprKind::Apply(Operator::Divide | Operator::Remainder, operands) => {
                sites.insert(&operands[1], ErrorDependence::IsZero);
            }
            _ => sites.insert(innermost, ErrorDependence::Value),
        }
        (span != Span::DUMMY).then_some(sites)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, span: Span) -> Option<ErrorDependence> {
        self.0.get(&span).copied()
    }

    pub fn insert(&mut self, expr: &Expr, dependence: ErrorDependence) {
        self.insert_span(expr.span, dependence);
    }

    pub fn extend(&mut self, other: &ErrorSites) {
        for (&span, &dependence) in &other.0 {
            self.insert_span(span, dependence);
        }
    }

    pub fn includes(&self, other: &ErrorSites) -> bool {
        other.0.iter().all(|(&span, &dependence)| self.get(span) >= Some(dependence))
    }

    /// Indexed by function: whether it, or a function that it calls, contains a site.
    pub fn find_in_functions(&self, model: &Model) -> Vec<bool> {
        let mut has_site: Vec<bool> = Vec::new();
        for function in &model.functions {
            let mut contains_site = false;
            function.body.walk(&mut |expr| {
                contains_site |= self.0.contains_key(&expr.span)
                    || matches!(expr.kind, ExprKind::Call(id, _) if has_site[id.index()]);
            });
            has_site.push(contains_site);
        }
        has_site
    }

    fn insert_span(&mut self, span: Span, dependence: ErrorDependence) {
        let existing = self.0.entry(span).or_insert(dependence);
        *existing = dependence.max(*existing);
    }
}

/// Whether an expression's own operation fails for some operands. Its children are not examined.
pub fn can_fail(model: &Model, expr: &Expr) -> bool {
    use Operator::*;
    match &expr.kind {
        ExprKind::Apply(operator, operands) => match operator {
            Add | Subtract => expr.ty.is_number(),
            Min | Max => operands.len() == 1,
            ToInt | ToFloat if operands[0].ty == Type::String => true,
            ToInt => operands[0].ty == Type::Float,
            Multiply | Divide | Remainder | Negate | Abs | Clamp | Pow | Sqrt | Exp | Ln | Sum => {
                true
            }
            Unwrap | Index | Slice | IndexOf | LastIndexOf | First | Last | Repeat => true,
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual | Not | And | Or => {
                false
            }
            Sin | Cos | Floor | Ceil | Round | ToFloat | ToString | Widen | OrElse => false,
            MakeTuple | MakeList | MakeMap | Get | Len | Contains | Count | Keys | Values => false,
            Sorted | Reversed | Join | Split | Replace | StartsWith | EndsWith => false,
            Upper | Lower | Trim => false,
        },
        ExprKind::Assign(place, _) => match place.path.split_last() {
            Some((last, path)) => {
                let is_list = || !matches!(find_type(model, place.root, path), Type::Map(_));
                path.iter().any(is_index) || is_index(last) && is_list()
            }
            None => false,
        },
        ExprKind::Mutate(place, mutation, _) => {
            place.path.iter().any(is_index)
                || match mutation {
                    Mutation::Pop | Mutation::Remove | Mutation::Truncate => true,
                    Mutation::Insert => {
                        !matches!(find_type(model, place.root, &place.path), Type::Map(_))
                    }
                    _ => false,
                }
        }
        _ => false,
    }
}

fn is_index(projection: &Projection) -> bool {
    matches!(projection, Projection::Index(_))
}

fn find_type<'m>(model: &'m Model, root: PlaceRoot, path: &[Projection]) -> &'m Type {
    let root_type = match root {
        PlaceRoot::Variable(id) => &model[id].ty,
        PlaceRoot::Local(id) => &model.locals[id.index()],
    };
    path.iter().fold(root_type, |ty, projection| match projection {
        Projection::Field(index) => ty.field_type(*index),
        Projection::Index(_) => ty.key_and_item_types().1,
    })
}
