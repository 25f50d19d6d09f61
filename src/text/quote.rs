//! Writes a string as a literal of the language.

use std::fmt::{self, Write};

/// Writes `text` in double quotes, and escapes its quotes, backslashes and control characters.
///
/// `nul_escape` is the spelling of U+0000. Printed source has `\0` and formatted values have
/// `\u{0}`. Both occur in saved tests: the first in class names, the second in converted strings.
pub fn write_quoted(text: &str, nul_escape: &str, out: &mut impl Write) -> fmt::Result {
    out.write_char('"')?;
    for character in text.chars() {
        match character {
            '"' | '\\' => write!(out, "\\{character}")?,
            '\0' => out.write_str(nul_escape)?,
            _ if character.is_control() => write!(out, "{}", character.escape_default())?,
            _ => out.write_char(character)?,
        }
    }
    out.write_char('"')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn write_quoted_escapes_only_quotes_backslashes_and_control_characters() {
        let mut quoted = String::new();
        write_quoted("é'\"\\\n\t\0\x1b\u{85}", r"\0", &mut quoted).unwrap();
        assert_eq!(quoted, r#""é'\"\\\n\t\0\u{1b}\u{85}""#);
    }
}
