//! Fits the mean length of the generated tests to a target, by the method of false position.
//! Guards, pools and AND-states make that length differ from the Markov chain's, so it is measured
//! by seeded walks, and the target for the chain is corrected.

use crate::diagnostic::Diagnostic;
use crate::interp::{AliasTables, Machine, NoSystem, Program, Trace};
use crate::ir::{Model, Profile, RootId};
use crate::profile::region_graph::is_guard_free;
use crate::random::SeededRng;

/// The accepted |log(mean length / target length)| if the mean is computed from the chain.
const COMPUTED_LENGTH_TOLERANCE: f64 = 0.01;
/// The accepted |log(mean length / target length)| if the mean is measured by walks.
const MEASURED_LENGTH_TOLERANCE: f64 = 0.04;
const MAX_SAMPLE_TESTS: u64 = 10_000;
const MAX_SAMPLE_STEPS: usize = 2_000_000;

/// Returns a profile whose tests have the mean length `target_length`, or fails if none is found
/// within the tolerance. `optimize` takes a target for the chain, and returns a profile and the
/// mean length that the chain has under it.
pub fn fit_mean_length(
    model: &Model,
    target_length: f64,
    optimize: impl Fn(f64) -> (Profile, f64),
) -> Result<Profile, Diagnostic> {
    let log_error = |length: f64| libm::log(length / target_length);
    let ((profile, length), tolerance) = if is_guard_free(model) {
        (optimize(target_length), COMPUTED_LENGTH_TOLERANCE)
    } else {
        (refine_by_false_position(model, target_length, optimize), MEASURED_LENGTH_TOLERANCE)
    };
    if log_error(length).abs() <= tolerance {
        Ok(profile)
    } else {
        Err(build_unreachable_length_error(target_length, length))
    }
}

/// Returns the profile whose measured mean length is nearest to `target_length`, with that length.
/// The iteration works on logarithms.
fn refine_by_false_position(
    model: &Model,
    target_length: f64,
    optimize: impl Fn(f64) -> (Profile, f64),
) -> (Profile, f64) {
    let program = Program::new(model);
    let mut best = (Profile::default(), f64::INFINITY);
    // The latest log targets that gave too short and too long tests, each with its log error.
    let mut bracket: [Option<(f64, f64)>; 2] = [None, None];
    let mut log_chain_target = libm::log(target_length);
    for round in 1..=(100_000 / model.transitions.len()).clamp(3, 12) {
        let (profile, chain_length) = optimize(libm::exp(log_chain_target));
        let length = measure_mean_length(&program, &profile).unwrap_or(chain_length);
        let log_error = libm::log(length / target_length);
        if log_error.abs() < libm::log(best.1 / target_length).abs() {
            best = (profile, length);
        }
        if log_error.abs() < COMPUTED_LENGTH_TOLERANCE || !log_error.is_finite() {
            break;
        }
        bracket[usize::from(log_error > 0.0)] = Some((log_chain_target, log_error));
        log_chain_target = match bracket {
            [Some((low, low_error)), Some((high, high_error))] => {
                low + (high - low) * (low_error / (low_error - high_error)).clamp(0.1, 0.9)
            }
            _ => (log_chain_target - log_error * (round * round) as f64)
                .clamp(0.0, libm::log(target_length * 1e4)),
        };
    }
    best
}

/// Returns the mean length of a seeded sample of tests, or `None` if all of them fail. A test with
/// a runtime error is omitted, since `run` reports the error.
fn measure_mean_length(program: &Program, profile: &Profile) -> Option<f64> {
    let (mut machine, alias_tables) =
        (Machine::new(program, profile), AliasTables::new(program, profile));
    let (mut test, mut generated_step_count) = (Trace::default(), 0);
    let (mut test_count, mut step_count) = (0, 0);
    for id in 0..MAX_SAMPLE_TESTS {
        let rng = &mut SeededRng::new(0, id);
        let root = RootId(rng.sample_weighted_index(profile.roots.iter().copied()) as u32);
        let result = machine.start(root, &mut test).and_then(|()| {
            machine.walk(&alias_tables, rng, &mut NoSystem, &mut test, MAX_SAMPLE_STEPS)
        });
        if result.is_ok() {
            (test_count, step_count) = (test_count + 1, step_count + test.len());
        }
        generated_step_count += test.len();
        if generated_step_count >= MAX_SAMPLE_STEPS {
            break;
        }
    }
    (test_count > 0).then(|| step_count as f64 / f64::from(test_count))
}

fn build_unreachable_length_error(target_length: f64, best_length: f64) -> Diagnostic {
    let error =
        Diagnostic::error(format!("`opt` cannot reach the target mean length {target_length}"));
    if !best_length.is_normal() {
        return error.note("this model's tests are too long for their mean to be computed");
    }
    let (extreme, suggested_length) = if best_length > target_length {
        ("shortest", (best_length * 1.1).ceil())
    } else {
        ("longest", best_length.floor())
    };
    error.note(format!("the {extreme} mean that it found is {best_length:.1} steps")).hint(format!(
        "try `opt(length={suggested_length})`, or `opt` to leave the length unconstrained"
    ))
}
