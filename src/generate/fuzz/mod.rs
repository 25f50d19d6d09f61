//! The `fuzz` strategy: walks that aim to reveal faults in the system, by coverage-guided fuzzing
//! with the model as the instrumented program.
//!
//! A step against the system costs far more than one in the model. For each step the fuzzer
//! therefore fires several *candidates* in the model alone (`lookahead`), with values that often
//! reveal faults (`values`), and takes the one whose *features* (`features`) have occurred least
//! often (`novelty`). Between such steps, a *repetition* sends one event many times (`repetition`).
//! Half of the tests omit a random subset of the events, as in swarm testing (Groce et al., 2012).
//!
//! The counts of features start at zero in each *epoch* of consecutive tests, and come from those
//! tests as they are generated without a system. Test K therefore depends only on the seed and K.

mod features;
mod history;
mod lookahead;
mod novelty;
mod repetition;
mod selection;
mod tables;
mod values;

use crate::interp::{Configuration, Machine, Trace};
use crate::ir::RootId;
use crate::search::SearchContext;
use lookahead::FuzzStep;
use novelty::NoveltyTable;
use selection::StepSelector;
use tables::FuzzTables;

/// The number of tests in an epoch. To generate a single test, the fuzzer must first simulate the
/// earlier tests of its epoch.
const TESTS_PER_EPOCH: u64 = 1024;

pub(super) struct Fuzzer<'g> {
    tables: FuzzTables<'g>,
    seed: u64,
    max_steps: usize,
    novelty: NoveltyTable,
    /// The id of the test that follows those committed to `novelty`.
    next_id: u64,
    selector: StepSelector,
}

impl<'g> Fuzzer<'g> {
    pub fn new(context: &'g SearchContext<'g>, seed: u64, max_steps: usize) -> Fuzzer<'g> {
        let tables = FuzzTables::new(context);
        Fuzzer {
            selector: StepSelector::new(&tables, seed, 1, max_steps),
            tables,
            seed,
            max_steps,
            novelty: NoveltyTable::new(context.model),
            next_id: 1,
        }
    }

    /// Starts test `id`, and returns its root.
    pub fn start_test(&mut self, id: u64) -> RootId {
        self.novelty.roll_back();
        let epoch_start = id - id.saturating_sub(1) % TESTS_PER_EPOCH;
        if id == epoch_start || !(epoch_start..=id).contains(&self.next_id) {
            self.novelty.clear();
            self.next_id = epoch_start;
        }
        while self.next_id < id {
            self.simulate_next_test();
        }
        self.selector = StepSelector::new(&self.tables, self.seed, id, self.max_steps);
        self.selector.root
    }

    /// Returns the next step from `configuration`, or `None` if the caller must lead the test to
    /// `End` without the fuzzer.
    pub fn select_step(&mut self, configuration: &Configuration) -> Option<FuzzStep> {
        let candidate =
            self.selector.select_step(&self.tables, &mut self.novelty, configuration)?;
        Some(candidate.step)
    }

    /// Commits the feature counts of the current test, which must have been generated without a
    /// system. Without this call, [`Fuzzer::start_test`] rolls them back and simulates that test.
    pub fn commit_test(&mut self) {
        self.novelty.commit();
        self.next_id += 1;
    }

    fn simulate_next_test(&mut self) {
        let mut selector = StepSelector::new(&self.tables, self.seed, self.next_id, self.max_steps);
        let mut machine = Machine::new(&self.tables.program, self.tables.profile);
        let has_started = machine.start(selector.root, &mut Trace::default()).is_ok();
        let mut configuration = has_started.then(|| machine.save_configuration());
        while let Some(source) = configuration {
            let candidate = selector.select_step(&self.tables, &mut self.novelty, &source);
            configuration = candidate.and_then(|candidate| candidate.target);
        }
        self.commit_test();
    }
}
