//! Evaluates the probes of an instrumented model, and records their hits in the trace. Probes draw
//! no random number, raise no error and use no budget of the step, so they never change a test.

use super::program::ProbeCode;
use super::{Machine, Trace};
use crate::ir::*;

impl Machine<'_> {
    /// Returns the number of operation batches that probes have executed since the last call.
    pub fn take_probe_batch_count(&mut self) -> u64 {
        std::mem::take(&mut self.scratch.probe_batch_count)
    }

    /// Returns, for each held output and each uninitialized variable that a probe reads, whether it
    /// has a value.
    pub fn value_flags(&self) -> &[bool] {
        &self.has_value
    }

    /// Evaluates the checks of the configuration that the last step of `trace` led to or, if it has
    /// no step, of the initial configuration.
    #[inline(never)]
    pub(super) fn record_configuration_probes(&mut self, code: &ProbeCode, trace: &mut Trace) {
        let model = self.model;
        self.run_on_separate_budget(|machine| {
            let mut sites = Vec::new();
            if code.measures_mcdc {
                sites.extend(machine.list_considered_choices().into_iter().map(ProbeSite::Choice));
            }
            for state in machine.states().filter(|_| !trace.is_empty()) {
                let instances = model.enclosing_instances(model[state].instance);
                sites.extend(instances.map(ProbeSite::Instance));
            }
            for site in sites {
                machine.record_site_probes(code, site, trace.len(), trace);
            }
        });
    }

    /// Evaluates the checks of the branches of `fork` whose pool is `selected_pool` or precedes
    /// it, and records their hits for the step in progress.
    #[inline(never)]
    pub(super) fn record_branch_probes(
        &mut self,
        code: &ProbeCode,
        fork: ChoiceId,
        selected_pool: Pool,
        trace: &mut Trace,
    ) {
        let model = self.model;
        self.run_on_separate_budget(|machine| {
            let branches = model[fork].transitions.iter();
            for branch in branches.filter(|&branch| model[branch].pool <= selected_pool) {
                machine.record_site_probes(code, ProbeSite::Branch(branch), trace.len() + 1, trace);
            }
        });
    }

    /// Records the hits of `site` as part of the first `step_count` steps of `trace`.
    fn record_site_probes(
        &mut self,
        code: &ProbeCode,
        site: ProbeSite,
        step_count: usize,
        trace: &mut Trace,
    ) {
        for check in code.checks.get(&site).into_iter().flatten() {
            let has_value = |variable: &VariableId| {
                let flag_index = self.program.variables[variable.index()].value_flag_index;
                flag_index.is_none_or(|index| self.has_value[index])
            };
            if !trace.has_hit(check.probe)
                && check.uninitialized_variables.iter().all(has_value)
                && check.condition.evaluate(&mut self.frame) == Ok(true)
            {
                trace.probe_hits.insert(check.probe, step_count as u32);
            }
            self.frame.budget.reset();
        }
    }

    fn run_on_separate_budget(&mut self, operation: impl FnOnce(&mut Self)) {
        let step_budget = self.frame.budget.clone();
        self.frame.budget.reset();
        let initial_batch_count = self.frame.budget.batch_count();
        operation(self);
        self.frame.budget.reset();
        self.scratch.probe_batch_count += self.frame.budget.batch_count() - initial_batch_count;
        self.frame.budget = step_budget;
    }
}
