//! Scanners for the syntaxes that the formats share: text, JSON, XML and markup.

pub(crate) mod json;
pub(crate) mod markup;
pub(crate) mod text;
pub(crate) mod xml;
