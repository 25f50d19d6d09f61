//! Enumerates the durations of a step's `after` that are consistent with the logged times.

use super::clock::LogClock;
use crate::eval::EvalResult;
use crate::explore::{DepthFirstEnumerator, OutcomeEnumerator};
use crate::interp::{
    DecisionSource, DistributionShape, Domain, DrawnInput, InputRequest, Weighted,
};
use crate::ir::*;
use crate::random::SeededRng;

/// The log's constraint on the wait of a step. `remaining` is the number of microseconds from the
/// start of the step to the next logged event.
#[derive(Clone, Copy)]
pub enum Timing<'a> {
    Unknown,
    /// A step with an event must end at the logged time, and one without must not pass it.
    Logged {
        clock: &'a LogClock,
        remaining: i64,
    },
    /// The clock is set to the logged time, regardless of the step's `after`.
    Forced {
        remaining: i64,
    },
}

#[derive(Clone, Copy)]
pub struct WaitQuery<'a> {
    pub timing: Timing<'a>,
    /// The number of random durations that represent a wait which the log does not determine.
    pub sample_count: u64,
    pub seed: u64,
}

/// Wraps a [`DepthFirstEnumerator`], and enumerates the waits according to a [`WaitQuery`].
pub struct TimedEnumerator<'a> {
    pub enumerator: DepthFirstEnumerator<'a>,
    pub query: WaitQuery<'a>,
    pub has_event: bool,
    /// Whether several regions can wait in one step, which then lasts as long as the longest wait.
    pub has_regions: bool,
    pub is_clock_relevant: bool,
    /// Whether the outcomes depend on the query's `remaining` or `seed`.
    pub depends_on_query: bool,
    pub is_sampled: bool,
    pub step: StepWaits,
}

/// The state of the waits of the step that is being fired.
#[derive(Default)]
pub struct StepWaits {
    /// Whether a wait was chosen to match the logged time.
    pub is_fitted: bool,
    /// The random number generator. `None` until the first sampled wait.
    rng: Option<SeededRng>,
}

/// The durations that represent one wait.
#[derive(Default)]
struct WaitAlternatives {
    /// Durations with their probabilities.
    points: Vec<(i64, f64)>,
    /// Whether the `points` were chosen to match the logged time.
    is_fitted: bool,
    /// Parts of the domain to sample, with their probabilities. A duration belongs to the first
    /// part that contains it.
    parts: Vec<(Domain, f64)>,
}

/// A domain with at most this many values is enumerated if the log has no time for it.
const MAX_UNTIMED_POINTS: u64 = 4;
/// An interval with more values than this is treated as continuous.
const MAX_TIMED_POINTS: u64 = 32;
/// A logged time determines a wait only if a typical wait is at least this many times the clock's
/// tolerance, or if that tolerance is its minimum of 2 microseconds.
const MIN_RELATIVE_PRECISION: i64 = 16;

impl TimedEnumerator<'_> {
    fn list_alternatives(&self, domain: &Domain) -> WaitAlternatives {
        let mut alternatives = WaitAlternatives::default();
        let is_enumerable = |limit| {
            domain.shape() == DistributionShape::Uniform
                && domain.size().is_some_and(|size| size <= limit)
        };
        let typical = domain.compute_typical_value().as_i64().unwrap_or(0);
        match self.query.timing {
            Timing::Forced { .. } => alternatives.points.push((0, 1.0)),
            Timing::Unknown if !self.is_clock_relevant => alternatives.points.push((typical, 1.0)),
            Timing::Unknown if is_enumerable(MAX_UNTIMED_POINTS) => {
                alternatives.points = list_points(domain)
            }
            Timing::Unknown => alternatives.parts.push((domain.clone(), 1.0)),
            Timing::Logged { .. }
                if domain.bounds().is_none() || is_enumerable(MAX_TIMED_POINTS) =>
            {
                alternatives.points = list_points(domain)
            }
            Timing::Logged { clock, remaining } => {
                let margin = clock.tolerance - 1;
                // Constant waits may lie between a step without an event and the next event.
                let later_waits = if self.has_event { &[0][..] } else { &clock.constant_waits };
                let targets = later_waits.iter().map(|wait| remaining.saturating_sub(*wait));
                let windows = targets.filter_map(|target| {
                    Some((
                        target,
                        truncate_domain(domain, target.saturating_sub(margin), target + margin)?,
                    ))
                });
                if clock.tolerance > 2 && clock.tolerance > typical / MIN_RELATIVE_PRECISION {
                    alternatives.parts.extend(windows.map(|(_, window)| window));
                } else {
                    let fraction = clock.resolution / (2 * margin + 1) as f64;
                    alternatives.is_fitted = true;
                    alternatives.points.extend(windows.filter_map(|(target, (window, mass))| {
                        let (low, high) = window.bounds()?;
                        Some((target.clamp(low.as_i64()?, high.as_i64()?), mass * fraction))
                    }));
                }
                if !self.has_event || self.has_regions {
                    alternatives.parts.extend(truncate_domain(
                        domain,
                        0,
                        remaining - clock.tolerance,
                    ));
                }
            }
        }
        alternatives
    }
}

fn list_points(domain: &Domain) -> Vec<(i64, f64)> {
    let size = domain.size().unwrap_or(0);
    (0..size).filter_map(|index| Some((domain.nth(index).as_i64()?, 1.0 / size as f64))).collect()
}

/// Returns the part of an interval within `min..=max`, and its probability.
fn truncate_domain(domain: &Domain, min: i64, max: i64) -> Option<(Domain, f64)> {
    let Domain::Integer { low, high, stride, is_duration, shape } = *domain else {
        return None;
    };
    let stride = if min <= low { stride } else { 1 };
    let (low, high) = (low.max(min), high.min(max));
    (low <= high).then(|| {
        let density = domain.density();
        let mass =
            density.integrate(low as f64 - 0.5, high as f64 + 0.5) / density.integrate_domain();
        // A duration far in a tail is still possible.
        (Domain::Integer { low, high, stride, is_duration, shape }, mass.max(1e-60))
    })
}

impl OutcomeEnumerator for TimedEnumerator<'_> {
    fn advance(&mut self) -> bool {
        self.step = StepWaits::default();
        self.enumerator.advance()
    }
}

impl DecisionSource for TimedEnumerator<'_> {
    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        let WaitAlternatives { points, is_fitted, parts } = self.list_alternatives(domain);
        self.depends_on_query |= !parts.is_empty() || !matches!(self.query.timing, Timing::Unknown);
        // Only a step's first sampled wait multiplies its outcomes.
        let samples_per_part = match self.step.rng {
            None => (self.query.sample_count as usize).div_ceil(parts.len().max(1)),
            Some(_) => 1,
        };
        let alternative_count = points.len() + parts.len() * samples_per_part;
        let index = self.enumerator.select_index(alternative_count.max(1) as u64) as usize;
        let (wait, probability) = if alternative_count == 0 {
            (domain.compute_typical_value(), 0.0)
        } else if let Some(&(wait, probability)) = points.get(index) {
            self.step.is_fitted |= is_fitted;
            (Value::Duration(wait), probability)
        } else {
            self.is_sampled = true;
            let part_index = (index - points.len()) / samples_per_part;
            let (part, mass) = &parts[part_index];
            let new_rng = || SeededRng::new(self.query.seed, index as u64);
            let wait = part.sample(self.step.rng.get_or_insert_with(new_rng));
            let is_duplicate =
                parts[..part_index].iter().any(|(earlier, _)| earlier.contains(&wait));
            (wait, if is_duplicate { 0.0 } else { mass / samples_per_part as f64 })
        };
        self.enumerator.probability *= probability;
        Ok(wait)
    }

    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        self.enumerator.draw_input(request)
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        self.enumerator.select_branch(branches)
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        self.enumerator.select_synchronized_choice(choices)
    }
}
