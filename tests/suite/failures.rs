//! What happens after a failure: `--fail-fast`, flaky tests, `--regressions`, and the shrinking of
//! model errors.

#![cfg(unix)]

use crate::support::{CommandOutput, TempProject, compile_model};
use mtl::execute::{self, Report, ShrinkOutcome};
use mtl::generate::Request;
use mtl::ir::Model;
use mtl::random::SeededRng;
use serde_json::{Value as Json, json};

const CACHE: &str = "model Cache {
  state Ready
  Invoke -> Ready
  Ready -> Ready on read
  Ready -> Ready on flush @ 10%
  Ready -> End @ 5%
}";

/// Replies with an error to the event `$1`.
const ADAPTER: &str = r#"
while read -r message; do
  case $message in
    *"\"$1\""*) echo '{"error":"lost update"}' ;;
    *) echo '{}' ;;
  esac
done
"#;

fn create_project() -> TempProject {
    let project = TempProject::with_model(CACHE);
    project.write("adapter.sh", ADAPTER);
    project
}

/// Runs `mtl test` against an adapter that replies with an error to `failing_event`. `options` are
/// separated by spaces.
fn run_tests(project: &TempProject, options: &str, failing_event: &str) -> CommandOutput {
    let mut arguments = vec!["test", "model.mtl", "--seed=1", "--format=stats"];
    arguments.extend(options.split(' '));
    arguments.extend(["--", "sh", "adapter.sh", failing_event]);
    project.run_mtl(&arguments)
}

fn list_shrunk_events<'a>(model: &'a Model, report: &'a Report) -> Vec<&'a str> {
    let steps = report.groups[0].shortest_example().case.test.steps();
    steps.filter_map(|step| step.event(model)).collect()
}

#[test]
fn fail_fast_stops_at_first_failure_and_shrinks_it() {
    let project = create_project();
    let output = run_tests(&project, "-n=50 --fail-fast --results=results.jsonl", "flush")
        .assert_exit_code(1)
        .assert_stderr_contains("shrunk to 2 steps");
    let stats = output.parse_json();
    assert_eq!((&stats["failed"], &stats["complete"]), (&json!(1), &json!(false)));
    assert!(project.read("results.jsonl").lines().last().unwrap().contains(r#""verdict":"fail""#));
    project
        .run_mtl(&["reliability", "model.mtl", "results.jsonl", "--target=0.001"])
        .assert_exit_code(1);
    run_tests(&project, "-n=5 --fail-fast", "nothing")
        .assert_exit_code(0)
        .assert_stderr_contains("`--strategy fuzz`");
}

#[test]
fn fail_fast_reports_same_tests_with_several_jobs() {
    let project = create_project();
    let run_with_jobs = |jobs: u32| {
        let options = format!("-n=50 --fail-fast --shrink-time=0 --jobs={jobs}");
        run_tests(&project, &options, "flush").assert_exit_code(1).parse_json()
    };
    assert_eq!(run_with_jobs(3), run_with_jobs(1));
}

#[test]
fn planned_mutation_score_is_omitted_with_observed_values() {
    let project = create_project();
    for (declaration, arguments, has_score) in
        [("", "", true), ("observed id: int { 0..1000 }", "(id)", false)]
    {
        project.write(
            "model.mtl",
            format!(
                "{declaration}
             model M {{ output n: int; Invoke -> End on read{arguments} {{ n = 1 }} }}"
            ),
        );
        project.write(
            "adapter.sh",
            r#"while read -r line; do echo '{"outputs":{"id":7,"n":1}}'; done"#,
        );
        let stats = run_tests(&project, "-s=mutation", "nothing").assert_exit_code(0).parse_json();
        assert_eq!(stats.get("mutation").is_some(), has_score);
    }
}

#[test]
fn fuzz_results_are_no_reliability_sample() {
    let project = create_project();
    run_tests(&project, "-s=fuzz -n=5 --results=results.jsonl", "nothing").assert_exit_code(0);
    project
        .run_mtl(&["reliability", "model.mtl", "results.jsonl", "--target=0.001"])
        .assert_exit_code(1);
}

#[test]
fn regressions_run_first_and_gain_only_new_failures() {
    let project = create_project();
    let options = "-n=20 --regressions=known.jsonl";
    for _ in 0..2 {
        run_tests(&project, options, "flush").assert_exit_code(1);
        assert_eq!(project.read("known.jsonl").lines().count(), 1);
    }
    let stats = run_tests(&project, &format!("{options} --fail-fast"), "flush")
        .assert_exit_code(1)
        .parse_json();
    assert_eq!((&stats["regressions"]["failed"], &stats["tests"]), (&json!(1), &json!(0)));

    let fixed = run_tests(
        &project,
        &format!("{options} --results=results.jsonl --junit=junit.xml"),
        "nothing",
    );
    let stats = fixed.assert_exit_code(0).parse_json();
    assert_eq!((&stats["regressions"]["passed"], &stats["passed"]), (&json!(1), &json!(20)));
    assert_eq!(project.read("results.jsonl").lines().count(), 20);
    assert_eq!(project.read("junit.xml").matches("<testcase ").count(), 21);

    run_tests(&project, options, "read").assert_exit_code(1);
    assert_eq!(project.read("known.jsonl").lines().count(), 2);
}

#[test]
fn failed_regression_fails_passing_campaign() {
    let project = create_project();
    run_tests(&project, "-n=20 --regressions=known.jsonl", "flush").assert_exit_code(1);
    project.write("model.mtl", CACHE.replace("10%", "0%"));
    let stats = run_tests(&project, "-n=5 --regressions=known.jsonl", "flush")
        .assert_exit_code(1)
        .parse_json();
    assert_eq!((&stats["regressions"]["failed"], &stats["failed"]), (&json!(1), &json!(0)));
}

#[test]
fn flaky_failure_is_shrunk_and_has_its_rate() {
    let model = compile_model(&CACHE.replace("10%", "2%").replace("5%", "0.1%"));
    for seed in 0..10 {
        let mut rng = SeededRng::new(seed, 0);
        let mut adapter = |message: &Json| {
            if message["event"] == "flush" && rng.next_f64() < 0.3 {
                json!({"error": "lost update"})
            } else {
                json!({})
            }
        };
        let request = Request { seed, count: Some(3), ..Request::default() };
        let report = execute::test(&model, &request, &mut adapter);
        assert_eq!(list_shrunk_events(&model, &report), ["flush"]);
        let ShrinkOutcome::Shrunk { flaky_rate: Some(rate), .. } = report.groups[0].shrink_outcome
        else {
            panic!("not flaky: {report:?}");
        };
        // The range is the mean ± 3 standard deviations of the binomial distribution B(40, 0.3).
        assert!(rate.run_count == 40 && (4..=20).contains(&rate.failure_count), "{rate:?}");
    }
}

#[test]
fn same_error_on_shorter_path_to_state_is_kept() {
    let model = compile_model(
        "model Route {
           state Home, Middle, Target
           Invoke -> Home
           Home -> Middle on wander @ 99.9%
           Middle -> Target on arrive
           Home -> Target on jump
           Target -> End
         }",
    );
    let request = Request { seed: 1, count: Some(3), ..Request::default() };
    for (jump_error, expected) in
        [("broken", &["jump"][..]), ("another fault", &["wander", "arrive"])]
    {
        let mut adapter = |message: &Json| match message["event"].as_str() {
            Some("arrive") => json!({"error": "broken"}),
            Some("jump") => json!({"error": jump_error}),
            _ => json!({}),
        };
        assert_eq!(
            list_shrunk_events(&model, &execute::test(&model, &request, &mut adapter)),
            expected
        );
    }
}

#[test]
fn path_to_model_error_is_shrunk() {
    let cases = [
        (
            "state Ready { invariant size < 3 }; Ready -> Ready on push { size += 1 }",
            "Invoke -> Ready -push-> Ready -push-> Ready -push-> Ready\n",
        ),
        (
            "input x: int { 0..1000 }; state Ready { invariant size < 700 }; Ready -> Ready on set(x) { size = x }",
            "Invoke -> Ready -set(x = 700)-> Ready\n",
        ),
        (
            "state Ready, Stuck; Ready -> Stuck on lock @ 1%; Stuck -> End when size > 0; Ready -> Ready on clear { size = 0 }",
            "Invoke -> Ready -lock-> Stuck\n",
        ),
    ];
    for (items, expected_path) in cases {
        let project = TempProject::with_model(format!(
            "model Buffer {{
               var size = 0
               {items}
               Invoke -> Ready
               Ready -> Ready on peek @ 90%
               Ready -> End @ 0.1%
             }}"
        ));
        project.write("adapter.sh", ADAPTER);
        let expected_note = format!("path: {expected_path}");
        let offline = project.run_mtl(&["run", "model.mtl", "--seed=1", "--format=stats"]);
        offline.assert_exit_code(1).assert_stderr_contains(&expected_note);
        run_tests(&project, "-n=10", "nothing")
            .assert_exit_code(1)
            .assert_stderr_contains(&expected_note);
    }
}
