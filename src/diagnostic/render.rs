//! Renders a diagnostic for a terminal: a title, an `ariadne` report of the labels, and footers.
//!
//! `ariadne` indexes all the text that it is given and prints whole lines, so it receives excerpts
//! that contain only the labelled lines, cropped and sanitized. Only the first line of a multi-line
//! span is shown. This module writes the title and the footers, because `ariadne` colors a custom
//! title even when color is off, and omits the notes of a report without labels.

use super::{Diagnostic, Severity};
use crate::source::{SourceFile, Sources};
use crate::text::pluralize;
use ariadne::{Color, Config, Fmt, Report, ReportKind};
use std::ops::Range;

const MAX_LABELS: usize = 24;
/// The length above which a source line is cropped around its labels.
const MAX_LINE_BYTES: usize = 240;
/// The number of bytes of a cropped line that are kept on each side of a label. It is also the
/// maximum length of a label on such a line.
const CONTEXT_BYTES: usize = 48;
/// The last line whose number is shown in the margin. It bounds the empty lines of an [`Excerpt`],
/// which `ariadne` indexes for each diagnostic.
const MAX_MARGIN_LINE_NUMBER: usize = 50_000;
/// Ends the name of an [`Excerpt`]. Sanitized text cannot contain this character.
const NAME_TERMINATOR: char = '\0';

/// Renders `diagnostic` as text that ends with a newline. Labels whose spans are not in `sources`
/// are shown as notes.
pub fn render(diagnostic: &Diagnostic, sources: &Sources, use_color: bool) -> String {
    let (title, color) = match diagnostic.severity {
        Severity::Error => ("error:", Color::Red),
        Severity::Warning => ("warning:", Color::Yellow),
    };
    let mut line_labels = Vec::new();
    let mut label_notes = Vec::new();
    for (index, label) in diagnostic.labels.iter().enumerate().take(MAX_LABELS) {
        let Some(file) = sources.file_of(label.span) else {
            label_notes.push(label.message.clone());
            continue;
        };
        let color = if index == 0 { color } else { Color::Blue };
        line_labels.push(LineLabel::new(file, file.range(label.span), &label.message, color));
    }
    if diagnostic.labels.len() > MAX_LABELS {
        label_notes.push(format!(
            "{} not shown",
            pluralize(diagnostic.labels.len() - MAX_LABELS, "more location")
        ));
    }

    let colorize = |text: &str, color: Color| text.fg(use_color.then_some(color)).to_string();
    let message = sanitize_control_characters(&diagnostic.message);
    let mut lines = vec![format!("{} {message}", colorize(title, color))];
    lines.extend(render_excerpts(&build_excerpts(line_labels), use_color));
    let notes =
        label_notes.iter().chain(&diagnostic.notes).map(|note| ("note:", Color::Cyan, note));
    let hints = diagnostic.hints.iter().map(|hint| ("hint:", Color::Green, hint));
    for (title, color, text) in notes.chain(hints) {
        let mut prefix = colorize(title, color);
        for line in text.lines() {
            lines.push(format!("  {prefix} {}", sanitize_control_characters(line)));
            prefix = " ".repeat(title.len());
        }
    }
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// A label clamped to one line of its file. The ranges are byte ranges of `file.text`.
struct LineLabel<'a> {
    file: &'a SourceFile,
    line_number: usize,
    line_range: Range<usize>,
    range: Range<usize>,
    message: &'a str,
    color: Color,
}

impl<'a> LineLabel<'a> {
    fn new(
        file: &'a SourceFile,
        range: Range<usize>,
        message: &'a str,
        color: Color,
    ) -> LineLabel<'a> {
        let (text, line_starts) = (&file.text, file.line_starts());
        let line_number = file.line_number_at(file.span_of(range.clone()).start);
        let next_line_start =
            line_starts.get(line_number).map_or(text.len(), |&start| start as usize);
        let content = text[line_starts[line_number - 1] as usize..next_line_start]
            .trim_start_matches('\u{feff}');
        let line_start = next_line_start - content.len();
        let line_end = line_start + content.trim_end_matches(['\r', '\n']).len();
        let start = text.floor_char_boundary(range.start.clamp(line_start, line_end));
        let max_end = if line_end - line_start > MAX_LINE_BYTES {
            line_end.min(start + CONTEXT_BYTES)
        } else {
            line_end
        };
        let end = text.ceil_char_boundary(range.end.clamp(start, max_end));
        LineLabel {
            file,
            line_number,
            line_range: line_start..line_end,
            range: start..end,
            message: if message.is_empty() { "here" } else { message },
            color,
        }
    }

    fn format_location(&self) -> String {
        let column = self.file.text[self.line_range.start..self.range.start].chars().count() + 1;
        let location = self.file.format_location(self.line_number);
        if self.file.is_translation {
            sanitize_control_characters(&location)
        } else {
            sanitize_control_characters(&format!("{location}:{column}"))
        }
    }

    /// Returns `true` if one row of an excerpt, after cropping, can show both labels.
    fn shares_row_with(&self, next_label: &LineLabel) -> bool {
        self.line_number == next_label.line_number
            && (self.line_range.len() <= MAX_LINE_BYTES
                || next_label.range.start <= self.range.end + CONTEXT_BYTES)
    }
}

/// Labelled lines of one file, as a source for `ariadne`.
///
/// The unlabelled lines are present but empty, because `ariadne` 0.6 does not apply
/// `Source::with_display_line_offset` to the line numbers in its margin. A line after
/// [`MAX_MARGIN_LINE_NUMBER`] is an excerpt by itself, and only its heading gives its number.
struct Excerpt {
    /// The location that the heading shows, followed by [`NAME_TERMINATOR`].
    name: String,
    has_line_numbers: bool,
    text: String,
    /// The number, in the file, of the line before the next line of `text`.
    last_line_number: usize,
    char_count: usize,
    labels: Vec<ExcerptLabel>,
}

struct ExcerptLabel {
    /// A range of characters, not bytes, of [`Excerpt::text`].
    char_range: Range<usize>,
    message: String,
    color: Color,
}

impl Excerpt {
    fn new(heading_label: &LineLabel) -> Excerpt {
        let has_line_numbers = heading_label.line_number <= MAX_MARGIN_LINE_NUMBER;
        Excerpt {
            name: format!("{}{NAME_TERMINATOR}", heading_label.format_location()),
            has_line_numbers,
            text: String::new(),
            last_line_number: if has_line_numbers { 0 } else { heading_label.line_number - 1 },
            char_count: 0,
            labels: Vec::new(),
        }
    }

    /// Appends the source line of `row_labels`, and the labels. They must share one row, whose line
    /// number must be greater than `self.last_line_number`.
    fn push_row(&mut self, row_labels: &[LineLabel]) {
        let LineLabel { file, line_number, line_range, .. } = &row_labels[0];
        let visible_range = compute_visible_range(row_labels);
        let get_ellipsis = |is_cropped| if is_cropped { "…" } else { "" };
        let format_up_to = |end| {
            get_ellipsis(visible_range.start > line_range.start).to_owned()
                + &sanitize_control_characters(&file.text[visible_range.start..end])
        };
        // A label at the end of the line points at the line break.
        let row = format_up_to(visible_range.end)
            + get_ellipsis(visible_range.end < line_range.end)
            + "\n";
        let empty_line_count = line_number - self.last_line_number - 1;
        let row_start = self.char_count + empty_line_count;
        // Labels are ordered from right to left, so that their connector lines do not cross.
        self.labels.extend(row_labels.iter().rev().map(|label| {
            let [start, end] = [label.range.start, label.range.end]
                .map(|offset| row_start + format_up_to(offset).chars().count());
            ExcerptLabel {
                char_range: start..end.max(start + 1),
                message: sanitize_control_characters(label.message),
                color: label.color,
            }
        }));
        self.text.extend(["\n".repeat(empty_line_count).as_str(), &row]);
        self.last_line_number = *line_number;
        self.char_count = row_start + row.chars().count();
    }
}

/// Returns the byte range of the line of `row_labels` that remains after cropping.
fn compute_visible_range(row_labels: &[LineLabel]) -> Range<usize> {
    let LineLabel { file, line_range, range, .. } = &row_labels[0];
    if line_range.len() <= MAX_LINE_BYTES {
        return line_range.clone();
    }
    let labels_end = row_labels.iter().fold(range.end, |end, label| end.max(label.range.end));
    let start = range.start.saturating_sub(CONTEXT_BYTES).max(line_range.start);
    let end = line_range.end.min(labels_end + CONTEXT_BYTES);
    file.text.floor_char_boundary(start)..file.text.ceil_char_boundary(end)
}

/// Groups `line_labels` into excerpts, each headed by the location of its first label. Distant
/// labels on one cropped line start a further excerpt.
fn build_excerpts(mut line_labels: Vec<LineLabel>) -> Vec<Excerpt> {
    let get_group_key =
        |label: &LineLabel| (label.file.base, label.line_number.max(MAX_MARGIN_LINE_NUMBER));
    let mut excerpts = Vec::new();
    while let Some(first_label) = line_labels.first() {
        let mut excerpt = Excerpt::new(first_label);
        let group_key = get_group_key(first_label);
        let mut group: Vec<_> =
            line_labels.extract_if(.., |label| get_group_key(label) == group_key).collect();
        group.sort_by_key(|label| label.range.start);
        for row_labels in group.chunk_by(LineLabel::shares_row_with) {
            if row_labels[0].line_number == excerpt.last_line_number {
                excerpts.push(std::mem::replace(&mut excerpt, Excerpt::new(&row_labels[0])));
            }
            excerpt.push_row(row_labels);
        }
        excerpts.push(excerpt);
    }
    excerpts
}

/// Lets `ariadne` look up an excerpt by its index.
struct ExcerptCache<'a> {
    excerpts: &'a [Excerpt],
    sources: Vec<ariadne::Source<&'a str>>,
}

impl<'a> ariadne::Cache<usize> for ExcerptCache<'a> {
    type Storage = &'a str;

    fn fetch(&mut self, index: &usize) -> Result<&ariadne::Source<&'a str>, impl std::fmt::Debug> {
        self.sources.get(*index).ok_or("the excerpt index is out of range")
    }

    fn display<'b>(&self, index: &'b usize) -> Option<impl std::fmt::Display + 'b> {
        Some(self.excerpts[*index].name.clone())
    }
}

/// Returns the lines of the `ariadne` report of `excerpts`, without its title.
fn render_excerpts(excerpts: &[Excerpt], use_color: bool) -> Vec<String> {
    let labels = excerpts.iter().enumerate().flat_map(|(index, excerpt)| {
        excerpt.labels.iter().map(move |label| {
            ariadne::Label::new((index, label.char_range.clone()))
                .with_message(&label.message)
                .with_color(label.color)
        })
    });
    let report = Report::build(ReportKind::Error, (0, 0..0))
        .with_config(Config::default().with_color(use_color))
        .with_labels(labels.zip(0..).map(|(label, order)| label.with_order(order)))
        .finish();
    let sources = excerpts.iter().map(|excerpt| excerpt.text.as_str().into()).collect();
    let mut bytes = Vec::new();
    report
        .write(ExcerptCache { excerpts, sources }, &mut bytes)
        .expect("writing to memory succeeds");
    let mut lines: Vec<String> =
        String::from_utf8_lossy(&bytes).lines().skip(1).map(str::to_owned).collect();
    correct_positions(&mut lines, excerpts);
    lines
}

/// Removes from the `lines` of a report the positions that are valid only in its `excerpts`: the
/// `:line:column` that `ariadne` appends to each name, and the margin number of an unnumbered line.
fn correct_positions(lines: &mut [String], excerpts: &[Excerpt]) {
    let mut excerpts = excerpts.iter();
    for index in 0..lines.len() {
        let Some((name, rest)) = lines[index].split_once(NAME_TERMINATOR) else {
            continue;
        };
        let rest = rest.trim_start_matches(|c: char| c == ':' || c.is_ascii_digit());
        lines[index] = format!("{name}{rest}");
        if excerpts.next().is_some_and(|excerpt| !excerpt.has_line_numbers) {
            // An empty row separates the heading from the source line.
            lines[index + 2] = lines[index + 2].replacen("1 │", "  │", 1);
        }
    }
}

/// Replaces the characters, other than a tab, that would move a terminal's cursor, start an escape
/// sequence or change the text direction.
pub fn sanitize_control_characters(text: &str) -> String {
    let replace_character = |c: char| match c {
        '\t' => c,
        '\0'..' ' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            char::REPLACEMENT_CHARACTER
        }
        _ => c,
    };
    text.chars().map(replace_character).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Span;

    fn build_sources(files: &[(&str, &str)]) -> Sources {
        let mut sources = Sources::default();
        for (path, text) in files {
            sources.add(path, (*text).to_owned()).unwrap();
        }
        sources
    }

    fn find_span(sources: &Sources, file_index: usize, substring: &str) -> Span {
        let file = &sources.files()[file_index];
        let start = file.text.find(substring).unwrap();
        file.span_of(start..start + substring.len())
    }

    #[test]
    fn render_labels_in_several_files_matches_snapshot() {
        let sources = build_sources(&[
            ("a.mtl", "state Zoë, 李雷\n\nstate B {\n}"),
            ("b.mtl", "\r\r\r\r\r\r\r\r\r\rstate 李雷\r"),
        ]);
        let diagnostic = Diagnostic::error("`李雷` is declared twice")
            .label(find_span(&sources, 1, "李雷"), "again")
            .label(find_span(&sources, 0, "李雷"), "first")
            .label(find_span(&sources, 0, "Zoë"), "")
            .label(find_span(&sources, 0, "B {\n}"), "two lines")
            .label(Span::DUMMY, "built in")
            .note("one\ntwo")
            .hint("rename it");
        insta::assert_snapshot!(render(&diagnostic, &sources, false), @"
        error: `李雷` is declared twice
            ╭─[ b.mtl:11:7 ]
            │
         11 │ state 李雷
            │       ──┬─
            │         ╰─── again
            │
            ├─[ a.mtl:1:12 ]
            │
          1 │ state Zoë, 李雷
            │       ─┬─  ──┬─
            │        │     ╰─── first
            │        │
            │        ╰───────── here
            │
          3 │ state B {
            │       ─┬─
            │        ╰─── two lines
        ────╯
          note: built in
          note: one
                two
          hint: rename it
        ");
    }

    #[test]
    fn render_long_line_is_cropped() {
        let text = format!("{0}needle{0}", "é".repeat(100_000));
        let sources = build_sources(&[("a.mtl", &text)]);
        let diagnostic = Diagnostic::warning("long")
            .label(find_span(&sources, 0, "needle"), "")
            .label(sources.files()[0].span(), "all");
        let rendered = render(&diagnostic, &sources, false);
        assert!(
            rendered.contains(" a.mtl:1:100001 ]") && rendered.contains("éneedleé"),
            "{rendered}"
        );
        assert!(rendered.lines().all(|line| line.chars().count() < 100), "{rendered}");
    }

    #[test]
    fn render_line_after_margin_limit_has_number_in_heading_only() {
        let text = format!("A{} B", "\n".repeat(MAX_MARGIN_LINE_NUMBER));
        let sources = build_sources(&[("a.mtl", &text)]);
        let diagnostic = Diagnostic::error("no")
            .label(find_span(&sources, 0, "B"), "late")
            .label(find_span(&sources, 0, "A"), "early");
        insta::assert_snapshot!(render(&diagnostic, &sources, false), @"
        error: no
           ╭─[ a.mtl:50001:2 ]
           │
           │  B
           │  ┬
           │  ╰── late
           │
           ├─[ a.mtl:1:1 ]
           │
         1 │ A
           │ ┬
           │ ╰── early
        ───╯
        ");
    }

    #[test]
    fn render_any_span_emits_no_control_characters() {
        let sources = build_sources(&[("a\x1b.mtl", "\u{feff}é\x1b[2J\u{202e}\r\n\t│\u{85}\n")]);
        for (start, end) in (0..24).flat_map(|start| (0..24).map(move |end| (start, end))) {
            let diagnostic =
                Diagnostic::error("a\x07").label(Span::new(start, end), "b\rc").hint("\x1b");
            let rendered = render(&diagnostic, &sources, false);
            assert!(rendered.contains("b␍c"), "{rendered}");
            assert!(
                !rendered.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
                "{rendered:?}"
            );
        }
    }

    #[test]
    fn render_with_color_preserves_text() {
        let sources = build_sources(&[("a.mtl", "  state A")]);
        let diagnostic =
            Diagnostic::error("no").label(find_span(&sources, 0, "A"), "this").hint("yes");
        let colored = render(&diagnostic, &sources, true);
        let plain: String =
            colored.split('\x1b').skip(1).map(|part| part.split_once('m').unwrap().1).collect();
        let trim_lines =
            |text: &str| text.lines().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>();
        assert_eq!(trim_lines(&plain), trim_lines(&render(&diagnostic, &sources, false)));
    }
}
