//! Integration tests of the library's public API and of the `mtl` binary. They form one test
//! binary, to keep the build time low.

#![allow(clippy::unwrap_used)]

mod adapter_lifecycle;
mod analyze;
mod brute_force;
mod campaigns;
mod check;
mod check_messages;
mod collaborations;
mod compare;
mod compatibility;
mod conformance;
mod covering;
mod digest_models;
mod docs;
mod editors;
mod execute;
mod execute_process;
mod failures;
mod format;
mod fuzz;
mod goals;
mod guard_search;
mod import;
mod io_errors;
mod layers;
mod learn;
mod lsp;
mod mutation;
mod overwrite;
mod probabilities;
mod profiles;
mod project;
mod reliability;
mod repl;
mod report;
mod run;
mod runtime_errors;
mod saved_tests;
mod search_random;
mod searched_values;
mod semantics;
#[path = "../../benches/shapes.rs"]
mod shapes;
mod support;
mod syntax;
mod syntax_random;
mod vacuous_expectations;
