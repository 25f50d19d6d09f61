//! Makes imported names unique, and converts them to identifiers where they cannot be quoted.

use crate::syntax::quote_name;
use crate::text::normalize_name;
use compact_str::{CompactString, format_compact};
use rustc_hash::FxHashMap;

/// Names that are not keywords, but are predefined in an imported model.
const BUILT_IN_NAMES: [&str; 14] = [
    "now", "bool", "int", "float", "string", "list", "map", "min", "max", "abs", "floor", "ceil",
    "Invoke", "End",
];

pub struct NameAllocator {
    /// Maps each name in use to the last numeric suffix that was appended to it, or to 1 if none.
    last_suffixes: FxHashMap<CompactString, u32>,
}

impl NameAllocator {
    pub fn for_states() -> NameAllocator {
        NameAllocator::with_reserved(&["Invoke", "End"])
    }

    pub fn for_declarations() -> NameAllocator {
        NameAllocator::with_reserved(&BUILT_IN_NAMES)
    }

    fn with_reserved(reserved_names: &[&str]) -> NameAllocator {
        let last_suffixes = reserved_names.iter().map(|&name| (name.into(), 1)).collect();
        NameAllocator { last_suffixes }
    }

    /// Reserves and returns the normalized `name`. Returns `None` if it is already in use.
    pub fn try_reserve(&mut self, name: &str) -> Option<CompactString> {
        let name = normalize_name(name);
        let is_available = !self.last_suffixes.contains_key(&name);
        is_available.then(|| {
            self.last_suffixes.insert(name.clone(), 1);
            name
        })
    }

    /// Reserves and returns the first unused name among `name`, `name_2`, `name_3` and so on.
    pub fn allocate_unique(&mut self, name: &str) -> CompactString {
        let mut candidate = CompactString::from(name);
        loop {
            if let Some(unique_name) = self.try_reserve(&candidate) {
                return unique_name;
            }
            let suffix = self.last_suffixes.entry(normalize_name(name)).or_insert(1);
            *suffix += 1;
            candidate = format_compact!("{name}_{suffix}");
        }
    }
}

/// Converts `text` to an identifier: `send(ack)` becomes `send_ack`, and `if` becomes `if_`.
pub fn to_identifier(text: &str) -> CompactString {
    let text = normalize_name(text);
    let words = text.split(|character| !unicode_ident::is_xid_continue(character));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let needs_no_quotes = |name: &CompactString| name != "_" && quote_name(name) == name.as_str();
    let candidates =
        [format_compact!("{name}"), format_compact!("{name}_"), format_compact!("_{name}")];
    let identifier = candidates.into_iter().find(needs_no_quotes);
    identifier.unwrap_or_else(|| "unnamed".into())
}
