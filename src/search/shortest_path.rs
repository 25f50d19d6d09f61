//! Finds one short path from the current configuration of a running test.

use super::best_first::{PathFinder, SearchTarget};
use super::config::SearchConfig;
use super::context::SearchContext;
use super::random_walk::WalkGoal;
use super::refine_values::{PlannedStep, Refinement};
use super::state_space::{EdgeId, EdgeLabel, NO_LENGTH_LIMIT, StateSpace};
use crate::coverage::CoverageItem;
use crate::dataflow::Precision;
use crate::interp::{Machine, StepSpec, Trace};
use crate::random::SeededRng;
use std::collections::VecDeque;

impl<'g> SearchContext<'g> {
    /// Returns a short path from the configuration of `machine` to `item`, as steps for
    /// [`Machine::replay_step`]. `None` if a bounded search finds no path within the current test.
    pub fn find_path(&'g self, machine: &Machine<'g>, item: CoverageItem) -> Option<Vec<StepSpec>> {
        if matches!(item, CoverageItem::State(state) if machine.states().any(|active| active == state))
        {
            return Some(Vec::new());
        }
        let is_target = |other| other == item;
        [Precision::Guards, Precision::RuntimeErrors]
            .into_iter()
            .map_while(|precision| {
                let config = SearchConfig { precision, ..SearchConfig::new([item.kind()]) };
                let (mut space, path) = self.search_from_machine(
                    machine,
                    config,
                    SearchTarget::Items(&is_target),
                    NO_LENGTH_LIMIT,
                )?;
                let mut test = Trace::default();
                space.machine.restore_configuration(&machine.save_configuration());
                let result = space.concretize_path(&path, &mut SeededRng::new(0, 0), &mut test);
                Some(result.ok().map(|()| test.steps().map(StepSpec::from).collect()))
            })
            .flatten()
            .next()
    }

    /// Like [`SearchContext::find_path`], but finds a path to `End` of at most `remaining_steps`
    /// steps that has nonzero probability under the profile.
    pub(crate) fn find_path_to_end(
        &'g self,
        machine: &Machine,
        remaining_steps: usize,
    ) -> Option<VecDeque<PlannedStep>> {
        let config = SearchConfig { excludes_zero_probability: true, ..SearchConfig::new([]) };
        let (mut space, path) = self.search_from_machine(
            machine,
            config,
            SearchTarget::End,
            remaining_steps.min(NO_LENGTH_LIMIT as usize) as u32,
        )?;
        let steps = path.into_iter().filter_map(|edge| match space.edge(edge).label {
            EdgeLabel::Step(transition) => {
                Some((self.model[transition].choice, space.edge(edge).decisions.clone()))
            }
            EdgeLabel::Start(_) => None,
        });
        let mut steps: Vec<_> = steps.collect();
        let refinement =
            Refinement { context: self, relevance: &space.relevance, keeps_boundaries: false };
        refinement.refine_steps(&mut space.machine, &machine.save_configuration(), &mut steps);
        Some(steps.into())
    }

    fn search_from_machine(
        &'g self,
        machine: &Machine,
        config: SearchConfig,
        target: SearchTarget,
        remaining_steps: u32,
    ) -> Option<(StateSpace<'g>, Vec<EdgeId>)> {
        let mut path_finder = PathFinder::new(StateSpace::new(self, config), SeededRng::new(0, 0));
        let root = path_finder.state_space.intern_machine(machine);
        let budget = self.work_budget();
        let path =
            path_finder.find_path(root, target, remaining_steps, budget).or_else(
                || match target {
                    SearchTarget::Items(is_target)
                        if !(path_finder.state_space.is_fully_expanded()
                            && path_finder.state_space.is_exact()) =>
                    {
                        path_finder.find_walk(
                            root,
                            WalkGoal::Item(is_target),
                            remaining_steps,
                            budget,
                        )
                    }
                    _ => None,
                },
            )?;
        Some((path_finder.state_space, path))
    }
}
