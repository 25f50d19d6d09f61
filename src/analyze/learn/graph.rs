//! The graph of the steps that can explain logged events. Edges are computed on demand and cached.

use super::alignment_error::AlignmentError;
use super::log::cell::is_blank;
use super::log::{Observation, UsageLog};
use super::terms::{Term, TermTable};
use super::waits::{StepWaits, TimedEnumerator, Timing, WaitQuery};
use crate::eval::EvalResult;
use crate::explore::{
    ControlAbstraction, DepthFirstEnumerator, LoggedDecision, SamplingLimits, StateInterner,
    Successors, ValueAbstraction,
};
use crate::interp::{
    Configuration, InputRequest, Machine, Move, Step, StepDetail, SystemUnderTest, Trace,
};
use crate::ir::*;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

pub struct StepGraph<'a> {
    pub terms: TermTable,
    /// The number of steps fired so far, plus the search's charge for following cached edges.
    pub work: usize,
    machine: Machine<'a>,
    abstraction: &'a ControlAbstraction,
    log: &'a UsageLog<'a>,
    interner: StateInterner,
    nodes: Vec<Node>,
    /// The `bool` of the key is whether the log gives the time of the next event.
    successor_cache: FxHashMap<(u32, EdgeQuery, SamplingLimits, bool), Rc<EdgeSet>>,
    test: Trace,
}

/// The node of every test that has ended.
pub const TERMINAL_NODE: u32 = u32::MAX;

/// The kind of step to find. A `u32` is an index into `UsageLog::observations`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum EdgeQuery {
    /// A step without an event.
    Epsilon,
    /// A step with the event and the values of an observation.
    Observation(u32),
    /// A step with the event of an observation, regardless of its values.
    Event(u32),
}

#[derive(Default)]
pub struct EdgeSet {
    pub edges: Vec<StepEdge>,
    /// Whether `edges` represents only a sample of the possible outcomes.
    pub is_approximate: bool,
    /// Whether random durations represent a wait.
    pub is_sampled: bool,
    /// Whether the edges are valid for one [`WaitQuery`] only.
    depends_on_query: bool,
}

#[derive(Clone, Copy)]
pub struct StepEdge {
    pub to: u32,
    /// The id in `TermTable` of the product that gives the probability of the step.
    pub product_id: u32,
    /// The probability under the machine's profile, times the density of the logged values.
    pub likelihood: f64,
    /// The microseconds that elapse in the step.
    pub wait: i64,
    /// Whether `wait` was chosen to match the logged time.
    pub is_wait_fitted: bool,
    /// The number of infinitesimal factors that `likelihood` omits. A logged float has probability
    /// 0 under a continuous distribution, so a step that gives it a positive probability dominates.
    pub infinitesimal_order: u32,
}

type MoveList = Rc<[(Move, Vec<Term>)]>;

struct Node {
    configuration: Configuration,
    state: StateId,
    /// The enabled moves, sorted by event, each with the terms of its probability. Computed on
    /// first use.
    moves: Option<MoveList>,
}

/// The cache is cleared between searches once it has more nodes or query results than this, plus
/// four per transition.
const MAX_CACHE_ENTRIES: usize = 500_000;
/// The limit for a model that reads the clock, whose nodes seldom recur.
const MAX_CACHED_TIMED_NODES: usize = 20_000;
/// The infinitesimal order of a value that the step has and its log line lacks, or vice versa.
const MISMATCH_ORDER: u32 = 1 << 10;
/// The maximum number of outcomes that are enumerated for one move.
const MAX_OUTCOMES_PER_MOVE: usize = 20_000;

impl<'a> StepGraph<'a> {
    pub fn new(
        machine: Machine<'a>,
        abstraction: &'a ControlAbstraction,
        log: &'a UsageLog<'a>,
    ) -> StepGraph<'a> {
        StepGraph {
            terms: TermTable::default(),
            work: 0,
            interner: StateInterner::default(),
            machine,
            abstraction,
            log,
            nodes: Vec::new(),
            successor_cache: FxHashMap::default(),
            test: Trace::default(),
        }
    }

    pub fn model(&self) -> &'a Model {
        self.machine.model()
    }

    pub fn is_clock_relevant(&self) -> bool {
        self.abstraction.is_clock_relevant
    }

    /// Returns an edge to the start node of each use case. May clear the cache, which invalidates
    /// all earlier nodes.
    pub fn build_start_edges(&mut self) -> Vec<StepEdge> {
        let (model, profile) = (self.machine.model(), self.machine.profile());
        let limit = if self.abstraction.is_clock_relevant {
            MAX_CACHED_TIMED_NODES
        } else {
            MAX_CACHE_ENTRIES
        };
        if self.nodes.len().max(self.successor_cache.len()) > limit + 4 * model.transitions.len() {
            self.interner = StateInterner::default();
            self.nodes.clear();
            self.successor_cache.clear();
        }
        let set_id = self.terms.intern_set(model.root_ids().map(ProbabilityId::Root));
        let build_start_edge = |root: RootId| {
            self.machine.start(root, &mut self.test).ok()?;
            let terms = self
                .terms
                .build_selection_term(set_id, ProbabilityId::Root(root))
                .into_iter()
                .collect();
            let likelihood = profile.roots[root.index()];
            Some(StepEdge {
                to: self.intern_current_node(),
                product_id: self.terms.intern_product(terms),
                likelihood,
                wait: 0,
                is_wait_fitted: false,
                infinitesimal_order: 0,
            })
        };
        model.root_ids().filter_map(build_start_edge).collect()
    }

    /// Returns the innermost state of `node`, or `None` for `TERMINAL_NODE`.
    pub fn state_of(&self, node: u32) -> Option<StateId> {
        self.nodes.get(node as usize).map(|node| node.state)
    }

    pub fn find_successors(
        &mut self,
        node: u32,
        edge_query: EdgeQuery,
        sampling_limits: SamplingLimits,
        wait_query: WaitQuery,
    ) -> Rc<EdgeSet> {
        let key =
            (node, edge_query, sampling_limits, matches!(wait_query.timing, Timing::Logged { .. }));
        let is_forced = matches!(wait_query.timing, Timing::Forced { .. });
        if !is_forced && let Some(successors) = self.successor_cache.get(&key) {
            return successors.clone();
        }
        let (model, log) = (self.machine.model(), self.log);
        let (event, observation) = match edge_query {
            EdgeQuery::Epsilon => (None, None),
            EdgeQuery::Observation(index) => (
                Some(log.observations[index as usize].event),
                log.observations.get_index(index as usize),
            ),
            EdgeQuery::Event(index) => (Some(log.observations[index as usize].event), None),
        };
        let moves = self.list_moves(node);
        let first_index =
            moves.partition_point(|(candidate, _)| model[candidate.choice].event < event);
        let mut successors = EdgeSet::default();
        for move_with_terms in moves[first_index..]
            .iter()
            .take_while(|(candidate, _)| model[candidate.choice].event == event)
        {
            self.enumerate_outcomes(
                node,
                move_with_terms,
                observation,
                sampling_limits,
                wait_query,
                &mut successors,
            );
        }
        let successors = Rc::new(successors);
        if !is_forced && !successors.depends_on_query {
            self.successor_cache.insert(key, successors.clone());
        }
        successors
    }

    fn list_moves(&mut self, node: u32) -> MoveList {
        let Some(node) = self.nodes.get_mut(node as usize) else {
            return Rc::default();
        };
        let compute_moves = || {
            let (model, mut moves) = (self.machine.model(), Vec::new());
            self.machine.restore_configuration(&node.configuration);
            if self.machine.list_moves(&mut moves).is_err() {
                moves.clear();
            }
            let mut moves = attach_terms(model, &moves, &mut self.terms);
            moves.sort_by_key(|(candidate, _)| model[candidate.choice].event);
            moves.into()
        };
        node.moves.get_or_insert_with(compute_moves).clone()
    }

    /// Returns the message for a line with `observation` that is unexplained because of `error`.
    pub fn describe_error(&self, observation: u32, error: AlignmentError) -> String {
        let (model, observation) =
            (self.machine.model(), &self.log.observations[observation as usize]);
        let event = &model[observation.event];
        match error {
            AlignmentError::ImpossibleEvent(Some(state)) => {
                format!("`{event}` cannot happen in `{}`", model.state_name(state))
            }
            AlignmentError::ImpossibleEvent(None) => {
                format!("`{event}` comes after its case has ended")
            }
            AlignmentError::ImpossibleValues => {
                let logged = observation.values.iter().filter(|(_, cell)| !is_blank(cell));
                let values: Vec<_> =
                    logged.map(|(name, cell)| format!("{name} = {cell}")).collect();
                format!(
                    "`{event}` cannot have {} here, so only the event is used",
                    values.join(", ")
                )
            }
        }
    }

    /// Adds to `successors` each outcome of the move that matches `observation`. Outcomes that end
    /// in a runtime error are skipped.
    fn enumerate_outcomes(
        &mut self,
        node: u32,
        (selected_move, terms): &(Move, Vec<Term>),
        observation: Option<&Observation>,
        sampling_limits: SamplingLimits,
        wait_query: WaitQuery,
        successors: &mut EdgeSet,
    ) {
        let model = self.machine.model();
        let (abstraction, unlearnable) = (self.abstraction, RefCell::new(Vec::new()));
        let get_evidence = |request: &mut InputRequest| {
            let evidence =
                observation.and_then(|observation| observation.get_input_evidence(request));
            if evidence.is_none() && !has_few_values(request, abstraction) {
                unlearnable.borrow_mut().push(request.part.classes);
            }
            evidence
        };
        let timed_enumerator = TimedEnumerator {
            enumerator: DepthFirstEnumerator::new(abstraction, sampling_limits, &get_evidence),
            query: wait_query,
            has_event: model[selected_move.choice].event.is_some(),
            has_regions: model.regions.len() > 1,
            is_clock_relevant: abstraction.is_clock_relevant,
            depends_on_query: false,
            is_sampled: false,
            step: StepWaits::default(),
        };
        let source = self.build_source_configuration(node, wait_query.timing);
        let mut outcomes = Successors::new(&source, *selected_move, timed_enumerator);
        let (system, work_limit) =
            (&mut LoggedObservations(model, observation), self.work + MAX_OUTCOMES_PER_MOVE);
        while let Some(result) = outcomes.fire_next(&mut self.machine, system, &mut self.test) {
            if self.work == work_limit {
                successors.is_approximate = true;
                return;
            }
            self.work += 1;
            let timed_enumerator = &outcomes.enumerator;
            let enumerator = &timed_enumerator.enumerator;
            successors.is_approximate |= enumerator.is_approximate || timed_enumerator.is_sampled;
            successors.is_sampled |= timed_enumerator.is_sampled;
            successors.depends_on_query |= timed_enumerator.depends_on_query;
            let unlearnable = unlearnable.take();
            if let (Ok(()), Some(step)) = (result, self.test.last())
                && enumerator.probability > 0.0
                && observation
                    .is_none_or(|observation| matches_computed_values(model, step, observation))
            {
                let mut terms = terms.clone();
                terms.extend(build_decision_terms(
                    model,
                    step,
                    enumerator,
                    &unlearnable,
                    &mut self.terms,
                ));
                let likelihood = selected_move.probability * enumerator.probability;
                let wait = step.wait().unwrap_or(0);
                let mismatch_count = observation.map_or(0, |observation| {
                    count_mismatched_names(model, step, observation, self.log)
                });
                successors.edges.push(StepEdge {
                    wait,
                    is_wait_fitted: timed_enumerator.step.is_fitted,
                    // A mismatch outweighs the densities of the floats that the step does not draw.
                    infinitesimal_order: enumerator.density_count + mismatch_count * MISMATCH_ORDER,
                    to: self.intern_current_node(),
                    product_id: self.terms.intern_product(terms),
                    likelihood,
                });
            }
        }
    }

    /// Returns the configuration of `node`, with its clock advanced to a forced time.
    fn build_source_configuration(&mut self, node: u32, timing: Timing) -> Configuration {
        let machine = &mut self.machine;
        machine.restore_configuration(&self.nodes[node as usize].configuration);
        if let Timing::Forced { remaining } = timing {
            let now = machine.now().saturating_add(remaining.max(0));
            machine.jump_to_state(machine.state(), now, machine.next_placeholder_number());
        }
        machine.save_configuration()
    }

    /// Returns the node of the machine's configuration, and creates the node if it is new.
    fn intern_current_node(&mut self) -> u32 {
        if self.machine.has_ended() {
            return TERMINAL_NODE;
        }
        let (id, is_new) = self.interner.intern(self.abstraction, &self.machine);
        if is_new {
            let state = self.machine.states().last().unwrap_or(self.machine.state());
            self.nodes.push(Node {
                configuration: self.machine.save_configuration(),
                state,
                moves: None,
            });
        }
        id
    }
}

/// Pairs each move with the terms of its probability. Relies on the order of `moves`: a machine
/// lists the ordinary choices of each region together, followed by its asynchronous choices.
fn attach_terms(model: &Model, moves: &[Move], terms: &mut TermTable) -> Vec<(Move, Vec<Term>)> {
    let group_key = |candidate: &Move| {
        (model[model[candidate.choice].instance].region, model[candidate.choice].is_asynchronous())
    };
    let runs: Vec<_> = moves
        .chunk_by(|a, b| group_key(a) == group_key(b))
        .map(|run| {
            (
                group_key(&run[0]),
                terms.intern_set(
                    run.iter().map(|candidate| ProbabilityId::Choice(candidate.choice)),
                ),
                run,
            )
        })
        .collect();
    let mut moves_with_terms = Vec::new();
    for &((region, is_asynchronous), set_id, run) in &runs {
        let enclosing_regions = std::iter::successors(Some(region), |&inner| {
            Some(model.region_of(model[inner].owner?.0))
        });
        let not_interrupted: Vec<Term> = enclosing_regions
            .skip(usize::from(is_asynchronous))
            .filter_map(|outer| runs.iter().find(|run| run.0 == (outer, true)))
            .map(|run| Term::NotInterrupted(run.1))
            .collect();
        moves_with_terms.extend(run.iter().map(|&candidate| {
            let move_term = if is_asynchronous {
                Some(Term::Interrupt(candidate.choice))
            } else {
                terms.build_selection_term(set_id, ProbabilityId::Choice(candidate.choice))
            };
            (candidate, move_term.into_iter().chain(not_interrupted.iter().copied()).collect())
        }));
    }
    moves_with_terms
}

/// Returns `true` if the search can enumerate every distinguishable value of an input that is not
/// logged. Otherwise it cannot evaluate how well each class fits the later lines, so the class
/// probabilities are not learned from this input.
fn has_few_values(request: &mut InputRequest, abstraction: &ControlAbstraction) -> bool {
    const MAX_ENUMERATED_VALUES: u64 = 16;
    let classes = request.classes;
    let has_breakpoints = matches!(
        abstraction.value_abstraction(request.variable),
        Some(ValueAbstraction::Breakpoints(_))
    );
    let sizes = classes.iter().map(|class| {
        request.evaluate_domain(class.id).ok()?.size().filter(|&size| size <= MAX_ENUMERATED_VALUES)
    });
    has_breakpoints || sizes.sum::<Option<u64>>().is_some_and(|size| size <= MAX_ENUMERATED_VALUES)
}

/// Returns the terms of the decisions within `step`, except those among the `unlearnable` classes.
fn build_decision_terms(
    model: &Model,
    step: Step,
    enumerator: &DepthFirstEnumerator,
    unlearnable: &[IdRange<ClassId>],
    terms: &mut TermTable,
) -> Vec<Term> {
    let stimuli = || step.transitions().flat_map(|id| model[model[id].choice].stimuli());
    let is_fixed = |class| {
        stimuli()
            .filter_map(Stimulus::draw)
            .any(|draw| draw.class_overrides.iter().any(|entry| entry.0 == class))
    };
    let is_unlearnable = |class| unlearnable.contains(&model.part_of(class).classes);
    let informative = enumerator
        .decision_log
        .decisions()
        .filter(|decision| match decision.selected.id {
            ProbabilityId::Class(class) => !decision.is_irrelevant && !is_unlearnable(class) && !is_fixed(class),
            ProbabilityId::Choice(_) => decision.alternatives.iter()
                .all(|alternative| !matches!(alternative.id, ProbabilityId::Choice(id) if model[id].is_asynchronous())),
            ProbabilityId::Branch(_) | ProbabilityId::Root(_) => true,
        });
    let build_term = |decision: LoggedDecision| {
        let set_id =
            terms.intern_set(decision.alternatives.iter().map(|alternative| alternative.id));
        terms.build_selection_term(set_id, decision.selected.id)
    };
    informative.filter_map(build_term).collect()
}

/// Returns `true` if the values that `step` computed equal the logged ones.
fn matches_computed_values(model: &Model, step: Step, observation: &Observation) -> bool {
    let computed = step.details.iter().filter(|detail| matches!(detail, StepDetail::Computed(..)));
    computed.filter_map(|detail| detail.to_named_value(model)).all(|(name, sent)| {
        let logged = observation.parse_logged_value(name, sent.ty);
        logged.is_none_or(|readings| readings.iter().any(|value| value.equals(sent.value)))
    })
}

/// Counts the names that some line of `log` records for this event, and that only one of `step` and
/// `observation` has. They distinguish `on pay(amount)` from `on pay`.
fn count_mismatched_names(
    model: &Model,
    step: Step,
    observation: &Observation,
    log: &UsageLog,
) -> u32 {
    let is_mismatched = |name: &&&str| {
        let is_logged = observation.list_logged_names().any(|logged| logged == **name);
        let mut sent = step.inputs(model).chain(step.observed(model));
        match sent.find(|(sent_name, _)| sent_name == *name) {
            None => is_logged,
            // `none` and the empty string are logged as blank cells.
            Some((_, sent)) => {
                !is_logged && !matches!(sent.ty, Type::Optional(_) | Type::String | Type::Record(_))
            }
        }
    };
    log.logged_names[observation.event.index()].iter().filter(is_mismatched).count() as u32
}

/// A system under test that replies with the logged values of observed variables. It gives no reply
/// if all of them have a distribution, so that they are drawn and their classes are learned.
struct LoggedObservations<'a>(&'a Model, Option<&'a Observation<'a>>);

impl SystemUnderTest for LoggedObservations<'_> {
    fn observe(
        &mut self,
        _: Step,
        requested_variables: &[VariableId],
    ) -> EvalResult<Option<Vec<Value>>> {
        let variables = requested_variables.iter().map(|&id| &self.0[id]);
        if variables.clone().all(|variable| variable.distribution.is_some()) {
            return Ok(None);
        }
        let read_logged_value = |variable: &Variable| {
            self.1?.parse_logged_value(&variable.name, &variable.ty)?.into_iter().next()
        };
        Ok(variables.map(read_logged_value).collect())
    }
}
