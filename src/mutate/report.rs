//! The result of mutation analysis, as text, diagnostics and JSON.

use super::exchange_graph::ExchangeGraph;
use super::kill_search::search_from_origin;
use super::mutant::{Mutant, MutantStatus, MutationOperator};
use super::score::Scorer;
use crate::diagnostic::{Diagnostic, sanitize_control_characters};
use crate::ir::VariableRole;
use crate::source::{Sources, Span};
use crate::text::{format_thousands, pluralize};
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;

/// The work limits for listing all the exchanges of a model, and for all the searches over them.
pub(crate) const ENUMERATION_BUDGET: u64 = 200_000;
pub(crate) const SEARCH_BUDGET: u64 = 3_000_000;

/// The maximum number of mutants that one diagnostic describes.
const MAX_NOTES: usize = 4;
/// The maximum number of survivors in the summary of a suite.
const MAX_SUMMARY_SURVIVORS: usize = 10;

#[derive(Clone, Debug)]
pub struct MutationReport {
    /// Sorted by position in the source.
    pub mutants: Vec<(Mutant, MutantStatus)>,
    /// The number of mutants of the model. If it exceeds `mutants.len()`, those are a uniform
    /// sample.
    pub total_count: u64,
    /// The number of tests of which only a prefix was scored, because the unmutated model exceeded
    /// a limit or needed an observed value that the test lacks.
    pub unfinished_test_count: u64,
    pub has_outputs: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct StatusCounts {
    pub killed: u64,
    pub survived: u64,
    pub equivalent: u64,
    pub nondeterministic: u64,
}

impl Scorer<'_> {
    /// Decides, for the survivors, whether any test kills them. That is possible only if all the
    /// model's exchanges can be listed.
    pub fn classify_survivors(&mut self) {
        if self.statuses.contains(&MutantStatus::Undecided) {
            let context = self.mutants.create_search_context();
            let mut graph = ExchangeGraph::new(self.mutants, &context, false);
            if graph.expand_breadth_first(ENUMERATION_BUDGET) {
                search_from_origin(&mut graph, self, usize::MAX, SEARCH_BUDGET);
            }
        }
    }

    pub fn build_report(&self) -> MutationReport {
        let statuses = self.statuses.iter().copied();
        let mut mutants: Vec<_> = self.mutants.mutants().iter().cloned().zip(statuses).collect();
        mutants.sort_by_key(|(mutant, _)| mutant.span);
        let mut variables = self.mutants.reference.model().variables.iter();
        MutationReport {
            mutants,
            total_count: self.mutants.schema.total_count,
            unfinished_test_count: self.unfinished_test_count,
            has_outputs: variables.any(|variable| variable.role == VariableRole::Output),
        }
    }
}

impl StatusCounts {
    /// Returns `killed / (killed + survived)`, or `None` if both counts are 0.
    pub fn compute_score(self) -> Option<f64> {
        let count = self.killed + self.survived;
        (count > 0).then(|| self.killed as f64 / count as f64)
    }

    /// Formats the score, rounded down so that 100% means no survivors. Returns `-` for no score.
    pub fn format_score(self) -> String {
        match (self.killed * 1000).checked_div(self.killed + self.survived) {
            Some(permille) => format!("{}%", permille as f64 / 10.0),
            None => "-".to_owned(),
        }
    }

    fn to_json(self) -> Json {
        let mut counts = json!(self);
        counts["score"] = json!(self.compute_score());
        counts
    }
}

impl MutationReport {
    /// Counts the mutants of `operator`, or all if it is `None`.
    pub fn count_statuses(&self, operator: Option<MutationOperator>) -> StatusCounts {
        let mut counts = StatusCounts::default();
        for (mutant, status) in &self.mutants {
            *match status {
                MutantStatus::Killed => &mut counts.killed,
                MutantStatus::Equivalent => &mut counts.equivalent,
                MutantStatus::Nondeterministic => &mut counts.nondeterministic,
                _ => &mut counts.survived,
            } += u64::from(operator.is_none_or(|operator| operator == mutant.operator()));
        }
        counts
    }

    /// Formats as `killed 9 of 10 mutants (90%), apart from 2 that no test can kill`.
    pub fn format_headline(&self) -> String {
        let counts = self.count_statuses(None);
        let mut headline = match counts.killed + counts.survived {
            0 => "no mutants to kill".to_owned(),
            count => {
                let (killed, score) = (format_thousands(counts.killed), counts.format_score());
                format!("killed {killed} of {} ({score})", pluralize(count, "mutant"))
            }
        };
        if let count @ 1.. = counts.equivalent + counts.nondeterministic {
            headline += &format!(", apart from {} that no test can kill", format_thousands(count));
        }
        headline
    }

    /// Formats the counts of each operator that has mutants, and their totals.
    pub fn format_table(&self) -> String {
        let format_row = |name: &str, [killed, survived, unkillable, score]: [String; 4]| {
            format!("{name:<10} {killed:>9} {survived:>9} {unkillable:>11} {score:>6}\n")
        };
        let mut table =
            format_row("operator", ["killed", "survived", "unkillable", "score"].map(String::from));
        for operator in MutationOperator::ALL.map(Some).into_iter().chain([None]) {
            let counts = self.count_statuses(operator);
            if counts != StatusCounts::default() || operator.is_none() {
                let [killed, survived, unkillable] =
                    [counts.killed, counts.survived, counts.equivalent + counts.nondeterministic]
                        .map(format_thousands);
                let name = operator.map_or("total", MutationOperator::name);
                table += &format_row(name, [killed, survived, unkillable, counts.format_score()]);
            }
        }
        table
    }

    /// Returns a line for each mutant that no test can kill.
    pub fn describe_unkillable_mutants(&self, sources: &Sources) -> Vec<String> {
        self.describe_mutants(sources, MutantStatus::is_unkillable).collect()
    }

    /// Returns the headline, and a line for each of the first survivors.
    pub fn list_summary_lines(&self, sources: &Sources) -> Vec<String> {
        let survivors =
            self.describe_mutants(sources, MutantStatus::is_survivor).take(MAX_SUMMARY_SURVIVORS);
        let mut lines = vec![self.format_headline()];
        lines.extend(survivors.map(|line| format!("  {line}")));
        if let count @ 1.. =
            self.count_statuses(None).survived.saturating_sub(MAX_SUMMARY_SURVIVORS as u64)
        {
            lines.push(format!("  and {} more, which `mtl mutate` shows", format_thousands(count)));
        }
        lines
    }

    fn describe_mutants(
        &self,
        sources: &Sources,
        is_listed: fn(MutantStatus) -> bool,
    ) -> impl Iterator<Item = String> {
        self.mutants.iter().filter(move |(_, status)| is_listed(*status)).map(|(mutant, status)| {
            let location = sources.format_location(mutant.span).unwrap_or_default();
            sanitize_control_characters(&format!(
                "{location}: {}",
                describe_mutant(mutant, *status)
            ))
            .to_string()
        })
    }

    /// Returns the warnings that qualify the score.
    pub fn list_warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        if !self.has_outputs {
            warnings.push(
                Diagnostic::warning("the model has no outputs, so only a refused event kills a mutant")
                    .note("the score holds only if the adapter replies with `error` to an event that the system cannot take")
                    .hint("declare an `output`, and assign it in the actions"),
            );
        }
        if self.total_count > self.mutants.len() as u64 {
            let (sampled, total) =
                (format_thousands(self.mutants.len()), format_thousands(self.total_count));
            warnings.push(Diagnostic::warning(format!(
                "the score is that of a uniform sample: {sampled} of the model's {total} mutants"
            )));
        }
        if self.unfinished_test_count > 0 {
            let tests = pluralize(self.unfinished_test_count, "test");
            warnings.push(
                Diagnostic::warning(format!("the score omits the last steps of {tests}, and may be too low"))
                    .note("the model has too many paths that take their messages, or one that needs an observed value that they lack"),
            );
        }
        warnings
    }

    /// Returns one diagnostic for each construct of the source that has survivors.
    pub fn list_survivor_diagnostics(&self) -> Vec<Diagnostic> {
        let mut groups = BTreeMap::<Span, Vec<String>>::new();
        for (mutant, status) in self.mutants.iter().filter(|(_, status)| status.is_survivor()) {
            groups.entry(mutant.span).or_default().push(describe_mutant(mutant, *status));
        }
        let build_diagnostic = |(span, descriptions): (Span, Vec<String>)| {
            let verb = if descriptions.len() == 1 { "survives" } else { "survive" };
            let message = format!("{} {verb}", pluralize(descriptions.len(), "mutant"));
            let mut diagnostic = Diagnostic::warning(message).label(span, &descriptions[0]);
            diagnostic.notes.extend(descriptions[1..].iter().take(MAX_NOTES - 1).cloned());
            if let count @ 1.. = descriptions.len().saturating_sub(MAX_NOTES) {
                diagnostic.notes.push(format!("and {} more", format_thousands(count)));
            }
            diagnostic
        };
        groups.into_iter().map(build_diagnostic).collect()
    }

    /// Returns the counts in total and by operator, and every mutant that is not killed.
    pub fn to_json(&self, sources: &Sources) -> Json {
        let list_mutants = |is_listed: fn(MutantStatus) -> bool| -> Json {
            let mutants = self.mutants.iter().filter(|(_, status)| is_listed(*status));
            mutants.map(|(mutant, status)| build_mutant_json(mutant, *status, sources)).collect()
        };
        let operators = MutationOperator::ALL
            .map(|operator| (operator.name(), self.count_statuses(Some(operator)).to_json()));
        let mut report = self.count_statuses(None).to_json();
        report["mutants"] = json!(self.total_count);
        report["sampled"] = json!(self.mutants.len());
        report["unfinished_tests"] = json!(self.unfinished_test_count);
        report["operators"] = operators.into_iter().collect();
        report["survivors"] = list_mutants(MutantStatus::is_survivor);
        report["unkillable"] = list_mutants(MutantStatus::is_unkillable);
        report
    }
}

fn describe_mutant(mutant: &Mutant, status: MutantStatus) -> String {
    let remark = match status {
        MutantStatus::ConditionallyKilled => " (killed only for some observed values)",
        MutantStatus::Undecided => " (not known to be killable)",
        MutantStatus::Equivalent => " (equivalent)",
        MutantStatus::Nondeterministic => " (nondeterministic)",
        MutantStatus::Killed | MutantStatus::Killable => "",
    };
    format!("{}{remark}", mutant.description)
}

fn build_mutant_json(mutant: &Mutant, status: MutantStatus, sources: &Sources) -> Json {
    json!({
        "operator": mutant.operator().name(),
        "status": status.name(),
        "file": sources.file_of(mutant.span).map(|file| file.path.to_string_lossy()),
        "line": sources.find_line_number(mutant.span),
        "source": sources.text(mutant.span),
        "description": mutant.description,
    })
}
