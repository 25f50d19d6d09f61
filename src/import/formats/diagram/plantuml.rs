//! Extracts the statements of a PlantUML file, and skips styling directives.

use super::{
    DiagramStatement, build_unclosed_block_error, is_end_of, non_blank_lines, parse_note,
    read_block, slice_between, starts_with_keyword,
};
use crate::diagnostic::Diagnostic;
use crate::import::diagnostics::ImportDiagnostics;
use crate::import::scan::text::SpannedText;

const STYLING_KEYWORDS: [&str; 16] = [
    "hide",
    "show",
    "scale",
    "skin",
    "skinparam",
    "title",
    "caption",
    "header",
    "footer",
    "legend",
    "set",
    "left to right",
    "top to bottom",
    "!theme",
    "!pragma",
    "mainframe",
];

/// The keywords that open a block if their line contains nothing else but `ALIGNMENTS`.
const BLOCK_KEYWORDS: [&str; 4] = ["title", "header", "footer", "legend"];
const ALIGNMENTS: [&str; 5] = ["left", "center", "right", "top", "bottom"];

pub fn parse_statements<'a>(
    text: &'a SpannedText,
    diagnostics: &mut ImportDiagnostics,
) -> Result<Vec<DiagramStatement<'a>>, Diagnostic> {
    let start = text.find("@startuml").unwrap_or(0);
    let mut lines = non_blank_lines(&text[start..]);
    let mut statements = Vec::new();
    while let Some(line) = lines.next() {
        let line = strip_block_comment(text, line, &mut lines)?;
        let opening = text.subslice(line);
        let has_keyword = |keyword| starts_with_keyword(line, keyword);
        if has_keyword("@enduml") {
            if let Some(next_heading) = lines.find(|line| line.starts_with("@startuml")) {
                diagnostics
                    .report(super::build_extra_diagram_warning(text.subslice(next_heading).span));
            }
            break;
        } else if line.is_empty() || line.starts_with(['\'', '@']) {
        } else if has_keyword("note") {
            statements.push(parse_note(text, line, &mut lines)?);
        } else if let Some(keyword) = find_block_keyword(line) {
            read_block(&opening, &mut lines, |line| is_end_of(line, keyword))?;
        } else if line.starts_with("<style>") {
            let lines = &mut std::iter::once(line).chain(&mut lines);
            read_block(&opening, lines, |line| line.ends_with("</style>"))?;
        } else if has_keyword("skinparam") {
            let mut depth = 0;
            read_block(&opening, &mut std::iter::once(line).chain(&mut lines), |line| {
                depth += line.matches('{').count() as isize - line.matches('}').count() as isize;
                depth <= 0
            })?;
        } else if is_styling_directive(line) {
        } else if line.starts_with('!') {
            return Err(Diagnostic::error("cannot translate PlantUML's preprocessor")
                .label(text.subslice(line).span, "")
                .hint("import the output of `plantuml -preproc`, or remove this line"));
        } else {
            let mut last = line;
            while last.ends_with('\\') && !last.ends_with("\\\\") {
                let Some(next) = lines.next() else { break };
                last = next;
            }
            statements.push(DiagramStatement::Line(slice_between(text, line, last)));
        }
    }
    Ok(statements)
}

/// Returns `true` if `line` starts with a styling keyword, optionally after an alignment as in
/// `right footer`.
fn is_styling_directive(line: &str) -> bool {
    let aligned = line.split_once(' ').filter(|(first, _)| is_alignment(first));
    let mut candidates = std::iter::once(line).chain(aligned.map(|(_, rest)| rest.trim_start()));
    candidates.any(|line| STYLING_KEYWORDS.iter().any(|keyword| starts_with_keyword(line, keyword)))
}

fn is_alignment(word: &str) -> bool {
    ALIGNMENTS.iter().any(|alignment| word.eq_ignore_ascii_case(alignment))
}

fn find_block_keyword(line: &str) -> Option<&'static str> {
    let mut words = line.split_whitespace().filter(|word| !is_alignment(word));
    let only_word = words.next().filter(|_| words.next().is_none())?;
    BLOCK_KEYWORDS.into_iter().find(|keyword| only_word.eq_ignore_ascii_case(keyword))
}

/// Removes a `/' … '/` comment that starts or ends `line`, consuming `lines` until it is closed.
fn strip_block_comment<'a>(
    file: &SpannedText,
    line: &'a str,
    lines: &mut impl Iterator<Item = &'a str>,
) -> Result<&'a str, Diagnostic> {
    let Some((before, comment)) = line.split_once("/'") else {
        return Ok(line);
    };
    if !before.is_empty() && (line.starts_with('\'') || !comment.ends_with("'/")) {
        return Ok(line);
    }
    let closing = std::iter::once(comment).chain(lines).find_map(|line| line.split_once("'/"));
    let (_, after) = closing.ok_or_else(|| build_unclosed_block_error(&file.subslice(line)))?;
    Ok(if before.is_empty() { after } else { before }.trim())
}
