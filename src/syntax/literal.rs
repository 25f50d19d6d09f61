//! Defines the characters of identifiers, and parses number and string literals.

use super::ast::ExprKind;
use super::diagnostics::truncate_for_message;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use compact_str::CompactString;

/// The units of time with their lengths in microseconds, longest first.
pub(super) const TIME_UNITS: [(&str, i64); 5] =
    [("h", 3_600_000_000), ("min", 60_000_000), ("s", 1_000_000), ("ms", 1_000), ("us", 1)];

pub(super) fn starts_identifier(c: char) -> bool {
    c == '_' || unicode_ident::is_xid_start(c)
}

pub(super) fn continues_identifier(c: char) -> bool {
    unicode_ident::is_xid_continue(c)
}

/// Parses a number token as an integer, a float, a percentage or a duration.
pub(super) fn parse_number(token_text: &str, span: Span) -> Result<ExprKind, Diagnostic> {
    let build_error = |reason: &str| {
        Diagnostic::error(format!("`{}` {reason}", truncate_for_message(token_text)))
            .label(span, "")
    };
    let parse_integer = |digits: &str, radix| match u64::from_str_radix(digits, radix) {
        Ok(value) => Ok(ExprKind::Int(value)),
        Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => {
            Err(build_error("is too large for an `int`").note("an `int` has 64 bits"))
        }
        Err(_) => Err(build_error("is not a number")),
    };
    if let Ok(value) = token_text.parse() {
        return Ok(ExprKind::Int(value));
    }
    let text: CompactString = token_text.chars().filter(|&c| c != '_').collect();
    match text.split_at_checked(2) {
        Some(("0x", digits)) => return parse_integer(digits, 16),
        Some(("0b", digits)) => return parse_integer(digits, 2),
        _ if text.bytes().all(|byte| byte.is_ascii_digit()) => return parse_integer(&text, 10),
        _ => {}
    }
    let (decimal, unit) = Decimal::parse_prefix(&text);
    let to_float = |exponent_shift| {
        decimal
            .to_f64(exponent_shift)
            .ok_or_else(|| build_error("is outside the range of a `float`"))
    };
    let unit = if matches!(unit, "µs" | "μs") { "us" } else { unit };
    match (unit, TIME_UNITS.iter().find(|(name, _)| *name == unit)) {
        ("", _) => to_float(0).map(ExprKind::Float),
        ("%", _) => to_float(-2).map(ExprKind::Percent),
        (_, Some(&(_, scale))) => {
            decimal.to_microseconds(scale).map(ExprKind::Duration).map_err(build_error)
        }
        _ => Err(build_error("is neither a number nor a duration")
            .hint("the units are `us`, `ms`, `s`, `min` and `h`, as in `1.5s` or `1min + 30s`")),
    }
}

/// The exact value `digits` × 10^`exponent`. Scaling before the conversion to binary floating point
/// makes `0.1%` equal to `0.001`.
struct Decimal {
    digits: CompactString,
    exponent: i64,
}

impl Decimal {
    /// Parses the decimal number at the start of `text`, and returns it with the remaining text.
    fn parse_prefix(text: &str) -> (Decimal, &str) {
        fn split_digits(text: &str) -> (&str, &str) {
            text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
        }
        let (integer_part, rest) = split_digits(text);
        let (fraction, mut rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let mut exponent = -(fraction.len() as i64);
        if let Some(signed_exponent) = rest.strip_prefix(['e', 'E']) {
            let (power, remainder) = split_digits(signed_exponent.trim_start_matches(['+', '-']));
            if !power.is_empty() {
                let power = i64::from(power.parse().unwrap_or(u32::MAX));
                exponent += if signed_exponent.starts_with('-') { -power } else { power };
                rest = remainder;
            }
        }
        let all_digits = CompactString::from(integer_part) + fraction;
        let significant = all_digits.trim_end_matches('0');
        exponent += (all_digits.len() - significant.len()) as i64;
        (Decimal { digits: significant.into(), exponent }, rest)
    }

    /// Returns the value × 10^`exponent_shift`, or `None` if that overflows or underflows an `f64`.
    fn to_f64(&self, exponent_shift: i64) -> Option<f64> {
        let value: f64 =
            format!("0{}e{}", self.digits, self.exponent + exponent_shift).parse().ok()?;
        (value.is_finite() && (value != 0.0 || self.digits.is_empty())).then_some(value)
    }

    /// Multiplies the value by `scale`, the length of its unit in microseconds. Fails if the
    /// product is not an integer or overflows an `i64`. The error is the text that follows the
    /// literal in the message.
    fn to_microseconds(&self, scale: i64) -> Result<i64, &'static str> {
        const OVERFLOW_MESSAGE: &str = "is too large for a `duration`";
        const FRACTION_MESSAGE: &str = "is not an integer number of microseconds";
        if self.digits.is_empty() {
            return Ok(0);
        }
        let scaled =
            self.digits.parse().ok().and_then(|digits: i128| digits.checked_mul(scale.into()));
        let power =
            u32::try_from(self.exponent.abs()).ok().and_then(|power| 10i128.checked_pow(power));
        let exact = match (scaled.zip(power), self.exponent >= 0) {
            (Some((scaled, power)), true) => scaled.checked_mul(power),
            (Some((scaled, power)), false) if scaled % power == 0 => Some(scaled / power),
            (_, true) => None,
            (_, false) => return Err(FRACTION_MESSAGE),
        };
        exact.and_then(|exact| exact.try_into().ok()).ok_or(OVERFLOW_MESSAGE)
    }
}

/// Returns the value of a string token, with its quotes removed and its escapes decoded.
pub(super) fn parse_string(token_text: &str, span: Span) -> Result<CompactString, Diagnostic> {
    // The lexer has already reported invalid or missing quotes.
    let mut content = token_text.chars();
    content.next();
    content.next_back();
    let mut rest = content.as_str();
    let mut value = CompactString::default();
    while let Some((unescaped_text, escape)) = rest.split_once('\\') {
        value.push_str(unescaped_text);
        let Some((c, remainder)) = unescape(escape) else {
            let start = span.start + (escape.as_ptr().addr() - token_text.as_ptr().addr()) as u32;
            let letter = &escape[..escape.ceil_char_boundary(1)];
            return Err(Diagnostic::error(format!("unknown escape `\\{letter}`"))
                .label(Span::new(start - 1, start + letter.len() as u32), "")
                .note(r#"the escapes are `\n`, `\r`, `\t`, `\0`, `\"`, `\\` and, for any character, `\u{e9}`"#)
                .hint(r"for a backslash, write `\\`"));
        };
        value.push(c);
        rest = remainder;
    }
    value.push_str(rest);
    Ok(value)
}

/// Decodes the escape sequence at the start of `escape`, the text after a backslash. Returns the
/// character and the remaining text, or `None` if the sequence is invalid.
fn unescape(escape: &str) -> Option<(char, &str)> {
    let (letter, rest) = escape.split_at_checked(1)?;
    let c = match letter {
        "n" => '\n',
        "r" => '\r',
        "t" => '\t',
        "0" => '\0',
        "\\" => '\\',
        "\"" => '"',
        "'" => '\'',
        "u" => {
            let (digits, rest) = rest.strip_prefix('{')?.split_once('}')?;
            return Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest));
        }
        _ => return None,
    };
    Some((c, rest))
}
