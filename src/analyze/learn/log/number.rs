//! Parses logged numbers, and determines the decimal separator of each column.

use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::DECIMAL_OPTION;
use indexmap::IndexMap;
use serde_json::Value as Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DecimalSeparator {
    Point,
    Comma,
}

use DecimalSeparator::{Comma, Point};

/// Characters that separate digit groups in every locale that uses them.
const GROUP_SEPARATORS: [char; 7] = [' ', '\u{A0}', '\u{2009}', '\u{202F}', '\'', '\u{2019}', '_'];

/// Rewrites `text` in Rust's float syntax. Returns `None` unless it is a number with `separator`.
fn normalize_with(text: &str, separator: DecimalSeparator) -> Option<String> {
    let (decimal, grouping) = match separator {
        Point => ('.', ','),
        Comma => (',', '.'),
    };
    let unsigned = text.strip_prefix(['+', '-', '\u{2212}']).unwrap_or(text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (integer, fraction) = mantissa.split_at(mantissa.find(decimal).unwrap_or(mantissa.len()));
    let groups: Vec<&str> = integer
        .trim_start()
        .split(|character| character == grouping || GROUP_SEPARATORS.contains(&character))
        .collect();
    if let [first, middle @ .., last] = &groups[..] {
        // Indian numbering has groups of two digits before the last group.
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle.iter().all(|group| (2..=3).contains(&group.len()))
            && last.len() == 3;
        if !is_grouped || !exponent.is_empty() {
            return None;
        }
    }
    let sign = if text.starts_with(['-', '\u{2212}']) { "-" } else { "" };
    let fraction = fraction.replacen(decimal, ".", 1).replace(GROUP_SEPARATORS, "");
    let normalized = [sign, &groups.concat(), &fraction, exponent].concat();
    normalized.parse().is_ok_and(f64::is_finite).then_some(normalized)
}

/// Rewrites `text` in Rust's float syntax. `separator` applies only if both separators are valid.
pub fn normalize_number(text: &str, separator: DecimalSeparator) -> Option<String> {
    let other = if separator == Point { Comma } else { Point };
    normalize_with(text, separator).or_else(|| normalize_with(text, other))
}

pub fn parse_number(text: &str, separator: DecimalSeparator) -> Option<Json> {
    let normalized = normalize_number(text, separator)?;
    let integer = normalized.parse::<i64>().map(Json::from).ok();
    integer.or_else(|| serde_json::Number::from_f64(normalized.parse().ok()?).map(Json::Number))
}

/// The evidence that the cells of one column give about its decimal separator.
#[derive(Default)]
pub struct ColumnFormat {
    /// The decimal separators that some cell requires, by its syntax or because it is an integer.
    proven: Vec<DecimalSeparator>,
    /// For each separator, the first cell like `2.500` that contains it, with the cell's line.
    ambiguous: IndexMap<DecimalSeparator, (usize, String)>,
}

impl ColumnFormat {
    pub fn add_cell(&mut self, line: usize, text: &str, is_integer: bool) {
        if !text.contains(['.', ',']) {
            return;
        }
        let text = text.trim().trim_start_matches('\'');
        let is_valid = |separator| normalize_with(text, separator).is_some();
        let proven = match (is_valid(Point), is_valid(Comma)) {
            (false, false) => return,
            (true, false) => Point,
            (false, true) => Comma,
            (true, true) => {
                let (used, other) =
                    if text.contains('.') { (Point, Comma) } else { (Comma, Point) };
                if !is_integer || text.ends_with("000") {
                    self.ambiguous.entry(used).or_insert_with(|| (line, text.into()));
                    return;
                }
                other
            }
        };
        if !self.proven.contains(&proven) {
            self.proven.push(proven);
        }
    }

    /// Returns the separator that the column's own cells determine, else the one that the other
    /// `columns` of its file determine, else `default`, the convention of the file's delimiter.
    /// With an ambiguous cell, fails if the other cells require both separators, or if `default`
    /// alone would make its separator a digit grouping.
    pub fn resolve_separator<'a>(
        &self,
        column_name: &str,
        columns: impl Iterator<Item = &'a ColumnFormat>,
        default: DecimalSeparator,
    ) -> Result<DecimalSeparator, Diagnostic> {
        let mut proven = self.proven.clone();
        if proven.is_empty() {
            proven.extend(columns.flat_map(|column| &column.proven));
            proven.dedup();
        }
        match (&proven[..], self.ambiguous.first()) {
            (&[separator], _) => Ok(separator),
            (_, None) => Ok(default),
            ([], _) if self.ambiguous.contains_key(&default) => Ok(default),
            (_, Some((_, (line, text)))) => Err(Diagnostic::error(format!(
                "line {line} has `{text}` for `{column_name}`, which can be {} or {}",
                text.replace(',', "."),
                text.replace(['.', ','], "")
            ))
            .hint(format!("give the decimal separator with `{DECIMAL_OPTION} point` or `{DECIMAL_OPTION} comma`"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unambiguous_number_ignores_column_separator() {
        for text in ["1234.5", "1,234.5", "1 234,5", "1.234,5", "1'234.5", "1234,5", "+1.2345E3"] {
            assert_eq!(parse_number(text, Point), Some(1234.5.into()), "{text}");
            assert_eq!(parse_number(text, Comma), Some(1234.5.into()), "{text}");
        }
        assert_eq!(parse_number("1.234.567", Point), Some(1234567.into()));
        assert_eq!(parse_number("0.125", Comma), Some(0.125.into()));
    }

    #[test]
    fn ambiguous_number_follows_column_separator() {
        assert_eq!(parse_number("1,234", Point), Some(1234.into()));
        assert_eq!(parse_number("1,234", Comma), Some(1.234.into()));
        assert_eq!(parse_number("-2.500", Comma), Some((-2500).into()));
    }

    #[test]
    fn malformed_number_is_rejected() {
        for text in ["NaN", "inf", "1.2.3", "14.03.2024", "1 2", "", "-", "1e999"] {
            assert_eq!(parse_number(text, Point), None, "{text}");
        }
    }
}
