//! Sanitizes user-supplied text for diagrams and reports.

use crate::diagnostic::sanitize_control_characters;
use crate::text::truncate_text;

/// Converts `text` to one line of characters that are valid in XML, truncated to 500 characters:
/// Graphviz rejects a string of 16 kB.
pub(super) fn sanitize_label(text: &str) -> String {
    let text = sanitize_control_characters(&truncate_text(text, 500)).replace('\t', " ");
    text.replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitize_label_replaces_control_characters() {
        assert_eq!(sanitize_label("a\n\0\t\u{202E}\u{FFFF}é"), "a␊␀ \u{FFFD}\u{FFFD}é");
    }
}
