//! The options that several commands share.

pub(crate) mod generate;
pub(crate) mod model;
pub(crate) mod replay;
