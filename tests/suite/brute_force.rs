//! A generator of small random models, and a brute-force reference for the search and the analysis:
//! a breadth-first enumeration of all configurations, with every combination of decisions in each
//! step.

use mtl::coverage::{Coverage, CoverageItem, CoverageKind};
use mtl::eval::EvalResult;
use mtl::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Machine, NoSystem, Program, Trace, Weighted,
};
use mtl::ir::*;
use mtl::random::SeededRng;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

/// The reachable configurations of a model, as nodes. Node 0 is the initial configuration.
pub struct ReferenceGraph {
    /// Indexed by node.
    pub outgoing_edges: Vec<Vec<Edge>>,
    /// Whether the test has ended, indexed by node.
    pub is_terminal: Vec<bool>,
    /// `false` if the enumeration stopped at its step limit, so that some nodes lack their edges.
    pub is_complete: bool,
}

/// One outcome of a move.
pub struct Edge {
    pub target: usize,
    pub transition: TransitionId,
    /// The coverage items that the step covers.
    pub items: BTreeSet<CoverageItem>,
    pub probability: f64,
}

/// A decision source that enumerates all combinations of one step's decisions in lexicographic
/// order.
#[derive(Default)]
struct ExhaustiveDecisions {
    /// The selected index and the number of options of each decision.
    decisions: Vec<(usize, usize)>,
    /// The index in `decisions` of the next decision to replay.
    next_decision: usize,
    /// The probability of the move times those of the decisions made so far.
    probability: f64,
}

impl ExhaustiveDecisions {
    fn select_index(&mut self, option_count: usize) -> usize {
        if self.next_decision == self.decisions.len() {
            self.decisions.push((0, option_count));
        }
        self.next_decision += 1;
        self.decisions[self.next_decision - 1].0
    }

    fn select_weighted<T>(&mut self, options: &[Weighted<T>]) -> usize {
        let index = self.select_index(options.len());
        self.probability *= options[index].probability;
        index
    }

    fn select_value(&mut self, domain: &Domain) -> Value {
        let size = domain.size().unwrap();
        self.probability /= size as f64;
        domain.nth(self.select_index(size as usize) as u64)
    }

    /// Moves to the next combination. Returns `false` if the current one was the last.
    fn advance(&mut self) -> bool {
        while self.decisions.pop_if(|(index, option_count)| *index + 1 == *option_count).is_some() {
        }
        self.decisions.last_mut().map(|(index, _)| *index += 1).is_some()
    }
}

impl DecisionSource for ExhaustiveDecisions {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let class = request.classes[self.select_weighted(request.classes)].id;
        request.draw_from_class(class, |domain| self.select_value(domain))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        Ok(self.select_value(domain))
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        Ok(self.select_weighted(branches))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(self.select_weighted(choices))
    }
}

impl ReferenceGraph {
    /// Enumerates the configurations of `model`. No node is expanded after `max_fired_steps` steps
    /// were fired.
    pub fn new(model: &Model, max_fired_steps: usize) -> ReferenceGraph {
        let program = Program::new(model);
        let mut machine = Machine::new(&program, &model.default_profile);
        let (mut test, mut moves, mut fired_step_count) = (Trace::default(), Vec::new(), 0);
        machine.start(RootId(0), &mut test).unwrap();
        let mut configurations = indexmap::IndexSet::from([machine.save_configuration()]);
        let mut graph = ReferenceGraph {
            outgoing_edges: Vec::new(),
            is_terminal: Vec::new(),
            is_complete: true,
        };
        let mut scratch_coverage = Coverage::new(model, false);
        while let Some(source) = configurations.get_index(graph.outgoing_edges.len()).cloned() {
            machine.restore_configuration(&source);
            graph.is_terminal.push(machine.has_ended());
            graph.is_complete &= fired_step_count < max_fired_steps;
            if !graph.is_complete || machine.list_moves(&mut moves).is_err() {
                moves.clear();
            }
            let mut edges = Vec::new();
            for &selected_move in &moves {
                let mut decisions = ExhaustiveDecisions::default();
                loop {
                    (decisions.next_decision, decisions.probability) =
                        (0, selected_move.probability);
                    machine.restore_configuration(&source);
                    test.clear(RootId(0));
                    fired_step_count += 1;
                    if machine.fire(selected_move, &mut decisions, &mut NoSystem, &mut test).is_ok()
                    {
                        let mut items = Vec::new();
                        scratch_coverage.add_test(&test, &mut items);
                        items.iter().for_each(|&item| scratch_coverage.remove(item));
                        edges.push(Edge {
                            target: configurations.insert_full(machine.save_configuration()).0,
                            transition: test.transitions()[0],
                            items: items.into_iter().collect(),
                            probability: decisions.probability,
                        });
                    }
                    if !decisions.advance() {
                        break;
                    }
                }
            }
            graph.outgoing_edges.push(edges);
        }
        graph
    }

    /// Returns the items covered by some complete test that has at most `max_length` steps and uses
    /// only edges that satisfy `is_allowed`. The transition pairs are correct only for models with
    /// one region.
    pub fn find_feasible_items(
        &self,
        max_length: usize,
        is_allowed: impl Fn(&Edge) -> bool,
    ) -> HashSet<CoverageItem> {
        let allowed_edges =
            |source: usize| self.outgoing_edges[source].iter().filter(|edge| is_allowed(edge));
        let distances_to_end = self.compute_distances_to_end(&is_allowed);
        let distances_from_start = compute_distances([0].into_iter(), |node| {
            allowed_edges(node).map(|edge| edge.target).collect()
        });
        let fits_max_length = |step_count: usize, target| {
            distances_to_end
                .get(&target)
                .is_some_and(|remaining_steps| step_count + remaining_steps <= max_length)
        };
        let mut min_prefix_lengths: HashMap<(usize, TransitionId), usize> = HashMap::new();
        let mut items = HashSet::new();
        for (&source, &step_count) in &distances_from_start {
            for edge in
                allowed_edges(source).filter(|edge| fits_max_length(step_count + 1, edge.target))
            {
                items.extend(&edge.items);
                let min_length =
                    min_prefix_lengths.entry((edge.target, edge.transition)).or_insert(step_count);
                *min_length = step_count.min(*min_length);
            }
        }
        for ((node, first_transition), step_count) in min_prefix_lengths {
            let successor_edges =
                allowed_edges(node).filter(|edge| fits_max_length(step_count + 2, edge.target));
            items.extend(
                successor_edges.map(|edge| CoverageItem::Pair(first_transition, edge.transition)),
            );
        }
        items
    }

    /// Maps each node that can reach a terminal node to the minimum number of steps that this
    /// takes.
    fn compute_distances_to_end(
        &self,
        is_allowed: impl Fn(&Edge) -> bool,
    ) -> HashMap<usize, usize> {
        let mut incoming = vec![Vec::new(); self.outgoing_edges.len()];
        for (source, edges) in self.outgoing_edges.iter().enumerate() {
            edges
                .iter()
                .filter(|edge| is_allowed(edge))
                .for_each(|edge| incoming[edge.target].push(source));
        }
        let terminal_nodes = (0..self.outgoing_edges.len()).filter(|&node| self.is_terminal[node]);
        compute_distances(terminal_nodes, |node| incoming[node].clone())
    }

    /// Returns the total step count of the shortest suite that covers `transitions`, by
    /// breadth-first search over pairs of a node and a bit mask of covered transitions. Transition
    /// ids must be below 64.
    pub fn compute_min_suite_length(&self, transitions: &HashSet<CoverageItem>) -> usize {
        let to_bit = |item: &CoverageItem| match item {
            CoverageItem::Transition(id) => 1u64 << id.0,
            _ => 0,
        };
        let target_mask = transitions.iter().fold(0, |mask, item| mask | to_bit(item));
        let (mut visited, mut queue) = (HashSet::new(), VecDeque::from([(0, 0, 0)]));
        loop {
            let (node, covered_mask, step_count) = queue.pop_front().unwrap();
            if node == 0 && covered_mask == target_mask {
                return step_count;
            }
            for edge in &self.outgoing_edges[node] {
                let target = if self.is_terminal[edge.target] { 0 } else { edge.target };
                let covered_mask =
                    edge.items.iter().fold(covered_mask, |mask, item| mask | to_bit(item));
                if visited.insert((target, covered_mask)) {
                    queue.push_back((target, covered_mask, step_count + 1));
                }
            }
        }
    }

    /// Returns the mean number of steps of a test, by propagating the distribution over nodes.
    /// `None` if a test can reach a runtime error, or if the sum does not converge in 5,000 steps.
    pub fn compute_mean_length(&self) -> Option<f64> {
        let outgoing_probability = |node: usize| {
            self.outgoing_edges[node].iter().map(|edge| edge.probability).sum::<f64>()
        };
        if (0..self.outgoing_edges.len())
            .any(|node| !self.is_terminal[node] && outgoing_probability(node) < 1.0 - 1e-9)
        {
            return None;
        }
        let (mut distribution, mut mean_length) = (vec![0.0; self.outgoing_edges.len()], 0.0);
        distribution[0] = 1.0;
        for _ in 0..5_000 {
            let mut next_distribution = vec![0.0; distribution.len()];
            for (edges, probability) in self.outgoing_edges.iter().zip(&distribution) {
                edges.iter().for_each(|edge| {
                    next_distribution[edge.target] += probability * edge.probability
                });
            }
            let survival_probability: f64 = next_distribution.iter().sum();
            if survival_probability < 1e-12 {
                return Some(mean_length);
            }
            (distribution, mean_length) = (next_distribution, mean_length + survival_probability);
        }
        None
    }

    /// Returns the test probabilities that are at least `min_probability`, in descending order.
    /// A test is identified by its sequence of transitions and input classes.
    pub fn list_test_probabilities(&self, min_probability: f64) -> Vec<f64> {
        let (mut probabilities, mut stack) = (Vec::new(), vec![HashMap::from([(0, 1.0)])]);
        let distances_to_end = self.compute_distances_to_end(|edge| edge.probability > 0.0);
        while let Some(mut distribution) = stack.pop() {
            distribution.retain(|node, _| distances_to_end.contains_key(node));
            let total: f64 = distribution.values().sum();
            if total < min_probability {
                continue;
            }
            probabilities
                .extend(distribution.keys().any(|&node| self.is_terminal[node]).then_some(total));
            let mut distributions_by_label: HashMap<Vec<&CoverageItem>, HashMap<usize, f64>> =
                HashMap::new();
            for (node, probability) in distribution {
                for edge in &self.outgoing_edges[node] {
                    let identifies_test = |item: &&CoverageItem| {
                        matches!(item.kind(), CoverageKind::Transitions | CoverageKind::Classes)
                    };
                    let label = edge.items.iter().filter(identifies_test).collect();
                    *distributions_by_label
                        .entry(label)
                        .or_default()
                        .entry(edge.target)
                        .or_default() += probability * edge.probability;
                }
            }
            stack.extend(distributions_by_label.into_values());
        }
        probabilities.sort_by(|left, right| right.total_cmp(left));
        probabilities
    }
}

/// Maps each reachable node to its distance from the nearest of `starts`, by breadth-first search.
fn compute_distances(
    starts: impl Iterator<Item = usize>,
    list_successors: impl Fn(usize) -> Vec<usize>,
) -> HashMap<usize, usize> {
    let (mut distances, mut queue) =
        (HashMap::new(), starts.map(|node| (node, 0)).collect::<VecDeque<_>>());
    while let Some((node, distance)) = queue.pop_front() {
        if *distances.entry(node).or_insert(usize::MAX) == usize::MAX {
            distances.insert(node, distance);
            queue.extend(list_successors(node).into_iter().map(|node| (node, distance + 1)));
        }
    }
    distances
}

#[derive(Clone, Copy, PartialEq)]
pub enum ModelStyle {
    GuardFree,
    /// One region, with guards on variables that have few values.
    Guarded,
    /// Like `Guarded`, with a sub-model or an AND-state.
    Composed,
    /// Like `Guarded`, with unbounded counters.
    Unbounded,
}

/// Returns the source of a model that nearly always passes the checker. It may have deadlocks and
/// runtime errors.
pub fn generate_random_model(seed: u64, style: ModelStyle) -> String {
    let mut generator = ModelGenerator { rng: SeededRng::new(seed, 0), style };
    let shared_declarations = "enum Mode { Low, Mid, High }
        var n: int = 0
        var flag: bool = false
        var mode: Mode = Mode::Low
        var items: list<int> = []
        input x: int = 0 { small: 0..3, large: 3..17 @ 25% }
        fn twice(value: int) -> int { 2 * value }\n";
    let submodels = match style {
        ModelStyle::Composed => generator.choose_text(&["One", "One | Other"]),
        ModelStyle::GuardFree => generator.choose_text(&["One", "", ""]),
        _ => "",
    };
    let submodel_names = ["One", "Other"].into_iter().filter(|name| submodels.contains(name));
    let submodel_definitions: String =
        submodel_names.map(|name| generator.generate_model(name, 1, "")).collect();
    let state_count = if submodels.is_empty() { 3 } else { 2 };
    format!(
        "{shared_declarations}{submodel_definitions}{}",
        generator.generate_model("Main", state_count, submodels)
    )
}

struct ModelGenerator {
    rng: SeededRng,
    style: ModelStyle,
}

impl ModelGenerator {
    /// Returns the source of one `model` item. If `submodels` is not empty, the state `S1` is
    /// declared as `state S1 = {submodels}`.
    fn generate_model(&mut self, name: &str, state_count: usize, submodels: &str) -> String {
        let mut text = format!("model {name} {{\n  var m: int = 0\n");
        for state in 0..state_count {
            let hooks = match self.rng.sample_index(8) {
                0 => format!(" {{ entry {{ {} }} }}", self.generate_action()),
                1 => format!(" {{ exit {{ {} }} }}", self.generate_action()),
                2 if self.style != ModelStyle::GuardFree => {
                    format!(" {{ invariant !({}) }}", self.generate_comparison())
                }
                _ => String::new(),
            };
            let submodel_clause = if state == 1 && !submodels.is_empty() {
                format!(" = {submodels}")
            } else {
                String::new()
            };
            text += &format!("  state S{state}{submodel_clause}{hooks}\n");
        }
        let state_name = |index: usize| {
            if index == state_count { "End".into() } else { format!("S{index}") }
        };
        text += "  Invoke -> S0\n";
        for source in 0..state_count {
            let guard =
                if self.rng.sample_index(3) == 0 { self.generate_guard() } else { String::new() };
            text += &format!("  S{source} -> {} on next{guard}\n", state_name(source + 1));
            for _ in 0..1 + self.rng.sample_index(2) {
                let [target, other_target] =
                    [0; 2].map(|_| state_name(self.rng.sample_index(state_count + 1)));
                let event = self.choose_text(&["a", "b", "c"]);
                text += &match self.rng.sample_index(6) {
                    0 => format!(
                        "  S{source} on {event}(x) {{\n    -> {target}{} {{ {} }}\n    -> {other_target}{}\n  }}\n",
                        self.generate_guard(),
                        self.generate_action(),
                        self.generate_guard()
                    ),
                    1 => format!(
                        "  S{source} -> {target} on {event}(x) {{ {} }}\n",
                        self.generate_action()
                    ),
                    _ => format!(
                        "  S{source} -> {target} on {event}{} {{ {} }}\n",
                        self.generate_guard(),
                        self.generate_action()
                    ),
                };
            }
        }
        match self.rng.sample_index(6) {
            0 => {
                text += &format!(
                    "  * -> {} on stop @ 5%\n",
                    state_name(self.rng.sample_index(state_count + 1))
                )
            }
            1 if !submodels.is_empty() => text += "  S1.* -> S0 on back @ 5%\n",
            _ => {}
        }
        text + "}\n"
    }

    fn generate_guard(&mut self) -> String {
        match self.rng.sample_index(12) {
            _ if self.style == ModelStyle::GuardFree => String::new(),
            0..3 => String::new(),
            3 => " else".into(),
            4 => format!(" urgent when {}", self.generate_comparison()),
            5 | 6 => {
                format!(" when {} && {}", self.generate_comparison(), self.generate_comparison())
            }
            7 => {
                format!(" when !({} || {})", self.generate_comparison(), self.generate_comparison())
            }
            _ => format!(" when {}", self.generate_comparison()),
        }
    }

    fn generate_comparison(&mut self) -> String {
        if self.rng.sample_index(4) == 0 {
            return self
                .choose_text(&[
                    "flag",
                    "!flag",
                    "mode == Mode::Mid",
                    "mode != Mode::Low",
                    "items.contains(1)",
                ])
                .into();
        }
        let left = self.choose_text(&[
            "n",
            "n",
            "m",
            "x",
            "x",
            "n + m",
            "x % 5",
            "twice(n) - 1",
            "n * m",
            "items.len()",
            "x / 2 - n",
        ]);
        let operator = self.choose_text(&["==", "==", "!=", "<", "<=", ">", ">="]);
        format!(
            "{left} {operator} {}",
            self.choose_text(&["0", "1", "2", "3", "5", "13", "m", "-1"])
        )
    }

    fn generate_action(&mut self) -> String {
        let unbounded_actions = [
            "n += 1",
            "n += 2",
            "m -= 1",
            "n = n * 2 + 1",
            "m += x",
            "n = n - m",
            "m = abs(n) % 7",
        ];
        match self.rng.sample_index(14) {
            _ if self.style == ModelStyle::GuardFree => String::new(),
            0..6 if self.style == ModelStyle::Unbounded => {
                self.choose_text(&unbounded_actions).into()
            }
            6 => format!(
                "if {} {{ {} }} else {{ {} }}",
                self.generate_comparison(),
                self.generate_action(),
                self.generate_action()
            ),
            7 => format!("{}; {}", self.generate_action(), self.generate_action()),
            8 => format!("flag = {}", self.generate_comparison()),
            _ => self
                .choose_text(&[
                    "n = (n + 1) % 4",
                    "n = min(n + 2, 4)",
                    "m = (m + 1) % 3",
                    "n = x % 3",
                    "m = 2 / n",
                    "flag = !flag",
                    "mode = Mode::Mid",
                    "mode = Mode::High",
                    "if items.len() < 1 { items.push(m) }",
                    "for i in 0..2 { m = max(m, i) }",
                    "x = 0",
                ])
                .into(),
        }
    }

    fn choose_text(&mut self, texts: &[&'static str]) -> &'static str {
        texts[self.rng.sample_index(texts.len())]
    }
}
