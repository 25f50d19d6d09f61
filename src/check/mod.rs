//! Checks names, types and structure, and lowers the syntax tree to the IR.
//!
//! # The passes
//! 1. `load` parses the files.
//! 2. `resolve` declares the names of the top level, and then those of each model. `typeck` checks
//!    expressions. `lower` lowers each model once, to a **template** with template-local ids. The
//!    three call each other, and share a `Checker`.
//! 3. `instantiate` computes which models contain which and where tests start, enforces the size
//!    limits, and copies a template for each instance. It only reads templates and symbols.
//! 4. `validate` checks the expanded graph.
//! 5. `profile` resolves profiles against it, and uses the `Checker` to evaluate their constants.
//!
//! Every pass continues after an error, and suppresses the diagnostics that the error may cause.

mod diagnostics;
pub(crate) mod instantiate;
mod interactive;
mod limits;
mod load;
pub(crate) mod lower;
mod profile;
pub(crate) mod resolve;
pub(crate) mod typeck;
pub(crate) mod validate;

#[doc(hidden)]
pub use interactive::InteractiveChecker;
pub(crate) use profile::spec::list_profile_names;
pub use profile::spec::parse_profile_spec;
#[doc(hidden)]
pub use resolve::symbol_index::{Reference, Symbol, SymbolIndex, SymbolKind};
pub(crate) use typeck::builtin::iter_builtin_names as builtin_names;

use crate::diagnostic::Diagnostic;
use crate::file_system::{CallbackFileSystem, FileSystem};
use crate::ir::Model;
use crate::source::Sources;
use diagnostics::{DiagnosticSink, ReportedSpans};
use instantiate::expand::expand_roots;
use instantiate::plan::{RootSelection, plan_instantiation};
use limits::SizeCounters;
use lower::items::LoweredItems;
use resolve::context::ExprContext;
use resolve::symbol_index::IndexRecorder;
use resolve::symbol_table::SymbolTable;
use std::io;
use std::path::Path;

/// Options of [`check`]. The default matches `mtl check` without flags.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The name of the main model. If `None`, tests start from the use cases or from the only
    /// model that no other model contains.
    pub model: Option<String>,
    /// Requires each state's transitions to be all probabilistic or all conditional.
    pub strict: bool,
    /// Records the declaration and the references of each name, for editors.
    pub index: bool,
}

/// The result of [`check`]: the model, if it is valid, and the diagnostics.
#[derive(Debug)]
pub struct Checked {
    /// `None` if and only if `diagnostics` contains an error.
    pub model: Option<Model>,
    /// Errors and warnings, in source order.
    pub diagnostics: Vec<Diagnostic>,
    #[doc(hidden)]
    pub scopes: InteractiveChecker,
    #[doc(hidden)]
    pub index: SymbolIndex,
}

/// Checks the first file of `sources`. Each file that it uses, directly or indirectly, is loaded
/// with `read_file` and added to `sources`. The checks run on a thread with a large stack.
pub fn check(
    sources: &mut Sources,
    read_file: &mut dyn FnMut(&Path) -> io::Result<String>,
    options: &Options,
) -> Checked {
    // `read_file` is not `Send`, so the files are parsed on this thread.
    let mut checker = Checker::new(options);
    let file_system = CallbackFileSystem::new(read_file);
    let files = load::load_files(sources, &file_system, &mut checker.diagnostics);
    crate::run_with_large_stack(|| check_parsed_files(checker, files, sources, options))
        .unwrap_or_else(|error| Checked {
            model: None,
            diagnostics: vec![Diagnostic::error(format!("cannot spawn a thread: {error}"))],
            scopes: InteractiveChecker::new(Checker::new(options)),
            index: SymbolIndex::default(),
        })
}

/// Like [`check`], but on the calling thread, and with the files of `file_system`.
pub(crate) fn check_with_file_system(
    sources: &mut Sources,
    file_system: &dyn FileSystem,
    options: &Options,
) -> Checked {
    let mut checker = Checker::new(options);
    let files = load::load_files(sources, file_system, &mut checker.diagnostics);
    check_parsed_files(checker, files, sources, options)
}

fn check_parsed_files(
    mut checker: Checker,
    files: Vec<load::ParsedFile>,
    sources: &Sources,
    options: &Options,
) -> Checked {
    let lowered_items = checker.lower_items(files, sources);
    let model = build_main_model(&mut checker, &lowered_items, options.model.as_deref());
    checker.warn_unused_declarations(lowered_items.root_file_span);
    let diagnostics = std::mem::take(&mut checker.diagnostics);
    Checked {
        model: model.filter(|_| !diagnostics.has_errors()),
        diagnostics: diagnostics.finish(),
        index: std::mem::take(&mut checker.index).finish(),
        scopes: InteractiveChecker::new(checker),
    }
}

/// Checks a source text that uses no other file.
pub fn text(text: &str) -> (Sources, Checked) {
    let mut sources = Sources::default();
    let is_within_limit = sources.add("model.mtl", text.to_owned()).is_ok();
    let mut read_file = |_: &Path| Err(io::ErrorKind::NotFound.into());
    let mut checked = check(&mut sources, &mut read_file, &Options::default());
    if !is_within_limit {
        checked.diagnostics = vec![Diagnostic::error("the text is too long")];
    }
    (sources, checked)
}

/// The state of the passes that check declarations and expressions: `resolve`, `typeck` and
/// `lower`.
#[derive(Debug)]
pub(crate) struct Checker {
    diagnostics: DiagnosticSink,
    index: IndexRecorder,
    symbols: SymbolTable,
    context: ExprContext,
    sizes: SizeCounters,
    /// See [`Options::strict`].
    strict: bool,
}

impl Checker {
    fn new(options: &Options) -> Checker {
        Checker {
            diagnostics: DiagnosticSink::default(),
            index: IndexRecorder::new(options.index),
            symbols: SymbolTable::new(),
            context: ExprContext::default(),
            sizes: SizeCounters::default(),
            strict: options.strict,
        }
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.report(diagnostic);
    }
}

/// Expands, validates and returns the main model. The other root models are expanded and validated
/// only for their diagnostics.
fn build_main_model(
    checker: &mut Checker,
    lowered_items: &LoweredItems,
    requested_model: Option<&str>,
) -> Option<Model> {
    let plan = plan_instantiation(
        lowered_items,
        &checker.symbols,
        requested_model,
        &mut checker.diagnostics,
    );
    let mut reported = ReportedSpans::default();
    let mut profiles = profile::PendingProfiles::new(lowered_items, &plan);
    let mut build_model = |selection: &RootSelection| -> Model {
        let mut expansion = expand_roots(lowered_items, &checker.symbols, &plan, selection);
        let diagnostics = &mut checker.diagnostics;
        if selection.is_runnable {
            let local_count = checker.symbols.declared_ir.locals.len();
            let graph = validate::validate_runnable_model(
                &expansion,
                local_count,
                diagnostics,
                &mut reported,
            );
            expansion.model.profiles =
                profiles.resolve(checker, &lowered_items.templates, &expansion, graph.as_ref());
        } else {
            validate::validate_library_model(&expansion, diagnostics, &mut reported);
        }
        expansion.model
    };
    let main = plan.main.as_ref().map(&mut build_model);
    for selection in &plan.others {
        build_model(selection);
    }
    profiles.finish(&mut checker.diagnostics);
    let declared_ir = &mut checker.symbols.declared_ir;
    Some(Model {
        functions: declared_ir.functions.clone(),
        locals: std::mem::take(&mut declared_ir.locals),
        ..main?
    })
}
