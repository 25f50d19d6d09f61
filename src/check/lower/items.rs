//! Classifies the top-level items of all files, and lowers the models, collaborations and use
//! cases.

use super::probability::DeclaredProbability;
use super::template::{DeclaredModel, ModelTable, Template};
use crate::check::load::ParsedFile;
use crate::check::resolve::scope::TOP_LEVEL_SCOPE;
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::{Checker, diagnostics};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::MODEL_OPTION;
use crate::ir::UseCase;
use crate::source::{Sources, Span};
use crate::syntax::ast::{self, ItemKind};

/// The lowered top-level items, and the parts of the syntax trees that later passes need.
pub struct LoweredItems {
    /// The files, whose `items` have been moved out.
    pub files: Vec<ParsedFile>,
    /// The span of the entire root file.
    pub root_file_span: Span,
    pub models: ModelTable,
    pub templates: Vec<Template>,
    pub use_cases: Vec<LoweredUseCase>,
    pub profiles: Vec<DeclaredProfile>,
}

pub struct DeclaredProfile {
    pub ast: ast::Profile,
    pub file: usize,
}

/// A top-level item, and the index of its file in [`LoweredItems::files`].
pub struct FileItem {
    pub file: usize,
    pub item: ast::Item,
}

pub struct LoweredUseCase {
    pub ir: UseCase,
    /// The index of the model's template; `None` after an error.
    pub template: Option<usize>,
    pub probability: DeclaredProbability,
    pub file: usize,
}

impl Checker {
    /// Checks the top-level declarations of `files`, and lowers their other items.
    pub fn lower_items(&mut self, mut files: Vec<ParsedFile>, sources: &Sources) -> LoweredItems {
        let items: Vec<FileItem> = files
            .iter_mut()
            .enumerate()
            .flat_map(|(file, parsed)| {
                parsed.items.drain(..).map(move |item| FileItem { file, item })
            })
            .collect();
        self.record_declaring_models(items.iter().map(|entry| &entry.item));
        self.check_declarations(items.iter().map(|entry| &entry.item));
        let mut lowered_items = LoweredItems {
            files,
            root_file_span: sources.files().first().map_or(Span::DUMMY, |source| source.span()),
            models: self.build_model_table(items.iter().map(|entry| &entry.item)),
            templates: Vec::new(),
            use_cases: Vec::new(),
            profiles: Vec::new(),
        };
        let charts = self.lower_classes(&items, &lowered_items.models);
        let mut use_cases = Vec::new();
        for FileItem { file, item } in items {
            if let ItemKind::Profile(profile) = &item.kind {
                let (name, detail) = (&profile.name, || format!("profile {}", profile.name.text));
                self.index.define_item(SymbolKind::Profile, name, &item, detail);
            }
            match item.kind {
                ItemKind::Model(model) => {
                    let mut template = self.lower_model_declarations(
                        &model,
                        item.span,
                        file,
                        &lowered_items.models,
                    );
                    self.lower_transitions(&mut template, model.items);
                    lowered_items.templates.push(template);
                    self.enter_scope(TOP_LEVEL_SCOPE);
                }
                ItemKind::Collaboration(ast_collaboration) => {
                    let template =
                        self.lower_collaboration(&ast_collaboration, item.span, file, &charts);
                    lowered_items.templates.push(template);
                    self.enter_scope(TOP_LEVEL_SCOPE);
                }
                ItemKind::UseCase(_) => use_cases.push(FileItem { file, item }),
                ItemKind::Profile(profile) => {
                    lowered_items.profiles.push(DeclaredProfile { ast: *profile, file })
                }
                _ => self.reject_at_top_level(&item),
            }
        }
        let composites = lowered_items.templates.iter().flat_map(|template| &template.composites);
        for submodel in composites.flat_map(|composite| &composite.submodels) {
            self.reject_collaboration(
                &lowered_items.templates[submodel.template],
                submodel.span,
                "a sub-model",
            );
        }
        lowered_items.use_cases = self.lower_use_cases(&use_cases, &lowered_items);
        lowered_items
    }

    fn build_model_table<'a>(&mut self, items: impl Iterator<Item = &'a ast::Item>) -> ModelTable {
        let mut models = ModelTable::default();
        let declarations = items.filter_map(|item| match &item.kind {
            ItemKind::Model(model) => Some(("model", &model.name, item)),
            ItemKind::Collaboration(collaboration) => {
                Some(("collaboration", &collaboration.name, item))
            }
            _ => None,
        });
        for (template, (keyword, name, item)) in declarations.enumerate() {
            self.index
                .define_item(SymbolKind::Model, name, item, || format!("{keyword} {}", name.text));
            let first = *models
                .entry(name.text.clone())
                .or_insert(DeclaredModel { template, name_span: name.span });
            if first.template != template {
                self.report(diagnostics::build_duplicate_declaration_error(
                    keyword,
                    name,
                    first.name_span,
                ));
                self.diagnostics.is_model_incomplete = true;
            }
        }
        models
    }

    /// Returns the template index of the model `name`, and reports an unknown name.
    pub fn resolve_model(&mut self, name: &ast::Name, models: &ModelTable) -> Option<usize> {
        let entry = models.get(&name.text);
        match entry {
            Some(model) => self.index.record_reference(name.span, model.name_span),
            None => {
                let error = self.diagnostics.build_unknown_name_error("model", name, models.keys());
                self.diagnostics.report_unknown(&name.text, error);
            }
        }
        entry.map(|model| model.template)
    }

    /// Reports an error if `template` is a collaboration, which cannot be used as `role`: its
    /// setup, paths and messages are valid only if it is the entire test.
    pub fn reject_collaboration(&mut self, template: &Template, use_span: Span, role: &str) {
        if template.collaboration.is_some() {
            let name = &template.name.text;
            self.report(
                Diagnostic::error(format!("collaboration `{name}` cannot be {role}"))
                    .label(use_span, "only a `model` is allowed here")
                    .hint(format!("run it by itself, with `{MODEL_OPTION} {name}`")),
            );
        }
    }

    fn reject_at_top_level(&mut self, item: &ast::Item) {
        let error = match &item.kind {
            ItemKind::States(_) | ItemKind::Transition(_) => {
                Diagnostic::error("states and transitions must be inside a model")
                    .label(item.span, "this is at the top level")
                    .hint("put it inside `model Name { … }`")
            }
            _ => return,
        };
        self.diagnostics.is_model_incomplete = true;
        self.report(error);
    }
}
