//! Differential tests of the strategies and their uncovered reasons against brute force, on random
//! models. `MTL_MODELS=N` sets the number of seeds.

use crate::brute_force::{ModelStyle, ReferenceGraph, generate_random_model};
use crate::covering::{CoveringSuite, generate_and_replay};
use mtl::coverage::{Coverage, CoverageItem, CoverageKind, Goal};
use mtl::generate::{Generator, Request, Strategy, UncoveredReason};
use mtl::interp::{NoSystem, StepSpec, Trace};
use mtl::ir::{Model, RootId};
use mtl::random::SeededRng;
use std::collections::HashSet;

const ANY_LENGTH: usize = usize::MAX;

/// Calls `check` with the seed, the model and the reference graph of each random model. Skips
/// models that have errors and, unless `style` is `Unbounded`, those whose graph is incomplete.
pub fn check_random_models(
    style: ModelStyle,
    seed_count: u64,
    check: impl Fn(u64, &Model, &ReferenceGraph),
) {
    let seed_count =
        std::env::var("MTL_MODELS").map_or(seed_count, |seed_count| seed_count.parse().unwrap());
    let mut checked_count = 0;
    for seed in 0..seed_count {
        let text = generate_random_model(seed, style);
        let Some(model) = mtl::check::text(&text).1.model else {
            continue;
        };
        let graph =
            ReferenceGraph::new(&model, if style == ModelStyle::Unbounded { 500 } else { 2_000 });
        if graph.is_complete || style == ModelStyle::Unbounded {
            checked_count += 1;
            let run_check = std::panic::AssertUnwindSafe(|| check(seed, &model, &graph));
            assert!(std::panic::catch_unwind(run_check).is_ok(), "seed {seed}:\n{text}");
        }
    }
    assert!(checked_count > 0);
}

fn build_request(strategy: Strategy, seed: u64) -> Request {
    Request { strategy, seed, ..Request::default() }
}

/// Asserts that each uncovered item is not in `feasible`, and is reported as infeasible or as
/// blocked by a runtime error.
#[track_caller]
fn assert_covers_feasible_items(
    model: &Model,
    suite: &CoveringSuite,
    feasible: &HashSet<CoverageItem>,
) {
    for (item, reason) in &suite.uncovered {
        let name = item.format_name(model);
        assert!(!feasible.contains(item), "{name} is feasible, but left: {reason:?}");
        let is_runtime_error =
            reason.detail().is_some_and(|detail| detail.contains("runtime error"));
        assert!(
            matches!(reason, UncoveredReason::Infeasible(_)) || is_runtime_error,
            "{name}: {reason:?}"
        );
    }
}

#[test]
fn covering_suite_of_guard_free_model_is_minimal() {
    check_random_models(ModelStyle::GuardFree, 12, |seed, model, graph| {
        let transitions: HashSet<CoverageItem> =
            model.transition_ids().map(CoverageItem::Transition).collect();
        for strategy in [Strategy::Postman, Strategy::Adaptive] {
            let suite = generate_and_replay(model, &build_request(strategy, seed));
            assert_eq!(suite.uncovered, []);
            if transitions.len() <= 11 {
                assert_eq!(suite.step_count(), graph.compute_min_suite_length(&transitions));
            }
        }
    });
}

#[test]
fn uncovered_items_are_all_infeasible() {
    for (style, goal) in [
        (ModelStyle::Guarded, "transitions and states and classes and boundaries and pairs"),
        (ModelStyle::Composed, "transitions and states and classes"),
    ] {
        check_random_models(style, 12, |seed, model, graph| {
            let feasible = graph.find_feasible_items(ANY_LENGTH, |_| true);
            assert_covers_feasible_items(
                model,
                &generate_and_replay(model, &build_request(Strategy::Postman, seed)),
                &feasible,
            );
            let until = Some(Goal::parse(goal, model).unwrap());
            let suite = generate_and_replay(
                model,
                &Request { until, ..build_request(Strategy::Adaptive, seed) },
            );
            assert_covers_feasible_items(model, &suite, &feasible);
        });
    }
}

#[test]
fn max_length_excludes_only_items_that_need_longer_tests() {
    check_random_models(ModelStyle::Guarded, 12, |seed, model, graph| {
        let max_length = 3 + seed as usize % 5;
        let suite = generate_and_replay(
            model,
            &Request { max_length: Some(max_length), ..build_request(Strategy::Postman, seed) },
        );
        assert!(suite.cases.iter().all(|case| case.test.len() <= max_length));
        assert_covers_feasible_items(
            model,
            &suite,
            &graph.find_feasible_items(max_length, |_| true),
        );
    });
}

#[test]
fn suite_of_small_guarded_model_is_within_one_step_of_minimum() {
    check_random_models(ModelStyle::Guarded, 12, |seed, model, graph| {
        let mut feasible = graph.find_feasible_items(ANY_LENGTH, |_| true);
        feasible.retain(|item| item.kind() == CoverageKind::Transitions);
        if graph.outgoing_edges.len() << feasible.len() < 100_000 {
            let (step_count, min_step_count) = (
                generate_and_replay(model, &build_request(Strategy::Postman, seed)).step_count(),
                graph.compute_min_suite_length(&feasible),
            );
            assert!(
                (min_step_count..=min_step_count + 1).contains(&step_count),
                "{step_count} steps for {min_step_count}"
            );
        }
    });
}

#[test]
fn infeasibility_proofs_are_sound_with_unbounded_counters() {
    check_random_models(ModelStyle::Unbounded, 20, |_, model, graph| {
        let coverage = Coverage::new(model, true);
        let feasible = graph.find_feasible_items(ANY_LENGTH, |_| true);
        let items = CoverageKind::ALL.into_iter().flat_map(|kind| coverage.items(kind));
        let generator = Generator::new(model, &model.default_profile);
        for item in items.filter(|item| feasible.contains(item)) {
            assert!(!generator.search.is_infeasible(item), "{}", item.format_name(model));
        }
    });
}

#[test]
fn by_probability_order_and_probabilities_match_brute_force() {
    const MIN_PROBABILITY: f64 = 0.004;
    for style in [ModelStyle::Guarded, ModelStyle::Composed] {
        check_random_models(style, 8, |seed, model, graph| {
            let mut expected = graph.list_test_probabilities(MIN_PROBABILITY);
            expected.truncate(12);
            let count = Some(expected.len() as u64);
            let suite = generate_and_replay(
                model,
                &Request { count, ..build_request(Strategy::ByProbability, seed) },
            );
            let probabilities: Vec<f64> =
                suite.cases.iter().map(|case| case.probability.unwrap()).collect();
            let all_match = probabilities
                .iter()
                .zip(&expected)
                .all(|(actual, expected)| (actual - expected).abs() < 1e-9);
            assert!(
                all_match && probabilities.len() == expected.len(),
                "{probabilities:?} for {expected:?}"
            );
        });
    }
}

#[test]
fn replayed_step_has_probability_of_its_move() {
    for style in [ModelStyle::GuardFree, ModelStyle::Guarded, ModelStyle::Composed] {
        check_random_models(style, 12, |seed, model, _| {
            let generator = Generator::new(model, &model.default_profile);
            let (mut machine, mut rng) = (generator.create_machine(), SeededRng::new(seed, 0));
            let (mut test, mut moves) = (Trace::default(), Vec::new());
            machine.start(RootId(0), &mut test).unwrap();
            while test.len() < 30 && !machine.has_ended() && machine.list_moves(&mut moves).is_ok()
            {
                let (selected_move, before) =
                    (moves[rng.sample_index(moves.len())], machine.save_configuration());
                if machine.fire(selected_move, &mut rng, &mut NoSystem, &mut test).is_err() {
                    break;
                }
                let step_spec = StepSpec::from(test.last().unwrap());
                machine.restore_configuration(&before);
                let probability = machine.replay_step(&step_spec, &mut Trace::default()).unwrap();
                if step_spec.classes.is_empty()
                    && step_spec.synchronized_transitions.is_empty()
                    && !model[selected_move.choice].is_fork
                {
                    assert!(
                        (probability - selected_move.probability).abs() < 1e-9,
                        "{step_spec:?}"
                    );
                }
            }
        });
    }
}
