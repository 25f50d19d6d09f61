//! The state that the shrinking passes share, and the evaluation of one candidate.

use crate::execute::adaptive_replay::{ReplayScript, ScriptStep};
use crate::interp::{Machine, Trace};
use crate::ir::*;
use rustc_hash::FxHashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The failure that the shrunk test must reproduce.
pub(super) trait ShrinkTarget {
    /// Runs `script`. Returns its steps up to the failure, if that occurs within `max_steps` steps.
    fn reproduce(
        &mut self,
        script: &ReplayScript,
        max_steps: usize,
    ) -> ShrinkResult<Option<Vec<ScriptStep>>>;

    /// Returns `false` if shrinking must stop. `dry_run_work` is the step count of all dry runs,
    /// plus the [`crate::eval::Budget::batch_count`] of the shrinker's machine.
    fn has_budget(&self, dry_run_work: u64) -> bool;

    /// Returns the target state of the failing step, if another transition into that state may
    /// cause the same failure.
    fn find_failing_state(&self) -> Option<StateId>;
}

pub(super) struct Shrinker<'g, T> {
    pub target: T,
    pub model: &'g Model,
    pub machine: Machine<'g>,
    /// The smallest failing test so far.
    pub steps: Vec<ScriptStep>,
    /// The hashes of the scripts that have been passed to `target`.
    pub tried_scripts: FxHashSet<u64>,
    root: RootId,
    has_reproduced: bool,
    dry_run_step_count: u64,
}

/// The reason why shrinking stops early.
pub(super) enum ShrinkStop {
    BudgetExhausted,
    Interrupted,
}

pub(super) type ShrinkResult<T = ()> = Result<T, ShrinkStop>;

impl<'g, T: ShrinkTarget> Shrinker<'g, T> {
    pub fn new(machine: Machine<'g>, script: ReplayScript, target: T) -> Shrinker<'g, T> {
        Shrinker {
            target,
            model: machine.model(),
            machine,
            steps: script.steps,
            tried_scripts: FxHashSet::default(),
            root: script.root,
            has_reproduced: false,
            dry_run_step_count: 0,
        }
    }

    /// Keeps `steps` and returns `true` if they reproduce the failure in fewer steps.
    pub fn try_shorter(&mut self, steps: Vec<ScriptStep>) -> ShrinkResult<bool> {
        self.try_candidate(steps, self.steps.len().saturating_sub(1))
    }

    /// Keeps `steps` and returns `true` if they reproduce the failure within `max_steps` steps. A
    /// script in `tried_scripts` is not run again, and gives `false`.
    pub fn try_candidate(
        &mut self,
        steps: Vec<ScriptStep>,
        max_steps: usize,
    ) -> ShrinkResult<bool> {
        self.check_budget()?;
        let script = self.dry_run(steps, &mut Trace::default());
        Ok(self.tried_scripts.insert(hash_script(&script)) && self.rerun(&script, max_steps)?)
    }

    /// Runs the smallest failing test again, and returns whether it fails. Observed values can make
    /// the original test take more steps, but a shrunk one must not grow.
    pub fn rerun_current(&mut self) -> ShrinkResult<bool> {
        let script = self.dry_run(self.steps.clone(), &mut Trace::default());
        self.tried_scripts.insert(hash_script(&script));
        let max_steps = if self.has_reproduced { self.steps.len() } else { usize::MAX };
        self.rerun(&script, max_steps)
    }

    pub fn check_budget(&self) -> ShrinkResult {
        let has_budget =
            self.target.has_budget(self.dry_run_step_count + self.machine.budget().batch_count());
        has_budget.then_some(()).ok_or(ShrinkStop::BudgetExhausted)
    }

    /// Replays `steps` into `test` without a system, and returns the executed script. The machine
    /// stays in the resulting configuration.
    pub fn dry_run(&mut self, steps: Vec<ScriptStep>, test: &mut Trace) -> ReplayScript {
        self.dry_run_step_count += steps.len() as u64;
        ReplayScript { root: self.root, steps }.dry_run(&mut self.machine, test)
    }

    fn rerun(&mut self, script: &ReplayScript, max_steps: usize) -> ShrinkResult<bool> {
        let failing_steps = self.target.reproduce(script, max_steps)?;
        self.has_reproduced |= failing_steps.is_some();
        Ok(failing_steps.map(|steps| self.steps = steps).is_some())
    }
}

/// Hashes the parts of `script` that determine the messages to the system.
fn hash_script(script: &ReplayScript) -> u64 {
    let mut hasher = DefaultHasher::new();
    for ScriptStep { spec, inputs } in &script.steps {
        (spec.transition, &spec.synchronized_transitions, spec.wait, inputs).hash(&mut hasher);
    }
    hasher.finish()
}
