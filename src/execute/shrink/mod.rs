//! Shrinking: minimizes a failed test by greedy local search. Each variant of the test gets a dry
//! run, which makes it valid in the model, and is kept if it reproduces the failure.
//!
//! The failure is that of a system (`system_failure`), or a runtime error of the model
//! (`model_error`).

mod alternative_paths;
mod model_error;
mod removal;
mod shrinker;
mod system_failure;
mod values;

pub use model_error::shrink_model_error;

use shrinker::{ShrinkResult, ShrinkTarget, Shrinker};

impl<T: ShrinkTarget> Shrinker<'_, T> {
    /// Applies the shrinking passes, cheapest first, until none of them shortens the test.
    fn minimize(&mut self) -> ShrinkResult {
        loop {
            let step_count = self.steps.len();
            self.remove_cycles()?;
            self.remove_chunks()?;
            if self.steps.len() == step_count {
                self.remove_pairs()?;
                self.simplify_values()?;
            }
            if self.steps.len() == step_count && !self.try_alternative_paths()? {
                return Ok(());
            }
        }
    }
}
