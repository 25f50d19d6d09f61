//! Mutation analysis: scores a suite against single faults that are seeded in the model.
//!
//! # Vocabulary
//! - A **mutant** is the model with one change at one **site**, a construct of the source. The
//!   change applies to every instance of that construct.
//! - An **exchange** is one message of a test, with the outputs that the oracle expects in reply.
//! - A mutant acts as the system under test. It may be nondeterministic, so its state is a **state
//!   set**: the configurations in which it can be after replying correctly so far.
//! - A test **kills** a mutant if no run of the mutant replies correctly to all its messages.

mod exchange;
mod exchange_graph;
mod kill_search;
mod mutant;
mod mutant_set;
mod observation;
mod operators;
mod outcomes;
mod report;
mod schema;
mod score;
mod system;

pub(crate) use exchange_graph::{EdgeId, ExchangeGraph, ORIGIN};
pub(crate) use kill_search::{KillSearch, SearchResult, search_from_origin};
pub use mutant::{Mutant, MutantId, MutantStatus, MutationOperator};
pub use mutant_set::{DEFAULT_MAX_MUTANTS, MutantSet};
pub(crate) use report::{ENUMERATION_BUDGET, SEARCH_BUDGET};
pub use report::{MutationReport, StatusCounts};
pub use score::Scorer;
