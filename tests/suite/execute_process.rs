//! `mtl test` with shell-script adapters, both conforming and misbehaving.
#![cfg(unix)]

use crate::support::{CommandOutput, TempProject, build_command};
use serde_json::{Value as Json, json};
use std::process::{Command, Stdio};
use std::time::Duration;

pub const MODEL: &str = "model M { state A; Invoke -> A on go; A -> End on stop }";
pub const PASSING_ADAPTER: &str = "while read -r line; do echo '{}'; done";

/// Runs `mtl test` with `script` as the adapter, and appends the results to `r.jsonl`.
/// `options` is split at whitespace.
pub fn run_test_command(project: &TempProject, options: &str, script: &str) -> CommandOutput {
    let fixed_arguments = "test model.mtl --seed 1 --results r.jsonl".split(' ');
    let arguments =
        fixed_arguments.chain(options.split_whitespace()).chain(["--", "sh", "-c", script]);
    project.run_mtl(&arguments.collect::<Vec<_>>())
}

pub fn read_result_file(project: &TempProject) -> Vec<Json> {
    let text = project.read("r.jsonl");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns an adapter script that runs `shell_code` on the event `go`, and answers `{}` to all
/// other messages.
pub fn build_go_adapter(shell_code: &str) -> String {
    format!("while read -r line; do case $line in *go*) {shell_code};; *) echo '{{}}';; esac; done")
}

/// Polls `condition` every 10 ms. Returns `false` if it is still false after about 20 seconds.
pub fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    (0..2000).any(|_| {
        condition() || {
            std::thread::sleep(Duration::from_millis(10));
            false
        }
    })
}

/// Returns `true` if the process whose id is in the file `pid` exits before `wait_until` times out.
/// A zombie counts as exited.
pub fn wait_for_child_exit(project: &TempProject) -> bool {
    let pid = nix::unistd::Pid::from_raw(project.read("pid").trim().parse().unwrap());
    let read_stat = || std::fs::read_to_string(format!("/proc/{pid}/stat"));
    wait_until(|| {
        nix::sys::signal::kill(pid, None).is_err()
            || read_stat().is_ok_and(|stat| stat.contains(") Z "))
    })
}

#[test]
fn results_are_appended_after_truncated_line() {
    let project = TempProject::with_model(MODEL);
    run_test_command(&project, "-n 4 --jobs 2", PASSING_ADAPTER)
        .assert_exit_code(0)
        .assert_stderr_contains("4 passed, 0 failed");
    let before = project.read("r.jsonl") + "{\"id\":5,\"se";
    project.write("r.jsonl", &before);
    run_test_command(&project, "-n 6 --shard 2/3", PASSING_ADAPTER).assert_exit_code(0);
    let after = project.read("r.jsonl");
    let added = after.strip_prefix(&(before + "\n")).unwrap().lines();
    let ids = added.map(|line| serde_json::from_str::<Json>(line).unwrap()["id"].clone());
    assert_eq!(ids.collect::<Vec<_>>(), [2, 5]);
    run_test_command(&project, "--junit ./r.jsonl", PASSING_ADAPTER)
        .assert_exit_code(2)
        .assert_stderr_contains("the same file");
    let rerun_arguments = [
        "test",
        "model.mtl",
        "--saved",
        "r.jsonl",
        "--only",
        "3",
        "--",
        "sh",
        "-c",
        PASSING_ADAPTER,
    ];
    project
        .run_mtl(&rerun_arguments)
        .assert_exit_code(1)
        .assert_stderr_contains("line 5 of `r.jsonl` is truncated")
        .assert_stderr_contains("1 passed");
}

#[test]
fn misbehaving_adapter_gets_expected_verdict_and_failure_kind() {
    for (script, verdict, kind) in [
        (build_go_adapter("exit 3"), "fail", "crash"),
        (build_go_adapter("printf '{'; exit"), "fail", "crash"),
        (build_go_adapter("sleep 60 & exit 1"), "fail", "crash"),
        ("exit 1".into(), "inconclusive", "crash"),
        (build_go_adapter(r#"echo '{"state":NaN}'"#), "fail", "state"),
        (build_go_adapter("echo Ready."), "inconclusive", "protocol"),
        (build_go_adapter(r"printf '\377\n'"), "inconclusive", "protocol"),
        (build_go_adapter("echo '{}'; echo '{}'"), "inconclusive", "protocol"),
        ("yes '{}'".into(), "inconclusive", "protocol"),
        (build_go_adapter(r#"echo '{"abort":"no rig"}'"#), "inconclusive", "abort"),
    ] {
        let project = TempProject::with_model(MODEL);
        run_test_command(&project, "-n 1 --shrink-time 0", &script).assert_exit_code(1);
        let result = &read_result_file(&project)[0];
        let actual = json!([result["verdict"], result["failure"]["kind"]]);
        assert_eq!(actual, json!([verdict, kind]), "{script}");
    }
}

#[test]
fn timeout_kills_adapter_process_group() {
    let project = TempProject::with_model(MODEL);
    let script = build_go_adapter("trap '' TERM; sleep 600 & echo $! > pid; wait");
    run_test_command(&project, "-n 1 --timeout 1s --shrink-time 0", &script).assert_exit_code(1);
    assert_eq!(read_result_file(&project)[0]["failure"]["kind"], "timeout");
    assert!(wait_for_child_exit(&project));
}

#[test]
fn blocked_write_of_long_message_times_out() {
    let long_text = "x".repeat(300_000);
    let project = TempProject::with_model(format!(
        "model M {{ Invoke -> End on go(text = \"{long_text}\") }}"
    ));
    run_test_command(&project, "-n 1 --timeout 300ms --shrink-time 0", "echo '{}'; sleep 600")
        .assert_exit_code(1);
    assert_eq!(read_result_file(&project)[0]["failure"]["kind"], "timeout");
}

#[test]
fn campaign_aborts_when_every_test_times_out() {
    let project = TempProject::with_model(MODEL);
    run_test_command(&project, "-n 1000000 --timeout 10ms", "exec sleep 600")
        .assert_exit_code(1)
        .assert_stderr_contains("campaign aborted");
    assert!(read_result_file(&project).iter().all(|result| result["verdict"] == "inconclusive"));
}

#[test]
fn adapter_may_write_blank_lines_and_exit_after_each_test() {
    let script =
        r"while read -r line; do printf '\r\n{}\r\n'; case $line in *end*) exit; esac; done";
    run_test_command(&TempProject::with_model(MODEL), "-n 3", script).assert_exit_code(0);
}

#[test]
fn adapter_spawn_failure_is_usage_error() {
    let project = TempProject::with_model(MODEL);
    let output = project.run_mtl(&["test", "model.mtl", "--", "./no-such-adapter"]);
    output.assert_exit_code(2).assert_stderr_contains("cannot start `./no-such-adapter`");
}

#[test]
fn interrupted_campaign_keeps_finished_tests() {
    let script = r#"while read -r line; do
        case $line in *'"test":3}') sleep 600 & echo $! > next; mv next pid; wait;; esac; echo '{}'; done"#;
    for signal in ["-INT", "-TERM", "-HUP"] {
        let project = TempProject::with_model(MODEL);
        let options =
            "test model.mtl --results r.jsonl --junit j.xml --timeout 1h -- sh -c".split(' ');
        let mut test_command =
            build_command(&project.path(""), &options.chain([script]).collect::<Vec<_>>());
        // Under `nohup`, the child would inherit an ignored `SIGHUP` and correctly keep ignoring
        // it.
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut test_command, || {
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            });
        }
        let mut child = test_command.stderr(Stdio::null()).spawn().unwrap();
        assert!(wait_until(|| project.path("pid").exists()));
        let kill = format!("kill {signal} {}", child.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(1));
        let results = read_result_file(&project);
        let verdicts = Json::from_iter(results.iter().map(|result| result["verdict"].clone()));
        assert_eq!(verdicts, json!(["pass", "pass", "inconclusive"]));
        assert!(project.read("j.xml").contains("interrupted") && wait_for_child_exit(&project));
    }
}

#[test]
fn failure_report_has_values_location_and_replay_command() {
    let project =
        TempProject::with_model("model M {\n  output n: int\n  Invoke -> End on go { n = 41 }\n}");
    let output = run_test_command(
        &project,
        "--shrunk s.jsonl",
        &build_go_adapter(r#"echo '{"outputs":{"n":42}}'"#),
    )
    .assert_exit_code(1);
    for fragment in ["model.mtl:3", "expected: 41", "actual:   42", "10 tests failed like this"] {
        assert!(output.stdout.contains(fragment), "no `{fragment}` in:\n{}", output.stdout);
    }
    assert_eq!(read_result_file(&project).len(), 10);
    assert!(project.read("s.jsonl").contains(r#""strategy":"shrunk""#));
    let (_, replay_arguments) = output.stdout.split_once("replay it with: mtl").unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" {replay_arguments}"), env!("CARGO_BIN_EXE_mtl")]);
    shell.current_dir(project.path(""));
    CommandOutput::from_command(shell)
        .assert_exit_code(1)
        .assert_stderr_contains("0 passed, 1 failed");
}

#[test]
fn collaboration_replay_with_goal_reproduces_test() {
    let project = TempProject::with_model(include_str!("../../examples/checkout.mtl"));
    let script = r#"while read -r line; do case $line in *'"end"'*) echo '{"error":1}';; *) echo '{}';; esac; done"#;
    let output = run_test_command(&project, "--until transitions -n 1 --shrink-time 0", script)
        .assert_exit_code(1);
    let (_, replay_arguments) = output.stdout.split_once("replay it with: mtl").unwrap();
    let replay_arguments = replay_arguments.replace(" -- ", " --format jsonl -- ");
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" {replay_arguments}"), env!("CARGO_BIN_EXE_mtl")]);
    shell.current_dir(project.path(""));
    let (replayed, original) = (
        CommandOutput::from_command(shell).assert_exit_code(1).parse_json(),
        &read_result_file(&project)[0],
    );
    assert_eq!(replayed["strategy"], "random");
    assert_eq!(replayed["steps"], original["steps"]);
}

#[test]
fn broken_pipe_preserves_exit_code() {
    let project = TempProject::with_model(MODEL);
    run_test_command(&project, "", PASSING_ADAPTER).assert_exit_code(0);
    for arguments in [
        "reliability model.mtl r.jsonl --target 0.999",
        "run model.mtl --until steps>=100 -n 1 --format stats",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut broken_pipe_command =
            build_command(&project.path(""), &Vec::from_iter(arguments.split(' ')));
        broken_pipe_command.stdout(writer);
        CommandOutput::from_command(broken_pipe_command).assert_exit_code(1);
    }
}

#[test]
fn junit_escapes_special_characters() {
    let project = TempProject::with_model(r#"model M { Invoke -> End on "go <b>&" }"#);
    let script = build_go_adapter(r#"printf '%s\n' '{"error":"]]></failure>\u0000\"\n<x>"}'"#);
    run_test_command(&project, "-n 2 --junit j.xml", &script).assert_exit_code(1);
    let xml = project.read("j.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    assert_eq!(document.root_element().attribute("failures"), Some("2"));
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    let message = "the system reports an error on `go <b>&`: ]]></failure>\\u{0}\"\n<x>";
    assert_eq!(failure.attribute("message"), Some(message));
}

#[test]
fn adapter_skeleton_has_unique_function_per_event() {
    let project = TempProject::with_model(
        r#"model M { Invoke -> End on "a b"; Invoke -> End on a_b; Invoke -> End on "\"\n@@" }"#,
    );
    let python = project
        .run_mtl(&["adapter", "model.mtl", "--language", "python"])
        .assert_exit_code(0)
        .stdout;
    for entry in [r#""a b": on_a_b,"#, r#""a_b": on_a_b_2,"#, r#""\"\n@@": on_,"#] {
        assert!(python.contains(entry), "no `{entry}` in:\n{python}");
    }
}

fn run_reliability(project: &TempProject, target: &str) -> CommandOutput {
    let options = "reliability model.mtl r.jsonl -f json --target".split(' ');
    project.run_mtl(&options.chain([target]).collect::<Vec<_>>())
}

#[test]
fn crash_after_end_reply_fails_only_that_test() {
    let script = r#"while read -r line; do echo '{}'; case $line in
        *'"test":'[25]'}') bad=1;; *end*) [ $bad ] && exit 139;; esac; done; exit 0"#;
    for job_count in [1, 2] {
        let project = TempProject::with_model(MODEL);
        let output = run_test_command(&project, &format!("-n 5 --jobs {job_count}"), script)
            .assert_exit_code(1);
        assert!(output.stdout.contains("shrunk to 2 steps"), "{}", output.stdout);
        output.assert_stderr_contains("3 passed, 2 failed, 0 inconclusive");
        let results = read_result_file(&project);
        let kinds = Json::from_iter(results.iter().map(|result| result["failure"]["kind"].clone()));
        assert_eq!(kinds, json!([null, "teardown", null, null, "teardown"]));
    }
}

#[test]
fn nonzero_exit_at_end_of_input_fails_only_if_caused_by_tests() {
    let project = TempProject::with_model(MODEL);
    run_test_command(&project, "-n 2", &format!("{PASSING_ADAPTER}; exit 1")).assert_exit_code(0);
    let script = "while read -r line; do used=1; echo '{}'; done; exit $used";
    run_test_command(&project, "-n 2 --shrink-time 0", script)
        .assert_exit_code(1)
        .assert_stderr_contains("1 passed, 1 failed");
}

#[test]
fn non_finite_number_is_output_failure() {
    let project =
        TempProject::with_model("model M { output y: float; Invoke -> End on go { y = 1.0 } }");
    let script = build_go_adapter(r#"echo '{"outputs": {"y": NaN}}'"#);
    run_test_command(&project, "-n 1 --shrink-time 0", &script).assert_exit_code(1);
    let result = &read_result_file(&project)[0];
    let actual = json!([result["verdict"], result["failure"]["kind"]]);
    assert_eq!(actual, json!(["fail", "output"]));
}

#[test]
fn test_stopped_by_model_error_counts_against_target() {
    for extra_items in ["state A; A -> End when n < 5", "state A { invariant n < 5 }; A -> End"] {
        let project = TempProject::with_model(format!(
            "model M {{ observed n: int {{ 0..5 }}; Invoke -> A on go(n); {extra_items} }}"
        ));
        let script = r#"n=1; while read -r line; do case $line in *'"test":60}') n=99;; esac
            echo "{\"observed\":{\"n\":$n}}"; done"#;
        run_test_command(&project, "-n 100", script)
            .assert_exit_code(1)
            .assert_stderr_contains("59 passed, 0 failed, 1 inconclusive");
        let report = run_reliability(&project, "0.95").assert_exit_code(1).parse_json();
        // The campaign stopped at test 60 of 100, so no number of added tests meets the target.
        assert_eq!(report["target"]["met"], false);
        assert_eq!(report["target"]["tests_needed"], Json::Null);
    }
}

#[test]
fn failed_random_test_reruns_completely_from_saved_result() {
    let project = TempProject::with_model(
        "model M { state A; Invoke -> A on go; A -> A on again @ 70%; A -> End on stop }",
    );
    run_test_command(&project, "-n 20", PASSING_ADAPTER).assert_exit_code(0);
    let mut expected_results = read_result_file(&project);
    for result in &mut expected_results {
        result["campaign"]["saved"] = true.into();
    }
    project.write("r.jsonl", "");
    let faulty_adapter = build_go_adapter(r#"echo '{"error":"no"}'"#);
    run_test_command(&project, "-n 20 --shrink-time 0", &faulty_adapter).assert_exit_code(1);
    project.write("failed.jsonl", project.read("r.jsonl"));
    project.write("r.jsonl", "");
    run_test_command(&project, "--saved failed.jsonl", PASSING_ADAPTER).assert_exit_code(0);
    assert_eq!(read_result_file(&project), expected_results);
    project.write("part.jsonl", r#"{"steps":[{"event":"go"}]}"#);
    run_test_command(&project, "--saved part.jsonl", PASSING_ADAPTER)
        .assert_stderr_contains("saved only in part");
}

#[test]
fn suite_stopped_by_failure_fails_coverage_goal() {
    let (project, faulty_adapter) = (TempProject::with_model(MODEL), build_go_adapter("exit 1"));
    let stats = run_test_command(&project, "-s postman -f stats --shrink-time 0", &faulty_adapter)
        .parse_json();
    assert_eq!(stats["goal"]["met"], false);
    assert_eq!(
        stats["uncovered"][0]["detail"],
        "the test that was planned to cover it did not pass, and stopped earlier"
    );
}

#[test]
fn diverged_suite_fails_coverage_goal() {
    let project = TempProject::with_model(
        "model M { observed busy: bool { true, false }; state A; Invoke -> A on ask(busy)
           A -> End on wait when busy; A -> End on go else }",
    );
    let never_busy = r#"while read -r line; do echo '{"observed":{"busy":false}}'; done"#;
    for options in ["-s postman", "-s adaptive", "-s postman --shard 1/1", "-s adaptive -n 4"] {
        let output = run_test_command(&project, &format!("{options} --junit j.xml"), never_busy);
        let output =
            output.assert_exit_code(1).assert_stderr_contains("the goal `transitions` was not met");
        output.assert_stderr_contains("on wait").assert_stderr_contains("0 failed");
        assert!(project.read("j.xml").contains("was not met"));
    }
    run_test_command(&project, "-s adaptive --until states", never_busy).assert_exit_code(0);
    for id in [1, 2] {
        run_test_command(&project, &format!("-s postman --only {id}"), never_busy)
            .assert_exit_code(0);
    }
    run_test_command(&project, "-s by-probability", never_busy)
        .assert_exit_code(0)
        .assert_stderr_contains("make up 50% of all use");
}

#[test]
fn empty_campaign_is_reported() {
    let project = TempProject::with_model(MODEL);
    run_test_command(&project, "-n 0", PASSING_ADAPTER)
        .assert_exit_code(1)
        .assert_stderr_contains("no test");
    run_test_command(&project, "-n 2 --shard 3/4", PASSING_ADAPTER)
        .assert_exit_code(0)
        .assert_stderr_contains("warning: this shard has no test");
}
