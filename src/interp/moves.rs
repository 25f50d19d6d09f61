//! Lists the enabled choices of a machine, and computes their probabilities.

use super::{Machine, Move, Weighted};
use crate::eval::{EvalResult, Predicate};
use crate::ir::*;

/// The reason why a choice is not enabled in the current configuration.
#[derive(Clone, Copy, Debug)]
pub enum DisabledReason<'p> {
    /// The guard is false.
    Guard(&'p Expr),
    /// The choice draws from a collection that is empty. The expression's span is the collection's.
    EmptyCollection(&'p Expr),
    /// The conditions hold, but a choice of an earlier pool, a decision state or another region has
    /// priority.
    LowerPriority,
}

/// The status of a region. In an AND-state, only the regions with the maximum status can move.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Readiness {
    Ended,
    Blocked,
    Ready,
    /// The region is in a decision state, or has an enabled urgent choice.
    Urgent,
}

impl<'p> Machine<'p> {
    /// Fills `moves` with the enabled choices, whose probabilities sum to 1. `moves` is empty only
    /// at the end of the test: any other state with no move is a deadlock error.
    pub fn list_moves(&mut self, moves: &mut Vec<Move>) -> EvalResult<()> {
        moves.clear();
        self.frame.budget.reset();
        match self.collect_moves(RegionId(0), moves)? {
            Readiness::Blocked => Err(self.build_deadlock_error()),
            _ => Ok(()),
        }
    }

    /// Returns the move of `choice`, or `None` if it is disabled. It lists all the moves only if
    /// necessary, because a state can have thousands of them.
    pub(crate) fn find_move(&mut self, choice: ChoiceId) -> EvalResult<Option<Move>> {
        let state = self.state();
        let code = &self.program.states[state.index()];
        let mut moves = std::mem::take(&mut self.scratch.moves);
        let enabled_move =
            if code.is_always_enabled && self.model[choice].source == ChoiceSource::State(state) {
                moves.clear();
                if code.is_interruptible && !code.is_decision {
                    self.collect_asynchronous_moves(state, &mut moves)?;
                }
                Some(Move {
                    choice,
                    probability: self.profile.choices[choice.index()]
                        * compute_remaining_probability(&moves),
                })
            } else {
                self.list_moves(&mut moves)?;
                moves.iter().find(|candidate| candidate.choice == choice).copied()
            };
        self.scratch.moves = moves;
        Ok(enabled_move)
    }

    /// Explains why `choice`, which must be disabled, is not among the moves. This is slow, because
    /// it recompiles the conditions.
    pub fn find_disabled_reason(&mut self, choice: ChoiceId) -> EvalResult<DisabledReason<'p>> {
        let choice = &self.model[choice];
        for (index, condition) in choice.conditions().enumerate() {
            if self.evaluate(condition)? == Value::Bool(false) {
                let is_guard = index == 0 && choice.guard().is_some();
                return Ok(if is_guard {
                    DisabledReason::Guard(condition)
                } else {
                    DisabledReason::EmptyCollection(condition)
                });
            }
        }
        Ok(DisabledReason::LowerPriority)
    }

    /// Returns the choices whose conditions [`Machine::list_moves`] evaluates, up to its first
    /// runtime error.
    pub(super) fn list_considered_choices(&mut self) -> Vec<ChoiceId> {
        self.scratch.considered_choices = Some(Vec::new());
        // The next step raises the error, if there is one.
        drop(self.collect_moves(RegionId(0), &mut Vec::new()));
        self.scratch.considered_choices.take().unwrap_or_default()
    }

    /// Appends the moves of `region`, with probabilities that ignore its sibling regions.
    fn collect_moves(&mut self, region: RegionId, moves: &mut Vec<Move>) -> EvalResult<Readiness> {
        let Some(state) = self.states[region.index()] else {
            return Ok(Readiness::Ended);
        };
        let start = moves.len();
        let running_and_state = self.running_and_state(state);
        let readiness = match running_and_state {
            Some(and_state) => self.collect_and_state_moves(and_state, moves)?,
            None => self.collect_state_moves(state, moves)?,
        };
        if readiness == Readiness::Ready
            && (running_and_state.is_some() || self.program.states[state.index()].is_interruptible)
        {
            let state_moves = start..moves.len();
            self.collect_asynchronous_moves(state, moves)?;
            let remaining_probability = compute_remaining_probability(&moves[state_moves.end..]);
            scale_probabilities(&mut moves[state_moves], remaining_probability);
        }
        Ok(readiness)
    }

    /// Returns the AND-state of `state`, unless it has none or all its regions have ended.
    #[inline]
    pub(super) fn running_and_state(&self, state: StateId) -> Option<&'p AndState> {
        let and_state = self.model[state].and_state.as_deref();
        and_state.filter(|and_state| !self.has_every_region_ended(and_state))
    }

    fn has_every_region_ended(&self, and_state: &AndState) -> bool {
        let model = self.model;
        and_state.regions.iter().all(|&id| self.states[model[id].region.index()] == model[id].end)
    }

    /// Appends the moves of the regions with the maximum [`Readiness`], each region equally likely.
    fn collect_and_state_moves(
        &mut self,
        and_state: &AndState,
        moves: &mut Vec<Move>,
    ) -> EvalResult<Readiness> {
        let start = moves.len();
        let (mut max_readiness, mut region_count) = (Readiness::Blocked, 0);
        for &instance in &and_state.regions {
            let region_start = moves.len();
            let readiness = self.collect_moves(self.model[instance].region, moves)?;
            if readiness < max_readiness {
                moves.truncate(region_start);
            } else if readiness > max_readiness {
                moves.drain(start..region_start);
                (max_readiness, region_count) = (readiness, 1);
            } else {
                region_count += 1;
            }
        }
        scale_probabilities(&mut moves[start..], 1.0 / f64::from(region_count));
        Ok(max_readiness)
    }

    /// Appends the enabled choices of the highest-priority pool of `state` that has any.
    pub(super) fn collect_state_moves(
        &mut self,
        state: StateId,
        moves: &mut Vec<Move>,
    ) -> EvalResult<Readiness> {
        let (model, code) = (self.model, &self.program.states[state.index()]);
        let choices = model.choices_of(state);
        let start = moves.len();
        for &pool in if code.has_special_pools { &POOLS_BY_PRIORITY[..] } else { &[Pool::Ordinary] }
        {
            for &choice in choices {
                if !code.has_special_pools || model[choice].pool == pool {
                    self.push_if_enabled(choice, moves)?;
                }
            }
            if moves.len() > start {
                normalize_probabilities(&mut moves[start..], |candidate| {
                    &mut candidate.probability
                });
                let is_urgent = code.is_decision || pool == Pool::Urgent;
                return Ok(if is_urgent { Readiness::Urgent } else { Readiness::Ready });
            }
        }
        Ok(if model.is_final(state) { Readiness::Ended } else { Readiness::Blocked })
    }

    pub(super) fn collect_asynchronous_moves(
        &mut self,
        state: StateId,
        moves: &mut Vec<Move>,
    ) -> EvalResult<()> {
        let interrupts =
            self.running_and_state(state).map_or(&[][..], |and_state| &and_state.interrupts);
        let mut choices =
            interrupts.iter().copied().chain(self.model.asynchronous_choices_at(state));
        choices.try_for_each(|choice| self.push_if_enabled(choice, moves))
    }

    #[inline]
    fn push_if_enabled(&mut self, choice: ChoiceId, moves: &mut Vec<Move>) -> EvalResult<()> {
        if let Some(considered_choices) = &mut self.scratch.considered_choices {
            considered_choices.push(choice);
        }
        if self.evaluate_guard(&self.program.choices[choice.index()].guard)? {
            let probability = self.profile.choices[choice.index()];
            moves.push(Move { choice, probability });
        }
        Ok(())
    }

    /// Fills `branches` with the enabled branches of the highest-priority pool of `fork` that has
    /// any.
    pub(super) fn collect_enabled_branches(
        &mut self,
        fork: ChoiceId,
        branches: &mut Vec<Weighted<TransitionId>>,
    ) -> EvalResult<()> {
        branches.clear();
        for pool in POOLS_BY_PRIORITY {
            for id in self.model[fork].transitions.iter() {
                if self.model[id].pool == pool
                    && self.evaluate_guard(&self.program.transitions[id.index()].guard)?
                {
                    let probability = self.profile.branches[id.index()];
                    branches.push(Weighted { id, probability });
                }
            }
            if !branches.is_empty() {
                normalize_probabilities(branches, |branch| &mut branch.probability);
                return Ok(());
            }
        }
        Err(self.build_fork_deadlock_error(fork))
    }

    #[inline]
    pub(super) fn evaluate_guard(&mut self, guard: &Option<Predicate>) -> EvalResult<bool> {
        guard.as_ref().map_or(Ok(true), |guard| guard.evaluate(&mut self.frame))
    }
}

const POOLS_BY_PRIORITY: [Pool; 3] = [Pool::Urgent, Pool::Ordinary, Pool::Else];

/// Returns the probability that remains for a state's own choices after the `asynchronous` moves.
fn compute_remaining_probability(asynchronous: &[Move]) -> f64 {
    1.0 - asynchronous.iter().map(|candidate| candidate.probability).sum::<f64>()
}

fn scale_probabilities(moves: &mut [Move], factor: f64) {
    moves.iter_mut().for_each(|candidate| candidate.probability *= factor);
}

/// Scales the probabilities so that they sum to 1. If all are 0, they become uniform.
pub(super) fn normalize_probabilities<T>(
    items: &mut [T],
    probability: impl Fn(&mut T) -> &mut f64,
) {
    let item_count = items.len() as f64;
    let total: f64 = items.iter_mut().map(|item| *probability(item)).sum();
    for item_probability in items.iter_mut().map(probability) {
        *item_probability = if total > 0.0 { *item_probability / total } else { 1.0 / item_count };
    }
}
