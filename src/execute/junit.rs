//! Writes JUnit XML for CI servers. A failed test gets a `failure` element, and an inconclusive
//! test an `error` element.

use super::TestResult;
use super::report::format_steps;
use super::results::Verdict;
use crate::diagnostic::render;
use crate::export::Provenance;
use crate::generate::{Request, TestFilter};
use crate::ir::{Model, Profile};
use crate::source::Sources;
use crate::text::escape_xml;
use rustc_hash::FxHashMap;

pub struct JunitReport<'m> {
    model: &'m Model,
    sources: &'m Sources,
    campaign: Provenance,
    filter: TestFilter,
    /// The file of `--saved`.
    saved_path: Option<String>,
    /// The start time of the campaign, in ISO 8601.
    timestamp: String,
    /// How often each name of a saved test has occurred. Generated tests have distinct ids.
    name_counts: FxHashMap<String, u64>,
    test_cases_xml: String,
    test_count: u64,
    failure_count: u64,
    error_count: u64,
    total_seconds: f64,
}

impl<'m> JunitReport<'m> {
    pub fn new(
        model: &'m Model,
        sources: &'m Sources,
        profile: &Profile,
        request: &Request,
        saved_path: Option<String>,
        timestamp: String,
    ) -> JunitReport<'m> {
        JunitReport {
            model,
            sources,
            campaign: Provenance::new(model, profile, request),
            filter: request.selection,
            saved_path,
            timestamp,
            name_counts: FxHashMap::default(),
            test_cases_xml: String::new(),
            test_count: 0,
            failure_count: 0,
            error_count: 0,
            total_seconds: 0.0,
        }
    }

    /// Adds a test case. `format_replay_command` returns the command that reruns the test.
    pub fn add_result(
        &mut self,
        result: &TestResult,
        format_replay_command: impl FnOnce() -> String,
    ) {
        let case = &result.case;
        let name = self.build_test_name(result);
        let failure_element = result.failure.as_ref().map(|failure| {
            let details = format!(
                "{}\n{}\nreplay it with: {}\n",
                render(&failure.to_diagnostic(), self.sources, false),
                format_steps(self.model, case, failure.step_number),
                format_replay_command()
            );
            self.record_failure_element(
                failure.verdict,
                failure.kind.name(),
                &failure.format_message(),
                &details,
            )
        });
        self.add_case(&name, result.duration.as_secs_f64(), failure_element);
    }

    /// Adds an error of the campaign itself as a test case, so that the report does not show
    /// success.
    pub fn add_error(&mut self, message: &str) {
        let failure_element =
            self.record_failure_element(Verdict::Inconclusive, "campaign", message, "");
        let filter_suffix = match self.filter {
            TestFilter::All => String::new(),
            TestFilter::Only(id) => format!(", only {id}"),
            TestFilter::Shard { first: shard_number, stride: shard_count } => {
                format!(", shard {shard_number}/{shard_count}")
            }
        };
        let name = match &self.saved_path {
            Some(path) => format!("campaign (from {path}{filter_suffix})"),
            None => format!("campaign ({}{filter_suffix})", self.describe_origin(&self.campaign)),
        };
        self.add_case(&name, 0.0, Some(failure_element));
    }

    pub fn to_xml(&self) -> String {
        let totals = format!(
            r#"name="{}" tests="{}" failures="{}" errors="{}" time="{:.3}""#,
            escape_xml(&self.model.name),
            self.test_count,
            self.failure_count,
            self.error_count,
            self.total_seconds
        );
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  \
             <testsuite {totals} skipped=\"0\" timestamp=\"{}\">\n    \
             <properties>\n{}    </properties>\n{}  </testsuite>\n</testsuites>\n",
            self.timestamp,
            self.format_properties(),
            self.test_cases_xml
        )
    }

    /// Builds a name that fully identifies the test, since CI servers merge test cases of the same
    /// name, even across files.
    fn build_test_name(&mut self, result: &TestResult) -> String {
        let use_case = self.model[result.case.test.root()].use_case.as_ref();
        let use_case = use_case.map_or(String::new(), |use_case| format!(": {}", use_case.name));
        let origin = self.describe_origin(result.provenance.as_deref().unwrap_or(&self.campaign));
        let name = format!("test {}{use_case} ({origin})", result.case.id);
        if result.provenance.is_none() {
            return name;
        }
        let occurrence_count = self.name_counts.entry(name.clone()).or_default();
        *occurrence_count += 1;
        match *occurrence_count {
            1 => name,
            occurrence => format!("{name} #{occurrence}"),
        }
    }

    /// Formats `provenance`, as in `random, profile default, seed 1`.
    fn describe_origin(&self, provenance: &Provenance) -> String {
        // Only a random walk is independent of its campaign's goal.
        let is_random = matches!(provenance.strategy.as_deref(), Some("random" | "fuzz"));
        let goal = provenance.until.as_ref().filter(|_| !is_random);
        let parts = [
            provenance.strategy.clone(),
            goal.map(|goal| format!("until {goal}")),
            provenance.profile.as_ref().map(|profile| format!("profile {profile}")),
            provenance.seed.map(|seed| format!("seed {seed}")),
        ];
        let mut parts: Vec<String> = parts.into_iter().flatten().collect();
        if provenance.seed.is_none() {
            parts.extend(self.saved_path.iter().map(|path| format!("from {path}")));
        }
        parts.join(", ")
    }

    fn format_properties(&self) -> String {
        let campaign = &self.campaign;
        let mut properties = vec![("model_hash", campaign.model.clone())];
        if self.saved_path.is_some() {
            // Each saved test has its own seed, profile and strategy, which its name gives.
            properties.push(("saved", self.saved_path.clone()));
        } else {
            properties.extend([
                ("seed", campaign.seed.map(|seed| seed.to_string())),
                ("profile", campaign.profile.clone()),
                ("strategy", campaign.strategy.clone()),
                ("until", campaign.until.clone()),
            ]);
        }
        let lines = properties.into_iter().filter_map(|(name, value)| {
            let value = escape_xml(&value?);
            Some(format!("      <property name=\"{name}\" value=\"{value}\"/>\n"))
        });
        lines.collect()
    }

    /// Counts a failure or an error, and returns its XML element.
    fn record_failure_element(
        &mut self,
        verdict: Verdict,
        kind: &str,
        message: &str,
        details: &str,
    ) -> String {
        let (element, counter) = match verdict {
            Verdict::Fail => ("failure", &mut self.failure_count),
            _ => ("error", &mut self.error_count),
        };
        *counter += 1;
        // In an attribute, a line break would be read back as a space.
        let (message, details) = (escape_xml(message).replace('\n', "&#10;"), escape_xml(details));
        format!(r#"<{element} type="{kind}" message="{message}">{details}</{element}>"#)
    }

    fn add_case(&mut self, name: &str, seconds: f64, failure_element: Option<String>) {
        self.test_count += 1;
        self.total_seconds += seconds;
        let (class_name, name) = (escape_xml(&self.model.name), escape_xml(name));
        self.test_cases_xml +=
            &format!(r#"    <testcase classname="{class_name}" name="{name}" time="{seconds:.3}""#);
        self.test_cases_xml += &match failure_element {
            Some(failure_element) => format!(">\n      {failure_element}\n    </testcase>\n"),
            None => "/>\n".to_owned(),
        };
    }
}
