//! Shrinks the path to a runtime error of the model, such as a deadlock or a violated invariant.

use super::shrinker::{ShrinkResult, ShrinkTarget, Shrinker};
use crate::diagnostic::Diagnostic;
use crate::execute::adaptive_replay::{ReplayScript, ScriptStep};
use crate::generate::{Case, GenerationError, Generator, RandomWalk, Request};
use crate::interp::{Machine, Trace};
use crate::ir::StateId;
use crate::text::pluralize;

/// The limit on `dry_run_work` in [`ShrinkTarget::has_budget`]. This much takes about a second.
const MAX_DRY_RUN_WORK: u64 = 500_000;

struct ModelErrorTarget<'g> {
    machine: Machine<'g>,
    /// The error, with the path and the variables of the last test that reproduced it.
    diagnostic: Diagnostic,
    failing_state: Option<StateId>,
}

/// Returns `error` with a short path to it. The error is unchanged unless the strategy of `request`
/// has independent tests, and its seed reproduces the error without a system.
pub fn shrink_model_error(
    generator: &Generator,
    request: &Request,
    error: &GenerationError,
) -> GenerationError {
    let shrunk =
        request.strategy.has_independent_tests().then(|| try_shrink(generator, request, error));
    shrunk.flatten().map_or_else(
        || error.clone(),
        |diagnostic| GenerationError { id: error.id, diagnostic: Box::new(diagnostic) },
    )
}

fn try_shrink(
    generator: &Generator,
    request: &Request,
    error: &GenerationError,
) -> Option<Diagnostic> {
    let (mut walk, mut case) = (RandomWalk::new(generator, request), Case::default());
    walk.generate_test(error.id, &mut case).err()?;
    let script = build_failing_script(&walk.machine, &case.test);
    let original_length = script.steps.len();
    // A test that is too expensive to rerun is not shrunk. `batch_count` includes the operations of
    // the failed step only after a budget reset, which restoring the configuration causes.
    walk.machine.restore_configuration(&walk.machine.save_configuration());
    (walk.machine.budget().batch_count() < MAX_DRY_RUN_WORK / 10).then_some(())?;
    let target = ModelErrorTarget {
        machine: walk.machine,
        diagnostic: (*error.diagnostic).clone(),
        failing_state: None,
    };
    let mut shrinker = Shrinker::new(generator.create_machine(), script, target);
    shrinker.rerun_current().ok()?.then_some(())?;
    // The shortest path so far is valid even if the budget is exhausted.
    let _ = shrinker.minimize();
    let note = format!("this path is shrunk from {}", pluralize(original_length, "step"));
    let mut diagnostic = shrinker.target.diagnostic;
    diagnostic.notes.extend((shrinker.steps.len() < original_length).then_some(note));
    Some(diagnostic)
}

/// Returns the steps of `test`, followed by the step in which `machine` had a runtime error.
fn build_failing_script(machine: &Machine, test: &Trace) -> ReplayScript {
    let mut script = ReplayScript::from_trace(machine.model(), test);
    script
        .steps
        .extend(machine.failed_step().map(|step| ScriptStep::from_step(machine.model(), step)));
    script
}

impl ShrinkTarget for ModelErrorTarget<'_> {
    fn reproduce(
        &mut self,
        script: &ReplayScript,
        max_steps: usize,
    ) -> ShrinkResult<Option<Vec<ScriptStep>>> {
        let mut test = Trace::default();
        let (_, result) = script.replay_without_system(&mut self.machine, &mut test);
        let Err(error) = result.and_then(|()| self.machine.list_moves(&mut Vec::new())) else {
            return Ok(None);
        };
        let steps = build_failing_script(&self.machine, &test).steps;
        let diagnostic = self.machine.explain_error(&error, &test);
        let first_span =
            |diagnostic: &Diagnostic| diagnostic.labels.first().map(|label| label.span);
        let is_same_error = diagnostic.message == self.diagnostic.message
            && first_span(&diagnostic) == first_span(&self.diagnostic);
        if !is_same_error || steps.len() > max_steps {
            return Ok(None);
        }
        self.diagnostic = diagnostic;
        self.failing_state =
            steps.last().map(|step| self.machine.model()[step.spec.transition].target);
        Ok(Some(steps))
    }

    fn has_budget(&self, dry_run_work: u64) -> bool {
        dry_run_work < MAX_DRY_RUN_WORK
    }

    fn find_failing_state(&self) -> Option<StateId> {
        self.failing_state
    }
}
