//! Scores tests against all mutants at once, by split-stream execution: a mutant starts from the
//! model's state set at a message that reaches its site, and stops when it is killed or has
//! reconverged with the model.

use super::exchange::{Exchange, is_sent};
use super::mutant::{MutantId, MutantStatus};
use super::mutant_set::MutantSet;
use super::system::{Reply, SimulatedSystem, StateSet};
use crate::eval::EvalResult;
use crate::interp::{Machine, StepSpec, Trace};
use std::collections::BTreeMap;

pub struct Scorer<'a> {
    pub(super) mutants: &'a MutantSet,
    system: SimulatedSystem<'a>,
    /// Indexed by mutant. Only mutants that are survivors are run.
    pub(crate) statuses: Vec<MutantStatus>,
    /// The number of tests whose remainder was skipped, because the unmutated model gave no correct
    /// reply: it exceeded a limit, or needed an observed value that the test lacks.
    pub(super) unfinished_test_count: u64,
    /// The mutants whose status the current test has changed to killed or conditionally killed.
    pub(crate) new_kills: Vec<MutantId>,
    /// The state set of the model in the current test. `None` if the rest of the test is skipped.
    model_states: Option<StateSet>,
    /// The state set of each mutant that differs from the model in the current test, or `None`
    /// after a [`Reply::Unknown`] of that mutant.
    pub(super) diverged: BTreeMap<MutantId, Option<StateSet>>,
    /// Whether the current test has observed a value that can decide a condition.
    pub(crate) is_conditional: bool,
}

impl<'a> Scorer<'a> {
    pub fn new(mutants: &'a MutantSet) -> Scorer<'a> {
        Scorer {
            mutants,
            system: SimulatedSystem::new(mutants),
            statuses: vec![MutantStatus::Undecided; mutants.mutants().len()],
            unfinished_test_count: 0,
            new_kills: Vec::new(),
            model_states: None,
            diverged: BTreeMap::new(),
            is_conditional: false,
        }
    }

    /// Runs `test` on the surviving mutants. Fails if the model does not allow the test.
    pub fn add_test(&mut self, test: &Trace) -> EvalResult<()> {
        let model = self.mutants.reference.model();
        let mut machine = Machine::new(&self.mutants.reference, &model.default_profile);
        let (mut replayed, mut exchange) = (Trace::default(), Exchange::from_root(test.root()));
        machine.start(test.root(), &mut replayed)?;
        self.start_test();
        for step in test.steps() {
            replayed.clear(test.root());
            machine.replay_step(&StepSpec::from(step), &mut replayed)?;
            for step in replayed.steps() {
                if step.is_sent(model) {
                    self.run_exchange(&exchange);
                    exchange = Exchange::from_step(model, step);
                } else {
                    exchange.expect_outputs(model, step);
                }
            }
        }
        // The saved test of a failure stops early, and silent steps may have followed.
        if machine.has_ended() || can_send_message(&mut machine) {
            self.run_exchange(&exchange);
        }
        Ok(())
    }

    /// Returns a new scorer that runs only the mutants that have `status`. It marks all others as
    /// killed.
    pub(crate) fn restrict_to(&self, status: MutantStatus) -> Scorer<'a> {
        let restrict = |&other| if other == status { status } else { MutantStatus::Killed };
        Scorer {
            statuses: self.statuses.iter().map(restrict).collect(),
            ..Scorer::new(self.mutants)
        }
    }

    /// Copies the status of each undecided mutant from `statuses`, the results of another suite. A
    /// mutant that is killed there, even conditionally, becomes `Killable`.
    pub(crate) fn import_proofs(&mut self, statuses: &[MutantStatus]) {
        use MutantStatus::*;
        for (status, &other) in
            self.statuses.iter_mut().zip(statuses).filter(|(status, _)| **status == Undecided)
        {
            *status = if matches!(other, Killed | ConditionallyKilled) { Killable } else { other };
        }
    }

    pub(crate) fn work(&self) -> u64 {
        self.system.work
    }

    pub(crate) fn start_test(&mut self) {
        self.new_kills.clear();
        self.diverged.clear();
        (self.model_states, self.is_conditional) = (Some(StateSet::default()), false);
    }

    pub(super) fn run_exchange(&mut self, exchange: &Exchange) {
        let Some(before) = self.model_states.take() else {
            return;
        };
        let Reply::Correct(after) = self.system.run_model(&before, exchange) else {
            self.unfinished_test_count += 1;
            return;
        };
        self.is_conditional |= exchange.observes_any(&self.mutants.decisive_variables);
        let kill_status = if self.is_conditional {
            MutantStatus::ConditionallyKilled
        } else {
            MutantStatus::Killed
        };
        let site_mutants = &self.mutants.schema.site_mutants;
        for id in self.system.reached_sites.iter().flat_map(|&site| site_mutants[site].clone()) {
            if self.statuses[id].is_survivor() && self.statuses[id] != kill_status {
                self.diverged.entry(id).or_insert_with(|| Some(before.clone()));
            }
        }
        self.diverged.retain(|&id, states| {
            match states.take().map(|states| self.system.run_mutant(id, &states, exchange)) {
                Some(Reply::Correct(successor)) => states.insert(successor).digest != after.digest,
                Some(Reply::Wrong) => {
                    if std::mem::replace(&mut self.statuses[id], kill_status) != kill_status {
                        self.new_kills.push(id);
                    }
                    false
                }
                Some(Reply::Unknown) | None => true,
            }
        });
        self.model_states = Some(after);
    }
}

/// Returns `true` if an enabled move of `machine` sends a message.
fn can_send_message(machine: &mut Machine) -> bool {
    let (model, mut moves) = (machine.model(), Vec::new());
    machine.list_moves(&mut moves).is_ok()
        && moves.iter().any(|candidate| is_sent(&model[candidate.choice]))
}
