//! Parses the line syntax that the state diagrams of PlantUML and Mermaid share.

use crate::import::scan::text::{SpannedText, TextCursor, strip_prefix_ignore_case};

pub enum DiagramLine<'a> {
    Arrow {
        from: SpannedText<'a>,
        to: SpannedText<'a>,
        label: SpannedText<'a>,
        /// `true` for `-[hidden]->`, which only affects the layout.
        is_hidden: bool,
    },
    State(StateDeclaration<'a>),
    /// `--` or `||`
    NextRegion,
    Open,
    Close,
}

/// `[state] ["title" as] id [<<stereotype>>] [: description] [{]`
#[derive(Default)]
pub struct StateDeclaration<'a> {
    pub id: SpannedText<'a>,
    pub title: Option<SpannedText<'a>>,
    pub stereotype: Option<SpannedText<'a>>,
    pub description: Option<SpannedText<'a>>,
    /// `true` if the declaration starts with the keyword `state`.
    pub is_explicit: bool,
    pub opens_block: bool,
}

/// Returns the parsed line and the text after its brace, if any. Returns `None` on a syntax error.
pub fn parse_line<'a>(line: &'a SpannedText<'a>) -> Option<(DiagramLine<'a>, &'a str)> {
    if let Some(rest) = line.strip_prefix('}') {
        return Some((DiagramLine::Close, rest));
    }
    if let Some(rest) = line.strip_prefix('{') {
        return Some((DiagramLine::Open, rest));
    }
    if super::is_end_of(line, "state") {
        return Some((DiagramLine::Close, ""));
    }
    if line.len() > 1
        && (line.chars().all(|character| character == '-')
            || line.chars().all(|character| character == '|'))
    {
        return Some((DiagramLine::NextRegion, ""));
    }
    parse_transition(&mut TextCursor::new(line))
        .map(|arrow| (arrow, ""))
        .or_else(|| parse_declaration(&mut TextCursor::new(line)))
}

fn parse_transition<'a>(cursor: &mut TextCursor<'a>) -> Option<DiagramLine<'a>> {
    let mut from = parse_name(cursor)?;
    parse_decorations(cursor);
    // An arrow may have a cross (`x`) at its tail and a circle (`o`) at its head.
    cursor.offset += usize::from(cursor.peek_is("x-"));
    let arrow_text = parse_arrow(cursor)?;
    let is_id = |rest: &str| rest.trim_start().starts_with(|next: char| next.is_alphanumeric());
    cursor.offset += usize::from(cursor.rest().strip_prefix("o ").is_some_and(is_id));
    let mut to = parse_name(cursor)?;
    parse_decorations(cursor);
    if arrow_text.starts_with('<') {
        std::mem::swap(&mut from, &mut to);
    }
    let label = if cursor.eat(":") { cursor.take_while(|_| true) } else { SpannedText::default() };
    let is_hidden = arrow_text.contains("hidden");
    matches!(cursor.rest(), "" | ";").then_some(DiagramLine::Arrow { from, to, label, is_hidden })
}

fn parse_declaration<'a>(cursor: &mut TextCursor<'a>) -> Option<(DiagramLine<'a>, &'a str)> {
    let mut declaration = StateDeclaration {
        is_explicit: eat_keyword(cursor, "state"),
        ..StateDeclaration::default()
    };
    let is_quoted = cursor.peek() == Some('"');
    declaration.id = parse_name(cursor)?;
    cursor.skip_spaces();
    if declaration.is_explicit && eat_keyword(cursor, "as") {
        let mut title = parse_name(cursor)?;
        if is_quoted {
            std::mem::swap(&mut title, &mut declaration.id);
        }
        declaration.title = Some(title);
    }
    declaration.stereotype = parse_decorations(cursor);
    if cursor.eat(":") {
        declaration.description = Some(cursor.take_while(|_| true));
    }
    declaration.opens_block = cursor.eat("{") || cursor.rest() == "begin" && cursor.eat("begin");
    let is_complete = declaration.opens_block || matches!(cursor.rest(), "" | ";");
    is_complete.then(|| (DiagramLine::State(declaration), cursor.rest().trim_start_matches(';')))
}

fn eat_keyword(cursor: &mut TextCursor, keyword: &str) -> bool {
    let is_match = strip_prefix_ignore_case(cursor.rest(), keyword)
        .is_some_and(|rest| rest.starts_with([' ', '\t']));
    if is_match {
        cursor.offset += keyword.len();
        cursor.skip_spaces();
    }
    is_match
}

/// Parses a state id, a quoted name, `[*]`, or a history state such as `[H]` or `Playing[H*]`.
fn parse_name<'a>(cursor: &mut TextCursor<'a>) -> Option<SpannedText<'a>> {
    cursor.skip_spaces();
    if cursor.peek() == Some('"') {
        return cursor.parse_quoted().ok();
    }
    let start = cursor.offset;
    loop {
        cursor.take_while(|next| !next.is_whitespace() && !"-:;<>[]{}#\"".contains(next));
        let end = cursor.offset;
        let is_hyphen = parse_arrow(cursor).is_none();
        cursor.offset = end;
        let continues_name = cursor
            .rest()
            .strip_prefix('-')
            .is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
        if !(is_hyphen && continues_name && cursor.eat("-")) {
            break;
        }
    }
    let _ = ["[*]", "[H]", "[H*]"].iter().any(|pseudostate| cursor.eat(pseudostate));
    Some(cursor.text_since(start)).filter(|name| !name.is_empty())
}

/// Parses an arrow such as `->`, `-->`, `<--`, `-left->` or `-[#red,dashed]->`.
fn parse_arrow<'a>(cursor: &mut TextCursor<'a>) -> Option<SpannedText<'a>> {
    let start = cursor.offset;
    let is_reversed = cursor.eat("<");
    cursor.eat("-").then_some(())?;
    let skip_style = |cursor: &mut TextCursor| {
        cursor.peek() != Some('[')
            || cursor.rest().starts_with("[*")
            || cursor.parse_bracketed('[', ']').is_ok()
    };
    cursor.take_while(|next| next == '-');
    skip_style(cursor).then_some(())?;
    let direction_start = cursor.offset;
    let direction = cursor.take_while(|next| next.is_ascii_alphabetic()).to_ascii_lowercase();
    let is_direction =
        ["left", "right", "up", "down"].iter().any(|name| name.starts_with(&direction));
    if !is_direction || !cursor.rest().starts_with(['-', '>', '[']) {
        cursor.offset = direction_start;
    }
    skip_style(cursor).then_some(())?;
    cursor.take_while(|next| next == '-');
    (cursor.eat(">") != is_reversed).then(|| cursor.text_since(start))
}

/// Skips colors and classes, and returns the text of the last `<<stereotype>>` or `[[…]]`, if any.
/// The latter is a stereotype in Mermaid and a link in PlantUML.
fn parse_decorations<'a>(cursor: &mut TextCursor<'a>) -> Option<SpannedText<'a>> {
    let mut stereotype = None;
    loop {
        cursor.skip_spaces();
        if cursor.eat("<<") || cursor.eat("[[") {
            stereotype = Some(cursor.take_while(|next| !">]".contains(next)));
            cursor.take_while(|next| ">]".contains(next));
        } else if cursor.eat(":::") {
            cursor.take_while(|next| next.is_alphanumeric() || "_,".contains(next));
        } else if cursor.eat("#") {
            skip_color(cursor);
        } else {
            return stereotype;
        }
    }
}

/// Skips a color such as `pink` or `back:pink;line:red`. Any other colon starts the label.
fn skip_color(cursor: &mut TextCursor) {
    loop {
        let part = cursor.take_while(|next| !next.is_whitespace() && !"{:".contains(next));
        let key = part.rsplit(';').next().unwrap_or("").to_ascii_lowercase();
        let keys = ["back", "line", "text", "header", "shadowing"];
        if !(keys.contains(&key.split('.').next().unwrap_or("")) && cursor.eat(":")) {
            return;
        }
    }
}
