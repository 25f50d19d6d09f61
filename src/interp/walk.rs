//! Random walks by the alias method, at one table lookup per step where the model allows.
//!
//! Each state has an alias table over its ordinary choices, ignoring guards. If the sampled choice
//! is disabled, the machine resamples among the enabled ones, which gives each choice exactly its
//! renormalized probability. In a state with no table, the machine lists the moves at every step.

use super::moves::normalize_probabilities;
use super::{Machine, Move, Program, SystemUnderTest, Trace};
use crate::eval::EvalResult;
use crate::ir::*;
use crate::math::build_alias_table;
use crate::random::SeededRng;

/// The alias table of each state, under one profile.
pub struct AliasTables {
    /// Indexed by `StateId`.
    tables: Vec<ColumnRange>,
    columns: Vec<AliasColumn>,
}

/// One state's range in `AliasTables::columns`. It is empty if the state has no table.
#[derive(Clone, Copy, Default)]
struct ColumnRange {
    first: u32,
    count: u32,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
struct AliasColumn {
    threshold: u64,
    entries: [AliasEntry; 2],
}

/// An outcome with the table of its target state, which saves a dependent load in each step.
#[derive(Clone, Copy)]
struct AliasEntry {
    /// The id of a transition that only changes the state, or [`CHOICE_OFFSET`] plus the id of a
    /// choice, or [`ASYNCHRONOUS_OUTCOME`].
    encoded_outcome: u32,
    next_table: ColumnRange,
}

const CHOICE_OFFSET: u32 = 1 << 31;
const ASYNCHRONOUS_OUTCOME: u32 = u32::MAX;

impl AliasTables {
    pub fn new(program: &Program, profile: &Profile) -> AliasTables {
        let model = program.model();
        let mut alias_tables =
            AliasTables { tables: Vec::with_capacity(model.states.len()), columns: Vec::new() };
        let (mut outcomes, mut weights) = (Vec::new(), Vec::new());
        for state in model.state_ids() {
            outcomes.clear();
            weights.clear();
            for (encoded_outcome, weight) in
                list_table_outcomes(program, profile, state).into_iter().flatten()
            {
                outcomes.push(AliasEntry { encoded_outcome, next_table: ColumnRange::default() });
                weights.push(weight);
            }
            alias_tables.tables.push(ColumnRange {
                first: alias_tables.columns.len() as u32,
                count: weights.len() as u32,
            });
            let columns = build_alias_table(&weights).into_iter().zip(&outcomes);
            alias_tables.columns.extend(columns.map(|(column, &entry)| AliasColumn {
                threshold: column.threshold,
                entries: [entry, outcomes[column.alias]],
            }));
        }
        for entry in alias_tables.columns.iter_mut().flat_map(|column| &mut column.entries) {
            let target = match entry.encoded_outcome {
                ASYNCHRONOUS_OUTCOME => None,
                CHOICE_OFFSET.. => program.choices
                    [(entry.encoded_outcome - CHOICE_OFFSET) as usize]
                    .simple_transition
                    .map(|(_, target)| target),
                transition => Some(model[TransitionId(transition)].target),
            };
            entry.next_table =
                target.map_or(ColumnRange::default(), |target| alias_tables.tables[target.index()]);
        }
        alias_tables
    }

    #[inline]
    fn sample_entry(&self, table: ColumnRange, rng: &mut SeededRng) -> AliasEntry {
        let product = u128::from(rng.next_u64()) * u128::from(table.count);
        let column = &self.columns[table.first as usize + (product >> 64) as usize];
        column.entries[usize::from(product as u64 >= column.threshold)]
    }

    /// Appends sampled transitions that only change the state to `transitions`. Returns the first
    /// sampled entry of another kind, or `None` at a state with no table or once `transitions` has
    /// `max_steps` items.
    #[inline]
    fn walk_simple_transitions(
        &self,
        mut table: ColumnRange,
        rng: &mut SeededRng,
        transitions: &mut Vec<TransitionId>,
        max_steps: usize,
    ) -> Option<AliasEntry> {
        // A local copy of the generator stays in registers.
        let mut local_rng = rng.clone();
        let mut non_simple_entry = None;
        for _ in transitions.len()..max_steps {
            if table.count == 0 {
                break;
            }
            let entry = self.sample_entry(table, &mut local_rng);
            if entry.encoded_outcome >= CHOICE_OFFSET {
                non_simple_entry = Some(entry);
                break;
            }
            transitions.push(TransitionId(entry.encoded_outcome));
            table = entry.next_table;
        }
        *rng = local_rng;
        non_simple_entry
    }
}

/// Returns the encoded outcomes of the table of `state`, with their weights, which are positive.
/// `None` if the state cannot have a table.
fn list_table_outcomes<'a>(
    program: &'a Program,
    profile: &'a Profile,
    state: StateId,
) -> Option<impl Iterator<Item = (u32, f64)> + 'a> {
    let (model, code) = (program.model(), &program.states[state.index()]);
    let state_choices = model.choices_of(state);
    // A walk by table evaluates only the sampled choice's guard, so all guards must be infallible.
    let supports_table = |&choice: &ChoiceId| {
        model[choice].pool != Pool::Urgent && model[choice].conditions().all(Expr::is_infallible)
    };
    let is_ordinary = |choice: &&ChoiceId| model[**choice].pool == Pool::Ordinary;
    let total_probability: f64 = state_choices
        .iter()
        .filter(is_ordinary)
        .map(|choice| profile.choices[choice.index()])
        .sum();
    if model.region_of(state) != RegionId(0)
        || model[state].and_state.is_some()
        || total_probability <= 0.0
        || !state_choices.iter().all(supports_table)
    {
        return None;
    }
    let mut interrupt_probability = 0.0;
    if code.is_interruptible && !code.is_decision {
        for choice in model.asynchronous_choices_at(state) {
            if model[choice].conditions().next().is_some() {
                return None;
            }
            interrupt_probability += profile.choices[choice.index()];
        }
    }
    let outcomes = state_choices
        .iter()
        .filter(move |choice| model[**choice].pool == Pool::Ordinary)
        .map(move |&choice| {
            let code = &program.choices[choice.index()];
            let encoded_outcome = match code.simple_transition {
                Some((transition, _))
                    if code.guard.is_none()
                        && model[transition].action().is_none()
                        && program.probes.is_none() =>
                {
                    transition.0
                }
                _ => CHOICE_OFFSET + choice.0,
            };
            (
                encoded_outcome,
                profile.choices[choice.index()] / total_probability * (1.0 - interrupt_probability),
            )
        });
    Some(
        outcomes
            .chain([(ASYNCHRONOUS_OUTCOME, interrupt_probability)])
            .filter(|&(_, weight)| weight > 0.0),
    )
}

impl Machine<'_> {
    /// Takes random steps until the test ends or has `max_steps` steps. `alias_tables` must be
    /// built from this machine's program and profile. Splitting a walk into several calls gives the
    /// same steps.
    pub fn walk(
        &mut self,
        alias_tables: &AliasTables,
        rng: &mut SeededRng,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
        max_steps: usize,
    ) -> EvalResult<()> {
        let mut table = alias_tables.tables[self.state().index()];
        while trace.len() < max_steps {
            let mut sampled = (table.count > 0).then(|| alias_tables.sample_entry(table, rng));
            if let Some(entry) = sampled.filter(|entry| entry.encoded_outcome < CHOICE_OFFSET) {
                trace.transitions.push(TransitionId(entry.encoded_outcome));
                sampled = alias_tables.walk_simple_transitions(
                    entry.next_table,
                    rng,
                    &mut trace.transitions,
                    max_steps,
                );
                self.states[0] = trace.transitions.last().map(|&last| self.model[last].target);
            }
            match sampled {
                Some(entry) if entry.encoded_outcome == ASYNCHRONOUS_OUTCOME => {
                    self.fire_asynchronous_move(rng, system, trace)?
                }
                Some(entry) => {
                    let choice = ChoiceId(entry.encoded_outcome - CHOICE_OFFSET);
                    if !self.evaluate_guard(&self.program.choices[choice.index()].guard)? {
                        self.fire_state_move(rng, system, trace)?;
                    } else {
                        self.fire_enabled(choice, rng, system, trace)?;
                        if entry.next_table.count > 0 {
                            table = entry.next_table;
                            continue;
                        }
                    }
                }
                None if trace.len() >= max_steps || self.has_ended() => break,
                None => self.fire_random_move(rng, system, trace, Machine::list_moves)?,
            }
            table = alias_tables.tables[self.state().index()];
        }
        Ok(())
    }

    fn fire_state_move(
        &mut self,
        rng: &mut SeededRng,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        self.fire_random_move(rng, system, trace, Machine::list_state_moves)
    }

    fn fire_asynchronous_move(
        &mut self,
        rng: &mut SeededRng,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        self.fire_random_move(rng, system, trace, |machine, moves| {
            // Report a deadlock of the state even though an asynchronous transition is enabled.
            machine.list_state_moves(moves)?;
            moves.clear();
            machine.collect_asynchronous_moves(machine.state(), moves)?;
            normalize_probabilities(moves, |candidate| &mut candidate.probability);
            Ok(())
        })
    }

    fn list_state_moves(&mut self, moves: &mut Vec<Move>) -> EvalResult<()> {
        moves.clear();
        self.collect_state_moves(self.state(), moves)?;
        if moves.is_empty() { Err(self.build_deadlock_error()) } else { Ok(()) }
    }

    #[inline(never)]
    fn fire_random_move(
        &mut self,
        rng: &mut SeededRng,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
        list_moves: impl FnOnce(&mut Self, &mut Vec<Move>) -> EvalResult<()>,
    ) -> EvalResult<()> {
        let mut moves = std::mem::take(&mut self.scratch.moves);
        list_moves(self, &mut moves)?;
        let choice = moves
            [rng.sample_weighted_index(moves.iter().map(|candidate| candidate.probability))]
        .choice;
        self.scratch.moves = moves;
        self.fire_enabled(choice, rng, system, trace)
    }
}
