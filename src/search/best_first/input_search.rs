//! Varies the inputs of a fixed path until one more transition is enabled at its end. It uses the
//! alternating variable method, a local search on the branch distance of the first false guard.

use super::PathFinder;
use crate::explore::{
    ClassDomains, Decision, DecisionReplay, DomainIndex, IndexedDomain, STEP_COST, run_metered,
};
use crate::interp::{Domain, NoSystem, Trace};
use crate::ir::*;
use crate::search::branch_distance::{BranchDistance, Norm};
use crate::search::refine_values::find_most_probable_ordinal;
use crate::search::state_space::{EdgeId, EdgeLabel, NodeId, StateSpace};
use crate::search::symbolic::CandidatePath;

pub(super) enum InputSearchResult {
    Solved(Vec<EdgeId>),
    Unsolved,
    /// No input on the path was observed to change the target's branch distance.
    NoEffect,
}

/// The limits on the length of the path suffix that is searched, and on the inputs varied in it.
pub(super) const MAX_PATH_STEPS: usize = 200;
const MAX_VARIED_INPUTS: usize = 24;

struct InputSearch<'a, 'g> {
    path_finder: &'a mut PathFinder<'g>,
    start: NodeId,
    transitions: Vec<TransitionId>,
    inputs: Vec<InputPosition>,
    /// The inputs that were observed to change a score.
    significant_inputs: Vec<InputPosition>,
    work_limit: u64,
    scratch_test: Trace,
    /// Whether some change of an input was observed to change the target's branch distance.
    has_effect: bool,
}

/// The position of a variable input among the decisions of a path.
#[derive(Clone, Copy, PartialEq)]
struct InputPosition {
    step_index: usize,
    decision_index: usize,
}

#[derive(Clone)]
struct Candidate {
    decisions: Vec<Vec<Decision>>,
    /// The number of steps that were not taken, and the branch distance of the first of them.
    score: (usize, f64),
}

/// Repairs a candidate after one input has changed, before its score is compared.
type RepairFn<'a, S> = dyn FnMut(&mut S, Candidate) -> Candidate + 'a;

/// Searches for inputs along `path` that enable `target`. `path` leads to `node`, where `target` is
/// disabled.
pub(super) fn search_inputs(
    path_finder: &mut PathFinder,
    path: &[EdgeId],
    node: NodeId,
    target: TransitionId,
    budget: u64,
) -> InputSearchResult {
    let path =
        build_candidate_path(&path_finder.state_space, path, node, target, MAX_VARIED_INPUTS / 2);
    let (mut solver, candidate) = InputSearch::new(path_finder, path, budget);
    let best = solver.search(candidate);
    match best.score.0 {
        0 => solver
            .add_solution_edges(best)
            .map_or(InputSearchResult::Unsolved, InputSearchResult::Solved),
        _ if solver.has_effect => InputSearchResult::Unsolved,
        _ => InputSearchResult::NoEffect,
    }
}

/// Adds the steps of `solution` to the state space. Returns their edges, or `None` if a step is
/// disabled or has a runtime error.
pub(super) fn complete_solution(
    path_finder: &mut PathFinder,
    solution: CandidatePath,
) -> Option<Vec<EdgeId>> {
    let (mut solver, candidate) = InputSearch::new(path_finder, solution, 0);
    solver.add_solution_edges(candidate)
}

/// Returns the shortest suffix of `path` that contains its last `max_drawing_steps` steps with
/// relevant draws (all of them, if there are fewer), followed by `target`. `path` leads to `node`.
pub(super) fn build_candidate_path(
    space: &StateSpace,
    path: &[EdgeId],
    node: NodeId,
    target: TransitionId,
    max_drawing_steps: usize,
) -> CandidatePath {
    let edges = path.iter().map(|&edge| space.edge(edge));
    let drawing_edges = edges.clone().enumerate().rev().filter(|(_, edge)| {
        edge.decisions.iter().any(|decision| is_relevant_draw(space, decision))
    });
    let first_index =
        drawing_edges.take(max_drawing_steps).last().map_or(path.len(), |(index, _)| index);
    let steps = edges.skip(first_index).filter_map(|edge| match edge.label {
        EdgeLabel::Step(transition) => Some((transition, edge.decisions.to_vec())),
        EdgeLabel::Start(_) => None,
    });
    let (transitions, decisions) = steps.chain([(target, Vec::new())]).unzip();
    let start = path.get(first_index).map_or(node, |&edge| space.edge(edge).from);
    CandidatePath { start, transitions, decisions }
}

/// Returns `true` if `decision` draws a value or a delay that a guard depends on.
pub(super) fn is_relevant_draw(space: &StateSpace, decision: &Decision) -> bool {
    match decision {
        Decision::Draw(class, _) => space.relevance.is_relevant(space.model()[*class].variable.0),
        Decision::Delay(_) => space.relevance.is_relevant(space.model().clock_slot()),
        _ => false,
    }
}

impl<'a, 'g> InputSearch<'a, 'g> {
    /// Returns a search on `path`, and the candidate with the path's own decisions.
    fn new(
        path_finder: &'a mut PathFinder<'g>,
        path: CandidatePath,
        budget: u64,
    ) -> (Self, Candidate) {
        let mut solver = InputSearch {
            start: path.start,
            work_limit: path_finder.state_space.work + budget,
            path_finder,
            transitions: path.transitions,
            inputs: Vec::new(),
            significant_inputs: Vec::new(),
            scratch_test: Trace::default(),
            has_effect: false,
        };
        let candidate = solver.evaluate(path.decisions, None).0;
        let space = &solver.path_finder.state_space;
        let inputs =
            candidate.decisions.iter().enumerate().rev().flat_map(|(step_index, decisions)| {
                let varied = decisions
                    .iter()
                    .enumerate()
                    .filter(|(_, decision)| is_relevant_draw(space, decision));
                varied.map(move |(decision_index, _)| InputPosition { step_index, decision_index })
            });
        solver.inputs = inputs.take(MAX_VARIED_INPUTS).collect();
        (solver, candidate)
    }

    fn search(&mut self, start: Candidate) -> Candidate {
        let mut best = self.optimize_all_inputs(start);
        let mut radius = 16;
        while self.has_effect && self.should_continue(&best) {
            self.path_finder.state_space.work += STEP_COST;
            let previous_score = best.score;
            for input in self.significant_inputs.clone() {
                best = self.scan_neighbors(best, input, radius, &mut |_, candidate| candidate);
            }
            for input in self.significant_inputs.clone() {
                best = self.optimize_input_pairs(best, input, radius.min(64));
            }
            best = self.optimize_all_inputs(best);
            if best.score == previous_score {
                radius = (4 * radius).min(1 << 20);
                let restart = self.randomize_inputs(best.clone());
                best = select_better(best, self.optimize_all_inputs(restart));
            }
        }
        best
    }

    fn should_continue(&self, best: &Candidate) -> bool {
        best.score.0 > 0 && self.path_finder.state_space.work < self.work_limit
    }

    /// Optimizes each input in turn, and repeats while a pass enables more steps or reduces the
    /// distance by over 20%.
    fn optimize_all_inputs(&mut self, mut best: Candidate) -> Candidate {
        loop {
            let (untaken_steps, distance) = best.score;
            for input in self.inputs.clone() {
                best = self.optimize_input(best, input);
            }
            if best.score >= (untaken_steps, distance * 0.8) || !self.should_continue(&best) {
                return best;
            }
        }
    }

    /// Searches every class of `input` for a value with a lower score. Returns the best candidate.
    fn optimize_input(&mut self, mut best: Candidate, input: InputPosition) -> Candidate {
        for (class, domain) in self.find_class_domains(&best, input) {
            let indexed_domain = IndexedDomain::new(&domain);
            let start = if indexed_domain.is_interval() {
                self.evaluate_with_ordinal(
                    &best,
                    input,
                    class,
                    indexed_domain.clamp(current_ordinal(&best, input)),
                )
            } else {
                (indexed_domain.low..=indexed_domain.high.min(256)).fold(
                    best.clone(),
                    |best, ordinal| {
                        select_better(
                            best.clone(),
                            self.evaluate_with_ordinal(&best, input, class, ordinal),
                        )
                    },
                )
            };
            best = select_better(
                best,
                self.run_pattern_search(
                    start,
                    input,
                    class,
                    indexed_domain,
                    &mut |_, candidate| candidate,
                ),
            );
        }
        best
    }

    /// Varies `input`, and after each change optimizes one other input to compensate.
    fn optimize_input_pairs(
        &mut self,
        mut best: Candidate,
        input: InputPosition,
        radius: DomainIndex,
    ) -> Candidate {
        let Some((class, domain)) = self.find_current_domain(&best, input) else {
            return best;
        };
        for other in self.significant_inputs.clone().into_iter().filter(|&other| other != input) {
            let repair =
                &mut |solver: &mut Self, candidate| solver.optimize_input(candidate, other);
            best = self.run_pattern_search(best, input, class, IndexedDomain::new(&domain), repair);
            best = self.scan_neighbors(best, input, radius, repair);
        }
        best
    }

    /// Searches `indexed_domain` at the scale of its plausible range and then, if the score has not
    /// improved, at larger scales in its tails.
    fn run_pattern_search(
        &mut self,
        mut best: Candidate,
        input: InputPosition,
        class: Option<ClassId>,
        indexed_domain: IndexedDomain,
        repair: &mut RepairFn<Self>,
    ) -> Candidate {
        let ((low, high), initial_score) = (indexed_domain.plausible_range(), best.score);
        let radius = indexed_domain.number_at(high) / 2.0 - indexed_domain.number_at(low) / 2.0;
        best = self.search_from_stride(best, input, class, indexed_domain, radius, repair);
        let origin = indexed_domain.number_at(indexed_domain.clamp(current_ordinal(&best, input)));
        let mut previous = None;
        for exponent in [4, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1023] {
            let stride = (radius.max(1.0) * libm::exp2(exponent.into())).min(f64::MAX);
            let ordinals = [origin + stride, origin - stride]
                .map(|number| indexed_domain.nearest_ordinal(number));
            let is_finished =
                previous.replace(ordinals) == Some(ordinals) || !self.should_continue(&best);
            if is_finished || best.score < initial_score || !indexed_domain.has_tails() {
                break;
            }
            for ordinal in ordinals {
                let moved = self.evaluate_with_ordinal(&best, input, class, ordinal);
                best = select_better(best, repair(self, moved));
            }
            if best.score < initial_score {
                best = self.search_from_stride(best, input, class, indexed_domain, stride, repair);
            }
        }
        best
    }

    /// Moves `input` in both directions, with a stride that grows on improvement and shrinks
    /// otherwise.
    fn search_from_stride(
        &mut self,
        mut best: Candidate,
        input: InputPosition,
        class: Option<ClassId>,
        indexed_domain: IndexedDomain,
        mut stride: f64,
        repair: &mut RepairFn<Self>,
    ) -> Candidate {
        let mut unchanged_count = 0;
        while self.should_continue(&best)
            && indexed_domain.is_interval()
            && indexed_domain.count() > 1
        {
            let (current, previous_score) =
                (indexed_domain.clamp(current_ordinal(&best, input)), best.score);
            let move_by = |sign: f64| {
                indexed_domain.nearest_ordinal(indexed_domain.number_at(current) + sign * stride)
            };
            let (up, down) = (move_by(1.0).max(current + 1), move_by(-1.0).min(current - 1));
            for ordinal in [up, down].map(|ordinal| indexed_domain.clamp(ordinal)) {
                if ordinal != current && best.score == previous_score {
                    let moved = self.evaluate_with_ordinal(&best, input, class, ordinal);
                    unchanged_count =
                        if moved.score == previous_score { unchanged_count + 1 } else { 0 };
                    best = select_better(best, repair(self, moved));
                }
            }
            if best.score < previous_score {
                stride = (stride * 1.5).min(f64::MAX);
            } else {
                if up - down <= 2 {
                    break;
                }
                // The stride shrinks faster while the input has no effect, to skip scales of a huge
                // domain.
                stride /= if unchanged_count > 6 {
                    libm::exp2(f64::from(unchanged_count / 3))
                } else {
                    2.0
                };
            }
        }
        best
    }

    /// Tries each ordinal within `radius` of the current one, which solves a condition with a small
    /// modulus, such as `x % 7 == 3`. A float input is not scanned.
    fn scan_neighbors(
        &mut self,
        mut best: Candidate,
        input: InputPosition,
        radius: DomainIndex,
        repair: &mut RepairFn<Self>,
    ) -> Candidate {
        let Some((class, domain)) = self.find_current_domain(&best, input) else {
            return best;
        };
        let (indexed_domain, current) =
            (IndexedDomain::new(&domain), current_ordinal(&best, input));
        let ordinals = (1..=radius.min(indexed_domain.count()))
            .flat_map(|offset| [current + offset, current - offset]);
        for ordinal in ordinals.filter(|&ordinal| indexed_domain.clamp(ordinal) == ordinal) {
            if !self.should_continue(&best) || indexed_domain.is_float() {
                break;
            }
            let moved = self.evaluate_with_ordinal(&best, input, class, ordinal);
            best = select_better(best, repair(self, moved));
        }
        best
    }

    /// Gives each input a random value with probability 1/2.
    fn randomize_inputs(&mut self, mut candidate: Candidate) -> Candidate {
        for input in self.inputs.clone() {
            let class_domains = self.find_class_domains(&candidate, input);
            let rng = &mut self.path_finder.rng;
            if !class_domains.is_empty() && rng.sample_index(2) == 0 {
                let (class, domain) = &class_domains[rng.sample_index(class_domains.len())];
                let ordinal = IndexedDomain::new(domain).sample_ordinal(rng);
                candidate = self.evaluate_with_ordinal(&candidate, input, *class, ordinal);
            }
        }
        candidate
    }

    fn evaluate_with_ordinal(
        &mut self,
        candidate: &Candidate,
        input: InputPosition,
        class: Option<ClassId>,
        ordinal: DomainIndex,
    ) -> Candidate {
        let mut decisions = candidate.decisions.clone();
        if let Some(decision) = decisions[input.step_index].get_mut(input.decision_index) {
            *decision = Decision::from_ordinal(class, ordinal);
        }
        let changed = self.evaluate(decisions, None).0;
        self.has_effect |=
            changed.score.0 <= 1 && candidate.score.0 == 1 && changed.score != candidate.score;
        if changed.score != candidate.score && !self.significant_inputs.contains(&input) {
            self.significant_inputs.push(input);
        }
        changed
    }

    fn find_class_domains(&mut self, candidate: &Candidate, input: InputPosition) -> ClassDomains {
        if self.should_continue(candidate) {
            self.evaluate(candidate.decisions.clone(), Some(input)).1
        } else {
            ClassDomains::new()
        }
    }

    /// Returns the current class of `input`, and the domain of that class.
    fn find_current_domain(
        &mut self,
        candidate: &Candidate,
        input: InputPosition,
    ) -> Option<(Option<ClassId>, Domain)> {
        let (decision, ordinal) = (
            *candidate.decisions[input.step_index].get(input.decision_index)?,
            current_ordinal(candidate, input),
        );
        self.find_class_domains(candidate, input)
            .into_iter()
            .find(|(class, _)| Decision::from_ordinal(*class, ordinal) == decision)
    }

    /// Replays `decisions` until a step fails, and returns the scored candidate. Also returns the
    /// domains of `observed_input`.
    fn evaluate(
        &mut self,
        mut decisions: Vec<Vec<Decision>>,
        observed_input: Option<InputPosition>,
    ) -> (Candidate, ClassDomains) {
        let PathFinder { state_space: space, branch_distances, .. } = &mut *self.path_finder;
        let (model, mut class_domains, mut score) = (space.model(), ClassDomains::new(), (0, 0.0));
        space.restore_node(self.start);
        self.scratch_test.clear(RootId(0));
        for (step_index, &transition) in self.transitions.iter().enumerate() {
            let (before, choice) = (space.machine.save_configuration(), model[transition].choice);
            let observed_input = observed_input.filter(|input| input.step_index == step_index);
            let mut replay = DecisionReplay::new(&decisions[step_index]);
            replay.domains = observed_input.map(|_| Vec::new());
            replay.forced_branch = Some(transition);
            space.work += STEP_COST / 2 + model.variables.len() as u64 / 8;
            let fired = run_metered(&mut space.work, &mut space.machine, |machine| {
                machine.fire_if_enabled(choice, &mut replay, &mut NoSystem, &mut self.scratch_test)
            });
            if fired.is_err() {
                space.recover_from_error(&before);
            }
            if let Some((input, domains)) = observed_input.zip(replay.domains) {
                class_domains = domains.into_iter().nth(input.decision_index).unwrap_or_default();
            }
            if fired != Ok(true) || self.scratch_test.transitions().last() != Some(&transition) {
                let branch_distance = branch_distances.entry(transition).or_insert_with(|| {
                    BranchDistance::new(model, space.context.accumulators(), transition)
                });
                let distance = run_metered(&mut space.work, branch_distance, |branch_distance| {
                    branch_distance.measure(model, &before, &replay.drawn_values, Norm::Squares)
                });
                score = (self.transitions.len() - step_index, distance);
            }
            decisions[step_index] = replay.decisions;
            if score.0 > 0 {
                break;
            }
        }
        (Candidate { decisions, score }, class_domains)
    }

    /// Moves each value of a solution that is outside its plausible range toward the mean, so that
    /// the steps after the solution do not overflow.
    fn reduce_outliers(&mut self, mut solution: Candidate) -> Candidate {
        for input in self.inputs.clone() {
            let Some(&decision) = solution.decisions[input.step_index].get(input.decision_index)
            else {
                continue;
            };
            let class_domains = self.evaluate(solution.decisions.clone(), Some(input)).1;
            let Some((class, indexed_domain, ordinal)) = decision.locate(&class_domains) else {
                continue;
            };
            let (low, high) = indexed_domain.plausible_range();
            if !(low..=high).contains(&ordinal) {
                let is_solution = |ordinal| {
                    self.evaluate_with_ordinal(&solution, input, class, ordinal).score.0 == 0
                };
                let best_ordinal = find_most_probable_ordinal(indexed_domain, ordinal, is_solution);
                solution = self.evaluate_with_ordinal(&solution, input, class, best_ordinal);
            }
        }
        solution
    }

    /// Reduces the outliers of `solution`, adds its steps to the state space, and returns their
    /// edges. Returns `None` if a step is disabled or has a runtime error.
    fn add_solution_edges(&mut self, solution: Candidate) -> Option<Vec<EdgeId>> {
        let solution = self.reduce_outliers(solution);
        let (space, mut node) = (&mut self.path_finder.state_space, self.start);
        let steps =
            self.transitions.iter().zip(&solution.decisions).map(|(&transition, decisions)| {
                let edge =
                    space.add_step_edge(node, space.model()[transition].choice, decisions)?;
                node = space.edge(edge).to;
                Some(edge)
            });
        steps.collect()
    }
}

/// Returns `candidate` if its score is strictly lower, and `incumbent` otherwise.
fn select_better(incumbent: Candidate, candidate: Candidate) -> Candidate {
    if candidate.score < incumbent.score { candidate } else { incumbent }
}

fn current_ordinal(candidate: &Candidate, input: InputPosition) -> DomainIndex {
    match candidate.decisions[input.step_index].get(input.decision_index) {
        Some(&(Decision::Draw(_, ordinal) | Decision::Delay(ordinal))) => ordinal,
        _ => 0,
    }
}
