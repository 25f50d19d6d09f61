//! Compares the steps that a profile and the covering profile need to cover 95% of the transitions,
//! by seeded tests that obey the guards. A step count bounds the work, so the result is
//! deterministic.
//!
//! A *run* is a sequence of tests that reaches the coverage target. The comparison is a group
//! sequential test: it ends after a few runs if the ratio of steps is far from the accepted one.

use super::DEFAULT_MAX_STEPS;
use super::mixture::CoveringFlow;
use crate::interp::{AliasTables, Machine, NoSystem, Program, Trace};
use crate::ir::{Profile, RootId};
use crate::random::SeededRng;

/// The maximum ratio of a profile's steps to coverage to those of the covering profile. It is below
/// the intended bound of 4, to leave a margin for sampling error.
const MAX_STEP_RATIO: f64 = 3.5;
/// The accepted ratio against an approximate covering flow, which is itself slower than `cpp`.
const MAX_APPROXIMATE_STEP_RATIO: f64 = 2.5;
const MAX_RUNS: usize = 400;
/// A runtime error can cost a whole step budget, so a simulation stops after this many.
const MAX_RUNTIME_ERRORS: u32 = 4;
/// The numbers of runs after which the comparison may end early.
const INTERIM_RUN_COUNTS: [usize; 4] = [16, 32, 64, 128];
/// The distance, in standard errors, from the accepted ratio at which the comparison ends early.
const MIN_STANDARD_ERRORS: f64 = 3.0;
/// A profile is not accepted early if a test is longer than this, since a larger sample may have a
/// truncated one.
const MAX_INTERIM_TEST_LENGTH: usize = DEFAULT_MAX_STEPS / 100;

/// The runs of the covering profile, which are simulated on demand.
pub struct Baseline<'a> {
    program: &'a Program<'a>,
    simulation: Simulation<'a>,
    /// The number of distinct transitions that completes a run.
    target_count: usize,
    /// The step limit of one run. No run starts that would bring the total above half of it.
    budget: usize,
    /// Element `i` has the totals of the first `i + 1` runs.
    totals: Vec<StepTotals>,
    max_step_ratio: f64,
    is_chain_exact: bool,
    /// Whether the target is 95% of all the transitions.
    has_full_target: bool,
}

#[derive(Clone, Copy)]
struct StepTotals {
    /// The steps of each run up to the one that reached the target.
    covering_steps: usize,
    /// The steps with the last test of each run counted to its end.
    generated_steps: usize,
}

impl<'a> Baseline<'a> {
    /// Simulates the first run, which determines the coverage target.
    pub fn new(program: &'a Program, covering: &'a Profile, flow: &CoveringFlow) -> Baseline<'a> {
        let transition_count = program.model().transitions.len();
        let budget =
            (200_000 + 8 * flow.step_count as usize).min(5_000_000 + 12 * transition_count);
        let max_steps = DEFAULT_MAX_STEPS.max(2 * flow.min_test_length as usize);
        let mut simulation = Simulation::new(program, covering, max_steps);
        let mut target_count = (95 * transition_count).div_ceil(100);
        let mut first_run = simulation.run_until_covered(target_count, budget);
        let has_full_target = first_run.covered_count >= target_count;
        if !has_full_target {
            // Guards or the step limit make some transitions rare or infeasible.
            target_count = 95 * first_run.covered_count / 100;
            simulation = Simulation::new(program, covering, max_steps);
            first_run = simulation.run_until_covered(target_count, budget);
        }
        let first_totals = StepTotals {
            covering_steps: first_run.step_count,
            generated_steps: simulation.generated_step_count,
        };
        Baseline {
            program,
            simulation,
            target_count,
            budget,
            totals: vec![first_totals],
            max_step_ratio: if flow.is_approximate() {
                MAX_APPROXIMATE_STEP_RATIO
            } else {
                MAX_STEP_RATIO
            },
            is_chain_exact: flow.is_chain_exact,
            has_full_target,
        }
    }

    pub fn accepts_published(&mut self, profile: &Profile) -> bool {
        if self.is_chain_exact && !self.has_full_target {
            // Every transition is feasible, so a lower target only means that the budget ran out,
            // and is no evidence.
            return false;
        }
        self.decide_early(profile).unwrap_or_else(|| {
            self.extend_runs(MAX_RUNS);
            let Simulation { max_steps, max_test_length, .. } = self.simulation;
            let max_length = if self.is_chain_exact {
                // The caller computes the test length from the chain.
                max_steps
            } else {
                // The sample is small, so its tests must stay well below the step limit, unless
                // those of the covering profile are as long.
                (max_steps / 4).max(max_test_length.saturating_mul(3) / 2)
            };
            self.accepts_on_all_runs(profile, max_length.min(max_steps - 1))
        })
    }

    /// Returns `true` if `profile` reaches the coverage target in at most `max_step_ratio` times
    /// the steps of the covering profile. A truncated test is accepted only if the covering profile
    /// has one too.
    pub fn accepts_mixture(&mut self, profile: &Profile) -> bool {
        self.decide_early(profile).unwrap_or_else(|| {
            self.extend_runs(MAX_RUNS);
            let Simulation { max_steps, max_test_length, .. } = self.simulation;
            self.accepts_on_all_runs(profile, max_test_length.max(max_steps - 1))
        })
    }

    /// Simulates runs until there are `run_count`, or the budget allows no more. A run that has
    /// started is finished, so that long runs are not left out of the mean.
    fn extend_runs(&mut self, run_count: usize) {
        while self.totals.len() < run_count
            && let Some(&last) = self.totals.last()
            && last.generated_steps + self.totals[0].covering_steps < self.budget / 2
            && !self.simulation.has_failed()
        {
            let run = self.simulation.run_until_covered(self.target_count, self.budget);
            self.totals.push(StepTotals {
                covering_steps: last.covering_steps + run.step_count,
                generated_steps: self.simulation.generated_step_count,
            });
        }
    }

    /// Returns whether `profile` is accepted, or `None` if no interim analysis decides that.
    fn decide_early(&mut self, profile: &Profile) -> Option<bool> {
        let mut simulation = Simulation::new(self.program, profile, self.simulation.max_steps);
        simulation.max_accepted_length = MAX_INTERIM_TEST_LENGTH;
        let (mut completed_count, mut covering_steps) = (0, 0);
        for run_count in INTERIM_RUN_COUNTS {
            self.extend_runs(run_count);
            // An undecided interim analysis is wasted work, so it may use only a quarter of the
            // full sample's `budget / 2` steps.
            let is_cheap = |totals: &&StepTotals| totals.generated_steps <= self.budget / 8;
            let baseline = *self.totals.get(run_count - 1).filter(is_cheap)?;
            // For exponentially distributed run lengths, the logarithm of the ratio of two means
            // has the variance `2 / run_count`.
            let margin = libm::exp(MIN_STANDARD_ERRORS * (2.0 / run_count as f64).sqrt());
            let step_limit = scale_steps(baseline.covering_steps, self.max_step_ratio * margin);
            while completed_count < run_count {
                let remaining_steps = step_limit.saturating_sub(covering_steps);
                covering_steps +=
                    simulation.run_until_covered(self.target_count, remaining_steps).step_count;
                completed_count += 1;
                if simulation.error_count > 0
                    || simulation.max_test_length > MAX_INTERIM_TEST_LENGTH
                {
                    return None;
                }
                if covering_steps >= step_limit {
                    return Some(false);
                }
            }
            let ratio = self.max_step_ratio / margin;
            // A transition that no test has taken may lead to a cycle that tests do not leave.
            if covering_steps <= scale_steps(baseline.covering_steps, ratio)
                && simulation.generated_step_count <= scale_steps(baseline.generated_steps, ratio)
                && simulation.has_covered_all_of(&self.simulation)
            {
                return Some(true);
            }
        }
        None
    }

    fn accepts_on_all_runs(&self, profile: &Profile, max_length: usize) -> bool {
        let baseline = self.totals[self.totals.len() - 1];
        let mut simulation = Simulation::new(self.program, profile, self.simulation.max_steps);
        simulation.max_accepted_length = max_length;
        let mut remaining_steps = scale_steps(baseline.covering_steps, self.max_step_ratio);
        for _ in 0..self.totals.len() {
            let run = simulation.run_until_covered(self.target_count, remaining_steps);
            if simulation.max_test_length > max_length {
                return false;
            }
            if simulation.has_failed() {
                // The command that generates tests reports the runtime error.
                return true;
            }
            if run.covered_count < self.target_count || run.step_count > remaining_steps {
                return false;
            }
            remaining_steps -= run.step_count;
        }
        simulation.generated_step_count
            <= scale_steps(baseline.generated_steps, self.max_step_ratio)
    }
}

fn scale_steps(step_count: usize, factor: f64) -> usize {
    (factor * step_count as f64) as usize
}

/// A sequence of seeded tests under one profile.
struct Simulation<'a> {
    machine: Machine<'a>,
    alias_tables: AliasTables,
    rng: SeededRng,
    test: Trace,
    max_steps: usize,
    /// A run stops after a test that is longer than this.
    max_accepted_length: usize,
    /// Indexed by transition: whether the current run has covered it.
    is_covered: Vec<bool>,
    /// Indexed by transition: whether any run has covered it.
    was_ever_covered: Vec<bool>,
    generated_step_count: usize,
    max_test_length: usize,
    error_count: u32,
}

#[derive(Default)]
struct RunResult {
    covered_count: usize,
    /// The steps up to the one that reached the target, or all the steps if none did.
    step_count: usize,
}

impl<'a> Simulation<'a> {
    fn new(program: &'a Program, profile: &'a Profile, max_steps: usize) -> Simulation<'a> {
        Simulation {
            machine: Machine::new(program, profile),
            alias_tables: AliasTables::new(program, profile),
            rng: SeededRng::new(0, 0),
            test: Trace::default(),
            max_steps,
            max_accepted_length: max_steps,
            is_covered: vec![false; program.model().transitions.len()],
            was_ever_covered: vec![false; program.model().transitions.len()],
            generated_step_count: 0,
            max_test_length: 0,
            error_count: 0,
        }
    }

    fn has_failed(&self) -> bool {
        self.error_count >= MAX_RUNTIME_ERRORS
    }

    fn has_covered_all_of(&self, other: &Simulation) -> bool {
        let mut pairs = self.was_ever_covered.iter().zip(&other.was_ever_covered);
        pairs.all(|(&by_self, &by_other)| by_self || !by_other)
    }

    /// Generates tests until they cover `target_count` transitions or have `budget` steps.
    fn run_until_covered(&mut self, target_count: usize, budget: usize) -> RunResult {
        let mut run = RunResult::default();
        self.is_covered.fill(false);
        while run.covered_count < target_count
            && run.step_count < budget
            && self.max_test_length <= self.max_accepted_length
            && !self.has_failed()
        {
            self.generate_test();
            for step in self.test.steps() {
                run.step_count += 1;
                for transition in step.transitions() {
                    let was_covered =
                        std::mem::replace(&mut self.is_covered[transition.index()], true);
                    run.covered_count += usize::from(!was_covered);
                    self.was_ever_covered[transition.index()] = true;
                }
                if run.covered_count >= target_count {
                    break;
                }
            }
        }
        run
    }

    fn generate_test(&mut self) {
        let roots = self.machine.profile().roots.iter().copied();
        let root = RootId(self.rng.sample_weighted_index(roots) as u32);
        let (machine, test) = (&mut self.machine, &mut self.test);
        let result = machine.start(root, test).and_then(|()| {
            machine.walk(&self.alias_tables, &mut self.rng, &mut NoSystem, test, self.max_steps)
        });
        self.error_count += u32::from(result.is_err());
        self.generated_step_count += test.len();
        self.max_test_length = self.max_test_length.max(test.len());
    }
}
