//! The strategies `random` and `fuzz`, which walk the model. Test K depends only on the model, the
//! probabilities, the seed and K.

use super::fuzz::Fuzzer;
use super::termination::{TerminationPolicy, build_nontermination_error};
use super::{Case, GenerationError, Generator, Request, Strategy, Violation};
use crate::eval::{EvalResult, RuntimeError};
use crate::interp::{AliasTables, Machine, NoSystem, SystemUnderTest, Trace};
use crate::ir::RootId;
use crate::profile::DEFAULT_MAX_STEPS;
use crate::random::SeededRng;

/// Generates random tests, in one call or step by step, with the same result.
pub struct RandomWalk<'g> {
    pub machine: Machine<'g>,
    generator: &'g Generator<'g>,
    alias_tables: &'g AliasTables,
    seed: u64,
    max_steps: usize,
    rng: SeededRng,
    termination: TerminationPolicy,
    /// Selects the steps instead of the profile, under the strategy `fuzz`.
    fuzzer: Option<Box<Fuzzer<'g>>>,
}

impl Generator<'_> {
    /// Returns the length at which a test is truncated and directed to `End`. For a very deep model
    /// the default is twice the length of its shortest tests.
    pub fn resolve_max_steps(&self, request: &Request) -> usize {
        request.max_steps.unwrap_or_else(|| {
            if self.model.states.len() * 2 <= DEFAULT_MAX_STEPS {
                return DEFAULT_MAX_STEPS;
            }
            let starts = self.model.roots.iter().map(|root| self.model[root.instance].invoke);
            let min_test_length = starts.filter_map(|invoke| self.distances().get(invoke)).max();
            DEFAULT_MAX_STEPS.max(2 * min_test_length.unwrap_or(0))
        })
    }
}

impl<'g> RandomWalk<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request) -> RandomWalk<'g> {
        let max_steps = generator.resolve_max_steps(request);
        let create_fuzzer = || Box::new(Fuzzer::new(&generator.search, request.seed, max_steps));
        RandomWalk {
            fuzzer: (request.strategy == Strategy::Fuzz).then(create_fuzzer),
            machine: generator.create_machine(),
            generator,
            alias_tables: generator.alias_tables(),
            seed: request.seed,
            max_steps,
            rng: SeededRng::new(request.seed, 0),
            termination: TerminationPolicy::default(),
        }
    }

    /// Generates test `id` into `case`.
    pub fn generate_test(&mut self, id: u64, case: &mut Case) -> Result<(), GenerationError> {
        self.start_test(id, case)
            .and_then(|()| self.advance(&mut NoSystem, case, usize::MAX))
            .and_then(|()| Violation::find_in_use_case(&mut self.machine, &case.test))
            .map(|violation| case.violation = violation)
            .map_err(|error| self.build_error(&error, case))?;
        self.fuzzer.iter_mut().for_each(|fuzzer| fuzzer.commit_test());
        Ok(())
    }

    pub fn start_test(&mut self, id: u64, case: &mut Case) -> EvalResult<()> {
        self.rng = SeededRng::new(self.seed, id);
        (case.id, case.is_truncated) = (id, false);
        self.termination.reset();
        let root = match &mut self.fuzzer {
            Some(fuzzer) => fuzzer.start_test(id),
            None => {
                let probabilities = self.generator.profile.roots.iter().copied();
                RootId(self.rng.sample_weighted_index(probabilities) as u32)
            }
        };
        self.machine.start(root, &mut case.test)
    }

    /// Takes steps until the test has ended or has `step_limit` steps.
    pub fn advance(
        &mut self,
        system: &mut dyn SystemUnderTest,
        case: &mut Case,
        step_limit: usize,
    ) -> EvalResult<()> {
        if self.fuzzer.is_some() {
            return self.advance_fuzzing(system, case, step_limit);
        }
        self.machine.walk(
            self.alias_tables,
            &mut self.rng,
            system,
            &mut case.test,
            step_limit.min(self.max_steps),
        )?;
        while case.test.len() < step_limit && !self.machine.has_ended() {
            case.is_truncated = true;
            self.step_toward_end(system, &mut case.test)?;
        }
        Ok(())
    }

    fn advance_fuzzing(
        &mut self,
        system: &mut dyn SystemUnderTest,
        case: &mut Case,
        step_limit: usize,
    ) -> EvalResult<()> {
        while case.test.len() < step_limit && !self.machine.has_ended() {
            case.is_truncated |= case.test.len() >= self.max_steps;
            let configuration = self.machine.save_configuration();
            match self.fuzzer.as_mut().and_then(|fuzzer| fuzzer.select_step(&configuration)) {
                Some(step) => {
                    let decisions = &mut step.to_decision_source();
                    self.machine.fire(step.selected_move, decisions, system, &mut case.test)?
                }
                None => self.step_toward_end(system, &mut case.test)?,
            }
        }
        Ok(())
    }

    /// Takes one step toward `End`. The test must not have ended.
    pub fn step_toward_end(
        &mut self,
        system: &mut dyn SystemUnderTest,
        test: &mut Trace,
    ) -> EvalResult<()> {
        if test.len() / 2 >= self.max_steps {
            return Err(build_nontermination_error(&self.machine, self.max_steps).into());
        }
        let (chosen, is_repeat) =
            self.termination.select_move(self.generator, &mut self.machine)?;
        if is_repeat {
            let remaining_steps = self.max_steps.saturating_mul(2) - test.len();
            self.termination.plan_path_to_end(self.generator, &self.machine, remaining_steps);
        }
        if self.termination.fire_planned_step(&mut self.machine, system, test)? {
            return Ok(());
        }
        self.machine.fire(chosen, &mut self.rng, system, test)
    }

    pub fn build_error(&self, error: &RuntimeError, case: &Case) -> GenerationError {
        GenerationError::new(case, &self.machine, error)
    }
}
