//! Name resolution: scopes, declarations, and the symbol index for editors.

pub(crate) mod context;
pub(crate) mod declare;
pub(crate) mod scope;
pub(crate) mod symbol_index;
pub(crate) mod symbol_table;
pub(crate) mod unused;
