//! Limits, far above realistic models, that bound the running time and stack depth of later stages.

use crate::ir::Expr;

pub const MAX_FILES: usize = 10_000;
/// The maximum number of states, transitions, variables and expression nodes after expansion.
pub const MAX_MODEL_SIZE: u64 = 25_000_000;
/// The bytes of a model's source that count as one unit of [`MAX_MODEL_SIZE`], because each
/// instance copies the model's names.
pub const TEXT_BYTES_PER_SIZE_UNIT: u64 = 64;
/// The maximum number of simultaneously active regions. Each step examines all of them.
pub const MAX_CONCURRENT_REGIONS: u64 = 10_000;
pub const MAX_MODEL_DEPTH: u32 = 1_000;
/// The maximum number of expression nodes in a function, including its callees.
pub const MAX_CALL_COST: u64 = 10_000_000;
/// The maximum expression depth of a function, including its callees.
pub const MAX_CALL_DEPTH: u32 = 1_000;
pub const MAX_TYPE_SIZE: usize = 10_000;
pub const MAX_TYPE_DEPTH: usize = 32;
/// The maximum number of items and string bytes in all constants together.
pub const MAX_CONSTANTS_SIZE: usize = 20_000_000;
/// The maximum number of operations to evaluate all constants.
pub const MAX_CONSTANTS_WORK: usize = 200_000_000;
/// The maximum number of patterns visited in the exhaustiveness check of one `match`.
pub const MAX_MATCH_WORK: usize = 2_000_000;
/// The maximum recursion depth of the exhaustiveness check.
pub const MAX_MATCH_DEPTH: usize = 200;
/// The maximum number of stored errors, and separately of stored warnings.
pub const MAX_DIAGNOSTICS: usize = 100;
/// The maximum total number of names that are compared with misspelled names.
pub const MAX_SUGGESTION_CANDIDATES: usize = 2_000_000;
/// The maximum number of labels in one diagnostic.
pub const MAX_LABELS: usize = 8;

/// The running totals that the limits of this module bound.
#[derive(Debug, Default)]
pub struct SizeCounters {
    /// The size of all constants so far, in the units of [`MAX_CONSTANTS_SIZE`].
    pub constants_size: usize,
    /// The cost of evaluating all constants so far, in the units of [`MAX_CONSTANTS_WORK`].
    pub constants_work: usize,
    /// The size of all templates so far, in the units of [`MAX_MODEL_SIZE`].
    pub lowered_size: u64,
}

/// Returns the total number of nodes in `exprs`.
pub fn count_expr_nodes<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> u64 {
    let mut count = 0;
    exprs.into_iter().for_each(|expr| expr.walk(&mut |_| count += 1));
    count
}
