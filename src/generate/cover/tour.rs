//! Executes the routes of a Chinese postman tour through a model that has no guards.

use super::targets::CoverageTargets;
use crate::coverage::{Coverage, CoverageItem, CoverageKind, Goal};
use crate::eval::EvalResult;
use crate::generate::termination::TerminationPolicy;
use crate::generate::{Case, Generator, Request, Strategy};
use crate::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Machine, NoSystem, Trace, Weighted,
};
use crate::ir::*;
use crate::profile::Route;
use crate::random::SeededRng;
use rustc_hash::FxHashSet;

pub(super) struct PostmanTour<'g> {
    generator: &'g Generator<'g>,
    machine: Machine<'g>,
    routes: Box<dyn Iterator<Item = Route> + 'g>,
    decisions: TourDecisions,
    seed: u64,
}

/// A decision source that takes the route's branch. It draws uncovered classes and boundary values
/// of the goal first, and other inputs at random.
struct TourDecisions {
    branch: TransitionId,
    rng: SeededRng,
    open_input_targets: FxHashSet<CoverageItem>,
}

impl<'g> PostmanTour<'g> {
    pub fn new(
        generator: &'g Generator<'g>,
        request: &Request,
        goal: &Goal,
        first_test_id: u64,
    ) -> PostmanTour<'g> {
        let mut rng = SeededRng::new(request.seed, first_test_id);
        let order_seed =
            (request.strategy == Strategy::Adaptive || first_test_id > 1).then(|| rng.next_u64());
        let empty_coverage = Coverage::new(generator.model, false);
        let input_kinds = goal
            .kinds()
            .filter(|kind| matches!(kind, CoverageKind::Classes | CoverageKind::Boundaries));
        PostmanTour {
            generator,
            machine: generator.create_machine(),
            routes: Box::new(generator.postman().generate_routes(RegionId(0), order_seed)),
            decisions: TourDecisions {
                branch: TransitionId(0),
                rng,
                open_input_targets: input_kinds
                    .flat_map(|kind| empty_coverage.items(kind))
                    .collect(),
            },
            seed: request.seed,
        }
    }

    /// Writes the next test to `case`, skipping routes that have a runtime error. Returns `false`
    /// if no route remains.
    pub fn next_test(
        &mut self,
        case: &mut Case,
        targets: &CoverageTargets,
        covered: &Coverage,
    ) -> bool {
        self.decisions.rng = SeededRng::new(self.seed, case.id);
        while let Some(route) = self.routes.next() {
            let step_count = count_required_steps(&route, targets, covered);
            if self.execute_route(&route, step_count, &mut case.test) == Ok(true) {
                return true;
            }
        }
        false
    }

    /// Takes the first `step_count` steps of `route`, and then the shortest path to `End`. If the
    /// test does not end, it executes the whole route instead. Returns `false` if a step of `route`
    /// is disabled.
    fn execute_route(
        &mut self,
        route: &Route,
        step_count: usize,
        test: &mut Trace,
    ) -> EvalResult<bool> {
        let machine = &mut self.machine;
        machine.start(route.root.unwrap_or(RootId(0)), test)?;
        for &(_, transition) in &route.steps[..step_count] {
            self.decisions.branch = transition;
            if !machine.fire_if_enabled(
                self.generator.model[transition].choice,
                &mut self.decisions,
                &mut NoSystem,
                test,
            )? {
                return Ok(false);
            }
        }
        let mut termination = TerminationPolicy::default();
        while !machine.has_ended() && test.len() < 2 * route.steps.len() {
            let (selected_move, _) = termination.select_move(self.generator, machine)?;
            machine.fire(selected_move, &mut self.decisions, &mut NoSystem, test)?;
        }
        Ok(machine.has_ended() || self.execute_route(route, route.steps.len(), test)?)
    }
}

/// Returns the length of the shortest prefix of `route` that covers as many new transitions as
/// `targets` still requires. Returns the length of the whole route if there is no such prefix, or
/// if `targets` requires all transitions or no more.
fn count_required_steps(route: &Route, targets: &CoverageTargets, covered: &Coverage) -> usize {
    let missing_count = targets.count_missing(CoverageKind::Transitions, covered);
    if targets.requires_all(CoverageKind::Transitions, covered)
        || missing_count == 0
        || missing_count > route.steps.len() as u64
    {
        return route.steps.len();
    }
    let mut new_transitions = FxHashSet::default();
    let meets_target = |&(_, transition): &(StateId, TransitionId)| {
        !covered.contains(CoverageItem::Transition(transition))
            && new_transitions.insert(transition)
            && new_transitions.len() as u64 == missing_count
    };
    route.steps.iter().position(meets_target).map_or(route.steps.len(), |index| index + 1)
}

impl DecisionSource for TourDecisions {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        for class in request
            .classes
            .iter()
            .map(|candidate| candidate.id)
            .filter(|_| !self.open_input_targets.is_empty())
            .collect::<Vec<_>>()
        {
            let is_new = self.open_input_targets.remove(&CoverageItem::Class(class));
            let boundary = [false, true].into_iter().find(|&is_max| {
                self.open_input_targets.remove(&CoverageItem::Boundary { class, is_max })
            });
            if is_new || boundary.is_some() {
                return request.draw_from_class(class, |domain| {
                    match boundary.zip(domain.bounds()) {
                        Some((is_max, bounds)) => {
                            if is_max {
                                bounds.1
                            } else {
                                bounds.0
                            }
                        }
                        None => domain.sample(&mut self.rng),
                    }
                });
            }
        }
        self.rng.draw_input(request)
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        self.rng.draw_delay(domain)
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        let planned = branches.iter().position(|candidate| candidate.id == self.branch);
        Ok(planned.unwrap_or_else(|| self.rng.sample_alternative(branches)))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        self.rng.select_synchronized_choice(choices)
    }
}
