//! Prints declarations and transitions.

use super::expr::{
    find_leftmost_expr, format_block, format_covers, format_expr, format_expr_before_brace,
    format_parenthesized, format_type,
};
use super::literal::{format_name, format_string};
use super::{
    INDENT, MAX_LINE_WIDTH, format_braced_list, format_multiline_braces, format_optional,
    join_formatted,
};
use crate::syntax::ast::*;
use crate::syntax::token::Keyword;
use std::mem::discriminant;

/// Formats `items`, with a blank line between items of different kinds, before a documented item,
/// and after an item that satisfies `needs_blank_line_after`, but never after a comment.
pub(super) fn format_items(items: &[Item]) -> String {
    let mut text = String::new();
    let mut previous: Option<&ItemKind> = None;
    for item in items {
        if let Some(previous) = previous {
            let is_new_group = discriminant(previous) != discriminant(&item.kind)
                || item.doc.is_some()
                || needs_blank_line_after(previous);
            text += if is_new_group && !matches!(previous, ItemKind::Comment(_)) {
                "\n\n"
            } else {
                "\n"
            };
        }
        text += &format_doc_comment(item.doc.as_deref());
        text += &format_declaration(&item.kind);
        previous = Some(&item.kind);
    }
    text
}

fn needs_blank_line_after(kind: &ItemKind) -> bool {
    use ItemKind::*;
    matches!(kind, Function(_) | Model(_) | Class(_) | Profile(_) | UseCase(_) | Collaboration(_))
}

fn format_comment(marker: &str, text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    join_formatted(text.split(['\n', '\r']), "\n", |line| {
        format!("{marker} {line}").trim_end().to_owned()
    })
}

fn format_doc_comment(text: Option<&str>) -> String {
    format_optional("", text, |text| format_comment("///", text) + "\n")
}

fn format_declaration(kind: &ItemKind) -> String {
    match kind {
        ItemKind::Use(path) => format!("use {}", format_string(&path.text)),
        ItemKind::Const(constant) => {
            format!(
                "const {}{} = {}",
                constant.name.text,
                format_optional(": ", constant.ty.as_ref(), format_type),
                format_expr(&constant.value)
            )
        }
        ItemKind::Variable(ast_variable) => format_variable(ast_variable),
        ItemKind::Function(function) => {
            let result = format_optional(" -> ", function.result.as_ref(), format_type);
            format!(
                "fn {}({}){result} {}",
                function.name.text,
                join_formatted(&function.parameters, ", ", format_field),
                format_block(&function.body)
            )
        }
        ItemKind::Enum(ast_enum) => {
            format!(
                "enum {} {}",
                ast_enum.name.text,
                format_braced_list(
                    ast_enum.variants.iter().map(|variant| format_name(variant).into()),
                    ", "
                )
            )
        }
        ItemKind::Record(ast_record) => format!(
            "record {} {}",
            ast_record.name.text,
            format_braced_list(ast_record.fields.iter().map(format_field), ", ")
        ),
        ItemKind::Model(model) => {
            format!(
                "model {} {}",
                format_name(&model.name),
                format_multiline_braces(&format_items(&model.items))
            )
        }
        ItemKind::Class(class) => {
            format!(
                "class {} {}",
                format_name(&class.name),
                format_multiline_braces(&format_items(&class.items))
            )
        }
        ItemKind::States(state_list) => format_states(state_list),
        ItemKind::Transition(ast_transition) => format_transition(ast_transition),
        ItemKind::Profile(ast_profile) => format_profile(ast_profile),
        ItemKind::UseCase(ast_use_case) => format_use_case(ast_use_case),
        ItemKind::Collaboration(collaboration) => format!(
            "collaboration {} {}",
            format_name(&collaboration.name),
            format_members(&collaboration.members)
        ),
        ItemKind::Comment(text) => format_comment("//", text),
        ItemKind::Error => "// error".to_owned(),
    }
}

fn format_field(field: &Field) -> String {
    format!("{}: {}", field.name.text, format_type(&field.ty))
}

fn format_variable(variable: &Variable) -> String {
    let role = match variable.role {
        Role::Var => "var",
        Role::Input => "input",
        Role::Output => "output",
        Role::Observed => "observed",
    };
    let annotation = format_optional(": ", variable.ty.as_ref(), format_type);
    let is_type = |name: &str| annotation.trim_end_matches('?').strip_prefix(": ") == Some(name);
    let takes_distribution = matches!(variable.role, Role::Input | Role::Observed);
    let initial =
        format_optional(" = ", variable.initial.as_ref(), |initial| match &initial.kind {
            ExprKind::Record(name, _) if is_type(&name.text) => format_expr(initial),
            ExprKind::Name(name) if is_type(name) => format_parenthesized(initial),
            _ if takes_distribution => format_expr_before_brace(initial),
            _ if variable.distribution.is_some() => format_parenthesized(initial),
            _ => format_expr(initial),
        });
    format!("{role} {}{annotation}{initial}", variable.name.text)
        + &format_optional(" ", variable.distribution.as_ref(), format_distribution)
        + &format_optional(" within ", variable.tolerance.as_ref(), format_expr_before_brace)
        + &format_optional(" ", variable.held, |_| "held")
}

fn format_distribution(ast_distribution: &Distribution) -> String {
    let entries = ast_distribution.entries.iter().map(|entry| match entry {
        DistributionEntry::Class(ast_class) => format_class(ast_class),
        DistributionEntry::Field(field, classes) => {
            format!("{} {}", field.text, format_distribution(classes))
        }
    });
    format_braced_list(entries, ", ")
}

fn format_class(class: &Class) -> String {
    let Sample { value, truncation } = &class.sample;
    let looks_like_field = matches!(
        find_leftmost_expr(value),
        ExprKind::Record(..) | ExprKind::Map(_) | ExprKind::Block(_)
    );
    let value = match &class.name {
        Some(label) => format!("{}: {}", format_name(label), format_expr(value)),
        None if looks_like_field => format_parenthesized(value),
        None => format_expr(value),
    };
    value
        + &format_optional(" in ", truncation.as_ref(), format_expr)
        + &format_optional(" @ ", class.probability.as_ref(), format_expr)
}

/// Formats a `state` declaration, wrapped at `MAX_LINE_WIDTH`.
fn format_states(state_list: &[State]) -> String {
    let mut text = String::from("state");
    let mut column = text.len();
    let mut line_break = String::from("\n");
    for (index, declared_state) in state_list.iter().enumerate() {
        let state_text = format_state(declared_state);
        let width = state_text.chars().count() + ", ".len();
        text += if index > 0 { "," } else { "" };
        if index > 0 && column + width > MAX_LINE_WIDTH {
            line_break = format!("\n{INDENT}");
            text += &line_break;
            column = INDENT.len();
        } else {
            text.push(' ');
        }
        text += &state_text.replace('\n', &line_break);
        column += width;
    }
    text
}

fn format_state(state: &State) -> String {
    let mut text = format_name(&state.name).into_owned();
    let Some(body) = &state.body else { return text };
    if !body.models.is_empty() {
        text += &format!(" = {}", join_formatted(&body.models, " | ", format_name));
    }
    if !body.clauses.is_empty() || body.models.is_empty() {
        let clauses = body.clauses.iter().filter_map(|clause| match clause {
            StateClause::Entry(action) => Some(format!("entry {}", format_block(action))),
            StateClause::Exit(action) => Some(format!("exit {}", format_block(action))),
            StateClause::Invariant(condition) => {
                Some(format!("invariant {}", format_expr(condition)))
            }
            StateClause::Covers(requirements) => format_covers(requirements),
        });
        text += &format!(" {}", format_braced_list(clauses, "; "));
    }
    text
}

fn format_transition(transition: &Transition) -> String {
    // Without a following `->` or `on`, a state named like a keyword would parse as that keyword.
    let is_bare = transition.target.is_none() && transition.event.is_none();
    let sources = join_formatted(&transition.sources, ", ", |source| match source {
        Source::State(state) if is_bare && Keyword::from_word(&state.text).is_some() => {
            format_string(&state.text).into()
        }
        Source::State(state) => format_name(state),
        Source::AnyState(_) => "*".into(),
        Source::Within(state) => format_name(state) + ".*",
    });
    sources
        + &format_optional(" -> ", transition.target.as_ref(), format_name)
        + &format_optional(" on ", transition.event.as_ref(), format_event)
        + &format_optional("", transition.clauses.as_deref(), format_clauses)
}

fn format_event(event: &Event) -> String {
    let arguments = join_formatted(&event.arguments, ", ", |argument| match argument {
        Argument::Named(input, classes) => format!(
            "{}{}",
            format_name(input),
            format_optional(" ", classes.as_ref(), format_distribution)
        ),
        Argument::Computed(label, value) => {
            format!("{} = {}", format_name(label), format_expr(value))
        }
    });
    if arguments.is_empty() {
        format_name(&event.name).into_owned()
    } else {
        format!("{}({arguments})", format_name(&event.name))
    }
}

fn format_clauses(ast_clauses: &Clauses) -> String {
    let guard = format_optional(" ", ast_clauses.guard.as_ref(), |guard| match guard {
        Guard::When(condition) => format!("when {}", format_expr_before_brace(condition)),
        Guard::Else(_) => "else".to_owned(),
    });
    let branches = join_formatted(&ast_clauses.branches, "\n", |branch| {
        format!("-> {}{}", format_name(&branch.target), format_clauses(&branch.clauses))
    });
    format_optional(" ", ast_clauses.urgent, |_| "urgent")
        + &guard
        + &format_optional(" @ ", ast_clauses.probability.as_ref(), format_expr_before_brace)
        + &format_optional(" after ", ast_clauses.after.as_ref(), |delay| {
            format_expr_before_brace(&delay.value)
                + &format_optional(" in ", delay.truncation.as_ref(), format_expr_before_brace)
        })
        + &format_optional(" ", format_covers(&ast_clauses.covers), |covers| covers)
        + &format_optional(" ", ast_clauses.action.as_ref(), format_block)
        + &format_optional(" ", ast_clauses.branches.first(), |_| {
            format_multiline_braces(&branches)
        })
}

fn format_profile(profile: &Profile) -> String {
    let base = format_optional(" = ", profile.base.as_ref(), |base| {
        let arguments = join_formatted(&base.arguments, ", ", |(option, value)| {
            format!("{} = {}", option.text, format_expr(value))
        });
        if arguments.is_empty() {
            format_name(&base.name).into_owned()
        } else {
            format!("{}({arguments})", format_name(&base.name))
        }
    });
    let entries = join_formatted(&profile.entries, "\n", |entry| match entry {
        ProfileEntry::Transition(ast_override) => format_transition_override(ast_override),
        ProfileEntry::Input(input, classes) => {
            format!("{} {}", format_path(input), format_distribution(classes))
        }
        ProfileEntry::UseCase(use_case, probability) => {
            format!("usecase {} @ {}", format_name(use_case), format_expr_before_brace(probability))
        }
    });
    format!("profile {}{base} {}", format_name(&profile.name), format_multiline_braces(&entries))
}

fn format_path(path: &Path) -> String {
    join_formatted(path, ".", format_name)
}

fn format_ordinal(ordinal: Option<u32>) -> String {
    format_optional(" #", ordinal, |ordinal| ordinal.to_string())
}

fn format_transition_override(entry: &TransitionOverride) -> String {
    let source = match (entry.asynchronous, entry.source.is_empty()) {
        (true, true) => "*".to_owned(),
        (true, false) => format_path(&entry.source) + ".*",
        (false, _) => format_path(&entry.source),
    };
    let branches = join_formatted(&entry.branches, "\n", |branch| {
        format!(
            "-> {}{} @ {}",
            format_path(&branch.target),
            format_ordinal(branch.ordinal),
            format_expr_before_brace(&branch.probability)
        )
    });
    source
        + &format_optional(" -> ", entry.target.as_ref(), format_path)
        + &format_optional(" on ", entry.event.as_ref(), format_name)
        + &format_ordinal(entry.ordinal)
        + &format_optional(" @ ", entry.probability.as_ref(), format_expr_before_brace)
        + &format_optional(" ", entry.branches.first(), |_| format_multiline_braces(&branches))
}

fn format_use_case(use_case: &UseCase) -> String {
    let clauses = join_formatted(&use_case.clauses, "\n", |clause| match clause {
        UseCaseClause::GivenText(text) => format!("given {}", format_string(&text.text)),
        UseCaseClause::Given(action) => format!("given {}", format_block(action)),
        UseCaseClause::Ensures(condition) => format!("ensures {}", format_expr(condition)),
        UseCaseClause::Within(time_limit) => format!("within {}", format_expr(time_limit)),
    });
    format!("usecase {} = {}", format_name(&use_case.name), format_name(&use_case.model))
        + &format_optional(" @ ", use_case.probability.as_ref(), format_expr_before_brace)
        + &format_optional(" ", use_case.clauses.first(), |_| format_multiline_braces(&clauses))
}

fn format_members(ast_members: &[Member]) -> String {
    format_multiline_braces(&join_formatted(ast_members, "\n", |member| {
        let text = match &member.kind {
            MemberKind::Item(kind) => format_declaration(kind),
            MemberKind::Object(object, class) => format!(
                "object {}{}",
                format_name(object),
                format_optional(": ", class.as_ref(), format_name)
            ),
            MemberKind::Message(ast_message) => format_message(ast_message),
            MemberKind::Repeat(count, body) => {
                format!("repeat {} {}", format_expr_before_brace(count), format_members(body))
            }
        };
        format_doc_comment(member.doc.as_deref()) + &text
    }))
}

fn format_message(message: &Message) -> String {
    let signal = if message.signal { "signal " } else { "" };
    let sender =
        format_optional("", message.sender.as_ref(), |sender| format_name(sender) + " -> ");
    let condition = format_optional(" when ", message.condition.as_ref(), format_expr_before_brace);
    format!(
        "{signal}{sender}{}.{}{condition}",
        format_name(&message.receiver),
        format_event(&message.event)
    )
}
