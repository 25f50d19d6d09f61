//! The format of a results file: one saved test per line, with its verdict.
//!
//! The record of a test that did not pass holds its steps up to the failure: the failed step, and
//! the steps without an event or a delay that were executed before its reply was compared. Reruns
//! for shrinking are never written.

pub(super) mod regenerate;
pub(crate) mod staleness;

use crate::diagnostic::Diagnostic;
use crate::export::saved_test::SavedTest;
use crate::ir::{Model, Type};
use crate::text::pluralize;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value as Json, json};
use std::fmt;

/// The strategy name of a planned test that diverged from its plan.
pub const ADAPTED_STRATEGY: &str = "adapted";
/// The strategy name of a test that was built manually, or for another version of the model.
pub const MANUAL_STRATEGY: &str = "manual";

#[derive(Clone, Debug)]
pub struct ResultRecord {
    pub test: SavedTest,
    /// `None` for a test that was saved and never run.
    pub verdict: Option<Verdict>,
    /// The 1-based step number. `mtl test` writes it for every test that did not pass.
    pub failed_step: Option<usize>,
    pub failure: Option<FailureRecord>,
    /// `None` in format version 1.
    pub campaign: Option<CampaignRecord>,
    /// `None` in format version 1.
    pub compared: Option<ComparisonCounts>,
}

/// The campaign that a test was run in. It tells a reader which other results must be present, and
/// how their number was decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CampaignRecord {
    /// The maximum test id over all shards. A sequential campaign has it on its last line only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// `[I, N]` of `--shard I/N`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// `Some` only for a sequential campaign: one with the goal `reliability >= R`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// `Some` only for the strategy `conformance`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_states: Option<i32>,
    /// Whether the test was selected with `--only`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only: bool,
    /// Whether the tests came from `--saved`. `count` is then the maximum id of this shard alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub saved: bool,
    /// Whether the test was saved with the strategy `random`, and is now `manual` or `adapted`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_random: bool,
    /// The `within` of each output that has one.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub tolerances: Map<String, Json>,
}

/// The number of comparisons that the oracle made on the system's replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ComparisonCounts {
    /// The number of compared outputs, and of evaluated conditions on observed values.
    pub values: u64,
    pub states: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    /// The test harness failed, so the test is no evidence about the system. It never counts as a
    /// pass.
    Inconclusive,
}

/// The serialized reason why a test did not pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailureRecord {
    /// `output`, `state`, `expect`, `error`, `timeout` and so on.
    pub kind: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual: Option<Json>,
}

/// A non-blank line of a file of results or saved tests.
#[derive(Clone, Debug)]
pub enum ResultLine {
    Record(Box<ResultRecord>),
    /// An incomplete line, as when a campaign was killed while writing. Later campaigns may have
    /// appended complete lines after it. If the line includes its verdict, the field is the record
    /// without steps, in which any verdict other than `Fail` becomes `Inconclusive`.
    Truncated(Option<Box<ResultRecord>>),
    Invalid(Box<Diagnostic>),
}

#[derive(Default, Deserialize)]
struct VerdictFields {
    verdict: Option<Verdict>,
    failed_step: Option<usize>,
    failure: Option<FailureRecord>,
    campaign: Option<CampaignRecord>,
    compared: Option<ComparisonCounts>,
}

/// Parses the non-blank lines of a file of results or saved tests. Yields each with its 1-based
/// line number.
pub fn parse_lines(text: &str) -> impl Iterator<Item = (usize, ResultLine)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines).filter_map(|(line_number, line)| Some((line_number, ResultLine::parse(line)?)))
}

impl ResultLine {
    /// Returns `None` for a blank line.
    pub fn parse(line: &str) -> Option<ResultLine> {
        // In concatenated files, a byte order mark may start any line.
        let line = line.trim_start_matches('\u{FEFF}').trim();
        (!line.is_empty()).then(|| match ResultRecord::parse(line) {
            Ok(record) => ResultLine::Record(Box::new(record)),
            Err(_) if is_truncated(line) => {
                ResultLine::Truncated(parse_truncated(line).map(Box::new))
            }
            Err(diagnostic) => ResultLine::Invalid(Box::new(diagnostic)),
        })
    }
}

impl ResultRecord {
    /// Returns the 1-based number of the step at which a test of `step_count` steps stopped.
    pub fn last_step_number(&self, step_count: usize) -> usize {
        self.failed_step.unwrap_or(step_count).max(1).min(step_count)
    }

    pub fn parse(line: &str) -> Result<ResultRecord, Diagnostic> {
        let test = SavedTest::parse(line)?;
        let is_step_list = line.trim_start().starts_with('[');
        let verdict_fields =
            if is_step_list { Ok(VerdictFields::default()) } else { serde_json::from_str(line) };
        let verdict_fields = verdict_fields
            .map_err(|error| Diagnostic::error(format!("this is not a test's result: {error}")))?;
        Ok(ResultRecord {
            test,
            verdict: verdict_fields.verdict,
            failed_step: verdict_fields.failed_step,
            failure: verdict_fields.failure,
            campaign: verdict_fields.campaign,
            compared: verdict_fields.compared,
        })
    }
}

impl ComparisonCounts {
    pub fn add(&mut self, other: ComparisonCounts) {
        self.values = self.values.saturating_add(other.values);
        self.states = self.states.saturating_add(other.states);
    }

    pub fn is_zero(self) -> bool {
        self == ComparisonCounts::default()
    }
}

/// Formats the counts, as in `12 values and 3 states`.
impl fmt::Display for ComparisonCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_zero() {
            return f.write_str(
                "no value and no state, so a pass shows only that the adapter reported no error",
            );
        }
        let (values, states) = (pluralize(self.values, "value"), pluralize(self.states, "state"));
        write!(f, "{values} and {states}")
    }
}

/// Returns the tolerance of each output that has one, as [`CampaignRecord::tolerances`] holds them.
pub(super) fn list_tolerances(model: &Model) -> Map<String, Json> {
    let tolerances = model.variables.iter().filter_map(|variable| {
        let tolerance = variable.tolerance.as_ref()?.display(&Type::Unknown);
        Some((variable.name.to_string(), json!(tolerance)))
    });
    tolerances.collect()
}

/// Collects the entries of an object up to a syntax error.
struct PartialObject<'a>(&'a mut Map<String, Json>);

impl<'de> Visitor<'de> for PartialObject<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.0.insert(key, value);
        }
        Ok(())
    }
}

fn parse_truncated(line: &str) -> Option<ResultRecord> {
    let mut object = Map::new();
    let mut deserializer = serde_json::Deserializer::from_str(line);
    // The error is the truncation itself.
    drop(deserializer.deserialize_map(PartialObject(&mut object)));
    if object.get("verdict")? != "fail" {
        object.insert("verdict".into(), json!(Verdict::Inconclusive));
    }
    object.insert("steps".into(), json!([]));
    ResultRecord::parse(&Json::Object(object).to_string()).ok()
}

/// Returns `true` if `line` is an incomplete prefix of a line that `mtl` wrote.
fn is_truncated(line: &str) -> bool {
    const LINE_PREFIX: &str = "{\"id\":";
    let ends_early = || serde_json::from_str::<Json>(line).is_err_and(|error| error.is_eof());
    (line.starts_with(LINE_PREFIX) || LINE_PREFIX.starts_with(line) && line != "{") && ends_early()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED_RECORD: &str = r#"{"id":3,"verdict":"fail","failed_step":1,"failure":{"kind":"error","message":"no"},"steps":[{"inputs":{"x":-1.5e3,"y":null}}]}"#;

    #[test]
    fn parse_failed_record_reads_verdict() {
        let record = ResultRecord::parse(FAILED_RECORD).unwrap();
        assert_eq!(
            (record.test.id, record.verdict, record.failed_step),
            (Some(3), Some(Verdict::Fail), Some(1))
        );
        assert_eq!(record.failure.unwrap().kind, "error");
        assert!(ResultRecord::parse(r#"{"verdict":"passed","steps":[]}"#).is_err());
    }

    #[test]
    fn parse_any_prefix_is_truncated() {
        for end in 2..FAILED_RECORD.len() {
            let line = ResultLine::parse(&FAILED_RECORD[..end]);
            let Some(ResultLine::Truncated(record)) = line else {
                panic!("{}", &FAILED_RECORD[..end]);
            };
            let expected = FAILED_RECORD[..end].contains(r#""fail""#).then_some(Verdict::Fail);
            assert_eq!(record.and_then(|record| record.verdict), expected);
        }
    }

    #[test]
    fn parse_lines_mixed_line_endings_keeps_numbering() {
        let text = format!("{FAILED_RECORD}\r\n\r\n{FAILED_RECORD}\r{FAILED_RECORD}\nrubbish");
        let lines = parse_lines(&text)
            .map(|(line_number, line)| (line_number, matches!(line, ResultLine::Record(_))));
        let expected = [(1, true), (3, true), (4, true), (5, false)];
        assert_eq!(lines.collect::<Vec<_>>(), expected);
    }
}
