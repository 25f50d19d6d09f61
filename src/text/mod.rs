//! Normalizes, truncates, aligns and escapes user-supplied text.

pub(crate) mod format;
pub(crate) mod quote;

pub(crate) use format::{
    find_closest_name, format_name_list, format_percent, format_thousands, pluralize,
};

use compact_str::CompactString;
use unicode_normalization::UnicodeNormalization;

/// Normalizes `name` to Unicode NFC, so that composed and decomposed forms of `é` compare equal.
#[inline]
pub fn normalize_name(name: &str) -> CompactString {
    if name.is_ascii() { name.into() } else { name.nfc().collect() }
}

/// Returns `true` if a model's `normalized_name` equals `input_name`, whose accents may be
/// decomposed.
#[inline]
pub fn is_same_name(normalized_name: &str, input_name: &str) -> bool {
    normalized_name == input_name
        || !normalized_name.is_ascii() && normalized_name.nfc().eq(input_name.nfc())
}

/// Returns `text` with everything after the first `max_chars` characters replaced by `…`.
pub fn truncate_text(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Joins the lines of `code` into one, replacing each line break and its surrounding whitespace
/// with a space.
pub fn collapse_lines(code: &str) -> String {
    let lines = code.split(['\n', '\r']).map(str::trim);
    Vec::from_iter(lines.filter(|line| !line.is_empty())).join(" ")
}

/// Formats `rows` as a table whose first column is left-aligned and whose other columns are
/// right-aligned. Rows may differ in length.
pub fn format_table(rows: &[Vec<String>]) -> String {
    let cell_width = |row: &Vec<String>, column: usize| Some(row.get(column)?.chars().count());
    let column_width = |column| rows.iter().filter_map(|row| cell_width(row, column)).max();
    let widths: Vec<usize> = (0..).map_while(column_width).collect();
    let mut text = String::new();
    for row in rows {
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width - cell.chars().count());
            match column {
                0 => text.extend([&*cell.replace(char::is_control, " "), &padding]),
                _ => text.extend(["  ", &padding, cell]),
            }
        }
        text.push('\n');
    }
    text
}

/// Escapes `text` for element content or a double-quoted attribute in XML, SVG or HTML.
pub fn escape_xml(text: &str) -> String {
    let mut output = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => output.push_str("&amp;"),
            '<' => output.push_str("&lt;"),
            '>' => output.push_str("&gt;"),
            '"' => output.push_str("&quot;"),
            '\n' | '\t' => output.push(character),
            // XML 1.0 cannot represent these characters, even as character references.
            '\0'..' ' | '\u{FFFE}' | '\u{FFFF}' => output.extend(character.escape_default()),
            _ => output.push(character),
        }
    }
    output
}
