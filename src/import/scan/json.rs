//! Reads JSON with `jsonc-parser`, and gives each value its source span. Like GraphWalker's parser,
//! it allows comments and trailing commas.

use super::text::{SpannedText, TextCursor};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ParseStringErrorKind};

const PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A JSON value, with the text of the document that contains it.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    value: &'a Value<'a>,
    document: &'a SpannedText<'a>,
}

pub fn parse<'a>(text: &'a SpannedText<'a>) -> Result<Value<'a>, Diagnostic> {
    let result = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &PARSE_OPTIONS)
        .map_err(|error| build_syntax_error(&error, text))?;
    result.value.ok_or_else(|| {
        Diagnostic::error("invalid JSON: the text has no value")
            .label(TextCursor::new(text).current_span(), "")
    })
}

fn build_syntax_error(error: &ParseError, text: &SpannedText) -> Diagnostic {
    let mut reason = error.kind().to_string();
    if let Some(first_letter) = reason.get_mut(..1) {
        first_letter.make_ascii_lowercase();
    }
    // The range of an unterminated value extends to the end of the file, so only its start is shown.
    let mut cursor = TextCursor::new(text);
    cursor.offset = text.floor_char_boundary(error.range().start);
    let diagnostic =
        Diagnostic::error(format!("invalid JSON: {reason}")).label(cursor.current_span(), "");
    match error.kind() {
        ParseErrorKind::String(ParseStringErrorKind::UnterminatedStringLiteral) => diagnostic,
        ParseErrorKind::String(_) => diagnostic.hint(
            r#"end a string with `"`; inside it, write a backslash as `\\`, a line end as `\n` and a tab as `\t`"#,
        ),
        _ => diagnostic,
    }
}

impl<'a> Json<'a> {
    /// Wraps `value`, which must be the result of parsing `document`.
    pub fn new(value: &'a Value<'a>, document: &'a SpannedText<'a>) -> Json<'a> {
        Json { value, document }
    }

    /// Returns the span of a scalar without its quotes, or else of the value's first character.
    pub fn span(self) -> Span {
        let start = self.value.start();
        self.as_text().map_or_else(|| self.document.span_of(start..start + 1), |text| text.span)
    }

    /// Iterates over the fields of an object. Any other value has none.
    pub fn fields(self) -> impl DoubleEndedIterator<Item = (&'a str, Json<'a>)> {
        let properties = self.value.as_object().map_or(&[][..], |object| &object.properties);
        properties
            .iter()
            .map(move |property| (property.name.as_str(), Json { value: &property.value, ..self }))
    }

    /// Returns the last field named `key`, or `None` if it is missing or `null`.
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        let (_, field) = self.fields().rfind(|&(name, _)| name == key)?;
        field.value.as_null_keyword().is_none().then_some(field)
    }

    /// Returns the decoded content of a string, or the source text of a number or a boolean.
    pub fn as_text(self) -> Option<SpannedText<'a>> {
        let source = &self.document[self.value.start()..self.value.end()];
        match self.value {
            Value::StringLit(string) => {
                let content = self.document.subslice(&source[1..source.len() - 1]);
                Some(content.with_decoded_text(&*string.value))
            }
            Value::NumberLit(_) | Value::BooleanLit(_) => Some(self.document.subslice(source)),
            Value::Array(_) | Value::Object(_) | Value::NullKeyword(_) => None,
        }
    }

    /// Iterates over the items of a list. `null` is an empty list, and any other value a list of
    /// one item.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        let values = match self.value {
            Value::Array(array) => &array.elements[..],
            Value::NullKeyword(_) => &[],
            value => std::slice::from_ref(value),
        };
        values.iter().map(move |value| Json { value, ..self })
    }
}
