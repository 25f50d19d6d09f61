//! A mutant, its operator, and the result of testing it.

use crate::ir::{Operator, Value};
use crate::source::Span;

/// An index into [`super::MutantSet::mutants`].
pub type MutantId = usize;

/// The index of a site. The mutants of one site have consecutive ids.
pub(super) type SiteId = usize;

/// The kind of fault that a mutant has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MutationOperator {
    Target,
    Output,
    Comparison,
    Constant,
    Connective,
    Assignment,
}

#[derive(Clone, Debug)]
pub struct Mutant {
    pub span: Span,
    /// The change in the model's terms, such as ``the target `Menu` is replaced by `Ready` ``.
    pub description: String,
    pub(super) site: SiteId,
    pub(super) change: Change,
}

#[derive(Clone, Debug)]
pub(super) enum Change {
    /// Leads to the state with this index among the possible targets in the declaring instance.
    ReplaceTarget(usize),
    /// Adds this value to a number that was assigned to an output.
    OffsetOutput(Value),
    /// Replaces a value that was assigned to an output by another of its type.
    ReplaceOutput,
    ReplaceComparison(Operator),
    ReplaceConstant(Value),
    /// Swaps `&&` and `||` after the operand with this index.
    SwapConnective(usize),
    DropAssignment,
}

/// What is known about a mutant after a suite has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MutantStatus {
    Killed,
    /// A test kills it if the system reports the `observed` values that the test has.
    ConditionallyKilled,
    /// It survives, and a search has found a test that kills it.
    Killable,
    /// It survives, and no search has decided whether a test can kill it.
    Undecided,
    /// It is proved to pass every test.
    Equivalent,
    /// It is proved to have a passing run for every test, but other runs may fail.
    Nondeterministic,
}

impl MutationOperator {
    pub const ALL: [MutationOperator; 6] = [
        MutationOperator::Target,
        MutationOperator::Output,
        MutationOperator::Comparison,
        MutationOperator::Constant,
        MutationOperator::Connective,
        MutationOperator::Assignment,
    ];

    pub fn name(self) -> &'static str {
        ["target", "output", "comparison", "constant", "connective", "assignment"][self as usize]
    }
}

impl Mutant {
    pub fn operator(&self) -> MutationOperator {
        match self.change {
            Change::ReplaceTarget(_) => MutationOperator::Target,
            Change::OffsetOutput(_) | Change::ReplaceOutput => MutationOperator::Output,
            Change::ReplaceComparison(_) => MutationOperator::Comparison,
            Change::ReplaceConstant(_) => MutationOperator::Constant,
            Change::SwapConnective(_) => MutationOperator::Connective,
            Change::DropAssignment => MutationOperator::Assignment,
        }
    }
}

impl MutantStatus {
    pub fn name(self) -> &'static str {
        ["killed", "conditional", "killable", "undecided", "equivalent", "nondeterministic"]
            [self as usize]
    }

    pub fn is_unkillable(self) -> bool {
        matches!(self, MutantStatus::Equivalent | MutantStatus::Nondeterministic)
    }

    /// Returns `true` if the mutant lowers the score: it is neither killed nor proved unkillable.
    pub fn is_survivor(self) -> bool {
        use MutantStatus::*;
        matches!(self, ConditionallyKilled | Killable | Undecided)
    }
}
