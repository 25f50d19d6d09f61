//! The `balance` option of `cl` and `ch`, which mixes their *published* probabilities (those of the
//! unmodified algorithms) with those of `cpp`, the *covering* profile.

mod mixture;
mod router;
mod simulation;

use crate::interp::Program;
use crate::ir::{Model, Profile};
use mixture::CoveringFlow;
use simulation::Baseline;

/// The default length at which a random test is truncated, unless the shortest test is very long.
pub const DEFAULT_MAX_STEPS: usize = 100_000;

/// The values that `balance` can have by default, in order of preference.
pub const DEFAULT_BALANCES: [f64; 3] = [0.0, 0.5, 1.0];

/// Mixes `published` with the covering flow. `balance` is `None` for the default.
pub fn apply_balance(model: &Model, published: Profile, balance: Option<f64>) -> Profile {
    match balance {
        Some(0.0) => published,
        Some(balance) => CoveringFlow::new(model).mix(&published, balance),
        None => apply_default_balance(model, published),
    }
}

/// Returns the profile for the first of [`DEFAULT_BALANCES`] under which tests end, and reach 95%
/// of the transitions within a bounded multiple of the steps that `cpp` needs. The balance 0.5 is
/// accepted without simulation if tests follow the flows exactly, and 1 is the fallback.
fn apply_default_balance(model: &Model, published: Profile) -> Profile {
    let [_, half_balance, full_balance] = DEFAULT_BALANCES;
    let covering_flow = CoveringFlow::new(model);
    let covering = covering_flow.to_profile();
    let has_short_tests = || covering_flow.has_short_tests(&published);
    if published == covering && has_short_tests() {
        return published;
    }
    let program = Program::new(model);
    let mut baseline = Baseline::new(&program, &covering, &covering_flow);
    if baseline.accepts_published(&published) && has_short_tests() {
        return published;
    }
    let mixed = covering_flow.mix(&published, half_balance);
    let (profile, default_balance) =
        if covering_flow.is_chain_exact || baseline.accepts_mixture(&mixed) {
            (mixed, half_balance)
        } else {
            (covering, full_balance)
        };
    Profile { default_balance, ..profile }
}

/// Returns one line for a summary, if the default `balance` changed the published probabilities.
pub fn describe_default_balance(profile: &Profile) -> Option<String> {
    (profile.default_balance > 0.0).then(|| {
        format!(
            "`{}` uses balance={} on this model: with balance=0, the published algorithm, tests are too long or cover too slowly",
            profile.name, profile.default_balance
        )
    })
}
