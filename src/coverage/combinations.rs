//! Enumerates the items of t-way combinatorial coverage: for each event, each selection of a class
//! from each of `strength` of its input parts (see [`InputPart`]).

use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::text::format_thousands;
use indexmap::{IndexMap, IndexSet};

pub(super) const MAX_STRENGTH: usize = 6;

/// The maximum number of combinations in a model. An event's combinations are counted once for each
/// distinct set of classes that its choices may draw.
const MAX_COMBINATIONS: usize = 50_000;

/// Returns the combinations of `model`, or an error if they exceed [`MAX_COMBINATIONS`]. An event
/// with fewer than `strength` parts combines all of them, if it has at least two.
pub(crate) fn build_combinations(
    model: &Model,
    strength: usize,
) -> Result<Combinations, Diagnostic> {
    let mut combinations = Combinations { strength, ..Combinations::default() };
    let mut signatures = IndexMap::new();
    for choice in model.choice_ids() {
        let parts = list_part_classes(model, choice);
        if let Some(event) = model[choice].event.filter(|_| parts.len() >= strength.min(2)) {
            let entry = signatures.entry((event, parts));
            combinations.group_indices.insert(choice, entry.index());
            entry.or_insert(());
        }
    }
    let (mut items, mut remaining_count) = (IndexSet::new(), MAX_COMBINATIONS);
    for (event, parts) in signatures.into_keys() {
        let mut group = InputGroup { parts, subsets: Vec::new(), tuples: Vec::new() };
        let mut subset_parts = Vec::from_iter(0..strength.min(group.parts.len()));
        let mut row = vec![None; group.parts.len()];
        loop {
            let class_counts = subset_parts.iter().map(|&part| group.parts[part].len());
            let tuple_count = class_counts.fold(1, usize::saturating_mul);
            remaining_count = remaining_count
                .checked_sub(tuple_count)
                .ok_or_else(|| build_limit_error(&model[event], strength))?;
            let subset =
                PartSubset { parts: subset_parts.clone(), first_tuple: group.tuples.len() };
            for tuple in subset.first_tuple..subset.first_tuple + tuple_count {
                group.write_tuple(&subset, tuple, &mut row);
                let selected_class = |&part: &usize| Some(group.parts[part][row[part]?]);
                let classes = subset.parts.iter().filter_map(selected_class).collect();
                let (index, _) = items.insert_full(Combination { event, classes });
                group.tuples.push(CombinationId(index as u32));
            }
            group.subsets.push(subset);
            if !advance_subset(&mut subset_parts, group.parts.len()) {
                break;
            }
        }
        combinations.groups.push(group);
    }
    combinations.items = items.into_iter().collect();
    Ok(combinations)
}

/// Returns the classes that `choice` may draw for each part of its inputs, all sorted.
fn list_part_classes(model: &Model, choice: ChoiceId) -> Vec<Vec<ClassId>> {
    let mut parts = Vec::new();
    for stimulus in model[choice].stimuli() {
        let Stimulus::Draw(draw) = stimulus else {
            continue;
        };
        for part in model[draw.variable].parts() {
            let classes = draw.classes(part, &model.default_profile);
            let mut classes: Vec<ClassId> = classes.map(|(class, _)| class).collect();
            classes.sort_unstable();
            parts.push(classes);
        }
    }
    parts.sort_unstable();
    parts
}

/// Replaces the ascending `indices` with the next such subset of `0..count` in lexicographic order.
/// Returns `false` if there is none.
fn advance_subset(indices: &mut [usize], count: usize) -> bool {
    let size = indices.len();
    let Some(position) = (0..size).rfind(|&position| indices[position] + size - position < count)
    else {
        return false;
    };
    let first = indices[position] + 1;
    indices[position..].iter_mut().zip(first..).for_each(|(index, next)| *index = next);
    true
}

fn build_limit_error(event: &str, strength: usize) -> Diagnostic {
    let limit = format_thousands(MAX_COMBINATIONS);
    Diagnostic::error(format!(
        "with those of the event `{event}`, the combinations of {strength} classes exceed the limit of {limit}"
    ))
    .hint("combine fewer classes with `combinations(T)`, or give the inputs fewer classes")
}
