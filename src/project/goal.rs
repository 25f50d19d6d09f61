//! Parses a goal for a project: instruments the model for it, checks the conditions of `holds`, and
//! supplies the wall clock.

use super::{Project, SourceDiagnostics, build_spawn_error};
use crate::check::InteractiveChecker;
use crate::coverage::{
    Clock, Goal, add_mcdc_probes, build_combinations, format_holds_name, suggest_goal,
};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::source::{Sources, Span};
use crate::{run_with_large_stack, syntax};
use rustc_hash::FxHashSet;
use std::sync::LazyLock;
use std::time::Instant;

/// The reason why a goal was not parsed.
#[derive(Debug)]
pub enum GoalError {
    Usage(Box<Diagnostic>),
    /// The errors in the condition of a `holds`. The sources are the project's files and the text
    /// of that condition.
    InvalidCondition(SourceDiagnostics),
}

impl From<Diagnostic> for GoalError {
    fn from(diagnostic: Diagnostic) -> GoalError {
        GoalError::Usage(Box::new(diagnostic))
    }
}

/// Returns a clock of the real time that has elapsed since it was first read.
pub fn create_wall_clock() -> Clock {
    let start_time = LazyLock::new(Instant::now);
    Clock::new(move || start_time.elapsed())
}

impl Project {
    /// Parses any goal of `--until`, for one suite of [`Project::model`]. It adds the
    /// instrumentation that measures the goal to the model, which changes none of its random tests.
    /// A model counts combinations of only one strength: that of the last goal with combinations.
    ///
    /// ```
    /// use mtl::generate::{Generator, Request, Strategy};
    /// use mtl::{file_system::OsFileSystem, project::Project};
    ///
    /// let outcome = Project::load("examples/atm.mtl".as_ref(), &OsFileSystem, &Default::default());
    /// let mut project = outcome.result.expect("the model has errors");
    /// let until = Some(project.parse_goal("mcdc or time >= 1s").expect("the goal is invalid"));
    /// let generator = Generator::new(&project.model, &project.model.default_profile);
    /// let request = Request { strategy: Strategy::Adaptive, until, ..Request::default() };
    /// assert!(generator.suite(&request).next_case().unwrap().is_some());
    /// ```
    pub fn parse_goal(&mut self, text: &str) -> Result<Goal, GoalError> {
        run_with_large_stack(|| {
            instrument_for_goal(text, &mut self.model, &self.sources, &mut self.scopes)
        })
        .unwrap_or_else(|error| Err(GoalError::Usage(build_spawn_error(&error))))?;
        Ok(Goal::parse_with_clock(text, &self.model, create_wall_clock())?)
    }
}

/// Adds to `model` the instrumentation that [`Goal::parse_with_clock`] needs for the goal `text`.
pub(crate) fn instrument_for_goal(
    text: &str,
    model: &mut Model,
    sources: &Sources,
    scopes: &mut InteractiveChecker,
) -> Result<(), GoalError> {
    let missing = Goal::find_missing_instrumentation(text, model)?;
    for condition in &missing.holds_conditions {
        let mut sources = sources.clone();
        let checks =
            check_condition(condition, model, &mut sources, scopes).map_err(|diagnostics| {
                GoalError::InvalidCondition(SourceDiagnostics { sources, diagnostics })
            })?;
        let name = format_holds_name(condition);
        let probe = Probe { kind: ProbeKind::Holds, name, span: Span::DUMMY, checks };
        model.instrumentation.probes.push(probe);
    }
    if missing.needs_mcdc {
        add_mcdc_probes(model, sources)?;
    }
    if let Some(strength) = missing.combination_strength {
        let combinations = build_combinations(model, strength)?;
        model.instrumentation.combinations = Some(combinations);
    }
    Ok(())
}

/// Adds `text` to `sources`, and returns a check for each instance in which it is a valid
/// condition, except where the check of its root is equivalent. Fails if it is valid in no
/// instance, or reads a variable that [`find_untracked_variable`] finds.
fn check_condition(
    text: &str,
    model: &mut Model,
    sources: &mut Sources,
    scopes: &mut InteractiveChecker,
) -> Result<Vec<ProbeCheck>, Vec<Diagnostic>> {
    let file = (sources.add("holds", text.into()))
        .map_err(|_| vec![Diagnostic::error("the condition is too long")])?;
    let (ast_expr, syntax_errors) = syntax::parse_expr(file);
    if !syntax_errors.is_empty() {
        return Err(syntax_errors);
    }
    let (mut checks, mut failures) = (Vec::new(), Vec::new());
    let (mut invalid_models, mut has_global_check) = (FxHashSet::default(), false);
    for instance in model.instance_ids() {
        let is_root = model[instance].kind == InstanceKind::Root;
        has_global_check &= !is_root;
        if invalid_models.contains(&model[instance].model_name) {
            continue;
        }
        match scopes.check_expression(model, instance, &ast_expr, Some(&Type::Bool)) {
            Ok(condition) => {
                let variables = condition.read_variables();
                let is_global = variables.iter().all(|&id| model[id].instance.is_none());
                if !(is_global && has_global_check) {
                    checks.push(ProbeCheck { site: ProbeSite::Instance(instance), condition });
                }
                // A root is always active, so its descendants need no check of shared variables.
                has_global_check |= is_root && is_global;
            }
            Err(errors) => {
                invalid_models.insert(model[instance].model_name.clone());
                failures.push(errors);
            }
        }
    }
    if checks.is_empty() {
        let mut errors = InteractiveChecker::select_likeliest_errors(failures);
        let hint = suggest_goal(model, text).filter(|hint| !hint.contains("`holds("));
        errors.iter_mut().take(1).for_each(|error| error.hints.extend(hint.clone()));
        return Err(errors);
    }
    find_untracked_variable(model, &checks).map_or(Ok(checks), |id| {
        let message = format!("`holds` cannot tell when `{}` gets its first value", model[id].name);
        Err(vec![
            Diagnostic::error(message)
                .label(model[id].span, "an action assigns this variable")
                .hint("give it an initial value"),
        ])
    })
}

/// Returns a variable other than an output that `checks` read, and that may get its first value
/// from an assignment. The interpreter records only assignments to outputs.
fn find_untracked_variable(model: &Model, checks: &[ProbeCheck]) -> Option<VariableId> {
    let assigned: FxHashSet<VariableId> =
        model.expressions().flat_map(Expr::written_variables).collect();
    checks.iter().flat_map(|check| check.condition.read_variables()).find(|id| {
        model[*id].initial.is_none()
            && model[*id].role != VariableRole::Output
            && assigned.contains(id)
    })
}
