//! Imports the models of other tools as syntax trees.
//!
//! The reader of each format fills one `Chart`. The passes of `lower` rewrite the chart until every
//! construct has an equivalent in the language, and `emit` converts it to a syntax tree.

mod chart;
mod diagnostics;
mod emit;
pub(crate) mod formats;
mod label;
mod lower;
mod names;
mod probability;
pub(crate) mod scan;
mod script;

use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Sources, Span};
use crate::syntax::ast;
use chart::{Chart, ROOT};
use formats::diagram::DiagramDialect;
use formats::graphwalker::{self, GraphWalkerModel};
use scan::text::SpannedText;
use std::path::Path;

/// A file format that can be imported.
pub struct ImportFormat {
    pub name: &'static str,
    /// The file extensions, in lower case and without the dot.
    pub extensions: &'static [&'static str],
    read: fn(&SourceFile, &mut Chart) -> ReadResult,
}

/// The GraphWalker models of one file, which are joined with those of the other files later. The
/// reader of any other format fills the chart itself, and returns no models.
type ReadResult = Result<Vec<GraphWalkerModel>, Diagnostic>;

static FORMATS: [ImportFormat; 5] = [
    ImportFormat { name: "GraphWalker", extensions: &["json"], read: read_json_file },
    ImportFormat {
        name: "GraphML or SCXML",
        extensions: &["graphml", "scxml", "xml"],
        read: read_xml_file,
    },
    ImportFormat { name: "DOT", extensions: &["dot", "gv"], read: read_dot_file },
    ImportFormat {
        name: "PlantUML",
        extensions: &["puml", "plantuml", "pu", "iuml", "wsd"],
        read: |file, chart| read_diagram_file(file, DiagramDialect::PlantUml, chart),
    },
    ImportFormat {
        name: "Mermaid",
        extensions: &["mmd", "mermaid", "md"],
        read: |file, chart| read_diagram_file(file, DiagramDialect::Mermaid, chart),
    },
];

impl ImportFormat {
    /// Returns the format for the extension of `path`, compared case-insensitively.
    pub fn from_path(path: &Path) -> Option<&'static ImportFormat> {
        let extension = path.extension()?;
        FORMATS.iter().find(|format| {
            format.extensions.iter().any(|candidate| extension.eq_ignore_ascii_case(candidate))
        })
    }

    /// Like [`ImportFormat::from_path`], but returns an error that lists the supported extensions.
    pub fn try_from_path(path: &Path) -> Result<&'static ImportFormat, Diagnostic> {
        ImportFormat::from_path(path).ok_or_else(|| {
            let extensions = FORMATS
                .each_ref()
                .map(|format| format!(".{} ({})", format.extensions.join(" ."), format.name))
                .join(", ");
            let message =
                format!("`{}` does not have an importable file extension", path.display());
            Diagnostic::error(message).hint(format!("the extensions are {extensions}"))
        })
    }
}

/// Translates `sources` into one model. The syntax tree is `None` if any diagnostic is an error.
pub fn import(sources: &Sources) -> (Option<ast::File>, Vec<Diagnostic>) {
    let mut chart = Chart::new();
    let file = translate_files(sources.files(), &mut chart).unwrap_or_else(|error| {
        chart.diagnostics.report(error);
        None
    });
    let file = file.filter(|_| !chart.diagnostics.has_errors());
    (file, chart.diagnostics.into_diagnostics())
}

fn translate_files(
    files: &[SourceFile],
    chart: &mut Chart,
) -> Result<Option<ast::File>, Diagnostic> {
    let first_file =
        files.first().ok_or_else(|| Diagnostic::error("there is no file to import"))?;
    chart[ROOT].name = file_stem(first_file).into();
    chart[ROOT].span = first_character_span(first_file);
    let names = files.iter().filter_map(|file| file.path.file_name());
    let names: Vec<_> = names.map(|name| name.to_string_lossy()).collect();
    chart.comments.insert(format!("Imported from {}.", names.join(", ")));

    let mut models = Vec::new();
    for file in files {
        let file_models = read_file(file, chart)?;
        if file_models.is_empty() && files.len() > 1 {
            return Err(Diagnostic::error("only GraphWalker models can be joined")
                .label(first_character_span(file), "this is another kind of model")
                .hint("import one file at a time"));
        }
        models.extend(file_models);
    }
    if !models.is_empty() {
        graphwalker::join_models(models, chart)?;
    }
    if chart.diagnostics.has_errors() {
        return Ok(None);
    }
    lower::lower_chart(chart)?;
    Ok(Some(emit::emit_file(chart)))
}

fn read_file(file: &SourceFile, chart: &mut Chart) -> ReadResult {
    let format = ImportFormat::try_from_path(&file.path)?;
    if file.text.trim().is_empty() {
        return Err(Diagnostic::error(format!("`{}` is empty", file.path.display())));
    }
    (format.read)(file, chart)
}

fn read_json_file(file: &SourceFile, chart: &mut Chart) -> ReadResult {
    graphwalker::json::read_models(&SpannedText::from_file(file), file_stem(file), chart)
}

/// Reads yEd GraphML or SCXML, which are distinguished by the root element.
fn read_xml_file(file: &SourceFile, chart: &mut Chart) -> ReadResult {
    let text = SpannedText::from_file(file);
    let document = scan::xml::parse(&text)?;
    let root = scan::xml::XmlElement::root(&document, &text);
    match root.name() {
        "graphml" => Ok(vec![graphwalker::graphml::read_model(root, file_stem(file), chart)?]),
        "scxml" => formats::scxml::read_scxml(root, chart).map(|()| Vec::new()),
        name => {
            let message = format!("expected `<graphml>` or `<scxml>`, found `<{name}>`");
            Err(Diagnostic::error(message).label(root.span(), "the root element"))
        }
    }
}

fn read_dot_file(file: &SourceFile, chart: &mut Chart) -> ReadResult {
    formats::dot::read_dot(&SpannedText::from_file(file), chart).map(|()| Vec::new())
}

fn read_diagram_file(file: &SourceFile, dialect: DiagramDialect, chart: &mut Chart) -> ReadResult {
    let text = SpannedText::from_file(file);
    formats::diagram::read_diagram(&text, dialect, chart).map(|()| Vec::new())
}

fn file_stem(file: &SourceFile) -> &str {
    let stem = file.path.file_stem().and_then(|stem| stem.to_str());
    stem.unwrap_or("Imported")
}

fn first_character_span(file: &SourceFile) -> Span {
    file.span_of(0..file.text.chars().next().map_or(0, char::len_utf8))
}
