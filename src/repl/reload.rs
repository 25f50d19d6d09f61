//! The `reload` command: reloads the model and keeps the session state that is still valid.

use super::generated_tests::build_profile;
use super::walk::Walk;
use super::{CommandResult, CompiledProject, Session, append_line};
use crate::diagnostic::Diagnostic;
use crate::eval::RuntimeError;
use crate::export::saved_test::SavedTest;
use crate::generate::Case;
use crate::interp::{Machine, Program, StepDetail, Trace};
use crate::ir::{Model, Profile};
use crate::text::pluralize;

impl Session {
    pub(super) fn reload(&mut self, _: &str, out: &mut String) -> CommandResult {
        let project = self.host.load().ok_or_else(|| {
            Diagnostic::error("reload failed: the session keeps the previous model")
        })?;
        let name = &self.profile.name;
        let profile = build_profile(&project.model, name).unwrap_or_else(|_| {
            let message = format!("the profile `{name}` no longer applies, so it is `default` now");
            append_line(out, message);
            project.model.default_profile.clone()
        });
        let (previous_test_count, was_edited) = (self.tests.len(), self.walk.is_edited());
        let project = CompiledProject::from(project);
        self.migrate_session(&project.program, &profile, out)?;
        (self.project, self.profile) = (project, profile);
        if self.tests.len() < previous_test_count {
            let dropped_tests = pluralize(previous_test_count - self.tests.len(), "generated test");
            append_line(out, format!("{dropped_tests} dropped: not valid for the new model"));
        }
        if was_edited {
            append_line(out, "changes made with `set` were discarded");
        }
        for old_breakpoint in std::mem::take(&mut self.breakpoints) {
            let text = &old_breakpoint.text;
            match self.parse_breakpoint(text) {
                Ok(breakpoint) => self.breakpoints.push(breakpoint),
                Err(_) => append_line(out, format!("the breakpoint `{text}` no longer applies")),
            }
        }
        Ok(())
    }

    /// Migrates the walk and the tests to `program`, the reloaded model.
    fn migrate_session(
        &mut self,
        program: &Program,
        profile: &Profile,
        out: &mut String,
    ) -> CommandResult {
        let full_trace =
            self.with_machine(|machine, parts| parts.walk.replay_pending_steps(machine));
        let mut migrator = TestMigrator {
            old_model: self.project.model(),
            machine: Machine::new(program, profile),
        };
        let (migrated, _) = migrator.migrate_test(&full_trace);
        // The spans of an error would refer to the new sources, which the session does not have
        // yet.
        let strip_spans = |error: RuntimeError| Diagnostic::error(error.to_diagnostic().message);
        let mut walk = Walk::from_test(&mut migrator.machine, &migrated).map_err(strip_spans)?;
        let position = self.walk.position().min(migrated.len());
        walk.rewind(&mut migrator.machine, position).map_err(strip_spans)?;
        let (kept_count, total_steps) = (migrated.len(), pluralize(full_trace.len(), "step"));
        append_line(out, format!("reloaded; the walk keeps {kept_count} of its {total_steps}"));
        self.walk = walk;
        self.tests.retain_mut(|case| migrator.migrate_in_place(&mut case.test));
        self.previous_walks.retain_mut(|test| migrator.migrate_in_place(test));
        Ok(())
    }
}

/// Migrates tests to a new version of a model by replaying them as saved tests.
struct TestMigrator<'a> {
    old_model: &'a Model,
    machine: Machine<'a>,
}

impl TestMigrator<'_> {
    /// Returns the longest prefix of `test` that the new model accepts, and whether it is all of
    /// `test`.
    fn migrate_test(&mut self, test: &Trace) -> (Trace, bool) {
        let mut saved = SavedTest::from_trace(self.old_model, test);
        // Removes the computed arguments, so that the replay takes their values from the new model.
        // Unlike a test in a file, a test of the session need not keep the old values.
        for (saved_step, step) in saved.steps.iter_mut().zip(test.steps()) {
            let details = step.details.iter();
            let computed = details.filter(|detail| matches!(detail, StepDetail::Computed(..)));
            for (name, _) in computed.filter_map(|detail| detail.to_named_value(self.old_model)) {
                saved_step.inputs.remove(name);
            }
        }
        let mut case = Case::default();
        let is_complete = saved.replay(&mut self.machine, &mut case).is_ok();
        (case.test, is_complete)
    }

    /// Replaces `test` by its migrated prefix. Returns `true` if no step was dropped.
    fn migrate_in_place(&mut self, test: &mut Trace) -> bool {
        let is_complete;
        (*test, is_complete) = self.migrate_test(test);
        is_complete
    }
}
