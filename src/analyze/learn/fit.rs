//! The M-step: finds the declared probabilities that maximize the likelihood of the expected
//! counts.
//!
//! Where guards enable only some siblings, the observed frequencies differ from the declared
//! probabilities. Those are the strengths of Luce's choice model, and are fitted with Hunter's
//! minorization–maximization (MM) algorithm.

use super::terms::ExpectedCounts;
use crate::ir::*;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Sets of alternatives that were enabled together, each with its expected number of occurrences.
type CountedSets<'a> = Vec<(&'a [ProbabilityId], f64)>;

const MAX_MM_ITERATIONS: usize = 50;
const SIGNIFICANT_DIGITS: usize = 6;

/// Moves `profile` toward the best fit to `counts`. Returns the maximum change of a probability.
pub fn improve_profile(
    model: &Model,
    base: &Profile,
    counts: &ExpectedCounts,
    profile: &mut Profile,
) -> f64 {
    let previous = profile.clone();
    let mut pools = BTreeMap::<Vec<ProbabilityId>, CountedSets>::new();
    for &(set, count) in &counts.selection_sets {
        pools.entry(model.find_siblings(set[0])).or_default().push((set, count));
    }
    for (pool, sets) in &pools {
        fit_pool(pool, sets, counts, base, profile);
    }
    fit_asynchronous(model, counts, base, profile);
    let changed = pools.keys().flatten().copied().chain(list_asynchronous_choices(model));
    changed.map(|id| (profile[id] - previous[id]).abs()).fold(0.0, f64::max)
}

/// Returns the selection count of `probability_id` and the pseudo-count to add to it. The prior
/// `base` counts as `prior_strength` observations. An alternative that was never selected gets at
/// least half an observation, unless `base` expects fewer in `trial_count` trials.
fn compute_smoothed_counts(
    counts: &ExpectedCounts,
    base: &Profile,
    probability_id: ProbabilityId,
    trial_count: f64,
    prior_strength: f64,
) -> (f64, f64) {
    let selection_count = counts.selection_counts.get(&probability_id).copied().unwrap_or(0.0);
    let unseen_count = (base[probability_id] * trial_count).min(0.5) - selection_count;
    (selection_count, (prior_strength * base[probability_id]).max(unseen_count))
}

/// Updates `profile` for `pool`, a sorted list of siblings, by MM iterations. Each of `sets` is a
/// subset of `pool` from which an alternative was selected.
fn fit_pool(
    pool: &[ProbabilityId],
    sets: &CountedSets,
    counts: &ExpectedCounts,
    base: &Profile,
    profile: &mut Profile,
) {
    let find_index = |id: &ProbabilityId| pool.binary_search(id).unwrap_or(0);
    let sets: Vec<(Vec<usize>, f64)> =
        sets.iter().map(|(set, count)| (set.iter().map(find_index).collect(), *count)).collect();
    let mut trial_counts = vec![0.0; pool.len()];
    for (set, count) in &sets {
        set.iter().for_each(|&index| trial_counts[index] += count);
    }
    let smooth = |(&id, &trial_count): (&ProbabilityId, &f64)| {
        compute_smoothed_counts(counts, base, id, trial_count, pool.len() as f64)
    };
    let (selection_counts, pseudo_counts): (Vec<f64>, Vec<f64>) =
        pool.iter().zip(&trial_counts).map(smooth).unzip();
    let mut probabilities: Vec<f64> = pool.iter().map(|&id| profile[id]).collect();
    for _ in 0..MAX_MM_ITERATIONS {
        let mut exposure = vec![pseudo_counts.iter().sum::<f64>(); pool.len()];
        for (set, count) in &sets {
            let total: f64 = set.iter().map(|&index| probabilities[index]).sum();
            set.iter().for_each(|&index| exposure[index] += count / total);
        }
        let next: Vec<f64> = (0..pool.len())
            .map(|index| (selection_counts[index] + pseudo_counts[index]) / exposure[index])
            .collect();
        let total: f64 = next.iter().sum();
        probabilities = next.iter().map(|probability| probability / total).collect();
        if sets.iter().all(|(set, _)| set.len() == pool.len()) {
            break;
        }
    }
    pool.iter().zip(probabilities).for_each(|(&id, probability)| profile[id] = probability);
}

/// Fits the asynchronous choices by coordinate ascent, with bisection on the slope of the
/// likelihood.
fn fit_asynchronous(model: &Model, counts: &ExpectedCounts, base: &Profile, profile: &mut Profile) {
    const PRIOR_STRENGTH: f64 = 2.0;
    // A small count per scope keeps its total below 1, even if guards never enable its choices
    // together.
    let scopes = list_asynchronous_scopes(model);
    let regularizers = scopes.iter().map(|scope| (scope.as_slice(), 0.01));
    let mut sets_by_choice = FxHashMap::<ProbabilityId, CountedSets>::default();
    for (set, count) in counts.uninterrupted_sets.iter().copied().chain(regularizers) {
        set.iter().for_each(|&id| sets_by_choice.entry(id).or_default().push((set, count)));
    }
    let enabled: BTreeSet<ProbabilityId> =
        counts.uninterrupted_sets.iter().flat_map(|(set, _)| *set).copied().collect();
    for id in list_asynchronous_choices(model)
        .filter(|id| enabled.contains(id) || counts.selection_counts.contains_key(id))
    {
        let compute_remaining = |set: &[ProbabilityId]| {
            1.0 + profile[id] - set.iter().map(|&member| profile[member]).sum::<f64>()
        };
        let sets = sets_by_choice.get(&id).into_iter().flatten();
        let mut remainders: Vec<(f64, f64)> =
            sets.map(|&(set, count)| (compute_remaining(set), count)).collect();
        let (selection_count, pseudo_count) = compute_smoothed_counts(
            counts,
            base,
            id,
            remainders.iter().map(|entry| entry.1).sum(),
            PRIOR_STRENGTH,
        );
        remainders.push((1.0, PRIOR_STRENGTH * (1.0 - base[id])));
        let (mut low, mut high) = (0.0, remainders.iter().map(|entry| entry.0).fold(1.0, f64::min));
        for _ in 0..70 {
            let middle = 0.5 * (low + high);
            let opposing_slope: f64 =
                remainders.iter().map(|(remaining, count)| count / (remaining - middle)).sum();
            if selection_count + pseudo_count > middle * opposing_slope {
                low = middle
            } else {
                high = middle
            }
        }
        profile[id] = low;
    }
}

fn list_asynchronous_choices(model: &Model) -> impl Iterator<Item = ProbabilityId> {
    model.choice_ids().filter(|&id| model[id].is_asynchronous()).map(ProbabilityId::Choice)
}

/// Returns each set of asynchronous choices that can apply in one state, ignoring guards.
fn list_asynchronous_scopes(model: &Model) -> BTreeSet<Vec<ProbabilityId>> {
    let list_instance_choices = |instance: InstanceId| {
        model[instance].wildcard_choices.iter().chain(&model[instance].interrupts)
    };
    let list_scope =
        |instance: InstanceId| model.enclosing_instances(instance).flat_map(list_instance_choices);
    let and_state_scopes =
        model.regions.iter().filter_map(|region| region.owner).map(|(state, _)| {
            let interrupts = model[state].and_state.iter().flat_map(|and| &and.interrupts);
            interrupts
                .chain(list_scope(model[state].instance))
                .map(|&id| ProbabilityId::Choice(id))
                .collect()
        });
    let instance_scopes = model
        .instance_ids()
        .map(|id| list_scope(id).map(|&id| ProbabilityId::Choice(id)).collect());
    instance_scopes.chain(and_state_scopes).collect()
}

/// Rounds each fitted probability to `SIGNIFICANT_DIGITS`. The most probable sibling absorbs the
/// rounding error, so that the total remains 1.
pub fn round_profile(model: &Model, base: &Profile, fitted: &Profile) -> Profile {
    let (mut profile, mut rounded_ids) = (base.clone(), BTreeSet::new());
    // The initial profile replaces each 0 of `base` with a tiny probability. Restore the 0 unless
    // the fit raised that probability.
    let get_fitted = |id: ProbabilityId| {
        if base[id] == 0.0 && fitted[id] < 1e-8 { 0.0 } else { fitted[id] }
    };
    for probability_id in model.probability_ids().filter(|&id| get_fitted(id) != base[id]) {
        if rounded_ids.contains(&probability_id) {
            continue;
        }
        let siblings = model.find_siblings(probability_id);
        for &id in &siblings {
            profile[id] = round_to_significant_digits(get_fitted(id), SIGNIFICANT_DIGITS);
        }
        if !matches!(probability_id, ProbabilityId::Choice(id) if model[id].is_asynchronous()) {
            let excess = siblings.iter().map(|&id| profile[id]).sum::<f64>() - 1.0;
            let most_probable =
                siblings.iter().copied().max_by(|&a, &b| profile[a].total_cmp(&profile[b]));
            most_probable.into_iter().for_each(|id| {
                profile[id] =
                    round_to_significant_digits(profile[id] - excess, 2 * SIGNIFICANT_DIGITS)
            });
        }
        rounded_ids.extend(siblings);
    }
    profile
}

fn round_to_significant_digits(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits - 1).parse().unwrap_or(number)
}
