//! Selects the clock of a log: decides whether its times are durations, and infers their unit by
//! maximum likelihood on a sample of the cases.

use super::beam_search::BeamSearch;
use super::clock::{LogClock, build_observations, compute_gaps, list_waits};
use super::graph::StepGraph;
use super::log::time_column::{NANOSECONDS_PER_SECOND, TimeUnit};
use super::log::{LogEntry, UsageLog};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::TIME_UNIT_OPTION;
use rustc_hash::FxHashSet;

/// The number of cases, and of lines in each, on which a unit is evaluated.
const MAX_UNIT_SAMPLE_SIZE: usize = 50;
/// An inferred unit must exceed the log-likelihood of every other unit by this much.
const MIN_LOG_LIKELIHOOD_RATIO: f64 = 5.0;

impl LogClock {
    /// Returns the clock of `log`, or `None` if its times are used only to order the events.
    /// `is_required` means that the model's guards read the clock, so that a unit which cannot be
    /// inferred is an error.
    pub fn select(
        graph: &mut StepGraph,
        log: &UsageLog,
        cases: &[Vec<LogEntry>],
        is_required: bool,
    ) -> Result<Option<LogClock>, Diagnostic> {
        let model = graph.model();
        let lacks_unit = log.time_formats.iter().any(|format| format.lacks_unit);
        if list_waits(model).next().is_none()
            || log.times.is_empty()
            || log.time_unit.is_some_and(|unit| unit.nanoseconds == 0)
            || lacks_unit && has_sequence_numbers(log, cases)
        {
            return Ok(None);
        }
        if is_required && !lacks_unit {
            return Ok(Some(LogClock::new(model, log, cases, None)));
        }
        let sample = select_sample(graph, log, cases, lacks_unit);
        let Some(first_case) = sample.first() else {
            return Ok(None);
        };
        let units = if lacks_unit { TimeUnit::list_all().map(Some).collect() } else { vec![None] };
        let candidates: Vec<(LogClock, Vec<Option<f64>>)> = units
            .into_iter()
            .filter_map(|unit| {
                let clock = LogClock::new(model, log, cases, unit);
                let scores = clock.score_cases(graph, log, &sample)?;
                Some((clock, scores))
            })
            .collect();
        let is_common: Vec<bool> = (0..sample.len())
            .map(|index| candidates.iter().all(|(_, scores)| scores[index].is_some()))
            .collect();
        let mut totals: Vec<(LogClock, f64)> = candidates
            .into_iter()
            .map(|(clock, scores)| {
                let common = scores.iter().zip(&is_common).filter(|(_, is_common)| **is_common);
                (clock, common.filter_map(|(score, _)| *score).sum())
            })
            .collect();
        totals.sort_by(|a, b| a.1.total_cmp(&b.1));
        let is_decisive = |best: f64, totals: &[(LogClock, f64)]| {
            totals.last().is_none_or(|(_, second)| best - second >= MIN_LOG_LIKELIHOOD_RATIO)
        };
        match totals.pop() {
            Some((clock, best)) if is_decisive(best, &totals) => Ok(Some(clock)),
            _ if is_required => {
                let entry =
                    first_case.iter().rfind(|entry| entry.time.is_some()).unwrap_or(&first_case[0]);
                Err(Diagnostic::error(format!(
                    "{}:{}: the unit of the time `{}` is unknown, and the model reads `now`",
                    log.files[entry.file_index],
                    entry.line,
                    entry.time.unwrap_or(0) as f64 / 1e9
                ))
                .hint(format!("give it with `{TIME_UNIT_OPTION} s`, `ms` or another unit; `{TIME_UNIT_OPTION} none` uses only the order")))
            }
            _ => Ok(None),
        }
    }

    /// Returns the log-likelihood of each case, with `None` for a case whose times the model's
    /// waits cannot produce. The whole result is `None` if more than a fifth of `sample` has none.
    fn score_cases(
        &self,
        graph: &mut StepGraph,
        log: &UsageLog,
        sample: &[Vec<LogEntry>],
    ) -> Option<Vec<Option<f64>>> {
        let (mut scores, mut failure_count) = (Vec::new(), 0);
        for case in sample {
            let observations = build_observations(log, case, Some(self));
            let alignment = BeamSearch::run_once(graph, &observations, Some(self));
            let is_exact = alignment.event_count == case.len() && !alignment.has_forced_time;
            failure_count += usize::from(!is_exact);
            if 5 * failure_count > sample.len() {
                return None;
            }
            scores.push(is_exact.then_some(alignment.log_likelihood));
        }
        Some(scores)
    }
}

/// Returns the first lines of some cases in which time passes, and whose events the model explains.
fn select_sample(
    graph: &mut StepGraph,
    log: &UsageLog,
    cases: &[Vec<LogEntry>],
    lacks_unit: bool,
) -> Vec<Vec<LogEntry>> {
    let prefixes = cases.iter().filter_map(|case| {
        let file = case
            .iter()
            .find(|entry| log.time_formats[entry.file_index].lacks_unit == lacks_unit)?
            .file_index;
        let entries = case.iter().filter(|entry| entry.file_index == file);
        Some(entries.take(MAX_UNIT_SAMPLE_SIZE).copied().collect::<Vec<_>>())
    });
    prefixes
        .filter(|case| compute_gaps(log, case, None).any(|gap| gap > Some(0)))
        .take(20 * MAX_UNIT_SAMPLE_SIZE)
        .filter(|case| {
            BeamSearch::run_once(graph, &build_observations(log, case, None), None).event_count
                == case.len()
        })
        .take(MAX_UNIT_SAMPLE_SIZE)
        .collect()
}

/// Returns `true` if the times are sequence numbers of the lines of each case, or of the whole log.
fn has_sequence_numbers(log: &UsageLog, cases: &[Vec<LogEntry>]) -> bool {
    let mut gaps = cases.iter().flat_map(|case| compute_gaps(log, case, None)).flatten();
    let times = || cases.iter().flatten().filter_map(|entry| entry.time);
    let span = times().max().unwrap_or(0) - times().min().unwrap_or(0);
    let mut seen = FxHashSet::default();
    gaps.all(|gap| gap == NANOSECONDS_PER_SECOND)
        || span / NANOSECONDS_PER_SECOND < times().count() as i128
            && times().all(|time| time % NANOSECONDS_PER_SECOND == 0 && seen.insert(time))
}
