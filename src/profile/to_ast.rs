//! Converts a profile to the AST of a `profile` block. The block states every probability, so that
//! loading it reproduces the profile exactly.

use crate::ir::*;
use crate::source::Span;
use crate::syntax::ast::{self, DistributionEntry, ExprKind, Name, ProfileEntry};
use crate::syntax::quote_name;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Builds a file with one `profile` block, named after `profile` with the suffix `_saved`.
pub fn build_profile_ast(model: &Model, profile: &Profile) -> ast::File {
    build_named_profile_ast(model, profile, &format!("{}_saved", profile.name))
}

pub fn build_named_profile_ast(model: &Model, profile: &Profile, name: &str) -> ast::File {
    let use_cases = model.roots.iter().zip(&profile.roots).filter_map(|(root, &probability)| {
        let name = Name::new(root.use_case.as_ref()?.name.clone());
        Some(ProfileEntry::UseCase(name, build_float_literal(probability)))
    });
    let inputs = model.variables.iter().filter(|input| !input.parts().is_empty());
    let inputs = inputs.map(|input| build_input_entry(model, profile, input));
    let block = ast::Profile {
        name: Name::new(make_unique_name(model, name)),
        base: None,
        entries: use_cases.chain(build_transition_entries(model, profile)).chain(inputs).collect(),
    };
    ast::File { items: vec![ast::ItemKind::Profile(Box::new(block)).into()] }
}

/// Converts `profile_name` to an identifier, such as `cl_cycles_3` for `cl(cycles=3)`. A number is
/// appended if the model already has a profile of that name.
fn make_unique_name(model: &Model, profile_name: &str) -> String {
    let words = profile_name
        .split(|character| !unicode_ident::is_xid_continue(character))
        .filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("_");
    let (mut name, mut suffix) = (stem.clone(), 1);
    while model.profiles.iter().any(|existing| existing.name == name) {
        suffix += 1;
        name = format!("{stem}_{suffix}");
    }
    name
}

/// Builds an entry for each choice. An entry identifies a plain transition by source, event and
/// target. It identifies a fork by source and event, which the plain transitions on that event
/// match too.
fn build_transition_entries(
    model: &Model,
    profile: &Profile,
) -> impl Iterator<Item = ProfileEntry> {
    let source_and_event = |choice: &Choice| match choice.source {
        ChoiceSource::WithinMacro(instance) => (ChoiceSource::Anywhere(instance), choice.event),
        source => (source, choice.event),
    };
    let plain_target =
        |choice: &Choice| (!choice.is_fork).then(|| model[choice.transitions.get(0)].target);
    let fork_ordinals = number_duplicates(model.choices.iter().map(source_and_event));
    let plain_ordinals = number_duplicates(
        model.choices.iter().map(|choice| (source_and_event(choice), plain_target(choice))),
    );
    model.choice_ids().map(move |id| {
        let choice = &model[id];
        ProfileEntry::Transition(Box::new(ast::TransitionOverride {
            source: match choice.source {
                ChoiceSource::State(state) | ChoiceSource::WithinAnd(state) => {
                    build_state_path(model, state)
                }
                ChoiceSource::Anywhere(instance) | ChoiceSource::WithinMacro(instance) => {
                    build_path(model, Some(instance), None)
                }
            },
            asynchronous: choice.is_asynchronous(),
            target: plain_target(choice).map(|state| build_state_path(model, state)),
            event: model.event_name(id).map(Name::new),
            ordinal: if choice.is_fork { &fork_ordinals } else { &plain_ordinals }[id.index()],
            probability: Some(build_float_literal(profile.choices[id.index()])),
            branches: if choice.is_fork {
                build_branch_entries(model, profile, choice)
            } else {
                Vec::new()
            },
            span: Span::DUMMY,
        }))
    })
}

fn build_branch_entries(
    model: &Model,
    profile: &Profile,
    fork: &Choice,
) -> Vec<ast::BranchOverride> {
    let ordinals = number_duplicates(fork.transitions.iter().map(|id| model[id].target));
    let build_entry = |(id, ordinal): (TransitionId, _)| ast::BranchOverride {
        target: build_state_path(model, model[id].target),
        ordinal,
        probability: build_float_literal(profile.branches[id.index()]),
        span: Span::DUMMY,
    };
    fork.transitions.iter().zip(ordinals).map(build_entry).collect()
}

/// Returns the one-based ordinal of each key among the equal keys, or `None` for a unique key.
fn number_duplicates<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<Option<u32>> {
    let (mut ordinals, mut last_index_by_key) = (Vec::<Option<u32>>::new(), FxHashMap::default());
    for (index, key) in keys.enumerate() {
        let ordinal = last_index_by_key
            .insert(key, index)
            .map(|previous_index| *ordinals[previous_index].get_or_insert(1) + 1);
        ordinals.push(ordinal);
    }
    ordinals
}

fn build_input_entry(model: &Model, profile: &Profile, input: &Variable) -> ProfileEntry {
    let build_distribution = |entries| ast::Distribution { entries, span: Span::DUMMY };
    let build_part_entries = |part: &InputPart| {
        let classes = part
            .classes
            .iter()
            .map(|id| build_class_entry(&model[id].name, profile.classes[id.index()]));
        let fields = part.name.rsplit('.').take(part.field_path.len());
        fields.fold(classes.collect(), |inner, field| {
            vec![DistributionEntry::Field(Name::new(field), build_distribution(inner))]
        })
    };
    let entries = input.parts().iter().flat_map(build_part_entries).collect();
    ProfileEntry::Input(
        build_path(model, input.instance, Some(&input.name)),
        build_distribution(entries),
    )
}

fn build_class_entry(name: &str, probability: f64) -> DistributionEntry {
    let value = if quote_name(name) == name {
        ExprKind::Name(name.into())
    } else {
        ExprKind::String(name.into())
    };
    DistributionEntry::Class(Box::new(ast::Class {
        name: None,
        sample: ast::Sample { value: value.into(), truncation: None },
        probability: Some(build_float_literal(probability)),
        span: Span::DUMMY,
    }))
}

fn build_state_path(model: &Model, state: StateId) -> ast::Path {
    build_path(model, Some(model[state].instance), Some(&model[state].name))
}

fn build_path(
    model: &Model,
    instance: Option<InstanceId>,
    last_segment: Option<&str>,
) -> ast::Path {
    let instance_path = instance.iter().flat_map(|&instance| &model[instance].path);
    instance_path.map(|name| name.as_str()).chain(last_segment).map(Name::new).collect()
}

fn build_float_literal(probability: f64) -> ast::Expr {
    ExprKind::Float(probability).into()
}
