//! Pretty-prints an AST as source text that parses back to the same AST.

mod expr;
mod item;
mod literal;

pub use literal::quote_name;

use super::ast::{Block, Expr, File};

pub(super) const INDENT: &str = "  ";

/// The width, in characters, at which a `state` declaration is wrapped. A braced list is split at
/// three quarters of this width.
const MAX_LINE_WIDTH: usize = 80;

pub fn print(file: &File) -> String {
    let mut text = item::format_items(&file.items);
    if !text.is_empty() {
        text.push('\n');
    }
    text
}

pub fn print_expr(expr: &Expr) -> String {
    expr::format_expr(expr)
}

/// Prints `block`, including its braces.
pub fn print_block(block: &Block) -> String {
    expr::format_block(block)
}

fn join_formatted<T, S: AsRef<str>>(
    elements: impl IntoIterator<Item = T>,
    separator: &str,
    format_element: impl Fn(T) -> S,
) -> String {
    let mut text = String::new();
    for (index, element) in elements.into_iter().enumerate() {
        text += if index > 0 { separator } else { "" };
        text += format_element(element).as_ref();
    }
    text
}

/// Returns `prefix` followed by the formatted `value`, or an empty string if `value` is `None`.
fn format_optional<T, S: AsRef<str>>(
    prefix: &str,
    value: Option<T>,
    format_value: impl FnOnce(T) -> S,
) -> String {
    value.map_or_else(String::new, |value| [prefix, format_value(value).as_ref()].concat())
}

/// Indents `lines` and encloses them in braces.
fn format_multiline_braces(lines: &str) -> String {
    if lines.is_empty() {
        return "{}".to_owned();
    }
    let mut text = String::from("{\n");
    for line in lines.lines() {
        text.extend([if line.is_empty() { "" } else { INDENT }, line, "\n"]);
    }
    text + "}"
}

/// Encloses `entries` in braces: on one line, joined by `separator`, if no entry has a line break
/// and the joined text fits in `MAX_INLINE_WIDTH`, and otherwise one entry per line.
fn format_braced_list(entries: impl IntoIterator<Item = String>, separator: &str) -> String {
    const MAX_INLINE_WIDTH: usize = MAX_LINE_WIDTH * 3 / 4;
    let entries: Vec<_> = entries.into_iter().collect();
    let inline = entries.join(separator);
    if entries.is_empty() || inline.contains('\n') || inline.chars().count() > MAX_INLINE_WIDTH {
        format_multiline_braces(&entries.join("\n"))
    } else {
        format!("{{ {inline} }}")
    }
}

fn format_tuple<T>(elements: &[T], format_element: impl Fn(&T) -> String) -> String {
    let comma = if elements.len() == 1 { "," } else { "" };
    format!("({}{comma})", join_formatted(elements, ", ", format_element))
}
