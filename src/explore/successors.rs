//! The successor function: fires one move from one configuration, once for each outcome.

use super::work::run_metered;
use crate::eval::EvalResult;
use crate::interp::{Configuration, DecisionSource, Machine, Move, SystemUnderTest, Trace};

/// A decision source that produces the outcomes of one move, one per firing and in a fixed order.
pub trait OutcomeEnumerator: DecisionSource {
    /// Selects the next outcome after a firing. Returns `false` if there is none.
    fn advance(&mut self) -> bool;
}

/// Iterates over the successors of `source` under `selected_move`. It is not an [`Iterator`],
/// because each successor exists only in the machine, until the next is fired.
pub struct Successors<'a, E> {
    /// Describes the outcome that was fired last.
    pub enumerator: E,
    /// The number of batches of operations that the last firing executed.
    pub batch_count: u64,
    source: &'a Configuration,
    selected_move: Move,
    has_fired: bool,
}

impl<'a, E: OutcomeEnumerator> Successors<'a, E> {
    pub fn new(source: &'a Configuration, selected_move: Move, enumerator: E) -> Self {
        Successors { enumerator, batch_count: 0, source, selected_move, has_fired: false }
    }

    /// Fires the next outcome, or returns `None` if there is none. After `Some(Ok(()))`, `machine`
    /// is in the successor configuration and `step` contains only the step that led there.
    pub fn fire_next(
        &mut self,
        machine: &mut Machine,
        system: &mut dyn SystemUnderTest,
        step: &mut Trace,
    ) -> Option<EvalResult<()>> {
        if std::mem::replace(&mut self.has_fired, true) && !self.enumerator.advance() {
            return None;
        }
        machine.restore_configuration(self.source);
        step.clear(step.root());
        self.batch_count = 0;
        Some(run_metered(&mut self.batch_count, machine, |machine| {
            machine.fire(self.selected_move, &mut self.enumerator, system, step)
        }))
    }
}
