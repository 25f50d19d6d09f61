//! Measures the cost of an exploration in *work*: fired steps, the operations in them, and followed
//! edges. Limits are in work and never in time, so a seed gives the same tests on every machine.

use crate::interp::Machine;

/// The work of firing one small step. Following a known edge costs 1, and so does one batch of
/// operations in guards and actions.
pub const STEP_COST: u64 = 16;

/// An evaluator of model code that counts its operations.
pub trait Metered {
    /// Returns the total number of batches of operations so far. See [`crate::eval::Budget`].
    fn batch_count(&self) -> u64;
}

impl Metered for Machine<'_> {
    fn batch_count(&self) -> u64 {
        self.budget().batch_count()
    }
}

/// Calls `run` on `evaluator`, and adds the batches of operations that it executes to `work`.
pub fn run_metered<M: Metered, T>(
    work: &mut u64,
    evaluator: &mut M,
    run: impl FnOnce(&mut M) -> T,
) -> T {
    let count_before = evaluator.batch_count();
    let result = run(evaluator);
    *work += evaluator.batch_count() - count_before;
    result
}

/// A limit on the work of one computation.
pub struct WorkBudget {
    limit: u64,
    spent_work: u64,
}

impl WorkBudget {
    pub fn new(limit: u64) -> WorkBudget {
        WorkBudget { limit, spent_work: 0 }
    }

    /// Adds `work` to the spent work. Returns `None` if that exceeds the limit.
    pub fn charge(&mut self, work: u64) -> Option<()> {
        self.spent_work += work;
        (self.spent_work <= self.limit).then_some(())
    }

    pub fn spent_work(&self) -> u64 {
        self.spent_work
    }
}
