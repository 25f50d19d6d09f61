//! Source files, and spans that locate text in them.

use std::path::{Path, PathBuf};

/// A range of byte offsets. The files of a [`Sources`] share one offset space, so a span also
/// identifies its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The span of generated AST nodes. It is in no file, because no file starts at offset 0.
    pub const DUMMY: Span = Span { start: 0, end: 0 };

    pub fn new(start: u32, end: u32) -> Span {
        Span { start, end }
    }

    /// Returns the smallest span that contains both `self` and `other`.
    pub fn to(self, other: Span) -> Span {
        Span::new(self.start.min(other.start), self.end.max(other.end))
    }

    /// Returns `true` if `offset` is in the span or at its end.
    pub fn contains(self, offset: u32) -> bool {
        (self.start..=self.end).contains(&offset)
    }
}

/// The maximum total size of a model's source, including all the files that it uses.
pub const MAX_SOURCE_BYTES: usize = 256 << 20;

/// The files that a model was read from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<SourceFile>,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    /// The span offset of the first byte of `text`.
    pub base: u32,
    /// `true` if `text` is the output of `mtl import` for the file at `path`, so that its line
    /// numbers do not match that file.
    pub is_translation: bool,
    line_starts: std::sync::OnceLock<Vec<u32>>,
}

/// The error returned when the total size of the files would exceed [`MAX_SOURCE_BYTES`].
#[derive(Clone, Copy, Debug)]
pub struct SourceTooLargeError;

impl Sources {
    pub fn add(
        &mut self,
        path: impl AsRef<Path>,
        text: String,
    ) -> Result<&SourceFile, SourceTooLargeError> {
        let base = self.files.last().map_or(1, |last| last.span().end + 1);
        if base as usize + text.len() > MAX_SOURCE_BYTES {
            return Err(SourceTooLargeError);
        }
        self.files.push(SourceFile {
            path: path.as_ref().to_owned(),
            text,
            base,
            is_translation: false,
            line_starts: Default::default(),
        });
        Ok(&self.files[self.files.len() - 1])
    }

    /// Sets [`SourceFile::is_translation`] on all files added so far.
    pub fn mark_as_translations(&mut self) {
        self.files.iter_mut().for_each(|file| file.is_translation = true);
    }

    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    /// Returns the file in which `span` starts, or `None` for [`Span::DUMMY`].
    pub fn file_of(&self, span: Span) -> Option<&SourceFile> {
        let end_index = self.files.partition_point(|file| file.base <= span.start);
        self.files[..end_index].last()
    }

    /// Returns the text of `span`, which is empty for [`Span::DUMMY`].
    pub fn text(&self, span: Span) -> &str {
        self.file_of(span).and_then(|file| file.text.get(file.range(span))).unwrap_or("")
    }

    /// Returns the 1-based number of the line on which `span` starts, or `None` if `span` is in no
    /// file or in a translation.
    pub fn find_line_number(&self, span: Span) -> Option<usize> {
        let file = self.file_of(span).filter(|file| !file.is_translation)?;
        Some(file.line_number_at(span.start))
    }

    /// Formats the start of `span` as `path:line`, for messages. Returns `None` if `span` is in no
    /// file.
    pub fn format_location(&self, span: Span) -> Option<String> {
        self.file_of(span).map(|file| file.format_location(file.line_number_at(span.start)))
    }
}

impl SourceFile {
    pub fn span(&self) -> Span {
        Span::new(self.base, self.base + self.text.len() as u32)
    }

    /// Formats `line` as `path:line` or, for a translation, as a phrase that editors do not parse
    /// as a location in the file.
    pub fn format_location(&self, line: usize) -> String {
        if self.is_translation {
            format!("line {line} of the `mtl import` output for {}", self.path.display())
        } else {
            format!("{}:{line}", self.path.display())
        }
    }

    /// Converts a byte range of `text` to a span.
    pub fn span_of(&self, range: std::ops::Range<usize>) -> Span {
        Span::new(self.base + range.start as u32, self.base + range.end as u32)
    }

    /// Converts `span` to a byte range of `text`, clamped to its length.
    pub fn range(&self, span: Span) -> std::ops::Range<usize> {
        let to_local_offset =
            |offset: u32| (offset.saturating_sub(self.base) as usize).min(self.text.len());
        to_local_offset(span.start)..to_local_offset(span.end)
    }

    /// Returns the byte offset in `text` at which each line starts. A line ends with LF, CRLF or
    /// CR.
    pub fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let ends_line = |&index: &usize| match bytes[index] {
                b'\n' => true,
                b'\r' => bytes.get(index + 1) != Some(&b'\n'),
                _ => false,
            };
            let later_starts = (0..bytes.len()).filter(ends_line).map(|index| index as u32 + 1);
            std::iter::once(0).chain(later_starts).collect()
        })
    }

    /// Returns the 1-based number of the line that contains the span offset `offset`.
    pub fn line_number_at(&self, offset: u32) -> usize {
        let local_offset = offset.saturating_sub(self.base);
        self.line_starts().partition_point(|&start| start <= local_offset)
    }
}
