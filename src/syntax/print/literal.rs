//! Prints names and string, percentage and duration literals.

use crate::syntax::ast::Name;
use crate::syntax::literal::{TIME_UNITS, continues_identifier, starts_identifier};
use crate::syntax::token::Keyword;
use crate::text::quote::write_quoted;
use std::borrow::Cow;

/// Returns the source form of the name of a state, an event or a class: quoted, unless `name` is an
/// identifier that is not reserved.
pub fn quote_name(name: &str) -> Cow<'_, str> {
    let is_word = name.starts_with(starts_identifier) && name.chars().all(continues_identifier);
    if is_word && !Keyword::from_word(name).is_some_and(Keyword::is_reserved) {
        Cow::Borrowed(name)
    } else {
        Cow::Owned(format_string(name))
    }
}

pub(super) fn format_name(name: &Name) -> Cow<'_, str> {
    quote_name(&name.text)
}

pub(super) fn format_string(value: &str) -> String {
    let mut text = String::new();
    write_quoted(value, r"\0", &mut text).expect("writing to a string succeeds");
    text
}

/// Formats the fraction `value` as a percentage. Shifts the decimal point in the digit string,
/// because multiplying by 100 would round.
pub(super) fn format_percent_literal(value: f64) -> String {
    let scientific = format!("{:e}", value.abs());
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent = exponent.parse().unwrap_or(0) + if value == 0.0 { 0isize } else { 2 };
    let digits = mantissa.replace('.', "");
    let sign = if value.is_sign_negative() { "-" } else { "" };
    match exponent {
        -6..0 => format!("{sign}0.{}{digits}%", "0".repeat(exponent.unsigned_abs() - 1)),
        0..16 => {
            let integer_digit_count = exponent.unsigned_abs() + 1;
            let digits = format!("{digits:0<integer_digit_count$}");
            let (integer_part, fraction) = digits.split_at(integer_digit_count);
            let point = if fraction.is_empty() { "" } else { "." };
            format!("{sign}{integer_part}{point}{fraction}%")
        }
        _ => format!("{sign}{mantissa}e{exponent}%"),
    }
}

/// Formats a duration in the largest unit that divides it exactly.
pub(super) fn format_duration(microseconds: i64) -> String {
    let largest_exact_unit =
        TIME_UNITS.into_iter().find(|&(_, scale)| microseconds != 0 && microseconds % scale == 0);
    let (unit, scale) = largest_exact_unit.unwrap_or(("s", 1));
    format!("{}{unit}", microseconds / scale)
}
