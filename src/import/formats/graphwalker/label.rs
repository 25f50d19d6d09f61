//! Parses the fields of a yEd label, in any order: `name [guard] / action; weight=0.3 REQTAG:a, b`.

use crate::diagnostic::Diagnostic;
use crate::import::scan::text::{
    SpannedText, TextCursor, collapse_whitespace, is_line_end, strip_prefix_ignore_case,
};
use compact_str::CompactString;

#[derive(Default)]
pub struct ElementLabel<'a> {
    pub name: CompactString,
    pub guard: Option<SpannedText<'a>>,
    pub actions: Vec<SpannedText<'a>>,
    /// The scripts that follow `INIT:`.
    pub setup: Vec<SpannedText<'a>>,
    pub shared_state: Option<CompactString>,
    pub requirements: Vec<CompactString>,
    pub weight: Option<SpannedText<'a>>,
    pub dependency: Option<SpannedText<'a>>,
    pub is_blocked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ElementKind {
    Vertex,
    Edge,
}

#[derive(Clone, Copy)]
enum Keyword {
    Shared,
    Init,
    Requirements,
    Blocked,
    Weight,
    Dependency,
}

pub fn parse_label<'a>(
    text: &'a SpannedText<'a>,
    kind: ElementKind,
) -> Result<ElementLabel<'a>, Diagnostic> {
    let mut label = ElementLabel::default();
    let cursor = &mut TextCursor::new(text);
    loop {
        cursor.skip_trivia();
        if let Some((keyword, rest)) = split_keyword(cursor.rest()) {
            cursor.offset = text.len() - rest.len();
            label.parse_field(keyword, cursor);
            continue;
        }
        match cursor.peek() {
            None => return Ok(label),
            Some('[') if kind == ElementKind::Edge => {
                let guard = cursor.parse_bracketed('[', ']')?;
                if let Some(first) = label.guard.replace(guard) {
                    return Err(Diagnostic::error("this edge has two guards")
                        .label(first.span, "")
                        .hint("join them with `&&`"));
                }
            }
            Some('/') if !cursor.rest().starts_with("/*") => {
                cursor.bump();
                label.actions.push(parse_script(cursor));
            }
            Some(_) => label.parse_name_word(cursor, kind)?,
        }
    }
}

impl<'a> ElementLabel<'a> {
    fn parse_field(&mut self, keyword: Keyword, cursor: &mut TextCursor<'a>) {
        let mut take_word =
            || cursor.take_while(|next| !next.is_whitespace() && !"[/".contains(next));
        match keyword {
            Keyword::Blocked => self.is_blocked = true,
            Keyword::Shared => {
                self.shared_state =
                    Some(collapse_whitespace(&take_word())).filter(|name| !name.is_empty())
            }
            Keyword::Weight => self.weight = Some(take_word()),
            Keyword::Dependency => self.dependency = Some(take_word()),
            Keyword::Init => self.setup.push(parse_script(cursor)),
            Keyword::Requirements => {
                // The list continues on the next line only after a comma.
                let is_end = |before: &str, rest: &str| {
                    let starts_field = before.ends_with(' ') && rest.starts_with(['[', '/']);
                    starts_field
                        || rest.starts_with(is_line_end) && !before.trim_end().ends_with(',')
                };
                let list = take_until_field(cursor, is_end);
                let items = list.split(',').map(collapse_whitespace);
                self.requirements.extend(items.filter(|item| !item.is_empty()));
            }
        }
    }

    /// Appends the next word to `name`. Parenthesized arguments may contain any character.
    fn parse_name_word(
        &mut self,
        cursor: &mut TextCursor<'a>,
        kind: ElementKind,
    ) -> Result<(), Diagnostic> {
        let (mut depth, mut is_first) = (0, true);
        let field_delimiters = match kind {
            ElementKind::Edge => "[/",
            ElementKind::Vertex if cursor.rest().trim_end().ends_with(';') => "/",
            ElementKind::Vertex => "",
        };
        let word = cursor.take_while(|next| {
            depth += i32::from(next == '(') - i32::from(next == ')');
            let starts_field = field_delimiters.contains(next);
            std::mem::take(&mut is_first) || depth > 0 || !(next.is_whitespace() || starts_field)
        });
        if self.name.is_empty() && word.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(Diagnostic::error(format!("`{}` is not a name in GraphWalker", &*word))
                .label(word.span, "a name cannot start with a digit"));
        }
        if !self.name.is_empty() {
            self.name.push(' ');
        }
        self.name += &collapse_whitespace(&word);
        Ok(())
    }
}

/// Returns the keyword at the start of `text`, and the text after its `:` or `=`.
fn split_keyword(text: &str) -> Option<(Keyword, &str)> {
    fn strip_separator<'t>(rest: Option<&'t str>, separators: &[char]) -> Option<&'t str> {
        Some(rest?.trim_start().strip_prefix(separators)?.trim_start())
    }
    let is_word_boundary = |rest: &&str| rest.chars().next().is_none_or(char::is_whitespace);
    let candidates = [
        (Keyword::Shared, strip_separator(text.strip_prefix("SHARED"), &[':'])),
        (Keyword::Init, strip_separator(text.strip_prefix("INIT"), &[':'])),
        (Keyword::Requirements, strip_separator(text.strip_prefix("REQTAG"), &[':', '='])),
        (Keyword::Blocked, text.strip_prefix("BLOCKED").filter(is_word_boundary)),
        (Keyword::Weight, strip_separator(strip_prefix_ignore_case(text, "weight"), &['='])),
        (
            Keyword::Dependency,
            strip_separator(strip_prefix_ignore_case(text, "dependency"), &['=']),
        ),
    ];
    candidates.into_iter().find_map(|(keyword, rest)| Some((keyword, rest?)))
}

/// Consumes a script, up to the next field. `weight=1;` is a statement, and `weight=1` is a field.
fn parse_script<'a>(cursor: &mut TextCursor<'a>) -> SpannedText<'a> {
    let (start, rest) = (cursor.offset, cursor.rest());
    let mut statements_end = 0;
    for (offset, _) in rest.match_indices(';') {
        let is_field = |(keyword, _)| !matches!(keyword, Keyword::Weight | Keyword::Dependency);
        let next = rest[statements_end..].trim_start();
        if statements_end > 0
            && (next.starts_with('[') || split_keyword(next).is_some_and(is_field))
        {
            break;
        }
        statements_end = offset + 1;
    }
    cursor.offset += statements_end;
    let tail = take_until_field(cursor, |before, rest| {
        rest.starts_with('[') && statements_end > 0 && before.trim_end().is_empty()
    });
    // A single word after the last statement is the element's name.
    let word = tail.split('[').next().unwrap_or("").trim();
    let is_name = |next| unicode_ident::is_xid_continue(next) || next == '.';
    if statements_end > 0 && !word.is_empty() && word.chars().all(is_name) {
        cursor.offset = start + statements_end;
    }
    cursor.text_since(start)
}

/// Consumes text until a word starts with a keyword, or `is_end` returns `true` for the text before
/// and after the current offset.
fn take_until_field<'a>(
    cursor: &mut TextCursor<'a>,
    is_end: impl Fn(&str, &str) -> bool,
) -> SpannedText<'a> {
    let (start, remaining) = (cursor.offset, cursor.rest());
    let stop = remaining.char_indices().map(|(offset, _)| remaining.split_at(offset)).find(
        |&(before, rest)| {
            let starts_word = before.chars().next_back().is_none_or(char::is_whitespace);
            starts_word && split_keyword(rest).is_some() || is_end(before, rest)
        },
    );
    cursor.offset += stop.map_or(remaining.len(), |(before, _)| before.len());
    cursor.text_since(start)
}
