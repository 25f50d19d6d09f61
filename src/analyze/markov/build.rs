//! Builds the Markov chain of a model by breadth-first search over its reachable configurations.

use super::{FiredTransition, MarkovChain, TERMINAL_NODE};
use crate::diagnostic::Diagnostic;
use crate::eval::RuntimeError;
use crate::explore::{
    BreadthFirstSearch, ControlAbstraction, DepthFirstEnumerator, LikelihoodReplay, SamplingLimits,
    Successors, SupportMismatch, compute_likelihood_ratio,
};
use crate::interp::{Configuration, Machine, Move, NoSystem, Program, StepSpec, Trace, Weighted};
use crate::ir::*;

/// The reason why a Markov chain could not be built.
#[derive(Debug)]
pub enum ChainError {
    /// There are too many configurations, or too many input values to enumerate.
    TooLarge,
    /// A test can reach a runtime error, or a configuration from which `End` is unreachable.
    ModelError(Diagnostic),
    SupportMismatch(SupportMismatch),
}

/// The default limit on the number of configurations, in addition to one per state.
pub const MAX_CONFIGURATIONS: usize = 250_000;
/// The number of steps that may be fired per permitted configuration.
const MAX_STEPS_PER_CONFIGURATION: usize = 16;
/// The number of steps that may be fired if each configuration is a single state without data.
const MAX_STEPS_WITHOUT_DATA: usize = 30_000_000;

/// Builds the chain of `program` under `profile`. With a `sampling_profile`, also computes the
/// likelihood ratio of each edge relative to that profile.
pub fn build_markov_chain(
    program: &Program,
    profile: &Profile,
    sampling_profile: Option<&Profile>,
    max_configurations: usize,
) -> Result<MarkovChain, ChainError> {
    let model = program.model();
    let abstraction = ControlAbstraction::from_model(model);
    if model.variable_ids().any(|id| has_relevant_placeholder(program, &abstraction, id)) {
        return Err(ChainError::TooLarge);
    }
    let max_steps = if abstraction.is_empty() && model.regions.len() == 1 {
        MAX_STEPS_WITHOUT_DATA
    } else {
        max_configurations
            .saturating_mul(MAX_STEPS_PER_CONFIGURATION)
            .saturating_add(4 * model.transitions.len())
    };
    let sampling_limits = SamplingLimits { max_exhaustive_size: max_steps as u64, sample_size: 1 };
    let new_builder = |records_paths| ChainBuilder {
        abstraction: &abstraction,
        sampling_limits,
        machine: Machine::new(program, profile),
        sampling_replay: sampling_profile.map(|sampling_profile| {
            LikelihoodReplay::new(Machine::new(program, sampling_profile), None)
        }),
        search: BreadthFirstSearch::new(&abstraction, records_paths),
        total_key_size: 0,
        innermost_states: vec![StateId(0)],
        test: Trace::default(),
        outcomes: Vec::new(),
        chain: MarkovChain::default(),
        remaining_steps: max_steps,
        max_configurations: max_configurations.saturating_add(model.states.len()),
        max_total_key_size: max_steps.saturating_mul(8),
    };
    // Paths cost memory, so only a second pass records them, to report the path to an error.
    match new_builder(false).build() {
        Err(ChainError::ModelError(_)) => new_builder(true).build(),
        result => result,
    }
}

/// Returns `true` if a guard can distinguish the placeholder values of variable `id`. No exact
/// chain exists in that case, because the next placeholder is not part of the interned
/// configuration.
fn has_relevant_placeholder(
    program: &Program,
    abstraction: &ControlAbstraction,
    id: VariableId,
) -> bool {
    let variable = &program.model()[id];
    let Some(value_abstraction) =
        abstraction.value_abstraction(id).filter(|_| variable.needs_placeholder())
    else {
        return false;
    };
    match program.compute_min_placeholder(&variable.ty) {
        Some(min_placeholder) => !value_abstraction.is_constant_from(&min_placeholder),
        None => !matches!(variable.ty, Type::Bool | Type::Enum(_)),
    }
}

fn build_trap_diagnostic(model: &Model, profile: &Profile, state: StateId) -> Diagnostic {
    let message = format!("under the profile `{}` some tests never end", profile.name);
    let label =
        format!("a test can reach `{}`, from which `End` is unreachable", model.state_name(state));
    Diagnostic::error(message)
        .label(model[state].span, label)
        .hint("every outgoing transition is disabled or has probability 0")
}

/// Replays on `machine` a shortest path to the chain's `node`. Returns `None` if `search` records no
/// paths, or if the replay fails.
fn reconstruct_path(search: &ChainSearch, node: usize, machine: &mut Machine) -> Option<Trace> {
    let segments = search.list_path_labels((node as u32).checked_sub(1)?);
    let mut test = Trace::default();
    machine.start(segments.first()?.root(), &mut test).ok()?;
    for step in segments.iter().flat_map(|segment| segment.steps()) {
        machine.replay_step(&StepSpec::from(step), &mut test).ok()?;
    }
    Some(test)
}

/// Node `n` of the search is node `n + 1` of the chain. A label is the start of a test, or one step.
type ChainSearch<'a> = BreadthFirstSearch<'a, ControlAbstraction, Trace>;

struct ChainBuilder<'a> {
    machine: Machine<'a>,
    /// Replays each step under the sampling profile, if there is one.
    sampling_replay: Option<LikelihoodReplay<'a>>,
    abstraction: &'a ControlAbstraction,
    sampling_limits: SamplingLimits,
    search: ChainSearch<'a>,
    /// Indexed by node.
    innermost_states: Vec<StateId>,
    test: Trace,
    outcomes: Vec<MoveOutcome>,
    chain: MarkovChain,
    remaining_steps: usize,
    max_configurations: usize,
    max_total_key_size: usize,
    /// The total size of the interner keys of all configurations reached, including repeats, as a
    /// measure of work.
    total_key_size: usize,
}

/// One outcome of a move.
struct MoveOutcome {
    target_node: u32,
    leading_transition: FiredTransition,
    synchronized_transitions: Vec<FiredTransition>,
    probability: f64,
    /// `probability` times its likelihood ratio relative to the sampling profile.
    weighted_ratio: f64,
}

impl ChainBuilder<'_> {
    fn build(mut self) -> Result<MarkovChain, ChainError> {
        let result = self.expand_all_nodes();
        let chain = std::mem::take(&mut self.chain).resolve_terminal_node();
        let (diagnostic, test) = match result.map(|()| chain.find_nonterminating_node()) {
            Ok(None) => return Ok(chain),
            Ok(Some(node)) => {
                let (model, profile) = (self.machine.model(), self.machine.profile());
                let diagnostic = build_trap_diagnostic(model, profile, self.innermost_states[node]);
                (diagnostic, reconstruct_path(&self.search, node, &mut self.machine))
            }
            Err(ChainError::ModelError(diagnostic)) => {
                // `self.machine` must keep the configuration of the error, so replay on a new one.
                let mut machine = Machine::new(self.machine.program(), self.machine.profile());
                (diagnostic, reconstruct_path(&self.search, chain.node_count() - 1, &mut machine))
            }
            Err(error) => return Err(error),
        };
        Err(ChainError::ModelError(match test {
            Some(test) => self.machine.explain_error(&diagnostic.into(), &test),
            None => diagnostic,
        }))
    }

    fn expand_all_nodes(&mut self) -> Result<(), ChainError> {
        self.add_start_edges()?;
        let (mut moves, mut sampling_moves) = (Vec::new(), Vec::new());
        while let Some((_, configuration)) = self.search.pop_node() {
            let node = self.chain.add_node();
            self.machine.restore_configuration(&configuration);
            self.machine.list_moves(&mut moves)?;
            if let Some(replay) = &mut self.sampling_replay {
                replay.machine.restore_configuration(&configuration);
                replay.machine.list_moves(&mut sampling_moves)?;
            }
            for (move_index, &selected_move) in
                moves.iter().enumerate().filter(|(_, candidate)| candidate.probability > 0.0)
            {
                self.enumerate_outcomes(
                    node,
                    &configuration,
                    selected_move,
                    sampling_moves.get(move_index).copied(),
                )?;
                self.add_outcome_edges(node);
            }
        }
        Ok(())
    }

    fn add_start_edges(&mut self) -> Result<(), ChainError> {
        let (model, profile) = (self.machine.model(), self.machine.profile());
        self.chain.add_node();
        for root in model.root_ids().filter(|root| profile.roots[root.index()] > 0.0) {
            self.machine.start(root, &mut self.test)?;
            let (target_node, probability) =
                (self.intern_current_node(), profile.roots[root.index()]);
            self.chain.add_start_edge(root, target_node, probability);
            self.chain.entropies[0] -= probability * libm::log2(probability);
            if let Some(replay) = &self.sampling_replay {
                let alternative = Weighted { id: ProbabilityId::Root(root), probability };
                let ratio = compute_likelihood_ratio(
                    alternative,
                    replay.machine.profile().roots[root.index()],
                )?;
                self.chain.likelihood_ratios.push(ratio);
            }
        }
        Ok(())
    }

    fn enumerate_outcomes(
        &mut self,
        node: u32,
        configuration: &Configuration,
        selected_move: Move,
        sampling_move: Option<Move>,
    ) -> Result<(), ChainError> {
        let model = self.machine.model();
        let enumerator =
            DepthFirstEnumerator::new(self.abstraction, self.sampling_limits, &|_| None);
        let mut successors = Successors::new(configuration, selected_move, enumerator);
        while let Some(result) =
            successors.fire_next(&mut self.machine, &mut NoSystem, &mut self.test)
        {
            result?;
            let enumerator = &successors.enumerator;
            self.charge_step(enumerator)?;
            let probability = selected_move.probability * enumerator.probability;
            if probability > 0.0 {
                let (target_node, ratio) = (
                    self.intern_current_node(),
                    self.compute_step_ratio(
                        configuration,
                        enumerator,
                        selected_move,
                        sampling_move,
                    )?,
                );
                let bits = enumerator.decision_log.compute_information_bits()
                    - libm::log2(selected_move.probability);
                self.chain.entropies[node as usize] += probability * bits;
                self.outcomes.extend(self.test.last().map(|step| MoveOutcome {
                    target_node,
                    leading_transition: (step.transition, step.source_state(model)),
                    synchronized_transitions: step.synchronized_transitions().collect(),
                    probability,
                    weighted_ratio: probability * ratio,
                }));
            }
        }
        Ok(())
    }

    fn charge_step(&mut self, enumerator: &DepthFirstEnumerator) -> Result<(), ChainError> {
        self.remaining_steps = self.remaining_steps.checked_sub(1).ok_or(ChainError::TooLarge)?;
        let exceeds_limit = enumerator.is_approximate
            || self.search.interner().id_count() > self.max_configurations
            || self.total_key_size > self.max_total_key_size;
        if exceeds_limit { Err(ChainError::TooLarge) } else { Ok(()) }
    }

    /// Returns the likelihood ratio of the step just fired, relative to the sampling profile.
    /// Returns 1 if there is no sampling profile.
    fn compute_step_ratio(
        &mut self,
        configuration: &Configuration,
        enumerator: &DepthFirstEnumerator,
        selected_move: Move,
        sampling_move: Option<Move>,
    ) -> Result<f64, ChainError> {
        let (Some(replay), Some(sampling_move), Some(step)) =
            (&mut self.sampling_replay, sampling_move, self.test.last())
        else {
            return Ok(1.0);
        };
        replay.machine.restore_configuration(configuration);
        replay.decision_log.clear();
        replay.replay_move(sampling_move, step)?;
        let alternative = Weighted {
            id: ProbabilityId::Choice(selected_move.choice),
            probability: selected_move.probability,
        };
        Ok(compute_likelihood_ratio(alternative, sampling_move.probability)?
            * enumerator.decision_log.compute_likelihood_ratio(&replay.decision_log)?)
    }

    /// Drains `outcomes` into edges from `node`, merging the outcomes that differ only in their
    /// data.
    fn add_outcome_edges(&mut self, node: u32) {
        fn edge_key(outcome: &MoveOutcome) -> (u32, FiredTransition, &[FiredTransition]) {
            (outcome.target_node, outcome.leading_transition, &outcome.synchronized_transitions)
        }
        self.outcomes.sort_by(|a, b| edge_key(a).cmp(&edge_key(b)));
        for group in self.outcomes.chunk_by(|a, b| edge_key(a) == edge_key(b)) {
            let probability: f64 = group.iter().map(|outcome| outcome.probability).sum();
            let MoveOutcome { target_node, leading_transition, synchronized_transitions, .. } =
                &group[0];
            let fired_transitions =
                [*leading_transition].into_iter().chain(synchronized_transitions.iter().copied());
            self.chain.add_edge(node, *target_node, probability, fired_transitions);
            if self.sampling_replay.is_some() {
                let weighted_ratio: f64 = group.iter().map(|outcome| outcome.weighted_ratio).sum();
                self.chain.likelihood_ratios.push(weighted_ratio / probability);
            }
        }
        self.outcomes.clear();
    }

    /// Returns the node of the machine's configuration, and enqueues the node if it is new.
    fn intern_current_node(&mut self) -> u32 {
        if self.machine.has_ended() {
            return TERMINAL_NODE;
        }
        let (id, is_new) = self.search.discover(&self.machine, || self.test.clone());
        self.total_key_size += self.search.interner().last_key().item_count();
        if is_new {
            self.innermost_states.extend(self.machine.states().last());
        }
        id + 1
    }
}

impl From<RuntimeError> for ChainError {
    fn from(error: RuntimeError) -> ChainError {
        ChainError::ModelError(error.to_diagnostic())
    }
}

impl From<SupportMismatch> for ChainError {
    fn from(mismatch: SupportMismatch) -> ChainError {
        ChainError::SupportMismatch(mismatch)
    }
}
