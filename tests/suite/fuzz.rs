//! The `fuzz` strategy: its tests are valid and reproducible, and reach what random ones rarely do.

use crate::brute_force::{ModelStyle, ReferenceGraph};
use crate::covering::generate_and_replay;
use crate::search_random::check_random_models;
use crate::support::{compile_model, generate_tests, list_files_recursively, run_mtl};
use mtl::execute::Campaign;
use mtl::generate::{Case, Generator, Goal, Request, Strategy, TestFilter};
use mtl::interp::{Machine, Program, StepSpec, Trace};
use mtl::ir::Model;
use serde_json::{Value as Json, json};
use std::collections::HashSet;
use std::ops::ControlFlow;

const NOTES: &str = include_str!("../../examples/notes_api.mtl");

fn build_request(seed: u64, test_count: u64) -> Request {
    Request { strategy: Strategy::Fuzz, seed, count: Some(test_count), ..Request::default() }
}

/// Generates tests of the model `text` until they have at least `step_count` steps in total.
/// Returns the events of each test, formatted as in `put(3, 4)`.
fn generate_events(text: &str, step_count: u64) -> Vec<Vec<String>> {
    let model = compile_model(text);
    let until = Goal::parse(&format!("steps >= {step_count}"), &model).unwrap();
    let request = Request { count: None, until: Some(until), ..build_request(1, 0) };
    generate_and_replay(&model, &request)
        .cases
        .iter()
        .map(|case| format_events(&model, case))
        .collect()
}

fn format_events(model: &Model, case: &Case) -> Vec<String> {
    let events = case.test.steps().filter_map(|step| {
        let inputs =
            Vec::from_iter(step.inputs(model).map(|(_, value)| value.to_unquoted_string()));
        Some(format!("{}({})", step.event(model)?, inputs.join(", ")))
    });
    events.collect()
}

#[track_caller]
fn assert_events_occur(tests: &[Vec<String>], expected_events: &[&str]) {
    for expected in expected_events {
        assert!(tests.iter().flatten().any(|event| event == expected), "no `{expected}`");
    }
}

#[test]
fn tests_of_random_models_are_valid() {
    let check = |seed, model: &Model, _: &ReferenceGraph| {
        let generator = Generator::new(model, &model.default_profile);
        let request = Request { max_steps: Some(40), ..build_request(seed, 3) };
        let (mut suite, mut machine) = (generator.suite(&request), generator.create_machine());
        // A random model may have a deadlock, which ends its suite.
        while let Ok(Some(case)) = suite.next_case() {
            let mut replayed = Trace::default();
            machine.start(case.test.root(), &mut replayed).unwrap();
            for step in case.test.steps() {
                machine.replay_step(&StepSpec::from(step), &mut replayed).unwrap();
            }
            assert!(machine.has_ended());
            assert_eq!(replayed, case.test);
        }
    };
    check_random_models(ModelStyle::Unbounded, 30, check);
}

#[test]
fn every_example_is_fuzzed_without_error() {
    let paths = list_files_recursively("examples");
    let models = paths.iter().filter(|path| path.components().count() == 2);
    for path in models.filter(|path| path.extension().is_some_and(|extension| extension == "mtl")) {
        let arguments = ["run", path.to_str().unwrap(), "-s=fuzz", "-n=3", "--seed=1", "-f=stats"];
        assert_eq!(run_mtl(&arguments).assert_exit_code(0).parse_json()["tests"], 3);
    }
}

#[test]
fn comparison_log_does_not_change_results() {
    let model = compile_model(
        r#"model M {
           input x: int { -50..=50 }
           input y: float { -1.0..=1.0 }
           input t: duration { 0ms..=5s }
           input s: string { "", "ab", "ba" }
           output numbers: (int, int, int, int, float, duration)
           output flags: list<bool>
           state S
           Invoke -> S
           S -> S on put(x, y, t, s) @ 98% {
             numbers = (x / 7, x % -3, min(x, 2), clamp(x, -5, 5), max(y, 0.0), min(t, 1s))
             flags = [x < 3, y >= 0.5, t != 2s, s == "ab", s.contains("a"), s.starts_with("b"),
               s.ends_with("b"), [1, 2].contains(x), [4, 5].get(x).is_some(), (x, s) == (1, "")]
           }
           S -> End
         }"#,
    );
    let program = Program::with_comparison_log(&model);
    let (mut machine, mut replayed) =
        (Machine::new(&program, &model.default_profile), Trace::default());
    for case in generate_tests(&model, &model.default_profile, &Request::default()) {
        machine.start(case.test.root(), &mut replayed).unwrap();
        for step in case.test.steps() {
            machine.replay_step(&StepSpec::from(step), &mut replayed).unwrap();
        }
        assert_eq!(replayed, case.test);
    }
    assert!(!machine.take_comparisons().is_empty());
}

#[test]
fn test_depends_only_on_seed_and_id() {
    let model = compile_model(NOTES);
    let generate = |selection| {
        let request = Request { selection, max_steps: Some(30), ..build_request(5, 8) };
        let cases = generate_tests(&model, &model.default_profile, &request);
        Vec::from_iter(cases.into_iter().map(|case| case.test))
    };
    let all = generate(TestFilter::All);
    assert_eq!(generate(TestFilter::Only(7)), [all[6].clone()]);
    assert_eq!(
        generate(TestFilter::Shard { first: 2, stride: 4 }),
        [all[1].clone(), all[5].clone()]
    );
}

#[test]
fn earlier_failures_do_not_change_later_tests() {
    let model = compile_model(
        "model M { input x: int { 0..1000 }; state S; Invoke -> S; S -> S on put(x); S -> End }",
    );
    let (request, generator) =
        (build_request(2, 6), Generator::new(&model, &model.default_profile));
    let mut test_id = 0;
    let mut adapter = |message: &Json| {
        test_id = message["test"].as_u64().unwrap_or(test_id);
        if test_id < 6 && message["type"] == "step" { json!({"error": "fails"}) } else { json!({}) }
    };
    let mut executed = Vec::new();
    Campaign::new(&generator, &request).run(&mut adapter, &mut |result, _| {
        executed.push(result.case.test.clone());
        ControlFlow::Continue(())
    });
    let generated = generate_tests(&model, &model.default_profile, &request);
    assert!(executed[4].len() < generated[4].test.len());
    assert_eq!(executed[5], generated[5].test);
}

#[test]
fn values_include_ends_zero_and_operands_of_comparisons() {
    let tests = generate_events(
        "model M {
           input x: int { -1_000_000..=1_000_000 }
           output ok: bool
           state S
           Invoke -> S
           S -> S on put(x) { ok = 3 * x + 2 <= 150_005 }
           S -> End
         }",
        300,
    );
    let boundary_events = ["put(-1000000)", "put(1000000)", "put(0)", "put(1)", "put(-1)"];
    assert_events_occur(&tests, &boundary_events);
    assert_events_occur(&tests, &["put(50000)", "put(50001)", "put(50002)"]);
}

#[test]
fn values_reach_boundary_of_next_step() {
    let tests = generate_events(
        "model M {
           var stored = 0
           input x: int { 0..=1_000_000 }
           output free: bool
           state Empty, Full
           Invoke -> Empty
           Empty -> Full on put(x) { stored = 7 * x }
           Full -> Empty on pay { free = stored >= 864_192 }
           Empty -> End
         }",
        400,
    );
    assert_events_occur(&tests, &["put(123456)"]);
}

#[test]
fn deleted_value_is_drawn_again() {
    let tests = generate_events(
        "model M {
           var keys: map<int, bool> = {}
           input key: int { 1000..=1_000_000_000 }
           state S
           Invoke -> S
           S -> S on put(key) { keys[key] = true }
           S -> S on delete(key) { if keys.contains(key) { keys.remove(key) } }
           S -> End
         }",
        300,
    );
    let reuses_key = |test: &Vec<String>| {
        test.iter().filter_map(|event| event.strip_prefix("put")).any(|key| {
            let uses = test.iter().filter_map(|event| event.strip_suffix(key));
            Vec::from_iter(uses).windows(3).any(|uses| uses == ["put", "delete", "put"])
        })
    };
    assert!(tests.iter().any(reuses_key));
}

#[test]
fn repetition_fills_container() {
    let tests = generate_events(
        "model M {
           var size = 0
           state S
           Invoke -> S
           S -> S on push when size < 100 { size += 1 }
           S -> S on overflow when size == 100
           S -> S on clear { size = 0 }
           S -> End @ 50%
         }",
        400,
    );
    assert_events_occur(&tests, &["overflow()"]);
}

#[test]
fn few_steps_are_in_sink_state() {
    let tests = generate_events(
        "model M {
           state A, B, Closed
           Invoke -> A
           A -> B on go
           B -> A on back
           A, B -> Closed on close
           Closed -> Closed on ignored @ 99%
           Closed -> End
         }",
        500,
    );
    let events = Vec::from_iter(tests.iter().flatten());
    let sink_step_count = events.iter().filter(|event| event.starts_with("ignored")).count();
    assert!((1..events.len() / 5).contains(&sink_step_count), "{sink_step_count}");
}

#[test]
fn alternatives_of_probability_zero_and_unbounded_ends_are_not_drawn() {
    let tests = generate_events(
        "model M {
           input kind: string { \"on\" @ 100%, \"off\" @ 0% }
           input x: int { normal(0.0, 10.0) }
           var sum = 0
           state S
           Invoke -> S
           S -> S on add(kind, x) { sum += x }
           S -> S on disabled @ 0%
           S -> End
         }",
        200,
    );
    assert!(tests.iter().flatten().all(|event| event.starts_with("add(on, ") && event.len() < 13));
}

#[test]
fn adaptive_varies_its_tests_after_its_goal() {
    let model = compile_model(
        "model M { input x: int { 0..1_000_000 }; state S; Invoke -> S; S -> S on put(x); S -> End }",
    );
    for max_length in [None, Some(9)] {
        let request = Request { strategy: Strategy::Adaptive, max_length, ..build_request(1, 12) };
        let cases = generate_and_replay(&model, &request).cases;
        let lengths: HashSet<usize> = cases.iter().map(|case| case.test.len()).collect();
        assert_eq!(cases.len(), 12);
        assert!(
            lengths.len() > 1
                && lengths.iter().all(|&length| length <= max_length.unwrap_or(usize::MAX))
        );
        let tests = Vec::from_iter(cases.iter().map(|case| format_events(&model, case)));
        assert_events_occur(&tests, &["put(0)", "put(999999)"]);
    }
}
