//! Wraps `roxmltree` to give XML elements, attributes and text their source spans.

use super::text::SpannedText;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use roxmltree::{Document, Error, Node, ParsingOptions};

#[derive(Clone, Copy)]
pub struct XmlElement<'a> {
    node: Node<'a, 'a>,
    file: &'a SpannedText<'a>,
}

pub fn parse<'a>(file: &'a SpannedText<'a>) -> Result<Document<'a>, Diagnostic> {
    // A few entities can expand to gigabytes, and no modeling tool writes them.
    if let Some(offset) = file.find("<!ENTITY") {
        return Err(Diagnostic::error("XML entities cannot be declared")
            .label(file.span_of(offset..offset + "<!ENTITY".len()), "")
            .hint("expand them first, with `xmllint --noent --dropdtd`"));
    }
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let xml = file.trim_start();
    Document::parse_with_options(xml, options).map_err(|error| {
        let error_text = file.subslice(find_error_slice(&error, xml));
        let cause = error.to_string().replace(&format!(" at {}", error.pos()), "");
        Diagnostic::error(format!("the XML is malformed: {cause}")).label(error_text.span, "")
    })
}

/// Returns the character of `xml` at which `error` occurred, or the last non-whitespace character
/// if `error` has no position.
fn find_error_slice<'t>(error: &Error, xml: &'t str) -> &'t str {
    let error_slice = match error {
        Error::UnclosedRootNode | Error::UnexpectedEndOfStream => None,
        _ => xml.split('\n').nth(error.pos().row as usize - 1).and_then(|line| {
            let (offset, character) = line.char_indices().nth(error.pos().col as usize - 1)?;
            Some(&line[offset..offset + character.len_utf8()])
        }),
    };
    let last_character = xml.trim_end().char_indices().next_back();
    error_slice.unwrap_or(&xml.trim_end()[last_character.map_or(0, |(offset, _)| offset)..])
}

impl<'a> XmlElement<'a> {
    pub fn root(document: &'a Document<'a>, file: &'a SpannedText<'a>) -> XmlElement<'a> {
        let node = document.root_element();
        XmlElement { node, file }
    }

    /// Returns the local name, without the namespace.
    pub fn name(self) -> &'a str {
        self.node.tag_name().name()
    }

    pub fn namespace(self) -> Option<&'a str> {
        self.node.tag_name().namespace()
    }

    /// Returns the span of `<name`.
    pub fn span(self) -> Span {
        let source = self.source_slice(self.node.range());
        let end = source.find(|next: char| next.is_whitespace() || "/>".contains(next));
        self.file.subslice(&source[..end.unwrap_or(0)]).span
    }

    pub fn attribute(self, name: &str) -> Option<SpannedText<'a>> {
        let attribute = self.node.attribute_node(name)?;
        let source = self.source_slice(attribute.range_value());
        Some(self.file.subslice(source).with_decoded_text(attribute.value()))
    }

    pub fn require_attribute(self, name: &str) -> Result<SpannedText<'a>, Diagnostic> {
        self.attribute(name).ok_or_else(|| {
            Diagnostic::error(format!("`<{}>` needs the attribute `{name}`", self.name()))
                .label(self.span(), "")
        })
    }

    /// Concatenates the element's own text nodes. Returns `None` if they are all blank.
    pub fn collect_text(self) -> Option<SpannedText<'a>> {
        let fragments = self.node.children().filter(Node::is_text).map(|fragment| {
            let source = self.file.subslice(self.source_slice(fragment.range()));
            source.with_decoded_text(fragment.text().unwrap_or(""))
        });
        let fragments = fragments.filter(|fragment| !fragment.is_blank());
        fragments.reduce(|text, fragment| text.concat("", &fragment))
    }

    pub fn children(self) -> impl Iterator<Item = XmlElement<'a>> {
        let elements = self.node.children().filter(Node::is_element);
        elements.map(move |node| XmlElement { node, ..self })
    }

    pub fn children_named(self, name: &'a str) -> impl Iterator<Item = XmlElement<'a>> {
        self.children().filter(move |child| child.name() == name)
    }

    pub fn descendants(self) -> impl Iterator<Item = XmlElement<'a>> {
        let elements = self.node.descendants().filter(Node::is_element);
        elements.map(move |node| XmlElement { node, ..self })
    }

    fn source_slice(self, range: std::ops::Range<usize>) -> &'a str {
        let xml = self.node.document().input_text();
        xml.get(range).unwrap_or("")
    }
}
