//! Lists the outgoing choices of the current states, and explains why a choice is disabled.

use super::stepping::build_test_ended_error;
use super::{CommandResult, Session, append_line};
use crate::eval::EvalResult;
use crate::interp::{DisabledReason, Machine, Move};
use crate::ir::*;
use crate::source::{Sources, Span};
use crate::text::collapse_lines;
use crate::text::format_percent;

/// An outgoing choice of a current state. `take` numbers these from 1.
#[derive(Clone, Copy)]
pub(super) struct OutgoingChoice {
    pub choice: ChoiceId,
    /// `None` if the choice is disabled.
    pub enabled_move: Option<Move>,
}

impl Session {
    pub(super) fn print_transitions(&mut self, _: &str, out: &mut String) -> CommandResult {
        self.with_machine(|machine, parts| {
            let model = machine.model();
            for (index, outgoing) in list_outgoing_choices(machine)?.into_iter().enumerate() {
                let probability = outgoing
                    .enabled_move
                    .map_or("–".into(), |enabled_move| format_percent(enabled_move.probability));
                append_line(
                    out,
                    format!(
                        "{:3}  {probability:>7}  {}",
                        index + 1,
                        describe_choice(model, outgoing.choice, parts.sources)
                    ),
                );
                for branch in model[outgoing.choice]
                    .transitions
                    .iter()
                    .filter(|_| model[outgoing.choice].is_fork)
                {
                    let Transition { target, pool, .. } = model[branch];
                    let condition = format_condition(model[branch].guard(), pool, parts.sources);
                    append_line(
                        out,
                        format!("{:16}-> {}{condition}", "", model.state_name(target)),
                    );
                }
                if outgoing.enabled_move.is_none() {
                    append_line(
                        out,
                        format!(
                            "{:16}disabled: {}",
                            "",
                            explain_disabled_choice(machine, outgoing.choice, parts.sources)?
                        ),
                    );
                }
            }
            Ok(())
        })
    }
}

pub(super) fn list_outgoing_choices(machine: &mut Machine) -> CommandResult<Vec<OutgoingChoice>> {
    if machine.has_ended() {
        return Err(build_test_ended_error());
    }
    let mut moves = Vec::new();
    // A deadlock has no moves, but the disabled choices must still be listed. A runtime error in a
    // guard is raised again by `explain_disabled_choice`.
    if machine.list_moves(&mut moves).is_err() {
        moves.clear();
    }
    let moves_by_choice: rustc_hash::FxHashMap<ChoiceId, Move> =
        moves.iter().map(|&enabled_move| (enabled_move.choice, enabled_move)).collect();
    let states: Vec<StateId> = machine.states().collect();
    let choices = states.iter().rev().flat_map(|&state| machine.model().outgoing_choices(state));
    let mut outgoing_choices: Vec<OutgoingChoice> = choices
        .map(|choice| OutgoingChoice {
            choice,
            enabled_move: moves_by_choice.get(&choice).copied(),
        })
        .collect();
    let model = machine.model();
    outgoing_choices.sort_by_key(|outgoing| {
        (
            model[outgoing.choice].is_asynchronous(),
            model[model[outgoing.choice].instance].region == RegionId(0),
            outgoing.choice,
        )
    });
    Ok(outgoing_choices)
}

/// Returns the reason why `choice` is disabled, with the values that its false guard reads.
pub(super) fn explain_disabled_choice(
    machine: &mut Machine,
    choice: ChoiceId,
    sources: &Sources,
) -> EvalResult<String> {
    let model = machine.model();
    Ok(match machine.find_disabled_reason(choice)? {
        DisabledReason::EmptyCollection(collection) => {
            format!("`{}` is empty", format_source_line(sources, collection.span))
        }
        DisabledReason::Guard(guard) => {
            let mut values: Vec<String> = guard
                .read_variables()
                .into_iter()
                .map(|id| {
                    format!(
                        "{} = {}",
                        model[id].name,
                        machine.get(id).display(&model[id].ty).to_truncated_string()
                    )
                })
                .collect();
            let mut reads_clock = false;
            guard.walk(&mut |expr| reads_clock |= matches!(expr.kind, ExprKind::Now));
            values.extend(reads_clock.then(|| {
                format!("now = {}", Value::Duration(machine.now()).display(&Type::Duration))
            }));
            let separator = if values.is_empty() { "" } else { ", with " };
            format!(
                "`{}` is false{separator}{}",
                format_source_line(sources, guard.span),
                values.join(", ")
            )
        }
        DisabledReason::LowerPriority => match model[choice].source {
            ChoiceSource::State(state) if model[state].and_state.is_some() => {
                "its regions have not all ended".into()
            }
            _ if model[choice].pool == Pool::Else => "another transition is enabled".into(),
            _ => "a decision or an urgent transition has priority".into(),
        },
    })
}

fn describe_choice(model: &Model, id: ChoiceId, sources: &Sources) -> String {
    let choice = &model[id];
    let mut text = match (model.event_name(id), choice.is_fork) {
        (_, false) => model.transition_name(choice.transitions.get(0)),
        (Some(event), true) => format!("{} on {event}", model.source_name(choice.source)),
        (None, true) => model.source_name(choice.source),
    };
    let input_names: Vec<&str> =
        choice.draws().map(|draw| model[draw.variable].name.as_str()).collect();
    if !input_names.is_empty() {
        text += &format!("({})", input_names.join(", "));
    }
    (text + &format_condition(choice.guard(), choice.pool, sources)).replace(char::is_control, " ")
}

fn format_condition(guard: Option<&Expr>, pool: Pool, sources: &Sources) -> String {
    let guard_text = guard
        .map(|guard| format!(" when {}", format_source_line(sources, guard.span)))
        .unwrap_or_default();
    match pool {
        Pool::Urgent => format!(" urgent{guard_text}"),
        Pool::Ordinary => guard_text,
        Pool::Else => " else".into(),
    }
}

/// Returns the source text of `span`, joined into one line.
fn format_source_line(sources: &Sources, span: Span) -> String {
    collapse_lines(sources.text(span))
}
