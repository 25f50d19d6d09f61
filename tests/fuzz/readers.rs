//! Fuzzes one reader of user files, selected by `MTL_FUZZ`: `parse`, `format`, `check`, or the
//! extension of a format that `import` reads. `run.sh` runs all of them.

#![no_main]

use mtl::diagnostic::{Diagnostic, render};
use mtl::generate::{Generator, Request};
use mtl::source::Sources;
use mtl::{check, import, syntax};
use std::sync::LazyLock;

static FUZZ_TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("MTL_FUZZ").expect("MTL_FUZZ is not set"));

libfuzzer_sys::fuzz_target!(|text: &str| match FUZZ_TARGET.as_str() {
    "parse" => fuzz_parser(text),
    "format" => fuzz_formatter(text),
    "check" => fuzz_checker(text),
    extension => fuzz_importer(text, extension),
});

fn build_sources(name: &str, text: &str) -> Sources {
    let mut sources = Sources::default();
    sources.add(name, text.into()).unwrap();
    sources
}

fn render_diagnostics(diagnostics: &[Diagnostic], sources: &Sources) -> String {
    diagnostics.iter().take(3).map(|diagnostic| render(diagnostic, sources, false)).collect()
}

/// Asserts that text that parses is printed as text that parses to the same AST.
fn fuzz_parser(text: &str) {
    let original = build_sources("a.mtl", text);
    let (tree, errors) = syntax::parse(&original.files()[0]);
    if render_diagnostics(&errors, &original).is_empty() {
        let printed = syntax::print(&tree);
        let (reparsed, errors) = syntax::parse(&build_sources("b.mtl", &printed).files()[0]);
        assert_eq!((errors, syntax::print(&reparsed)), (Vec::new(), printed));
    }
}

/// Asserts that text that parses can be formatted, and that formatting is idempotent.
fn fuzz_formatter(text: &str) {
    let format_text = |text: &str| syntax::format(&build_sources("a.mtl", text).files()[0]);
    match format_text(text) {
        Ok(formatted_text) => assert_eq!(format_text(&formatted_text), Ok(formatted_text)),
        Err(_) => assert_ne!(syntax::parse(&build_sources("a.mtl", text).files()[0]).1, []),
    }
}

/// Asserts that the checker returns either a model or an error, and that no accepted model causes
/// an internal error in the interpreter.
fn fuzz_checker(text: &str) {
    let (sources, checked) = check::text(text);
    render_diagnostics(&checked.diagnostics, &sources);
    assert_ne!(checked.model.is_some(), checked.diagnostics.iter().any(Diagnostic::is_error));
    let Some(model) = checked.model else { return };
    let request = Request { count: Some(2), max_steps: Some(20), ..Request::default() };
    let generator = Generator::new(&model, &model.default_profile);
    let mut suite = generator.suite(&request);
    while let Some(result) = suite.next_case().transpose() {
        if let Err(error) = result {
            assert!(
                !render_diagnostics(&[*error.diagnostic], &sources)
                    .contains("this is a bug in `mtl`")
            );
        }
    }
}

/// Asserts that every imported model passes the checker.
fn fuzz_importer(text: &str, extension: &str) {
    let original = build_sources(&format!("a.{extension}"), text);
    let (tree, diagnostics) = import::import(&original);
    render_diagnostics(&diagnostics, &original);
    if let Some(tree) = tree {
        let printed = syntax::print(&tree);
        let (sources, checked) = check::text(&printed);
        assert!(
            checked.model.is_some(),
            "{printed}\n{}",
            render_diagnostics(&checked.diagnostics, &sources)
        );
    }
}
