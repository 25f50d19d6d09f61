//! A language and interpreter for model-based statistical testing.
//!
//! Most uses need three calls: [`check::text`] or [`check::check`] for a model, [`profile::build`]
//! for its probabilities, and a [`generate::Generator`] for its tests.
//!
//! ```
//! use mtl::generate::{Generator, Request, Strategy};
//!
//! let (_sources, checked) = mtl::check::text(
//!     "model Lamp {
//!        state Off, On
//!        Invoke -> Off on plug_in
//!        Off -> On on press
//!        On -> Off on press
//!        Off -> End on unplug
//!      }",
//! );
//! let model = checked.model.expect("the model has errors");
//!
//! let generator = Generator::new(&model, &model.default_profile);
//! let request = Request { strategy: Strategy::Postman, ..Request::default() };
//! let mut suite = generator.suite(&request);
//! let case = suite.next_case().unwrap().unwrap();
//! let events: Vec<_> = case.test.steps().filter_map(|step| step.event(&model)).collect();
//! assert_eq!(events, ["plug_in", "press", "press", "unplug"]);
//! ```
//!
//! [`project::Project`] loads a model from a file, in any format, and builds its profiles by name.
//!
//! [`execute::test`] runs a model's tests against Rust code, from a `#[test]`; [`execute`] has an
//! example.
//!
//! Those calls, with their parameter and return types, are the library's API. Items that this
//! documentation omits may change in any release.
//!
//! # Features
//! The default feature, `cli`, builds the `mtl` command and enables all the others. A library user
//! needs at most `process`, for an adapter in a child process, and `import`, for models in other
//! tools' formats.

// Some crate-private items have no caller but `cli`. The default build reports the unused ones.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

pub mod check;
pub mod coverage;
pub mod diagnostic;
pub mod execute;
pub mod file_system;
pub mod generate;
pub mod ir;
pub mod mutate;
pub mod profile;
pub mod project;
pub mod source;

// Public only for the binary, the tests and the benchmarks.
#[doc(hidden)]
pub mod analyze;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod eval;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod graph;
#[cfg(feature = "import")]
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod interp;
#[doc(hidden)]
pub mod math;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod syntax;

mod dataflow;
mod explore;
#[cfg(feature = "lsp")]
mod lsp;
mod mealy;
#[cfg(feature = "repl")]
mod repl;
#[cfg(feature = "report")]
mod report;
mod search;
mod stack;
mod text;

pub(crate) use stack::spawn_with_large_stack;
pub use stack::{STACK_BYTES, run_with_large_stack};
