//! Relates the times of a log to the model's clock.

use super::log::time_column::{NANOSECONDS_PER_DAY, NANOSECONDS_PER_SECOND, TimeUnit};
use super::log::{LogEntry, UsageLog};
use crate::ir::*;

/// One line of a case, reduced to the data that the search uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TimedObservation {
    pub observation_id: u32,
    /// The microseconds since the previous line, if they are known.
    pub gap: Option<i64>,
}

pub struct LogClock {
    /// The unit of the files that state none. `None` if there are no such files.
    pub inferred_unit: Option<TimeUnit>,
    /// The microseconds to which the logged times are rounded. It may be less than 1.
    pub resolution: f64,
    /// The model's clock matches a logged time if they differ by fewer microseconds than this.
    pub tolerance: i64,
    /// The microseconds that up to two constant waits can total, including 0. Truncated to
    /// `MAX_CONSTANT_WAITS` entries.
    pub constant_waits: Vec<i64>,
}

const MAX_CONSTANT_WAITS: usize = 32;

pub fn list_waits(model: &Model) -> impl Iterator<Item = &SampleSpec> {
    model.choices.iter().flat_map(Choice::stimuli).filter_map(|stimulus| match stimulus {
        Stimulus::Wait(sample) => Some(&**sample),
        _ => None,
    })
}

/// Converts the lines of `case`. Without a `clock`, every gap is unknown.
pub fn build_observations(
    log: &UsageLog,
    case: &[LogEntry],
    clock: Option<&LogClock>,
) -> Vec<TimedObservation> {
    let gaps = compute_gaps(log, case, clock.and_then(|clock| clock.inferred_unit));
    let build_observation = |(entry, gap): (&LogEntry, Option<i128>)| TimedObservation {
        observation_id: entry.observation_id,
        gap: clock.and(gap).map(|gap| ((gap + 500) / 1000).clamp(0, (i64::MAX / 4).into()) as i64),
    };
    case.iter().zip(gaps).map(build_observation).collect()
}

/// Returns, for each line, the nanoseconds since the previous line or the start of `case`, or
/// `None` if they are unknown. `unit` applies to the files that state no unit.
pub fn compute_gaps(
    log: &UsageLog,
    case: &[LogEntry],
    unit: Option<TimeUnit>,
) -> impl Iterator<Item = Option<i128>> {
    let compute_gap = move |(index, entry): (usize, &LogEntry)| {
        let format = log.time_formats[entry.file_index];
        let gap = match index.checked_sub(1).map(|previous| &case[previous]) {
            None if format.starts_at_zero => entry.time?,
            Some(previous) if log.time_formats[previous.file_index] == format => {
                entry.time? - previous.time?
            }
            _ => return None,
        };
        Some(unit.filter(|_| format.lacks_unit).map_or(gap, |unit| unit.rescale(gap)))
    };
    case.iter().enumerate().map(compute_gap)
}

impl LogClock {
    pub fn new(
        model: &Model,
        log: &UsageLog,
        cases: &[Vec<LogEntry>],
        inferred_unit: Option<TimeUnit>,
    ) -> LogClock {
        let find_resolution = |unit: Option<TimeUnit>, max_step: i128| {
            let decimal_steps =
                std::iter::successors(Some(max_step), |step| (step % 10 == 0).then_some(step / 10));
            let divides_gaps = |step: &i128| {
                let mut gaps = cases.iter().flat_map(|case| compute_gaps(log, case, unit));
                gaps.all(|gap| gap.is_none_or(|gap| gap % step == 0))
            };
            let mut steps =
                [NANOSECONDS_PER_DAY, 60 * NANOSECONDS_PER_SECOND].into_iter().chain(decimal_steps);
            steps.find(divides_gaps).unwrap_or(1) as f64
        };
        // Rescaling truncates digits below a nanosecond. Counting them keeps the likelihoods of
        // different units comparable.
        let subnanosecond_resolution = inferred_unit
            .map(|unit| {
                find_resolution(None, NANOSECONDS_PER_SECOND) * unit.nanoseconds as f64
                    / NANOSECONDS_PER_SECOND as f64
            })
            .filter(|resolution| *resolution < 1.0);
        let unit =
            inferred_unit.or(log.time_unit).map_or(NANOSECONDS_PER_SECOND, |unit| unit.nanoseconds);
        let nanoseconds = subnanosecond_resolution
            .unwrap_or_else(|| find_resolution(inferred_unit, unit.max(NANOSECONDS_PER_SECOND)));
        let resolution = nanoseconds / 1000.0;
        LogClock {
            inferred_unit,
            resolution,
            // Rounding each gap to microseconds can add an error of 1.
            tolerance: (resolution as i64).max(2),
            constant_waits: list_constant_waits(model),
        }
    }
}

fn list_constant_waits(model: &Model) -> Vec<i64> {
    let constants = list_waits(model).flat_map(|sample| match sample {
        SampleSpec::Value(expr) => expr.as_constant().map_or(&[][..], std::slice::from_ref),
        SampleSpec::OneOf(expr) => match expr.as_constant() {
            Some(list @ Value::List(_)) => list.items(),
            _ => &[],
        },
        _ => &[],
    });
    let singles: indexmap::IndexSet<i64> =
        [0].into_iter().chain(constants.filter_map(Value::as_i64)).collect();
    let singles = || singles.iter().take(MAX_CONSTANT_WAITS);
    let sums: indexmap::IndexSet<i64> =
        singles().flat_map(|a| singles().map(|b| a.saturating_add(*b))).collect();
    sums.into_iter().take(MAX_CONSTANT_WAITS).collect()
}
