//! Parses the root file and those that it uses.

use super::diagnostics::DiagnosticSink;
use super::limits;
use crate::diagnostic::Diagnostic;
use crate::file_system::FileSystem;
use crate::source::{MAX_SOURCE_BYTES, Sources, Span};
use crate::syntax::{self, ast};
use crate::text::format_thousands;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

pub struct ParsedFile {
    pub items: Vec<ast::Item>,
    /// The length of the shortest chain of `use` items from the root file to this file.
    pub use_depth: usize,
    /// The indices of the files that use this file.
    pub used_by: Vec<usize>,
    /// The index of the file in [`Sources`].
    pub source_index: usize,
}

/// Parses the root file and every file that it uses, each once, in breadth-first order.
pub fn load_files(
    sources: &mut Sources,
    file_system: &dyn FileSystem,
    diagnostics: &mut DiagnosticSink,
) -> Vec<ParsedFile> {
    let Some(root) = sources.files().first() else {
        return Vec::new();
    };
    let mut file_indices = FxHashMap::from_iter([(file_system.normalize_path(&root.path), 0)]);
    let mut files = vec![ParsedFile::new_unparsed(0, 0)];
    let mut file_index = 0;
    while let Some(file) = files.get(file_index) {
        let (source, use_depth) = (&sources.files()[file.source_index], file.use_depth);
        let directory = source.path.parent().unwrap_or(Path::new("")).to_owned();
        let (tree, errors) = syntax::parse(source);
        let error_spans = errors.iter().filter(|diagnostic| diagnostic.is_error());
        let error_spans: Vec<Span> = error_spans.flat_map(Diagnostic::span).collect();
        errors.into_iter().for_each(|error| diagnostics.report(error));
        for error_span in error_spans.into_iter().take(limits::MAX_DIAGNOSTICS) {
            diagnostics.syntax_errors.push(error_span);
            diagnostics.is_model_incomplete = true;
            suppress_enclosing_item(&tree.items, error_span, sources, diagnostics);
        }
        for item in &tree.items {
            let ast::ItemKind::Use(name) = &item.kind else {
                continue;
            };
            let path: PathBuf = directory.join(&name.text).components().collect();
            let normalized_path = file_system.normalize_path(&path);
            if !file_indices.contains_key(&normalized_path) {
                if let Err(error) = add_source_file(sources, file_system, &path, name) {
                    diagnostics.report(error);
                    diagnostics.is_file_missing = true;
                    diagnostics.is_model_incomplete = true;
                    continue;
                }
                file_indices.insert(normalized_path.clone(), files.len());
                files.push(ParsedFile::new_unparsed(sources.files().len() - 1, use_depth + 1));
            }
            files[file_indices[&normalized_path]].used_by.push(file_index);
        }
        files[file_index].items = tree.items;
        file_index += 1;
    }
    files
}

impl ParsedFile {
    fn new_unparsed(source_index: usize, use_depth: usize) -> ParsedFile {
        ParsedFile { items: Vec::new(), use_depth, used_by: Vec::new(), source_index }
    }
}

fn add_source_file(
    sources: &mut Sources,
    file_system: &dyn FileSystem,
    path: &Path,
    name: &ast::Name,
) -> Result<(), Diagnostic> {
    let error = |message: String| Diagnostic::error(message).label(name.span, "used here");
    if sources.files().len() >= limits::MAX_FILES {
        let limit = format_thousands(limits::MAX_FILES);
        return Err(error(format!("a model may use at most {limit} files")));
    }
    let text = file_system.read_file(path).map_err(|cause| {
        error(format!("cannot read `{}`: {cause}", path.display()))
            .hint("the path is relative to the file that contains the `use`")
    })?;
    sources.add(path, text).map(drop).map_err(|_| {
        let limit = MAX_SOURCE_BYTES >> 20;
        error(format!("a model's files may total at most {limit} MiB"))
    })
}

/// Suppresses diagnostics in the innermost item that contains or directly precedes `error_span`.
fn suppress_enclosing_item(
    items: &[ast::Item],
    error_span: Span,
    sources: &Sources,
    diagnostics: &mut DiagnosticSink,
) {
    let end_index = items.partition_point(|item| item.span.start <= error_span.start);
    let Some(item) = items[..end_index].last() else {
        return;
    };
    match &item.kind {
        ast::ItemKind::Model(model) | ast::ItemKind::Class(model) => {
            suppress_enclosing_item(&model.items, error_span, sources, diagnostics);
        }
        _ => {
            let text = sources.text(item.span.to(error_span));
            diagnostics.is_file_missing |=
                item.kind == ast::ItemKind::Error && text.starts_with("use ");
            diagnostics.suppress_in_item(item.span, text);
        }
    }
}
