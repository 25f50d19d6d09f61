//! A self-contained HTML report: the verdict, an interactive diagram of the model, and statistics.
//!
//! `analyze` and `generate` compute the numbers; this module only formats them. Everything except
//! the diagram is readable without JavaScript.

mod coverage_index;
mod listing;
mod page_data;
mod requirements;
mod sections;
mod verdict;

use super::label::sanitize_label;
use crate::analyze::compare::{Comparison, Experiment};
use crate::analyze::reliability::{self, Evidence, ReliabilityReport, ResultLocation};
use crate::analyze::statistics::{self, Statistics};
use crate::diagnostic::{Diagnostic, sanitize_control_characters};
use crate::execute::results::ResultLine;
use crate::generate::{GenerationError, Generator, Request, Summary};
use crate::ir::TransitionId;
use crate::source::Sources;
use crate::text::format_name_list;
use coverage_index::{CoverageIndex, EntryBuilder};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};

pub struct HtmlReport<'a> {
    generator: &'a Generator<'a>,
    sources: &'a Sources,
    /// The seed of the generated tests, and of the runs for the coverage curves.
    seed: u64,
    /// A description of where the tests come from.
    test_origin: String,
    coverage_index: CoverageIndex<'a>,
    result_status: ResultStatus,
}

/// The execution results that the verdict is based on.
enum ResultStatus {
    /// The tests were generated but not run. Holds the text of their goal if they do not meet it.
    NotExecuted(Option<String>),
    Executed(Box<Result<ReliabilityReport, Diagnostic>>),
    /// The results failed validation with this error.
    Invalid(Diagnostic),
}

/// The analyses that depend only on the model, not on the tests.
struct ModelAnalysis {
    statistics: Result<Statistics, Diagnostic>,
    /// `None` if the model exceeds [`MAX_DIAGRAM_ELEMENTS`], since the comparison would be too
    /// slow.
    comparison: Option<Result<Comparison, Diagnostic>>,
}

const TEMPLATE: &str = include_str!("assets/page.html");
const STYLE: &str =
    concat!(include_str!("../diagram/diagram.css"), include_str!("assets/page.css"));
const SCRIPT: &str = concat!(
    include_str!("assets/data.js"),
    include_str!("assets/viewport.js"),
    include_str!("assets/color_schemes.js"),
    include_str!("assets/canvas.js"),
    include_str!("assets/details.js"),
    include_str!("assets/stepper.js"),
    include_str!("assets/controls.js"),
);

/// The maximum number of transitions, and of states, for which the report includes the diagram and
/// the coverage curves.
const MAX_DIAGRAM_ELEMENTS: usize = 20_000;
const COVERAGE_CURVE_RUNS: u32 = 5;

impl<'a> HtmlReport<'a> {
    /// Generates the tests of `request` and reports on them without executing them.
    pub fn from_suite(
        generator: &'a Generator<'a>,
        sources: &'a Sources,
        request: &'a Request,
    ) -> Result<(HtmlReport<'a>, Summary<'a>), GenerationError> {
        let (mut entry_builder, mut coverage_index) =
            (EntryBuilder::new(generator.model), CoverageIndex::new(generator.model));
        let mut suite = generator.suite(request);
        while let Some(case) = suite.next_case()? {
            coverage_index.add(entry_builder.build_entry(case, None));
        }
        let summary = suite.finish();
        let unmet_goal = summary.goal().filter(|_| summary.unmet_goal_reason.is_some());
        let report = HtmlReport {
            generator,
            sources,
            seed: request.seed,
            test_origin: format!("tests by the strategy {}", request.strategy.name()),
            coverage_index,
            result_status: ResultStatus::NotExecuted(unmet_goal.map(|goal| goal.text().to_owned())),
        };
        Ok((report, summary))
    }

    /// Reports on the `lines` of one or more result files.
    pub fn from_results<'l>(
        generator: &'a Generator<'a>,
        sources: &'a Sources,
        lines: impl Iterator<Item = (ResultLocation<'l>, ResultLine)>,
        options: &reliability::ReliabilityOptions,
        seed: u64,
    ) -> HtmlReport<'a> {
        let (mut entry_builder, mut coverage_index) =
            (EntryBuilder::new(generator.model), CoverageIndex::new(generator.model));
        let (mut entries, mut files) = (Vec::new(), indexmap::IndexSet::new());
        let lines = lines.inspect(|(location, _)| _ = files.insert(location.file));
        let evidence =
            Evidence::collect(generator, lines, &mut |entry_index, location, record, case| {
                let entry = entry_builder.build_entry(case, Some((record, location)));
                match entries.get_mut(entry_index) {
                    Some(previous_entry) => *previous_entry = entry,
                    None => entries.push(entry),
                }
            });
        let result_status = match evidence {
            Ok(evidence) => {
                entries.sort_by_key(coverage_index::TestEntry::sort_key);
                entries.into_iter().for_each(|entry| coverage_index.add(entry));
                ResultStatus::Executed(Box::new(evidence.assess(generator, options)))
            }
            Err(error) => ResultStatus::Invalid(error),
        };
        HtmlReport {
            generator,
            sources,
            seed,
            test_origin: format!("results from {}", format_name_list(files, "and")),
            coverage_index,
            result_status,
        }
    }

    /// Returns the one-line summary of the verdict.
    pub fn format_headline(&self) -> String {
        verdict::build_headline(self).1
    }

    /// Returns the error if the results are invalid or the reliability analysis failed.
    pub fn results_error(&self) -> Option<&Diagnostic> {
        match &self.result_status {
            ResultStatus::NotExecuted(_) => None,
            ResultStatus::Executed(reliability) => reliability.as_ref().as_ref().err(),
            ResultStatus::Invalid(error) => Some(error),
        }
    }

    pub fn render_html(&self) -> Result<String, Diagnostic> {
        let analysis = self.analyze_model();
        let context = context! {
            name => sanitize_label(&self.generator.model.name),
            provenance => self.format_provenance(),
            has_results => self.has_results(),
            verdict => Serde(verdict::build_verdict_section(self, &analysis)),
            data => self.is_within_diagram_limit().then(|| page_data::serialize_page_data(self, &analysis)),
            omission_note => coverage_index::format_omission_note(&self.coverage_index),
            failures => Serde(sections::build_failures_section(self)),
            reliability => Serde(sections::build_reliability_section(self)),
            requirements => Serde(requirements::build_requirements_table(self)),
            coverage => Serde(sections::build_coverage_section(self, &analysis)),
            curves => Serde(sections::build_curves_section(&analysis)),
            statistics => Serde(sections::build_statistics_section(self, &analysis)),
            style => STYLE,
            script => SCRIPT,
        };
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        // The `.html` extension of the template name enables auto-escaping.
        templates
            .render_named_str("page.html", TEMPLATE, context)
            .map_err(|error| Diagnostic::error(format!("cannot render the report: {error}")))
    }

    fn analyze_model(&self) -> ModelAnalysis {
        let model = self.generator.model;
        let experiment = Experiment {
            seed: self.seed,
            run_count: Some(COVERAGE_CURVE_RUNS),
            step_limit: Some((200 * model.transitions.len() as u64).clamp(20_000, 1_000_000)),
            extra_profiles: Vec::from_iter(crate::check::parse_profile_spec(
                model,
                &self.generator.profile.name,
            )),
        };
        ModelAnalysis {
            statistics: statistics::compute_statistics(
                self.generator,
                &statistics::StatisticsOptions::default(),
            ),
            comparison: self
                .is_within_diagram_limit()
                .then(|| Comparison::new(model, &experiment, &mut |_| {})),
        }
    }

    /// Returns the name of a transition. The line number is added for a fork branch or a
    /// conditional transition, whose name may not be unique.
    fn format_transition_name(&self, id: TransitionId) -> String {
        let model = self.generator.model;
        let (name, choice) = (model.transition_name(id), &model[model[id].choice]);
        match self.sources.find_line_number(model[id].span) {
            Some(line) if choice.is_fork || choice.is_conditional() => {
                format!("{name} (line {line})")
            }
            _ => name,
        }
    }

    fn has_results(&self) -> bool {
        matches!(self.result_status, ResultStatus::Executed(_))
    }

    fn is_within_diagram_limit(&self) -> bool {
        let model = self.generator.model;
        model.transitions.len().max(model.states.len()) <= MAX_DIAGRAM_ELEMENTS
    }

    fn format_provenance(&self) -> String {
        let Generator { model, profile, .. } = self.generator;
        let file = self.sources.files().first().map(|file| file.path.display());
        let text = format!(
            "Made by mtl {} from {} (model {}), with the profile {} ({}), the seed {} and {}.",
            env!("CARGO_PKG_VERSION"),
            file.map_or(String::new(), |file| file.to_string()),
            model.compute_fingerprint(),
            profile.name,
            profile.compute_fingerprint(model),
            self.seed,
            self.test_origin,
        );
        sanitize_control_characters(&text)
    }
}

/// Formats the message, notes and hints of `diagnostic`, one per line.
fn format_diagnostic(diagnostic: &Diagnostic) -> String {
    let hints = diagnostic.hints.iter().map(|hint| format!("hint: {hint}"));
    let lines = [diagnostic.message.clone()].into_iter().chain(diagnostic.notes.iter().cloned());
    let lines: Vec<String> = lines.chain(hints).map(|line| sanitize_label(&line)).collect();
    lines.join("\n")
}
