//! Commands that generate, list and open tests, print coverage, and set the profile and the seed.

use super::commands::parse_number;
use super::walk::Walk;
use super::{CommandError, CommandResult, Session, append_line};
use crate::coverage::{Coverage, CoverageKind};
use crate::diagnostic::Diagnostic;
use crate::generate::{Generator, Goal, Request, Strategy};
use crate::ir::{Instrumentation, Model, Profile};
use crate::project::{GoalError, create_wall_clock, instrument_for_goal};
use crate::random::SeededRng;
use crate::text::pluralize;

/// The maximum total number of steps in the generated tests of a session.
const MAX_KEPT_STEPS: u64 = 5_000_000;

/// The maximum number of tests or uncovered items in a listing.
const MAX_LISTED_ITEMS: usize = 30;

impl Session {
    pub(super) fn generate_tests(&mut self, text: &str, out: &mut String) -> CommandResult {
        let result = self.parse_request(text);
        let result =
            result.and_then(|(request, profile)| self.generate_suite(&request, &profile, out));
        self.project.program.model_mut().instrumentation = Instrumentation::default();
        result
    }

    fn generate_suite(
        &mut self,
        request: &Request,
        profile: &Profile,
        out: &mut String,
    ) -> CommandResult {
        let model = self.project.model();
        let generator = Generator::new(model, profile);
        let (mut suite, mut tests) = (generator.suite(request), Vec::new());
        while let Some(case) = suite.next_case().map_err(|error| match error.id {
            0 => *error.diagnostic,
            id => error.diagnostic.note(format!("this is in test {id}")),
        })? {
            tests.push(case.clone());
            if suite.progress().step_count > MAX_KEPT_STEPS {
                let message = format!(
                    "the generated tests exceed the session limit of {}",
                    pluralize(MAX_KEPT_STEPS, "step")
                );
                return Err(Diagnostic::error(message)
                    .hint("ask for fewer tests, or use `mtl run`")
                    .into());
            }
        }
        let summary = suite.finish();
        let coverage = &summary.progress.coverage;
        let is_listed = |&kind: &CoverageKind| {
            kind == CoverageKind::Transitions
                || kind.needs_instrumentation() && coverage.tracks(kind)
        };
        let kinds = CoverageKind::ALL.into_iter().filter(is_listed);
        let fractions: Vec<String> = kinds.map(|kind| coverage.format_fraction(kind)).collect();
        append_line(
            out,
            format!(
                "{}; {}",
                summary.format_counts(&request.format_origin(profile)),
                fractions.join(", ")
            ),
        );
        print_default_balance(profile, out);
        summary.describe_guarantee().into_iter().for_each(|line| append_line(out, line));
        summary.mutation.iter().for_each(|report| append_line(out, report.format_headline()));
        if let Some(error) =
            summary.build_unmet_error(request.strategy, model, &self.project.sources)
        {
            append_line(out, error.message);
            error.notes.iter().for_each(|note| append_line(out, format!("  {note}")));
        }
        if let Some(unsatisfiable) = summary.progress.unsatisfiable_tests {
            let message = unsatisfiable.to_diagnostic(model).message;
            append_line(
                out,
                format!(
                    "{message}, such as test {}: `mtl run` shows why",
                    unsatisfiable.first_test_id
                ),
            );
        }
        self.tests = tests;
        Ok(())
    }

    /// Parses the arguments of `generate`.
    fn parse_request(&mut self, text: &str) -> CommandResult<(Request, Profile)> {
        let (options, goal) =
            text.split_once("until ").map_or((text, None), |(options, goal)| (options, Some(goal)));
        let until = goal.map(|goal| self.parse_goal(goal.trim_matches('\''))).transpose()?;
        let model = self.project.model();
        let mut request = Request {
            strategy: Strategy::default_for_model(model, until.is_some()),
            seed: self.seed,
            until,
            ..Request::default()
        };
        let mut profile_name = String::new();
        for word in options.split_whitespace() {
            match (word.parse(), Strategy::from_name(word)) {
                _ if profile_name.matches('(').count() > profile_name.matches(')').count() => {
                    profile_name += word
                }
                _ if let Some(state_count) = word.strip_prefix("extra_states=") => {
                    let is_conformance = request.strategy == Strategy::Conformance;
                    request.extra_states =
                        state_count.parse().ok().filter(|_| is_conformance).ok_or_else(|| {
                            Diagnostic::error(
                                "`extra_states` takes an integer, after the strategy `conformance`",
                            )
                            .hint("write `generate conformance extra_states=1`")
                        })?;
                }
                (Ok(test_count), _) => request.count = Some(test_count),
                (_, Some(strategy)) => request.strategy = strategy,
                _ => profile_name += word,
            }
        }
        let profile = if profile_name.is_empty() {
            self.profile.clone()
        } else {
            build_profile(model, &profile_name)?
        };
        Ok((request, profile))
    }

    fn parse_goal(&mut self, text: &str) -> CommandResult<Goal> {
        let project = &mut self.project;
        let model = project.program.model_mut();
        match instrument_for_goal(text, model, &project.sources, &mut project.scopes) {
            Ok(()) => Ok(Goal::parse_with_clock(text, model, create_wall_clock())?),
            Err(GoalError::Usage(diagnostic)) => Err((*diagnostic).into()),
            Err(GoalError::InvalidCondition(errors)) => {
                project.sources = errors.sources;
                Err(CommandError(errors.diagnostics))
            }
        }
    }

    pub(super) fn list_tests(&mut self, _: &str, out: &mut String) -> CommandResult {
        let model = self.project.model();
        if self.tests.is_empty() {
            append_line(out, "no tests yet: `generate` makes some");
        }
        for case in self.tests.iter().take(MAX_LISTED_ITEMS) {
            let mut events = case.test.steps().filter_map(|step| step.event(model));
            let mut listed_events: Vec<&str> = events.by_ref().take(6).collect();
            listed_events.extend(events.next().map(|_| "…"));
            let truncation_note = if case.is_truncated { " (truncated)" } else { "" };
            append_line(
                out,
                format!(
                    "{:3}  {:>9}{truncation_note}  {}",
                    case.id,
                    pluralize(case.test.len(), "step"),
                    listed_events.join(", ")
                ),
            );
        }
        if self.tests.len() > MAX_LISTED_ITEMS {
            append_line(out, format!("  … and {} more", self.tests.len() - MAX_LISTED_ITEMS));
        }
        Ok(())
    }

    pub(super) fn open_test(&mut self, text: &str, out: &mut String) -> CommandResult {
        let (path, id) = match text.rsplit_once(' ').unwrap_or(("", text)) {
            (path, last_word) if last_word.is_empty() || last_word.parse::<u64>().is_ok() => {
                (path.trim(), last_word)
            }
            _ => (text, ""),
        };
        let case = match path {
            "" => {
                let id: u64 = parse_number(id, None)?;
                let unknown_test_error = || {
                    Diagnostic::error(format!("there is no test {id}"))
                        .hint("`generate` makes tests, and `tests` lists them")
                };
                self.tests.iter().find(|case| case.id == id).ok_or_else(unknown_test_error)?.clone()
            }
            _ => self.read_test(path, id.parse().ok())?,
        };
        let walk = self.with_machine(|machine, _| Walk::from_test(machine, &case.test))?;
        self.replace_walk(walk);
        append_line(
            out,
            format!("test {}: {} pending", case.id, pluralize(case.test.len(), "step")),
        );
        Ok(())
    }

    pub(super) fn print_coverage(&mut self, _: &str, out: &mut String) -> CommandResult {
        let model = self.project.model();
        let mut coverage = Coverage::new(model, false);
        coverage.add_test(&self.walk.test, &mut Vec::new());
        append_line(out, format!("this walk: {}", coverage.format_fractions(|_| false)));
        for test in self.previous_walks.iter().chain(self.tests.iter().map(|case| &case.test)) {
            coverage.add_test(test, &mut Vec::new());
        }
        append_line(
            out,
            format!(
                "with the generated tests and earlier walks: {}",
                coverage.format_fractions(|_| false)
            ),
        );
        let mut missing = coverage
            .missing_items(CoverageKind::Transitions)
            .chain(coverage.missing_items(CoverageKind::Requirements));
        for item in missing.by_ref().take(MAX_LISTED_ITEMS) {
            let line = self
                .project
                .sources
                .find_line_number(item.span(model))
                .map(|line| format!(" (line {line})"));
            append_line(
                out,
                format!("  not covered: {}{}", item.format_name(model), line.unwrap_or_default()),
            );
        }
        if let omitted_count @ 1.. = missing.count() {
            append_line(out, format!("  … and {omitted_count} more"));
        }
        Ok(())
    }

    pub(super) fn switch_profile(&mut self, name: &str, out: &mut String) -> CommandResult {
        if !name.is_empty() {
            self.profile = build_profile(self.project.model(), name)?;
        }
        append_line(out, format!("profile {}", self.profile.name));
        print_default_balance(&self.profile, out);
        Ok(())
    }

    pub(super) fn switch_seed(&mut self, seed: &str, out: &mut String) -> CommandResult {
        if !seed.is_empty() {
            self.seed = parse_number(seed, None)?;
            self.rng = SeededRng::new(self.seed, 0);
        }
        append_line(out, format!("seed {}", self.seed));
        Ok(())
    }
}

fn print_default_balance(profile: &Profile, out: &mut String) {
    if let Some(description) = crate::profile::describe_default_balance(profile) {
        append_line(out, description);
    }
}

pub(super) fn build_profile(model: &Model, name: &str) -> CommandResult<Profile> {
    Ok(crate::profile::build(
        model,
        crate::check::parse_profile_spec(model, name.trim_matches('\''))?,
    )?)
}
