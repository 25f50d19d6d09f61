//! End-to-end tests of `mtl run` and `mtl check`.

use crate::support::{CommandOutput, TempProject, build_command, project_root, run_mtl};
use serde_json::json;
use std::io::Read;
use std::process::Stdio;

fn run_example(example: &str, options: &str) -> CommandOutput {
    let path = format!("examples/{example}.mtl");
    let arguments: Vec<&str> = ["run", &path].into_iter().chain(options.split(' ')).collect();
    run_mtl(&arguments)
}

fn run_until_goal(text: &str, goal: &str) -> CommandOutput {
    TempProject::with_model(text).run_mtl(&[
        "run",
        "model.mtl",
        "--seed",
        "1",
        "--format",
        "stats",
        "--until",
        goal,
        "--max-stalled-steps",
        "50000",
    ])
}

/// Saved tests are identified by their seed, id and hashes, so none of these may change.
#[test]
fn seed_gives_same_tests_in_every_release() {
    for example in ["atm", "shop", "window", "notes_api", "flight"] {
        let printed =
            run_example(example, "--seed 42 -n 2 --format jsonl").assert_exit_code(0).stdout;
        let large_suite =
            run_example(example, "--seed 42 -n 200 --format jsonl").assert_exit_code(0).stdout;
        let digest = xxhash_rust::xxh3::xxh3_64(large_suite.as_bytes());
        insta::assert_snapshot!(
            format!("pinned_{example}"),
            format!("{printed}200 tests: {digest:016x}")
        );
    }
}

#[test]
fn text_format_matches_snapshots() {
    for example in ["atm", "window", "notes_api", "flight"] {
        let output = run_example(example, "--seed 5 --strategy most-probable").assert_exit_code(0);
        insta::assert_snapshot!(format!("text_format_{example}"), output.stdout + &output.stderr);
    }
}

#[test]
fn output_is_independent_of_thread_count() {
    for options in
        ["-n 12000 --format jsonl", "--until steps>=70001 --format csv", "-n 20000 --shard 2/3"]
    {
        let single_threaded =
            run_example("atm", &format!("--seed 3 --jobs 1 {options}")).assert_exit_code(0);
        assert!(
            single_threaded == run_example("atm", &format!("--seed 3 --jobs 3 {options}")),
            "{options}"
        );
    }
}

#[test]
fn late_error_or_goal_stops_at_same_test_for_any_thread_count() {
    let project = TempProject::with_model(
        "model M { var n: int = 0; state A, Rare, Rarer; Invoke -> A; A -> A @ 99%; A -> Rare @ 0.00001; A -> End
        Rare -> Rarer @ 50% { n = 1 / n }; Rare, Rarer -> End }",
    );
    for (goal, exit_code) in
        [("reached(Rare) and steps >= 40000", None), ("tests >= 1000000", Some(1))]
    {
        let run_with_jobs = |jobs| {
            project.run_mtl(&[
                "run",
                "model.mtl",
                "--seed",
                "2",
                "--until",
                goal,
                "--format",
                "csv",
                "--jobs",
                jobs,
            ])
        };
        let single_threaded = run_with_jobs("1");
        assert!(
            single_threaded.stdout.lines().count() > 40_000
                && exit_code.is_none_or(|_| single_threaded.exit_code == exit_code)
        );
        assert!(single_threaded == run_with_jobs("4"), "{goal}");
    }
}

#[test]
fn only_and_shard_select_from_same_suite() {
    let all_tests = run_example("shop", "--seed 9 -n 7 --format jsonl").parse_json_lines();
    assert_eq!(
        run_example("shop", "--seed 9 --only 6 --format jsonl").parse_json_lines(),
        [all_tests[5].clone()]
    );
    assert_eq!(
        run_example("shop", "--seed 9 -n 7 --shard 1/3 --format jsonl").parse_json_lines(),
        [0, 3, 6].map(|index| all_tests[index].clone())
    );
    run_example("shop", "--model Shoq").assert_exit_code(2).assert_stderr_contains("`Shop`");
    run_example("shop", "--only 6").assert_exit_code(2).assert_stderr_contains("--seed");
    run_example("shop", "--seed 1 --shard 0/3")
        .assert_exit_code(2)
        .assert_stderr_contains("I from 1 to N");
}

#[test]
fn summary_matches_generated_tests() {
    let tests = run_example("atm", "--seed 4 -n 5 --format jsonl").parse_json_lines();
    let steps: Vec<_> = tests.iter().flat_map(|test| test["steps"].as_array().unwrap()).collect();
    let fired_transitions: std::collections::HashSet<_> =
        steps.iter().map(|step| step["transition"].as_u64()).collect();
    let stats = run_example("atm", "--seed 4 -n 5 --format stats").parse_json();
    assert_eq!((&stats["tests"], &stats["steps"]), (&json!(5), &json!(steps.len())));
    assert_eq!(stats["transitions"], json!({"covered": fired_transitions.len(), "total": 9}));
    let uncovered = stats["uncovered"].as_array().unwrap();
    assert_eq!(uncovered.len(), 9 - fired_transitions.len());
    assert!(uncovered.iter().all(|item| !fired_transitions.contains(&item["transition"].as_u64())
        && item["reason"] == "not reached"));
}

#[test]
fn generation_stops_at_first_test_that_meets_goal() {
    for (goal, kind, required_count) in [
        ("transitions", "transitions", 9),
        ("states>=80%", "states", 4),
        ("requirements", "requirements", 2),
    ] {
        let final_stats = run_example("atm", &format!("--seed 1 --format stats --until {goal}"))
            .assert_exit_code(0)
            .parse_json();
        let previous_test_count = final_stats["tests"].as_u64().unwrap() - 1;
        let previous_stats =
            run_example("atm", &format!("--seed 1 --format stats -n {previous_test_count}"))
                .parse_json();
        assert!(
            final_stats[kind]["covered"].as_u64() >= Some(required_count)
                && previous_stats[kind]["covered"].as_u64() < Some(required_count),
            "{goal}"
        );
    }
}

const RARE_STATE_MODEL: &str = "model M { state A, \"Far away\"; Invoke -> A on go; A -> End; A -> \"Far away\" @ 1e-12; \"Far away\" -> End }";

#[test]
fn and_binds_tighter_than_or_at_any_depth() {
    run_until_goal(RARE_STATE_MODEL, "steps >= 9 or transitions and states").assert_exit_code(0);
    run_until_goal(RARE_STATE_MODEL, "(steps >= 9 or transitions) and reached(\"Far away\")")
        .assert_exit_code(1)
        .assert_stderr_contains("state Far away");
    run_until_goal(
        RARE_STATE_MODEL,
        &format!("{}reached(A){}", "(".repeat(30_000), ")".repeat(30_000)),
    )
    .assert_exit_code(0);
}

#[test]
fn stalled_goal_reports_uncovered_items() {
    let output = run_until_goal(RARE_STATE_MODEL, "transitions")
        .assert_exit_code(1)
        .assert_stderr_contains("A -> Far away (model.mtl:1): not reached");
    assert_eq!(output.parse_json()["goal"]["met"], false);
}

#[test]
fn invalid_goal_is_rejected_with_hint() {
    run_until_goal(RARE_STATE_MODEL, "reached(go)")
        .assert_exit_code(2)
        .assert_stderr_contains("leads to `A`");
    run_until_goal(RARE_STATE_MODEL, "transitons")
        .assert_exit_code(2)
        .assert_stderr_contains("did you mean `transitions`");
    run_until_goal(RARE_STATE_MODEL, "states >= 0.95")
        .assert_exit_code(2)
        .assert_stderr_contains("`95%`");
    run_until_goal(RARE_STATE_MODEL, "(states or")
        .assert_exit_code(2)
        .assert_stderr_contains("ends where a goal should be");
    run_until_goal(RARE_STATE_MODEL, "states)").assert_exit_code(2).assert_stderr_contains("`)`");
}

#[test]
fn vacuous_goal_is_rejected() {
    let minimal_model = "model M { Invoke -> End }";
    for kind in ["requirements", "classes", "boundaries", "pairs"] {
        let expected_message = format!("the goal asks for {kind}, and the model has none");
        run_until_goal(minimal_model, kind)
            .assert_exit_code(2)
            .assert_stderr_contains(&expected_message);
        run_until_goal(minimal_model, &format!("steps >= 9 or {kind} >= 50%"))
            .assert_exit_code(2)
            .assert_stderr_contains(&expected_message);
    }
    run_until_goal(minimal_model, "states and requirements")
        .assert_exit_code(0)
        .assert_stderr_contains("no requirements to cover");
    for goal in ["states >= 0%", "transitions >= 0", "steps >= 0"] {
        run_until_goal(minimal_model, goal)
            .assert_exit_code(2)
            .assert_stderr_contains("is met before any test");
    }
    let smallest_goal_output =
        run_example("atm", "-s adaptive --seed 1 -f stats --until requirements>=0.000000001%");
    assert_eq!(smallest_goal_output.assert_exit_code(0).parse_json()["tests"], 1);
    run_example("atm", "-s postman --seed 1 --only 99")
        .assert_exit_code(2)
        .assert_stderr_contains("no test 99");
}

#[test]
fn unsatisfiable_test_is_model_error() {
    let run_use_case = |rule: &str, event: &str, strategy: &str| {
        let text = format!(
            "var n = 0; observed seen: int = 0 {{ 0..9 }}
             model M {{ state A; Invoke -> A on {event} after 2s {{ n = 1; expect seen < 99 }}; A -> End }}
             usecase U = M {{ {rule} }}"
        );
        let arguments = ["run", "model.mtl", "-n", "3", "-s", strategy, "-f", "stats"];
        TempProject::with_model(text).run_mtl(&arguments)
    };
    for strategy in ["random", "postman", "most-probable", "by-probability", "adaptive"] {
        run_use_case("ensures n == 1; within 2s", "go", strategy).assert_exit_code(0);
        for (rule, expected_message) in [
            ("ensures n == 2", "false in the model's own walk of test 1"),
            ("given { seen = 99 }", "false in the model's own walk of test 1"),
            ("within 1999ms", "exceed its `within 1.999s`"),
        ] {
            let stats = run_use_case(rule, "go", strategy)
                .assert_exit_code(1)
                .assert_stderr_contains(expected_message)
                .parse_json();
            assert_eq!(stats["cannot_pass"], stats["tests"]);
        }
        run_use_case("ensures seen == 10", "go(seen)", strategy)
            .assert_exit_code(0)
            .assert_stderr_contains("placeholders of observed");
    }
}

#[test]
fn imported_model_locations_refer_to_translated_source() {
    let project = TempProject::with_model("");
    let chart = r#"<scxml><datamodel><data id="n" expr="0"/></datamodel><state id="A">
        <transition event="go" cond="n &gt; 0" target="F"/><transition event="stay" target="A"/>
        <transition event="stop" target="F"/></state><final id="F"/></scxml>"#;
    project.write("a.scxml", chart);
    let output =
        project.run_mtl(&["run", "a.scxml", "-s", "postman", "-f", "stats"]).assert_exit_code(1);
    assert!(
        output.parse_json()["uncovered"][0]["line"].is_null() && !output.stderr.contains("scxml:")
    );
    let (before, _) = output.stderr.split_once(" of the `mtl import` output for a.scxml").unwrap();
    let line: usize = before.rsplit(' ').next().unwrap().parse().unwrap();
    let translation = project.run_mtl(&["import", "a.scxml"]).stdout;
    assert!(translation.lines().nth(line - 1).unwrap().contains("on go"));
}

#[test]
fn truncated_test_reaches_end() {
    let project = TempProject::with_model(
        "model M { state A, B; Invoke -> A; A -> A; A -> B @ 1e-12; B -> A @ 90%; B -> End }",
    );
    let output = project
        .run_mtl(&["run", "model.mtl", "-n", "1", "--max-steps", "20", "--format", "jsonl"])
        .assert_exit_code(0)
        .assert_stderr_contains("truncated");
    let test = output.parse_json();
    assert_eq!(
        (&test["cut"], &test["steps"][21]["to"], &test["steps"][22]),
        (&json!(true), &json!("End"), &json!(null))
    );
}

#[test]
fn most_probable_test_takes_each_likeliest_transition_once() {
    let test = run_example("atm", "--strategy most-probable --format jsonl")
        .assert_exit_code(0)
        .parse_json();
    let steps = test["steps"].as_array().unwrap();
    let events: Vec<_> = steps.iter().map(|step| step["event"].as_str().unwrap_or("")).collect();
    assert_eq!(events, ["insert_card", "enter_pin", "", "withdraw", "eject"]);
    assert_eq!(steps[3]["classes"], json!({"amount": "small"}));
}

#[test]
fn broken_pipe_ends_run_without_error() {
    let mut run_command =
        build_command(project_root(), &["run", "examples/atm.mtl", "-n", "1000000000000"]);
    let mut child = run_command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut vec![0; 3_000_000]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn output_is_independent_of_file_encoding_and_line_endings() {
    let text =
        "/// Café\nmodel 銀行 {\n\tstate Prêt  \n  Invoke -> Prêt on insérer\n  Prêt -> End\n}\n";
    let run_bytes = |bytes: &[u8]| {
        TempProject::with_model(bytes).run_mtl(&[
            "run",
            "model.mtl",
            "--seed",
            "1",
            "--format",
            "jsonl",
        ])
    };
    let expected = run_bytes(text.as_bytes()).assert_exit_code(0);
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let encodings = [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replacen('ê', "e\u{302}", 1),
    ];
    for bytes in encodings.iter().map(String::as_bytes).chain([&utf16[..]]) {
        assert_eq!(run_bytes(bytes), expected);
    }
    run_bytes(b"model M {\n state Pr\xeat }")
        .assert_exit_code(2)
        .assert_stderr_contains("line 2 is not UTF-8");
    run_mtl(&["check", "no such file.mtl"])
        .assert_exit_code(2)
        .assert_stderr_contains("cannot read `no such file.mtl`");
}

#[test]
fn csv_escapes_formula_prefixes() {
    let project = TempProject::with_model(
        r#"model M { input s: string { "@SUM(1,\"a\")" }; input n: int { -5 }; state "=1+1"
        Invoke -> "=1+1" on "\"; x"(s, n); "=1+1" -> End }"#,
    );
    let printed = project
        .run_mtl(&["run", "model.mtl", "-n", "1", "--format", "csv"])
        .assert_exit_code(0)
        .stdout;
    let row = csv::Reader::from_reader(printed.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!(row, vec!["1", "1", "0", "Invoke", "'=1+1", "\"; x", "'@SUM(1,\"a\")", "-5"]);
}

#[test]
fn data_tables_contain_sent_inputs() {
    let project =
        TempProject::with_model(std::fs::read(project_root().join("examples/flight.mtl")).unwrap());
    let tests = project
        .run_mtl(&["run", "model.mtl", "--seed", "1", "--format", "jsonl", "--data", "bench data"])
        .assert_exit_code(0)
        .parse_json_lines();
    let mut expected = "test,step,time_ms,speed,altitude\n".to_owned();
    for test in tests {
        for (index, step) in test["steps"].as_array().unwrap().iter().enumerate() {
            if let Some(air) = step["inputs"].get("air") {
                expected += &format!(
                    "{},{},{},{},{}\n",
                    test["id"],
                    index + 1,
                    step["time_ms"],
                    air["speed"],
                    air["altitude"]
                );
            }
        }
    }
    assert!(expected.lines().count() > 10);
    assert_eq!(project.read("bench data/air.csv"), expected);
}

#[test]
fn inputs_share_table_only_if_fields_match() {
    let project = TempProject::with_model(
        "model A { record P { x: int, y: int }; input p: P { x { 1 }; y { 2 } }; Invoke -> End on a(p) }
         model B { record P { z: int }; input p: P { z { 3 } }; Invoke -> End on b(p) }
         model M { state X = A; state Y = B; state Z = A; Invoke -> X; X -> Y; Y -> Z; Z -> End }",
    );
    project.run_mtl(&["run", "model.mtl", "-n", "1", "--data", "data"]).assert_exit_code(0);
    assert_eq!(
        ["data/p.csv", "data/p-2.csv"].map(|name| project.read(name)),
        ["test,step,time_ms,x,y\n1,2,0,1,2\n1,6,0,1,2\n", "test,step,time_ms,z\n1,4,0,3\n"]
    );
}
