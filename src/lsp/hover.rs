//! Handles hover requests: shows a symbol's type and documentation, and the probability of the
//! transition or class at the position.

use super::workspace::Workspace;
use super::{RequestResult, positions};
use crate::ir::*;
use crate::text::format_percent;
use gen_lsp_types::{Contents, Hover, MarkupContent, MarkupKind, TextDocumentPositionParams};
use indexmap::IndexSet;

/// The maximum number of probabilities in one hover. One line can declare many transitions: from
/// several source states, and in several instances of its model.
const MAX_PROBABILITY_PARAGRAPHS: usize = 6;

pub(super) fn build_hover(
    workspace: &mut Workspace,
    params: TextDocumentPositionParams,
) -> RequestResult<Option<Hover>> {
    let (analysis, offset) = workspace.resolve_position(&params)?;
    let hovered_symbol = analysis.checked.index.find_symbol_at(offset);
    let mut paragraphs = Vec::new();
    if let Some((_, symbol)) = hovered_symbol {
        paragraphs.push(format!("```mtl\n{}\n```", symbol.detail.replace("```", "'''")));
        paragraphs.extend(symbol.doc.as_deref().map(String::from));
    }
    if let Some(model) = &analysis.checked.model {
        paragraphs.extend(
            describe_probabilities(model, offset).into_iter().take(MAX_PROBABILITY_PARAGRAPHS),
        );
    }
    Ok((!paragraphs.is_empty()).then(|| Hover {
        contents: Contents::MarkupContent(MarkupContent {
            kind: MarkupKind::Markdown,
            value: paragraphs.join("\n\n"),
        }),
        range: hovered_symbol.map(|(span, _)| positions::to_lsp_range(analysis.root(), span)),
    }))
}

/// Describes the default profile's probability of each choice, branch and class declared at
/// `offset`.
fn describe_probabilities(model: &Model, offset: u32) -> IndexSet<String> {
    let profile = &model.default_profile;
    let choices = model
        .choice_ids()
        .filter(|&id| model[id].span.contains(offset))
        .take(MAX_PROBABILITY_PARAGRAPHS);
    let branches = model
        .transition_ids()
        .filter(|&id| model[model[id].choice].is_fork && model[id].span.contains(offset));
    let branch_paragraphs = branches.take(MAX_PROBABILITY_PARAGRAPHS).map(|branch| {
        let probability = format_percent(profile.branches[branch.index()]);
        format!(
            "This branch has **{probability}** of its pool, renormalized over the branches whose guards hold."
        )
    });
    let class_paragraphs = model
        .class_ids()
        .filter(|&id| {
            model[id].span.contains(offset) && model[id].span != model[model[id].variable].span
        })
        .map(|class| {
            format!(
                "{} is drawn with probability **{}**.",
                format_markdown_code(&model[class].name),
                format_percent(profile.classes[class.index()])
            )
        });
    choices
        .map(|choice| describe_choice(model, choice))
        .chain(branch_paragraphs)
        .chain(class_paragraphs.take(MAX_PROBABILITY_PARAGRAPHS))
        .collect()
}

fn describe_choice(model: &Model, id: ChoiceId) -> String {
    let declared_probability = |choice: ChoiceId| model.default_profile.choices[choice.index()];
    let (choice, source_name) =
        (&model[id], format_markdown_code(&model.source_name(model[id].source)));
    let ChoiceSource::State(state) = choice.source else {
        return format!(
            "From {source_name}: **{}** at each step.",
            format_percent(declared_probability(id))
        );
    };
    let is_interruptible = choice.pool != Pool::Urgent && model.is_interruptible(state);
    let interrupt_probability: f64 = model
        .asynchronous_choices_at(state)
        .filter(|_| is_interruptible)
        .map(declared_probability)
        .sum();
    let mut text = format!(
        "From {source_name}: **{}**",
        format_percent(declared_probability(id) * (1.0 - interrupt_probability))
    );
    if interrupt_probability > 0.0 {
        text += &format!(
            " ({} of the probability remaining after asynchronous transitions)",
            format_percent(declared_probability(id))
        );
    }
    let is_guarded = |&other: &ChoiceId| {
        model[other].pool == choice.pool && model[other].conditions().next().is_some()
    };
    let sibling_choices = || model.choices_of(state).iter().filter(|&&other| other != id);
    text += match choice.pool {
        Pool::Else => ", when no other transition is enabled",
        Pool::Ordinary if sibling_choices().any(|&other| model[other].pool == Pool::Urgent) => {
            ", when nothing is urgent"
        }
        _ if is_guarded(&id) => ", while it is enabled",
        _ => "",
    };
    text + if sibling_choices().any(is_guarded) {
        "; higher while another transition's guard is false."
    } else {
        "."
    }
}

/// Formats a user-defined `name` as a Markdown code span. Backticks and control characters become
/// spaces, so that `name` cannot inject markup.
fn format_markdown_code(name: &str) -> String {
    format!("`{}`", name.replace(|character: char| character == '`' || character.is_control(), " "))
}
