//! Expands the templates into one flat model, with a copy for each use of a sub-model.

pub(crate) mod expand;
pub(crate) mod plan;
pub(crate) mod remap;
