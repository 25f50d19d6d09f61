//! Identifies files of results or saved tests. Their lines record a hash that any edit of the model
//! changes, so an earlier version is recognised by the names in its steps.

use super::detect::{detect_kind, get_record_kind, read_records};
use super::{Conflict, OutputKind, list_model_names, shares_most_names};
use crate::ir::Model;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::path::Path;

/// A large file is compared with the model after each batch of this many records.
const RECORDS_PER_BATCH: usize = 1000;

/// Returns `None` if `path` has no complete line, or if some version of `model` has already written
/// this `kind` of output to it.
pub fn find_conflict(path: &Path, kind: OutputKind, model: &Model) -> io::Result<Option<Conflict>> {
    let mut lines = read_records(path)?.peekable();
    match lines.peek() {
        None => return Ok(None),
        Some(Some(record)) if get_record_kind(record) == kind => {}
        Some(_) => return Ok(Some(Conflict::OtherKind(detect_kind(path)?))),
    }
    let model_hash = Some(model.compute_fingerprint());
    let model_names = list_model_names(model).collect();
    let mut names_by_hash: FxHashMap<_, FxHashSet<String>> = FxHashMap::default();
    while lines.peek().is_some() {
        for record in lines.by_ref().take(RECORDS_PER_BATCH).flatten() {
            if record.test.model == model_hash {
                return Ok(None);
            }
            let steps = record.test.steps.into_iter();
            let names = steps.flat_map(|step| [step.from, step.to, step.event]);
            let known_names = names_by_hash.entry(record.test.model).or_default();
            known_names.extend(names.flatten());
        }
        let mut versions = names_by_hash.values();
        if versions.any(|names| shares_most_names(names, &model_names)) {
            return Ok(None);
        }
    }
    Ok(Some(Conflict::OtherModel(None)))
}
