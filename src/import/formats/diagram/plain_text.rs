//! Converts the text of a diagram to plain text by decoding escapes and removing markup.

use super::DiagramDialect;
use crate::import::scan::markup::{
    decode_entities, decode_mermaid_entities, replace_escapes, strip_style_tags,
};
use crate::import::scan::text::{SpannedText, is_line_end};

pub fn to_plain_text<'t>(text: &'t SpannedText, dialect: DiagramDialect) -> SpannedText<'t> {
    if !text.contains(['\\', '<', '&', '#', '*']) {
        return text.subslice(text);
    }
    let is_plantuml = dialect == DiagramDialect::PlantUml;
    let unescaped = replace_escapes(text, '\\', |rest| {
        let (decoded, rest) = match rest.split_at_checked(1)? {
            ("n", rest) => ("\n", rest),
            ("l" | "r", rest) if is_plantuml => ("\n", rest),
            ("\\", rest) if is_plantuml => ("\\", rest),
            // A line continuation.
            ("\n" | "\r", rest) => ("", rest.trim_start_matches(is_line_end)),
            _ => return None,
        };
        Some((decoded.into(), rest))
    });
    let plain = strip_bold(&strip_style_tags(&unescaped));
    text.with_decoded_text(match dialect {
        DiagramDialect::PlantUml => decode_entities(&plain),
        DiagramDialect::Mermaid => decode_mermaid_entities(&plain),
    })
}

fn strip_bold(text: &str) -> String {
    replace_escapes(text, '*', |rest| {
        let (bold, rest) = rest.strip_prefix('*')?.split_once("**")?;
        (!bold.is_empty() && bold.trim() == bold).then(|| (bold.into(), rest))
    })
}
