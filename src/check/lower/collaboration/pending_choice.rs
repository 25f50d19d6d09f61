//! A builder for the choices of a collaboration's graph.

use crate::check::typeck::ir_builder::make_statement;
use crate::check::typeck::operator::join_conditions;
use crate::ir::*;
use crate::source::Span;

/// A choice to add, with the probability of each of its branches.
pub struct PendingChoice {
    pub from: StateId,
    pub role: TransitionRole,
    pub pool: Pool,
    pub probability: f64,
    pub event: Option<EventId>,
    pub detail: ChoiceDetail,
    pub is_fork: bool,
    pub branches: Vec<(Transition, f64)>,
    pub span: Span,
}

impl PendingChoice {
    pub fn new(from: StateId, target: StateId, role: TransitionRole, span: Span) -> PendingChoice {
        let transition =
            Transition { choice: ChoiceId(0), target, pool: Pool::Ordinary, detail: None, span };
        PendingChoice {
            from,
            role,
            pool: Pool::Ordinary,
            probability: 1.0,
            event: None,
            detail: ChoiceDetail::default(),
            is_fork: false,
            branches: vec![(transition, 1.0)],
            span,
        }
    }

    pub fn with_guard(mut self, guard: Expr) -> PendingChoice {
        self.detail.guard = Some(guard);
        self
    }

    /// Builds the conjunction of the guard and the [`ChoiceDetail::nonempty_guards`].
    pub fn build_enabled_condition(&self, span: Span) -> Expr {
        let conditions = self.detail.guard.iter().chain(&self.detail.nonempty_guards);
        join_conditions(Operator::And, conditions.cloned().collect(), span)
    }

    pub fn into_else(self) -> PendingChoice {
        PendingChoice { pool: Pool::Else, ..self }
    }

    pub fn with_action(mut self, action: Option<Expr>) -> PendingChoice {
        self.branches[0].0.detail = action.map(|action| {
            Box::new(TransitionDetail { action: Some(action), ..TransitionDetail::default() })
        });
        self
    }
}

pub fn make_assignment(variable: VariableId, value: Expr) -> Expr {
    let (place, span) =
        (Place { root: PlaceRoot::Variable(variable), path: Vec::new() }, value.span);
    make_statement(ExprKind::Assign(place.into(), value.into()), span)
}
