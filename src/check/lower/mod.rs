//! Lowers each model, use case and collaboration once, to a template with local ids.

pub(crate) mod class_reference;
pub(crate) mod collaboration;
pub(crate) mod distribution;
pub(crate) mod event;
pub(crate) mod id_remapping;
pub(crate) mod items;
pub(crate) mod probability;
pub(crate) mod sample;
pub(crate) mod template;
pub(crate) mod transition;
pub(crate) mod use_case;
pub(crate) mod variable;
