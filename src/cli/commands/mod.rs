//! One module for each subcommand, with its `Args` and `run`.

pub(crate) mod adapter;
pub(crate) mod analyze;
pub(crate) mod check;
pub(crate) mod compare;
pub(crate) mod fmt;
pub(crate) mod graph;
pub(crate) mod import;
pub(crate) mod learn;
pub(crate) mod lsp;
pub(crate) mod mutate;
pub(crate) mod new;
pub(crate) mod profile;
pub(crate) mod reliability;
pub(crate) mod repl;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod test;
