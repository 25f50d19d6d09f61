//! Limits on operations and value sizes, so that a model cannot hang a run or exhaust memory.

use super::{OperationResult, build_operation_error};
use crate::ir::Value;
use crate::text::format_thousands;

/// The maximum number of items in a collection, or of bytes in a string.
const MAX_COLLECTION_LENGTH: usize = 10_000_000;

/// The granularity of cost measurement. A step with fewer operations is dominated by its overhead.
const OPERATIONS_PER_BATCH: usize = 256;

/// The operations that the current step may still perform. One operation is about one operator,
/// item or byte.
#[derive(Clone, Debug)]
pub struct Budget {
    remaining_operations: usize,
    batch_count: u64,
}

impl Budget {
    pub const MAX_OPERATIONS_PER_STEP: usize = 100_000_000;

    pub(super) fn new() -> Budget {
        Budget { remaining_operations: Budget::MAX_OPERATIONS_PER_STEP, batch_count: 0 }
    }

    /// Restores the full budget and returns the number of operations spent since the last reset.
    #[inline]
    pub fn reset(&mut self) -> usize {
        let spent = Budget::MAX_OPERATIONS_PER_STEP
            - std::mem::replace(&mut self.remaining_operations, Budget::MAX_OPERATIONS_PER_STEP);
        self.batch_count += (spent / OPERATIONS_PER_BATCH) as u64;
        spent
    }

    /// Returns the total batches of operations spent. They are counted at each reset, which happens
    /// at the end of each step.
    pub fn batch_count(&self) -> u64 {
        self.batch_count
    }

    #[inline]
    pub(super) fn charge(&mut self, operation_count: usize) -> OperationResult<()> {
        self.remaining_operations =
            self.remaining_operations.checked_sub(operation_count).ok_or_else(|| {
                let detail = format!(
                    "the step exceeds {} operations here",
                    format_thousands(Budget::MAX_OPERATIONS_PER_STEP)
                );
                build_operation_error("step exceeded the limit of 100,000,000 operations", detail)
                    .with_hint("shorten the loop, or bound the collection with a guard")
            })?;
        Ok(())
    }

    /// Charges the cost of traversing `value`, or of storing another copy of it.
    pub(super) fn charge_value_size(&mut self, value: &Value) -> OperationResult<()> {
        self.charge(compute_value_size(value))
    }
}

/// Fails if `length` exceeds [`MAX_COLLECTION_LENGTH`]. Call it before allocating.
pub(super) fn check_length_limit(length: usize) -> OperationResult<()> {
    if length <= MAX_COLLECTION_LENGTH {
        return Ok(());
    }
    let detail = format!("this would be longer than {}", format_thousands(MAX_COLLECTION_LENGTH));
    Err(build_operation_error("a string or collection is too long", detail)
        .with_hint("bound it with a guard on its `len()`"))
}

/// Returns the number of items and bytes in `value`, counting shared data once per reference.
/// Counting stops as soon as the total exceeds the budget of a step.
pub fn compute_value_size(value: &Value) -> usize {
    fn sum_sizes<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
        let mut total = 1;
        for value in values {
            total += compute_value_size(value);
            if total > Budget::MAX_OPERATIONS_PER_STEP {
                break;
            }
        }
        total
    }
    match value {
        Value::String(text) => 1 + text.len(),
        Value::List(items) if items.first().is_some_and(|first| first.as_f64().is_some()) => {
            1 + items.len()
        }
        Value::List(items) | Value::Tuple(items) => sum_sizes(items.iter()),
        Value::Map(map) => sum_sizes(map.iter().flat_map(|(key, value)| [key, value])),
        _ => 1,
    }
}
