//! The result of a suite, its warnings and errors, and its formatting as text and JSON.

use super::{
    ConformanceGuarantee, PathSummary, Strategy, SuiteProgress, UncoveredReason, UnmetGoalReason,
};
use crate::coverage::{Coverage, CoverageItem, CoverageKind, Goal};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::{
    COUNT_OPTION, FORMAT_OPTION, MAX_STALLED_STEPS_OPTION, MAX_STEPS_OPTION, PROFILE_OPTION,
    STRATEGY_OPTION, UNTIL_OPTION,
};
use crate::ir::{Model, Profile, ProfileSpec};
use crate::mutate::MutationReport;
use crate::source::Sources;
use crate::text::{format_thousands, pluralize};
use serde_json::{Value as Json, json};

/// The result of a suite: its counts, its coverage, and whether it met its goal.
pub struct Summary<'m> {
    pub seed: u64,
    pub progress: SuiteProgress<'m>,
    /// Whether the generated tests met the goal, including those that `Request::selection` omits.
    pub is_goal_met: bool,
    /// `Some` if the suite had a goal and did not meet it, unless the request stopped it early.
    pub unmet_goal_reason: Option<UnmetGoalReason>,
    /// The transitions that no test took, and the other items that an unmet goal needs.
    pub uncovered: Vec<(CoverageItem, UncoveredReason)>,
    /// For `by-probability`: the sum of the probabilities of the tests.
    pub probability_mass: Option<f64>,
    pub paths: Option<PathSummary>,
    /// For `conformance`: what the whole suite proves.
    pub guarantee: Option<ConformanceGuarantee>,
    /// For `mutation`: the score of the selected tests.
    pub mutation: Option<MutationReport>,
}

/// A property of a suite that weakens it without making it fail.
pub struct SuiteWarning {
    /// `empty` for tests with no event, and otherwise `warning`.
    pub category: &'static str,
    pub message: String,
}

/// The maximum number of uncovered items that are listed for an unmet goal.
const MAX_LISTED_ITEMS: usize = 20;

impl Summary<'_> {
    pub fn goal(&self) -> Option<&Goal> {
        self.progress.goal.as_ref()
    }

    /// Returns a message such as ``the goal `states` was not met``, or `None` if nothing is unmet.
    pub fn describe_unmet_goal(&self) -> Option<String> {
        let has_unmet = self.paths.as_ref().is_some_and(|paths| !paths.unmet.is_empty());
        match (self.unmet_goal_reason, self.goal()) {
            (Some(_), Some(goal)) => Some(format!("the goal `{}` was not met", goal.text())),
            (None, _) if !has_unmet => None,
            _ => Some("the criterion was not met".to_owned()),
        }
    }

    /// Lists the warnings about truncated tests, empty tests and false expectations. `profile_spec`
    /// is the specification of `profile`, if it is known.
    pub fn list_warnings(
        &self,
        profile: &Profile,
        profile_spec: Option<ProfileSpec>,
    ) -> Vec<SuiteWarning> {
        let progress = &self.progress;
        let mut warnings = Vec::new();
        if progress.truncated_count > 0 {
            let message = describe_truncated_tests(progress, profile, profile_spec);
            warnings.push(SuiteWarning { category: "warning", message });
        }
        if progress.empty_count > 0 {
            let tests = pluralize(progress.empty_count, "test");
            let message = format!("{tests} with no event, which no reliability sample includes");
            warnings.push(SuiteWarning { category: "empty", message });
        }
        if progress.placeholder_violation_count > 0 {
            let tests = pluralize(progress.placeholder_violation_count, "test");
            let message = format!(
                "in {tests} an `expect`, `ensures` or `within` is false for the placeholders of observed values; correct it, or give them distributions that meet it"
            );
            warnings.push(SuiteWarning { category: "warning", message });
        }
        warnings
    }

    /// Returns the error for an unmet goal or criterion, with a note for each uncovered item.
    pub fn build_unmet_error(
        &self,
        strategy: Strategy,
        model: &Model,
        sources: &Sources,
    ) -> Option<Diagnostic> {
        if let Some(paths) = &self.paths
            && !paths.unmet.is_empty()
            && self.find_diverged_paths().is_none()
        {
            let error =
                Diagnostic::error(format!("the criterion `{}` was not met", strategy.name()));
            let notes = format_uncovered_items(paths.unmet.iter().collect(), model, sources);
            return Some(Diagnostic { notes, ..error });
        }
        Some(self.build_unmet_goal_error(self.unmet_goal_reason?, model, sources))
    }

    fn build_unmet_goal_error(
        &self,
        reason: UnmetGoalReason,
        model: &Model,
        sources: &Sources,
    ) -> Diagnostic {
        let unmet_goal = self.describe_unmet_goal().unwrap_or_default();
        let mut error = Diagnostic::error(format!("{unmet_goal}: {}", describe_reason(reason)));
        let paths = self.find_diverged_paths();
        if let Some(missing_path_count @ 1..) = paths.map(|paths| paths.missing_path_count) {
            let missing_paths = pluralize(missing_path_count, "path");
            error = error.note(format!("{missing_paths} that the criterion requires did not run"));
        }
        let item_filter = self.goal().map(|goal| goal.build_item_filter(&self.progress.coverage));
        let uncovered: Vec<_> = paths
            .map_or(&self.uncovered, |paths| &paths.unmet)
            .iter()
            .filter(|(item, _)| item_filter.as_ref().is_none_or(|is_goal_item| is_goal_item(*item)))
            .collect();
        let may_be_feasible =
            uncovered.iter().any(|(_, reason)| matches!(reason, UncoveredReason::NotReached(_)));
        error.notes.extend(format_uncovered_items(uncovered, model, sources));
        match reason {
            UnmetGoalReason::Stalled { .. } if may_be_feasible => error.hint(
                format!("`{STRATEGY_OPTION} adaptive` targets the uncovered items; `{MAX_STALLED_STEPS_OPTION} N` allows more steps without progress"),
            ),
            UnmetGoalReason::Diverged => error.hint(
                format!("random tests follow what the system reports, so try them with `{UNTIL_OPTION}`; or narrow the `observed` distributions to what it does report"),
            ),
            _ => error,
        }
    }

    /// Returns the path summary if the tests missed a collaboration's criterion and there is no goal.
    fn find_diverged_paths(&self) -> Option<&PathSummary> {
        self.paths.as_ref().filter(|_| self.unmet_goal_reason.is_some() && self.goal().is_none())
    }

    /// Formats the counts, as in `10 tests, 61 steps (origin)`.
    pub fn format_counts(&self, origin: &str) -> String {
        format!(
            "{}, {} ({origin})",
            pluralize(self.progress.test_count, "test"),
            pluralize(self.progress.step_count, "step")
        )
    }

    /// Returns the lines that state the guarantee of a `conformance` suite.
    pub fn describe_guarantee(&self) -> Vec<String> {
        let guarantee = self.guarantee.iter();
        guarantee.flat_map(|guarantee| guarantee.describe(self.progress.test_count)).collect()
    }

    /// Returns the object that `--format stats` prints.
    pub fn to_json(&self, model: &Model, sources: &Sources) -> impl serde::Serialize {
        #[derive(serde::Serialize)]
        struct Stats<T> {
            #[serde(flatten)]
            counts: Json,
            uncovered: T,
        }
        let SuiteProgress { test_count, step_count, truncated_count, coverage, .. } =
            &self.progress;
        let mut counts = json!({"seed": self.seed, "tests": test_count, "steps": step_count, "cut": truncated_count});
        if self.progress.empty_count > 0 {
            counts["empty"] = self.progress.empty_count.into();
        }
        for kind in CoverageKind::ALL.into_iter().filter(|&kind| coverage.tracks(kind)) {
            counts[kind.name()] = json!({"covered": coverage.covered_count(kind), "total": coverage.total_count(kind)});
        }
        if let Some(goal) = self.goal() {
            counts["goal"] = json!({"text": goal.text(), "met": self.is_goal_met && self.unmet_goal_reason.is_none()});
        }
        if let Some(paths) = &self.paths {
            let feasible = u64::try_from(&paths.feasible_count)
                .map_or_else(|_| json!(paths.feasible_count.to_string()), Json::from);
            let unmet: Json = paths
                .unmet
                .iter()
                .map(|(item, reason)| build_item_json(*item, reason, model, sources))
                .collect();
            counts["paths"] =
                json!({"feasible": feasible, "exact": paths.is_exact, "unmet": unmet});
            if paths.missing_path_count > 0 {
                counts["paths"]["lacking"] = json!(paths.missing_path_count);
            }
        }
        if let Some(report) = &self.mutation {
            counts["mutation"] = report.to_json(sources);
        }
        if let Some(guarantee) = &self.guarantee {
            counts["conformance"] = guarantee.to_json(*test_count);
        }
        if let Some(unsatisfiable) = &self.progress.unsatisfiable_tests {
            counts["cannot_pass"] = json!(unsatisfiable.test_count);
        }
        if let Some(probability_mass) = self.probability_mass {
            counts["share_of_use"] = json!(probability_mass);
        }
        let build_entries = move |lists_transitions: bool| {
            let items = self.uncovered.iter().filter(move |(item, _)| {
                lists_transitions == (item.kind() == CoverageKind::Transitions)
            });
            items.map(move |(item, reason)| build_item_json(*item, reason, model, sources))
        };
        if build_entries(false).next().is_some() {
            counts["missing"] = build_entries(false).collect();
        }
        Stats { counts, uncovered: LazySequence(build_entries(true)) }
    }
}

impl Coverage<'_> {
    /// Formats as `7/9 transitions (77%)`. The percentage is rounded down, so that 100% means all.
    pub fn format_fraction(&self, kind: CoverageKind) -> String {
        let (covered, total) = (self.covered_count(kind), self.total_count(kind));
        let Some(percent) = (covered * 100).checked_div(total) else {
            return format!("no {} to cover", kind.plural_noun());
        };
        format!(
            "{}/{} {} ({percent}%)",
            format_thousands(covered),
            format_thousands(total),
            kind.plural_noun()
        )
    }

    /// Formats the coverage of each kind that has items, except boundaries, and of each kind that
    /// satisfies `is_requested`.
    pub fn format_fractions(&self, is_requested: impl Fn(CoverageKind) -> bool) -> String {
        let is_default = |kind| kind != CoverageKind::Boundaries && self.total_count(kind) > 0;
        let kinds =
            CoverageKind::ALL.into_iter().filter(|&kind| is_default(kind) || is_requested(kind));
        kinds.map(|kind| self.format_fraction(kind)).collect::<Vec<_>>().join(", ")
    }
}

fn describe_truncated_tests(
    progress: &SuiteProgress,
    profile: &Profile,
    profile_spec: Option<ProfileSpec>,
) -> String {
    let suggestion = match profile_spec {
        Some(
            ProfileSpec::Ch { balance: Some(0.0), .. } | ProfileSpec::Cl { balance: Some(0.0), .. },
        ) => format!("remove `balance=0`, or raise `{MAX_STEPS_OPTION}`"),
        Some(ProfileSpec::Uniform) => {
            format!("try `{PROFILE_OPTION} opt` or `{PROFILE_OPTION} cpp`")
        }
        Some(ProfileSpec::Opt { length: Some(_) }) => format!("raise `{MAX_STEPS_OPTION}`"),
        _ => format!("raise `{MAX_STEPS_OPTION}`, or try `{PROFILE_OPTION} 'opt(length = 1000)'`"),
    };
    let verb = if progress.truncated_count == 1 { "was" } else { "were" };
    format!(
        "under `{}`, {} of {} reached `{MAX_STEPS_OPTION}` and {verb} truncated; {suggestion}",
        profile.name,
        format_thousands(progress.truncated_count),
        pluralize(progress.test_count, "test")
    )
}

fn describe_reason(reason: UnmetGoalReason) -> String {
    match reason {
        UnmetGoalReason::Impossible => "the uncovered items are infeasible".to_owned(),
        UnmetGoalReason::Stalled { step_count } => {
            format!("the last {} made almost no progress", pluralize(step_count, "step"))
        }
        UnmetGoalReason::Exhausted => "the strategy has no more tests".to_owned(),
        UnmetGoalReason::CountReached => {
            format!("the test limit `{COUNT_OPTION}` was reached first")
        }
        UnmetGoalReason::Diverged => "the tests diverged from the plan".to_owned(),
        UnmetGoalReason::Refuted => "the failures show that the reliability is lower".to_owned(),
    }
}

/// Formats up to [`MAX_LISTED_ITEMS`] items, one per line, first those whose reason has a detail.
fn format_uncovered_items(
    mut uncovered: Vec<&(CoverageItem, UncoveredReason)>,
    model: &Model,
    sources: &Sources,
) -> Vec<String> {
    uncovered.sort_by_key(|(_, reason)| reason.detail().is_none());
    let lines = uncovered.iter().take(MAX_LISTED_ITEMS).map(|(item, reason)| {
        let location = sources.format_location(item.span(model));
        let location = location.map(|location| format!(" ({location})")).unwrap_or_default();
        let detail = reason.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let name = item.format_name(model).replace(char::is_control, " ");
        format!("{name}{location}: {}{detail}", reason.name())
    });
    let omission = (uncovered.len() > MAX_LISTED_ITEMS).then(|| {
        let omitted_count = format_thousands(uncovered.len() - MAX_LISTED_ITEMS);
        format!("and {omitted_count} more, which `{FORMAT_OPTION} stats` lists")
    });
    lines.chain(omission).collect()
}

/// A sequence that is serialized without being collected, since a large model can have millions of
/// uncovered items.
struct LazySequence<I>(I);

impl<I: Iterator<Item = Json> + Clone> serde::Serialize for LazySequence<I> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

fn build_item_json(
    item: CoverageItem,
    reason: &UncoveredReason,
    model: &Model,
    sources: &Sources,
) -> Json {
    let mut entry = match item {
        CoverageItem::Transition(id) => json!(model.transition_keys(id)),
        _ => json!({"kind": item.kind().name(), "name": item.format_name(model)}),
    };
    entry["reason"] = reason.name().into();
    if let Some(detail) = reason.detail() {
        entry["detail"] = detail.into();
    }
    if let Some(line) = sources.find_line_number(item.span(model)) {
        entry["line"] = line.into();
    }
    entry
}
