//! Converts between byte offsets and LSP positions, which count lines and UTF-16 code units.

use crate::source::{SourceFile, Span};
use gen_lsp_types::{Position, Range};

pub(super) fn to_lsp_range(file: &SourceFile, span: Span) -> Range {
    Range { start: to_lsp_position(file, span.start), end: to_lsp_position(file, span.end) }
}

/// Converts `position` to a `Span` offset, clamped to the end of its line or of `file`.
pub(super) fn to_offset(file: &SourceFile, position: Position) -> u32 {
    let Some(&start) = file.line_starts().get(position.line as usize) else {
        return file.span().end;
    };
    let mut utf16_length = 0;
    let line_prefix = file.text[start as usize..].chars().take_while(|character| {
        utf16_length += character.len_utf16();
        utf16_length <= position.character as usize && !matches!(character, '\r' | '\n')
    });
    file.base + start + line_prefix.map(char::len_utf8).sum::<usize>() as u32
}

fn to_lsp_position(file: &SourceFile, offset: u32) -> Position {
    let line = file.line_number_at(offset) - 1;
    let end = file.text.floor_char_boundary(file.range(Span::new(offset, offset)).start);
    let line_prefix = &file.text[(file.line_starts()[line] as usize).min(end)..end];
    let character =
        if line_prefix.is_ascii() { line_prefix.len() } else { line_prefix.encode_utf16().count() };
    Position { line: line as u32, character: character as u32 }
}
