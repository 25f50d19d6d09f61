//! Converts the HTML that diagram tools allow in labels to plain text.

/// The supported named entities. Others are left undecoded.
const ENTITIES: [(&str, char); 13] = [
    ("lt", '<'),
    ("gt", '>'),
    ("amp", '&'),
    ("quot", '"'),
    ("apos", '\''),
    ("nbsp", ' '),
    ("le", '≤'),
    ("ge", '≥'),
    ("ne", '≠'),
    ("rarr", '→'),
    ("epsilon", 'ε'),
    ("lambda", 'λ'),
    ("tau", 'τ'),
];

/// The tags that only affect the appearance of text.
const STYLE_TAGS: [&str; 15] = [
    "b", "i", "u", "s", "em", "strong", "sub", "sup", "small", "code", "span", "font", "color",
    "size", "back",
];

/// Decodes entities of the forms `&lt;`, `&#60;` and `&#x3c;`.
pub fn decode_entities(text: &str) -> String {
    replace_escapes(text, '&', |rest| {
        let (name, rest) = split_entity_name(rest)?;
        Some((decode_entity(name)?.into(), rest))
    })
}

/// Decodes HTML entities and Mermaid's forms `#lt;` and `#60;`.
pub fn decode_mermaid_entities(text: &str) -> String {
    replace_escapes(&decode_entities(text), '#', |rest| {
        let (name, rest) = split_entity_name(rest)?;
        let decode_numeric = || char::from_u32(name.parse().ok()?);
        Some((decode_entity(name).or_else(decode_numeric)?.into(), rest))
    })
}

/// Removes every tag from `html`. Line breaks and table rows become newlines, and cells spaces.
pub fn strip_tags(html: &str) -> String {
    replace_escapes(html, '<', |rest| {
        let (tag, rest) = split_tag(rest)?;
        let separator = match &parse_tag_name(tag)[..] {
            "br" => "\n",
            "tr" if tag.starts_with('/') => "\n",
            "td" if tag.starts_with('/') => " ",
            _ => "",
        };
        Some((separator.into(), rest))
    })
}

/// Removes only `STYLE_TAGS`, because `<` in `text` may be an operator. `<br>` becomes a newline.
pub fn strip_style_tags(text: &str) -> String {
    replace_escapes(text, '<', |rest| {
        let (tag, rest) = split_tag(rest)?;
        let name = parse_tag_name(tag);
        let attributes = tag.trim_start_matches('/')[name.len()..].trim_matches([' ', '/']);
        let is_tag = attributes.is_empty() || attributes.starts_with(':') || name.len() > 3;
        match &name[..] {
            "br" if is_tag => Some(("\n".into(), rest)),
            name if is_tag && STYLE_TAGS.contains(&name) && !attributes.contains(['&', '|']) => {
                Some((String::new(), rest))
            }
            _ => None,
        }
    })
}

/// Replaces each sequence that starts with `escape_character`. `decode` receives the text after
/// that character and returns the replacement and the remaining text, or `None` to keep the
/// character.
pub fn replace_escapes<'t>(
    mut text: &'t str,
    escape_character: char,
    decode: impl Fn(&'t str) -> Option<(String, &'t str)>,
) -> String {
    let mut output = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once(escape_character) {
        let (decoded, rest) = decode(after).unwrap_or_else(|| (escape_character.into(), after));
        output.extend([before, &decoded]);
        text = rest;
    }
    output + text
}

/// Returns the entity name at the start of `text`, and the text after its `;`.
fn split_entity_name(text: &str) -> Option<(&str, &str)> {
    let digits = text.strip_prefix('#').unwrap_or(text);
    let rest = digits.trim_start_matches(|next: char| next.is_ascii_alphanumeric());
    Some((&text[..text.len() - rest.len()], rest.strip_prefix(';')?))
}

fn decode_entity(name: &str) -> Option<char> {
    let Some(number) = name.strip_prefix('#') else {
        return ENTITIES
            .iter()
            .find_map(|&(entity_name, decoded)| (entity_name == name).then_some(decoded));
    };
    let code = match number.strip_prefix(['x', 'X']) {
        Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16),
        None => number.parse(),
    };
    char::from_u32(code.ok()?)
}

/// Returns the text before and after the `>` that closes a tag.
fn split_tag(text: &str) -> Option<(&str, &str)> {
    let (tag, rest) = text.split_at(text.find(['<', '>'])?);
    Some((tag, rest.strip_prefix('>')?))
}

fn parse_tag_name(tag: &str) -> String {
    let letters = tag.trim_start_matches('/').chars();
    letters
        .take_while(char::is_ascii_alphabetic)
        .map(|letter| letter.to_ascii_lowercase())
        .collect()
}
