//! Greedy line wrapping, and estimation of text size in Helvetica or Arial.

use crate::report::layout::Size;

pub(super) struct TextBlock {
    pub lines: Vec<String>,
    pub size: Size,
    pub line_height: f64,
}

const MAX_LINE_EMS: f64 = 16.0;
const MAX_LINES: usize = 6;

impl TextBlock {
    /// Wraps `parts` into lines. A part is split only if it is wider than [`MAX_LINE_EMS`].
    /// `font_size` is in pixels.
    pub fn new<'a>(parts: impl IntoIterator<Item = &'a str>, font_size: f64) -> TextBlock {
        let mut lines = vec![String::new()];
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            let tokens: Vec<&str> = if measure_ems(part) <= MAX_LINE_EMS {
                vec![part]
            } else {
                part.split(' ').collect()
            };
            tokens.into_iter().for_each(|token| append_wrapped(&mut lines, token));
        }
        if lines.len() > MAX_LINES {
            // Keeps the last line, which may contain the probability.
            lines.splice(MAX_LINES - 2..lines.len() - 1, ["…".to_owned()]);
        }
        let width = lines.iter().map(|line| measure_ems(line)).fold(0.0, f64::max);
        let line_height = (font_size * 1.2).round();
        TextBlock {
            size: Size::new((width * font_size).ceil(), line_height * lines.len() as f64),
            lines,
            line_height,
        }
    }
}

fn append_wrapped(lines: &mut Vec<String>, token: &str) {
    let mut line = lines.pop().unwrap_or_default();
    if !line.is_empty() && measure_ems(&line) + measure_ems(token) > MAX_LINE_EMS {
        lines.push(std::mem::take(&mut line));
    } else if !line.is_empty() {
        line.push(' ');
    }
    let mut width = measure_ems(&line);
    for character in token.chars() {
        if width > 1.5 * MAX_LINE_EMS {
            lines.push(std::mem::take(&mut line));
            width = 0.0;
        }
        line.push(character);
        width += estimate_advance_width(character);
    }
    lines.push(line);
}

pub(super) fn measure_ems(text: &str) -> f64 {
    text.chars().map(estimate_advance_width).sum()
}

/// Returns the width of `character` in ems, slightly overestimated to allow for bold and for other
/// fonts.
fn estimate_advance_width(character: char) -> f64 {
    match character {
        'i' | 'j' | 'l' | '\'' | '|' => 0.26,
        ' ' | '!' | ',' | '.' | '/' | ':' | ';' | 'I' | '[' | '\\' | ']' | 'f' | 't' => 0.31,
        '(' | ')' | '-' | 'r' | '"' | '*' | '{' | '}' => 0.38,
        'm' | 'M' | 'W' | '%' | '@' | '…' => 0.94,
        'w' | '&' | 'A'..='Z' => 0.74,
        '\u{300}'..='\u{36F}' => 0.0,
        '\u{2190}'.. => 1.1,
        '\u{370}'.. => 0.7,
        _ => 0.59,
    }
}
