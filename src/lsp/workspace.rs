//! Tracks the editor's open documents and the model files on disk, and caches their analyses.

use super::{RequestResult, positions};
use crate::check::{self, Checked, Options, Symbol};
use crate::file_system::{DirectoryEntry, FileSystem, remove_parent_components};
use crate::source::{SourceFile, Sources, Span};
use gen_lsp_types::*;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(super) struct Workspace {
    file_system: Box<dyn FileSystem>,
    root_directories: Vec<PathBuf>,
    pub documents: IndexMap<PathBuf, TextDocumentItem>,
    /// The cached analyses, keyed by the path of the root file.
    analyses: FxHashMap<PathBuf, Rc<Analysis>>,
}

/// The result of checking one file as the root, with the files that it imports. The root's path is
/// normalized, so every path in `sources` is absolute.
pub(super) struct Analysis {
    pub sources: Sources,
    pub checked: Checked,
}

/// Texts that override the contents of files, keyed by normalized path.
pub(super) type Overlay = FxHashMap<PathBuf, String>;

/// The maximum number of directory entries scanned to find the files that import a file.
const MAX_DIRECTORY_ENTRIES: usize = 50_000;

impl Workspace {
    pub fn new(initialize_params: &Json, file_system: Box<dyn FileSystem>) -> Workspace {
        let workspace_uris = initialize_params["workspaceFolders"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|workspace_folder| &workspace_folder["uri"]);
        let uris = workspace_uris
            .chain([&initialize_params["rootUri"]])
            .filter_map(|uri| Uri::parse(uri.as_str()?).ok());
        let root_directories = uris.filter_map(|uri| uri.to_file_path().ok()).collect();
        Workspace {
            file_system,
            root_directories,
            documents: IndexMap::new(),
            analyses: FxHashMap::default(),
        }
    }

    pub fn open_document(&mut self, document: TextDocumentItem) {
        self.documents.insert(self.uri_to_path(&document.uri), document);
        self.clear_analyses();
    }

    pub fn change_document(&mut self, params: DidChangeTextDocumentParams) {
        let path = self.uri_to_path(&params.text_document.text_document_identifier.uri);
        let Some(document) = self.documents.get_mut(&path) else {
            return;
        };
        document.version = params.text_document.version;
        for change in params.content_changes {
            match change {
                TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument(
                    full_change,
                ) => document.text = full_change.text,
                TextDocumentContentChangeEvent::TextDocumentContentChangePartial(
                    partial_change,
                ) => {
                    let mut sources = Sources::default();
                    let Ok(file) = sources.add("", document.text.clone()) else {
                        continue;
                    };
                    let (start, end) = (
                        positions::to_offset(file, partial_change.range.start),
                        positions::to_offset(file, partial_change.range.end),
                    );
                    document.text.replace_range(
                        file.range(Span::new(start, end.max(start))),
                        &partial_change.text,
                    );
                }
            }
        }
        self.analyses
            .retain(|_, analysis| analysis.is_complete() && analysis.find_file(&path).is_none());
    }

    pub fn close_document(&mut self, uri: &Uri) {
        self.documents.shift_remove(&self.uri_to_path(uri));
        self.clear_analyses();
    }

    pub fn clear_analyses(&mut self) {
        self.analyses.clear();
    }

    pub fn analyze_uri(&mut self, uri: &Uri) -> RequestResult<Rc<Analysis>> {
        self.analyze_path(&self.uri_to_path(uri))
    }

    /// Returns the analysis with `path` as the root file, from the cache if possible.
    pub fn analyze_path(&mut self, path: &Path) -> RequestResult<Rc<Analysis>> {
        if let Some(cached) = self.analyses.get(path) {
            return Ok(cached.clone());
        }
        let analysis = Rc::new(self.analyze_with_overlay(path, &Overlay::default())?);
        self.analyses.insert(path.to_owned(), analysis.clone());
        Ok(analysis)
    }

    /// Returns the analysis of the document in `params`, and the `Span` offset of the position in
    /// `params`.
    pub fn resolve_position(
        &mut self,
        params: &TextDocumentPositionParams,
    ) -> RequestResult<(Rc<Analysis>, u32)> {
        let analysis = self.analyze_uri(&params.text_document.uri)?;
        let offset = positions::to_offset(analysis.root(), params.position);
        Ok((analysis, offset))
    }

    /// Checks the model whose root file is `path`, with `overlay` applied. Bypasses the cache.
    pub fn analyze_with_overlay(&self, path: &Path, overlay: &Overlay) -> RequestResult<Analysis> {
        let file_system = EditorFileSystem { workspace: self, overlay };
        let mut sources = Sources::default();
        let text = file_system
            .read_file(path)
            .map_err(|error| format!("cannot read `{}`: {error}", path.display()))?;
        sources.add(path, text).map_err(|_| format!("`{}` is too large", path.display()))?;
        let checked = check::check_with_file_system(
            &mut sources,
            &file_system,
            &Options { index: true, ..Options::default() },
        );
        Ok(Analysis { sources, checked })
    }

    /// Returns new analyses of the file at `path` and of every file that imports it, open or not.
    pub fn analyze_dependents(&mut self, path: &Path) -> Vec<Rc<Analysis>> {
        self.clear_analyses();
        let mut roots: IndexSet<PathBuf> =
            self.documents.keys().cloned().chain(self.find_model_files(path)).collect();
        roots.retain(|root| self.read_text(root).is_ok_and(|text| text.contains("use")));
        roots.insert(path.to_owned());
        let analyses = roots.iter().filter_map(|root| self.analyze_path(root).ok());
        analyses.filter(|analysis| analysis.find_file(path).is_some()).collect()
    }

    pub fn resolve_uri(&self, path: &Path) -> Option<Uri> {
        let path = self.file_system.normalize_path(path);
        self.documents
            .get(&path)
            .map(|document| document.uri.clone())
            .or_else(|| Uri::from_file_path(path).ok())
    }

    pub fn resolve_location(&self, sources: &Sources, span: Span) -> Option<Location> {
        let file = sources.file_of(span)?;
        Some(Location {
            uri: self.resolve_uri(&file.path)?,
            range: positions::to_lsp_range(file, span),
        })
    }

    /// Returns the normalized path of `uri`. For an unsaved buffer, the URI itself is the path.
    fn uri_to_path(&self, uri: &Uri) -> PathBuf {
        self.file_system
            .normalize_path(&uri.to_file_path().unwrap_or_else(|()| uri.as_str().into()))
    }

    /// Returns the editor's text of the file at `path` if it is open, and otherwise reads the file.
    fn read_text(&self, path: &Path) -> io::Result<String> {
        self.documents
            .get(&self.file_system.normalize_path(path))
            .map_or_else(|| self.file_system.read_file(path), |document| Ok(document.text.clone()))
    }

    /// Lists the `.mtl` files under the workspace's root directories and in the directory of
    /// `path`. Skips symbolic links, hidden directories, `node_modules` and `target`.
    fn find_model_files(&self, path: &Path) -> Vec<PathBuf> {
        let mut directories: IndexSet<PathBuf> = path
            .parent()
            .map(Path::to_owned)
            .into_iter()
            .chain(self.root_directories.iter().cloned())
            .collect();
        let (mut model_paths, mut next_index, mut entry_count) = (Vec::new(), 0, 0);
        while let Some(directory) =
            directories.get_index(next_index).filter(|_| entry_count < MAX_DIRECTORY_ENTRIES)
        {
            let is_in_workspace =
                self.root_directories.iter().any(|root| directory.starts_with(root));
            for entry in self.file_system.list_directory(directory).unwrap_or_default() {
                let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
                let is_searched = is_in_workspace
                    && !name.starts_with('.')
                    && name != "node_modules"
                    && name != "target";
                if entry.is_directory && is_searched {
                    directories.insert(entry.path);
                } else if !entry.is_directory && name.ends_with(".mtl") {
                    model_paths.push(entry.path);
                }
                entry_count += 1;
            }
            next_index += 1;
        }
        model_paths
    }
}

impl Analysis {
    pub fn root(&self) -> &SourceFile {
        &self.sources.files()[0]
    }

    pub fn find_file(&self, path: &Path) -> Option<&SourceFile> {
        let path = remove_parent_components(path);
        self.sources.files().iter().find(|file| remove_parent_components(&file.path) == path)
    }

    /// Converts `span` to a file path and a byte range, which are also valid in other analyses.
    pub fn resolve_span(&self, span: Span) -> Option<(PathBuf, std::ops::Range<usize>)> {
        self.sources
            .file_of(span)
            .map(|file| (remove_parent_components(&file.path), file.range(span)))
    }

    pub fn find_symbol_at(&self, path: &Path, byte_offset: usize) -> Option<&Symbol> {
        Some(self.checked.index.find_symbol_at(self.find_file(path)?.base + byte_offset as u32)?.1)
    }

    /// Returns `true` if checking produced a model. Otherwise the analysis may depend on a file
    /// that it failed to load, so any change invalidates it.
    fn is_complete(&self) -> bool {
        self.checked.model.is_some()
    }
}

/// The files as the editor shows them: `overlay`, then the open documents, then the saved files.
struct EditorFileSystem<'a> {
    workspace: &'a Workspace,
    overlay: &'a Overlay,
}

impl FileSystem for EditorFileSystem<'_> {
    fn read_file(&self, path: &Path) -> io::Result<String> {
        let text = self.overlay.get(&self.normalize_path(path)).cloned();
        text.map_or_else(|| self.workspace.read_text(path), Ok)
    }

    fn normalize_path(&self, path: &Path) -> PathBuf {
        self.workspace.file_system.normalize_path(path)
    }

    fn list_directory(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>> {
        self.workspace.file_system.list_directory(directory)
    }
}
