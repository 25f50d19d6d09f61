//! Lowers each history state to a choice on a variable that holds the name of the last state
//! entered.

use super::CopyBudget;
use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, StateId, StateKind};
use crate::import::names::NameAllocator;
use crate::import::script::{Expr, ExprKind, Statement, VariableScope};
use crate::source::Span;
use crate::syntax::ast::BinaryOp;
use compact_str::format_compact;

pub fn expand_history_states(chart: &mut Chart) -> Result<(), Diagnostic> {
    let is_history = |&id: &StateId| chart[id].is_history();
    let histories: Vec<_> = (0..chart.states.len()).filter(is_history).collect();
    if histories.is_empty() {
        return Ok(());
    }
    let (children, outgoing) = (chart.collect_children(), chart.collect_outgoing());
    let mut budget = CopyBudget::default();
    let mut incoming = vec![Vec::new(); chart.states.len()];
    for (index, transition) in chart.transitions.iter().enumerate() {
        incoming[transition.to].push(index);
    }
    for &history in &histories {
        let (region, span) = (chart[history].parent, chart[history].span);
        let name = format_compact!("{}_last", chart[region].name);
        let history_variable =
            chart.variables.intern(VariableScope::History(history), &name, Span::DUMMY);
        let mut state_names = NameAllocator::for_states();
        let resumable_states = collect_resumable_states(chart, history, &children)?;
        budget.charge(resumable_states.len(), span)?;
        for state in resumable_states {
            let state_name =
                Expr::from(ExprKind::String(state_names.allocate_unique(&chart[state].name)));
            chart[state].entry.push(Statement::Assign(history_variable, state_name.clone()));
            let guard = Expr::binary(BinaryOp::Equal, Expr::variable(history_variable), state_name);
            chart.add_transition(history, state, span).guard = Some(guard);
        }
        for &default_index in &outgoing[history] {
            chart.transitions[default_index].is_else = true;
        }
        // In UML, reaching the final state of a region clears its history.
        if let Some(final_state) = chart[region].final_state.filter(|_| !chart.uses_scxml_semantics)
        {
            budget.charge(incoming[final_state].len(), span)?;
            for &index in &incoming[final_state] {
                let empty_name = ExprKind::String("".into()).into();
                chart.transitions[index]
                    .action
                    .push(Statement::Assign(history_variable, empty_name));
            }
        }
    }
    for history in histories {
        chart[history].kind = StateKind::Transient;
    }
    Ok(())
}

fn collect_resumable_states(
    chart: &Chart,
    history: StateId,
    children: &[Vec<StateId>],
) -> Result<Vec<StateId>, Diagnostic> {
    let is_deep = chart[history].kind == StateKind::DeepHistory;
    let (mut resumable_states, mut stack) = (Vec::new(), vec![chart[history].parent]);
    while let Some(region) = stack.pop() {
        for &child in &children[region] {
            let state = &chart[child];
            match state.kind {
                StateKind::Composite if is_deep && state.is_parallel() => {
                    let message = "cannot translate a deep history of a parallel state";
                    return Err(Diagnostic::error(message)
                        .label(chart[history].span, "")
                        .label(state.span, "its regions always start at their initial states"));
                }
                StateKind::Composite if is_deep => stack.extend(&state.regions),
                StateKind::Composite | StateKind::Simple => resumable_states.push(child),
                // SCXML's `<final>` is resumed like any other state.
                StateKind::Transient if chart.uses_scxml_semantics => resumable_states.push(child),
                _ => {}
            }
        }
    }
    Ok(resumable_states)
}
