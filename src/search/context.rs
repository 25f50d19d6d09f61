//! The inputs and caches that all searches of one model under one profile share.

use super::branch_distance::{Accumulators, find_accumulators};
use super::covering_array::CoveringArrays;
use crate::coverage::StaticFeasibility;
use crate::dataflow::{ModelAnalyses, Precision};
use crate::explore::STEP_COST;
use crate::interp::{Machine, Program};
use crate::ir::{Model, Profile};
use std::sync::OnceLock;

pub struct SearchContext<'m> {
    pub model: &'m Model,
    pub profile: &'m Profile,
    pub program: Program<'m>,
    pub(crate) analyses: ModelAnalyses<'m>,
    pub(super) covering_arrays: CoveringArrays<'m>,
    static_feasibility: OnceLock<StaticFeasibility>,
    accumulators: OnceLock<Accumulators>,
}

impl<'m> SearchContext<'m> {
    pub fn new(model: &'m Model, profile: &'m Profile) -> SearchContext<'m> {
        SearchContext {
            model,
            profile,
            program: Program::new(model),
            analyses: ModelAnalyses::new(model),
            covering_arrays: CoveringArrays::new(model),
            static_feasibility: OnceLock::new(),
            accumulators: OnceLock::new(),
        }
    }

    pub fn create_machine(&self) -> Machine<'_> {
        Machine::new(&self.program, self.profile)
    }

    pub(crate) fn static_feasibility(&self) -> &StaticFeasibility {
        self.static_feasibility.get_or_init(|| {
            StaticFeasibility::new(self.model, self.analyses.relevance(Precision::Guards), None)
        })
    }

    pub(super) fn accumulators(&self) -> &Accumulators {
        self.accumulators.get_or_init(|| find_accumulators(self.model))
    }

    /// Returns the work after which one search stops.
    pub(crate) fn work_budget(&self) -> u64 {
        200_000 * STEP_COST + 8 * self.model.transitions.len() as u64 * self.step_work()
    }

    /// Returns the approximate work of a step to a new node, which stores all variables.
    pub(crate) fn step_work(&self) -> u64 {
        STEP_COST.max(self.model.variables.len() as u64)
    }
}
