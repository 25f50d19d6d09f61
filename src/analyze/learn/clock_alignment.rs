//! Checks the waits of a path against the logged times, which are rounded.

use super::clock::LogClock;
use super::graph::StepEdge;
use super::waits::Timing;

/// How the logged times constrain the steps up to the next line.
#[derive(Clone, Copy)]
pub enum TimeConstraint<'a> {
    None,
    /// The microseconds between the two lines, which must equal the sum of the waits.
    Gap(&'a LogClock, i64),
    /// The microseconds between the two lines, which elapse regardless of the waits.
    ForcedGap(i64),
}

/// The relation between the clock of a path and the logged times, in microseconds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClockAlignment {
    /// How far the model's clock is ahead of the last logged time.
    offset: i64,
    /// The minimum and maximum of `offset` at the lines since a wait was last fitted to the log.
    /// Rounding explains them only if they differ by less than the clock's tolerance.
    offset_range: Option<(i64, i64)>,
}

impl ClockAlignment {
    pub const EXACT: ClockAlignment = ClockAlignment { offset: 0, offset_range: Some((0, 0)) };
}

impl<'a> TimeConstraint<'a> {
    pub fn get_timing(self, alignment: ClockAlignment) -> Timing<'a> {
        match self {
            TimeConstraint::None => Timing::Unknown,
            TimeConstraint::Gap(clock, gap) => {
                Timing::Logged { clock, remaining: gap - alignment.offset }
            }
            TimeConstraint::ForcedGap(gap) => Timing::Forced { remaining: gap - alignment.offset },
        }
    }

    /// Returns the alignment after `edge` and the likelihood of the logged time, or `None` if the
    /// edge contradicts that time.
    pub fn apply_wait(
        self,
        alignment: ClockAlignment,
        edge: &StepEdge,
        has_event: bool,
    ) -> Option<(ClockAlignment, f64)> {
        let TimeConstraint::Gap(clock, gap) = self else {
            return Some((ClockAlignment::EXACT, 1.0));
        };
        let offset_range = alignment.offset_range.filter(|_| !edge.is_wait_fitted);
        let elapsed = alignment.offset.checked_add(edge.wait)?;
        let offset = elapsed - gap;
        if offset >= clock.tolerance || has_event && offset <= -clock.tolerance {
            return None;
        }
        if !has_event {
            return Some((ClockAlignment { offset: elapsed, offset_range }, 1.0));
        }
        // The phase of the log's clock is uniform, and each line excludes some of its values.
        let (min, max) = offset_range.unwrap_or((offset, offset));
        let (new_min, new_max) = (min.min(offset), max.max(offset));
        let phase_count = clock.tolerance - (new_max - new_min);
        let likelihood = phase_count as f64 / (clock.tolerance - (max - min)) as f64;
        let offset_range = Some((new_min, new_max));
        (phase_count > 0).then_some((ClockAlignment { offset, offset_range }, likelihood))
    }

    /// Returns `true` if a path can reach the logged time without another random wait. Its weight
    /// then already includes the small probability of matching that time, and is not comparable
    /// with the weights of other paths.
    pub fn is_reachable(self, alignment: ClockAlignment) -> bool {
        let TimeConstraint::Gap(clock, gap) = self else {
            return false;
        };
        let is_match = |wait: &i64| wait.abs_diff(gap - alignment.offset) < clock.tolerance as u64;
        clock.constant_waits.iter().any(is_match)
    }

    /// Returns the approximate probability that a random wait matches the logged time.
    pub fn estimate_match_probability(self) -> f64 {
        match self {
            TimeConstraint::Gap(clock, gap) => (clock.resolution / gap as f64).min(1.0),
            _ => 1.0,
        }
    }
}
