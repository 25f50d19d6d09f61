//! Decodes the numeric and string literals of scripts.

use super::context::build_unsupported_error;
use crate::diagnostic::Diagnostic;
use crate::import::scan::text::SpannedText;
use crate::import::script::ExprKind;
use compact_str::CompactString;

/// JavaScript numbers represent every integer exactly only up to this value.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

pub(super) fn parse_number(text: &SpannedText) -> Result<ExprKind, Diagnostic> {
    let is_octal = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    match (text.parse::<u64>(), text.parse::<f64>()) {
        (Ok(int), _) if int <= MAX_EXACT_INTEGER && !is_octal => Ok(ExprKind::Int(int)),
        (_, Ok(float)) if float.is_finite() && !is_octal => Ok(ExprKind::Float(float)),
        _ => Err(build_unsupported_error(&format!("the number `{}`", &**text), text.span)),
    }
}

/// Decodes the escape sequences of `literal`, which is a string literal without its quotes.
pub(super) fn unescape_string(literal: &SpannedText) -> Result<CompactString, Diagnostic> {
    let mut characters = literal.chars();
    let mut text = CompactString::default();
    while let Some(character) = characters.next() {
        let escape = (character == '\\').then(|| characters.next()).flatten();
        let mut parse_hex_escape = |digit_count| {
            let digits: String = characters.by_ref().take(digit_count).collect();
            u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32)
        };
        let decoded = match escape {
            None => Some(character),
            Some('n') => Some('\n'),
            Some('r') => Some('\r'),
            Some('t') => Some('\t'),
            Some('u') => parse_hex_escape(4),
            Some('x') => parse_hex_escape(2),
            Some('b' | 'f' | 'v' | '0'..='9' | '\n' | '\r') => None,
            literal_character => literal_character,
        };
        text.push(
            decoded
                .ok_or_else(|| build_unsupported_error("an escape in this string", literal.span))?,
        );
    }
    Ok(text)
}
