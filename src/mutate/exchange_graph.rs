//! The graph of a model's tests, whose edges are exchanges. It is expanded on demand.
//!
//! A node is a configuration in which the test ends or sends its next message, together with the
//! [`StateSet`] that the unmutated model has there when it simulates the system under test. An
//! *ending* of a node is a path from it to `End`.

use super::exchange::{Exchange, is_sent};
use super::mutant::SiteId;
use super::mutant_set::MutantSet;
use super::outcomes::{DecisionStack, TesterDecisions, ValueSampler};
use super::score::Scorer;
use super::system::{Reply, SimulatedSystem, StateSet};
use crate::dataflow::Precision;
use crate::eval::{EvalResult, compute_value_size};
use crate::explore::{DecisionReplay, StateKey};
use crate::interp::{Configuration, Machine, Move, NoSystem, StepSpec, Trace};
use crate::random::SeededRng;
use crate::search::{BoundaryValueFinder, SearchContext};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::hash::Hash;
use std::rc::Rc;

pub(crate) type NodeId = usize;
pub(crate) type EdgeId = usize;

/// The node before the `start` message.
pub(crate) const ORIGIN: NodeId = 0;

/// The number of edges beyond which no node is expanded.
const MAX_EDGES: usize = 200_000;
/// The limit on the silent steps that are tried after one message.
const MAX_SILENT_STEPS: usize = 1_000;
/// The number of outcomes of one move that are tried in order when values are sampled. A move that
/// has more also gets this many random outcomes.
const MAX_SAMPLED_OUTCOMES: usize = 64;
/// The limit on the outcomes of one move when all values are tried.
const MAX_EXHAUSTIVE_OUTCOMES: usize = 20_000;
/// The work that is charged for a search for `End` that succeeds, and for one that fails.
const END_SEARCH_WORK: [u64; 2] = [200, 200_000];

pub(crate) struct ExchangeGraph<'a> {
    mutants: &'a MutantSet,
    context: &'a SearchContext<'a>,
    machine: Machine<'a>,
    pub(super) system: SimulatedSystem<'a>,
    /// `None` if all values are tried.
    sampler: Option<ValueSampler<'a>>,
    /// See [`MutantSet::find_inert_variables`].
    is_inert: Vec<bool>,
    /// Whether nodes keep the number of the next placeholder.
    tracks_placeholders: bool,
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Vec<Edge>,
    node_ids: FxHashMap<(u128, u128), NodeId>,
    /// Whether an expanded node lacks an exchange that a test can have.
    is_incomplete: bool,
    /// Whether the graph has every exchange of every test.
    pub(super) is_exhaustive: bool,
    tester_work: u64,
}

#[derive(Default)]
pub(super) struct Node {
    configuration: Option<Configuration>,
    pub model_states: StateSet,
    pub edges: Vec<EdgeId>,
    pub has_ended: bool,
    is_expanded: bool,
    ending: Ending,
}

#[derive(Clone, Copy, Default)]
enum Ending {
    #[default]
    NotSearched,
    NotFound,
    /// A path to `End`. `first_edge` is `None` at `End` itself.
    Found {
        first_edge: Option<EdgeId>,
        step_count: usize,
    },
}

pub(super) struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    pub exchange: Rc<Exchange>,
    /// The sites that the model evaluates, sorted.
    pub reached_sites: Rc<[SiteId]>,
    pub steps: Vec<StepSpec>,
}

/// An exchange that silent steps may still extend.
#[derive(Clone)]
struct PendingEdge {
    exchange: Exchange,
    steps: Vec<StepSpec>,
}

impl<'a> ExchangeGraph<'a> {
    /// `context` must come from [`MutantSet::create_search_context`]. Unless `samples_values`,
    /// every value of each input is tried.
    pub fn new(
        mutants: &'a MutantSet,
        context: &'a SearchContext<'a>,
        samples_values: bool,
    ) -> Self {
        ExchangeGraph {
            mutants,
            context,
            machine: context.create_machine(),
            system: SimulatedSystem::new(mutants),
            sampler: samples_values.then(|| ValueSampler {
                finder: BoundaryValueFinder::new(context.model),
                relevance: context.analyses.relevance(Precision::RuntimeErrors),
            }),
            is_inert: mutants.find_inert_variables(),
            tracks_placeholders: mutants.reads_observed_values(),
            nodes: vec![Node::default()],
            edges: Vec::new(),
            node_ids: FxHashMap::default(),
            is_incomplete: mutants.reads_observed_values(),
            is_exhaustive: false,
            tester_work: 0,
        }
    }

    /// Returns the work so far: 1 for each fired step, plus charges for large actions, large values
    /// and searches.
    pub fn work(&self) -> u64 {
        self.tester_work + self.system.work
    }

    pub(super) fn add_work(&mut self, work: u64) {
        self.tester_work += work;
    }

    /// Expands the nodes in order until `budget` is spent, and returns whether the graph is then
    /// exhaustive. A graph that does not sample values stops as soon as it is incomplete.
    pub fn expand_breadth_first(&mut self, budget: u64) -> bool {
        let (work_limit, mut node) = (self.work() + budget, 0);
        while node < self.nodes.len()
            && self.work() < work_limit
            && (self.sampler.is_some() || !self.is_incomplete)
        {
            self.expand_node(node);
            node += 1;
        }
        self.is_exhaustive = node == self.nodes.len() && !self.is_incomplete;
        self.compute_endings();
        self.is_exhaustive
    }

    /// Adds the outgoing edges of `node`, unless it is already expanded.
    pub(super) fn expand_node(&mut self, node: NodeId) {
        if std::mem::replace(&mut self.nodes[node].is_expanded, true) {
            return;
        }
        let model = self.context.model;
        let Some(source) = self.nodes[node].configuration.clone() else {
            for root in model.root_ids() {
                if self.machine.start(root, &mut Trace::default()).is_ok() {
                    let pending =
                        PendingEdge { exchange: Exchange::from_root(root), steps: Vec::new() };
                    let configuration = self.save_configuration();
                    self.add_silent_extensions(ORIGIN, configuration, pending);
                }
            }
            return;
        };
        for selected in self.list_moves(&source) {
            if is_sent(&model[selected.choice]) {
                for (configuration, trace) in self.list_outcomes(&source, selected) {
                    for step in trace.steps() {
                        let pending = PendingEdge {
                            exchange: Exchange::from_step(model, step),
                            steps: vec![step.into()],
                        };
                        self.add_silent_extensions(node, configuration.clone(), pending);
                    }
                }
            }
        }
    }

    /// Adds the exchanges of `test`, a test of the original model, and returns their edges. Returns
    /// `None` if `test` fails to replay, does not end, or exceeds a limit of the simulation.
    pub fn add_test(&mut self, test: &Trace) -> Option<Vec<EdgeId>> {
        self.machine.start(test.root(), &mut Trace::default()).ok()?;
        let pending = PendingEdge { exchange: Exchange::from_root(test.root()), steps: Vec::new() };
        self.add_path(ORIGIN, pending, test.steps().map(StepSpec::from))
    }

    /// Returns the number of steps in a known path from `node` to `End`, after searching for one if
    /// needed. Returns `None` if none is found.
    pub fn find_ending_length(&mut self, node: NodeId) -> Option<usize> {
        if matches!(self.nodes[node].ending, Ending::NotSearched) {
            self.nodes[node].ending = Ending::NotFound;
            if !self.is_exhaustive {
                self.search_for_ending(node);
            }
        }
        self.get_ending_length(node)
    }

    /// Returns the path whose length [`ExchangeGraph::find_ending_length`] has returned.
    pub fn list_ending_edges(&self, node: NodeId) -> Vec<EdgeId> {
        let get_first_edge = |node: NodeId| match self.nodes[node].ending {
            Ending::Found { first_edge, .. } => first_edge,
            _ => None,
        };
        std::iter::successors(get_first_edge(node), |&edge| get_first_edge(self.edges[edge].to))
            .collect()
    }

    /// Returns the node at the end of `path`, which starts at the origin.
    pub fn get_last_node(&self, path: &[EdgeId]) -> NodeId {
        path.last().map_or(ORIGIN, |&edge| self.edges[edge].to)
    }

    pub fn count_steps(&self, path: &[EdgeId]) -> usize {
        path.iter().map(|&edge| self.edges[edge].steps.len()).sum()
    }

    /// Returns `true` if `path` observes a value that can decide a condition.
    pub fn is_conditional(&self, path: &[EdgeId]) -> bool {
        path.iter()
            .any(|&edge| self.edges[edge].exchange.observes_any(&self.mutants.decisive_variables))
    }

    /// Runs the exchange of `edge` as the next one of the current test of `scorer`.
    pub fn score_edge(&self, edge: EdgeId, scorer: &mut Scorer) {
        scorer.run_exchange(&self.edges[edge].exchange);
    }

    /// Fires `path`, which starts at the origin, on a `machine` of the original model.
    pub fn fire_path(
        &self,
        path: &[EdgeId],
        machine: &mut Machine,
        test: &mut Trace,
    ) -> EvalResult<()> {
        for edge in path.iter().map(|&edge| &self.edges[edge]) {
            if let Some(root) = edge.exchange.root() {
                machine.start(root, test)?;
            }
            for spec in &edge.steps {
                fire_spec(machine, spec, test)?;
            }
        }
        Ok(())
    }

    fn get_ending_length(&self, node: NodeId) -> Option<usize> {
        match self.nodes[node].ending {
            Ending::Found { step_count, .. } => Some(step_count),
            _ => None,
        }
    }

    /// Makes `edge` the first edge of its source's ending, if that gives the source a shorter or a
    /// first ending. Returns `true` if the ending changed.
    fn relax_ending(&mut self, edge: EdgeId) -> bool {
        let Edge { from, to, ref steps, .. } = self.edges[edge];
        let step_count = self.get_ending_length(to).map(|count| count + steps.len());
        let step_count =
            step_count.filter(|&count| self.get_ending_length(from).is_none_or(|old| count < old));
        if let Some(step_count) = step_count {
            self.nodes[from].ending = Ending::Found { first_edge: Some(edge), step_count };
        }
        step_count.is_some()
    }

    /// Finds the shortest endings along the known edges, by queue-based Bellman-Ford.
    fn compute_endings(&mut self) {
        let mut incoming = vec![Vec::new(); self.nodes.len()];
        self.edges.iter().enumerate().for_each(|(id, edge)| incoming[edge.to].push(id));
        let mut queue: VecDeque<NodeId> =
            (0..self.nodes.len()).filter(|&node| self.get_ending_length(node).is_some()).collect();
        while let Some(node) = queue.pop_front() {
            for &edge in &incoming[node] {
                if self.relax_ending(edge) {
                    queue.push_back(self.edges[edge].from);
                }
            }
        }
    }

    /// Sets the ending of `node` through an edge to a node that has one, or else by searching for
    /// `End` from the targets of its first edges.
    fn search_for_ending(&mut self, node: NodeId) {
        const MAX_SEARCHES: usize = 4;
        self.expand_node(node);
        let edges = self.nodes[node].edges.clone();
        for &edge in &edges {
            self.relax_ending(edge);
        }
        for &edge in edges.iter().take(MAX_SEARCHES) {
            if self.get_ending_length(node).is_none() {
                let is_found = self.add_path_to_end(edge).is_some();
                self.tester_work += END_SEARCH_WORK[usize::from(!is_found)];
            }
        }
    }

    /// Adds a path that starts with the message of `edge`, and leads to `End`.
    fn add_path_to_end(&mut self, edge: EdgeId) -> Option<Vec<EdgeId>> {
        let Edge { from, to, ref exchange, ref steps, .. } = self.edges[edge];
        let pending = PendingEdge { exchange: (**exchange).clone(), steps: steps.clone() };
        let (start, mut trace) = (self.nodes[to].configuration.clone()?, Trace::default());
        self.machine.restore_configuration(&start);
        for (choice, decisions) in self.context.find_path_to_end(&self.machine, usize::MAX)? {
            let mut replay = DecisionReplay::new(&decisions);
            self.machine.fire_if_enabled(choice, &mut replay, &mut NoSystem, &mut trace).ok()?;
        }
        self.machine.restore_configuration(&start);
        self.add_path(from, pending, trace.steps().map(StepSpec::from))
    }

    /// Adds the path from `from` that consists of `pending` followed by `steps`, and returns its
    /// edges. The machine must be in the configuration after `pending`. Returns `None` if a step
    /// fails, an edge cannot be added, or `steps` do not reach `End`.
    fn add_path(
        &mut self,
        mut from: NodeId,
        mut pending: PendingEdge,
        steps: impl Iterator<Item = StepSpec>,
    ) -> Option<Vec<EdgeId>> {
        let (model, mut path) = (self.context.model, Vec::new());
        for spec in steps {
            let (before, mut trace) = (self.save_configuration(), Trace::default());
            fire_spec(&mut self.machine, &spec, &mut trace).ok()?;
            let step = trace.last()?;
            if step.is_sent(model) {
                let next =
                    PendingEdge { exchange: Exchange::from_step(model, step), steps: Vec::new() };
                path.push(self.add_edge(from, before, std::mem::replace(&mut pending, next))?);
                from = self.get_last_node(&path);
            } else {
                pending.exchange.expect_outputs(model, step);
            }
            pending.steps.push(spec);
        }
        let end = self.machine.has_ended().then(|| self.save_configuration())?;
        path.push(self.add_edge(from, end, pending)?);
        for &edge in path.iter().rev() {
            self.relax_ending(edge);
        }
        Some(path)
    }

    /// Adds an edge for each sequence of silent steps after `pending` after which the test ends or
    /// can send a message.
    fn add_silent_extensions(&mut self, from: NodeId, start: Configuration, pending: PendingEdge) {
        let model = self.context.model;
        let (mut queue, mut visited) = (VecDeque::from([(start, pending)]), FxHashSet::default());
        while let Some((configuration, pending)) = queue.pop_front() {
            if visited.len() > MAX_SILENT_STEPS || self.edges.len() > MAX_EDGES {
                self.is_incomplete = true;
                return;
            }
            let moves = self.list_moves(&configuration);
            let can_stop =
                self.machine.has_ended() || moves.iter().any(|other| is_sent(&model[other.choice]));
            for &silent in moves.iter().filter(|other| !is_sent(&model[other.choice])) {
                for (successor, trace) in self.list_outcomes(&configuration, silent) {
                    let mut extended = pending.clone();
                    trace.steps().for_each(|step| extended.exchange.expect_outputs(model, step));
                    extended.steps.extend(trace.steps().map(StepSpec::from));
                    self.tester_work += extended.steps.len() as u64 / 8;
                    if visited
                        .insert((successor.clone(), extended.exchange.expected_outputs.clone()))
                    {
                        queue.push_back((successor, extended));
                    }
                }
            }
            if can_stop {
                self.add_edge(from, configuration, pending);
            }
        }
    }

    /// Adds the edge `pending` from `from` to the node of `target`, and returns its id. Returns
    /// `None`, and marks the graph incomplete, unless the simulated model's reply is `Correct`.
    fn add_edge(
        &mut self,
        from: NodeId,
        target: Configuration,
        pending: PendingEdge,
    ) -> Option<EdgeId> {
        let previous = self
            .edges
            .last()
            .filter(|edge| edge.from == from && *edge.exchange == pending.exchange);
        let (exchange, reached_sites, model_states) = if let Some(edge) = previous {
            (
                edge.exchange.clone(),
                edge.reached_sites.clone(),
                self.nodes[edge.to].model_states.clone(),
            )
        } else if let Reply::Correct(states) =
            self.system.run_model(&self.nodes[from].model_states, &pending.exchange)
        {
            (Rc::new(pending.exchange), self.system.reached_sites[..].into(), states)
        } else {
            self.is_incomplete = true;
            return None;
        };
        let mut key = StateKey::default();
        target.hash(&mut key);
        let to =
            *self.node_ids.entry((key.digest(), model_states.digest)).or_insert(self.nodes.len());
        if to == self.nodes.len() {
            let has_ended =
                target.states().next().is_some_and(|state| self.context.model.is_final(state));
            let ending = if has_ended {
                Ending::Found { first_edge: None, step_count: 0 }
            } else {
                Ending::NotSearched
            };
            self.nodes.push(Node {
                configuration: Some(target),
                model_states,
                has_ended,
                ending,
                ..Node::default()
            });
        }
        self.nodes[from].edges.push(self.edges.len());
        self.edges.push(Edge { from, to, exchange, reached_sites, steps: pending.steps });
        Some(self.edges.len() - 1)
    }

    /// Restores `configuration` and returns its enabled moves: none if the test has ended, or if
    /// listing them raises a runtime error.
    fn list_moves(&mut self, configuration: &Configuration) -> Vec<Move> {
        let mut moves = Vec::new();
        self.machine.restore_configuration(configuration);
        if self.machine.list_moves(&mut moves).is_err() {
            moves.clear();
        }
        moves
    }

    /// Returns the successor and the step of each outcome of `selected` that a test can have.
    fn list_outcomes(
        &mut self,
        source: &Configuration,
        selected: Move,
    ) -> Vec<(Configuration, Trace)> {
        let max_count =
            if self.sampler.is_some() { MAX_SAMPLED_OUTCOMES } else { MAX_EXHAUSTIVE_OUTCOMES };
        let (mut stack, mut outcomes) = (DecisionStack::default(), Vec::new());
        for attempt in 1..=2 * max_count {
            let mut decisions = TesterDecisions {
                stack: &mut stack,
                sampler: self.sampler.as_mut(),
                mutants: self.mutants,
                is_inert: &self.is_inert,
                source,
                choice: selected.choice,
                drawn_values: Vec::new(),
                is_incomplete: &mut self.is_incomplete,
            };
            let (mut trace, batch_count) = (Trace::default(), self.machine.budget().batch_count());
            self.machine.restore_configuration(source);
            let result = self.machine.fire(selected, &mut decisions, &mut NoSystem, &mut trace);
            if result.is_ok() && self.is_within_time_limit() {
                outcomes.push((self.save_configuration(), trace));
            }
            self.tester_work += 1 + (self.machine.budget().batch_count() - batch_count) / 4;
            if attempt == max_count {
                self.is_incomplete = true;
                stack.rng = Some(SeededRng::new(0, self.edges.len() as u64));
            }
            if !stack.advance() || self.is_incomplete && self.sampler.is_none() {
                break;
            }
        }
        if let Some(sampler) = &mut self.sampler {
            let cost = std::mem::take(&mut sampler.finder.cost);
            self.tester_work += (cost.evaluation_count + cost.batch_count) / 8;
        }
        outcomes
    }

    fn is_within_time_limit(&self) -> bool {
        let model = self.context.model;
        let instance = model.enclosing_instances(model[self.machine.state()].instance).last();
        let root = model.roots.iter().find(|root| Some(root.instance) == instance);
        root.and_then(|root| root.use_case.as_ref()?.within)
            .is_none_or(|limit| self.machine.now() <= limit)
    }

    fn save_configuration(&mut self) -> Configuration {
        let next_placeholder =
            if self.tracks_placeholders { self.machine.next_placeholder_number() } else { 0 };
        let configuration =
            self.mutants.save_canonical_configuration(&mut self.machine, next_placeholder);
        self.tester_work +=
            configuration.values().iter().map(compute_value_size).sum::<usize>() as u64 / 64;
        configuration
    }
}

/// Fires `spec` with new placeholders, and whether or not its `expect` conditions hold.
fn fire_spec(machine: &mut Machine, spec: &StepSpec, trace: &mut Trace) -> EvalResult<()> {
    let model = machine.model();
    let mut decisions = spec.to_decision_source(model);
    if !machine.fire_if_enabled(
        model[spec.transition].choice,
        &mut decisions,
        &mut NoSystem,
        trace,
    )? {
        // This reports why the step is not allowed.
        machine.replay_step(spec, trace)?;
    }
    Ok(())
}
