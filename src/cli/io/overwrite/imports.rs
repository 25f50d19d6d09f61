//! Distinguishes an unedited import from an edited one, by the checksum in its last line.

use super::Conflict;
use super::detect::detect_kind;
use crate::file_system;
use std::io;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const CHECKSUM_PREFIX: &str = "// Import checksum: ";

pub fn append_checksum(translation: &str) -> String {
    let checksum = xxh3_64(remove_checksum(translation).as_bytes());
    format!("{translation}\n{CHECKSUM_PREFIX}{checksum:016x}\n")
}

pub fn find_conflict(path: &Path, translation: &str) -> io::Result<Option<Conflict>> {
    if let Some(kind) = detect_kind(path)? {
        return Ok(Some(Conflict::OtherKind(Some(kind))));
    }
    let Ok(text) = file_system::read_text(path) else {
        return Ok(Some(Conflict::OtherKind(None)));
    };
    let body = remove_checksum(&text);
    if body == remove_checksum(translation) {
        return Ok(None);
    }
    if text.lines().last() != append_checksum(&body).lines().last() {
        return Ok(Some(Conflict::EditedModel));
    }
    // The first line names the source files. An edit of the source may rename its model, and
    // renaming the source may keep the model's name.
    let is_same_model = ["// Imported from ", "model "].iter().any(|prefix| {
        let old_line = find_line(&body, prefix);
        old_line.is_some() && old_line == find_line(translation, prefix)
    });
    Ok((!is_same_model).then_some(Conflict::OtherModel(None)))
}

fn find_line<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.lines().find(|line| line.starts_with(prefix))
}

/// Removes the checksum line, and normalizes line endings, since Git may have converted them.
fn remove_checksum(text: &str) -> String {
    let mut lines: Vec<&str> = text.trim_end().lines().collect();
    lines.pop_if(|line| line.starts_with(CHECKSUM_PREFIX));
    lines.join("\n").trim_end().to_owned()
}
