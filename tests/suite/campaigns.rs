//! The reliability bound of incomplete, resumed and extended campaigns, and the sequential goal
//! (`--until reliability>=R`).

#![cfg(unix)]

use crate::analyze::assert_near;
use crate::support::{CommandOutput, TempProject};
use serde_json::{Value as Json, json};

const DOOR: &str = "model Door {
  output open: bool
  state Closed, Open
  Invoke -> Closed on arrive
  Closed -> Open on push @ 50% { open = true }
  Open -> Closed on pull { open = false }
  Closed -> End on leave
}";

/// An adapter for `DOOR`. `$1` is shell code that runs on each `arrive`, with the test's id in
/// `$id`. `$2` is shell code that runs at the end of the input.
const ADAPTER: &str = r#"
while read -r message; do
  reply='{}'
  case $message in
    *'"start"'*) id=${message##*:}; id=${id%\}} ;;
    *'"arrive"'*) eval "$1" ;;
    *'"push"'*) reply='{"outputs":{"open":true}}' ;;
    *'"pull"'*) reply='{"outputs":{"open":false},"state":"Closed"}' ;;
  esac
  echo "$reply"
done
eval "$2"
"#;

const CORRECT: &str = ":";
const FAIL: &str = r#"reply='{"error":"jammed"}'"#;

struct Project(TempProject);

impl Project {
    fn new(model: &str) -> Project {
        let project = TempProject::with_model(model);
        project.write("adapter.sh", ADAPTER);
        Project(project)
    }

    /// Runs `mtl test` against `ADAPTER`, with `on_arrive` as its `$1`. `options` are separated by
    /// spaces.
    fn run_tests(&self, options: &str, on_arrive: &str) -> CommandOutput {
        self.run_tests_with_exit(options, on_arrive, ":")
    }

    fn run_tests_with_exit(&self, options: &str, on_arrive: &str, on_exit: &str) -> CommandOutput {
        let mut arguments = vec!["test", "model.mtl", "--shrink-time=0"];
        arguments.extend(options.split(' '));
        arguments.extend(["--", "sh", "adapter.sh", on_arrive, on_exit]);
        self.0.run_mtl(&arguments)
    }

    /// Runs `mtl reliability` with JSON output. `options` are separated by spaces.
    fn assess(&self, options: &str) -> CommandOutput {
        let mut arguments = vec!["reliability", "model.mtl", "--format=json"];
        arguments.extend(options.split(' '));
        self.0.run_mtl(&arguments)
    }

    fn read_results(&self, name: &str) -> Vec<Json> {
        let text = self.0.read(name);
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Returns shell code that sets an error reply if the arithmetic expression `condition` is 1.
fn fail_when(condition: &str) -> String {
    format!("if [ $(({condition})) = 1 ]; then {FAIL}; fi")
}

#[test]
fn missing_shards_do_not_meet_target() {
    let project = Project::new(DOOR);
    for shard in 1..=4 {
        let options = format!("-n 120 --seed 1 --shard {shard}/4 --results {shard}.jsonl");
        project.run_tests(&options, &fail_when("id % 8 == 0"));
    }
    let report =
        project.assess("1.jsonl 2.jsonl 3.jsonl --target 0.9").assert_exit_code(1).parse_json();
    assert_eq!((&report["missing"], &report["lower_bound"]), (&json!(30), &Json::Null));
    let page = ["report", "model.mtl", "-o", "page.html", "--results", "1.jsonl"];
    project.0.run_mtl(&page).assert_stderr_contains("Incomplete: 30 tests passed, 90 missing");
    let report = project.assess("4.jsonl 1.jsonl 2.jsonl 3.jsonl").assert_exit_code(0).parse_json();
    assert_eq!(report["sample"], json!({"tests": 120, "failures": 15}));
    assert_eq!(report["bound_method"], "clopper-pearson");
}

#[test]
fn shards_of_saved_tests_form_one_campaign() {
    let project = Project::new(DOOR);
    let tests = project.0.run_mtl(&["run", "model.mtl", "-n100", "--seed=1", "-fjsonl"]);
    project.0.write("tests.jsonl", tests.stdout);
    for shard in 1..=3 {
        let options = format!("--saved tests.jsonl --shard {shard}/3 --results {shard}.jsonl");
        project.run_tests(&options, &fail_when("id == 100"));
    }
    project.assess("2.jsonl 3.jsonl --target 0.5").assert_exit_code(1);
    let report = project.assess("1.jsonl 2.jsonl 3.jsonl").assert_exit_code(0).parse_json();
    assert_near(&report["lower_bound"], 0.953440);
}

#[test]
fn terminated_campaign_records_running_test_and_resumes() {
    for (signal, jobs) in [("TERM", 1), ("TERM", 3), ("KILL", 1)] {
        let project = Project::new(DOOR);
        let hang = format!("if [ $id = 70 ]; then kill -{signal} $PPID; sleep 20; fi");
        project.run_tests(&format!("-n 100 -j {jobs} --results r.jsonl"), &hang);
        let results = project.read_results("r.jsonl");
        let running = results.iter().find(|result| result["id"] == 70);
        let expected = (signal == "TERM").then_some("inconclusive");
        assert_eq!(running.and_then(|result| result["verdict"].as_str()), expected);
        let report = project.assess("r.jsonl --target 0.9").assert_exit_code(1).parse_json();
        assert_eq!(report["target"]["tests_needed"], Json::Null);

        let passed_count = results.iter().filter(|result| result["verdict"] == "pass").count();
        let resumed = project.run_tests("--resume --results r.jsonl", "echo $id >> ran");
        resumed.assert_exit_code(0).assert_stderr_contains("100 passed, 0 failed, 0 inconclusive");
        assert_eq!(project.0.read("ran").lines().count(), 100 - passed_count);
        let report = project.assess("r.jsonl --target 0.9").assert_exit_code(0).parse_json();
        assert_near(&report["lower_bound"], 0.970487);
    }
}

#[test]
fn resume_keeps_earlier_failures() {
    for strategy in ["random", "adaptive"] {
        let project = Project::new(DOOR);
        let options = format!("-n 6 -s {strategy} --seed 1 --results r.jsonl --resume");
        project.run_tests(&options, &fail_when("id == 2")).assert_exit_code(1);
        let complete = project.0.read("r.jsonl");
        let first_lines: String = complete.split_inclusive('\n').take(3).collect();
        project.0.write("r.jsonl", first_lines);
        let resumed = project.run_tests(&options, CORRECT).assert_exit_code(1);
        resumed
            .assert_stderr_contains("5 passed, 1 failed")
            .assert_stderr_contains("resumed: 3 tests");
        assert_eq!(project.0.read("r.jsonl"), complete);
    }
}

#[test]
fn failures_outside_campaign_count_against_target() {
    for options in ["--until tests>=20 --seed 2", "--only 10 --seed 2"] {
        let project = Project::new(DOOR);
        project.run_tests("-n 59 --seed 1 --results r.jsonl", CORRECT);
        project.assess("r.jsonl --target 0.95").assert_exit_code(0);
        project.run_tests(&format!("{options} --results r.jsonl"), &fail_when("id == 10"));
        let report = project.assess("r.jsonl --target 0.95").assert_exit_code(1).parse_json();
        assert_eq!(report["sample"]["failures"], 1);
        assert!(report["lower_bound"].as_f64().unwrap() < 0.95);
    }
}

#[test]
fn truncated_line_never_meets_target() {
    let project = Project::new(DOOR);
    project.run_tests("-n 59 --seed 1 --results passed.jsonl", CORRECT);
    project.run_tests("-n 1 --seed 2 --results failed.jsonl", FAIL);
    let (passed, failed) = (project.0.read("passed.jsonl"), project.0.read("failed.jsonl"));
    for length in [9, 60, failed.find("compared").unwrap(), failed.len() - 9] {
        project.0.write("r.jsonl", format!("{passed}{}", &failed[..length]));
        let report = project.assess("r.jsonl --target 0.95").assert_exit_code(1).parse_json();
        assert_eq!(report["failures"], u64::from(failed[..length].contains("\"fail\"")));
    }
}

#[test]
fn added_tests_spend_only_remaining_error_rate() {
    // If the sample size is fixed in advance, 93 tests with one failure give a bound of 0.95.
    for (seed_option, files) in [("--seed 2", "a.jsonl b.jsonl"), ("--seed 1", "b.jsonl a.jsonl")] {
        let project = Project::new(DOOR);
        let fail_once = fail_when("id == 7");
        project.run_tests("-n 59 --seed 1 --results a.jsonl", &fail_once);
        let report = project.assess("a.jsonl --target 0.95").assert_exit_code(1).parse_json();
        let needed = report["target"]["tests_needed"].as_u64().unwrap();
        assert!(needed > 93 - 59);
        let offset = if seed_option == "--seed 1" { 59 } else { 0 };
        for (added, status) in [(93 - 59, 1), (needed - 1, 1), (needed, 0)] {
            project.0.write("b.jsonl", "");
            project.run_tests(
                &format!("-n {} {seed_option} --results b.jsonl", offset + added),
                CORRECT,
            );
            let report = project
                .assess(&format!("{files} --target 0.95"))
                .assert_exit_code(status)
                .parse_json();
            assert_eq!(report["lower_bound"].as_f64().unwrap() >= 0.95, status == 0);
        }
    }
}

#[test]
fn small_campaigns_without_failure_add_up() {
    let project = Project::new(DOOR);
    project.run_tests("-n 20 --seed 1 --results r.jsonl", CORRECT);
    let report = project.assess("r.jsonl --target 0.95").assert_exit_code(1).parse_json();
    assert_eq!(report["target"]["tests_needed"], 59 - 20);
    project.run_tests("-n 39 --seed 2 --results r.jsonl", CORRECT);
    project.assess("r.jsonl --target 0.95").assert_exit_code(0);
}

#[test]
fn sequential_goal_stops_when_demonstrated() {
    for (jobs, on_arrive) in
        [(1, CORRECT.into()), (1, fail_when("id == 5")), (4, fail_when("id == 5"))]
    {
        let project = Project::new(DOOR);
        let options = format!("--until reliability>=95% -j {jobs} --seed 1 --results r.jsonl");
        let on_arrive = format!("echo $id >> ran; {on_arrive}");
        project
            .run_tests(&options, &on_arrive)
            .assert_exit_code(0)
            .assert_stderr_contains("at least 0.95");
        let text = project.0.read("r.jsonl");
        assert_eq!(project.0.read("ran").lines().count(), text.lines().count());
        let report = project.assess("r.jsonl --target 0.95").assert_exit_code(0).parse_json();
        assert_eq!(report["bound_method"], "anytime-valid");

        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        project.0.write("r.jsonl", lines[..lines.len() - 1].concat());
        project.assess("r.jsonl --target 0.5").assert_exit_code(1);
        project.run_tests("--resume --results r.jsonl", CORRECT).assert_exit_code(0);
        assert_eq!(project.0.read("r.jsonl"), text);
    }
}

#[test]
fn sequential_goal_stops_when_refuted() {
    let project = Project::new(DOOR);
    let refuted =
        project.run_tests("--until reliability>=0.99 --results r.jsonl", &fail_when("id % 5 == 0"));
    refuted.assert_exit_code(1).assert_stderr_contains("the reliability is lower");
    assert!(project.read_results("r.jsonl").len() <= 20);
    project.assess("r.jsonl --target 0.99").assert_exit_code(1);
    project.run_tests("--until reliability>=0.99 -n 50", CORRECT).assert_exit_code(1);
}

#[test]
fn sequential_goal_continues_after_crash_at_shutdown() {
    for jobs in [1, 2] {
        let project = Project::new(DOOR);
        let options = format!("--until reliability>=0.9 -j {jobs} --results r.jsonl");
        let crash_once = "if [ -n \"$id\" ] && mkdir crashed; then kill -ABRT $$; fi";
        project
            .run_tests_with_exit(&options, CORRECT, crash_once)
            .assert_exit_code(0)
            .assert_stderr_contains("1 failed");
        project.assess("r.jsonl --target 0.9").assert_exit_code(0);
    }
}

#[test]
fn sequential_goal_rejects_unsound_options() {
    let project = Project::new(DOOR);
    for options in ["-s adaptive", "--seed 1 --shard 1/2", "--until=reliability>=1"] {
        project
            .run_tests(&format!("--until=reliability>=0.9 {options}"), CORRECT)
            .assert_exit_code(2);
    }
    let arguments = ["run", "model.mtl", "--until", "reliability >= 0.9"];
    project.0.run_mtl(&arguments).assert_exit_code(2).assert_stderr_contains("`mtl test`");
    project
        .run_tests("--until reliability>=0.9 --max-steps 2", CORRECT)
        .assert_exit_code(1)
        .assert_stderr_contains("truncated");
}

#[test]
fn empty_tests_are_not_in_sample() {
    let model = "model M { state A; Invoke -> End @ 90%; Invoke -> A on arrive; A -> End }
                 profile busy { Invoke -> End @ 50% }";
    for profile in ["default", "busy"] {
        let project = Project::new(model);
        let options = format!("-n 200 --seed 1 --results r.jsonl --profile {profile}");
        let output = project.run_tests(&options, FAIL).assert_exit_code(1);
        let results = project.read_results("r.jsonl");
        let empty_count = results.iter().filter(|result| result["verdict"] == "pass").count();
        output.assert_stderr_contains(&format!("empty: {empty_count} tests"));
        let report = project.assess("r.jsonl").assert_exit_code(0).parse_json();
        assert_eq!(report["sample"]["tests"], 200 - empty_count);
        assert!(report["estimate"].as_f64().unwrap().abs() < 1e-12);
    }
}

#[test]
fn collaboration_without_message_is_empty() {
    let project = Project::new(include_str!("../../examples/library/lending.mtl"));
    let tests =
        project.0.run_mtl(&["run", "model.mtl", "-srandom", "-n200", "--seed=1", "-fjsonl"]);
    let mut results = tests.parse_json_lines();
    let is_message = |step: &Json| {
        step["event"]
            .as_str()
            .is_some_and(|event| !event.starts_with("set_up") && !event.starts_with("inspect"))
    };
    let mut sending_count = 0;
    for result in &mut results {
        let sends = result["steps"].as_array().unwrap().iter().any(is_message);
        result["verdict"] = json!(if sends { "fail" } else { "pass" });
        sending_count += u64::from(sends);
    }
    project
        .0
        .write("r.jsonl", results.iter().map(|result| format!("{result}\n")).collect::<String>());
    let report = project.assess("r.jsonl").assert_exit_code(0).parse_json();
    assert_eq!(report["sample"], json!({"tests": sending_count, "failures": sending_count}));
}

#[test]
fn summaries_count_comparisons() {
    let project = Project::new(DOOR);
    let stats =
        project.run_tests("-n 20 --seed 1 --results r.jsonl -f stats", CORRECT).parse_json();
    let pull_count = project.0.read("r.jsonl").matches("\"pull\"").count();
    let expected = json!({"values": 2 * pull_count, "states": pull_count});
    assert_eq!(stats["compared"], expected);
    assert_eq!(project.assess("r.jsonl").parse_json()["compared"], expected);

    let project = Project::new("model M { Invoke -> End on arrive }");
    project
        .run_tests("--results r.jsonl", CORRECT)
        .assert_exit_code(0)
        .assert_stderr_contains("compared: no value and no state");
    let text = project.0.run_mtl(&["reliability", "model.mtl", "r.jsonl"]).stdout;
    assert!(text.contains("no value and no state"), "{text}");
    project.0.run_mtl(&["report", "model.mtl", "--results", "r.jsonl", "-o", "page.html"]);
    assert!(project.0.read("page.html").contains("compared no value and no state"));
}

#[test]
fn outputs_supply_observed_values() {
    let project = Project::new(
        "model M { observed ttl: int; Invoke -> End on arrive(ttl) { expect ttl <= 100 } }",
    );
    let reply = |ttl: u32| format!(r#"reply='{{"outputs":{{"ttl":{ttl}}}}}'"#);
    project
        .run_tests("-n 2", &reply(100))
        .assert_exit_code(0)
        .assert_stderr_contains("compared: 2 values");
    project.run_tests("-n 2", &reply(101)).assert_exit_code(1).assert_stderr_contains("2 failed");
}

#[test]
fn inconclusive_test_covers_nothing() {
    let project = Project::new("model M { Invoke -> End on arrive covers \"R\" }");
    let abort = r#"reply='{"abort":"offline"}'"#;
    for options in ["-n 1 --until requirements", "-s postman"] {
        let stats = project
            .run_tests(&format!("{options} -f stats"), abort)
            .assert_exit_code(1)
            .parse_json();
        assert_eq!(stats["requirements"]["covered"], 0);
        assert_eq!((&stats["goal"]["met"], &stats["complete"]), (&json!(false), &json!(false)));
    }
}

#[test]
fn infeasible_item_fails_covering_strategy_with_count() {
    let project = Project::new(
        "model M { var n = 0; state A; Invoke -> A on arrive; A -> End on leave; A -> End on jam when n > 0 }",
    );
    for strategy in ["postman", "adaptive"] {
        let output = project.run_tests(&format!("-s {strategy} -n 5"), CORRECT);
        output.assert_exit_code(1).assert_stderr_contains("infeasible");
    }
    let project = Project::new("model M { Invoke -> End on arrive; Invoke -> End on leave }");
    project.run_tests("-s adaptive -n 1", CORRECT).assert_exit_code(0);
}

#[test]
fn results_keep_bound_after_edit_that_generates_same_tests() {
    let project = Project::new(DOOR);
    project.run_tests("-n 100 --seed 1 --results r.jsonl", CORRECT);
    let annotated = DOOR.replace("on leave", "on leave covers \"R\"");
    for edited in [annotated, DOOR.replace("Open", "Ajar")] {
        project.0.write("model.mtl", edited);
        assert_near(
            &project.assess("r.jsonl").assert_exit_code(0).parse_json()["lower_bound"],
            0.970487,
        );
    }
}

#[test]
fn results_lose_bound_after_edit_that_changes_tests() {
    let project = Project::new(DOOR);
    project.run_tests("-n 100 --seed 1 --results r.jsonl", CORRECT);
    let results = project.0.read("r.jsonl");
    let pulling_count = results.lines().filter(|line| line.contains("pull")).count();
    let edits = [
        ("on leave", "on leave; Closed -> Closed on knock @ 5%", 0),
        ("open = false", "open = false; expect !open", 0),
        ("open: bool", "open: bool held", 0),
        ("open = false", "open = true", pulling_count),
    ];
    for (old, new, obsolete_count) in edits {
        project.0.write("model.mtl", DOOR.replace(old, new));
        let report = project.assess("r.jsonl --target 0.97").assert_exit_code(1).parse_json();
        assert_eq!(report["lower_bound"], Json::Null, "{new}");
        assert_eq!(report["obsolete"], obsolete_count);
        assert_eq!(report["tests"], 100 - obsolete_count);
    }
    project.0.write("model.mtl", DOOR.replace(edits[0].0, edits[0].1));
    project
        .run_tests("--resume --results r.jsonl", CORRECT)
        .assert_exit_code(0)
        .assert_stderr_contains("resumed");
    assert_near(
        &project.assess("r.jsonl").assert_exit_code(0).parse_json()["lower_bound"],
        0.970487,
    );
}

#[test]
fn results_lose_bound_after_edit_of_tolerance() {
    let model = "model M { output x: float within 0.5; Invoke -> End on arrive { x = 1.0 } }";
    let project = Project::new(model);
    project.run_tests("--results r.jsonl", r#"reply='{"outputs":{"x":1.4}}'"#).assert_exit_code(0);
    project.0.write("model.mtl", model.replace("on arrive", "on arrive covers \"R\""));
    project.assess("r.jsonl --target 0.7").assert_exit_code(0);
    project.0.write("model.mtl", model.replace("0.5", "0.1"));
    project.assess("r.jsonl --target 0.7").assert_exit_code(1);
}

#[test]
fn results_lose_bound_after_edit_of_expected_state() {
    let model = |target: &str| {
        format!(
            "model M {{ state Closed, Open; Invoke -> Open on arrive; Open -> {target} on pull
                       Open -> Closed on shut @ 0.000001%; Open -> End on leave @ 0.000001%
                       Closed -> End on leave }}"
        )
    };
    let project = Project::new(&model("Closed"));
    project.run_tests("-n 29 --seed 1 --results r.jsonl", CORRECT).assert_exit_code(0);
    project.0.write("model.mtl", model("Open"));
    project.assess("r.jsonl --target 0.9").assert_exit_code(1);
}

#[test]
fn saved_failures_count_after_edit() {
    let project = Project::new(DOOR);
    project.run_tests("-n 29 --seed 1 --results r.jsonl", CORRECT);
    project.0.write("model.mtl", DOOR.replace("on leave", "on leave covers \"R\""));
    project.run_tests("--saved r.jsonl --results s.jsonl", &fail_when("id == 3"));
    project.assess("r.jsonl --target 0.9").assert_exit_code(0);
    project.assess("r.jsonl s.jsonl --target 0.9").assert_exit_code(1);
}

#[test]
fn failure_past_goal_is_reported() {
    let project = Project::new(DOOR);
    let wait_for_failure = format!(
        "case $id in 1) until [ -e failed ]; do sleep 0.05; done ;; 2) touch failed; {FAIL} ;; esac"
    );
    let output = project.run_tests("--until tests>=1 -j 2", &wait_for_failure);
    output.assert_exit_code(1).assert_stderr_contains("1 passed, 1 failed");
}

#[test]
fn resume_never_drops_recorded_failure() {
    let project = Project::new(DOOR);
    project.run_tests("-s postman --results plan.jsonl", FAIL).assert_exit_code(1);
    project.run_tests("--resume --results plan.jsonl", CORRECT).assert_exit_code(1);

    project.run_tests("-n 29 --seed 1 --results r.jsonl", &fail_when("id == 20"));
    for options in ["-n 10", "--until reliability>=0.9"] {
        let resumed = project.run_tests(&format!("--resume --results r.jsonl {options}"), CORRECT);
        resumed.assert_exit_code(2).assert_stderr_contains("cannot lower");
    }
    project.0.write("model.mtl", DOOR.replace("on arrive", "on arrive { open = false }"));
    project
        .run_tests("--resume --results r.jsonl", CORRECT)
        .assert_exit_code(2)
        .assert_stderr_contains("1 failed test");
}
