//! Identifies the outputs that are replaced entirely, by the text that `mtl` writes at their start.

use super::detect::{detect_kind, find_signature, read_head};
use super::{Conflict, OutputKind, list_model_names, shares_most_names, tables};
use crate::diagnostic::sanitize_control_characters;
use crate::ir::Model;
use crate::report::DiagramFormat;
use crate::text::{escape_xml, truncate_text};
use rustc_hash::FxHashSet;
use std::io;
use std::path::Path;

/// The title of a diagram of use cases, which does not name the model.
const USE_CASES_TITLE: &str = "Use cases";

/// Separates the names of the use cases in the name of a model that has several.
const NAME_SEPARATOR: &str = ", ";

/// The maximum number of occurrences of a delimiter that are tried as the end of the name.
const MAX_NAME_CANDIDATES: usize = 64;

pub fn find_conflict(path: &Path, kind: OutputKind, model: &Model) -> io::Result<Option<Conflict>> {
    let header = read_head(path)?;
    let Some(signature) = find_signature(&header).filter(|signature| signature.kind == kind) else {
        return Ok(Some(Conflict::OtherKind(detect_kind(path)?)));
    };
    if kind == OutputKind::Table {
        let other_owner = tables::read_table_owner(path)
            .filter(|owner| !is_name_of_model(owner, model, str::to_owned));
        return Ok(other_owner.map(|owner| Conflict::OtherModel(Some(owner))));
    }
    let name_text = signature
        .name_delimiters
        .and_then(|(before, after)| Some((header.split_once(before)?.1.lines().next()?, after)));
    let Some((line, after)) = name_text.filter(|(line, _)| !line.starts_with(USE_CASES_TITLE))
    else {
        let has_same_labels = is_same_diagram(&header, kind, model);
        return Ok((!has_same_labels).then_some(Conflict::OtherModel(None)));
    };
    // The name may itself contain the delimiter.
    let mut names =
        line.match_indices(after).take(MAX_NAME_CANDIDATES).map(|(end, _)| &line[..end]);
    let first_name = names.clone().next().map(|name| truncate_text(name, 80));
    let to_key = |name: &str| normalize_name(&escape_xml(&sanitize_control_characters(name)));
    let model_key = to_key(&model.name);
    let is_same_model = names.any(|name| {
        let keys: Vec<String> = name.split(NAME_SEPARATOR).map(normalize_name).collect();
        normalize_name(name) == model_key
            || is_name_of_model(&keys.join(NAME_SEPARATOR), model, to_key)
    });
    Ok((!is_same_model).then_some(Conflict::OtherModel(first_name)))
}

/// Returns `true` if `stored_name` names some version of `model`. `to_key` converts a name to the
/// form in which it is stored.
///
/// The name of a model with use cases is the list of their names, so the lists are compared as
/// sets: `model` must have more than half of the stored names, or only use cases whose names are
/// stored. The names of the models that the use cases run count too, since one of them was the name
/// of `model` before it had a use case.
fn is_name_of_model(stored_name: &str, model: &Model, to_key: impl Fn(&str) -> String) -> bool {
    let to_keys = |name: &str| name.split(NAME_SEPARATOR).map(&to_key).collect::<Vec<_>>();
    let model_keys = to_keys(&model.name);
    if model.roots.iter().all(|root| root.use_case.is_none()) {
        return model_keys.join(NAME_SEPARATOR) == stored_name;
    }
    let root_keys = model.roots.iter().flat_map(|root| to_keys(&model[root.instance].model_name));
    let known_keys: FxHashSet<String> = root_keys.chain(model_keys.iter().cloned()).collect();
    let stored_keys: FxHashSet<&str> = stored_name.split(NAME_SEPARATOR).collect();
    let shared_count = stored_keys.iter().filter(|&&key| known_keys.contains(key)).count();
    2 * shared_count > stored_keys.len()
        || model_keys.iter().all(|key| stored_keys.contains(key.as_str()))
}

/// Removes character entities, whitespace and punctuation, which each format escapes differently,
/// and truncates the result to 200 characters.
fn normalize_name(name: &str) -> String {
    let pieces = name.split('&').map(|piece| piece.split_once(';').map_or(piece, |(_, rest)| rest));
    let characters = pieces.flat_map(str::chars);
    characters
        .filter(|character| character.is_alphanumeric() || *character == '_')
        .take(200)
        .collect()
}

/// Returns `true` if at least half of the first words of the labels in `text` match names in
/// `model`. This identifies a diagram whose title does not name its model.
fn is_same_diagram(text: &str, kind: OutputKind, model: &Model) -> bool {
    let label_prefixes: &[&str] = match kind {
        OutputKind::Diagram(DiagramFormat::Svg) => &["<title>"],
        OutputKind::Diagram(DiagramFormat::Dot) => &["label=\""],
        _ => &["state \"", ": "],
    };
    let labels = label_prefixes.iter().flat_map(|prefix| text.split(prefix).skip(1));
    let labels =
        labels.filter(|label| !label.starts_with(USE_CASES_TITLE) && !label.starts_with("after "));
    let use_cases = model.roots.iter().filter_map(|root| root.use_case.as_ref());
    let model_names: Vec<String> = list_model_names(model)
        .chain(use_cases.map(|use_case| use_case.name.to_string()))
        .collect();
    let segments = model_names.iter().flat_map(|name| name.split('.'));
    shares_most_names(
        &labels.filter_map(get_first_word).collect(),
        &segments.filter_map(get_first_word).collect(),
    )
}

/// Returns the leading letters and digits of `label`, or `None` if it does not start with a letter,
/// as for a guard or a probability. An underscore ends the word, because Mermaid escapes it.
fn get_first_word(label: &str) -> Option<String> {
    let word: String = label.chars().take_while(|character| character.is_alphanumeric()).collect();
    word.starts_with(char::is_alphabetic).then_some(word)
}
