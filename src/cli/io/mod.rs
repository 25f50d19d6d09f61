//! Files and the terminal.

pub(crate) mod atomic_file;
pub(crate) mod files;
pub(crate) mod overwrite;
mod project_errors;
pub(crate) mod terminal;
