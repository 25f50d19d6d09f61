//! The values that searches choose from wide distributions, and `by-probability` where some values
//! cause a runtime error.

use crate::covering::generate_and_replay;
use crate::support::{TempProject, compile_model, generate_tests};
use mtl::coverage::Goal;
use mtl::generate::{Case, Request, Strategy};
use mtl::interp::StepDetail;
use mtl::ir::Model;

const SESSION: &str = "model Session {
  state Active, Expired
  Invoke -> Active on login
  Active -> Active on click after exponential(30s)
  Active -> Expired on expire when now > 10min
  Active, Expired -> End on logout
}";

const COVERING_STRATEGIES: [Strategy; 2] = [Strategy::Postman, Strategy::Adaptive];

fn build_request(strategy: Strategy) -> Request {
    Request { strategy, seed: 1, ..Request::default() }
}

/// The tests with which a strategy takes every transition.
#[track_caller]
fn cover_transitions(model: &Model, strategy: Strategy) -> Vec<Case> {
    let covered = generate_and_replay(model, &build_request(strategy));
    assert_eq!(covered.uncovered, [], "{strategy:?}");
    covered.cases
}

/// The inputs, record fields, observed values and waits of a test. Durations are in microseconds.
fn list_numbers(case: &Case) -> Vec<f64> {
    let convert = |detail: &StepDetail| match detail {
        StepDetail::Wait(micros) => vec![*micros as f64],
        StepDetail::Input(_, value) | StepDetail::Observed(_, value) => {
            value.items().iter().chain([value]).filter_map(|part| part.as_f64()).collect()
        }
        _ => Vec::new(),
    };
    case.test.details().iter().flat_map(convert).collect()
}

fn has_event(model: &Model, case: &Case, event: &str) -> bool {
    case.test.steps().any(|step| step.event(model) == Some(event))
}

#[test]
fn clock_guard_with_exponential_wait_is_met_just_past_threshold() {
    for text in [SESSION.to_owned(), SESSION.replace("logout", "logout after 1s")] {
        let model = compile_model(&text);
        for strategy in COVERING_STRATEGIES {
            let cases = cover_transitions(&model, strategy);
            let expiring = cases.iter().find(|case| has_event(&model, case, "expire")).unwrap();
            let clicks = expiring.test.steps().filter(|step| step.event(&model) == Some("click"));
            assert_eq!(clicks.filter_map(|step| step.wait()).sum::<i64>(), 600_000_001);
        }
    }
}

#[test]
fn clock_guard_in_reentered_submodel_is_covered() {
    let model = compile_model(
        "model Inner {
          state S0, S1, S2, S3
          Invoke on e6 { -> S0 }
          S0 -> S1 on e4 after exponential(1s)
          S0 -> End on e4 when now > 4s
          S1 -> S2 on e2
          S1 -> End on e1
          S2 -> S3 on e5
          S3 -> S1
        }
        model Outer {
          state S0 = Inner
          state S1
          Invoke -> S0 on e3
          S0 on e3 { -> S0 else }
          S0 -> S1 on e5
          S1 -> End on e5 after 1s
        }",
    );
    for strategy in COVERING_STRATEGIES {
        let cases = cover_transitions(&model, strategy);
        assert!(cases.iter().flat_map(list_numbers).all(|wait| wait < 10e6));
    }
}

/// A declaration of `x`, a guard, and the least and greatest acceptable value that meets the guard.
const THRESHOLDS: [(&str, &str, f64, f64); 12] = [
    ("input x: float { normal(0.0, 1.0) }", "x > 50.0", 50.0, 50.001),
    ("input x: float { normal(0.0, 1.0) }", "x * 2.0 < -50.0", -25.001, -25.0),
    ("input x: float { normal(-3.0, 1.0) }", "x > 0.0", 1e-9, 0.001),
    ("input x: float { normal(-1.0, 1.0) }", "x * x > 400.0", -20.001, -20.0),
    ("input x: float { exponential(2.0) }", "sqrt(x) > 1000.0", 1e6, 1.0001e6),
    ("input x: float { normal(5.0, 1.0) in 0.0.. }", "x + 1.0 > 1e30", 1e30, 1.0001e30),
    ("input x: int { normal(0, 10) }", "3 * x + 1 > 3000", 1000.0, 1000.0),
    ("input x: int { normal(0, 10) in -5000..5000 }", "x - 1 >= 99", 100.0, 100.0),
    ("input x: int { exponential(10) }", "x / 10 > 99", 1000.0, 1000.0),
    ("input x: duration { exponential(1s) }", "x + 1s > 1min", 59_000_001.0, 59_000_001.0),
    ("observed x: float { normal(20.0, 2.0) }", "x - 5.0 > 95.0", 100.0, 100.001),
    ("input x: Point { y { normal(0.0, 1.0) } }", "x.y > 9.0", 9.0, 9.001),
];

#[test]
fn threshold_guard_gets_likeliest_value_under_every_strategy() {
    for (declaration, guard, low, high) in THRESHOLDS {
        let build = |otherwise: &str| {
            compile_model(&format!(
                "record Point {{ y: float }}
                model M {{
                  {declaration}
                  state A
                  Invoke -> A on draw(x)
                  A -> End on hit when {guard}
                  A -> {otherwise}
                }}"
            ))
        };
        let assert_likeliest = |model: &Model, cases: &[Case]| {
            let hitting = cases.iter().find(|case| has_event(model, case, "hit")).unwrap();
            let value = *list_numbers(hitting).last().unwrap();
            assert!((low..=high).contains(&value), "{declaration}, {guard}: {value}");
        };
        let acyclic = build("End on miss else");
        for strategy in COVERING_STRATEGIES {
            assert_likeliest(&acyclic, &cover_transitions(&acyclic, strategy));
        }
        // Only the search for `End` meets the guard of this model.
        let cyclic = build("A on redraw(x) else");
        for strategy in [Strategy::MostProbable, Strategy::Random] {
            let request =
                Request { count: Some(1), max_steps: Some(10), ..build_request(strategy) };
            let cases = generate_tests(&cyclic, &cyclic.default_profile, &request);
            assert_likeliest(&cyclic, &cases);
        }
    }
}

#[test]
fn else_branch_of_remote_threshold_gets_mean() {
    let model = compile_model(
        "model M {
          input x: float { normal(7.0, 1.0) }
          state A
          Invoke -> A on draw(x)
          A -> End on hit when x > 1e6
          A -> End on miss else
        }",
    );
    let cases = cover_transitions(&model, Strategy::Postman);
    let missing = cases.iter().find(|case| has_event(&model, case, "miss")).unwrap();
    assert_eq!(list_numbers(missing), [7.0]);
}

#[test]
fn guard_on_two_inputs_gets_no_extreme_value() {
    for (distribution, guard, limit) in [
        ("float { normal(0.0, 1.0) }", "x * y > 100.0", 1e3),
        ("float { normal(0.0, 1.0) }", "x > 30.0 && y > x + 30.0", 61.0),
        ("int { normal(0, 10) }", "x + y == 5000 && x - y == 1000", 3000.0),
        ("int { 0..=9223372036854775807 }", "x > y", 1.0),
    ] {
        let model = compile_model(&format!(
            "model M {{
              input x: {distribution}
              input y: {distribution}
              state A, B
              Invoke -> A on first(x)
              A -> B on second(y)
              B -> End on hit when {guard}
              B -> End on miss else
            }}"
        ));
        for strategy in COVERING_STRATEGIES {
            let numbers: Vec<f64> =
                cover_transitions(&model, strategy).iter().flat_map(list_numbers).collect();
            assert!(numbers.iter().all(|number| number.abs() <= limit), "{guard}: {numbers:?}");
        }
    }
}

#[test]
fn uniform_waits_up_to_type_limit_do_not_overflow_clock() {
    let model = compile_model(
        "model M {
          state A, B
          Invoke -> A on a after 0s..9223372036854s
          A -> B on b when now > 1s after 0s..9223372036854s
          A -> End on c else
          B -> End on d after 1s
        }",
    );
    for strategy in COVERING_STRATEGIES {
        let cases = cover_transitions(&model, strategy);
        let passing = cases.iter().find(|case| has_event(&model, case, "b"));
        assert_eq!(list_numbers(passing.unwrap())[0], 1_001_000.0);
    }
}

#[test]
fn boundaries_goal_omits_open_end_of_interval() {
    let model = compile_model(
        "model M { input x: float { normal(5.0, 1.0) in 1.0.. }; Invoke -> End on e(x) }",
    );
    for strategy in COVERING_STRATEGIES {
        let until = Some(Goal::parse("boundaries", &model).unwrap());
        let covered = generate_and_replay(&model, &Request { until, ..build_request(strategy) });
        assert_eq!(covered.uncovered, []);
        assert_eq!(covered.cases.iter().flat_map(list_numbers).collect::<Vec<_>>(), [1.0]);
    }
}

#[test]
fn collaboration_criterion_gets_likeliest_value() {
    let project = TempProject::with_model(
        "class Sensor {
          input level: float { normal(0.0, 1.0) }
          var last: float = 0.0
          state Idle { invariant last == 0.0 }
          state Loaded { invariant true }
          Idle -> Loaded on measure(level) { last = level }
          Loaded -> Loaded on alarm when last * 2.0 > 100.0
          Loaded -> Loaded on alarm else
        }
        collaboration Watch {
          object sensor: Sensor
          sensor.measure
          sensor.alarm
        }",
    );
    let output = project.run_mtl(&[
        "run",
        "model.mtl",
        "--criterion",
        "all-path",
        "--seed",
        "1",
        "-f",
        "jsonl",
    ]);
    let tests = output.assert_exit_code(0).parse_json_lines();
    let steps = tests.iter().flat_map(|test| test["steps"].as_array().unwrap());
    let mut levels: Vec<f64> =
        steps.filter_map(|step| step["inputs"]["sensor.level"].as_f64()).collect();
    levels.sort_by(f64::total_cmp);
    assert!(matches!(levels[..], [-5.0..5.0, 50.0..50.001]), "{levels:?}");
}

#[test]
fn duration_near_type_limit_is_replayed_exactly() {
    for wait in [
        "9223372036854.775807s",
        "9223372036854.775001s",
        "9007199254.740993s",
        "4400000000.000001s",
    ] {
        let project =
            TempProject::with_model(format!("model M {{ Invoke -> End on e after {wait} }}"));
        let saved = project.run_mtl(&["run", "model.mtl", "-n", "1", "--seed", "1", "-f", "jsonl"]);
        project.write("saved.jsonl", saved.assert_exit_code(0).stdout);
        let adapter = "while read -r line; do echo '{}'; done";
        project
            .run_mtl(&["test", "model.mtl", "--saved", "saved.jsonl", "--", "sh", "-c", adapter])
            .assert_exit_code(0)
            .assert_stderr_contains("1 passed");
    }
}

/// Returns the probabilities of at most two tests that `by-probability` generates for a model with
/// the items `body`. A probability is `None` if it is unknown.
fn list_probabilities(body: &str) -> Vec<Option<f64>> {
    let model = compile_model(&format!(
        "fn share(n: int) -> int {{ 10 / n }}\nmodel M {{ output y: int; {body} }}"
    ));
    let request = Request { count: Some(2), ..build_request(Strategy::ByProbability) };
    let cases = generate_tests(&model, &model.default_profile, &request);
    cases.iter().map(|case| case.probability).collect()
}

#[test]
fn by_probability_excludes_values_that_cause_runtime_error() {
    let small = "input x: int { 0..5 }; state A";
    let large = "input x: int { 0..1000000 }; state A";
    for (declarations, transitions, expected) in [
        (small, "Invoke -> A on e(x) { y = 10 / x }; A -> End", &[0.8][..]),
        (small, "Invoke -> A on e(x); A -> End { y = share(x - 2) }", &[0.8]),
        (small, "Invoke -> A on e(x, z = 10 % x); A -> End", &[0.8]),
        (small, "Invoke -> A on e(x) { y = 10 / x + 10 / (x - 2) }; A -> End", &[0.6]),
        (small, "Invoke -> A on e(x) { y = 9223372036854775804 + x }; A -> End", &[0.8]),
        (small, "var m = {1: 1, 2: 2, 3: 3}; Invoke -> A on e(x) { y = m[x] }; A -> End", &[0.6]),
        (
            small,
            "var l = [1, 2, 3]; Invoke -> A on e(x) { l[x] = 1 }; A -> End { y = l[0] }",
            &[0.6],
        ),
        (small, "Invoke -> A on e(x) { for i in 0..x { y = 6 / (3 - i) } }; A -> End", &[0.8]),
        (small, "input z: int { x..4 }; Invoke -> A on e(x); A -> End on f(z)", &[0.8]),
        (
            small,
            "Invoke -> A on e(x); A -> End on f @ 55% { y = 10 / x }; A -> End on g",
            &[0.45, 0.44],
        ),
        (large, "Invoke -> A on e(x) { y = 10 / x }; A -> End", &[0.999999]),
        (large, "state B { invariant x < 900000 }; Invoke -> A on e(x); A -> B; B -> End", &[0.9]),
        (
            large,
            "var sum = 0; Invoke -> A on e(x) { sum += x }; A -> End on f(x) { y = (sum + x) / 2 }",
            &[1.0],
        ),
        (large, "input d: int { 0..4 }; Invoke -> A on e(x, d) { y = x / d }; A -> End", &[0.75]),
        (
            "input x: float { normal(0.0, 1.0) }",
            "Invoke -> End on e(x) { y = int(x * 10.0) + 1 }",
            &[1.0],
        ),
    ] {
        let actual = list_probabilities(&format!("{declarations}; {transitions}"));
        let is_close = |(actual, expected): (&Option<f64>, &f64)| {
            actual.is_some_and(|actual| (actual - expected).abs() < 1e-9)
        };
        assert!(
            actual.len() == expected.len() && actual.iter().zip(expected).all(is_close),
            "{transitions}: {actual:?}"
        );
    }
}

#[test]
fn by_probability_excludes_runtime_error_in_exit_of_interrupted_region() {
    let model = compile_model(
        "input x: int { 0..5 }
        output y: int
        model Left { state A { exit { y = 10 / x } }; Invoke -> A on step; A -> A on idle }
        model Right { state B; Invoke -> B on step; B -> B on idle }
        model M { state Both = Left | Right; Invoke -> Both on e(x); Both.* -> End on stop @ 50% }",
    );
    let request = Request { count: Some(3), ..build_request(Strategy::ByProbability) };
    let cases = generate_tests(&model, &model.default_profile, &request);
    let probabilities = cases.iter().map(|case| (case.probability.unwrap() * 1e6).round() / 1e6);
    // `stop` comes at once, after `step`, or after `idle`; in the last two, `x` must not be 0.
    assert_eq!(probabilities.collect::<Vec<_>>(), [0.5, 0.2, 0.1]);
}

#[test]
fn by_probability_withholds_only_tests_with_uncountable_runtime_errors() {
    let probabilities = list_probabilities(
        "input x: int { 0..1000000 }
        Invoke -> End on e(x) @ 75% { y = 10 / (x - 123456) }
        Invoke -> End on f",
    );
    assert_eq!(probabilities, [None, Some(0.25)]);
}
