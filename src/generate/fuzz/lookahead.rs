//! Fires candidate steps in the model alone. It moves an input onto the boundary of a comparison by
//! the secant method, whether the comparison is in that step or in the next.

use super::history::TestHistory;
use super::tables::FuzzTables;
use super::values::{FuzzDecisions, ValuePolicy, find_ends, sample_offset, select_item};
use crate::eval::Comparison;
use crate::explore::{Decision, DecisionReplay, DomainIndex, IndexedDomain};
use crate::interp::{Configuration, DecisionSource, Domain, Machine, Move, NoSystem, Trace};
use crate::ir::*;
use crate::random::SeededRng;

/// A step for the interpreter to fire.
#[derive(Clone)]
pub struct FuzzStep {
    pub selected_move: Move,
    /// The branch to take. `None` if the step had a runtime error in the model.
    transition: Option<TransitionId>,
    decisions: Vec<Decision>,
}

/// A step, and its effects in the model.
pub struct Candidate {
    pub step: FuzzStep,
    /// The step with its values. It is empty if the step had a runtime error.
    pub trace: Trace,
    /// The configuration after the step. `None` if the step had a runtime error.
    pub target: Option<Configuration>,
    /// The values of [`Lookahead::variables`] after the step.
    pub variable_values: Vec<Value>,
    /// The comparisons of the step, then those of the guards after it and of `follow_up`.
    pub comparisons: Vec<Comparison>,
    /// The number of `comparisons` that the step itself made.
    pub step_comparison_count: usize,
    /// The step that must come next for the values of this one to have their effect.
    pub follow_up: Option<FuzzStep>,
}

/// Fires candidates from one configuration.
pub struct Lookahead<'a> {
    pub tables: &'a FuzzTables<'a>,
    pub history: &'a TestHistory,
    /// The moves that are enabled in the configuration.
    pub moves: Vec<Move>,
    /// The comparisons that the guards make in the configuration.
    pub guard_comparisons: Vec<Comparison>,
    /// The state variables that are in scope, and their values in the configuration.
    pub variables: Vec<VariableId>,
    pub variable_values: Vec<Value>,
    source: &'a Configuration,
    machine: Machine<'a>,
    /// The moves that are enabled after the last candidate.
    next_moves: Vec<Move>,
    /// For the last drawn candidate: the decision index and the domain of each draw from an
    /// interval.
    intervals: Vec<(usize, Domain)>,
}

/// The maximum number of variables whose values are features.
const MAX_VARIABLES: usize = 24;
const MAX_SECANT_ITERATIONS: usize = 4;

impl FuzzStep {
    /// Returns `true` if the step made a decision, so that its move may have other outcomes.
    pub fn has_decisions(&self) -> bool {
        !self.decisions.is_empty()
    }

    pub fn to_decision_source(&self) -> DecisionReplay<'static> {
        // The branch is forced, because a system supplies observed values without consuming their
        // decisions, which shifts the index of the branch decision.
        DecisionReplay { forced_branch: self.transition, ..DecisionReplay::new(&self.decisions) }
    }
}

impl Candidate {
    pub fn step_comparisons(&self) -> &[Comparison] {
        &self.comparisons[..self.step_comparison_count]
    }

    /// Returns the difference between the two sides of the last comparison at `site`.
    pub fn find_difference(&self, site: u64) -> Option<f64> {
        self.comparisons.iter().rfind(|comparison| comparison.site == site)?.difference
    }
}

impl<'a> Lookahead<'a> {
    /// Returns `None` if no move is enabled in `source`.
    pub fn new(
        tables: &'a FuzzTables<'a>,
        history: &'a TestHistory,
        source: &'a Configuration,
    ) -> Option<Lookahead<'a>> {
        let (mut machine, mut moves) = (Machine::new(&tables.program, tables.profile), Vec::new());
        machine.restore_configuration(source);
        machine.list_moves(&mut moves).ok()?;
        if moves.iter().any(|candidate| candidate.probability > 0.0) {
            moves.retain(|candidate| candidate.probability > 0.0);
        }
        let mut variables = machine.list_variables_in_scope();
        variables.retain(|&variable| tables.model[variable].role == VariableRole::Var);
        variables.truncate(MAX_VARIABLES);
        (!moves.is_empty()).then(|| Lookahead {
            tables,
            history,
            moves,
            guard_comparisons: machine.take_comparisons(),
            variable_values: variables.iter().map(|&variable| machine.get(variable)).collect(),
            variables,
            source,
            machine,
            next_moves: Vec::new(),
            intervals: Vec::new(),
        })
    }

    /// Fires `selected_move` with values that are drawn by `policy`.
    pub fn draw_candidate(
        &mut self,
        selected_move: Move,
        policy: ValuePolicy,
        rng: &mut SeededRng,
    ) -> Candidate {
        self.machine.restore_configuration(self.source);
        let (step, trace, intervals) = self.draw_step(selected_move, policy, rng);
        self.intervals = intervals;
        self.build_candidate(step, trace)
    }

    /// Fires `step`, and then `follow_up` if it is enabled.
    pub fn replay_candidate(&mut self, step: &FuzzStep, follow_up: Option<&FuzzStep>) -> Candidate {
        self.machine.restore_configuration(self.source);
        let mut replay = DecisionReplay::new(&step.decisions);
        let (transition, trace) = fire_move(&mut self.machine, step.selected_move, &mut replay);
        let step = FuzzStep { transition, decisions: replay.decisions, ..*step };
        let mut candidate = self.build_candidate(step, trace);
        if let Some(follow_up) = follow_up
            && let Some(&next_move) =
                self.next_moves.iter().find(|next| next.choice == follow_up.selected_move.choice)
        {
            fire_move(&mut self.machine, next_move, &mut DecisionReplay::new(&follow_up.decisions));
            candidate.comparisons.extend(self.machine.take_comparisons());
            candidate.follow_up = Some(follow_up.clone());
        }
        candidate
    }

    /// Changes one input of `drawn`, which must be the last drawn candidate, so that the two sides
    /// of a comparison are equal or adjacent. `None` if no input was drawn from an interval, or if
    /// no comparison depends on the selected one.
    pub fn move_to_boundary(
        &mut self,
        drawn: &Candidate,
        rng: &mut SeededRng,
    ) -> Option<Candidate> {
        let (decision_index, domain) = select_item(rng, &self.intervals)?.clone();
        let domain = IndexedDomain::new(&domain);
        let (class, start) = match drawn.step.decisions[decision_index] {
            Decision::Draw(class, ordinal) => (Some(class), ordinal),
            Decision::Delay(ordinal) => (None, ordinal),
            Decision::Branch(_) | Decision::SynchronizedChoice(_) => return None,
        };
        let (low, high) = find_ends(domain, class.map(|class| &self.tables.model[class]));
        let next_move = select_item(rng, &self.next_moves).copied();
        let follow_up = next_move
            .filter(|next_move| next_move.probability > 0.0 && rng.sample_index(3) == 0)
            .map(|next_move| self.draw_step(next_move, ValuePolicy::Mixed, rng).0);
        let mut step = drawn.step.clone();
        let mut fire_with = |ordinal: DomainIndex| {
            step.decisions[decision_index] =
                Decision::from_ordinal(class, ordinal.clamp(low, high));
            self.replay_candidate(&step, follow_up.as_ref())
        };
        // The secant's second point: a neighbor of `start` gives the slope of a remainder, and a
        // distant value gives the slope of an integer quotient.
        let second_ordinal = match rng.sample_index(3) {
            0 if !domain.is_float() => {
                if start < high {
                    start + 1
                } else {
                    start - 1
                }
            }
            _ => domain.sample_ordinal(rng),
        };
        let (first, second) = (fire_with(start), fire_with(second_ordinal));
        let dependent = Vec::from_iter(first.comparisons.iter().filter_map(|comparison| {
            let site = comparison.site;
            let differences = [first.find_difference(site)?, second.find_difference(site)?];
            (differences[0] != differences[1]).then_some((site, differences))
        }));
        let &(site, differences) = select_item(rng, &dependent)?;
        let points = [(start, differences[0]), (second_ordinal, differences[1])];
        let root = find_root(domain, points, |ordinal| fire_with(ordinal).find_difference(site));
        let [below, above] =
            [root - 1, root + 1].map(|ordinal| fire_with(ordinal).find_difference(site));
        let mut moved = fire_with(root + sample_offset(rng));
        if below.zip(above).is_some_and(|(below, above)| below * above <= 0.0) {
            let comparisons = moved.comparisons.iter_mut();
            comparisons
                .filter(|comparison| comparison.site == site)
                .for_each(|comparison| comparison.is_near = true);
        }
        Some(moved)
    }

    /// Fires `selected_move` from the machine's current configuration.
    fn draw_step(
        &mut self,
        selected_move: Move,
        policy: ValuePolicy,
        rng: &mut SeededRng,
    ) -> (FuzzStep, Trace, Vec<(usize, Domain)>) {
        let mut source = FuzzDecisions {
            tables: self.tables,
            history: self.history,
            variable_values: &self.variable_values,
            policy,
            rng,
            replay: DecisionReplay::default(),
            intervals: Vec::new(),
        };
        let (transition, trace) = fire_move(&mut self.machine, selected_move, &mut source);
        let step = FuzzStep { selected_move, transition, decisions: source.replay.decisions };
        (step, trace, source.intervals)
    }

    /// Builds the candidate of `step`, which the machine has just fired.
    fn build_candidate(&mut self, step: FuzzStep, trace: Trace) -> Candidate {
        let mut comparisons = self.machine.take_comparisons();
        let step_comparison_count = comparisons.len();
        let target = step.transition.map(|_| self.machine.save_configuration());
        if target.is_none() || self.machine.list_moves(&mut self.next_moves).is_err() {
            self.next_moves.clear();
        }
        comparisons.extend(self.machine.take_comparisons());
        Candidate {
            step,
            trace,
            target,
            variable_values: self.variables.iter().map(|&id| self.machine.get(id)).collect(),
            comparisons,
            step_comparison_count,
            follow_up: None,
        }
    }
}

/// Returns the transition that was fired, or `None` after a runtime error, and the recorded step.
fn fire_move(
    machine: &mut Machine,
    selected_move: Move,
    decisions: &mut impl DecisionSource,
) -> (Option<TransitionId>, Trace) {
    let mut trace = Trace::default();
    machine.take_comparisons();
    // The error is reported when the test itself fires the step.
    drop(machine.fire(selected_move, decisions, &mut NoSystem, &mut trace));
    (trace.last().map(|step| step.transition), trace)
}

/// Returns the ordinal at which `evaluate` is estimated to be 0, starting from two `points` that
/// are ordinals with their results. A root outside `domain` gives the nearer end.
fn find_root(
    domain: IndexedDomain,
    mut points: [(DomainIndex, f64); 2],
    mut evaluate: impl FnMut(DomainIndex) -> Option<f64>,
) -> DomainIndex {
    for _ in 0..MAX_SECANT_ITERATIONS {
        let [(x0, y0), (x1, y1)] =
            points.map(|(ordinal, result)| (domain.number_at(ordinal), result));
        let estimate = x1 - y1 * (x1 - x0) / (y1 - y0);
        let ordinal = domain.nearest_ordinal(estimate);
        if !estimate.is_finite() || ordinal == points[1].0 {
            break;
        }
        match evaluate(ordinal) {
            Some(0.0) | None => return ordinal,
            Some(result) => points = [points[1], (ordinal, result)],
        }
    }
    points[1].0
}
