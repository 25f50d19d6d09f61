//! Extracts the statements of a Mermaid state diagram, standalone or in Markdown, and skips styling
//! directives.

use super::{DiagramStatement, non_blank_lines, parse_note, read_block, starts_with_keyword};
use crate::diagnostic::Diagnostic;
use crate::import::diagnostics::ImportDiagnostics;
use crate::import::scan::text::SpannedText;

const STYLING_KEYWORDS: [&str; 7] =
    ["direction", "classDef", "class", "style", "click", "hide", "scale"];

/// The prefixes of comments and of accessibility text.
const IGNORED_PREFIXES: [&str; 3] = ["#", "accDescr", "accTitle"];

pub fn parse_statements<'a>(
    text: &'a SpannedText,
    diagnostics: &mut ImportDiagnostics,
) -> Result<Vec<DiagramStatement<'a>>, Diagnostic> {
    let is_heading = |line: &&str| line.starts_with("stateDiagram");
    let mut lines = non_blank_lines(text);
    lines.find(is_heading).ok_or_else(|| {
        let first = super::non_blank_lines(text).next().unwrap_or("");
        Diagnostic::error("this is not a Mermaid state diagram")
            .label(text.subslice(first).span, "expected a line `stateDiagram-v2`")
    })?;
    let mut statements = Vec::new();
    while let Some(line) = lines.next() {
        let line = line.split_once("%%").map_or(line, |(code, _)| code.trim_end());
        if line.starts_with("```") || line.starts_with("~~~") {
            break;
        } else if line.starts_with("accDescr") && line.ends_with('{') {
            read_block(&text.subslice(line), &mut lines, |line| line.ends_with('}'))?;
        } else if line.is_empty() || IGNORED_PREFIXES.iter().any(|prefix| line.starts_with(prefix))
        {
        } else if starts_with_keyword(line, "note") {
            statements.push(parse_note(text, line, &mut lines)?);
        } else if !STYLING_KEYWORDS.iter().any(|keyword| starts_with_keyword(line, keyword)) {
            statements.extend(split_statements(line).map(DiagramStatement::Line));
        }
    }
    if let Some(next_heading) = lines.find(is_heading) {
        diagnostics.report(super::build_extra_diagram_warning(text.subslice(next_heading).span));
    }
    Ok(statements)
}

/// Splits `line` at each `;` that is followed by `-->` before the next `;` or `:`. Any other `;`
/// belongs to an action.
fn split_statements(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let starts_arrow = |&offset: &usize| {
            let next = line[offset + 1..].split([';', ':']).next();
            next.is_some_and(|next| next.contains("-->"))
        };
        let end = line.match_indices(';').map(|(offset, _)| offset).find(starts_arrow);
        let (first, rest) = end.map_or((line, ""), |end| (&line[..end], &line[end + 1..]));
        let was_empty = std::mem::replace(&mut line, rest).is_empty();
        (!was_empty).then(|| first.trim())
    })
}
