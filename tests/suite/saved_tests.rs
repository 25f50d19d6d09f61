//! Saved tests after edits of the model: each sends its saved messages, or is reported as obsolete.

mod random_edits;

use crate::support::{
    CommandOutput, TempProject, compile_model, generate_tests, list_files_recursively,
    project_root, run_mtl,
};
use mtl::execute::{Campaign, SavedTestFile};
use mtl::export::{JsonlPrinter, Provenance, SavedTest};
use mtl::generate::{Case, Generator, Request};
use mtl::ir::Model;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

type MessagesByTest = BTreeMap<u64, Vec<Json>>;

fn build_request(count: u64) -> Request {
    Request { seed: 1, count: Some(count), ..Request::default() }
}

fn save_tests(model: &Model, request: &Request) -> String {
    let provenance = Provenance::new(model, &model.default_profile, request);
    let (mut jsonl, mut bytes) = (JsonlPrinter::new(model, &provenance), Vec::new());
    for case in generate_tests(model, &model.default_profile, request) {
        jsonl.print(&case, &mut bytes);
    }
    String::from_utf8(bytes).unwrap()
}

/// Runs `campaign`, and returns the messages that it sends, by test id. The adapter replies with a
/// constant for every observed variable of the models in this file.
fn record_messages(mut campaign: Campaign) -> MessagesByTest {
    let (mut messages, mut id) = (MessagesByTest::new(), 0);
    let mut adapter = |message: &Json| {
        id = message["test"].as_u64().unwrap_or(id);
        messages.entry(id).or_default().push(message.clone());
        json!({"observed": {"new_id": 900, "key": 900, "latency": 3}})
    };
    campaign.run(&mut adapter, &mut |_, _| ControlFlow::Continue(()));
    messages
}

/// Saves random tests of `before`, and checks that on `after` each sends the same messages or is
/// obsolete. Returns the error message of each obsolete test.
#[track_caller]
fn replay_on_edited_model(before: &str, after: &str, test_count: u64) -> Vec<String> {
    let (original, edited, request) =
        (compile_model(before), compile_model(after), build_request(test_count));
    let text = save_tests(&original, &request);
    let generator = Generator::new(&original, &original.default_profile);
    let mut expected = record_messages(Campaign::new(&generator, &request));
    let generator = Generator::new(&edited, &edited.default_profile);
    let saved = SavedTestFile::parse(&text, &generator, &request).ok().unwrap();
    for obsolete in &saved.obsolete {
        expected.remove(&(obsolete.line_number as u64)).unwrap();
    }
    let actual = record_messages(Campaign::from_saved_tests(&generator, &request, saved.tests));
    assert_eq!(actual, expected, "{before}\n{after}");
    saved.obsolete.into_iter().map(|obsolete| obsolete.diagnostic.message).collect()
}

/// The expected results of a message and of the silent steps that follow it.
#[derive(Debug, Default, PartialEq)]
struct Reply {
    outputs: serde_json::Map<String, Json>,
    state: Json,
}

/// The replies of one test, as saved and as replayed on an edited model.
struct ReplayedReplies {
    saved: Vec<Reply>,
    replayed: Vec<Reply>,
}

fn parse_replies(line: &[u8]) -> Vec<Reply> {
    let test: Json = serde_json::from_slice(line).unwrap();
    let mut replies = vec![Reply::default()];
    for step in test["steps"].as_array().unwrap() {
        if !step["event"].is_null() || !step["after_ms"].is_null() {
            replies.push(Reply::default());
        }
        let reply = replies.last_mut().unwrap();
        reply.outputs.extend(step["outputs"].as_object().cloned().unwrap_or_default());
        reply.state = step["to"].clone();
    }
    replies
}

/// Saves random tests of `before`, replays them on `after`, and returns the replies of each.
/// Asserts that no test is obsolete.
fn replay_replies(before: &str, after: &str, test_count: u64) -> Vec<ReplayedReplies> {
    let text = save_tests(&compile_model(before), &build_request(test_count));
    let edited = compile_model(after);
    let generator = Generator::new(&edited, &edited.default_profile);
    let mut printer = JsonlPrinter::new(&edited, &Provenance::default());
    let replay_line = |line: &str| {
        let (mut case, mut printed) = (Case::default(), Vec::new());
        let result =
            SavedTest::parse(line).unwrap().replay(&mut generator.create_machine(), &mut case);
        assert!(result.is_ok(), "{before}\n{after}\n{line}");
        printer.print(&case, &mut printed);
        ReplayedReplies { saved: parse_replies(line.as_bytes()), replayed: parse_replies(&printed) }
    };
    text.lines().map(replay_line).collect()
}

/// Checks that each test of `text` keeps its path after `edits`: its replies are the saved ones,
/// with `reply_edits` applied to their `Debug` text.
#[track_caller]
fn assert_same_path(text: &str, edits: &[(&str, &str)], reply_edits: &[(&str, &str)]) {
    for test in replay_replies(text, &apply_edits(text, edits), 12) {
        let saved = format!("{:?}", test.saved);
        let expected = reply_edits.iter().fold(saved, |text, (old, new)| text.replace(old, new));
        assert_eq!(format!("{:?}", test.replayed), expected, "{edits:?}");
    }
}

#[track_caller]
fn apply_edits(text: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "no `{old}` in {text}");
        text.replace(old, new)
    })
}

#[track_caller]
fn assert_valid(text: &str, edits: &[(&str, &str)]) {
    let errors = replay_on_edited_model(text, &apply_edits(text, edits), 12);
    assert!(errors.is_empty(), "{edits:?}: {errors:#?}");
}

#[track_caller]
fn assert_obsolete(text: &str, edits: &[(&str, &str)], expected: &str) {
    let errors = replay_on_edited_model(text, &apply_edits(text, edits), 12);
    assert!(errors.iter().any(|error| error.contains(expected)), "{edits:?}: {errors:#?}");
}

const STIMULI: &str = r#"const LIMIT = 7
    record Point { x: int }
    model M {
      input size: int { low: 0..10, top: LIMIT + 10 }
      input unit: string { "kg" }
      state A, B, C
      Invoke -> A on open(mode = 1, origin = Point { x: 1 })
      A -> B on put(size) after 5ms
      B -> C
      C -> End on close
    }"#;

#[test]
fn changed_message_makes_test_obsolete() {
    for (edits, expected) in [
        (&[("mode = 1", "mode = 2")][..], "step 1: `mode` was saved as 1, and the model sends 2"),
        (&[("mode = 1, ", "")], "step 1: the step has the input `mode`"),
        (
            &[("x: int }", "x: int, y: int? }"), ("x: 1", "x: 1, y: none")],
            "step 1: `origin` was saved as",
        ),
        (&[("LIMIT = 7", "LIMIT = 8")], "step 2: `size` cannot be 17"),
        (&[("put(size)", "put(size, unit)")], "step 2: the model sends `unit`"),
        (&[("put(size)", "put(size, fast = true)")], "step 2: the model sends `fast`"),
        (&[("put(size)", "put")], "step 2: the step has the input `size`"),
        (&[("5ms", "6ms")], "step 2: the step has a wait of 5ms"),
        (&[(" after 5ms", "")], "step 2: the step has a wait of 5ms"),
        (&[("close", "close after 0ms")], "step 4: the step has no wait"),
        (&[("B -> C", "B -> C after 1s")], "step 4: no transition on `close`"),
        (&[("close", "shut")], "step 4: no transition on `close` is enabled in `C`"),
        (
            &[("C -> End on close", "C -> D on close; state D; D -> End on quit")],
            "step 4: the test ends here",
        ),
    ] {
        assert_obsolete(STIMULI, edits, expected);
    }
}

#[test]
fn edit_that_keeps_messages_leaves_test_valid() {
    for edits in [
        &[("low: 0..10, top: LIMIT + 10", "max: LIMIT + 10, small: 0..5, medium: 5..10")][..],
        &[("low:", "tmp:"), ("top:", "low:"), ("tmp:", "top:")],
        &[("mode = 1", "mode = LIMIT - 6")],
        &[("after 5ms", "after 1ms..9ms")],
        &[("B", "Renamed"), ("A", "B")],
        &[("on close", "on close covers \"R-1\"")],
        &[("A, B, C", "A, C"), ("A -> B", "A -> C"), ("B -> C", "")],
        &[("B -> C", "B -> D; state D; D -> C")],
        &[("Invoke -> A", "Invoke -> D; state D; D -> A")],
        &[("C -> End on close", "C -> D on close; state D; D -> End")],
        &[("B -> C", "var n = 0; B -> B when n < 500 { n += 1 }; B -> C else")],
    ] {
        assert_valid(STIMULI, edits);
    }
}

#[test]
fn observed_variable_renamed_or_added_leaves_test_valid() {
    let text = "model M { observed new_id: int; observed latency: int { 0..9 }; state A
        Invoke -> A on create(new_id); A -> End on read(id = new_id + 1) }";
    assert_valid(text, &[("new_id", "key")]);
    assert_valid(text, &[("create(new_id)", "create(latency, new_id)")]);
    assert_obsolete(text, &[("+ 1", "+ 2")], "step 2: `id` was saved as");
}

#[test]
fn changed_use_case_makes_test_obsolete() {
    let text = r#"const START = 5
        var balance = 0
        model M { Invoke -> End on go when balance >= 0 }
        usecase Rich = M { given "a card"; given { balance = START } }"#;
    assert_obsolete(text, &[("START = 5", "START = 6")], "its start: `balance` was saved as 5");
    assert_obsolete(text, &[("= START", "= 9")], "its start: `given` of `Rich`");
    assert_obsolete(text, &[("a card", "no card")], "its start: `given` of `Rich`");
    assert_obsolete(text, &[("Rich", "Poor")], "no use case `Rich`");
    assert_valid(text, &[("usecase Rich", "usecase First = M\nusecase Rich")]);
    let plain = "model M { Invoke -> End on go }";
    assert_obsolete(plain, &[("go }", "go }\nusecase U = M")], "the test names none");
}

#[test]
fn and_state_is_matched_by_joint_message() {
    let text = "model Left { state A; Invoke -> A on go(a = 1); A -> End on stop }
        model Right { state B, C
          Invoke -> B on go(b = 1); Invoke -> C on go(b = 2)
          B -> End on stop; C -> End on halt }
        model M { state S = Left | Right; Invoke -> S on begin; S -> End on finish }";
    assert_valid(text, &[("Left | Right", "Right | Left"), ("B", "D")]);
    assert_valid(text, &[("Invoke -> B", "Invoke -> B on go(b = 3); Invoke -> B")]);
    assert_valid(text, &[("B, C", "Tmp"), ("B", "X"), ("C", "B"), ("Tmp", "B, X")]);
    assert_obsolete(text, &[("b = 2", "b = 3")], "step 2: `b` was saved as 2");
}

#[test]
fn collaboration_is_matched_by_sender_and_arguments() {
    let text = "class Lamp { state Off, On; Off, On -> On on light }
        collaboration C { object lamp: Lamp; object hub; object log
          hub -> lamp.light
          hub -> log.write(level = 1)
        }";
    assert_valid(text, &[("hub -> lamp", "hub -> log.warn when false\n hub -> lamp")]);
    assert_obsolete(text, &[("level = 1", "level = 2")], "`level` was saved as 1");
    assert_obsolete(text, &[("hub -> lamp", "log -> lamp")], "`log calls lamp`");
    assert_obsolete(text, &[("hub -> log", "signal hub -> log")], "`hub signals log`");
}

#[test]
fn test_without_messages_visits_its_remaining_states() {
    let text = "model M { state A, B, C; Invoke -> A; A -> B; A -> C; B -> End; C -> End }";
    assert_valid(text, &[("B", "D")]);
    assert_obsolete(text, &[("A -> B", "C -> B on go")], "step 2");
}

#[test]
fn wrong_tie_is_revised_by_later_event() {
    let text =
        "model M { state A, B; Invoke -> A on go; A -> A on tick @ 90%; A -> B on a; B -> End }";
    let tied_paths = "Invoke -> A on go; A -> A on tick; A -> End on b; state Z; Invoke -> Z on go; Z -> Z on tick; Z -> B on a";
    assert_valid(text, &[("Invoke -> A on go; A -> A on tick @ 90%; A -> B on a", tied_paths)]);
}

const TWO_PATHS: &str = "model T { output y: int; state A, B
    Invoke -> A on go; Invoke -> B on go; A -> End on q { y = 1 }; B -> End on q { y = 2 } }";
const RENAME_B: (&str, &str) = ("B", "C");
const INSERT_FIRST: (&str, &str) = ("Invoke -> A", "Invoke -> End on other; Invoke -> A");

#[test]
fn tied_paths_after_rename_and_insertion_keep_saved_outputs() {
    let move_output = ("C -> End on q {", "state D; C -> D on q; D -> End {");
    assert_same_path(TWO_PATHS, &[RENAME_B, INSERT_FIRST], &[RENAME_B]);
    assert_same_path(TWO_PATHS, &[RENAME_B, INSERT_FIRST, move_output], &[RENAME_B]);
    assert_same_path(TWO_PATHS, &[RENAME_B, INSERT_FIRST, ("y", "z")], &[RENAME_B, ("\"y", "\"z")]);
}

#[test]
fn tied_paths_with_different_conditions_keep_saved_condition() {
    let text = "model T { observed y: int { 5 }; state A, B; Invoke -> A on go; Invoke -> B on go
        A -> End on q(y) { expect y > 1 }; B -> End on q(y) { expect y > 2 } }";
    assert_same_path(text, &[RENAME_B, INSERT_FIRST], &[RENAME_B]);
}

#[test]
fn tied_path_with_changed_or_added_output_keeps_saved_states() {
    assert_same_path(TWO_PATHS, &[INSERT_FIRST, ("y = 2", "y = 3")], &[("(2)", "(3)")]);
    let without_outputs = apply_edits(TWO_PATHS, &[(" { y = 1 }", ""), (" { y = 2 }", "")]);
    let edited = apply_edits(TWO_PATHS, &[INSERT_FIRST, (" { y = 1 }", "")]);
    for test in replay_replies(&without_outputs, &edited, 12) {
        assert_eq!(test.replayed[1].state, test.saved[1].state);
    }
}

#[test]
fn swapped_parallel_transitions_keep_saved_outputs() {
    let (first, second) = ("Invoke -> End on q { y = 1 }", "Invoke -> End on q { y = 2 }");
    let (order, swapped) = (format!("{first}; {second}"), format!("{second}; {first}"));
    assert_same_path(&format!("model T {{ output y: int; {order} }}"), &[(&order, &swapped)], &[]);
}

#[test]
fn long_test_with_many_ties_and_one_changed_output_keeps_other_outputs() {
    let text = "model T { output y: int; var n = 0; state S, A, B; Invoke -> S on begin { y = 7 }
        S -> A on go when n < 100; S -> B on go when n < 100; S -> End on stop else
        A -> S on q { y = 1; n += 1 }; B -> S on q { y = 2; n += 1 } }";
    let edits =
        [RENAME_B, ("Invoke -> S", "Invoke -> End on other; Invoke -> S"), ("y = 7", "y = 8")];
    assert_same_path(text, &edits, &[RENAME_B, ("(7)", "(8)")]);
}

#[test]
fn from_trace_equals_parsed_jsonl_except_provenance_and_classes() {
    let text = std::fs::read_to_string(project_root().join("examples/atm.mtl")).unwrap();
    for model in [&text, STIMULI].map(compile_model) {
        let request = build_request(12);
        let cases = generate_tests(&model, &model.default_profile, &request);
        for (case, line) in cases.iter().zip(save_tests(&model, &request).lines()) {
            let tests =
                [SavedTest::from_trace(&model, &case.test), SavedTest::parse(line).unwrap()];
            let [converted, parsed] = tests.map(|mut test| {
                test.steps.iter_mut().for_each(|step| step.classes.clear());
                format!("{:?}", test.steps)
            });
            assert_eq!(converted, parsed);
        }
    }
}

#[test]
fn exponential_ties_stop_at_search_limit() {
    let text = "model M { var n = 0; var length = 0; state A; Invoke -> A
        A -> A on tick when length < 50 { n = 2 * n; length += 1 }
        A -> A on tick when length < 50 { n = 2 * n + 1; length += 1 }
        A -> End on stop else }";
    let errors = replay_on_edited_model(text, &text.replace("stop", "halt"), 1);
    assert!(errors[0].contains("step 52") && errors[0].contains("reached its limit"), "{errors:?}");
}

const READS: &str = r#"model M {
      output status: int
      state A
      Invoke -> A on begin
      A -> A on read(id = 1) { status = 200 }
      A -> A on read(id = -1) covers "REQ-404" { status = 404 }
      A -> End on finish
    }"#;
const READ_MISSING: &str = r#"{"id":9,"seed":1,"model":"24b31905","profile":"default","profile_hash":"a29d4024","strategy":"shrunk","steps":[{"transition":0,"from":"Invoke","to":"A","event":"begin"},{"transition":2,"from":"A","to":"A","event":"read","inputs":{"id":-1},"outputs":{"status":404}}]}"#;
const READ_EXISTING: &str = r#"{"id":10,"steps":[{"event":"begin"},{"event":"read","inputs":{"id":1}},{"event":"finish"}]}"#;
const INSERT_PING: (&str, &str) = ("on begin", "on begin\nA -> A on ping");

/// Runs `tests.jsonl` against an adapter that always replies with the status 200.
fn run_saved_tests(project: &TempProject, options: &[&str]) -> CommandOutput {
    let adapter =
        r#"while read -r line; do echo "$line" >&2; echo '{"outputs":{"status":200}}'; done"#;
    let command = ["test", "model.mtl", "--saved", "tests.jsonl", "--shrink-time=0"];
    project.run_mtl(&[&command, options, &["--", "sh", "-c", adapter]].concat())
}

#[test]
fn inserted_transition_keeps_saved_computed_argument() {
    let project = TempProject::with_model(apply_edits(READS, &[INSERT_PING]));
    project.write("tests.jsonl", READ_MISSING);
    let output = run_saved_tests(&project, &[]).assert_exit_code(1);
    output
        .assert_stderr_contains(r#""inputs":{"id":-1}"#)
        .assert_stderr_contains("0 passed, 1 failed");
}

#[test]
fn inserted_transition_keeps_fork_branches() {
    let text = r#"model M { input x: int { low: 0..10, high: 10..20 }; var level = ""; state A
          Invoke -> A on begin
          A on send(x) {
            -> A when x >= 10 { level = "high" }
            -> A else { level = "low" }
          }
          A -> End on finish }"#;
    assert_valid(text, &[INSERT_PING]);
}

#[test]
fn run_saved_prints_valid_tests_and_names_obsolete_ones() {
    let project = TempProject::with_model(apply_edits(READS, &[INSERT_PING, ("= 404", "= 410")]));
    project.write("tests.jsonl", format!("{READ_MISSING}\n{READ_EXISTING}\n"));
    let print = |options: &[&str]| {
        project.run_mtl(&[&["run", "model.mtl", "--saved=tests.jsonl"], options].concat())
    };
    let lines = print(&["-fjsonl"]).assert_exit_code(0).parse_json_lines();
    let step = &lines[0]["steps"][1];
    assert_eq!(
        json!([lines[0]["id"], lines[0]["strategy"], step["transition"], step["outputs"]]),
        json!([9, "manual", 3, {"status": 410}])
    );
    assert_eq!(print(&["-fjsonl", "--only=10"]).assert_exit_code(0).parse_json()["id"], 10);
    assert_eq!(print(&["-fjsonl", "--shard=1/2"]).assert_exit_code(0).parse_json()["id"], 9);

    project.write("model.mtl", apply_edits(READS, &[("-1", "-2"), ("= 200", "= 299")]));
    for (format, expected) in
        [("text", "299"), ("jsonl", "299"), ("csv", "299"), ("stats", r#""tests":1,"#)]
    {
        let output = print(&["--format", format]).assert_exit_code(1);
        assert!(
            output.stdout.contains(expected) && !output.stdout.contains("404,"),
            "{}",
            output.stdout
        );
        output
            .assert_stderr_contains("test 9 is obsolete at step 2")
            .assert_stderr_contains("has 1 obsolete test");
    }
}

#[test]
fn obsolete_test_fails_campaign_after_valid_tests_ran() {
    let project = TempProject::with_model(apply_edits(READS, &[("-1", "-2")]));
    project.write("tests.jsonl", format!("{READ_MISSING}\n{READ_EXISTING}\n"));
    let output = run_saved_tests(&project, &["--junit=junit.xml"]).assert_exit_code(1);
    assert!(!output.stderr.contains(r#""id":-"#), "{}", output.stderr);
    output
        .assert_stderr_contains("test 9 is obsolete at step 2")
        .assert_stderr_contains("1 passed, 0 failed");
    let report = project.read("junit.xml");
    assert!(report.contains(r#"errors="1""#) && report.contains("has 1 obsolete test"), "{report}");
}

#[test]
fn truncated_saved_file_runs_whole_lines_and_fails() {
    let project = TempProject::with_model(READS);
    let text = format!("{READ_EXISTING}\n{{\"id\":11,\"steps\":[{{\"event\":\"é");
    for removed_byte_count in [0, 1] {
        project.write("tests.jsonl", &text.as_bytes()[..text.len() - removed_byte_count]);
        for (option, expected) in [
            ("-n100", "1 passed"),
            ("-n1", "1 passed"),
            ("--shard=1/2", "0 passed"),
            ("--shard=2/2", "1 passed"),
        ] {
            let output = run_saved_tests(&project, &[option]).assert_exit_code(1);
            output.assert_stderr_contains(expected).assert_stderr_contains("has 1 truncated line");
        }
    }
}

#[test]
fn saved_value_outside_observed_range_is_not_replaced() {
    let project = TempProject::with_model(
        "model M { observed limit: int { 5..=9 }; input n: int { 0..=limit }; state A
           Invoke -> A on ask(limit); A -> End on take(n) }",
    );
    let format_test = |n: i64| {
        let steps = json!([{"event": "ask", "observed": {"limit": 9}}, {"event": "take", "inputs": {"n": n}}]);
        format!("{}\n", json!({ "steps": steps }))
    };
    project.write("tests.jsonl", format_test(8) + &format_test(3));
    let adapter =
        r#"while read -r line; do echo "$line" >&2; echo '{"observed":{"limit":5}}'; done"#;
    let output =
        project.run_mtl(&["test", "model.mtl", "--saved=tests.jsonl", "--", "sh", "-c", adapter]);
    assert_eq!(output.stderr.matches(r#""event":"take""#).count(), 1);
    assert!(output.stdout.contains("the saved value of `n`"), "{}", output.stdout);
    output
        .assert_exit_code(1)
        .assert_stderr_contains(r#""inputs":{"n":3}"#)
        .assert_stderr_contains("1 passed, 0 failed, 1 inconclusive");
}

#[test]
fn empty_saved_file_fails_in_every_shard() {
    let project = TempProject::with_model(READS);
    project.write("tests.jsonl", "\n");
    for options in [&[][..], &["--shard=1/2"], &["--shard=2/2"]] {
        run_saved_tests(&project, options)
            .assert_exit_code(1)
            .assert_stderr_contains("`tests.jsonl` has no test");
    }
    project.write("tests.jsonl", READ_EXISTING);
    run_saved_tests(&project, &["--shard=1/2"])
        .assert_exit_code(0)
        .assert_stderr_contains("warning: this shard has no test");
}

#[test]
fn run_saved_on_unedited_model_reprints_file() {
    for example in ["flight", "window", "notes_api", "shop"] {
        let path = format!("examples/{example}.mtl");
        let saved =
            run_mtl(&["run", &path, "--seed=3", "-n5", "-fjsonl"]).assert_exit_code(0).stdout;
        let project = TempProject::with_model("");
        project.write("tests.jsonl", &saved);
        let file = project.path("tests.jsonl");
        let printed = run_mtl(&["run", &path, "--saved", file.to_str().unwrap(), "-fjsonl"]);
        assert_eq!(printed.assert_exit_code(0).stdout, saved);
    }
}

#[test]
fn released_files_open_with_same_steps() {
    let directory = "tests/suite/fixtures/release-0.1.0";
    let mut paths = list_files_recursively(directory);
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    assert!(paths.len() > 20);
    for path in paths {
        let name = path.file_name().unwrap().to_str().unwrap();
        let model = name.split('.').next().unwrap();
        let extension = if model == "login" { "json" } else { "mtl" };
        let model = format!("{directory}/{model}.{extension}");
        let printed = run_mtl(&["run", &model, "--saved", path.to_str().unwrap(), "-fjsonl"]);
        let text = std::fs::read_to_string(project_root().join(&path)).unwrap();
        let expected = text.lines().map(|line| serde_json::from_str(line).unwrap());
        let select_keys =
            |line: Json| ["id", "seed", "model", "strategy", "steps"].map(|key| line[key].clone());
        let actual = printed.assert_exit_code(0).parse_json_lines().into_iter().map(select_keys);
        assert_eq!(Vec::from_iter(actual), Vec::from_iter(expected.map(select_keys)), "{name}");
    }
}
