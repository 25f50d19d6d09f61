//! Detects the kind of output in an existing file, from its signature or its first record.

use super::OutputKind;
use crate::cli::io::files;
use crate::execute::results::{ResultLine, ResultRecord};
use crate::report::DiagramFormat;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

/// The number of bytes that are read from the start of a file.
const MAX_HEAD_BYTES: u64 = 1 << 20;

/// The text that identifies one kind of output.
pub struct FileSignature {
    pub kind: OutputKind,
    prefix: &'static str,
    /// Text that distinguishes the output from the files of other tools with the same prefix.
    marker: &'static str,
    /// The text before and after the model's name, if the output records it.
    pub name_delimiters: Option<(&'static str, &'static str)>,
}

const SIGNATURES: [FileSignature; 8] = [
    FileSignature {
        kind: OutputKind::Report,
        prefix: "<!DOCTYPE html>",
        marker: "\n.mtl text {",
        name_delimiters: Some(("<title>", ": ")),
    },
    FileSignature {
        kind: OutputKind::Diagram(DiagramFormat::Svg),
        prefix: r#"<svg xmlns="http://www.w3.org/2000/svg" class="mtl""#,
        marker: "",
        name_delimiters: Some(("<title>", "</title>")),
    },
    FileSignature {
        kind: OutputKind::Diagram(DiagramFormat::Dot),
        prefix: "digraph \"",
        marker: "\n  graph [compound=true, fontname=Helvetica",
        name_delimiters: Some(("digraph \"", "\" {")),
    },
    FileSignature {
        kind: OutputKind::Diagram(DiagramFormat::Mermaid),
        prefix: "stateDiagram-v2",
        marker: " n0_",
        name_delimiters: None,
    },
    // A model with no state of its own has no node ids.
    FileSignature {
        kind: OutputKind::Diagram(DiagramFormat::Mermaid),
        prefix: "stateDiagram-v2\n  [*] --> [*]",
        marker: "",
        name_delimiters: None,
    },
    FileSignature {
        kind: OutputKind::CoverageCurves,
        prefix: "<svg ",
        marker: " against steps</title>",
        name_delimiters: Some(("<title>Coverage of ", " against steps</title>")),
    },
    FileSignature {
        kind: OutputKind::Junit,
        prefix: "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"",
        marker: " skipped=\"0\"",
        name_delimiters: Some(("<testsuites name=\"", "\"")),
    },
    FileSignature {
        kind: OutputKind::Table,
        prefix: "test,step,time_ms",
        marker: "",
        name_delimiters: None,
    },
];

/// Returns the kind of output in the file, or `None` if `mtl` did not write it.
pub fn detect_kind(path: &Path) -> io::Result<Option<OutputKind>> {
    match find_signature(&read_head(path)?) {
        Some(signature) => Ok(Some(signature.kind)),
        None => detect_first_record_kind(path),
    }
}

pub fn find_signature(header: &str) -> Option<&'static FileSignature> {
    let mut signatures = SIGNATURES.iter();
    signatures
        .find(|signature| header.starts_with(signature.prefix) && header.contains(signature.marker))
}

/// Reads up to [`MAX_HEAD_BYTES`], and normalizes line endings, since Git may have converted them.
pub fn read_head(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_HEAD_BYTES).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

/// Returns the kind of the first complete line, or `None` if that line is not a test.
fn detect_first_record_kind(path: &Path) -> io::Result<Option<OutputKind>> {
    let first_record = read_records(path)?.next().flatten();
    Ok(first_record.as_deref().map(get_record_kind))
}

pub fn get_record_kind(record: &ResultRecord) -> OutputKind {
    if record.verdict.is_some() { OutputKind::Results } else { OutputKind::SavedTests }
}

/// Yields `None` for a line that is not a test, and skips blank and truncated lines. Reading ends
/// at the first line that is not UTF-8.
pub fn read_records(path: &Path) -> io::Result<impl Iterator<Item = Option<Box<ResultRecord>>>> {
    let mut has_failed = false;
    let lines = files::read_lines(BufReader::new(File::open(path)?))
        .take_while(move |line| !std::mem::replace(&mut has_failed, line.is_err()));
    Ok(lines.flat_map(|line| {
        let Ok(line) = line else {
            return vec![None];
        };
        let parsed = line.split('\r').filter_map(ResultLine::parse);
        let records = parsed.filter_map(|line| match line {
            ResultLine::Record(record) => Some(Some(record)),
            ResultLine::Invalid(_) => Some(None),
            _ => None,
        });
        records.collect()
    }))
}
